//! A module's code as one graph of instructions.

use std::ops::Range;

use iced_x86::{Instruction, Register};
use ringfence_kmod::{Dialect, Module, Reloc};

use crate::input::{Effects, Role};
use crate::{Cause, Error, Options};

/// An index into [`Program::nodes`].
pub type NodeId = usize;
/// An index into [`Program::parts`].
pub type PartId = usize;

pub struct Program<'a> {
    pub module: &'a Module,
    pub dialect: Dialect,
    pub options: Options,
    /// One for each section of `module`.
    pub roles: Vec<Role>,
    pub parts: Vec<Part<'a>>,
    /// A node that falls through continues at the next. No part's last node does.
    pub nodes: Vec<Node<'a>>,
    /// The relocations in kept sections that name a function, as (section,
    /// index among its relocations, function), sorted.
    pub pointers: Vec<(usize, usize, PartId)>,
    /// Sorted by section and relocation.
    pub labels: Vec<Label>,
}

/// An entry of a jump table. Data may not hold an address of code, so the entry
/// will lead to itself, and the jump will be chosen by that address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Label {
    pub section: usize,
    /// The index among the section's relocations.
    pub reloc: usize,
    /// The table's offset.
    pub table: i64,
    /// Whether it holds a distance from there.
    pub is_relative: bool,
}

/// The code under one function symbol and its aliases.
pub struct Part<'a> {
    pub name: &'a str,
    /// Empty if they have passed to a forwarder.
    pub symbols: Vec<usize>,
    pub nodes: Range<NodeId>,
    /// A piece that the compiler split off a function, which runs in that function's frame.
    pub is_cold: bool,
    /// Added by the rewriter, to call a function with a copy of its stack arguments.
    pub is_forwarder: bool,
}

pub struct Node<'a> {
    pub op: Op,
    pub part: PartId,
    /// The offset in the original function.
    pub origin: u32,
    /// Empty, and `insn` invalid, for a node that stands for no instruction.
    pub bytes: &'a [u8],
    pub insn: Instruction,
    pub effects: Effects,
    /// The operands that the loader fills in.
    pub fields: Vec<Field>,
    pub fixup: Option<Fixup>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    /// Copied as it is.
    Plain,
    /// Left out.
    Padding,
    Endbr,
    Fentry,
    /// `BUG()`, or a place that control should never reach.
    Trap,
    /// The `ud2` of a `WARN()`.
    Warn(Box<Record>),
    Call(Dest),
    /// `condition` is the low four bits of a `jcc` opcode.
    Jump {
        condition: Option<u8>,
        to: Dest,
    },
    Switch(Box<Switch>),
    JumpLabel {
        to: NodeId,
        is_jump: bool,
        record: Box<Record>,
    },
    /// Falls through unless the kernel picks a variant; the last that applies wins.
    Alternative(Vec<Variant>),
}

/// A jump through a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Switch {
    pub register: Register,
    /// The table's section and offset, if the register holds a [`Label`] and not an index.
    pub table: Option<(usize, i64)>,
    /// Sorted by key.
    pub cases: Vec<Case>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    /// An index, or an offset in the table.
    pub key: i64,
    /// `None` for a case that cannot happen.
    pub to: Option<NodeId>,
}

/// The end of a table entry, after its code addresses, to be copied as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub bytes: Vec<u8>,
    /// With an offset into `bytes`.
    pub reloc: Option<Reloc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dest {
    Node(NodeId),
    /// An undefined symbol.
    Import(usize),
    /// The operation at this offset in `pv_ops`.
    Paravirt(i64),
    Register(Register),
    /// The address held in the instruction's memory operand.
    Memory,
    Return,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    /// The CPU feature and the patching flags.
    pub feature: u32,
    pub start: NodeId,
}

#[derive(Clone, Copy, Debug)]
pub struct Fixup {
    pub to: NodeId,
    /// The exception entry's type and its arguments.
    pub data: u32,
}

impl Fixup {
    /// `EX_TYPE_UACCESS`.
    pub const USER_ACCESS: u8 = 3;
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// The offset in the instruction.
    pub at: u8,
    pub is_displacement: bool,
    /// `R_X86_64_*`.
    pub kind: u32,
    pub target: Target,
}

/// An address, whatever its distance from the operand that names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Symbol { symbol: usize, addend: i64 },
    Code(NodeId),
}

impl Node<'_> {
    /// A node that stands for no instruction.
    pub fn new(op: Op, part: PartId, origin: u32) -> Self {
        Node {
            op,
            part,
            origin,
            bytes: &[],
            insn: Instruction::default(),
            effects: Effects::default(),
            fields: Vec::new(),
            fixup: None,
        }
    }

    pub fn displacement(&self) -> Option<&Field> {
        self.fields.iter().find(|field| field.is_displacement)
    }

    /// Whether it is meant to reach user memory.
    pub fn is_user_access(&self) -> bool {
        (self.fixup).is_some_and(|fixup| fixup.data as u8 == Fixup::USER_ACCESS)
    }

    /// The nodes whose addresses this one takes.
    pub fn code_addresses(&self) -> impl Iterator<Item = NodeId> {
        self.fields.iter().filter_map(|field| match field.target {
            Target::Code(id) => Some(id),
            Target::Symbol { .. } => None,
        })
    }

    /// Whether control can continue at the next node, given that every callee returns.
    pub fn falls_through(&self) -> bool {
        match self.op {
            Op::Trap | Op::Switch(_) => false,
            Op::Jump { condition, .. } => condition.is_some(),
            _ => true,
        }
    }

    /// The nodes that this one can jump to, or be patched to jump to.
    pub fn branches(&self) -> impl Iterator<Item = NodeId> {
        let (direct, variants) = match &self.op {
            Op::JumpLabel { to, .. }
            | Op::Jump {
                to: Dest::Node(to), ..
            } => (Some(*to), &[][..]),
            Op::Alternative(variants) => (None, &variants[..]),
            _ => (self.fixup.map(|fixup| fixup.to), &[][..]),
        };
        let cases = match &self.op {
            Op::Switch(switch) => &switch.cases[..],
            _ => &[],
        };
        (direct.into_iter())
            .chain(variants.iter().map(|variant| variant.start))
            .chain(cases.iter().filter_map(|case| case.to))
    }
}

impl Program<'_> {
    /// The function whose first instruction this is.
    pub fn function_at(&self, id: NodeId) -> Option<PartId> {
        let index = self.nodes[id].part;
        let part = &self.parts[index];
        (part.nodes.start == id && !part.is_cold).then_some(index)
    }

    pub fn refuse(&self, id: NodeId, cause: Cause) -> Error {
        let node = &self.nodes[id];
        Error::Code {
            function: self.parts[node.part].name.into(),
            offset: node.origin.into(),
            cause,
        }
    }
}
