//! Adds gates to a module's sections, symbols and tables, and takes them off again.

use ringfence_kmod::{Dialect, Export, Module, Place, Reloc, Section, Symbol, elf};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Error;
use crate::asm::Asm;
use crate::data::Address;
use crate::linker::Output;

/// Holds the number of sections and of symbols that the checked module had, and then
/// the number of bytes and of relocations in each of its sections.
const RECORD: &str = ".ringfence.link";
const EX_TYPE_DEFAULT: u32 = 1;
/// How an ORC entry names the stack pointer.
const ORC_SP: u8 = 5;
pub const VERSION_SIZE: usize = 64;

pub fn is_linked(module: &Module) -> bool {
    module.find_section(RECORD).is_some()
}

struct Appender<'a> {
    module: Module,
    asm: &'a Asm,
    exports: &'a FxHashMap<&'a str, Export<'a>>,
    undefined: FxHashMap<String, usize>,
    /// A symbol at the start of each section that something points into.
    anchors: FxHashMap<usize, usize>,
    gates: usize,
    data: usize,
}

impl Appender<'_> {
    fn add_section(&mut self, section: Section) -> usize {
        self.module.sections.push(section);
        self.module.sections.len() - 1
    }

    fn table(&self, name: &str) -> Result<usize, Error> {
        let found = self.module.find_section(name);
        found.ok_or_else(|| Error::Malformed(format!("it has no section {name}")))
    }

    /// New symbols are global, so that they stay last in the file.
    fn define(&mut self, name: &str, kind: u8, section: usize, value: u64, size: u64) -> usize {
        let symbols = &mut self.module.symbols;
        let index = self.undefined.remove(name).unwrap_or_else(|| {
            symbols.push(Symbol::undefined(name));
            symbols.len() - 1
        });
        symbols[index] = Symbol {
            place: Place::Section(section),
            value,
            size,
            kind,
            ..Symbol::undefined(name)
        };
        index
    }

    fn import(&mut self, name: &str) -> Result<usize, Error> {
        if let Some(&known) = self.undefined.get(name) {
            return Ok(known);
        }
        let was_called = self.undefined.contains_key(&format!("__rf_call.{name}"));
        if !was_called && !self.exports.contains_key(name) {
            return Err(Error::Kernel(format!("export {name}")));
        }
        let index = self.module.symbols.len();
        self.module.symbols.push(Symbol::undefined(name));
        self.undefined.insert(name.into(), index);
        Ok(index)
    }

    /// For the imports that the rewriter and the gates have added.
    fn add_versions(&mut self) {
        let Some(index) = self.module.find_section("__versions") else {
            return;
        };
        let versions = &mut self.module.sections[index].data;
        let listed: FxHashSet<_> = (versions.chunks_exact(VERSION_SIZE))
            .filter_map(|row| row[8..].split(|&byte| byte == 0).next().map(<[u8]>::to_vec))
            .collect();
        for Symbol { name, place, .. } in &self.module.symbols {
            if *place == Place::Undefined
                && !listed.contains(name.as_bytes())
                && let Some(export) = self.exports.get(name.as_str())
            {
                let end = versions.len() + VERSION_SIZE;
                versions.extend(u64::from(export.crc).to_le_bytes());
                versions.extend(name.bytes());
                versions.resize(end, 0);
            }
        }
    }

    fn resolve(&mut self, address: &Address) -> Result<(usize, i64), Error> {
        let (section, addend) = match *address {
            Address::Import(ref name, addend) => return Ok((self.import(name)?, addend)),
            Address::Section(section, addend) => (section, addend),
            Address::Data(offset) => (self.data, offset as i64),
            Address::Gate(label) => (self.gates, self.asm.offset(label) as i64),
        };
        if !self.anchors.contains_key(&section) {
            self.module.symbols.push(Symbol {
                place: Place::Section(section),
                ..Symbol::undefined("")
            });
            self.anchors.insert(section, self.module.symbols.len() - 1);
        }
        Ok((self.anchors[&section], addend))
    }

    fn relocate(
        &mut self,
        section: usize,
        offset: u64,
        kind: u32,
        to: &Address,
    ) -> Result<(), Error> {
        let (symbol, mut addend) = self.resolve(to)?;
        if kind == elf::R_X86_64_PLT32 {
            addend -= 4;
            if let Address::Gate(_) = to {
                let distance = (addend - offset as i64) as i32;
                let field = &mut self.module.sections[section].data[offset as usize..][..4];
                field.copy_from_slice(&distance.to_le_bytes());
                return Ok(());
            }
        }
        self.module.sections[section].relocs.push(Reloc {
            offset,
            kind,
            symbol,
            addend,
        });
        Ok(())
    }

    /// Adds to a table a field that points, relative to itself, into the gates.
    fn list(&mut self, table: usize, offset: u64) -> Result<(), Error> {
        let (symbol, addend) = self.resolve(&Address::Section(self.gates, offset as i64))?;
        self.module.sections[table].push_reloc(elf::R_X86_64_PC32, symbol, addend);
        Ok(())
    }

    fn extend_tables(&mut self, dialect: Dialect) -> Result<(), Error> {
        let asm = self.asm;
        for (name, sites) in [
            (".return_sites", &asm.returns),
            (".retpoline_sites", &asm.indirects),
        ] {
            let table = self.table(name)?;
            sites.iter().try_for_each(|&site| self.list(table, site))?;
        }
        let table = self.table("__ex_table")?;
        for &(site, fixup) in &asm.faults {
            self.list(table, site)?;
            self.list(table, asm.offset(fixup))?;
            self.module.sections[table]
                .data
                .extend(EX_TYPE_DEFAULT.to_le_bytes());
        }
        let (sites, entries) = (self.table(".orc_unwind_ip")?, self.table(".orc_unwind")?);
        let call_from_sp = u16::from_le_bytes([ORC_SP, dialect.orc_call()]);
        let frames = asm
            .depths
            .iter()
            .map(|&(at, depth)| (at, [depth as u16 + 8, 0, call_from_sp]));
        for (site, entry) in frames.chain([(asm.here(), [0; 3])]) {
            self.list(sites, site)?;
            let bytes = entry.into_iter().flat_map(u16::to_le_bytes);
            self.module.sections[entries].data.extend(bytes);
        }
        Ok(())
    }
}

