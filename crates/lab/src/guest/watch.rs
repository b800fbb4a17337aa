//! Follows a running guest until it has reported, died or run out of time.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use ringfence_events::{Ending, Report};

use super::messages::Session;
use super::{console, qemu};
use crate::tool::{PATIENCE, tail};
use crate::{Options, progress};

const LOG: &str = "qemu.log";
const POLL: Duration = Duration::from_millis(15);
/// After the timeout, a guest that still runs has this long to send its records.
const GRACE: Duration = Duration::from_secs(4);
/// Bounds what is kept of a console that never stops.
const KEPT_LINES: usize = 100;

/// Ends QEMU when it goes out of scope.
struct Machine(Child);

impl Drop for Machine {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A file that QEMU appends to.
struct Stream {
    file: File,
    /// Gets every byte, until its reader goes away.
    copy: Option<Box<dyn Write>>,
    partial: Vec<u8>,
}

impl Stream {
    fn new(path: &Path, copy: Option<Box<dyn Write>>) -> io::Result<Stream> {
        File::create(path)?;
        Ok(Stream {
            file: File::open(path)?,
            copy,
            partial: Vec::new(),
        })
    }

    /// What has arrived since the last call.
    fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let size = self.file.metadata()?.len();
        (&self.file).take(size).read_to_end(&mut bytes)?;
        if let Some(copy) = &mut self.copy {
            match copy.write_all(&bytes).and_then(|()| copy.flush()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.copy = None,
                result => result?,
            }
        }
        Ok(bytes)
    }

    /// The lines that have been completed since the last call.
    fn lines(&mut self) -> io::Result<Vec<String>> {
        let bytes = self.bytes()?;
        self.partial.extend(bytes);
        let end = self.partial.iter().rposition(|&byte| byte == b'\n');
        let whole: Vec<_> = self.partial.drain(..end.map_or(0, |end| end + 1)).collect();
        Ok(String::from_utf8_lossy(&whole)
            .lines()
            .map(String::from)
            .collect())
    }
}

struct Watcher<'a> {
    scratch: &'a Path,
    outputs: [Stream; 2],
    console: Stream,
    messages: Stream,
    last_lines: VecDeque<String>,
    panicked: bool,
    session: Session,
    report: &'a mut Report,
}

impl Watcher<'_> {
    /// Takes in what is new, and says whether the user saw any of it.
    fn poll(&mut self) -> io::Result<bool> {
        // Messages come first: whatever preceded the last of them is then in the other files.
        for line in self.messages.lines()? {
            self.session.hear(&line, self.report);
        }
        for line in self.console.lines()? {
            if let Some(message) = console::trouble(&line) {
                self.panicked |= console::is_panic(message);
                if self.report.kernel_warnings.len() < KEPT_LINES {
                    self.report.kernel_warnings.push(message.into());
                }
            }
            if self.last_lines.len() == KEPT_LINES {
                self.last_lines.pop_front();
            }
            self.last_lines.push_back(line);
        }
        let mut shown = false;
        for output in &mut self.outputs {
            shown |= !output.bytes()?.is_empty();
        }
        Ok(shown)
    }

    fn follow(&mut self, machine: &mut Machine, timeout: Duration) -> io::Result<Ending> {
        let start = Instant::now();
        let mut last_word = start;
        loop {
            let exited = machine.0.try_wait()?.is_some();
            let late = start.elapsed() > timeout + GRACE;
            if self.poll()? {
                last_word = Instant::now();
            }
            if self.session.activity.is_some() && self.scratch.exists() {
                // Every file is open by now. Without their names, an interrupted run leaves nothing.
                fs::remove_dir_all(self.scratch)?;
            }
            match self.session.ending {
                _ if self.panicked && (exited || late) => return Ok(Ending::Panicked),
                Some(ending) => return Ok(ending),
                None if exited => return Ok(Ending::Vanished),
                None if late => return Ok(Ending::TimedOut),
                None => std::thread::sleep(POLL),
            }
            if last_word.elapsed() > PATIENCE {
                let activity = self.session.activity.as_deref().unwrap_or("booting");
                let (spent, limit) = (start.elapsed().as_secs(), timeout.as_secs());
                progress(format!("still {activity} ({spent} s of at most {limit})"));
                last_word = Instant::now();
            }
        }
    }
}

/// Starts QEMU and fills in the report. Returns the console's last lines.
pub(super) fn watch(
    mut command: Command,
    scratch: &Path,
    options: &Options,
    report: &mut Report,
) -> Result<String> {
    let console_copy = (options.console.as_ref())
        .map(|path| File::create(path).with_context(|| format!("cannot create {}", path.display())))
        .transpose()?;
    let stream = |name, copy| Stream::new(&scratch.join(name), copy);
    let mut watcher = Watcher {
        scratch,
        outputs: [
            stream(qemu::STDOUT, Some(Box::new(io::stdout())))?,
            stream(qemu::STDERR, Some(Box::new(io::stderr())))?,
        ],
        console: stream(qemu::CONSOLE, console_copy.map(|file| Box::new(file) as _))?,
        messages: stream(qemu::MESSAGES, None)?,
        last_lines: VecDeque::new(),
        panicked: false,
        session: Session::default(),
        report,
    };

    let mut log = stream(LOG, None)?;
    command.stdin(Stdio::piped()).stdout(Stdio::null());
    let mut machine = Machine(command.stderr(File::create(scratch.join(LOG))?).spawn()?);
    if let Some(mut input) = machine
        .0
        .stdin
        .take()
        .filter(|_| !io::stdin().is_terminal())
    {
        std::thread::spawn(move || io::copy(&mut io::stdin(), &mut input));
    }

    let ending = watcher.follow(&mut machine, options.timeout)?;
    if let Some(status) = machine.0.try_wait()?.filter(|status| !status.success()) {
        let log = tail(&String::from_utf8_lossy(&log.bytes()?));
        bail!("QEMU failed ({status}):\n{log}");
    }
    let report = watcher.report;
    report.ending = ending;
    if report.kernel_warnings.is_empty() {
        report
            .kernel_warnings
            .extend(watcher.session.taint.map(String::from));
    }
    Ok(tail(&Vec::from(watcher.last_lines).join("\n")))
}
