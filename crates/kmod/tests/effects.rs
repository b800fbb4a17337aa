//! The text in which effects are cached.

mod common;

use std::collections::BTreeMap;

use proptest::collection::btree_map;
use proptest::prelude::*;
use ringfence_kmod::effects::{Counter, Effect, Effects, Use};

use common::{damage, seeded};

/// Few letters, so that one name is often the start of another.
const NAME: &str = "[aA_1é]{1,5}";

type Functions = BTreeMap<String, Effect>;

fn functions() -> impl Strategy<Value = Functions> {
    let extent = prop_oneof![0..100u32, any::<u32>(), Just(u32::MAX)];
    let counter = (0..6u8, extent.clone(), extent.clone());
    let counter = counter.prop_map(|(argument, unit, start)| Counter {
        argument,
        unit,
        start,
    });
    let one = (any::<u16>(), extent, prop::option::of(counter));
    let one = one.prop_map(|(flags, extent, counter)| Use {
        flags,
        extent,
        counter,
    });
    let effect = (prop::array::uniform6(one), any::<bool>());
    let effect = effect.prop_map(|(uses, allocates)| Effect { uses, allocates });
    btree_map(NAME, effect, 1..12)
}

fn text(functions: &Functions) -> Effects {
    Effects::new(
        functions
            .iter()
            .rev()
            .map(|(name, &effect)| (&**name, effect)),
    )
}

/// Whatever is read must be written, just so, on a line of the text.
fn is_faithful(text: &Effects, name: &str) -> bool {
    text.of(name).is_none_or(|effect| {
        let line = Effects::new([(name, effect)]).0;
        text.0.split_inclusive('\n').any(|other| other == line)
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn exactly_what_was_written_is_read(functions in functions(), other in NAME) {
        let text = text(&functions);
        for name in functions.keys().chain([&other]) {
            prop_assert_eq!(text.of(name), functions.get(name).copied());
        }
    }

    #[test]
    fn truncation_gives_the_truth_or_nothing(functions in functions(), cut: prop::sample::Index) {
        let mut text = text(&functions);
        let ends = Vec::from_iter(text.0.char_indices().map(|(at, _)| at));
        text.0.truncate(*cut.get(&ends));
        for (name, effect) in &functions {
            prop_assert!(text.of(name).is_none_or(|found| found == *effect));
        }
        prop_assert_eq!(text.of(functions.keys().last().unwrap()), None);
    }

    #[test]
    fn damage_invents_nothing(functions in functions(), damage in damage()) {
        let bytes = damage.apply(text(&functions).0.into_bytes());
        let text = Effects(String::from_utf8_lossy(&bytes).into_owned());
        for name in functions.keys() {
            prop_assert!(is_faithful(&text, name));
        }
    }

    #[test]
    fn arbitrary_text_invents_nothing(
        text in "(\\PC{0,9}\n?|f( [0-2]:[0-2]:[0-7]:[01]:[01]){5,7} [0-2]\n){0,4}",
    ) {
        prop_assert!(is_faithful(&Effects(text), "f"));
    }
}

#[test]
fn a_malformed_line_is_refused() {
    let read = |first: &str, last: &str| {
        Effects(format!("f {first}{}{last}\n", " 0:0:0:0:0".repeat(5))).of("f")
    };
    let mut effect = Effect {
        allocates: true,
        ..Effect::default()
    };
    effect.uses[0] = Use {
        flags: Use::KEPT,
        extent: 8,
        counter: Some(Counter::bytes(5)),
    };
    assert_eq!(read("2:8:6:1:0", " 1"), Some(effect));
    for first in [
        "2:8:7:1:0",
        "2:8:0:1:0",
        "2:8:6:1",
        "2:8:6:1:0:0",
        "2 8 6 1 0",
        "2::6:1:0",
        "65536:8:6:1:0",
        "2:4294967296:6:1:0",
        "2:-8:6:1:0",
    ] {
        assert_eq!(read(first, " 1"), None, "{first}");
    }
    for last in ["", " ", " 2", ":1", " 1 0", " 0:0:0:0:0 1"] {
        assert_eq!(read("2:8:6:1:0", last), None, "{last}");
    }
}

#[test]
fn an_empty_text_has_no_functions() {
    assert_eq!(Effects::new([]).of("f"), None);
}
