//! Contracts as they are written.

mod expression;
mod item;
mod token;

use crate::Position;

pub use item::parse;

#[derive(Debug)]
pub enum Item<'a> {
    Object(Object<'a>),
    Call(Crossing<'a>),
    Entry(Crossing<'a>),
    Export(Crossing<'a>),
    /// Applies only where loads are checked.
    Reads(Occasion, Crossing<'a>),
    /// Calls that allocate, whether they have a reserve, and what they give when they fail.
    Fallible(Vec<&'a str>, bool, Expression<'a>),
    /// Imports, and why.
    Forbid(Vec<&'a str>, &'a str),
    /// Patterns of imports that get no contract by rule, and why.
    Unruled(Vec<&'a str>, &'a str),
    /// A role, and the kernel functions that may take it.
    Accept(&'a str, Vec<&'a str>),
    /// A struct, whether each variable is a pointer to one, and the variables.
    Variable(&'a str, bool, Vec<&'a str>),
    /// Structs of function pointers, each of which is a role.
    Table(Vec<&'a str>),
    /// With the section and the type of its elements, or for the module as a whole.
    Survey(Option<(&'a str, &'a str)>, Block<'a>),
    Macro(&'a str, Vec<&'a str>, Block<'a>),
    Constant(&'a str, Expression<'a>),
}

/// What a `reads` declaration is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Occasion {
    Call,
    Entry,
    Type,
    Held,
    Load,
}

#[derive(Debug)]
pub struct Object<'a> {
    pub name: &'a str,
    /// The struct that it is; `void` for a bare handle.
    pub of: &'a str,
    pub flags: Vec<&'a str>,
    /// Each field, and whether a kernel may lack it.
    pub lent: Vec<(&'a str, bool)>,
    /// Classes that a module has whenever it has this one.
    pub companions: Vec<&'a str>,
    pub parts: Vec<(&'a str, bool)>,
    /// With the check, unless the field's type says it.
    pub guarded: Vec<((&'a str, bool), Option<Block<'a>>)>,
    pub hooks: Vec<(&'a str, Block<'a>)>,
}

impl Object<'_> {
    /// Whether holding one means no more than that it may be passed back.
    pub fn is_receivable(&self) -> bool {
        let is_found = self.flags.contains(&"reached") && !self.flags.contains(&"embedded");
        is_found && self.lent.is_empty() && self.guarded.is_empty() && self.hooks.is_empty()
    }

    /// Whether rights come with it that only a `take` ends.
    pub fn is_given_with_rights(&self) -> bool {
        let ends_anyway = ["embedded", "passing", "slab", "folio", "current"];
        !self.lent.is_empty() && !self.flags.iter().any(|flag| ends_anyway.contains(flag))
    }
}

#[derive(Debug, Default)]
pub struct Crossing<'a> {
    pub names: Vec<&'a str>,
    /// A field that the kernel must have for this to apply, and what applies otherwise.
    pub needs: Option<&'a str>,
    pub otherwise: Option<Box<Self>>,
    /// `_` leaves a parameter to the default rule.
    pub parameters: Vec<&'a str>,
    pub noreturn: bool,
    pub preserving: bool,
    pub instead: Option<&'a str>,
    pub unavailable: Option<&'a str>,
    pub before: Block<'a>,
    pub after: Block<'a>,
    pub failure: Block<'a>,
}

pub type Block<'a> = Vec<(Position<'a>, Statement<'a>)>;

#[derive(Debug)]
pub enum Statement<'a> {
    Let(&'a str, Expression<'a>),
    Assign(&'a str, Expression<'a>),
    If(Expression<'a>, Block<'a>, Block<'a>),
    While(Expression<'a>, Block<'a>),
    /// Counts from zero up to, and not including, a limit.
    For(&'a str, Expression<'a>, Block<'a>),
    /// A condition, what it means when it fails, and the address to report.
    Require(Expression<'a>, &'a str, Option<Expression<'a>>),
    Return(Option<Expression<'a>>),
    Do(Expression<'a>),
}

#[derive(Debug)]
pub enum Expression<'a> {
    Number(i64),
    Name(&'a str),
    Symbol(&'a str),
    Unary(&'a str, Box<Self>),
    Binary(&'a str, Box<Self>, Box<Self>),
    /// `.` and `->` alike.
    Field(Box<Self>, &'a str),
    Index(Box<Self>, Box<Self>),
    /// To a pointer to the named type.
    Cast(Box<Self>, &'a str),
    Call(&'a str, Vec<Self>),
}
