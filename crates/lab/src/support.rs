//! The modules through which a guest reaches the host's files. They are never confined.

use anyhow::{Context, Result};

use crate::modules::{Catalog, Found};
use crate::{Kernel, Refused, Sources};

const ALWAYS: [&str; 3] = ["virtio_pci", "virtio_console", "overlay"];
const NINE_P: [&str; 2] = ["9pnet_virtio", "9p"];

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
        modules = nine_p(kernel).context("this kernel has no 9p file system")?;
    }
    for name in names.into_iter().filter(|name| !catalog.is_built_in(name)) {
        let refuse = |why| Refused(format!("the test machine needs {why}"));
        modules.push(catalog.find(name).map_err(refuse)?);
    }
    Ok(catalog.with_dependencies(modules)?)
}

/// Debian's cloud kernels leave 9p out, so it is built from the source package of their series.
fn nine_p(kernel: &Kernel) -> Result<Vec<Found>> {
    let mut sources = Sources::read_files(&kernel.source(&["fs/9p", "net/9p"])?)?;
    sources.insert("Kbuild", KBUILD);
    Found::built(&sources.build("9p", kernel)?)
}
