//! Classes of object: those that are declared, and those that are made by rule.

use ringfence_kmod::btf::{Type, TypeId};

use super::{BY_RULE, Compiler};
use crate::Error;
use crate::contracts::Space;
use crate::ir::Class;
use crate::syntax::{Item, Object};

impl<'a> Compiler<'a> {
    pub(super) fn declared(&self, name: &str) -> Option<&'a Object<'a>> {
        match self.contracts.find(Space::Object, name) {
            Some((_, Item::Object(object))) => Some(object),
            _ => None,
        }
    }

    pub(super) fn has_flag(&self, name: &str, flag: &str) -> bool {
        (self.declared(name)).is_some_and(|object| object.flags.contains(&flag))
    }

    /// The name of one of the kernel's structs.
    pub(super) fn record_name(&self, ty: TypeId) -> Option<&'a str> {
        match self.btf.get(ty) {
            Type::Record { name, .. } if self.has(name) && !name.is_empty() => Some(name),
            _ => None,
        }
    }

    /// The name of a struct, if it is a declared object.
    pub(super) fn object_name(&self, ty: TypeId) -> Option<&'a str> {
        match self.btf.get(ty) {
            Type::Record { name, .. } => self.declared(name).map(|_| name),
            _ => None,
        }
    }

    fn known_class(&self, name: &str) -> Option<usize> {
        self.policy.classes.iter().position(|c| c.name == name)
    }

    fn add_class(&mut self, name: &str, this: TypeId, size: u64, flags: &[&str]) -> usize {
        self.policy.classes.push(Class {
            name: name.into(),
            size,
            flags: (flags
                .iter()
                .map(|flag| format!("RF_CLASS_{}", flag.to_uppercase())))
            .collect(),
            ..Class::default()
        });
        self.class_types.push(this);
        self.class_types.len() - 1
    }

    /// None unless it is declared.
    pub(super) fn class(&mut self, name: &str) -> Result<Option<usize>, Error> {
        let Some((at, Item::Object(object))) = self.contracts.find(Space::Object, name) else {
            return Ok(None);
        };
        if let Some(known) = self.known_class(name) {
            return Ok(Some(known));
        }
        let this = self.type_named(*at, object.of)?;
        let is_struct =
            object.of == name || ["embedded", "own"].iter().any(|f| object.flags.contains(f));
        let size = if is_struct { self.btf.size(this) } else { 0 };
        let number = self.add_class(name, this, size, &object.flags);
        self.policy.classes[number].fields = self.spans(*at, this, &object.lent)?;
        let guards = self.declared_guards(*at, this, object)?;
        let known = &mut self.policy.classes[number].guards;
        // A guard's own check can have wanted the class, and given it guards by rule.
        known.retain(|old| guards.iter().all(|declared| declared.offset != old.offset));
        known.extend(guards);
        for (hook, block) in &object.hooks {
            let may_refuse = ["valid", "called"].contains(hook);
            let mut procedure = self.hook(*at, ("this", this), 0, block, may_refuse)?;
            procedure.lenient = *hook == "claim";
            let procedure = self.intern(&format!("{name}.{hook}"), procedure);
            let hooks = &mut self.policy.classes[number].hooks;
            hooks.push((hook.to_string(), procedure));
        }
        self.reads_while_held(number, this)?;
        for other in &object.companions {
            (self.class(other)?).ok_or_else(|| at.error(format!("{other} is not an object")))?;
        }
        Ok(Some(number))
    }

    /// The class of any of the kernel's structs.
    pub(super) fn class_by_rule(&mut self, name: &'a str) -> Result<usize, Error> {
        match self.class(name)?.or_else(|| self.known_class(name)) {
            Some(known) => Ok(known),
            None => {
                let this = self.type_named(BY_RULE, name)?;
                Ok(self.add_class(name, this, self.btf.size(this), &["own"]))
            }
        }
    }

    /// Makes ready a class whose objects are looked for when they are not held.
    pub(super) fn want(&mut self, class: usize) -> Result<(), Error> {
        let flags = &self.policy.classes[class].flags;
        let is_own = flags.iter().any(|flag| flag == "RF_CLASS_OWN");
        if self.wanted.insert(class) && is_own {
            let mut more = self.guards_by_rule(self.class_types[class])?;
            let guards = &mut self.policy.classes[class].guards;
            more.retain(|new| guards.iter().all(|declared| declared.offset != new.offset));
            guards.extend(more);
        }
        Ok(())
    }
}
