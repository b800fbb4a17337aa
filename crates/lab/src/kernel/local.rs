//! Kernels that are already on this machine.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Parts, cached, debian};
use crate::tool::{MAKE, step};
use crate::{Refused, cache};

/// The running kernel.
pub(super) fn host() -> Result<PathBuf> {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let release = release.trim();
    let parts = Parts {
        release: release.into(),
        image: format!("/boot/vmlinuz-{release}").into(),
        headers: format!("/lib/modules/{release}/build").into(),
        root: "/".into(),
    };
    let symvers = parts.headers.join("Module.symvers");
    if !symvers.exists() {
        let why = format!("its headers are missing; install linux-headers-{release}");
        return Err(Refused::because("the host's kernel", why).into());
    }
    cached(&format!("host-{}", cache::stamp(&[symvers])), |entry| {
        // Some distributions let only root read the image.
        if let Ok(btf) = fs::read("/sys/kernel/btf/vmlinux") {
            fs::write(entry.join("btf"), btf)?;
        }
        Ok(parts)
    })
}

/// A build folder, or a folder of packages.
pub(super) fn folder(folder: &Path) -> Result<PathBuf> {
    let image = folder.join("arch/x86/boot/bzImage");
    if image.exists() {
        let stamp = cache::stamp(&[image.clone(), folder.join("Module.symvers")]);
        return cached(&format!("build-{stamp}"), |entry| {
            built(folder, image, entry)
        });
    }
    let packages = debian::packages_in(folder).unwrap_or_default();
    if packages.is_empty() {
        let why = "holds neither a built kernel nor .deb packages";
        return Err(Refused::because(folder.display(), why).into());
    }
    let name = format!("packages-{}", cache::stamp(&packages));
    cached(&name, |entry| debian::unpack(&packages, entry))
}

fn built(folder: &Path, image: PathBuf, entry: &Path) -> Result<Parts> {
    let release = super::read(&folder.join("include/config/kernel.release"))?;
    let root = PathBuf::from("files");
    let mut make = MAKE.command()?;
    make.arg("-C").arg(folder).arg("modules_install");
    make.arg(format!("INSTALL_MOD_PATH={}", entry.join(&root).display()));
    step("collecting the kernel's modules", make.arg("DEPMOD=true"))?;
    Ok(Parts {
        release: String::from_utf8(release)?.trim().into(),
        image,
        headers: folder.into(),
        root,
    })
}
