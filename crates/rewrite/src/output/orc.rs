//! The kernel's unwind entries (`struct orc_entry`), from the stack analysis.

use iced_x86::Register;
use ringfence_kmod::Dialect;

use crate::analysis::Frame;

pub type Orc = [u8; 6];

/// For bytes that never run; an unwinder stops there.
pub const UNDEFINED: Orc = [0; 6];

/// What an offset in an entry is added to.
#[derive(Clone, Copy)]
enum Base {
    Unchanged = 0,
    CallerSp = 1,
    Bp = 4,
    Sp = 5,
    R10 = 6,
    R13 = 7,
    /// The sum is the address of the value.
    BpIndirect = 8,
}

/// The entry for `frame`, with `pushed` more bytes on the stack for a check.
pub fn entry(frame: &Frame, pushed: i32, dialect: Dialect) -> Orc {
    /// The position of the caller's stack pointer.
    const CALLER: i32 = 8;
    let (sp_base, sp_offset) = match (frame.fp, frame.argument_slot, frame.argument_register) {
        _ if Frame::is_exact(frame.sp) => (Base::Sp, CALLER - frame.sp + pushed),
        (Some(fp), ..) if Frame::is_exact(fp) => (Base::Bp, CALLER - fp),
        (Some(fp), Some(slot), _) => (Base::BpIndirect, slot - fp),
        (.., Some(Register::R10)) => (Base::R10, 0),
        (.., Some(Register::R13)) => (Base::R13, 0),
        _ => return UNDEFINED,
    };
    let (bp_base, bp_offset) = match (frame.saved_rbp(), frame.fp) {
        (Some(slot), _) if Frame::is_exact(slot) => (Base::CallerSp, slot - CALLER),
        (Some(slot), Some(fp)) => (Base::Bp, slot - fp),
        _ => (Base::Unchanged, 0),
    };
    let (sp, bp) = (sp_offset.to_le_bytes(), bp_offset.to_le_bytes());
    let bases = sp_base as u8 | (bp_base as u8) << 4;
    [sp[0], sp[1], bp[0], bp[1], bases, dialect.orc_call()]
}
