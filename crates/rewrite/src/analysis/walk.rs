//! Follows control from the start of every function, to find what is reachable,
//! the frame at each instruction, and which functions return.

use super::Frame;
use crate::program::{Dest, NodeId, Op, PartId, Program};
use crate::{Cause, Error};

pub struct Flow {
    /// One for each node; `None` if it cannot be reached.
    pub states: Vec<Option<State>>,
}

#[derive(Clone, Copy)]
pub struct State {
    /// The function in whose frame the node runs.
    pub function: PartId,
    /// The frame before the node.
    pub frame: Frame,
    /// Whether control goes on to the next node.
    pub continues: bool,
}

impl Flow {
    pub fn reached(&self) -> impl Iterator<Item = (NodeId, &State)> {
        (self.states.iter().enumerate()).filter_map(|(id, state)| Some((id, state.as_ref()?)))
    }

    /// The frame that a node hands to the next.
    pub fn after(&self, id: NodeId) -> Option<&Frame> {
        self.states[id].as_ref().filter(|state| state.continues)?;
        self.states[id + 1].as_ref().map(|state| &state.frame)
    }
}

pub fn walk(program: &Program, never_returns: &dyn Fn(&str) -> bool) -> Result<Flow, Error> {
    let mut walk = Walk::new(program, never_returns);
    walk.run()?;
    match walk.tail_called.first() {
        Some(&id) => Err(program.refuse(id, Cause::SharedCode)),
        None => Ok(Flow {
            states: walk.states,
        }),
    }
}

/// The nodes that start no function, though several jump to them with nothing on the stack.
pub fn tail_called(program: &Program, never_returns: &dyn Fn(&str) -> bool) -> Vec<NodeId> {
    let mut walk = Walk::new(program, never_returns);
    // `walk` gives the error, if it is still there once these are functions.
    let _ = walk.run();
    walk.tail_called
}

struct Walk<'a> {
    program: &'a Program<'a>,
    never_returns: &'a dyn Fn(&str) -> bool,
    states: Vec<Option<State>>,
    /// For each function, whether a way out of it has been found.
    returns: Vec<bool>,
    /// For each function, the calls to visit again once it is known to return.
    waiting: Vec<Vec<NodeId>>,
    work: Vec<NodeId>,
    tail_called: Vec<NodeId>,
}

impl<'a> Walk<'a> {
    fn new(program: &'a Program<'a>, never_returns: &'a dyn Fn(&str) -> bool) -> Self {
        Walk {
            program,
            never_returns,
            states: vec![None; program.nodes.len()],
            returns: vec![false; program.parts.len()],
            waiting: vec![Vec::new(); program.parts.len()],
            work: Vec::new(),
            tail_called: Vec::new(),
        }
    }

    fn run(&mut self) -> Result<(), Error> {
        for (function, part) in self.program.parts.iter().enumerate().rev() {
            if !part.is_cold {
                self.arrive(part.nodes.start, function, Frame::default())?;
            }
        }
        while let Some(id) = self.work.pop() {
            self.visit(id)?;
        }
        Ok(())
    }

    fn visit(&mut self, id: NodeId) -> Result<(), Error> {
        let program = self.program;
        let node = &program.nodes[id];
        let Some(mut state) = self.states[id] else {
            return Ok(());
        };
        let after = (state.frame.step(node)).map_err(|cause| program.refuse(id, cause))?;
        for to in node.branches() {
            match program.function_at(to) {
                Some(_) => self.leave(id, &state, Dest::Node(to))?,
                // An instruction that faults may or may not have had its effect.
                None => self.arrive(
                    to,
                    state.function,
                    after.meet(&state.frame).unwrap_or(after),
                )?,
            }
        }
        state.continues = match node.op {
            Op::Call(to) => self.comes_back(id, to),
            Op::Jump { to, .. } if !matches!(to, Dest::Node(_)) => {
                self.leave(id, &state, to)?;
                node.falls_through()
            }
            _ => node.falls_through(),
        };
        if let Some(stored) = &mut self.states[id] {
            stored.continues = state.continues;
        }
        if state.continues {
            self.arrive(id + 1, state.function, after)?;
        }
        Ok(())
    }

    fn arrive(&mut self, id: NodeId, function: PartId, frame: Frame) -> Result<(), Error> {
        match &mut self.states[id] {
            Some(known) if known.function != function && frame.sp == 0 => {
                self.tail_called.push(id);
                return Ok(());
            }
            Some(known) if known.function != function => {
                return Err(self.program.refuse(id, Cause::SharedCode));
            }
            Some(known) => {
                let met = (known.frame.meet(&frame))
                    .ok_or_else(|| self.program.refuse(id, Cause::FrameMismatch))?;
                if std::mem::replace(&mut known.frame, met) == met {
                    return Ok(());
                }
            }
            unknown => {
                *unknown = Some(State {
                    function,
                    frame,
                    continues: false,
                });
            }
        }
        self.work.push(id);
        Ok(())
    }

    /// A return or a tail call.
    fn leave(&mut self, id: NodeId, state: &State, to: Dest) -> Result<(), Error> {
        if state.frame.sp != 0 {
            let cause = match to {
                Dest::Register(_) | Dest::Memory => Cause::JumpTable,
                _ => Cause::UnbalancedExit,
            };
            return Err(self.program.refuse(id, cause));
        }
        if self.comes_back(id, to) {
            self.returns[state.function] = true;
            self.work.append(&mut self.waiting[state.function]);
        }
        Ok(())
    }

    fn comes_back(&mut self, id: NodeId, to: Dest) -> bool {
        match to {
            Dest::Import(symbol) => {
                !(self.never_returns)(&self.program.module.symbols[symbol].name)
            }
            Dest::Node(start) => {
                let callee = self.program.nodes[start].part;
                if !self.returns[callee] {
                    self.waiting[callee].push(id);
                }
                self.returns[callee]
            }
            _ => true,
        }
    }
}
