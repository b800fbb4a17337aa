//! Finds and names the functions whose symbols have been stripped.
//!
//! A function starts wherever code is called, has its address taken, or calls
//! `__fentry__`. What lies between two starts need not be one function: the pieces
//! that a compiler splits off run in the frame of whichever function jumps to them.

use std::collections::BTreeSet;

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};
use ringfence_kmod::{Module, Place, Reloc, Symbol, elf};

use super::jump_tables::{Dispatch, Tables};
use super::{Address, Role, decode, operands, tables};
use crate::Error;
use crate::program::Dest;

/// The stretches of code that no symbol covers, and the functions in them.
#[derive(Default)]
pub struct Unnamed {
    /// Each with its end.
    gaps: Vec<(Address, i64)>,
    starts: BTreeSet<Address>,
    /// The instructions that the code before them does not run into.
    boundaries: BTreeSet<Address>,
}

/// What the code says of other code, apart from its calls.
#[derive(Default)]
struct Clues {
    /// The addresses that it takes. To say where it is, code also takes those of labels.
    taken: BTreeSet<Address>,
    /// The targets of its conditional jumps.
    labels: BTreeSet<Address>,
    dispatches: Vec<Dispatch>,
}

struct Decoded {
    insn: Instruction,
    /// What it branches to, or else what its first relocation or its `%rip` operand names.
    names: Option<Address>,
}

impl Unnamed {
    pub fn find(module: &Module, roles: &[Role]) -> Result<Unnamed, Error> {
        let mut unnamed = Unnamed::default();
        let mut stretches = stretches(module, roles);
        stretches.retain(|&(start, end, is_gap)| !is_gap || holds_code(module, start, end));
        if !stretches.iter().any(|&(_, _, is_gap)| is_gap) {
            return Ok(unnamed);
        }
        let relocs: Vec<_> = (module.sections.iter().zip(roles))
            .map(|(section, role)| match role {
                Role::Code => tables::sorted_relocs(section),
                _ => Vec::new(),
            })
            .collect();
        let (mut clues, mut count) = (Clues::default(), 0);
        for (start, end, is_gap) in stretches {
            count += instructions(module, start, end).count();
            decode::check_count(count)?;
            if is_gap {
                unnamed.gaps.push((start, end));
                unnamed.note_boundaries(module, start, end);
            }
            unnamed.scan(module, &relocs[start.section], start, end, &mut clues);
        }
        unnamed.starts.extend(clues.taken.difference(&clues.labels));
        unnamed.note_pointers(module, roles, &clues.dispatches);
        (unnamed.starts).retain(|start| unnamed.boundaries.contains(start));
        Ok(unnamed)
    }

    pub fn is_empty(&self) -> bool {
        self.gaps.is_empty()
    }

    /// Starts another function at a place that several jump to. Says whether that is news.
    pub fn split(&mut self, section: usize, offset: i64) -> bool {
        let start = Address { section, offset };
        self.boundaries.contains(&start) && self.starts.insert(start)
    }

    /// The module with symbols such as `sub_text_1a0`, for that offset in `.text`.
    pub fn name(&self, module: &Module) -> Module {
        let mut named = module.clone();
        for &(gap, end) in &self.gaps {
            let section = module.sections[gap.section].name.replace('.', "_");
            let inside = self
                .starts
                .range(gap.plus(1)..Address { offset: end, ..gap });
            let edges: Vec<_> = [gap]
                .iter()
                .chain(inside)
                .map(|at| at.offset)
                .chain([end])
                .collect();
            for (&offset, &next) in edges.iter().zip(&edges[1..]) {
                let is_function = self.starts.contains(&Address { offset, ..gap });
                let suffix = if is_function { "" } else { ".cold" };
                named.symbols.push(Symbol {
                    name: format!("sub{section}_{offset:x}{suffix}"),
                    place: Place::Section(gap.section),
                    value: offset as u64,
                    size: (next - offset) as u64,
                    kind: elf::STT_FUNC,
                    binding: elf::STB_LOCAL,
                });
            }
        }
        named
    }

    /// A call counts as an end, since it may never return.
    fn note_boundaries(&mut self, module: &Module, start: Address, end: i64) {
        let mut has_ended = true;
        for insn in instructions(module, start, end) {
            if has_ended {
                let offset = insn.ip() as i64;
                self.boundaries.insert(Address { offset, ..start });
            }
            has_ended = match insn.flow_control() {
                _ if insn.mnemonic() == Mnemonic::Nop => has_ended,
                FlowControl::Next | FlowControl::ConditionalBranch => false,
                _ => true,
            };
        }
    }

