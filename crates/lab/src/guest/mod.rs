//! A throw-away machine.
//!
//! It boots from an initramfs made for the run (`guest/init.sh`), moves to a
//! view of the host's files, and runs `guest/session.sh`. The console, the
//! command's two outputs and the session's messages each go to a file in a
//! scratch folder. The host follows those, so a slow reader loses nothing.

mod console;
mod initramfs;
mod messages;
mod qemu;
mod watch;

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use ringfence_events::Report;

pub(crate) use initramfs::busybox;
pub use qemu::has_kvm;

use crate::devices::Devices;
use crate::modules::Found;
use crate::{Kernel, Options};

pub(crate) struct Guest<'a> {
    pub kernel: &'a Kernel,
    pub options: &'a Options,
    pub devices: &'a Devices,
    /// Loaded first, as they are.
    pub support: &'a [Found],
    pub staged: &'a [Staged<'a>],
}

/// A module under test, in the form in which the guest loads it.
pub(crate) struct Staged<'a> {
    pub module: &'a Found,
    pub image: &'a [u8],
    pub arguments: Vec<String>,
}

impl Guest<'_> {
    /// Adds what happened to the report, and returns the console's last lines.
    pub fn run(&self, report: &mut Report) -> Result<String> {
        let scratch = tempfile::Builder::new().prefix("ringfence-").tempdir()?;
        let scratch = scratch.path();
        for (name, size) in &self.devices.disks {
            File::create(scratch.join(name))?.set_len(size.0)?;
        }
        let out = self.out()?;
        let deadline = SystemTime::now() + self.options.timeout;
        let initramfs = initramfs::build(self, out.as_deref(), deadline)?;
        fs::write(scratch.join(qemu::INITRAMFS), initramfs)?;

        let command = qemu::command(self, scratch, out.as_deref())?;
        crate::progress(format!("booting Linux {}", self.kernel.release));
        watch::watch(command, scratch, self.options, report)
    }

    fn out(&self) -> Result<Option<PathBuf>> {
        let create = |folder: &PathBuf| {
            fs::create_dir_all(folder)
                .and_then(|()| fs::canonicalize(folder))
                .with_context(|| format!("cannot create {}", folder.display()))
        };
        self.options.out.as_ref().map(create).transpose()
    }
}
