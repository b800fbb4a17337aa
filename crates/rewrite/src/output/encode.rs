//! Encodings of the few instructions that the rewriter adds.

use std::borrow::Cow;

use iced_x86::Register;
use ringfence_kmod::elf;

use super::assembler::{Assembler, Branch, Label, Referent};
use crate::analysis::Operand;

pub const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
pub const NOP5: [u8; 5] = [0x0f, 0x1f, 0x44, 0x00, 0x00];
pub const UD2: [u8; 2] = [0x0f, 0x0b];
pub const GS_PREFIX: [u8; 1] = [0x65];
pub const PUSHF: [u8; 1] = [0x9c];
/// `push $0`, to be relocated.
pub const PUSH_ADDRESS: [u8; 5] = [0x68, 0, 0, 0, 0];
pub const POPF: [u8; 1] = [0x9d];
pub const POP_R11: [u8; 2] = [0x41, 0x5b];
/// `lea 8(%rsp), %rsp`, which leaves the flags alone.
pub const DROP_WORD: [u8; 5] = [0x48, 0x8d, 0x64, 0x24, 0x08];
/// `movzwl %dx, %r11d`.
pub const PORT_FROM_DX: [u8; 4] = [0x44, 0x0f, 0xb7, 0xda];
pub const IF_NOT_BELOW: Branch = Branch::If(3);
pub const IF_EQUAL: Branch = Branch::If(4);
pub const IF_NOT_EQUAL: Branch = Branch::If(5);

/// The opcodes that put a memory operand's address, or its contents, in a register.
#[derive(Clone, Copy)]
pub enum Load {
    Address = 0x8d,
    Contents = 0x8b,
}

/// The opcodes, for one byte, that take `(%r11)` and an immediate.
#[derive(Clone, Copy)]
pub enum ShadowOp {
    Compare = 0x80,
    Set = 0xc6,
}

impl Assembler {
    pub fn branch_to_symbol(&mut self, branch: Branch, name: impl Into<Cow<'static, str>>) {
        branch.opcode().for_each(|byte| self.put(&[byte]));
        self.put(&[0; 4]);
        self.refer(4, elf::R_X86_64_PLT32, Referent::Named(name.into()), -4);
    }

    pub fn push(&mut self, register: Register) {
        let number = register.full_register().number() as u8;
        if number >= 8 {
            self.put(&[0x41]);
        }
        self.put(&[0x50 | number & 7]);
    }

    pub fn copy_to_r11(&mut self, source: Register) {
        let number = source.number() as u8;
        self.put(&[0x49 | number >> 3 << 2, 0x89, 0xc3 | (number & 7) << 3]);
    }

    /// `cmp $VALUE, REGISTER`. Without a value it ends with four bytes of zeros.
    pub fn compare(&mut self, register: Register, value: Option<i32>) {
        let number = register.number() as u8;
        let (prefix, modrm) = (0x48 | number >> 3, 0xf8 | number & 7);
        match value.map(i8::try_from) {
            Some(Ok(small)) => self.put(&[prefix, 0x83, modrm, small as u8]),
            _ => {
                self.put(&[prefix, 0x81, modrm]);
                self.put(&value.unwrap_or(0).to_le_bytes());
            }
        }
    }

    /// `movb $1, .ringfence.coverage+NUMBER(%rip)`.
    pub fn set_coverage_byte(&mut self, number: usize) {
        self.put(&[0xc6, 0x05, 0, 0, 0, 0, 1]);
        self.refer(5, elf::R_X86_64_PC32, Referent::Coverage, number as i64 - 5);
    }

    pub fn set_r11(&mut self, value: u32) {
        self.put(&[0x41, 0xbb]);
        self.put(&value.to_le_bytes());
    }

