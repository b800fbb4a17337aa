//! A set of contract files, indexed by what they declare.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::syntax::{self, Crossing, Item, Occasion};
use crate::{Error, Position};

const BUILT_IN: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/contracts.rs"));

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    Object,
    /// Contracts and prohibitions alike.
    Import,
    Entry,
    Export,
    Accept,
    Fallible,
    Reads(Occasion),
    /// Macros and constants.
    Definition,
}

/// The name of the file that holds derived contracts.
pub const DERIVED: &str = "(by rule)";

pub struct Contracts<'a> {
    items: Vec<(Position<'a>, Item<'a>)>,
    index: FxHashMap<(Space, &'a str), usize>,
    pub(crate) denied: FxHashSet<&'a str>,
    /// Whether gates ask the runtime if an allocation is to fail.
    pub fail_allocations: bool,
    /// Contracts that these add to.
    base: Option<&'a Contracts<'a>>,
}

impl<'a> Contracts<'a> {
    /// The contracts that come with the tool.
    pub fn built_in() -> Result<Self, Error> {
        Self::parse(BUILT_IN)
    }

    /// The same, and these files too.
    pub fn built_in_and(more: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Self, Error> {
        Self::parse(&Vec::from_iter(BUILT_IN.iter().copied().chain(more)))
    }

    /// Reads files, given by name and text. No two may declare the same thing.
    pub fn parse(files: &[(&'a str, &'a str)]) -> Result<Self, Error> {
        let mut items = Vec::new();
        for (name, text) in files {
            items.extend(syntax::parse(name, text)?);
        }
        let mut index = FxHashMap::default();
        for (number, (at, item)) in items.iter().enumerate() {
            let (space, names) = match item {
                Item::Object(object) => (Space::Object, std::slice::from_ref(&object.name)),
                Item::Call(Crossing { names, .. }) | Item::Forbid(names, _) => {
                    (Space::Import, &names[..])
                }
                Item::Entry(crossing) => (Space::Entry, &crossing.names[..]),
                Item::Export(crossing) => (Space::Export, &crossing.names[..]),
                Item::Reads(occasion, crossing) => (Space::Reads(*occasion), &crossing.names[..]),
                Item::Fallible(names, ..) => (Space::Fallible, &names[..]),
                Item::Accept(role, _) => (Space::Accept, std::slice::from_ref(role)),
                Item::Macro(name, ..) | Item::Constant(name, _) => {
                    (Space::Definition, std::slice::from_ref(name))
                }
                Item::Table(_) | Item::Survey(..) | Item::Variable(..) | Item::Unruled(..) => {
                    continue;
                }
            };
            for &name in names {
                if let Some(first) = index.insert((space, name), number) {
                    let Position { file, line } = items[first].0;
                    return Err(at.error(format!("{name} is already declared at {file}:{line}")));
                }
            }
        }
        Ok(Contracts {
            items,
            index,
            denied: FxHashSet::default(),
            fail_allocations: false,
            base: None,
        })
    }

    pub(crate) fn find(&self, space: Space, name: &str) -> Option<&(Position<'a>, Item<'a>)> {
        let index: &FxHashMap<(Space, &str), usize> = &self.index;
        let own = index.get(&(space, name)).map(|&number| &self.items[number]);
        own.or_else(|| self.base?.find(space, name))
    }

    /// These, and the text of some that `derive` wrote.
    pub fn and_derived(&'a self, text: &'a str) -> Result<Self, Error> {
        Ok(Contracts {
            base: Some(self),
            denied: self.denied.clone(),
            fail_allocations: self.fail_allocations,
            ..Self::parse(&[(DERIVED, text)])?
        })
    }

    /// The declarations that people wrote.
    pub(crate) fn written(&self) -> &[(Position<'a>, Item<'a>)] {
        &self.base.unwrap_or(self).items
    }

    /// Whether there is a contract for an import, or a prohibition.
    pub fn covers(&self, import: &str) -> bool {
        self.find(Space::Import, import).is_some()
    }

    /// Why an import must have a written contract, if it must.
    pub(crate) fn bar_to_rule(&self, import: &str) -> Option<&'a str> {
        let is_barred = |pattern| fast_glob::glob_match(pattern, import);
        self.written().iter().find_map(|(_, item)| match item {
            Item::Unruled(patterns, why) => {
                let mut patterns = patterns.iter().flat_map(|text| text.split_whitespace());
                patterns.any(is_barred).then_some(*why)
            }
            _ => None,
        })
    }

    pub(crate) fn may_be_own(&self, object: &str) -> bool {
        matches!(self.find(Space::Object, object), Some((_, Item::Object(it))) if it.flags.contains(&"own"))
    }

    /// Holds the module to a profile.
    pub fn apply(&mut self, profile: &'a crate::Profile) {
        self.denied.extend(profile.denied());
    }

    /// Whether a call to an import never comes back.
    pub fn never_returns(&self, import: &str) -> bool {
        matches!(self.find(Space::Import, import), Some((_, Item::Call(call))) if call.noreturn)
    }

    /// Every kernel function that has a contract.
    pub fn imports(&self) -> impl Iterator<Item = &'a str> {
        self.placed_imports().map(|(_, name)| name)
    }

    /// The same, each with the place of its contract.
    pub fn placed_imports(&self) -> impl Iterator<Item = (Position<'a>, &'a str)> {
        let calls = self.items.iter().filter_map(|(at, item)| match item {
            Item::Call(call) => Some(call.names.iter().map(|&name| (*at, name))),
            _ => None,
        });
        calls.flatten().filter(|(_, name)| !name.contains('.'))
    }
}
