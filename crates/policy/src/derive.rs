//! Writes the contract of an import that has none, from its prototype and from what the
//! kernel's code does with each argument. `docs/rules.md` states the rules.

use std::collections::BTreeMap;

use ringfence_kmod::btf::{Btf, Type, TypeId};
use ringfence_kmod::effects::{Effect, Effects, Use};

use crate::compile::is_plain;
use crate::contracts::{Contracts, Space};
use crate::names::{COOKIES, COUNTS, NUMBERS, counts, is_ending, is_plural};
use crate::syntax::Item;
use crate::{Error, Policy, Subject, compile};

/// A derived contract, or why there can be none.
type Derived = Result<String, String>;

/// One for each of a module's imports that has no written contract.
pub struct Derivation<'a>(BTreeMap<&'a str, Derived>);

impl<'a> Derivation<'a> {
    pub fn new(contracts: &Contracts, btf: &Btf, effects: &Effects, subject: &Subject<'a>) -> Self {
        let imports = subject.calls.iter().chain(&subject.references);
        let lacking = imports.filter(|name| !contracts.covers(name) && !name.contains('+'));
        let lacking = lacking.filter(|name| !contracts.denied.contains(*name));
        Self(BTreeMap::from_iter(
            lacking.map(|&name| (name, derive(contracts, btf, effects, name))),
        ))
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        (self.0.iter()).filter_map(|(&name, derived)| derived.is_ok().then_some(name))
    }

    /// Compiles them with the written ones.
    pub fn compile(
        &self,
        written: &Contracts,
        btf: &Btf,
        subject: &Subject,
    ) -> Result<Policy, Vec<Error>> {
        let text = String::from_iter(
            self.0
                .values()
                .filter_map(|derived| derived.as_deref().ok()),
        );
        let contracts = written.and_derived(&text).map_err(|error| vec![error])?;
        let explain = |error| match error {
            Error::NoContract(name, _) => {
                let why = self
                    .0
                    .get(&*name)
                    .and_then(|derived| derived.as_ref().err());
                let why = why.map(|why| format!(", and gets none by rule: {why}"));
                Error::NoContract(name, why.unwrap_or_default())
            }
            other => other,
        };
        compile(&contracts, btf, subject).map_err(|all| all.into_iter().map(explain).collect())
    }
}

struct Deriver<'a> {
    contracts: &'a Contracts<'a>,
    btf: &'a Btf<'a>,
    name: &'a str,
    params: Vec<TypeId>,
    names: Vec<&'a str>,
    /// For each parameter, its register.
    registers: Vec<Option<usize>>,
    effect: Effect,
    before: Vec<String>,
    after: Vec<String>,
}

pub fn derive(contracts: &Contracts, btf: &Btf, effects: &Effects, name: &str) -> Derived {
    if let Some(reason) = contracts.bar_to_rule(name) {
        return Err(reason.into());
    }
    // Its probes would follow whatever the module passes.
    if name.starts_with("__SCT__tp_func_") {
        let feature = "events for the kernel's own tracepoints";
        return Ok(format!(
            "call {name} unavailable \"{feature}\" {{ return; }}\n"
        ));
    }
    let effect = effects
        .of(name)
        .ok_or("its code is not in the kernel's image")?;
    let Type::Function {
        result,
        params,
        variadic,
    } = btf.get(btf.function(name).unwrap_or_default())
    else {
        return Err("its prototype is unknown".into());
    };
    let mut next = usize::from(btf.size(result) > 16);
    let register = |&ty: &TypeId| {
        let (first, words) = (next, btf.size(ty).div_ceil(8) as usize);
        (words <= 2 && first + words <= 6)
            .then(|| next += words)
            .map(|()| first)
    };
    let mut deriver = Deriver {
        registers: params.iter().map(register).collect(),
        names: btf.parameter_names(btf.function(name).unwrap_or_default()),
        before: Vec::new(),
        after: Vec::new(),
        contracts,
        btf,
        name,
        params,
        effect,
    };
    if variadic && (name.contains("scanf") || !deriver.params.iter().any(|&ty| is_text(btf, ty))) {
        return Err("nothing says what its further arguments are".into());
    }
    // The prototype of a function in assembly may leave out its parameters.
    let unnamed = effect.uses[next..].iter().filter(|_| !variadic);
    if unnamed
        .copied()
        .any(|how| how.extent > 0 && !how.is(Use::LOST))
    {
        return Err("it writes through an argument that its prototype lacks".into());
    }
    for index in 0..deriver.params.len() {
        let why = |why| format!("parameter {} {why}", index + 1);
        deriver.parameter(index).map_err(why)?;
    }
    deriver.result(result);
    Ok(deriver.text())
}

