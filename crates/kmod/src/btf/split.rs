//! A module's BTF numbers its types and strings from where those of vmlinux end. To follow
//! another module's, it must be numbered anew.

use std::borrow::Cow;

use super::*;

impl Btf<'_> {
    /// A module's BTF, in the form in which it can extend this.
    pub fn renumbered<'b>(&self, data: &'b [u8]) -> Result<Cow<'b, [u8]>, Error> {
        let [vmlinux, others @ ..] = &self.strings[..] else {
            return Ok(data.into());
        };
        if others.is_empty() {
            return Ok(data.into());
        }
        // The first number that moves, and how far.
        let types = (
            self.vmlinux_records + 1,
            self.records.len() - self.vmlinux_records,
        );
        let strings = (vmlinux.len(), others.iter().map(|table| table.len()).sum());

        let mut moved = data.to_vec();
        let mut at = word(data, 1) as usize + word(data, 2) as usize;
        let mut rest = part(data, 2)?;
        while !rest.is_empty() {
            let record;
            (record, rest) = split_record(rest)?;
            for index in 0..record.len() / 4 {
                let (first, by) = match meaning(kind(record), index) {
                    Word::Name => strings,
                    Word::Type => types,
                    Word::Other => continue,
                };
                let number = word(record, index);
                if number as usize >= first {
                    let number = number.saturating_add(by as u32);
                    moved[at + 4 * index..][..4].copy_from_slice(&number.to_le_bytes());
                }
            }
            at += record.len();
        }
        Ok(moved.into())
    }
}

enum Word {
    Name,
    Type,
    Other,
}

/// Of a record's word, as far as it is ever read.
fn meaning(kind: u32, index: usize) -> Word {
    match (kind, index) {
        (_, 0) => Word::Name,
        (PTR | TYPEDEF | VOLATILE | CONST | RESTRICT | FUNC | FUNC_PROTO | TYPE_TAG, 2) => {
            Word::Type
        }
        (ARRAY, 3) => Word::Type,
        (STRUCT | UNION | ENUM64, 3..) if index.is_multiple_of(3) => Word::Name,
        (STRUCT | UNION, 3..) if index % 3 == 1 => Word::Type,
        (ENUM, 3..) if index % 2 == 1 => Word::Name,
        (FUNC_PROTO, 3..) if index.is_multiple_of(2) => Word::Type,
        _ => Word::Other,
    }
}
