//! From a [`Module`] to an ELF image. Equal modules give equal bytes.

use object::write::elf::{FileHeader, Rel, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

use crate::{Module, Place};

/// Flags that refer to other sections by index, which means nothing to the kernel.
const LINK_FLAGS: u64 = (elf::SHF_LINK_ORDER | elf::SHF_INFO_LINK | elf::SHF_GROUP) as u64;

impl Module {
    /// The module as an uncompressed, unsigned `.ko`. Local symbols move to the
    /// front, as ELF requires; everything else keeps its order.
    pub fn to_bytes(&self) -> Vec<u8> {
        let reloc_names: Vec<_> = (self.sections.iter())
            .map(|section| format!(".rela{}", section.name))
            .collect();
        let mut order: Vec<_> = (0..self.symbols.len()).collect();
        let is_local = |index: &usize| self.symbols[*index].binding == elf::STB_LOCAL;
        order.sort_by_key(|index| !is_local(index));

        let mut image = Vec::new();
        let mut out = Writer::new(Endianness::Little, true, &mut image);
        out.reserve_file_header();

        let mut headers = Vec::new();
        for (section, reloc_name) in self.sections.iter().zip(&reloc_names) {
            let name = out.add_section_name(section.name.as_bytes());
            let index = out.reserve_section_index();
            let stored = if section.kind == elf::SHT_NOBITS {
                &[]
            } else {
                &section.data[..]
            };
            let offset = out.reserve(stored.len(), 16);
            let relocs = (!section.relocs.is_empty()).then(|| {
                out.reserve_section_index();
                let offset = out.reserve_relocations(section.relocs.len(), true);
                (out.add_section_name(reloc_name.as_bytes()), offset)
            });
            headers.push((name, index, stored, offset, relocs));
        }

        let mut numbers = vec![0; self.symbols.len()];
        let mut symbols = Vec::new();
        out.reserve_null_symbol_index();
        for &index in &order {
            let symbol = &self.symbols[index];
            let (section, st_shndx) = match symbol.place {
                Place::Undefined => (None, elf::SHN_UNDEF),
                Place::Absolute => (None, elf::SHN_ABS),
                Place::Section(section) => (Some(headers[section].1), 0),
            };
            numbers[index] = out.reserve_symbol_index(section).0;
            symbols.push(Sym {
                name: (!symbol.name.is_empty()).then(|| out.add_string(symbol.name.as_bytes())),
                section,
                st_info: symbol.binding << 4 | symbol.kind,
                st_other: 0,
                st_shndx,
                st_value: symbol.value,
                st_size: symbol.size,
            });
        }
        let symtab = out.reserve_symtab_section_index();
        out.reserve_symtab();
        out.reserve_strtab_section_index();
        out.reserve_strtab();
        out.reserve_shstrtab_section_index();
        out.reserve_shstrtab();
        out.reserve_section_headers();

        out.write_file_header(&FileHeader {
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            e_type: elf::ET_REL,
            e_machine: elf::EM_X86_64,
            e_entry: 0,
            e_flags: 0,
        })
        .expect("writing to memory");
        for (section, (_, _, stored, offset, _)) in self.sections.iter().zip(&headers) {
            out.pad_until(*offset);
            out.write(stored);
            if !section.relocs.is_empty() {
                out.write_align_relocation();
            }
            for reloc in &section.relocs {
                let entry = Rel {
                    r_offset: reloc.offset,
                    r_sym: numbers[reloc.symbol],
                    r_type: reloc.kind,
                    r_addend: reloc.addend,
                };
                out.write_relocation(true, &entry);
            }
        }
        out.write_null_symbol();
        symbols.iter().for_each(|symbol| out.write_symbol(symbol));
        out.write_strtab();
        out.write_shstrtab();

        out.write_null_section_header();
        for (section, (name, index, _, offset, relocs)) in self.sections.iter().zip(headers) {
            out.write_section_header(&SectionHeader {
                name: Some(name),
                sh_type: section.kind,
                sh_flags: section.flags & !LINK_FLAGS,
                sh_addr: 0,
                sh_offset: offset as u64,
                sh_size: section.data.len() as u64,
                sh_link: 0,
                sh_info: 0,
                sh_addralign: section.align.max(1),
                sh_entsize: section.entry_size,
            });
            if let Some((name, offset)) = relocs {
                let count = section.relocs.len();
                out.write_relocation_section_header(name, index, symtab, offset, count, true);
            }
        }
        out.write_symtab_section_header(1 + order.partition_point(is_local) as u32);
        out.write_strtab_section_header();
        out.write_shstrtab_section_header();
        image
    }
}
