//! Recognises checks and frame tags, which later steps treat as single instructions.

use std::collections::BTreeSet;

use iced_x86::{Code as Op, Mnemonic, Register};

use crate::access::{Access, Address, Permit, Word, mask};
use crate::code::{Code, Registers, Start};
use crate::forms::{
    COMPARE_RUN, DROP, Form, GROUP, LOAD_CODE, OWN, POP_R11, POPF, PUSH_R11, PUSHF, RELOAD_R11,
    compare, form, helper, lea, mark,
};
use crate::image::{Base, Helper};
use crate::sites::Sites;
use crate::{Error, Rule};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// The first instruction of a sequence, and the only way into it.
    Head(usize),
    Inside,
}

/// Tags or clears `size` bytes of stack, `offset` past the stack pointer.
pub struct Mark {
    pub offset: i64,
    pub size: i64,
    pub tagged: bool,
}

/// A check, or the tagging of a frame. Addresses are in terms of the registers
/// before it, and it changes none but `%r11`.
#[derive(Default)]
pub struct Sequence {
    /// Each instruction, slow path included, with the bytes pushed before it runs.
    pub members: Vec<(usize, i32)>,
    /// The instruction after it.
    pub next: usize,
    pub writes: Registers,
    pub permit: Option<Permit>,
    /// Stores that it permits with one value only, for as long as `permit` lasts.
    pub words: Vec<(Access, Word)>,
    pub marks: Vec<Mark>,
}

pub struct Checks {
    pub roles: Vec<Role>,
    pub sequences: Vec<Sequence>,
}

impl Checks {
    /// Takes the exception entries that belong to sequences out of `sites`.
    pub fn find(code: &Code, sites: &mut Sites) -> Result<Checks, Error> {
        let mut function = 0;
        let functions = code.starts.iter().map(|&start| {
            function += usize::from(start != Start::Nothing);
            function
        });
        let mut parser = Parser {
            code,
            sites,
            functions: functions.collect(),
            roles: vec![Role::Plain; code.insns.len()],
            tags: BTreeSet::new(),
            sequence: Sequence::default(),
            pushed: 0,
        };
        let mut sequences = Vec::new();
        for index in 0..code.insns.len() {
            if parser.roles[index] == Role::Plain
                && let Some(form) = form(code, index)
            {
                let fault = |rule| code.fault(rule, index);
                let head = parser.parse(index, form).map_err(fault)?;
                parser.roles[head] = Role::Head(sequences.len());
                sequences.push(std::mem::take(&mut parser.sequence));
            }
        }
        tag_list(code, parser.tags)?;
        let roles = parser.roles;
        Ok(Checks { roles, sequences })
    }
}

/// The offset, width and kind of a tag immediate.
type Tag = (u32, u32, u32);

struct Parser<'a> {
    code: &'a Code<'a>,
    sites: &'a mut Sites,
    /// For each instruction, a number for the symbol that it lies in.
    functions: Vec<usize>,
    roles: Vec<Role>,
    tags: BTreeSet<Tag>,
    /// The sequence being read, and the bytes that its saves take.
    sequence: Sequence,
    pushed: i32,
}

