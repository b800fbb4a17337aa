//! What gates add where loads are checked: they show the module what it is given, and
//! keep the kernel from reading for it what it may not read itself.

use ringfence_kmod::btf::{Type, TypeId};

use super::Compiler;
use super::expression::{Shape, Value};
use super::statement::Body;
use crate::contracts::Space;
use crate::ir::{Arithmetic, Op, Operand, Relation, Survey, Width};
use crate::names::is_count;
use crate::syntax::{Block, Crossing, Item, Occasion};
use crate::{Error, Position};

const NOTHING: &Block = &Vec::new();

/// What a `see` lasts as long as.
#[derive(Clone)]
pub enum Viewer {
    Module,
    /// The current call into the module.
    Call,
    /// The holding of an object of this class.
    Object(usize, Operand),
    /// Nothing: the hook only answers whether `detail` lies there.
    Question,
}

/// A parameter through which a kernel function may read anything.
pub struct Doubt {
    index: usize,
    /// Its value, if it is not `const`. A contract that uses it is taken to have checked it.
    unless_used: Option<Operand>,
}

impl<'a> Compiler<'a> {
    fn reads(&self, occasion: Occasion, name: &str) -> Option<(Position<'a>, &'a Crossing<'a>)> {
        match self.contracts.find(Space::Reads(occasion), name)? {
            (at, Item::Reads(_, crossing)) if self.policy.reads => {
                Some((*at, self.form(crossing)?))
            }
            _ => None,
        }
    }

    pub(super) fn reads_at_load(
        &mut self,
        at: Position<'a>,
        terms: &'a Crossing<'a>,
    ) -> Result<(), Error> {
        let procedure = self.viewing_hook(
            at,
            ("this", 0),
            0,
            &terms.before,
            true,
            Some(Viewer::Module),
        )?;
        let procedure = self.intern("reads", procedure);
        let section = None;
        self.policy.surveys.push(Survey { section, procedure });
        Ok(())
    }

    pub(super) fn reads_while_held(&mut self, class: usize, this: TypeId) -> Result<(), Error> {
        let name = self.policy.classes[class].name.clone();
        if let Some((at, terms)) = self.reads(Occasion::Held, &name) {
            let procedure = self.viewing_hook(
                at,
                ("this", this),
                0,
                &terms.before,
                false,
                Some(Viewer::Question),
            )?;
            let procedure = self.intern(&format!("{name}.finds"), procedure);
            (self.policy.classes[class].hooks).push(("finds".into(), procedure));
        }
        Ok(())
    }
}

