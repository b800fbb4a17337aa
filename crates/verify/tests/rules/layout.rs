//! Sections, symbols and the addresses that data holds.

use ringfence_kmod::{Module, Place, Section, Symbol, elf};
use ringfence_verify::Rule;

use crate::{assert_verdict, edited};

cases! {
    unchanged: Sound;
    variables: Sound, "[.comment]" => "[.bss] [.data..once] [.init.data] [.comment]";
    constructors: UnknownSection, "[.comment]" => "[.ctors] [.comment]";
    lock_prefix_list: UnknownSection, "[.comment]" => "[.smp_locks] [.comment]";
    static_call_sites: UnknownSection, "[.comment]" => "[.static_call_sites] [.comment]";
    second_text: UnknownSection, "[.comment]" => "[.init.text] [.comment]";
    missing_table: MissingSection, "[.retpoline_sites]" => "";
    live_patch: LivePatch, "6e616d653d6d00" => "6e616d653d6d00 6c69766570617463683d5900";

    defines_a_gate: ReservedName, "BODY" => "sym:__rf_store8";
    unknown_helper: ReservedName, "BODY" => "e8 @__rf_grant";
    helper_of_no_size: ReservedName, "BODY" => "e8 @__rf_store3";
    helper_too_wide: ReservedName, "BODY" => "e8 @__rf_port8";
    imports_the_runtime: ReservedName, "==jiffies" => "==rf_domains";
    gate_to_the_runtime: ReservedName, "BODY" => "e8 @__rf_call.rf_grant";
    gate_to_a_helper: ReservedName, "BODY" => "e8 @__rf_call.__rf_store8";
    gate_to_nothing: ReservedName, "BODY" => "e8 @__rf_call.";
    gate_to_fentry: ReservedName, "BODY" => "e8 @__rf_call.__fentry__";
    gates_named_like_thunks: Sound, "BODY" => "e8 @__rf_call.preempt_thunk e8 @__rf_call.__x86_f";
    gate_to_a_thunk: ReservedName, "BODY" => "e8 @__rf_call.__x86_indirect_thunk_rax";
    entry_that_is_not_listed: ReservedName, "==jiffies" => "==__rf_entry.1";
    entry_spelled_oddly: ReservedName, "==jiffies" => "==__rf_entry.00";
    exports_a_runtime_name: ReservedName, "6d61696e00" => "72665f6e00";

    address_of_what_is_not_loaded: Relocation, "==jiffies" => "==comment";
    data_names_a_function: CodeAddress, "==jiffies" => "==entry";
    data_names_the_inside_of_a_gate: CodeAddress, "==jiffies" => "==__rf_entry.0+4";
    data_names_an_export_gate: CodeAddress, "==jiffies" => "==__rf_export.0";
    data_names_a_helper: CodeAddress, "==jiffies" => "==__rf_store8";
    data_names_the_inside_of_a_trampoline: CodeAddress, "==trampoline" => "==trampoline+1";
    data_names_no_trampoline: CodeAddress, "==trampoline" => "==trampoline+8";

    trampoline_past_the_gate: Trampoline, "e9 @__rf_entry.0" => "e9 @entry";
    trampoline_with_more_code: Trampoline, "0fb9cc" => "0f30c3";

    module_with_a_field_set: ThisModule, "init:" => "0100000000000000";
    module_of_another_name: ThisModule, "6e616d653d6d00" => "6e616d653d6e00";
    module_with_a_pointer_to_data: ThisModule, "init: ==__rf_entry.0" => "==key";
    module_with_a_relative_pointer: ThisModule, "init: ==__rf_entry.0" => ">>__rf_entry.0";
    module_without_a_name: ThisModule, "6e616d653d6d00" => "00", "    6d00000000" => "0000000000";
    module_with_a_long_name: ThisModule,
        "6e616d653d6d00" => &*format!("6e616d653d{}", "6d".repeat(56));
    module_with_three_pointers: ThisModule, "init:" => "==__rf_entry.0 ==__rf_entry.0";

    export_of_data: Sound, ">__rf_export.0" => ">key";
    export_of_a_trampoline: Sound, ">__rf_export.0" => ">trampoline";
    export_inside_the_gate: Export, ">__rf_export.0" => ">__rf_export.0+4";
    export_with_a_name_in_variables: Export,
        ">name >name+4" => ">bss >name+4", "[.comment]" => "[.bss] bss: 00 [.comment]";
    export_with_a_relocated_name: Export, "6d61696e00" => "6d61696e >jiffies";
    export_past_the_gate: Export, ">__rf_export.0" => ">entry";
    export_of_an_import: Export, ">__rf_export.0" => ">commit_creds";
    export_outside_its_section: Export, ">__rf_export.0" => ">key-4096";
    export_with_a_writable_name: Export, ">name >name+4" => ">key >name+4";
    export_with_an_endless_name: Export, "6d61696e00" => "6d61696e6e";
    export_without_a_version: Export, "78563412" => "";
}

