//! Turns each jump through a table into a choice among direct jumps.

use iced_x86::Register;

use super::Address;
use super::decode::Index;
use super::jump_tables::{Dispatch, Tables};
use crate::program::{Case, Dest, Label, Node, NodeId, Op, Program, Switch, Target};
use crate::{Cause, Error};

/// Bounds the work for a module in which many jumps share a long table.
const MAX_CASES: usize = 1 << 20;

pub fn resolve(program: &mut Program, index: &Index) -> Result<(), Error> {
    let (sites, dispatches): (Vec<_>, Vec<_>) = (0..program.nodes.len())
        .filter_map(|id| Some((id, dispatch(program, id)?)))
        .unzip();
    let tables = Tables::new(program.module, &program.roles, &dispatches);
    let mut total = 0;
    for (id, dispatch) in sites.into_iter().zip(dispatches) {
        let mut cases = Vec::new();
        let slots = tables.read(&dispatch);
        total += slots.len();
        if total > MAX_CASES {
            return Err(Error::TooLarge("its jump tables have over a million cases"));
        }
        for (number, slot) in (0..).zip(slots) {
            let to = (index.node_at(slot.target))
                .ok_or_else(|| program.refuse(id, Cause::NotAnInstruction))?;
            // A case that cannot happen leads to the function's end, where the next may start.
            let is_label = program.function_at(to).is_none();
            let key = if dispatch.is_index {
                number
            } else {
                slot.offset
            };
            let to = Some(to).filter(|_| is_label);
            cases.push(Case { key, to });
            if is_label || slot.is_relative {
                program.labels.push(Label {
                    section: dispatch.table.section,
                    reloc: slot.reloc,
                    table: dispatch.table.offset,
                    is_relative: slot.is_relative,
                });
            }
        }
        // A table of functions alone makes a tail call.
        if cases.iter().any(|case| case.to.is_some()) {
            let node = &mut program.nodes[id];
            node.effects.loads = [None; 2];
            node.op = Op::Switch(Box::new(Switch {
                register: dispatch.register,
                table: (!dispatch.is_index)
                    .then_some((dispatch.table.section, dispatch.table.offset)),
                cases,
            }));
        }
    }
    program
        .labels
        .sort_by_key(|label| (label.section, label.reloc));
    program.labels.dedup();
    Ok(())
}

fn dispatch(program: &Program, id: NodeId) -> Option<Dispatch> {
    let node = &program.nodes[id];
    let register = match node.op {
        Op::Jump {
            condition: None,
            to: Dest::Register(register),
        } if register != Register::RSP => Some(register),
        Op::Jump {
            to: Dest::Memory, ..
        } => None,
        _ => return None,
    };
    let place = |node: &Node| match node.displacement()?.target {
        Target::Symbol { symbol, addend } => Address::of(program.module, symbol, addend),
        Target::Code(_) => None,
    };
    let before = program.nodes[program.parts[node.part].nodes.start..=id].iter();
    Dispatch::find(register, before.rev().map(|node| (&node.insn, place(node))))
}
