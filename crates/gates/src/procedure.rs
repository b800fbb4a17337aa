//! Turns a contract's steps into instructions.
//!
//! Only %rax, %r10 and %r11 are scratch, so that arguments stay in their registers
//! unless a step calls C. Variables live on the stack, except that one which only the
//! next step reads stays in %rax.

use iced_x86::{Code, Instruction, Register, Register::*};
use ringfence_policy::ir::{Arithmetic, Op, Operand, Procedure, Relation, Variable, Width};

use crate::Error;
use crate::abi::{self, rf_class, rf_import, rf_module, rf_role};
use crate::asm::{Condition, Label, Memory, import};
use crate::data::Address;
use crate::linker::{Linker, constant, state};

pub const ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];

/// A rare path, which is written after the gate's end.
struct Detour {
    start: Label,
    resume: Label,
    depth: u64,
    pointer: Register,
    reason: Reason,
}

enum Reason {
    NotCached(&'static str, usize),
    Unreadable { report: bool },
}

/// One procedure's use of the stack and registers.
pub struct Locals {
    /// How far below the return address each operand is kept, if it is.
    homes: Vec<(Operand, i64)>,
    pub size: i64,
    /// Arguments are read from their registers.
    pub in_registers: bool,
    /// A load that faults is a violation, rather than zero.
    pub strict: bool,
    labels: Vec<Label>,
    detours: Vec<Detour>,
}

fn defined(op: &Op) -> Option<Variable> {
    match *op {
        Op::Extend(to, ..) | Op::Compute(to, ..) | Op::Load { to, .. } => Some(to),
        Op::Call(to, ..) => to,
        _ => Option::None,
    }
}

impl Locals {
    /// Lays out the stack, below the first `taken` bytes.
    pub fn new(linker: &mut Linker, procedure: &Procedure, taken: i64) -> Self {
        let calls_first = procedure.before.iter().any(|op| matches!(op, Op::Call(..)));
        let mut kept = Vec::new();
        if calls_first && !procedure.hook {
            kept.extend((0..procedure.words.min(6)).map(Operand::Argument));
        }
        if !procedure.after.is_empty() {
            kept.push(Operand::Result);
        }
        let parts = [&procedure.before, &procedure.after, &procedure.failure];
        for (part, ops) in parts.into_iter().enumerate() {
            for (index, op) in ops.iter().enumerate() {
                let in_rax = index.checked_sub(1).and_then(|last| defined(&ops[last]));
                kept.extend(
                    op.operands()
                        .into_iter()
                        .cloned()
                        .filter(|read| match *read {
                            Operand::Variable(variable) => in_rax != Some(variable),
                            Operand::Argument(word) => part > 0 || calls_first || word >= 6,
                            _ => false,
                        }),
                );
            }
        }
        let mut homes: Vec<(Operand, i64)> = Vec::new();
        for operand in kept {
            if homes.iter().all(|(known, _)| *known != operand) {
                homes.push((operand, taken + 8 + 8 * homes.len() as i64));
            }
        }
        Locals {
            size: taken + 8 * homes.len() as i64,
            homes,
            in_registers: !calls_first,
            strict: true,
            labels: (0..procedure.labels).map(|_| linker.asm.label()).collect(),
            detours: Vec::new(),
        }
    }

