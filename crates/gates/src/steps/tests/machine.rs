//! Writes a procedure's gate, and follows its instructions one by one.

use std::collections::HashMap;

use iced_x86::{Decoder, Instruction, Mnemonic::*, OpKind, Register};
use ringfence_kmod::{Module, btf::Btf};
use ringfence_policy::Policy;
use ringfence_policy::ir::{Arithmetic, Op, Procedure, Relation, Width};

use super::meaning::{Trace, World, extend};
use crate::asm::{Asm, Memory, import};
use crate::data::{Address, Data};
use crate::linker::{Kernel, Linker};
use crate::steps::{ARGUMENTS, Locals};

const TOP: i64 = 1 << 20;
const KEPT: [usize; 6] = [3, 5, 12, 13, 14, 15];

fn write(procedure: &Procedure) -> (Asm, Data) {
    let (module, btf) = (Module::default(), Btf::default());
    let mut policy = Policy::default();
    policy.classes.push(Default::default());
    let kernel = Kernel {
        current: Memory::of(import("current")),
        preempt_count: Memory::of(import("count")),
        interrupt_stack: None,
        interrupt_stack_size: 0,
        task_stack: 0,
        task_graph: None,
    };
    let mut linker = Linker::new(&module, &btf, &policy, &[], kernel);
    // Each call's name says how many arguments it has.
    let mut procedure = procedure.clone();
    for op in procedure.before.iter_mut().chain(&mut procedure.after) {
        if let Op::Call(_, name, arguments) = op {
            *name = arguments.len().to_string();
        }
    }
    let mut locals = Locals::new(&mut linker, &procedure, 0);
    linker.asm.reserve(locals.size());
    let call = |linker: &mut Linker| linker.asm.call(import("callee"));
    linker.cross(&mut locals, call).unwrap();
    linker.asm.reserve(-(linker.asm.depth() as i64));
    linker.asm.ret();
    linker.write_detours(locals);
    while let Some(name) = linker.unwritten.pop() {
        linker.write_helper(name).unwrap();
    }
    (linker.asm, linker.data)
}

struct Machine {
    registers: [i64; 16],
    stack: HashMap<i64, i64>,
    compared: (i64, i64),
    world: World,
}

impl Machine {
    fn register(&mut self, register: Register) -> &mut i64 {
        &mut self.registers[register.full_register().number()]
    }

    fn address(&mut self, instruction: &Instruction) -> i64 {
        let base = *self.register(instruction.memory_base());
        base.wrapping_add(instruction.memory_displacement64() as i64)
    }

    /// `None` at a fault.
    fn read(&mut self, instruction: &Instruction, number: u32) -> Option<i64> {
        let (value, bytes) = match instruction.op_kind(number) {
            OpKind::Register => {
                let register = instruction.op_register(number);
                (*self.register(register), register.size())
            }
            // The descriptor, whose cache holds nothing.
            OpKind::Memory if instruction.memory_base() == Register::None => (12345, 8),
            OpKind::Memory => {
                let address = self.address(instruction);
                let word = match instruction.memory_base() {
                    Register::RSP => self.stack[&address],
                    _ => self.world.read(address)?,
                };
                (word, instruction.memory_size().size())
            }
            _ => (instruction.immediate(number) as i64, 8),
        };
        let signed = matches!(instruction.mnemonic(), Movsx | Movsxd);
        let bytes = bytes as u8;
        Some(extend(value, Width { bytes, signed }))
    }

    fn set(&mut self, instruction: &Instruction, value: i64) {
        match (instruction.op0_kind(), instruction.op0_register()) {
            (OpKind::Memory, _) => {
                let address = self.address(instruction);
                assert!((self.registers[4]..TOP).contains(&address));
                self.stack.insert(address, value);
            }
            (_, to) if to.size() == 4 => *self.register(to) = value & 0xffff_ffff,
            (_, to) => *self.register(to) = value,
        }
    }

    fn push(&mut self, value: i64) {
        self.registers[4] -= 8;
        self.stack.insert(self.registers[4], value);
    }

    fn pop(&mut self) -> i64 {
        self.registers[4] += 8;
        self.stack[&(self.registers[4] - 8)]
    }

    fn arguments(&mut self, count: usize) -> Vec<i64> {
        let word = |index: usize| match ARGUMENTS.get(index) {
            Some(register) => self.registers[register.number()],
            None => self.stack[&(self.registers[4] + 8 * (index as i64 - 6))],
        };
        (0..count).map(word).collect()
    }

    /// Leaves nonsense wherever C may.
    fn come_back(&mut self, result: i64) {
        for number in (1..12).filter(|number| *number != 4 && !KEPT.contains(number)) {
            self.registers[number] = 0xbad;
        }
        self.registers[0] = result;
    }

