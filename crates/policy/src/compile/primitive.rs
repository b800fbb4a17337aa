//! Compiles calls: of macros, of the runtime's primitives, and of kernel functions.

use ringfence_kmod::btf::Type;

use super::expression::{Shape, Value};
use super::statement::Body;
use crate::Error;
use crate::contracts::Space;
use crate::ir::{Op, Operand};
use crate::syntax::{Expression, Item};

/// What the runtime's function takes before the contract's own arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
enum First {
    Nothing,
    Domain,
    /// The domain, and then a pointer whose size may be left to its type.
    Range,
    /// An object's class, which may be left to the pointer's type.
    Class,
    /// The same, or the class that the rules make for a struct with no declaration.
    Struct,
}

/// Name, first argument, number of further arguments, and whether it can refuse a call.
const PRIMITIVES: &[(&str, First, usize, bool)] = &[
    ("write", First::Range, 2, true),
    ("writable", First::Range, 2, false),
    ("read", First::Range, 2, true),
    ("read_text", First::Domain, 2, true),
    ("owns", First::Range, 2, false),
    ("grant", First::Range, 2, true),
    ("ungrant", First::Range, 2, true),
    ("show", First::Range, 2, true),
    ("hide", First::Range, 2, false),
    ("revoke", First::Range, 2, true),
    ("share", First::Range, 2, true),
    ("loan", First::Range, 2, true),
    ("borrow", First::Range, 2, true),
    ("inside", First::Range, 2, false),
    ("freeze", First::Range, 2, true),
    ("borrow_rest", First::Domain, 1, true),
    ("borrow_words", First::Domain, 1, true),
    ("borrow_locals", First::Domain, 0, true),
    ("keep_any", First::Domain, 1, true),
    ("kin_writable", First::Range, 2, false),
    ("keep", First::Range, 2, true),
    ("hand", First::Range, 2, true),
    ("tie", First::Domain, 0, false),
    ("hand_stored", First::Domain, 2, true),
    ("keep_locks", First::Domain, 0, true),
    ("spread", First::Domain, 1, true),
    ("unloan", First::Domain, 1, false),
    ("give", First::Class, 3, true),
    ("hold", First::Class, 1, true),
    ("pass", First::Struct, 1, true),
    ("show_kernel", First::Struct, 1, true),
    ("receive", First::Struct, 1, true),
    ("let_go", First::Struct, 1, false),
    ("present", First::Struct, 1, true),
    ("finds", First::Struct, 1, false),
    ("holds", First::Class, 1, false),
    ("take", First::Class, 1, true),
    ("drop", First::Class, 1, false),
    ("nth", First::Class, 1, false),
    ("extent", First::Class, 1, false),
    ("restore", First::Class, 1, false),
    ("stand_in", First::Class, 0, false),
    ("lock", First::Domain, 3, true),
    ("unlock", First::Domain, 2, false),
    ("permit", First::Domain, 4, true),
    ("permitted", First::Domain, 3, false),
    ("withdraw", First::Domain, 1, false),
    ("page_address", First::Nothing, 1, false),
    ("get_folio", First::Nothing, 1, false),
    ("put_folio", First::Nothing, 1, false),
    ("page_of", First::Nothing, 1, false),
    ("is_constant", First::Domain, 1, false),
    ("on_stack", First::Nothing, 1, false),
    ("allocated", First::Nothing, 1, false),
    ("current", First::Nothing, 0, false),
    ("pin_task", First::Nothing, 1, false),
    ("unpin_task", First::Nothing, 1, false),
    ("header_cloned", First::Nothing, 1, false),
    ("cpus", First::Nothing, 0, false),
    ("nodes", First::Nothing, 0, false),
    ("copy", First::Nothing, 3, false),
    ("put", First::Nothing, 3, false),
    ("stopped", First::Domain, 0, false),
    ("anchored", First::Domain, 0, false),
    ("await_drain", First::Domain, 0, false),
    ("is_running", First::Domain, 1, false),
    ("is_ours", First::Domain, 1, false),
    ("end_batch", First::Nothing, 2, false),
    ("new_chain", First::Nothing, 1, false),
    ("free_chain", First::Nothing, 2, false),
];

/// `a.b.c`, if that is all the expression is.
fn path(expression: &Expression) -> Option<String> {
    match expression {
        Expression::Name(name) => Some(name.to_string()),
        Expression::Field(inner, name) => Some(format!("{}.{name}", path(inner)?)),
        _ => None,
    }
}

