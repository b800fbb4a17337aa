//! Works out what each instruction is, and what its operands refer to.

use iced_x86::{Code, FlowControl, InstructionInfoFactory, Mnemonic, OpKind, Register};
use ringfence_kmod::{Place, Reloc, elf};

use super::decode::{Index, Source};
use super::sites::Trampolines;
use super::{Address, Role, effects, tables};
use crate::error::spelled;
use crate::program::{Dest, Field, NodeId, Op, Program, Target};
use crate::{Cause, Error};

pub fn resolve(
    program: &mut Program,
    index: &Index,
    trampolines: &Trampolines,
) -> Result<(), Error> {
    let relocs: Vec<_> = (program.module.sections.iter().zip(&program.roles))
        .map(|(section, role)| match role {
            Role::Code => tables::sorted_relocs(section),
            _ => Vec::new(),
        })
        .collect();
    let mut factory = InstructionInfoFactory::new();
    for (id, source) in index.sources.iter().enumerate() {
        let Some(source) = source else { continue };
        let insn = program.nodes[id].insn;
        let relocs = &relocs[source.address.section];
        let relocs = &relocs[relocs.partition_point(|reloc| reloc.offset < insn.ip())..];
        let count = (relocs.iter().take_while(|r| r.offset < insn.next_ip())).count();
        let operands = Operands {
            program,
            index,
            trampolines,
            id,
            source,
            relocs: &relocs[..count],
        };
        let refuse = |cause| program.refuse(id, cause);
        let (in_alternative, with_loads) = (source.body.is_some(), program.options.reads);
        let mut effects =
            effects::effects(&mut factory, &insn, in_alternative, with_loads).map_err(refuse)?;
        let (op, fields) = operands.resolve().map_err(refuse)?;
        if let Op::Call(Dest::Paravirt(_))
        | Op::Jump {
            to: Dest::Paravirt(_),
            ..
        } = op
        {
            // The gate reads the pointer.
            effects.loads = [None; 2];
        }
        let node = &mut program.nodes[id];
        (node.op, node.fields, node.effects) = (op, fields, effects);
    }
    Ok(())
}

/// One instruction, with the relocations that start inside it.
struct Operands<'a> {
    program: &'a Program<'a>,
    index: &'a Index,
    trampolines: &'a Trampolines,
    id: NodeId,
    source: &'a Source,
    relocs: &'a [Reloc],
}

