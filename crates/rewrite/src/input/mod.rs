//! From a module to a [`Program`]. Nothing in the module is trusted: code is
//! found by decoding, and each table entry must agree with the code it names.

mod decode;
mod effects;
mod forwarders;
mod jump_tables;
mod operands;
mod sections;
mod sites;
mod switches;
mod tables;
mod unnamed;

use ringfence_kmod::{Dialect, Module};

use crate::program::Program;
use crate::{Error, Options};

pub use effects::{Access, AccessKind, Effects, FLAGS, SCRATCH, register_bit};
pub use forwarders::{FORWARDED, add_forwarders};
pub use sections::{Role, new_name, roles};
pub use unnamed::Unnamed;

/// A place in the original module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Address {
    section: usize,
    offset: i64,
}

impl Address {
    /// Where a symbol plus an addend lies, if in this module.
    fn of(module: &Module, symbol: usize, addend: i64) -> Option<Address> {
        let (section, offset) = module.target(&ringfence_kmod::Reloc {
            offset: 0,
            kind: 0,
            symbol,
            addend,
        })?;
        Some(Address { section, offset })
    }

    fn plus(self, bytes: usize) -> Address {
        Address {
            offset: self.offset.wrapping_add(bytes as i64),
            ..self
        }
    }
}

pub fn lift(module: &Module, dialect: Dialect, options: Options) -> Result<Program<'_>, Error> {
    let roles = sections::roles(module)?;
    let (mut program, index) = decode::decode(module, dialect, options, roles)?;
    let trampolines = sites::trampolines(&program, &index)?;
    operands::resolve(&mut program, &index, &trampolines)?;
    switches::resolve(&mut program, &index)?;
    sites::attach(&mut program, &index)?;
    Ok(program)
}
