//! Why a module is refused.

/// Why a module cannot be rewritten. Names taken from it are quoted and escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is already confined")]
    AlreadyConfined,
    #[error("too large: {0}")]
    TooLarge(&'static str),
    #[error("section {name:?} {problem}")]
    Section { name: String, problem: &'static str },
    /// A fault in a side table or in data.
    #[error("section {section:?}, offset {offset:#x}: {cause}")]
    Data {
        section: String,
        offset: u64,
        cause: Cause,
    },
    #[error("function {function:?}, offset {offset:#x}: {cause}")]
    Code {
        function: String,
        offset: u64,
        cause: Cause,
    },
}

/// What is wrong at one place in a module. Instructions are named by their mnemonics.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("the bytes are not an instruction")]
    Undecodable,
    #[error("the function overlaps another, or the end of its section")]
    BadExtent,
    #[error("privileged instruction `{0}`")]
    Privileged(String),
    #[error("`{0}` transfers control in a way that cannot be checked")]
    UncheckableBranch(String),
    #[error("`{0}` writes memory in a way that cannot be checked")]
    UncheckableStore(String),
    #[error("`{0}` reads memory in a way that cannot be checked")]
    UncheckableLoad(String),
    #[error("a relocation does not match an operand")]
    BadRelocation,
    #[error("it refers to an address that is not an instruction of any function")]
    NotAnInstruction,
    #[error("it refers to a section that a confined module does not keep")]
    DroppedTarget,
    #[error("code is accessed as data")]
    CodeAsData,
    #[error("a call into the middle of a function")]
    CallIntoFunction,
    #[error("a computed goto, or a jump table of a form that is not known")]
    JumpTable,
    #[error("the flags are needed after a jump through a table")]
    FlagsAcrossTable,
    #[error("`__fentry__` is reached other than by a call at the function's start")]
    MisplacedFentry,
    #[error("a static call that is not a tracepoint's")]
    StaticCall,
    #[error("the entry is malformed")]
    BadEntry,
    #[error("the entry does not match the instruction it names")]
    BadSite,
    #[error("exception fix-ups of type {0} are not supported")]
    FixupType(u8),
    #[error("`{0}` moves the stack pointer in a way that cannot be followed")]
    UnknownStack(String),
    #[error("the stack frame reaches 4,096 bytes")]
    FrameTooLarge,
    #[error("paths with different stack frames meet here")]
    FrameMismatch,
    #[error("two functions share this code")]
    SharedCode,
    #[error("the function is left with its frame still on the stack")]
    UnbalancedExit,
    #[error("the caller's %{0} is not preserved")]
    ClobberedRegister(String),
    #[error("a store reaches a return address, a saved register or unallocated stack")]
    StoreOutsideFrame,
    #[error(
        "a function that outside code can call writes its stack arguments, and may have too many to copy"
    )]
    EntryWritesArguments,
    #[error("the callee writes stack arguments that this call does not pass")]
    MissingArguments,
}

/// The assembler's name for a mnemonic or a register.
pub(crate) fn spelled(name: impl std::fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}
