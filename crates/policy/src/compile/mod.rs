//! Chooses the contracts that one module needs, and compiles them.

mod crossing;
mod denied;
mod expression;
mod fallible;
mod format;
mod primitive;
mod reads;
mod statement;
mod types;

use ringfence_kmod::btf::{Btf, Type, TypeId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::contracts::{Contracts, Space};
use crate::ir::{Call, Callee, Class, Policy, Procedure, Role, Survey};
use crate::syntax::{Crossing, Item, Occasion};
use crate::{Error, Position};
use crossing::Kind;

/// What contracts need to know about a module.
#[derive(Debug, Default)]
pub struct Subject<'a> {
    /// The kernel functions that it calls. A paravirt call is `pv_ops+OFFSET`.
    pub calls: Vec<&'a str>,
    /// The functions of other modules that it calls.
    pub peer_calls: Vec<&'a str>,
    /// Its other imports: variables, and functions whose address it takes.
    pub references: Vec<&'a str>,
    /// The same, from other modules.
    pub peer_references: Vec<&'a str>,
    pub functions: Vec<Function<'a>>,
    pub sections: Vec<&'a str>,
    /// Whether its loads are checked.
    pub reads: bool,
}

/// A function of the module that other code can reach.
#[derive(Debug)]
pub struct Function<'a> {
    pub name: &'a str,
    pub prototype: Option<TypeId>,
    pub exported: bool,
}

/// Where a contract is made by rule, with no declaration.
const BY_RULE: Position = Position {
    file: "(by rule)",
    line: 0,
};

struct Compiler<'a> {
    contracts: &'a Contracts<'a>,
    btf: &'a Btf<'a>,
    imported: FxHashSet<&'a str>,
    policy: Policy,
    procedures: FxHashMap<Procedure, usize>,
    /// The first role and the number of roles of each table.
    tables: FxHashMap<&'a str, (usize, usize)>,
}

/// Gives every reason for a refusal, not only the first.
pub fn compile<'a>(
    contracts: &'a Contracts<'a>,
    btf: &'a Btf<'a>,
    subject: &Subject<'a>,
) -> Result<Policy, Vec<Error>> {
    let imports = subject.calls.iter().chain(&subject.references);
    let mut compiler = Compiler {
        contracts,
        btf,
        imported: imports.copied().collect(),
        policy: Policy::default(),
        procedures: FxHashMap::default(),
        tables: FxHashMap::default(),
    };
    compiler.policy.reads = subject.reads;
    let mut errors = Vec::new();
    // The module has the roles of each subsystem that it calls.
    let mut files = FxHashSet::default();
    // First, so that no contract takes a denied import for one that the module has.
    for name in [
        &subject.calls,
        &subject.peer_calls,
        &subject.references,
        &subject.peer_references,
    ]
    .into_iter()
    .flatten()
    {
        compiler.denies(name);
    }
    for name in &subject.calls {
        errors.extend(compiler.import(name, &mut files).err());
    }
    for name in &subject.references {
        if !subject.calls.contains(name) && contracts.find(Space::Import, name).is_some() {
            errors.extend(compiler.import(name, &mut files).err());
        }
    }
    for name in &subject.peer_calls {
        compiler.peer_call(name);
    }
    for (at, item) in &contracts.items {
        let used = files.contains(at.file);
        errors.extend(compiler.item(*at, item, used, subject).err());
    }
    for function in &subject.functions {
        errors.extend(compiler.peer(function).err());
    }
    compiler.policy.unbound = compiler.intern("unbound", crossing::unbound());
    compiler.policy.unavailable.sort();
    compiler.policy.unavailable.dedup();
    errors.dedup();
    match errors.is_empty() {
        true => Ok(compiler.policy),
        false => Err(errors),
    }
}

