//! The rules of `docs/supervisor.md`, for one byte at a time and with no thought of speed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::ops::Range;

pub const WINDOW: usize = 384;
/// Domains are slots: modules, then child domains and groups, then everyone.
pub const MODULES: usize = 4;
pub const EVERYONE: usize = 11;
/// Modules 0 and 1.
const CIRCLE: usize = 12;

const EPERM: i32 = -1;
const ESRCH: i32 = -3;
const EACCES: i32 = -13;
const EBUSY: i32 = -16;
const EINVAL: i32 = -22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    None,
    Read,
    Write,
    Execute,
    Gate,
}

impl Right {
    fn rank(self) -> u8 {
        (self as u8).min(2)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    // What contracts do.
    Assign,
    Free,
    Grant,
    Withdraw,
    GrantCircle,
    Show,
    Hide,
    MakeCode,
    // What modules ask for.
    Protect(Right),
    Allocate,
    Release,
    Subdivide(Right),
    MakeGroup,
    Delete,
    Enrol(usize, bool),
    // What the runtime does.
    Reload,
    Tidy,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub verb: Verb,
    pub actor: usize,
    pub target: usize,
    pub bytes: Range<usize>,
}

#[derive(Clone, Default, PartialEq)]
struct Byte {
    /// By contract.
    writers: BTreeSet<usize>,
    readers: BTreeSet<usize>,
    /// Had a right by contract, and gave it up.
    waived: BTreeSet<usize>,
    /// Owns it, or did until it subdivided, without being a writer.
    keeper: Option<usize>,
    is_code: bool,
    child: Option<usize>,
    /// By the supervisor.
    exported: BTreeMap<usize, Right>,
}

/// Why a call went as it did, and its result.
type Verdict = Result<&'static str, (&'static str, i32)>;

impl Byte {
    fn owner(&self) -> Option<usize> {
        let sole = self.writers.first().filter(|_| self.writers.len() == 1);
        let sole = sole.copied().filter(|&writer| writer != CIRCLE);
        self.child.or(self.keeper).or(sole)
    }

    fn right(&self, who: usize) -> Right {
        match self.exported.get(&who) {
            _ if self.writers.contains(&who) => Right::Write,
            Some(&right) => right,
            None if self.readers.contains(&who) => Right::Read,
            None => Right::None,
        }
    }

    fn set(&mut self, who: usize, right: Right) {
        let owns = self.owner() == Some(who);
        self.exported.remove(&who);
        if right == Right::Write && owns && self.keeper == Some(who) {
            self.writers.insert(who);
            self.keeper = self.keeper.filter(|_| self.writers.len() > 1);
        }
        if right == Right::Write && self.writers.contains(&who) {
            return;
        }
        if self.writers.remove(&who) {
            if owns {
                self.keeper = Some(who);
            } else {
                self.waived.insert(who);
            }
        }
        if right != Right::None {
            self.exported.insert(who, right);
        } else if self.readers.remove(&who) {
            self.waived.insert(who);
        }
    }

    fn end_contract(&mut self, who: usize, writing: bool) {
        let mut had = self.waived.remove(&who);
        if writing {
            had |= self.writers.remove(&who);
            had |= !self.is_code && self.keeper.take_if(|keeper| *keeper == who).is_some();
        } else {
            had |= self.readers.remove(&who);
        }
        if had {
            self.child = None;
            self.exported.clear();
        }
    }

    fn protect(&mut self, actor: usize, target: usize, right: Right) -> Verdict {
        let owns = self.owner() == Some(actor);
        let row = match (owns, actor == target) {
            (true, true) => "an owner sets its own right",
            (true, false) => "an owner sets another's right",
            (false, itself) if right.rank() > self.right(actor).rank() => {
                let rows = ["passing on more than one has", "raising one's own right"];
                return Err((rows[usize::from(itself)], EPERM));
            }
            (false, true) => "a sharer keeps or lowers its right",
            _ if self.owner() == Some(target) => return Err(("setting the owner's right", EPERM)),
            _ if right.rank() < self.right(target).rank() => {
                return Err(("lowering another's right", EPERM));
            }
            _ => "a sharer passes on its right",
        };
        let loses = (self.writers.contains(&target) && right != Right::Write)
            || (self.readers.contains(&target) && right == Right::None);
        if loses && actor != target {
            return Err(("taking what a contract gave", EPERM));
        }
        if self.is_code && right == Right::Write {
            return Err(("making code writable", EACCES));
        }
        self.set(target, right);
        Ok(row)
    }

