//! Side tables, symbols and pointers, wherever the code around them moves.

use proptest::prelude::*;
use ringfence_kmod::Dialect;
use ringfence_kmod::elf;
use ringfence_verify::{Rule, verify};

use crate::fixture::{CODE, Fixture, seeded};

/// Four bytes that grow by a check: `mov %rax, 8(%rdi)`, or a change of `%rdi`.
fn filler() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(&["48894708", "4883c701"][..]), 0..15)
        .prop_map(|instructions| instructions.concat())
}

fn hex(word: u32) -> String {
    format!("{:08x}", word.swap_bytes())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn jump_labels_widen_and_lead_to_the_check(before in filler(), skipped in filler(), is_jump: bool, flags in 0..2u64) {
        let site = if is_jump { format!("eb{:02x}", skipped.len() / 2) } else { "6690".into() };
        let (at, to) = (before.len() / 2, (before.len() + skipped.len()) / 2 + 2);
        let out = Fixture::of(&format!("{before} {site} {skipped} 8806 c3"))
            .table("__jump_table", &format!("@f+{at} @f+{to} %.data+{}", 16 + flags))
            .rewrite();
        let [site, target, key] = out.targets("__jump_table")[..] else { panic!("one entry") };
        prop_assert_eq!(out.insn(site).len(), 5);
        prop_assert_eq!(out.insn(site).near_branch_target(), if is_jump { target } else { 0 });
        prop_assert_eq!(out.line(target), "lea (%rsi),%r11");
        prop_assert_eq!(key, 16 + flags);
    }

    #[test]
    fn exceptions_name_the_store_and_resume_at_a_check(before in filler(), after in filler(), data in prop::sample::select(&[1, 0xfff2_0211][..])) {
        let (at, to) = (before.len() / 2, (before.len() + after.len()) / 2 + 3);
        let out = Fixture::of(&format!("{before} 8806 {after} c3 8801 c3"))
            .table("__ex_table", &format!("@f+{at} @f+{to} {}", hex(data)))
            .rewrite();
        let targets = out.targets("__ex_table");
        let index = targets.chunks(2).position(|entry| out.line(entry[0]) == "mov %al,(%rsi)").unwrap();
        prop_assert_eq!(out.line(targets[2 * index + 1]), "lea (%rcx),%r11");
        prop_assert_eq!(&out.section("__ex_table").data[12 * index + 8..][..4], data.to_le_bytes());
    }

    #[test]
    fn warnings_keep_their_entries_and_bugs_trap(before in filler(), line: u16) {
        let (at, rest) = (before.len() / 2, u32::from(line) | 0x0901 << 16);
        let out = Fixture::of(&format!("{before} 0f0b 0f0b"))
            .table("__bug_table", &format!("@f+{at} @.rodata+5 {} @f+{} @.rodata 07000000", hex(rest), at + 2))
            .rewrite();
        let [site, file] = out.targets("__bug_table")[..] else { panic!("one entry") };
        prop_assert_eq!((out.line(site), file), ("ud2".into(), 5));
        prop_assert_eq!(out.line(site + 2), "call __rf_trap");
        prop_assert_eq!(&out.section("__bug_table").data[8..], rest.to_le_bytes());
    }

    #[test]
    fn each_variant_of_an_alternative_is_checked_code(before in filler(), features in prop::collection::vec((0..100u32, 0..2u32), 1..4)) {
        let mut fixture = Fixture::of(&format!("{before} 31c0 90 31d2 c3"));
        for (index, (feature, not)) in features.iter().enumerate() {
            let entry = format!("@f+{} @.altinstr_replacement+{} {} 0303", before.len() / 2, 3 * index, hex(feature | not << 16));
            fixture = fixture
                .put(".altinstr_replacement", CODE, &format!("8846{:02x}", index + 1))
                .table(".altinstructions", &entry);
        }
        let out = fixture.rewrite();
        let site = out.targets(".altinstructions")[0];
        prop_assert_eq!(out.line(site + 5), "xor %eax,%eax");
        for (index, (feature, not)) in features.iter().enumerate() {
            prop_assert_eq!(&out.section(".altinstructions").data[14 * index + 8..][..4], (feature | not << 16).to_le_bytes());
            let start = out.targets(".altinstr_replacement")[index] + 4;
            prop_assert_eq!(out.line(start), format!("lea {}(%rsi),%r11", index + 1));
            let back = out.offsets("f").into_iter().find(|&at| at > start && out.line(at) == "jmp");
            prop_assert_eq!(out.line(out.insn(back.unwrap()).near_branch_target()), "xor %edx,%edx");
        }
    }

    #[test]
    fn origins_tags_and_the_layout_describe_the_code(before in filler()) {
        let out = Fixture::of(&format!("{before} e8 >g c3")).rewrite();
        let word = |bytes: &[u8]| u64::from(u32::from_le_bytes(bytes[..4].try_into().unwrap()));
        let origins = &out.section(".ringfence.origins").data;
        prop_assert_eq!(out.line(word(origins) - 5), "call __rf_call.g");
        prop_assert_eq!(word(&origins[4..]) as usize, before.len() / 2);

        let (text, layout) = (&out.section(".text").data, &out.0.layout);
        let tags = out.section(".ringfence.tags").data.chunks(8);
        prop_assert_eq!(tags.len(), layout.checks.len());
        for tag in tags {
            prop_assert!(text[word(tag) as usize..][..tag[4].into()].iter().all(|&byte| byte == 0xfe));
        }
        let served: u32 = layout.checks.iter().map(|check| check.stores).sum();
        prop_assert_eq!(served as usize, before.matches("48894708").count());
        let end = layout.ranges.iter().try_fold(0, |end, range| (range.start == end).then_some(range.end));
        prop_assert_eq!(end, Some(text.len() as u32));
    }
}

