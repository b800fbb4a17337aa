//! The laws of merging, on which the search for a fixed point relies.

#[path = "../src/value.rs"]
#[allow(dead_code)]
mod value;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use value::Value;

type Fields = (u8, u8, bool, Option<i64>);

/// Few origins and distances, so that values often agree in part.
fn fields() -> impl Strategy<Value = Fields> {
    let origins = || prop_oneof![Just(0), 0..4u8, any::<u8>()];
    let distance = prop_oneof![4 => -1..2i64, 1 => any::<i64>()];
    (
        origins(),
        origins(),
        any::<bool>(),
        prop::option::of(distance),
    )
}

/// Whatever was loaded has an origin, if only an unknown one.
fn value((direct, loaded, on_stack, distance): Fields) -> Value {
    Value {
        direct,
        loaded: if direct == 0 { 0 } else { loaded },
        on_stack,
        distance,
        instead: 0,
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn merging_is_a_semilattice(a in fields(), b in fields(), c in fields()) {
        let [a, b, c] = [a, b, c].map(value);
        prop_assert!(a.or(a) == a);
        prop_assert!(a.or(b) == b.or(a));
        prop_assert!(a.or(b).or(c) == a.or(b.or(c)));
    }

    #[test]
    fn merging_and_mixing_drop_no_origin(a in fields(), b in fields()) {
        let [a, b] = [a, b].map(value);
        for both in [a.or(b), a.mixed(b)] {
            prop_assert_eq!((a.direct | b.direct) & !both.direct, 0);
            prop_assert_eq!((a.loaded | b.loaded) & !both.loaded, 0);
        }
    }

    #[test]
    fn adding_commutes(a in fields(), b in fields()) {
        let [a, b] = [a, b].map(value);
        prop_assert!(a.plus(b) == b.plus(a));
    }

    #[test]
    fn offsets_add_up(origin in 0..7usize, one in -4096..4096i64, other in -4096..4096i64) {
        let start = Value::origin(origin);
        let moved = start.plus(Value::constant(one)).plus(Value::constant(other));
        let expected = Value { distance: Some(one + other), ..start };
        prop_assert!(moved == expected);
    }
}
