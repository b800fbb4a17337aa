//! The module with its symbols resolved: what each relocation stands for.

use ringfence_kmod::{Dialect, Module, Place, Reloc, Section, Symbol, elf};

use crate::sections::{self, fault};
use crate::{Error, Location, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helper {
    Store,
    PerCpu,
    Rep,
    Bit,
    /// These three check a store of 8 bytes, and of one value: that in the register whose
    /// number stands for the size, zero, or the word on top of the stack.
    Word,
    Null,
    Pushed,
    Port,
    Load,
    LoadPerCpu,
    LoadRep,
    LoadBit,
}

/// What a symbol stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Text,
    Trampolines,
    /// Any other loaded section, by index.
    Data(u32),
    /// Any import not named below, by symbol index.
    Import(u32),
    /// The per-CPU variable that is, or holds, the preemption count.
    Preemption,
    Fentry,
    ReturnThunk,
    Call,
    IndirectCall,
    Entry(u32),
    Export(u32),
    Trap,
    Shadow,
    Runs,
    FrameFault,
    OpenUser,
    CloseUser,
    /// Asks for so many kibibytes of stack.
    Stack(u8),
    /// With its size in bytes.
    Helper(Helper, u8),
    /// An absolute symbol, or one in a section that is not loaded.
    Nowhere,
}

/// An address that the loader will work out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub base: Base,
    pub offset: i64,
}

impl Target {
    pub fn is(self, base: Base) -> bool {
        self == Target { base, offset: 0 }
    }

    pub fn is_entry(self) -> bool {
        matches!(self.base, Base::Entry(_)) && self.offset == 0
    }

    pub fn plus(self, bytes: i64) -> Target {
        let offset = self.offset.wrapping_add(bytes);
        Target { offset, ..self }
    }
}

pub struct Image<'a> {
    pub module: &'a Module,
    pub dialect: Dialect,
    pub text: &'a Section,
    /// The size of `.static_call.text`.
    pub trampolines: usize,
    /// One for each symbol.
    pub symbols: Vec<Target>,
}

/// One row of a table, with what its `N` relocated fields name.
pub struct Row<'a, const N: usize> {
    pub bytes: &'a [u8],
    pub targets: [Target; N],
    table: &'a str,
    offset: u64,
}

impl<const N: usize> Row<'_, N> {
    pub fn fault(&self, rule: Rule) -> Error {
        fault(rule, self.table, self.offset)
    }

    /// A little-endian field of up to four bytes.
    pub fn field(&self, offset: usize, width: usize) -> u32 {
        let bytes = self.bytes[offset..offset + width].iter();
        bytes.rfold(0, |value, &byte| value << 8 | u32::from(byte))
    }
}

impl<'a> Image<'a> {
    pub fn new(module: &'a Module, dialect: Dialect) -> Result<Self, Error> {
        sections::check(module)?;
        let text =
            (module.section(".text")).ok_or_else(|| fault(Rule::MissingSection, ".text", 0))?;
        let entries = module
            .section(".ringfence.entries")
            .map_or(0, |section| section.relocs.len());
        let symbols = (module.symbols.iter().zip(0..))
            .map(|(symbol, index)| {
                resolve(module, dialect, symbol, index, entries).map_err(|rule| Error {
                    rule,
                    location: Location::Symbol {
                        name: symbol.name.clone(),
                    },
                })
            })
            .collect::<Result<_, _>>()?;
        let image = Image {
            module,
            dialect,
            text,
            trampolines: (module.section(".static_call.text")).map_or(0, |s| s.data.len()),
            symbols,
        };
        for section in &module.sections {
            image.check_relocs(section)?;
        }
        Ok(image)
    }