    pub fn home(&self, operand: &Operand) -> Option<i64> {
        let found = self.homes.iter().find(|(known, _)| known == operand);
        found.map(|&(_, distance)| distance)
    }
}

fn extension(width: Width) -> (Code, Register) {
    match (width.bytes, width.signed) {
        (1, false) => (Code::Movzx_r32_rm8, EAX),
        (2, false) => (Code::Movzx_r32_rm16, EAX),
        (4, false) => (Code::Mov_r32_rm32, EAX),
        (1, true) => (Code::Movsx_r64_rm8, RAX),
        (2, true) => (Code::Movsx_r64_rm16, RAX),
        (4, true) => (Code::Movsxd_r64_rm32, RAX),
        _ => (Code::Mov_r64_rm64, RAX),
    }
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

/// Writes one part of a procedure.
struct Steps<'l, 'a> {
    linker: &'l mut Linker<'a>,
    locals: &'l mut Locals,
    /// The variable that the last step left in %rax.
    fresh: Option<Variable>,
}

impl Linker<'_> {
    /// `exit` is where a return goes, with its value in %rax.
    pub fn write_steps(
        &mut self,
        locals: &mut Locals,
        ops: &[Op],
        exit: Label,
    ) -> Result<(), Error> {
        let mut steps = Steps {
            linker: self,
            locals,
            fresh: Option::None,
        };
        for op in ops {
            steps.write(op, exit)?;
            steps.fresh = defined(op);
            let home = steps
                .fresh
                .and_then(|to| steps.locals.home(&Operand::Variable(to)));
            if let Some(distance) = home {
                let asm = &mut steps.linker.asm;
                asm.store(asm.below(distance), RAX);
            }
        }
        Ok(())
    }

    pub fn write_detours(&mut self, locals: Locals) {
        for detour in locals.detours {
            self.asm.place(detour.start);
            self.asm.set_depth(detour.depth);
            match detour.reason {
                Reason::NotCached(function, class) => {
                    self.asm.copy(R11, detour.pointer);
                    self.asm.load_address(RAX, self.class(class));
                    self.call_keeping_arguments(function);
                }
                Reason::Unreadable { report } => {
                    if report {
                        self.asm.copy(R10, detour.pointer);
                        self.refuse("a pointer that it gave the kernel cannot be followed");
                    }
                    self.asm.load_number(RAX, 0);
                }
            }
            self.asm.jump(Address::Gate(detour.resume));
        }
    }

    fn class(&self, number: usize) -> Address {
        Address::Data(self.class_array + number as u64 * rf_class::SIZEOF)
    }

    /// Calls C with the arguments in %rax, %r11 and %r10.
    fn call_keeping_arguments(&mut self, function: &str) {
        let helper = self.helper(&format!("__rf_keep_{function}"));
        self.asm.call(helper);
    }

    /// The address to report is in %r10.
    fn refuse(&mut self, reason: &str) {
        self.asm.load_address(R11, self.data.text(reason));
        self.asm.load(RAX, state(rf_module::DOMAIN));
        self.call_keeping_arguments("rf_refuse");
    }
}

impl Steps<'_, '_> {
    /// The register that an operand is in; `spare` if it had to be loaded.
    fn register(&mut self, operand: &Operand, spare: Register) -> Result<Register, Error> {
        let linker = &mut *self.linker;
        let element =
            |array: u64, size: u64, index: usize| Address::Data(array + index as u64 * size);
        let address = match *operand {
            Operand::Variable(variable) if self.fresh == Some(variable) => return Ok(RAX),
            Operand::Argument(word @ 0..6) if self.locals.in_registers => {
                return Ok(ARGUMENTS[word as usize]);
            }
            Operand::Variable(_) | Operand::Argument(_) | Operand::Result => {
                let distance = self.locals.home(operand).expect("kept, because it is read");
                linker.asm.load(spare, linker.asm.below(distance));
                return Ok(spare);
            }
            Operand::Number(number) => {
                linker.asm.load_number(spare, number);
                return Ok(spare);
            }
            Operand::Abi(ref name) => {
                linker.asm.load_number(spare, constant(name)? as i64);
                return Ok(spare);
            }
            Operand::Domain => {
                linker.asm.load(spare, state(rf_module::DOMAIN));
                return Ok(spare);
            }
            Operand::Symbol(ref name) => import(name),
            Operand::Class(number) => linker.class(number),
            Operand::Role(number) => element(linker.role_array, rf_role::SIZEOF, number),
            Operand::Call(number) => element(linker.import_array, rf_import::SIZEOF, number),
        };
        linker.asm.load_address(spare, address);
        Ok(spare)
    }

    fn load(&mut self, to: Register, operand: &Operand) -> Result<(), Error> {
        let from = self.register(operand, to)?;
        self.linker.asm.copy(to, from);
        Ok(())
    }

