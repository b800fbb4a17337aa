//! Gives a checked module its gates, and takes them off again.
//!
//! Gates are contracts compiled to machine code. They and the descriptor that the
//! runtime reads are only ever appended, so that [`unlink`] can undo [`link`], and
//! linking again shows that they are exactly what the contracts call for.

mod append;
mod asm;
mod data;
mod descriptor;
mod gate;
mod helper;
mod linker;
mod proxy;
mod steps;
mod subject;

/// The runtime's constants, and a module of field offsets for each of its structs.
#[allow(dead_code)]
mod abi {
    include!(concat!(env!("OUT_DIR"), "/abi.rs"));
}

use ringfence_kmod::{Dialect, Module, Target, btf::Btf};
use ringfence_policy::{Contracts, Derivation};

pub use append::{is_linked, unlink};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] ringfence_kmod::Error),
    /// Every reason that the contracts give.
    #[error("{}", .0.iter().map(|e| e.to_string()).collect::<Vec<_>>().join("; "))]
    Policy(Vec<ringfence_policy::Error>),
    #[error("this kernel has no {0}, which the gates need")]
    Kernel(String),
    #[error("built for another kernel: {0}")]
    Misfit(String),
    #[error("not a confined module: {0}")]
    Malformed(String),
}

pub struct Linked {
    pub module: Module,
    /// Features that the module has and that its gates switch off.
    pub unavailable: Vec<String>,
    /// The imports whose contracts were derived.
    pub derived: Vec<String>,
    /// The functions that it calls in other modules.
    pub needs: Vec<String>,
    /// The imports that its profile denies.
    pub denied: Vec<String>,
}

/// Compiles the contracts that a checked module needs, and appends them to it.
/// `btf` is the target's.
pub fn link(
    checked: &Module,
    target: &Target,
    btf: Btf,
    contracts: &Contracts,
) -> Result<Linked, Error> {
    // Before the module's own types are known, so that none can stand in for the kernel's.
    let dialect = Dialect::of(&btf)?;
    let kernel = linker::Kernel::new(&btf, dialect)?;
    let own = checked.section(".BTF").map(|own| btf.renumbered(&own.data));
    let (own, mut btf) = (own.transpose()?, btf);
    let prototypes = match &own {
        Some(own) => btf.extend(own)?,
        None => Default::default(),
    };
    let exports = target.exports();
    subject::check_fit(checked, &btf, &exports)?;
    let (subject, entries) = subject::describe(checked, &exports, &prototypes)?;
    if let (Some(""), Some(unknown)) = (checked.info("depends"), subject.peer_calls.first()) {
        let cause = format!("it depends on no module, and the kernel has no {unknown:?}");
        return Err(Error::Misfit(cause));
    }
    let derived = Derivation::new(contracts, &btf, &target.effects, &subject);
    let policy = derived
        .compile(contracts, &btf, &subject)
        .map_err(Error::Policy)?;
    let output = linker::Linker::new(checked, &btf, &policy, &entries, kernel).run(&exports)?;
    let needs = subject.peer_calls.iter().map(|&name| name.to_string());
    let needs = needs.filter(|name| !policy.denied.contains(name));
    Ok(Linked {
        module: append::append(checked, output, &exports, dialect)?,
        unavailable: policy.unavailable.clone(),
        derived: derived.names().map(String::from).collect(),
        needs: needs.collect(),
        denied: policy.denied.clone(),
    })
}

/// The functions of a checked module that other code can reach.
pub fn entry_names(checked: &Module) -> Result<Vec<&str>, Error> {
    let (subject, _) = subject::describe(checked, &Default::default(), &Default::default())?;
    Ok(subject.functions.iter().map(|entry| entry.name).collect())
}
