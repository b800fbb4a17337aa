//! What must be known about a [`Program`] to put checks into it.

mod arguments;
mod checks;
mod depth;
mod frame;
mod liveness;
mod locals;
mod walk;

use crate::Error;
use crate::input::add_forwarders;
use crate::program::{PartId, Program};

pub use checks::{Guard, Operand, Plan, Word};
pub use frame::Frame;
pub use locals::{Change, Locals};
pub use walk::{Flow, tail_called};

pub struct Analysis {
    pub flow: Flow,
    /// For each node, which of the flags and `%r11` are live before it.
    pub live: Vec<u8>,
    pub locals: Locals,
    pub plan: Plan,
    /// For each function, the kibibytes of stack that it must ask for, if any.
    pub probes: Vec<u32>,
    /// The functions whose address is taken or exported, sorted.
    pub entries: Vec<PartId>,
}

/// Adds forwarders to `program` where it needs them.
pub fn analyse(
    program: &mut Program,
    never_returns: &dyn Fn(&str) -> bool,
) -> Result<Analysis, Error> {
    let (flow, entries) = loop {
        let flow = walk::walk(program, never_returns)?;
        let entries = entries(program, &flow);
        // A forwarder writes no arguments, so the second round is the last.
        match &arguments::check(program, &flow, &entries)?[..] {
            [] => break (flow, entries),
            writers => add_forwarders(program, writers),
        }
    };
    let live = liveness::live(program, &flow);
    let locals = Locals::find(program, &flow);
    let plan = checks::plan(program, &flow, &live, &locals)?;
    Ok(Analysis {
        probes: depth::probes(program, &flow),
        flow,
        live,
        locals,
        plan,
        entries,
    })
}

fn entries(program: &Program, flow: &Flow) -> Vec<PartId> {
    let in_code = (flow.reached())
        .flat_map(|(id, _)| program.nodes[id].code_addresses())
        .filter_map(|id| program.function_at(id));
    let in_data = program.pointers.iter().map(|&(_, _, function)| function);
    let mut entries: Vec<_> = in_code.chain(in_data).collect();
    entries.sort_unstable();
    entries.dedup();
    entries
}
