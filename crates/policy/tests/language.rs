//! The contract language, as far as it can be tried without a kernel's types.

use std::{fs, path::Path};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use ringfence_kmod::btf::Btf;
use ringfence_policy::ir::{Op, Operand};
use ringfence_policy::{Contracts, Subject, compile};

/// The steps before a call to `f`, or the first error.
fn steps(text: &str) -> Result<Vec<Op>, String> {
    steps_of(text, false)
}

fn steps_of(text: &str, reads: bool) -> Result<Vec<Op>, String> {
    let contracts = Contracts::parse(&[("test", text)]).map_err(|error| error.to_string())?;
    let subject = Subject {
        calls: vec!["f"],
        reads,
        ..Subject::default()
    };
    let policy =
        compile(&contracts, &Btf::default(), &subject).map_err(|all| all[0].to_string())?;
    Ok(policy.calls[0].procedure.before.clone())
}

fn files() -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../contracts");
    let entries = fs::read_dir(folder).unwrap();
    let mut texts: Vec<_> = entries
        .map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap())
        .collect();
    texts.sort();
    texts
}

/// Text with no more parentheses than it needs, its value, and how tightly it binds.
fn arithmetic() -> impl Strategy<Value = (String, i64, u8)> {
    type Apply = fn(i64, i64) -> i64;
    let operators: Vec<(&str, u8, Apply)> = vec![
        ("|", 0, |a, b| a | b),
        ("^", 1, |a, b| a ^ b),
        ("&", 2, |a, b| a & b),
        ("<<", 3, |a, b| a << (b & 63)),
        (">>", 3, |a, b| (a as u64 >> (b & 63)) as i64),
        ("+", 4, i64::wrapping_add),
        ("-", 4, i64::wrapping_sub),
        ("*", 5, i64::wrapping_mul),
    ];
    let number = prop_oneof![
        (0..70i64).prop_map(|n| (n.to_string(), n, 9)),
        any::<i64>().prop_map(|n| (format!("{n:#x}"), n, 9)),
        (0..70i64).prop_map(|n| (format!("~{n}"), !n, 9)),
    ];
    number.prop_recursive(4, 24, 2, move |inner| {
        let parts = (inner.clone(), select(operators.clone()), inner);
        parts.prop_map(|(left, (sign, level, apply), right)| {
            let wrap = |text: &str, bare| {
                if bare {
                    text.into()
                } else {
                    format!("({text})")
                }
            };
            let (first, second): (String, String) = (
                wrap(&left.0, left.2 >= level),
                wrap(&right.0, right.2 > level),
            );
            (
                format!("{first} {sign} {second}"),
                apply(left.1, right.1),
                level,
            )
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn arithmetic_has_the_stated_precedence((text, value, _) in arithmetic()) {
        let expected = vec![Op::Return(Operand::Number(value))];
        prop_assert_eq!(steps(&format!("call f {{ return {text}; }}")), Ok(expected));
    }

    #[test]
    fn layout_and_comments_change_nothing(
        gaps in prop::collection::vec(select(vec![" ", "\t", "\r\n", " # \"é {\n"]), 64),
    ) {
        let plain = "const N = 3 ; call f ( a ) { for i in N { require a != i \"x\" at a ; } }";
        let spaced: String = plain.split(' ').zip(gaps).flat_map(<[_; 2]>::from).collect();
        prop_assert_eq!(steps(&spaced), Ok(steps(plain).unwrap()));
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_at_one_of_its_lines(
        text in select(files()),
        at: Index,
        length in 0..12usize,
        insertion in "[{}()\";#.,@a0-9 \né-]{0,3}",
    ) {
        let start = at.index(text.len());
        let rest = text.get(start + length..).unwrap_or_default();
        let damaged = format!("{}{insertion}{rest}", &text[..start]);
        if let Err(error) = Contracts::parse(&[("test", &damaged)]) {
            let message = error.to_string();
            let line: usize = message.split(':').nth(1).unwrap().parse().unwrap();
            prop_assert!((1..=damaged.split('\n').count()).contains(&line), "{message}");
        }
    }
}

#[test]
fn mistakes_are_named_with_their_line() {
    let deep = format!("call f {{ return {}1{}; }}", "(".repeat(65), ")".repeat(65));
    for (text, expected) in [
        ("call g;", "it calls f, which has no contract"),
        (
            "forbid f \"it bites\";",
            "would undo the protection: it bites",
        ),
        (
            "call f;\ncall f;",
            "test:2: f is already declared at test:1",
        ),
        ("call f {\n\treturn x;\n}", "test:2: x is not defined"),
        ("call f (a) { a = 1; }", "test:1: a was not made by let"),
        ("call f (a) { return *a; }", "test:1: expected a pointer"),
        ("call f (a) { hold(a); }", "test:1: hold needs an object"),
        ("fn g() { g(); } call f { g(); }", "nested too deeply"),
        ("call f {\n", "test:2: expected"),
        (&deep, "nested over 64 deep"),
    ] {
        let error = steps(text).unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn macros_that_multiply_are_refused_before_they_fill_memory() {
    let mut text = String::from("fn m0(a) { write(a, 8); } call f (a) { m12(a); }");
    for level in 1..=12 {
        let call = format!("m{}(a);", level - 1);
        text += &format!("fn m{level}(a) {{ {} }}", call.repeat(8));
    }
    assert!(steps(&text).unwrap_err().contains("limited to 65536 steps"));
}

#[test]
fn code_that_cannot_run_may_name_what_is_not_there() {
    assert!(steps("call f { if @absent { missing(); } }").is_ok());
    assert!(steps("call f { if @f { missing(); } }").is_err());
}

#[test]
fn what_a_kernel_lacks_is_not_compiled() {
    let two = steps("call f { return 2; }");
    let body = "call f { if has(page.gone) { return gone(); } return 2; }";
    assert!(steps(body).unwrap().ends_with(&two.clone().unwrap()));
    let forms = "call f if has(gone.2) (a) { return gone(a); } else { return 2; }";
    assert_eq!(steps(forms), two);
    assert!(
        steps("call f if has(gone);")
            .unwrap_err()
            .contains("no contract")
    );
}

#[test]
fn reads_declarations_apply_only_where_loads_are_checked() {
    let text = "call f (to, from, size); reads call f (_, source, count) { read(source, count); }";
    assert_eq!(steps(text), Ok(Vec::new()));
    let steps = steps_of(text, true).unwrap();
    let arguments = [Operand::Domain, Operand::Argument(1), Operand::Argument(2)];
    assert!(
        matches!(&steps[..], [Op::Call(_, name, given)] if name == "rf_read" && *given == arguments)
    );
}

#[test]
fn a_call_that_may_read_anything_is_a_violation() {
    let reason = "nothing says what f reads through parameter 1";
    let steps = steps_of("call f (from);", true).unwrap();
    assert_eq!(steps, [Op::Refuse(reason.into(), Operand::Number(0))]);
}

#[test]
fn a_malformed_declaration_of_reads_is_an_error() {
    for (text, error) in [
        ("call f (a); reads call f (a, b);", "too many parameters"),
        (
            "call f (a); reads call f (a) { see(a, 8); }",
            "see belongs in",
        ),
        ("call f; reads call f { after { return; } }", "no `after`"),
        ("call f; reads export f;", "expected call, entry"),
        ("call f; reads call f; reads call f;", "already declared"),
    ] {
        let found = steps_of(text, true).unwrap_err();
        assert!(found.contains(error), "{text}: {found}");
    }
}
