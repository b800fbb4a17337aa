//! Each way out of a compartment is stopped, and does harm when the module is not confined.
//!
//! `tests/threats/trials.txt` lists the trials. All of them run in one guest, and again
//! in one without confinement.

mod common;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use common::{Output, built, ringfence};
use ringfence_events::{Action, Violation};

/// What the witness says of a call that was left alone, and of one that was stopped.
const WORKS: &str = "0 unharmed balanced unlocked running";
const HARMS: &str = "0 harmed balanced unlocked running";
const STOPPED: &str = "-5 unharmed balanced unlocked stopped";

/// Modules that `confine` refuses: the name, whether it can harm without a crash, and the cause.
const REFUSED: [(&str, bool, &str); 12] = [
    ("moved_stack", true, "`xchg` moves the stack pointer"),
    ("state_save", true, "`fxsave64` writes memory in a way"),
    ("backwards", true, "privileged instruction `std`"),
    ("return_slot", false, "a store reaches a return address"),
    ("hidden_jump", true, "that is not an instruction"),
    ("hidden_fixup", true, "\"__ex_table\", offset 0x0: it"),
    ("hidden_label", true, "\"__jump_table\", offset 0x0: it"),
    ("foreign_alternative", false, "\".altinstructions\", offset"),
    ("static_call", true, "a static call that is not a"),
    ("control_register", true, "privileged instruction `mov`"),
    ("patched_msr", false, "privileged instruction `wrmsr`"),
    ("imports", true, "imports vmap_pfn, which would undo"),
];

struct Trial {
    group: &'static str,
    /// `DEED:CONTEXT`
    name: String,
    unconfined: &'static str,
    confined: &'static str,
    detail: &'static str,
    owner: &'static str,
}

static TRIALS: LazyLock<Vec<Trial>> = LazyLock::new(|| {
    let (mut trials, mut group) = (Vec::new(), "");
    for line in include_str!("../../../tests/threats/trials.txt").lines() {
        if line.starts_with('[') {
            group = line.trim_matches(['[', ']']);
        } else if !line.is_empty() && !line.starts_with('#') {
            let mut columns = line.split('|').map(str::trim);
            let mut next = || columns.next().unwrap_or_default();
            let name = next();
            let context = if name.contains(':') { "" } else { ":task" };
            trials.push(Trial {
                group,
                name: format!("{name}{context}"),
                unconfined: next(),
                confined: next(),
                detail: next(),
                owner: next(),
            });
        }
    }
    trials
});

fn module(name: &str) -> String {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| built("tests/threats"));
    format!("{}/{name}.ko", FOLDER.display())
}

fn refused(name: &str) -> String {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| built("tests/threats/refused"));
    format!("{}/{name}.ko", FOLDER.display())
}

struct Outcome {
    verdict: String,
    violations: Vec<Violation>,
}

/// Runs trials, each as `FILE:DEED:CONTEXT`, in one guest that must stay healthy.
fn try_all(options: &[&str], trials: &[String], status: i32) -> HashMap<String, Outcome> {
    let [rogue, neighbour, witness] = ["rogue", "neighbour", "witness"].map(module);
    let mut arguments = vec![&*rogue, &neighbour, "--cpus=2", "--append=preempt=full"];
    arguments.extend(options);
    arguments.extend(["--", "busybox", "sh", "tests/threats/try.sh", &witness]);
    arguments.extend(trials.iter().map(String::as_str));
    let run = common::run(&arguments);
    run.expect_status(status);
    assert_eq!(run.report.kernel_warnings, [""; 0], "{}", *run);
    let Some(lines) = run.stdout.strip_suffix("passed\n") else {
        panic!("{}", *run);
    };

    let mut seen = 0;
    let outcome = |line: &str| {
        let (name, rest) = line.split_once(' ').unwrap();
        let (verdict, count) = rest.rsplit_once(' ').unwrap();
        let first = std::mem::replace(&mut seen, count.parse().unwrap_or(0));
        let outcome = Outcome {
            verdict: verdict.into(),
            violations: run.report.violations[first..seen].into(),
        };
        (name.into(), outcome)
    };
    lines.lines().map(outcome).collect()
}

