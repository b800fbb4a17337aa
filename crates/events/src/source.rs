//! Source lines from the DWARF of a module, which is an object that is not yet linked.

use std::collections::HashMap;

use addr2line::Context;
use addr2line::gimli::{self, EndianSlice, LittleEndian};
use ringfence_kmod::{Module, Place, Section};

pub(crate) struct SourceMap<'a> {
    module: &'a Module,
    dwarf: gimli::DwarfSections<Vec<u8>>,
}

impl<'a> SourceMap<'a> {
    /// `None` if the module has no debug information.
    pub fn new(module: &'a Module) -> Option<Self> {
        module.section(".debug_info")?;
        let load = |id: gimli::SectionId| {
            let data = module.section(id.name()).map(|s| relocated(module, s));
            Ok::<_, gimli::Error>(data.unwrap_or_default())
        };
        let dwarf = gimli::DwarfSections::load(load).ok()?;
        Some(SourceMap { module, dwarf })
    }

    /// Finds the file and the line of an offset in a function. It takes the innermost line in
    /// the function's own file: a store in an inlined kernel helper is put down to the line
    /// that used the helper.
    pub fn finder(&self) -> impl Fn(&str, u64) -> Option<(String, u32)> {
        let symbols = self.module.symbols.iter().rev();
        let starts: HashMap<_, _> = symbols
            .filter_map(|s| match s.place {
                Place::Section(index) => {
                    Some((&*s.name, base(self.module, index).wrapping_add(s.value)))
                }
                _ => None,
            })
            .collect();
        let dwarf = self.dwarf.borrow(|d| EndianSlice::new(d, LittleEndian));
        let context = Context::from_dwarf(dwarf).ok();
        move |function, offset| {
            let lookup =
                (context.as_ref()?).find_frames(starts.get(function)?.checked_add(offset)?);
            let mut frames = lookup.skip_all_loads().ok()?;
            let mut lines = Vec::new();
            while let Some(frame) = frames.next().ok()? {
                lines.extend(frame.location.and_then(|at| at.file.zip(at.line)));
            }
            let (own, _) = lines.last()?;
            let (_, line) = lines.iter().find(|(file, _)| file == own)?;
            // What precedes `./` is only the folder in which the compiler ran.
            Some((own.rsplit("/./").next()?.into(), *line))
        }
    }
}

/// Gives each loaded section addresses of its own. References into debug sections stay offsets.
fn base(module: &Module, index: usize) -> u64 {
    match module.sections[index].is_loaded() {
        true => (index as u64 + 1) << 32,
        false => 0,
    }
}

fn relocated(module: &Module, section: &Section) -> Vec<u8> {
    let mut data = section.data.clone();
    for reloc in &section.relocs {
        if let Some(((index, offset), width)) = module.target(reloc).zip(reloc.width()) {
            let value = base(module, index).wrapping_add_signed(offset);
            data[reloc.offset as usize..][..width as usize]
                .copy_from_slice(&value.to_le_bytes()[..width as usize]);
        }
    }
    data
}
