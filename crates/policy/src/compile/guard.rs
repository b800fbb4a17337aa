//! Guards: fields that a module may set, but only to a value that passes a check.

use ringfence_kmod::btf::{Member, Type, TypeId};

use super::{BY_RULE, Compiler};
use crate::contracts::Space;
use crate::ir::{Check, Guard};
use crate::syntax::{Item, Object};
use crate::{Error, Position};

/// How far tables are looked for behind tables.
const TABLE_DEPTH: u32 = 2;

impl<'a> Compiler<'a> {
    /// Whether the kernel finds functions through a pointer to this, and does little else with it.
    pub(super) fn is_table(&mut self, ty: TypeId, depth: u32) -> bool {
        let fields = self.fields(ty);
        let is_function = |member: &Member| self.function_behind(member.ty).is_some();
        let functions = fields.iter().filter(|f| is_function(&f.member)).count();
        if !self.btf.is_const(ty) {
            return functions > 0 && 2 * functions >= fields.len();
        }
        functions > 0
            || (fields.iter()).any(|field| match self.btf.get(field.member.ty) {
                Type::Pointer(target) if depth > 0 && self.btf.is_const(target) => {
                    self.is_table(target, depth - 1)
                }
                _ => false,
            })
    }

    /// A hook that runs a macro on a pointer to this type, if there is one of that name.
    fn macro_check(&mut self, name: String, ty: TypeId) -> Result<Option<Check>, Error> {
        let Some((at, Item::Macro(_, names, block))) =
            self.contracts.find(Space::Definition, &name)
        else {
            return Ok(None);
        };
        let procedure = self.hook(*at, (names.first().unwrap_or(&""), ty), 0, block, true)?;
        Ok(Some(Check::Hook(self.intern(&name, procedure))))
    }

    /// What a field's type asks of its value. `always` is for a field that a contract names.
    fn check(&mut self, role: String, ty: TypeId, always: bool) -> Result<Option<Check>, Error> {
        let Type::Pointer(target) = self.btf.get(ty) else {
            return Ok(None);
        };
        if let Some(prototype) = self.function_behind(ty) {
            return Ok(Some(Check::Role(self.role_of(&role, prototype)?)));
        }
        let by_type = match self.btf.get(target) {
            Type::Pointer(to) => format!("each_{}", self.record_name(to).unwrap_or_default()),
            _ => format!("admit_{}", self.record_name(target).unwrap_or_default()),
        };
        for name in [format!("field_{}", role.replace('.', "_")), by_type] {
            if let Some(check) = self.macro_check(name, target)? {
                return Ok(Some(check));
            }
        }
        match self.record_name(target) {
            Some(name) if always || self.is_table(target, TABLE_DEPTH) => {
                let class = self.class_by_rule(name)?;
                self.want(class).map(|()| Some(Check::Object(class)))
            }
            _ => Ok(None),
        }
    }

    /// For an object in the module's memory: each function and table that the kernel finds in it.
    pub(super) fn guards_by_rule(&mut self, this: TypeId) -> Result<Vec<Guard>, Error> {
        let mut guards = Vec::new();
        for field in self.fields(this).iter().filter(|field| !field.is_ambiguous) {
            let check = self.check(field.role(), field.member.ty, false)?;
            let offset = field.member.bit_offset / 8;
            guards.extend(check.map(|check| Guard { offset, check }));
        }
        Ok(guards)
    }

    pub(super) fn declared_guards(
        &mut self,
        at: Position<'a>,
        this: TypeId,
        object: &'a Object<'a>,
    ) -> Result<Vec<Guard>, Error> {
        let mut guards = Vec::new();
        for ((path, optional), block) in &object.guarded {
            let member = match self.member(at, this, path) {
                Err(_) if *optional => continue,
                member => member?,
            };
            let offset = member.bit_offset / 8;
            let fields = self.fields(this);
            let is_it = |other: Member| (other.bit_offset, other.name) == (8 * offset, member.name);
            let field = fields.iter().find(|field| is_it(field.member));
            let check = match (block, self.btf.get(member.ty)) {
                (Some(block), kind) if self.btf.size(member.ty) == 8 && offset % 8 == 0 => {
                    let target = match kind {
                        Type::Pointer(target) => target,
                        _ => 0,
                    };
                    let procedure = self.hook(at, ("value", target), this, block, true)?;
                    let name = format!("{}.{path}", object.name);
                    Some(Check::Hook(self.intern(&name, procedure)))
                }
                (Some(_), _) => None,
                _ => self.check(field.map(|f| f.role()).unwrap_or_default(), member.ty, true)?,
            };
            let unfit = || at.error(format!("{path} is not a pointer that can be guarded"));
            let check = check.ok_or_else(unfit)?;
            guards.push(Guard { offset, check });
        }
        Ok(guards)
    }

    /// Kernel functions that may take a role for which no contract lists any: those of the
    /// same prototype that act on a struct, and have no contract that the call would pass by.
    pub(super) fn fitting_imports(&self, prototype: TypeId) -> Vec<String> {
        let Type::Function { params, .. } = self.btf.get(prototype) else {
            return Vec::new();
        };
        let on_struct = params.first().is_some_and(|&first| {
            matches!(self.btf.get(first), Type::Pointer(to) if self.record_name(to).is_some())
        });
        let fits = |name: &&&str| {
            let is_free = match self.contracts.find(Space::Import, name) {
                Some((at, Item::Call(call))) => {
                    at.file == BY_RULE.file || (call.before.is_empty() && call.after.is_empty())
                }
                _ => false,
            };
            let own = self.btf.function(name).filter(|_| is_free);
            own.is_some_and(|own| self.signature(own) == self.signature(prototype))
        };
        let references = self.references.iter().filter(|_| on_struct);
        references
            .filter(fits)
            .map(|name| name.to_string())
            .collect()
    }
}
