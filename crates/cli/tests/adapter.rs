//! Firmware, devlink, PTP clocks and page pools: sound use passes, and misuse is stopped.

mod common;

const ANSWERS: &str = "\
fw 10
101 is too fast
value 7
value 8
value 8
hw_addr 02:02:02:02:02:02
recoveries: 1
cause: stuck
0000000000000000 ab
set: 10
shifted: 15
offset: done
extended offset: done
precise offset: done
event 0 1500 0
passed
";

/// Each trial, and a part of its violation's detail and of its owner.
#[rustfmt::skip]
const MISUSES: &[(&str, &str, &str)] = &[
    ("clock-foreign-function", "given as ptp_clock_info.adjtime", "pci_disable_device"),
    ("clock-changed-function", "write of 8 bytes", "ptp_clock_info"),
    ("clock-foreign-pins", "not a clock_pin", "pci_dev"),
    ("clock-freed-pins", "the kernel is still using", "clock_pin"),
    ("clock-stale", "not a ptp_clock", ""),
    ("image-past-buffer", "write of 65 bytes", ""),
    ("image-released-twice", "not a firmware", ""),
    ("image-written-late", "write of 1 byte", "vmalloc"),
    ("link-written-late", "write of 4 bytes", ""),
    ("link-overrun", "write of 1 byte", ""),
    ("link-underrun", "write of 2 bytes", "devlink"),
    ("link-freed-early", "frees a devlink that is registered", "devlink"),
    ("link-forged", "not a devlink that", ""),
    ("link-forged-port", "not a port_registration", "clock_pin"),
    ("link-port-written", "write of 8 bytes", "devlink_port"),
    ("link-stale-reporter", "not a devlink_health_reporter", ""),
    ("link-snapshot-written", "write of 1 byte", "vmalloc"),
    ("pool-written-late", "write of 1 byte", "a page of the kernel's"),
    ("pool-returned-twice", "not a page that", ""),
    ("pool-plain-page", "a page that is not from one", "that adapter holds"),
    ("pool-stale", "not a page_pool", ""),
];

fn run(trials: &[&str]) -> common::Run {
    let module = ["--device", "pci-testdev", "tests/adapter"];
    common::run(&[&module, &["--", "tests/adapter/try.sh"][..], trials].concat())
}

#[test]
fn sound_use_raises_no_alarm() {
    let run = run(&[]);
    run.expect_status(0);
    assert_eq!(run.stdout, ANSWERS);
    assert_eq!(run.report.kernel_warnings, [""; 0]);
}

#[test]
fn each_misuse_is_stopped_and_leaves_no_devlink_or_clock_behind() {
    let trials: Vec<_> = MISUSES.iter().map(|(trial, ..)| *trial).collect();
    let run = run(&trials);
    run.expect_status(3);
    let counts: Vec<_> = (trials.iter().zip(1..))
        .map(|(trial, count)| format!("{trial} {count}"))
        .collect();
    assert_eq!(run.stdout.lines().collect::<Vec<_>>(), counts, "{}", *run);
    assert_eq!(run.report.kernel_warnings, [""; 0]);

    assert_eq!(run.report.violations.len(), MISUSES.len(), "{}", *run);
    for (violation, (trial, detail, owner)) in run.report.violations.iter().zip(MISUSES) {
        assert!(
            violation.detail.contains(detail) && violation.owner.contains(owner),
            "{trial}: {violation}"
        );
    }
}
