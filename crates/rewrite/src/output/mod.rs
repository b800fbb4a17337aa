//! From an analysed [`Program`] to the checked module.

mod assembler;
mod code;
mod encode;
mod guards;
mod marks;
mod orc;
mod switch;
mod symbols;
mod tables;

use ringfence_kmod::{Module, Place, Reloc, Section, Symbol, elf};

use crate::analysis::Analysis;
use crate::input::{Role, new_name};
use crate::program::Program;
use crate::{Error, Rewritten};

use assembler::{Referent, Text};
use marks::Marks;
use symbols::Symbols;

/// `.text` is the first section of the output.
const TEXT: usize = 0;

pub fn write(program: &Program, analysis: &Analysis) -> Result<Rewritten, Error> {
    let (text, marks, mut census) = code::emit(program, analysis)?;
    let mut writer = Writer::new(program, &text, &marks);
    let mut sections = vec![writer.text()];
    sections.extend(writer.kept(analysis));
    sections.extend(tables::generate(&mut writer, &marks));
    let mut module = Module {
        sections,
        symbols: Vec::new(),
    };
    writer.symbols.finish(&mut module)?;

    let code = program.module.sections.iter().filter(|s| s.is_code());
    census.text_before = code.map(|section| section.data.len()).sum();
    census.text_after = text.bytes.len();
    Ok(Rewritten {
        module,
        layout: marks.layout(&text),
        census,
    })
}

/// Builds sections. Their relocations index `symbols` until that is finished.
struct Writer<'a> {
    program: &'a Program<'a>,
    text: &'a Text,
    symbols: Symbols,
}

impl<'a> Writer<'a> {
    fn new(program: &'a Program<'a>, text: &'a Text, marks: &Marks) -> Self {
        let mut places = vec![None; program.roles.len()];
        for (position, index) in kept_sections(program).enumerate() {
            places[index] = Some(Place::Section(TEXT + 1 + position));
        }
        let mut moved: Vec<_> = (program.module.symbols.iter())
            .map(|symbol| {
                let place = match symbol.place {
                    Place::Section(index) => places[index]?,
                    other => other,
                };
                Some(Symbol {
                    place,
                    ..symbol.clone()
                })
            })
            .collect();
        for &(part, start, end) in &marks.parts {
            let part = &program.parts[part];
            let placed = |name: String, binding| Symbol {
                name,
                place: Place::Section(TEXT),
                value: text.offset(start).into(),
                size: (text.offset(end) - text.offset(start)).into(),
                kind: elf::STT_FUNC,
                binding,
            };
            for &index in &part.symbols {
                let symbol = &program.module.symbols[index];
                moved[index] = Some(placed(symbol.name.clone(), symbol.binding));
            }
            if part.symbols.is_empty() {
                moved.push(Some(placed(format!("{}.body", part.name), elf::STB_LOCAL)));
            }
        }
        Writer {
            program,
            text,
            symbols: Symbols::new(moved),
        }
    }

    fn text(&mut self) -> Section {
        let mut section = Section::new(".text", elf::SHF_ALLOC | elf::SHF_EXECINSTR, 16);
        section.data = self.text.bytes.clone();
        for reference in &self.text.references {
            let (symbol, addend) = match &reference.to {
                Referent::Symbol(symbol) => (*symbol, 0),
                Referent::Section(index) => (self.kept_symbol(*index), 0),
                Referent::Coverage => (self.kept_symbol(usize::MAX), 0),
                Referent::Named(name) => (self.symbols.undefined(name), 0),
                Referent::Label(label) => {
                    (self.symbols.section(TEXT), self.text.offset(*label).into())
                }
            };
            section.relocs.push(Reloc {
                offset: self.text.offset(reference.at).into(),
                kind: reference.kind,
                symbol,
                addend: reference.addend.wrapping_add(addend),
            });
        }
        section
    }

    /// The symbol for the start of a section of the original module; past the last, for
    /// the first that is generated.
    fn kept_symbol(&mut self, index: usize) -> usize {
        let before = kept_sections(self.program).take_while(|&kept| kept < index);
        self.symbols.section(TEXT + 1 + before.count())
    }

    /// The sections that stay, with their function pointers turned to gates.
    fn kept(&mut self, analysis: &Analysis) -> Vec<Section> {
        let program = self.program;
        let mut pointers = program.pointers.iter().peekable();
        let mut labels = program.labels.iter().peekable();
        let sections = kept_sections(program).map(|index| {
            let mut section = program.module.sections[index].clone();
            section.name = new_name(&section);
            let is_export = matches!(section.name.as_str(), "__ksymtab" | "__ksymtab_gpl");
            let prefix = if is_export { "export" } else { "entry" };
            while let Some(&(_, position, function)) = pointers.next_if(|p| p.0 == index) {
                let reloc = &mut section.relocs[position];
                reloc.symbol = self.symbols.undefined(&gate(prefix, analysis, function));
                reloc.addend = match program.roles[index] {
                    Role::Trampolines => -4,
                    _ => 0,
                };
            }
            while let Some(label) = labels.next_if(|label| label.section == index) {
                let reloc = &mut section.relocs[label.reloc];
                let offset = reloc.offset as i64;
                reloc.symbol = self.kept_symbol(index);
                reloc.addend = offset + (offset - label.table) * i64::from(label.is_relative);
            }
            section
        });
        sections.collect()
    }
}

fn kept_sections(program: &Program) -> impl Iterator<Item = usize> {
    (0..program.roles.len())
        .filter(|&index| matches!(program.roles[index], Role::Kept | Role::Trampolines))
}

/// The symbol of an entry's gate.
fn gate(prefix: &str, analysis: &Analysis, function: usize) -> String {
    let number = analysis.entries.partition_point(|&entry| entry < function);
    format!("__rf_{prefix}.{number}")
}
