//! Turns a module into a checked module, as `docs/module-format.md` defines it.
//!
//! `input` decodes every function into one graph, in which the side tables are
//! only further edges. `analysis` works out the stack frame and the live
//! registers at each instruction, and from them where checks go. `output` writes
//! the code anew and generates every table that refers to it.

mod analysis;
mod error;
mod input;
mod output;
mod program;
mod report;

use ringfence_kmod::{Dialect, Module};

pub use error::{Cause, Error};
pub use report::{Census, Check, Class, Layout, PatchSites, Range, Stores};

/// A checked module, and what was done to make it.
#[derive(Clone, Debug)]
pub struct Rewritten {
    pub module: Module,
    pub layout: Layout,
    pub census: Census,
}

/// Puts a check before every store of `module` that is not provably safe, and
/// sends its imports, entries and indirect branches through `__rf_` symbols.
///
/// `never_returns` says whether a call to the import of that name never comes back.
pub fn rewrite(
    module: &Module,
    dialect: Dialect,
    never_returns: &dyn Fn(&str) -> bool,
) -> Result<Rewritten, Error> {
    let mut program = input::lift(module, dialect)?;
    let analysis = analysis::analyse(&mut program, never_returns)?;
    output::write(&program, &analysis)
}
