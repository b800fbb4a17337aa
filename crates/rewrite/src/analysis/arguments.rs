//! A function may write its stack arguments only if every caller is known to pass them.

use std::cmp::Reverse;

use super::Flow;
use crate::program::{Dest, NodeId, Op, PartId, Program};
use crate::{Cause, Error};

pub fn check(program: &Program, flow: &Flow, entries: &[PartId]) -> Result<(), Error> {
    let mut stores = Vec::new();
    let mut tail_callers = vec![Vec::new(); program.parts.len()];
    for (id, state) in flow.reached() {
        let node = &program.nodes[id];
        if let Some(store) = node.effects.store
            && let Some(position @ 8..) = state.frame.position_of(node)
        {
            stores.push((position - 8 + i64::from(store.size), id, state.function));
        }
        for callee in node.branches().filter_map(|to| program.function_at(to)) {
            tail_callers[callee].push(state.function);
        }
    }

    // For each function, how many bytes of arguments it or its tail calls write.
    // Taking the furthest stores first settles each function at its first visit.
    let mut written = vec![0; program.parts.len()];
    stores.sort_by_key(|&(bytes, ..): &(i64, NodeId, PartId)| Reverse(bytes));
    for (bytes, store, function) in stores {
        let mut work = vec![function];
        while let Some(function) = work.pop() {
            if entries.binary_search(&function).is_ok() {
                return Err(program.refuse(store, Cause::EntryWritesArguments));
            }
            if written[function] == 0 {
                written[function] = bytes;
                work.extend(&tail_callers[function]);
            }
        }
    }

    for (id, state) in flow.reached() {
        if let Op::Call(Dest::Node(start)) = program.nodes[id].op
            && written[program.nodes[start].part] > (state.frame.floor - state.frame.sp).into()
        {
            return Err(program.refuse(id, Cause::MissingArguments));
        }
    }
    Ok(())
}
