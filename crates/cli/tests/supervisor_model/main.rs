//! The supervisor's own C files, built for the host, agree with a model.

#[path = "../common/mod.rs"]
mod common;
mod model;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use model::{EVERYONE, MODULES, Model, Right, Step, Verb, WINDOW};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const FILES: [&str; 7] = [
    "claims", "codes", "edit", "policy", "rights", "spill", "tree",
];
const HEADERS: &str = "linux/hash.h linux/percpu.h linux/slab.h linux/types.h linux/xarray.h \
    asm/asm.h";

static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("supervisor");
    for header in HEADERS.split(' ').map(|header| folder.join(header)) {
        fs::create_dir_all(header.parent().unwrap()).unwrap();
        fs::write(header, "").unwrap();
    }
    let mut cc = Command::new("cc");
    cc.current_dir(common::repository())
        .args(["-O1", "-g", "-Wall", "-Werror", "-Wno-unused-value"])
        .args(["-fsanitize=address,undefined", "-fno-sanitize-recover"])
        .args(["-Iruntime", "-include", "tests/supervisor/host/kernel.h"])
        .args(FILES.map(|name| format!("runtime/{name}.c")))
        .args(["tests/supervisor/host/driver.c", "-I"])
        .arg(&folder)
        .arg("-o")
        .arg(folder.join("driver"));
    assert!(cc.status().unwrap().success());
    folder.join("driver")
});

fn line(step: &Step) -> String {
    let (verb, extra) = match step.verb {
        Verb::Assign => ('a', 0),
        Verb::Free => ('f', 0),
        Verb::Grant => ('g', 0),
        Verb::Withdraw => ('w', 0),
        Verb::GrantCircle => ('c', 0),
        Verb::Show => ('s', 0),
        Verb::Hide => ('h', 0),
        Verb::MakeCode => ('A', 0),
        Verb::Protect(right) => ('x', right as usize),
        Verb::Allocate => ('p', 0),
        Verb::Release => ('P', 0),
        Verb::Subdivide(right) => ('d', right as usize),
        Verb::MakeGroup => ('G', 0),
        Verb::Delete => ('D', 0),
        Verb::Enrol(member, joins) => (if joins { '+' } else { '-' }, member),
        Verb::Reload => ('R', 0),
        Verb::Tidy => ('t', 0),
    };
    let (actor, target, bytes) = (step.actor, step.target, &step.bytes);
    format!(
        "{verb} {actor} {target} {} {} {extra}\n",
        bytes.start,
        bytes.len()
    )
}

fn drive(crowd: usize, script: &str) -> String {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(script.as_bytes()).unwrap();
    input.rewind().unwrap();
    let mut driver = Command::new(&*DRIVER);
    driver.arg(crowd.to_string()).stdin(input);
    let output = driver
        .env("ASAN_OPTIONS", "detect_leaks=0")
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}\nafter\n{script}");
    String::from_utf8(output.stdout).unwrap()
}

fn verb() -> impl Strategy<Value = Verb> {
    use Right::*;
    let right = || select(&[None, Read, Write, Write, Execute, Gate][..]);
    let rare = [Verb::GrantCircle, Verb::MakeCode, Verb::Reload, Verb::Free];
    let plain = [
        Verb::Grant,
        Verb::Withdraw,
        Verb::Show,
        Verb::Hide,
        Verb::Tidy,
    ];
    prop_oneof![
        2 => select(rare.to_vec()),
        5 => select(plain.to_vec()),
        3 => Just(Verb::Assign),
        10 => right().prop_map(Verb::Protect),
        3 => Just(Verb::Allocate),
        2 => Just(Verb::Release),
        5 => right().prop_map(Verb::Subdivide),
        1 => Just(Verb::MakeGroup),
        2 => Just(Verb::Delete),
        3 => (0..6usize, prop::bool::weighted(0.7)).prop_map(|(who, on)| Verb::Enrol(who, on)),
    ]
}

/// A step, before the state says who takes it.
type Wish = (Verb, Index, Index, std::ops::Range<usize>, bool);

