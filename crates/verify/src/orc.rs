//! The unwind tables. Stack traces, and the runtime's reports, follow them.

use iced_x86::Register;
use ringfence_kmod::{Dialect, elf::R_X86_64_PC32};

use crate::code::{Code, in_text};
use crate::frame::{Frame, Value};
use crate::sections::fault;
use crate::{Error, Rule};

const UNDEFINED: u8 = 0;
/// An ordinary frame, which no signal interrupted.
const CALL: u8 = 2;
const OTHER: u8 = u8::MAX;

// How the tables name the base of an address.
const UNCHANGED: u8 = 0;
const CALLERS_SP: u8 = 1;
const DX: u8 = 2;
const DI: u8 = 3;
const BP: u8 = 4;
const SP: u8 = 5;
const R10: u8 = 6;
const R13: u8 = 7;
const BP_INDIRECT: u8 = 8;

/// How to find the caller's stack pointer and `%rbp`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    sp: (u8, i16),
    bp: (u8, i16),
    kind: u8,
}

/// An entry's type, as newer kernels number them.
fn kind(dialect: Dialect, entry: &[u8]) -> u8 {
    match (entry[5], entry[4] & 0xf) {
        (kind, _) if dialect.orc_undefined_type => kind,
        (0, 0) => UNDEFINED,
        (0, _) => CALL,
        _ => OTHER,
    }
}

/// The entry in force at each instruction.
pub fn read(code: &Code) -> Result<Vec<Option<Entry>>, Error> {
    let places = (code.image).rows(".orc_unwind_ip", 4, [(0, R_X86_64_PC32)])?;
    let rows = code.image.rows(".orc_unwind", 6, [])?;
    if places.len() != rows.len() {
        return Err(fault(Rule::TableShape, ".orc_unwind", 0));
    }
    let end = in_text(code.image.text.data.len() as u64);
    let mut entries = vec![None::<Entry>; code.insns.len()];
    for (place, row) in places.iter().zip(&rows) {
        let entry = Entry {
            sp: (row.bytes[4] & 0xf, row.field(0, 2) as i16),
            bp: (row.bytes[4] >> 4, row.field(2, 2) as i16),
            kind: kind(code.image.dialect, row.bytes),
        };
        if place.targets == [end] && entry.kind == UNDEFINED {
            continue;
        }
        let index =
            (code.index(place.targets[0])).ok_or_else(|| place.fault(Rule::IntoInstruction))?;
        // The kernel's sort puts undefined entries first, and others in no fixed order.
        match entries[index] {
            Some(other) if other.kind != UNDEFINED => {
                if entry.kind != UNDEFINED && entry != other {
                    return Err(code.fault(Rule::Orc, index));
                }
            }
            _ => entries[index] = Some(entry),
        }
    }
    for index in 1..entries.len() {
        entries[index] = entries[index].or(entries[index - 1]);
    }
    Ok(entries)
}

impl Entry {
    /// Whether it unwinds `frame`, with `pushed` more bytes on the stack.
    pub fn describes(self, frame: &Frame, pushed: i32) -> bool {
        let from_rbp = |offset: i16| frame.get(Register::RBP).plus(offset.into());
        let stack = match self.sp {
            (SP, offset) => (frame.get(Register::RSP)).plus(i64::from(offset) - i64::from(pushed)),
            (BP, offset) => from_rbp(offset),
            (BP_INDIRECT, offset) => frame.load(from_rbp(offset)),
            (DX, _) => frame.get(Register::RDX),
            (DI, _) => frame.get(Register::RDI),
            (R10, _) => frame.get(Register::R10),
            (R13, _) => frame.get(Register::R13),
            _ => Value::Unknown,
        };
        let rbp = match self.bp {
            (UNCHANGED, _) => frame.get(Register::RBP),
            (CALLERS_SP, offset) => frame.load(stack.plus(offset.into())),
            (BP, offset) => frame.load(from_rbp(offset)),
            _ => Value::Unknown,
        };
        self.kind == CALL && stack == Value::CALLERS_STACK && rbp == Value::Callers(Register::RBP)
    }
}
