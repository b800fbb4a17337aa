//! The host's programs.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

/// The longest that any step goes on without a word.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);
/// How many of the last lines of a log are shown when something fails.
const TAIL: usize = 40;

/// A program, and the Debian package that has it.
#[derive(Clone, Copy, Debug)]
pub struct Tool {
    pub program: &'static str,
    pub package: &'static str,
}

const fn tool(program: &'static str, package: &'static str) -> Tool {
    Tool { program, package }
}

pub const APT_CACHE: Tool = tool("apt-cache", "apt");
pub const APT_GET: Tool = tool("apt-get", "apt");
pub const BASH: Tool = tool("bash", "bash");
pub const BUSYBOX: Tool = tool("busybox", "busybox-static");
pub const DEPMOD: Tool = tool("depmod", "kmod");
pub const DPKG_DEB: Tool = tool("dpkg-deb", "dpkg");
pub const GCC: Tool = tool("gcc", "gcc");
pub const INSMOD: Tool = tool("insmod", "kmod");
pub const MAKE: Tool = tool("make", "make");
pub const MODPROBE: Tool = tool("modprobe", "kmod");
pub const PAHOLE: Tool = tool("pahole", "pahole");
pub const QEMU: Tool = tool("qemu-system-x86_64", "qemu-system-x86");
pub const SETPRIV: Tool = tool("setpriv", "util-linux");

/// The user's path, and the folders that only root's usually has.
pub(crate) fn search_path() -> String {
    let path = std::env::var("PATH").unwrap_or_default();
    format!("{path}:/usr/sbin:/usr/bin:/sbin:/bin")
}

impl Tool {
    pub fn path(self) -> Result<PathBuf> {
        let Tool { program, package } = self;
        which::which_in(program, Some(search_path()), "/")
            .ok()
            .with_context(|| format!("{program} is missing; install the package {package}"))
    }

    pub fn command(self) -> Result<Command> {
        let mut command = Command::new(self.path()?);
        command.env("LC_ALL", "C").env("PATH", search_path());
        // Neither the flags nor the job server of a make that started us are meant for kbuild.
        command.env_remove("MAKEFLAGS").env_remove("MAKELEVEL");
        Ok(command)
    }
}

/// Runs a program to its end, and returns its stdout followed by its stderr.
/// `doing` names the work, should it be slow or fail.
pub fn capture(doing: &str, command: &mut Command) -> Result<String> {
    let (finished, waiting) = channel::<()>();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || {
            let start = Instant::now();
            while waiting.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                crate::progress(format!("still {doing} ({} s)", start.elapsed().as_secs()));
            }
        });
        let output = command.stdin(Stdio::null()).output();
        drop(finished);
        output
    })
    .with_context(|| format!("cannot start {:?}", command.get_program()))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if !output.status.success() {
        bail!("{doing} failed ({}):\n{}", output.status, tail(&text));
    }
    Ok(text)
}

/// Announces a long step, and runs it.
pub fn step(doing: &str, command: &mut Command) -> Result<String> {
    crate::progress(doing);
    capture(doing, command)
}

/// The end of a log, indented and safe to print.
pub(crate) fn tail(log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    let show = |line: &&str| format!("  {}", ringfence_events::escape(&line.replace('\t', " ")));
    let last = lines[lines.len().saturating_sub(TAIL)..].iter();
    last.map(show).collect::<Vec<_>>().join("\n")
}
