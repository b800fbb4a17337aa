//! The rules, and where one was broken.

/// A broken rule. Names taken from the module are shown quoted and escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{location}: {rule}")]
pub struct Error {
    pub rule: Rule,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Location {
    #[error("function {name:?}+{offset:#x}")]
    Function { name: String, offset: u64 },
    #[error("section {name:?}+{offset:#x}")]
    Section { name: String, offset: u64 },
    #[error("symbol {name:?}")]
    Symbol { name: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rule {
    #[error("a section that the format drops or does not account for")]
    UnknownSection,
    #[error("a required section is missing")]
    MissingSection,
    #[error("two sections have this name")]
    DuplicateSection,
    #[error("the section has the wrong type, flags or size")]
    SectionHeader,
    #[error("the module is a live patch")]
    LivePatch,
    #[error("the name is reserved for the runtime and its gates")]
    ReservedName,
    #[error("the symbol lies outside its section")]
    SymbolPlace,
    #[error("a relocation is malformed, overlaps another or names nothing that is loaded")]
    Relocation,
    #[error("a table's row is cut short, or not relocated as its fields require")]
    TableShape,
    #[error("an address of code, of a gate or of a helper is taken")]
    CodeAddress,
    #[error("struct module holds more than a name and the gates of init and exit")]
    ThisModule,
    #[error("an export is not a named gate, trampoline or datum of this module")]
    Export,
    #[error("a static call trampoline is not a jump to an entry gate")]
    Trampoline,

    #[error("the bytes are not an instruction")]
    Undecodable,
    #[error("the instruction is not allowed")]
    Instruction,
    #[error("a raw return or indirect branch")]
    IndirectBranch,
    #[error("a relocation does not fill exactly one operand of its kind")]
    OperandRelocation,
    #[error("a branch leaves the module other than through a gate")]
    UngatedBranch,
    #[error("a call or an entry leads somewhere other than a function's start")]
    NotAFunction,
    #[error("a branch, table or symbol leads to no instruction's start")]
    IntoInstruction,

    #[error("an entry does not start with an unsealed endbr64")]
    Endbr,
    #[error(".ibt_endbr_seal lists something other than an endbr64")]
    Seal,
    #[error("__mcount_loc is not the calls to __fentry__, each at a function's start")]
    Fentry,
    #[error(".return_sites is not the jumps to the return thunk")]
    ReturnSite,
    #[error(".retpoline_sites is not empty")]
    RetpolineSite,
    #[error("a jump label is not a 5-byte nop or jump of its own, with a key")]
    JumpLabel,
    #[error("an alternative does not replace a 5-byte nop with one jump")]
    Alternative,
    #[error("__bug_table is not one warning for each ud2")]
    Bug,
    #[error("an exception entry is repeated, or does more than jump and set one register")]
    Exception,

    #[error("a check does not have the required form")]
    Check,
    #[error("a check's slow path does not match it")]
    SlowPath,
    #[error("the tagging of a frame does not have the required form")]
    Tagging,
    #[error(".ringfence.tags does not list exactly the tag immediates")]
    TagList,
    #[error(".ringfence.origins is not a sorted list of return addresses")]
    Origins,
    #[error("a helper, the shadow or popf is used outside a check")]
    OutsideCheck,
    #[error("control enters or leaves the middle of a check")]
    IntoCheck,
    #[error("no check covers this store, load or port access")]
    Unchecked,
    #[error("user memory is left open for more than one instruction")]
    UserAccess,

    #[error("control runs off the end of a function or into int3")]
    RunsOff,
    #[error("a call to __rf_trap is not followed by int3")]
    Trap,
    #[error("the stack pointer is unknown, misaligned or above the return address")]
    StackPointer,
    #[error("the frame takes 4,096 bytes or more")]
    FrameSize,
    #[error("calls can go over 1,024 bytes down the stack without asking for room")]
    Headroom,
    #[error("paths meet with different frames")]
    FrameMismatch,
    #[error("an unchecked store may leave the locals of its frame")]
    FrameStore,
    #[error("an unchecked load may leave its frame")]
    FrameLoad,
    #[error("a function stores to stack arguments that a caller may not have")]
    StackArguments,
    #[error("the function leaves without restoring the stack pointer and saved registers")]
    Unrestored,
    #[error("a tag lies outside the locals of its frame")]
    TagPlace,
    #[error("stack is given up while tagged, or cleared while not")]
    TagBalance,
    #[error("the ORC tables do not describe the frame")]
    Orc,
}