    /// Ends with the displacement, which is four bytes of zeros if the operand has a field.
    pub fn load_r11(&mut self, load: Load, operand: &Operand) {
        const R11: u8 = 3 << 3;
        const HAS_SIB: u8 = 4;
        const NO_INDEX: u8 = 4;
        const NO_BASE: u8 = 5;
        let number = |register: Register| register.is_gpr().then(|| register.number() as u8);
        let (base, index) = (number(operand.base), number(operand.index));
        let extension = |number: Option<u8>| number.unwrap_or(0) >> 3;
        self.put(&[0x4c | extension(index) << 1 | extension(base), load as u8]);

        let displacement = operand.field.map_or(operand.displacement as i32, |_| 0);
        let (mode, len) = match base {
            None => (0, 4),
            Some(_) if operand.field.is_some() => (0x80, 4),
            Some(base) if displacement == 0 && base & 7 != NO_BASE => (0, 0),
            Some(_) if i8::try_from(displacement).is_ok() => (0x40, 1),
            Some(_) => (0x80, 4),
        };
        match (base, index) {
            _ if operand.base == Register::RIP => self.put(&[R11 | NO_BASE]),
            (Some(base), None) if base & 7 != HAS_SIB => self.put(&[mode | R11 | base & 7]),
            _ => {
                let scale = operand.scale.trailing_zeros() as u8;
                let (base, index) = (base.unwrap_or(NO_BASE), index.unwrap_or(NO_INDEX));
                self.put(&[
                    mode | R11 | HAS_SIB,
                    scale << 6 | (index & 7) << 3 | base & 7,
                ]);
            }
        }
        self.put(&displacement.to_le_bytes()[..len]);
    }

    /// `shr $3, %r11; add __rf_shadow(%rip), %r11`.
    pub fn r11_to_shadow(&mut self) {
        self.put(&[0x49, 0xc1, 0xeb, 0x03, 0x4c, 0x03, 0x1d, 0, 0, 0, 0]);
        let shadow = Referent::Named("__rf_shadow".into());
        self.refer(4, elf::R_X86_64_PC32, shadow, -4);
    }

    /// `test $7, REGISTER`, on its low byte.
    pub fn test_alignment(&mut self, register: Register) {
        let number = register.number() as u8;
        self.put(&[0x40 | number >> 3, 0xf6, 0xc0 | number & 7, 7]);
    }

    /// `movzbl (%r11), %r11d; cmpb $SIZE, __rf_runs+BYTE(,%r11,8)`.
    pub fn compare_run(&mut self, byte: i64, size: u8) {
        self.put(&[0x45, 0x0f, 0xb6, 0x1b, 0x42, 0x80, 0x3c, 0xdd, 0, 0, 0, 0]);
        let runs = Referent::Named("__rf_runs".into());
        self.refer(4, elf::R_X86_64_32S, runs, byte);
        self.put(&[size]);
    }

    /// Compares or sets `width` bytes at `offset(%r11)`, each to `byte`. Returns
    /// the place of the immediate, which always has the full width.
    pub fn shadow_op(&mut self, op: ShadowOp, offset: i32, width: u8, byte: u8) -> Label {
        if width == 2 {
            self.put(&[0x66]);
        }
        self.put(&[0x41, op as u8 | u8::from(width > 1)]);
        let modrm = match op {
            ShadowOp::Compare => 7 << 3 | 3,
            ShadowOp::Set => 3,
        };
        match i8::try_from(offset) {
            Ok(0) => self.put(&[modrm]),
            Ok(near) => self.put(&[0x40 | modrm, near as u8]),
            Err(_) => {
                self.put(&[0x80 | modrm]);
                self.put(&offset.to_le_bytes());
            }
        }
        let immediate = self.here();
        self.put(&[byte; 4][..width.into()]);
        immediate
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::{Code, Decoder, DecoderOptions};

    use super::*;

    #[test]
    fn every_address_form_decodes_to_itself() {
        let registers = || {
            (0..16u32)
                .map(|number| Register::RAX + number)
                .chain([Register::None])
        };
        for base in registers() {
            for index in registers().filter(|&index| index != Register::RSP) {
                for (displacement, scale) in [(0, 1), (-128, 2), (128, 4), (-0x1234_5678, 8)] {
                    let scale = if index == Register::None { 1 } else { scale };
                    let operand = Operand {
                        index,
                        scale,
                        ..Operand::at(base, displacement)
                    };
                    let mut asm = Assembler::default();
                    asm.load_r11(Load::Address, &operand);
                    let bytes = asm.finish().bytes;
                    let insn = Decoder::new(64, &bytes, DecoderOptions::NONE).decode();
                    assert_eq!(
                        (insn.code(), insn.op0_register(), insn.len()),
                        (Code::Lea_r64_m, Register::R11, bytes.len())
                    );
                    assert_eq!(
                        (
                            insn.memory_base(),
                            insn.memory_index(),
                            insn.memory_index_scale()
                        ),
                        (base, index, scale)
                    );
                    assert_eq!(insn.memory_displacement64() as i64, displacement);
                }
            }
        }
    }
}
