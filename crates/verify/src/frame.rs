//! What is known of the registers and the stack at one instruction.
//!
//! Offsets count from the function's return address, so locals are negative.
//! Realigning the stack opens a gap of unknown size. Offsets below it count as
//! if it were empty, and a pointer is good only on its own side of it.
//!
//! A saved register can be trusted when it is read back, because nothing else
//! writes its slot: unchecked stores are kept off it here, and checked stores
//! need a tag, which is kept off it too.

use iced_x86::{Code as Op, Mnemonic, OpKind, Register};

use crate::Rule;
use crate::access::Address;
use crate::checks::Mark;
use crate::code::{Insn, Registers};

/// A frame is smaller than the guard page under the stack, so cannot step over it.
const MAX_FRAME: i32 = 4096;
const SAVE_AREA: i32 = 8 * CALLEE_SAVED.len() as i32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Value {
    Unknown,
    /// What the caller had in this register.
    Callers(Register),
    Stack(Pointer),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pointer {
    offset: i32,
    below_gap: bool,
}

impl Value {
    /// The stack pointer before the call.
    pub const CALLERS_STACK: Value = Value::Stack(Pointer {
        offset: 8,
        below_gap: false,
    });

    pub fn plus(self, bytes: i64) -> Value {
        let Value::Stack(pointer) = self else {
            return Value::Unknown;
        };
        // Far from overflow, and from any frame.
        match i16::try_from(bytes.saturating_add(pointer.offset.into())) {
            Ok(offset) => Value::Stack(Pointer {
                offset: offset.into(),
                ..pointer
            }),
            Err(_) => Value::Unknown,
        }
    }
}

const CALLEE_SAVED: [Register; 6] = {
    use Register::*;
    [RBX, RBP, R12, R13, R14, R15]
};

/// What a function may need to read back from its frame.
fn savable() -> impl Iterator<Item = Value> {
    (CALLEE_SAVED.map(Value::Callers).into_iter()).chain([Value::CALLERS_STACK])
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Gap {
    offset: i32,
    max_size: i32,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Frame {
    /// The first instruction of the function whose frame this is.
    pub function: usize,
    top: Pointer,
    gap: Option<Gap>,
    /// By register number; `top` stands in for `%rsp`.
    registers: [Value; 16],
    /// The slot of each value in [`savable`].
    saved: [Option<i32>; 7],
    /// Bit `n` is set if the word at offset `-8 * (n + 1)` is tagged.
    tags: [u64; 8],
}

impl Frame {
    pub fn new(function: usize) -> Frame {
        let mut registers = [Value::Unknown; 16];
        for register in CALLEE_SAVED {
            registers[register.number()] = Value::Callers(register);
        }
        Frame {
            function,
            top: Pointer {
                offset: 0,
                below_gap: false,
            },
            gap: None,
            registers,
            saved: [None; 7],
            tags: [0; 8],
        }
    }

    pub fn get(&self, register: Register) -> Value {
        match register {
            Register::RSP => Value::Stack(self.top),
            _ if register.is_gpr64() => self.registers[register.number()],
            _ => Value::Unknown,
        }
    }

    /// The word that `address` points to.
    pub fn load(&self, address: Value) -> Value {
        let slot = self.locate(address, 8);
        let mut saved = savable().zip(self.saved);
        (saved.find(|&(_, saved)| saved.is_some() && saved == slot))
            .map_or(Value::Unknown, |(value, _)| value)
    }

    /// Keeps what holds on both paths, and says whether anything was lost.
    pub fn merge(&mut self, other: &Frame) -> Result<bool, Rule> {
        let shape = |frame: &Frame| (frame.function, frame.top, frame.gap, frame.tags);
        if shape(self) != shape(other) {
            return Err(Rule::FrameMismatch);
        }
        let before = (self.registers, self.saved);
        for (ours, theirs) in self.registers.iter_mut().zip(other.registers) {
            if *ours != theirs {
                *ours = Value::Unknown;
            }
        }
        for (ours, theirs) in self.saved.iter_mut().zip(other.saved) {
            ours.take_if(|ours| Some(*ours) != theirs);
        }
        Ok(before != (self.registers, self.saved))
    }

    /// Whether the function may return, or make a tail call.
    pub fn is_restored(&self) -> bool {
        self.get(Register::RSP).plus(8) == Value::CALLERS_STACK
            && (CALLEE_SAVED.iter()).all(|&register| self.get(register) == Value::Callers(register))
    }

    /// The most that the stack pointer can lie below the return address.
    pub fn depth(&self) -> i32 {
        self.gap.map_or(0, |gap| gap.max_size) - self.top.offset
    }

    /// How many bytes from the stack pointer up a callee may overwrite.
    pub fn room(&self) -> i32 {
        let limit = self.gap.map_or(0, |gap| gap.offset);
        self.saved.into_iter().flatten().fold(limit, i32::min) - self.top.offset
    }

    pub fn forget(&mut self, registers: Registers) {
        for (number, value) in self.registers.iter_mut().enumerate() {
            if registers.0 >> number & 1 != 0 {
                *value = Value::Unknown;
            }
        }
    }

    pub fn after_call(&mut self) {
        let kept = (CALLEE_SAVED.into_iter()).fold(Registers::default(), Registers::with);
        self.forget(Registers(!kept.0));
    }

    /// Applies any instruction but a branch, leaving its explicit store to [`Frame::store`].
    pub fn step(&mut self, insn: &Insn) -> Result<(), Rule> {
        let raw = &insn.raw;
        let (first, second) = (raw.op0_register(), raw.op1_register());
        let to_register = raw.op0_kind() == OpKind::Register && first.is_gpr64();
        let constant = raw
            .try_immediate(1)
            .ok()
            .filter(|_| insn.immediate.is_none());
        let constant = constant.filter(|_| to_register && first == Register::RSP);
        let address = || match raw.memory_segment() {
            Register::GS => Value::Unknown,
            _ => self.evaluate(Address::of(insn)),
        };
        let value = match (raw.mnemonic(), constant.map(|constant| constant as i64)) {
            (Mnemonic::Push | Mnemonic::Pushfq, _) if raw.stack_pointer_increment() == -8 => {
                return self.push(self.get(first));
            }
            (Mnemonic::Pop, _) if to_register => return self.pop(first),
            (Mnemonic::Leave, _) if raw.code() == Op::Leaveq => {
                self.set(Register::RSP, self.get(Register::RBP))?;
                return self.pop(Register::RBP);
            }
            (Mnemonic::And, Some(mask)) => return self.realign(mask),
            (Mnemonic::Add, Some(bytes)) => self.get(first).plus(bytes),
            (Mnemonic::Sub, Some(bytes)) => self.get(first).plus(bytes.wrapping_neg()),
            (Mnemonic::Lea, _) if to_register => address(),
            (Mnemonic::Mov, _) if to_register && raw.op1_kind() == OpKind::Memory => {
                self.load(address())
            }
            (Mnemonic::Mov, _) if to_register => self.get(second),
            (Mnemonic::Mov, _) if raw.code() == Op::Mov_rm64_r64 => {
                self.save(self.get(second), address());
                return Ok(());
            }
            _ if insn.writes.has(Register::RSP) => return Err(Rule::StackPointer),
            _ => {
                self.forget(insn.writes);
                return Ok(());
            }
        };
        self.set(first, value)
    }

    /// Accepts an unchecked store, and returns how far it reaches into the stack arguments.
    pub fn store(&self, address: Address, size: u8) -> Result<i32, Rule> {
        let size = i32::from(size);
        match self.locate(self.evaluate(Some(address)), size) {
            Some(offset) if offset >= 8 => Ok(offset - 8 + size),
            Some(offset) if self.is_local(offset, size) => Ok(0),
            _ => Err(Rule::FrameStore),
        }
    }

    /// Accepts an unchecked load, of anything up to the end of the return address.
    pub fn read(&self, address: Address, size: u8) -> Result<(), Rule> {
        let offset = self.locate(self.evaluate(Some(address)), size.into());
        let is_inside = offset.is_some_and(|offset| offset + i32::from(size) <= 8);
        is_inside.then_some(()).ok_or(Rule::FrameLoad)
    }

    pub fn mark(&mut self, mark: &Mark) -> Result<(), Rule> {
        let size = mark.size as i32;
        let start = (self.locate(self.get(Register::RSP).plus(mark.offset), size))
            .filter(|&start| start % 8 == 0 && self.is_local(start, size))
            .ok_or(Rule::TagPlace)?;
        for offset in (start..start + size).step_by(8) {
            if !mark.tagged && !self.is_tagged(offset) {
                return Err(Rule::TagBalance);
            }
            let (word, bit) = tag_bit(offset);
            self.tags[word] = self.tags[word] & !bit | if mark.tagged { bit } else { 0 };
        }
        Ok(())
    }

    fn is_tagged(&self, offset: i32) -> bool {
        let (word, bit) = tag_bit(offset);
        self.tags[word] & bit != 0
    }

    fn evaluate(&self, address: Option<Address>) -> Value {
        let value = |address: Address| {
            let offset = address.past(Address::at(address.base))?;
            Some(self.get(address.base).plus(offset))
        };
        address.and_then(value).unwrap_or(Value::Unknown)
    }

    /// The offset of `size` bytes, if they are known to lie at or above the stack pointer.
    fn locate(&self, address: Value, size: i32) -> Option<i32> {
        let Value::Stack(Pointer { offset, below_gap }) = address else {
            return None;
        };
        let is_on_its_side = self.gap.is_none_or(|gap| match below_gap {
            true => offset + size <= gap.offset,
            false => offset >= gap.offset,
        });
        (is_on_its_side && offset >= self.top.offset).then_some(offset)
    }

    fn is_local(&self, offset: i32, size: i32) -> bool {
        let mut slots = self.saved.into_iter().flatten();
        offset + size <= 0 && slots.all(|slot| slot + 8 <= offset || offset + size <= slot)
    }

    fn set(&mut self, register: Register, value: Value) -> Result<(), Rule> {
        match (register, value) {
            (Register::RSP, Value::Stack(top)) => return self.move_top(top),
            (Register::RSP, _) => return Err(Rule::StackPointer),
            _ => self.registers[register.number()] = value,
        }
        Ok(())
    }

    fn move_top(&mut self, top: Pointer) -> Result<(), Rule> {
        let (is_on_its_side, slack) = match self.gap {
            Some(gap) if top.below_gap => (top.offset <= gap.offset, gap.max_size),
            Some(gap) => (top.offset >= gap.offset, 0),
            None => (true, 0),
        };
        // The shadow's granules are words, so they line up with a frame of whole words.
        if !is_on_its_side || top.offset > 0 || top.offset % 8 != 0 {
            return Err(Rule::StackPointer);
        }
        if slack - top.offset >= MAX_FRAME {
            return Err(Rule::FrameSize);
        }
        let mut given_up = (self.top.offset..top.offset).step_by(8);
        if given_up.any(|offset| self.is_tagged(offset)) {
            return Err(Rule::TagBalance);
        }
        for slot in &mut self.saved {
            slot.take_if(|slot| *slot < top.offset);
        }
        if !top.below_gap && self.gap.take().is_some() {
            for value in &mut self.registers {
                if matches!(value, Value::Stack(pointer) if pointer.below_gap) {
                    *value = Value::Unknown;
                }
            }
        }
        self.top = top;
        Ok(())
    }

    fn realign(&mut self, mask: i64) -> Result<(), Rule> {
        let alignment = mask.wrapping_neg();
        if self.gap.is_some() || !(8..=2048).contains(&alignment) || alignment.count_ones() != 1 {
            return Err(Rule::StackPointer);
        }
        let offset = self.top.offset;
        let max_size = alignment as i32 - 8;
        self.gap = Some(Gap { offset, max_size });
        let below_gap = true;
        self.move_top(Pointer { offset, below_gap })
    }

    fn push(&mut self, value: Value) -> Result<(), Rule> {
        self.set(Register::RSP, self.get(Register::RSP).plus(-8))?;
        // Above a gap, the caller's stack is pushed only as an argument.
        let is_needed = value != Value::CALLERS_STACK || self.gap.is_some();
        if let Some(index) = savable().position(|savable| savable == value && is_needed) {
            self.saved[index].get_or_insert(self.top.offset);
        }
        Ok(())
    }

    /// A `mov` saves a register only to an untagged word near the return address.
    fn save(&mut self, value: Value, address: Value) {
        let is_fit = |&slot: &i32| {
            slot >= -SAVE_AREA && slot % 8 == 0 && self.is_local(slot, 8) && !self.is_tagged(slot)
        };
        if let Some(slot) = self.locate(address, 8).filter(is_fit)
            && let Some(index) = CALLEE_SAVED
                .iter()
                .position(|&saved| value == Value::Callers(saved))
        {
            self.saved[index].get_or_insert(slot);
        }
    }

    fn pop(&mut self, register: Register) -> Result<(), Rule> {
        let top = self.get(Register::RSP);
        let value = self.load(top);
        self.set(Register::RSP, top.plus(8))?;
        self.set(register, value)
    }
}

fn tag_bit(offset: i32) -> (usize, u64) {
    let index = (-offset / 8 - 1) as usize;
    (index / 64, 1 << (index % 64))
}
