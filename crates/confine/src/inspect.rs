//! What a module imports, exposes and executes, and whether it can be confined.

use std::fmt;

use ringfence_kmod::{Module, Place, Target, btf::Btf};
use serde::Serialize;

use crate::{Census, Error, LocalContracts, Options};

#[derive(Debug, Serialize)]
pub struct Inspection {
    pub name: String,
    pub depends: Vec<String>,
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    /// The functions that other code can reach. Empty if the code cannot be rewritten.
    pub entries: Vec<String>,
    pub census: Option<Census>,
    /// Features that are switched off while it is confined.
    pub unavailable: Vec<String>,
    /// The imports whose contracts were derived by rule.
    pub derived: Vec<String>,
    /// The functions that it calls in other modules, which must be confined too.
    pub needs: Vec<String>,
    /// The imports that its profile denies.
    pub denied: Vec<String>,
    /// Why `confine` would refuse the module; empty if it would not.
    pub refusals: Vec<String>,
}

fn sorted<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut names: Vec<_> = names.filter(|n| !n.is_empty()).map(String::from).collect();
    names.sort();
    names
}

/// Fails only for a file that is not a module.
pub fn inspect(
    stored: &[u8],
    target: &Target,
    local: &LocalContracts,
    options: Options,
) -> Result<Inspection, Error> {
    let module = Module::parse(stored)?;
    let contracts = local.for_module(&module, target)?;
    let symbols = || module.symbols.iter();
    let undefined = symbols().filter(|symbol| symbol.place == Place::Undefined);
    let mut found = Inspection {
        name: module.info("name").unwrap_or_default().into(),
        depends: sorted(module.info("depends").unwrap_or_default().split(',')),
        imports: sorted(undefined.map(|symbol| symbol.name.as_str())),
        exports: sorted(symbols().filter_map(|symbol| symbol.name.strip_prefix("__ksymtab_"))),
        entries: Vec::new(),
        census: None,
        unavailable: Vec::new(),
        derived: Vec::new(),
        needs: Vec::new(),
        denied: Vec::new(),
        refusals: Vec::new(),
    };
    let btf = Btf::parse(&target.btf)?;
    let confined =
        crate::rewrite(&module, target, &btf, &contracts, options).and_then(|rewritten| {
            found.census = Some(rewritten.census.clone());
            found.entries = sorted(ringfence_gates::entry_names(&rewritten.module)?.into_iter());
            crate::link(rewritten, target, btf, &contracts)
        });
    match confined {
        Ok(confined) => {
            (found.unavailable, found.needs) = (confined.unavailable, confined.needs);
            found.denied = sorted(confined.denied.iter().map(String::as_str));
            found.derived = confined.derived;
        }
        Err(Error::Link(ringfence_gates::Error::Policy(reasons))) => {
            found.refusals = reasons.iter().map(ToString::to_string).collect();
        }
        Err(error) => found.refusals.push(error.to_string()),
    }
    Ok(found)
}

fn write_names(out: &mut fmt::Formatter, title: &str, names: &[String]) -> fmt::Result {
    const WIDTH: usize = 96;
    if names.is_empty() {
        return Ok(());
    }
    write!(out, "{title} ({}):", names.len())?;
    let mut column = WIDTH;
    for name in names {
        if column + name.len() >= WIDTH {
            write!(out, "\n ")?;
            column = 1;
        }
        write!(out, " {}", name.escape_debug())?;
        column += name.len() + 1;
    }
    writeln!(out)
}

impl fmt::Display for Inspection {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "module {}", self.name.escape_debug())?;
        write_names(out, "depends on", &self.depends)?;
        write_names(out, "imports", &self.imports)?;
        write_names(out, "exports", &self.exports)?;
        write_names(out, "entries", &self.entries)?;
        if let Some(census) = &self.census {
            let stores = &census.stores;
            writeln!(out, "executes:")?;
            for (count, what) in [
                (census.functions, "functions"),
                (census.instructions, "instructions"),
                (stores.guarded(), "stores that are checked"),
                (
                    stores.frame + stores.preempt_count,
                    "stores that are provably safe",
                ),
                (census.loads.guarded(), "loads that are checked"),
                (census.import_calls, "calls to imports"),
                (census.indirect_calls, "indirect calls"),
                (census.jump_tables, "jump tables"),
                (census.port_io, "port accesses"),
                (census.patch_sites.jump_labels, "jump labels"),
                (census.patch_sites.alternatives, "alternatives"),
            ] {
                writeln!(out, "{count:>8} {what}")?;
            }
        }
        for feature in &self.unavailable {
            writeln!(out, "not available while confined: {feature}")?;
        }
        write_names(out, "denied by its profile", &self.denied)?;
        write_names(out, "contracts derived by rule", &self.derived)?;
        write_names(out, "needs from confined modules", &self.needs)?;
        if self.refusals.is_empty() && !self.needs.is_empty() {
            return writeln!(
                out,
                "It can be confined, and loads if the modules it depends on are too."
            );
        }
        if self.refusals.is_empty() {
            return writeln!(out, "It can be confined.");
        }
        writeln!(out, "It cannot be confined:")?;
        let mut refusals = self.refusals.iter();
        refusals.try_for_each(|reason| writeln!(out, "  {reason}"))
    }
}
