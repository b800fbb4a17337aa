//! Reads from a kernel's code what its exported functions do with their arguments.
//!
//! Each function is followed along every direct branch, callees first. The result is
//! evidence, not proof: code behind a static key that is off, the third round of a
//! recursion, and whatever happens to a pointer once it has been stored are not seen.

mod body;
mod flow;
mod image;
mod known;
mod state;
mod value;

use ringfence_kmod::effects::{Effect, Effects, Use};
use rustc_hash::FxHashMap;

use body::Body;
pub use image::Image;
use value::{FRESH, Value};

/// Changes whenever what is read could.
pub const VERSION: &str = concat!(
    include_str!("lib.rs"),
    include_str!("body.rs"),
    include_str!("flow.rs"),
    include_str!("image.rs"),
    include_str!("known.rs"),
    include_str!("state.rs"),
    include_str!("value.rs"),
);

/// What a function does, as its callers need to know it.
#[derive(Clone, Copy, Default)]
struct Summary {
    /// Of its six argument registers, and then of what it allocates.
    uses: [Use; 7],
    /// How many words of arguments it reads from the stack.
    stacked: u8,
    /// None if it never returns.
    result: Option<Value>,
}

impl Summary {
    fn effect(&self) -> Effect {
        let is_new = |result: Value| result.is(Value::origin(FRESH));
        Effect {
            uses: std::array::from_fn(|argument| self.uses[argument]),
            allocates: self.result.is_some_and(is_new)
                && !self.uses[FRESH].is(Use::KEPT | Use::LOST),
        }
    }
}

pub fn read(image: &Image) -> Effects {
    let mut order = Vec::new();
    let known = |(name, &address): (&&str, &u64)| Some((address, known::summary(name)?));
    let mut summaries: FxHashMap<u64, Summary> = image.exports.iter().filter_map(known).collect();
    let starts = body::starts(image);
    let mut exports = Vec::from_iter(&image.exports);
    exports.retain(|(_, address)| image.code_at(**address).is_some());
    // Where a recursion is cut depends on the order.
    exports.sort();
    for &(_, &export) in &exports {
        let mut next = Some(export);
        let mut path: Vec<(u64, Body, Vec<u64>)> = Vec::new();
        loop {
            if let Some(address) = next.filter(|address| !summaries.contains_key(address)) {
                summaries.insert(address, known::INERT);
                let body = Body::decode(image, &starts, address);
                let callees = body.callees();
                path.push((address, body, callees));
            }
            let Some((address, body, callees)) = path.last_mut() else {
                break;
            };
            next = callees.pop();
            if next.is_none() {
                let summary = flow::summarise(body, &summaries);
                summaries.insert(*address, summary);
                order.push(*address);
                path.pop();
            }
        }
    }
    // Much of the kernel is one great recursion, which the first round had to cut somewhere.
    for address in order {
        let summary = flow::summarise(&Body::decode(image, &starts, address), &summaries);
        summaries.insert(address, summary);
    }

    Effects::new((exports.into_iter()).map(|(&name, address)| (name, summaries[address].effect())))
}
