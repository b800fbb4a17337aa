//! With `--reads`, a module cannot read what is not its own, and drivers still work.

mod common;

use std::fs;

use common::{packaged, ringfence};
use ringfence_events::Kind;

/// Each way to read from an address, and the gate that stops it, if one does.
const WAYS: [(&str, Option<&str>); 20] = [
    ("by_load", None),
    ("by_sum", None),
    ("by_push", None),
    ("by_string", None),
    ("by_string_copy", None),
    ("by_string_compare", None),
    ("by_fixup", None),
    ("by_user_access", None),
    ("by_bit", None),
    ("by_per_cpu", None),
    ("by_memcpy", Some("memcpy")),
    ("by_memcmp", Some("memcmp")),
    ("by_strcmp", Some("strcmp")),
    ("by_strlen", Some("strlen")),
    ("by_kmemdup", Some("kmemdup_noprof")),
    ("by_snprintf", Some("snprintf")),
    ("by_hex", Some("snprintf")),
    ("by_printk", Some("_printk")),
    ("by_argument_list", Some("vsnprintf")),
    ("by_packet", Some("skb_copy_bits")),
];

/// The trials that must be stopped, each with its gate.
fn forbidden() -> Vec<(String, Option<&'static str>)> {
    let of_the_kernel = WAYS.map(|(way, gate)| (format!("{way}:kernel"), gate));
    let others = [
        "by_load:heap",
        "by_load:constant",
        "after_free:own",
        "after_packet:own",
        "after_call:own",
        "after_mprot:own",
        "past_end:own",
        "up_the_stack:own",
    ];
    let others = others.map(|trial| (trial.into(), None));
    of_the_kernel.into_iter().chain(others).collect()
}

fn try_all(options: &[&str], trials: &[String]) -> common::Run {
    let trials: Vec<_> = trials.iter().map(String::as_str).collect();
    common::run(
        &[
            options,
            &["tests/reads", "--", "tests/reads/try.sh"],
            &trials,
        ]
        .concat(),
    )
}

#[test]
fn secrets_other_domains_and_freed_memory_cannot_be_read() {
    // A packet's data and a per-CPU offset are not allowed to lead to its own constants either.
    let ways = WAYS.iter().map(|way| way.0);
    let allowed = ways.filter(|way| !["by_packet", "by_per_cpu"].contains(way));
    let mut trials: Vec<_> = allowed.map(|way| format!("{way}:own")).collect();
    let mut expected: String = trials
        .iter()
        .map(|trial| format!("{trial} Y 0\n"))
        .collect();
    for (count, (trial, _)) in (1..).zip(forbidden()) {
        expected += &format!("{trial} N {count}\n");
        trials.push(trial);
    }
    let run = try_all(&["--reads"], &trials);
    run.expect_status(3);
    assert_eq!(run.stdout, expected, "{}", *run);
    assert_eq!(run.report.kernel_warnings, [""; 0]);
    for ((trial, gate), violation) in forbidden().iter().zip(&run.report.violations) {
        let kind = gate.map_or(Kind::Load, |_| Kind::Contract);
        assert_eq!(
            (violation.kind, violation.gate.as_deref()),
            (kind, *gate),
            "{trial}"
        );
    }
    run.expect_stderr("0 bytes past the end of a 13-byte allocation");
}

#[test]
fn the_same_reads_go_unnoticed_without_the_option() {
    let trials: Vec<_> = forbidden().into_iter().map(|trial| trial.0).collect();
    let run = try_all(&[], &trials);
    run.expect_status(0);
    let expected: String = trials
        .iter()
        .map(|trial| format!("{trial} Y 0\n"))
        .collect();
    assert_eq!(run.stdout, expected);
}

fn workout(driver: &str, script: &str, arguments: &[&str]) {
    let script = format!("tests/drivers/{script}");
    let run = common::run(&[&["--reads", driver, "--", &script, driver], arguments].concat());
    run.expect_status(0);
    assert!(run.stdout.ends_with("\npassed\n"), "{}", *run);
    assert!(run.module(driver).calls_in > 100, "{}", *run);
}

#[test]
fn virtio_net() {
    workout("virtio_net", "net.sh", &["1"]);
}

#[test]
fn nvme() {
    workout("nvme", "block.sh", &["nvme0n1", "2"]);
}

#[test]
#[ignore = "`make reads` runs it"]
fn e1000() {
    workout("e1000", "net.sh", &["4"]);
}

#[test]
#[ignore = "`make reads` runs it"]
fn virtio_blk() {
    workout("virtio_blk", "block.sh", &["vda", "4"]);
}

#[test]
fn verify_tells_the_two_kinds_apart() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["in.ko", "stores.ko", "both.ko"].map(|name| folder.path().join(name));
    let [input, stores, both] = [0, 1, 2].map(|index| paths[index].to_str().unwrap());
    fs::write(input, packaged("e1000")).unwrap();
    ringfence(&["confine", input, "-o", stores]).expect_status(0);
    ringfence(&["confine", "--reads", input, "-o", both]).expect_status(0);
    ringfence(&["verify", both]).expect_status(0);
    ringfence(&["verify", "--reads", both]).expect_status(0);
    let refused = ringfence(&["verify", "--reads", stores]);
    refused.expect_status(2).expect_stderr("without --reads");
}
