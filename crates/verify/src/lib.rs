//! Decides from bytes and relocations alone whether a module is a *checked
//! module*, as `docs/module-format.md` defines it for the kernel's dialect.
//!
//! Nothing in the module is believed: its symbols and side tables are claims,
//! and each is compared with the decoded code. Whatever is not recognised is
//! refused. Each step relies only on those before it:
//!
//! | Step | Establishes |
//! |---|---|
//! | `image` | Sections, symbols and relocations are of known kinds. |
//! | `data` | Data reaches code only through gates. |
//! | `code` | `.text` is allowed instructions, and stays so once relocated. |
//! | `sites` | The kernel patches and resumes only where it may. |
//! | `checks` | Checks and frame tags have their exact form. |
//! | `stores` | No way leads into a check, or to a store past its check. |
//! | `flow` | Frames are sound on every path, and ORC describes them. |
//! | `depth` | Frames stay within the room that was asked for. |

mod access;
mod allowed;
mod checks;
mod code;
mod data;
mod depth;
mod error;
mod flow;
mod forms;
mod frame;
mod image;
mod orc;
mod sections;
mod sites;
mod stores;

use ringfence_kmod::{Dialect, Module};

pub use error::{Error, Location, Rule};

/// Whether a module claims that its loads are checked, which [`verify`] then requires.
pub fn checks_loads(module: &Module) -> bool {
    module.find_section(".ringfence.reads").is_some()
}

/// Accepts a checked module, without its gates, or names the first rule it breaks.
pub fn verify(module: &Module, dialect: Dialect) -> Result<(), Error> {
    let image = image::Image::new(module, dialect)?;
    data::check(&image)?;
    let code = code::Code::decode(&image)?;
    let mut sites = sites::Sites::read(&code)?;
    let checks = checks::Checks::find(&code, &mut sites)?;
    let unchecked = stores::check(&code, &sites, &checks)?;
    flow::check(&code, &sites, &checks, &unchecked)
}
