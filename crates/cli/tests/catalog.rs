//! The workouts of `tests/drivers/catalog.tsv` that are marked for CI. `make drivers` runs all.

mod common;

const CATALOG: &str = include_str!("../../../tests/drivers/catalog.tsv");

struct Workout {
    name: &'static str,
    modules: &'static str,
    options: &'static str,
    script: &'static str,
    in_ci: bool,
}

fn workouts() -> impl Iterator<Item = Workout> {
    let rows = CATALOG.lines().filter(|line| !line.starts_with('#'));
    rows.map(|row| match row.split('\t').collect::<Vec<_>>()[..] {
        [
            name,
            _,
            modules,
            options,
            script,
            "yes" | "no",
            in_ci @ ("yes" | "no"),
            _,
        ] => Workout {
            name,
            modules,
            options: if options == "-" { "" } else { options },
            script,
            in_ci: in_ci == "yes",
        },
        _ => panic!("a malformed row: {row}"),
    })
}

#[test]
fn the_page_shows_every_workout_as_passed() {
    let page = std::fs::read_to_string(common::repository().join("docs/drivers.md")).unwrap();
    for Workout { name, modules, .. } in workouts() {
        let start = format!("| {name} |");
        let row = page.lines().find(|row| row.starts_with(&start));
        let row = row.unwrap_or_else(|| panic!("{name} is missing: run `make drivers`"));
        assert!(row.contains("| passed |"), "{row}");
        for module in modules.split(' ') {
            assert!(row.contains(&format!("`{module}`")), "{module}: {row}");
        }
    }
}

#[test]
fn modules_work_while_confined() {
    for workout in workouts().filter(|workout| workout.in_ci) {
        let (modules, options) = (workout.modules, workout.options);
        let script = workout.script.replace("MODULES", modules);
        let arguments = format!("{modules} {options} -- tests/drivers/{script}");
        let run = common::run(&arguments.split_whitespace().collect::<Vec<_>>());
        run.expect_status(0);
        assert!(run.stdout.ends_with("passed\n"), "{}", *run);
        for name in modules.split(' ') {
            let module = run.module(name);
            assert!(module.confined, "{module}");
            assert!(module.calls_in > 2 * module.loads, "{module}");
        }
    }
}

#[test]
fn a_stream_outlives_its_congestion_control() {
    let script = "tests/drivers/congestion.sh";
    let run = common::run(&["tests/drivers/reckless", "--", script, "tcp_reckless"]);
    run.expect_status(3)
        .expect_stderr("an impossible congestion window");
    assert!(run.stdout.ends_with("passed\n"), "{}", *run);
    assert_eq!(run.report.kernel_warnings, [""; 0]);
}
