//! Allocations that fail at the gates, and disks with bad sectors.

mod common;

use common::{ringfence, run, run_script};

const OUTCOMES: &str = "cat /sys/module/hungry/parameters/outcomes";

#[test]
fn allocations_fail_as_asked_unless_they_cannot() {
    let script = format!(
        "set_to() {{ echo $2 >/sys/module/ringfence/parameters/fail_$1; }}
        {OUTCOMES}
        set_to per_million 1000000; {OUTCOMES}
        set_to per_million 500000
        for seed in 1 1 2; do set_to seed $seed; {OUTCOMES} | head -n 1; done"
    );
    // The first makes the pool.
    let run = run_script(&["tests/failing", "--fail-allocations", "nth=4"], &script);
    run.expect_status(0)
        .expect_stderr("allocations failed on purpose");
    let lines: Vec<_> = run.stdout.lines().collect();
    assert_eq!(
        lines[..5],
        ["heap 4", "nofail 0", "waiting 0", "atomic 0", "growing 0"]
    );
    let all = |kind| format!("{kind} {:x}", u64::MAX);
    assert_eq!(
        lines[5..10],
        [
            &all("heap"),
            "nofail 0",
            "waiting 0",
            &all("atomic"),
            &all("growing")
        ]
    );
    assert!(lines[10] == lines[11] && lines[11] != lines[12]);
    let failed = u64::from_str_radix(&lines[10]["heap ".len()..], 16).unwrap();
    assert!((20..45).contains(&failed.count_ones()));
}

#[test]
fn without_the_option_no_gate_asks() {
    let run = run_script(
        &[
            "tests/failing",
            "--param",
            "ringfence.fail_per_million=1000000",
        ],
        OUTCOMES,
    );
    run.expect_status(0);
    assert_eq!(run.report.failed_allocations, 0);
}

#[test]
fn a_disk_driver_takes_its_error_paths_cleanly() {
    let arguments = "virtio_blk --fail-allocations 0% --bad-sectors 12345 -- \
                     tests/drivers/failing.sh";
    let run = run(&arguments.split(' ').collect::<Vec<_>>());
    run.expect_status(0);
    assert!(run.report.failed_allocations > 5, "{}", *run);
}

#[test]
fn so_does_a_file_system() {
    let arguments = "ext4 --disk 64M --fail-allocations 0% --bad-sectors 18001,20001,24001 -- \
                     tests/drivers/failing-mounts.sh ext4";
    let run = run(&arguments.split(' ').collect::<Vec<_>>());
    run.expect_status(0);
    assert!(run.report.failed_allocations > 50, "{}", *run);
}

#[test]
fn bad_sectors_must_be_on_a_disk() {
    (ringfence(&["run", "--bad-sectors", "1"]).expect_status(2)).expect_stderr("has no disk");
    let beyond = ringfence(&["run", "--disk", "1M", "--bad-sectors", "7,2048"]);
    beyond.expect_status(2).expect_stderr("no sector 2048");
}
