//! The places in the new `.text` that tables and the layout name.

use super::assembler::{Label, Text};
use super::orc::Orc;
use crate::program::{PartId, Record};
use crate::{Check, Class, Layout, Range, Site};

/// Each list is in the order of its first label.
#[derive(Default)]
pub struct Marks<'a> {
    /// Each part that has any code, with its start and end.
    pub parts: Vec<(PartId, Label, Label)>,
    /// The start of each entry.
    pub entries: Vec<Label>,
    pub orc: Vec<(Label, Orc)>,
    /// The instruction, its fix-up and the entry's data.
    pub exceptions: Vec<(Label, Label, u32)>,
    pub jump_labels: Vec<(Label, Label, &'a Record)>,
    pub warnings: Vec<(Label, &'a Record)>,
    /// The site, the variant and its feature.
    pub alternatives: Vec<(Label, Label, u32)>,
    pub returns: Vec<Label>,
    pub fentries: Vec<Label>,
    pub seals: Vec<Label>,
    /// The immediate, its width and its kind.
    pub tags: Vec<(Label, u16, u16)>,
    /// The return address and the original offset.
    pub origins: Vec<(Label, u32)>,
    pub classes: Vec<(Label, Class)>,
    /// The first instruction, how many stores it serves, and whether it is inline.
    pub checks: Vec<(Label, usize, bool)>,
    pub sites: Vec<Site>,
}

impl Marks<'_> {
    pub fn layout(&self, text: &Text) -> Layout {
        let ranges = (runs(&self.classes, text).into_iter())
            .map(|(start, end, class)| Range { start, end, class })
            .collect();
        let checks = (self.checks.iter())
            .map(|&(start, stores, inline)| Check {
                offset: text.offset(start),
                stores: stores as u32,
                inline,
            })
            .collect();
        let sites = self.sites.clone();
        Layout {
            ranges,
            checks,
            sites,
        }
    }
}

/// Turns the places where a value changes into runs that are neither empty nor mergeable.
pub fn runs<T: Copy + PartialEq>(changes: &[(Label, T)], text: &Text) -> Vec<(u32, u32, T)> {
    let starts = changes.iter().map(|&(label, _)| text.offset(label));
    let ends = starts.skip(1).chain([text.bytes.len() as u32]);
    let mut runs = Vec::<(u32, u32, T)>::new();
    for (&(label, value), end) in changes.iter().zip(ends) {
        match runs.last_mut() {
            _ if text.offset(label) == end => {}
            Some(last) if last.2 == value => last.1 = end,
            _ => runs.push((text.offset(label), end, value)),
        }
    }
    runs
}
