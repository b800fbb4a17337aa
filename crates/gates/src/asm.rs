//! Assembles gates, and notes what the kernel must be told about them: relocations,
//! stack depths, faulting loads, returns and indirect branches.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};
use ringfence_kmod::elf;

use crate::data::Address;

#[derive(Clone, Copy, Debug)]
pub struct Label(usize);

/// The second byte of a conditional jump.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Condition {
    Below = 0x82,
    NotBelow = 0x83,
    Zero = 0x84,
    NotZero = 0x85,
    Less = 0x8c,
    NotLess = 0x8d,
}

/// A memory operand. All of the kernel's symbols fit a signed 32-bit displacement.
#[derive(Clone)]
pub struct Memory {
    operand: MemoryOperand,
    symbol: Option<Address>,
}

impl Memory {
    pub fn at(base: Register, offset: i64) -> Self {
        Memory {
            operand: MemoryOperand::with_base_displ(base, offset),
            symbol: None,
        }
    }

    pub fn indexed(table: Address, index: Register, scale: u32) -> Self {
        Memory {
            operand: MemoryOperand::with_index_scale_displ_size(index, scale, 0, 8),
            symbol: Some(table),
        }
    }

    pub fn of(symbol: Address) -> Self {
        Memory::indexed(symbol, Register::None, 1)
    }

    pub fn per_cpu(mut self) -> Self {
        self.operand.segment_prefix = Register::GS;
        self
    }
}

pub struct Asm {
    pub bytes: Vec<u8>,
    /// Offset, `R_X86_64_` kind and target.
    pub relocs: Vec<(u64, u32, Address)>,
    /// From each offset on, how many bytes lie below the return address.
    pub depths: Vec<(u64, u64)>,
    pub faults: Vec<(u64, Label)>,
    pub returns: Vec<u64>,
    pub indirects: Vec<u64>,
    /// Name, start and end.
    pub functions: Vec<(String, u64, u64)>,
    labels: Vec<u64>,
    encoder: Encoder,
}

impl Asm {
    pub fn new() -> Self {
        Asm {
            bytes: Vec::new(),
            relocs: Vec::new(),
            depths: Vec::new(),
            faults: Vec::new(),
            returns: Vec::new(),
            indirects: Vec::new(),
            functions: Vec::new(),
            labels: Vec::new(),
            encoder: Encoder::new(64),
        }
    }

