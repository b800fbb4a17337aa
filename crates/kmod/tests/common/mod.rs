//! Seeded settings, and ways to damage a file.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[derive(Clone, Debug)]
pub struct Damage {
    writes: Vec<(Index, Vec<u8>)>,
    cut: Option<Index>,
}

/// Small values make indices that are wrong yet in range; all ones make overflows.
pub fn damage() -> impl Strategy<Value = Damage> {
    let bytes = prop_oneof![
        (0..20u8).prop_map(|byte| vec![byte]),
        any::<u8>().prop_map(|byte| vec![byte]),
        (1..=8usize).prop_map(|length| vec![0xff; length]),
    ];
    let writes = prop::collection::vec((any::<Index>(), bytes), 1..4);
    let cut = prop::option::weighted(0.1, any::<Index>());
    (writes, cut).prop_map(|(writes, cut)| Damage { writes, cut })
}

impl Damage {
    pub fn apply(&self, mut file: Vec<u8>) -> Vec<u8> {
        for (at, bytes) in &self.writes {
            let at = at.index(file.len());
            let length = bytes.len().min(file.len() - at);
            file[at..at + length].copy_from_slice(&bytes[..length]);
        }
        if let Some(cut) = self.cut {
            file.truncate(cut.index(file.len()));
        }
        file
    }
}
