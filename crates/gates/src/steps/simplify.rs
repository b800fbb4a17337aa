//! Removes the steps whose outcome is already known.
//!
//! Between two calls a field is read once, so every condition on it sees one value.

use ringfence_policy::ir::{Arithmetic, Label, Op, Operand, Procedure, Relation, Variable, Width};
use rustc_hash::{FxHashMap, FxHashSet};

/// A pointer that passes its test is at least this far from wrapping round to user space.
pub const REACH: i32 = 1 << 16;
/// More than this would only keep values waiting on the stack.
const MAX_KNOWN: usize = 32;

pub fn defined(op: &Op) -> Option<Variable> {
    match *op {
        Op::Extend(to, ..) | Op::Compute(to, ..) | Op::Load { to, .. } => Some(to),
        Op::Call(to, ..) => to,
        _ => None,
    }
}

pub fn destination(op: &Op) -> Option<Label> {
    match *op {
        Op::Jump(to) | Op::Branch(.., to) => Some(to),
        _ => None,
    }
}

fn operands_mut(op: &mut Op) -> Vec<&mut Operand> {
    match op {
        Op::Extend(_, only, _)
        | Op::Load { base: only, .. }
        | Op::Held(_, _, only)
        | Op::Write(only, _)
        | Op::Refuse(_, only)
        | Op::Return(only) => vec![only],
        Op::Compute(_, _, left, right) | Op::Branch(_, left, right, _) => vec![left, right],
        Op::Call(_, _, arguments) => arguments.iter_mut().collect(),
        Op::Label(_) | Op::Jump(_) => Vec::new(),
    }
}

/// What a step computes, whichever variable it puts that in.
fn formula(op: &Op) -> Option<Op> {
    let mut op = op.clone();
    match &mut op {
        Op::Extend(to, ..) | Op::Compute(to, ..) => *to = 0,
        Op::Load { to, trusted, .. } => (*to, *trusted) = (0, false),
        _ => return None,
    }
    Some(op)
}

/// What holds on every path to a step.
#[derive(Clone, Default)]
struct Facts {
    known: Vec<(Op, Variable)>,
    /// Pointers that have been followed.
    followed: Vec<Operand>,
}

impl Facts {
    fn meet(&mut self, other: &Facts) {
        self.known.retain(|fact| other.known.contains(fact));
        self.followed.retain(|fact| other.followed.contains(fact));
    }

    fn forget(&mut self, changed: impl Fn(&Operand) -> bool) {
        self.known
            .retain(|(op, _)| !op.operands().into_iter().any(&changed));
        self.followed.retain(|pointer| !changed(pointer));
    }
}

struct Simplifier {
    /// Variables that more than one step sets.
    changing: FxHashSet<Variable>,
    /// Variables that are another name for something.
    aliases: FxHashMap<Variable, Operand>,
    /// Variables that are a pointer plus a small offset.
    sums: FxHashMap<Variable, (Operand, i32)>,
}

impl Simplifier {
    fn changes(&self, operand: &Operand) -> bool {
        matches!(operand, Operand::Variable(variable) if self.changing.contains(variable))
    }

    /// Puts a step in the form that is cheapest to run.
    fn normalize(&self, mut op: Op) -> Op {
        for operand in operands_mut(&mut op) {
            if let Operand::Variable(variable) = operand
                && let Some(alias) = self.aliases.get(variable)
            {
                *operand = alias.clone();
            }
        }
        if let Op::Load { base, offset, .. } = &mut op
            && let Operand::Variable(variable) = base
            && let Some((pointer, more)) = self.sums.get(variable)
            && (0..REACH / 2).contains(offset)
        {
            (*base, *offset) = (pointer.clone(), *offset + more);
        }
        match op {
            Op::Branch(relation, Operand::Number(number @ 0..=0xffff_ffff), right, to) => {
                match relation {
                    Relation::Equal | Relation::Different => {
                        Op::Branch(relation, right, Operand::Number(number), to)
                    }
                    _ => Op::Branch(relation.negated(), right, Operand::Number(number + 1), to),
                }
            }
            _ => op,
        }
    }