    pub fn here(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0] = self.here();
    }

    pub fn offset(&self, label: Label) -> u64 {
        self.labels[label.0]
    }

    pub fn align(&mut self, to: u64) {
        self.bytes
            .resize(self.here().next_multiple_of(to) as usize, 0xcc);
    }

    /// Names the code from `start` to here.
    pub fn name(&mut self, name: String, start: u64) {
        self.functions.push((name, start, self.here()));
    }

    pub fn depth(&self) -> u64 {
        self.depths.last().map_or(0, |&(_, depth)| depth)
    }

    pub fn set_depth(&mut self, depth: u64) {
        let here = self.here();
        self.depths.pop_if(|&mut (offset, _)| offset == here);
        if self.depths.last().is_none_or(|&(_, last)| last != depth) {
            self.depths.push((here, depth));
        }
    }

    /// The stack slot that lies so many bytes below the return address.
    pub fn below(&self, distance: i64) -> Memory {
        Memory::at(Register::RSP, self.depth() as i64 - distance)
    }

    fn encode(
        &mut self,
        instruction: Result<Instruction, IcedError>,
        displacement: Option<Address>,
        immediate: Option<Address>,
    ) {
        let instruction = instruction.expect("gates use valid operands");
        let encoded = self.encoder.encode(&instruction, 0);
        encoded.expect("gates use valid instructions");
        let fields = self.encoder.get_constant_offsets();
        for (symbol, offset) in [
            (displacement, fields.displacement_offset()),
            (immediate, fields.immediate_offset()),
        ] {
            let offset = self.here() + offset as u64;
            let reloc = symbol.map(|symbol| (offset, elf::R_X86_64_32S, symbol));
            self.relocs.extend(reloc);
        }
        self.bytes.extend(self.encoder.take_buffer());
    }

    pub fn op(&mut self, instruction: Result<Instruction, IcedError>) {
        self.encode(instruction, None, None);
    }

    pub fn bare(&mut self, code: Code) {
        self.op(Ok(Instruction::with(code)));
    }

    pub fn rr(&mut self, code: Code, to: Register, from: Register) {
        self.op(Instruction::with2(code, to, from));
    }

    pub fn ri(&mut self, code: Code, to: Register, value: i32) {
        self.op(Instruction::with2(code, to, value));
    }

    /// With an address for its immediate.
    pub fn ra(&mut self, code: Code, to: Register, address: Address) {
        self.encode(Instruction::with2(code, to, 0), None, Some(address));
    }

    pub fn m(&mut self, code: Code, only: Memory) {
        self.encode(Instruction::with1(code, only.operand), only.symbol, None);
    }

    pub fn rm(&mut self, code: Code, to: Register, from: Memory) {
        self.encode(
            Instruction::with2(code, to, from.operand),
            from.symbol,
            None,
        );
    }

    pub fn mi(&mut self, code: Code, to: Memory, value: i32) {
        self.encode(Instruction::with2(code, to.operand, value), to.symbol, None);
    }

    pub fn copy(&mut self, to: Register, from: Register) {
        if to != from {
            self.rr(Code::Mov_r64_rm64, to, from);
        }
    }

    pub fn load(&mut self, to: Register, from: Memory) {
        self.rm(Code::Mov_r64_rm64, to, from);
    }

    pub fn load_address(&mut self, to: Register, address: Address) {
        self.ra(Code::Mov_rm64_imm32, to, address);
    }

    pub fn load_number(&mut self, to: Register, number: i64) {
        match i32::try_from(number) {
            Ok(small) => self.ri(Code::Mov_rm64_imm32, to, small),
            Err(_) => self.op(Instruction::with2(Code::Mov_r64_imm64, to, number)),
        }
    }

    pub fn store(&mut self, to: Memory, from: Register) {
        let instruction = Instruction::with2(Code::Mov_rm64_r64, to.operand, from);
        self.encode(instruction, to.symbol, None);
    }

    pub fn store_address(&mut self, to: Memory, address: Address) {
        let instruction = Instruction::with2(Code::Mov_rm64_imm32, to.operand, 0);
        self.encode(instruction, to.symbol, Some(address));
    }

    /// Records that the last instruction moved the stack pointer down by `bytes`.
    pub fn grew(&mut self, bytes: i64) {
        self.set_depth(self.depth().wrapping_add_signed(bytes));
    }

    pub fn reserve(&mut self, bytes: i64) {
        if bytes != 0 {
            self.ri(Code::Sub_rm64_imm32, Register::RSP, bytes as i32);
            self.grew(bytes);
        }
    }

    pub fn push(&mut self, registers: &[Register]) {
        for &register in registers {
            self.op(Instruction::with1(Code::Push_r64, register));
            self.grew(8);
        }
    }

    /// Undoes `push` of the same registers.
    pub fn pop(&mut self, registers: &[Register]) {
        for &register in registers.iter().rev() {
            self.op(Instruction::with1(Code::Pop_r64, register));
            self.grew(-8);
        }
    }

    pub fn read_flags(&mut self, to: Register) {
        self.bare(Code::Pushfq);
        self.grew(8);
        self.pop(&[to]);
    }

    fn branch(&mut self, opcode: &[u8], to: Address) {
        self.bytes.extend(opcode);
        self.relocs.push((self.here(), elf::R_X86_64_PLT32, to));
        self.bytes.extend([0; 4]);
    }

    pub fn call(&mut self, to: Address) {
        self.branch(&[0xe8], to);
    }

    pub fn jump(&mut self, to: Address) {
        self.branch(&[0xe9], to);
    }

    pub fn jump_if(&mut self, condition: Condition, to: Address) {
        self.branch(&[0x0f, condition as u8], to);
    }

    pub fn ret(&mut self) {
        self.returns.push(self.here());
        self.jump(import("__x86_return_thunk"));
    }

    /// The prefix leaves the kernel room to patch in a plain indirect branch.
    fn through_r11(&mut self, opcode: u8) {
        self.indirects.push(self.here());
        self.branch(&[0x2e, opcode], import("__x86_indirect_thunk_r11"));
    }

    pub fn call_r11(&mut self) {
        self.through_r11(0xe8);
    }

    pub fn jump_r11(&mut self) {
        self.through_r11(0xe9);
    }

    /// If the next instruction faults, control goes to the label.
    pub fn on_fault(&mut self, to: Label) {
        self.faults.push((self.here(), to));
    }
}

pub fn import(name: &str) -> Address {
    Address::Import(name.into(), 0)
}
