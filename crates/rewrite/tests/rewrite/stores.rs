//! Store checks: their form, their sharing and what they save.

use proptest::prelude::*;
use ringfence_kmod::elf;
use ringfence_rewrite::Class;

use crate::fixture::{Fixture, seeded};

/// `mov %rax, 8(%rdi)`.
const STORE: &str = "48894708";

#[test]
fn a_store_gets_a_five_instruction_check() {
    let out = Fixture::of(&format!("{STORE} c3")).rewrite();
    assert_eq!(
        out.listing("f"),
        "lea 8(%rdi),%r11; shr $3,%r11; add __rf_shadow; cmpw $0xfefe,(%r11); jne; \
         mov %rax,8(%rdi); jmp __x86_return_thunk; test $7,%dil; jne; movzbl (%r11),%r11d; \
         cmpb __rf_runs; jae; lea 8(%rdi),%r11; call __rf_word0; jmp"
    );
    let classes: Vec<_> = out.0.layout.ranges.iter().map(|r| r.class).collect();
    assert_eq!(classes, [Class::FastPath, Class::Original, Class::SlowPath]);
}

#[test]
fn only_a_module_that_can_be_in_a_group_compares_the_group_tag() {
    for (depends, compares) in [(&b"depends=\0"[..], false), (b"depends=mii\0", true)] {
        // `mov %rax, (%rdi,%rsi)`, which may cross granules.
        let mut fixture = Fixture::of("48890437 c3");
        fixture
            .section(".modinfo", elf::SHF_ALLOC)
            .data
            .extend(depends);
        let listing = fixture.rewrite().listing("f");
        assert_eq!(listing.contains("cmpw $0xfdfd,(%r11); je"), compares);
    }
}

#[test]
fn neighbouring_stores_share_a_check_from_the_lowest_address() {
    // To 0x10, 0 and 8, and then to 0x20, which is too far.
    let out = Fixture::of(&format!("48894710 488907 {STORE} 48894720 c3")).rewrite();
    out.assert_has("f", "lea (%rdi),%r11; shr $3,%r11; add __rf_shadow; cmpl");
    let served: Vec<_> = out.0.layout.checks.iter().map(|c| c.stores).collect();
    assert_eq!(served, [3, 1]);
}

#[test]
fn stores_do_not_share_a_check_across_anything_that_could_void_it() {
    for (before, between) in [
        ("", "48ffc7"),         // inc %rdi
        ("", "488b06"),         // mov (%rsi), %rax, the value
        ("", "e8 >kfree"),      // call
        ("7404", ""),           // a branch to the second store
        ("", "488d0500000000"), // lea 0(%rip), %rax
    ] {
        let out = Fixture::of(&format!("{before} {STORE} {between} {STORE} c3")).rewrite();
        assert_eq!(out.0.layout.checks.len(), 2, "{before} {between}");
    }
}

#[test]
fn a_check_moves_above_a_compare_rather_than_save_the_flags() {
    let out = Fixture::of(&format!("85c0 {STORE} 0f94c0 c3")).rewrite();
    out.assert_has("f", "jne; test %eax,%eax; mov %rax,8(%rdi); sete %al");
    // `add $1, %rdi` sets the flags and the address.
    let out = Fixture::of(&format!("4883c701 {STORE} 0f94c0 c3")).rewrite();
    out.assert_has("f", "add $1,%rdi; pushf; lea");
    out.assert_has("f", "jne; popf; mov %rax,8(%rdi)");
}

#[test]
fn a_slow_path_reloads_an_address_held_in_r11() {
    let out = Fixture::of("4989fb 49894308 c3").rewrite();
    out.assert_has("f", "push %r11; lea 8(%r11),%r11");
    out.assert_has("f", "mov (%rsp),%r11; lea 8(%r11),%r11; call __rf_word0");
}

#[test]
fn r11_survives_a_callee_only_where_a_caller_needs_it() {
    let out = Fixture::of("4989f3 e8 >middle 4c89d8 c3")
        .function("middle", "e9 >leaf")
        .function("leaf", &format!("{STORE} c3"))
        .function("other", &format!("{STORE} e8 >leaf c3"))
        .rewrite();
    out.assert_has("leaf", "push %r11");
    assert!(!out.listing("other").contains("push"));
}

#[test]
fn other_stores_and_ports_call_their_helpers() {
    for (code, expected) in [
        ("f348ab", "call __rf_rep8; rep stos"),
        ("aa", "lea (%rdi),%r11; shr $3,%r11; add __rf_shadow; cmpb"),
        (
            "480fab37",
            "push %rsi; lea (%rdi),%r11; call __rf_bit8; lea 8(%rsp),%rsp; bts",
        ),
        (
            "65ff00",
            "lea (%rax),%r11; call __rf_percpu4; incl %gs:(%rax)",
        ),
        ("c5fe7f07", "lea (%rdi),%r11; call __rf_store32; vmovdqu"),
        ("66ef", "movzwl %dx,%r11d; call __rf_port2; out"),
        ("e480", "mov $0x80,%r11d; call __rf_port1; in"),
    ] {
        Fixture::of(&format!("{code} c3"))
            .rewrite()
            .assert_has("f", expected);
    }
}

