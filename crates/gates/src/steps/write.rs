//! The instructions for one step.

use iced_x86::{Code, Instruction, Register, Register::*};
use ringfence_policy::ir::{Arithmetic, Op, Operand, Relation, Variable, Width};

use super::homes::Home;
use super::simplify::REACH;
use super::{ARGUMENTS, Detour, Locals, Reason};
use crate::Error;
use crate::abi::{self, rf_brief, rf_class, rf_import, rf_module, rf_role};
use crate::asm::{Condition, Label, Memory, import};
use crate::data::Address;
use crate::linker::{Linker, constant, state};

const _: () = assert!(rf_brief::SIZEOF.is_power_of_two());

pub struct Steps<'l, 'a> {
    pub linker: &'l mut Linker<'a>,
    pub locals: &'l mut Locals,
    /// Arguments are read from their registers.
    pub in_registers: bool,
    /// A load that faults is a violation, rather than zero.
    pub strict: bool,
}

/// The low bytes of a 64-bit register.
fn low(register: Register, bytes: u8) -> Register {
    let number = register as u32 - RAX as u32;
    match bytes {
        1 if number < 4 => AL + number,
        1 => SPL + (number - 4),
        2 => AX + number,
        4 => EAX + number,
        _ => register,
    }
}

fn extension(width: Width, to: Register) -> (Code, Register) {
    match (width.bytes, width.signed) {
        (1, false) => (Code::Movzx_r32_rm8, low(to, 4)),
        (2, false) => (Code::Movzx_r32_rm16, low(to, 4)),
        (4, false) => (Code::Mov_r32_rm32, low(to, 4)),
        (1, true) => (Code::Movsx_r64_rm8, to),
        (2, true) => (Code::Movsx_r64_rm16, to),
        (4, true) => (Code::Movsxd_r64_rm32, to),
        _ => (Code::Mov_r64_rm64, to),
    }
}

fn small(operand: &Operand) -> Option<i32> {
    match *operand {
        Operand::Number(number) => i32::try_from(number).ok(),
        _ => Option::None,
    }
}

fn condition(relation: Relation) -> Condition {
    match relation {
        Relation::Equal => Condition::Zero,
        Relation::Different => Condition::NotZero,
        Relation::Less { signed: true } => Condition::Less,
        Relation::Less { signed: false } => Condition::Below,
        Relation::AtLeast { signed: true } => Condition::NotLess,
        Relation::AtLeast { signed: false } => Condition::NotBelow,
    }
}

impl Steps<'_, '_> {
    fn home(&self, operand: &Operand) -> Option<Home> {
        match *operand {
            Operand::Argument(word @ 0..6) if self.in_registers => {
                Some(Home::Register(ARGUMENTS[word as usize]))
            }
            _ => self.locals.homes.of(operand),
        }
    }

    fn held_in(&self, operand: &Operand) -> Option<Register> {
        match self.home(operand) {
            Some(Home::Register(register)) => Some(register),
            _ => Option::None,
        }
    }

    fn load(&mut self, to: Register, operand: &Operand) -> Result<(), Error> {
        let (home, linker) = (self.home(operand), &mut *self.linker);
        let element =
            |array: u64, size: u64, index: usize| Address::Data(array + index as u64 * size);
        match *operand {
            Operand::Variable(_) | Operand::Argument(_) | Operand::Result => linker.get(to, home),
            Operand::Number(number) => linker.asm.load_number(to, number),
            Operand::Abi(ref name) => linker.asm.load_number(to, constant(name)? as i64),
            Operand::Domain => linker.asm.load(to, state(rf_module::DOMAIN)),
            Operand::Symbol(ref name) => linker.asm.load_address(to, import(name)),
            Operand::Class(number) => linker.asm.load_address(to, linker.class(number)),
            Operand::Role(number) => {
                let role = element(linker.role_array, rf_role::SIZEOF, number);
                linker.asm.load_address(to, role);
            }
            Operand::Call(number) => {
                let call = element(linker.import_array, rf_import::SIZEOF, number);
                linker.asm.load_address(to, call);
            }
        }
        Ok(())
    }

    /// The register that an operand is in; `spare` if it had to be loaded.
    fn register(&mut self, operand: &Operand, spare: Register) -> Result<Register, Error> {
        let register = self.held_in(operand).unwrap_or(spare);
        self.load(register, operand)?;
        Ok(register)
    }

    /// Where to compute a variable.
    fn workplace(&self, variable: Variable) -> Register {
        self.held_in(&Operand::Variable(variable)).unwrap_or(R10)
    }

    fn set(&mut self, variable: Variable, from: Register) {
        let home = self.home(&Operand::Variable(variable));
        self.linker.put(home, from);
    }