    fn call(&mut self, verb: Verb, actor: usize, target: usize) -> Verdict {
        let owns = self.owner() == Some(actor);
        match verb {
            _ if !owns && self.right(actor) == Right::None => Err(("no standing", EPERM)),
            Verb::Protect(right) => self.protect(actor, target, right),
            Verb::Allocate if self.owner() == Some(target) => {
                Err(("allocating to the owner", EPERM))
            }
            Verb::Allocate if owns => {
                (self.protect(actor, target, Right::Write)).map(|_| "an owner allocates")
            }
            Verb::Allocate if self.right(actor).rank() < self.right(target).rank() => {
                Err(("an allocation that lowers a right", EPERM))
            }
            Verb::Allocate => {
                (self.protect(actor, target, self.right(actor))).map(|_| "a sharer allocates")
            }
            Verb::Release if !owns => Err(("a sharer frees", EPERM)),
            Verb::Release => {
                self.exported.retain(|&who, _| who == actor);
                Ok("an owner frees")
            }
            _ if !owns => Err(("a sharer subdivides", EPERM)),
            _ if self.is_code => Err(("subdividing code", EACCES)),
            _ if (0..=CIRCLE).any(|who| who != actor && self.right(who) != Right::None) => {
                Err(("subdividing what is shared", EBUSY))
            }
            Verb::Subdivide(right) => {
                self.set(actor, Right::None);
                self.child = Some(target);
                self.set(target, right);
                Ok("an owner subdivides")
            }
            _ => unreachable!(),
        }
    }
}

struct Made {
    parent: usize,
    /// Of a group.
    members: Option<BTreeSet<usize>>,
}

pub struct Model {
    bytes: Vec<Byte>,
    made: BTreeMap<usize, Made>,
    /// The modules to which contracts have given each byte, whatever they did with it since.
    entitled: Vec<BTreeSet<usize>>,
    /// Every kind of outcome that there has been.
    pub seen: BTreeSet<&'static str>,
}

impl Model {
    pub fn new() -> Self {
        Model {
            bytes: vec![Byte::default(); WINDOW],
            made: BTreeMap::new(),
            entitled: vec![BTreeSet::new(); WINDOW],
            seen: BTreeSet::new(),
        }
    }

    pub fn exists(&self, slot: usize) -> bool {
        slot < MODULES || slot == EVERYONE || self.made.contains_key(&slot)
    }

    pub fn is_domain(&self, slot: usize) -> bool {
        slot < MODULES || self.made.get(&slot).is_some_and(|m| m.members.is_none())
    }

    pub fn is_code(&self, bytes: &Range<usize>) -> bool {
        self.bytes[bytes.clone()].iter().any(|byte| byte.is_code)
    }

    /// The domains that own a byte or have a right to it.
    pub fn concerned(&self, at: usize) -> Vec<usize> {
        let byte = &self.bytes[at];
        let cares = |&who: &usize| byte.owner() == Some(who) || byte.right(who) != Right::None;
        let domains = (0..EVERYONE).filter(|&who| self.is_domain(who));
        domains.filter(cares).collect()
    }

    fn descends(&self, slot: usize, ancestor: usize) -> bool {
        let parent = self.made.get(&slot).map(|made| made.parent);
        slot == ancestor || parent.is_some_and(|parent| self.descends(parent, ancestor))
    }

    fn delete(&mut self, slot: usize) {
        let heir = self.made.remove(&slot).unwrap().parent;
        for made in self.made.values_mut() {
            made.parent = if made.parent == slot {
                heir
            } else {
                made.parent
            };
            made.members.as_mut().map(|members| members.remove(&slot));
        }
        for byte in &mut self.bytes {
            byte.exported.remove(&slot);
            if byte.child == Some(slot) {
                byte.exported.clear();
                byte.child = Some(heir).filter(|&heir| heir >= MODULES);
                let rows = ["a module inherits", "a child domain inherits"];
                self.seen.insert(rows[usize::from(heir >= MODULES)]);
            }
        }
    }

    fn reload(&mut self, module: usize) {
        for slot in MODULES..EVERYONE {
            if self.made.contains_key(&slot) && self.descends(slot, module) {
                self.delete(slot);
            }
        }
        for members in self.made.values_mut().flat_map(|made| &mut made.members) {
            members.remove(&module);
        }
        for (byte, entitled) in self.bytes.iter_mut().zip(&mut self.entitled) {
            if byte.is_code && byte.keeper == Some(module) {
                *byte = Byte::default();
            }
            byte.end_contract(module, true);
            byte.end_contract(module, false);
            byte.exported.remove(&module);
            entitled.remove(&module);
        }
    }

