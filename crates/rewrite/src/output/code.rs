//! Writes the new `.text`, and notes every place that a table must name.

use iced_x86::Register;
use ringfence_kmod::elf;

use super::assembler::{Assembler, Branch, INT3, Label, Referent, Text};
use super::encode::{ENDBR64, GS_PREFIX, Load, NOP5, UD2};
use super::guards::SlowPath;
use super::marks::Marks;
use super::orc;
use crate::analysis::{Analysis, Change, Frame, Operand};
use crate::program::{Dest, Field, Node, NodeId, Op, Part, PartId, Program, Target};
use crate::{Census, Class, Error};

/// Keeps every offset, slow paths included, well within 31 bits.
const MAX_TEXT: usize = 128 << 20;

pub struct Emitter<'a> {
    pub program: &'a Program<'a>,
    pub analysis: &'a Analysis,
    pub asm: Assembler,
    pub marks: Marks<'a>,
    pub census: Census,
    /// For each node, where branches to it land: before its check.
    pub labels: Vec<Label>,
    /// Whether the module can share memory with others, in a group.
    pub has_group: bool,
    /// What goes at the end of the current part.
    pub slow_paths: Vec<SlowPath<'a>>,
    /// The frame of the code being written, and how much a check has pushed on it.
    pub frame: Frame,
    pub pushed: i32,
}

pub fn emit<'a>(
    program: &'a Program,
    analysis: &'a Analysis,
) -> Result<(Text, Marks<'a>, Census), Error> {
    let module = program.module;
    let has_exports = (["__ksymtab", "__ksymtab_gpl"].iter())
        .any(|name| module.section(name).is_some_and(|s| !s.data.is_empty()));
    let count_parts = |is: fn(&&Part) -> bool| program.parts.iter().filter(is).count();
    let mut asm = Assembler::default();
    let mut emitter = Emitter {
        program,
        analysis,
        labels: program.nodes.iter().map(|_| asm.label()).collect(),
        asm,
        marks: Marks::default(),
        census: Census {
            functions: count_parts(|part| !part.is_cold && !part.is_forwarder),
            forwarders: count_parts(|part| part.is_forwarder),
            entries: analysis.entries.len(),
            tagged_frames: analysis.locals.tagged_frames(),
            stores: analysis.plan.stores.clone(),
            loads: analysis.plan.loads.clone(),
            ..Census::default()
        },
        has_group: has_exports || module.info("depends").is_some_and(|list| !list.is_empty()),
        slow_paths: Vec::new(),
        frame: Frame::default(),
        pushed: 0,
    };
    (0..program.parts.len()).try_for_each(|part| emitter.part(part))?;
    Ok((emitter.asm.finish(), emitter.marks, emitter.census))
}

impl<'a> Emitter<'a> {
    fn part(&mut self, index: PartId) -> Result<(), Error> {
        let (part, analysis) = (&self.program.parts[index], self.analysis);
        if !part.is_cold {
            self.asm.align_function();
        }
        let start = self.asm.here();
        let guards = &analysis.plan.guards;
        let guards = &guards[guards.partition_point(|(id, _)| *id < part.nodes.start)..];
        let mut guards = guards.iter().peekable();
        let (mut is_empty, mut probe) = (true, analysis.probes[index]);
        for id in part.nodes.clone() {
            self.asm.bind(self.labels[id]);
            let Some(state) = &analysis.flow.states[id] else {
                continue;
            };
            if self.asm.fixed_len() > MAX_TEXT {
                return Err(Error::TooLarge("its checked code would take over 128 MiB"));
            }
            is_empty = false;
            self.set_frame(state.frame, 0);
            let is_entry = id == part.nodes.start && analysis.entries.binary_search(&index).is_ok();
            if is_entry {
                self.marks.entries.push(start);
            }
            if is_entry && self.program.dialect.ibt {
                let has_endbr = self.program.nodes[id].op == Op::Endbr;
                self.set_class(if has_endbr {
                    Class::Original
                } else {
                    Class::Other
                });
                self.asm.put(&ENDBR64);
                if has_endbr {
                    self.census.instructions += 1;
                    continue;
                }
            }
            if probe != 0 && !matches!(self.program.nodes[id].op, Op::Endbr | Op::Fentry) {
                self.set_class(Class::Other);
                self.call(format!("__rf_stack{}", std::mem::take(&mut probe)), id);
            }
            let change = analysis.locals.change(&analysis.flow, id);
            if let Some(Change::ClearBefore(range)) = &change {
                self.frame_tags(id, range, false);
            }
            self.port_check(id);
            while let Some((_, guard)) = guards.next_if(|(at, _)| *at == id) {
                self.guard(id, guard);
            }
            self.node(id, state.continues);
            if let (Some(Change::TagAfter(range)), Some(after)) = (&change, analysis.flow.after(id))
            {
                self.set_frame(*after, 0);
                self.frame_tags(id + 1, range, true);
            }
        }
        for path in std::mem::take(&mut self.slow_paths) {
            self.slow_path(path);
        }
        let end = self.asm.here();
        self.marks.orc.push((end, orc::UNDEFINED));
        self.set_class(Class::Other);
        if !is_empty {
            self.marks.parts.push((index, start, end));
        }
        Ok(())
    }