fn wishes() -> impl Strategy<Value = Vec<Wish>> {
    // Ranges that often coincide, some within a granule and some across the pages' border.
    let usual = [0..WINDOW, 8..32, 8..16, 9..12, 11..27, 32..376, 35..37];
    let any_range = (0..48usize, 1..20usize).prop_map(|(at, size)| at..at + size);
    let bytes = prop_oneof![5 => select(usual.to_vec()), 1 => any_range];
    let apt = prop::bool::weighted(0.9);
    prop::collection::vec((verb(), any::<Index>(), any::<Index>(), bytes, apt), 1..120)
}

/// Mostly by a domain that has something to do with the memory, so that calls get somewhere.
fn step_for((verb, actor, target, bytes, apt): Wish, model: &Model) -> Option<Step> {
    let slots = |keep: &dyn Fn(usize) -> bool| (0..=EVERYONE).filter(|&s| keep(s)).collect();
    let mut actors: Vec<_> = slots(&|slot| model.is_domain(slot));
    let mut targets: Vec<_> = slots(&|slot| model.exists(slot) || !apt);
    match verb {
        Verb::Protect(_) | Verb::Allocate | Verb::Release | Verb::Subdivide(_) if apt => {
            actors = model.concerned(bytes.start)
        }
        Verb::Protect(_) | Verb::Allocate | Verb::Release | Verb::Subdivide(_) => {}
        Verb::MakeGroup | Verb::Delete | Verb::Enrol(..) => targets.retain(|&s| s >= MODULES),
        // A library outlasts its users, and contracts grant no code.
        Verb::Reload => actors = (1..MODULES).collect(),
        Verb::Grant | Verb::GrantCircle | Verb::Show if model.is_code(&bytes) => return None,
        _ => actors.truncate(MODULES),
    }
    if matches!(verb, Verb::Subdivide(_) | Verb::MakeGroup) {
        targets = slots(&|slot| !model.exists(slot));
        targets.truncate(1);
    }
    let pick = |from: &[usize], index: Index| (!from.is_empty()).then(|| *index.get(from));
    Some(Step {
        verb,
        actor: pick(&actors, actor)?,
        target: pick(&targets, target)?,
        bytes,
    })
}

/// Gives the kinds of outcome that were seen.
fn agree(crowd: usize, tagged: bool, cases: u32) -> BTreeSet<&'static str> {
    LazyLock::force(&DRIVER);
    let seen = RefCell::new(BTreeSet::new());
    let mut runner = TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(crowd as u64),
        failure_persistence: None,
        ..Config::default()
    });
    let outcome = runner.run(&wishes(), |wishes| {
        let (mut model, mut script, mut expected) = (Model::new(), Vec::new(), Vec::new());
        for wish in wishes {
            let Some(step) = step_for(wish, &model) else {
                continue;
            };
            let result = model.apply(&step).to_string();
            let domains = (0..EVERYONE).filter(|&slot| model.is_domain(slot));
            expected.push(domains.fold(result, |text, slot| text + &model.describe(slot, tagged)));
            script.push(line(&step));
        }
        let output = drive(crowd, &script.concat());
        prop_assert_eq!(output.lines().count(), expected.len());
        for (index, (got, wanted)) in output.lines().zip(&expected).enumerate() {
            prop_assert_eq!(got, wanted, "after\n{}", script[..=index].concat());
        }
        seen.borrow_mut().append(&mut model.seen);
        Ok(())
    });
    if let Err(error) = outcome {
        panic!("{error}");
    }
    seen.into_inner()
}

#[test]
fn with_codes_to_spare_and_in_every_row_of_the_table() {
    let mut seen = agree(0, true, 150);
    seen.remove("");
    // As many as the model has names for.
    assert_eq!(seen.len(), 27, "{seen:#?}");
}

#[test]
fn as_codes_run_out() {
    agree(190, true, 40);
}

#[test]
fn with_no_tags_left() {
    agree(300, false, 40);
}

#[test]
fn without_memory_a_grant_fails_and_a_free_still_works() {
    // The last module's rights to write are in each line's last entry.
    let script = "a 3 0 0 16 0\nS 0 0 0 0 1\ng 2 0 0 16 0\nf 0 0 3 9 0\n";
    let output = drive(300, script);
    let lines: Vec<_> = output.lines().collect();
    assert!(lines[2].starts_with("-1 ") && lines[2].contains(";2 | | | | | ;3 | 0+16 |"));
    assert!(lines[3].starts_with("0 ") && lines[3].contains(";3 | 0+3 12+4 |"));
}
