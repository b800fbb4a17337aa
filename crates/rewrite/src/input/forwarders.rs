//! Gives a function a private copy of its stack arguments.
//!
//! Nothing says how many arguments an outside caller passes, so an entry may not
//! write them, as compilers do before a tail call. Such a function gives its name,
//! and every reference to it, to a forwarder that calls it with a copy.

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory};
use rustc_hash::FxHashMap;

use super::effects;
use crate::program::{Dest, Node, NodeId, Op, Part, PartId, Program, Target};

/// How many bytes of arguments a forwarder copies.
pub const FORWARDED: u8 = 120;
/// `push FORWARDED(%rsp)`. Each push brings the next word down to that offset.
const COPY_WORD: [u8; 4] = [0xff, 0x74, 0x24, FORWARDED];
/// `lea FORWARDED(%rsp), %rsp`.
const DROP_COPY: [u8; 5] = [0x48, 0x8d, 0x64, 0x24, FORWARDED];

pub fn add_forwarders(program: &mut Program, functions: &[PartId]) {
    let originals = program.nodes.len();
    let moved: FxHashMap<_, _> = (functions.iter())
        .map(|&function| (program.parts[function].nodes.start, add(program, function)))
        .collect();
    let redirect = |id: &mut NodeId| *id = moved.get(id).copied().unwrap_or(*id);
    for node in &mut program.nodes[..originals] {
        if let Op::Call(Dest::Node(to))
        | Op::Jump {
            to: Dest::Node(to), ..
        } = &mut node.op
        {
            redirect(to);
        }
        for field in &mut node.fields {
            if let Target::Code(to) = &mut field.target {
                redirect(to);
            }
        }
    }
    for (_, _, function) in &mut program.pointers {
        let mut start = program.parts[*function].nodes.start;
        redirect(&mut start);
        *function = program.nodes[start].part;
    }
}

/// Returns the forwarder's first node.
fn add(program: &mut Program, function: PartId) -> NodeId {
    let (part, start) = (program.parts.len(), program.nodes.len());
    let body = program.parts[function].nodes.clone();
    // ftrace knows the function by the name that the forwarder now has.
    let fentry = (program.nodes[body.clone()].iter_mut()).find(|node| node.op == Op::Fentry);
    if let Some(node) = fentry {
        node.op = Op::Padding;
        program.nodes.push(Node::new(Op::Fentry, part, 0));
    }
    let leave = Op::Jump {
        condition: None,
        to: Dest::Return,
    };
    let (nodes, with_loads) = (&mut program.nodes, program.options.reads);
    nodes.extend((0..FORWARDED / 8).map(|_| plain(&COPY_WORD, part, with_loads)));
    nodes.push(Node::new(Op::Call(Dest::Node(body.start)), part, 0));
    nodes.push(plain(&DROP_COPY, part, with_loads));
    nodes.push(Node::new(leave, part, 0));
    let symbols = std::mem::take(&mut program.parts[function].symbols);
    program.parts.push(Part {
        name: program.parts[function].name,
        symbols,
        nodes: start..nodes.len(),
        is_cold: false,
        is_forwarder: true,
    });
    start
}

fn plain(bytes: &'static [u8], part: PartId, with_loads: bool) -> Node<'static> {
    let insn = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
    let effects = effects::effects(&mut InstructionInfoFactory::new(), &insn, false, with_loads);
    Node {
        bytes,
        insn,
        effects: effects.expect("an ordinary instruction"),
        ..Node::new(Op::Plain, part, 0)
    }
}
