//! Splits the code into functions and instructions, and lays each variant of an
//! alternative out as ordinary code at the end of its function.

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::{ConstantOffsets, Decoder, DecoderOptions};
use ringfence_kmod::{Dialect, Module, Place, elf};

use super::tables::{self, Entry};
use super::{Address, Role};
use crate::program::{Dest, Node, NodeId, Op, Part, Program, Variant};
use crate::{Cause, Error, Options};

/// `X86_FEATURE_ALWAYS`, which every CPU has.
const ALWAYS: u32 = 3 * 32 + 21;
/// `ALT_FLAG_DIRECT_CALL`: the replacement calls whatever the original does.
const DIRECT_CALL: u32 = 2 << 16;

/// Bounds the memory used. The largest drivers have under half as many.
const MAX_NODES: usize = 4_000_000;

/// Where the nodes came from.
#[derive(Default)]
pub struct Index {
    /// Sorted. Leaves out the insides of alternatives, which no outside branch may enter.
    starts: Vec<(Address, NodeId)>,
    /// One for each node; `None` if it stands for no instruction.
    pub sources: Vec<Option<Source>>,
    bodies: Vec<Body>,
}

#[derive(Clone, Copy)]
pub struct Source {
    pub(super) address: Address,
    pub constants: ConstantOffsets,
    /// The variant of an alternative that the instruction is in.
    pub body: Option<usize>,
}

/// One variant of an alternative. The node after `nodes` stands for `end`.
struct Body {
    nodes: Range<NodeId>,
    end: Address,
}

/// A run of bytes in a code section.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Span {
    start: Address,
    len: usize,
}

/// The entries that patch one place, in the kernel's order.
type Sites = BTreeMap<Address, Vec<Entry<2>>>;

impl Index {
    pub(super) fn node_at(&self, address: Address) -> Option<NodeId> {
        let after = self.starts.partition_point(|(start, _)| *start <= address);
        let (start, id) = self.starts[..after].last()?;
        (*start == address).then_some(*id)
    }

    /// As `node_at`, for an address that the instruction at `from` names.
    pub(super) fn node_from(&self, from: &Source, address: Address) -> Option<NodeId> {
        let inside = from.body.and_then(|body| {
            let Body { nodes, end } = &self.bodies[body];
            let is_it = |id: &NodeId| self.sources[*id].is_some_and(|s| s.address == address);
            (nodes.clone().find(is_it)).or((*end == address).then_some(nodes.end))
        });
        inside.or_else(|| self.node_at(address))
    }
}

pub fn decode(
    module: &Module,
    dialect: Dialect,
    options: Options,
    roles: Vec<Role>,
) -> Result<(Program<'_>, Index), Error> {
    let mut sites = Sites::new();
    for entry in tables::alternatives(module, dialect)? {
        sites.entry(entry.addresses[0]).or_default().push(entry);
    }
    let functions = functions(module, &roles);
    let mut builder = Builder {
        program: Program {
            module,
            dialect,
            options,
            roles,
            parts: Vec::new(),
            nodes: Vec::new(),
            pointers: Vec::new(),
            labels: Vec::new(),
        },
        index: Index::default(),
        sites,
    };
    let mut functions = functions.into_iter().peekable();
    while let Some((start, symbols)) = functions.next() {
        let limit = match functions.peek() {
            Some((next, _)) if next.section == start.section => next.offset,
            _ => module.sections[start.section].data.len() as i64,
        };
        builder.function(start, symbols, limit)?;
    }
    match builder.sites.values().flatten().next() {
        Some(unused) => Err(unused.refuse(Cause::NotAnInstruction)),
        None => Ok((builder.program, builder.index)),
    }
}

pub(super) fn check_count(instructions: usize) -> Result<(), Error> {
    match instructions < MAX_NODES {
        true => Ok(()),
        false => Err(Error::TooLarge("over 4 million instructions")),
    }
}