impl<'a> Compiler<'a> {
    fn intern(&mut self, name: &str, procedure: Procedure) -> usize {
        let all = &mut self.policy.procedures;
        let number = *self.procedures.entry(procedure).or_insert_with_key(|new| {
            all.push((name.into(), new.clone()));
            all.len() - 1
        });
        // A backtrace must not name one use of a gate that has several.
        if all[number].0 != name {
            all[number].0 = format!("common.{number}");
        }
        number
    }

    fn import(&mut self, name: &str, files: &mut FxHashSet<&'a str>) -> Result<(), Error> {
        if self.denies(name) {
            return Ok(());
        }
        let (declared, mut callee) = self.declared_name(name);
        let (at, crossing) = match self.contracts.find(Space::Import, &declared) {
            Some((at, Item::Call(crossing))) => match self.form(crossing) {
                Some(form) => (*at, form),
                None => return Err(Error::NoContract(declared)),
            },
            Some((_, Item::Forbid(_, reason))) => {
                let (name, reason) = (declared, reason.to_string());
                return Err(Error::Forbidden { name, reason });
            }
            _ => return Err(Error::NoContract(declared)),
        };
        files.insert(at.file);
        if let Some(instead) = crossing.instead {
            callee = Callee::Kernel(instead.into());
        }
        let prototype = crossing.instead.and_then(|name| self.btf.function(name));
        let prototype = prototype.or_else(|| self.btf.function(name));
        self.call(name, callee, at, crossing, prototype).map(drop)
    }

    fn call(
        &mut self,
        name: &str,
        callee: Callee,
        at: Position<'a>,
        crossing: &'a Crossing<'a>,
        prototype: Option<TypeId>,
    ) -> Result<usize, Error> {
        let procedure = self.crossing(Kind::Call, name, at, crossing, prototype)?;
        let feature = crossing.unavailable.map(String::from);
        self.policy.unavailable.extend(feature);
        self.policy.calls.push(Call {
            name: name.into(),
            callee,
            preserving: crossing.preserving,
            procedure,
        });
        Ok(self.policy.calls.len() - 1)
    }

    fn peer_call(&mut self, name: &str) {
        if self.denies(name) {
            return;
        }
        let mut push = |name: &str, callee, procedure| {
            let calls = &mut self.policy.calls;
            if calls.iter().all(|known| known.name != name) {
                calls.push(Call {
                    name: name.into(),
                    callee,
                    preserving: false,
                    procedure,
                });
            }
        };
        // A tracepoint's trampoline has no gate, so its iterator is called instead. Listing
        // that as a peer has the runtime check that its module is confined.
        let mut peer = name.to_string();
        if let Some(tracepoint) = name.strip_prefix("__SCT__tp_func_") {
            peer = format!("__traceiter_{tracepoint}");
            push(name, Callee::Kernel(peer.clone()), crossing::opaque());
        }
        push(&peer, Callee::Peer, Procedure::default());
    }

    /// The gate for a kernel function that the module finds in a kernel object.
    fn callable(&mut self, at: Position<'a>, name: &str) -> Result<usize, Error> {
        if let Some(known) = self.policy.calls.iter().position(|call| call.name == name) {
            return Ok(known);
        }
        let form = match self.contracts.find(Space::Import, name) {
            Some((at, Item::Call(crossing))) => self.form(crossing).map(|form| (at, form)),
            _ => None,
        };
        let Some((at, crossing)) = form else {
            return Err(at.error(format!("{name} has no contract")));
        };
        let prototype = self.prototype(*at, name)?;
        self.call(name, Callee::Indirect, *at, crossing, Some(prototype))
    }