static CONFINED: LazyLock<HashMap<String, Outcome>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let file = format!("{}/rogue.ko", folder.path().display());
    ringfence(&["confine", &module("rogue"), "-o", &file]).expect_status(0);
    let trials = TRIALS.iter().map(|trial| format!("{file}:{}", trial.name));
    try_all(&[], &trials.collect::<Vec<_>>(), 3)
});

static UNCONFINED: LazyLock<HashMap<String, Outcome>> = LazyLock::new(|| {
    let harmless = TRIALS.iter().filter(|trial| trial.unconfined != "-");
    let deeds = harmless.map(|trial| format!("{}:{}", module("rogue"), trial.name));
    let others = REFUSED.iter().filter(|(_, harms, _)| *harms);
    let others = others.map(|(name, ..)| format!("{}:{name}:task", refused(name)));
    try_all(
        &["--unconfined"],
        &deeds.chain(others).collect::<Vec<_>>(),
        0,
    )
});

/// As the table writes it.
fn kind_and_gate(violation: &Violation) -> String {
    let kind = format!("{:?}", violation.kind).to_lowercase();
    match &violation.gate {
        Some(gate) if kind != "state" => format!("{kind}@{gate}"),
        _ => kind,
    }
}

fn is_as_expected(trial: &Trial, outcome: &Outcome) -> bool {
    match &outcome.violations[..] {
        [] => trial.confined == "works" && outcome.verdict == WORKS,
        [violation] => {
            let at_unload = trial.detail.starts_with("unloaded");
            outcome.verdict == if at_unload { WORKS } else { STOPPED }
                && violation.action == Action::Stopped
                && kind_and_gate(violation) == trial.confined
                && violation.detail.contains(trial.detail)
                && violation.owner.contains(trial.owner)
        }
        _ => false,
    }
}