impl Parser<'_> {
    /// Reads the sequence whose form starts at `core`, and returns its head.
    fn parse(&mut self, core: usize, form: Form) -> Result<usize, Rule> {
        let back = core
            + match form {
                Form::Compare(_) => 5,
                Form::Tag(_, stores) => 3 + stores,
                Form::Call(_, length) => length,
            };
        let (mut head, mut next) = (core, back);
        let mut surrounds = |save, restore| {
            let found =
                head > 0 && self.code.bytes(head - 1) == save && self.code.bytes(next) == restore;
            (head, next) = (head - usize::from(found), next + usize::from(found));
            found
        };
        let keeps_r11 = surrounds(PUSH_R11, POP_R11);
        surrounds(PUSHF, POPF);
        self.pushed = 8 * (core - head) as i32;

        let mut pushed = 0;
        for index in head..next {
            self.claim(index, pushed).ok_or(Rule::Check)?;
            pushed -= match &self.code.insns[index] {
                insn if insn.is(Mnemonic::Call) => 0,
                _ if self.code.bytes(index) == DROP => 8,
                insn => insn.raw.stack_pointer_increment(),
            };
        }
        self.sequence.next = next;
        if !keeps_r11 {
            self.sequence.writes = Registers::default().with(Register::R11);
        }

        let outside = |address: Address| address.before_pushing(self.pushed);
        self.sequence.permit = match form {
            Form::Compare(address) => Some(self.comparison(core, outside(address), keeps_r11)?),
            Form::Tag(address, _) => {
                self.tagging(core, back, outside(address))
                    .ok_or(Rule::Tagging)?;
                None
            }
            Form::Call(access, _) => Some(Permit::Only(match access {
                Access::Store(address, size) => Access::Store(outside(address), size),
                Access::PerCpu(address, size) => Access::PerCpu(outside(address), size),
                Access::Bit(address, offset, size) => Access::Bit(outside(address), offset, size),
                Access::Load(address, reach, size) => Access::Load(outside(address), reach, size),
                Access::Rep(_) | Access::Port(..) => access,
            })),
        };
        Ok(head)
    }

    /// No instruction belongs to two sequences, and no sequence to two symbols.
    fn claim(&mut self, index: usize, pushed: i32) -> Option<()> {
        let head = self.sequence.members.first().map_or(index, |head| head.0);
        if *self.roles.get(index)? != Role::Plain || self.functions[index] != self.functions[head] {
            return None;
        }
        self.roles[index] = Role::Inside;
        self.sequence.members.push((index, pushed));
        Some(())
    }

    fn comparison(&mut self, core: usize, start: Address, keeps_r11: bool) -> Result<Permit, Rule> {
        let width = compare(self.code, core + 3, OWN).ok_or(Rule::Check)?;
        let slow = self.jump(core + 4, Mnemonic::Jne).ok_or(Rule::Check)?;
        self.note_tag(core + 3, width, OWN);
        (self.slow_path(core, slow, width, start, keeps_r11)).ok_or(Rule::SlowPath)
    }

    /// The bytes from `start` that the comparisons and the helpers both vouch for.
    fn slow_path(
        &mut self,
        core: usize,
        slow: usize,
        width: u8,
        start: Address,
        keeps_r11: bool,
    ) -> Option<Permit> {
        let (code, back, mut exact) = (self.code, core + 5, slow);
        let has_group = compare(code, slow, GROUP) == Some(width);
        exact += 2 * usize::from(has_group);
        let mut vouched = u64::MAX;
        if code.bytes(exact + 2) == LOAD_CODE {
            vouched = self.one_granule(exact, start, back)?;
            exact += 5;
        }
        if has_group {
            let may_fault = self.sites.fixups.contains_key(&slow);
            if self.jump(slow + 1, Mnemonic::Je)? != back
                || (may_fault && self.take_fixup(slow)? != exact)
            {
                return None;
            }
            self.note_tag(slow, width, GROUP);
        }
        if self.take_fixup(core + 3)? != exact {
            return None;
        }

        // The address may be the last byte of the first granule.
        let reach = (width - 1) * 8 + 1;
        let (mut index, mut checked, mut readable, mut deeper) = (exact, 0, 0, Vec::new());
        while self.jump(index, Mnemonic::Jmp) != Some(back) {
            let reloads = keeps_r11 && code.bytes(index) == RELOAD_R11;
            index += usize::from(reloads);
            let pushes = code.insns.get(index)?.raw.code() == Op::Pushq_imm32;
            index += usize::from(pushes);
            let address = lea(code, index)?.before_pushing(self.pushed + 8 * i32::from(pushes));
            let called = helper(code, index + 1)?;
            let (word, size) = match (called, pushes) {
                ((Helper::Store | Helper::Load, size), false) => (None, size),
                ((Helper::Null, _), false) => (Some(Word::Null), 8),
                ((Helper::Word, number), false) => {
                    (Some(Word::Register(Register::RAX + u32::from(number))), 8)
                }
                ((Helper::Pushed, _), true) if code.bytes(index + 2) == DROP => {
                    deeper.extend(index..index + 3);
                    (Some(Word::Address(code.insns[index - 1].immediate?)), 8)
                }
                _ => return None,
            };
            if address.registers().has(Register::R11) && !reloads {
                return None;
            }
            let bytes = mask(start, reach, address, size)?;
            match word {
                None if called.0 == Helper::Load => readable |= bytes,
                None => checked |= bytes,
                Some(_) if bytes & !vouched != 0 => {}
                Some(word) => self.sequence.words.push((Access::Store(address, 8), word)),
            }
            index += 2 + usize::from(pushes);
        }
        for index in slow..=index {
            let extra = 8 * i32::from(deeper.binary_search(&index).is_ok());
            self.claim(index, self.pushed + extra)?;
        }
        Some(Permit::Bytes(start, checked & vouched, readable & vouched))
    }

    /// The bytes from `start` that `test; jne; movzbl; cmpb; jae` vouches for.
    fn one_granule(&self, first: usize, start: Address, back: usize) -> Option<u64> {
        let (code, base) = (self.code, start.base);
        let (&[0x40 | 0x41, 0xf6, 0xc0..=0xc7, 7], Some((&size @ 1..=8, COMPARE_RUN))) =
            (code.bytes(first), code.bytes(first + 3).split_last())
        else {
            return None;
        };
        let byte = start.past(Address::at(base))?.rem_euclid(8);
        let runs = Address::of(&code.insns[first + 3])?;
        let is_sound = code.insns[first].raw.op0_register().full_register() == base
            && base != Register::R11
            && (runs.symbol, runs.offset) == (Some(Base::Runs), byte)
            && self.jump(first + 1, Mnemonic::Jne)? == first + 5
            && self.jump(first + 4, Mnemonic::Jae)? == back;
        is_sound.then_some((1 << size) - 1)
    }

    fn tagging(&mut self, retry: usize, end: usize, address: Address) -> Option<()> {
        let start = address.past(Address::at(Register::RSP))?;
        let mut stub = None;
        for store in retry + 3..end {
            let mut mark = mark(self.code, store)?;
            if mark.tagged {
                self.note_tag(store, (mark.size / 8) as u8, OWN);
            }
            // What is cleared was tagged, so its shadow is backed and cannot fault.
            if mark.tagged || self.sites.fixups.contains_key(&store) {
                let to = self.take_fixup(store)?;
                if *stub.get_or_insert(to) != to {
                    return None;
                }
            }
            mark.offset += start;
            self.sequence.marks.push(mark);
        }
        let Some(stub) = stub else {
            return Some(());
        };
        self.claim(stub, self.pushed)?;
        self.claim(stub + 1, self.pushed)?;
        let backs = self.code.insns[stub].branches(Mnemonic::Call, Base::FrameFault);
        (backs && self.jump(stub + 1, Mnemonic::Jmp)? == retry).then_some(())
    }

    fn jump(&self, index: usize, mnemonic: Mnemonic) -> Option<usize> {
        let insn = self.code.insns.get(index).filter(|i| i.is(mnemonic))?;
        self.code.index(insn.branch?)
    }

    /// Where a fault resumes, if its handler leaves the registers alone.
    fn take_fixup(&mut self, index: usize) -> Option<usize> {
        let fixup = self.sites.fixups.remove(&index)?;
        (fixup.sets == Registers::default()).then_some(fixup.to)
    }

    fn note_tag(&mut self, index: usize, width: u8, kind: usize) {
        let end = self.code.insns[index].raw.next_ip() as u32;
        let width = u32::from(width);
        self.tags.insert((end - width, width, kind as u32));
    }
}

/// The runtime writes to the code wherever this list says.
fn tag_list(code: &Code, mut unlisted: BTreeSet<Tag>) -> Result<(), Error> {
    for row in code.image.rows(".ringfence.tags", 8, [])? {
        if !unlisted.remove(&(row.field(0, 4), row.field(4, 2), row.field(6, 2))) {
            return Err(row.fault(Rule::TagList));
        }
    }
    match unlisted.first() {
        Some(&(offset, ..)) => Err(code.image.fault(Rule::TagList, offset.into())),
        None => Ok(()),
    }
}
