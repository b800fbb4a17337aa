//! Reads the side tables whose meaning cannot be recovered from the code.

use ringfence_kmod::{Dialect, Module, Reloc, Section, elf};

use super::Address;
use crate::program::Record;
use crate::{Cause, Error};

/// One entry of a table: some code addresses, each relative to its own field,
/// and then a record.
pub struct Entry<const N: usize> {
    table: &'static str,
    offset: usize,
    pub addresses: [Address; N],
    pub record: Record,
}

impl<const N: usize> Entry<N> {
    pub fn refuse(&self, cause: Cause) -> Error {
        refuse(self.table, self.offset, cause)
    }

    /// The record's first four bytes.
    pub fn word(&self) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|index| self.record.bytes[index]))
    }
}

/// The site and the replacement; then the feature, its flags and the two lengths.
pub fn alternatives(module: &Module, dialect: Dialect) -> Result<Vec<Entry<2>>, Error> {
    if dialect.alternative_flags {
        return read(module, ".altinstructions", 14, None);
    }
    let mut entries = read(module, ".altinstructions", 12, None)?;
    // "Not" stays in the feature, which is written back as it is.
    for entry in &mut entries {
        entry.record.bytes.splice(2..2, [0, 0]);
    }
    Ok(entries)
}

/// The instruction and its fix-up; then the type.
pub fn exceptions(module: &Module) -> Result<Vec<Entry<2>>, Error> {
    read(module, "__ex_table", 12, None)
}

/// The site and its target; then the key.
pub fn jump_labels(module: &Module) -> Result<Vec<Entry<2>>, Error> {
    read(module, "__jump_table", 16, Some(elf::R_X86_64_PC64))
}

/// The `ud2`; then the file, the line and the flags.
pub fn bugs(module: &Module) -> Result<Vec<Entry<1>>, Error> {
    read(module, "__bug_table", 12, Some(elf::R_X86_64_PC32))
}

/// `pointer` is the kind of the relocation that starts each record, if one does.
fn read<const N: usize>(
    module: &Module,
    table: &'static str,
    size: usize,
    pointer: Option<u32>,
) -> Result<Vec<Entry<N>>, Error> {
    let Some(section) = module.section(table) else {
        return Ok(Vec::new());
    };
    let relocs = sorted_relocs(section);
    let each = N + usize::from(pointer.is_some());
    let count = section.data.len() / size;
    let entries = (0..count).map(|index| {
        let offset = index * size;
        let field = |number: usize, kind: u32| {
            (relocs.get(index * each + number))
                .filter(|reloc| reloc.offset == (offset + 4 * number) as u64 && reloc.kind == kind)
                .ok_or_else(|| refuse(table, offset, Cause::BadEntry))
        };
        let mut addresses = [Address {
            section: 0,
            offset: 0,
        }; N];
        for (number, address) in addresses.iter_mut().enumerate() {
            let reloc = field(number, elf::R_X86_64_PC32)?;
            *address = Address::of(module, reloc.symbol, reloc.addend)
                .ok_or_else(|| refuse(table, offset, Cause::NotAnInstruction))?;
        }
        let reloc = pointer.map(|kind| field(N, kind)).transpose()?;
        Ok(Entry {
            table,
            offset,
            addresses,
            record: Record {
                bytes: section.data[offset + 4 * N..offset + size].to_vec(),
                reloc: reloc.map(|&reloc| Reloc { offset: 0, ..reloc }),
            },
        })
    });
    let entries = entries.collect::<Result<_, _>>()?;
    if section.data.len() != count * size || relocs.len() != count * each {
        return Err(refuse(table, count * size, Cause::BadEntry));
    }
    Ok(entries)
}

pub fn sorted_relocs(section: &Section) -> Vec<Reloc> {
    let mut relocs = section.relocs.clone();
    relocs.sort_by_key(|reloc| reloc.offset);
    relocs
}

pub fn refuse(section: &str, offset: usize, cause: Cause) -> Error {
    Error::Data {
        section: section.into(),
        offset: offset as u64,
        cause,
    }
}
