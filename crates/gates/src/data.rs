//! The section that holds the descriptor and all that it points to.

use rustc_hash::FxHashMap;

use crate::asm::Label;

/// An address that the loader fills in.
#[derive(Clone, Debug)]
pub enum Address {
    Import(String, i64),
    /// In one of the module's own sections.
    Section(usize, i64),
    /// In the descriptor's section.
    Data(u64),
    Gate(Label),
}

#[derive(Default)]
pub struct Data {
    pub bytes: Vec<u8>,
    pub pointers: Vec<(u64, Address)>,
    texts: FxHashMap<String, u64>,
}

impl Data {
    /// The offset of that many new zeroed bytes.
    pub fn allocate(&mut self, size: u64) -> u64 {
        let start = self.bytes.len().next_multiple_of(8);
        self.bytes.resize(start + size as usize, 0);
        start as u64
    }

    pub fn word(&mut self, at: u64, value: u64) {
        self.bytes[at as usize..][..8].copy_from_slice(&value.to_le_bytes());
    }

    pub fn pointer(&mut self, at: u64, to: Address) {
        self.pointers.push((at, to));
    }

    pub fn text(&mut self, text: &str) -> Address {
        Address::Data(*self.texts.entry(text.into()).or_insert_with(|| {
            let start = self.bytes.len() as u64;
            self.bytes.extend(text.bytes().chain([0]));
            start
        }))
    }

    pub fn text_at(&mut self, at: u64, text: &str) {
        let text = self.text(text);
        self.pointer(at, text);
    }
}
