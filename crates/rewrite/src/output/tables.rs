//! Generates every section that refers to places in `.text`.

use ringfence_kmod::{Reloc, Section, elf};

use super::assembler::{Branch, Label};
use super::encode::NOP5;
use super::marks::{Marks, runs};
use super::{TEXT, Writer, kept_sections};
use crate::program::Record;

const READ_ONLY: u32 = elf::SHF_ALLOC;
const WRITABLE: u32 = elf::SHF_ALLOC | elf::SHF_WRITE;

/// The sections that follow the kept ones.
pub(super) fn generate(writer: &mut Writer, marks: &Marks) -> Vec<Section> {
    let first = TEXT + 1 + kept_sections(writer.program).count();
    let mut sections = Vec::new();
    let options = writer.program.options;
    sections.extend(options.coverage.then(|| Section {
        data: vec![0; marks.checks.len()],
        ..Section::new(".ringfence.coverage", WRITABLE, 1)
    }));
    sections.extend(
        options
            .reads
            .then(|| Section::new(".ringfence.reads", 0, 1)),
    );
    if !marks.alternatives.is_empty() {
        sections.extend(writer.alternatives(marks, first + sections.len()));
    }
    sections.extend(writer.orc(marks));
    let (relative, absolute) = (elf::R_X86_64_PC32, elf::R_X86_64_64);
    sections.extend([
        writer.exceptions(marks),
        writer.list(".return_sites", READ_ONLY, relative, &marks.returns),
        writer.list(".retpoline_sites", READ_ONLY, relative, &[]),
        writer.list(".ringfence.entries", 0, absolute, &marks.entries),
        writer.tags(marks),
        writer.origins(marks),
    ]);
    let optional = [
        writer.jump_labels(marks),
        writer.warnings(marks),
        writer.list("__mcount_loc", READ_ONLY, absolute, &marks.fentries),
        writer.list(".ibt_endbr_seal", READ_ONLY, relative, &marks.seals),
    ];
    sections.extend(optional.into_iter().filter(|s| !s.data.is_empty()));
    sections
}

impl Writer<'_> {
    fn point(&mut self, section: &mut Section, kind: u32, label: Label) {
        let offset = self.text.offset(label);
        section.push_reloc(kind, self.symbols.section(TEXT), offset.into());
    }

    /// Appends an entry's code addresses, each relative to its field.
    fn addresses<const N: usize>(&mut self, section: &mut Section, labels: [Label; N]) {
        for label in labels {
            self.point(section, elf::R_X86_64_PC32, label);
        }
    }

    fn list(&mut self, name: &str, flags: u32, kind: u32, labels: &[Label]) -> Section {
        let align = if kind == elf::R_X86_64_64 { 8 } else { 4 };
        let mut section = Section::new(name, flags, align);
        for &label in labels {
            self.point(&mut section, kind, label);
        }
        section
    }

    /// The replacements, which will be section `index`, and the table.
    fn alternatives(&mut self, marks: &Marks, index: usize) -> [Section; 2] {
        let mut jumps = Section::new(".altinstr_replacement", READ_ONLY, 1);
        let mut table = Section::new(".altinstructions", READ_ONLY, 1);
        let has_flags = self.program.dialect.alternative_flags;
        let width = if has_flags { 4 } else { 2 };
        for &(site, variant, feature) in &marks.alternatives {
            self.addresses(&mut table, [site]);
            let replacement = jumps.data.len() as i64;
            table.push_reloc(elf::R_X86_64_PC32, self.symbols.section(index), replacement);
            table.data.extend(&feature.to_le_bytes()[..width]);
            table.data.extend([NOP5.len() as u8; 2]);

            jumps.data.extend(Branch::LongJump.opcode());
            let distance = i64::from(self.text.offset(variant)) - 4;
            jumps.push_reloc(elf::R_X86_64_PC32, self.symbols.section(TEXT), distance);
        }
        [jumps, table]
    }

    fn orc(&mut self, marks: &Marks) -> [Section; 2] {
        let mut entries = Section::new(".orc_unwind", READ_ONLY, 2);
        let mut addresses = Section::new(".orc_unwind_ip", READ_ONLY, 4);
        // No entry lies at the very end, where the linker's own first entry may.
        for (start, _, entry) in runs(&marks.orc, self.text) {
            entries.data.extend(entry);
            addresses.push_reloc(elf::R_X86_64_PC32, self.symbols.section(TEXT), start.into());
        }
        [entries, addresses]
    }

    fn exceptions(&mut self, marks: &Marks) -> Section {
        let mut section = Section::new("__ex_table", READ_ONLY, 4);
        for &(site, fixup, data) in &marks.exceptions {
            self.addresses(&mut section, [site, fixup]);
            section.data.extend(data.to_le_bytes());
        }
        section
    }

    fn jump_labels(&mut self, marks: &Marks) -> Section {
        let mut section = Section::new("__jump_table", WRITABLE, 8);
        for &(site, target, record) in &marks.jump_labels {
            self.addresses(&mut section, [site, target]);
            append(&mut section, record);
        }
        section
    }

    fn warnings(&mut self, marks: &Marks) -> Section {
        let mut section = Section::new("__bug_table", WRITABLE, 4);
        for &(site, record) in &marks.warnings {
            self.addresses(&mut section, [site]);
            append(&mut section, record);
        }
        section
    }

    fn tags(&self, marks: &Marks) -> Section {
        let mut section = Section::new(".ringfence.tags", READ_ONLY, 4);
        for &(immediate, width, kind) in &marks.tags {
            (section.data).extend(self.text.offset(immediate).to_le_bytes());
            section.data.extend(width.to_le_bytes());
            section.data.extend(kind.to_le_bytes());
        }
        section
    }

    fn origins(&self, marks: &Marks) -> Section {
        let mut section = Section::new(".ringfence.origins", READ_ONLY, 4);
        for &(after_call, origin) in &marks.origins {
            (section.data).extend(self.text.offset(after_call).to_le_bytes());
            section.data.extend(origin.to_le_bytes());
        }
        section
    }
}

fn append(section: &mut Section, record: &Record) {
    let offset = section.data.len() as u64;
    (section.relocs).extend(record.reloc.map(|reloc| Reloc { offset, ..reloc }));
    section.data.extend(&record.bytes);
}
