//! Each test changes a sound module in one way, and names the rule that must catch it.

mod assemble;

use ringfence_kmod::{Dialect, Module};
use ringfence_verify::{Error, Rule};

fn verify(module: &Module) -> Result<(), Error> {
    ringfence_verify::verify(module, Dialect::LINUX_6_12)
}

/// The module of `module.hex` with pieces of its text replaced. `BODY` is a
/// place for more code, in a function that has pushed nothing.
fn edited(edits: &[(&str, &str)]) -> Module {
    let mut source = include_str!("module.hex").to_owned();
    for (old, new) in edits {
        assert_eq!(source.matches(old).count(), 1, "{old:?} must occur once");
        source = source.replace(old, new);
    }
    assemble::assemble(&source.replace("BODY", ""))
}

#[track_caller]
fn assert_verdict(module: &Module, expected: Option<Rule>) {
    let error = verify(module).err();
    assert_eq!(error.as_ref().map(|e| e.rule), expected, "{error:?}");
}

/// `name: VERDICT, OLD => NEW, ...;` where the verdict is a rule or `Sound`.
macro_rules! cases {
    (@verdict Sound) => { None };
    (@verdict $rule:ident) => { Some(ringfence_verify::Rule::$rule) };
    ($($name:ident: $verdict:ident $(, $old:expr => $new:expr)*;)*) => {$(
        #[test]
        fn $name() {
            crate::assert_verdict(&crate::edited(&[$(($old, $new)),*]), cases!(@verdict $verdict));
        }
    )*};
}

mod checks;
mod code;
mod frames;
mod layout;
mod loads;
mod robustness;
mod tables;