    /// False if the step is not needed. Where `strict`, a pointer that cannot be followed
    /// ends the call.
    fn learn(&mut self, op: &mut Op, facts: &mut Facts, strict: bool) -> bool {
        let formula = formula(op);
        let earlier = (facts.known.iter()).find(|(known, _)| Some(known) == formula.as_ref());
        if let (Some(to), Some(&(_, earlier))) = (defined(op), earlier) {
            *op = Op::Extend(to, Operand::Variable(earlier), Width::WORD);
        }
        let fixed = defined(op).filter(|to| !self.changing.contains(to));
        match (&mut *op, fixed) {
            (Op::Extend(_, from, Width::WORD), Some(to)) if !self.changes(from) => {
                self.aliases.insert(to, from.clone());
                return false;
            }
            (Op::Compute(_, Arithmetic::Add, base, Operand::Number(more)), Some(to))
                if !self.changes(base) && (0..i64::from(REACH / 4)).contains(more) =>
            {
                self.sums.insert(to, (base.clone(), *more as i32));
            }
            (
                Op::Load {
                    base,
                    offset: 0..REACH,
                    trusted,
                    ..
                },
                _,
            ) if strict && !*trusted => {
                *trusted = facts.followed.contains(base);
                if !*trusted && facts.followed.len() < MAX_KNOWN {
                    facts.followed.push(base.clone());
                }
            }
            // An object may have changed until the moment that it was sealed.
            (Op::Call(..) | Op::Held(..), _) => facts.known.clear(),
            _ => {}
        }
        match (fixed, defined(op)) {
            (Some(to), _) if facts.known.len() < MAX_KNOWN => {
                facts.known.extend(formula.map(|formula| (formula, to)));
            }
            (None, Some(to)) => facts.forget(|operand| *operand == Operand::Variable(to)),
            _ => {}
        }
        true
    }

    fn part(&mut self, ops: &[Op], strict: bool) -> Vec<Op> {
        let (mut placed, mut loops) = (FxHashSet::default(), FxHashSet::default());
        for op in ops {
            if let Op::Label(label) = op {
                placed.insert(*label);
            }
            loops.extend(destination(op).filter(|to| placed.contains(to)));
        }
        let mut arriving: FxHashMap<Label, Facts> = FxHashMap::default();
        // `None` where no path leads.
        let mut facts = Some(Facts::default());
        let mut kept = Vec::new();
        for op in ops {
            if let Op::Label(label) = op {
                match (&mut facts, arriving.remove(label)) {
                    (Some(facts), Some(other)) => facts.meet(&other),
                    (None, other) => facts = other,
                    _ => {}
                }
                if let Some(facts) = facts.as_mut().filter(|_| loops.contains(label)) {
                    facts.known.clear();
                    facts.forget(|operand| self.changes(operand));
                }
            }
            let Some(here) = &mut facts else { continue };
            let mut op = self.normalize(op.clone());
            if !self.learn(&mut op, here, strict) {
                continue;
            }
            if let Some(to) = destination(&op) {
                let there = arriving.entry(to);
                there.and_modify(|f| f.meet(here)).or_insert(here.clone());
            }
            if matches!(op, Op::Jump(_) | Op::Return(_)) {
                facts = None;
            }
            kept.push(op);
        }
        kept
    }
}

/// Drops a jump to the next step, and turns a branch over a jump into one branch.
fn straighten(ops: Vec<Op>) -> Vec<Op> {
    let mut kept: Vec<Op> = Vec::new();
    for op in ops {
        if let Op::Label(label) = op {
            let mut end = kept.len();
            while let [.., Op::Label(_)] = kept[..end] {
                end -= 1;
            }
            match &mut kept[..end] {
                [.., last] if destination(last) == Some(label) => drop(kept.remove(end - 1)),
                [.., Op::Branch(relation, .., over), Op::Jump(to)] if *over == label => {
                    (*relation, *over) = (relation.negated(), *to);
                    kept.remove(end - 1);
                }
                _ => {}
            }
        }
        kept.push(op);
    }
    kept
}

/// Drops the sums and copies that nothing reads.
fn prune(parts: &mut [Vec<Op>; 3]) {
    let read: FxHashSet<_> = (parts.iter().flatten())
        .flat_map(|op| op.operands().into_iter().cloned())
        .collect();
    for ops in parts {
        ops.retain(|op| match *op {
            Op::Extend(to, ..) | Op::Compute(to, ..) => read.contains(&Operand::Variable(to)),
            _ => true,
        });
    }
}

pub fn simplify(procedure: &Procedure) -> Procedure {
    let parts = [&procedure.before, &procedure.after, &procedure.failure];
    let mut set = FxHashSet::default();
    let definitions = parts.into_iter().flatten().filter_map(defined);
    let mut simplifier = Simplifier {
        changing: definitions.filter(|&to| !set.insert(to)).collect(),
        aliases: FxHashMap::default(),
        sums: FxHashMap::default(),
    };
    let mut parts = [0, 1, 2].map(|part| straighten(simplifier.part(parts[part], part < 2)));
    prune(&mut parts);
    let [before, after, failure] = parts;
    Procedure {
        before,
        after,
        failure,
        ..*procedure
    }
}
