//! Compiles expressions. Every value is 64 bits wide, and pointer arithmetic is in bytes.

use ringfence_kmod::btf::{Btf, Type, TypeId};

use super::statement::{Body, only_expression};
use crate::Error;
use crate::contracts::Space;
use crate::ir::{Arithmetic, Label, Op, Operand, Relation, Width};
use crate::syntax::{Expression, Item};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Takes the signedness of whatever it meets.
    Literal,
    Signed,
    Unsigned,
    Pointer(TypeId),
    /// A symbol that the module does not import: false, and equal to nothing.
    Absent,
}

#[derive(Clone, Debug)]
pub struct Value {
    pub operand: Operand,
    pub shape: Shape,
    /// Narrower than a word while the upper bytes of its register are undefined.
    width: Width,
    /// Known not to be a user address.
    pub trusted: bool,
}

/// Something in memory.
struct Place {
    base: Value,
    bit_offset: u64,
    bit_size: u64,
    ty: TypeId,
}

enum Term {
    Value(Value),
    Place(Place),
}

impl Value {
    pub fn new(operand: Operand, shape: Shape) -> Self {
        Value {
            operand,
            shape,
            width: Width::WORD,
            trusted: false,
        }
    }

    pub fn number(number: i64) -> Self {
        Value::new(Operand::Number(number), Shape::Literal)
    }

    /// A C value as it is passed or stored.
    pub fn raw(operand: Operand, btf: &Btf, ty: TypeId) -> Self {
        let (shape, bytes) = match btf.get(ty) {
            Type::Pointer(target) => (Shape::Pointer(target), 8),
            Type::Int { size, signed, .. } if [1, 2, 4, 8].contains(&size) => {
                ([Shape::Unsigned, Shape::Signed][signed as usize], size)
            }
            _ => (Shape::Unsigned, 8),
        };
        let mut value = Value::new(operand, shape);
        if bytes < 8 {
            value.width = Width {
                bytes: bytes as u8,
                signed: shape == Shape::Signed,
            };
        }
        value
    }
}

