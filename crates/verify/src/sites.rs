//! The tables that make the kernel patch code, enter it or resume in it.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{Mnemonic, Register};
use ringfence_kmod::elf::{R_X86_64_64 as ABS64, R_X86_64_PC32 as PC32, R_X86_64_PC64 as PC64};

use crate::code::{Code, Registers, Start, in_text};
use crate::image::{Base, Row};
use crate::{Error, Rule};

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const NOP5: &[u8] = &[0x0f, 0x1f, 0x44, 0x00, 0x00];
const JMP32: u8 = 0xe9;

/// The kernel stops at an alternative for a feature past its last.
const CPU_FEATURES: u32 = 24 * 32;
const ALTERNATIVE_NOT: u32 = 1;
const BUG_WARNING: u32 = 1;
/// A warning's taint is a bit number that the kernel uses unchecked.
const TAINTS: u32 = 19;

/// Where an instruction that faults resumes.
#[derive(Clone, Copy)]
pub struct Fixup {
    pub to: usize,
    pub sets: Registers,
}

#[derive(Default)]
pub struct Sites {
    pub entries: BTreeSet<usize>,
    /// Instructions that may become a `nop`, or a jump to any of these.
    pub patches: BTreeMap<usize, Vec<usize>>,
    pub fixups: BTreeMap<usize, Fixup>,
}

impl Sites {
    pub fn read(code: &Code) -> Result<Sites, Error> {
        let mut sites = Sites::default();
        sites.read_entries(code)?;
        sites.read_alternatives(code)?;
        sites.read_jump_labels(code)?;
        sites.read_exceptions(code)?;
        fentries(code)?;
        returns(code)?;
        warnings(code)?;
        origins(code)?;
        Ok(sites)
    }

    fn read_entries(&mut self, code: &Code) -> Result<(), Error> {
        for row in code.image.rows(".ringfence.entries", 8, [(0, ABS64)])? {
            let entry = insn(code, &row, 0)?;
            if code.starts[entry] != Start::Function {
                return Err(code.fault(Rule::NotAFunction, entry));
            }
            if code.image.dialect.ibt && code.bytes(entry) != ENDBR64 {
                return Err(code.fault(Rule::Endbr, entry));
            }
            self.entries.insert(entry);
        }
        for row in code.image.rows(".ibt_endbr_seal", 4, [(0, PC32)])? {
            let site = insn(code, &row, 0)?;
            if self.entries.contains(&site) {
                return Err(code.fault(Rule::Endbr, site));
            }
            if code.bytes(site) != ENDBR64 {
                return Err(code.fault(Rule::Seal, site));
            }
        }
        Ok(())
    }

    fn read_alternatives(&mut self, code: &Code) -> Result<(), Error> {
        let image = code.image;
        let jumps = image.rows(".altinstr_replacement", 5, [(1, PC32)])?;
        let has_flags = image.dialect.alternative_flags;
        let size = if has_flags { 14 } else { 12 };
        for row in image.rows(".altinstructions", size, [(0, PC32), (4, PC32)])? {
            let site = insn(code, &row, 0)?;
            let replacement = row.targets[1];
            let jump = (image.data_at(replacement))
                .filter(|(section, _)| section.name == ".altinstr_replacement")
                .filter(|_| replacement.offset % 5 == 0)
                .and_then(|_| jumps.get(replacement.offset as usize / 5))
                .filter(|jump| jump.bytes[0] == JMP32);
            let (feature, flags) = match has_flags {
                true => (row.field(8, 2), row.field(10, 2)),
                false => (row.field(8, 2) & 0x7fff, row.field(8, 2) >> 15),
            };
            let is_plain = code.bytes(site) == NOP5
                && feature < CPU_FEATURES
                && flags & !ALTERNATIVE_NOT == 0
                && row.bytes[size - 2..] == [5, 5];
            let (true, Some(jump)) = (is_plain, jump) else {
                return Err(code.fault(Rule::Alternative, site));
            };
            let to = (code.index(jump.targets[0].plus(4)))
                .ok_or_else(|| jump.fault(Rule::IntoInstruction))?;
            self.patches.entry(site).or_default().push(to);
        }
        Ok(())
    }

    fn read_jump_labels(&mut self, code: &Code) -> Result<(), Error> {
        let fields = [(0, PC32), (4, PC32), (8, PC64)];
        for row in code.image.rows("__jump_table", 16, fields)? {
            let (site, to) = (insn(code, &row, 0)?, insn(code, &row, 1)?);
            let is_jump =
                code.bytes(site)[0] == JMP32 && code.insns[site].branch == Some(row.targets[1]);
            let key = row.targets[2];
            let has_key = matches!(key.base, Base::Import(_)) || code.image.data_at(key).is_some();
            let is_shared = self.patches.insert(site, vec![to]).is_some();
            if !(is_jump || code.bytes(site) == NOP5) || !has_key || is_shared {
                return Err(code.fault(Rule::JumpLabel, site));
            }
        }
        Ok(())
    }

