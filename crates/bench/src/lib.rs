//! What confinement costs, beside the same work unconfined.
//!
//! Guests are measured in instructions, which a QEMU plugin counts
//! (`bench/plugin.c`), and the tool itself by the host's clock.

mod counted;
mod guest;
mod histogram;
mod memory;
mod results;
mod suite;
mod symbols;
mod timed;

use anyhow::Result;
use ringfence_lab::{Kernel, Refused};

pub use results::{Cost, Counted, Memory, Results, Stores, SymbolCost, Timed};

/// Runs the benchmarks that `name` selects, or all. `kernel` is as `--kernel` takes it.
/// With `profile`, counted results list their costliest symbols.
pub fn bench(kernel: &str, name: Option<&str>, profile: bool, reads: bool) -> Result<Results> {
    let selects = |full: &str| name.is_none_or(|n| n == full || full.split('/').any(|p| p == n));
    let names: Vec<_> = suite::names()
        .chain(timed::NAMES.map(String::from))
        .collect();
    if !names.iter().any(|full| selects(full)) {
        let known = names.join(", ");
        let why = format!("no such benchmark; give one of these, or half of one: {known}");
        return Err(Refused::because(name.unwrap_or_default(), why).into());
    }

    let opened = Kernel::open(kernel)?;
    let mut results = Results {
        kernel: opened.release.clone(),
        counted: Vec::new(),
        timed: Vec::new(),
    };
    for subject in suite::SUBJECTS {
        let mut workloads = subject.workloads.to_vec();
        workloads.retain(|workload| selects(&subject.name(workload)));
        if workloads.is_empty() {
            continue;
        }
        let job = guest::Job {
            kernel: &opened,
            subject,
            workloads: &workloads,
            reads,
        };
        results.counted.extend(counted::measure(&job, profile)?);
        if ringfence_lab::has_kvm() && subject.is_driver() {
            results.timed.extend(timed::guests(&job)?);
        }
    }
    if selects(timed::CONFINE) {
        results.timed.push(timed::confine(kernel, &opened)?);
    }
    if selects(timed::RUN) {
        results.timed.push(timed::run(kernel)?);
    }
    Ok(results)
}

/// The item whose key is the median. There must be one.
fn median<T>(mut items: Vec<T>, key: impl Fn(&T) -> f64) -> T {
    items.sort_by(|a, b| key(a).total_cmp(&key(b)));
    items.swap_remove(items.len() / 2)
}

/// Makes property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
