//! No chain of calls goes far down the stack without asking whether there is room.
//!
//! Entry gates and indirect calls always ask, so only direct calls are followed.

use std::collections::BTreeMap;

use iced_x86::Mnemonic;

use crate::code::Code;
use crate::image::Base;
use crate::{Error, Rule};

/// What each answer leaves spare for functions that do not ask.
const UNASKED: i32 = 1024;

/// Functions are named by their first instructions.
#[derive(Default)]
pub struct Depths {
    /// The size of each function's frame.
    own: BTreeMap<usize, i32>,
    /// For each function, its callers, and how far down they call it.
    callers: BTreeMap<usize, Vec<(usize, i32)>>,
}

/// The bytes that a function asks for before it does anything else.
fn asked(code: &Code, function: usize) -> Option<i32> {
    let mut index = function + usize::from(code.insns[function].is(Mnemonic::Endbr64));
    index += usize::from((code.insns.get(index)?).branches(Mnemonic::Call, Base::Fentry));
    match code.insns.get(index)?.branch?.base {
        Base::Stack(kibibytes) => Some(1024 * i32::from(kibibytes)),
        _ => None,
    }
}

impl Depths {
    pub fn reach(&mut self, function: usize, depth: i32) {
        let most = self.own.entry(function).or_default();
        *most = depth.max(*most);
    }

    pub fn call(&mut self, caller: usize, depth: i32, callee: usize) {
        (self.callers.entry(callee).or_default()).push((caller, depth));
    }

    /// A need only grows, and only to the limit, which keeps the time linear.
    pub fn check(self, code: &Code) -> Result<(), Error> {
        let mut needs = BTreeMap::new();
        for (&function, &depth) in &self.own {
            let asked = asked(code, function);
            if depth > asked.unwrap_or(UNASKED) {
                return Err(code.fault(Rule::Headroom, function));
            }
            needs.extend(asked.is_none().then_some((function, depth)));
        }
        let mut pending: Vec<_> = needs.keys().copied().collect();
        while let Some(callee) = pending.pop() {
            for &(caller, depth) in self.callers.get(&callee).into_iter().flatten() {
                let need = depth + needs[&callee];
                match needs.get_mut(&caller) {
                    Some(_) if need > UNASKED => return Err(code.fault(Rule::Headroom, caller)),
                    Some(known) if need > *known => {
                        *known = need;
                        pending.push(caller);
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
