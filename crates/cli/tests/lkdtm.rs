//! The kernel's own crash tests, built from the distribution's source and confined.

mod common;

use std::fs;
use std::path::PathBuf;

use common::{kernel, repository, ringfence, run_script};
use ringfence_events::{Action, Kind};
use ringfence_lab::Sources;

const PROFILE: &str = "tests/lkdtm/lkdtm.toml";
const WRITE: &str = "memory that the module may not write";
const JUMP: &str = "which it may not call";

/// Each case, the kind of its violation, and what the record says.
const CASES: [(&str, Kind, &str); 21] = [
    ("SLAB_LINEAR_OVERFLOW", Kind::Store, "write of 4 bytes"),
    (
        "VMALLOC_LINEAR_OVERFLOW",
        Kind::Contract,
        "write of 4097 bytes",
    ),
    ("WRITE_AFTER_FREE", Kind::Store, "or a freed one"),
    ("WRITE_BUDDY_AFTER_FREE", Kind::Store, "a free page"),
    (
        "SLAB_FREE_DOUBLE",
        Kind::Contract,
        "not a slab_object that the module holds",
    ),
    (
        "SLAB_FREE_CROSS",
        Kind::Contract,
        "a cache that it did not come from",
    ),
    (
        "SLAB_FREE_PAGE",
        Kind::Contract,
        "not a kmem_cache that the module holds",
    ),
    (
        "CORRUPT_STACK",
        Kind::Store,
        "outside the module's local variables",
    ),
    (
        "CORRUPT_STACK_STRONG",
        Kind::Store,
        "outside the module's local variables",
    ),
    (
        "CFI_BACKWARD",
        Kind::Store,
        "outside the module's local variables",
    ),
    ("EXHAUST_STACK", Kind::State, "run out of stack"),
    ("WRITE_RO", Kind::Store, "a module's rodata"),
    (
        "WRITE_RO_AFTER_INIT",
        Kind::Store,
        "a module's ro_after_init",
    ),
    ("WRITE_KERN", Kind::Contract, WRITE),
    ("EXEC_DATA", Kind::Call, "data_area"),
    ("EXEC_STACK", Kind::Call, "a module's local variables"),
    ("EXEC_KMALLOC", Kind::Call, "(heap)"),
    ("EXEC_VMALLOC", Kind::Call, "(vmalloc)"),
    ("EXEC_RODATA", Kind::Call, JUMP),
    ("EXEC_USERSPACE", Kind::Call, "not a kernel address"),
    ("EXEC_NULL", Kind::Call, JUMP),
];

/// It calls one of its own functions through a pointer of another type, which a binary does not show.
const UNNOTICED: &str = "CFI_FORWARD_PROTO";

fn module() -> PathBuf {
    const FOLDER: &str = "drivers/misc/lkdtm";
    let folder = kernel().source(&[FOLDER]).unwrap().join(FOLDER);
    let mut sources = Sources::read_files(&folder).unwrap();
    for name in ["prelude.h", "trigger.c"] {
        sources.insert(
            name,
            fs::read(repository().join("tests/lkdtm").join(name)).unwrap(),
        );
    }
    let recipe = "CONFIG_LKDTM := m\nccflags-y := -include $(src)/prelude.h\n\
                  include $(src)/Makefile\nlkdtm-m += trigger.o\n";
    sources.insert("Kbuild", recipe);
    sources.build("LKDTM", &kernel()).unwrap().join("lkdtm.ko")
}

#[test]
fn each_case_that_writes_or_jumps_astray_is_stopped() {
    let module = module();
    let module = module.to_str().unwrap();
    let refused = ringfence(&["inspect", module]);
    assert!(
        refused
            .expect_status(2)
            .stdout
            .contains("register_kprobe, which would undo")
    );

    let names = CASES.map(|case| case.0).join(" ");
    let script = format!(
        "provoke() {{ printf $1 >/sys/module/lkdtm/parameters/provoke; }}
        provoke {UNNOTICED}
        dmesg | grep -q 'survived mismatched prototype'
        dmesg -C
        for case in {names}; do
            if provoke $case 2>/dev/null; then echo $case was not stopped; fi
            rmmod lkdtm
            modprobe lkdtm
        done
        ! dmesg | grep FAIL"
    );
    let run = run_script(&[module, "--profile", PROFILE], &script);
    run.expect_status(3);
    assert_eq!(
        (&*run.stdout, run.report.command_status),
        ("", Some(0)),
        "{}",
        *run
    );
    assert_eq!(run.report.kernel_warnings, [""; 0]);
    assert_eq!(run.report.violations.len(), CASES.len(), "{}", *run);
    let mut wrong = Vec::new();
    for ((name, kind, words), found) in CASES.iter().zip(&run.report.violations) {
        let text = format!("{}: {}", found.detail, found.owner);
        if (found.kind, found.action) != (*kind, Action::Stopped) || !text.contains(words) {
            wrong.push(format!(
                "{name}: {:?} in {}: {text}",
                found.kind, found.function
            ));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
