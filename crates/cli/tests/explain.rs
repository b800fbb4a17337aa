//! What the host adds to a violation, from a real module's DWARF and the real kernel's BTF.

mod common;

use ringfence_events::{Report, decode};
use ringfence_kmod::Module;
use ringfence_kmod::btf::Btf;
use ringfence_lab::Sources;
use serde_json::json;

fn report(function: &str, offsets: impl Iterator<Item = u64>) -> Report {
    let mut report = Report::default();
    for offset in offsets {
        let record = json!({"record": "violation", "module": "stray", "kind": "store",
            "action": "stopped", "function": function, "offset": offset, "detail": "",
            "address": "0x0", "size": 1, "owner": "", "object_type": "list_head",
            "object_offset": offset, "backtrace": []});
        report.add(decode(&record.to_string()).unwrap());
    }
    report
}

#[test]
fn every_byte_of_a_function_maps_to_one_of_its_own_lines() {
    let text = include_str!("../../../examples/stray/stray.c");
    let kbuild = include_bytes!("../../../examples/stray/Kbuild");
    let sources = Sources::embedded(&[("Kbuild", kbuild), ("stray.c", text.as_bytes())]);
    let built = sources.build("stray", &common::kernel()).unwrap();
    let module = Module::parse(&std::fs::read(built.join("stray.ko")).unwrap()).unwrap();

    // These lie in different sections, at the same offsets.
    for (function, statement) in [("make_label", "label[length] ="), ("stray_init", "kfree(")] {
        let symbol = module.symbols.iter().find(|s| s.name == function).unwrap();
        let mut report = report(function, 0..symbol.size);
        report.add_sources("stray", &module);
        let lines: Vec<_> = text.lines().collect();
        let find =
            |from: usize, part| from + lines[from..].iter().position(|l| l.contains(part)).unwrap();
        let first = find(0, function);
        let last = find(first, "}");
        let found: Vec<usize> = (report.violations.iter())
            .map(|v| v.source.as_ref().unwrap().strip_prefix("stray.c:").unwrap())
            .map(|line| line.parse::<usize>().unwrap() - 1)
            .collect();
        assert!(
            found.iter().all(|line| (first..=last).contains(line)),
            "{found:?}"
        );
        assert!(found.contains(&find(first, statement)), "{found:?}");
    }
}

#[test]
fn a_module_without_debug_information_has_no_lines() {
    let mut report = report("cp_open", 0..1);
    report.add_sources(
        "stray",
        &Module::parse(&common::packaged("8139cp")).unwrap(),
    );
    assert_eq!(report.violations[0].source, None);
}

#[test]
fn fields_are_named_from_the_kernels_types() {
    let mut report = report("any", [7, 8, 16].into_iter());
    report.add_fields(&Btf::parse(&common::kernel().btf().unwrap()).unwrap());
    let fields: Vec<_> = report
        .violations
        .iter()
        .map(|v| v.field.as_deref())
        .collect();
    assert_eq!(fields, [Some("next"), Some("prev"), None]);
}

#[test]
fn records_that_do_not_fit_are_counted_and_none_is_overwritten() {
    let run = common::run(&["tests/drivers/noisy", "--audit", "--", "true"]);
    run.expect_status(3).expect_stderr("lost events: 4");
    let offsets: Vec<_> = run.report.violations.iter().map(|v| v.offset).collect();
    assert_eq!((offsets.len(), run.report.lost_events), (256, 4));
    assert!(offsets.is_sorted_by(|a, b| a < b), "{offsets:?}");
}
