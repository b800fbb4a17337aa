//! What vendors' modules have and a distribution's do not: jump tables, and no symbols.

use iced_x86::{Mnemonic, OpKind};
use proptest::prelude::*;
use ringfence_kmod::{Module, elf};
use ringfence_rewrite::Cause;
use ringfence_verify::Rule;

use crate::fixture::{Fixture, Output, seeded};

/// `mov $N, %eax; pop %rbx; ret`, which is 7 bytes long.
fn cases(count: u8) -> String {
    (0..count)
        .map(|n| format!(" b8{n:02x}000000 5b c3"))
        .collect()
}

fn stripped(mut fixture: Fixture) -> Fixture {
    for symbol in &mut fixture.module.symbols {
        if symbol.kind == elf::STT_FUNC {
            (symbol.kind, symbol.size) = (elf::STT_NOTYPE, 0);
        }
    }
    fixture
}

/// Follows the search from its first comparison, with this value in the register, and
/// gives the number of the case that it reaches. A relocated immediate counts as its addend.
fn choose(output: &Output, function: &str, value: u64) -> Option<u64> {
    let is_compare = |&at: &u64| output.insn(at).mnemonic() == Mnemonic::Cmp;
    let mut at = output
        .offsets(function)
        .into_iter()
        .find(is_compare)
        .unwrap();
    let mut is_below = false;
    loop {
        let insn = output.insn(at);
        let mut relocs = output.section(".text").relocs.iter();
        let reloc = relocs.find(|reloc| (at..insn.next_ip()).contains(&reloc.offset));
        at = insn.next_ip();
        match insn.mnemonic() {
            Mnemonic::Cmp => {
                is_below = value < reloc.map_or(insn.immediate(1), |r| r.addend as u64)
            }
            Mnemonic::Jae if is_below => {}
            Mnemonic::Jae | Mnemonic::Jmp => at = insn.near_branch_target(),
            Mnemonic::Mov if insn.op1_kind() == OpKind::Immediate32 => {
                return Some(insn.immediate(1));
            }
            _ => {
                assert_eq!(output.name(reloc.unwrap()), "__rf_trap");
                return None;
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_form_of_dispatch_reaches_the_case_that_its_table_names(
        table in prop::collection::vec(0..6u64, 1..40), form in 0..4usize, strip: bool,
    ) {
        let (dispatch, length) = [
            ("53 ff24fd !.rodata+64", 8),
            ("53 488b04fd !.rodata+64 ffe0", 11),
            ("53 488b04fd !.rodata+64 e9 >__x86_indirect_thunk_rax", 14),
            ("53 488d15 >.rodata+64 486304ba 4801d0 ffe0", 17),
        ][form];
        let entries = (0..).zip(&table).map(|(index, case): (u64, _)| match form {
            3 => format!("@f+{} ", length + 7 * case + 4 * index),
            _ => format!("=f+{} ", length + 7 * case),
        });
        let fixture = Fixture::of(&(dispatch.to_owned() + &cases(6)))
            .table(".rodata", &entries.collect::<String>())
            .table(".data", "=f");
        let (output, name) = match strip {
            true => (stripped(fixture).rewrite(), "sub_text_0"),
            false => (fixture.rewrite(), "f"),
        };
        prop_assert_eq!(output.0.census.jump_tables, 1);
        let relocs = &output.section(".rodata").relocs;
        for (index, (&case, reloc)) in (0..).zip(table.iter().zip(relocs)) {
            let held = output.0.module.target(reloc).unwrap().1 as u64;
            let value = match form {
                0 => index,
                3 => held - reloc.offset + 64,
                _ => held,
            };
            prop_assert_eq!(choose(&output, name, value), Some(case));
        }
        let outside = if form == 0 { table.len() as u64 } else { 63 };
        for value in [outside, 64 + 8 * table.len() as u64, u64::MAX] {
            prop_assert_eq!(choose(&output, name, value), None);
        }
    }
}

/// Its first case starts with a store.
fn switch_to_a_store() -> Fixture {
    Fixture::of("ff24fd !.rodata+64 8906 c3 c3").table(".rodata", "=f+7 =f+10")
}

fn refusal(module: &Module) -> Rule {
    let verdict = ringfence_verify::verify(module, Fixture::new().dialect);
    verdict.unwrap_err().rule
}

#[test]
fn a_case_cannot_be_made_to_start_past_its_check() {
    let output = switch_to_a_store().rewrite();
    let offsets = output.offsets("f");
    let find = |line: &str| *offsets.iter().find(|&&at| output.line(at) == line).unwrap();
    let (check, store) = (find("lea (%rsi),%r11"), find("mov %eax,(%rsi)"));
    let jump = offsets
        .iter()
        .find(|&&at| output.insn(at).near_branch_target() == check);
    let mut module = output.0.module.clone();
    module.sections[0].data[*jump.unwrap() as usize + 1] += (store - check) as u8;
    assert_eq!(refusal(&module), Rule::Unchecked);

    let mut module = output.0.module.clone();
    let symbol = module.symbols.iter().position(|s| s.name == "f").unwrap();
    let table = module.find_section(".rodata").unwrap();
    let entry = &mut module.sections[table].relocs[0];
    (entry.symbol, entry.addend) = (symbol, store as i64);
    assert_eq!(refusal(&module), Rule::CodeAddress);
}

#[test]
fn a_table_of_functions_makes_a_tail_call() {
    let fixture = Fixture::of("ff24fd !.rodata+64").function("g", "c3");
    let output = fixture.table(".rodata", "=g =g").rewrite();
    output.assert_has("f", "jmp __rf_icall");
}

#[test]
fn a_table_that_cannot_be_followed_is_refused() {
    for (code, table, cause) in [
        (
            "ff24fd !.rodata+64 31c0 c3",
            "=f+8",
            Cause::NotAnInstruction,
        ),
        (
            "ff24fd !.rodata+64 0f94c0 c3",
            "=f+7",
            Cause::FlagsAcrossTable,
        ),
        (
            "7408 53 ff24fd !.rodata+64 c3",
            "=f+10",
            Cause::FrameMismatch,
        ),
        ("ff27 c3", "=f+2", Cause::JumpTable),
    ] {
        assert_eq!(
            Fixture::of(code).table(".rodata", table).cause(),
            cause,
            "{code}"
        );
    }
}

#[test]
fn functions_are_found_without_their_symbols() {
    let fixture = Fixture::of("53 e8 >called 48c7c7 !taken 0f85 >cold 5b e9 >tail")
        .function("called", "e9 >tail")
        .function("taken", "c3 90 90")
        .function("traced", "e8 >__fentry__ c3")
        .function("tail", "8907 c3")
        .function_in(".text.unlikely", "cold", "5b c3")
        .table(".data", "=f");
    let names = ["f", "called", "taken", "traced", "tail"];
    let offsets = names.map(|name| {
        let mut symbols = fixture.module.symbols.iter();
        symbols.find(|symbol| symbol.name == name).unwrap().value
    });
    let output = stripped(fixture).rewrite();
    for offset in offsets {
        assert_ne!(output.symbol(&format!("sub_text_{offset:x}")).size, 0);
    }
    output.assert_has(
        "sub_text_unlikely_0.cold",
        "pop %rbx; jmp __x86_return_thunk",
    );
    assert_eq!((output.0.census.functions, output.0.census.entries), (5, 2));
}

#[test]
fn a_label_whose_address_is_taken_starts_no_function() {
    let fixture = Fixture::of("53 48c7c7 !f+12 7402 5b c3 5b c3").table(".data", "=f");
    assert_eq!(stripped(fixture).rewrite().0.census.functions, 1);
}

#[test]
fn a_named_function_may_take_the_address_of_the_nameless_one_before_it() {
    let mut fixture = Fixture::new()
        .function("nameless", "8907 c3")
        .function("f", "48c7c7 !nameless c3")
        .table(".data", "=f");
    let mut symbols = fixture.module.symbols.iter_mut();
    let symbol = symbols.find(|symbol| symbol.name == "nameless").unwrap();
    (symbol.kind, symbol.size) = (elf::STT_NOTYPE, 0);
    let census = fixture.rewrite().0.census;
    assert_eq!((census.functions, census.entries), (2, 2));
}

#[test]
fn a_vendors_own_sections_are_code_or_data() {
    let fixture = Fixture::new()
        .put("vendor_state", elf::SHF_ALLOC | elf::SHF_WRITE, "00")
        .function_in("vendor_code", "f", "8805 >vendor_state c3")
        .table(".eh_frame", "@f @f+6");
    let output = fixture.rewrite();
    assert!(output.section(".data.vendor_state").is_writable());
    assert_eq!(output.0.census.entries, 0);
}

#[test]
fn registers_saved_by_moves_are_left_out_of_the_tags() {
    let saves = "4883ec20 48895c2410 48896c2418 31db 31ed";
    let restores = "488b5c2410 488b6c2418 4883c420 c3";
    let output = Fixture::of(&format!("{saves} 4889e7 e8 >g {restores}")).rewrite();
    output.assert_has(
        "f",
        "movw $0xfefe,(%r11); mov %rbx,0x10(%rsp); mov %rbp,0x18(%rsp)",
    );
    let overwritten = Fixture::of(&format!("{saves} 4889442418 {restores}"));
    assert_eq!(overwritten.cause(), Cause::StoreOutsideFrame);
}
