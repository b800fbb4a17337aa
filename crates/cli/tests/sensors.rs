//! A sensor's driver that breaks a contract is stopped, and can be loaded again.

mod common;

#[test]
fn each_fault_is_stopped_and_leaves_no_sensor_behind() {
    let script = "
        modprobe i2c-stub chip_addr=0x4c
        echo feverish 0x4c >/sys/bus/i2c/devices/i2c-0/new_device
        for fault in 0 1 2 3 4 5; do
            echo $fault >/sys/module/feverish/parameters/fault
            cat /sys/class/hwmon/*/temp1_input 2>/dev/null || echo failed
            rmmod feverish
            ls /sys/class/hwmon
            modprobe feverish
        done";
    let run = common::run_script(&["tests/drivers/feverish"], script);
    run.expect_status(3);
    assert_eq!(run.stdout, "41000\nfailed\nfailed\nfailed\nfailed\n41000\n");
    assert_eq!(run.report.kernel_warnings, [""; 0]);

    let expected = [
        ("write of 2 bytes", "i2c_client"),
        ("write of 32 bytes", "past the end"),
        ("not a i2c_client that the module holds", "forged"),
        ("write of 8 bytes", "the stack"),
        ("write of 8 bytes", "or a freed one"),
    ];
    assert_eq!(run.report.violations.len(), expected.len(), "{}", *run);
    for (violation, (detail, owner)) in run.report.violations.iter().zip(expected) {
        assert!(
            violation.detail.contains(detail) && violation.owner.contains(owner),
            "{violation}"
        );
    }
}
