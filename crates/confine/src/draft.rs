//! Shows the contracts that a module gets by rule, and drafts the rest for a person to finish.

use ringfence_kmod::btf::{Btf, Type, TypeId};
use ringfence_kmod::{Module, Place, Target};
use ringfence_policy::derive;

use crate::{Error, LocalContracts, Options};

const HEADING: &str = "\
# Derived by rule. To make one exact, read the kernel's function, and ask what it writes, what
# it keeps a pointer to, and what it will call later.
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

fn prototype(btf: &Btf, function: TypeId, name: &str) -> Option<(String, usize)> {
    let Type::Function {
        result,
        params,
        variadic,
    } = btf.get(function)
    else {
        return None;
    };
    let numbered = params.iter().zip(1..);
    let mut spelled = Vec::from_iter(numbered.map(|(&ty, n)| format!("{} p{n}", spell(btf, ty))));
    spelled.extend(variadic.then(|| "...".into()));
    let text = format!("# {} {name}({})\n", spell(btf, result), spelled.join(", "));
    Some((text.replace("* ", "*"), params.len()))
}

/// A contract file for the imports that have no written one; empty if there are none.
/// Where no rule gives a contract, calling the draft is a violation until it is finished.
pub fn draft(
    stored: &[u8],
    target: &Target,
    local: &LocalContracts,
    _: Options,
) -> Result<String, Error> {
    let (module, contracts) = (Module::parse(stored)?, local.with_built_in()?);
    let (btf, exports) = (Btf::parse(&target.btf)?, target.exports());
    crate::check_release(&module, target)?;
    let imports = module
        .symbols
        .iter()
        .filter(|s| s.place == Place::Undefined);
    let mut names = Vec::from_iter(imports.map(|symbol| symbol.name.as_str()));
    names.retain(|name| exports.get(name).is_some_and(|e| e.provider == "vmlinux"));
    names.retain(|name| !contracts.covers(name) && *name != "__fentry__");
    names.sort_unstable();
    let mut text = String::new();
    for name in names {
        let Some((head, count)) = btf.function(name).and_then(|f| prototype(&btf, f, name)) else {
            continue;
        };
        let unfinished = |why| {
            let names = Vec::from_iter((1..=count).map(|number| format!("p{number}"))).join(", ");
            let refusal = format!("require 0 \"the contract of {name} is a draft\";");
            format!("# No rule covers it: {why}.\ncall {name} ({names}) {{\n\t{refusal}\n}}\n")
        };
        let derived = derive(&contracts, &btf, &target.effects, name);
        text += &format!("\n{head}{}", derived.unwrap_or_else(unfinished));
    }
    Ok(match text.is_empty() {
        true => text,
        false => format!("{HEADING}{text}"),
    })
}