    fn check_relocs(&self, section: &Section) -> Result<(), Error> {
        let mut free = 0;
        for reloc in sorted(section) {
            let end = reloc.offset.saturating_add(reloc.width().unwrap_or(0));
            let field = section.data.get(reloc.offset as usize..end as usize);
            // The loader insists on zeros; so a nonzero byte is known to be final.
            let is_blank = field.is_some_and(|f| !f.is_empty() && f.iter().all(|&b| b == 0));
            let base = self.symbols.get(reloc.symbol).map(|symbol| symbol.base);
            if !is_blank || reloc.offset < free || matches!(base, None | Some(Base::Nowhere)) {
                return Err(fault(Rule::Relocation, &section.name, reloc.offset));
            }
            free = end;
        }
        Ok(())
    }

    pub fn target(&self, reloc: &Reloc) -> Target {
        self.symbols[reloc.symbol].plus(reloc.addend)
    }

    /// The section, and its bytes from `target` on, if that is inside one that holds data.
    pub fn data_at(&self, target: Target) -> Option<(&'a Section, &'a [u8])> {
        let Base::Data(index) = target.base else {
            return None;
        };
        let section = &self.module.sections[index as usize];
        let rest = section.data.get(usize::try_from(target.offset).ok()?..)?;
        Some((section, rest))
    }

    /// The rows of a table, which has relocations of the given offsets and kinds
    /// in each row and no others. A missing table has no rows.
    pub fn rows<const N: usize>(
        &self,
        name: &str,
        size: usize,
        fields: [(u64, u32); N],
    ) -> Result<Vec<Row<'a, N>>, Error> {
        let Some(section) = self.module.section(name) else {
            return Ok(Vec::new());
        };
        let relocs = sorted(section);
        let count = section.data.len() / size;
        if section.data.len() != count * size || relocs.len() != count * N {
            return Err(fault(Rule::TableShape, name, 0));
        }
        let row = |(index, bytes)| {
            let offset = (index * size) as u64;
            let relocs = &relocs[index * N..][..N];
            let found = relocs.iter().map(|reloc| (reloc.offset, kind(reloc)));
            if !found.eq(fields.map(|(field, kind)| (offset + field, kind))) {
                return Err(fault(Rule::TableShape, name, offset));
            }
            Ok(Row {
                bytes,
                targets: std::array::from_fn(|field| self.target(relocs[field])),
                table: &section.name,
                offset,
            })
        };
        section.data.chunks(size).enumerate().map(row).collect()
    }

    /// The symbols of `.text` that are functions, with their offsets.
    pub fn functions(&self) -> impl Iterator<Item = &'a Symbol> {
        (self.module.symbols.iter().zip(&self.symbols))
            .filter(|(symbol, target)| target.base == Base::Text && symbol.kind == elf::STT_FUNC)
            .map(|(symbol, _)| symbol)
    }

    /// An error at an offset of `.text`.
    pub fn fault(&self, rule: Rule, offset: u64) -> Error {
        let before = self.functions().filter(|symbol| symbol.value <= offset);
        match before.max_by_key(|symbol| symbol.value) {
            None => fault(rule, ".text", offset),
            Some(function) => Error {
                rule,
                location: Location::Function {
                    name: function.name.clone(),
                    offset: offset - function.value,
                },
            },
        }
    }
}

pub fn sorted(section: &Section) -> Vec<&Reloc> {
    let mut relocs: Vec<_> = section.relocs.iter().collect();
    relocs.sort_by_key(|reloc| reloc.offset);
    relocs
}

/// The kernel has no procedure linkage table, and takes the two kinds as one.
pub fn kind(reloc: &Reloc) -> u32 {
    match reloc.kind {
        elf::R_X86_64_PLT32 => elf::R_X86_64_PC32,
        kind => kind,
    }
}

pub fn is_reserved(name: &[u8]) -> bool {
    name.starts_with(b"__rf_") || name.starts_with(b"rf_")
}

