//! Checks on loads, and coverage.

use ringfence_rewrite::Cause;

use crate::fixture::Fixture;

fn with_reads(code: &str) -> Fixture {
    let mut fixture = Fixture::of(code);
    fixture.options.reads = true;
    fixture
}

#[test]
fn each_kind_of_load_has_its_check() {
    for (code, lines) in [
        (
            "8b07 8b4f04 c3",
            "call __rf_load4; lea 4(%rdi),%r11; call __rf_load4",
        ),
        (
            "f348a5 c3",
            "lea (%rsi),%r11; call __rf_loadrep8; call __rf_rep8; rep movsq",
        ),
        ("480fa337 c3", "call __rf_loadbit8"),
        ("65488b07 c3", "call __rf_loadpercpu8"),
        ("ff5708 c3", "lea 8(%rdi),%r11; call __rf_load8"),
        ("488b442408 c3", "lea 8(%rsp),%r11; call __rf_load8"),
    ] {
        with_reads(code).rewrite().assert_has("f", lines);
        assert!(
            !Fixture::of(code)
                .rewrite()
                .listing("f")
                .contains("__rf_load")
        );
    }
}

#[test]
fn the_frame_and_the_modules_own_data_need_none() {
    let output = with_reads("50 488b0424 8b05 >.rodata+60 0f180f 58 c3").rewrite();
    assert_eq!(output.0.layout.checks, []);
    let beyond = with_reads("8b05 >.rodata+61 c3").rewrite();
    assert_eq!(beyond.0.layout.checks.len(), 1);
}

#[test]
fn a_load_that_no_check_can_express_is_refused() {
    assert_eq!(
        with_reads("648b07 c3").cause(),
        Cause::UncheckableLoad("mov".into())
    );
    assert_eq!(
        with_reads("65ac c3").cause(),
        Cause::UncheckableLoad("lodsb".into())
    );
}

#[test]
fn coverage_adds_one_instruction_to_each_check_and_nothing_when_off() {
    let mut fixture = Fixture::of("8907 894704 f3aa c3");
    let plain = fixture.rewrite();
    assert_eq!(plain.0.module.find_section(".ringfence.coverage"), None);
    fixture.options.coverage = true;
    let covered = fixture.rewrite();
    assert_eq!(covered.section(".ringfence.coverage").data, [0; 2]);
    assert_eq!(covered.offsets("f").len(), plain.offsets("f").len() + 2);
    let sites = covered
        .0
        .layout
        .sites
        .iter()
        .map(|site| (site.offset, site.check));
    assert_eq!(sites.collect::<Vec<_>>(), [(0, 0), (2, 0), (5, 1)]);
}
