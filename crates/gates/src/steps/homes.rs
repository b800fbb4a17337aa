//! Decides where each of a procedure's values is kept.

use iced_x86::Register::{self, *};
use ringfence_policy::ir::{Op, Operand, Procedure};
use rustc_hash::FxHashMap;

use super::ARGUMENTS;
use super::simplify::{defined, destination};

/// For pointers that are often followed. Leaving %rbp alone keeps unwinding simple.
const LASTING: [Register; 5] = [RBX, R12, R13, R14, R15];
/// From here on, saving a register costs less than fetching the pointer each time.
const OFTEN: usize = 4;
const PASSING: [Register; 7] = [RAX, R9, R8, RCX, RDX, RSI, RDI];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Register(Register),
    /// So many bytes below the return address.
    Stack(i64),
}

pub struct Homes {
    homes: FxHashMap<Operand, Home>,
    /// The callee-saved registers among them, each with the slot that its own value is in.
    pub borrowed: Vec<(Register, i64)>,
    /// Of the gate's whole frame.
    pub size: i64,
    /// The arguments are in their registers up to this step of `before`.
    pub arguments_last: usize,
}

/// The steps of all three parts in one row. `None` is the crossing, or the end of `after`.
struct Flow<'a> {
    steps: Vec<Option<&'a Op>>,
    previous: Vec<Vec<usize>>,
}

/// When a value is needed.
struct Life {
    first: usize,
    last: usize,
    crosses_call: bool,
}

impl<'a> Flow<'a> {
    fn new(procedure: &'a Procedure) -> Self {
        let part = |ops: &'a [Op]| ops.iter().map(Some).chain([Option::None]);
        let parts = [&procedure.before, &procedure.after, &procedure.failure];
        let steps: Vec<_> = parts.into_iter().flat_map(|ops| part(ops)).collect();
        let mut labels = FxHashMap::default();
        for (at, op) in steps.iter().enumerate() {
            if let Some(Op::Label(label)) = op {
                labels.insert(*label, at);
            }
        }
        let mut previous = vec![Vec::new(); steps.len() + 1];
        for (at, op) in steps.iter().enumerate() {
            let crossing = at == procedure.before.len();
            if op.map_or(crossing, |op| !matches!(op, Op::Jump(_) | Op::Return(_))) {
                previous[at + 1].push(at);
            }
            if let Some(to) = op.and_then(destination) {
                previous[labels[&to]].push(at);
            }
        }
        Flow { steps, previous }
    }

    fn calls(&self, at: usize) -> bool {
        matches!(self.steps[at], Option::None | Some(Op::Call(..)))
    }

    /// Walks back from a value's uses to the steps that set it.
    fn life(&self, uses: &[usize], sets: &[usize]) -> Life {
        let ends = || uses.iter().chain(sets).copied();
        let mut life = Life {
            first: ends().min().unwrap_or(0),
            last: ends().max().unwrap_or(0),
            crosses_call: false,
        };
        let mut seen = rustc_hash::FxHashSet::default();
        let mut pending = uses.to_vec();
        while let Some(at) = pending.pop() {
            for &from in &self.previous[at] {
                life.last = life.last.max(from + usize::from(from >= at));
                if !sets.contains(&from) && seen.insert(from) {
                    life.first = life.first.min(from);
                    life.crosses_call |= self.calls(from);
                    pending.push(from);
                }
            }
        }
        life
    }

    /// The last step that no call can have run before.
    fn first_call(&self) -> usize {
        let call = (0..).find(|&at| self.calls(at)).unwrap_or(0);
        let looped = (0..call).find(|&at| self.previous[at].iter().any(|&from| from > call));
        looped.unwrap_or(call)
    }
}

#[derive(Default)]
struct Value {
    uses: Vec<usize>,
    sets: Vec<usize>,
    followed: usize,
    wish: Option<Register>,
    /// It is best computed in the register of this.
    source: Option<Operand>,
}

