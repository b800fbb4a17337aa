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
    pub store: Option<Access>,
    /// What it only reads in memory, if loads are to be checked.
    pub loads: [Option<Access>; 2],
    /// The width of its port I/O.
    pub port: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub kind: AccessKind,
    pub size: u8,
    pub is_load: bool,
    /// The register that holds the address, for a string instruction.
    pub pointer: Option<Register>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    /// One element.
    Plain,
    Repeated,
    /// The memory operand, displaced by a bit offset in a register.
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
    with_loads: bool,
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
        loads: [None; 2],
        port,
    };
    if with_loads {
        let is_read = |&operand: &u32| {
            is_memory(insn.op_kind(operand))
                && matches!(info.op_access(operand), OpAccess::Read | OpAccess::CondRead)
        };
        for (load, operand) in (effects.loads.iter_mut()).zip((0..insn.op_count()).filter(is_read))
        {
            let uncheckable = || Cause::UncheckableLoad(spelled(insn.mnemonic()));
            *load = Some(access(insn, operand, true).ok_or_else(uncheckable)?);
        }
    }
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

fn is_memory(kind: OpKind) -> bool {
    use OpKind::*;
    matches!(
        kind,
        Memory | MemorySegRSI | MemoryESRDI | MemorySegESI | MemoryESEDI
    )
}

fn store(insn: &Instruction, info: &InstructionInfo) -> Result<Option<Access>, Cause> {
    use Mnemonic::{Call, Clzero, Pop, Push, Pushfq};
    let written = (info.used_memory().iter()).filter(|memory| is_write(memory.access()));
    let store = match (insn.mnemonic(), written.count()) {
        (Clzero, _) | (Pop, 1..) => None,
        (Call | Push | Pushfq, _) | (_, 0) => return Ok(None),
        (_, 1) => (0..insn.op_count())
            .find(|&operand| is_memory(insn.op_kind(operand)) && is_write(info.op_access(operand)))
            .and_then(|operand| access(insn, operand, false)),
        _ => None,
    };
    (store.map(Some)).ok_or_else(|| Cause::UncheckableStore(spelled(insn.mnemonic())))
}

/// `None` if no check can express what the operand reaches.
fn access(insn: &Instruction, operand: u32, is_load: bool) -> Option<Access> {
    use Mnemonic::{Bt, Btc, Btr, Bts};
    let (pointer, is_per_cpu) = match (insn.op_kind(operand), insn.segment_prefix() == Register::GS)
    {
        (OpKind::Memory, is_per_cpu) => (None, is_per_cpu),
        (OpKind::MemoryESRDI, _) => (Some(Register::RDI), false),
        (OpKind::MemorySegRSI, false) => (Some(Register::RSI), false),
        _ => return None,
    };
    let is_bit =
        matches!(insn.mnemonic(), Bt | Btc | Btr | Bts) && insn.op1_kind() == OpKind::Register;
    let kind = match (is_per_cpu, is_bit) {
        (true, true) => return None,
        (true, false) => AccessKind::PerCpu,
        (false, true) => AccessKind::Bit,
        _ if is_repeated(insn) => AccessKind::Repeated,
        _ => AccessKind::Plain,
    };
    let size = insn.memory_size().size();
    (has_plain_address(insn) && size.is_power_of_two() && size <= 64).then_some(Access {
        kind,
        size: size as u8,
        is_load,
        pointer,
    })
}
