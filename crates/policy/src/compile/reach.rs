//! Finds the chains of fields that lead from an object that a module has to one that it passes.

use std::collections::{BTreeMap, VecDeque};

use ringfence_kmod::btf::{Type, TypeId};
use rustc_hash::FxHashMap;

use super::Compiler;
use crate::Error;
use crate::contracts::Space;
use crate::ir::{MAX_HOPS, Op, Operand, Path};
use crate::syntax::Item;

/// For one root and one type, and for one class in all. The shortest are kept.
const MAX_WAYS: usize = 6;
const MAX_PATHS: usize = 96;
/// These lead to an object's neighbours, which are not the module's.
const LINKS: [&str; 6] = [
    "list_head",
    "hlist_node",
    "hlist_bl_node",
    "llist_node",
    "rb_node",
    "callback_head",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Root<'a> {
    Class(usize),
    /// A struct that an entry is passed, and that has no class so far.
    Parameter(&'a str),
    Current,
}

/// The operand that stands for the class of a parameter, until it is known to be of use.
pub fn undecided(name: &str) -> Operand {
    Operand::Symbol(name.into())
}

impl<'a> Compiler<'a> {
    /// Each struct that can be found from one of type `root`, with the way to it.
    fn explore(&mut self, root: TypeId, mut found: impl FnMut(&'a str, &[u64], u64)) {
        let mut visits = FxHashMap::<&str, usize>::default();
        let mut pending = VecDeque::from([(root, Vec::new())]);
        while let Some((ty, hops)) = pending.pop_front() {
            for field in self.fields(ty).iter().filter(|field| !field.is_ambiguous) {
                let offset = field.member.bit_offset / 8;
                let (target, is_pointer) = match self.btf.get(field.member.ty) {
                    Type::Pointer(target) => (target, true),
                    _ => (field.member.ty, false),
                };
                let Type::Record { name, .. } = self.btf.get(target) else {
                    continue;
                };
                if !is_pointer {
                    found(name, &hops, offset);
                } else if hops.len() < MAX_HOPS && !LINKS.contains(&name) {
                    let visits = visits.entry(name).or_default();
                    *visits += 1;
                    if *visits <= MAX_WAYS {
                        let further = [&hops[..], &[offset]].concat();
                        found(name, &further, 0);
                        pending.extend((*visits <= 2).then_some((target, further)));
                    }
                }
            }
        }
    }

    /// The objects that declarations name as `part` of others.
    fn add_parts(&mut self) -> Result<(), Error> {
        for root in 0..self.policy.classes.len() {
            let name = &self.policy.classes[root].name;
            let Some((at, Item::Object(object))) = self.contracts.find(Space::Object, name) else {
                continue;
            };
            for &(path, optional) in &object.parts {
                let member = match self.member(*at, self.class_types[root], path) {
                    Err(_) if optional => continue,
                    member => member?,
                };
                let name = self.record_name(member.ty).unwrap_or_default();
                let mut classes = self.policy.classes.iter_mut();
                if let Some(part) = classes.find(|class| class.name == name) {
                    part.paths.push(Path {
                        root: Some(root),
                        hops: Vec::new(),
                        is_part: true,
                        offset: member.bit_offset / 8,
                    });
                }
            }
        }
        Ok(())
    }

    fn roots(&self) -> BTreeMap<Root<'a>, TypeId> {
        let classes = self.class_types.iter().enumerate();
        let mut roots = BTreeMap::from_iter(classes.map(|(class, &ty)| (Root::Class(class), ty)));
        if self.is_by_rule {
            let is_new = |name: &&&str| self.policy.classes.iter().all(|c| c.name != **name);
            let typed = |root, name| Some((root, self.btf.find(name)?));
            let parameters = self.parameters.iter().filter(is_new);
            roots.extend(parameters.filter_map(|&name| typed(Root::Parameter(name), name)));
            roots.extend(typed(Root::Current, "task_struct"));
        }
        roots
    }

    /// Gives each wanted class its paths, once all contracts have been compiled.
    pub(super) fn find_paths(&mut self) -> Result<(), Error> {
        let named = |&class: &usize| (self.policy.classes[class].name.clone(), class);
        let wanted: FxHashMap<String, usize> = self.wanted.iter().map(named).collect();
        let mut ways = Vec::new();
        for (root, ty) in self.roots().into_iter().filter(|_| !wanted.is_empty()) {
            self.explore(ty, |name, hops, offset| {
                let way = |&class| (class, hops.len(), root, hops.to_vec(), offset);
                ways.extend(wanted.get(name).map(way));
            });
        }
        ways.sort();
        self.add_parts()?;
        for ways in ways.chunk_by(|one, other| one.0 == other.0) {
            for (class, _, root, hops, offset) in ways.iter().take(MAX_PATHS).cloned() {
                let root = match root {
                    Root::Class(root) => Some(root),
                    Root::Parameter(name) => Some(self.class_by_rule(name)?),
                    Root::Current => None,
                };
                let path = Path {
                    root,
                    hops,
                    offset,
                    is_part: false,
                };
                self.policy.classes[class].paths.push(path);
            }
        }
        self.decide_parameters();
        Ok(())
    }

    /// An entry notes a parameter only if the module could pass it on, or something behind it.
    fn decide_parameters(&mut self) {
        let classes = &self.policy.classes;
        let class_of = |name: &str| classes.iter().position(|class| class.name == name);
        for (_, procedure) in &mut self.policy.procedures {
            procedure.before.retain_mut(|op| match op {
                Op::Call(_, function, operands) if function == "rf_present" => {
                    let Operand::Symbol(name) = &operands[0] else {
                        return true;
                    };
                    let class = class_of(name).filter(|_| self.is_by_rule);
                    class
                        .inspect(|&c| operands[0] = Operand::Class(c))
                        .is_some()
                }
                _ => true,
            });
        }
    }
}
