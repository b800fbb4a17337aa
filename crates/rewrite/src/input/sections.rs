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

const CODE: &[&str] = &[
    ".altinstr_aux",
    ".altinstr_replacement",
    ".cpuidle.text",
    ".exit.text",
    ".init.text",
    ".noinstr.text",
    ".ref.text",
    ".sched.text",
    ".spinlock.text",
    ".text",
];

const DROPPED: &[&str] = &[
    ".altinstructions",
    ".call_sites",
    ".ibt_endbr_seal",
    ".orc_unwind",
    ".orc_unwind_ip",
    ".parainstructions",
    ".printk_index",
    ".retpoline_sites",
    ".return_sites",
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

/// Tables that the module refers to, and that the kernel can do without. Under another
/// name they are only the module's data.
const HIDDEN: &[&str] = &["__dyndbg_classes", "__trace_printk_fmt", "__tracepoint_str"];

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
    ".ctors",
    ".init_array",
    ".klp.",
    ".kprobes.text",
    ".kunit_",
    "___srcu_struct_ptrs",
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

/// The name of a kept section in the checked module.
pub fn new_name(name: &str) -> String {
    match HIDDEN.contains(&name) {
        true => format!(".data.{name}"),
        false => name.into(),
    }
}

fn role(section: &Section) -> Result<Role, &'static str> {
    let name = section.name.as_str();
    if REFUSED.iter().any(|prefix| name.starts_with(prefix)) {
        return Err("is one that the kernel acts on, and that nothing checks");
    }
    let code_role = match name {
        ".static_call.text" => Some(Role::Trampolines),
        _ => (CODE.contains(&name) || name.starts_with(".text.")).then_some(Role::Code),
    };
    if let Some(role) = code_role {
        let is_plain_code = section.is_code() && section.is_loaded() && !section.is_writable();
        return (is_plain_code.then_some(role)).ok_or("is not read-only code, as its name says");
    }
    if section.is_code() {
        return Err("is executable, and of no known kind");
    }
    if DROPPED.contains(&name) || !(section.is_loaded() || KEPT_UNLOADED.contains(&name)) {
        Ok(Role::Dropped)
    } else {
        Ok(Role::Kept)
    }
}