    fn by_contract(&mut self, step: &Step) {
        for at in step.bytes.clone() {
            let (byte, entitled) = (&mut self.bytes[at], &mut self.entitled[at]);
            if matches!(step.verb, Verb::Assign | Verb::Free | Verb::MakeCode) {
                (*byte, *entitled) = Default::default();
            }
            let who = match step.verb {
                Verb::GrantCircle => CIRCLE,
                _ => step.actor,
            };
            match step.verb {
                Verb::Assign | Verb::Grant | Verb::GrantCircle => {
                    byte.writers.insert(who);
                    entitled.insert(who);
                }
                Verb::Withdraw => {
                    byte.end_contract(who, true);
                    entitled.remove(&who);
                }
                Verb::Show => drop(byte.readers.insert(who)),
                Verb::Hide => byte.end_contract(who, false),
                Verb::MakeCode => (byte.is_code, byte.keeper) = (true, Some(who)),
                _ => {}
            }
        }
    }

    fn on_memory(&mut self, step: &Step) -> Verdict {
        let mut bytes = self.bytes[step.bytes.clone()].to_vec();
        let mut row = "";
        for byte in &mut bytes {
            row = byte.call(step.verb, step.actor, step.target)?;
        }
        self.bytes[step.bytes.clone()].clone_from_slice(&bytes);
        Ok(row)
    }

    fn judge(&mut self, step: &Step) -> Verdict {
        let Step { actor, target, .. } = *step;
        let made = |members| Made {
            parent: actor,
            members,
        };
        match step.verb {
            Verb::Protect(_) | Verb::Allocate | Verb::Delete | Verb::Enrol(..)
                if !self.exists(target) =>
            {
                return Err(("a domain that has gone", ESRCH));
            }
            Verb::Protect(_) | Verb::Allocate | Verb::Release => return self.on_memory(step),
            Verb::Subdivide(_) => {
                let row = self.on_memory(step)?;
                self.made.insert(target, made(None));
                return Ok(row);
            }
            Verb::MakeGroup => drop(self.made.insert(target, made(Some(BTreeSet::new())))),
            Verb::Delete if self.made.contains_key(&target) && self.descends(target, actor) => {
                self.delete(target)
            }
            Verb::Delete => return Err(("deleting a stranger", EPERM)),
            Verb::Enrol(member, _) if !self.exists(member) => return Err(("", ESRCH)),
            Verb::Enrol(member, joins) => {
                let allowed = self.descends(target, actor) || (member == actor && !joins);
                let is_domain = self.is_domain(member);
                let group = self.made.get_mut(&target).and_then(|m| m.members.as_mut());
                let members = group.filter(|_| is_domain).ok_or(("", EINVAL))?;
                match (allowed, joins) {
                    (false, _) => return Err(("changing another's group", EPERM)),
                    (true, true) => members.insert(member),
                    (true, false) => members.remove(&member),
                };
                return Ok("a group changes");
            }
            Verb::Reload => self.reload(actor),
            Verb::Tidy => {}
            _ => self.by_contract(step),
        }
        Ok("")
    }

    pub fn apply(&mut self, step: &Step) -> i32 {
        let (row, result) = self
            .judge(step)
            .map_or_else(|refusal| refusal, |row| (row, 0));
        self.seen.insert(row);
        for (byte, entitled) in self.bytes.iter().zip(&self.entitled) {
            let written = (0..=CIRCLE).any(|who| byte.right(who) == Right::Write);
            assert!(!written || !entitled.is_empty(), "a right from nowhere");
        }
        result
    }

    /// What a domain may write, read, keep and call; then the granules that are its alone.
    pub fn describe(&self, slot: usize, tagged: bool) -> String {
        let in_group = |(&group, made): (&usize, &Made)| {
            Some(group).filter(|_| made.members.as_ref().is_some_and(|m| m.contains(&slot)))
        };
        let mut selves: Vec<_> = self.made.iter().filter_map(in_group).collect();
        selves.extend([slot, EVERYONE]);
        selves.extend((slot < 2).then_some(CIRCLE));
        let accesses: [fn(&Byte, usize) -> bool; 4] = [
            |byte, who| byte.right(who) == Right::Write,
            |byte, who| byte.right(who) != Right::None,
            |byte, who| byte.writers.contains(&who),
            |byte, who| byte.exported.get(&who) == Some(&Right::Gate),
        ];
        let mut text = format!(" ;{slot}");
        for access in accesses {
            let allows = |byte| selves.iter().any(|&who| access(byte, who));
            let allowed: Vec<_> = self.bytes.iter().map(allows).collect();
            let mut at = 0;
            text += " |";
            for run in allowed.chunk_by(bool::eq) {
                if run[0] {
                    write!(text, " {at}+{}", run.len()).unwrap();
                }
                at += run.len();
            }
        }
        text += " |";
        let alone = Byte {
            writers: [slot].into(),
            ..Byte::default()
        };
        for (index, granule) in self.bytes.chunks(8).enumerate() {
            if tagged && granule.iter().all(|byte| *byte == alone) {
                write!(text, " {}", index * 8).unwrap();
            }
        }
        text
    }
}
