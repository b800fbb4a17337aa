//! Violations after which a module cannot be unloaded, and the machine goes on.

mod common;

#[test]
fn each_module_is_stopped_for_its_own_deed() {
    let stopped = [
        ("name_in_use", "frees the name of a device that is in use"),
        ("no_release", "a device with no release function"),
        ("stale_by_name", "not a debug_entry that the module holds"),
        ("stale_entry", "not a debug_entry that the module holds"),
    ];
    let script = "for go in /sys/module/*/parameters/go; do echo 1 >$go || :; done; echo alive";
    let run = common::run_script(&["tests/lasting"], script);
    run.expect_status(3);
    assert_eq!(run.stdout, "alive\n");
    assert_eq!(run.report.kernel_warnings, [""; 0]);
    let mut violations = Vec::from_iter(&run.report.violations);
    violations.sort_by_key(|violation| &violation.module);
    assert_eq!(violations.len(), stopped.len(), "{}", *run);
    for (violation, (module, detail)) in violations.into_iter().zip(stopped) {
        assert_eq!(violation.module, module, "{}", *run);
        assert!(violation.detail.contains(detail), "{violation}");
    }
    assert!(run.module("correct").calls_in > 1);
}

#[test]
fn a_stopped_file_system_gives_errors_and_keeps_what_was_synced() {
    let script = "mkfs.ext4 -q /dev/vda && mkdir /tmp/top && mount /dev/vda /tmp/top
        cd /tmp/top && echo kept >synced && sync && exec 3>open
        mkfifo pipe || echo stopped
        echo more >&3 || echo refused
        cat synced || echo unreadable
        sync
        debugfs -R 'cat synced' /dev/vda";
    let options = ["ext4", "--disk=64M", "--profile=tests/lasting/ext4.toml"];
    let run = common::run_script(&options, script);
    run.expect_status(3)
        .expect_stderr("denies init_special_inode");
    assert_eq!(run.stdout, "stopped\nrefused\nunreadable\nkept\n");
    assert_eq!(run.report.kernel_warnings, [""; 0]);
}
