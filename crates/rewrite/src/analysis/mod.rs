//! What must be known about a [`Program`] to put checks into it.

mod arguments;
mod checks;
mod frame;
mod liveness;
mod locals;
mod walk;

use crate::Error;
use crate::program::{PartId, Program, Target};

pub use checks::{Guard, Operand, Plan};
pub use frame::Frame;
pub use locals::{Change, Locals};
pub use walk::Flow;

pub struct Analysis {
    pub flow: Flow,
    /// For each node, which of the flags and `%r11` are live before it.
    pub live: Vec<u8>,
    pub locals: Locals,
    pub plan: Plan,
    /// The functions whose address is taken or exported, sorted.
    pub entries: Vec<PartId>,
}

pub fn analyse(program: &Program, never_returns: &dyn Fn(&str) -> bool) -> Result<Analysis, Error> {
    let flow = walk::walk(program, never_returns)?;
    let entries = entries(program, &flow);
    let live = liveness::live(program, &flow);
    let locals = Locals::find(program, &flow);
    let plan = checks::plan(program, &flow, &live, &locals)?;
    arguments::check(program, &flow, &entries)?;
    Ok(Analysis {
        flow,
        live,
        locals,
        plan,
        entries,
    })
}

fn entries(program: &Program, flow: &Flow) -> Vec<PartId> {
    let in_code = (flow.reached())
        .flat_map(|(id, _)| &program.nodes[id].fields)
        .filter_map(|field| match field.target {
            Target::Code(id) => program.function_at(id),
            Target::Symbol { .. } => None,
        });
    let in_data = program.pointers.iter().map(|&(_, _, function)| function);
    let mut entries: Vec<_> = in_code.chain(in_data).collect();
    entries.sort_unstable();
    entries.dedup();
    entries
}
