//! Compiles one crossing or hook, and applies the default rules to its parameters.

use ringfence_kmod::btf::{Btf, Type, TypeId};

use super::Compiler;
use super::expression::{Shape, Value};
use super::fallible::Signature;
use super::reads::Viewer;
use super::statement::Body;
use crate::ir::{Arithmetic, Op, Operand, Procedure, Width};
use crate::syntax::{Block, Crossing};
use crate::{Error, Position};

const REGISTERS: u32 = 6;
/// Stack words passed on for a variadic call, and for a call with no known prototype.
const VARIADIC_WORDS: u32 = 24;
const OPAQUE_WORDS: u32 = 6;
const CHECKS_ITS_FORMAT: &str = "rf_kasprintf";
const EIO: i64 = 5;
/// A loan is under 4 GiB.
const LENGTH: Width = Width {
    bytes: 4,
    signed: false,
};

pub const NONE: &Crossing = &Crossing {
    names: Vec::new(),
    needs: None,
    otherwise: None,
    parameters: Vec::new(),
    noreturn: false,
    preserving: false,
    instead: None,
    unavailable: None,
    before: Vec::new(),
    after: Vec::new(),
    failure: Vec::new(),
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// From the module to the kernel.
    Call,
    /// From the kernel to the module.
    Entry,
    /// From another module.
    Peer,
}

fn is_bytes(btf: &Btf, target: TypeId) -> bool {
    target == 0
        || matches!(
            btf.get(target),
            Type::Int {
                size: 1,
                boolean: false,
                ..
            }
        )
}

/// Whether a pointer to it may be to the first of many.
fn is_run(btf: &Btf, target: TypeId) -> bool {
    target == 0 || matches!(btf.get(target), Type::Int { boolean: false, .. })
}

fn is_text_list(btf: &Btf, target: TypeId) -> bool {
    matches!(btf.get(target), Type::Pointer(to) if to != 0 && is_bytes(btf, to) && !btf.is_const(to))
}

/// Whether a pointer is to bytes, and the next parameter can say how many.
fn is_buffer(btf: &Btf, target: TypeId, next: Option<&TypeId>) -> bool {
    let counted = next.is_some_and(|&ty| matches!(btf.get(ty), Type::Int { size: 4 | 8, .. }));
    is_bytes(btf, target) && counted && !btf.is_const(target)
}

/// Passes on whatever arguments there may be.
pub fn opaque() -> Procedure {
    Procedure {
        words: REGISTERS + OPAQUE_WORDS,
        ..Procedure::default()
    }
}

