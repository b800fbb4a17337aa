//! What is measured by a clock, always beside a baseline from the same run.

use std::ffi::OsStr;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use ringfence_kmod::Module;
use ringfence_lab::tool::capture;
use ringfence_lab::{Kernel, progress, read_module};

use crate::guest::{Job, Method, Side};
use crate::{Timed, median};

pub(crate) const CONFINE: &str = "confine/e1000";
pub(crate) const RUN: &str = "run/e1000";
pub(crate) const NAMES: [&str; 2] = [CONFINE, RUN];

/// The whole `confine` command, beside only reading the same file.
pub(crate) fn confine(kernel_name: &str, kernel: &Kernel) -> Result<Timed> {
    let (module, folder) = (kernel.module("e1000")?, tempfile::tempdir()?);
    let output = folder.path().join("e1000.ko");
    let arguments = [
        "confine".as_ref(),
        module.as_os_str(),
        "-o".as_ref(),
        output.as_os_str(),
    ];
    let read = || Ok(Module::parse(&read_module(&module)?).map(drop)?);
    compare(CONFINE, "reading the file", 21, read, || {
        ringfence(kernel_name, &arguments)
    })
}

/// A whole `run` with everything cached.
pub(crate) fn run(kernel: &str) -> Result<Timed> {
    let run = |arguments: &[&str]| ringfence(kernel, arguments);
    let baseline = || run(&["run", "--unconfined", "e1000", "--", "true"]);
    compare(RUN, "--unconfined", 3, baseline, || {
        run(&["run", "e1000", "--", "true"])
    })
}

/// The workloads by the guest's clock, which means something only under KVM.
pub(crate) fn guests(job: &Job) -> Result<Vec<Timed>> {
    let side = |side| {
        let times = job.run(side, Method::Time)?.read("times")?;
        let times = times
            .lines()
            .map(|nanoseconds| Ok(nanoseconds.parse::<f64>()? / 1e6));
        job.by_workload(times.collect::<Result<_>>()?)
    };
    let sides = side(Side::Baseline)?.into_iter().zip(side(Side::Confined)?);
    let timed = job
        .workloads
        .iter()
        .zip(sides)
        .map(|(workload, (baseline, confined))| {
            summarize(
                &job.subject.name(workload),
                "--unconfined",
                baseline,
                confined,
            )
        });
    Ok(timed.collect())
}

fn ringfence(kernel: &str, arguments: &[impl AsRef<OsStr>]) -> Result<()> {
    let (verb, rest) = arguments.split_at(1);
    let mut command = Command::new(std::env::current_exe()?);
    capture(
        "timing a command",
        command.args(verb).args(["--kernel", kernel]).args(rest),
    )
    .map(drop)
}

/// Takes turns, so that a change in the host's load falls on both sides.
fn compare(
    name: &str,
    against: &'static str,
    turns: usize,
    baseline: impl Fn() -> Result<()>,
    subject: impl Fn() -> Result<()>,
) -> Result<Timed> {
    let milliseconds = |work: &dyn Fn() -> Result<()>| {
        let start = Instant::now();
        work().map(|()| start.elapsed().as_secs_f64() * 1e3)
    };
    progress(format!("timing {name}"));
    // Fills the caches.
    subject()?;
    let turn = |_| Ok((milliseconds(&baseline)?, milliseconds(&subject)?));
    let (baselines, subjects) = (0..turns).map(turn).collect::<Result<_>>()?;
    Ok(summarize(name, against, baselines, subjects))
}

fn summarize(name: &str, against: &'static str, baseline: Vec<f64>, subject: Vec<f64>) -> Timed {
    let [baseline_ms, ms] = [baseline, subject].map(|times| median(times, |time| *time));
    Timed {
        name: name.into(),
        ms,
        against,
        baseline_ms,
        ratio: ms / baseline_ms,
    }
}