    /// Applies an instruction, given in its immediate and general forms, to a register.
    fn apply(&mut self, codes: (Code, Code), to: Register, right: &Operand) -> Result<(), Error> {
        match (small(right), self.home(right)) {
            (Some(value), _) if codes.0 == Code::Imul_r64_rm64_imm32 => {
                (self.linker.asm).op(Instruction::with3(codes.0, to, to, value));
            }
            (Some(value), _) => self.linker.asm.ri(codes.0, to, value),
            (_, Some(Home::Stack(distance))) => {
                let slot = self.linker.asm.below(distance);
                self.linker.asm.rm(codes.1, to, slot);
            }
            _ => {
                let right = self.register(right, R11)?;
                self.linker.asm.rr(codes.1, to, right);
            }
        }
        Ok(())
    }

    /// Gives the register that the outcome is in: `wanted`, if nothing is in the way.
    fn compute(
        &mut self,
        wanted: Register,
        operation: Arithmetic,
        left: &Operand,
        right: &Operand,
    ) -> Result<Register, Error> {
        let (immediate, general) = match operation {
            Arithmetic::Add => (Code::Add_rm64_imm32, Code::Add_r64_rm64),
            Arithmetic::Subtract => (Code::Sub_rm64_imm32, Code::Sub_r64_rm64),
            Arithmetic::Multiply => (Code::Imul_r64_rm64_imm32, Code::Imul_r64_rm64),
            Arithmetic::And => (Code::And_rm64_imm32, Code::And_r64_rm64),
            Arithmetic::Or => (Code::Or_rm64_imm32, Code::Or_r64_rm64),
            Arithmetic::Xor => (Code::Xor_rm64_imm32, Code::Xor_r64_rm64),
            Arithmetic::ShiftLeft => (Code::Shl_rm64_imm8, Code::Shl_rm64_CL),
            Arithmetic::ShiftRight => (Code::Shr_rm64_imm8, Code::Shr_rm64_CL),
        };
        let shifts = matches!(operation, Arithmetic::ShiftLeft | Arithmetic::ShiftRight);
        let clashes = self.held_in(right) == Some(wanted);
        match (operation, self.held_in(left), small(right)) {
            (Arithmetic::Add, Some(base), Some(offset)) => {
                let sum = Memory::at(base, offset.into());
                self.linker.asm.rm(Code::Lea_r64_m, wanted, sum);
            }
            (_, _, Some(count)) if shifts => {
                self.load(wanted, left)?;
                self.linker.asm.ri(immediate, wanted, count & 63);
            }
            _ if shifts => {
                self.load(R10, left)?;
                self.load(R11, right)?;
                self.linker.asm.rr(Code::Xchg_rm64_r64, RCX, R11);
                self.linker.asm.rr(general, R10, CL);
                self.linker.asm.copy(RCX, R11);
                return Ok(R10);
            }
            (Arithmetic::Subtract, ..) if clashes => {
                return self.compute(R10, operation, left, right);
            }
            _ => {
                let (first, second) = if clashes {
                    (right, left)
                } else {
                    (left, right)
                };
                self.load(wanted, first)?;
                self.apply((immediate, general), wanted, second)?;
            }
        }
        Ok(wanted)
    }

    /// Fills the argument registers, none before its old value has been used.
    fn pass(&mut self, arguments: &[Operand]) -> Result<(), Error> {
        let targets = || ARGUMENTS.into_iter().zip(arguments);
        let mut moves: Vec<_> = targets()
            .filter_map(|(to, argument)| Some((to, self.held_in(argument)?)))
            .filter(|(to, from)| to != from)
            .collect();
        while let Some(&(blocked, _)) = moves.first() {
            let is_ready = |&(to, _): &(_, _)| moves.iter().all(|&(_, from)| from != to);
            if let Some(ready) = moves.iter().position(is_ready) {
                let (to, from) = moves.remove(ready);
                self.linker.asm.copy(to, from);
                continue;
            }
            self.linker.asm.copy(R11, blocked);
            for (_, from) in moves.iter_mut().filter(|(_, from)| *from == blocked) {
                *from = R11;
            }
        }
        for (to, argument) in targets() {
            if self.held_in(argument).is_none() {
                self.load(to, argument)?;
            }
        }
        Ok(())
    }

    /// Gives the detour's start and the label that it comes back to.
    fn detour(&mut self, pointer: Register, reason: Reason) -> (Label, Label) {
        let asm = &mut self.linker.asm;
        let (start, resume) = (asm.label(), asm.label());
        self.locals.detours.push(Detour {
            start,
            resume,
            depth: asm.depth(),
            pointer,
            reason,
        });
        (start, resume)
    }