    fn scan(
        &mut self,
        module: &Module,
        relocs: &[Reloc],
        start: Address,
        end: i64,
        clues: &mut Clues,
    ) {
        let mut seen = Vec::<Decoded>::new();
        let here = |offset: u64| Address {
            offset: offset as i64,
            ..start
        };
        for insn in instructions(module, start, end) {
            let own = &relocs[relocs.partition_point(|reloc| reloc.offset < insn.ip())..];
            let own = own.iter().take_while(|reloc| reloc.offset < insn.next_ip());
            let mut named = own.clone().map(|reloc| {
                let bias =
                    (insn.next_ip() - reloc.offset) * u64::from(operands::is_relative(reloc.kind));
                Address::of(module, reloc.symbol, reloc.addend.wrapping_add(bias as i64))
            });
            let is_direct = insn.op0_kind() == OpKind::NearBranch64;
            let names = named.next().unwrap_or_else(|| match is_direct {
                true => Some(here(insn.near_branch_target())),
                false => {
                    (insn.is_ip_rel_memory_operand()).then(|| here(insn.ip_rel_memory_address()))
                }
            });
            let import = own
                .map(|reloc| module.symbols[reloc.symbol].name.as_str())
                .next();
            if import == Some("__fentry__") {
                let endbr = seen.last().filter(|last| last.insn.code() == Code::Endbr64);
                self.starts
                    .insert(here(endbr.map_or(insn.ip(), |last| last.insn.ip())));
            } else if insn.is_call_near() {
                self.starts.extend(names);
            } else if insn.is_jcc_short_or_near() {
                clues.labels.extend(names);
            } else if !is_direct {
                let is_elsewhere = |to: &Address| {
                    self.boundaries.range(start..=here(insn.ip())).next_back() != Some(to)
                };
                let operands = names.into_iter().chain(named.flatten());
                clues.taken.extend(operands.filter(is_elsewhere));
            }
            seen.push(Decoded { insn, names });
            let register = match (insn.code(), import.and_then(operands::thunk)) {
                (Code::Jmp_rm64, _) if insn.op0_kind() == OpKind::Memory => None,
                (Code::Jmp_rm64, _) => Some(insn.op0_register()),
                (Code::Jmp_rel32_64, Some(Dest::Register(register))) => Some(register),
                _ => continue,
            };
            let steps = seen.iter().rev().map(|step| (&step.insn, step.names));
            clues.dispatches.extend(Dispatch::find(register, steps));
        }
    }

    /// Every address of code in data is a function's, except in a jump table.
    fn note_pointers(&mut self, module: &Module, roles: &[Role], dispatches: &[Dispatch]) {
        let tables = Tables::new(module, roles, dispatches);
        let mut read = BTreeSet::new();
        let labels: BTreeSet<_> = (dispatches.iter().filter(|jump| read.insert(jump.table)))
            .flat_map(|jump| {
                (tables.read(jump).into_iter()).map(|slot| (jump.table.section, slot.reloc))
            })
            .collect();
        for (number, section) in module.sections.iter().enumerate() {
            let Some(bias) = roles[number].pointer_bias() else {
                continue;
            };
            let relocs = section.relocs.iter().enumerate();
            let pointers = relocs.filter(|(position, _)| !labels.contains(&(number, *position)));
            let targets =
                pointers.filter_map(|(_, reloc)| Address::of(module, reloc.symbol, reloc.addend));
            self.starts.extend(targets.map(|target| target.plus(bias)));
        }
    }
}

/// All the code, as start, end, and whether it ought to have a symbol and has none.
fn stretches(module: &Module, roles: &[Role]) -> Vec<(Address, i64, bool)> {
    let functions = decode::functions(module, roles);
    let mut stretches = Vec::new();
    for section in (0..roles.len()).filter(|&section| roles[section] == Role::Code) {
        let at = |offset| Address { section, offset };
        let size = module.sections[section].data.len() as i64;
        let mut covered = 0;
        for (start, aliases) in functions.range(at(0)..at(size)) {
            let sizes = aliases.iter().map(|&alias| module.symbols[alias].size);
            let end = start
                .offset
                .saturating_add_unsigned(sizes.max().unwrap_or(0));
            stretches.push((at(covered), start.offset, true));
            stretches.push((*start, end.min(size), false));
            covered = end.clamp(covered, size);
        }
        let is_patches = module.sections[section].name.starts_with(".altinstr_");
        stretches.push((at(covered), size, !is_patches));
    }
    stretches.retain(|&(start, end, _)| start.offset < end);
    stretches
}

/// Not padding, and not a constant that someone put among the code.
fn holds_code(module: &Module, start: Address, end: i64) -> bool {
    let bytes = &module.sections[start.section].data[start.offset as usize..end as usize];
    let is_padding = |insn: Instruction| matches!(insn.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
    bytes.iter().any(|&byte| byte != 0)
        && !instructions(module, start, end).all(is_padding)
        && instructions(module, start, end).all(|insn| !insn.is_invalid())
}

fn instructions(module: &Module, start: Address, end: i64) -> impl Iterator<Item = Instruction> {
    let bytes = &module.sections[start.section].data[start.offset as usize..end as usize];
    Decoder::with_ip(64, bytes, start.offset as u64, DecoderOptions::NONE).into_iter()
}