fn is_text(btf: &Btf, ty: TypeId) -> bool {
    matches!(btf.get(ty), Type::Pointer(target) if btf.is_const(target) && btf.size(target) == 1)
}

impl<'a> Deriver<'a> {
    fn text(&self) -> String {
        let names = Vec::from_iter((1..=self.params.len()).map(|number| format!("p{number}")));
        let mut lines = self.before.clone();
        if !self.after.is_empty() {
            lines.push(format!("after {{ {} }}", self.after.join(" ")));
        }
        let head = format!("call {} ({})", self.name, names.join(", "));
        match &lines[..] {
            [] => format!("{head};\n"),
            lines => format!("{head} {{\n\t{}\n}}\n", lines.join("\n\t")),
        }
    }

    fn tie(&mut self) {
        self.before.retain(|line| line != "tie();");
        self.before.push("tie();".into());
    }

    fn usage(&self, index: usize) -> Use {
        self.registers[index].map_or(Use::UNKNOWN, |register| self.effect.uses[register])
    }

    fn record(&self, ty: TypeId) -> Option<&'a str> {
        match self.btf.get(ty) {
            Type::Record { name, .. } if !name.is_empty() => Some(name),
            _ => None,
        }
    }

    /// `PREFIX_RECORD`, if there is such a macro.
    fn custom(&self, prefix: &str, record: &str) -> Option<String> {
        let name = format!("{prefix}_{record}");
        self.contracts.find(Space::Definition, &name).map(|_| name)
    }

    fn is_named(&self, index: usize, words: &[&str]) -> bool {
        let last = self
            .names
            .get(index)
            .and_then(|name| name.rsplit('_').next());
        last.is_some_and(|last| words.contains(&last))
    }

    fn parameter(&mut self, index: usize) -> Result<(), &'static str> {
        let (btf, how, p) = (self.btf, self.usage(index), format!("p{}", index + 1));
        if how.is(Use::PRIVILEGED) {
            return Err("chooses a port, or reaches a control register");
        }
        let ty = self.params[index];
        if let Some(custom) = btf.alias(ty).and_then(|alias| self.custom("pass", alias)) {
            self.before.push(format!("{custom}({p});"));
            return Ok(());
        }
        let Type::Pointer(target) = btf.get(ty) else {
            let words = self.registers[index].map(|at| at..at + btf.size(ty) as usize / 8);
            let mut uses = self.effect.uses[words.unwrap_or_default()].iter();
            return match uses.any(|how| how.extent > 0 || how.is(Use::FREED | Use::CALLED)) {
                true => Err("is not a pointer, but is used as one"),
                false => Ok(()),
            };
        };
        match (btf.get(target), self.record(target)) {
            (Type::Function { .. }, _) => {
                // A contract for the type serves every function that takes one.
                let alias = btf.alias(ty).or(btf.alias(target));
                let alias =
                    alias.filter(|alias| self.contracts.find(Space::Entry, alias).is_some());
                let role = alias.map_or(format!("{}.{}", self.name, index + 1), String::from);
                self.before.push(format!("callback({p}, {role});"));
                if how.is(Use::KEPT | Use::LOST) {
                    self.tie();
                }
            }
            _ if how.is(Use::CALLED) => return Err("is called, but has no prototype"),
            (_, Some(record)) => self.object(index, record, target)?,
            (Type::Pointer(element), _) if self.record(element).is_some() => {
                self.pointers(index, target, element)?;
            }
            _ if how.is(Use::FREED) && !is_ending(self.name) => return Err("may be freed"),
            _ if how.is(Use::FREED) => self.before.push(format!("free_allocation({p});")),
            _ => self.memory(index, target)?,
        }
        Ok(())
    }

    /// The parameter that counts the structs, if the names say that there are several.
    fn array_length(&self, index: usize, record: &str) -> Option<usize> {
        let is_integer = |&other: &usize| {
            let ty = self.params.get(other).map(|&ty| self.btf.get(ty));
            matches!(ty, Some(Type::Int { size: 2.., .. }))
        };
        let (name, next) = (self.names.get(index)?, self.names.get(index + 1));
        let named = self.names.iter().position(|other| counts(other, name));
        let next = next.copied().unwrap_or_default();
        let is_bare = NUMBERS.contains(&next);
        let is_number = next.split('_').any(|word| NUMBERS.contains(&word));
        let follows = (is_number && is_plural(name) && record != "list_head")
            || (is_number && self.name.ends_with("_many"))
            || (is_bare && is_plural(self.name));
        named.or(follows.then_some(index + 1)).filter(is_integer)
    }

    fn object(&mut self, index: usize, record: &str, ty: TypeId) -> Result<(), &'static str> {
        let (how, p) = (self.usage(index), format!("p{}", index + 1));
        let followed = Use::KEPT | Use::CALLED_THROUGH | Use::KEPT_THROUGH | Use::WRITTEN_THROUGH;
        let is_read = !how.is_written() && !how.is(followed | Use::FREED);
        let is_data = is_plain(self.btf, ty) && !how.is_written();
        let is_harmless = match self.btf.is_const(ty) {
            true => is_read || is_data,
            false => is_read && is_data && !how.is(Use::LOST),
        };
        if is_harmless {
            return Ok(());
        }
        let may_end = how.is(Use::FREED | Use::LOST) && !self.btf.is_const(ty);
        if let Some(custom) = self.custom("surrender", record).filter(|_| may_end) {
            self.before.push(format!("{custom}({p});"));
            return Ok(());
        }
        let declared = self.contracts.find(Space::Object, record);
        let lends =
            matches!(declared, Some((_, Item::Object(object))) if object.is_given_with_rights());
        if may_end && is_ending(self.name) && lends && how.is(Use::FREED) {
            return Err("may be freed while the module can write it");
        }
        let only_shown = match self.btf.is_const(ty) && !how.is_written() {
            true => "show_kernel",
            false => "pass",
        };
        self.before.push(format!("{only_shown}({p});"));
        if let Some(count) = self.array_length(index, record).map(|count| count + 1) {
            let each = format!("for index in p{count} {{ {only_shown}(&{p}[index]); }}");
            (self.before).push(format!("if is_own_array({p}, p{count}) {{ {each} }}"));
        }
        let is_received = match declared {
            Some((_, Item::Object(object))) => {
                object.flags == ["reached"] && object.lent.is_empty()
            }
            _ => true,
        };
        let may_be_own = declared.is_none() || self.contracts.may_be_own(record);
        if may_be_own && how.is(Use::KEPT | Use::LOST) {
            self.tie();
        }
        if may_be_own && how.is(Use::FREED) {
            self.before.push(format!("may_free({p});"));
        }
        if how.is(Use::FREED) && is_ending(self.name) && is_received {
            self.after.push(format!("let_go({p});"));
        }
        Ok(())
    }

    /// A place for a pointer to a struct, or a list of such pointers.
    fn pointers(
        &mut self,
        index: usize,
        slot: TypeId,
        element: TypeId,
    ) -> Result<(), &'static str> {
        let (how, p) = (self.usage(index), format!("p{}", index + 1));
        let record = self.record(element).unwrap_or_default();
        if let Some(custom) = self.custom("each", record) {
            self.before.push(format!("{custom}({p});"));
            return Ok(());
        }
        let declared = self.contracts.find(Space::Object, record).is_some();
        if how.is(Use::WRITTEN_THROUGH) && !how.is_written() && declared {
            return Err("leads to objects that cannot be counted");
        }
        self.memory(index, slot)?;
        if how.is_written() && !self.btf.is_const(slot) {
            // What the module put there itself proves nothing.
            self.before.push(format!("let old{index} = 0;"));
            self.before.push(format!("if {p} {{ old{index} = *{p}; }}"));
            self.after
                .push(format!("if {p} && *{p} != old{index} {{ receive(*{p}); }}"));
        }
        Ok(())
    }

    /// The parameter that says how many elements there are.
    fn counter(&self, index: usize, is_bytes: bool) -> Option<usize> {
        let how = self.usage(index);
        let by_code = how.counter.map(|counter| Some(counter.argument.into()));
        let by_code = by_code.and_then(|found| self.registers.iter().position(|&at| at == found));
        let is_count = |&other: &usize| {
            let ty = self.params.get(other).map(|&ty| self.btf.get(ty));
            matches!(
                ty,
                Some(Type::Int {
                    size: 2 | 4 | 8,
                    ..
                })
            )
        };
        let is_run = how.is(Use::INDEXED) || (is_bytes && how.is(Use::LOST | Use::KEPT));
        let by_place = Some(index + 1).filter(|&next| is_run && self.is_named(next, &COUNTS));
        by_code.filter(is_count).or(by_place.filter(is_count))
    }

    fn memory(&mut self, index: usize, target: TypeId) -> Result<(), &'static str> {
        let (btf, how, p) = (self.btf, self.usage(index), format!("p{}", index + 1));
        let is_callback = |&ty: &TypeId| match btf.get(ty) {
            Type::Pointer(to) => {
                matches!(btf.get(to), Type::Function { .. })
                    || (btf.is_const(to) && self.record(to).is_some())
            }
            _ => false,
        };
        let is_counted = self.is_named(index + 1, &COUNTS);
        let is_cookie = btf.size(target) == 0
            && (self.is_named(index, &COOKIES) || self.params.iter().any(is_callback))
            && !is_counted;
        // Pointers into a text are subtracted from each other, which looks like an index.
        if btf.is_const(target) && how.extent == 0 && how.counter.is_none() {
            return Ok(());
        }
        let may_be_written = how.is(Use::KEPT | Use::LOST) && !btf.is_const(target) && !is_cookie;
        if !how.is_written() && !may_be_written {
            return Ok(());
        }
        let unit = btf.size(target).max(1);
        let least = unit.max(how.extent.into());
        let check = if how.is_written() { "fill" } else { "may_fill" };
        if how.is(Use::BELOW) {
            return Err("is written below its address");
        }
        let Some(count) = self.counter(index, unit == 1).map(|count| count + 1) else {
            if how.is(Use::INDEXED) || how.counter.is_some() {
                return Err("is written, and nothing says how far");
            }
            self.before.push(format!("{check}({p}, 1, {least});"));
            return Ok(());
        };
        let (unit, start) = (how.counter).map_or((unit, 0), |by| (by.unit.into(), by.start));
        if start > 0 {
            (self.before).push(format!(
                "if is_kernel({p}) {{ {check}({p} + {start}, p{count}, {unit}); }}"
            ));
        } else {
            self.before.push(format!("{check}({p}, p{count}, {unit});"));
        }
        // The first element is written in a loop's first round, which a count of zero skips.
        let fixed = how.extent.max(start);
        if u64::from(fixed) > unit || start > 0 {
            self.before.push(format!("{check}({p}, 1, {fixed});"));
        }
        Ok(())
    }

    fn result(&mut self, ty: TypeId) {
        let Type::Pointer(target) = self.btf.get(ty) else {
            return;
        };
        match self.record(target) {
            Some(_) if !self.effect.allocates || !is_plain(self.btf, target) => {
                self.after.push("receive(result);".into());
            }
            _ if self.effect.allocates => self.after.push("receive_memory(result);".into()),
            _ => {}
        }
    }
}
