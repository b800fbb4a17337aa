//! One function's instructions, and where each can lead.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Image;

/// Ten times the kernel's largest.
const MAX_INSTRUCTIONS: usize = 1 << 17;
/// More than the size of `pv_ops`.
const HYPERVISOR_OPERATIONS: u64 = 1024;
const THUNKS: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callee {
    Direct(u64),
    Register(Register),
    /// The instruction's memory operand.
    Memory,
    /// Code that is not in the text.
    Unknown,
    /// The tracing hook, or an operation of the hypervisor's, which keeps every argument.
    Hook,
    Return,
}

/// What the targets of branches are.
pub type Starts = FxHashMap<u64, Callee>;

pub struct Step {
    pub insn: Instruction,
    /// Unless the instruction is a `call`, the function ends in the callee.
    pub callee: Option<Callee>,
    /// By address: the next instruction, and where a jump leads.
    pub next: [Option<u64>; 2],
}

pub struct Body {
    pub start: u64,
    pub steps: FxHashMap<u64, Step>,
    /// The instructions that jumps lead to.
    pub labels: FxHashSet<u64>,
}

pub fn starts(image: &Image) -> Starts {
    let export = |name: &str| image.exports.get(name).copied();
    let mut starts: Starts = (image.exports.values().map(|&at| (at, Callee::Direct(at)))).collect();
    let fentry = export("__fentry__");
    let mut previous = Instruction::default();
    for insn in Decoder::with_ip(64, image.text, image.start, DecoderOptions::NONE) {
        if insn.flow_control() == FlowControl::Call {
            let start = match insn.near_branch_target() {
                other if Some(other) != fentry => other,
                _ if previous.mnemonic() == Mnemonic::Endbr64 => previous.ip(),
                _ => insn.ip(),
            };
            starts.insert(start, Callee::Direct(start));
        }
        previous = insn;
    }
    for (number, name) in (0..).zip(THUNKS) {
        let thunk = export(&format!("__x86_indirect_thunk_{name}"));
        starts.extend(thunk.map(|at| (at, Callee::Register(Register::RAX + number))));
    }
    starts.extend(export("__x86_return_thunk").map(|at| (at, Callee::Return)));
    starts.extend(fentry.map(|at| (at, Callee::Hook)));
    starts
}

fn is_hypervisors(image: &Image, insn: &Instruction) -> bool {
    let is_in = |&table| insn.ip_rel_memory_address().wrapping_sub(table) < HYPERVISOR_OPERATIONS;
    insn.is_ip_rel_memory_operand() && image.exports.get("pv_ops").is_some_and(is_in)
}

fn step(image: &Image, starts: &Starts, own: u64, insn: Instruction) -> Step {
    let target = insn.near_branch_target();
    let is_call = insn.mnemonic() == Mnemonic::Call;
    let direct = match image.code_at(target) {
        Some(_) => (starts.get(&target).copied()).filter(|_| is_call || target != own),
        None => Some(Callee::Unknown),
    };
    let indirect = match insn.op0_kind() {
        OpKind::Register => Callee::Register(insn.op0_register()),
        _ if is_hypervisors(image, &insn) => Callee::Hook,
        _ => Callee::Memory,
    };
    let local = direct.is_none().then_some(target);
    let (callee, goes_on, jump) = match insn.flow_control() {
        FlowControl::Next => (None, true, None),
        FlowControl::Call => (direct, true, None),
        FlowControl::IndirectCall => (Some(indirect), true, None),
        FlowControl::UnconditionalBranch => (direct, false, local),
        FlowControl::ConditionalBranch => (direct, true, local),
        FlowControl::IndirectBranch => (Some(indirect), false, None),
        FlowControl::Return => (Some(Callee::Return), false, None),
        _ => (None, image.warnings.contains(&insn.ip()), None),
    };
    // A call that never returns may be a function's last instruction.
    let is_last = is_call && starts.contains_key(&insn.next_ip());
    let next = (goes_on && !is_last).then(|| insn.next_ip());
    Step {
        insn,
        callee,
        next: [next, jump],
    }
}

impl Body {
    pub fn decode(image: &Image, starts: &Starts, start: u64) -> Body {
        let mut body = Body {
            start,
            steps: FxHashMap::default(),
            labels: FxHashSet::from_iter([start]),
        };
        let mut pending = vec![start];
        while let Some(at) = pending
            .pop()
            .filter(|_| body.steps.len() < MAX_INSTRUCTIONS)
        {
            let (Some(code), false) = (image.code_at(at), body.steps.contains_key(&at)) else {
                continue;
            };
            let insn = Decoder::with_ip(64, code, at, DecoderOptions::NONE).decode();
            let step = step(image, starts, start, insn);
            body.labels.extend(step.next[1]);
            pending.extend(step.next.into_iter().flatten());
            body.steps.insert(at, step);
        }
        body
    }

    pub fn callees(&self) -> Vec<u64> {
        let direct = self.steps.values().filter_map(|step| match step.callee {
            Some(Callee::Direct(address)) => Some(address),
            _ => None,
        });
        let mut callees = Vec::from_iter(direct);
        callees.sort_unstable();
        callees
    }
}
