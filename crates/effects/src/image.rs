//! The parts of a vmlinux that are read. It needs no symbol table.

use std::ffi::CStr;

use object::{Object, ObjectSection};
use rustc_hash::{FxHashMap, FxHashSet};

/// Of `struct kernel_symbol`, and of `struct bug_entry`.
const RECORD: usize = 12;
const BUGFLAG_WARNING: u8 = 1;

#[derive(Default)]
pub struct Image<'a> {
    /// The address of the text.
    pub start: u64,
    pub text: &'a [u8],
    pub exports: FxHashMap<&'a str, u64>,
    /// Each `ud2` that is a warning, after which the code goes on.
    pub warnings: FxHashSet<u64>,
}

/// Each record of a table, with the addresses that its first two fields lead to.
fn records((start, table): (u64, &[u8])) -> impl Iterator<Item = (&[u8], [u64; 2])> {
    let places = (start..).step_by(RECORD);
    (table.chunks_exact(RECORD).zip(places)).map(|(record, place)| {
        let follow = |at: usize| {
            let distance = i32::from_le_bytes(std::array::from_fn(|byte| record[at + byte]));
            place.wrapping_add_signed(at as i64 + i64::from(distance))
        };
        (record, [follow(0), follow(4)])
    })
}

impl<'a> Image<'a> {
    pub fn parse(vmlinux: &'a [u8]) -> Result<Self, object::Error> {
        let file = object::File::parse(vmlinux)?;
        let section = |name| match file.section_by_name(name) {
            Some(section) => section.data().map(|data| (section.address(), data)),
            None => Ok((0, &[][..])),
        };
        let ((start, text), (first, names)) = (section(".text")?, section("__ksymtab_strings")?);
        let mut image = Image {
            start,
            text,
            ..Image::default()
        };
        let exports = records(section("__ksymtab")?).chain(records(section("__ksymtab_gpl")?));
        image
            .exports
            .extend(exports.filter_map(|(_, [value, name])| {
                let name = names.get(name.wrapping_sub(first) as usize..)?;
                Some((CStr::from_bytes_until_nul(name).ok()?.to_str().ok()?, value))
            }));
        let bugs = records(section("__bug_table")?);
        let warnings = bugs.filter(|(record, _)| record[10] & BUGFLAG_WARNING != 0);
        image.warnings.extend(warnings.map(|(_, [at, _])| at));
        Ok(image)
    }

    pub(crate) fn code_at(&self, address: u64) -> Option<&'a [u8]> {
        let rest = self.text.get(address.checked_sub(self.start)? as usize..)?;
        (!rest.is_empty()).then_some(rest)
    }
}
