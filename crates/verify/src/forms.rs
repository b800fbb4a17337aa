//! The pieces of which checks and frame tags are made.
//!
//! Their fixed instructions are matched by their bytes. None of those has a field
//! of zeros, but where it is said, so no relocation can change them.

use iced_x86::{Code as Op, Mnemonic, Register};

use crate::access::{Access, Address, Reach};
use crate::checks::Mark;
use crate::code::Code;
use crate::image::{Base, Helper};

pub const PUSHF: &[u8] = &[0x9c];
pub const POPF: &[u8] = &[0x9d];
pub const PUSH_R11: &[u8] = &[0x41, 0x53];
pub const POP_R11: &[u8] = &[0x41, 0x5b];
/// `mov (%rsp), %r11`
pub const RELOAD_R11: &[u8] = &[0x4c, 0x8b, 0x1c, 0x24];
/// `shr $3, %r11`
pub const SHIFT: &[u8] = &[0x49, 0xc1, 0xeb, 0x03];
/// `add 0(%rip), %r11`, to be relocated.
pub const ADD_SHADOW: &[u8] = &[0x4c, 0x03, 0x1d, 0, 0, 0, 0];
/// `movzbl (%r11), %r11d`
pub const LOAD_CODE: &[u8] = &[0x45, 0x0f, 0xb6, 0x1b];
/// `cmpb $SIZE, 0(,%r11,8)`, to be relocated, and without its size.
pub const COMPARE_RUN: &[u8] = &[0x42, 0x80, 0x3c, 0xdd, 0, 0, 0, 0];
/// `lea 8(%rsp), %rsp`
pub const DROP: &[u8] = &[0x48, 0x8d, 0x64, 0x24, 0x08];
/// `movzwl %dx, %r11d`
pub const PORT_IN_DX: &[u8] = &[0x44, 0x0f, 0xb7, 0xda];

/// The placeholder of each kind of tag.
pub const TAGS: [u8; 2] = [0xfe, 0xfd];
pub const OWN: usize = 0;
pub const GROUP: usize = 1;

/// The part of a sequence between its saves and its restores.
pub enum Form {
    /// `lea; shr; add; cmp; jne`
    Compare(Address),
    /// `lea; shr; add`, then this many stores.
    Tag(Address, usize),
    /// So many instructions around a call.
    Call(Access, usize),
}

pub fn form(code: &Code, index: usize) -> Option<Form> {
    let insn = &code.insns[index];
    if let Some((Helper::Rep, size)) = helper(code, index) {
        return Some(Form::Call(Access::Rep(size), 1));
    }
    if let Some((Helper::Port, size)) = helper(code, index + 1) {
        let port = match code.bytes(index) {
            PORT_IN_DX => None,
            [0x41, 0xbb, ..] if insn.immediate.is_none() => Some(insn.raw.immediate32()),
            _ => return None,
        };
        return Some(Form::Call(Access::Port(port, size), 2));
    }
    if insn.raw.code() == Op::Push_r64
        && let Some((kind @ (Helper::Bit | Helper::LoadBit), size)) = helper(code, index + 2)
    {
        let address = lea(code, index + 1)?.before_pushing(8);
        let offset = insn.raw.op0_register();
        let is_whole = code.bytes(index + 3) == DROP && offset != Register::RSP;
        let access = match kind {
            Helper::Bit => Access::Bit(address, offset, size),
            _ => Access::Load(address, Reach::Bit(offset), size),
        };
        return is_whole.then_some(Form::Call(access, 4));
    }
    let address = lea(code, index)?;
    if let Some((kind, size)) = helper(code, index + 1) {
        let access = match kind {
            Helper::Store => Access::Store(address, size),
            Helper::PerCpu => Access::PerCpu(address, size),
            Helper::Load => Access::Load(address, Reach::Element, size),
            Helper::LoadPerCpu => Access::Load(address, Reach::PerCpu, size),
            Helper::LoadRep => Access::Load(address, Reach::Rep, size),
            _ => return None,
        };
        return Some(Form::Call(access, 2));
    }
    let finds_shadow = code.bytes(index + 1) == SHIFT
        && code.bytes(index + 2) == ADD_SHADOW
        && code.insns[index + 2].displacement?.is(Base::Shadow);
    let stores = (index + 3..).take_while(|&store| mark(code, store).is_some());
    finds_shadow.then(|| match stores.count() {
        0 => Form::Compare(address),
        count => Form::Tag(address, count),
    })
}

/// `lea ADDRESS, %r11`
pub fn lea(code: &Code, index: usize) -> Option<Address> {
    let insn = code.insns.get(index)?;
    let is_lea = insn.raw.code() == Op::Lea_r64_m && insn.raw.op0_register() == Register::R11;
    is_lea.then(|| Address::of(insn))?
}

pub fn helper(code: &Code, index: usize) -> Option<(Helper, u8)> {
    let insn = code.insns.get(index)?;
    match insn.branch?.base {
        base @ Base::Helper(helper, size) if insn.branches(Mnemonic::Call, base) => {
            Some((helper, size))
        }
        _ => None,
    }
}

/// The width of `cmp $TAG, (%r11)`.
pub fn compare(code: &Code, index: usize, kind: usize) -> Option<u8> {
    let (tag, width) = match code.bytes(index) {
        [0x41, 0x80, 0x3b, tag @ ..] => (tag, 1),
        [0x66, 0x41, 0x81, 0x3b, tag @ ..] => (tag, 2),
        [0x41, 0x81, 0x3b, tag @ ..] => (tag, 4),
        _ => return None,
    };
    tag.iter().all(|&byte| byte == TAGS[kind]).then_some(width)
}

/// `mov $TAG, N(%r11)` or `mov $0, N(%r11)`, as a mark relative to what `%r11` shadows.
pub fn mark(code: &Code, index: usize) -> Option<Mark> {
    let bytes = code.bytes(index);
    let width = match bytes {
        [0x41, 0xc6, ..] => 1,
        [0x66, 0x41, 0xc7, ..] => 2,
        [0x41, 0xc7, ..] => 4,
        _ => return None,
    };
    let insn = &code.insns[index];
    let granule = Address::of(insn)?.past(Address::at(Register::R11))?;
    let is_all = |value| bytes[bytes.len() - width..].iter().all(|&b| b == value);
    let tagged = is_all(TAGS[OWN]);
    (tagged || (is_all(0) && insn.immediate.is_none())).then_some(Mark {
        offset: granule * 8,
        size: width as i64 * 8,
        tagged,
    })
}
