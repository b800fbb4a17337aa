//! The gates: one for each way out of the module, and one for each kind of way in.

use iced_x86::{Code, Register, Register::*};
use ringfence_policy::ir::{Callee, Procedure};

use crate::Error;
use crate::abi::{self, rf_frame, rf_gate, rf_import, rf_module, rf_slot};
use crate::asm::{Condition, Label, Memory, import};
use crate::data::Address;
use crate::linker::{Linker, state};
use crate::steps::Locals;

const CALLEE_SAVED: [Register; abi::RF_SAVED_REGISTERS as usize] = [RBX, RBP, R12, R13, R14, R15];
const VOLATILE: [Register; 9] = [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11];
const INTERRUPTS_ENABLED: i32 = 1 << 9;
const CHAIN: i64 = 8 * abi::RF_CHAIN_WORD as i64;

impl Linker<'_> {
    /// A function's address, as far as any other code knows, is that of its stub.
    pub fn write_stubs(&mut self) {
        self.asm.place(self.stubs);
        self.asm.set_depth(0);
        for (slot, &entry) in self.slots.iter().enumerate() {
            let start = self.asm.here();
            let address = Address::Data(self.slot_array + slot as u64 * rf_slot::SIZEOF);
            self.asm.bare(Code::Endbr64);
            self.asm.load_address(R10, address);
            self.asm.load(R11, Memory::at(R10, rf_slot::GATE as i64));
            self.asm.jump_r11();
            self.asm.align(abi::RF_STUB_SIZE);
            let kind = if slot == entry { "entry" } else { "export" };
            self.asm.name(format!("__rf_{kind}.{entry}"), start);
        }
    }

    fn unless_running(&mut self, to: Address) {
        self.asm
            .mi(Code::Cmp_rm8_imm8, state(rf_module::RUNNING), 0);
        self.asm.jump_if(Condition::Zero, to);
    }

    fn count_call(&mut self, number: usize) {
        self.asm.load(R11, state(rf_module::COUNTS));
        let counter = Memory::at(R11, 8 * number as i64).per_cpu();
        self.asm.m(Code::Inc_rm64, counter);
    }

    fn call_out(&mut self, callee: &Callee, target: Memory) {
        match callee {
            Callee::Kernel(name) => return self.asm.call(import(name)),
            Callee::Slot(table, offset) => {
                let slot = Address::Import(table.clone(), *offset as i64);
                self.asm.load(R11, Memory::of(slot));
            }
            Callee::Indirect | Callee::Peer => self.asm.load(R11, target),
        }
        self.asm.call_r11();
    }

    pub fn write_call_gate(&mut self, number: usize) -> Result<(), Error> {
        let call = &self.policy.calls[number];
        self.asm.align(16);
        self.asm.set_depth(0);
        self.asm.place(self.call_gates[number]);
        // Direct calls come in after this.
        self.asm.bare(Code::Endbr64);
        let start = self.asm.here();
        if call.preserving && !call.procedure.before.is_empty() {
            // It gives no result, and its contract's own calls may change any of these.
            let checked = self.asm.label();
            self.asm.push(&VOLATILE);
            self.asm.call(Address::Gate(checked));
            self.asm.pop(&VOLATILE);
            self.asm.ret();
            self.asm.place(checked);
            self.asm.set_depth(0);
            self.count_call(number);
            self.write_checked_call(&call.callee, &call.procedure)?;
        } else if call.preserving {
            // The user access helpers change %rbx, and the module's word is not taken for it.
            self.asm.push(&[R11, RBX]);
            self.count_call(number);
            self.call_out(&call.callee, self.asm.below(0));
            self.asm.pop(&[R11, RBX]);
            self.asm.ret();
        } else {
            self.count_call(number);
            self.unless_running(import("rf_abandon"));
            match call.callee {
                // The other module's entry gate does the rest.
                Callee::Peer => {
                    let record = self.import_array + number as u64 * rf_import::SIZEOF;
                    self.asm.load(R10, state(record + rf_import::SLOT));
                    self.asm.load(R11, Memory::at(R10, rf_slot::PEER as i64));
                    self.asm.jump_r11();
                }
                _ => self.write_checked_call(&call.callee, &call.procedure)?,
            }
        }
        self.asm.name(format!("__rf_call.{}", call.name), start);
        Ok(())
    }

    fn write_checked_call(&mut self, callee: &Callee, procedure: &Procedure) -> Result<(), Error> {
        if *callee == Callee::Indirect {
            self.asm.push(&[R10]);
        }
        let taken = self.asm.depth() as i64;
        let mut locals = Locals::new(self, procedure, taken);
        self.asm.reserve(locals.size() - taken);
        self.cross(&mut locals, |linker| {
            linker.call_out(callee, linker.asm.below(8));
        })?;
        self.asm.reserve(-(self.asm.depth() as i64));
        self.unless_running(import("rf_abandon"));
        self.asm.ret();
        self.write_detours(locals);
        Ok(())
    }

    fn frame(&self, field: u64) -> Memory {
        self.asm.below((rf_frame::SIZEOF - field) as i64)
    }

    /// Fills in the frame and makes it the task's newest. Leaves the task's stack in %rax.
    fn enter(&mut self, record: u64) {
        for (index, register) in (0..).zip(CALLEE_SAVED) {
            self.asm
                .store(self.frame(rf_frame::SAVED + 8 * index), register);
        }
        self.asm
            .store_address(self.frame(rf_frame::GATE), Address::Data(record));
        self.asm.read_flags(RAX);
        self.asm.store(self.frame(rf_frame::FLAGS), RAX);
        // The upper half clears the counts of locks and loans.
        self.asm
            .rm(Code::Mov_r32_rm32, EAX, self.kernel.preempt_count.clone());
        self.asm.store(self.frame(rf_frame::PREEMPT), RAX);
        self.asm.load(RAX, self.kernel.current.clone());
        if let Some(offset) = self.kernel.task_graph {
            self.asm.load(R11, Memory::at(RAX, offset));
            self.asm.store(self.frame(rf_frame::GRAPH), R11);
        }
        self.asm.load(RAX, Memory::at(RAX, self.kernel.task_stack));
        self.asm.load(R11, Memory::at(RAX, CHAIN));
        self.asm.store(self.frame(rf_frame::OUTER), R11);
        self.asm.rm(Code::Lea_r64_m, R11, self.frame(0));
        self.asm.store(Memory::at(RAX, CHAIN), R11);
    }

    /// Goes to the label unless locks, preemption and interrupts are as they were.
    fn check_balance(&mut self, unbalanced: Label) {
        let unbalanced = Address::Gate(unbalanced);
        self.asm
            .rm(Code::Mov_r32_rm32, ECX, self.kernel.preempt_count.clone());
        self.asm
            .rm(Code::Xor_r32_rm32, ECX, self.frame(rf_frame::PREEMPT));
        // The top bit only asks for a reschedule.
        self.asm.rr(Code::Add_r32_rm32, ECX, ECX);
        self.asm
            .rm(Code::Or_r16_rm16, CX, self.frame(rf_frame::LOCK_COUNT));
        self.asm.read_flags(R11);
        self.asm
            .rm(Code::Xor_r32_rm32, R11D, self.frame(rf_frame::FLAGS));
        self.asm.ri(Code::And_rm32_imm32, R11D, INTERRUPTS_ENABLED);
        self.asm.rr(Code::Or_r32_rm32, ECX, R11D);
        self.asm.jump_if(Condition::NotZero, unbalanced);
    }

    fn leave(&mut self) {
        self.asm.load(R11, self.kernel.current.clone());
        self.asm.load(R11, Memory::at(R11, self.kernel.task_stack));
        self.asm.load(RCX, self.frame(rf_frame::OUTER));
        self.asm.store(Memory::at(R11, CHAIN), RCX);
        self.asm.reserve(-(self.asm.depth() as i64));
        self.asm.ret();
    }

    pub fn write_entry_gate(&mut self, number: usize) -> Result<(), Error> {
        let (name, procedure) = &self.policy.procedures[number];
        let [leave, unbalanced, landing, stopped, deep, roomy] = [(); 6].map(|()| self.asm.label());
        let record = self.data.allocate(rf_gate::SIZEOF);
        self.data
            .pointer(record + rf_gate::MODULE, Address::Data(0));
        self.data
            .pointer(record + rf_gate::LANDING, Address::Gate(landing));
        let mut locals = Locals::new(self, procedure, rf_frame::SIZEOF as i64);

        self.asm.align(16);
        self.asm.set_depth(0);
        self.asm.place(self.entry_gates[number]);
        let start = self.asm.here();
        self.asm.bare(Code::Endbr64);
        self.asm.reserve(locals.size());
        if procedure.hook {
            self.asm
                .mi(Code::Mov_rm64_imm32, self.frame(rf_frame::SLOT), 0);
        } else {
            self.asm.store(self.frame(rf_frame::SLOT), R10);
            self.asm.load(RAX, Memory::at(R10, rf_slot::COUNT as i64));
            self.asm.m(Code::Inc_rm64, Memory::at(RAX, 0).per_cpu());
        }
        self.enter(record);
        let entered = self.asm.depth();
        if !procedure.hook {
            self.unless_room(RAX, 0, Address::Gate(deep));
        }
        self.asm.place(roomy);
        // `before` runs for a stopped module too, so that `failure` has one case to handle.
        self.cross(&mut locals, |linker| {
            linker.unless_running(Address::Gate(stopped));
            if !procedure.before.is_empty() {
                linker.asm.load(R10, linker.frame(rf_frame::SLOT));
            }
            linker.asm.load(R11, Memory::at(R10, rf_slot::BODY as i64));
            linker.asm.call_r11();
        })?;
        let depth = self.asm.depth();
        if !procedure.hook {
            self.check_balance(unbalanced);
        }
        self.asm.place(leave);
        self.leave();

        if !procedure.hook {
            self.asm.place(unbalanced);
            self.asm.set_depth(depth);
            self.asm.push(&[RAX, RDX]);
            self.asm.load(RDI, state(rf_module::DOMAIN));
            self.asm.call(import("rf_unbalanced"));
            self.asm.pop(&[RAX, RDX]);
            self.asm.jump(Address::Gate(leave));

            // The contract must still run as far as `failure`, so the module is only stopped.
            self.asm.place(deep);
            self.asm.set_depth(entered);
            self.asm.push(&[R10]);
            self.call_keeping_registers("rf_too_deep");
            self.asm.pop(&[R10]);
            self.asm.jump(Address::Gate(roomy));
        }

        // The runtime calls this with the frame, and does not expect it to return.
        self.asm.place(landing);
        self.asm.set_depth(0);
        self.asm.bare(Code::Endbr64);
        for (index, register) in (0..).zip(CALLEE_SAVED) {
            self.asm.load(
                register,
                Memory::at(RDI, rf_frame::SAVED as i64 + 8 * index),
            );
        }
        let bottom = Memory::at(RDI, rf_frame::SIZEOF as i64 - depth as i64);
        self.asm.rm(Code::Lea_r64_m, RSP, bottom);
        self.asm.set_depth(depth);
        self.asm.place(stopped);
        self.write_failure(&mut locals, leave)?;
        self.write_detours(locals);
        let kind = if procedure.hook { "hook" } else { "role" };
        self.asm.name(format!("__rf_{kind}.{name}"), start);
        Ok(())
    }
}
