//! A protocol family, and a client of the kernel's sockets, is stopped when it misuses one.

mod common;

#[test]
fn each_misuse_of_a_socket_is_stopped() {
    commit_each_fault("6.12");
}

#[test]
fn each_misuse_of_a_socket_is_stopped_on_linux_6_1() {
    commit_each_fault("6.1");
}

fn commit_each_fault(kernel: &str) {
    let run = common::run_script(&["--kernel", kernel, "tests/socket"], "tests/socket/try.sh");
    run.expect_status(3);
    assert_eq!(run.stdout, "hello\n".repeat(7) + "nothing\n3\n");
    assert_eq!(run.report.kernel_warnings, [""; 0]);

    let expected = [
        ("write of 4 bytes", "or a freed one"),
        ("write of 8 bytes", "task_struct"),
        ("more bytes than its buffers hold", ""),
        ("write of 16 bytes", "task_struct"),
        ("write of 8 bytes", "or a freed one"),
        ("not a client_socket that the module holds", ""),
        ("write of 8 bytes", "sock, lent to parrot"),
    ];
    assert_eq!(run.report.violations.len(), expected.len(), "{}", *run);
    for (violation, (detail, owner)) in run.report.violations.iter().zip(expected) {
        assert!(
            violation.detail.contains(detail) && violation.owner.contains(owner),
            "{violation}"
        );
    }
}
