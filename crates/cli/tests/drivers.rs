//! Debian's own drivers work while confined, and behave as they do when they are not.

mod common;

/// `modules` ends with the driver, after those it needs.
fn workout(modules: &[&str], script: &str, disk: &[&str]) {
    let driver = *modules.last().unwrap();
    let script = format!("tests/drivers/{script}");
    let arguments = [
        &[driver, "--cpus=2", "--timeout=900", "--", &script, driver],
        disk,
    ]
    .concat();

    let confined = common::run(&arguments);
    confined.expect_status(0);
    assert!(
        confined.stdout.starts_with("carried 64 MiB\n"),
        "{}",
        *confined
    );
    assert!(confined.stdout.ends_with("\npassed\n"), "{}", *confined);
    assert_eq!(confined.report.violations, []);
    assert_eq!(confined.report.kernel_warnings, [""; 0]);
    assert_eq!(confined.report.modules.len(), modules.len());
    for name in modules {
        assert!(
            confined.module(name).confined && confined.module(name).loads > 0,
            "{name}"
        );
    }
    let driver = confined.module(driver);
    assert_eq!(driver.loads, 2);
    assert!(driver.calls_in > 100 && driver.calls_out > 100, "{driver}");

    // What the driver shows does not depend on how much it carried, so less is enough here.
    let original = common::run(&[&["--unconfined"], &arguments[..], &["4"]].concat());
    original.expect_status(0);
    let lines = confined.stdout.lines().zip(original.stdout.lines());
    for (number, (confined, original)) in lines.enumerate().skip(1) {
        assert_eq!(confined, original, "line {}", number + 1);
    }
    assert_eq!(
        confined.stdout.lines().count(),
        original.stdout.lines().count()
    );
}

#[test]
fn e1000() {
    workout(&["e1000"], "net.sh", &[]);
}

#[test]
fn rtl8139cp() {
    workout(&["mii", "8139cp"], "net.sh", &[]);
}

#[test]
fn virtio_net() {
    workout(&["failover", "net_failover", "virtio_net"], "net.sh", &[]);
}

#[test]
fn nvme() {
    workout(
        &["nvme_auth", "nvme_core", "nvme"],
        "block.sh",
        &["nvme0n1"],
    );
}

#[test]
fn virtio_blk() {
    workout(&["virtio_blk"], "block.sh", &["vda"]);
}