pub fn unbound() -> Procedure {
    Procedure {
        before: vec![Op::Call(None, "rf_unbound".into(), vec![Operand::Domain])],
        failure: vec![Op::Return(Operand::Number(0))],
        ..opaque()
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn crossing(
        &mut self,
        kind: Kind,
        name: &str,
        at: Position<'a>,
        crossing: &'a Crossing<'a>,
        prototype: Option<TypeId>,
    ) -> Result<Procedure, Error> {
        let btf = self.btf;
        let (result, mut params, variadic) = match prototype.map(|id| btf.get(id)) {
            Some(Type::Function {
                result,
                params,
                variadic,
            }) => (Some(result), params, variadic),
            _ => (None, Vec::new(), false),
        };
        // Functions written in assembly have no parameters in BTF.
        let untyped = params.is_empty();
        if untyped {
            params.resize(crossing.parameters.len(), 0);
        }
        if crossing.parameters.len() > params.len() {
            return Err(at.error(format!("{name} has only {} parameters", params.len())));
        }
        // A gate passes on two result registers, and keeps one across `after`.
        let result_size = btf.size(result.unwrap_or_default());
        if result_size > 8 && !crossing.after.is_empty() {
            return Err(at.error(format!("{name} returns too large a struct for `after`")));
        }

        let mut body = Body::new(self, at);
        if let (Some(feature), true) = (crossing.unavailable, crossing.before.is_empty()) {
            let reason = format!("{feature} is not available to a confined module");
            body.emit(Op::Refuse(reason, Operand::Number(0)));
        }
        let leads_on = |&ty: &TypeId| match btf.get(ty) {
            Type::Pointer(to) => {
                is_linked(body.compiler, to) && body.compiler.object_name(to).is_none()
            }
            _ => false,
        };
        let is_unknown = kind == Kind::Peer && result.is_none();
        if is_unknown || (kind == Kind::Peer && params.iter().any(leads_on)) {
            body.apply("borrow_locals", None, Vec::new())?;
        }
        for word in (0..REGISTERS).filter(|_| is_unknown) {
            let word = Value::new(Operand::Argument(word), Shape::Unsigned);
            body.apply("keep_any", None, vec![word])?;
        }
        let mut places = Vec::new();
        let (mut registers, mut stack) = (0, 0);
        // A larger struct is returned through a hidden first argument.
        if result_size > 16 {
            let hidden = Value::new(Operand::Argument(0), Shape::Unsigned);
            let primitive = if kind == Kind::Call {
                "write"
            } else {
                "borrow"
            };
            body.apply(
                primitive,
                None,
                vec![hidden, Value::number(result_size as i64)],
            )?;
            registers = 1;
        }
        let mut values = Vec::new();
        for (index, &ty) in params.iter().enumerate() {
            let words = btf.size(ty).div_ceil(8).clamp(1, 64) as u32;
            let (next, base) = match words <= 2 && registers + words <= REGISTERS {
                true => (&mut registers, 0),
                false => (&mut stack, REGISTERS),
            };
            let mut value = Value::raw(Operand::Argument(base + *next), btf, ty);
            *next += words;
            value.trusted = kind == Kind::Entry;
            if let (Kind::Peer, Shape::Pointer(place)) = (kind, value.shape)
                && let Type::Pointer(target) = btf.get(place)
                && is_linked(body.compiler, target)
                && !btf.is_const(target)
            {
                places.push((value.operand.clone(), btf.size(target)));
            }
            values.push(value.clone());
            match (crossing.parameters.get(index), value.shape) {
                (Some(&name), _) if name != "_" => body.bind(name, value),
                (_, Shape::Pointer(target))
                    if kind == Kind::Peer && is_buffer(btf, target, params.get(index + 1)) =>
                {
                    let length = Operand::Argument(base + *next);
                    let size = body.variable();
                    body.emit(Op::Extend(size, length, LENGTH));
                    let size = Value::new(Operand::Variable(size), Shape::Unsigned);
                    body.apply("borrow", None, vec![value, size])?;
                }
                (_, Shape::Pointer(target)) if crossing.unavailable.is_none() => {
                    let covered = body.default_rule(kind, value, target)?;
                    if !covered {
                        let number = index + 1;
                        let message = format!("no rule covers parameter {number} of {name}");
                        return Err(at.error(message));
                    }
                }
                _ => {}
            }
        }
        let mut doubts = Vec::new();
        if kind == Kind::Call && crossing.unavailable.is_none() {
            doubts = body.check_reads(name, crossing, &params, &values, untyped)?;
            if crossing.instead != Some(CHECKS_ITS_FORMAT) {
                body.check_format(name, &params, variadic);
            }
        }
        let words = match (result, kind) {
            _ if variadic => REGISTERS + VARIADIC_WORDS,
            (None, Kind::Peer) => opaque().words,
            _ if stack > 0 => REGISTERS + stack,
            _ if untyped && kind == Kind::Call && params.is_empty() => REGISTERS,
            _ => registers,
        };

        let parameters = body.mark();
        let signature = Signature {
            result: result.unwrap_or_default(),
            params: &params,
            values: &values,
        };
        let mut before = match kind {
            Kind::Call => body.before_call(name, crossing, &signature)?,
            _ => body.part(&crossing.before)?,
        };
        let mut end_of_views = Vec::new();
        if kind == Kind::Entry && result_size <= 8 {
            end_of_views = body.show_parameters(name, &values, &mut before)?;
        }
        let mut value = Value::raw(Operand::Result, btf, result.unwrap_or_default());
        value.trusted = kind == Kind::Call;
        if let (Kind::Peer, Shape::Pointer(target)) = (kind, value.shape)
            && is_linked(body.compiler, target)
            && !btf.is_const(target)
            && body.compiler.object_name(target).is_none()
        {
            body.apply("hand", None, vec![value.clone()])?;
        } else if (kind, value.shape) == (Kind::Peer, Shape::Pointer(0)) {
            body.apply("hand", None, vec![value.clone(), Value::number(1)])?;
        }
        for place in places {
            body.hand_over(place)?;
        }
        body.bind("result", value);
        let after = [end_of_views.clone(), body.part(&crossing.after)?].concat();
        body.refuse_doubts(name, &doubts, &mut before, &after);
        let mut failure = Vec::new();
        if kind != Kind::Call {
            body.forget(parameters);
            body.may_refuse = false;
            failure = [end_of_views, body.part(&crossing.failure)?].concat();
            let signed =
                matches!(btf.get(result.unwrap_or_default()), Type::Int { signed, .. } if signed);
            failure.push(Op::Return(Operand::Number(if signed { -EIO } else { 0 })));
        }
        Ok(Procedure {
            words,
            before,
            after,
            failure,
            ..body.finish()
        })
    }

    /// Gives the module a kernel variable that it imports, or what that points to.
    pub(super) fn variable(
        &mut self,
        at: Position<'a>,
        record: &'a str,
        is_pointer: bool,
        name: &str,
    ) -> Result<Procedure, Error> {
        let class = Operand::Class(self.class_by_rule(record)?);
        let mut body = Body::new(self, at);
        let mut object = Operand::Symbol(name.into());
        if is_pointer {
            let to = body.variable();
            body.emit(Op::Load {
                to,
                base: std::mem::replace(&mut object, Operand::Variable(to)),
                offset: 0,
                width: Width::WORD,
                trusted: true,
            });
        }
        body.emit(Op::Call(None, "rf_receive".into(), vec![class, object]));
        body.finish_hook(&NONE.before)
    }

    /// A block about one object, which it has by a name. A guard's block also has `this`, the
    /// object of type `outer` that it is in.
    pub(super) fn hook(
        &mut self,
        at: Position<'a>,
        (name, this): (&'a str, TypeId),
        outer: TypeId,
        block: &'a Block<'a>,
        may_refuse: bool,
    ) -> Result<Procedure, Error> {
        self.viewing_hook(at, (name, this), outer, block, may_refuse, None)
    }

    pub(super) fn viewing_hook(
        &mut self,
        at: Position<'a>,
        (name, this): (&'a str, TypeId),
        outer: TypeId,
        block: &'a Block<'a>,
        may_refuse: bool,
        viewer: Option<Viewer>,
    ) -> Result<Procedure, Error> {
        let mut body = Body::new(self, at);
        (body.may_refuse, body.viewer) = (may_refuse, viewer);
        let mut value = Value::new(Operand::Argument(0), Shape::Pointer(this));
        value.trusted = name == "this";
        let (second, shape) = match outer {
            0 => ("detail", Shape::Unsigned),
            _ => ("this", Shape::Pointer(outer)),
        };
        body.bind(second, Value::new(Operand::Argument(1), shape));
        body.bind(name, value);
        body.finish_hook(block)
    }
}

impl<'a> Body<'_, 'a> {
    /// A hook gives 1 unless it returns or is stopped.
    fn finish_hook(mut self, block: &'a Block<'a>) -> Result<Procedure, Error> {
        let mut before = self.part(block)?;
        before.push(Op::Return(Operand::Number(1)));
        Ok(Procedure {
            hook: true,
            words: 2,
            before,
            failure: vec![Op::Return(Operand::Number(0))],
            ..self.finish()
        })
    }

    /// For a struct that a function has left in a place of its caller's.
    fn hand_over(&mut self, (place, size): (Operand, u64)) -> Result<(), Error> {
        let size = Value::number(size as i64);
        self.apply(
            "hand_stored",
            None,
            vec![Value::new(place, Shape::Unsigned), size],
        )
        .map(drop)
    }

    /// Deals with a pointer that the contract does not name. False if no rule can.
    fn default_rule(&mut self, kind: Kind, value: Value, target: TypeId) -> Result<bool, Error> {
        let compiler = &*self.compiler;
        let size = compiler.btf.size(target);
        let (object, constant) = (compiler.object_name(target), compiler.btf.is_const(target));
        let is_plain = super::is_plain(compiler.btf, target);
        let (record, plain) = (
            compiler.record_name(target),
            is_plain && !constant && object.is_none(),
        );
        let custom = match kind {
            Kind::Entry => self.custom("loan", &value)?,
            Kind::Peer => !constant && self.custom("keep", &value)?,
            Kind::Call => false,
        };
        if custom {
            return Ok(true);
        }
        let has_flag = |flag| object.is_some_and(|name| self.compiler.has_flag(name, flag));
        let primitive = match kind {
            Kind::Call if object.is_some() => "hold",
            // A pointer to bytes says nothing of how many.
            Kind::Call if plain && size > 1 => "write",
            Kind::Call if !constant && record.is_some() => "pass",
            Kind::Call => return Ok(constant),
            Kind::Entry if plain => "loan",
            Kind::Entry if has_flag("passing") => "present",
            Kind::Entry if !is_plain && (object.is_none() || has_flag("reached")) => {
                if let Some(name) = record {
                    self.compiler.parameters.insert(name);
                    let operands = vec![super::reach::undecided(name), value.operand];
                    self.emit(Op::Call(None, "rf_present".into(), operands));
                }
                return Ok(true);
            }
            Kind::Peer if !constant && is_run(self.compiler.btf, target) => "borrow_rest",
            // A library keeps its users' data at the end of structs that they may not change.
            Kind::Peer if constant && has_tail(self.compiler, target) => {
                let tail = self.variable();
                let size = Operand::Number(size as i64);
                self.emit(Op::Compute(tail, Arithmetic::Add, value.operand, size));
                let tail = Value::new(Operand::Variable(tail), Shape::Unsigned);
                return self.apply("keep_any", None, vec![tail]).map(|_| true);
            }
            Kind::Peer if constant || size == 0 || (object.is_some() && !has_flag("own")) => {
                return Ok(true);
            }
            Kind::Peer if is_linked(self.compiler, target) => "keep",
            Kind::Peer if is_text_list(self.compiler.btf, target) => "borrow_words",
            Kind::Peer => "borrow",
            Kind::Entry => return Ok(true),
        };
        self.apply(primitive, None, vec![value])?;
        Ok(true)
    }
}

/// Whether it is a struct with pointers in it, which modules go on using after a call.
fn is_linked(compiler: &Compiler, ty: TypeId) -> bool {
    matches!(compiler.btf.get(ty), Type::Record { size: 1.., .. })
        && !super::is_plain(compiler.btf, ty)
}

/// Whether it is a struct with pointers in it, that ends in bytes of no stated number.
fn has_tail(compiler: &Compiler, ty: TypeId) -> bool {
    let btf = compiler.btf;
    let is_open =
        |ty| matches!(btf.get(ty), Type::Array { element, length: 0 } if btf.size(element) == 1);
    is_linked(compiler, ty) && btf.members(ty).last().is_some_and(|last| is_open(last.ty))
}
