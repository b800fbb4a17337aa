//! Which part of each frame is tagged in the shadow.
//!
//! A function tags every allocation that holds, or lies above, a position whose
//! address escapes. That takes in locals made by `push`, and leaves out the
//! arguments pushed for calls, unless the callee lets out their address. What is tagged
//! at a node then follows from its frame alone, so paths that meet agree on it.

use std::ops::Range;

use iced_x86::{Mnemonic, OpKind, Register};

use super::{Flow, Frame, arguments};
use crate::input::AccessKind;
use crate::program::{Dest, Node, NodeId, Op, Program};

pub struct Locals {
    /// For each function, the lowest position that it tags; 0 if it tags nothing.
    bottoms: Vec<i32>,
    /// For each function, the lowest position to which it saves a register with `mov`, or 0.
    tops: Vec<i32>,
}

/// The positions whose tags a node changes.
pub enum Change {
    TagAfter(Range<i32>),
    ClearBefore(Range<i32>),
}

impl Locals {
    pub fn find(program: &Program, flow: &Flow) -> Locals {
        let mut lowest = vec![0; program.parts.len()];
        let mut tops = vec![0; program.parts.len()];
        let pointed_to = arguments::pointed_to(program, flow);
        for (id, state) in flow.reached() {
            if let Op::Call(Dest::Node(start)) = program.nodes[id].op
                && pointed_to[program.nodes[start].part]
                && state.frame.sp < state.frame.floor
            {
                lowest[state.function] = state.frame.sp.min(lowest[state.function]);
            }
            if let Some(slot) = state.frame.save_by_move(&program.nodes[id]) {
                tops[state.function] = slot.min(tops[state.function]);
            }
            if let Some(position) = escape(&program.nodes[id], &state.frame) {
                lowest[state.function] = position.min(lowest[state.function]);
            }
        }
        let mut bottoms = vec![0; program.parts.len()];
        for (id, state) in flow.reached() {
            if let Some(after) = flow.after(id)
                && after.sp < state.frame.sp.min(after.floor)
                && state.frame.sp > lowest[state.function]
            {
                bottoms[state.function] = after.sp.min(bottoms[state.function]);
            }
        }
        Locals { bottoms, tops }
    }

    pub fn tagged_frames(&self) -> usize {
        self.bottoms.iter().filter(|&&bottom| bottom != 0).count()
    }

    pub fn change(&self, flow: &Flow, id: NodeId) -> Option<Change> {
        let state = flow.states[id].as_ref()?;
        let (before, after) = (&state.frame, flow.after(id)?);
        let bottom = self.bottoms[state.function];
        // A range that shrinks or grows keeps its top, which is where the saves will end.
        let top = |frame: &Frame| frame.floor.min(self.tops[state.function]);
        let tagged = |frame: &Frame| (top(frame) - frame.sp.max(bottom)).max(0);
        let (old, new) = (tagged(before), tagged(after));
        match new.cmp(&old) {
            std::cmp::Ordering::Equal => None,
            std::cmp::Ordering::Greater => {
                Some(Change::TagAfter(top(after) - new..top(after) - old))
            }
            std::cmp::Ordering::Less => {
                Some(Change::ClearBefore(top(before) - old..top(before) - new))
            }
        }
    }
}

/// The local whose address `node` lets out, or stores to through a check.
fn escape(node: &Node, frame: &Frame) -> Option<i32> {
    let insn = &node.insn;
    let sets_stack = insn.op0_register() == Register::RSP && insn.mnemonic() != Mnemonic::Push;
    if node.op != Op::Plain || sets_stack {
        return None;
    }
    let computes_address = insn.mnemonic() == Mnemonic::Lea
        || (node.effects.store).is_some_and(|store| {
            store.kind == AccessKind::Bit || frame.position_of(node).is_none()
        });
    let positions = (0..insn.op_count()).filter_map(|operand| match insn.op_kind(operand) {
        OpKind::Register => {
            (frame.position_in(insn.op_register(operand).full_register())).map(i64::from)
        }
        OpKind::Memory if computes_address => (frame.position_in(insn.memory_base()))
            .or(frame.position_in(insn.memory_index()))
            .map(|base| i64::from(base).saturating_add(insn.memory_displacement64() as i64)),
        _ => None,
    });
    let position = positions.min()?.clamp(i32::MIN.into(), 0) as i32;
    if frame.sp == frame.floor {
        // A prologue may work out a local's address before it allocates the local.
        return Some(position).filter(|&position| position < frame.floor);
    }
    // Compilers also reach locals from addresses just outside them.
    Some(position.clamp(frame.sp, frame.floor - 1))
}
