//! Which sections a checked module may have.
//!
//! The kernel finds tables by name, some even when they are not loaded, so an
//! unknown name is refused. The runtime grants writes by name too; no table's
//! name is among those that [`is_variable`] accepts.

use std::collections::HashSet;

use ringfence_kmod::{Module, Section, elf};

use crate::{Error, Location, Rule};

const REQUIRED: [&str; 11] = [
    ".text",
    ".gnu.linkonce.this_module",
    ".modinfo",
    ".ringfence.entries",
    ".ringfence.tags",
    ".ringfence.origins",
    "__ex_table",
    ".orc_unwind",
    ".orc_unwind_ip",
    ".return_sites",
    ".retpoline_sites",
];

/// Flags that the kernel's loader ignores.
const INERT_FLAGS: u32 =
    elf::SHF_MERGE | elf::SHF_STRINGS | elf::SHF_INFO_LINK | elf::SHF_LINK_ORDER;
/// Keeps every offset in `.text` within the reach of a 32-bit field.
const MAX_SIZE: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Code,
    /// Read by the kernel or the runtime, and checked here field by field.
    Table,
    /// Loaded, and never allowed to name code.
    Data,
    NotLoaded,
}

fn is_variable(name: &str) -> bool {
    name.starts_with(".data")
        || name.starts_with(".bss")
        || matches!(name, ".init.data" | ".exit.data" | ".ref.data")
}

/// Whether the section is at its own address for as long as the module is loaded.
pub fn lasts(name: &str) -> bool {
    !(name.starts_with(".init") || matches!(name, ".data..percpu" | ".modinfo" | "__versions"))
}

pub fn class(name: &str) -> Option<Class> {
    Some(match name {
        ".text" | ".static_call.text" => Class::Code,
        ".ringfence.tags"
        | ".ringfence.origins"
        | "__ex_table"
        | ".orc_unwind"
        | ".orc_unwind_ip"
        | ".return_sites"
        | ".retpoline_sites"
        | "__jump_table"
        | "__bug_table"
        | "__mcount_loc"
        | ".ibt_endbr_seal"
        | ".altinstructions"
        | ".altinstr_replacement"
        | "__ksymtab"
        | "__ksymtab_gpl" => Class::Table,
        ".gnu.linkonce.this_module"
        | ".ringfence.coverage"
        | ".modinfo"
        | "__versions"
        | ".orc_header"
        | "__ksymtab_strings"
        | "__kcrctab"
        | "__kcrctab_gpl"
        | ".init.rodata"
        | ".ref.rodata"
        | ".BTF_ids"
        | "___srcu_struct_ptrs"
        | "__param"
        | "__tracepoints"
        | "__tracepoints_ptrs"
        | "__tracepoints_strings"
        | "_ftrace_events"
        | "__bpf_raw_tp_map"
        | "__dyndbg"
        | ".note.Linux"
        | ".note.gnu.build-id"
        | ".note.gnu.property" => Class::Data,
        ".ringfence.entries" | ".ringfence.reads" | ".BTF" | ".BTF.base" | ".comment"
        | ".note.GNU-stack" => Class::NotLoaded,
        _ if is_variable(name) || name.starts_with(".rodata") => Class::Data,
        _ => return None,
    })
}

pub fn fault(rule: Rule, name: &str, offset: u64) -> Error {
    let name = name.into();
    let location = Location::Section { name, offset };
    Error { rule, location }
}

pub fn check(module: &Module) -> Result<(), Error> {
    let mut names = HashSet::new();
    for section in &module.sections {
        let name = section.name.as_str();
        let class = class(name).ok_or_else(|| fault(Rule::UnknownSection, name, 0))?;
        if !names.insert(name) {
            return Err(fault(Rule::DuplicateSection, name, 0));
        }
        if !header_fits(section, class) {
            return Err(fault(Rule::SectionHeader, name, 0));
        }
    }
    if let Some(name) = REQUIRED.iter().find(|name| !names.contains(*name)) {
        return Err(fault(Rule::MissingSection, name, 0));
    }
    let info = module.section(".modinfo").map_or(&[][..], |s| &s.data);
    if (info.split(|&byte| byte == 0)).any(|field| field.starts_with(b"livepatch=")) {
        return Err(fault(Rule::LivePatch, ".modinfo", 0));
    }
    Ok(())
}

fn header_fits(section: &Section, class: Class) -> bool {
    let (required, optional) = match class {
        Class::Code => (elf::SHF_ALLOC | elf::SHF_EXECINSTR, 0),
        Class::Table if section.name.starts_with(".ringfence.") => (elf::SHF_ALLOC, 0),
        // These are written long after the kernel has protected the module's constants.
        _ if matches!(
            &*section.name,
            "__bug_table" | ".gnu.linkonce.this_module" | ".ringfence.coverage"
        ) =>
        {
            (elf::SHF_ALLOC | elf::SHF_WRITE, 0)
        }
        Class::Table | Class::Data => (elf::SHF_ALLOC, elf::SHF_WRITE),
        Class::NotLoaded => (0, 0),
    };
    let kind_fits = match section.kind {
        elf::SHT_PROGBITS => true,
        elf::SHT_NOBITS => is_variable(&section.name),
        elf::SHT_NOTE => section.name.starts_with(".note."),
        _ => false,
    };
    kind_fits
        && section.flags & !u64::from(optional | INERT_FLAGS) == u64::from(required)
        && section.data.len() <= MAX_SIZE
}
