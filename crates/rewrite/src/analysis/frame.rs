//! The shape of the stack frame at one instruction, and how an instruction changes it.
//!
//! A position is an offset from the return address, so a frame's own are negative:
//!
//! ```text
//!   8..        stack arguments
//!   0..8       return address
//!   floor..0   saved registers, which no store may reach
//!   sp..floor  locals and outgoing arguments
//! ```
//!
//! Realigning `%rsp` moves it by an unknown amount. That is recorded as a move by
//! [`GAP`], more than any frame holds, so that positions on either side stay
//! exact and an offset that crosses from one side to the other reaches neither.

use iced_x86::{Code, Mnemonic, OpKind, Register};

use crate::Cause;
use crate::error::spelled;
use crate::input::register_bit;
use crate::program::{Node, Op};

const GAP: i32 = 1 << 20;
/// Less than a page, so that a frame cannot step over the stack's guard page.
/// Leaves room for the three words that a check may push.
const MAX_DEPTH: i32 = 4095 - 24;
/// Room for each of the next.
const SAVE_AREA: i32 = 48;
const CALLEE_SAVED: [Register; 6] = [
    Register::RBP,
    Register::RBX,
    Register::R12,
    Register::R13,
    Register::R14,
    Register::R15,
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub sp: i32,
    pub floor: i32,
    /// Where `%rbp` points, while it is the frame pointer.
    pub fp: Option<i32>,
    /// Where each of `CALLEE_SAVED` was saved, or 0.
    saves: [i32; 6],
    /// The position that each of them points to, where known, or 0. A compiler
    /// may drop a call's arguments by moving such a pointer to `%rsp`.
    pointers: [i32; 6],
    /// The saved registers that have been loaded back, though their slots remain.
    reloaded: u16,
    realigned: Option<Realigned>,
    /// The register that points to the stack arguments. A function that realigns
    /// before it sets up `%rbp` finds its way back by this pointer.
    pub argument_register: Option<Register>,
    /// Where that pointer was pushed.
    pub argument_slot: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Realigned {
    /// `sp` just before.
    from: i32,
    /// The most that `%rsp` can have moved.
    slack: i32,
}

impl Frame {
    /// Where the caller's `%rbp` is.
    pub fn saved_rbp(&self) -> Option<i32> {
        Some(self.saves[0]).filter(|&slot| slot != 0)
    }

    /// The most that `%rsp` can lie below the return address.
    pub fn depth(&self) -> i32 {
        self.realigned.map_or(0, |realigned| realigned.slack - GAP) - self.sp
    }

    /// Whether a position lies at a known distance from the return address.
    pub fn is_exact(position: i32) -> bool {
        position > -GAP
    }

    /// Whether these bytes are certain to lie between `sp` and the end of the return address.
    pub fn contains(&self, position: i64, size: u8) -> bool {
        let end = position + i64::from(size);
        let meets_gap =
            |Realigned { from, .. }| end > (from - GAP).into() && position < from.into();
        position >= self.sp.into() && end <= 8 && !self.realigned.is_some_and(meets_gap)
    }

    /// The position that a register points to.
    pub fn position_in(&self, register: Register) -> Option<i32> {
        match register {
            Register::RSP => Some(self.sp),
            Register::RBP => self.fp,
            _ => None,
        }
    }

    /// The position of a node's memory operand, if that is constant.
    pub fn position_of(&self, node: &Node) -> Option<i64> {
        let base = self.position_in(node.insn.memory_base())?;
        Some(i64::from(base) + constant_displacement(node)?)
    }

    /// The position to which a node saves a register with `mov`, as older compilers do once
    /// they have allocated the whole frame.
    pub fn save_by_move(&self, node: &Node) -> Option<i32> {
        let is_store =
            node.insn.code() == Code::Mov_rm64_r64 && node.insn.op0_kind() == OpKind::Memory;
        let index = saved_index(node.insn.op1_register()).filter(|_| is_store)?;
        let slot = i32::try_from(self.position_of(node)?).ok()?;
        let is_free = self.saves[index] == 0 && !self.saves.contains(&slot);
        (is_free && slot % 8 == 0 && (self.sp.max(-SAVE_AREA)..0).contains(&slot)).then_some(slot)
    }

    /// What is true both here and in `other`, if the two have one shape.
    pub fn meet(&self, other: &Frame) -> Option<Frame> {
        let weaken = |frame: &Frame| Frame {
            reloaded: self.reloaded & other.reloaded,
            pointers: std::array::from_fn(|index| match self.pointers[index] {
                same if same == other.pointers[index] => same,
                _ => 0,
            }),
            argument_register: (self.argument_register)
                .filter(|_| self.argument_register == other.argument_register),
            ..*frame
        };
        Some(weaken(self)).filter(|met| *met == weaken(other))
    }

    /// The frame after `node`.
    pub fn step(mut self, node: &Node) -> Result<Frame, Cause> {
        let insn = &node.insn;
        if node.op != Op::Plain {
            if matches!(node.op, Op::Call(_)) && self.argument_register == Some(Register::R10) {
                self.argument_register = None;
            }
            return Ok(self);
        }
        let written = node.effects.writes;
        if written & register_bit(Register::RSP) != 0 {
            self.move_stack(node)?;
            return Ok(self);
        }
        if let (Some(slot), Some(index)) =
            (self.save_by_move(node), saved_index(insn.op1_register()))
        {
            (self.saves[index], self.floor) = (slot, self.floor.min(slot));
        }
        let (before, dest) = (self, insn.op0_register());
        self.overwrite(written)?;
        if let Some(index) = saved_index(dest)
            && let Some(position) = before.computed_position(node)
        {
            self.pointers[index] = i32::try_from(position).unwrap_or(0);
        }
        match (insn.code(), before.position_of(node)) {
            (Code::Mov_r64_rm64, Some(from)) => self.load(dest, from),
            (Code::Lea_r64_m, Some(8))
                if matches!(dest, Register::R10 | Register::R13) && self.sp == self.floor =>
            {
                self.argument_register = Some(dest);
            }
            _ if copied_register(node) == Some(Register::RSP)
                && dest == Register::RBP
                && self.saved_rbp() == Some(self.sp) =>
            {
                self.fp = Some(self.sp);
            }
            _ => {}
        }
        Ok(self)
    }

    fn move_stack(&mut self, node: &Node) -> Result<(), Cause> {
        let insn = &node.insn;
        let unknown = || Cause::UnknownStack(spelled(insn.mnemonic()));
        let sp = i64::from(self.sp);
        let constant = (insn.try_immediate(1).ok())
            .filter(|_| node.fields.is_empty())
            .map(|value| value as i64);
        let to = match (insn.mnemonic(), insn.op0_register(), constant) {
            (Mnemonic::Push | Mnemonic::Pushfq, ..) if insn.stack_pointer_increment() == -8 => {
                return self.push(node);
            }
            (Mnemonic::Pop, dest, _) if dest.is_gpr64() && dest != Register::RSP => {
                return self.pop(dest);
            }
            (Mnemonic::Leave, ..) if insn.code() == Code::Leaveq => {
                self.set_sp(self.fp.ok_or_else(unknown)?.into(), node)?;
                return self.pop(Register::RBP);
            }
            (Mnemonic::And, Register::RSP, Some(mask)) => {
                self.realign(mask).ok_or_else(unknown)?;
                Some(self.sp.into())
            }
            (Mnemonic::Add, Register::RSP, Some(bytes)) => Some(sp + bytes),
            (Mnemonic::Sub, Register::RSP, Some(bytes)) => Some(sp - bytes),
            (Mnemonic::Mov, Register::RSP, _) => self.computed_position(node),
            (Mnemonic::Lea, Register::RSP, _) => {
                (self.computed_position(node)).or_else(|| self.position_by_arguments(node))
            }
            _ => None,
        };
        self.set_sp(to.ok_or_else(unknown)?, node)
    }

    /// The position that a `mov` or `lea` puts in its destination.
    fn computed_position(&self, node: &Node) -> Option<i64> {
        let (source, offset) = match node.insn.code() {
            Code::Lea_r64_m => (node.insn.memory_base(), constant_displacement(node)?),
            _ => (copied_register(node)?, 0),
        };
        let pointer =
            || Some(self.pointers[saved_index(source)?]).filter(|&position| position != 0);
        Some(i64::from(self.position_in(source).or_else(pointer)?) + offset)
    }

    /// As `position_of`, for an operand based on the argument pointer.
    fn position_by_arguments(&self, node: &Node) -> Option<i64> {
        let is_based = Some(node.insn.memory_base()) == self.argument_register;
        Some(8 + constant_displacement(node).filter(|_| is_based)?)
    }

    fn realign(&mut self, mask: i64) -> Option<()> {
        let alignment = u16::try_from(mask.checked_neg()?).ok()?;
        let has_way_back = self.fp.is_some() || self.argument_register.is_some();
        let is_first = self.realigned.is_none() && self.sp == self.floor;
        (alignment.is_power_of_two() && has_way_back && is_first).then(|| {
            self.realigned = Some(Realigned {
                from: self.sp,
                slack: (i32::from(alignment) - 8).max(0),
            });
            self.sp -= GAP;
            self.floor = self.sp;
        })
    }

    fn push(&mut self, node: &Node) -> Result<(), Cause> {
        let source = node.insn.op0_register();
        let unsaved = saved_index(source).filter(|&index| self.saves[index] == 0);
        // GCC saves the argument pointer's register even when it then needs no realignment.
        let skips_one = self.sp == self.floor - 8 && self.fp.is_some() && unsaved.is_some();
        let continues_saves = self.sp == self.floor || skips_one;
        self.set_sp(i64::from(self.sp) - 8, node)?;
        if !continues_saves {
            return Ok(());
        }
        if let Some(index) = unsaved {
            self.saves[index] = self.sp;
        } else if self.realigned.is_some() && Some(source) == self.argument_register {
            self.argument_slot = Some(self.sp);
        } else if self.position_by_arguments(node) != Some(0) {
            // Not even the copy of the return address that heads a realigned frame.
            return Ok(());
        }
        self.floor = self.sp;
        Ok(())
    }

    fn pop(&mut self, dest: Register) -> Result<(), Cause> {
        self.overwrite(register_bit(dest))?;
        self.load(dest, self.sp.into());
        let is_at_top = self.sp == self.realigned.map_or(0, |aligned| aligned.from - GAP);
        if is_at_top {
            return Err(Cause::UnknownStack(spelled(Mnemonic::Pop)));
        }
        self.release(self.sp + 8)
    }

    fn set_sp(&mut self, to: i64, node: &Node) -> Result<(), Cause> {
        let unknown = || Cause::UnknownStack(spelled(node.insn.mnemonic()));
        let mut depth = -to;
        if let Some(Realigned { from, slack }) = self.realigned {
            let is_relative = node.insn.mnemonic() == Mnemonic::Add
                || node.insn.mnemonic() == Mnemonic::Sub
                || node.insn.memory_base() == Register::RSP;
            if to <= (from - GAP).into() {
                depth += i64::from(slack - GAP);
            } else if to >= from.into() && !is_relative {
                self.realigned = None;
                self.pointers = [0; 6];
            } else {
                return Err(unknown());
            }
        }
        if to > 0 || to % 8 != 0 {
            return Err(unknown());
        }
        if depth > MAX_DEPTH.into() {
            return Err(Cause::FrameTooLarge);
        }
        self.release(to as i32)
    }

    /// Moves `sp`, and forgets whatever then lies below it.
    fn release(&mut self, sp: i32) -> Result<(), Cause> {
        self.sp = sp;
        self.floor = self.floor.max(sp);
        self.argument_slot = self.argument_slot.filter(|&slot| slot >= sp);
        for (slot, register) in self.saves.iter_mut().zip(CALLEE_SAVED) {
            if *slot < sp {
                if self.reloaded & register_bit(register) == 0 {
                    return Err(Cause::ClobberedRegister(spelled(register)));
                }
                self.reloaded &= !register_bit(register);
                *slot = 0;
            }
        }
        Ok(())
    }

    fn overwrite(&mut self, registers: u16) -> Result<(), Cause> {
        let is_hit = |register| registers & register_bit(register) != 0;
        for (index, register) in CALLEE_SAVED.into_iter().enumerate() {
            if is_hit(register) {
                if self.saves[index] == 0 {
                    return Err(Cause::ClobberedRegister(spelled(register)));
                }
                self.pointers[index] = 0;
            }
        }
        self.reloaded &= !registers;
        self.fp = self.fp.filter(|_| !is_hit(Register::RBP));
        self.argument_register = self.argument_register.filter(|&register| !is_hit(register));
        Ok(())
    }

    fn load(&mut self, dest: Register, from: i64) {
        if saved_index(dest).is_some_and(|index| i64::from(self.saves[index]) == from) {
            self.reloaded |= register_bit(dest);
        } else if self.argument_slot.map(i64::from) == Some(from)
            && matches!(dest, Register::R10 | Register::R13)
        {
            self.argument_register = Some(dest);
        }
    }
}

fn saved_index(register: Register) -> Option<usize> {
    CALLEE_SAVED.iter().position(|&saved| saved == register)
}

/// The displacement of a memory operand that has nothing else but a base.
fn constant_displacement(node: &Node) -> Option<i64> {
    let insn = &node.insn;
    (insn.memory_index() == Register::None
        && !matches!(insn.segment_prefix(), Register::FS | Register::GS)
        && node.displacement().is_none())
    .then_some(insn.memory_displacement64() as i64)
}

/// The source of a `mov` from a register.
fn copied_register(node: &Node) -> Option<Register> {
    let insn = &node.insn;
    (insn.mnemonic() == Mnemonic::Mov && insn.op1_kind() == OpKind::Register)
        .then(|| insn.op1_register())
}
