//! A function may write its stack arguments only if every caller is known to pass them.

use std::cmp::Reverse;

use iced_x86::Mnemonic;

use super::Flow;
use crate::input::FORWARDED;
use crate::program::{Dest, Node, NodeId, Op, PartId, Program};
use crate::{Cause, Error};

/// Checks the direct calls, and returns the entries that need a forwarder.
pub fn check(program: &Program, flow: &Flow, entries: &[PartId]) -> Result<Vec<PartId>, Error> {
    let written = reach(program, flow, |_, node| {
        Some(node.effects.store?.size.into())
    });
    for (id, state) in flow.reached() {
        if let Op::Call(Dest::Node(start)) = program.nodes[id].op
            && written[program.nodes[start].part] > (state.frame.floor - state.frame.sp).into()
        {
            return Err(program.refuse(id, Cause::MissingArguments));
        }
    }

    let writers: Vec<_> = (entries.iter().copied())
        .filter(|&entry| written[entry] > 0)
        .collect();
    if writers.is_empty() {
        return Ok(writers);
    }
    let used = reach(program, flow, |_, node| match node.insn.mnemonic() {
        // A pointer to the arguments could read any number of them.
        Mnemonic::Lea => Some(i32::MAX.into()),
        _ => Some(node.insn.memory_size().size() as i64),
    });
    match (writers.iter()).find(|&&writer| used[writer] > FORWARDED.into()) {
        Some(&writer) => {
            let start = program.parts[writer].nodes.start;
            Err(program.refuse(start, Cause::EntryWritesArguments))
        }
        None => Ok(writers),
    }
}

/// For each function, whether it lets out the address of a stack argument.
pub fn pointed_to(program: &Program, flow: &Flow) -> Vec<bool> {
    /// `va_start` takes such an address too, and stores it within so many instructions.
    const SOON: usize = 6;
    let lets_out = |id, node: &Node| {
        let is_stored = |next: &Node| {
            next.effects.store.is_some() && next.insn.op1_register() == node.insn.op0_register()
        };
        let is_lea = node.insn.mnemonic() == Mnemonic::Lea;
        (is_lea && !program.nodes[id..].iter().take(SOON).any(is_stored)).then_some(1)
    };
    let reaches = reach(program, flow, lets_out).into_iter();
    reaches.map(|bytes| bytes > 0).collect()
}

/// For each function, how many bytes of its stack arguments it or its tail calls
/// reach, counting the nodes to which `size` gives a size.
fn reach(program: &Program, flow: &Flow, size: impl Fn(NodeId, &Node) -> Option<i64>) -> Vec<i64> {
    let mut accesses = Vec::new();
    let mut tail_callers = vec![Vec::new(); program.parts.len()];
    for (id, state) in flow.reached() {
        let node = &program.nodes[id];
        if let Some(position @ 8..) = state.frame.position_of(node)
            && let Some(size @ 1..) = size(id, node)
        {
            accesses.push((position - 8 + size, state.function));
        }
        for callee in node.branches().filter_map(|to| program.function_at(to)) {
            tail_callers[callee].push(state.function);
        }
    }
    // Taking the furthest first settles each function at its first visit.
    accesses.sort_by_key(|&(bytes, _)| Reverse(bytes));
    let mut reach = vec![0; program.parts.len()];
    for (bytes, function) in accesses {
        let mut work = vec![function];
        while let Some(function) = work.pop() {
            if reach[function] == 0 {
                reach[function] = bytes;
                work.extend(&tail_callers[function]);
            }
        }
    }
    reach
}