/// Every value that is read from its home, in order of appearance.
fn values(procedure: &Procedure, flow: &Flow, arguments_last: usize) -> Vec<(Operand, Value)> {
    let (mut index, mut values) = (FxHashMap::default(), Vec::<(Operand, Value)>::new());
    let mut note = |operand: &Operand, change: &dyn Fn(&mut Value)| {
        let number = *index.entry(operand.clone()).or_insert(values.len());
        if number == values.len() {
            values.push((operand.clone(), Value::default()));
        }
        change(&mut values[number].1);
    };
    let crossing = procedure.before.len();
    if arguments_last < crossing && !procedure.hook {
        for word in 0..procedure.words.min(6) {
            note(&Operand::Argument(word), &|value| value.uses.push(crossing));
        }
    }
    for (at, &op) in flow.steps.iter().enumerate() {
        if at == crossing && !procedure.after.is_empty() {
            note(&Operand::Result, &|value| {
                value.sets.push(at);
                value.uses.push(at + procedure.after.len() + 1);
                value.wish = Some(RAX);
            });
        }
        let Some(op) = op else { continue };
        for (place, operand) in op.operands().into_iter().enumerate() {
            match *operand {
                Operand::Argument(0..6) if at <= arguments_last => {}
                Operand::Argument(_) | Operand::Variable(_) | Operand::Result => {
                    note(operand, &|value| {
                        value.uses.push(at);
                        match op {
                            Op::Load { .. } | Op::Held(..) => value.followed += 1,
                            Op::Call(..) => value.wish = Some(ARGUMENTS[place]),
                            _ => {}
                        }
                    });
                }
                _ => {}
            }
        }
        if let Some(to) = defined(op) {
            note(&Operand::Variable(to), &|value| {
                value.sets.push(at);
                match op {
                    Op::Call(..) => value.wish = value.wish.or(Some(RAX)),
                    _ => value.source = op.operands().first().copied().cloned(),
                }
            });
        }
    }
    values.retain(|(_, value)| !value.uses.is_empty());
    values
}

impl Homes {
    /// Lays out the stack below its first `taken` bytes.
    pub fn new(procedure: &Procedure, taken: i64) -> Self {
        let flow = Flow::new(procedure);
        let failure = procedure.before.len() + procedure.after.len() + 2;
        let mut homes = Homes {
            homes: FxHashMap::default(),
            borrowed: Vec::new(),
            size: taken,
            arguments_last: flow.first_call(),
        };
        // The step from which each register may be set again.
        let mut free = PASSING.map(|register| (register, 0));
        for (register, from) in &mut free {
            if ARGUMENTS[..procedure.words.min(6) as usize].contains(register) {
                *from = homes.arguments_last;
            }
        }
        let mut values: Vec<_> = (values(procedure, &flow, homes.arguments_last).into_iter())
            .map(|(operand, value)| (flow.life(&value.uses, &value.sets), operand, value))
            .collect();
        values.sort_by_key(|(life, ..)| life.first);
        for (life, operand, value) in values {
            let passing = !life.crosses_call && !value.sets.is_empty();
            let available = free.iter_mut().filter(|(_, from)| *from <= life.first);
            let source = value.source.and_then(|source| homes.of(&source));
            let chosen = available.min_by_key(|&&mut (register, _)| {
                (
                    Some(register) != value.wish,
                    Some(Home::Register(register)) != source,
                )
            });
            // Unwinding brings back the stack, and no registers.
            let lasting = value.followed >= OFTEN && life.last < failure;
            let home = match (chosen, LASTING.get(homes.borrowed.len())) {
                (Some((register, from)), _) if passing => {
                    *from = life.last;
                    Home::Register(*register)
                }
                (_, Some(&register)) if lasting && !matches!(operand, Operand::Variable(_)) => {
                    let slot = homes.slot();
                    homes.borrowed.push((register, slot));
                    Home::Register(register)
                }
                _ => Home::Stack(homes.slot()),
            };
            homes.homes.insert(operand, home);
        }
        homes
    }

    fn slot(&mut self) -> i64 {
        self.size += 8;
        self.size
    }

    /// `None` for a value that is never read from one.
    pub fn of(&self, operand: &Operand) -> Option<Home> {
        self.homes.get(operand).copied()
    }
}
