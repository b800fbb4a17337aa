//! Every store comes after its check, in code that runs straight from one to the other.
//! So does every load, in a module that says so.

use std::collections::BTreeMap;

use iced_x86::{FlowControl, Mnemonic, Register};

use crate::access::{Access, Address, Reach, Word};
use crate::checks::{Checks, Role, Sequence};
use crate::code::{Code, Insn, Registers, Start};
use crate::image::{Base, Target};
use crate::sites::Sites;
use crate::{Error, Rule, data, sections};

/// How many of the latest checks are remembered.
const REMEMBERED: usize = 4;

/// What is left to the analysis of frames, for each instruction.
pub struct Unchecked {
    /// Whether control may arrive other than from the instruction before.
    pub is_label: Vec<bool>,
    /// What it writes or reads that is sound only inside the frame.
    pub in_frame: BTreeMap<usize, Access>,
}

/// A check that lies behind, with the registers that have been written since.
struct Passed<'a> {
    sequence: &'a Sequence,
    changed: Registers,
}

impl Passed<'_> {
    fn covers(&self, insn: &Insn, access: Access) -> bool {
        let is_listed = |word| self.sequence.words.contains(&(access, word));
        self.sequence.permit.is_some_and(|permit| {
            !permit.registers().meets(self.changed)
                && (permit.covers(access) || Word::of(insn, self.changed).is_some_and(is_listed))
        })
    }
}

pub fn check(code: &Code, sites: &Sites, checks: &Checks) -> Result<Unchecked, Error> {
    let is_label = labels(code, sites, checks)?;
    let mut in_frame = BTreeMap::new();
    let checks_loads = crate::checks_loads(code.image.module);
    let mut passed = Vec::<Passed>::new();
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
                let sequence = &checks.sequences[sequence];
                // Clearing a frame's tags ends the right that an earlier check found.
                if is_label[index] || !sequence.marks.is_empty() {
                    passed.clear();
                }
                passed.drain(..passed.len().saturating_sub(REMEMBERED - 1));
                let changed = Registers::default();
                passed.push(Passed { sequence, changed });
                sequence.writes
            }
            Role::Plain => {
                // A call could free what was checked, and so could the kernel in a warning.
                let opens_user = insn.branches(Mnemonic::Call, Base::OpenUser);
                let leaves = (insn.branch.is_some() && !opens_user) || insn.is(Mnemonic::Ud2);
                if is_label[index] || is_patched || leaves {
                    passed.clear();
                }
                if opens_user && !closes_user(code, sites, index + 1) {
                    return Err(fault(Rule::UserAccess));
                }
                let operands = 0..if checks_loads { insn.raw.op_count() } else { 0 };
                let loads = operands.map(|operand| Access::load(insn, operand));
                for access in loads.chain([Ok(Access::port(insn)), Access::store(insn)]) {
                    // Only the one explicit operand can lie in the frame.
                    if let Some(access) = access.map_err(fault)?
                        && !passed.iter().any(|check| check.covers(insn, access))
                        && excuse(code, insn, access).map_err(fault)?
                    {
                        in_frame.insert(index, access);
                    }
                }
                insn.writes
            }
        };
        for check in &mut passed {
            check.changed.0 |= writes.0;
        }
    }
    Ok(Unchecked { is_label, in_frame })
}

/// Whether user memory is closed straight after this instruction, whether or not it faults.
fn closes_user(code: &Code, sites: &Sites, access: usize) -> bool {
    let closes = |index: usize| {
        (code.insns.get(index)).is_some_and(|insn| insn.branches(Mnemonic::Call, Base::CloseUser))
    };
    closes(access + 1)
        && code.insns[access].raw.flow_control() == FlowControl::Next
        && !sites.patches.contains_key(&access)
        && (sites.fixups.get(&access)).is_some_and(|fixup| closes(fixup.to))
}

/// The section in which these bytes lie, whatever the registers hold.
fn section_of<'a>(code: &Code<'a>, address: Address, size: u8) -> Option<&'a str> {
    let (base, offset) = (address.symbol?, address.offset);
    let (section, rest) = code.image.data_at(Target { base, offset })?;
    (address.registers() == Registers::default() && rest.len() >= size.into())
        .then_some(&section.name)
}

/// Accepts an access that needs no check, and says whether it must lie in the frame.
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
        Access::Store(address, size)
            if section_of(code, address, size) == Some(".ringfence.coverage") =>
        {
            Ok(false)
        }
        Access::Load(address, Reach::Element, size)
            if section_of(code, address, size).is_some_and(sections::lasts) =>
        {
            Ok(false)
        }
        Access::Store(address, _) | Access::Load(address, Reach::Element, _) => {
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
        | (Base::Fentry | Base::Stack(_) | Base::OpenUser | Base::CloseUser, 0, Call)
        | (Base::ReturnThunk, 0, Jmp) => Ok(None),
        (Base::Helper(..) | Base::FrameFault, ..) => Err(Rule::OutsideCheck),
        _ => Err(Rule::UngatedBranch),
    }
}
