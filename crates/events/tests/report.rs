//! From the runtime's lines to a report, its verdict and its summary.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use quick_xml::events::Event;
use ringfence_events::{DecodeError, Ending, Report, State, Verdict, decode, escape};
use serde_json::json;

fn load(state: &str, calls: u64) -> String {
    let (entries, imports) = (json!({"e1000_intr": calls}), json!({"kfree": 2}));
    json!({"record": "module", "name": "e1000", "state": state, "calls_in": calls,
           "calls_out": 2, "entries": entries, "imports": imports})
    .to_string()
}

fn violation(text: &str) -> String {
    json!({"record": "violation", "module": text, "kind": "store", "action": "stopped",
           "function": text, "offset": 26, "detail": text, "address": "0x10", "size": 1,
           "owner": text, "backtrace": [text]})
    .to_string()
}

fn report(lines: &[String]) -> Report {
    let mut report = Report::default();
    for line in lines {
        report.add(decode(line).unwrap());
    }
    report
}

#[test]
fn loads_are_summed_by_name_in_either_order() {
    let (first, last) = (load("unloaded", 3), load("stopped", 4));
    let forward = report(&[first.clone(), last.clone()]);
    assert_eq!(forward, report(&[last, first]));
    let [module] = &forward.modules[..] else {
        panic!("{forward}");
    };
    assert_eq!((module.loads, module.calls_in, module.calls_out), (2, 7, 4));
    assert_eq!(module.state, Some(State::Stopped));
    assert_eq!(
        (module.entries["e1000_intr"], module.imports["kfree"]),
        (7, 4)
    );
}

#[test]
fn another_format_is_refused() {
    let status = r#"{"record":"status","format":2,"lost_events":0}"#;
    assert!(matches!(decode(status), Err(DecodeError::Format(2))));
}

#[test]
fn the_gravest_outcome_decides() {
    let mut report = Report::default();
    assert_eq!(report.verdict(), Verdict::Clean);
    report.command_status = Some(7);
    assert_eq!(report.verdict(), Verdict::Failed);
    report.kernel_warnings.push("WARNING: CPU: 0".into());
    assert_eq!(report.verdict(), Verdict::KernelFault);
    report.add(decode(&violation("stray")).unwrap());
    assert_eq!(report.verdict(), Verdict::Violation);
    report.kernel_warnings.push("Oops: 0000 [#1]".into());
    assert_eq!(report.verdict(), Verdict::KernelFault);
    report.violations[0].action = ringfence_events::Action::Allowed;
    assert_eq!(report.verdict(), Verdict::Violation);
    report.ending = Ending::Panicked;
    assert_eq!(report.verdict(), Verdict::KernelFault);
}

#[test]
fn a_lost_event_is_not_a_clean_run() {
    let status = r#"{"record":"status","format":1,"lost_events":1}"#;
    assert_eq!(report(&[status.into()]).verdict(), Verdict::Violation);
}

#[test]
fn escaping_keeps_what_is_readable() {
    assert_eq!(
        escape("é \"a\\b\"\x1b[2J\u{202e}"),
        r#"é "a\b"\u{1b}[2J\u{202e}"#
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_guest_cannot_add_lines_or_controls_to_the_summary(text in "[\\x00-\\xff]{0,16}") {
        let plain = report(&[violation("plain")]).to_string();
        let summary = report(&[violation(&text)]).to_string();
        prop_assert_eq!(summary.lines().count(), plain.lines().count());
        prop_assert!(summary.chars().all(|c| c == '\n' || !c.is_control()));
    }

    #[test]
    fn junit_is_well_formed_and_fails_with_the_run(text in "[\\x00-\\xff]{0,16}", faults in 0..32u8) {
        let mut report = report(&[violation(&text)][..usize::from(faults & 1)]);
        report.failures.extend((faults & 2 != 0).then(|| format!("<{text}")));
        report.command_status = Some((faults & 4).into());
        report.lost_events = (faults & 8).into();
        report.ending = [Ending::Finished, Ending::TimedOut][usize::from(faults >> 4)];
        let xml = String::from_utf8(report.to_junit().unwrap()).unwrap();
        prop_assert!(xml.chars().all(|c| c == '\n' || !c.is_control()));
        let (mut reader, mut failures) = (quick_xml::Reader::from_str(&xml), 0);
        loop {
            match reader.read_event().unwrap() {
                Event::Start(tag) if tag.name().as_ref() == "failure" => failures += 1,
                Event::Eof => break,
                _ => {}
            }
        }
        prop_assert_eq!(failures, faults.count_ones());
        prop_assert_eq!(failures == 0, report.verdict() == Verdict::Clean);
    }

    #[test]
    fn a_record_survives_encoding_and_not_truncation(text in ".*", cut: prop::sample::Index) {
        let line = violation(&text);
        let record = decode(&line).unwrap();
        prop_assert_eq!(decode(&serde_json::to_string(&record).unwrap()).unwrap(), record);
        let start = String::from_utf8_lossy(&line.as_bytes()[..cut.index(line.len())]);
        prop_assert!(decode(&start).is_err());
    }
}
