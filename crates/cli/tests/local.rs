//! A user's own contracts, from the first draft to a run.

mod common;

use std::fs;
use std::sync::LazyLock;

use common::{Output, built, ringfence};

const FINISHED: &str = "--contracts=examples/encode/contracts";

static ENCODE: LazyLock<String> =
    LazyLock::new(|| format!("{}/encode.ko", built("examples/encode").display()));

/// Gives the option that names a folder with this one file in it.
fn with_file<T>(text: &[u8], action: impl FnOnce(&str) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mine.contract"), text).unwrap();
    action(&format!("--contracts={}", folder.path().display()))
}

fn inspect_with(text: &[u8]) -> Output {
    with_file(text, |option| ringfence(&["inspect", &ENCODE, option]))
}

#[test]
fn a_draft_confines_the_module_and_refuses_what_it_could_not_work_out() {
    ringfence(&["inspect", &ENCODE]).expect_status(2);
    let draft = ringfence(&["inspect", "--draft", &ENCODE]);
    let text = &draft.expect_status(0).stdout;
    assert!(text.contains("\ncall lcm_not_zero (p1, p2);\n"), "{text}");
    assert!(
        text.contains("\ncall base64_encode (p1, p2, p3) {\n"),
        "{text}"
    );

    let run = with_file(text.as_bytes(), |option| common::run(&[&ENCODE, option]));
    run.expect_status(3)
        .expect_stderr("the contract of base64_encode is a draft");
    let rest = ringfence(&["inspect", "--draft", &ENCODE, FINISHED]).stdout;
    assert!(rest.contains("lcm_not_zero") && !rest.contains("base64_encode"));
}

#[test]
fn a_finished_contract_is_enforced() {
    let run = common::run(&[&ENCODE, FINISHED, "--", "dmesg"]);
    assert!(run.expect_status(0).stdout.contains("encode: DAAAAAAAAAA="));

    let junit = tempfile::NamedTempFile::new().unwrap();
    let option = format!("--junit={}", junit.path().display());
    let run = common::run(&[&ENCODE, FINISHED, "--param=encode.room=11", &option]);
    run.expect_status(3).expect_stderr("write of 12 bytes");
    let xml = fs::read_to_string(&junit).unwrap();
    assert!(
        xml.contains("<failure message=\"contract violation in encode"),
        "{xml}"
    );
}

#[test]
fn verify_needs_the_same_contracts() {
    let output = tempfile::NamedTempFile::new().unwrap();
    let output = output.path().to_str().unwrap();
    ringfence(&["confine", &ENCODE, FINISHED, "-o", output]).expect_status(0);
    ringfence(&["verify", output, FINISHED]).expect_status(0);
    ringfence(&["verify", output]).expect_status(2);
    let looser = b"call lcm_not_zero; call base64_encode (_, _, to);";
    with_file(looser, |option| ringfence(&["verify", output, option]))
        .expect_status(2)
        .expect_stderr("not the ones that its contracts call for");
}

#[test]
fn a_file_from_another_editor_reads_the_same() {
    inspect_with("\u{feff}call lcm_not_zero;\r\ncall base64_encode (_, _, to);\r\n".as_bytes())
        .expect_status(0);
}

#[test]
fn mistakes_are_refused_with_their_place() {
    for (text, cause) in [
        (
            &b"\ncall kfree;"[..],
            "mine.contract:2: kfree is already declared at",
        ),
        (
            b"call set_memory_rw;",
            "set_memory_rw is already declared at forbidden",
        ),
        (
            b"call base64_encodex;",
            "mine.contract:1: this kernel does not export base64_encodex",
        ),
        (
            b"call base64_encode;",
            "mine.contract:1: no rule covers parameter 3",
        ),
        // The module does not call this one.
        (
            b"call get_task_mm (task) { write(&task->nope); }",
            "task_struct has no field nope",
        ),
        (b"entry file_operations.reed;", "mine.contract:1: "),
        (b"table file_operatoins;", "mine.contract:1: "),
        (
            b"accept file_operations.fsync = noop_fsink;",
            "no function noop_fsink",
        ),
        (b"call base64_encode (", "mine.contract:1: expected"),
        (b"\xff\xfec\0", "valid UTF-8"),
        (&[b' '; (1 << 20) + 1], "limited to 1 MiB"),
    ] {
        inspect_with(text).expect_status(2).expect_stderr(cause);
    }
    ringfence(&["inspect", &ENCODE, "--contracts=docs"])
        .expect_status(2)
        .expect_stderr("docs: it holds no .contract file");
}
