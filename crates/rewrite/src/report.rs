//! What the rewriter tells its caller about its work.

use serde::Serialize;

/// Counts of what a module holds. Code that nothing can reach is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Census {
    /// A function and its `.cold` part count once.
    pub functions: usize,
    /// Functions whose address is taken or exported.
    pub entries: usize,
    /// Entries that write their stack arguments, and so are called with a copy.
    pub forwarders: usize,
    /// Functions that tag their locals.
    pub tagged_frames: usize,
    /// Original instructions, without padding.
    pub instructions: usize,
    pub stores: Stores,
    /// The same for loads, if they are checked.
    pub loads: Stores,
    /// Checks that have to save the flags.
    pub flag_saves: usize,
    /// Checks that have to save `%r11`.
    pub scratch_saves: usize,
    pub port_io: usize,
    /// Calls and tail calls to imports.
    pub import_calls: usize,
    /// Indirect calls and tail calls.
    pub indirect_calls: usize,
    /// Jumps through a table, which become direct jumps.
    pub jump_tables: usize,
    pub patch_sites: PatchSites,
    /// Bytes in all executable sections.
    pub text_before: usize,
    /// Bytes in the new `.text`.
    pub text_after: usize,
}

/// Store instructions, each in one class. Pushes and calls are not counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Stores {
    /// With an inline check of their own.
    pub checked: usize,
    /// Served by an earlier store's inline check.
    pub merged: usize,
    /// Too wide for an inline check.
    pub wide: usize,
    /// Single stores that may be to user memory.
    pub user: usize,
    /// Repeated string stores.
    pub string: usize,
    /// `bts`, `btr` and `btc` with a register offset.
    pub bit: usize,
    pub per_cpu: usize,
    /// Unchecked: at a constant offset in the frame or the stack arguments.
    pub frame: usize,
    /// Unchecked: loads from a fixed place in the module.
    pub fixed: usize,
    /// Unchecked: changes to the preemption count.
    pub preempt_count: usize,
}

impl Stores {
    /// How many have a check of any kind.
    pub fn guarded(&self) -> usize {
        self.checked + self.merged + self.wide + self.user + self.string + self.bit + self.per_cpu
    }
}

/// Places where the kernel changes the code or redirects it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct PatchSites {
    pub jump_labels: usize,
    pub alternatives: usize,
    pub paravirt_calls: usize,
    pub exception_entries: usize,
    pub warnings: usize,
    pub ftrace: usize,
}

/// What each byte of the new `.text` is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Layout {
    /// Sorted, and without gaps.
    pub ranges: Vec<Range>,
    /// Sorted by offset.
    pub checks: Vec<Check>,
    /// Empty unless coverage was asked for.
    pub sites: Vec<Site>,
}

/// A checked access of the original code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Site {
    pub function: String,
    pub offset: u32,
    /// The number of its check, which is also that of the byte that the check sets.
    pub check: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Range {
    pub start: u32,
    pub end: u32,
    pub class: Class,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// The module's own instructions, or what stands for them one for one.
    Original,
    /// The part of a store check that always runs.
    FastPath,
    SlowPath,
    FrameTags,
    /// Any other added code, and padding.
    Other,
}

/// A store check. Its first instruction runs once each time that it is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Check {
    pub offset: u32,
    /// How many store instructions it serves.
    pub stores: u32,
    /// Whether it has a fast path; if not, it always calls a helper.
    pub inline: bool,
}
