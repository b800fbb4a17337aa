//! The kernel patches, traces and unwinds a confined module as it does any other.

mod common;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use common::Run;
use ringfence_events::Kind;
use ringfence_kmod::Module;

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| common::built("tests/patching"));
static CONFINED: LazyLock<Run> = LazyLock::new(|| observe(&[], 3));
static UNCONFINED: LazyLock<Run> = LazyLock::new(|| observe(&["--unconfined"], 0));

fn observe(options: &[&str], status: i32) -> Run {
    let [patched, sampler] = ["patched", "sampler"].map(|m| format!("{}/{m}.ko", FOLDER.display()));
    let command = ["--", "busybox", "sh", "tests/patching/observe.sh", &sampler];
    let run = common::run(&[options, &[&patched, "--append=clearcpuid=popcnt"], &command].concat());
    run.expect_status(status);
    assert!(run.stdout.ends_with("\npassed\n"), "{}", *run);
    assert_eq!(run.report.kernel_warnings, [""; 0], "{}", *run);
    run
}

/// The lines of one section of the script's output.
fn section<'a>(run: &'a Run, name: &str) -> Vec<&'a str> {
    let lines = run.stdout.lines();
    let rest = lines.skip_while(|line| line.strip_prefix("== ") != Some(name));
    (rest.skip(1))
        .take_while(|line| !line.starts_with("== ") && *line != "passed")
        .filter(|line| !line.is_empty())
        .collect()
}

#[track_caller]
fn expect_in_both(name: &str, lines: &[&str]) {
    assert_eq!(section(&UNCONFINED, name), lines, "unconfined");
    assert_eq!(section(&CONFINED, name), lines, "confined");
}

#[test]
fn static_keys_toggle() {
    let module = Module::parse(&std::fs::read(FOLDER.join("patched.ko")).unwrap()).unwrap();
    let relocs = &module.section("__jump_table").unwrap().relocs;
    let opcodes: BTreeSet<_> = (relocs.iter().filter(|reloc| reloc.offset % 16 == 0))
        .map(|reloc| module.target(reloc).unwrap())
        .map(|(section, offset)| module.sections[section].data[offset as usize])
        .collect();
    // The long and the short `nop`, and the long and the short `jmp`.
    assert_eq!(opcodes, [0x0f, 0x66, 0xe9, 0xeb].into());

    let initial = "nops 0 0, jumps 1 1, likely 0 1, the kernel's 0";
    let toggled = "nops 1 1, jumps 0 0, likely 1 0, the kernel's 0";
    let foreign = "nops 0 0, jumps 1 1, likely 0 1, the kernel's 1";
    let debug_messages = "1";
    let lines = [initial, toggled, initial, foreign, initial, debug_messages];
    expect_in_both("keys", &lines);
}

#[test]
fn alternatives_follow_the_processor() {
    expect_in_both("alternatives", &["chose 0 1 2, features 1 0, bits 20"]);
}

#[test]
fn paravirt_sites_work() {
    expect_in_both("paravirt", &["interrupts off 0 1 0, SSE2 1"]);
}

#[test]
fn faults_reach_their_fixups() {
    let line = "jumped 0 1, set 0 -14, padded 0x111111, user -14 0 -14";
    expect_in_both("fixups", &[line]);
}

#[test]
fn a_backtrace_gains_only_its_gates() {
    let mut frames = section(&CONFINED, "backtrace");
    frames.retain(|frame| !frame.starts_with("__rf_"));
    assert_eq!(frames, section(&UNCONFINED, "backtrace"));
    assert_eq!(frames[..2], ["backtrace [patched]", "param_attr_show"]);
    assert!(frames.last().unwrap().starts_with("entry_SYSCALL_64"));
}

#[track_caller]
fn expect_samples(name: &str, functions: &[&str]) {
    let samples = section(&CONFINED, name);
    for function in functions {
        let found = samples.iter().any(|sample| sample.starts_with(function));
        assert!(found, "{function} is missing from {samples:#?}");
    }
}

#[test]
fn the_stack_unwinds_from_every_instruction() {
    // Any further line is an instruction from which it did not.
    expect_in_both("step", &["worked"]);
    let gates = ["__rf_entry.", "__rf_role.", "__rf_call.", "__rf_icall"];
    let helpers = ["__rf_store", "__rf_rep", "__rf_bit", "__rf_percpu"];
    expect_samples("step samples", &[gates, helpers].concat());
    assert_eq!(section(&CONFINED, "violation while stepping"), ["failed"]);
}

#[test]
fn the_stack_unwinds_from_a_timer_interrupt() {
    expect_in_both("tick", &["worked"]);
    expect_samples("tick samples", &["inner", "__rf_call.", "__rf_store"]);
}

#[test]
fn functions_are_traced() {
    let inner = "inner <-outer";
    expect_in_both(
        "function",
        &["worked", "work", "outer <-work", inner, inner],
    );
}

const GRAPH: [&str; 6] = [
    "work() {",
    "  outer() {",
    "    inner();",
    "    inner();",
    "  }",
    "}",
];

#[test]
fn call_graphs_are_traced() {
    expect_in_both("graph", &[&["worked"], &GRAPH[..]].concat());
}

/// The traced caller returns through the tracer, and the same task's next graph is whole.
#[test]
fn the_graph_tracer_survives_a_violation() {
    let mut lines = ["failed", "worked", "param_attr_store() {"]
        .map(String::from)
        .to_vec();
    lines.extend(GRAPH.map(|line| format!("  {line}")));
    lines.push("}".into());
    assert_eq!(section(&CONFINED, "violation under graph"), lines);
}

#[test]
fn entries_and_returns_are_probed() {
    let hits = ["worked", "in 2", "inner 2", "outer 1", "caller 1"];
    expect_in_both("returns", &hits);
    // The calls that were unwound never return. Their caller does.
    let hits = ["failed", "in 2", "inner 1", "outer 0", "caller 1"];
    assert_eq!(section(&CONFINED, "violation under probes"), hits);
}

#[test]
fn every_instruction_can_be_probed() {
    let in_loop = |run: &Run| {
        let lines = section(run, "every instruction");
        assert_eq!(lines[0], "worked");
        lines.iter().filter(|line| line.ends_with(" 26")).count()
    };
    // The loop's check has five instructions.
    assert!(in_loop(&UNCONFINED) > 0);
    assert!(in_loop(&CONFINED) >= in_loop(&UNCONFINED) + 5);
}

#[test]
fn tracing_neither_causes_nor_hides_a_violation() {
    let violations = &CONFINED.report.violations;
    assert_eq!(violations.len(), 3, "{}", **CONFINED);
    for violation in violations {
        assert_eq!(violation.kind, Kind::Store);
        assert_eq!(violation.function, "inner");
        assert_eq!(violation.address, "0x10");
        for caller in ["outer+", "work+", "param_attr_store+"] {
            let mut frames = violation.backtrace.iter();
            assert!(frames.any(|frame| frame.starts_with(caller)), "{violation}");
        }
    }
}
