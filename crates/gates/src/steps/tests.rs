//! A gate's machine code does what its steps say, however they are simplified and wherever
//! their values are kept.

mod machine;
mod meaning;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringfence_policy::ir::{Arithmetic, Op, Operand, Procedure, Relation, Width};

/// Turns a row of random numbers into steps with the shape that contracts have.
struct Writer<I> {
    dice: I,
    procedure: Procedure,
    ops: Vec<Op>,
    scope: Vec<Operand>,
    assignable: Vec<u32>,
}

impl<I: Iterator<Item = u8>> Writer<I> {
    fn roll(&mut self, sides: usize) -> usize {
        usize::from(self.dice.next().unwrap_or(0)) % sides
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.roll(choices.len())].clone()
    }

    fn operand(&mut self) -> Operand {
        let numbers = [0, 1, 8, 63, -1, -8, 1 << 40, i64::MIN, 0xffff_ffff];
        let scope = self.scope.clone();
        match self.roll(5) {
            _ if scope.is_empty() => Operand::Number(2),
            0 => Operand::Number(self.pick(&numbers)),
            1 => scope[0].clone(),
            _ => self.pick(&scope),
        }
    }

    fn width(&mut self) -> Width {
        let (bytes, signed) = (self.pick(&[8, 8, 8, 4, 2, 1]), self.roll(2) == 1);
        Width {
            bytes,
            signed: signed && bytes < 8,
        }
    }

    fn variable(&mut self) -> u32 {
        self.procedure.variables += 1;
        self.procedure.variables - 1
    }

    fn label(&mut self) -> u32 {
        self.procedure.labels += 1;
        self.procedure.labels - 1
    }

    fn value(&mut self, to: u32) -> Op {
        use Arithmetic::*;
        let operations = [
            Add, Add, Subtract, Multiply, And, Or, Xor, ShiftLeft, ShiftRight,
        ];
        match self.roll(8) {
            0 => Op::Extend(to, self.operand(), self.width()),
            1..4 => Op::Compute(to, self.pick(&operations), self.operand(), self.operand()),
            4..7 => Op::Load {
                to,
                base: self.operand(),
                offset: self.pick(&[0, 8, 8, 16]),
                width: self.width(),
                trusted: false,
            },
            _ => {
                let arguments = (0..self.roll(7)).map(|_| self.operand()).collect();
                Op::Call(Some(to), "function".into(), arguments)
            }
        }
    }

    fn branch(&mut self, to: u32) {
        let signed = self.roll(2) == 1;
        let relation = self.pick(&[Relation::Equal, Relation::Less { signed }]);
        let relation = self.pick(&[relation, relation.negated()]);
        let branch = Op::Branch(relation, self.operand(), self.operand(), to);
        self.ops.push(branch);
    }

    fn nested(&mut self, depth: u32) {
        let marks = (self.scope.len(), self.assignable.len());
        self.block(depth + 1);
        self.scope.truncate(marks.0);
        self.assignable.truncate(marks.1);
    }

    fn block(&mut self, depth: u32) {
        for _ in 0..self.roll(if depth == 0 { 14 } else { 4 }) {
            let (first, second) = (self.label(), self.label());
            let op = match self.roll(if depth < 3 { 16 } else { 13 }) {
                9 if !self.assignable.is_empty() => {
                    let to = self.pick(&self.assignable.clone());
                    self.value(to)
                }
                10 => Op::Held("rf_hold", 0, self.operand()),
                11 => Op::Refuse("refused".into(), self.operand()),
                12 if depth > 0 => Op::Return(self.operand()),
                13 | 14 => {
                    self.branch(first);
                    self.nested(depth);
                    self.ops.extend([Op::Jump(second), Op::Label(first)]);
                    self.nested(depth);
                    Op::Label(second)
                }
                15 => {
                    let round = self.variable();
                    let (count, number) = (Operand::Variable(round), Operand::Number);
                    let start = Op::Extend(round, number(0), Width::WORD);
                    self.ops.extend([start, Op::Label(first)]);
                    self.scope.push(count.clone());
                    self.branch(second);
                    self.nested(depth);
                    self.ops.extend([
                        Op::Compute(round, Arithmetic::Add, count.clone(), number(1)),
                        Op::Branch(Relation::Different, count, number(3), first),
                    ]);
                    Op::Label(second)
                }
                _ => {
                    let to = self.variable();
                    let op = self.value(to);
                    self.scope.push(Operand::Variable(to));
                    self.assignable.push(to);
                    op
                }
            };
            self.ops.push(op);
        }
    }

    fn finish(mut self) -> Procedure {
        self.procedure.words = self.roll(9) as u32;
        self.scope = (0..self.procedure.words).map(Operand::Argument).collect();
        self.block(0);
        self.procedure.before = std::mem::take(&mut self.ops);
        self.scope.insert(0, Operand::Result);
        self.block(0);
        self.procedure.after = self.ops;
        self.procedure
    }
}

fn procedures() -> impl Strategy<Value = Procedure> {
    prop::collection::vec(any::<u8>(), 400).prop_map(|dice| {
        let writer = Writer {
            dice: dice.into_iter(),
            procedure: Procedure::default(),
            ops: Vec::new(),
            scope: Vec::new(),
            assignable: Vec::new(),
        };
        writer.finish()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_code_does_what_the_steps_say(procedure in procedures(), seed: u64) {
        let expected = meaning::run(&procedure, meaning::World::new(seed));
        prop_assert_eq!(machine::run(&procedure, meaning::World::new(seed)), expected);
    }
}