    fn read_exceptions(&mut self, code: &Code) -> Result<(), Error> {
        for row in code.image.rows("__ex_table", 12, [(0, PC32), (4, PC32)])? {
            let (site, to) = (insn(code, &row, 0)?, insn(code, &row, 1)?);
            match set_by_handler(row.field(8, 2)) {
                Some(sets) if !self.fixups.contains_key(&site) => {
                    self.fixups.insert(site, Fixup { to, sets });
                }
                _ => return Err(code.fault(Rule::Exception, site)),
            }
        }
        Ok(())
    }
}

/// The registers that an exception handler sets, beyond those that the faulting
/// instruction would have. Bits 0 to 7 are its type, 8 to 11 a register, and the
/// rest flags that clear more registers.
fn set_by_handler(handler: u32) -> Option<Registers> {
    const JUMP: u32 = 1;
    const TRAP_NUMBER: u32 = 2;
    const USER_ACCESS: u32 = 3;
    const CONSTANT: u32 = 17;
    const BYTES_LEFT: u32 = 19;
    const ZERO_PADDED_LOAD: u32 = 20;
    let none = Registers::default();
    let sets = match (handler & 0xff, handler >> 8) {
        (JUMP | USER_ACCESS | ZERO_PADDED_LOAD, 0) => none,
        (TRAP_NUMBER, 0) => none.with(Register::RAX),
        (CONSTANT, register @ 0..16) => Registers(1 << register),
        (BYTES_LEFT, 0..16) => none.with(Register::RCX),
        _ => return None,
    };
    (!sets.has(Register::RSP)).then_some(sets)
}

fn fentries(code: &Code) -> Result<(), Error> {
    let rows = code.image.rows("__mcount_loc", 8, [(0, ABS64)])?;
    let is_call = |index: usize| code.insns[index].branches(Mnemonic::Call, Base::Fentry);
    lists_exactly(code, &rows, Rule::Fentry, is_call, |_, site| {
        let follows_endbr = site > 0 && code.bytes(site - 1) == ENDBR64;
        let is_first = code.starts[site] == Start::Function
            || (follows_endbr && code.starts[site - 1] == Start::Function);
        is_first && code.bytes(site).len() == 5
    })
}

fn returns(code: &Code) -> Result<(), Error> {
    // Every indirect branch goes through `__rf_icall`, which leaves none to patch.
    if let Some(row) = code.image.rows(".retpoline_sites", 4, [(0, PC32)])?.first() {
        return Err(row.fault(Rule::RetpolineSite));
    }
    let rows = code.image.rows(".return_sites", 4, [(0, PC32)])?;
    let is_return = |index: usize| code.insns[index].branches(Mnemonic::Jmp, Base::ReturnThunk);
    lists_exactly(code, &rows, Rule::ReturnSite, is_return, |_, site| {
        code.bytes(site)[0] == JMP32
    })
}

/// Any other `ud2` would be an oops that no gate unwinds.
fn warnings(code: &Code) -> Result<(), Error> {
    let rows = code.image.rows("__bug_table", 12, [(0, PC32), (4, PC32)])?;
    let is_ud2 = |index: usize| code.insns[index].is(Mnemonic::Ud2);
    lists_exactly(code, &rows, Rule::Bug, is_ud2, |row, site| {
        let file = code.image.data_at(row.targets[1]);
        code.bytes(site).len() == 2
            && row.field(10, 1) & BUG_WARNING != 0
            && row.field(11, 1) < TAINTS
            && file.is_some_and(|(section, _)| section.name.starts_with(".rodata"))
    })
}

/// The rows name each instruction that `is_site`, once, and nothing else.
fn lists_exactly<const N: usize>(
    code: &Code,
    rows: &[Row<N>],
    rule: Rule,
    is_site: impl Fn(usize) -> bool,
    is_sound: impl Fn(&Row<N>, usize) -> bool,
) -> Result<(), Error> {
    let mut unlisted: Vec<_> = (0..code.insns.len()).map(is_site).collect();
    for row in rows {
        let site = insn(code, row, 0)?;
        if !std::mem::take(&mut unlisted[site]) || !is_sound(row, site) {
            return Err(code.fault(rule, site));
        }
    }
    match unlisted.iter().position(|&unlisted| unlisted) {
        Some(site) => Err(code.fault(rule, site)),
        None => Ok(()),
    }
}

fn insn<const N: usize>(code: &Code, row: &Row<N>, field: usize) -> Result<usize, Error> {
    (code.index(row.targets[field])).ok_or_else(|| row.fault(Rule::IntoInstruction))
}

/// The runtime searches this table by halves.
fn origins(code: &Code) -> Result<(), Error> {
    let mut last = 0;
    for row in code.image.rows(".ringfence.origins", 8, [])? {
        let offset = row.field(0, 4);
        let next = code.index(in_text(offset.into())).filter(|_| offset > last);
        if !next.is_some_and(|next| code.insns[next - 1].is(Mnemonic::Call)) {
            return Err(row.fault(Rule::Origins));
        }
        last = offset;
    }
    Ok(())
}