impl Operands<'_> {
    fn insn(&self) -> &iced_x86::Instruction {
        &self.program.nodes[self.id].insn
    }

    fn resolve(&self) -> Result<(Op, Vec<Field>), Cause> {
        let insn = self.insn();
        if insn.is_call_near() || insn.is_jmp_short_or_near() || insn.is_jcc_short_or_near() {
            return Ok((self.direct_branch()?, Vec::new()));
        }
        let fields = self.fields()?;
        let jump = |to| Op::Jump {
            condition: None,
            to,
        };
        let op = match insn.code() {
            Code::Call_rm64 => Op::Call(self.indirect(&fields)?),
            Code::Jmp_rm64 => jump(self.indirect(&fields)?),
            Code::Retnq => jump(Dest::Return),
            Code::Endbr64 => Op::Endbr,
            Code::Int3 => Op::Trap,
            // User memory is opened anew around each instruction that reaches it.
            Code::Stac | Code::Clac => Op::Padding,
            _ if insn.mnemonic() == Mnemonic::Nop => Op::Padding,
            _ => match insn.flow_control() {
                FlowControl::Next => Op::Plain,
                FlowControl::Exception => Op::Trap,
                _ => return Err(Cause::UncheckableBranch(spelled(insn.mnemonic()))),
            },
        };
        Ok((op, fields))
    }

    fn direct_branch(&self) -> Result<Op, Cause> {
        let insn = self.insn();
        let to = match self.relocs {
            [] => self.code_dest(self.in_own_section(insn.near_branch_target()))?,
            [reloc]
                if is_relative(reloc.kind)
                    && reloc.offset + 4 == insn.next_ip()
                    && self.source.constants.immediate_size() == 4 =>
            {
                let addend = reloc.addend.wrapping_add(4);
                let symbol = &self.program.module.symbols[reloc.symbol];
                match Address::of(self.program.module, reloc.symbol, addend) {
                    Some(address) => self.code_dest(address)?,
                    None if symbol.place != Place::Undefined || addend != 0 => {
                        return Err(Cause::NotAnInstruction);
                    }
                    None if symbol.name == "__fentry__" => return self.fentry(),
                    None => thunk(&symbol.name).unwrap_or(Dest::Import(reloc.symbol)),
                }
            }
            _ => return Err(Cause::BadRelocation),
        };
        if !insn.is_call_near() {
            // iced numbers the conditions as the opcodes do, from 1.
            let condition = (insn.condition_code() as u8).checked_sub(1);
            return Ok(Op::Jump { condition, to });
        }
        match to {
            Dest::Return => Err(Cause::UncheckableBranch(spelled(insn.mnemonic()))),
            Dest::Node(id) if self.program.function_at(id).is_none() => {
                Err(Cause::CallIntoFunction)
            }
            _ => Ok(Op::Call(to)),
        }
    }

    fn code_dest(&self, address: Address) -> Result<Dest, Cause> {
        (self.index.node_from(self.source, address))
            .or_else(|| self.trampolines.get(&address).copied())
            .map(Dest::Node)
            .ok_or(Cause::NotAnInstruction)
    }

    fn fentry(&self) -> Result<Op, Cause> {
        let nodes = &self.program.nodes;
        let first = self.program.parts[nodes[self.id].part].nodes.start;
        let expected = first + usize::from(nodes[first].op == Op::Endbr);
        let is_placed = self.id == expected && self.program.function_at(first).is_some();
        (is_placed && self.insn().is_call_near())
            .then_some(Op::Fentry)
            .ok_or(Cause::MisplacedFentry)
    }

    fn indirect(&self, fields: &[Field]) -> Result<Dest, Cause> {
        let insn = self.insn();
        if insn.op0_kind() == OpKind::Register {
            return Ok(Dest::Register(insn.op0_register()));
        }
        if let [field] = fields
            && let Target::Symbol { symbol, addend } = field.target
            && let symbol = &self.program.module.symbols[symbol]
            && (symbol.place, symbol.name.as_str()) == (Place::Undefined, "pv_ops")
            && insn.is_ip_rel_memory_operand()
        {
            return Ok(Dest::Paravirt(addend));
        }
        (effects::has_plain_address(insn).then_some(Dest::Memory))
            .ok_or_else(|| Cause::UncheckableBranch(spelled(insn.mnemonic())))
    }

    fn fields(&self) -> Result<Vec<Field>, Cause> {
        let (insn, constants) = (self.insn(), &self.source.constants);
        let displacement = (
            constants.displacement_offset(),
            constants.displacement_size(),
        );
        let immediate = (constants.immediate_offset(), constants.immediate_size());
        let mut fields = Vec::<Field>::new();
        for reloc in self.relocs {
            let at = (reloc.offset - insn.ip()) as usize;
            let place = (at, reloc.width().ok_or(Cause::BadRelocation)? as usize);
            let is_displacement = place == displacement;
            let from_rip = is_displacement && insn.memory_base() == Register::RIP;
            if !(is_displacement || place == immediate)
                || from_rip != is_relative(reloc.kind)
                || reloc.kind == elf::R_X86_64_PC64
                || fields.last().is_some_and(|last| usize::from(last.at) == at)
            {
                return Err(Cause::BadRelocation);
            }
            let bias = if from_rip { insn.len() - at } else { 0 };
            let (symbol, addend) = (reloc.symbol, reloc.addend.wrapping_add(bias as i64));
            let target = match Address::of(self.program.module, symbol, addend) {
                Some(address) if self.program.roles[address.section] == Role::Code => {
                    self.code_target(address, is_displacement)?
                }
                _ => Target::Symbol { symbol, addend },
            };
            fields.push(Field {
                at: at as u8,
                is_displacement,
                kind: reloc.kind,
                target,
            });
        }
        // The assembler resolves references within a section, and code is about to move.
        if insn.is_ip_rel_memory_operand() && !fields.iter().any(|field| field.is_displacement) {
            let address = self.in_own_section(insn.ip_rel_memory_address());
            fields.push(Field {
                at: displacement.0 as u8,
                is_displacement: true,
                kind: elf::R_X86_64_PC32,
                target: self.code_target(address, true)?,
            });
        }
        Ok(fields)
    }

    fn code_target(&self, address: Address, is_displacement: bool) -> Result<Target, Cause> {
        if is_displacement && self.insn().mnemonic() != Mnemonic::Lea {
            return Err(Cause::CodeAsData);
        }
        (self.index.node_from(self.source, address))
            .map(Target::Code)
            .ok_or(Cause::NotAnInstruction)
    }

    fn in_own_section(&self, offset: u64) -> Address {
        Address {
            offset: offset as i64,
            ..self.source.address
        }
    }
}

pub fn is_relative(kind: u32) -> bool {
    matches!(kind, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32)
}

/// The branch that one of the kernel's speculation thunks stands for.
pub fn thunk(name: &str) -> Option<Dest> {
    if name == "__x86_return_thunk" {
        return Some(Dest::Return);
    }
    let register = name.strip_prefix("__x86_indirect_thunk_")?;
    (0..16u32)
        .map(|number| Register::RAX + number)
        .find(|&candidate| spelled(candidate) == register)
        .map(Dest::Register)
}
