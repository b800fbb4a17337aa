//! Checks that this machine has what the tool needs.

use anyhow::{Result, ensure};
use ringfence_events::Verdict;

use crate::{Kernel, Options, Runtime, cache, guest, tool};

/// One thing that was looked at: what was found, or what to do about it.
pub struct Check {
    pub subject: &'static str,
    pub result: Result<String>,
}

/// Passes each check to `show` as it is made. A check that builds on a failed one is left out.
pub fn examine(kernel: &str, mut show: impl FnMut(Check)) {
    let mut check = |subject, result: Result<String>| {
        let passed = result.is_ok();
        show(Check { subject, result });
        passed
    };
    let mut ready = true;
    let tools = [
        tool::QEMU,
        tool::SETPRIV,
        tool::MODPROBE,
        tool::MAKE,
        tool::GCC,
        tool::PAHOLE,
    ];
    for tool in tools {
        ready &= check(
            tool.program,
            tool.path().map(|path| path.display().to_string()),
        );
    }
    ready &= check(
        "busybox",
        guest::busybox().map(|_| "statically linked".into()),
    );
    let speed = match guest::has_kvm() {
        true => "KVM",
        false => "emulated, since KVM cannot be used here",
    };
    check("guests", Ok(speed.into()));
    ready &= check(
        "cache",
        cache::root().map(|root| root.display().to_string()),
    );
    if !ready {
        return;
    }

    match Kernel::open(kernel) {
        Ok(kernel) => {
            check("kernel", Ok(kernel.release.clone()));
            check("headers", Ok(kernel.headers().display().to_string()));
            check(
                "runtime",
                Runtime::open(&kernel).map(|r| r.module.display().to_string()),
            );
            check("boot", boot(&kernel));
        }
        Err(error) => drop(check("kernel", Err(error))),
    }
}

fn boot(kernel: &Kernel) -> Result<String> {
    let options = Options {
        command: vec!["true".into()],
        ..Options::default()
    };
    let outcome = crate::run(kernel, &options)?;
    let (report, console) = (outcome.report, outcome.console_tail);
    ensure!(report.verdict() == Verdict::Clean, "{report}{console}");
    Ok("a guest ran a command".into())
}