#[track_caller]
fn refuses(rule: Rule, name: &str, change: impl FnOnce(&mut Section)) {
    let mut module = edited(&[]);
    let index = module.find_section(name).unwrap();
    change(&mut module.sections[index]);
    assert_verdict(&module, Some(rule));
}

#[test]
fn flags_and_types() {
    for (name, flag) in [
        (".text", elf::SHF_WRITE),
        (".text", elf::SHF_EXECINSTR),
        (".data", elf::SHF_EXECINSTR),
        (".altinstr_replacement", elf::SHF_EXECINSTR),
        ("__bug_table", elf::SHF_WRITE),
        (".ringfence.tags", elf::SHF_WRITE),
        (".ringfence.entries", elf::SHF_ALLOC),
        (".altinstructions", elf::SHF_ALLOC),
    ] {
        refuses(Rule::SectionHeader, name, |s| s.flags ^= u64::from(flag));
    }
    refuses(Rule::SectionHeader, ".text", |s| s.kind = elf::SHT_NOBITS);
    refuses(Rule::SectionHeader, ".data", |s| s.kind = elf::SHT_RELA);
}

#[test]
fn two_sections_of_one_name() {
    refuses(Rule::DuplicateSection, "__kcrctab", |section| {
        section.name = "__ex_table".into();
    });
}

#[test]
fn struct_module_out_of_shape() {
    const NAME: &str = ".gnu.linkonce.this_module";
    refuses(Rule::ThisModule, NAME, |s| s.relocs[0].offset = 8);
    refuses(Rule::ThisModule, NAME, |s| {
        s.data.push(0);
        s.relocs[0].offset += 1;
    });
    refuses(Rule::ThisModule, NAME, |s| {
        s.data.truncate(30);
        s.relocs.clear();
    });
}

#[test]
fn malformed_relocations() {
    refuses(Rule::Relocation, ".data", |s| s.relocs[1].offset = 4);
    refuses(Rule::Relocation, ".data", |s| s.relocs[2].offset = u64::MAX);
    refuses(Rule::Relocation, ".data", |s| s.relocs[0].symbol = 9999);
    refuses(Rule::Relocation, ".data", |s| s.relocs[0].kind = 9);
    refuses(Rule::Relocation, ".data", |s| s.data[3] = 1);
}

fn with_symbol(place: Place, value: u64) -> Module {
    let mut module = edited(&[]);
    let index = module.symbols.iter().position(|s| s.name == "jiffies");
    module.symbols[index.unwrap()] = Symbol {
        place,
        value,
        ..Symbol::undefined("jiffies")
    };
    module
}

#[test]
fn symbols_in_no_place() {
    assert_verdict(&with_symbol(Place::Absolute, 0), Some(Rule::Relocation));
    for (section, value) in [(0, 1 << 20), (999, 0)] {
        let module = with_symbol(Place::Section(section), value);
        assert_verdict(&module, Some(Rule::SymbolPlace));
    }
}
