//! Follows the arguments through one function.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::Register::{self, *};
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};
use ringfence_kmod::effects::{Counter, Use};
use rustc_hash::FxHashMap;

use crate::Summary;
use crate::body::{Body, Callee};
use crate::state::State;
use crate::value::{FRESH, Value, members};

const ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];
/// How far a struct on the stack is taken to reach, when its address is passed on.
const STRUCT_SIZE: i64 = 96;
/// Where arguments on the stack end, at most.
const MAX_STACKED: i64 = 128;
/// How often a label is visited before the search gives up on it.
const MAX_VISITS: u32 = 32;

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

        for origin in members(value.direct).filter(|_| how.is_written()) {
            add_write(&mut self.found.uses[origin], value.distance, how, count);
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

    fn note_read(&mut self, address: Value) {
        if let Some(slot @ 8..MAX_STACKED) = address.slot() {
            self.found.stacked = self.found.stacked.max((slot / 8) as u8);
        }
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
            Callee::Unknown => Value::UNKNOWN,
            Callee::Direct(address) => {
                let summary = self.summaries.get(&address)?;
                for (&argument, how) in arguments.iter().zip(summary.uses) {
                    let count = how
                        .counter
                        .map(|counter| arguments[usize::from(counter.argument)]);
                    self.apply(state, argument, how, count.unwrap_or(Value::UNKNOWN));
                }
                // A tail call leaves the return address on the stack.
                let first = 8 * i64::from(insn.mnemonic() != Mnemonic::Call);
                for word in 0..i64::from(summary.stacked) {
                    let place = state.get(RSP).plus(Value::constant(first + 8 * word));
                    self.note_read(place);
                    self.only(state, state.load(place, 8), Use::UNKNOWN);
                }
                return summary
                    .result
                    .map(|result| returned(result, summary, arguments));
            }
        };
        self.only(state, function, Use::of(Use::CALLED));
        // A jump with no thunk may stay in the function, where all that it knows is still of use.
        let known = state.registers.iter().chain(state.slots.values());
        let known = known.filter(|_| insn.flow_control() == FlowControl::IndirectBranch);
        for &other in arguments
            .iter()
            .chain(known)
            .filter(|other| !other.is(function))
        {
            self.only(state, other, Use::UNKNOWN);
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
        if insn.mnemonic() != Lea && insn.memory_size().size() == 8 {
            self.note_read(state.address(insn));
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
            And | Or | Inc | Dec | Sub | Shl | Shr | Sar => first.mixed(Value::SCALAR),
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
                let counter = Some(Counter {
                    unit: insn.memory_size().size() as u32,
                    ..Counter::default()
                });
                let count = match insn.has_rep_prefix() {
                    true => state.get(RCX),
                    false => Value::constant(1),
                };
                let how = Use {
                    counter,
                    ..Use::of(0)
                };
                self.apply(state, state.get(RDI), how, count);
            }
            _ => {}
        }
        for register in written.into_iter().filter(|&register| register != RSP) {
            state.set(register, Value::UNKNOWN);
        }
        match insn.mnemonic() {
            Xchg | Xadd => state.set(insn.op1_register(), first),
            Cmpxchg => state.set(RAX, first),
            _ => {}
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

/// Adds to an origin's use what `how` writes, from this distance and with this count.
fn add_write(mine: &mut Use, distance: Option<i64>, how: Use, count: Value) {
    let argument = (0..6).find(|&one| count.direct == 1 << one && !count.on_stack);
    let mut reach = i64::from(how.extent);
    if let Some(Counter { unit, start, .. }) = how.counter {
        let end = |count: i64| {
            count
                .saturating_mul(unit.into())
                .saturating_add(start.into())
        };
        if count.instead > 0 && count.distance.is_some() {
            reach = reach.max(end(count.instead.into()));
        }
        match (count.distance, argument) {
            (Some(fixed), _) if count.is_number() => reach = reach.max(end(fixed)),
            (Some(more), Some(argument))
                if mine.counter.is_none_or(|old| old.argument == argument) =>
            {
                let old = mine.counter.unwrap_or_default();
                let start = clamp(end(more).saturating_add(distance.unwrap_or(0)));
                mine.counter = Some(Counter {
                    argument,
                    unit: unit.max(old.unit),
                    start: start.max(old.start),
                });
            }
            _ => mine.flags |= Use::INDEXED,
        }
    }
    match distance {
        Option::None => mine.flags |= Use::INDEXED,
        Some(..0) => mine.flags |= Use::BELOW,
        Some(_) => {}
    }
    if let Some(distance) = distance.filter(|_| reach > 0) {
        mine.extent = mine.extent.max(clamp(distance.saturating_add(reach)));
    }
}

fn clamp(bytes: i64) -> u32 {
    bytes.clamp(0, u32::MAX.into()) as u32
}
