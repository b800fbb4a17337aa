//! Loads, in a module that says that they are checked; and the bytes that coverage sets.

use ringfence_kmod::elf;
use ringfence_verify::Rule;

use crate::assemble::assemble;

/// One function, with this code before its return.
#[track_caller]
fn expect(verdict: Option<Rule>, code: &str, more: &str) {
    let mut module = assemble(&format!(
        "fn:f sp:0 {code} sp:0 e9 @__rf_call.end {more}
        [.rodata] constant: 0000000000000000 [.init.rodata] fleeting: 00000000
        [.ringfence.coverage] reached: 0000 [.ringfence.reads]
        [.modinfo] 6e616d653d6d00 [.gnu.linkonce.this_module] {} 6d {}
        [.ringfence.entries] [.ringfence.tags] [.ringfence.origins]
        [__ex_table] [.return_sites] [.retpoline_sites]",
        "00".repeat(24),
        "00".repeat(63),
    ));
    for (name, flags) in [
        (".ringfence.reads", 0),
        (".ringfence.coverage", elf::SHF_ALLOC | elf::SHF_WRITE),
    ] {
        let index = module.find_section(name).unwrap();
        module.sections[index].flags = flags.into();
    }
    let error = crate::verify(&module).err();
    assert_eq!(error.as_ref().map(|e| e.rule), verdict, "{code}: {error:?}");
}

#[test]
fn each_load_needs_the_check_of_its_own_kind() {
    for (check, load) in [
        ("4c8d1f e8 @__rf_load8", "488b07"),
        ("4c8d1f e8 @__rf_load4", "3b07"),
        ("4c8d1f e8 @__rf_load16", "0f1007"),
        ("4c8d1f e8 @__rf_load8", "ff37 sp:8 58"),
        ("4c8d1e e8 @__rf_load1", "ac"),
        ("4c8d1e e8 @__rf_loadrep1", "f3ac"),
        ("4c8d1f e8 @__rf_loadrep1", "f2ae"),
        ("4c8d1f e8 @__rf_loadpercpu8", "65488b07"),
        (
            "56 sp:8 4c8d1f e8 @__rf_loadbit8 488d642408 sp:0",
            "480fa337",
        ),
        ("4c8d1d @jiffies e8 @__rf_load8", "488b05 @jiffies"),
    ] {
        expect(None, &format!("{check} {load}"), "");
        expect(Some(Rule::Unchecked), load, "");
        expect(
            Some(Rule::Unchecked),
            &format!("4c8d1a e8 @__rf_load64 {load}"),
            "",
        );
    }
}

#[test]
fn a_check_covers_no_more_than_it_says() {
    for code in [
        "4c8d1f e8 @__rf_load4 488b07",
        "4c8d1f e8 @__rf_load8 488907",
        "4c8d1f e8 @__rf_load8 ffc7 488b07",
        "4c8d1f e8 @__rf_load8 65488b07",
        "4c8d1f e8 @__rf_load8 480fa337",
        "4c8d1e e8 @__rf_load1 f3ac",
        "4c8d1e e8 @__rf_loadrep1 ffc1 f3ac",
        "4c8d1e e8 @__rf_loadrep1 f3a6",
        "e8 @__rf_rep1 f3a4",
        "4c8d1e e8 @__rf_loadrep1 f3a4",
    ] {
        expect(Some(Rule::Unchecked), code, "");
    }
    expect(None, "4c8d1e e8 @__rf_loadrep1 e8 @__rf_rep1 f3a4", "");
    expect(Some(Rule::Instruction), "4c8d1e e8 @__rf_load1 65ac", "");
}

#[test]
fn an_inline_check_of_a_load_permits_no_store() {
    let check = "4c8d1f 49c1eb03 4c031d @__rf_shadow own: 6641813bfefe 0f85 @slow back:";
    let slow = "slow: 4c8d1f e8 @__rf_load4 e9 @back
        [__ex_table] >own >slow 01000000 [.ringfence.tags] $own+4 02000000";
    for (verdict, access) in [
        (None, "8b07"),
        (Some(Rule::Unchecked), "8b4701"),
        (Some(Rule::Unchecked), "8907"),
    ] {
        expect(verdict, &format!("{check} {access}"), slow);
    }
}

#[test]
fn only_the_frame_and_lasting_sections_are_read_unchecked() {
    for (verdict, code) in [
        (None, "488b0424"),
        (Some(Rule::FrameLoad), "488b442401"),
        (Some(Rule::FrameLoad), "488b4424f8"),
        (Some(Rule::FrameLoad), "488b4500"),
        (None, "488b05 @constant"),
        (Some(Rule::Unchecked), "488b05 @constant+1"),
        (Some(Rule::Unchecked), "488b05 @constant-1"),
        (Some(Rule::Unchecked), "488b87 =constant"),
        (Some(Rule::Unchecked), "65488b05 @constant"),
        (Some(Rule::Unchecked), "8b05 @fleeting"),
    ] {
        expect(verdict, code, "");
    }
}

#[test]
fn only_the_bytes_of_coverage_are_written_unchecked() {
    for (verdict, code) in [
        (None, "8805 @reached+1"),
        (Some(Rule::Unchecked), "8805 @reached+2"),
        (Some(Rule::Unchecked), "8905 @reached"),
        (Some(Rule::Unchecked), "8887 =reached"),
        (Some(Rule::Unchecked), "8805 @constant"),
    ] {
        expect(verdict, code, "");
    }
}