impl<'a> Body<'_, 'a> {
    pub(super) fn see(&mut self, values: Vec<Value>) -> Result<(), Error> {
        let btf = self.compiler.btf;
        let (start, size) = match &values[..] {
            [start, size] => (start.operand.clone(), size.operand.clone()),
            [
                Value {
                    operand,
                    shape: Shape::Pointer(target),
                    ..
                },
            ] if btf.size(*target) > 0 => {
                (operand.clone(), Operand::Number(btf.size(*target) as i64))
            }
            _ => return Err(self.at.error("wrong arguments for see")),
        };
        let (function, mut arguments) = match self.viewer.clone() {
            None => {
                return Err(self
                    .at
                    .error("see belongs in reads load, entry, type or held"));
            }
            Some(Viewer::Question) => {
                self.answer(start, size);
                return Ok(());
            }
            Some(Viewer::Module) => ("rf_see_always", vec![Operand::Domain]),
            Some(Viewer::Call) => ("rf_see", vec![Operand::Domain]),
            Some(Viewer::Object(class, handle)) => {
                ("rf_see_with", vec![Operand::Class(class), handle])
            }
        };
        arguments.extend([start, size]);
        self.emit(Op::Call(None, function.into(), arguments));
        Ok(())
    }

    /// Returns the range's end from the hook, if the address in question lies in it.
    fn answer(&mut self, start: Operand, size: Operand) {
        let (distance, end, outside) = (self.variable(), self.variable(), self.label());
        self.emit(Op::Compute(
            distance,
            Arithmetic::Subtract,
            Operand::Argument(1),
            start.clone(),
        ));
        let past = Relation::AtLeast { signed: false };
        self.emit(Op::Branch(
            past,
            Operand::Variable(distance),
            size.clone(),
            outside,
        ));
        self.emit(Op::Compute(end, Arithmetic::Add, start, size));
        self.emit(Op::Return(Operand::Variable(end)));
        self.emit(Op::Label(outside));
    }

    /// Runs a declaration's statements, with its own names for these values.
    fn run_terms(
        &mut self,
        names: &[&'a str],
        values: &[Value],
        terms: &'a Crossing<'a>,
    ) -> Result<(), Error> {
        let Some(values) = values.get(..names.len()) else {
            return Err(self.at.error("`reads` names too many parameters"));
        };
        self.call_macro(names, values.into(), &terms.before)
            .map(drop)
    }

    /// What a pointer points to: as its type's declaration says, or else the whole of it.
    fn show(&mut self, mut pointer: Value, target: TypeId) -> Result<(), Error> {
        let btf = self.compiler.btf;
        pointer.shape = Shape::Pointer(target);
        let terms = match btf.get(target) {
            Type::Record { name, .. } => self.compiler.reads(Occasion::Type, name),
            _ => None,
        };
        match terms {
            Some((_, terms)) => self.run_terms(&["this"], &[pointer], terms),
            None if btf.size(target) > 0 => self.see(vec![pointer]),
            None => Ok(()),
        }
    }

    pub(super) fn show_object(&mut self, class: usize, handle: Value) -> Result<(), Error> {
        let (compiler, name) = (&*self.compiler, &self.compiler.policy.classes[class].name);
        let (true, Some((at, Item::Object(object)))) = (
            compiler.policy.reads,
            compiler.contracts.find(Space::Object, name),
        ) else {
            return Ok(());
        };
        let target = compiler.type_named(*at, object.of)?;
        let outer = (self.viewer).replace(Viewer::Object(class, handle.operand.clone()));
        self.show(handle, target)?;
        self.viewer = outer;
        Ok(())
    }

    /// Adds to an entry's steps, and gives those that must follow the call, however it ends.
    pub(super) fn show_parameters(
        &mut self,
        role: &str,
        values: &[Value],
        steps: &mut Vec<Op>,
    ) -> Result<Vec<Op>, Error> {
        if !self.compiler.policy.reads {
            return Ok(Vec::new());
        }
        let (btf, terms) = (
            self.compiler.btf,
            self.compiler.reads(Occasion::Entry, role),
        );
        self.viewer = Some(Viewer::Call);
        for (index, value) in values.iter().enumerate() {
            let (Shape::Pointer(target), false) = (value.shape, is_named(terms, index)) else {
                continue;
            };
            let skip = self.label();
            self.emit(Op::Branch(
                Relation::Equal,
                value.operand.clone(),
                Operand::Number(0),
                skip,
            ));
            let (name, classes) = (
                self.compiler.object_name(target),
                &self.compiler.policy.classes,
            );
            if classes.iter().any(|class| Some(&*class.name) == name) {
                let held = self.apply("holds", name, vec![value.clone()])?.operand;
                self.emit(Op::Branch(
                    Relation::Different,
                    held,
                    Operand::Number(0),
                    skip,
                ));
            }
            if btf.is_text(target) {
                self.emit(Op::Call(
                    None,
                    "rf_see_text".into(),
                    vec![Operand::Domain, value.operand.clone()],
                ));
            } else {
                self.show(value.clone(), target)?;
            }
            self.emit(Op::Label(skip));
        }
        if let Some((_, terms)) = terms {
            self.run_terms(&terms.parameters, values, terms)?;
        }
        self.viewer = None;
        let added = self.part(NOTHING)?;
        let shows = added.iter().any(|op| matches!(op, Op::Call(..)));
        steps.extend(added);
        Ok(Vec::from_iter(shows.then(|| {
            Op::Call(None, "rf_unsee".into(), vec![Operand::Domain])
        })))
    }

    /// Requires that the module may read what a kernel function will. Gives the parameters
    /// whose reach neither a declaration nor a rule says, for `refuse_doubts`.
    pub(super) fn check_reads(
        &mut self,
        name: &str,
        contract: &Crossing,
        params: &[TypeId],
        values: &[Value],
        untyped: bool,
    ) -> Result<Vec<Doubt>, Error> {
        let mut doubts = Vec::new();
        if !self.compiler.policy.reads {
            return Ok(doubts);
        }
        let (btf, terms) = (self.compiler.btf, self.compiler.reads(Occasion::Call, name));
        let mut doubt = |index, unless_used| doubts.push(Doubt { index, unless_used });
        if untyped && !params.is_empty() && terms.is_none() {
            doubt(0, None);
        }
        let names = btf.parameter_names(btf.function(name).unwrap_or_default());
        for (index, pointer) in values.iter().enumerate() {
            let (Shape::Pointer(target), false) = (pointer.shape, is_named(terms, index)) else {
                continue;
            };
            if self.custom("read", pointer)? {
                continue;
            }
            let is_left = (contract.parameters.get(index)).is_none_or(|name| *name == "_");
            let is_object = self.compiler.object_name(target).is_some();
            let length = match params.get(index + 1).map(|&ty| btf.get(ty)) {
                Some(Type::Int {
                    size: size @ (1 | 2 | 4 | 8),
                    signed,
                    ..
                }) if names.get(index + 1).is_some_and(|name| is_count(name)) => Some(Width {
                    bytes: size as u8,
                    signed,
                }),
                _ => None,
            };
            let mut arguments = vec![pointer.clone()];
            let primitive = match (btf.get(target), length) {
                (Type::Function { .. } | Type::Record { size: 0, .. }, _) => continue,
                // The default rules have required more than this.
                _ if is_left && (is_object || !btf.is_const(target)) => continue,
                (Type::Record { .. }, _) => "read",
                (_, Some(width)) if btf.size(target) <= 1 => {
                    let size = self.variable();
                    self.emit(Op::Extend(size, values[index + 1].operand.clone(), width));
                    arguments.push(Value::new(Operand::Variable(size), Shape::Unsigned));
                    "read"
                }
                _ if btf.is_text(target) => {
                    arguments.push(Value::number(-1));
                    "read_text"
                }
                _ => {
                    doubt(
                        index,
                        (!btf.is_const(target)).then(|| pointer.operand.clone()),
                    );
                    continue;
                }
            };
            self.apply(primitive, None, arguments)?;
        }
        if let Some((_, terms)) = terms {
            self.run_terms(&terms.parameters, values, terms)?;
        }
        Ok(doubts)
    }

    /// Makes a call a violation, if it is still not known what the function reads.
    pub(super) fn refuse_doubts(
        &mut self,
        name: &str,
        doubts: &[Doubt],
        before: &mut Vec<Op>,
        after: &[Op],
    ) {
        let is_used =
            |operand| (before.iter().chain(after)).any(|op| op.operands().contains(&operand));
        let mut left =
            (doubts.iter()).filter(|doubt| !doubt.unless_used.as_ref().is_some_and(is_used));
        if let Some(number) = left.next().map(|doubt| doubt.index + 1) {
            let reason = format!("nothing says what {name} reads through parameter {number}");
            before.insert(0, Op::Refuse(reason, Operand::Number(0)));
            if self.compiler.imported.contains(name) {
                let feature = format!("{name}, since nothing says what it reads");
                self.compiler.policy.unavailable.push(feature);
            }
        }
    }
}

fn is_named(terms: Option<(Position, &Crossing)>, index: usize) -> bool {
    terms.is_some_and(|(_, terms)| terms.parameters.get(index).is_some_and(|name| *name != "_"))
}
