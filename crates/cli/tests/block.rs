//! A block driver that breaks a contract is stopped, and its I/O fails instead of hanging.

mod common;

/// Commits a fault of `wayward.c` while a write is in flight.
fn stops(fault: u32, detail: &str) {
    let script = format!(
        "
        get() {{ dd if=/dev/wayward of=/dev/null bs=4k count=1 iflag=direct; }}
        put() {{ dd if=/dev/zero of=/dev/wayward bs=4k count=1 oflag=direct; }}
        get
        put &
        until grep -q '1$' /sys/block/wayward/inflight; do busybox usleep 10000; done
        echo {fault} >/sys/module/wayward/parameters/fault
        get || true
        wait $! || echo the waiting write failed
        get || echo a new read failed
        put || echo a new write failed
        rmmod wayward || echo it stays loaded"
    );
    let run = common::run_script(&["tests/drivers/wayward", "--timeout=120"], &script);
    run.expect_status(3).expect_stderr(detail);
    assert_eq!(
        run.stdout,
        "the waiting write failed\na new read failed\na new write failed\nit stays loaded\n"
    );
    assert_eq!(run.report.violations.len(), 1, "{}", *run);
    assert_eq!(run.report.kernel_warnings, [""; 0]);
}

#[test]
fn a_request_is_writable_only_where_and_while_it_is_lent() {
    for fault in [1, 3, 4, 5] {
        stops(fault, "store violation in wayward");
    }
}

#[test]
fn a_request_ends_once() {
    stops(2, "not a request that the module holds");
}

#[test]
fn a_scatter_list_must_have_room() {
    stops(6, "write of 32 bytes");
}

#[test]
fn a_tag_set_outlives_its_queues() {
    stops(7, "frees a tag set that a queue still uses");
}

/// The kernel would free it, though its disk may be open.
#[test]
fn a_driver_that_goes_wrong_as_it_loads_stays_loaded() {
    for (fault, detail) in [(8, "store violation"), (9, "leaves a device registered")] {
        let param = format!("--param=wayward.fault={fault}");
        let script = "exec 3</dev/wayward; rmmod wayward || echo it stays loaded";
        let run = common::run_script(&["tests/drivers/wayward", &param], script);
        run.expect_status(3).expect_stderr(detail);
        assert_eq!(run.stdout, "it stays loaded\n");
        assert_eq!(run.report.failures, [""; 0]);
    }
}

/// Nobody has its disk open by then.
#[test]
fn a_driver_that_is_stopped_as_it_unloads_loses_its_disk() {
    let script = "rmmod wayward; [ -e /sys/block/wayward ] || echo gone";
    let run = common::run_script(
        &["tests/drivers/wayward", "--param=wayward.fault=10"],
        script,
    );
    run.expect_status(3).expect_stderr("store violation");
    assert_eq!(run.stdout, "gone\n");
    assert_eq!(run.report.kernel_warnings, [""; 0]);
}
