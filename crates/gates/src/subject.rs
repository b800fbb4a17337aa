//! Reads from a checked module what its contracts depend on.

use std::ffi::CStr;

use ringfence_kmod::btf::{Btf, TypeId};
use ringfence_kmod::{Export, Module, Place, elf};
use ringfence_policy::{Function, Subject};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Error, append::VERSION_SIZE, linker::field_offset};

pub struct Entry {
    /// In `.text`.
    pub offset: i64,
    pub exported: bool,
}

/// Refuses a module whose idea of the kernel's symbols, or of `struct module`, is wrong.
pub fn check_fit(
    module: &Module,
    btf: &Btf,
    exports: &FxHashMap<&str, Export>,
) -> Result<(), Error> {
    let versions = module.section("__versions").map_or(&[][..], |s| &s.data);
    for version in versions.chunks_exact(VERSION_SIZE) {
        let (crc, name) = version.split_at(8);
        let name = CStr::from_bytes_until_nul(name)
            .unwrap_or_default()
            .to_string_lossy();
        let export = exports.get(&*name).filter(|e| e.provider == "vmlinux");
        if export.is_some_and(|export| crc[..4] != export.crc.to_le_bytes()) {
            return Err(Error::Misfit(format!("its version of {name:?} differs")));
        }
    }
    let allowed = [
        field_offset(btf, "module", "init")?,
        field_offset(btf, "module", "exit")?,
    ];
    let size = btf.size(btf.find("module").unwrap_or_default());
    let fits = module
        .section(".gnu.linkonce.this_module")
        .is_some_and(|this| {
            let mut offsets = this.relocs.iter().map(|reloc| reloc.offset as i64);
            this.data.len() as u64 == size && offsets.all(|offset| allowed.contains(&offset))
        });
    match fits {
        true => Ok(()),
        false => Err(Error::Misfit("its struct module has another layout".into())),
    }
}

/// The runtime's public functions have contracts, as the kernel's do.
fn is_supervisors(name: &str, export: &Export) -> bool {
    name.starts_with("ringfence_") && export.provider.rsplit('/').next() == Some("ringfence")
}

pub fn describe<'a>(
    module: &'a Module,
    exports: &FxHashMap<&str, Export>,
    prototypes: &FxHashMap<&[u8], TypeId>,
) -> Result<(Subject<'a>, Vec<Entry>), Error> {
    let mut subject = Subject {
        sections: module.sections.iter().map(|s| s.name.as_str()).collect(),
        reads: module.find_section(".ringfence.reads").is_some(),
        ..Subject::default()
    };
    let text = module.find_section(".text").map(Place::Section);
    let mut exported = FxHashSet::default();
    // Of a function's names, the one that BTF knows.
    let mut names = FxHashMap::default();
    let relocs = module.section(".text").map_or(&[][..], |text| &text.relocs);
    let in_code = FxHashSet::from_iter(relocs.iter().map(|reloc| reloc.symbol));
    for (index, symbol) in module.symbols.iter().enumerate() {
        let name = symbol.name.as_str();
        if Some(symbol.place) == text && symbol.kind == elf::STT_FUNC {
            let known = names.entry(symbol.value as i64).or_insert(name);
            if prototypes.contains_key(name.as_bytes()) {
                *known = name;
            }
        } else if symbol.place != Place::Undefined {
            continue;
        } else if let Some(import) = name.strip_prefix("__rf_call.") {
            // The runtime refuses the module if a peer turns out not to be confined.
            match exports.get(import) {
                Some(export) if export.provider == "vmlinux" => subject.calls.push(import),
                Some(export) if is_supervisors(import, export) => subject.calls.push(import),
                None if import.starts_with("pv_ops+") => subject.calls.push(import),
                _ => subject.peer_calls.push(import),
            }
        } else if let Some(number) = name.strip_prefix("__rf_export.") {
            exported.extend(number.parse::<usize>());
        } else if exports.get(name).is_some_and(|e| e.provider == "vmlinux") {
            subject.references.push(name);
            subject
                .in_code
                .extend(in_code.contains(&index).then_some(name));
        } else if !name.starts_with("__rf_") {
            subject.peer_references.push(name);
        }
    }

    let missing = || Error::Malformed("its list of entries is missing or damaged".into());
    let list = module.section(".ringfence.entries").ok_or_else(missing)?;
    let mut entries = Vec::new();
    for (number, reloc) in list.relocs.iter().enumerate() {
        let (_, offset) = module.target(reloc).ok_or_else(missing)?;
        let name = names.get(&offset).copied().unwrap_or_default();
        let exported = exported.contains(&number);
        subject.functions.push(Function {
            name,
            prototype: prototypes.get(name.as_bytes()).copied(),
            exported,
        });
        entries.push(Entry { offset, exported });
    }
    Ok((subject, entries))
}
