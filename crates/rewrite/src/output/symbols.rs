//! The output's symbol table.

use ringfence_kmod::{Module, Place, Symbol, elf};
use rustc_hash::FxHashMap;

use crate::{Cause, Error};

/// The original symbols at their original indices, then new ones.
pub struct Symbols {
    /// `None` for a symbol whose section or code is gone.
    all: Vec<Option<Symbol>>,
    undefined: FxHashMap<String, usize>,
    sections: FxHashMap<usize, usize>,
}

impl Symbols {
    pub fn new(all: Vec<Option<Symbol>>) -> Self {
        let undefined = (all.iter().enumerate())
            .filter_map(|(index, symbol)| Some((index, symbol.as_ref()?)))
            .filter(|(_, symbol)| symbol.place == Place::Undefined)
            .map(|(index, symbol)| (symbol.name.clone(), index))
            .collect();
        Symbols {
            all,
            undefined,
            sections: FxHashMap::default(),
        }
    }

    pub fn undefined(&mut self, name: &str) -> usize {
        if let Some(&index) = self.undefined.get(name) {
            return index;
        }
        self.undefined.insert(name.into(), self.all.len());
        self.all.push(Some(Symbol::undefined(name)));
        self.all.len() - 1
    }

    /// The symbol for the start of a generated section.
    pub fn section(&mut self, section: usize) -> usize {
        *self.sections.entry(section).or_insert_with(|| {
            self.all.push(Some(Symbol {
                place: Place::Section(section),
                kind: elf::STT_SECTION,
                binding: elf::STB_LOCAL,
                ..Symbol::undefined("")
            }));
            self.all.len() - 1
        })
    }

    /// Gives `module` its symbols, without the imports that it no longer names,
    /// and renumbers its relocations to match.
    pub fn finish(self, module: &mut Module) -> Result<(), Error> {
        let mut is_used = vec![false; self.all.len()];
        for reloc in module.sections.iter().flat_map(|section| &section.relocs) {
            is_used[reloc.symbol] = true;
        }
        let numbers: Vec<_> = (self.all.into_iter().zip(is_used))
            .map(|(symbol, is_used)| {
                let symbol = symbol.filter(|symbol| is_used || symbol.place != Place::Undefined)?;
                module.symbols.push(symbol);
                Some(module.symbols.len() - 1)
            })
            .collect();
        for section in &mut module.sections {
            for reloc in &mut section.relocs {
                reloc.symbol = numbers[reloc.symbol].ok_or_else(|| Error::Data {
                    section: section.name.clone(),
                    offset: reloc.offset,
                    cause: Cause::DroppedTarget,
                })?;
            }
        }
        Ok(())
    }
}
