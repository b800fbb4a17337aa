//! What an instruction writes and reads, and what a check permits, in the same terms.

use iced_x86::{Code, Mnemonic, OpKind, Register};

use crate::Rule;
use crate::code::{Insn, Registers};
use crate::image::{Base, Target};

/// `symbol + base + index * scale + offset`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address {
    pub symbol: Option<Base>,
    pub base: Register,
    pub index: Register,
    pub scale: u32,
    pub offset: i64,
}

impl Address {
    /// The explicit memory operand, if it is computed in 64 bits.
    pub fn of(insn: &Insn) -> Option<Address> {
        let raw = &insn.raw;
        let base = match raw.memory_base() {
            Register::RIP => Register::None,
            base => base,
        };
        let index = raw.memory_index();
        let is_wide = |register: Register| register == Register::None || register.is_gpr64();
        // The decoder gives a size of 4 to a displacement only under an address-size prefix.
        let is_plain = is_wide(base) && is_wide(index) && raw.memory_displ_size() != 4;
        (is_plain && raw.op_kinds().any(|kind| kind == OpKind::Memory)).then(|| Address {
            symbol: insn.displacement.map(|target| target.base),
            base,
            index,
            scale: match index {
                Register::None => 1,
                _ => raw.memory_index_scale(),
            },
            offset: (insn.displacement).map_or(raw.memory_displacement64() as i64, |t| t.offset),
        })
    }

    /// The address in one register.
    pub fn at(base: Register) -> Address {
        Address {
            symbol: None,
            base,
            index: Register::None,
            scale: 1,
            offset: 0,
        }
    }

    /// How far it lies past `other`, if that is the same whatever the registers hold.
    pub fn past(self, other: Address) -> Option<i64> {
        let offset = other.offset;
        (Address { offset, ..self } == other).then(|| self.offset.wrapping_sub(offset))
    }

    /// The same place, as it was written before `pushed` bytes went on the stack.
    pub fn before_pushing(mut self, pushed: i32) -> Address {
        if self.base == Register::RSP {
            self.offset = self.offset.wrapping_sub(pushed.into());
        }
        self
    }

    pub fn registers(self) -> Registers {
        Registers::default().with(self.base).with(self.index)
    }
}

/// Sizes are in bytes, from 1 to 64.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Store(Address, u8),
    PerCpu(Address, u8),
    /// A bit, at the offset that a register holds.
    Bit(Address, Register, u8),
    /// `%rcx` elements from `%rdi`.
    Rep(u8),
    /// A fixed port, or that in `%dx`.
    Port(Option<u32>, u8),
    Load(Address, Reach, u8),
}

/// How a load goes on from its address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Element,
    PerCpu,
    /// To a bit, at the offset that a register holds.
    Bit(Register),
    /// For `%rcx` elements.
    Rep,
}

impl Access {
    pub fn port(insn: &Insn) -> Option<Access> {
        use Mnemonic::{In, Insb, Insd, Insw, Out, Outsb, Outsd, Outsw};
        let raw = &insn.raw;
        let size = match raw.mnemonic() {
            In => raw.op0_register().size(),
            Out => raw.op1_register().size(),
            Insb | Insw | Insd | Outsb | Outsw | Outsd => raw.memory_size().size(),
            _ => return None,
        };
        let is_fixed = raw.op_kinds().any(|kind| kind == OpKind::Immediate8);
        let port = is_fixed.then(|| raw.immediate8().into());
        Some(Access::Port(port, size as u8))
    }

    /// Of the allowed instructions, only those that pop read memory that no operand names.
    pub fn load(insn: &Insn, operand: u32) -> Result<Option<Access>, Rule> {
        let (raw, kind) = (&insn.raw, insn.raw.op_kind(operand));
        let is_per_cpu = raw.memory_segment() == Register::GS;
        let is_bit = insn.is(Mnemonic::Bt) && raw.op1_kind() == OpKind::Register;
        let string = |pointer| match raw.has_rep_prefix() || raw.has_repne_prefix() {
            true => (Some(Address::at(pointer)), Reach::Rep),
            false => (Some(Address::at(pointer)), Reach::Element),
        };
        let (address, reach) = match (kind, is_per_cpu, is_bit) {
            _ if insn.inputs >> operand & 1 == 0 || kind < OpKind::MemorySegSI => return Ok(None),
            (OpKind::MemorySegRSI, false, _) => string(Register::RSI),
            (OpKind::MemoryESRDI, ..) => string(Register::RDI),
            (OpKind::Memory, false, false) => (Address::of(insn), Reach::Element),
            (OpKind::Memory, true, false) => (Address::of(insn), Reach::PerCpu),
            (OpKind::Memory, false, true) => (
                Address::of(insn),
                Reach::Bit(raw.op1_register().full_register()),
            ),
            _ => return Err(Rule::Instruction),
        };
        match (address, raw.memory_size().size()) {
            (Some(address), size @ 1..=64) => Ok(Some(Access::Load(address, reach, size as u8))),
            _ => Err(Rule::Instruction),
        }
    }

