//! Compiles statements, and keeps the names in scope.

use super::Compiler;
use super::expression::{Shape, Value};
use super::reads::Viewer;
use crate::ir::{Arithmetic, Label, Op, Operand, Procedure, Relation, Variable, Width};
use crate::syntax::{Block, Expression, Statement};
use crate::{Error, Position};

/// A loop may follow pointers or counts that the module chose.
const MAX_ROUNDS: i64 = 1 << 16;
const MAX_EXPANSION_DEPTH: usize = 16;
const MAX_OPS: usize = 1 << 16;

struct Binding<'a> {
    name: &'a str,
    value: Value,
    /// Made by `let`, so that its variable is its own.
    mutable: bool,
}

/// One use of a macro.
struct Expansion {
    /// Its first binding; it sees none before.
    scope: usize,
    end: Label,
    result: Variable,
    shape: Shape,
}

pub struct Body<'c, 'a> {
    pub compiler: &'c mut Compiler<'a>,
    pub at: Position<'a>,
    /// False where there is no call left to unwind.
    pub may_refuse: bool,
    /// How long what `see` names stays readable, where it can be used.
    pub viewer: Option<Viewer>,
    ops: Vec<Op>,
    variables: u32,
    labels: u32,
    bindings: Vec<Binding<'a>>,
    expansions: Vec<Expansion>,
    /// How many conditions the current statement is under.
    conditions: u32,
}

impl<'c, 'a> Body<'c, 'a> {
    pub fn new(compiler: &'c mut Compiler<'a>, at: Position<'a>) -> Self {
        Body {
            compiler,
            at,
            may_refuse: true,
            viewer: None,
            ops: Vec::new(),
            variables: 0,
            labels: 0,
            bindings: Vec::new(),
            expansions: Vec::new(),
            conditions: 0,
        }
    }

    pub fn finish(self) -> Procedure {
        Procedure {
            variables: self.variables,
            labels: self.labels,
            ..Procedure::default()
        }
    }

    pub fn emit(&mut self, op: Op) {
        self.ops.push(op);
    }

    pub fn variable(&mut self) -> Variable {
        self.variables += 1;
        self.variables - 1
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        self.labels - 1
    }

    pub fn bind(&mut self, name: &'a str, value: Value) {
        self.bindings.push(Binding {
            name,
            value,
            mutable: false,
        });
    }

    pub fn mark(&self) -> usize {
        self.bindings.len()
    }

    pub fn forget(&mut self, mark: usize) {
        self.bindings.truncate(mark);
    }

