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

use ringfence_kmod::{Dialect, Module, Place};

pub use error::{Cause, Error};
pub use report::{Census, Check, Class, Layout, PatchSites, Range, Site, Stores};

/// What to add besides the checks of stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Check loads too.
    pub reads: bool,
    /// Have each check note that it was reached.
    pub coverage: bool,
}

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
    options: Options,
    never_returns: &dyn Fn(&str) -> bool,
) -> Result<Rewritten, Error> {
    let named = name_functions(module, dialect, never_returns)?;
    let mut program = input::lift(named.as_ref().unwrap_or(module), dialect, options)?;
    let analysis = analysis::analyse(&mut program, never_returns)?;
    output::write(&program, &analysis)
}

/// The module with a symbol for each function, if it lacks any. Only the frames
/// show where a function starts that is never reached but by tail calls.
fn name_functions(
    module: &Module,
    dialect: Dialect,
    never_returns: &dyn Fn(&str) -> bool,
) -> Result<Option<Module>, Error> {
    /// Each round finds all that it can reach, so few are needed.
    const ROUNDS: usize = 16;
    let mut unnamed = input::Unnamed::find(module, &input::roles(module)?)?;
    if unnamed.is_empty() {
        return Ok(None);
    }
    for _ in 0..ROUNDS {
        let named = unnamed.name(module);
        let program = input::lift(&named, dialect, Options::default())?;
        let mut is_news = false;
        for id in analysis::tail_called(&program, never_returns) {
            let node = &program.nodes[id];
            let symbol = &named.symbols[program.parts[node.part].symbols[0]];
            if let Place::Section(section) = symbol.place {
                is_news |= unnamed.split(section, symbol.value as i64 + i64::from(node.origin));
            }
        }
        if !is_news {
            break;
        }
    }
    Ok(Some(unnamed.name(module)))
}
