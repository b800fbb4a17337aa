//! What is known of the registers and the stack at one instruction.

use std::collections::BTreeMap;

use iced_x86::Register::{self, GS};
use iced_x86::{Instruction, OpKind};

use crate::value::Value;

#[derive(Clone, PartialEq, Eq)]
pub struct State {
    pub registers: [Value; 16],
    /// By distance from the stack pointer at the start. The others are unknown.
    pub slots: BTreeMap<i64, Value>,
}

impl State {
    pub fn get(&self, register: Register) -> Value {
        match register {
            Register::None => Value::constant(0),
            _ if register.is_gpr() => self.registers[register.full_register().number()],
            _ => Value::UNKNOWN,
        }
    }

    pub fn set(&mut self, register: Register, value: Value) {
        if register.is_gpr() {
            self.registers[register.full_register().number()] = value;
        }
    }

    pub fn address(&self, insn: &Instruction) -> Value {
        let displacement = Value::constant(insn.memory_displacement64() as i64);
        let index = match insn.memory_index_scale() {
            1 => self.get(insn.memory_index()),
            _ => Value::SCALAR,
        };
        match insn.segment_prefix() {
            GS => Value::UNKNOWN,
            _ => self.get(insn.memory_base()).plus(index).plus(displacement),
        }
    }

    pub fn load(&self, address: Value, size: usize) -> Value {
        match address.slot().and_then(|slot| self.slots.get(&slot)) {
            Some(&value) => value,
            None if size < 8 => Value::SCALAR,
            None => address.contents(),
        }
    }

    pub fn operand(&self, insn: &Instruction, number: u32) -> Value {
        match insn.op_kind(number) {
            OpKind::Register => self.get(insn.op_register(number)),
            OpKind::Memory => self.load(self.address(insn), insn.memory_size().size()),
            _ => (insn.try_immediate(number)).map_or(Value::UNKNOWN, |n| Value::constant(n as i64)),
        }
    }

    pub fn merge(&mut self, other: &State) {
        for (mine, theirs) in self.registers.iter_mut().zip(other.registers) {
            *mine = mine.or(theirs);
        }
        for (&slot, &theirs) in &other.slots {
            let mine = self.slots.entry(slot).or_insert(theirs);
            *mine = mine.or(theirs);
        }
    }
}
