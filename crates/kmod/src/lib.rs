//! Kernel modules as editable data: sections, symbols and relocations, and the
//! kernel's description of itself (BTF and symbol versions).

pub mod btf;
mod dialect;
pub mod effects;
mod file;
mod module;
mod read;
mod target;
mod write;

pub use dialect::Dialect;
pub use file::{MAX_FILE_SIZE, unpack};
pub use module::{Module, Place, Reloc, Section, Symbol};
pub use object::elf;
pub use target::{Export, Target};

/// Why a file cannot be used. Names taken from the file are quoted and escaped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not a kernel module: {0}")]
    NotAModule(String),
    #[error("built for another architecture ({0}); only x86-64 is supported")]
    Architecture(String),
    #[error("truncated or damaged: {0}")]
    Damaged(String),
    #[error("too large: {0}")]
    TooLarge(String),
    #[error("damaged BTF: {0}")]
    Btf(String),
    #[error("this kernel's {0} are of a form that is not supported")]
    Dialect(&'static str),
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Error::Damaged(error.to_string())
    }
}
