//! What steps mean, and the kernel that they run against.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use ringfence_policy::ir::{Op, Operand, Procedure, Width};

/// The calls that were made, with their arguments, and last the result.
pub type Trace = Vec<(&'static str, Vec<i64>)>;

/// Memory that changes at every call.
pub struct World {
    seed: u64,
    pub trace: Trace,
}

impl World {
    pub fn new(seed: u64) -> Self {
        World {
            seed,
            trace: Vec::new(),
        }
    }

    /// Mostly a kernel address.
    pub fn word(&self, what: impl Hash) -> i64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, what).hash(&mut hasher);
        let random = hasher.finish();
        match random % 32 {
            0 => random as i64 >> 61,
            _ => (random >> 24 | 0xffff_8880 << 32) as i64,
        }
    }

    pub fn call(&mut self, name: &'static str, arguments: Vec<i64>) -> i64 {
        self.seed = self.word(name) as u64 ^ self.seed.rotate_left(7);
        self.trace.push((name, arguments));
        self.word("result")
    }

    pub fn end(mut self, how: &'static str, value: i64) -> Trace {
        self.trace.push((how, vec![value]));
        self.trace
    }

    /// `None` for an address that faults. Reading a user address is never allowed.
    pub fn read(&self, address: i64) -> Option<i64> {
        assert!(address < 0, "a user address was read");
        (-1 << 47..-1 << 24)
            .contains(&address)
            .then(|| self.word(address))
    }
}

pub fn extend(value: i64, width: Width) -> i64 {
    let unused = 64 - 8 * u32::from(width.bytes);
    match width.signed {
        true => value << unused >> unused,
        false => ((value as u64) << unused >> unused) as i64,
    }
}

pub fn run(procedure: &Procedure, mut world: World) -> Trace {
    let arguments: Vec<_> = (0..procedure.words).map(|word| world.word(word)).collect();
    let mut values: HashMap<_, _> = (0..)
        .map(Operand::Argument)
        .zip(arguments.clone())
        .collect();
    for (part, ops) in [&procedure.before, &procedure.after].iter().enumerate() {
        if part == 1 {
            values.insert(Operand::Result, world.call("callee", arguments.clone()));
        }
        let find = |label| ops.iter().position(|op| *op == Op::Label(label)).unwrap();
        let mut next = 0;
        while let Some(op) = ops.get(next) {
            next += 1;
            let read = |operand: &Operand| match operand {
                Operand::Number(number) => *number,
                _ => values[operand],
            };
            let inputs: Vec<_> = op.operands().into_iter().map(read).collect();
            let output = match *op {
                Op::Extend(_, _, width) => extend(inputs[0], width),
                Op::Compute(_, operation, ..) => operation.apply(inputs[0], inputs[1]),
                Op::Load { offset, width, .. } => {
                    let address = inputs[0].wrapping_add(offset.into());
                    match (address < 0).then(|| world.read(address)).flatten() {
                        Some(word) => extend(word, width),
                        None => return world.end("unreadable", 0),
                    }
                }
                Op::Jump(to) => (next = find(to), 0).1,
                Op::Branch(relation, .., to) if relation.holds(inputs[0], inputs[1]) => {
                    (next = find(to), 0).1
                }
                Op::Call(..) => world.call("function", inputs),
                Op::Held(..) => world.call("rf_hold", inputs),
                // As in audit mode, where the call goes on.
                Op::Refuse(..) => (world.trace.push(("refused", inputs)), 0).1,
                Op::Return(_) => return world.end("returned", inputs[0]),
                _ => 0,
            };
            if let Some(to) = super::super::simplify::defined(op) {
                values.insert(Operand::Variable(to), output);
            }
        }
    }
    world.end("returned", values[&Operand::Result])
}
