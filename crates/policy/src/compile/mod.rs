//! Chooses the contracts that one module needs, and compiles them.

mod class;
mod crossing;
mod denied;
mod expression;
mod fallible;
mod fields;
mod format;
mod guard;
mod primitive;
mod reach;
mod reads;
mod role;
mod statement;
mod types;

use std::collections::BTreeSet;
use std::rc::Rc;

use ringfence_kmod::btf::{Btf, TypeId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::contracts::{Contracts, DERIVED, Space};
use crate::ir::{Call, Callee, Policy, Procedure, Survey};
use crate::syntax::{Crossing, Item, Occasion};
use crate::{Error, Position};
use crossing::Kind;
pub use types::is_plain;

/// What contracts need to know about a module.
#[derive(Debug, Default)]
pub struct Subject<'a> {
    /// The kernel functions that it calls. A paravirt call is `pv_ops+OFFSET`.
    pub calls: Vec<&'a str>,
    /// The functions of other modules that it calls.
    pub peer_calls: Vec<&'a str>,
    /// Its other imports: variables, and functions whose address it takes.
    pub references: Vec<&'a str>,
    /// Those of them that its code names, and so may call through a pointer.
    pub in_code: Vec<&'a str>,
    /// Its other imports from modules.
    pub peer_references: Vec<&'a str>,
    pub functions: Vec<Function<'a>>,
    pub sections: Vec<&'a str>,
    /// Whether its loads are checked.
    pub reads: bool,
    /// Files whose roles are compiled, whatever it calls.
    pub files: Vec<&'a str>,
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
    file: DERIVED,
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
    references: Vec<&'a str>,
    /// The struct of each class.
    class_types: Vec<TypeId>,
    /// The classes whose objects are looked for when they are not held.
    wanted: BTreeSet<usize>,
    /// Whether a contract has used `pass`, which may need what the module's entries were given.
    is_by_rule: bool,
    /// The structs that its entries are given.
    parameters: BTreeSet<&'a str>,
    flattened: FxHashMap<TypeId, Rc<[fields::Field<'a>]>>,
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
        references: subject.references.clone(),
        class_types: Vec::new(),
        wanted: BTreeSet::new(),
        is_by_rule: false,
        parameters: BTreeSet::new(),
        flattened: FxHashMap::default(),
    };
    compiler.policy.reads = subject.reads;
    let mut errors = Vec::new();
    // The module has the roles of each subsystem that it calls.
    let mut files = FxHashSet::from_iter(subject.files.iter().copied());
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
        let may_call = |at: &Position| at.file != DERIVED || subject.in_code.contains(name);
        let contract = (contracts.find(Space::Import, name)).filter(|(at, _)| may_call(at));
        if !subject.calls.contains(name) && contract.is_some() {
            errors.extend(compiler.import(name, &mut files).err());
        }
    }
    for name in &subject.peer_calls {
        compiler.peer_call(name);
    }
    for (at, item) in contracts.written() {
        let used = files.contains(at.file);
        errors.extend(compiler.item(*at, item, used, subject).err());
    }
    for function in &subject.functions {
        errors.extend(compiler.peer(function).err());
    }
    if !subject.peer_calls.is_empty() || subject.functions.iter().any(|own| own.exported) {
        errors.extend(compiler.roles_for_kin(subject).err());
    }
    errors.extend(compiler.find_paths().err());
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
                None => return Err(Error::NoContract(declared, String::new())),
            },
            Some((_, Item::Forbid(_, reason))) => {
                let (name, reason) = (declared, reason.to_string());
                return Err(Error::Forbidden { name, reason });
            }
            _ => return Err(Error::NoContract(declared, String::new())),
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
            Item::Accept(role, names) if subject.files.contains(&at.file) => {
                self.prototype(at, role)?;
                match names.iter().find(|name| self.btf.function(name).is_none()) {
                    Some(name) => Err(at.error(format!("this kernel has no function {name}"))),
                    None => Ok(()),
                }
            }
            Item::Reads(Occasion::Load, crossing) if subject.reads => {
                self.reads_at_load(at, crossing)
            }
            Item::Survey(section, block) => {
                if !section.map_or(used, |(name, _)| subject.sections.contains(&name)) {
                    return Ok(());
                }
                let this = section.map_or(Ok(0), |(_, of)| self.type_named(at, of))?;
                let procedure = self.hook(at, ("this", this), 0, block, true)?;
                let name = section.map_or("load", |(name, _)| name);
                let survey = Survey {
                    section: section.map(|(name, _)| (name.into(), self.btf.size(this))),
                    procedure: self.intern(name, procedure),
                };
                self.policy.surveys.push(survey);
                Ok(())
            }
            Item::Variable(record, is_pointer, names) => {
                for name in names
                    .iter()
                    .filter(|name| subject.references.contains(name))
                {
                    let procedure = self.variable(at, record, *is_pointer, name)?;
                    let procedure = self.intern(name, procedure);
                    let section = None;
                    self.policy.surveys.push(Survey { section, procedure });
                }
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
}
