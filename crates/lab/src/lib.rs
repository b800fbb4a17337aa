//! The test machine: fetches kernels, builds modules for them, and runs both in QEMU.
//!
//! Nothing here loads a module on the host, and a guest's network never leaves QEMU.

pub mod cache;
mod devices;
pub mod doctor;
mod failures;
mod guest;
mod kbuild;
mod kernel;
mod modules;
mod options;
mod run;
mod runtime;
mod support;
pub mod tool;

use std::path::PathBuf;

use ringfence_confine::LocalContracts;
use ringfence_kmod::Target;

pub use failures::Failures;
pub use guest::has_kvm;
pub use kbuild::Sources;
pub use kernel::{DEFAULT_KERNEL, Kernel};
pub use modules::read_module;
pub use options::{Options, Param, Size};
pub use run::{Outcome, run};
pub use runtime::Runtime;

/// An error that is the input's fault, and not the tool's or the machine's.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

impl Refused {
    /// Refuses a file, or something else with a name, for a reason.
    pub fn because(what: impl std::fmt::Display, why: impl std::fmt::Display) -> Self {
        Refused(format!("{what}: {why}"))
    }
}

/// Reads a user's folders of contracts, and checks them against a kernel.
pub fn local_contracts(folders: &[PathBuf], target: &Target) -> Result<LocalContracts, Refused> {
    let checked =
        LocalContracts::read(folders).and_then(|local| local.validate(target).map(|()| local));
    checked.map_err(|error| Refused(error.to_string()))
}

/// Tells the user, on stderr, what is going on.
pub fn progress(message: impl std::fmt::Display) {
    use std::io::Write;
    let message = ringfence_events::escape(&message.to_string());
    // A closed stderr is no reason to abandon the work.
    let _ = writeln!(std::io::stderr(), "ringfence: {message}");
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
