//! `run --coverage` says which check sites a test reached.

mod common;

use ringfence_events::Tally;

#[test]
fn only_the_cases_that_ran_are_reached_across_loads() {
    let poke = "/sys/module/vendor/parameters/poke";
    let script = format!(
        "echo 0 >{poke}; echo 3 >{poke} || :; rmmod vendor; modprobe vendor; echo 4 >{poke}"
    );
    let run = common::run_script(&["--coverage", "tests/drivers/vendor"], &script);
    run.expect_status(3);
    let coverage = run.module("vendor").coverage.as_ref().unwrap();
    let (name, choose) = coverage.functions.first_key_value().unwrap();
    assert!(name.starts_with("choose"), "{name}");
    let expected = Tally {
        sites: 6,
        reached: 3,
    };
    assert_eq!(
        (choose.total, coverage.total),
        (expected, expected),
        "{}",
        *run
    );

    let source =
        std::fs::read_to_string(common::repository().join("tests/drivers/vendor/vendor.c"))
            .unwrap();
    let text = |line: u32| source.lines().nth(line as usize - 1).unwrap().trim();
    let reached = choose.lines.iter().filter(|line| line.total.reached > 0);
    assert_eq!(
        reached.map(|line| text(line.line)).collect::<Vec<_>>(),
        [
            "return bytes[0]++;",
            "return bytes[13] ^= 1;",
            "return bytes[4] |= 8;"
        ]
    );
    let missed = choose
        .lines
        .iter()
        .find(|line| line.total.reached == 0)
        .unwrap();
    run.expect_stderr("3 of 6 check sites reached, in 1 of 1 functions")
        .expect_stderr(&format!("{name}  vendor.c:{}", missed.line));
}