#[test]
fn a_paravirt_call_goes_to_a_gate_unless_a_native_form_replaces_it() {
    let direct = Fixture::of("ff15 @pv_ops+244 c3")
        .put(".altinstr_replacement", CODE, "e8 >BUG_func fa")
        .table(
            ".altinstructions",
            "@f @.altinstr_replacement 75000200 0605",
        );
    let out = direct.rewrite();
    assert_eq!(
        out.listing("f"),
        "call __rf_call.pv_ops+248; jmp __x86_return_thunk"
    );
    assert!(!out.0.module.symbols.iter().any(|s| s.name == "BUG_func"));

    let native = direct.table(
        ".altinstructions",
        "@f @.altinstr_replacement+5 10010100 0601",
    );
    let out = native.rewrite();
    out.assert_has("f", "call __rf_call.pv_ops+248");
    assert_eq!(out.line(out.targets(".altinstr_replacement")[0] + 4), "cli");
}

#[test]
fn linux_6_1_gets_its_own_tables() {
    let mut fixture = Fixture::of("65ff05 @__preempt_count+-4 ff15 @pv_ops+244 c3")
        .put(".altinstr_replacement", CODE, "fa")
        .table(".altinstructions", "@f+7 @.altinstr_replacement 1081 0601")
        .table(".parainstructions", "=f+7 1f06 000000000000");
    fixture.dialect = Dialect::LINUX_6_1;
    let out = fixture.rewrite();
    out.assert_has("f", "call __rf_call.pv_ops+248");
    assert_eq!(out.0.census.stores.preempt_count, 1);
    let section = |name| out.0.module.section(name).map(|section| &section.data);
    assert_eq!(
        section(".altinstructions").unwrap()[8..],
        [0x10, 0x81, 5, 5]
    );
    assert_eq!(section(".orc_unwind").unwrap()[..6], [8, 0, 0, 0, 5, 0]);
    assert_eq!(section(".parainstructions"), None);
}

#[test]
fn entries_have_an_endbr_only_under_ibt() {
    let mut fixture = Fixture::of("e8 >__fentry__ c3").table(".rodata", "=f");
    fixture.dialect.ibt = false;
    let out = fixture.rewrite();
    assert_eq!(out.listing("f"), "call __fentry__; jmp __x86_return_thunk");
    let refusal = verify(&out.0.module, Dialect::LINUX_6_12).unwrap_err();
    assert_eq!(refusal.rule, Rule::Endbr);
}

