//! Every store comes after its check, in code that runs straight from one to the other.

use iced_x86::{Mnemonic, Register};

use crate::access::{Access, Address, Permit, Word};
use crate::checks::{Checks, Role};
use crate::code::{Code, Insn, Registers, Start};
use crate::image::{Base, Target};
use crate::sites::Sites;
use crate::{Error, Rule, data};

/// What is left to the analysis of frames, for each instruction.
pub struct Unchecked {
    /// Whether control may arrive other than from the instruction before.
    pub is_label: Vec<bool>,
    /// Whether it makes a store that is sound only inside the frame.
    pub stores_to_frame: Vec<bool>,
}

pub fn check(code: &Code, sites: &Sites, checks: &Checks) -> Result<Unchecked, Error> {
    let is_label = labels(code, sites, checks)?;
    let mut stores_to_frame = vec![false; code.insns.len()];
    let mut permit: Option<Permit> = None;
    // The words of the permit's check, and the registers written since.
    let (mut words, mut changed) = (&[][..], Registers::default());
    for (index, insn) in code.insns.iter().enumerate() {
        let fault = |rule| code.fault(rule, index);
        let role = checks.roles[index];
        let is_patched = sites.patches.contains_key(&index);
        if role != Role::Plain && (is_patched || sites.fixups.contains_key(&index)) {
            return Err(fault(Rule::IntoCheck));
        }
        let writes = match role {
            Role::Inside if is_label[index] => return Err(fault(Rule::IntoCheck)),
            Role::Inside => continue,
            Role::Head(sequence) => {
                permit = checks.sequences[sequence].permit;
                (words, changed) = (&checks.sequences[sequence].words[..], Registers::default());
                checks.sequences[sequence].writes
            }
            Role::Plain => {
                // A call could free what was checked, and so could the kernel in a warning.
                if is_label[index] || is_patched || insn.branch.is_some() || insn.is(Mnemonic::Ud2)
                {
                    permit = None;
                }
                let is_listed =
                    |access| Word::of(insn, changed).is_some_and(|w| words.contains(&(access, w)));
                if let Some(access) = Access::of(insn).map_err(fault)?
                    && !permit.is_some_and(|permit| permit.covers(access) || is_listed(access))
                {
                    stores_to_frame[index] = excuse(code, insn, access).map_err(fault)?;
                }
                insn.writes
            }
        };
        changed.0 |= writes.0;
        permit = permit.filter(|permit| !permit.registers().meets(writes));
    }
    Ok(Unchecked {
        is_label,
        stores_to_frame,
    })
}

/// Accepts a store that needs no check, and says whether it must lie in the frame.
fn excuse(code: &Code, insn: &Insn, access: Access) -> Result<bool, Rule> {
    use Mnemonic::{Add, Dec, Inc, Sub};
    let preempt_count = Address {
        symbol: Some(Base::Preemption),
        offset: code.image.dialect.preempt_count.1,
        ..Address::at(Register::None)
    };
    match access {
        Access::PerCpu(address, 4)
            if address == preempt_count && matches!(insn.raw.mnemonic(), Inc | Dec | Add | Sub) =>
        {
            Ok(false)
        }
        Access::Store(address, _) => {
            let is_from = |register| address.past(Address::at(register)).is_some();
            (is_from(Register::RSP) || is_from(Register::RBP))
                .then_some(true)
                .ok_or(Rule::Unchecked)
        }
        _ => Err(Rule::Unchecked),
    }
}

/// Marks every instruction that anything names, and refuses what may not be named.
fn labels(code: &Code, sites: &Sites, checks: &Checks) -> Result<Vec<bool>, Error> {
    let mut is_label = vec![false; code.insns.len()];
    let end = code.image.text.data.len() as i64;
    for &symbol in &code.image.symbols {
        if symbol.base == Base::Text && symbol.offset != end {
            let fault = || (code.image).fault(Rule::IntoInstruction, symbol.offset as u64);
            is_label[code.index(symbol).ok_or_else(fault)?] = true;
        }
    }
    let resumed = sites.fixups.values().map(|fixup| &fixup.to);
    for &index in sites.patches.values().flatten().chain(resumed) {
        is_label[index] = true;
    }
    for (index, insn) in code.insns.iter().enumerate() {
        if checks.roles[index] != Role::Plain {
            continue;
        }
        let fault = |rule| code.fault(rule, index);
        if insn.is(Mnemonic::Popfq) {
            return Err(fault(Rule::OutsideCheck));
        }
        let branch = insn.branch.map(|target| destination(code, index, target));
        let operands = [insn.displacement, insn.immediate].into_iter().flatten();
        for named in operands.map(|target| operand(code, target)).chain(branch) {
            if let Some(label) = named.map_err(fault)? {
                is_label[label] = true;
            }
        }
    }
    Ok(is_label)
}

/// Code may take the address of one of its instructions, as it does to tell
/// the kernel who is calling. That of a function has to be its gate's.
fn operand(code: &Code, target: Target) -> Result<Option<usize>, Rule> {
    match target.base {
        Base::Text => match code.index(target).ok_or(Rule::IntoInstruction)? {
            index if code.starts[index] == Start::Function => Err(Rule::CodeAddress),
            index => Ok(Some(index)),
        },
        Base::Shadow => Err(Rule::OutsideCheck),
        _ if data::may_take(code.image, target) => Ok(None),
        _ => Err(Rule::CodeAddress),
    }
}

fn destination(code: &Code, index: usize, target: Target) -> Result<Option<usize>, Rule> {
    use Mnemonic::{Call, Int3, Jmp};
    let mnemonic = code.insns[index].raw.mnemonic();
    match (target.base, target.offset, mnemonic) {
        (Base::Text, ..) => match code.index(target).ok_or(Rule::IntoInstruction)? {
            to if mnemonic == Call && code.starts[to] != Start::Function => Err(Rule::NotAFunction),
            to => Ok(Some(to)),
        },
        (Base::Trap, 0, Call) => match code.insns.get(index + 1) {
            Some(next) if next.is(Int3) => Ok(None),
            _ => Err(Rule::Trap),
        },
        (Base::Call, 0, _)
        | (Base::IndirectCall, 0, Call | Jmp)
        | (Base::Fentry | Base::Stack(_), 0, Call)
        | (Base::ReturnThunk, 0, Jmp) => Ok(None),
        (Base::Helper(..) | Base::FrameFault, ..) => Err(Rule::OutsideCheck),
        _ => Err(Rule::UngatedBranch),
    }
}
