//! The contract language, which `docs/contracts.md` describes.
//!
//! `syntax` reads contracts. `compile` resolves those that one module needs against
//! one kernel's BTF, and gives a [`Policy`]: straight-line code for the linker.

mod compile;
mod contracts;
mod derive;
pub mod ir;
mod names;
mod profile;
mod syntax;

pub use compile::{Function, Subject, compile};
pub use contracts::{Contracts, DERIVED};
pub use derive::{Derivation, derive};
pub use ir::Policy;
pub use profile::{Profile, ProfileError};

/// A place in a contract file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position<'a> {
    pub file: &'a str,
    pub line: u32,
}

/// Why a module cannot be given gates. Names from the module are escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{file}:{line}: {message}")]
    Contract {
        file: String,
        line: u32,
        message: String,
    },
    #[error("it calls {}, which has no contract{}", .0.escape_debug(), .1)]
    NoContract(String, String),
    #[error("it imports {name}, which would undo the protection: {reason}")]
    Forbidden { name: String, reason: String },
}

impl Position<'_> {
    fn error(self, message: impl Into<String>) -> Error {
        Error::Contract {
            file: self.file.into(),
            line: self.line,
            message: message.into(),
        }
    }
}