#[test]
fn a_module_checked_for_one_kernel_is_refused_for_another() {
    let (old, new) = (Dialect::LINUX_6_1, Dialect::LINUX_6_12);
    for (dialect, other, count) in [(old, new, "__preempt_count+-4"), (new, old, "pcpu_hot+4")] {
        let mut fixture = Fixture::of(&format!("65ff05 @{count} 9090909090 c3"))
            .put(".altinstr_replacement", CODE, "fa")
            .table(".altinstructions", "@f+7 @.altinstr_replacement 1001");
        let lengths = if dialect == old { "0501" } else { "0000 0501" };
        fixture = fixture.table(".altinstructions", lengths);
        fixture.dialect = dialect;
        let module = fixture.rewrite().0.module;
        let mut wrong = [dialect; 3];
        wrong[0].alternative_flags = other.alternative_flags;
        wrong[1].orc_undefined_type = other.orc_undefined_type;
        wrong[2].preempt_count = other.preempt_count;
        let broken = wrong.map(|wrong| verify(&module, wrong).unwrap_err().rule);
        assert_eq!(broken, [Rule::TableShape, Rule::Orc, Rule::Unchecked]);
    }
}

#[test]
fn function_addresses_become_gates() {
    let out = Fixture::new()
        .function("private", "f30f1efa e8 >__fentry__ 488d05 >taken c3")
        .function("taken", "c3")
        .function_in(".init.text", "exported", "f30f1efa c3")
        .table(".rodata", "=exported")
        .table("__ksymtab_strings", "6500")
        .table(
            "__ksymtab",
            "@exported @__ksymtab_strings @__ksymtab_strings+1",
        )
        .rewrite();
    out.assert_has("private", "lea __rf_entry.0");
    assert_eq!(out.listing("taken"), "endbr64; jmp __x86_return_thunk");
    assert_eq!(out.name(&out.section(".rodata").relocs[0]), "__rf_entry.1");
    assert_eq!(
        out.name(&out.section("__ksymtab").relocs[0]),
        "__rf_export.1"
    );
    let entries = ["taken", "exported"].map(|name| out.symbol(name).value);
    assert_eq!(out.targets(".ringfence.entries"), entries);
    assert_eq!(out.targets(".ibt_endbr_seal"), [0]);
    assert_eq!(out.targets("__mcount_loc"), [4]);
}

#[test]
fn a_tracepoint_call_goes_straight_to_its_iterator() {
    let out = Fixture::of("e8 >__SCT__tp_func_x c3")
        .function("__traceiter_x", "c3")
        .function_in(
            ".static_call.text",
            "__SCT__tp_func_x",
            "e9 >__traceiter_x 0fb9cc",
        )
        .table(".static_call_sites", "@f @.data")
        .rewrite();
    assert_eq!(
        out.insn(0).near_branch_target(),
        out.symbol("__traceiter_x").value
    );
    let jump = &out.section(".static_call.text").relocs[0];
    assert_eq!((out.name(jump), jump.addend), ("__rf_entry.0", -4));
    assert!(out.0.module.section(".static_call_sites").is_none());
}

#[test]
fn types_are_kept_and_debug_information_is_not() {
    let fixture = Fixture::of("c3")
        .put(".debug_info", 0, "=f")
        .put(".BTF", 0, "9feb");
    let out = fixture
        .put(".bss", elf::SHF_ALLOC | elf::SHF_WRITE, "00")
        .rewrite();
    assert_eq!(out.section(".BTF").data, [0x9f, 0xeb]);
    assert!(out.0.module.section(".debug_info").is_none());
    let bss = out.0.module.find_section(".bss").unwrap();
    assert_eq!(
        out.symbol(".bss").place,
        ringfence_kmod::Place::Section(bss)
    );
}

#[test]
fn tables_that_the_kernel_can_do_without_are_kept_from_it() {
    let output = Fixture::new()
        .table("_ftrace_eval_map", "=.data")
        .table("__dyndbg_classes", "=.rodata")
        .function("f", "488d05 >__dyndbg_classes c3")
        .rewrite();
    for name in ["_ftrace_eval_map", "__dyndbg_classes"] {
        assert_eq!(output.0.module.find_section(name), None);
    }
    assert_eq!(output.section(".rodata.__dyndbg_classes").relocs.len(), 1);
}
