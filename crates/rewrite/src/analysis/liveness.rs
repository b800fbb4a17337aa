//! Where the flags and `%r11` hold something that is needed later.
//!
//! The calling convention is not assumed. A compiler that can see a callee may
//! keep `%r11` live across the call, and assembly may pass anything in anything.
//! So a direct call kills nothing, and what is live after a call is live at the
//! callee's returns. Code that does follow the convention loses nothing by this.

use super::Flow;
use crate::program::{Dest, Op, Program};

/// A set holds, in its low byte, what code further on reads; in its high byte,
/// what some caller reads after the return. Only the low byte passes from a
/// function's start to its calls, so that one caller's needs do not spread to all.
type Set = u16;

/// How a set at one point adds to that at another.
#[derive(Clone, Copy)]
enum Edge {
    /// All but what the instruction overwrites.
    Except(u8),
    FromCallee,
    ToCallee,
}

impl Edge {
    fn carry(self, set: Set) -> Set {
        match self {
            Edge::Except(kills) => set & !Set::from_le_bytes([kills; 2]),
            Edge::FromCallee => set & 0xff,
            Edge::ToCallee => Set::from(either(set)) << 8,
        }
    }
}

fn either(set: Set) -> u8 {
    (set | set >> 8) as u8
}

/// What is live before each node.
pub fn live(program: &Program, flow: &Flow) -> Vec<u8> {
    let count = program.nodes.len();
    // The points are the nodes, and after them each function's return.
    let exit = |function: usize| count + function;
    let mut sets = vec![0; exit(program.parts.len())];
    // The edges out of each point, as a list threaded through `edges`.
    let mut heads = vec![None; sets.len()];
    let mut edges = Vec::with_capacity(count + count / 2);
    let mut link = |from: usize, to: usize, edge: Edge| {
        let next = heads[from].replace(edges.len() as u32);
        edges.push((to as u32, edge, next));
    };
    for (id, state) in flow.reached() {
        let node = &program.nodes[id];
        let own_exit = exit(state.function);
        sets[id] = node.effects.reads.into();
        match node.op {
            Op::Call(Dest::Register(_) | Dest::Memory) => continue,
            Op::Call(Dest::Node(start)) => {
                link(start, id, Edge::FromCallee);
                if state.continues {
                    link(id + 1, exit(program.nodes[start].part), Edge::ToCallee);
                }
            }
            Op::Jump { to, .. } if !matches!(to, Dest::Node(_)) => {
                link(own_exit, id, Edge::Except(0));
            }
            _ => {}
        }
        if state.continues {
            link(id + 1, id, Edge::Except(node.effects.kills));
        }
        for to in node.branches() {
            if let Some(callee) = program.function_at(to) {
                link(to, id, Edge::FromCallee);
                link(own_exit, id, Edge::Except(0));
                link(own_exit, exit(callee), Edge::ToCallee);
            } else {
                link(to, id, Edge::Except(0));
            }
        }
    }

    let mut work: Vec<_> = (0..count).filter(|&id| sets[id] != 0).collect();
    while let Some(from) = work.pop() {
        let mut next = heads[from];
        while let Some(index) = next {
            let (to, edge, rest) = edges[index as usize];
            let grown = sets[to as usize] | edge.carry(sets[from]);
            if std::mem::replace(&mut sets[to as usize], grown) != grown {
                work.push(to as usize);
            }
            next = rest;
        }
    }
    sets[..count].iter().map(|&set| either(set)).collect()
}
