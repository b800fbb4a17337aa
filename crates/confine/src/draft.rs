//! Drafts the contracts that a module lacks, for a person to finish.

use std::fmt::Write;

use ringfence_kmod::btf::{Btf, Type, TypeId};
use ringfence_policy::{Contracts, Subject, compile};

use crate::{Error, LocalContracts};

const HEADING: &str = "\
# Drafted from prototypes alone. Before using one, read the kernel's function, and ask what it
# writes, what it keeps a pointer to, and what it will call later.
";
/// Damaged BTF can close a chain of pointers into a loop.
const MAX_POINTERS: usize = 8;

/// Near enough to C to recognise.
fn spell(btf: &Btf, mut ty: TypeId) -> String {
    let mut stars = String::new();
    while let (Type::Pointer(target), ..MAX_POINTERS) = (btf.get(ty), stars.len()) {
        stars.push('*');
        ty = target;
    }
    let name = match btf.get(ty) {
        Type::Int { boolean: true, .. } => "bool".into(),
        Type::Int { size, signed, .. } => format!("{}{}", ["u", "s"][signed as usize], 8 * size),
        Type::Record { name, .. } => format!("struct {}", name.escape_debug()),
        Type::Function { .. } => "function".into(),
        _ => "void".into(),
    };
    let constant = if btf.is_const(ty) { "const " } else { "" };
    format!("{constant}{name} {stars}").trim_end().into()
}

/// `call NAME (...)`, which answers for the parameters that `is_named` picks.
fn head(name: &str, count: usize, is_named: impl Fn(usize) -> bool) -> String {
    let last = (0..count).rfind(|&index| is_named(index));
    let names = (0..last.map_or(0, |last| last + 1)).map(|index| match is_named(index) {
        true => format!("p{}", index + 1),
        false => "_".into(),
    });
    match names.collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => format!("call {name}"),
        names => format!("call {name} ({names})"),
    }
}

struct Drafter<'a> {
    local: &'a LocalContracts,
    btf: &'a Btf<'a>,
}

impl Drafter<'_> {
    /// Whether a default rule covers one parameter.
    fn has_rule(&self, name: &str, count: usize, parameter: usize) -> Result<bool, Error> {
        let text = head(name, count, |index| index != parameter) + ";";
        let contracts = Contracts::built_in_and(self.local.files().chain([("draft", &*text)]))?;
        let subject = Subject {
            calls: vec![name],
            ..Subject::default()
        };
        Ok(compile(&contracts, self.btf, &subject).is_ok())
    }

    fn draft(&self, name: &str) -> Result<String, Error> {
        let unfinished = format!("{{\n\trequire 0 \"the contract of {name} is a draft\";\n}}\n");
        let btf = self.btf;
        let Type::Function {
            result,
            params,
            variadic,
        } = btf.get(btf.function(name).unwrap_or_default())
        else {
            return Ok(format!(
                "# Its prototype is unknown.\ncall {name} {unfinished}"
            ));
        };
        let mut spelled: Vec<_> = params.iter().map(|&ty| spell(btf, ty)).collect();
        let mut open = Vec::new();
        for (index, &ty) in params.iter().enumerate() {
            if matches!(btf.get(ty), Type::Pointer(_))
                && !self.has_rule(name, params.len(), index)?
            {
                spelled[index] += &format!("p{}", index + 1);
                open.push(index);
            }
        }
        spelled.extend(variadic.then(|| "...".into()));
        let mut text = format!("# {} {name}({})\n", spell(btf, result), spelled.join(", "));
        if matches!(btf.get(result), Type::Pointer(_)) {
            text +=
                "# The module gets no right to the result, unless an `after` block gives one.\n";
        }
        let head = head(name, params.len(), |index| open.contains(&index));
        let _ = match open.is_empty() {
            true => writeln!(text, "{head};"),
            false => write!(
                text,
                "# No rule covers the named parameters.\n{head} {unfinished}"
            ),
        };
        Ok(text)
    }
}

/// One file for all of them; empty if there are none. Calling an unfinished one is a violation.
pub fn write(names: &[&str], local: &LocalContracts, btf: &Btf) -> Result<String, Error> {
    let is_plain = |name: &&&str| name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
    let drafter = Drafter { local, btf };
    let drafts = names
        .iter()
        .filter(is_plain)
        .map(|name| drafter.draft(name));
    Ok(match drafts.collect::<Result<Vec<_>, _>>()?.join("\n") {
        none if none.is_empty() => none,
        drafts => format!("{HEADING}\n{drafts}"),
    })
}
