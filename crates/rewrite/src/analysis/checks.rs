//! Decides which stores and loads need a check, which can share one, and where it goes.

use iced_x86::{Code, Mnemonic, Register};
use ringfence_kmod::Place;

use super::{Flow, Frame, Locals};
use crate::input::{Access, AccessKind, FLAGS, SCRATCH, register_bit};
use crate::program::{Field, Node, NodeId, Op, Program, Target};
use crate::{Cause, Error, Stores};

/// The most bytes that one inline check covers.
const MAX_SPAN: i64 = 25;
/// How far a check may move up to a place where it need save less.
const MAX_HOIST: usize = 8;

pub struct Plan {
    /// Each guard, with the node that it goes before; sorted.
    pub guards: Vec<(NodeId, Guard)>,
    pub stores: Stores,
    pub loads: Stores,
}

pub enum Guard {
    /// An inline check of `span` bytes from `start`, which serves these stores.
    Inline {
        start: Operand,
        span: u8,
        stores: Vec<(NodeId, Access)>,
    },
    /// A call to a helper, for this store of the node itself.
    Helper(Access),
}

/// A memory operand, without its segment.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub base: Register,
    pub index: Register,
    pub scale: u32,
    pub displacement: i64,
    /// Stands for the displacement, if the loader fills that in.
    pub field: Option<Field>,
}

impl Operand {
    pub fn of_access(node: &Node, access: Access) -> Operand {
        (access.pointer).map_or_else(|| Operand::of(node), |pointer| Operand::at(pointer, 0))
    }

    /// A node's explicit memory operand.
    pub fn of(node: &Node) -> Operand {
        let insn = &node.insn;
        Operand {
            base: insn.memory_base(),
            index: insn.memory_index(),
            scale: insn.memory_index_scale(),
            displacement: insn.memory_displacement64() as i64,
            field: node.displacement().copied(),
        }
    }

    pub fn at(base: Register, displacement: i64) -> Operand {
        Operand {
            base,
            index: Register::None,
            scale: 1,
            displacement,
            field: None,
        }
    }

    pub fn registers(&self) -> u16 {
        register_bit(self.base) | register_bit(self.index)
    }

    fn differs_by_a_constant(&self, other: &Operand) -> bool {
        (self.base, self.index, self.scale) == (other.base, other.index, other.scale)
            && self.field.is_none()
            && other.field.is_none()
    }
}

/// What an 8-byte `mov` stores, where the slow path can tell the runtime.
#[derive(Clone, Copy)]
pub enum Word {
    Register(Register),
    Null,
    Address(Field),
}

impl Word {
    pub fn of(node: &Node) -> Option<Word> {
        let (insn, source) = (&node.insn, node.insn.op1_register());
        let field = node.fields.iter().find(|field| !field.is_displacement);
        match (insn.code(), field) {
            (Code::Mov_rm64_r64, _) if ![Register::RSP, Register::R11].contains(&source) => {
                Some(Word::Register(source))
            }
            (Code::Mov_rm64_imm32, Some(field)) => Some(Word::Address(*field)),
            (Code::Mov_rm64_imm32, None) if insn.immediate32to64() == 0 => Some(Word::Null),
            _ => None,
        }
    }

    fn registers(node: &Node) -> u16 {
        match Word::of(node) {
            Some(Word::Register(source)) => register_bit(source),
            _ => 0,
        }
    }
}