    fn binding(&self, name: &str) -> Option<&Binding<'a>> {
        let scope = self.expansions.last().map_or(0, |inner| inner.scope);
        self.bindings[scope..].iter().rfind(|b| b.name == name)
    }

    pub fn lookup(&self, name: &str) -> Option<Value> {
        self.binding(name).map(|binding| binding.value.clone())
    }

    /// Notes that from here on an argument is known to be a kernel address.
    pub fn trust(&mut self, operand: &Operand) {
        if self.conditions == 0 && matches!(operand, Operand::Argument(_)) {
            for binding in &mut self.bindings {
                binding.value.trusted |= binding.value.operand == *operand;
            }
        }
    }

    pub fn check_may_refuse(&self, what: &str) -> Result<(), Error> {
        match self.may_refuse {
            true => Ok(()),
            false => Err(self.at.error(format!("{what} cannot refuse a call here"))),
        }
    }

    /// Compiles a block whose names stay in scope, and takes all the code so far.
    pub fn part(&mut self, block: &'a Block<'a>) -> Result<Vec<Op>, Error> {
        self.statements(block)?;
        Ok(std::mem::take(&mut self.ops))
    }

    fn statements(&mut self, block: &'a [(Position<'a>, Statement<'a>)]) -> Result<(), Error> {
        for (at, statement) in block {
            self.at = *at;
            if self.ops.len() > MAX_OPS {
                return Err(at.error(format!("a contract is limited to {MAX_OPS} steps")));
            }
            self.statement(statement)?;
        }
        Ok(())
    }

    pub fn conditional(&mut self, block: &'a Block<'a>) -> Result<(), Error> {
        let mark = self.mark();
        self.conditions += 1;
        self.statements(block)?;
        self.conditions -= 1;
        self.forget(mark);
        Ok(())
    }

    fn define(&mut self, name: &'a str, value: Value) -> Variable {
        let variable = self.variable();
        self.emit(Op::Extend(variable, value.operand, Width::WORD));
        self.bindings.push(Binding {
            name,
            value: Value::new(Operand::Variable(variable), value.shape),
            mutable: true,
        });
        variable
    }

    fn statement(&mut self, statement: &'a Statement<'a>) -> Result<(), Error> {
        match statement {
            Statement::Let(name, expression) => {
                let value = self.value(expression)?;
                self.define(name, value);
            }
            Statement::Assign(name, expression) => {
                let value = self.value(expression)?.operand;
                let target = self.binding(name).filter(|binding| binding.mutable);
                let Some(&Operand::Variable(variable)) = target.map(|b| &b.value.operand) else {
                    return Err(self.at.error(format!("{name} was not made by let")));
                };
                self.emit(Op::Extend(variable, value, Width::WORD));
            }
            Statement::If(condition, then, otherwise) => {
                let (other, end) = (self.label(), self.label());
                // What cannot run is not compiled: it may name what this module or kernel lacks.
                let known = self.branch(condition, false, other)?;
                if known != Some(false) {
                    self.conditional(then)?;
                    if !otherwise.is_empty() {
                        self.emit(Op::Jump(end));
                    }
                }
                self.emit(Op::Label(other));
                if known != Some(true) {
                    self.conditional(otherwise)?;
                }
                self.emit(Op::Label(end));
            }
            Statement::While(condition, block) => self.repeat("", block, |body, _, end| {
                body.branch(condition, false, end).map(drop)
            })?,
            Statement::For(name, limit, block) => {
                let limit = self.value(limit)?;
                let signed = limit.shape == Shape::Signed;
                self.repeat(name, block, |body, round, end| {
                    let done = Relation::AtLeast { signed };
                    body.emit(Op::Branch(done, round, limit.operand, end));
                    Ok(())
                })?;
            }
            Statement::Require(condition, reason, address) => {
                self.check_may_refuse("require")?;
                let fine = self.label();
                self.branch(condition, true, fine)?;
                let address = match address {
                    Some(address) => self.value(address)?.operand,
                    None => Operand::Number(0),
                };
                self.emit(Op::Refuse(reason.to_string(), address));
                self.emit(Op::Label(fine));
            }
            Statement::Return(value) => {
                let value = match value {
                    Some(value) => self.value(value)?,
                    None => Value::number(0),
                };
                let Some(inner) = self.expansions.last_mut() else {
                    self.emit(Op::Return(value.operand));
                    return Ok(());
                };
                if inner.shape == Shape::Literal {
                    inner.shape = value.shape;
                }
                let (result, end) = (inner.result, inner.end);
                self.emit(Op::Extend(result, value.operand, Width::WORD));
                self.emit(Op::Jump(end));
            }
            Statement::Do(call) => self.evaluate(call)?,
        }
        Ok(())
    }

    fn repeat(
        &mut self,
        counter: &'a str,
        block: &'a Block<'a>,
        test: impl FnOnce(&mut Self, Operand, Label) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mark, top, end) = (self.mark(), self.label(), self.label());
        let round = self.define(counter, Value::number(0));
        let count = Operand::Variable(round);
        self.emit(Op::Label(top));
        test(self, count.clone(), end)?;
        self.conditional(block)?;
        let (one, limit) = (Operand::Number(1), Operand::Number(MAX_ROUNDS));
        self.emit(Op::Compute(round, Arithmetic::Add, count.clone(), one));
        self.emit(Op::Branch(Relation::Different, count, limit, top));
        if self.may_refuse {
            let reason = format!("a list or table has {MAX_ROUNDS} elements or more");
            self.emit(Op::Refuse(reason, Operand::Number(0)));
        }
        self.emit(Op::Label(end));
        self.forget(mark);
        Ok(())
    }

    /// Runs `inner` with only these names in scope.
    pub fn expand<T>(
        &mut self,
        names: &[&'a str],
        arguments: Vec<Value>,
        inner: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<(T, Value), Error> {
        if self.expansions.len() == MAX_EXPANSION_DEPTH {
            return Err(self.at.error("definitions are nested too deeply"));
        }
        if names.len() != arguments.len() {
            return Err(self.at.error(format!("expected {} arguments", names.len())));
        }
        let (at, scope, end, result) = (self.at, self.mark(), self.label(), self.variable());
        self.expansions.push(Expansion {
            scope,
            end,
            result,
            shape: Shape::Literal,
        });
        for (name, value) in names.iter().zip(arguments) {
            self.bind(name, value);
        }
        let outcome = inner(self)?;
        if self.ops.last() == Some(&Op::Jump(end)) {
            self.ops.pop();
        }
        if self.ops.contains(&Op::Jump(end)) {
            self.emit(Op::Label(end));
        }
        let shape = self.expansions.pop().map_or(Shape::Literal, |e| e.shape);
        self.forget(scope);
        self.at = at;
        Ok((outcome, Value::new(Operand::Variable(result), shape)))
    }

    pub fn call_macro(
        &mut self,
        names: &[&'a str],
        arguments: Vec<Value>,
        block: &'a Block<'a>,
    ) -> Result<Value, Error> {
        if let Some(only) = only_expression(block) {
            return Ok(self.expand(names, arguments, |body| body.value(only))?.0);
        }
        Ok(self.expand(names, arguments, |b| b.statements(block))?.1)
    }
}

/// The expression of a block that does nothing but return it.
pub fn only_expression<'a>(block: &'a Block<'a>) -> Option<&'a Expression<'a>> {
    match &block[..] {
        [(_, Statement::Return(value))] => value.as_ref(),
        _ => None,
    }
}
