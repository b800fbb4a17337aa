//! The editable form of a module.

use object::elf;

/// A relocatable x86-64 object. The symbol, string and relocation tables are
/// not among its sections: writing it makes them anew.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Module {
    pub sections: Vec<Section>,
    /// Without ELF's null symbol.
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Section {
    pub name: String,
    /// `SHT_*`.
    pub kind: u32,
    /// `SHF_*`.
    pub flags: u64,
    pub align: u64,
    pub entry_size: u64,
    /// The contents; zeros for `SHT_NOBITS`.
    pub data: Vec<u8>,
    /// In file order. Each lies within `data`, and names an existing symbol.
    pub relocs: Vec<Reloc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reloc {
    pub offset: u64,
    /// `R_X86_64_*`.
    pub kind: u32,
    /// An index into [`Module::symbols`].
    pub symbol: usize,
    pub addend: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub name: String,
    pub place: Place,
    pub value: u64,
    pub size: u64,
    /// `STT_*`.
    pub kind: u8,
    /// `STB_*`.
    pub binding: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Undefined,
    Absolute,
    /// An index into [`Module::sections`].
    Section(usize),
}

impl Reloc {
    /// How many bytes the kernel's loader writes, if it knows this kind at all.
    pub fn width(&self) -> Option<u64> {
        match self.kind {
            elf::R_X86_64_64 | elf::R_X86_64_PC64 => Some(8),
            elf::R_X86_64_32 | elf::R_X86_64_32S | elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => {
                Some(4)
            }
            _ => None,
        }
    }
}

impl Section {
    /// An empty `SHT_PROGBITS` section.
    pub fn new(name: &str, flags: u32, align: u64) -> Self {
        Section {
            name: name.into(),
            kind: elf::SHT_PROGBITS,
            flags: flags.into(),
            align,
            ..Section::default()
        }
    }

    pub fn is_loaded(&self) -> bool {
        self.flags & u64::from(elf::SHF_ALLOC) != 0
    }

    pub fn is_code(&self) -> bool {
        self.flags & u64::from(elf::SHF_EXECINSTR) != 0
    }

    pub fn is_writable(&self) -> bool {
        self.flags & u64::from(elf::SHF_WRITE) != 0
    }

    /// Appends a field that the loader fills in.
    pub fn push_reloc(&mut self, kind: u32, symbol: usize, addend: i64) {
        let reloc = Reloc {
            offset: self.data.len() as u64,
            kind,
            symbol,
            addend,
        };
        let width = reloc.width().expect("a kind that the loader knows");
        self.data.resize(self.data.len() + width as usize, 0);
        self.relocs.push(reloc);
    }
}

impl Symbol {
    pub fn undefined(name: &str) -> Self {
        Symbol {
            name: name.into(),
            place: Place::Undefined,
            value: 0,
            size: 0,
            kind: elf::STT_NOTYPE,
            binding: elf::STB_GLOBAL,
        }
    }
}

impl Module {
    /// The index of the first section of this name.
    pub fn find_section(&self, name: &str) -> Option<usize> {
        self.sections.iter().position(|s| s.name == name)
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.find_section(name).map(|index| &self.sections[index])
    }

    /// The first value of a `.modinfo` key, such as `name`, `depends` or `vermagic`.
    pub fn info(&self, key: &str) -> Option<&str> {
        self.section(".modinfo")?
            .data
            .split(|&byte| byte == 0)
            .filter_map(|field| std::str::from_utf8(field).ok())
            .find_map(|field| field.strip_prefix(key)?.strip_prefix('='))
    }

    /// The section and offset that a relocation's symbol plus addend names.
    pub fn target(&self, reloc: &Reloc) -> Option<(usize, i64)> {
        let symbol = &self.symbols[reloc.symbol];
        match symbol.place {
            Place::Section(index) => {
                Some((index, (symbol.value as i64).wrapping_add(reloc.addend)))
            }
            _ => None,
        }
    }
}
