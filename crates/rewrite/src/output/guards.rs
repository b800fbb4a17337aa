//! The code that is added: store checks, port checks, user access and frame tags.

use std::ops::Range;

use iced_x86::{OpKind, Register};

use super::assembler::{Branch, Label};
use super::code::Emitter;
use super::encode::{
    DROP_WORD, IF_EQUAL, IF_NOT_BELOW, IF_NOT_EQUAL, Load, POP_R11, POPF, PORT_FROM_DX,
    PUSH_ADDRESS, PUSHF, ShadowOp,
};
use crate::analysis::{Frame, Guard, Operand, Word};
use crate::input::{Access, AccessKind, FLAGS, SCRATCH, register_bit};
use crate::program::{Fixup, NodeId};
use crate::{Class, Site};

/// `EX_TYPE_DEFAULT`: the fix-up only jumps.
const JUMP_ONLY: u32 = 1;
/// The bytes that one byte of the shadow stands for.
const GRANULE: i32 = 8;

/// The placeholders that the runtime replaces with a domain's tags.
#[derive(Clone, Copy)]
enum Tag {
    Own = 0,
    Group = 1,
}

/// Code for the end of a function, and the stack that it runs on.
pub struct SlowPath<'a> {
    frame: Frame,
    pushed: i32,
    start: Label,
    resume: Label,
    work: Work<'a>,
}

enum Work<'a> {
    Stores {
        exact: Label,
        start: Operand,
        span: u8,
        width: u8,
        stores: &'a [(NodeId, Access)],
    },
    BackShadow(NodeId),
    CloseUser(NodeId),
}

impl<'a> Emitter<'a> {
    pub fn guard(&mut self, id: NodeId, guard: &'a Guard) {
        if self.program.options.coverage {
            self.note_reached(id, guard);
        }
        self.set_class(Class::FastPath);
        let first = self.asm.here();
        let live = self.analysis.live[id];
        self.census.flag_saves += usize::from(live & FLAGS != 0);
        self.census.scratch_saves += usize::from(live & SCRATCH != 0);
        self.with_saves(id, |this| match guard {
            Guard::Inline {
                start,
                span,
                stores,
            } => {
                this.marks.checks.push((first, stores.len(), true));
                this.fast_path(*start, *span, stores);
            }
            Guard::Helper(store) => {
                this.marks.checks.push((first, 1, false));
                this.store_helper(id, *store);
            }
        });
    }

    fn note_reached(&mut self, id: NodeId, guard: &Guard) {
        let check = self.marks.checks.len();
        self.set_class(Class::Other);
        self.asm.set_coverage_byte(check);
        let served = match guard {
            Guard::Inline { stores, .. } => stores.iter().map(|&(id, _)| id).collect(),
            Guard::Helper(_) => vec![id],
        };
        for node in served.into_iter().map(|id| &self.program.nodes[id]) {
            self.marks.sites.push(Site {
                function: self.program.parts[node.part].name.into(),
                offset: node.origin,
                check,
            });
        }
    }

    pub fn port_check(&mut self, id: NodeId) {
        let node = &self.program.nodes[id];
        let Some(width) = node.effects.port else {
            return;
        };
        self.census.port_io += 1;
        self.set_class(Class::Other);
        self.with_saves(id, |this| {
            match node.insn.op_kinds().any(|kind| kind == OpKind::Immediate8) {
                true => this.asm.set_r11(node.insn.immediate8().into()),
                false => this.asm.put(&PORT_FROM_DX),
            }
            this.call(format!("__rf_port{width}"), id);
        });
    }

    /// Keeps user memory open for one instruction, whether or not that faults.
    pub fn user_access(&mut self, id: NodeId, fixup: Fixup) {
        let fault = self.asm.label();
        self.set_class(Class::Other);
        self.call("__rf_open_user", id);
        self.set_class(Class::Original);
        self.copy(&self.program.nodes[id], Some((fault, fixup.data)));
        self.set_class(Class::Other);
        self.call("__rf_close_user", id);
        self.defer(fault, self.labels[fixup.to], Work::CloseUser(id));
    }

    /// Tags or clears these positions of the current frame, just before node `id`.
    pub fn frame_tags(&mut self, id: NodeId, range: &Range<i32>, is_tagging: bool) {
        self.set_class(Class::FrameTags);
        self.with_saves(id, |this| {
            let (retry, fault) = (this.asm.here(), this.asm.label());
            let start = Operand::at(Register::RSP, (range.start - this.frame.sp).into());
            this.load(Load::Address, start);
            this.asm.r11_to_shadow();
            let granules = (range.end - range.start) / GRANULE;
            let mut done = 0;
            while done < granules {
                let width = 1 << (granules - done).min(4).ilog2();
                if is_tagging {
                    (this.marks.exceptions).push((this.asm.here(), fault, JUMP_ONLY));
                    this.tagged_op(ShadowOp::Set, done, width, Tag::Own);
                } else {
                    this.asm.shadow_op(ShadowOp::Set, done, width, 0);
                }
                done += i32::from(width);
            }
            if is_tagging {
                this.defer(fault, retry, Work::BackShadow(id));
            }
        });
    }

