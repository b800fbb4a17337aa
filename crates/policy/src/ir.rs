//! Compiled contracts.

/// Everything that the linker needs to give one module its gates.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub calls: Vec<Call>,
    pub roles: Vec<Role>,
    pub classes: Vec<Class>,
    pub surveys: Vec<Survey>,
    /// The code of entry gates and hooks, each once, with its name.
    pub procedures: Vec<(String, Procedure)>,
    /// For each of the subject's functions, the procedure for calls from other modules.
    pub peers: Vec<usize>,
    /// The procedure of a function that has no role.
    pub unbound: usize,
    /// The calls that its profile denies.
    pub denied: Vec<String>,
    /// Features that the module has and that its gates switch off.
    pub unavailable: Vec<String>,
    /// Whether its loads are checked, and the gates say what it may read.
    pub reads: bool,
}

/// A way out of the module.
#[derive(Clone, Debug)]
pub struct Call {
    pub name: String,
    pub callee: Callee,
    /// The callee has a convention of its own, and keeps registers that C functions do not.
    pub preserving: bool,
    pub procedure: Procedure,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callee {
    Kernel(String),
    /// An export of another confined module.
    Peer,
    /// The pointer at an offset in a kernel variable.
    Slot(String, u64),
    /// A pointer that the module found in a kernel object.
    Indirect,
}

#[derive(Clone, Debug)]
pub struct Role {
    pub name: String,
    pub offset: u64,
    pub procedure: Option<usize>,
    pub accepted: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Class {
    pub name: String,
    pub size: u64,
    /// Names of `RF_CLASS_` flags.
    pub flags: Vec<String>,
    /// Offsets and sizes, in order and apart.
    pub fields: Vec<(u64, u64)>,
    /// Hooks by name, with their procedures.
    pub hooks: Vec<(String, usize)>,
    pub guards: Vec<Guard>,
    /// The ways to an object that is not held, shortest first.
    pub paths: Vec<Path>,
}

/// A pointer in an object, and what its value must be.
#[derive(Clone, Copy, Debug)]
pub struct Guard {
    pub offset: u64,
    pub check: Check,
}

/// By the number of a role, of a class or of a procedure.
#[derive(Clone, Copy, Debug)]
pub enum Check {
    Role(usize),
    Object(usize),
    Hook(usize),
}

pub const MAX_HOPS: usize = 3;

/// From an object of one class, or from the current task, through the pointers at these
/// offsets, and then so far into what the last points to.
#[derive(Clone, Debug)]
pub struct Path {
    pub root: Option<usize>,
    pub hops: Vec<u64>,
    /// A declaration names it, so that it serves even where an object must be held.
    pub is_part: bool,
    pub offset: u64,
}

/// A hook to run at load: once, or on each element of a section.
#[derive(Clone, Debug)]
pub struct Survey {
    pub section: Option<(String, u64)>,
    pub procedure: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Procedure {
    /// Calls nothing: `before` is all there is.
    pub hook: bool,
    /// A load that faults gives zero, and is no violation.
    pub lenient: bool,
    /// Words of arguments: the first six in registers, the rest on the stack.
    pub words: u32,
    pub variables: u32,
    pub labels: u32,
    pub before: Vec<Op>,
    pub after: Vec<Op>,
    /// Runs in place of the rest when the module is stopped. It ends with a return.
    pub failure: Vec<Op>,
}

pub type Variable = u32;
pub type Label = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Number(i64),
    Variable(Variable),
    Argument(u32),
    Result,
    /// The address of a kernel symbol.
    Symbol(String),
    /// A constant of the runtime's.
    Abi(String),
    Domain,
    Class(usize),
    Role(usize),
    Call(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    Equal,
    Different,
    Less { signed: bool },
    AtLeast { signed: bool },
}

/// An integer in memory or in the low bytes of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Width {
    pub bytes: u8,
    pub signed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Extend(Variable, Operand, Width),
    Compute(Variable, Arithmetic, Operand, Operand),
    /// A load that faults is a violation. Unless `trusted`, the base may be a user address.
    Load {
        to: Variable,
        base: Operand,
        offset: i32,
        width: Width,
        trusted: bool,
    },
    Label(Label),
    Jump(Label),
    Branch(Relation, Operand, Operand, Label),
    Call(Option<Variable>, String, Vec<Operand>),
    /// Calls a function with the class and the handle, unless the handle is cached.
    Held(&'static str, usize, Operand),
    /// Checks a store of 1, 2, 4 or 8 bytes.
    Write(Operand, u8),
    Refuse(String, Operand),
    Return(Operand),
}

impl Width {
    pub const WORD: Width = Width {
        bytes: 8,
        signed: false,
    };
}

impl Arithmetic {
    pub fn apply(self, left: i64, right: i64) -> i64 {
        match self {
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::Multiply => left.wrapping_mul(right),
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::ShiftLeft => left.wrapping_shl(right as u32),
            Self::ShiftRight => (left as u64).wrapping_shr(right as u32) as i64,
        }
    }
}

impl Relation {
    pub fn negated(self) -> Self {
        match self {
            Self::Equal => Self::Different,
            Self::Different => Self::Equal,
            Self::Less { signed } => Self::AtLeast { signed },
            Self::AtLeast { signed } => Self::Less { signed },
        }
    }

    pub fn holds(self, left: i64, right: i64) -> bool {
        match self {
            Self::Equal => left == right,
            Self::Less { signed: true } => left < right,
            Self::Less { signed: false } => (left as u64) < right as u64,
            _ => !self.negated().holds(left, right),
        }
    }
}

impl Op {
    /// What it reads, in order.
    pub fn operands(&self) -> Vec<&Operand> {
        match self {
            Op::Extend(_, only, _)
            | Op::Load { base: only, .. }
            | Op::Held(_, _, only)
            | Op::Write(only, _)
            | Op::Refuse(_, only)
            | Op::Return(only) => vec![only],
            Op::Compute(_, _, left, right) | Op::Branch(_, left, right, _) => vec![left, right],
            Op::Call(_, _, arguments) => arguments.iter().collect(),
            Op::Label(_) | Op::Jump(_) => Vec::new(),
        }
    }
}
