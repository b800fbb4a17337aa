//! Follows the arguments through one function.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::Register::{self, *};
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};
use ringfence_kmod::effects::Use;
use rustc_hash::FxHashMap;

use crate::Summary;
use crate::body::{Body, Callee};
use crate::value::{FRESH, Value, members};

const ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];
/// How far a struct on the stack is taken to reach, when its address is passed on.
const STRUCT_SIZE: i64 = 96;
/// How often a label is visited before the search gives up on it.
const MAX_VISITS: u32 = 32;

#[derive(Clone, PartialEq, Eq)]
struct State {
    registers: [Value; 16],
    /// By distance from the stack pointer at the start. The others are unknown.
    slots: BTreeMap<i64, Value>,
}

impl State {
    fn get(&self, register: Register) -> Value {
        match register {
            Register::None => Value::constant(0),
            _ if register.is_gpr() => self.registers[register.full_register().number()],
            _ => Value::UNKNOWN,
        }
    }

    fn set(&mut self, register: Register, value: Value) {
        if register.is_gpr() {
            self.registers[register.full_register().number()] = value;
        }
    }

    fn address(&self, insn: &Instruction) -> Value {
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

    fn load(&self, address: Value, size: usize) -> Value {
        match address.slot().and_then(|slot| self.slots.get(&slot)) {
            Some(&value) => value,
            Option::None if size < 8 => Value::SCALAR,
            Option::None => address.contents(),
        }
    }

    fn operand(&self, insn: &Instruction, number: u32) -> Value {
        match insn.op_kind(number) {
            OpKind::Register => self.get(insn.op_register(number)),
            OpKind::Memory => self.load(self.address(insn), insn.memory_size().size()),
            _ => (insn.try_immediate(number)).map_or(Value::UNKNOWN, |n| Value::constant(n as i64)),
        }
    }

    fn merge(&mut self, other: &State) {
        for (mine, theirs) in self.registers.iter_mut().zip(other.registers) {
            *mine = mine.or(theirs);
        }
        for (&slot, &theirs) in &other.slots {
            let mine = self.slots.entry(slot).or_insert(theirs);
            *mine = mine.or(theirs);
        }
    }
}

struct Flow<'a> {
    summaries: &'a FxHashMap<u64, Summary>,
    factory: InstructionInfoFactory,
    found: Summary,
}

pub fn summarise(body: &Body, summaries: &FxHashMap<u64, Summary>) -> Summary {
    let mut first = State {
        registers: [Value::UNKNOWN; 16],
        slots: BTreeMap::new(),
    };
    for (number, register) in ARGUMENTS.into_iter().enumerate() {
        first.set(register, Value::origin(number));
    }
    first.registers[RSP.number()] = Value {
        on_stack: true,
        ..Value::constant(0)
    };
    let mut flow = Flow {
        summaries,
        factory: InstructionInfoFactory::new(),
        found: Summary::default(),
    };
    let mut labels = FxHashMap::from_iter([(body.start, (first, 0))]);
    let mut pending = BTreeSet::from([body.start]);
    while let Some(label) = pending.pop_first() {
        let (mut state, mut at) = (labels[&label].0.clone(), Some(label));
        while let Some(step) = at.and_then(|at| body.steps.get(&at)) {
            let goes_on = match step.callee {
                Some(callee) => flow.branch(&mut state, &step.insn, callee),
                Option::None => flow.execute(&mut state, &step.insn),
            };
            at = step.next[0].filter(|_| goes_on);
            let falls_on_label = at.take_if(|at| body.labels.contains(at));
            for to in falls_on_label.into_iter().chain(step.next[1]) {
                let (known, visits) = labels.entry(to).or_insert_with(|| (state.clone(), 0));
                let before = known.clone();
                known.merge(&state);
                if *visits == 0 || (*known != before && *visits < MAX_VISITS) {
                    *visits += u32::from(pending.insert(to));
                }
            }
        }
    }
    flow.found
}