    fn held(&mut self, function: &'static str, class: usize, handle: Register) {
        let (start, resume) = self.detour(handle, Reason::NotCached(function, class));
        let brief = self.linker.is_brief(class);
        let slots = self.linker.class_field(class, rf_class::BRIEF);
        let (asm, factor) = (&mut self.linker.asm, abi::RF_CACHE_FACTOR as i32);
        let hash = Instruction::with3(Code::Imul_r32_rm32_imm32, R11D, low(handle, 4), factor);
        asm.op(hash);
        let slot = if brief {
            asm.ri(Code::Shr_rm32_imm8, R11D, abi::RF_BRIEF_SHIFT as i32);
            asm.ri(Code::Shl_rm32_imm8, R11D, rf_brief::SIZEOF.ilog2() as i32);
            asm.rm(Code::Add_r64_rm64, R11, slots);
            Memory::at(R11, rf_brief::ADDRESS as i64)
        } else {
            asm.ri(Code::Shr_rm32_imm8, R11D, abi::RF_CACHE_SHIFT as i32);
            Memory::indexed(Address::Data(rf_module::CACHE + 8 * class as u64), R11, 8)
        };
        asm.rm(Code::Cmp_r64_rm64, handle, slot);
        asm.jump_if(Condition::NotZero, Address::Gate(start));
        asm.place(resume);
    }

    pub fn write(&mut self, op: &Op, exit: Label) -> Result<(), Error> {
        let label = |locals: &Locals, number: u32| Address::Gate(locals.labels[number as usize]);
        match *op {
            Op::Extend(to, ref from, width) => {
                if let (Some(Home::Stack(distance)), Some(value), Width::WORD) =
                    (self.home(&Operand::Variable(to)), small(from), width)
                {
                    let slot = self.linker.asm.below(distance);
                    self.linker.asm.mi(Code::Mov_rm64_imm32, slot, value);
                    return Ok(());
                }
                let mut value = self.register(from, self.workplace(to))?;
                if width != Width::WORD {
                    let (code, part) = extension(width, self.workplace(to));
                    self.linker.asm.rr(code, part, low(value, width.bytes));
                    value = self.workplace(to);
                }
                self.set(to, value);
            }
            Op::Compute(to, operation, ref left, ref right) => {
                let outcome = self.compute(self.workplace(to), operation, left, right)?;
                self.set(to, outcome);
            }
            Op::Load {
                to,
                ref base,
                offset,
                width,
                trusted,
            } => {
                let (base, value) = (self.register(base, R10)?, self.workplace(to));
                let (start, resume) = self.detour(base, Reason::Unreadable(value, self.strict));
                let (asm, (code, part)) = (&mut self.linker.asm, extension(width, value));
                // Under SMAP, the kernel does not recover from a fault on a user address.
                if !trusted {
                    let margin = offset.max(REACH).saturating_add(8);
                    asm.ri(Code::Cmp_rm64_imm32, base, -margin);
                    asm.jump_if(Condition::NotLess, Address::Gate(start));
                }
                asm.on_fault(start);
                asm.rm(code, part, Memory::at(base, offset.into()));
                asm.place(resume);
                self.set(to, value);
            }
            Op::Label(number) => self.linker.asm.place(self.locals.labels[number as usize]),
            Op::Jump(to) => self.linker.asm.jump(label(self.locals, to)),
            Op::Branch(relation, ref left, ref right, to) => {
                if let (Some(Home::Stack(distance)), Some(value)) = (self.home(left), small(right))
                {
                    let slot = self.linker.asm.below(distance);
                    self.linker.asm.mi(Code::Cmp_rm64_imm32, slot, value);
                } else {
                    let left = self.register(left, R10)?;
                    self.apply((Code::Cmp_rm64_imm32, Code::Cmp_r64_rm64), left, right)?;
                }
                let to = label(self.locals, to);
                self.linker.asm.jump_if(condition(relation), to);
            }
            Op::Call(to, ref function, ref arguments) => {
                self.pass(arguments)?;
                let function = self.linker.variant(function, arguments);
                self.linker.asm.call(import(&function));
                if let Some(to) = to {
                    self.set(to, RAX);
                }
            }
            Op::Held(function, class, ref handle) => {
                let handle = self.register(handle, R10)?;
                self.held(function, class, handle);
            }
            Op::Write(ref address, size) => {
                self.load(R11, address)?;
                let helper = self.linker.helper(&format!("__rf_store{size}"));
                self.linker.asm.call(helper);
            }
            Op::Refuse(ref reason, ref address) => {
                self.load(R10, address)?;
                self.linker.refuse(reason);
            }
            Op::Return(ref value) => {
                self.load(RAX, value)?;
                self.linker.asm.jump(Address::Gate(exit));
            }
        }
        Ok(())
    }
}
