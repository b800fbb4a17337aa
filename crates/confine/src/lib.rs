//! Confines, verifies and inspects module files.

mod draft;
mod inspect;
mod local;

use ringfence_kmod::{Dialect, Module, Target, btf::Btf, unpack};
use ringfence_policy::Contracts;
use ringfence_rewrite::Rewritten;

pub use draft::draft;
pub use inspect::{Inspection, inspect};
pub use local::LocalContracts;
pub use ringfence_rewrite::{Census, Check, Class, Layout, Options, Range};

/// Why a file is refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] ringfence_kmod::Error),
    #[error("built for another kernel: {built:?}, not {wanted:?}")]
    Release { built: String, wanted: String },
    #[error("{}: {}", .0.display(), .1)]
    Unreadable(std::path::PathBuf, std::io::Error),
    #[error("it is already confined")]
    AlreadyConfined,
    #[error(transparent)]
    Contracts(#[from] ringfence_policy::Error),
    #[error(transparent)]
    Profile(#[from] ringfence_policy::ProfileError),
    #[error(transparent)]
    Rewrite(#[from] ringfence_rewrite::Error),
    #[error(transparent)]
    Link(#[from] ringfence_gates::Error),
    #[error("the verifier refuses it: {0}")]
    Verify(#[from] ringfence_verify::Error),
    #[error("its gates or their tables are not the ones that its contracts call for")]
    Gates,
    #[error("it was confined without --reads")]
    Reads,
}

pub struct Confined {
    pub image: Vec<u8>,
    /// What each byte of its `.text` is for.
    pub layout: Layout,
    /// Features of the module that are switched off while it is confined.
    pub unavailable: Vec<String>,
    /// The imports whose contracts were derived by rule.
    pub derived: Vec<String>,
    /// The functions that it calls in other modules, which must be confined too.
    pub needs: Vec<String>,
    /// The imports that its profile denies.
    pub denied: Vec<String>,
}

fn check_release(module: &Module, target: &Target) -> Result<(), Error> {
    let vermagic = module.info("vermagic").unwrap_or_default();
    let built = vermagic.split(' ').next().unwrap_or_default();
    if built == target.release {
        return Ok(());
    }
    Err(Error::Release {
        built: built.into(),
        wanted: target.release.clone(),
    })
}

fn rewrite(
    module: &Module,
    target: &Target,
    btf: &Btf,
    contracts: &Contracts,
    options: Options,
) -> Result<Rewritten, Error> {
    if ringfence_gates::is_linked(module) {
        return Err(Error::AlreadyConfined);
    }
    check_release(module, target)?;
    let never_returns = |import: &str| contracts.never_returns(import);
    Ok(ringfence_rewrite::rewrite(
        module,
        Dialect::of(btf)?,
        options,
        &never_returns,
    )?)
}

/// Runs the verifier on a confined file, and gives what is under its gates.
fn verify_checks(image: &[u8], target: &Target, dialect: Dialect) -> Result<Module, Error> {
    let module = Module::parse(image)?;
    check_release(&module, target)?;
    let checked = ringfence_gates::unlink(&module)?;
    ringfence_verify::verify(&checked, dialect)?;
    Ok(checked)
}

fn link(
    rewritten: Rewritten,
    target: &Target,
    btf: Btf,
    contracts: &Contracts,
) -> Result<Confined, Error> {
    // Writing a module orders its symbols, and `verify` will link it in that order.
    let checked = Module::parse(&rewritten.module.to_bytes())?;
    let dialect = Dialect::of(&btf)?;
    let linked = ringfence_gates::link(&checked, target, btf, contracts)?;
    let image = linked.module.to_bytes();
    verify_checks(&image, target, dialect)?;
    Ok(Confined {
        image,
        layout: rewritten.layout,
        unavailable: linked.unavailable,
        derived: linked.derived,
        needs: linked.needs,
        denied: linked.denied,
    })
}

/// Rewrites a module as it is stored, gives it gates, and verifies the result.
pub fn confine(
    stored: &[u8],
    target: &Target,
    local: &LocalContracts,
    options: Options,
) -> Result<Confined, Error> {
    let module = Module::parse(stored)?;
    let contracts = local.for_module(&module, target)?;
    let btf = Btf::parse(&target.btf)?;
    let rewritten = rewrite(&module, target, &btf, &contracts, options)?;
    link(rewritten, target, btf, &contracts)
}

/// Decides from a file's bytes alone that it is confined, and at least as `options` asks.
pub fn verify(
    stored: &[u8],
    target: &Target,
    local: &LocalContracts,
    options: Options,
) -> Result<(), Error> {
    let image = unpack(stored)?;
    let btf = Btf::parse(&target.btf)?;
    let checked = verify_checks(&image, target, Dialect::of(&btf)?)?;
    if options.reads && !ringfence_verify::checks_loads(&checked) {
        return Err(Error::Reads);
    }
    let contracts = local.for_module(&checked, target)?;
    let again = ringfence_gates::link(&checked, target, btf, &contracts)?;
    match again.module.to_bytes() == *image {
        true => Ok(()),
        false => Err(Error::Gates),
    }
}
