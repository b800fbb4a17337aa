//! Runs the `ringfence` program as a user would.
#![allow(dead_code, reason = "each test file uses its own part")]

use std::fmt;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use ringfence_events::{ModuleReport, Report};
use ringfence_lab::{DEFAULT_KERNEL, Kernel, Sources};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub fn kernel() -> Kernel {
    Kernel::open(DEFAULT_KERNEL).unwrap()
}

/// One of the default kernel's modules, as it is stored: compressed and signed.
pub fn packaged(name: &str) -> Vec<u8> {
    std::fs::read(kernel().module(name).unwrap()).unwrap()
}

/// Builds one of the repository's folders of modules, and gives the folder that has them.
pub fn built(folder: &str) -> PathBuf {
    let sources = Sources::read(&repository().join(folder)).unwrap();
    sources.build(folder, &kernel()).unwrap()
}

pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "exit status {}\n{}\n{}",
            self.status, self.stdout, self.stderr
        )
    }
}

impl Output {
    #[track_caller]
    pub fn expect_status(&self, status: i32) -> &Self {
        assert_eq!(self.status, status, "{self}");
        self
    }

    #[track_caller]
    pub fn expect_stderr(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "{text:?} is missing: {self}");
        self
    }
}

/// Runs the program in the repository's top folder.
pub fn ringfence(arguments: &[&str]) -> Output {
    ringfence_with_input(arguments, b"")
}

/// Runs again after the one crash that QEMU is known to cause by itself; see `docs/running.md`.
pub fn ringfence_with_input(arguments: &[&str], input: &[u8]) -> Output {
    for _ in 0..2 {
        let output = once(arguments, input);
        if !output.stderr.contains("another CPU had patched away") {
            return output;
        }
        eprintln!("trying again after: {output}");
    }
    once(arguments, input)
}

fn once(arguments: &[&str], input: &[u8]) -> Output {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input).unwrap();
    stdin.rewind().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_ringfence"));
    command.args(arguments).current_dir(repository());
    let output = command.stdin(stdin).output().unwrap();
    Output {
        status: output.status.code().expect("killed by a signal"),
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    }
}

/// A run that booted a guest. It can be used as its [`Output`].
pub struct Run {
    pub output: Output,
    pub report: Report,
}

impl std::ops::Deref for Run {
    type Target = Output;

    fn deref(&self) -> &Output {
        &self.output
    }
}

impl Run {
    #[track_caller]
    pub fn module(&self, name: &str) -> &ModuleReport {
        let found = self
            .report
            .modules
            .iter()
            .find(|module| module.name == name);
        found.unwrap_or_else(|| panic!("{name} is not in the report: {}", self.output))
    }
}

/// `ringfence run ARGUMENTS`, with its report.
#[track_caller]
pub fn run(arguments: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("report.json");
    let output = ringfence(&[&["run", "--report", file.to_str().unwrap()], arguments].concat());
    let Ok(report) = std::fs::read(&file) else {
        panic!("there is no report: {output}");
    };
    let report = serde_json::from_slice(&report).unwrap();
    Run { output, report }
}

/// The same, with a shell script as the command. The script stops at its first failure.
#[track_caller]
pub fn run_script(arguments: &[&str], script: &str) -> Run {
    run(&[arguments, &["--", "sh", "-ec", script]].concat())
}
