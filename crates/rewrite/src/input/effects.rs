//! What one instruction reads and writes, and whether a module may execute it.

use iced_x86::{
    Instruction, InstructionInfo, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
    RflagsBits,
};

use crate::Cause;
use crate::error::spelled;

/// The six arithmetic flags, in a set of the things that a check destroys.
pub const FLAGS: u8 =
    (RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF) as u8
        | RflagsBits::PF as u8;
/// `%r11`, in the same set. Its low byte counts apart, as it is often used alone.
pub const SCRATCH: u8 = !FLAGS;
const SCRATCH_LOW_BYTE: u8 = 1 << 6;

#[derive(Clone, Copy, Debug, Default)]
pub struct Effects {
    /// Those of [`FLAGS`] and [`SCRATCH`] that it may read.
    pub reads: u8,
    /// Those that it always overwrites.
    pub kills: u8,
    /// The general registers that it may change, by [`register_bit`].
    pub writes: u16,
    /// Its store, unless that is a push.
    pub store: Option<Store>,
    /// The width of its port I/O.
    pub port: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Store {
    pub kind: StoreKind,
    pub size: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreKind {
    /// To the memory operand, or to `(%rdi)` for a single string instruction.
    Plain,
    Repeated,
    /// To the memory operand, displaced by a bit offset in a register.
    Bit,
    PerCpu,
}

/// The bit for a general register of any width; 0 for other registers.
pub fn register_bit(register: Register) -> u16 {
    match register.is_gpr() {
        true => 1 << register.full_register().number(),
        false => 0,
    }
}

/// `in_alternative` says that the instruction is in a variant of an alternative.
pub fn effects(
    factory: &mut InstructionInfoFactory,
    insn: &Instruction,
    in_alternative: bool,
) -> Result<Effects, Cause> {
    let info = factory.info(insn);
    let port = port_width(insn);
    if port.is_none() && is_privileged(insn, info) {
        return Err(Cause::Privileged(spelled(insn.mnemonic())));
    }
    let mut effects = Effects {
        reads: insn.rflags_read() as u8 & FLAGS,
        kills: insn.rflags_modified() as u8 & FLAGS,
        writes: 0,
        store: store(insn, info)?,
        port,
    };
    if in_alternative && insn.mnemonic() == Mnemonic::Pushfq {
        // This is `local_save_flags()`, which wants only the interrupt flag.
        effects.reads = 0;
    }
    if may_do_nothing(insn) {
        effects.kills = 0;
    }
    for used in info.used_registers() {
        let (register, access) = (used.register(), used.access());
        if is_write(access) {
            effects.writes |= register_bit(register);
        }
        if register.full_register() == Register::R11 {
            match (access, register.size()) {
                (OpAccess::Write, 1 | 2) => effects.kills |= SCRATCH_LOW_BYTE,
                (OpAccess::Write, _) => effects.kills |= SCRATCH,
                (OpAccess::CondWrite, _) => {}
                (_, 1) => effects.reads |= SCRATCH_LOW_BYTE,
                _ => effects.reads |= SCRATCH,
            }
        }
    }
    Ok(effects)
}

fn is_write(access: OpAccess) -> bool {
    use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

fn is_repeated(insn: &Instruction) -> bool {
    insn.is_string_instruction() && (insn.has_rep_prefix() || insn.has_repne_prefix())
}

/// Whether a count of zero would leave the flags as they were.
fn may_do_nothing(insn: &Instruction) -> bool {
    use Mnemonic::{Rcl, Rcr, Rol, Ror, Sal, Sar, Shl, Shld, Shr, Shrd};
    match insn.mnemonic() {
        Rcl | Rcr | Rol | Ror | Sal | Sar | Shl | Shr => insn.op1_kind() == OpKind::Register,
        Shld | Shrd => insn.op2_kind() == OpKind::Register,
        _ => is_repeated(insn),
    }
}

fn port_width(insn: &Instruction) -> Option<u8> {
    use Mnemonic::{In, Insb, Insd, Insw, Out, Outsb, Outsd, Outsw};
    match insn.mnemonic() {
        In => Some(insn.op0_register().size() as u8),
        Out => Some(insn.op1_register().size() as u8),
        Insb | Insw | Insd | Outsb | Outsw | Outsd => Some(insn.memory_size().size() as u8),
        _ => None,
    }
}

/// Also true of instructions that need no privilege, but change state that checks rely on.
fn is_privileged(insn: &Instruction, info: &InstructionInfo) -> bool {
    use Mnemonic::*;
    match insn.mnemonic() {
        Cli | Sti | Stac | Clac | Rdpmc | Wbinvd => false,
        Popf | Popfq | Std | Wrfsbase | Wrgsbase | Wrpkru | Xrstor | Xrstor64 => true,
        Vmcall | Vmmcall | Vmfunc | Vmgexit | Enclu | Monitor | Mwait => true,
        _ => {
            insn.is_privileged()
                || (info.used_registers().iter())
                    .any(|used| used.register().is_segment_register() && is_write(used.access()))
        }
    }
}

/// Whether a `lea` can compute the address that `insn` uses, apart from a `%gs` base.
pub fn has_plain_address(insn: &Instruction) -> bool {
    let is_wide = |register: Register| {
        matches!(register, Register::None | Register::RIP) || register.is_gpr64()
    };
    let fits = i32::try_from(insn.memory_displacement64() as i64).is_ok();
    // iced gives a displacement a size of 4 only under an address-size prefix.
    is_wide(insn.memory_base())
        && is_wide(insn.memory_index())
        && insn.memory_displ_size() != 4
        && (fits || insn.memory_base() == Register::RIP)
        && insn.segment_prefix() != Register::FS
}

fn store(insn: &Instruction, info: &InstructionInfo) -> Result<Option<Store>, Cause> {
    use Mnemonic::{Btc, Btr, Bts, Call, Clzero, Pop, Push, Pushfq};
    let uncheckable = || Cause::UncheckableStore(spelled(insn.mnemonic()));
    let mut written = (info.used_memory().iter()).filter(|memory| is_write(memory.access()));
    let memory = match (insn.mnemonic(), written.next()) {
        (Clzero, _) => return Err(uncheckable()),
        (Call | Push | Pushfq, _) | (_, None) => return Ok(None),
        (Pop, _) => return Err(uncheckable()),
        (_, Some(memory)) => memory,
    };
    let is_operand = (0..insn.op_count()).any(|operand| {
        matches!(insn.op_kind(operand), OpKind::Memory | OpKind::MemoryESRDI)
            && is_write(info.op_access(operand))
    });
    let size = insn.memory_size().size();
    if written.next().is_some()
        || !is_operand
        || !has_plain_address(insn)
        || !size.is_power_of_two()
        || size > 64
    {
        return Err(uncheckable());
    }
    let is_bit = matches!(insn.mnemonic(), Btc | Btr | Bts) && insn.op1_kind() == OpKind::Register;
    let kind = match memory.segment() {
        Register::GS if !is_bit => StoreKind::PerCpu,
        Register::GS => return Err(uncheckable()),
        _ if is_bit => StoreKind::Bit,
        _ if is_repeated(insn) => StoreKind::Repeated,
        _ => StoreKind::Plain,
    };
    let size = size as u8;
    Ok(Some(Store { kind, size }))
}
