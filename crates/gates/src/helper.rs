//! The helpers that checks and gates call, which `docs/module-format.md` lists.

use iced_x86::{Code, Instruction, Register, Register::*};

use crate::Error;
use crate::abi::{self, rf_module, rf_slot};
use crate::asm::{Condition, Memory, import};
use crate::data::Address;
use crate::linker::{Linker, state};
use crate::steps::ARGUMENTS;

/// What C may change, besides %r11.
const SCRATCH: [Register; 8] = [RAX, RCX, RDX, RSI, RDI, R8, R9, R10];

/// The flag that `stac` sets. That instruction faults where there is no SMAP; `popf` does not.
const USER_ACCESS: i32 = 1 << 18;

const _: () = assert!(abi::RF_STUB_SIZE == rf_slot::SIZEOF);

impl Linker<'_> {
    pub fn write_helper(&mut self, name: String) -> Result<(), Error> {
        self.asm.align(16);
        self.asm.set_depth(0);
        self.asm.place(self.helpers[&name]);
        let start = self.asm.here();
        let kind = name["__rf_".len()..].trim_end_matches(|c: char| c.is_ascii_digit());
        let size = name["__rf_".len() + kind.len()..].parse().unwrap_or(0);
        match (kind, size) {
            ("store", 1 | 2 | 4 | 8) => {
                self.look_up_run(size);
                self.ask_runtime("rf_store_plain", R11, size);
            }
            ("word", 0..16) | ("null" | "pushed", 8) => {
                self.look_up_run(8);
                self.asm.push(&SCRATCH);
                match kind {
                    "word" => self.asm.copy(RCX, RAX + size as u32),
                    "null" => self.asm.load_number(RCX, 0),
                    _ => self.asm.load(RCX, self.asm.below(-8)),
                }
                self.finish_asking("rf_store_word", R11, 8);
            }
            ("store", 16 | 32 | 64) => self.ask_runtime("rf_store_plain", R11, size),
            ("rep", 1 | 2 | 4 | 8) => {
                self.pass_short_string(size);
                self.ask_runtime("rf_store_string", RDI, size);
            }
            ("user", 1..=64) => self.ask_runtime("rf_store_user", R11, size),
            ("userrep", 1 | 2 | 4 | 8) => self.ask_runtime("rf_store_user_string", RDI, size),
            ("open_user", 0) => self.change_flags(Code::Or_rm32_imm32, USER_ACCESS),
            ("close_user", 0) => self.change_flags(Code::And_rm32_imm32, !USER_ACCESS),
            ("bit", 2 | 4 | 8) => self.ask_runtime("rf_store_bit", R11, size),
            ("percpu", 1..=64) => self.ask_runtime("rf_store_percpu", R11, size),
            ("load", 1..=64) => self.ask_runtime("rf_load_plain", R11, size),
            ("loadrep", 1 | 2 | 4 | 8) => self.ask_runtime("rf_load_string", R11, size),
            ("loaduser", 1..=64) => self.ask_runtime("rf_read", R11, size),
            ("loaduserrep", 1 | 2 | 4 | 8) => self.ask_runtime("rf_load_user_string", R11, size),
            ("loadbit", 2 | 4 | 8) => self.ask_runtime("rf_load_bit", R11, size),
            ("loadpercpu", 1..=64) => self.ask_runtime("rf_load_percpu", R11, size),
            ("port", 1 | 2 | 4) => self.ask_runtime("rf_port", R11, size),
            ("frame_fault", 0) => self.ask_runtime("rf_frame_fault", R11, 0),
            ("stack", 1 | 2 | 4) => {
                self.check_headroom(R11, 1024 * size);
                self.asm.ret();
            }
            ("overflow", 0) => {
                self.asm.load(RDI, state(rf_module::DOMAIN));
                self.asm.jump(import("rf_overflow"));
            }
            ("icall", 0) => self.indirect_call(),
            ("trap", 0) => {
                self.asm.load(RDI, state(rf_module::DOMAIN));
                self.asm.jump(import("rf_trap"));
            }
            ("keep_rf_hold" | "keep_rf_adopt" | "keep_rf_refuse" | "keep_rf_too_deep", 0) => {
                self.write_keeper(&kind["keep_".len()..]);
            }
            _ => return Err(Error::Malformed(format!("there is no helper {name:?}"))),
        }
        self.asm.name(name, start);
        Ok(())
    }

    /// Goes to the label if the stack that begins at the address in `bottom` is the current one,
    /// and would be left with too little after so many more bytes.
    pub fn unless_room(&mut self, bottom: Register, bytes: i32, full: Address) {
        self.asm.rr(Code::Sub_r64_rm64, bottom, RSP);
        let least = bytes + abi::RF_HEADROOM as i32;
        self.asm.ri(Code::Cmp_rm64_imm32, bottom, -least);
        self.asm.jump_if(Condition::NotBelow, full);
    }

    /// For a task's stack, and for that of interrupts.
    fn check_headroom(&mut self, scratch: Register, bytes: i32) {
        let full = self.helper("__rf_overflow");
        self.asm.load(scratch, self.kernel.current.clone());
        self.asm
            .load(scratch, Memory::at(scratch, self.kernel.task_stack));
        self.unless_room(scratch, bytes, full.clone());
        let top = self.kernel.interrupt_stack.clone().unwrap_or_else(|| {
            self.asm.load(scratch, Memory::of(import("rf_irq_stack")));
            Memory::at(scratch, 0).per_cpu()
        });
        self.asm.load(scratch, top);
        self.asm.ri(
            Code::Sub_rm64_imm32,
            scratch,
            self.kernel.interrupt_stack_size,
        );
        self.unless_room(scratch, bytes, full);
    }

    /// Returns if the store stays within bytes of one granule that the module may write.
    fn look_up_run(&mut self, size: i32) {
        let asm = &mut self.asm;
        let (short, unknown) = (asm.label(), asm.label());
        asm.push(&[RAX]);
        asm.copy(RAX, R11);
        asm.ri(Code::Shr_rm64_imm8, RAX, 3);
        asm.rm(Code::Add_r64_rm64, RAX, state(rf_module::SHADOW));
        asm.on_fault(unknown);
        asm.rm(Code::Movzx_r32_rm8, EAX, Memory::at(RAX, 0));
        // Eight times the code, plus the address's low three bits.
        asm.ri(Code::Ror_rm64_imm8, R11, 3);
        asm.op(Instruction::with3(Code::Shld_rm64_r64_imm8, RAX, R11, 3));
        let run = Memory::indexed(Address::Data(rf_module::RUNS), RAX, 1);
        asm.mi(Code::Cmp_rm8_imm8, run, size);
        asm.jump_if(Condition::Below, Address::Gate(short));
        asm.pop(&[RAX]);
        asm.ret();
        asm.place(short);
        asm.set_depth(8);
        asm.ri(Code::Rol_rm64_imm8, R11, 3);
        asm.place(unknown);
        asm.pop(&[RAX]);
    }

    /// Returns if the string cannot leave a few granules that are wholly the module's.
    fn pass_short_string(&mut self, size: i32) {
        let asm = &mut self.asm;
        let long = asm.label();
        asm.copy(R11, RDI);
        asm.ri(Code::Shr_rm64_imm8, R11, 3);
        asm.rm(Code::Add_r64_rm64, R11, state(rf_module::SHADOW));
        asm.on_fault(long);
        asm.load(R11, Memory::at(R11, 0));
        asm.rm(Code::Xor_r64_rm64, R11, state(rf_module::OWN_WORD));
        // Each of the first seven granules that matches gives eight zero bits, and eight bytes.
        asm.ri(Code::Bts_rm64_imm8, R11, 63);
        asm.rr(Code::Bsf_r64_rm64, R11, R11);
        asm.ri(Code::And_rm64_imm32, R11, -8);
        // The string may begin at the last byte of the first.
        asm.ri(Code::Sub_rm64_imm32, R11, 7);
        asm.jump_if(Condition::Below, Address::Gate(long));
        if size > 1 {
            asm.ri(Code::Shr_rm64_imm8, R11, size.ilog2() as i32);
        }
        asm.rr(Code::Cmp_r64_rm64, R11, RCX);
        asm.jump_if(Condition::Below, Address::Gate(long));
        asm.ret();
        asm.place(long);
    }

    /// Changes no other flag, and no register.
    fn change_flags(&mut self, operation: Code, mask: i32) {
        self.asm.bare(Code::Pushfq);
        self.asm.grew(8);
        self.asm.mi(operation, Memory::at(RSP, 0), mask);
        self.asm.bare(Code::Popfq);
        self.asm.grew(-8);
        self.asm.ret();
    }

    /// Calls `function(domain, address, size, count or bit offset)`.
    fn ask_runtime(&mut self, function: &str, address: Register, size: i32) {
        self.asm.push(&SCRATCH);
        self.finish_asking(function, address, size);
    }

    /// The same, once the scratch registers have been saved.
    fn finish_asking(&mut self, function: &str, address: Register, size: i32) {
        let asm = &mut self.asm;
        asm.copy(RSI, address);
        asm.load(RDI, state(rf_module::DOMAIN));
        asm.load_number(RDX, size.into());
        if function.ends_with("_bit") {
            asm.load(RCX, asm.below(-8));
        }
        asm.call(import(function));
        asm.pop(&SCRATCH);
        asm.ret();
    }

    /// The module's own functions need no gate. The runtime knows all other targets.
    fn indirect_call(&mut self) {
        self.check_headroom(RAX, 0);
        let asm = &mut self.asm;
        let other = asm.label();
        asm.copy(RAX, R11);
        asm.ra(Code::Sub_rm64_imm32, RAX, Address::Gate(self.stubs));
        let extent = self.slots.len() as u64 * abi::RF_STUB_SIZE;
        asm.ri(Code::Cmp_rm64_imm32, RAX, extent as i32);
        asm.jump_if(Condition::NotBelow, Address::Gate(other));
        asm.ri(Code::Test_rm8_imm8, AL, abi::RF_STUB_SIZE as i32 - 1);
        asm.jump_if(Condition::NotZero, Address::Gate(other));
        let bodies = Address::Data(self.slot_array + rf_slot::BODY);
        asm.load(R11, Memory::indexed(bodies, RAX, 1));
        asm.jump_r11();

        asm.place(other);
        asm.push(&ARGUMENTS);
        asm.load(RDI, state(rf_module::DOMAIN));
        asm.copy(RSI, R11);
        asm.call(import("rf_resolve"));
        asm.copy(R11, RAX);
        asm.copy(R10, RDX);
        asm.pop(&ARGUMENTS);
        asm.jump_r11();
    }
}