/// The function symbols at each address, without those that name padding.
pub(super) fn functions(module: &Module, roles: &[Role]) -> BTreeMap<Address, Vec<usize>> {
    let mut functions = BTreeMap::<_, Vec<_>>::new();
    for (index, symbol) in module.symbols.iter().enumerate() {
        if let Place::Section(section) = symbol.place
            && roles[section] == Role::Code
            && symbol.kind == elf::STT_FUNC
            && !symbol.name.starts_with("__pfx_")
        {
            let offset = symbol.value as i64;
            let aliases = functions.entry(Address { section, offset }).or_default();
            aliases.push(index);
        }
    }
    functions
}

struct Builder<'a> {
    program: Program<'a>,
    index: Index,
    /// The alternatives not yet met.
    sites: Sites,
}

/// A variant that waits for the end of its function.
struct Pending {
    head: NodeId,
    feature: u32,
    code: Span,
    resume: NodeId,
}

impl<'a> Builder<'a> {
    /// `limit` is where the next function starts, or the section ends.
    fn function(&mut self, start: Address, symbols: Vec<usize>, limit: i64) -> Result<(), Error> {
        let module = self.program.module;
        let aliases = || symbols.iter().map(|&index| &module.symbols[index]);
        let size = aliases().map(|symbol| symbol.size).max().unwrap_or(0);
        let first = self.program.nodes.len();
        self.program.parts.push(Part {
            name: &module.symbols[symbols[0]].name,
            is_cold: aliases().all(|symbol| symbol.name.split('.').skip(1).any(|s| s == "cold")),
            is_forwarder: false,
            symbols,
            nodes: first..first,
        });
        let len = size as usize;
        let code = (self.bytes(Span { start, len }))
            .filter(|_| start.plus(len).offset <= limit)
            .ok_or_else(|| self.refuse(0, Cause::BadExtent))?;

        let mut pending = Vec::new();
        let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
        let mut at = 0;
        while at < len {
            let address = start.plus(at);
            self.index.starts.push((address, self.program.nodes.len()));
            let entries = self.sites.remove(&address);
            at += match entries.filter(|entries| !self.is_shortcut(entries)) {
                Some(entries) => self.alternative(&entries, at, len - at, &mut pending)?,
                None => self.instruction(&mut decoder, code, start, at, at, None)?,
            };
        }
        // Compilers branch to a function's end for cases that cannot happen.
        (self.index.starts).push((start.plus(len), self.program.nodes.len()));
        self.push(Op::Trap, len);

        for variant in pending {
            let origin = self.program.nodes[variant.head].origin as usize;
            let (feature, start) = (variant.feature, self.program.nodes.len());
            if let Op::Alternative(variants) = &mut self.program.nodes[variant.head].op {
                variants.push(Variant { feature, start });
            }
            self.body(variant.code, origin)?;
            let (condition, to) = (None, Dest::Node(variant.resume));
            self.push(Op::Jump { condition, to }, origin);
        }
        let part = self.part();
        self.program.parts[part].nodes.end = self.program.nodes.len();
        Ok(())
    }

    /// Whether an alternative changes nothing that the checked code keeps: it opens or
    /// closes user memory, or it has a call do the work of a string instruction.
    fn is_shortcut(&self, entries: &[Entry<2>]) -> bool {
        const CLAC: &[u8] = &[0x0f, 0x01, 0xca];
        const STAC: &[u8] = &[0x0f, 0x01, 0xcb];
        entries.iter().all(|entry| {
            let [original, replacement] = [0, 1].map(|side| {
                let (start, len) = (entry.addresses[side], entry.record.bytes[4 + side].into());
                self.bytes(Span { start, len }).unwrap_or_default()
            });
            matches!(
                (original, replacement),
                ([0x90, 0x90, 0x90], CLAC | STAC)
                    | ([0xf3, 0xa4 | 0xaa, 0x90, 0x90, 0x90], [0xe8, _, _, _, _])
            )
        })
    }