    fn node(&mut self, id: NodeId, continues: bool) {
        let node = &self.program.nodes[id];
        let is_original = !node.bytes.is_empty() && !self.program.parts[node.part].is_forwarder;
        self.census.instructions += usize::from(is_original && node.op != Op::Padding);
        self.set_class(if is_original {
            Class::Original
        } else {
            Class::Other
        });
        match &node.op {
            Op::Padding => {}
            Op::Plain => match node.fixup {
                Some(fixup) if node.is_user_access() => self.user_access(id, fixup),
                fixup => self.copy(node, fixup.map(|fixup| (self.labels[fixup.to], fixup.data))),
            },
            Op::Endbr => {
                self.marks.seals.push(self.asm.here());
                self.asm.put(&ENDBR64);
            }
            Op::Fentry => {
                self.census.patch_sites.ftrace += 1;
                self.marks.fentries.push(self.asm.here());
                self.call("__fentry__", id);
            }
            Op::Trap => self.trap(id),
            Op::Warn(record) => {
                self.census.patch_sites.warnings += 1;
                self.marks.warnings.push((self.asm.here(), record));
                self.asm.put(&UD2);
            }
            Op::Call(to) => {
                self.transfer(node, Branch::Call, *to);
                self.mark_origin(id);
                if !continues {
                    self.set_class(Class::Other);
                    self.trap(id);
                }
            }
            Op::Jump { condition, to } => self.jump(node, *condition, *to),
            Op::Switch(switch) => self.switch(id, switch),
            Op::JumpLabel {
                to,
                is_jump,
                record,
            } => {
                self.census.patch_sites.jump_labels += 1;
                let (site, to) = (self.asm.here(), self.labels[*to]);
                self.marks.jump_labels.push((site, to, record));
                match is_jump {
                    true => self.asm.branch(Branch::LongJump, to),
                    false => self.asm.put(&NOP5),
                }
            }
            Op::Alternative(variants) if variants.is_empty() => {}
            Op::Alternative(variants) => {
                self.census.patch_sites.alternatives += 1;
                let site = self.asm.here();
                for variant in variants {
                    let start = self.labels[variant.start];
                    self.marks.alternatives.push((site, start, variant.feature));
                }
                self.asm.put(&NOP5);
            }
        }
    }

    pub fn trap(&mut self, id: NodeId) {
        self.call("__rf_trap", id);
        self.asm.put(&[INT3]);
    }

    /// `fixup` is where a fault resumes, and the data of the exception entry.
    pub fn copy(&mut self, node: &Node, fixup: Option<(Label, u32)>) {
        if let Some((to, data)) = fixup {
            self.census.patch_sites.exception_entries += 1;
            self.marks.exceptions.push((self.asm.here(), to, data));
        }
        let mut bytes = [0; 15];
        let bytes = &mut bytes[..node.bytes.len()];
        bytes.copy_from_slice(node.bytes);
        // The loader insists on zeros wherever it relocates.
        for field in &node.fields {
            let width = if field.kind == elf::R_X86_64_64 { 8 } else { 4 };
            bytes[field.at.into()..][..width].fill(0);
        }
        self.asm.put(bytes);
        for field in &node.fields {
            self.field(field, bytes.len() - usize::from(field.at));
        }
    }

