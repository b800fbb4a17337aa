//! The ways in which kernels differ in what they read from a module.

use crate::Error;
use crate::btf::Btf;

/// Always the target kernel's. A module's own word for it could have the verifier read
/// a table in one way, and the kernel in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// An alternative has 16 bits of flags. Otherwise its feature's top bit means "not".
    pub alternative_flags: bool,
    /// An unwind entry's type can be "undefined". Otherwise its lack of a base says so.
    pub orc_undefined_type: bool,
    /// Entries need an `endbr64`. Without IBT, ftrace skips a function that starts with one.
    pub ibt: bool,
    /// The per-CPU preemption count, as a symbol and an offset.
    pub preempt_count: (&'static str, i64),
}

impl Dialect {
    pub const LINUX_6_1: Dialect = Dialect {
        alternative_flags: false,
        orc_undefined_type: false,
        ibt: false,
        preempt_count: ("__preempt_count", 0),
    };

    pub const LINUX_6_12: Dialect = Dialect {
        alternative_flags: true,
        orc_undefined_type: true,
        ibt: true,
        preempt_count: ("pcpu_hot", 8),
    };

    /// From the kernel's BTF, before a module's extends it.
    pub fn of(kernel: &Btf) -> Result<Dialect, Error> {
        let member = |record, field| kernel.member(kernel.find(record)?, field);
        let alternative_flags = match kernel.find("alt_instr").map(|ty| kernel.size(ty)) {
            Some(12) => false,
            Some(14) => true,
            _ => return Err(Error::Dialect("alternatives")),
        };
        let orc_undefined_type = match member("orc_entry", "type").map(|kind| kind.bit_size) {
            Some(2) => false,
            Some(3) => true,
            _ => return Err(Error::Dialect("unwind tables")),
        };
        let preempt_count = match member("pcpu_hot", "preempt_count") {
            Some(count) => ("pcpu_hot", (count.bit_offset / 8) as i64),
            None => Dialect::LINUX_6_1.preempt_count,
        };
        Ok(Dialect {
            alternative_flags,
            orc_undefined_type,
            ibt: kernel
                .function("ibt_save")
                .or(kernel.function("ibt_selftest"))
                .is_some(),
            preempt_count,
        })
    }

    /// The type of an unwind entry for an ordinary call's frame.
    pub fn orc_call(self) -> u8 {
        if self.orc_undefined_type { 2 } else { 0 }
    }
}
