//! The module reader and writer.

mod common;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use ringfence_kmod::elf::*;
use ringfence_kmod::{Error, Module, Place, Reloc, Section, Symbol};

use common::{damage, seeded};

fn bare() -> Module {
    let mut info = Section::new(".modinfo", SHF_ALLOC, 1);
    info.data = b"names=no\0name=sample\0".to_vec();
    let this = Section::new(".gnu.linkonce.this_module", SHF_ALLOC | SHF_WRITE, 64);
    Module {
        sections: vec![info, this],
        symbols: Vec::new(),
    }
}

fn section() -> impl Strategy<Value = Section> {
    let flags = select(vec![0, SHF_ALLOC, SHF_ALLOC | SHF_EXECINSTR]);
    let data = vec(any::<u8>(), 0..40);
    ("[._a-zé]{0,9}", flags, 0..13, data, any::<bool>()).prop_map(
        |(name, flags, align, data, is_zeros)| {
            let mut section = Section::new(&name, flags, 1u64 << align);
            section.data = data;
            if is_zeros {
                section.kind = SHT_NOBITS;
                section.data.fill(0);
            }
            section
        },
    )
}

/// Local and global symbols come in any order.
fn module() -> impl Strategy<Value = Module> {
    let symbol = ("[_a-z]{0,6}", any::<(Index, u64, u64)>(), 0..4u8, 0..3u8);
    let kind = select(vec![
        R_X86_64_64,
        R_X86_64_32S,
        R_X86_64_PLT32,
        R_X86_64_PC64,
    ]);
    let reloc = (kind, any::<(Index, Index, i64)>());
    (vec(section(), 0..5), vec(symbol, 1..8), vec(reloc, 0..8)).prop_map(
        |(sections, symbols, relocs)| {
            let mut module = bare();
            module.sections.extend(sections);
            for (name, (place, value, size), kind, binding) in symbols {
                let place = match place.index(module.sections.len() + 2) {
                    0 => Place::Undefined,
                    1 => Place::Absolute,
                    index => Place::Section(index - 2),
                };
                module.symbols.push(Symbol {
                    name,
                    place,
                    value,
                    size,
                    kind,
                    binding,
                });
            }
            for (kind, (section, symbol, addend)) in relocs {
                let symbol = symbol.index(module.symbols.len());
                (section.get_mut(&mut module.sections)).push_reloc(kind, symbol, addend);
            }
            module
        },
    )
}

/// The module with its local symbols first, as the writer promises to leave it.
fn ordered(mut module: Module) -> Module {
    let mut order: Vec<_> = (0..module.symbols.len()).collect();
    order.sort_by_key(|&index| module.symbols[index].binding != STB_LOCAL);
    for reloc in module.sections.iter_mut().flat_map(|s| &mut s.relocs) {
        reloc.symbol = order.iter().position(|&old| old == reloc.symbol).unwrap();
    }
    module.symbols = (order.iter().map(|&old| module.symbols[old].clone())).collect();
    module
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn what_is_written_reads_back(module in module()) {
        prop_assert_eq!(Module::parse(&module.to_bytes()).unwrap(), ordered(module));
    }

    #[test]
    fn truncated_file_is_refused(module in module(), cut in any::<Index>()) {
        let image = module.to_bytes();
        prop_assert!(Module::parse(&image[..cut.index(image.len())]).is_err());
    }

    /// Users of a `Module` index with its fields and do not check them again.
    #[test]
    fn damaged_file_is_refused_or_consistent(module in module(), damage in damage()) {
        match Module::parse(&damage.apply(module.to_bytes())) {
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
            Ok(module) => {
                for section in &module.sections {
                    for reloc in &section.relocs {
                        let end = reloc.offset + reloc.width().unwrap();
                        prop_assert!(end <= section.data.len() as u64);
                        let home = module.target(reloc).map_or(0, |(home, _)| home);
                        prop_assert!(home < module.sections.len());
                    }
                }
                let image = module.to_bytes();
                prop_assert!(Module::parse(&image).unwrap().to_bytes() == image);
            }
        }
    }
}

#[test]
fn module_without_symbols_reads_back() {
    let module = Module::parse(&bare().to_bytes()).unwrap();
    assert_eq!(module, bare());
    assert_eq!(module.info("name"), Some("sample"));
    assert_eq!(module.info("nam"), None);
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let with_byte = |offset: usize, byte| {
        let mut image = bare().to_bytes();
        image[offset] = byte;
        Module::parse(&image).unwrap_err()
    };
    assert!(matches!(with_byte(0, b'#'), Error::NotAModule(_)));
    assert!(matches!(with_byte(4, ELFCLASS32), Error::Architecture(_)));
    assert!(matches!(with_byte(5, ELFDATA2MSB), Error::Architecture(_)));
    assert!(matches!(with_byte(16, ET_DYN as u8), Error::NotAModule(_)));
    assert!(
        with_byte(18, EM_AARCH64 as u8)
            .to_string()
            .contains("arm64")
    );
    let object = Module::default().to_bytes();
    assert!(matches!(Module::parse(&object), Err(Error::NotAModule(_))));
}

#[test]
fn relocations_that_the_kernel_cannot_apply_are_refused() {
    for (offset, kind) in [(0, R_X86_64_GOTPCREL), (20, R_X86_64_64)] {
        let mut module = bare();
        module.symbols.push(Symbol::undefined("jiffies"));
        module.sections[0].relocs.push(Reloc {
            offset,
            kind,
            symbol: 0,
            addend: 0,
        });
        let result = Module::parse(&module.to_bytes());
        assert!(matches!(result, Err(Error::Damaged(_))), "{result:?}");
    }
}
