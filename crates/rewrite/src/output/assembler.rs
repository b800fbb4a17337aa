//! Collects code whose branches and padding have no size yet, and lays it out.

use std::borrow::Cow;

pub const INT3: u8 = 0xcc;
const FUNCTION_ALIGNMENT: u32 = 16;
/// Each pass can only shorten more branches, so stopping early is safe.
const SHORTENING_PASSES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(usize);

/// A place in the code: after so many fixed bytes and so many gaps.
#[derive(Clone, Copy, Default)]
struct Position {
    bytes: u32,
    gaps: u32,
}

/// What is filled in at layout, after `bytes` fixed bytes.
struct Gap {
    bytes: u32,
    filling: Filling,
    len: u32,
}

enum Filling {
    Padding,
    Branch(Branch, Label),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Branch {
    Call,
    /// Five bytes long, however near its target.
    LongJump,
    Jump,
    /// With the low four bits of the opcode.
    If(u8),
}

/// A field that the loader fills in.
pub struct Reference {
    pub at: Label,
    /// `R_X86_64_*`.
    pub kind: u32,
    pub to: Referent,
    pub addend: i64,
}

pub enum Referent {
    /// A symbol of the original module.
    Symbol(usize),
    /// The start of one of its sections that is kept.
    Section(usize),
    /// The start of `.ringfence.coverage`.
    Coverage,
    /// An undefined symbol.
    Named(Cow<'static, str>),
    Label(Label),
}

#[derive(Default)]
pub struct Assembler {
    bytes: Vec<u8>,
    gaps: Vec<Gap>,
    labels: Vec<Position>,
    references: Vec<Reference>,
}

/// Finished code.
pub struct Text {
    pub bytes: Vec<u8>,
    pub references: Vec<Reference>,
    offsets: Vec<u32>,
}

impl Text {
    pub fn offset(&self, label: Label) -> u32 {
        self.offsets[label.0]
    }
}

impl Assembler {
    /// A label to be bound later.
    pub fn label(&mut self) -> Label {
        self.labels.push(Position::default());
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = Position {
            bytes: self.bytes.len() as u32,
            gaps: self.gaps.len() as u32,
        };
    }

    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.bind(label);
        label
    }

    /// How many bytes have been put, without branches and padding.
    pub fn fixed_len(&self) -> usize {
        self.bytes.len()
    }

    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Has the loader fill in the field that starts `back` bytes ago.
    pub fn refer(&mut self, back: usize, kind: u32, to: Referent, addend: i64) {
        let at = self.here();
        self.labels[at.0].bytes -= back as u32;
        self.references.push(Reference {
            at,
            kind,
            to,
            addend,
        });
    }

    pub fn branch(&mut self, branch: Branch, to: Label) {
        let len = branch.opcode().len() as u32 + 4;
        self.gap(Filling::Branch(branch, to), len);
    }

    pub fn align_function(&mut self) {
        self.gap(Filling::Padding, FUNCTION_ALIGNMENT - 1);
    }

    fn gap(&mut self, filling: Filling, len: u32) {
        self.gaps.push(Gap {
            bytes: self.bytes.len() as u32,
            filling,
            len,
        });
    }