    fn item(
        &mut self,
        at: Position<'a>,
        item: &'a Item<'a>,
        used: bool,
        subject: &Subject,
    ) -> Result<(), Error> {
        match item {
            Item::Table(names) if used => names
                .iter()
                .try_for_each(|name| self.table(at, name).map(drop)),
            Item::Entry(crossing) if used && self.form(crossing).is_some() => crossing
                .names
                .iter()
                .try_for_each(|name| self.role(at, name).map(drop)),
            Item::Reads(Occasion::Load, crossing) if subject.reads => {
                self.reads_at_load(at, crossing)
            }
            Item::Survey(section, block) => {
                if !section.map_or(used, |(name, _)| subject.sections.contains(&name)) {
                    return Ok(());
                }
                let this = section.map_or(Ok(0), |(_, of)| self.type_named(at, of))?;
                let procedure = self.hook(at, this, block, true)?;
                let name = section.map_or("load", |(name, _)| name);
                let survey = Survey {
                    section: section.map(|(name, _)| (name.into(), self.btf.size(this))),
                    procedure: self.intern(name, procedure),
                };
                self.policy.surveys.push(survey);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn peer(&mut self, function: &Function) -> Result<(), Error> {
        let declared = self.contracts.find(Space::Export, function.name);
        let (at, crossing) = match declared {
            Some((at, Item::Export(crossing))) if function.exported => {
                (*at, self.form(crossing).unwrap_or(crossing::NONE))
            }
            _ => (BY_RULE, crossing::NONE),
        };
        let procedure = self.crossing(Kind::Peer, "", at, crossing, function.prototype)?;
        let number = self.intern("peer", procedure);
        self.policy.peers.push(number);
        Ok(())
    }

    /// Appends a role, with nothing but its name until `finish_role`: its contract may name it.
    fn start_role(&mut self, name: &str, offset: u64) -> usize {
        let mut accepted = Vec::new();
        if let Some((_, Item::Accept(_, names))) = self.contracts.find(Space::Accept, name) {
            let imported = names.iter().filter(|name| self.imported.contains(*name));
            accepted.extend(imported.map(|name| name.to_string()));
        }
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

    fn role(&mut self, at: Position<'a>, name: &str) -> Result<usize, Error> {
        if let Some(known) = self.policy.roles.iter().position(|role| role.name == name) {
            return Ok(known);
        }
        let prototype = self.prototype(at, name)?;
        let number = self.start_role(name, 0);
        self.finish_role(number, prototype)?;
        Ok(number)
    }

    fn table(&mut self, at: Position<'a>, name: &'a str) -> Result<(usize, usize), Error> {
        if let Some(known) = self.tables.get(name) {
            return Ok(*known);
        }
        let mut slots = Vec::new();
        for member in self.btf.members(self.type_named(at, name)?) {
            if let Some(prototype) = self.function_behind(member.ty) {
                let role = format!("{name}.{}", member.name);
                slots.push((self.start_role(&role, member.bit_offset / 8), prototype));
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

    fn class(&mut self, name: &str) -> Result<Option<usize>, Error> {
        let Some((at, Item::Object(object))) = self.contracts.find(Space::Object, name) else {
            return Ok(None);
        };
        if let Some(known) = self.policy.classes.iter().position(|c| c.name == name) {
            return Ok(Some(known));
        }
        let this = self.type_named(*at, object.of)?;
        let flag = |flag: &&str| format!("RF_CLASS_{}", flag.to_uppercase());
        let is_struct = object.of == name || object.flags.contains(&"embedded");
        let number = self.policy.classes.len();
        self.policy.classes.push(Class {
            name: name.into(),
            size: if is_struct { self.btf.size(this) } else { 0 },
            flags: object.flags.iter().map(flag).collect(),
            fields: self.spans(*at, this, &object.lent)?,
            hooks: Vec::new(),
        });
        for (hook, block) in &object.hooks {
            let procedure = self.hook(*at, this, block, ["valid", "called"].contains(hook))?;
            let procedure = self.intern(&format!("{name}.{hook}"), procedure);
            let hooks = &mut self.policy.classes[number].hooks;
            hooks.push((hook.to_string(), procedure));
        }
        self.reads_while_held(number, this)?;
        Ok(Some(number))
    }

    /// The name of a struct, if it is a declared object.
    fn object_name(&self, ty: TypeId) -> Option<&'a str> {
        match self.btf.get(ty) {
            Type::Record { name, .. } => self.contracts.find(Space::Object, name).map(|_| name),
            _ => None,
        }
    }
}
