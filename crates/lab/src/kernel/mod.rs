//! Kernels, from wherever they come, in one form.
//!
//! A kernel's entry in the cache holds `release`, `btf`, and three links:
//! `vmlinuz`, `build` (the headers) and `root` (which has `lib/modules/RELEASE`).

mod debian;
mod image;
mod local;
mod source;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringfence_effects::Image;
use ringfence_kmod::effects::Effects;

use crate::modules::{Catalog, canonical};
use crate::tool::{DEPMOD, step};
use crate::{Refused, cache};

pub const DEFAULT_KERNEL: &str = "6.12";

#[derive(Clone, Debug)]
pub struct Kernel {
    /// As `uname -r` prints it.
    pub release: String,
    entry: PathBuf,
}

/// Where a kernel's parts are: absolute, or relative to its entry in the cache.
struct Parts {
    release: String,
    image: PathBuf,
    headers: PathBuf,
    root: PathBuf,
}

impl Kernel {
    /// Finds the kernel that `--kernel` names, and fetches it unless it is cached.
    pub fn open(name: &str) -> Result<Kernel> {
        let entry = if name == "host" {
            local::host()?
        } else if let Some(entry) = debian::fetch(name)? {
            entry
        } else if let Ok(folder) = fs::canonicalize(name) {
            local::folder(&folder)?
        } else {
            let kinds = "not a Debian flavour (such as 6.12), a release, `host` or a folder";
            return Err(Refused::because(format!("kernel {name}"), kinds).into());
        };
        let release = String::from_utf8(read(&entry.join("release"))?)?;
        Ok(Kernel { release, entry })
    }

    pub fn image(&self) -> PathBuf {
        self.entry.join("vmlinuz")
    }

    /// The folder to build modules against.
    pub fn headers(&self) -> PathBuf {
        self.entry.join("build")
    }

    pub fn btf(&self) -> Result<Vec<u8>> {
        read(&self.entry.join("btf"))
    }

    /// What its code does with the arguments of its exports, read once for each release of ours.
    pub fn effects(&self) -> Result<Effects> {
        let name = cache::key([self.identity(), ringfence_effects::VERSION.as_bytes()]);
        let entry = cache::entry("effects", &name, |entry| {
            crate::progress(format!("reading the code of Linux {}", self.release));
            let refuse = |why| Refused::because(format!("kernel {}", self.release), why);
            let image = read(&self.image())?;
            let vmlinux = image::vmlinux(&image).map_err(refuse)?;
            let image = Image::parse(&vmlinux).map_err(|error| refuse(error.to_string()))?;
            Ok(fs::write(
                entry.join("text"),
                ringfence_effects::read(&image).0,
            )?)
        })?;
        Ok(Effects(String::from_utf8(read(&entry.join("text"))?)?))
    }

    /// The file of one of the kernel's own modules.
    pub fn module(&self, name: &str) -> Result<PathBuf> {
        Ok(Catalog::new(self)?.find(&canonical(name))?.path)
    }

    pub(crate) fn symvers(&self) -> Result<Vec<u8>> {
        read(&self.headers().join("Module.symvers"))
    }

    /// What `modprobe --dirname` takes.
    pub(crate) fn root(&self) -> PathBuf {
        self.entry.join("root")
    }

    pub(crate) fn modules(&self) -> PathBuf {
        self.root().join("lib/modules").join(&self.release)
    }

    /// Differs between two builds of one release.
    pub(crate) fn identity(&self) -> &[u8] {
        self.entry.as_os_str().as_encoded_bytes()
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The entry `name`, made from whatever parts `gather` puts in it or finds elsewhere.
fn cached(name: &str, gather: impl FnOnce(&Path) -> Result<Parts>) -> Result<PathBuf> {
    cache::entry("kernels", name, |entry| {
        let parts = gather(entry)?;
        symlink(&parts.image, entry.join("vmlinuz"))?;
        symlink(&parts.headers, entry.join("build"))?;
        symlink(&parts.root, entry.join("root"))?;
        fs::write(entry.join("release"), &parts.release)?;
        if !entry.join("btf").exists() {
            let btf = image::btf(&read(&entry.join(&parts.image))?)
                .map_err(|why| Refused::because(format!("kernel {}", parts.release), why))?;
            fs::write(entry.join("btf"), btf)?;
        }
        // A root elsewhere is the system's own, and has its index.
        if parts.root.is_relative() {
            let mut depmod = DEPMOD.command()?;
            depmod.arg("-b").arg(entry.join("root")).arg(&parts.release);
            step("indexing the kernel's modules", &mut depmod)?;
        }
        Ok(())
    })
}
