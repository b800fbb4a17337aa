//! Follows every path through every function, with all patches both on and off.
//!
//! A label is visited again only when a register or a saved slot there becomes
//! unknown. There are 23 of those, which keeps the time linear.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{Mnemonic, Register};

use crate::access::{Access, Address};
use crate::checks::{Checks, Role};
use crate::code::{Code, Insn, Start};
use crate::depth::Depths;
use crate::frame::Frame;
use crate::image::Base;
use crate::sites::Sites;
use crate::stores::Unchecked;
use crate::{Error, Rule, orc};

pub fn check(
    code: &Code,
    sites: &Sites,
    checks: &Checks,
    unchecked: &Unchecked,
) -> Result<(), Error> {
    let mut walk = Walk {
        code,
        sites,
        checks,
        unchecked,
        orc: orc::read(code)?,
        frames: vec![None; code.insns.len()],
        pending: BTreeSet::new(),
        arguments: BTreeMap::new(),
        calls: Vec::new(),
        tail_callers: BTreeMap::new(),
        depths: Depths::default(),
    };
    for function in (0..code.insns.len()).filter(|&index| code.starts[index] == Start::Function) {
        walk.run(function, Frame::new(function))?;
        while let Some(label) = walk.pending.pop_first() {
            if let Some(frame) = walk.frames[label].as_deref() {
                walk.run(label, frame.clone())?;
            }
        }
    }
    std::mem::take(&mut walk.depths).check(code)?;
    walk.check_arguments()
}

struct Call {
    site: usize,
    callee: usize,
    room: i32,
}

struct Walk<'a> {
    code: &'a Code<'a>,
    sites: &'a Sites,
    checks: &'a Checks,
    unchecked: &'a Unchecked,
    orc: Vec<Option<orc::Entry>>,
    /// What holds at each label, on all paths seen so far.
    frames: Vec<Option<Box<Frame>>>,
    pending: BTreeSet<usize>,
    /// How many bytes of its stack arguments each function may overwrite.
    arguments: BTreeMap<usize, i32>,
    calls: Vec<Call>,
    tail_callers: BTreeMap<usize, Vec<usize>>,
    depths: Depths,
}

impl Walk<'_> {
    /// Runs from one label to the next.
    fn run(&mut self, mut index: usize, mut frame: Frame) -> Result<(), Error> {
        let code = self.code;
        loop {
            self.depths.reach(frame.function, frame.depth());
            let fault = move |rule| code.fault(rule, index);
            let next = match self.checks.roles[index] {
                Role::Inside => return Err(fault(Rule::IntoCheck)),
                Role::Head(sequence) => {
                    let sequence = &self.checks.sequences[sequence];
                    for &(member, pushed) in &sequence.members {
                        self.unwinds(member, &frame, pushed)?;
                    }
                    for mark in &sequence.marks {
                        frame.mark(mark).map_err(fault)?;
                    }
                    frame.forget(sequence.writes);
                    sequence.next
                }
                Role::Plain if code.insns[index].is(Mnemonic::Int3) => {
                    return Err(fault(Rule::RunsOff));
                }
                Role::Plain => {
                    self.unwinds(index, &frame, 0)?;
                    if !self.step(index, &mut frame).map_err(fault)? {
                        return Ok(());
                    }
                    index + 1
                }
            };
            if code.starts.get(next) != Some(&Start::Nothing) {
                return Err(fault(Rule::RunsOff));
            }
            if self.unchecked.is_label[next] {
                return self.jump(next, &frame).map_err(fault);
            }
            index = next;
        }
    }

    fn unwinds(&self, index: usize, frame: &Frame, pushed: i32) -> Result<(), Error> {
        match self.orc[index] {
            Some(entry) if entry.describes(frame, pushed) => Ok(()),
            _ => Err(self.code.fault(Rule::Orc, index)),
        }
    }

    /// Applies an ordinary instruction, and says whether the next one may follow.
    fn step(&mut self, index: usize, frame: &mut Frame) -> Result<bool, Rule> {
        let insn = &self.code.insns[index];
        if let Some(fixup) = self.sites.fixups.get(&index) {
            // A handler may complete a load, which must then not be one of `%rsp`.
            if insn.writes.has(Register::RSP) {
                return Err(Rule::Exception);
            }
            let mut faulted = frame.clone();
            faulted.forget(insn.writes);
            faulted.forget(fixup.sets);
            self.jump(fixup.to, &faulted)?;
        }
        if let Some(targets) = self.sites.patches.get(&index) {
            targets.iter().try_for_each(|&to| self.jump(to, frame))?;
            return Ok(true);
        }
        let access = self.unchecked.in_frame.get(&index).copied();
        if let Some(Access::Load(address, _, size)) = access {
            frame.read(address, size)?;
        }
        if let Some(Access::Store(address, size)) = access
            && !is_barrier(insn, address)
            && let reach @ 1.. = frame.store(address, size)?
        {
            let most = self.arguments.entry(frame.function).or_default();
            *most = reach.max(*most);
        }
        let Some(target) = insn.branch else {
            return frame.step(insn).map(|()| true);
        };
        let local = self.code.index(target);
        if insn.is(Mnemonic::Call) {
            if let Some(callee) = local {
                self.depths.call(frame.function, frame.depth() + 8, callee);
                let (site, room) = (index, frame.room());
                self.calls.push(Call { site, callee, room });
            }
            frame.after_call();
            return Ok(target.base != Base::Trap);
        }
        match local {
            Some(to) => self.jump(to, frame)?,
            None if frame.is_restored() => {}
            None => return Err(Rule::Unrestored),
        }
        Ok(!insn.is(Mnemonic::Jmp))
    }

    fn jump(&mut self, to: usize, frame: &Frame) -> Result<(), Rule> {
        if self.code.starts[to] == Start::Function {
            self.depths.call(frame.function, 0, to);
            (self.tail_callers.entry(to).or_default()).push(frame.function);
            return frame.is_restored().then_some(()).ok_or(Rule::Unrestored);
        }
        let is_news = match &mut self.frames[to] {
            Some(known) => known.merge(frame)?,
            unseen => {
                *unseen = Some(Box::new(frame.clone()));
                true
            }
        };
        if is_news {
            self.pending.insert(to);
        }
        Ok(())
    }

    /// A tail call hands on the caller's own stack arguments, and so the need for them.
    fn check_arguments(mut self) -> Result<(), Error> {
        let mut writers: Vec<_> = self.arguments.into_iter().collect();
        // Largest first, so that a function's first need is its final one.
        writers.sort_by_key(|&(_, bytes)| Reverse(bytes));
        let mut needs = BTreeMap::new();
        for (writer, bytes) in writers {
            let mut pending = vec![writer];
            while let Some(function) = pending.pop() {
                if self.sites.entries.contains(&function) {
                    return Err(self.code.fault(Rule::StackArguments, function));
                }
                needs.entry(function).or_insert(bytes);
                pending.extend(self.tail_callers.remove(&function).unwrap_or_default());
            }
        }
        let lacks_room = |call: &&Call| needs.get(&call.callee) > Some(&call.room);
        match self.calls.iter().find(lacks_room) {
            Some(call) => Err(self.code.fault(Rule::StackArguments, call.site)),
            None => Ok(()),
        }
    }
}

/// `lock addl $0, -4(%rsp)`, the kernel's memory barrier, changes no memory.
fn is_barrier(insn: &Insn, address: Address) -> bool {
    insn.raw.code() == iced_x86::Code::Add_rm32_imm8
        && insn.raw.immediate8() == 0
        && address.past(Address::at(Register::RSP)) == Some(-4)
}
