//! What a guest offers its command, and how a run is judged.

mod common;

use common::{ringfence, run, run_script};
use ringfence_events::{Action, Ending, Kind};

const FAULTY: &str = "tests/drivers/faulty";

#[test]
fn the_command_has_its_streams_its_tools_and_a_read_only_host() {
    let host = tempfile::tempdir_in("/tmp").unwrap();
    let host = host.path().to_str().unwrap();
    std::fs::write(format!("{host}/kept"), "host\n").unwrap();
    let script = "
        cat - \"$1/kept\"
        echo aside >/dev/stderr
        echo guest >\"$1/kept\"
        test -w /etc || echo read-only
        echo result >\"$RINGFENCE_OUT/file\"
        id -u; nproc; blockdev --getsize64 /dev/vda; grep -o ours=1 /proc/cmdline
        ringfence --version >/dev/null; busybox true; modprobe dummy
        sleep 1000 &
        head -c 300000 /dev/zero";
    let (out, console) = (format!("{host}/out"), format!("{host}/console"));
    let options = [
        "run",
        "--disk=8M",
        "--append=ours=1",
        "--out",
        &out,
        "--console",
        &console,
    ];
    let arguments = [&options[..], &["--", "sh", "-ec", script, "sh", host]].concat();
    let output = common::ringfence_with_input(&arguments, b"input\n");

    output.expect_status(0).expect_stderr("aside\n");
    let (text, zeros) = output.stdout.rsplit_once('\n').unwrap();
    assert_eq!(text, "input\nhost\nread-only\n0\n2\n8388608\nours=1");
    assert_eq!(zeros.len(), 300_000);
    let read = |name| std::fs::read_to_string(format!("{host}/{name}")).unwrap();
    assert_eq!(read("kept"), "host\n");
    assert_eq!(read("out/file"), "result\n");
    assert!(read("console").contains("Linux version"));
}

#[test]
fn a_folder_loads_in_order_and_again_with_its_parameters() {
    let script = "rmmod faulty greeter; modprobe faulty; dmesg | grep -c 'hello, a b$'; exit 7";
    let run = run_script(&["--unconfined", FAULTY, "--param=faulty.name=a b"], script);
    run.expect_status(1);
    assert_eq!(run.stdout, "2\n");
    assert_eq!(run.report.command_status, Some(7));
    assert_eq!(run.report.kernel, common::kernel().release);
    assert!(!run.module("greeter").confined);
}

#[test]
fn a_module_that_does_not_load_is_a_failure() {
    let arguments = ["--unconfined", FAULTY, "--param=faulty.fail=1"];
    let run = run_script(&arguments, "dmesg | grep -c hello");
    run.expect_status(1)
        .expect_stderr("faulty did not load: No such device");
    assert_eq!(run.stdout, "1\n", "it must be tried only once");
}

#[test]
fn a_driver_that_does_not_bind_is_a_failure() {
    run(&["--unconfined", "igb", "--device=edu", "--", "true"])
        .expect_status(1)
        .expect_stderr("igb did not bind");
}

#[test]
fn a_warning_is_a_kernel_fault() {
    let run = run(&["--unconfined", FAULTY, "--param=faulty.warn=1"]);
    run.expect_status(4);
    assert!(
        run.report.kernel_warnings[0].contains("faulty.c"),
        "{}",
        *run
    );
    assert_eq!(run.report.ending, Ending::Finished);
}

#[test]
fn a_panic_is_a_kernel_fault_and_shows_the_console() {
    let run = run_script(
        &[],
        r"printf 'last\033[2J\n' >/dev/console; sleep 1; echo c >/proc/sysrq-trigger",
    );
    run.expect_status(4).expect_stderr("sysrq triggered crash");
    assert_eq!(run.report.ending, Ending::Panicked);
    assert!(!run.stderr.contains('\x1b'));
}

#[test]
fn a_guest_that_never_reports_is_a_kernel_fault() {
    let run = run(&["--", "busybox", "poweroff", "-f"]);
    run.expect_status(4);
    assert_eq!(run.report.ending, Ending::Vanished);
}

#[test]
fn a_hang_times_out() {
    let run = run(&["--timeout=8", "--", "sleep", "1000"]);
    run.expect_status(4).expect_stderr("--timeout");
    assert_eq!(run.report.ending, Ending::TimedOut);
}

#[test]
fn what_cannot_be_run_is_refused_before_booting() {
    for (arguments, cause) in [
        (&["no_such_driver"][..], "no such module"),
        (&["missing.ko"], "No such file"),
        (&["Cargo.toml"], "not a kernel module"),
        (&["docs"], "no Kbuild"),
        (&["virtio_pci"], "built into this kernel"),
        (&["9p"], "the test machine itself"),
        (&["e1000", "e1000"], "named twice"),
        (&["--kernel=0.1"], "no such kernel"),
        (&["--kernel=docs"], "neither a built kernel"),
        (&["--param=e1000.debug=1"], "not being loaded"),
        (&["--report=report.html"], "cannot write the format .html"),
        (&["--memory=lots"], "expected a size"),
    ] {
        let output = ringfence(&[&["run"], arguments].concat());
        output.expect_status(2).expect_stderr(cause);
        assert!(!output.stderr.contains("booting"), "{output}");
    }
}

#[test]
fn a_device_that_qemu_lacks_is_the_tools_failure() {
    ringfence(&["run", "--device=no-such-model"])
        .expect_status(1)
        .expect_stderr("no-such-model");
}

#[test]
fn the_examples_stray_write_is_stopped_at_its_line() {
    let run = run_script(
        &["examples/stray"],
        "dmesg | grep -c 'my label' || echo alive",
    );
    run.expect_status(3);
    assert_eq!(run.stdout, "0\nalive\n");
    let [violation] = &run.report.violations[..] else {
        panic!("{}", *run);
    };
    assert_eq!(
        (violation.kind, violation.action),
        (Kind::Store, Action::Stopped)
    );
    let text = include_str!("../../../examples/stray/stray.c");
    let line = text
        .lines()
        .position(|line| line.contains("label[length] ="));
    let source = format!("stray.c:{}", line.unwrap() + 1);
    assert_eq!(violation.source.as_ref(), Some(&source));
    run.expect_stderr(&source);
}

#[test]
fn audit_lets_the_write_happen_and_still_reports_it() {
    let run = run_script(&["--audit", "examples/stray"], "dmesg | grep -c 'my label'");
    run.expect_status(3);
    assert_eq!(run.stdout, "1\n");
    assert_eq!(run.report.violations[0].action, Action::Allowed);
}

#[test]
fn the_doctor_finds_this_machine_ready() {
    let output = ringfence(&["doctor"]);
    output.expect_status(0);
    assert!(
        output.stdout.contains(&common::kernel().release),
        "{output}"
    );
}

#[test]
fn a_mistyped_parameter_is_a_failure() {
    let run = run(&["--unconfined", FAULTY, "--param=faulty.nope=1"]);
    run.expect_status(1);
    assert_eq!(run.report.failures, ["faulty has no parameter 'nope'"]);
}
