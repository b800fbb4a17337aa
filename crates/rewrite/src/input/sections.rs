//! What becomes of each section.

use ringfence_kmod::{Module, Section};
use rustc_hash::FxHashSet;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Its functions move to the new `.text`.
    Code,
    /// `.static_call.text`.
    Trampolines,
    Kept,
    /// Left out, or generated anew.
    Dropped,
}

impl Role {
    /// What to add to a relocation's addend to find the function that it points to;
    /// `None` if the section's pointers do not last.
    pub fn pointer_bias(self) -> Option<usize> {
        match self {
            Role::Kept => Some(0),
            Role::Trampolines => Some(4),
            Role::Code | Role::Dropped => None,
        }
    }
}

const DROPPED: &[&str] = &[
    ".altinstructions",
    ".call_sites",
    ".eh_frame",
    ".ibt_endbr_seal",
    ".orc_unwind",
    ".orc_unwind_ip",
    ".parainstructions",
    ".printk_index",
    ".retpoline_sites",
    ".return_sites",
    ".sframe",
    ".smp_locks",
    ".static_call_sites",
    "__bug_table",
    "__ex_table",
    "__jump_table",
    "__mcount_loc",
    "__patchable_function_entries",
    "_error_injection_whitelist",
    "_ftrace_eval_map",
];

/// Prefixes of the loaded sections that keep their names.
const KNOWN: &[&str] = &[
    ".BTF_ids",
    ".bss",
    ".data",
    ".exit.data",
    ".gnu.linkonce.this_module",
    ".init.data",
    ".init.rodata",
    ".modinfo",
    ".note.Linux",
    ".note.gnu.",
    ".orc_header",
    ".ref.data",
    ".ref.rodata",
    ".rodata",
    ".static_call.text",
    "___srcu_struct_ptrs",
    "__bpf_raw_tp_map",
    "__kcrctab",
    "__ksymtab",
    "__param",
    "__tracepoints",
    "__versions",
    "_ftrace_events",
];

/// The other unloaded sections are debug information, which describes the old code.
const KEPT_UNLOADED: &[&str] = &[
    ".BTF",
    ".BTF.base",
    ".comment",
    ".modinfo",
    ".note.GNU-stack",
    "__versions",
];

/// Prefixes of the sections that make the kernel run code or follow pointers
/// in ways that the format does not account for.
const REFUSED: &[&str] = &[
    ".cfi_sites",
    ".codetag.",
    ".ctors",
    ".init_array",
    ".klp.",
    ".kprobes.text",
    ".kunit_",
    "__kcfi_traps",
    "_kprobe_blacklist",
];

pub fn roles(module: &Module) -> Result<Vec<Role>, Error> {
    if (module.symbols.iter()).any(|symbol| symbol.name.starts_with("__rf_"))
        || (module.sections.iter()).any(|section| section.name.starts_with(".ringfence"))
    {
        return Err(Error::AlreadyConfined);
    }
    let mut names = FxHashSet::default();

    let roles = module.sections.iter().map(|section| {
        let role = if section.is_loaded() && !names.insert(&section.name) {
            Err("appears twice")
        } else {
            role(section)
        };
        role.map_err(|problem| Error::Section {
            name: section.name.clone(),
            problem,
        })
    });
    roles.collect()
}

/// The name of a kept section in the checked module. The kernel finds tables by their names,
/// so under a new one a section is only the module's data.
pub fn new_name(section: &Section) -> String {
    let name = &section.name;
    let is_known = name == "__dyndbg" || KNOWN.iter().any(|prefix| name.starts_with(prefix));
    match section.is_writable() {
        _ if is_known || !section.is_loaded() => name.clone(),
        true => format!(".data.{name}"),
        false => format!(".rodata.{name}"),
    }
}

fn role(section: &Section) -> Result<Role, &'static str> {
    let name = section.name.as_str();
    if REFUSED.iter().any(|prefix| name.starts_with(prefix)) {
        return Err("is one that the kernel acts on, and that nothing checks");
    }
    let code_role = match name {
        ".static_call.text" => Some(Role::Trampolines),
        _ => (section.is_code() || name == ".text" || name.starts_with(".text."))
            .then_some(Role::Code),
    };
    if let Some(role) = code_role {
        let is_plain_code = section.is_code() && section.is_loaded() && !section.is_writable();
        return (is_plain_code.then_some(role))
            .ok_or("is code, by its name or its flags, but not loaded read-only code");
    }
    if DROPPED.contains(&name) || !(section.is_loaded() || KEPT_UNLOADED.contains(&name)) {
        Ok(Role::Dropped)
    } else {
        Ok(Role::Kept)
    }
}
