//! `.text`, decoded from its first byte to its last.
//!
//! Every way into the code is later shown to lead to the start of one of these
//! instructions, so no other reading of the bytes can run.

use iced_x86::{
    ConstantOffsets, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory,
    Mnemonic, OpAccess, Register,
};
use ringfence_kmod::{Reloc, elf};

use crate::image::{self, Base, Image, Target};
use crate::{Error, Rule, allowed};

/// A set of general registers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Registers(pub u16);

impl Registers {
    pub fn with(self, register: Register) -> Self {
        match register.is_gpr() {
            true => Registers(self.0 | 1 << register.full_register().number()),
            false => self,
        }
    }

    pub fn meets(self, other: Registers) -> bool {
        self.0 & other.0 != 0
    }

    pub fn has(self, register: Register) -> bool {
        self.meets(Registers::default().with(register))
    }
}

pub struct Insn {
    pub raw: Instruction,
    /// The memory operand's displacement, if relocated or relative to `%rip`.
    pub displacement: Option<Target>,
    /// The immediate, if relocated.
    pub immediate: Option<Target>,
    /// Where a call or a jump leads.
    pub branch: Option<Target>,
    pub writes: Registers,
    /// Whether it may write memory, other than by pushing.
    pub stores: bool,
    /// Bit `n` is set if operand `n` is only read.
    pub inputs: u8,
}

impl Insn {
    pub fn is(&self, mnemonic: Mnemonic) -> bool {
        self.raw.mnemonic() == mnemonic
    }

    pub fn branches(&self, mnemonic: Mnemonic, base: Base) -> bool {
        self.is(mnemonic) && self.branch.is_some_and(|target| target.is(base))
    }
}

/// What a function symbol says of the instruction that it names. These are
/// claims: every arrival at a `Function` is checked as a call or a tail call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Start {
    Nothing,
    /// Padding, or the cold part of a function, which runs in that function's frame.
    Fragment,
    Function,
}

/// Instructions are known by their index in `insns`.
pub struct Code<'a> {
    pub image: &'a Image<'a>,
    pub insns: Vec<Insn>,
    pub starts: Vec<Start>,
    /// For each byte, the instruction that starts there.
    indices: Vec<Option<u32>>,
}

impl<'a> Code<'a> {
    pub fn decode(image: &'a Image<'a>) -> Result<Self, Error> {
        let text = &image.text.data;
        let mut decoder = Decoder::new(64, text, DecoderOptions::NONE);
        let mut factory = InstructionInfoFactory::new();
        let mut relocs = image::sorted(image.text).into_iter().peekable();
        let mut indices = vec![None; text.len()];
        let mut insns = Vec::new();
        while decoder.can_decode() {
            let raw = decoder.decode();
            let fault = |rule| image.fault(rule, raw.ip());
            if raw.is_invalid() {
                return Err(fault(Rule::Undecodable));
            }
            allowed::check(&raw, &text[raw.ip() as usize..][..raw.len()]).map_err(fault)?;
            let mut insn = describe(raw, &mut factory);
            while let Some(reloc) = relocs.next_if(|reloc| reloc.offset < raw.next_ip()) {
                let fields = decoder.get_constant_offsets(&raw);
                relocate(&mut insn, &fields, reloc, image.target(reloc)).map_err(fault)?;
            }
            indices[raw.ip() as usize] = Some(insns.len() as u32);
            insns.push(insn);
        }

        let mut code = Code {
            image,
            starts: vec![Start::Nothing; insns.len()],
            insns,
            indices,
        };
        for symbol in image.functions() {
            let is_fragment = symbol.name.starts_with("__pfx_") || symbol.name.contains(".cold");
            if let Some(index) = code.index(in_text(symbol.value)) {
                code.starts[index] = code.starts[index].max(match is_fragment {
                    true => Start::Fragment,
                    false => Start::Function,
                });
            }
        }
        Ok(code)
    }

    /// The instruction that starts at `target`.
    pub fn index(&self, target: Target) -> Option<usize> {
        let index = (*self.indices.get(usize::try_from(target.offset).ok()?)?)?;
        (target.base == Base::Text).then_some(index as usize)
    }

    /// Empty past the last instruction.
    pub fn bytes(&self, index: usize) -> &'a [u8] {
        self.insns.get(index).map_or(&[], |insn| {
            &self.image.text.data[insn.raw.ip() as usize..][..insn.raw.len()]
        })
    }

    pub fn fault(&self, rule: Rule, index: usize) -> Error {
        let end = self.image.text.data.len() as u64;
        let offset = self.insns.get(index).map_or(end, |insn| insn.raw.ip());
        self.image.fault(rule, offset)
    }
}

pub fn in_text(offset: u64) -> Target {
    Target {
        base: Base::Text,
        offset: offset as i64,
    }
}

fn describe(raw: Instruction, factory: &mut InstructionInfoFactory) -> Insn {
    use FlowControl::{Call, ConditionalBranch, UnconditionalBranch};
    use OpAccess::{CondRead, NoMemAccess, Read};
    let is_write = |access| !matches!(access, OpAccess::None | Read | CondRead | NoMemAccess);
    let is_branch = matches!(
        raw.flow_control(),
        Call | ConditionalBranch | UnconditionalBranch
    );
    let pushes = raw.stack_pointer_increment() < 0;
    let info = factory.info(&raw);
    Insn {
        raw,
        displacement: (raw.is_ip_rel_memory_operand())
            .then(|| in_text(raw.ip_rel_memory_address())),
        immediate: None,
        branch: is_branch.then(|| in_text(raw.near_branch_target())),
        writes: (info.used_registers().iter())
            .filter(|used| is_write(used.access()))
            .fold(Registers::default(), |set, used| set.with(used.register())),
        inputs: (0..raw.op_count())
            .filter(|&operand| matches!(info.op_access(operand), Read | CondRead))
            .fold(0, |set, operand| set | 1 << operand),
        stores: !pushes && (info.used_memory().iter()).any(|used| is_write(used.access())),
    }
}

/// Accepts only a relocation that fills one whole constant, so that the
/// instruction's length, operation and registers are the same once it is loaded.
fn relocate(
    insn: &mut Insn,
    fields: &ConstantOffsets,
    reloc: &Reloc,
    target: Target,
) -> Result<(), Rule> {
    use elf::{R_X86_64_32, R_X86_64_32S, R_X86_64_64, R_X86_64_PC32};
    let raw = insn.raw;
    let fills = |offset: usize, size: usize| {
        reloc.offset == raw.ip() + offset as u64 && reloc.width() == Some(size as u64)
    };
    let displacement = fills(fields.displacement_offset(), fields.displacement_size());
    let immediate = fills(fields.immediate_offset(), fields.immediate_size());
    // The processor counts from the end of the instruction, the loader from the field.
    let relative = Some(target.plus((raw.next_ip() - reloc.offset) as i64));
    match image::kind(reloc) {
        R_X86_64_PC32 if immediate && insn.branch.is_some() => insn.branch = relative,
        R_X86_64_PC32 if displacement && raw.memory_base() == Register::RIP => {
            insn.displacement = relative;
        }
        R_X86_64_32S | R_X86_64_64 if displacement && !raw.is_ip_rel_memory_operand() => {
            insn.displacement = Some(target);
        }
        R_X86_64_32 | R_X86_64_32S | R_X86_64_64 if immediate && insn.branch.is_none() => {
            insn.immediate = Some(target);
        }
        _ => return Err(Rule::OperandRelocation),
    }
    Ok(())
}