    /// Refuses an instruction whose reach no check can express.
    pub fn store(insn: &Insn) -> Result<Option<Access>, Rule> {
        let raw = &insn.raw;
        if !insn.stores {
            return Ok(None);
        }
        let size = raw.memory_size().size();
        // `pop` works out its address after it has moved the stack pointer.
        if !(1..=64).contains(&size) || insn.is(Mnemonic::Pop) {
            return Err(Rule::Instruction);
        }
        let size = size as u8;
        if raw.op0_kind() == OpKind::MemoryESRDI {
            return Ok(Some(match raw.has_rep_prefix() || raw.has_repne_prefix() {
                true => Access::Rep(size),
                false => Access::Store(Address::at(Register::RDI), size),
            }));
        }
        let address = Address::of(insn).ok_or(Rule::Instruction)?;
        let reaches_out = matches!(
            raw.mnemonic(),
            Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc
        ) && raw.op1_kind() == OpKind::Register;
        Ok(Some(
            match (raw.memory_segment() == Register::GS, reaches_out) {
                (false, false) => Access::Store(address, size),
                (true, false) => Access::PerCpu(address, size),
                (false, true) => Access::Bit(address, raw.op1_register().full_register(), size),
                (true, true) => return Err(Rule::Instruction),
            },
        ))
    }
}

/// What an 8-byte `mov` stores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Word {
    Register(Register),
    Null,
    Address(Target),
}

impl Word {
    /// None if it comes from a register that is among those `changed`.
    pub fn of(insn: &Insn, changed: Registers) -> Option<Word> {
        let source = insn.raw.op1_register();
        match (insn.raw.code(), insn.immediate) {
            (Code::Mov_rm64_r64, _) if !changed.has(source) => Some(Word::Register(source)),
            (Code::Mov_rm64_imm32, Some(target)) => Some(Word::Address(target)),
            (Code::Mov_rm64_imm32, None) if insn.raw.immediate32to64() == 0 => Some(Word::Null),
            _ => None,
        }
    }
}

/// What has been checked, for as long as its registers keep their values.
#[derive(Clone, Copy)]
pub enum Permit {
    /// What may be written, and what may be read. Bit `n` stands for the byte `n` past the address.
    Bytes(Address, u64, u64),
    Only(Access),
}

/// The mask of `size` bytes at `address`, if they lie in the `reach` bytes from `start`.
pub fn mask(start: Address, reach: u8, address: Address, size: u8) -> Option<u64> {
    let first = address.past(start)?;
    (0..=i64::from(reach) - i64::from(size))
        .contains(&first)
        .then(|| u64::MAX >> (64 - size) << first)
}

impl Permit {
    pub fn covers(self, access: Access) -> bool {
        match (self, access) {
            (Permit::Bytes(start, checked, _), Access::Store(address, size))
            | (Permit::Bytes(start, _, checked), Access::Load(address, Reach::Element, size)) => {
                mask(start, 64, address, size).is_some_and(|bytes| bytes & !checked == 0)
            }
            (Permit::Bytes(..), _) => false,
            (Permit::Only(checked), _) => checked == access,
        }
    }

    pub fn registers(self) -> Registers {
        let none = Registers::default();
        match self {
            Permit::Bytes(address, ..)
            | Permit::Only(
                Access::Store(address, _)
                | Access::PerCpu(address, _)
                | Access::Load(address, Reach::Element | Reach::PerCpu, _),
            ) => address.registers(),
            Permit::Only(Access::Load(address, Reach::Rep, _)) => {
                address.registers().with(Register::RCX)
            }
            Permit::Only(
                Access::Bit(address, offset, _) | Access::Load(address, Reach::Bit(offset), _),
            ) => address.registers().with(offset),
            Permit::Only(Access::Rep(_)) => none.with(Register::RDI).with(Register::RCX),
            Permit::Only(Access::Port(None, _)) => none.with(Register::RDX),
            Permit::Only(Access::Port(Some(_), _)) => none,
        }
    }
}