    pub fn slow_path(&mut self, path: SlowPath) {
        self.set_frame(path.frame, path.pushed);
        self.asm.bind(path.start);
        match path.work {
            Work::BackShadow(id) => {
                self.set_class(Class::FrameTags);
                self.call("__rf_frame_fault", id);
            }
            Work::CloseUser(id) => {
                self.set_class(Class::Other);
                self.call("__rf_close_user", id);
            }
            Work::Stores {
                exact,
                start,
                span,
                width,
                stores,
            } => {
                self.set_class(Class::SlowPath);
                if !self.one_granule(start, span, exact, path.resume) && self.has_group {
                    self.tagged_op(ShadowOp::Compare, 0, width, Tag::Group);
                    self.asm.branch(IF_EQUAL, path.resume);
                }
                self.asm.bind(exact);
                for &(id, store) in stores {
                    let address = Operand::of_access(&self.program.nodes[id], store);
                    if address.registers() & register_bit(Register::R11) != 0 {
                        (self.asm).load_r11(Load::Contents, &Operand::at(Register::RSP, 0));
                    }
                    match Word::of(&self.program.nodes[id]) {
                        Some(word) => self.word_helper(id, word),
                        None => self.store_helper(id, store),
                    }
                }
            }
        }
        self.asm.branch(Branch::Jump, path.resume);
    }

    /// A lent field, or the end of an object, seldom has a neighbour that is wholly the
    /// module's. If the base is aligned, which bytes of the granule are meant is known here.
    /// Says whether it could write the test, which also passes a group's granules.
    fn one_granule(&mut self, start: Operand, span: u8, exact: Label, resume: Label) -> bool {
        let byte = start.displacement.rem_euclid(GRANULE.into());
        let is_simple = start.base.is_gpr64()
            && start.base != Register::R11
            && start.index == Register::None
            && start.field.is_none();
        let fits = is_simple && byte + i64::from(span) <= GRANULE.into();
        if fits {
            self.asm.test_alignment(start.base);
            self.asm.branch(IF_NOT_EQUAL, exact);
            self.asm.compare_run(byte, span);
            self.asm.branch(IF_NOT_BELOW, resume);
        }
        fits
    }

    fn fast_path(&mut self, start: Operand, span: u8, stores: &'a [(NodeId, Access)]) {
        // The first byte may be the last of its granule.
        let width = (1 + (span - 1).div_ceil(GRANULE as u8)).next_power_of_two();
        let (slow, exact) = (self.asm.label(), self.asm.label());
        self.load(Load::Address, start);
        self.asm.r11_to_shadow();
        (self.marks.exceptions).push((self.asm.here(), exact, JUMP_ONLY));
        self.tagged_op(ShadowOp::Compare, 0, width, Tag::Own);
        self.asm.branch(IF_NOT_EQUAL, slow);
        let back = self.asm.here();
        let work = Work::Stores {
            exact,
            start,
            span,
            width,
            stores,
        };
        self.defer(slow, back, work);
    }

    fn store_helper(&mut self, id: NodeId, access: Access) {
        let (kind, size) = (access.kind, access.size);
        let node = &self.program.nodes[id];
        let name = match kind {
            AccessKind::Plain if node.is_user_access() => "user",
            AccessKind::Repeated if node.is_user_access() => "userrep",
            AccessKind::Plain if access.is_load => "",
            AccessKind::Plain => "store",
            AccessKind::Repeated => "rep",
            AccessKind::Bit => "bit",
            AccessKind::PerCpu => "percpu",
        };
        if kind == AccessKind::Bit {
            self.asm.push(node.insn.op1_register());
            self.moved_stack(8);
        }
        if kind != AccessKind::Repeated || access.is_load {
            self.load(Load::Address, Operand::of_access(node, access));
        }
        let prefix = if access.is_load { "load" } else { "" };
        self.call(format!("__rf_{prefix}{name}{size}"), id);
        if kind == AccessKind::Bit {
            self.asm.put(&DROP_WORD);
            self.moved_stack(-8);
        }
    }

    /// The runtime lets some places be written, but only with a value that it has seen.
    fn word_helper(&mut self, id: NodeId, word: Word) {
        let name = match word {
            Word::Register(source) => format!("__rf_word{}", source.number()),
            Word::Null => "__rf_null8".into(),
            Word::Address(field) => {
                self.asm.put(&PUSH_ADDRESS);
                self.field(&field, 4);
                self.moved_stack(8);
                "__rf_pushed8".into()
            }
        };
        self.load(Load::Address, Operand::of(&self.program.nodes[id]));
        self.call(name, id);
        if let Word::Address(_) = word {
            self.asm.put(&DROP_WORD);
            self.moved_stack(-8);
        }
    }

    fn tagged_op(&mut self, op: ShadowOp, offset: i32, width: u8, tag: Tag) {
        let placeholder = match tag {
            Tag::Own => 0xfe,
            Tag::Group => 0xfd,
        };
        let immediate = self.asm.shadow_op(op, offset, width, placeholder);
        self.marks.tags.push((immediate, width.into(), tag as u16));
    }

    fn defer(&mut self, start: Label, resume: Label, work: Work<'a>) {
        self.slow_paths.push(SlowPath {
            frame: self.frame,
            pushed: self.pushed,
            start,
            resume,
            work,
        });
    }

    /// Lets `body` destroy the flags and `%r11`, even if node `id` needs them.
    fn with_saves(&mut self, id: NodeId, body: impl FnOnce(&mut Self)) {
        let live = self.analysis.live[id];
        if live & FLAGS != 0 {
            self.asm.put(&PUSHF);
            self.moved_stack(8);
        }
        if live & SCRATCH != 0 {
            self.asm.push(Register::R11);
            self.moved_stack(8);
        }
        body(self);
        if live & SCRATCH != 0 {
            self.asm.put(&POP_R11);
            self.moved_stack(-8);
        }
        if live & FLAGS != 0 {
            self.asm.put(&POPF);
            self.moved_stack(-8);
        }
    }

    fn moved_stack(&mut self, bytes: i32) {
        self.set_frame(self.frame, self.pushed + bytes);
    }
}