#[test]
fn the_preemption_count_and_the_barrier_need_no_check() {
    let out = Fixture::of("65ff05 @pcpu_hot+4 f0834424fc00 c3").rewrite();
    assert_eq!(out.0.layout.checks, []);
    let out = Fixture::of("65ff05 @pcpu_hot+8 c3").rewrite();
    out.assert_has("f", "call __rf_percpu4");
}

#[test]
fn a_relative_address_is_the_same_in_the_check_as_in_the_store() {
    // `movl $1, .data+16(%rip)`, whose field is eight bytes from its end.
    let out = Fixture::of("c705 @.data+8 01000000 c3").rewrite();
    let relocs = out.section(".text").relocs.iter();
    let addends: Vec<_> = (relocs.filter(|r| out.name(r) == ".data").map(|r| r.addend)).collect();
    assert_eq!(addends, [12, 8, 12]);
}

#[test]
fn indirect_branches_go_through_r11() {
    for (code, expected) in [
        (
            "e8 >__x86_indirect_thunk_r12 c3",
            "mov %r12,%r11; call __rf_icall",
        ),
        ("ff5708 c3", "mov 8(%rdi),%r11; call __rf_icall"),
        ("65ff17 c3", "mov %gs:(%rdi),%r11; call __rf_icall"),
        ("ffe0", "mov %rax,%r11; jmp __rf_icall"),
        ("0f84 >__x86_indirect_thunk_r11 c3", "jne; jmp __rf_icall"),
        ("0f84 >kfree c3", "je __rf_call.kfree"),
    ] {
        Fixture::of(code).rewrite().assert_has("f", expected);
    }
}

/// Instructions, with what each reads and overwrites of the carry flag (1), the
/// zero flag (2) and `%r11` (4).
const STEPS: [(&str, u8, u8); 7] = [
    ("4883c701", 0, 3), // add $1, %rdi
    ("48ffc7", 0, 2),   // inc %rdi
    ("4883d700", 1, 3), // adc $0, %rdi
    ("400f94c7", 2, 0), // sete %dil
    ("48d3e7", 0, 0),   // shl %cl, %rdi
    ("4c89df", 4, 0),   // mov %r11, %rdi
    ("4989c3", 0, 4),   // mov %rax, %r11
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_check_saves_exactly_what_some_path_still_reads(
        paths in [prop::collection::vec(prop::sample::select(&STEPS[..]), 0..6), prop::collection::vec(prop::sample::select(&STEPS[..]), 0..6)],
    ) {
        let [left, right] = paths.clone().map(|path| path.iter().map(|step| step.0).collect::<String>());
        let fixture = Fixture::of(&format!("{STORE} 0f1f440000 {left} c3 {right} c3"))
            .table("__jump_table", &format!("@f+4 @f+{} %.data", 10 + left.len() / 2));
        let live = |path: &Vec<(&str, u8, u8)>| path.iter().rev().fold(0, |live, step| live & !step.2 | step.1);
        let live = live(&paths[0]) | live(&paths[1]);
        let census = fixture.rewrite().0.census;
        prop_assert_eq!((census.flag_saves == 1, census.scratch_saves == 1), (live & 3 != 0, live & 4 != 0));
    }
}

#[test]
fn a_string_from_a_port_has_both_checks() {
    let output = Fixture::of("f3666d f36e c3").rewrite();
    output.assert_has("f", "call __rf_port2; call __rf_rep2; rep insw");
    output.assert_has("f", "call __rf_port1; rep outsb");
}

#[test]
fn user_memory_is_open_for_one_instruction() {
    let output = Fixture::of("909090 8907 f3aa909090 909090 c3")
        .put(
            ".altinstr_replacement",
            crate::fixture::CODE,
            "0f01cb e8 >rep_stos_alternative 0f01ca",
        )
        .table(
            ".altinstructions",
            "@f @.altinstr_replacement 34010000 0303",
        )
        .table(
            ".altinstructions",
            "@f+5 @.altinstr_replacement+3 8b010100 0505",
        )
        .table(
            ".altinstructions",
            "@f+10 @.altinstr_replacement+8 34010000 0303",
        )
        .table("__ex_table", "@f+3 @f+10 03000000 @f+5 @f+10 03000000")
        .rewrite();
    output.assert_has(
        "f",
        "call __rf_user4; call __rf_open_user; mov %eax,(%rdi); call __rf_close_user",
    );
    output.assert_has("f", "call __rf_userrep1; call __rf_open_user; rep stos");
    assert_eq!(output.0.census.patch_sites.alternatives, 0);
}
