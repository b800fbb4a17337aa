//! Parses expressions and statements.

use super::{Block, Expression, Statement, token::Tokens};
use crate::Error;

/// Loosest first. Unlike in C, comparisons bind less tightly than `&` and `|`.
const LEVELS: [&[&str]; 9] = [
    &["||"],
    &["&&"],
    &["==", "!=", "<", "<=", ">", ">="],
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*"],
];

impl<'a> Tokens<'a> {
    pub fn expression(&mut self) -> Result<Expression<'a>, Error> {
        self.nested(|tokens| tokens.binary(0))
    }

    fn binary(&mut self, least: usize) -> Result<Expression<'a>, Error> {
        let mut left = self.unary()?;
        while self.eat("as") {
            self.deepen()?;
            left = Expression::Cast(left.into(), self.name()?);
        }
        while let Some(level) = (least..LEVELS.len()).find(|&n| LEVELS[n].contains(&self.peek())) {
            self.deepen()?;
            let operator = self.take();
            let right = self.nested(|tokens| tokens.binary(level + 1))?;
            left = Expression::Binary(operator, left.into(), right.into());
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expression<'a>, Error> {
        if ["!", "-", "~", "&", "*"].contains(&self.peek()) {
            let operator = self.take();
            return Ok(Expression::Unary(
                operator,
                self.nested(Self::unary)?.into(),
            ));
        }
        let mut value = self.primary()?;
        loop {
            if self.eat(".") || self.eat("->") {
                value = Expression::Field(value.into(), self.name()?);
            } else if self.eat("[") {
                value = Expression::Index(value.into(), self.expression()?.into());
                self.expect("]")?;
            } else {
                return Ok(value);
            }
            self.deepen()?;
        }
    }

    fn primary(&mut self) -> Result<Expression<'a>, Error> {
        if self.eat("(") {
            let inner = self.expression()?;
            self.expect(")")?;
            return Ok(inner);
        }
        if self.eat("@") {
            return Ok(Expression::Symbol(self.name()?));
        }
        if self.peek().starts_with(|c: char| c.is_ascii_digit()) {
            let number = match self.peek().strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16),
                None => self.peek().parse(),
            };
            let number = number.map_err(|_| self.expected("a number"))?;
            self.take();
            return Ok(Expression::Number(number as i64));
        }
        let name = self.name()?;
        Ok(match self.peek() {
            "(" => Expression::Call(name, self.tuple(Self::expression)?),
            _ => Expression::Name(name),
        })
    }

    pub fn block(&mut self) -> Result<Block<'a>, Error> {
        self.expect("{")?;
        let mut block = Vec::new();
        while !self.eat("}") {
            block.push((self.at, self.statement()?));
        }
        Ok(block)
    }

    pub fn statement(&mut self) -> Result<Statement<'a>, Error> {
        self.nested(|tokens| {
            if tokens.eat("if") {
                let (condition, then) = (tokens.expression()?, tokens.block()?);
                let otherwise = match tokens.eat("else") {
                    true if tokens.peek() == "if" => vec![(tokens.at, tokens.statement()?)],
                    true => tokens.block()?,
                    false => Vec::new(),
                };
                Ok(Statement::If(condition, then, otherwise))
            } else if tokens.eat("while") {
                Ok(Statement::While(tokens.expression()?, tokens.block()?))
            } else if tokens.eat("for") {
                let name = tokens.name()?;
                tokens.expect("in")?;
                Ok(Statement::For(name, tokens.expression()?, tokens.block()?))
            } else {
                let statement = tokens.simple_statement()?;
                tokens.expect(";")?;
                Ok(statement)
            }
        })
    }

    fn simple_statement(&mut self) -> Result<Statement<'a>, Error> {
        if self.eat("let") {
            let name = self.name()?;
            self.expect("=")?;
            return Ok(Statement::Let(name, self.expression()?));
        }
        if self.eat("require") {
            let (condition, reason) = (self.expression()?, self.text()?);
            let address = self.eat("at").then(|| self.expression()).transpose()?;
            return Ok(Statement::Require(condition, reason, address));
        }
        if self.eat("return") {
            let value = (self.peek() != ";").then(|| self.expression());
            return Ok(Statement::Return(value.transpose()?));
        }
        match self.expression()? {
            Expression::Name(name) if self.eat("=") => {
                Ok(Statement::Assign(name, self.expression()?))
            }
            call @ Expression::Call(..) => Ok(Statement::Do(call)),
            _ => Err(self.at.error("a statement must be a call or an assignment")),
        }
    }
}
