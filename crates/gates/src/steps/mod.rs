//! Turns a contract's steps into instructions. %r10 and %r11 are their scratch registers.

mod homes;
mod simplify;
#[cfg(test)]
mod tests;
mod write;

use iced_x86::{Code, Register, Register::*};
use ringfence_policy::ir::{Op, Operand, Procedure};

use crate::Error;
use crate::abi::{rf_class, rf_module};
use crate::asm::{Label, Memory};
use crate::data::Address;
use crate::linker::{Linker, state};
use homes::{Home, Homes};
use write::Steps;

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
    /// The register that gets zero, and whether it is a violation.
    Unreadable(Register, bool),
}

/// A procedure that is being written.
pub struct Locals {
    pub procedure: Procedure,
    homes: Homes,
    labels: Vec<Label>,
    detours: Vec<Detour>,
}

impl Locals {
    /// The gate itself uses the first `taken` bytes below the return address.
    pub fn new(linker: &mut Linker, procedure: &Procedure, taken: i64) -> Self {
        let procedure = simplify::simplify(procedure);
        Locals {
            homes: Homes::new(&procedure, taken),
            labels: (0..procedure.labels).map(|_| linker.asm.label()).collect(),
            detours: Vec::new(),
            procedure,
        }
    }

    /// Of the gate's whole frame.
    pub fn size(&self) -> i64 {
        self.homes.size
    }
}

impl Linker<'_> {
    fn put(&mut self, home: Option<Home>, from: Register) {
        match home {
            Some(Home::Register(to)) => self.asm.copy(to, from),
            Some(Home::Stack(distance)) => self.asm.store(self.asm.below(distance), from),
            Option::None => {}
        }
    }

    fn get(&mut self, to: Register, home: Option<Home>) {
        match home {
            Some(Home::Register(from)) => self.asm.copy(to, from),
            Some(Home::Stack(distance)) => self.asm.load(to, self.asm.below(distance)),
            Option::None => {}
        }
    }

    /// Copies the stack arguments, so that what is checked is what is passed, and keeps
    /// those arguments that the contract needs later.
    fn take_arguments(&mut self, locals: &Locals) {
        for &(register, slot) in &locals.homes.borrowed {
            self.asm.store(self.asm.below(slot), register);
        }
        for word in (0..locals.procedure.words).rev() {
            let home = locals.homes.of(&Operand::Argument(word));
            let passed = self.asm.below(-8 * (i64::from(word) - 5));
            match (ARGUMENTS.get(word as usize), home) {
                (Some(&register), _) => self.put(home, register),
                (_, Some(_)) => {
                    self.asm.load(RAX, passed);
                    self.put(home, RAX);
                    self.asm.push(&[RAX]);
                }
                _ => {
                    self.asm.m(Code::Push_rm64, passed);
                    self.asm.grew(8);
                }
            }
        }
    }

    /// Writes `before`, the call, and `after`, which leave the result in %rax.
    pub fn cross(
        &mut self,
        locals: &mut Locals,
        call: impl FnOnce(&mut Self),
    ) -> Result<(), Error> {
        let (done, procedure) = (self.asm.label(), locals.procedure.clone());
        self.take_arguments(locals);
        let last = locals.homes.arguments_last;
        self.write_steps(
            locals,
            &procedure.before,
            Some(last),
            !procedure.lenient,
            done,
        )?;
        if !procedure.hook {
            for (word, register) in (0..procedure.words).zip(ARGUMENTS) {
                let home = locals.homes.of(&Operand::Argument(word));
                self.get(register, home.filter(|_| last < procedure.before.len()));
            }
            call(self);
        }
        let result = locals.homes.of(&Operand::Result);
        self.put(result, RAX);
        self.write_steps(locals, &procedure.after, Option::None, true, done)?;
        self.get(RAX, result);
        self.asm.place(done);
        self.give_back(locals);
        Ok(())
    }

    fn give_back(&mut self, locals: &Locals) {
        for &(register, slot) in &locals.homes.borrowed {
            self.asm.load(register, self.asm.below(slot));
        }
    }

    /// Writes `failure`, which ends at `exit` with the result in %rax.
    pub fn write_failure(&mut self, locals: &mut Locals, exit: Label) -> Result<(), Error> {
        self.give_back(locals);
        let failure = locals.procedure.failure.clone();
        self.write_steps(locals, &failure, Option::None, false, exit)
    }

    fn write_steps(
        &mut self,
        locals: &mut Locals,
        ops: &[Op],
        arguments_last: Option<usize>,
        strict: bool,
        exit: Label,
    ) -> Result<(), Error> {
        for (at, op) in ops.iter().enumerate() {
            let mut steps = Steps {
                linker: self,
                locals,
                in_registers: arguments_last.is_some_and(|last| at <= last),
                strict,
            };
            steps.write(op, exit)?;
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
                    self.asm.load_address(R10, self.class(class));
                    self.call_keeping_registers(function);
                }
                Reason::Unreadable(to, report) => {
                    if report {
                        self.asm.copy(R10, detour.pointer);
                        self.refuse("a pointer that it gave the kernel cannot be followed");
                    }
                    self.asm.load_number(to, 0);
                }
            }
            self.asm.jump(Address::Gate(detour.resume));
        }
    }

    fn class(&self, number: usize) -> Address {
        Address::Data(self.class_array + number as u64 * rf_class::SIZEOF)
    }

    fn is_brief(&self, class: usize) -> bool {
        let flags = &self.policy.classes[class].flags;
        flags.iter().any(|flag| flag == "RF_CLASS_BRIEF")
    }

    /// The runtime has a short cut for giving and taking brief objects.
    fn variant(&self, function: &str, arguments: &[Operand]) -> String {
        match (function, arguments) {
            ("rf_give" | "rf_take", [Operand::Class(class), ..]) if self.is_brief(*class) => {
                format!("{function}_brief")
            }
            _ => function.into(),
        }
    }

    fn class_field(&self, number: usize, field: u64) -> Memory {
        state(self.class_array + number as u64 * rf_class::SIZEOF + field)
    }

    /// Calls C, with what differs from call to call in %r10 and %r11.
    pub fn call_keeping_registers(&mut self, function: &str) {
        let helper = self.helper(&format!("__rf_keep_{function}"));
        self.asm.call(helper);
    }

    /// The body of the helper that the above calls.
    pub fn write_keeper(&mut self, function: &str) {
        let kept = [&ARGUMENTS[..], &[RAX]].concat();
        self.asm.push(&kept);
        self.asm.copy(RSI, R11);
        if ["rf_refuse", "rf_too_deep"].contains(&function) {
            self.asm.load(RDI, state(rf_module::DOMAIN));
            self.asm.copy(RDX, R10);
        } else {
            self.asm.copy(RDI, R10);
        }
        self.asm.call(crate::asm::import(function));
        self.asm.pop(&kept);
        self.asm.ret();
    }

    /// The address to report is in %r10.
    fn refuse(&mut self, reason: &str) {
        self.asm.load_address(R11, self.data.text(reason));
        self.call_keeping_registers("rf_refuse");
    }
}
