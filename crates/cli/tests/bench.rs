//! The counting plugin, on work whose cost is known.

mod common;

use common::ringfence;

#[test]
fn a_loop_of_calls_counts_the_same_in_every_round() {
    let output = ringfence(&["bench", "call-out", "--profile", "--json"]);
    let results: serde_json::Value = serde_json::from_str(&output.expect_status(0).stdout).unwrap();
    let result = &results["counted"][0];
    let number = |pointer| result.pointer(pointer).unwrap().as_f64().unwrap();

    // A loop of about five instructions, round a function of about four.
    assert!(
        (6.0..14.0).contains(&number("/baseline/kernel")),
        "{output}"
    );
    assert!((1.0..=40.0).contains(&number("/added")), "{output}");
    assert!(number("/baseline/deviation_percent") < 1.0, "{output}");
    assert!(number("/confined/deviation_percent") < 1.0, "{output}");
    let costliest = result["profile"][0]["symbol"].as_str().unwrap();
    assert!(costliest.ends_with("[crossing]"), "{output}");
}

#[test]
fn an_unknown_name_is_refused_with_the_known_ones() {
    ringfence(&["bench", "nonsense"])
        .expect_status(2)
        .expect_stderr("tcp-rr/e1000");
}