fn resolve(
    module: &Module,
    dialect: Dialect,
    symbol: &Symbol,
    index: u32,
    entries: usize,
) -> Result<Target, Rule> {
    let name = symbol.name.as_str();
    let (base, offset) = match symbol.place {
        Place::Undefined if name == dialect.preempt_count.0 => (Base::Preemption, 0),
        Place::Undefined => (import(name, index, entries).ok_or(Rule::ReservedName)?, 0),
        _ if name.starts_with("__rf_") => return Err(Rule::ReservedName),
        Place::Absolute => (Base::Nowhere, 0),
        Place::Section(index) => {
            let section = (module.sections.get(index))
                .filter(|section| symbol.value <= section.data.len() as u64)
                .ok_or(Rule::SymbolPlace)?;
            let base = match section.name.as_str() {
                ".text" => Base::Text,
                ".static_call.text" => Base::Trampolines,
                _ if section.is_loaded() => Base::Data(index as u32),
                _ => Base::Nowhere,
            };
            (base, symbol.value as i64)
        }
    };
    Ok(Target { base, offset })
}

fn import(name: &str, index: u32, entries: usize) -> Option<Base> {
    let Some(name) = name.strip_prefix("__rf_") else {
        return match name {
            "__fentry__" => Some(Base::Fentry),
            "__x86_return_thunk" => Some(Base::ReturnThunk),
            _ => (!is_reserved(name.as_bytes())).then_some(Base::Import(index)),
        };
    };
    let entry = |digits| number(digits).filter(|&n| (n as usize) < entries);
    match name.split_once('.') {
        Some(("call", callee)) => may_have_gate(callee).then_some(Base::Call),
        Some(("entry", digits)) => entry(digits).map(Base::Entry),
        Some(("export", digits)) => entry(digits).map(Base::Export),
        _ => match name {
            "icall" => Some(Base::IndirectCall),
            "trap" => Some(Base::Trap),
            "shadow" => Some(Base::Shadow),
            "runs" => Some(Base::Runs),
            "frame_fault" => Some(Base::FrameFault),
            "open_user" => Some(Base::OpenUser),
            "close_user" => Some(Base::CloseUser),
            "stack1" => Some(Base::Stack(1)),
            "stack2" => Some(Base::Stack(2)),
            "stack4" => Some(Base::Stack(4)),
            _ => helper(name),
        },
    }
}

/// A thunk behind a gate would still be an unchecked indirect branch.
fn may_have_gate(callee: &str) -> bool {
    let is_thunk = callee.starts_with("__x86_") && callee.contains("_thunk");
    !(callee.is_empty() || is_reserved(callee.as_bytes()) || is_thunk || callee == "__fentry__")
}

fn helper(name: &str) -> Option<Base> {
    let (stem, digits) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
    let (helper, sizes) = match stem {
        "store" | "user" => (Helper::Store, 1..=64),
        "percpu" => (Helper::PerCpu, 1..=64),
        "rep" | "userrep" => (Helper::Rep, 1..=8),
        "bit" => (Helper::Bit, 2..=8),
        "null" => (Helper::Null, 8..=8),
        "pushed" => (Helper::Pushed, 8..=8),
        "word" => {
            let register = number(digits).filter(|n| *n < 16 && ![4, 11].contains(n))?;
            return Some(Base::Helper(Helper::Word, register as u8));
        }
        "load" | "loaduser" => (Helper::Load, 1..=64),
        "loadpercpu" => (Helper::LoadPerCpu, 1..=64),
        "loadrep" | "loaduserrep" => (Helper::LoadRep, 1..=8),
        "loadbit" => (Helper::LoadBit, 2..=8),
        "port" => (Helper::Port, 1..=4),
        _ => return None,
    };
    let size = number(digits).filter(|size| size.is_power_of_two() && sizes.contains(size))?;
    Some(Base::Helper(helper, size as u8))
}

/// Only one spelling, so that the linker cannot read a different number.
fn number(digits: &str) -> Option<u32> {
    (digits.parse().ok()).filter(|number: &u32| number.to_string() == digits)
}