pub fn append(
    checked: &Module,
    Output { asm, data }: Output,
    exports: &FxHashMap<&str, Export>,
    dialect: Dialect,
) -> Result<Module, Error> {
    let symbols = checked.symbols.iter().enumerate();
    let undefined = symbols.filter(|(_, symbol)| symbol.place == Place::Undefined);
    let mut out = Appender {
        module: checked.clone(),
        asm: &asm,
        exports,
        undefined: undefined
            .map(|(index, s)| (s.name.clone(), index))
            .collect(),
        anchors: FxHashMap::default(),
        gates: 0,
        data: 0,
    };
    out.gates = out.add_section(Section {
        data: asm.bytes.clone(),
        ..Section::new(".text.ringfence", elf::SHF_ALLOC | elf::SHF_EXECINSTR, 64)
    });
    out.data = out.add_section(Section {
        data: data.bytes,
        ..Section::new(".ringfence.state", elf::SHF_ALLOC | elf::SHF_WRITE, 64)
    });
    let sizes = checked
        .sections
        .iter()
        .flat_map(|s| [s.data.len(), s.relocs.len()]);
    let counts = [checked.sections.len(), checked.symbols.len()]
        .into_iter()
        .chain(sizes);
    out.add_section(Section {
        data: counts.flat_map(|n| (n as u32).to_le_bytes()).collect(),
        ..Section::new(RECORD, 0, 4)
    });

    for (offset, kind, to) in &asm.relocs {
        out.relocate(out.gates, *offset, *kind, to)?;
    }
    for (offset, to) in &data.pointers {
        out.relocate(out.data, *offset, elf::R_X86_64_64, to)?;
    }
    out.extend_tables(dialect)?;
    out.add_versions();
    for (name, start, end) in &asm.functions {
        out.define(name, elf::STT_FUNC, out.gates, *start, end - start);
    }
    for (name, offset, size) in crate::linker::VARIABLES {
        out.define(name, elf::STT_OBJECT, out.data, offset, size);
    }
    match out
        .undefined
        .keys()
        .filter(|n| n.starts_with("__rf_"))
        .min()
    {
        Some(name) => Err(Error::Malformed(format!("nothing defines {name:?}"))),
        None => Ok(out.module),
    }
}

/// The checked module that a confined one claims to have been linked from.
pub fn unlink(confined: &Module) -> Result<Module, Error> {
    let damaged = || Error::Malformed("the record of its gates is damaged".into());
    let Some(record) = confined.section(RECORD) else {
        return Err(Error::Malformed("it has no gates".into()));
    };
    let (words, _) = record.data.as_chunks();
    let mut counts = words.iter().map(|&word| u32::from_le_bytes(word) as usize);
    let mut next = || counts.next().ok_or_else(damaged);
    let mut module = confined.clone();
    module.sections.truncate(next()?);
    module.symbols.truncate(next()?);
    for section in &mut module.sections {
        section.data.truncate(next()?);
        section.relocs.truncate(next()?);
        let fits = |reloc: &Reloc| {
            let end = reloc.offset + reloc.width().unwrap_or(0);
            reloc.symbol < module.symbols.len() && end <= section.data.len() as u64
        };
        if !section.relocs.iter().all(fits) {
            return Err(damaged());
        }
    }
    for symbol in &mut module.symbols {
        if matches!(symbol.place, Place::Section(index) if index >= module.sections.len()) {
            *symbol = Symbol::undefined(&symbol.name);
        }
    }
    Ok(module)
}
