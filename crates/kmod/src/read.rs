//! From an ELF image to a [`Module`].

use object::read::elf::{FileHeader, Rela, SectionHeader, Sym};
use object::{LittleEndian as LE, elf};

use crate::{Error, MAX_FILE_SIZE, Module, Place, Reloc, Section, Symbol};

type Header = elf::FileHeader64<LE>;

/// Leaves room for a relocation section beside each, below ELF's reserved indices.
const MAX_SECTIONS: usize = 30_000;
/// Bounds the memory taken by names that overlap in their string table.
const MAX_NAME: usize = 1024;

impl Module {
    /// Reads a module as it is stored: plain or compressed, signed or not.
    pub fn parse(stored: &[u8]) -> Result<Module, Error> {
        let image = &*crate::unpack(stored)?;
        let table = header(image)?.sections(LE, image)?;
        if table.len() > MAX_SECTIONS {
            return Err(Error::TooLarge(format!("over {MAX_SECTIONS} sections")));
        }

        let mut module = Module::default();
        let mut places = vec![None; table.len()];
        let mut total = 0u64;
        for (index, section) in table.enumerate() {
            let name = text(table.section_name(LE, section)?)?;
            let kind = section.sh_type(LE);
            total = total.saturating_add(section.sh_size(LE));
            if total > MAX_FILE_SIZE {
                return Err(Error::TooLarge("its sections add up to over 1 GiB".into()));
            }
            let data = match kind {
                elf::SHT_NULL | elf::SHT_SYMTAB | elf::SHT_STRTAB | elf::SHT_RELA => continue,
                elf::SHT_NOBITS => vec![0; section.sh_size(LE) as usize],
                _ => section.data(LE, image)?.to_vec(),
            };
            let align = section.sh_addralign(LE).max(1);
            if kind == elf::SHT_REL || !align.is_power_of_two() || align > 1 << 21 {
                return Err(Error::Damaged(format!("section {name:?} has a bad header")));
            }
            places[index.0] = Some(module.sections.len());
            module.sections.push(Section {
                name,
                kind,
                flags: section.sh_flags(LE),
                align,
                entry_size: section.sh_entsize(LE),
                data,
                relocs: Vec::new(),
            });
        }
        let place = |index: usize| places.get(index).copied().flatten();

        let symbols = table.symbols(LE, image, elf::SHT_SYMTAB)?;
        for symbol in symbols.iter().skip(1) {
            let name = text(symbols.symbol_name(LE, symbol)?)?;
            module.symbols.push(Symbol {
                place: match symbol.st_shndx(LE) {
                    elf::SHN_UNDEF => Place::Undefined,
                    elf::SHN_ABS => Place::Absolute,
                    index => place(index.into()).map(Place::Section).ok_or_else(|| {
                        Error::Damaged(format!("symbol {name:?} lies in no section"))
                    })?,
                },
                name,
                value: symbol.st_value(LE),
                size: symbol.st_size(LE),
                kind: symbol.st_type(),
                binding: symbol.st_bind(),
            });
        }

        for section in table.iter() {
            if let Some((entries, _)) = section.rela(LE, image)? {
                let index = place(section.sh_info(LE) as usize)
                    .ok_or_else(|| Error::Damaged("relocations for no section".into()))?;
                relocations(&mut module.sections[index], entries, module.symbols.len())?;
            }
        }

        if module.section(".gnu.linkonce.this_module").is_none() || module.info("name").is_none() {
            return Err(Error::NotAModule(
                "an object file without a module's name and description".into(),
            ));
        }
        Ok(module)
    }
}

fn header(image: &[u8]) -> Result<&Header, Error> {
    match image {
        [] => return Err(Error::NotAModule("the file is empty".into())),
        [0x7f, b'E', b'L', b'F', elf::ELFCLASS32, ..] => {
            return Err(Error::Architecture("32-bit".into()));
        }
        [0x7f, b'E', b'L', b'F', _, elf::ELFDATA2MSB, ..] => {
            return Err(Error::Architecture("big-endian".into()));
        }
        [0x7f, b'E', b'L', b'F', ..] => {}
        _ => return Err(Error::NotAModule("not an ELF file".into())),
    }
    let header = Header::parse(image)?;
    match (header.e_machine(LE), header.e_type(LE)) {
        (elf::EM_X86_64, elf::ET_REL) => Ok(header),
        (elf::EM_X86_64, _) => Err(Error::NotAModule("a program or a library".into())),
        (elf::EM_AARCH64, _) => Err(Error::Architecture("arm64".into())),
        (machine, _) => Err(Error::Architecture(format!("ELF machine {machine}"))),
    }
}

fn relocations(
    section: &mut Section,
    entries: &[elf::Rela64<LE>],
    symbols: usize,
) -> Result<(), Error> {
    for entry in entries {
        let reloc = Reloc {
            offset: entry.r_offset(LE),
            kind: entry.r_type(LE, false),
            symbol: (entry.r_sym(LE, false) as usize).wrapping_sub(1),
            addend: entry.r_addend(LE),
        };
        let fault = match reloc.width() {
            None if reloc.kind == elf::R_X86_64_NONE || !section.is_loaded() => continue,
            None => "is of a kind that the kernel does not load",
            Some(_) if reloc.symbol >= symbols => "names no symbol",
            Some(width) if reloc.offset.saturating_add(width) > section.data.len() as u64 => {
                "lies outside the section"
            }
            Some(_) => {
                section.relocs.push(reloc);
                continue;
            }
        };
        return Err(Error::Damaged(format!(
            "the relocation at {:#x} in {:?} {fault}",
            reloc.offset, section.name
        )));
    }
    Ok(())
}

fn text(name: &[u8]) -> Result<String, Error> {
    if name.len() > MAX_NAME {
        return Err(Error::TooLarge(format!("a name of over {MAX_NAME} bytes")));
    }
    String::from_utf8(name.to_vec()).map_err(|_| Error::Damaged("a name is not UTF-8".into()))
}
