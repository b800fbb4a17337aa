//! Roles: the uses to which the kernel puts a module's functions.

use ringfence_kmod::btf::TypeId;

use super::crossing::{self, Kind};
use super::{BY_RULE, Compiler, Subject};
use crate::contracts::Space;
use crate::ir::Role;
use crate::syntax::Item;
use crate::{Error, Position};

impl<'a> Compiler<'a> {
    /// Appends a role, with nothing but its name until `finish_role`: its contract may name it.
    fn start_role(&mut self, name: &str, offset: u64, prototype: TypeId) -> usize {
        let accepted = match self.contracts.find(Space::Accept, name) {
            Some((_, Item::Accept(_, names))) => {
                let imported = names.iter().filter(|name| self.imported.contains(*name));
                imported.map(|name| name.to_string()).collect()
            }
            _ => self.fitting_imports(prototype),
        };
        self.policy.roles.push(Role {
            name: name.into(),
            offset,
            procedure: None,
            accepted,
        });
        self.policy.roles.len() - 1
    }

    fn finish_role(&mut self, number: usize, prototype: TypeId) -> Result<(), Error> {
        let name = self.policy.roles[number].name.clone();
        let (at, crossing) = match self.contracts.find(Space::Entry, &name) {
            Some((at, Item::Entry(crossing))) => match self.form(crossing) {
                Some(form) => (*at, form),
                None => return Ok(()),
            },
            // The kernel would trust a pointer that it got back.
            _ if self.returns_pointer(prototype) => return Ok(()),
            _ => (BY_RULE, crossing::NONE),
        };
        let procedure = self.crossing(Kind::Entry, &name, at, crossing, Some(prototype))?;
        self.policy.roles[number].procedure = Some(self.intern(&name, procedure));
        Ok(())
    }

    pub(super) fn role(&mut self, at: Position<'a>, name: &str) -> Result<usize, Error> {
        self.role_of(name, self.prototype(at, name)?)
    }

    pub(super) fn role_of(&mut self, name: &str, prototype: TypeId) -> Result<usize, Error> {
        if let Some(known) = self.policy.roles.iter().position(|role| role.name == name) {
            return Ok(known);
        }
        let number = self.start_role(name, 0, prototype);
        self.finish_role(number, prototype)?;
        Ok(number)
    }

    /// Another module of its stack may hand its functions to the kernel. So it gets each
    /// declared role that one of them fits, whatever it imports itself. It also gets
    /// the gates for whatever functions its libraries find in kernel objects.
    pub(super) fn roles_for_kin(&mut self, subject: &Subject) -> Result<(), Error> {
        let mut roles = Vec::new();
        for (at, item) in self.contracts.written() {
            match item {
                Item::Entry(crossing) => {
                    let typed = |&name: &&str| Some((name.into(), self.prototype(*at, name).ok()?));
                    roles.extend(crossing.names.iter().filter_map(typed));
                }
                Item::Call(crossing) if !subject.peer_calls.is_empty() => {
                    for name in &crossing.names {
                        if name.contains('.') && self.prototype(*at, name).is_ok() {
                            self.callable(*at, name)?;
                        }
                    }
                }
                Item::Table(names) => {
                    let tables = names.iter().filter_map(|name| self.btf.find(name));
                    for table in Vec::from_iter(tables) {
                        roles.extend(self.fields(table).iter().filter_map(|field| {
                            Some((field.role(), self.function_behind(field.member.ty)?))
                        }));
                    }
                }
                _ => {}
            }
        }
        let own = subject.functions.iter().filter_map(|own| own.prototype);
        let own = rustc_hash::FxHashSet::from_iter(own.map(|own| self.signature(own)));
        roles.retain(|&(_, prototype)| own.contains(&self.signature(prototype)));
        (roles.iter()).try_for_each(|(name, prototype)| self.role_of(name, *prototype).map(drop))
    }

    pub(super) fn table(
        &mut self,
        at: Position<'a>,
        name: &'a str,
    ) -> Result<(usize, usize), Error> {
        if let Some(known) = self.tables.get(name) {
            return Ok(*known);
        }
        let mut slots = Vec::new();
        for member in self.btf.members(self.type_named(at, name)?) {
            if let Some(prototype) = self.function_behind(member.ty) {
                let role = format!("{name}.{}", member.name);
                let number = self.start_role(&role, member.bit_offset / 8, prototype);
                slots.push((number, prototype));
            }
        }
        let Some(&(first, _)) = slots.first() else {
            return Err(at.error(format!("{name} holds no function pointers")));
        };
        self.tables.insert(name, (first, slots.len()));
        for &(number, prototype) in &slots {
            self.finish_role(number, prototype)?;
        }
        Ok((first, slots.len()))
    }
}