    pub fn finish(mut self) -> Text {
        // Every gap starts at its longest, so a branch that fits now will still fit.
        for _ in 0..SHORTENING_PASSES {
            let before = self.gap_totals();
            for (gap, total) in self.gaps.iter_mut().zip(&before) {
                if let Filling::Branch(Branch::Jump | Branch::If(_), to) = gap.filling {
                    let (start, target) = (gap.bytes + total, self.labels[to.0].offset(&before));
                    let end = start + if target > start { gap.len } else { 2 };
                    if i8::try_from(i64::from(target) - i64::from(end)).is_ok() {
                        gap.len = 2;
                    }
                }
            }
        }
        let mut total = 0;
        for gap in &mut self.gaps {
            if let Filling::Padding = gap.filling {
                gap.len = (gap.bytes + total).wrapping_neg() % FUNCTION_ALIGNMENT;
            }
            total += gap.len;
        }

        let before = self.gap_totals();
        let offsets: Vec<_> = self.labels.iter().map(|at| at.offset(&before)).collect();
        let mut bytes = Vec::with_capacity(self.bytes.len() + total as usize);
        let mut copied = 0;
        for gap in &self.gaps {
            bytes.extend_from_slice(&self.bytes[copied..gap.bytes as usize]);
            copied = gap.bytes as usize;
            let end = bytes.len() + gap.len as usize;
            match gap.filling {
                Filling::Padding => bytes.resize(end, INT3),
                Filling::Branch(branch, to) => {
                    let distance = offsets[to.0].wrapping_sub(end as u32).to_le_bytes();
                    match (branch, gap.len) {
                        (Branch::If(condition), 2) => bytes.extend([0x70 | condition, distance[0]]),
                        (_, 2) => bytes.extend([0xeb, distance[0]]),
                        _ => bytes.extend(branch.opcode().chain(distance)),
                    }
                }
            }
        }
        bytes.extend_from_slice(&self.bytes[copied..]);
        Text {
            bytes,
            references: self.references,
            offsets,
        }
    }

    /// For each count of gaps, their length together.
    fn gap_totals(&self) -> Vec<u32> {
        let sums = self.gaps.iter().scan(0, |total, gap| {
            *total += gap.len;
            Some(*total)
        });
        std::iter::once(0).chain(sums).collect()
    }
}

impl Position {
    fn offset(self, gap_totals: &[u32]) -> u32 {
        self.bytes + gap_totals[self.gaps as usize]
    }
}

impl Branch {
    pub fn jump(condition: Option<u8>) -> Branch {
        condition.map_or(Branch::Jump, Branch::If)
    }

    /// The opcode of the form with a 32-bit distance.
    pub fn opcode(self) -> impl ExactSizeIterator<Item = u8> {
        let (bytes, len) = match self {
            Branch::Call => ([0xe8, 0], 1),
            Branch::Jump | Branch::LongJump => ([0xe9, 0], 1),
            Branch::If(condition) => ([0x0f, 0x80 | condition], 2),
        };
        bytes.into_iter().take(len)
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn branches_land_on_their_labels(
            blocks in prop::collection::vec((0..70usize, 0..4u8, any::<prop::sample::Index>(), any::<bool>()), 1..30),
        ) {
            let mut asm = Assembler::default();
            let labels: Vec<_> = blocks.iter().map(|_| asm.label()).collect();
            let mut sites = Vec::new();
            for (&(filler, kind, to, is_aligned), &label) in blocks.iter().zip(&labels) {
                if is_aligned {
                    asm.align_function();
                }
                asm.bind(label);
                asm.put(&vec![0x90; filler]);
                let branch = [Branch::Call, Branch::LongJump, Branch::Jump, Branch::If(5)][usize::from(kind)];
                sites.push((asm.here(), branch, *to.get(&labels)));
                asm.branch(branch, *to.get(&labels));
            }
            let text = asm.finish();
            for (site, branch, to) in sites {
                let at = text.offset(site);
                let insn = Decoder::with_ip(64, &text.bytes[at as usize..], at.into(), DecoderOptions::NONE).decode();
                prop_assert_eq!(insn.near_branch_target(), u64::from(text.offset(to)));
                match branch {
                    Branch::Call | Branch::LongJump => prop_assert_eq!(insn.len(), 5),
                    _ if at.abs_diff(text.offset(to)) < 16 => prop_assert_eq!(insn.len(), 2),
                    _ => {}
                }
            }
            for (block, &label) in blocks.iter().zip(&labels) {
                prop_assert!(!block.3 || text.offset(label).is_multiple_of(FUNCTION_ALIGNMENT));
            }
        }
    }
}
