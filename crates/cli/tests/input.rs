//! `confine`, `verify` and `inspect` on good files and bad ones.

mod common;

use std::fs;
use std::process::Command;

use common::{Output, packaged, ringfence};
use ringfence_kmod::{Module, Section, elf};

/// Runs `ringfence VERB FILE MORE...` on a file with these bytes.
fn on(verb: &str, file: &[u8], more: &[&str]) -> Output {
    let input = tempfile::NamedTempFile::new().unwrap();
    fs::write(&input, file).unwrap();
    ringfence(&[&[verb, input.path().to_str().unwrap()], more].concat())
}

/// Also returns every file that was left in the output's folder.
fn confine(file: &[u8]) -> (Output, Vec<Vec<u8>>) {
    let folder = tempfile::tempdir().unwrap();
    let output = on(
        "confine",
        file,
        &["-o", folder.path().join("out.ko").to_str().unwrap()],
    );
    let left = fs::read_dir(&folder).unwrap();
    (
        output,
        left.map(|entry| fs::read(entry.unwrap().path()).unwrap())
            .collect(),
    )
}

#[track_caller]
fn confined(file: &[u8]) -> Vec<u8> {
    let (output, mut left) = confine(file);
    output.expect_status(0);
    assert_eq!(left.len(), 1);
    left.remove(0)
}

#[track_caller]
fn expect_refusal(file: &[u8], cause: &str) {
    let (output, left) = confine(file);
    output.expect_status(2).expect_stderr(cause);
    assert!(left.is_empty(), "a refusal left a file behind");
}

/// A small driver, neither compressed nor signed.
fn clean() -> Vec<u8> {
    ringfence_kmod::unpack(&packaged("8139cp")).unwrap().into()
}

fn edited(edit: impl FnOnce(&mut Module)) -> Vec<u8> {
    let mut module = Module::parse(&clean()).unwrap();
    edit(&mut module);
    module.to_bytes()
}

fn section<'a>(module: &'a mut Module, name: &str) -> &'a mut Vec<u8> {
    let index = module.find_section(name).unwrap();
    &mut module.sections[index].data
}

fn filtered(program: &[&str], data: &[u8]) -> Vec<u8> {
    let input = tempfile::NamedTempFile::new().unwrap();
    fs::write(&input, data).unwrap();
    let mut command = Command::new(program[0]);
    let output = command
        .args(&program[1..])
        .stdin(input.reopen().unwrap())
        .output()
        .unwrap();
    assert!(output.status.success());
    output.stdout
}

#[test]
fn a_truncated_file_is_refused() {
    for file in [clean(), packaged("8139cp")] {
        for length in [20, file.len() / 2, file.len() - 1] {
            expect_refusal(&file[..length], "truncated");
        }
    }
}

#[test]
fn what_is_not_a_module_is_refused() {
    for file in [&b""[..], b"plain text", &fs::read("/bin/sh").unwrap()] {
        expect_refusal(file, "not a kernel module");
        on("verify", file, &[]).expect_status(2);
        on("inspect", file, &[]).expect_status(2);
    }
}

#[test]
fn another_architecture_is_refused() {
    const MACHINE: usize = 18;
    let mut file = clean();
    file[MACHINE..][..2].copy_from_slice(&elf::EM_AARCH64.to_le_bytes());
    expect_refusal(&file, "another architecture (arm64)");
}

#[test]
fn a_module_for_another_kernel_is_refused() {
    let file = edited(|module| {
        let info = section(module, ".modinfo");
        let at = info
            .windows(10)
            .position(|text| text == b"vermagic=6")
            .unwrap();
        info[at + 9] = b'5';
    });
    expect_refusal(&file, &common::kernel().release.replacen('6', "5", 1));
}

#[test]
fn a_confined_module_is_not_confined_again() {
    expect_refusal(&confined(&clean()), "already confined");
}

#[test]
fn code_that_does_not_decode_is_refused() {
    // No instruction starts with this byte in 64-bit mode.
    const INVALID: u8 = 0x06;
    let file = edited(|module| {
        let function = module
            .symbols
            .iter()
            .find(|s| s.name == "cp_get_drvinfo")
            .unwrap();
        let after_prologue = function.value as usize + 9;
        section(module, ".text")[after_prologue] = INVALID;
    });
    expect_refusal(&file, "cp_get_drvinfo");
}

#[test]
fn a_section_that_nothing_accounts_for_is_refused() {
    let file = edited(|module| {
        let mut constructors = Section::new(".ctors", elf::SHF_ALLOC, 8);
        let function = module
            .symbols
            .iter()
            .position(|s| s.name == "cp_open")
            .unwrap();
        constructors.push_reloc(elf::R_X86_64_64, function, 0);
        module.sections.push(constructors);
    });
    expect_refusal(&file, ".ctors");
}

#[test]
fn compression_and_signatures_make_no_difference() {
    let signed = filtered(&["xz", "-d"], &packaged("8139cp"));
    assert!(signed.len() > clean().len());
    let expected = confined(&clean());
    let (zstd, gzip) = (filtered(&["zstd"], &signed), filtered(&["gzip"], &clean()));
    for file in [packaged("8139cp"), zstd, gzip, signed] {
        assert!(confined(&file) == expected);
    }
}

#[test]
fn only_the_confined_module_verifies() {
    on("verify", &confined(&clean()), &[]).expect_status(0);
    on("verify", &clean(), &[]).expect_status(2);
}

#[test]
fn inspect_names_imports_as_text_and_as_json() {
    let text = on("inspect", &clean(), &[]);
    assert!(
        text.expect_status(0).stdout.contains("register_netdev"),
        "{text}"
    );
    let json = on("inspect", &clean(), &["--json"]);
    let json: serde_json::Value = serde_json::from_str(&json.expect_status(0).stdout).unwrap();
    assert_eq!(json["refusals"], serde_json::json!([]));
}

#[test]
fn what_it_needs_from_other_modules_is_named() {
    let output = on("inspect", &clean(), &[]);
    assert!(
        output.stdout.contains("needs from confined modules"),
        "{output}"
    );
    confine(&clean()).0.expect_stderr("mii_check_media");

    let mut module = Module::parse(&packaged("e1000")).unwrap();
    let import = module.symbols.iter_mut().find(|s| s.name == "msleep");
    import.unwrap().name = "mslept".into();
    expect_refusal(&module.to_bytes(), "the kernel has no \"mslept\"");
}

#[test]
fn the_output_gets_its_folder_and_no_false_suffix() {
    let folder = tempfile::tempdir().unwrap();
    for (name, status) in [("new/out.ko", 0), ("out.ko.xz", 2)] {
        let path = folder.path().join(name);
        on("confine", &clean(), &["-o", path.to_str().unwrap()]).expect_status(status);
        assert_eq!(path.exists(), status == 0);
    }
}
