//! Messages, damaged input and running time.

use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::{edited, verify};

#[test]
fn message_names_the_place_and_escapes_it() {
    let mut module = edited(&[("BODY", "8907")]);
    let symbol = module.symbols.iter_mut().find(|s| s.name == "scratch");
    symbol.unwrap().name = "a\u{1b}[2J\n".into();
    assert_eq!(
        verify(&module).unwrap_err().to_string(),
        r#"function "a\u{1b}[2J\n"+0x5: no check covers this store, load or port access"#
    );
}

/// Each label is reached from the one after it, the worst order for a forward pass.
#[test]
fn long_chain_of_backward_branches() {
    let chain = format!("4889e0 6690 {} 31c0 75fa", "74fc".repeat(100_000));
    let module = edited(&[("BODY", &chain)]);
    let start = Instant::now();
    assert_eq!(verify(&module), Ok(()));
    assert!(start.elapsed() < Duration::from_secs(30));
}

fn extreme() -> impl Strategy<Value = i64> {
    prop_oneof![-40i64..600, Just(i64::MIN), Just(i64::MAX), any::<i64>()]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damage_gives_a_printable_verdict(
        changes in prop::collection::vec((0..9, any::<Index>(), any::<Index>(), extreme()), 1..4),
    ) {
        let mut module = edited(&[]);
        for (what, outer, inner, value) in changes {
            let symbols = module.symbols.len();
            let section = outer.get_mut(&mut module.sections);
            match (what, section.data.len(), section.relocs.len()) {
                (0, 1.., _) => *inner.get_mut(&mut section.data) = value as u8,
                (1, 1.., _) => section.data.truncate(inner.index(section.data.len())),
                (2, _, 1..) => inner.get_mut(&mut section.relocs).addend = value,
                (3, _, 1..) => inner.get_mut(&mut section.relocs).offset = value as u64,
                (4, _, 1..) => inner.get_mut(&mut section.relocs).symbol = value as usize % symbols,
                (5, ..) => inner.get_mut(&mut module.symbols).value = value as u64,
                _ if module.sections[0].data.is_empty() => {}
                _ => *inner.get_mut(&mut module.sections[0].data) = value as u8,
            }
        }
        if let Err(error) = verify(&module) {
            prop_assert!(!error.to_string().contains(char::is_control));
        }
    }
}