pub fn plan(program: &Program, flow: &Flow, live: &[u8], locals: &Locals) -> Result<Plan, Error> {
    let mut is_label = vec![false; program.nodes.len()];
    for (id, _) in flow.reached() {
        let node = &program.nodes[id];
        (node.branches().chain(node.code_addresses())).for_each(|to| is_label[to] = true);
    }
    let mut planner = Planner {
        program,
        live,
        plan: Plan {
            guards: Vec::new(),
            stores: Stores::default(),
            loads: Stores::default(),
        },
        run_start: 0,
        is_open: false,
        changed: 0,
    };
    for (id, state) in flow.reached() {
        let node = &program.nodes[id];
        if is_label[id] || program.function_at(id).is_some() {
            planner.start_run(id);
        }
        if matches!(node.op, Op::Switch(_)) && live[id] & FLAGS != 0 {
            return Err(program.refuse(id, Cause::FlagsAcrossTable));
        }
        for access in node
            .effects
            .loads
            .into_iter()
            .chain([node.effects.store])
            .flatten()
        {
            (planner.access(id, access, &state.frame))
                .map_err(|cause| program.refuse(id, cause))?;
        }
        if !matches!(node.op, Op::Plain | Op::Padding)
            || node.fixup.is_some()
            || node.effects.port.is_some()
            || locals.change(flow, id).is_some()
        {
            planner.start_run(id + 1);
        }
        if let Some((_, Guard::Inline { start, .. })) = planner.plan.guards.last() {
            planner.is_open &= start.registers() & node.effects.writes == 0;
            planner.changed |= node.effects.writes;
        }
    }
    Ok(planner.plan)
}

struct Planner<'a> {
    program: &'a Program<'a>,
    live: &'a [u8],
    plan: Plan,
    /// From this node to the current one, no label, branch, call or checked store lies.
    run_start: NodeId,
    /// Whether the last guard can serve the current node too.
    is_open: bool,
    /// The registers written since that guard.
    changed: u16,
}

impl Planner<'_> {
    fn start_run(&mut self, id: NodeId) {
        (self.run_start, self.is_open) = (id, false);
    }

    fn counts(&mut self, access: Access) -> &mut Stores {
        match access.is_load {
            true => &mut self.plan.loads,
            false => &mut self.plan.stores,
        }
    }

    fn access(&mut self, id: NodeId, store: Access, frame: &Frame) -> Result<(), Cause> {
        let (program, node) = (self.program, &self.program.nodes[id]);
        let counts = self.counts(store);
        if frame.save_by_move(node).is_some() {
            counts.frame += 1;
            return Ok(());
        }
        let is_unchecked = |&position: &i64| match store.is_load {
            true => frame.contains(position, store.size),
            // A store that names a return address or a saved register from the frame pointer
            // is checked, and so is stopped if it is ever reached.
            false => {
                node.insn.memory_base() != Register::RBP
                    || !(i64::from(frame.floor)..8).contains(&position)
            }
        };
        let position = frame.position_of(node).filter(is_unchecked);
        let count = match (store.kind, position) {
            (AccessKind::Plain, Some(position)) => {
                counts.frame += 1;
                return ((store.is_load || is_in_frame(node, frame, position, store.size))
                    .then_some(()))
                .ok_or(Cause::StoreOutsideFrame);
            }
            (AccessKind::Plain, None) if store.is_load && is_own_data(program, node, store) => {
                counts.fixed += 1;
                return Ok(());
            }
            (AccessKind::PerCpu, _) if !store.is_load && is_preempt_count(program, node, store) => {
                counts.preempt_count += 1;
                return Ok(());
            }
            (AccessKind::Plain, None) if node.is_user_access() => &mut counts.user,
            (AccessKind::Plain, None) if i64::from(store.size) <= MAX_SPAN => {
                self.inline(id, store);
                return Ok(());
            }
            (AccessKind::Plain, None) => &mut counts.wide,
            (AccessKind::Repeated, _) => &mut counts.string,
            (AccessKind::Bit, _) => &mut counts.bit,
            (AccessKind::PerCpu, _) => &mut counts.per_cpu,
        };
        *count += 1;
        self.plan.guards.push((id, Guard::Helper(store)));
        self.start_run(id + 1);
        Ok(())
    }

    fn inline(&mut self, id: NodeId, store: Access) {
        let operand = Operand::of_access(&self.program.nodes[id], store);
        let value = Word::registers(&self.program.nodes[id]);
        if self.is_open && self.changed & value == 0 && self.merge(id, store, &operand) {
            self.counts(store).merged += 1;
        } else {
            self.counts(store).checked += 1;
            let place = self.place(id, operand.registers() | value);
            let passed = self.program.nodes[place..id].iter();
            self.changed = passed.fold(0, |all, node| all | node.effects.writes);
            let guard = Guard::Inline {
                start: operand,
                span: store.size,
                stores: vec![(id, store)],
            };
            self.plan.guards.push((place, guard));
        }
        (self.run_start, self.is_open) = (id + 1, true);
    }

    fn merge(&mut self, id: NodeId, store: Access, operand: &Operand) -> bool {
        let Some((
            _,
            Guard::Inline {
                start,
                span,
                stores,
            },
        )) = self.plan.guards.last_mut()
        else {
            return false;
        };
        if !start.differs_by_a_constant(operand) {
            return false;
        }
        let low = start.displacement.min(operand.displacement);
        let high = (start.displacement + i64::from(*span))
            .max(operand.displacement + i64::from(store.size));
        if high - low > MAX_SPAN {
            return false;
        }
        (start.displacement, *span) = (low, (high - low) as u8);
        stores.push((id, store));
        true
    }

    /// The cheapest node before which the store at `id` can be checked. Compilers
    /// like to put a store between a compare and its branch, and `popf` is slow.
    fn place(&self, id: NodeId, registers: u16) -> NodeId {
        let cost = |at: &NodeId| (self.live[*at] & FLAGS != 0, self.live[*at] & SCRATCH != 0);
        let earlier = (self.run_start..id).rev().take(MAX_HOIST);
        let earlier =
            earlier.take_while(|&at| self.program.nodes[at].effects.writes & registers == 0);
        let places = std::iter::once(id).chain(earlier);
        places.min_by_key(cost).unwrap_or(id)
    }
}

