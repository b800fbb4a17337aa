//! Chooses the functions that must ask whether the stack has room for them.

use super::Flow;
use crate::program::{Dest, Op, Program};

/// The most that a chain of calls may take without asking.
const UNASKED: i32 = 1024;

/// For each function, the kibibytes that it asks for: 1, 2, 4, or 0 if it does not ask.
pub fn probes(program: &Program, flow: &Flow) -> Vec<u32> {
    let mut own = vec![0; program.parts.len()];
    let mut callers = vec![Vec::new(); program.parts.len()];
    for (id, state) in flow.reached() {
        let (node, depth) = (&program.nodes[id], state.frame.depth());
        own[state.function] = depth.max(own[state.function]);
        if let Op::Call(Dest::Node(start)) = node.op {
            callers[program.nodes[start].part].push((state.function, depth + 8));
        }
        for callee in node.branches().filter_map(|to| program.function_at(to)) {
            callers[callee].push((state.function, 0));
        }
    }
    // A need only grows, and only to the limit, which is also what ends a recursion.
    let mut needs = own.clone();
    let mut work: Vec<_> = (0..needs.len()).collect();
    while let Some(callee) = work.pop() {
        for &(caller, depth) in &callers[callee] {
            let need = depth + needs[callee];
            if needs[callee] <= UNASKED && need > needs[caller] {
                needs[caller] = need;
                work.push(caller);
            }
        }
    }
    let asked = |(need, own): (i32, i32)| match need > UNASKED {
        true => (own as u32).div_ceil(1024).next_power_of_two(),
        false => 0,
    };
    needs.into_iter().zip(own).map(asked).collect()
}