impl<'a> Body<'_, 'a> {
    pub fn value(&mut self, expression: &'a Expression<'a>) -> Result<Value, Error> {
        let term = self.term(expression)?;
        self.read(term)
    }

    /// For its effects alone.
    pub fn evaluate(&mut self, expression: &'a Expression<'a>) -> Result<(), Error> {
        self.term(expression).map(drop)
    }

    fn read(&mut self, term: Term) -> Result<Value, Error> {
        let btf = self.compiler.btf;
        let place = match term {
            Term::Value(value) if value.width == Width::WORD => return Ok(value),
            Term::Value(value) => {
                let to = self.variable();
                self.emit(Op::Extend(to, value.operand, value.width));
                return Ok(Value::new(Operand::Variable(to), value.shape));
            }
            Term::Place(place) => place,
        };
        match btf.get(place.ty) {
            Type::Array { element, .. } => return Ok(self.address(place, element)),
            Type::Int { .. } | Type::Pointer(_) => {}
            _ => return Err(self.at.error("only an integer or a pointer can be read")),
        }
        let to = self.variable();
        let stored = Value::raw(Operand::Variable(to), btf, place.ty);
        let unit = u64::from(stored.width.bytes) * 8;
        let shift = place.bit_offset % if place.bit_size == 0 { 8 } else { unit };
        self.emit(Op::Load {
            to,
            base: place.base.operand,
            offset: ((place.bit_offset - shift) / 8) as i32,
            width: stored.width,
            trusted: place.base.trusted,
        });
        let value = Value::new(stored.operand, stored.shape);
        if place.bit_size == 0 {
            return Ok(value);
        }
        let mask = u64::MAX >> (64 - place.bit_size.min(64));
        let value = self.compute(Arithmetic::ShiftRight, value, Value::number(shift as i64));
        Ok(self.compute(Arithmetic::And, value, Value::number(mask as i64)))
    }

    fn address(&mut self, place: Place, of: TypeId) -> Value {
        let (trusted, offset) = (place.base.trusted, (place.bit_offset / 8) as i64);
        let sum = self.compute(Arithmetic::Add, place.base, Value::number(offset));
        Value {
            trusted,
            ..Value::new(sum.operand, Shape::Pointer(of))
        }
    }

    fn compute(&mut self, operation: Arithmetic, left: Value, right: Value) -> Value {
        let shape = match (left.shape, right.shape) {
            (Shape::Pointer(_), Shape::Pointer(_)) => Shape::Unsigned,
            (Shape::Pointer(_), _) | (_, Shape::Pointer(_)) => Shape::Pointer(0),
            (shape, Shape::Literal) | (Shape::Literal, shape) => shape,
            (Shape::Signed, Shape::Signed) => Shape::Signed,
            _ => Shape::Unsigned,
        };
        let operand = match (operation, left.operand, right.operand) {
            (_, Operand::Number(left), Operand::Number(right)) => {
                Operand::Number(operation.apply(left, right))
            }
            (Arithmetic::Add | Arithmetic::ShiftRight, left, Operand::Number(0))
            | (Arithmetic::Multiply, left, Operand::Number(1)) => left,
            (_, left, right) => {
                let to = self.variable();
                self.emit(Op::Compute(to, operation, left, right));
                Operand::Variable(to)
            }
        };
        Value::new(operand, shape)
    }

    fn pointee(&mut self, term: Term) -> Result<Place, Error> {
        let base = self.read(term)?;
        let Shape::Pointer(ty) = base.shape else {
            return Err(self.at.error("expected a pointer"));
        };
        Ok(Place {
            base,
            bit_offset: 0,
            bit_size: 0,
            ty,
        })
    }

    fn name(&mut self, name: &'a str) -> Result<Value, Error> {
        if let Some(value) = self.lookup(name) {
            return Ok(value);
        }
        let (contracts, btf) = (self.compiler.contracts, self.compiler.btf);
        if let Some((_, Item::Constant(_, value))) = contracts.find(Space::Definition, name) {
            return Ok(self.expand(&[], Vec::new(), |body| body.value(value))?.0);
        }
        match btf.constant(name) {
            Some(number) => Ok(Value::number(number)),
            None if name.starts_with("RF_") => {
                Ok(Value::new(Operand::Abi(name.into()), Shape::Literal))
            }
            None => Err(self.at.error(format!("{name} is not defined"))),
        }
    }

    fn term(&mut self, expression: &'a Expression<'a>) -> Result<Term, Error> {
        let btf = self.compiler.btf;
        let value = match expression {
            Expression::Number(number) => Value::number(*number),
            Expression::Name(name) => self.name(name)?,
            Expression::Symbol(name) if self.compiler.imported.contains(name) => {
                Value::new(Operand::Symbol(name.to_string()), Shape::Pointer(0))
            }
            Expression::Symbol(_) => Value::new(Operand::Number(0), Shape::Absent),
            Expression::Cast(inner, name) => Value {
                shape: Shape::Pointer(self.compiler.type_named(self.at, name)?),
                ..self.value(inner)?
            },
            Expression::Call(name, arguments) => self.call(name, arguments)?,
            Expression::Field(inner, name) => {
                let outer = match self.term(inner)? {
                    Term::Place(place) if matches!(btf.get(place.ty), Type::Record { .. }) => place,
                    pointer => self.pointee(pointer)?,
                };
                let member = self.compiler.member(self.at, outer.ty, name)?;
                return Ok(Term::Place(Place {
                    base: outer.base,
                    bit_offset: outer.bit_offset + member.bit_offset,
                    bit_size: member.bit_size,
                    ty: member.ty,
                }));
            }
            Expression::Index(inner, index) => {
                let inner = self.term(inner)?;
                let (mut place, index) = (self.pointee(inner)?, self.value(index)?);
                let stride = Value::number(btf.size(place.ty) as i64);
                let offset = self.compute(Arithmetic::Multiply, index, stride);
                place.base = self.compute(Arithmetic::Add, place.base, offset);
                return Ok(Term::Place(place));
            }
            Expression::Unary("*", inner) => {
                let inner = self.term(inner)?;
                return self.pointee(inner).map(Term::Place);
            }
            Expression::Unary("&", inner) => match self.term(inner)? {
                Term::Place(place @ Place { ty, .. }) => self.address(place, ty),
                Term::Value(_) => return Err(self.at.error("this has no address")),
            },
            Expression::Unary("-", inner) => {
                let inner = self.value(inner)?;
                self.compute(Arithmetic::Subtract, Value::number(0), inner)
            }
            Expression::Unary("~", inner) => {
                let inner = self.value(inner)?;
                self.compute(Arithmetic::Xor, inner, Value::number(-1))
            }
            Expression::Binary(operator, left, right) => match arithmetic(operator) {
                Some(operation) => {
                    let (left, right) = (self.value(left)?, self.value(right)?);
                    self.compute(operation, left, right)
                }
                None => self.truth(expression)?,
            },
            Expression::Unary(..) => self.truth(expression)?,
        };
        Ok(Term::Value(value))
    }

    fn truth(&mut self, condition: &'a Expression<'a>) -> Result<Value, Error> {
        let (to, end) = (self.variable(), self.label());
        self.emit(Op::Extend(to, Operand::Number(0), Width::WORD));
        self.branch(condition, false, end)?;
        self.emit(Op::Extend(to, Operand::Number(1), Width::WORD));
        self.emit(Op::Label(end));
        Ok(Value::new(Operand::Variable(to), Shape::Unsigned))
    }

    /// Jumps if the condition is as `wanted`. Gives the condition's value if it is constant.
    pub fn branch(
        &mut self,
        condition: &'a Expression<'a>,
        wanted: bool,
        to: Label,
    ) -> Result<Option<bool>, Error> {
        let (operator, left, right) = match condition {
            Expression::Unary("!", inner) => {
                return Ok(self.branch(inner, !wanted, to)?.map(|known| !known));
            }
            Expression::Binary(operator @ ("&&" | "||"), left, right) => {
                let (deciding, end) = (*operator == "||", self.label());
                let first =
                    self.branch(left, deciding, if deciding == wanted { to } else { end })?;
                let second = match first == Some(deciding) {
                    true => first,
                    false => self.branch(right, wanted, to)?,
                };
                self.emit(Op::Label(end));
                return Ok(second.filter(|&known| first.is_some() || known == deciding));
            }
            Expression::Binary(operator, left, right) if arithmetic(operator).is_none() => {
                (*operator, self.value(left)?, self.value(right)?)
            }
            _ => {
                if let Expression::Call(name, arguments) = condition
                    && let Some((_, Item::Macro(_, names, block))) =
                        self.compiler.contracts.find(Space::Definition, name)
                    && let Some(only) = only_expression(block)
                {
                    let values = self.values(arguments)?;
                    return Ok(self
                        .expand(names, values, |b| b.branch(only, wanted, to))?
                        .0);
                }
                let value = self.value(condition)?;
                (
                    "!=",
                    Value::new(value.operand, Shape::Unsigned),
                    Value::number(0),
                )
            }
        };
        let shapes = [left.shape, right.shape];
        let signed = shapes
            .iter()
            .all(|s| matches!(s, Shape::Signed | Shape::Literal));
        let (left, right) = (left.operand, right.operand);
        let (relation, left, right) = match operator {
            "==" => (Relation::Equal, left, right),
            "!=" => (Relation::Different, left, right),
            "<" => (Relation::Less { signed }, left, right),
            ">" => (Relation::Less { signed }, right, left),
            ">=" => (Relation::AtLeast { signed }, left, right),
            _ => (Relation::AtLeast { signed }, right, left),
        };
        let known = match (&left, &right) {
            _ if shapes.contains(&Shape::Absent) => Some(relation == Relation::Different),
            (Operand::Number(left), Operand::Number(right)) => Some(relation.holds(*left, *right)),
            _ => None,
        };
        match known {
            Some(known) if known == wanted => self.emit(Op::Jump(to)),
            Some(_) => {}
            None if wanted => self.emit(Op::Branch(relation, left, right, to)),
            None => self.emit(Op::Branch(relation.negated(), left, right, to)),
        }
        Ok(known)
    }

    pub fn values(&mut self, expressions: &'a [Expression<'a>]) -> Result<Vec<Value>, Error> {
        expressions.iter().map(|one| self.value(one)).collect()
    }
}

fn arithmetic(operator: &str) -> Option<Arithmetic> {
    Some(match operator {
        "+" => Arithmetic::Add,
        "-" => Arithmetic::Subtract,
        "*" => Arithmetic::Multiply,
        "&" => Arithmetic::And,
        "|" => Arithmetic::Or,
        "^" => Arithmetic::Xor,
        "<<" => Arithmetic::ShiftLeft,
        ">>" => Arithmetic::ShiftRight,
        _ => return None,
    })
}
