//! Reading profiles.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ringfence_policy::Profile;

const GOOD: &str = "format = 1\nmodule = \"nvme-core\"\n\n[calls]\ndeny = [\"vmap\", \"msleep\"]\n";

fn error(text: &str) -> String {
    Profile::parse("p.toml", text).unwrap_err().to_string()
}

#[test]
fn errors_give_the_place_and_the_nearest_name() {
    for (old, new, place, words) in [
        ("deny", "deni", "5:1", "did you mean \"deny\"?"),
        ("[calls]", "[Calls]", "4:2", "did you mean \"calls\"?"),
        ("module", "modul", "2:1", "did you mean \"module\"?"),
        ("format = 1", "", "1:1", "must begin with `format = 1`"),
        ("= 1", "= 2\nrights = 3", "1:10", "reads format 1, not 2"),
        ("\"msleep\"", "7", "5:17", "expected a string"),
        ("\"vmap\",", "\"é\" ", "5:14", "comma"),
        (
            "module = \"nvme-core\"",
            "",
            "1:1",
            "missing field `module`",
        ),
    ] {
        let error = error(&GOOD.replace(old, new));
        assert!(
            error.starts_with(&format!("p.toml:{place}: ")) && error.contains(words),
            "{error}"
        );
    }
    assert!(!error(&GOOD.replace("deny", "whatever")).contains("did you mean"));
}

#[test]
fn a_profile_must_name_what_is_there() {
    let profile = Profile::parse("p.toml", GOOD).unwrap();
    profile.check_module(&["nvme", "nvme_core"], &[]).unwrap();
    let twice = profile.check_module(&["nvme_core"], std::slice::from_ref(&profile));
    assert!(twice.unwrap_err().message.contains("already has a profile"));
    profile
        .check_names(&["vmap"], |name| name == "msleep")
        .unwrap();
    assert_eq!(
        profile
            .check_names(&["vmap"], |_| false)
            .unwrap_err()
            .column,
        17
    );

    let thunk = Profile::parse("p.toml", &GOOD.replace("vmap", "__fentry__")).unwrap();
    assert!(thunk.check_names(&["__fentry__"], |_| true).is_err());
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn every_denied_name_is_read(
        names in prop::collection::vec("[a-z_][a-z0-9_.]{0,20}", 0..8), end in "\r?\n",
    ) {
        let text = format!("format = 1{end}module = 'm'{end}[calls]{end}deny = {names:#?}");
        let profile = Profile::parse("p.toml", &text).unwrap();
        prop_assert_eq!(profile.denied().collect::<Vec<_>>(), names);
    }

    #[test]
    fn an_error_is_one_line_and_lies_in_the_file(at in 0..GOOD.len(), damage in "(?s).{1,4}") {
        let text = format!("{}{damage}{}", &GOOD[..at], &GOOD[at + 1..]);
        if let Err(error) = Profile::parse("p.toml", &text) {
            let line = text.split('\n').nth(error.line - 1).unwrap();
            prop_assert!(error.column <= line.chars().count() + 1);
            prop_assert!(!error.message.contains(char::is_control));
        }
    }
}
