//! The same contracts serve Debian's Linux 6.1.

mod common;

#[test]
fn a_stray_write_is_stopped_on_6_1() {
    let run = common::run(&["--kernel=6.1", "examples/stray"]);
    run.expect_status(3)
        .expect_stderr("0 bytes past the end of a 13-byte allocation")
        .expect_stderr("stray.c:23");
    assert!(run.report.kernel.starts_with("6.1."), "{}", *run);
    assert_eq!(run.report.violations.len(), 1, "{}", *run);
    assert_eq!(run.report.kernel_warnings, [""; 0]);
}

#[test]
fn e1000_carries_traffic_on_6_1() {
    let script = "tests/drivers/net.sh";
    let run = common::run(&["--kernel=6.1", "e1000", "--", script, "e1000", "4"]);
    run.expect_status(0);
    assert!(run.stdout.ends_with("\npassed\n"), "{}", *run);
    assert!(run.report.kernel.starts_with("6.1."), "{}", *run);
    let driver = run.module("e1000");
    assert!(driver.confined && driver.calls_in > 100, "{driver}");
}