    /// Relocates a field that starts `back` bytes before the end of the last instruction.
    pub fn field(&mut self, field: &Field, back: usize) {
        let (to, addend) = match field.target {
            Target::Symbol { symbol, addend } => (Referent::Symbol(symbol), addend),
            Target::Code(id) => match self.program.function_at(id) {
                Some(function) => {
                    let gate = super::gate("entry", self.analysis, function);
                    (Referent::Named(gate.into()), 0)
                }
                None => (Referent::Label(self.labels[id]), 0),
            },
        };
        let bias = match field.kind {
            elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => back as i64,
            _ => 0,
        };
        (self.asm).refer(back, field.kind, to, addend.wrapping_sub(bias));
    }

    /// Loads `%r11` from an operand of the original code, allowing for what checks have pushed.
    pub fn load(&mut self, load: Load, mut operand: Operand) {
        if operand.base == Register::RSP {
            operand.displacement += i64::from(self.pushed);
            if let Some(Target::Symbol { addend, .. }) =
                operand.field.as_mut().map(|f| &mut f.target)
            {
                *addend = addend.wrapping_add(self.pushed.into());
            }
        }
        self.asm.load_r11(load, &operand);
        if let Some(field) = &operand.field {
            self.field(field, 4);
        }
    }

    fn jump(&mut self, node: &Node, condition: Option<u8>, to: Dest) {
        match (condition, to) {
            // These have no conditional form.
            (Some(condition), Dest::Return | Dest::Register(_)) => {
                let skip = self.asm.label();
                self.asm.branch(Branch::If(condition ^ 1), skip);
                self.transfer(node, Branch::Jump, to);
                self.asm.bind(skip);
            }
            _ => self.transfer(node, Branch::jump(condition), to),
        }
    }

    fn transfer(&mut self, node: &Node, branch: Branch, to: Dest) {
        match to {
            Dest::Node(id) => self.asm.branch(branch, self.labels[id]),
            Dest::Return => {
                self.marks.returns.push(self.asm.here());
                self.asm.branch_to_symbol(branch, "__x86_return_thunk");
            }
            Dest::Import(symbol) => {
                self.census.import_calls += 1;
                let name = &self.program.module.symbols[symbol].name;
                (self.asm).branch_to_symbol(branch, format!("__rf_call.{name}"));
            }
            Dest::Paravirt(offset) => {
                self.census.patch_sites.paravirt_calls += 1;
                (self.asm).branch_to_symbol(branch, format!("__rf_call.pv_ops+{offset}"));
            }
            Dest::Register(_) | Dest::Memory => {
                self.census.indirect_calls += 1;
                self.set_class(Class::Other);
                match to {
                    Dest::Register(Register::R11) => {}
                    Dest::Register(register) => self.asm.copy_to_r11(register),
                    _ => {
                        if node.insn.segment_prefix() == Register::GS {
                            self.asm.put(&GS_PREFIX);
                        }
                        self.load(Load::Contents, Operand::of(node));
                    }
                }
                self.set_class(Class::Original);
                self.asm.branch_to_symbol(branch, "__rf_icall");
            }
        }
    }

    /// Calls an undefined symbol on behalf of a node.
    pub fn call(&mut self, name: impl Into<std::borrow::Cow<'static, str>>, id: NodeId) {
        self.asm.branch_to_symbol(Branch::Call, name);
        self.mark_origin(id);
    }

    fn mark_origin(&mut self, id: NodeId) {
        let origin = self.program.nodes[id].origin;
        self.marks.origins.push((self.asm.here(), origin));
    }

    /// Says what the stack looks like from here on.
    pub fn set_frame(&mut self, frame: Frame, pushed: i32) {
        (self.frame, self.pushed) = (frame, pushed);
        let entry = orc::entry(&frame, pushed, self.program.dialect);
        if self.marks.orc.last().is_none_or(|last| last.1 != entry) {
            self.marks.orc.push((self.asm.here(), entry));
        }
    }

    pub fn set_class(&mut self, class: Class) {
        if self.marks.classes.last().is_none_or(|last| last.1 != class) {
            self.marks.classes.push((self.asm.here(), class));
        }
    }
}