impl Flow<'_> {
    fn mark(&mut self, origins: u8, flags: u16) {
        members(origins).for_each(|origin| self.found.uses[origin].flags |= flags);
    }

    /// Notes that `how` becomes of a value. `count` is the value of its counter.
    fn apply(&mut self, state: &State, value: Value, how: Use, count: Value) {
        let through = Use::WRITTEN_THROUGH | Use::CALLED_THROUGH | Use::KEPT_THROUGH;
        let lifted = [
            (how.is_written() || how.is(Use::FREED), Use::WRITTEN_THROUGH),
            (how.is(Use::CALLED), Use::CALLED_THROUGH),
            (how.is(Use::KEPT), Use::KEPT_THROUGH),
        ];
        let lifted = lifted.iter().filter(|pair| pair.0).map(|pair| pair.1);
        self.mark(value.loaded, lifted.sum::<u16>() | how.flags & through);
        // Only the start of an allocation is freed, and only a function's is called.
        let whole = Use::FREED | Use::CALLED;
        let is_exact = value.distance.is_some();
        self.mark(value.direct, how.flags & !(whole * u16::from(!is_exact)));

        let fixed = count.distance.filter(|_| count.is_number());
        let counted = how.counter.map_or(Some(0), |_| fixed);
        let counter = members(count.direct).next().map(|origin| origin as u8);
        let counter = counter.filter(|&one| count == Value::origin(one.into()) && one < 6);
        for origin in members(value.direct).filter(|_| how.is_written()) {
            let mine = &mut self.found.uses[origin];
            let reach = i64::from(how.extent).max(counted.unwrap_or(0));
            match value
                .distance
                .map(|distance| distance.saturating_add(reach))
            {
                Some(end @ 1..) => {
                    mine.extent = mine.extent.max(end.try_into().unwrap_or(u32::MAX))
                }
                Some(_) => {}
                Option::None => mine.flags |= Use::INDEXED,
            }
            match counter {
                _ if counted.is_some() => {}
                Some(_) if mine.counter.or(counter) == counter => mine.counter = counter,
                _ => mine.flags |= Use::INDEXED,
            }
        }

        if let (Some(start), true) = (value.slot(), how.is(through | Use::KEPT | Use::LOST)) {
            let flags = match how.is(Use::WRITTEN_THROUGH) {
                true => Use::LOST | Use::INDEXED,
                false => Use::LOST,
            };
            let fields = state.slots.range(start..start.saturating_add(STRUCT_SIZE));
            fields.for_each(|(_, field)| self.mark(field.direct, flags));
        }
    }

    fn only(&mut self, state: &State, value: Value, how: Use) {
        self.apply(state, value, how, Value::UNKNOWN);
    }

    fn store(&mut self, state: &mut State, address: Value, size: usize, value: Value) {
        if let Some(slot) = address.slot() {
            state.slots.insert(slot, value);
            return;
        }
        let extent = size.max(1) as u32;
        self.only(
            state,
            address,
            Use {
                extent,
                ..Use::of(0)
            },
        );
        // A pointer to an object in the object itself, as in an empty list, keeps nothing.
        let mut kept = value;
        kept.direct &= !address.direct;
        if size == 8 {
            self.only(state, kept, Use::of(Use::KEPT));
        }
    }

    /// Gives the callee's result; None if it never returns.
    fn call(&mut self, state: &State, insn: &Instruction, callee: Callee) -> Option<Value> {
        let arguments = ARGUMENTS.map(|register| state.get(register));
        let function = match callee {
            Callee::Return | Callee::Hook => return Some(state.get(RAX)),
            Callee::Register(register) => state.get(register),
            Callee::Memory => state.operand(insn, 0),
            Callee::Direct(address) => {
                let summary = self.summaries.get(&address)?;
                for (&argument, how) in arguments.iter().zip(summary.uses) {
                    let count = how.counter.map(|counter| arguments[usize::from(counter)]);
                    self.apply(state, argument, how, count.unwrap_or(Value::UNKNOWN));
                }
                return summary
                    .result
                    .map(|result| returned(result, summary, arguments));
            }
        };
        self.only(state, function, Use::of(Use::CALLED));
        for argument in arguments.into_iter().filter(|&other| other != function) {
            self.only(state, argument, Use::UNKNOWN);
        }
        Some(Value::UNKNOWN)
    }

    /// Says whether the next instruction may follow.
    fn branch(&mut self, state: &mut State, insn: &Instruction, callee: Callee) -> bool {
        let result = self.call(state, insn, callee);
        if insn.mnemonic() != Mnemonic::Call {
            let known = self.found.result;
            self.found.result = known.into_iter().chain(result).reduce(Value::or);
            return true;
        }
        if callee != Callee::Hook {
            for register in ARGUMENTS.into_iter().chain([R10, R11]) {
                state.set(register, Value::UNKNOWN);
            }
        }
        result.inspect(|&value| state.set(RAX, value)).is_some()
    }

    fn execute(&mut self, state: &mut State, insn: &Instruction) -> bool {
        use Mnemonic::*;
        let operand = |number| match number < insn.op_count() {
            true => state.operand(insn, number),
            false => Value::SCALAR,
        };
        let (first, second, top) = (operand(0), operand(1), state.get(RSP));
        let to_control = insn.op0_register().is_cr() || insn.op0_register().is_dr();
        let privileged = Use::of(Use::PRIVILEGED);
        match insn.mnemonic() {
            Wrmsr => self.only(state, state.get(RCX), privileged),
            Out | Outsb | Outsw | Outsd if insn.op0_register() == DX => {
                self.only(state, first, privileged);
            }
            Mov if to_control => self.only(state, second, privileged),
            _ => {}
        }
        let value = match insn.mnemonic() {
            Push => {
                state.set(RSP, top.plus(Value::constant(-8)));
                self.store(state, state.get(RSP), 8, first);
                return true;
            }
            Pop => state.load(top, 8),
            Mov | Movzx | Movsx | Movsxd | Xchg | Cmpxchg => second,
            Cdqe => return true,
            Lea => state.address(insn),
            Add => first.plus(second),
            Sub | Xor
                if insn.op1_kind() == OpKind::Register
                    && insn.op0_register() == insn.op1_register() =>
            {
                Value::constant(0)
            }
            Sub if second.is_number() => first.plus(Value {
                distance: second.distance.map(i64::wrapping_neg),
                ..second
            }),
            And if insn.op0_register() == RSP => first,
            And | Or | Inc | Dec | Sub => first.mixed(Value::SCALAR),
            _ if insn.condition_code() != iced_x86::ConditionCode::None && insn.op_count() == 2 => {
                first.or(second)
            }
            _ => Value::SCALAR,
        };
        let info = self.factory.info(insn);
        let is_written = |access| {
            !matches!(
                access,
                OpAccess::Read | OpAccess::CondRead | OpAccess::None | OpAccess::NoMemAccess
            )
        };
        let writes_first = is_written(info.op0_access());
        let written = info
            .used_registers()
            .iter()
            .filter(|used| is_written(used.access()));
        let written = Vec::from_iter(written.map(|used| used.register()));
        match insn.op0_kind() {
            OpKind::Memory if writes_first => {
                self.store(state, state.address(insn), insn.memory_size().size(), value);
            }
            OpKind::MemoryESRDI if writes_first => {
                let size = insn.memory_size().size() as i64;
                let count = match (insn.has_rep_prefix(), state.get(RCX)) {
                    (false, _) => Value::constant(size),
                    (true, count) if count.is_number() => Value {
                        distance: count.distance.map(|count| count.saturating_mul(size)),
                        ..count
                    },
                    (true, count) => count,
                };
                let counter = Some(0);
                self.apply(
                    state,
                    state.get(RDI),
                    Use {
                        counter,
                        ..Use::of(0)
                    },
                    count,
                );
            }
            _ => {}
        }
        for register in written.into_iter().filter(|&register| register != RSP) {
            state.set(register, Value::UNKNOWN);
        }
        if insn.stack_pointer_increment() != 0 {
            let moved = Value::constant(insn.stack_pointer_increment().into());
            state.set(RSP, top.plus(moved));
        }
        if writes_first && insn.op0_kind() == OpKind::Register {
            state.set(insn.op0_register(), value);
        }
        true
    }
}

/// A callee's result, in its caller's terms.
fn returned(result: Value, summary: &Summary, arguments: [Value; 6]) -> Value {
    if result.is_number() {
        return result;
    }
    let shift = Value {
        distance: result.distance,
        ..Value::SCALAR
    };
    let is_private = !summary.uses[FRESH].is(Use::KEPT | Use::LOST);
    let direct = members(result.direct).map(|origin| match arguments.get(origin) {
        Some(argument) => argument.plus(shift),
        Option::None if is_private => Value::origin(FRESH).plus(shift),
        Option::None => Value::UNKNOWN,
    });
    let loaded = members(result.loaded).filter_map(|origin| arguments.get(origin));
    let others = Some(Value::UNKNOWN).filter(|_| result.direct & Value::UNKNOWN.direct != 0);
    let all = direct
        .chain(loaded.map(|argument| argument.contents()))
        .chain(others);
    all.reduce(Value::or).unwrap_or(Value::UNKNOWN)
}