/// Stores to stack arguments pass here, and are judged together with the callers.
fn is_in_frame(node: &Node, frame: &Frame, position: i64, size: u8) -> bool {
    let (sp, end) = (i64::from(frame.sp), position + i64::from(size));
    // `smp_mb()` is a locked addition of zero to the word below the stack pointer.
    let is_barrier = node.insn.code() == Code::Add_rm32_imm8
        && node.insn.immediate8() == 0
        && node.insn.memory_base() == Register::RSP
        && position == sp - 4;
    let is_argument =
        position >= 8 && (frame.position_in(node.insn.memory_base())).is_some_and(Frame::is_exact);
    is_barrier || is_argument || (position >= sp && end <= frame.floor.into())
}

/// At a fixed place in a section that lasts as long as the module.
fn is_own_data(program: &Program, node: &Node, load: Access) -> bool {
    let operand = Operand::of_access(node, load);
    let Some(Target::Symbol { symbol, addend }) = operand.field.map(|field| field.target) else {
        return false;
    };
    let symbol = &program.module.symbols[symbol];
    let Place::Section(section) = symbol.place else {
        return false;
    };
    let section = &program.module.sections[section];
    let room = section.data.len() as i64 - i64::from(load.size);
    operand.registers() == 0
        && (0..=room).contains(&addend.wrapping_add_unsigned(symbol.value))
        && !section.name.starts_with(".init")
        && !section.name.starts_with(".data..percpu")
        && section.name != ".static_call.text"
        && !matches!(&*section.name, ".modinfo" | "__versions")
}

fn is_preempt_count(program: &Program, node: &Node, store: Access) -> bool {
    use Mnemonic::{Add, Dec, Inc, Sub};
    let operand = Operand::of(node);
    let Some(Target::Symbol { symbol, addend }) = operand.field.map(|field| field.target) else {
        return false;
    };
    let symbol = &program.module.symbols[symbol];
    matches!(node.insn.mnemonic(), Add | Dec | Inc | Sub)
        && store.size == 4
        && operand.registers() == 0
        && symbol.place == Place::Undefined
        && (symbol.name.as_str(), addend) == program.dialect.preempt_count
}
