//! Confined modules that call the supervisor, in a guest.

mod common;

use common::{Run, run};
use ringfence_events::State;

const AGENT: [&str; 3] = [
    "tests/supervisor/agent",
    "--contracts",
    "tests/supervisor/agent/contracts",
];

/// Every store that the script expects to be refused is, with a record, and no other.
fn follow_the_rules(crowd: usize) -> Run {
    let crowd = crowd.to_string();
    let run = run(&[&AGENT[..], &["--", "tests/supervisor/rules.pl", &crowd]].concat());
    run.expect_status(3);
    assert_eq!(run.report.command_status, Some(0), "{}", *run);
    let violations = run.report.violations.len();
    assert_eq!(run.stdout, format!("{violations} stopped\n"));
    assert_eq!(run.report.kernel_warnings, [""; 0]);
    run
}

#[test]
fn stores_follow_the_supervisors_rules() {
    follow_the_rules(0);
}

/// The domains that are then put to the test come after the last tag.
#[test]
fn five_hundred_domains_live_together() {
    let run = follow_the_rules(504);
    let running = run
        .report
        .modules
        .iter()
        .filter(|m| m.state == Some(State::Running));
    assert!(running.count() > 500);
}

#[test]
fn the_right_to_read_decides_loads() {
    let script = r#"use Agent;
        my ($owner, @others) = map { Agent->new } 1 .. 4;
        my $at = $owner->alloc(16);
        $owner->fill($at, 16);
        $owner->export($at + 3, 2, 1, $_->self) for @others;
        print join(" ", $others[0]->peek($at + 4), $others[0]->store($at + 4),
            $others[1]->peek($at + 5), $owner->perm_free($at, 16), $others[2]->peek($at + 4))"#;
    let rest = ["--reads", "--", "perl", "-Itests/supervisor", "-e", script];
    let run = run(&[&AGENT[..], &rest].concat());
    assert_eq!(run.stdout, "2 stopped stopped 0 stopped", "{}", *run);
}

#[test]
fn a_slot_of_the_example_pool_is_writable_until_it_is_put_back() {
    // The write before it fills the slot.
    let run = run(&["examples/pool", "--param", "pool_user.stale=1"]);
    run.expect_status(3).expect_stderr("pool_user.c:20");
    assert_eq!(run.report.violations.len(), 1);
}

#[test]
fn memory_follows_what_is_granted_and_not_what_the_machine_has() {
    let rest = ["--memory", "6G", "--", "tests/supervisor/memory.pl"];
    let run = run(&[&AGENT[..], &rest].concat());
    run.expect_status(0);
    assert_eq!(run.stdout, "at first 0 MiB\npassed\n");
    assert!(run.report.memory["shadow"] > 0);
}

#[test]
fn loading_a_module_again_and_again_takes_no_more_memory() {
    let run = run(&[
        "virtio_blk",
        "--",
        "tests/drivers/cycles.sh",
        "virtio_blk",
        "10",
    ]);
    run.expect_status(0);
    assert_eq!(run.module("virtio_blk").loads, 11);
}
