//! Ties table entries and pointers in data to the instructions that they name.

use iced_x86::{Code, Register};
use ringfence_kmod::{Place, elf};
use rustc_hash::{FxHashMap, FxHashSet};

use super::decode::Index;
use super::tables::{self, Entry};
use super::{Address, Role, register_bit};
use crate::program::{Dest, Fixup, NodeId, Op, Program};
use crate::{Cause, Error};

/// The iterator behind each tracepoint's trampoline.
pub type Trampolines = FxHashMap<Address, NodeId>;

/// `jmp`, with its operand left to the loader, and `ud1`.
const TRAMPOLINE: [u8; 8] = [0xe9, 0, 0, 0, 0, 0x0f, 0xb9, 0xcc];
/// `BUGFLAG_WARNING`.
const WARNING: u8 = 1;

pub fn trampolines(program: &Program, index: &Index) -> Result<Trampolines, Error> {
    let module = program.module;
    let mut trampolines = Trampolines::default();
    let Some(section) = (program.roles.iter()).position(|role| *role == Role::Trampolines) else {
        return Ok(trampolines);
    };
    let tracepoints: FxHashSet<_> = (module.symbols.iter())
        .filter(|symbol| symbol.place == Place::Section(section))
        .filter(|symbol| symbol.name.starts_with("__SCT__tp_func_"))
        .map(|symbol| symbol.value)
        .collect();
    let code = &module.sections[section];
    let refuse = |at| tables::refuse(&code.name, at, Cause::StaticCall);
    let mut relocs = tables::sorted_relocs(code).into_iter();
    for (number, bytes) in code.data.chunks(TRAMPOLINE.len()).enumerate() {
        let at = number * TRAMPOLINE.len();
        let iterator = (relocs.next())
            .filter(|reloc| reloc.offset == at as u64 + 1)
            .filter(|reloc| matches!(reloc.kind, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32))
            .filter(|_| bytes == TRAMPOLINE && tracepoints.contains(&(at as u64)))
            .and_then(|reloc| Address::of(module, reloc.symbol, reloc.addend))
            .and_then(|address| index.node_at(address.plus(4)))
            .ok_or_else(|| refuse(at))?;
        let offset = at as i64;
        trampolines.insert(Address { section, offset }, iterator);
    }
    match relocs.next() {
        Some(extra) => Err(refuse(extra.offset as usize)),
        None => Ok(trampolines),
    }
}

pub fn attach(program: &mut Program, index: &Index) -> Result<(), Error> {
    jump_labels(program, index)?;
    warnings(program, index)?;
    exceptions(program, index)?;
    pointers(program, index)
}

fn nodes<const N: usize>(entry: &Entry<N>, index: &Index) -> Result<[NodeId; N], Error> {
    let mut nodes = [0; N];
    for (node, &address) in nodes.iter_mut().zip(&entry.addresses) {
        *node = (index.node_at(address)).ok_or_else(|| entry.refuse(Cause::NotAnInstruction))?;
    }
    Ok(nodes)
}

fn jump_labels(program: &mut Program, index: &Index) -> Result<(), Error> {
    for entry in tables::jump_labels(program.module)? {
        let [site, to] = nodes(&entry, index)?;
        let node = &mut program.nodes[site];
        let is_jump = node.op
            == Op::Jump {
                condition: None,
                to: Dest::Node(to),
            };
        if !(is_jump || node.op == Op::Padding) || !matches!(node.bytes.len(), 2 | 5) {
            return Err(entry.refuse(Cause::BadSite));
        }
        node.op = Op::JumpLabel {
            to,
            is_jump,
            record: Box::new(entry.record),
        };
    }
    Ok(())
}

/// A `ud2` is a trap unless an entry makes it a warning, after which the kernel resumes.
fn warnings(program: &mut Program, index: &Index) -> Result<(), Error> {
    for entry in tables::bugs(program.module)? {
        let [site] = nodes(&entry, index)?;
        let node = &mut program.nodes[site];
        if node.op != Op::Trap || node.insn.code() != Code::Ud2 {
            return Err(entry.refuse(Cause::BadSite));
        }
        if entry.record.bytes[6] & WARNING != 0 {
            node.op = Op::Warn(Box::new(entry.record));
        }
    }
    Ok(())
}

fn exceptions(program: &mut Program, index: &Index) -> Result<(), Error> {
    for entry in tables::exceptions(program.module)? {
        let [site, to] = nodes(&entry, index)?;
        let data = entry.word();
        let sets =
            fixup_register(data).ok_or_else(|| entry.refuse(Cause::FixupType(data as u8)))?;
        let node = &mut program.nodes[site];
        node.effects.writes |= register_bit(sets);
        if node.op != Op::Plain
            || node.fixup.is_some()
            || node.effects.writes & register_bit(Register::RSP) != 0
        {
            return Err(entry.refuse(Cause::BadSite));
        }
        node.fixup = Some(Fixup { to, data });
    }
    Ok(())
}

/// The register that a fix-up sets, which may be `Register::None`, if that is all it does.
fn fixup_register(data: u32) -> Option<Register> {
    const DEFAULT: u8 = 1;
    const FAULT: u8 = 2;
    const IMM_REG: u8 = 17;
    /// Sets the destination of the load that faulted.
    const ZEROPAD: u8 = 20;
    match data as u8 {
        DEFAULT | Fixup::USER_ACCESS | ZEROPAD => Some(Register::None),
        FAULT => Some(Register::RAX),
        IMM_REG => Some(Register::RAX + (data >> 8 & 0xf)),
        _ => None,
    }
}

fn pointers(program: &mut Program, index: &Index) -> Result<(), Error> {
    let module = program.module;
    for (number, section) in module.sections.iter().enumerate() {
        let Some(bias) = program.roles[number].pointer_bias() else {
            continue;
        };
        for (position, reloc) in section.relocs.iter().enumerate() {
            let labels = &program.labels;
            let label =
                || labels.binary_search_by_key(&(number, position), |l| (l.section, l.reloc));
            let Some(address) = Address::of(module, reloc.symbol, reloc.addend)
                .filter(|address| program.roles[address.section] == Role::Code && label().is_err())
            else {
                continue;
            };
            let function = (index.node_at(address.plus(bias)))
                .ok_or(Cause::NotAnInstruction)
                .and_then(|id| program.function_at(id).ok_or(Cause::JumpTable))
                .map_err(|cause| tables::refuse(&section.name, reloc.offset as usize, cause))?;
            program.pointers.push((number, position, function));
        }
    }
    Ok(())
}
