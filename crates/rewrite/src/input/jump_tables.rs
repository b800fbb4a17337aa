//! Recognises the ways in which compilers jump through a table, and reads the table.
//!
//! A wrong guess here cannot make a hole. The checked code has only direct jumps,
//! and an index or an address that is not among them reaches a trap.

use iced_x86::{Code, Instruction, Mnemonic, Register};
use ringfence_kmod::{Module, elf};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Address, Role};

/// How far apart the instructions of one dispatch may be.
const WINDOW: usize = 8;

/// An instruction, and the place in the module that its memory operand names.
pub(super) type Step<'a> = (&'a Instruction, Option<Address>);

#[derive(Clone, Copy)]
pub(super) struct Dispatch {
    pub table: Address,
    pub register: Register,
    /// Whether the register holds an index; if not, it holds the address to jump to.
    pub is_index: bool,
    /// How many entries the check before the jump lets through; 0 if there is no check.
    bound: usize,
}

/// One entry of a table.
pub(super) struct Slot {
    /// Its index among the relocations of the table's section.
    pub reloc: usize,
    /// From the table's start.
    pub offset: i64,
    /// Whether it holds a distance from the table's start, and not an address.
    pub is_relative: bool,
    pub target: Address,
}

impl Dispatch {
    /// `steps` runs backwards from the instruction, which jumps through `register` or else memory.
    pub fn find<'a>(
        register: Option<Register>,
        steps: impl Iterator<Item = Step<'a>> + Clone,
    ) -> Option<Dispatch> {
        let indexed = |(insn, table): Step| {
            table.filter(|_| (insn.memory_base(), insn.memory_index_scale()) == (Register::None, 8))
        };
        let first = steps.clone().next()?;
        let (table, register, is_index) = match register {
            None => (indexed(first)?, first.0.memory_index(), true),
            Some(register) => {
                let mut near = steps.clone().skip(1).take(WINDOW);
                let last = near.find(|step| step.0.op0_register() == register)?;
                let table = match last.0.code() {
                    Code::Mov_r64_rm64 => indexed(last)?,
                    Code::Add_r64_rm64 | Code::Add_rm64_r64 => {
                        let (load, _) = near.find(|step| step.0.code() == Code::Movsxd_r64_rm32)?;
                        let sets_base = |step: &Step| {
                            step.0.code() == Code::Lea_r64_m
                                && step.0.op0_register() == load.memory_base()
                        };
                        (steps.clone().filter(sets_base)).find_map(|step| step.1)?
                    }
                    _ => return None,
                };
                (table, register, false)
            }
        };
        let near = steps.take(WINDOW).map(|step| step.0);
        let mut checks = near.skip_while(|insn| insn.mnemonic() != Mnemonic::Ja);
        let compare = checks.find(|insn| insn.mnemonic() == Mnemonic::Cmp);
        let highest = compare.and_then(|insn| insn.try_immediate(1).ok());
        Some(Dispatch {
            table,
            register,
            is_index,
            bound: highest.map_or(0, |highest| (highest as usize).saturating_add(1)),
        })
    }
}

pub(super) struct Tables<'a> {
    module: &'a Module,
    /// The relocation at each place in read-only data that refers to code.
    slots: FxHashMap<Address, usize>,
    /// Places in that data which something refers to.
    named: FxHashSet<Address>,
    starts: FxHashSet<Address>,
}

impl<'a> Tables<'a> {
    pub fn new(module: &'a Module, roles: &[Role], dispatches: &[Dispatch]) -> Self {
        let mut tables = Tables {
            module,
            slots: FxHashMap::default(),
            named: FxHashSet::default(),
            starts: dispatches.iter().map(|dispatch| dispatch.table).collect(),
        };
        let is_constant = |section: usize| module.sections[section].name.starts_with(".rodata");
        for (section, role) in roles.iter().enumerate() {
            if dispatches.is_empty() || *role == Role::Dropped {
                continue;
            }
            for (position, reloc) in module.sections[section].relocs.iter().enumerate() {
                let Some(to) = Address::of(module, reloc.symbol, reloc.addend) else {
                    continue;
                };
                if is_constant(to.section) {
                    let from_rip = *role == Role::Code && reloc.kind == elf::R_X86_64_PC32;
                    tables.named.insert(to.plus(4 * usize::from(from_rip)));
                } else if is_constant(section) && roles[to.section] == Role::Code {
                    let offset = reloc.offset as i64;
                    tables.slots.insert(Address { section, offset }, position);
                }
            }
        }
        tables
    }

    /// Nothing records a table's length. It ends where something else seems to begin.
    pub fn read(&self, dispatch: &Dispatch) -> Vec<Slot> {
        let relocs = &self.module.sections[dispatch.table.section].relocs;
        let kind = self.slots.get(&dispatch.table).map(|&at| relocs[at].kind);
        let (width, is_relative) = match kind {
            Some(elf::R_X86_64_64) => (8, false),
            Some(elf::R_X86_64_PC32) if !dispatch.is_index => (4, true),
            _ => return Vec::new(),
        };
        let slot = |number: usize| {
            let (place, offset) = (dispatch.table.plus(number * width), (number * width) as i64);
            let is_another = self.starts.contains(&place)
                || (self.named.contains(&place) && number >= dispatch.bound);
            let position = *self.slots.get(&place)?;
            let reloc = Some(&relocs[position])
                .filter(|reloc| Some(reloc.kind) == kind && (number == 0 || !is_another))?;
            let addend = reloc.addend.wrapping_sub(offset * i64::from(is_relative));
            Some(Slot {
                reloc: position,
                offset,
                is_relative,
                target: Address::of(self.module, reloc.symbol, addend)?,
            })
        };
        (0..).map_while(slot).collect()
    }
}