impl<'a> Body<'_, 'a> {
    pub fn call(&mut self, name: &'a str, arguments: &'a [Expression<'a>]) -> Result<Value, Error> {
        let (at, contracts, btf) = (self.at, self.compiler.contracts, self.compiler.btf);
        let path_of = |argument| path(argument).ok_or_else(|| at.error("expected a name"));
        match (name, arguments) {
            ("sizeof", [ty]) => {
                let ty = self.compiler.type_named(at, &path_of(ty)?)?;
                Ok(Value::number(btf.size(ty) as i64))
            }
            ("see", _) => {
                let values = self.values(arguments)?;
                self.see(values).map(|()| Value::number(0))
            }
            ("has", [what]) => Ok(Value::number(self.compiler.has(&path_of(what)?).into())),
            ("offsetof", [ty, field]) => {
                let ty = self.compiler.type_named(at, &path_of(ty)?)?;
                let member = self.compiler.member(at, ty, &path_of(field)?)?;
                Ok(Value::number((member.bit_offset / 8) as i64))
            }
            ("callback" | "callable", [function, role]) => {
                self.check_may_refuse(name)?;
                let (function, role) = (self.value(function)?.operand, path_of(role)?);
                let role = match name {
                    "callback" => Operand::Role(self.compiler.role(at, &role)?),
                    _ => Operand::Call(self.compiler.callable(at, &role)?),
                };
                Ok(self.runtime(name, vec![Operand::Domain, function, role]))
            }
            ("table" | "callbacks", [pointer]) => {
                self.check_may_refuse(name)?;
                let pointer = self.value(pointer)?;
                let Some(record) = self.record_name(&pointer) else {
                    return Err(at.error("expected a pointer to a struct"));
                };
                if name == "table" {
                    self.apply("freeze", None, vec![pointer.clone()])?;
                }
                let (first, count) = self.compiler.table(at, record)?;
                let (first, count) = (Operand::Role(first), Operand::Number(count as i64));
                Ok(self.runtime(
                    "table",
                    vec![Operand::Domain, pointer.operand, first, count],
                ))
            }
            ("lock" | "unlock", [release, rest @ ..]) => {
                let release = Operand::Symbol(path_of(release)?);
                let mut values = vec![Value::new(release, Shape::Unsigned)];
                values.extend(self.values(rest)?);
                values.resize(
                    values.len().max(2 + usize::from(name == "lock")),
                    Value::number(0),
                );
                self.apply(name, None, values)
            }
            _ => {
                let (object, arguments) = match arguments {
                    [Expression::Name(first), rest @ ..]
                        if self.lookup(first).is_none()
                            && contracts.find(Space::Object, first).is_some() =>
                    {
                        (Some(*first), rest)
                    }
                    _ => (None, arguments),
                };
                let values = self.values(arguments)?;
                match contracts.find(Space::Definition, name) {
                    Some((_, Item::Macro(_, names, block))) => {
                        self.call_macro(names, values, block)
                    }
                    _ => self.apply(name, object, values),
                }
            }
        }
    }

    fn record_name(&self, pointer: &Value) -> Option<&'a str> {
        match pointer.shape {
            Shape::Pointer(target) => match self.compiler.btf.get(target) {
                Type::Record { name, .. } => Some(name),
                _ => None,
            },
            _ => None,
        }
    }

    /// Expands `fn PREFIX_S` for a pointer to a struct `S`. False if there is no such macro.
    pub fn custom(&mut self, prefix: &str, pointer: &Value) -> Result<bool, Error> {
        let name = format!("{prefix}_{}", self.record_name(pointer).unwrap_or_default());
        match self.compiler.contracts.find(Space::Definition, &name) {
            Some((_, Item::Macro(_, names, block))) => {
                (self.call_macro(names, vec![pointer.clone()], block)).map(|_| true)
            }
            _ => Ok(false),
        }
    }

    /// The primitives that take any struct.
    fn by_rule(
        &mut self,
        name: &str,
        object: Option<&'a str>,
        pointer: Value,
    ) -> Result<Value, Error> {
        let nothing = Value::number(0);
        let prefixes: &[&str] = match name {
            "pass" | "show_kernel" => &["pass", "admit"],
            "receive" => &["receive"],
            _ => &[],
        };
        for prefix in prefixes.iter().filter(|_| object.is_none()) {
            if self.custom(prefix, &pointer)? {
                return Ok(nothing);
            }
        }
        let Some(record) = object.or(self.record_name(&pointer)) else {
            return Err(self.at.error(format!("{name} needs a pointer to a struct")));
        };
        let declared = self.compiler.declared(record);
        if name == "receive" && declared.is_some_and(|object| !object.is_receivable()) {
            return Ok(nothing);
        }
        let class = self.compiler.class_by_rule(record)?;
        if ["pass", "show_kernel", "finds"].contains(&name) {
            self.compiler.is_by_rule = true;
            self.compiler.want(class)?;
        }
        Ok(self.runtime(name, vec![Operand::Class(class), pointer.operand]))
    }

    fn emit_call(&mut self, function: String, arguments: Vec<Operand>) -> Operand {
        let to = self.variable();
        self.emit(Op::Call(Some(to), function, arguments));
        Operand::Variable(to)
    }

    fn runtime(&mut self, name: &str, arguments: Vec<Operand>) -> Value {
        let result = self.emit_call(format!("rf_{name}"), arguments);
        Value::new(result, Shape::Unsigned)
    }

    fn kernel_call(&mut self, name: &str, values: Vec<Value>) -> Result<Value, Error> {
        let btf = self.compiler.btf;
        match btf.get(btf.function(name).unwrap_or_default()) {
            Type::Function { result, params, .. } if params.len() == values.len().min(6) => {
                let arguments = values.into_iter().map(|value| value.operand).collect();
                let returned = self.emit_call(name.into(), arguments);
                Ok(Value::raw(returned, btf, result))
            }
            Type::Function { .. } => Err(self.at.error(format!("wrong arguments for {name}"))),
            _ => Err(self.at.error(format!("{name} is not defined"))),
        }
    }

    pub fn apply(
        &mut self,
        name: &str,
        object: Option<&'a str>,
        values: Vec<Value>,
    ) -> Result<Value, Error> {
        let Some(&(_, first, count, refuses)) = PRIMITIVES.iter().find(|p| p.0 == name) else {
            return self.kernel_call(name, values);
        };
        if refuses {
            self.check_may_refuse(name)?;
        }
        let (at, btf) = (self.at, self.compiler.btf);
        let pointer = values.first().cloned().unwrap_or(Value::number(0));
        let mut operands: Vec<_> = values.into_iter().map(|value| value.operand).collect();
        match (first, &operands[..], pointer.shape) {
            (First::Range, [_], Shape::Pointer(target)) if btf.size(target) > 0 => {
                operands.push(Operand::Number(btf.size(target) as i64));
            }
            (_, [_, _], Shape::Pointer(target))
                if name == "put" && [1, 2, 4, 8].contains(&btf.size(target)) =>
            {
                operands.push(Operand::Number(btf.size(target) as i64));
            }
            (First::Class, [_], _) => operands.resize(count, Operand::Number(0)),
            _ => {}
        }
        if operands.len() != count {
            return Err(at.error(format!("wrong arguments for {name}")));
        }
        if let ("write", [address, Operand::Number(size @ (1 | 2 | 4 | 8))]) = (name, &operands[..])
        {
            self.emit(Op::Write(address.clone(), *size as u8));
            self.trust(address);
            return Ok(Value::number(0));
        }
        match first {
            First::Nothing => {}
            First::Struct => return self.by_rule(name, object, pointer),
            First::Domain | First::Range => operands.insert(0, Operand::Domain),
            First::Class => {
                let object = object.or(self.record_name(&pointer)).unwrap_or_default();
                let Some(class) = self.compiler.class(object)? else {
                    return Err(at.error(format!("{name} needs an object; {object:?} is not one")));
                };
                if name == "hold" {
                    let flags = &self.compiler.policy.classes[class].flags;
                    let embedded = flags.iter().any(|flag| flag == "RF_CLASS_EMBEDDED");
                    let missed = if embedded { "rf_adopt" } else { "rf_hold" };
                    if self.compiler.has_flag(object, "reached") {
                        self.compiler.want(class)?;
                    }
                    self.trust(&pointer.operand);
                    self.emit(Op::Held(missed, class, pointer.operand));
                    return Ok(Value::number(0));
                }
                operands.insert(0, Operand::Class(class));
            }
        }
        let class = operands.first().cloned();
        let mut result = self.runtime(name, operands);
        if let ("give", Some(Operand::Class(class))) = (name, class) {
            self.show_object(class, pointer)?;
        }
        match name {
            "page_of" => result.shape = Shape::Pointer(self.compiler.type_named(at, "page")?),
            "current" => {
                result.shape = Shape::Pointer(self.compiler.type_named(at, "task_struct")?)
            }
            _ => {}
        }
        Ok(result)
    }
}