    /// Applies an instruction, given in its immediate and register forms, to two operands.
    /// If it `writes` the first, that is done in %rax.
    fn combine(
        &mut self,
        (immediate, register): (Code, Code),
        writes: bool,
        left: &Operand,
        right: &Operand,
    ) -> Result<(), Error> {
        let small = match *right {
            Operand::Number(number) => i32::try_from(number).ok(),
            _ => Option::None,
        };
        if small.is_none() {
            self.load(R11, right)?;
        }
        let mut left = self.register(left, RAX)?;
        let asm = &mut self.linker.asm;
        if writes {
            asm.copy(RAX, left);
            left = RAX;
        }
        match (small, immediate) {
            (Some(value), Code::Imul_r64_rm64_imm32) => {
                asm.op(Instruction::with3(immediate, left, left, value));
            }
            (Some(value), Code::Shl_rm64_imm8 | Code::Shr_rm64_imm8) => {
                asm.ri(immediate, left, value & 63);
            }
            (Some(value), _) => asm.ri(immediate, left, value),
            (_, Code::Shl_rm64_imm8 | Code::Shr_rm64_imm8) => {
                asm.rr(Code::Xchg_rm64_r64, RCX, R11);
                asm.rr(register, left, CL);
                asm.copy(RCX, R11);
            }
            _ => asm.rr(register, left, R11),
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

    fn write(&mut self, op: &Op, exit: Label) -> Result<(), Error> {
        let label = |locals: &Locals, number: u32| Address::Gate(locals.labels[number as usize]);
        match *op {
            Op::Extend(_, ref from, Width::WORD) => self.load(RAX, from)?,
            Op::Extend(_, ref from, width) => {
                let ((code, to), from) = (extension(width), self.register(from, RAX)?);
                self.linker.asm.rr(code, to, low(from, width.bytes));
            }
            Op::Compute(_, operation, ref left, ref right) => {
                let codes = match operation {
                    Arithmetic::Add => (Code::Add_rm64_imm32, Code::Add_r64_rm64),
                    Arithmetic::Subtract => (Code::Sub_rm64_imm32, Code::Sub_r64_rm64),
                    Arithmetic::Multiply => (Code::Imul_r64_rm64_imm32, Code::Imul_r64_rm64),
                    Arithmetic::And => (Code::And_rm64_imm32, Code::And_r64_rm64),
                    Arithmetic::Or => (Code::Or_rm64_imm32, Code::Or_r64_rm64),
                    Arithmetic::Xor => (Code::Xor_rm64_imm32, Code::Xor_r64_rm64),
                    Arithmetic::ShiftLeft => (Code::Shl_rm64_imm8, Code::Shl_rm64_CL),
                    Arithmetic::ShiftRight => (Code::Shr_rm64_imm8, Code::Shr_rm64_CL),
                };
                self.combine(codes, true, left, right)?;
            }
            Op::Load {
                ref base,
                offset,
                width,
                trusted,
                ..
            } => {
                let (base, report) = (self.register(base, RAX)?, self.locals.strict);
                let (start, resume) = self.detour(base, Reason::Unreadable { report });
                let (asm, (code, to)) = (&mut self.linker.asm, extension(width));
                // Under SMAP, the kernel does not recover from a fault on a user address.
                if !trusted {
                    asm.rr(Code::Test_rm64_r64, base, base);
                    asm.jump_if(Condition::NotNegative, Address::Gate(start));
                }
                asm.on_fault(start);
                asm.rm(code, to, Memory::at(base, offset.into()));
                asm.place(resume);
            }
            Op::Label(number) => self.linker.asm.place(self.locals.labels[number as usize]),
            Op::Jump(to) => self.linker.asm.jump(label(self.locals, to)),
            Op::Branch(relation, ref left, ref right, to) => {
                self.combine(
                    (Code::Cmp_rm64_imm32, Code::Cmp_r64_rm64),
                    false,
                    left,
                    right,
                )?;
                let condition = match relation {
                    Relation::Equal => Condition::Zero,
                    Relation::Different => Condition::NotZero,
                    Relation::Less { signed: true } => Condition::Less,
                    Relation::Less { signed: false } => Condition::Below,
                    Relation::AtLeast { signed: true } => Condition::NotLess,
                    Relation::AtLeast { signed: false } => Condition::NotBelow,
                };
                self.linker.asm.jump_if(condition, label(self.locals, to));
            }
            Op::Call(_, ref function, ref arguments) => {
                for (register, argument) in ARGUMENTS.into_iter().zip(arguments) {
                    self.load(register, argument)?;
                }
                self.linker.asm.call(import(function));
            }
            Op::Held(function, class, ref handle) => {
                let handle = self.register(handle, RAX)?;
                let (start, resume) = self.detour(handle, Reason::NotCached(function, class));
                let (asm, factor) = (&mut self.linker.asm, abi::RF_CACHE_FACTOR as i32);
                let hash =
                    Instruction::with3(Code::Imul_r32_rm32_imm32, R11D, low(handle, 4), factor);
                asm.op(hash);
                asm.ri(Code::Shr_rm32_imm8, R11D, abi::RF_CACHE_SHIFT as i32);
                let cache = Address::Data(rf_module::CACHE + 8 * class as u64);
                asm.rm(Code::Cmp_r64_rm64, handle, Memory::indexed(cache, R11, 8));
                asm.jump_if(Condition::NotZero, Address::Gate(start));
                asm.place(resume);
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
