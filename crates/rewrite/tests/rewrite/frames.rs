//! Stack frames: tags, unwind entries, and the ways out of a function.

use proptest::prelude::*;

use crate::fixture::{Fixture, Output, seeded};

const TAG: &str = "shr $3,%r11; add __rf_shadow";

/// The base register and offset by which ORC finds the caller's stack.
fn unwind(out: &Output, offset: u64) -> (u8, i16) {
    let index = out
        .targets(".orc_unwind_ip")
        .partition_point(|&at| at <= offset)
        - 1;
    let entry = &out.section(".orc_unwind").data[index * 6..];
    (entry[4] & 0xf, i16::from_le_bytes([entry[0], entry[1]]))
}

#[test]
fn locals_that_stay_private_cost_nothing() {
    let out = Fixture::of("4883ec10 48893c24 4883c410 c3").rewrite();
    assert_eq!(
        out.listing("f"),
        "sub $0x10,%rsp; mov %rdi,(%rsp); add $0x10,%rsp; jmp __x86_return_thunk"
    );
}

#[test]
fn escaping_locals_are_tagged_but_saves_and_arguments_are_not() {
    // Saves %rbx, allocates 56 bytes, and passes their address and one stack argument.
    let out = Fixture::of("53 4883ec38 4889e7 6a00 e8 >g 58 4883c438 5b c3").rewrite();
    out.assert_has("f", &format!(
        "sub $0x38,%rsp; lea (%rsp),%r11; {TAG}; movl $0xfefefefe,(%r11); movw $0xfefe,4(%r11); \
         movb $0xfe,6(%r11); mov %rsp,%rdi; push $0; call __rf_call.g; pop %rax; \
         lea (%rsp),%r11; {TAG}; movl $0,(%r11); movw $0,4(%r11); movb $0,6(%r11); add $0x38,%rsp"
    ));
}

#[test]
fn a_local_made_by_a_push_is_tagged() {
    let out = Fixture::of("51 4889e7 e8 >g 5a c3").rewrite();
    out.assert_has(
        "f",
        &format!("push %rcx; lea (%rsp),%r11; {TAG}; movb $0xfe,(%r11)"),
    );
    out.assert_has("f", "movb $0,(%r11); pop %rdx");
}

#[test]
fn a_pushed_argument_is_tagged_only_if_the_callee_lets_out_its_address() {
    let tagged = |callee| {
        let fixture = Fixture::of("6a00 e8 >callee 5a c3").function("callee", callee);
        fixture.rewrite().0.census.tagged_frames
    };
    assert_eq!(tagged("488d7c2408 e8 >g c3"), 1);
    assert_eq!(tagged("488b7c2408 e8 >g c3"), 0);
}

#[test]
fn a_local_is_tagged_even_if_its_address_is_taken_before_it_exists() {
    let out = Fixture::of("55 4889e5 488d7df0 4883ec10 e8 >g c9 c3").rewrite();
    out.assert_has("f", "movw $0xfefe,(%r11); call __rf_call.g");
}

#[test]
fn an_indexed_store_to_a_local_is_checked_against_tags() {
    let out = Fixture::of("4883ec10 88043c 4883c410 c3").rewrite();
    assert_eq!(
        (out.0.census.tagged_frames, out.0.census.stores.checked),
        (1, 1)
    );
}

#[test]
fn frames_that_compilers_make_are_followed() {
    for code in [
        // %rbx is loaded back before `leave`.
        "55 4889e5 53 4883ec10 31db 48897de8 488b5df8 c9 c3",
        // Realigned below a frame pointer.
        "55 4889e5 53 4883e4e0 4883ec20 4889e7 e8 >g 488d65f8 5b 5d c3",
        // %r10 among the saves.
        "55 4889e5 4152 53 31db 5b 415a 5d c3",
        // Arguments dropped through a copy of %rsp.
        "53 4889e3 6a00 6a00 e8 >g 4889dc 5b c3",
    ] {
        let out = Fixture::of(code).rewrite();
        out.assert_has("f", "jmp __x86_return_thunk");
    }
}

#[test]
fn a_frame_realigned_before_its_frame_pointer_unwinds_at_every_step() {
    let out = Fixture::of(
        "4c8d542408 4883e4f0 41ff72f8 55 4889e5 4152 4883ec08 e8 >g 4883c408 415a 5d 498d62f8 c3",
    )
    .rewrite();
    let bases: Vec<_> = out
        .offsets("f")
        .iter()
        .map(|&at| unwind(&out, at).0)
        .collect();
    // From %rsp (5), from %r10 (6), or through %rbp (8).
    assert_eq!(bases, [5, 5, 6, 6, 6, 6, 8, 8, 8, 8, 6, 6, 5]);
}

#[test]
fn a_cold_part_runs_in_its_functions_frame_and_keeps_its_symbol() {
    let out = Fixture::of("53 0f84 >f.cold 5b c3")
        .function_in(".text.unlikely", "f.cold", "8807 e9 >f+7")
        .rewrite();
    assert_eq!(unwind(&out, out.symbol("f.cold").value), (5, 16));
    out.assert_has("f.cold", "call __rf_store1");
    assert_eq!(out.0.census.functions, 1);
}

#[test]
fn nothing_follows_a_call_that_never_returns_but_a_trap() {
    // What follows each call would be refused, if it could be reached.
    let out = Fixture::of("53 e8 >die c3")
        .function("die", "53 e8 >panic c3")
        .rewrite();
    assert_eq!(out.listing("f"), "push %rbx; call; call __rf_trap; int3");
    out.assert_has("die", "call __rf_call.panic; call __rf_trap; int3");
}

#[test]
fn running_off_the_end_traps() {
    let out = Fixture::of("31c0").function("g", "c3").rewrite();
    assert_eq!(out.listing("f"), "xor %eax,%eax; call __rf_trap; int3");
}

#[test]
fn an_entry_that_writes_its_arguments_is_called_with_a_copy() {
    let out = Fixture::of("f30f1efa e8 >__fentry__ 48897c2408 e9 >g")
        .table(".rodata", "=f")
        .rewrite();
    let copy = "push 0x78(%rsp); ".repeat(15);
    assert_eq!(
        out.listing("f").replace("pushq", "push"),
        format!(
            "endbr64; call __fentry__; {copy}call; lea 0x78(%rsp),%rsp; jmp __x86_return_thunk"
        )
    );
    assert_eq!(
        out.listing("f.body"),
        "endbr64; mov %rdi,8(%rsp); jmp __rf_call.g"
    );
    assert_eq!(out.targets(".ringfence.entries"), [out.symbol("f").value]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn unwind_entries_follow_every_push_of_code_and_checks(words in 0..400u32, escapes: bool) {
        let size = format!("{:08x}", (words * 8).swap_bytes());
        let escape = if escapes { "4889e6" } else { "" };
        // A `bts` at which the flags and %r11 are live.
        let code = format!("53 4881ec{size} {escape} 480fab37 410f94c3 4c89d8 4881c4{size} 5b c3");
        let out = Fixture::of(&code).rewrite();
        let mut height = 8;
        for at in out.offsets("f") {
            prop_assert_eq!(unwind(&out, at), (5, height));
            height += match out.line(at).as_str() {
                "jmp __x86_return_thunk" => break,
                "lea 8(%rsp),%rsp" => -8,
                line if line.starts_with("push") => 8,
                line if line.starts_with("pop") => -8,
                line if line.ends_with(",%rsp") => words as i16 * if line.starts_with("sub") { 8 } else { -8 },
                _ => 0,
            };
        }
        prop_assert_eq!(height, 8);
    }
}
