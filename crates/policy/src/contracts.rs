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

pub struct Contracts<'a> {
    pub(crate) items: Vec<(Position<'a>, Item<'a>)>,
    index: FxHashMap<(Space, &'a str), usize>,
    pub(crate) denied: FxHashSet<&'a str>,
    /// Whether gates ask the runtime if an allocation is to fail.
    pub fail_allocations: bool,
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
                Item::Table(_) | Item::Survey(..) => continue,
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
        })
    }

    pub(crate) fn find(&self, space: Space, name: &str) -> Option<&(Position<'a>, Item<'a>)> {
        let index: &FxHashMap<(Space, &str), usize> = &self.index;
        index.get(&(space, name)).map(|&number| &self.items[number])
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
