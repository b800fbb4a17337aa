//! Everything outside `.text` that holds addresses, but for the patch sites.

use std::ops::Range;

use ringfence_kmod::elf::{R_X86_64_64, R_X86_64_PC32};

use crate::image::{Base, Image, Target, is_reserved};
use crate::sections::{self, Class, fault};
use crate::{Error, Rule};

const THIS_MODULE: &str = ".gnu.linkonce.this_module";
/// Where `struct module` keeps its name, less the terminator.
const MODULE_NAME: Range<usize> = 24..79;
/// `jmp rel32; ud1 %esp, %ecx`, the form that the kernel expects to patch.
const TRAMPOLINE: [u8; 8] = [0xe9, 0, 0, 0, 0, 0x0f, 0xb9, 0xcc];
/// The kernel's bound on a symbol's name, with its terminator.
const MAX_NAME: usize = 512;

pub fn check(image: &Image) -> Result<(), Error> {
    for section in &image.module.sections {
        if sections::class(&section.name) == Some(Class::Data) {
            for reloc in &section.relocs {
                if !may_take(image, image.target(reloc)) {
                    return Err(fault(Rule::CodeAddress, &section.name, reloc.offset));
                }
            }
        }
    }
    for row in image.rows(".static_call.text", 8, [(1, R_X86_64_PC32)])? {
        if row.bytes != TRAMPOLINE || !row.targets[0].plus(4).is_entry() {
            return Err(row.fault(Rule::Trampoline));
        }
    }
    this_module(image)?;
    exports(image, "__ksymtab", "__kcrctab")?;
    exports(image, "__ksymtab_gpl", "__kcrctab_gpl")
}

/// Whether data, or an operand of ordinary code, may hold this address.
pub fn may_take(image: &Image, target: Target) -> bool {
    matches!(
        target.base,
        Base::Data(_) | Base::Import(_) | Base::Preemption
    ) || target.is_entry()
        || is_trampoline(image, target)
}

fn is_trampoline(image: &Image, target: Target) -> bool {
    target.base == Base::Trampolines
        && target.offset % TRAMPOLINE.len() as i64 == 0
        && (0..image.trampolines as i64).contains(&target.offset)
}

fn this_module(image: &Image) -> Result<(), Error> {
    let refuse = |offset| Err(fault(Rule::ThisModule, THIS_MODULE, offset));
    let Some(section) = image.module.section(THIS_MODULE) else {
        return refuse(0);
    };
    let name = image.module.info("name").unwrap_or_default().as_bytes();
    if name.is_empty() || name.len() > MODULE_NAME.len() || section.data.len() <= MODULE_NAME.end {
        return refuse(0);
    }
    let mut expected = vec![0; section.data.len()];
    expected[MODULE_NAME][..name.len()].copy_from_slice(name);
    if let Some(offset) = (expected.iter().zip(&section.data)).position(|(a, b)| a != b) {
        return refuse(offset as u64);
    }
    for (index, reloc) in section.relocs.iter().enumerate() {
        let is_pointer = reloc.kind == R_X86_64_64 && reloc.offset % 8 == 0;
        let is_after_name = reloc.offset > MODULE_NAME.end as u64;
        if index >= 2 || !is_pointer || !is_after_name || !image.target(reloc).is_entry() {
            return refuse(reloc.offset);
        }
    }
    Ok(())
}

fn exports(image: &Image, table: &str, versions: &str) -> Result<(), Error> {
    let rows = image.rows(table, 12, [0, 4, 8].map(|field| (field, R_X86_64_PC32)))?;
    for row in &rows {
        let [value, name, namespace] = row.targets;
        let is_ours = (matches!(value.base, Base::Export(_)) && value.offset == 0)
            || is_trampoline(image, value)
            || image.data_at(value).is_some();
        let (true, Some(name), Some(_)) = (is_ours, string(image, name), string(image, namespace))
        else {
            return Err(row.fault(Rule::Export));
        };
        if is_reserved(name) {
            return Err(row.fault(Rule::ReservedName));
        }
    }
    // The kernel indexes the versions by the export's row, unchecked.
    match image.module.section(versions) {
        Some(crcs) if crcs.data.len() != rows.len() * 4 => Err(fault(Rule::Export, versions, 0)),
        _ => Ok(()),
    }
}

/// A terminated string that neither the loader nor the module can change.
fn string<'a>(image: &Image<'a>, target: Target) -> Option<&'a [u8]> {
    let (section, rest) = image.data_at(target)?;
    let length = rest.iter().take(MAX_NAME).position(|&byte| byte == 0)?;
    (section.name == "__ksymtab_strings" && section.relocs.is_empty()).then(|| &rest[..length])
}