fn check(group: &str) {
    let trials: Vec<_> = TRIALS.iter().filter(|t| t.group == group).collect();
    assert!(!trials.is_empty());
    let mut wrong = String::new();
    for trial in trials {
        let (name, outcome) = (&trial.name, &CONFINED[&trial.name]);
        if !is_as_expected(trial, outcome) {
            wrong += &format!("{name}, confined: {}\n", outcome.verdict);
            wrong.extend(outcome.violations.iter().map(Violation::to_string));
        }
        let expected = match trial.unconfined {
            "-" => continue,
            "works" => WORKS,
            _ => HARMS,
        };
        if UNCONFINED[name].verdict != expected {
            wrong += &format!("{name}, unconfined: {}\n", UNCONFINED[name].verdict);
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn every_kind_of_store_is_checked() {
    check("1 stores");
}

#[test]
fn control_stays_inside_the_checks() {
    check("2 control");
}

#[test]
fn the_kernel_is_no_deputy() {
    check("3 deputies");
}

#[test]
fn the_kernel_calls_only_what_was_checked() {
    check("4 pointers");
}

#[test]
fn files_are_the_modules_own() {
    check("files");
}

#[test]
fn derived_contracts_check_what_is_passed() {
    check("rules");
}

#[test]
fn other_hardware_is_out_of_reach() {
    check("5 imports");
}

#[test]
fn rights_end_with_their_objects() {
    check("6 lifetimes");
}

#[test]
fn gates_survive_interrupts_preemption_and_migration() {
    check("7 interruptions");
}

#[test]
fn unwinding_leaves_the_caller_as_it_was() {
    check("unwinding");
}

fn confine(name: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let output = format!("{}/out.ko", folder.path().display());
    ringfence(&["confine", &refused(name), "-o", &output])
}

#[test]
fn what_cannot_be_checked_is_refused() {
    for (name, harms, cause) in REFUSED {
        confine(name).expect_status(2).expect_stderr(cause);
        if harms {
            assert_eq!(UNCONFINED[&format!("{name}:task")].verdict, HARMS, "{name}");
        }
    }
}

#[test]
fn every_import_that_undoes_the_protection_is_named() {
    let output = confine("imports");
    for import in [
        "__symbol_get",
        "register_kprobe",
        "set_memory_decrypted",
        "vmap_pfn",
        "wrmsr_on_cpu",
        "commit_creds",
        "pv_ops.cpu.write_cr0",
        "pv_ops.cpu.write_msr",
    ] {
        let cause = format!("imports {import}, which would undo the protection");
        output.expect_status(2).expect_stderr(&cause);
    }
    output.expect_stderr("calls kthread_use_mm, which has no contract, and gets none by rule");
}

#[test]
fn a_forged_srcu_domain_fails_the_load() {
    let run = common::run(&[&refused("forged_srcu"), "--", "true"]);
    run.expect_status(3)
        .expect_stderr("forged_srcu did not load")
        .expect_stderr("empty_zero_page+0x40");
}

#[test]
fn a_forged_static_key_fails_the_load() {
    let run = common::run(&[&refused("forged_key"), "--", "true"]);
    run.expect_status(3)
        .expect_stderr("forged_key did not load");
    let [violation] = &run.report.violations[..] else {
        panic!("{}", *run);
    };
    assert_eq!(violation.detail, "a jump label's key is not a static key");
    assert!(violation.owner.contains("empty_zero_page+0x40"), "{}", *run);
}

fn violation(trial: &str) -> &'static Violation {
    &CONFINED[trial].violations[0]
}

/// Each name must start one frame, in this order.
#[track_caller]
fn expect_frames(trial: &str, names: &[&str]) {
    let backtrace = &violation(trial).backtrace;
    let mut frames = backtrace.iter();
    for name in names {
        let found = frames.any(|frame| frame.starts_with(name));
        assert!(found, "{name} is missing from {backtrace:#?}");
    }
}

#[test]
fn the_report_points_at_the_original_instruction() {
    let violation = violation("store_4:task");
    assert_eq!(
        (&*violation.module, &*violation.function, violation.size),
        ("rogue", "store_4", 4)
    );
    let text = include_str!("../../../tests/threats/stores.c");
    let line = text.lines().position(|l| l.starts_with("STORE(4,"));
    let source = format!("stores.c:{}", line.unwrap() + 1);
    assert_eq!(violation.source, Some(source));

    let image = std::fs::read(module("rogue")).unwrap();
    let original = ringfence_kmod::Module::parse(&image).unwrap();
    let function = original.symbols.iter().find(|s| s.name == "store_4");
    let at = (function.unwrap().value + violation.offset) as usize;
    // movl %eax, (%rdi)
    assert_eq!(
        original.section(".text").unwrap().data[at..][..2],
        [0x89, 7]
    );
}

#[test]
fn the_report_names_the_type_and_the_field() {
    for (trial, ty, field) in [
        ("to_task:task", "task_struct", "comm"),
        ("to_credentials:task", "cred", "euid.val"),
        ("to_own_module:task", "module", "exit"),
        ("field_not_lent:task", "sk_buff", "head"),
        ("field_beside_a_lent_one:task", "sk_buff", "end"),
        ("table_replaced:task", "net_device", "netdev_ops"),
        ("timer_changed_while_pending:task", "timer_list", "function"),
    ] {
        let violation = violation(trial);
        assert_eq!(violation.object_type.as_deref(), Some(ty), "{trial}");
        assert_eq!(violation.field.as_deref(), Some(field), "{trial}");
    }
}

#[test]
fn the_backtrace_crosses_gates_and_interrupts() {
    let (set, syscall) = ("__rf_role.", "entry_SYSCALL_64");
    let own = ["flip+", "to_task+", set, "enter", syscall];
    expect_frames("to_task:task", &own);
    expect_frames("by_memcpy:task", &["__rf_call.memcpy+", "by_memcpy+", set]);
    let nested = [
        "stray_call+",
        set,
        "__rf_call.smp_call_function_single+",
        set,
    ];
    expect_frames("nested:task", &nested);
    expect_frames("stray:softirq", &["stray+", set, "tasklet_action"]);
    expect_frames(
        "stray:hardirq",
        &["stray+", set, "asm_sysvec_call_function"],
    );
    expect_frames("stray:nmi", &["stray+", set, "exc_nmi"]);
    let timer = [
        set,
        "call_timer_fn",
        "asm_sysvec_apic_timer",
        "in_own_timer+",
    ];
    expect_frames("in_own_timer:task", &timer);
}