    fn is_taken(&self, instruction: &Instruction) -> bool {
        let relation = match instruction.mnemonic() {
            Jmp => return true,
            Je => Relation::Equal,
            Jne => Relation::Different,
            Jb | Jl => Relation::Less {
                signed: instruction.mnemonic() == Jl,
            },
            other => Relation::AtLeast {
                signed: other == Jge,
            },
        };
        relation.holds(self.compared.0, self.compared.1)
    }

    fn compute(&mut self, instruction: &Instruction) -> Option<()> {
        let last = instruction.op_count() - 1;
        let operation = match instruction.mnemonic() {
            Mov | Movzx | Movsx | Movsxd => {
                let value = self.read(instruction, 1)?;
                self.set(instruction, value);
                return Some(());
            }
            Lea => {
                let address = self.address(instruction);
                self.set(instruction, address);
                return Some(());
            }
            Add => Arithmetic::Add,
            Sub => Arithmetic::Subtract,
            Imul => Arithmetic::Multiply,
            And => Arithmetic::And,
            Or => Arithmetic::Or,
            Xor => Arithmetic::Xor,
            Shl => Arithmetic::ShiftLeft,
            Shr => Arithmetic::ShiftRight,
            other => panic!("unexpected {other:?}"),
        };
        let left = self.read(instruction, last - 1)?;
        let right = self.read(instruction, last)?;
        self.set(instruction, operation.apply(left, right));
        Some(())
    }
}

pub fn run(procedure: &Procedure, world: World) -> Trace {
    let (asm, data) = write(procedure);
    let mut machine = Machine {
        registers: std::array::from_fn(|number| 0x100 + number as i64),
        stack: HashMap::new(),
        compared: (0, 0),
        world,
    };
    machine.registers[4] = TOP;
    for word in 0..procedure.words {
        let value = machine.world.word(word);
        match ARGUMENTS.get(word as usize) {
            Some(&register) => *machine.register(register) = value,
            None => drop(machine.stack.insert(TOP + 8 * (i64::from(word) - 5), value)),
        }
    }
    let mut next = 0;
    for _ in 0..1 << 16 {
        let at = next;
        let instruction = Decoder::new(64, &asm.bytes[at as usize..], 0).decode();
        next += instruction.len() as u64;
        let reloc = asm.relocs.iter().find(|r| (at..next).contains(&r.0));
        match (instruction.mnemonic(), reloc.map(|r| &r.2)) {
            (Jmp, Some(Address::Import(..))) if machine.registers[4] == TOP => {
                assert!(
                    KEPT.iter()
                        .all(|&n| machine.registers[n] == 0x100 + n as i64)
                );
                return machine.world.end("returned", machine.registers[0]);
            }
            (Jmp, Some(Address::Import(..))) => next = machine.pop() as u64,
            (Call, Some(Address::Import(name, _))) => {
                let (name, arguments) = match name.as_str() {
                    "callee" => ("callee", machine.arguments(procedure.words as usize)),
                    "rf_hold" => ("rf_hold", machine.arguments(2).split_off(1)),
                    "rf_refuse" => ("refused", machine.arguments(3).split_off(1)),
                    count => ("function", machine.arguments(count.parse().unwrap())),
                };
                let result = match (name, &arguments[..]) {
                    ("refused", &[reason, address]) => {
                        if !data.bytes[reason as usize..].starts_with(b"refused") {
                            return machine.world.end("unreadable", 0);
                        }
                        machine.world.trace.push((name, vec![address]));
                        0xbad
                    }
                    _ => machine.world.call(name, arguments),
                };
                machine.come_back(result);
            }
            (mnemonic, Some(&Address::Gate(to))) => {
                if mnemonic == Call {
                    machine.push(next as i64);
                }
                if mnemonic == Call || machine.is_taken(&instruction) {
                    next = asm.offset(to);
                }
            }
            (Mov, Some(&Address::Data(offset))) => machine.set(&instruction, offset as i64),
            (Cmp, _) => {
                let [left, right] = [0, 1].map(|n| machine.read(&instruction, n).unwrap());
                machine.compared = (left, right);
            }
            (Xchg, _) => (machine.registers).swap(
                instruction.op0_register().number(),
                instruction.op1_register().number(),
            ),
            (Push, _) => {
                let value = machine.read(&instruction, 0).unwrap();
                machine.push(value);
            }
            (Pop, _) => {
                let value = machine.pop();
                machine.set(&instruction, value);
            }
            _ if machine.compute(&instruction).is_some() => {}
            _ => next = asm.offset(asm.faults.iter().find(|f| f.0 == at).unwrap().1),
        }
    }
    panic!("the gate never returns");
}
