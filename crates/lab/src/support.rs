//! The modules through which a guest reaches the host's files. They are never confined.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::modules::{Catalog, Found};
use crate::tool::{APT_GET, BASH, step};
use crate::{Kernel, Refused, cache};

const ALWAYS: [&str; 3] = ["virtio_pci", "virtio_console", "overlay"];
const NINE_P: [&str; 2] = ["9pnet_virtio", "9p"];

const EXTRACT: &str = "set -o pipefail
dpkg-deb --fsys-tarfile \"$1\"/*.deb | tar -xO --wildcards '*/linux-source-*.tar.xz' |
    xz -dT0 | tar -x --strip-components=1 --no-wildcards-match-slash --wildcards '*/fs/9p' '*/net/9p'";
const KBUILD: &str = "export CONFIG_NET_9P := m
export CONFIG_NET_9P_VIRTIO := m
export CONFIG_9P_FS := m
obj-m := net/9p/ fs/9p/
";

/// In the order in which they load. `disk` adds the driver of the scratch disk.
pub(crate) fn modules(kernel: &Kernel, catalog: &Catalog, disk: bool) -> Result<Vec<Found>> {
    let mut names = ALWAYS.to_vec();
    names.extend(disk.then_some("virtio_blk"));
    let mut modules = Vec::new();
    if NINE_P.iter().all(|name| catalog.has(name)) {
        names.extend(NINE_P);
    } else {
        let sources = nine_p_sources(kernel).context("this kernel has no 9p file system")?;
        modules = catalog.expand(&sources, kernel)?;
    }
    for name in names.into_iter().filter(|name| !catalog.is_built_in(name)) {
        let refuse = |why| Refused(format!("the test machine needs {why}"));
        modules.push(catalog.find(name).map_err(refuse)?);
    }
    Ok(catalog.with_dependencies(modules)?)
}

/// Debian's cloud kernels leave 9p out, so it is built from the source package of their series.
fn nine_p_sources(kernel: &Kernel) -> Result<PathBuf> {
    let series: Vec<_> = kernel.release.split('.').take(2).collect();
    let package = format!("linux-source-{}", series.join("."));
    cache::entry("9p", &cache::key([&kernel.release]), |folder| {
        let download = tempfile::tempdir_in(folder)?;
        let mut apt = APT_GET.command()?;
        apt.args(["download", &package]).current_dir(&download);
        step(&format!("downloading {package}, for its 9p"), &mut apt)?;
        let mut bash = BASH.command()?;
        bash.args(["-c", EXTRACT, "extract"]).arg(download.path());
        step("unpacking it", bash.current_dir(folder))?;
        Ok(fs::write(folder.join("Kbuild"), KBUILD)?)
    })
}