    /// Adds the code that runs if no CPU feature says otherwise, and returns the site's length.
    fn alternative(
        &mut self,
        entries: &[Entry<2>],
        origin: usize,
        room: usize,
        pending: &mut Vec<Pending>,
    ) -> Result<usize, Error> {
        let lengths = entries.iter().map(|entry| entry.record.bytes[4]);
        let original = Span {
            start: entries[0].addresses[0],
            len: lengths.max().unwrap_or(0).into(),
        };
        let mut default = original;
        let mut variants = Vec::new();
        for entry in entries {
            let replacement = Span {
                start: entry.addresses[1],
                len: entry.record.bytes[5].into(),
            };
            if !(replacement.len.max(1)..=room).contains(&original.len)
                || self.bytes(replacement).is_none()
            {
                return Err(entry.refuse(Cause::BadEntry));
            }
            let code = match entry.word() & DIRECT_CALL {
                0 => replacement,
                _ => original,
            };
            match entry.word() & !DIRECT_CALL {
                ALWAYS => (default, variants) = (code, Vec::new()),
                feature => variants.push((feature, code)),
            }
        }
        let head = self.program.nodes.len();
        self.push(Op::Alternative(Vec::new()), origin);
        self.body(default, origin)?;
        pending.extend(variants.into_iter().map(|(feature, code)| Pending {
            head,
            feature,
            code,
            resume: self.program.nodes.len(),
        }));
        Ok(original.len)
    }

    fn body(&mut self, span: Span, origin: usize) -> Result<(), Error> {
        let code = (self.bytes(span)).ok_or_else(|| self.refuse(origin, Cause::BadExtent))?;
        let (first, body) = (self.program.nodes.len(), self.index.bodies.len());
        let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
        let mut at = 0;
        while at < span.len {
            at += self.instruction(&mut decoder, code, span.start, at, origin, Some(body))?;
        }
        self.index.bodies.push(Body {
            nodes: first..self.program.nodes.len(),
            end: span.start.plus(span.len),
        });
        Ok(())
    }

    /// Adds the instruction at `at` in `code`, which lies at `start`, and returns its length.
    fn instruction(
        &mut self,
        decoder: &mut Decoder,
        code: &'a [u8],
        start: Address,
        at: usize,
        origin: usize,
        body: Option<usize>,
    ) -> Result<usize, Error> {
        check_count(self.program.nodes.len())?;
        let address = start.plus(at);
        decoder.set_ip(address.offset as u64);
        let insn = (decoder.set_position(at).ok())
            .map(|()| decoder.decode())
            .filter(|insn| !insn.is_invalid())
            .ok_or_else(|| self.refuse(origin, Cause::Undecodable))?;
        let id = self.push(Op::Plain, origin);
        self.program.nodes[id].insn = insn;
        self.program.nodes[id].bytes = &code[at..at + insn.len()];
        self.index.sources[id] = Some(Source {
            address,
            constants: decoder.get_constant_offsets(&insn),
            body,
        });
        Ok(insn.len())
    }

    fn push(&mut self, op: Op, origin: usize) -> NodeId {
        self.index.sources.push(None);
        let node = Node::new(op, self.part(), origin as u32);
        self.program.nodes.push(node);
        self.program.nodes.len() - 1
    }

    fn bytes(&self, span: Span) -> Option<&'a [u8]> {
        let section = &self.program.module.sections[span.start.section];
        let rest = section.data.get(usize::try_from(span.start.offset).ok()?..);
        (rest?.get(..span.len)).filter(|_| self.program.roles[span.start.section] == Role::Code)
    }

    fn part(&self) -> usize {
        self.program.parts.len() - 1
    }

    fn refuse(&self, origin: usize, cause: Cause) -> Error {
        Error::Code {
            function: self.program.parts[self.part()].name.into(),
            offset: origin as u64,
            cause,
        }
    }
}
