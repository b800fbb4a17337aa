//! Builds modules from hexadecimal text, so that a test can state any bytes at all.
//!
//! | Word | Meaning |
//! |---|---|
//! | `[NAME]` | What follows goes in this section. |
//! | `48c7c0` | Bytes. |
//! | `NAME:`, `fn:NAME`, `sym:NAME` | A label; one with a function symbol; one with a plain symbol. |
//! | `@X`, `>X`, `>>X` | A relative field: counted from its end; from its start; the same in 64 bits. |
//! | `=X`, `==X` | An absolute field of 32 or 64 bits. |
//! | `$X` | The offset of a label, in 32 bits, with no relocation. |
//! | `sp:N`, `orc:HEX` | An unwind entry: `N` bytes pushed; any six bytes. |
//!
//! `X` is a label or an import, perhaps with `+N` or `-N`. `#` starts a comment.

use std::collections::HashMap;

use ringfence_kmod::elf::*;
use ringfence_kmod::{Module, Place, Reloc, Section, Symbol};

#[derive(Default)]
struct Assembler<'a> {
    module: Module,
    labels: HashMap<&'a str, (usize, u64)>,
    /// Section, offset, kind of relocation, operand and addend.
    fields: Vec<(usize, u64, u32, &'a str, i64)>,
}

pub fn assemble(source: &str) -> Module {
    let mut assembler = Assembler::default();
    let mut section = assembler.section(".text");
    let (places, entries) = (
        assembler.section(".orc_unwind_ip"),
        assembler.section(".orc_unwind"),
    );
    let lines = source.lines().map(|line| line.split('#').next().unwrap());
    for word in lines.flat_map(str::split_whitespace) {
        let here = assembler.module.sections[section].data.len() as u64;
        let unwind = match word.split_once(':') {
            Some(("sp", pushed)) => {
                let [low, high] = (pushed.parse::<u16>().unwrap() + 8).to_le_bytes();
                vec![low, high, 0, 0, 5, 2]
            }
            Some(("orc", entry)) => hex(entry),
            Some((name, "")) => {
                assembler.label(name, section, here);
                continue;
            }
            Some((kind, name)) => {
                assembler.label(name, section, here);
                let kind = if kind == "fn" { STT_FUNC } else { STT_NOTYPE };
                (assembler.module.symbols).push(defined(name, kind, section, here));
                continue;
            }
            None => {
                match word.strip_prefix('[') {
                    Some(name) => section = assembler.section(name.trim_end_matches(']')),
                    None => assembler.emit(section, word),
                }
                continue;
            }
        };
        assembler.module.sections[entries].data.extend(unwind);
        // The first symbol is that of the first section.
        assembler.module.sections[places].push_reloc(R_X86_64_PC32, 0, here as i64);
    }
    assembler.link()
}

impl<'a> Assembler<'a> {
    fn section(&mut self, name: &str) -> usize {
        self.module.find_section(name).unwrap_or_else(|| {
            let flags = match name {
                ".text" | ".static_call.text" => SHF_ALLOC | SHF_EXECINSTR,
                ".data" | "__bug_table" | ".gnu.linkonce.this_module" => SHF_ALLOC | SHF_WRITE,
                ".ringfence.entries" | ".comment" => 0,
                _ => SHF_ALLOC,
            };
            let index = self.module.sections.len();
            self.module.sections.push(Section::new(name, flags, 8));
            self.module.symbols.push(defined("", STT_SECTION, index, 0));
            index
        })
    }

    fn label(&mut self, name: &'a str, section: usize, offset: u64) {
        let old = self.labels.insert(name, (section, offset));
        assert_eq!(old, None, "{name} is defined twice");
    }

    fn emit(&mut self, section: usize, word: &'a str) {
        let data = &mut self.module.sections[section].data;
        let operand = word.trim_start_matches(['@', '>', '=', '$']);
        let (kind, width, addend) = match &word[..word.len() - operand.len()] {
            "" => return data.extend(hex(word)),
            "@" => (R_X86_64_PC32, 4, -4),
            ">" => (R_X86_64_PC32, 4, 0),
            ">>" => (R_X86_64_PC64, 8, 0),
            "=" => (R_X86_64_32S, 4, 0),
            "==" => (R_X86_64_64, 8, 0),
            "$" => (R_X86_64_NONE, 4, 0),
            _ => panic!("{word} is not a field"),
        };
        (self.fields).push((section, data.len() as u64, kind, operand, addend));
        data.resize(data.len() + width, 0);
    }

    fn link(mut self) -> Module {
        for (section, offset, kind, operand, addend) in self.fields {
            let (name, extra) = operand.split_at(operand.find(['+', '-']).unwrap_or(operand.len()));
            let addend = addend + extra.parse().unwrap_or(0);
            let (wanted, addend) = match self.labels.get(name) {
                Some(&(home, at)) => (defined("", STT_SECTION, home, 0), addend + at as i64),
                None => (Symbol::undefined(name), addend),
            };
            let section = &mut self.module.sections[section];
            if kind == R_X86_64_NONE {
                section.data[offset as usize..][..4].copy_from_slice(&addend.to_le_bytes()[..4]);
                continue;
            }
            let symbols = &mut self.module.symbols;
            let symbol = (symbols.iter().position(|s| *s == wanted)).unwrap_or_else(|| {
                symbols.push(wanted);
                symbols.len() - 1
            });
            section.relocs.push(Reloc {
                offset,
                kind,
                symbol,
                addend,
            });
        }
        self.module
    }
}

fn defined(name: &str, kind: u8, section: usize, value: u64) -> Symbol {
    Symbol {
        place: Place::Section(section),
        value,
        kind,
        ..Symbol::undefined(name)
    }
}

fn hex(digits: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).expect(digits);
    (0..digits.len()).step_by(2).map(byte).collect()
}
