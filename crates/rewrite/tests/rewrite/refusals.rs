//! Input that cannot be confined is refused with its cause, and none causes a panic.

use proptest::prelude::*;
use ringfence_kmod::Dialect;
use ringfence_rewrite::{Cause, Error, rewrite};

use crate::fixture::{CODE, Fixture, seeded};

#[test]
fn code_that_cannot_be_checked_is_refused() {
    use Cause::*;
    for (code, cause) in [
        ("06", Undecodable),
        ("0f30 c3", Privileged("wrmsr".into())),
        ("fd c3", Privileged("std".into())),
        ("9d c3", Privileged("popfq".into())),
        ("8ee8 c3", Privileged("mov".into())),
        ("c20800", UncheckableBranch("ret".into())),
        ("0fae07 c3", UncheckableStore("fxsave".into())),
        ("678907 c3", UncheckableStore("mov".into())),
        ("67aa c3", UncheckableStore("stosb".into())),
        ("648907 c3", UncheckableStore("mov".into())),
        ("eb01 31c0 c3", NotAnInstruction),
        ("e800000000 c3", CallIntoFunction),
        ("8b0500000000 c3", CodeAsData),
        ("31c0 e8 >__fentry__ c3", MisplacedFentry),
        ("31 @.data 00 c3", BadRelocation),
        ("53 ffe0", JumpTable),
        ("4829c4 c3", UnknownStack("sub".into())),
        ("58 c3", UnknownStack("pop".into())),
        ("4881ec00100000 c3", FrameTooLarge),
        ("7401 50 0f0b", FrameMismatch),
        ("50 c3", UnbalancedExit),
        ("31db c3", ClobberedRegister("rbx".into())),
        ("53 31db 58 c3", ClobberedRegister("rbx".into())),
        ("48890424 c3", StoreOutsideFrame),
        ("53 48890424 5b c3", StoreOutsideFrame),
        ("48894424f8 c3", StoreOutsideFrame),
    ] {
        assert_eq!(Fixture::of(code).cause(), cause, "{code}");
    }
}

#[test]
fn tables_that_disagree_with_the_code_are_refused() {
    use Cause::*;
    for (table, entry, cause) in [
        ("__jump_table", "@f @f+2 %.data", BadSite),
        ("__jump_table", "@f+1 @f+2 %.data", NotAnInstruction),
        ("__jump_table", "@f @f+2", BadEntry),
        ("__bug_table", "@f @.rodata 00000100", BadSite),
        ("__ex_table", "@f @f+2 10000000", FixupType(16)),
        ("__ex_table", "@f @f+2 11040000", BadSite),
        ("__ex_table", "@f @.data 01000000", NotAnInstruction),
        (".altinstructions", "@f @f 01000000 0902", BadEntry),
        (".altinstructions", "@f @.data 01000000 0202", BadEntry),
        (
            ".altinstructions",
            "@f+1 @f 01000000 0101",
            NotAnInstruction,
        ),
        (".rodata", "=f+2", JumpTable),
    ] {
        let fixture = Fixture::of("31c0 c3").table(table, entry);
        assert_eq!(fixture.cause(), cause, "{table} {entry}");
    }
}

#[test]
fn functions_must_keep_to_their_own_frames() {
    let shared = Fixture::of("31c0 c3").function("g", "e9 >f+2");
    assert_eq!(shared.cause(), Cause::SharedCode);
    let without_room = Fixture::of("53 e8 >g 5b c3").function("g", "48897c2408 c3");
    assert_eq!(without_room.cause(), Cause::MissingArguments);
    let unbounded = Fixture::of("48897c2408 488d7c2408 e9 >g").table(".rodata", "=f");
    assert_eq!(unbounded.cause(), Cause::EntryWritesArguments);
}

#[test]
fn sections_that_nothing_accounts_for_are_refused() {
    for (name, flags) in [(".blob", CODE | 1), (".ctors", 2), (".text.data", 2)] {
        let error = Fixture::of("c3")
            .put(name, flags, "00")
            .try_rewrite()
            .unwrap_err();
        assert!(matches!(error, Error::Section { name: named, .. } if named == name));
    }
    let other = Fixture::of("c3").function_in(".static_call.text", "__SCT__x", "e9 >f 0fb9cc");
    assert_eq!(other.cause(), Cause::StaticCall);
}

#[test]
fn a_checked_module_is_not_rewritten_again() {
    let once = Fixture::of("c3").rewrite().0.module;
    assert_eq!(
        rewrite(&once, Dialect::LINUX_6_12, Default::default(), &|_| false).unwrap_err(),
        Error::AlreadyConfined
    );
}

#[test]
fn a_message_names_the_place_and_escapes_it() {
    let error = Fixture::new().function("a\x1b", "90 f4").try_rewrite();
    assert_eq!(
        error.unwrap_err().to_string(),
        r#"function "a\u{1b}", offset 0x1: privileged instruction `hlt`"#
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..seeded() })]

    #[test]
    fn damage_gives_a_refusal_or_a_well_formed_module(
        edits in prop::collection::vec((any::<[prop::sample::Index; 2]>(), 0..4, any::<i64>(), 0..64u32), 1..4),
    ) {
        let mut fixture = Fixture::of("55 4889e5 4883ec10 6690 4889e7 8806 31c0 0f0b e8 >g c9 c3")
            .put(".altinstr_replacement", CODE, "8801")
            .table("__jump_table", "@f+8 @f+13 %.data")
            .table("__ex_table", "@f+13 @f+19 01000000")
            .table(".altinstructions", "@f+15 @.altinstr_replacement 01000000 0202")
            .table("__bug_table", "@f+17 @.rodata 00000100")
            .function("h", "ff24fd !.rodata+72 c3")
            .table(".rodata", "=f =h+7");
        for ([outer, inner], kind, value, shift) in edits {
            let (module, value) = (&mut fixture.module, value >> shift);
            let section = outer.get_mut(&mut module.sections);
            match kind {
                0 if !section.relocs.is_empty() => inner.get_mut(&mut section.relocs).addend = value,
                1 => inner.get_mut(&mut module.symbols).value = value as u64,
                2 => inner.get_mut(&mut module.symbols).size = value as u64,
                _ => *inner.get_mut(&mut section.data) = value as u8,
            }
        }
        if let Ok(output) = fixture.try_rewrite() {
            let text = output.module.section(".text").unwrap();
            prop_assert_eq!(text.data.len(), output.census.text_after);
            prop_assert!(text.relocs.iter().all(|reloc| reloc.offset + 4 <= text.data.len() as u64));
        }
    }
}
