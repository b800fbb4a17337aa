//! Parts of Linux's source, from Debian's package for a kernel's series.

use std::path::PathBuf;

use anyhow::Result;

use crate::tool::{APT_GET, BASH, step};
use crate::{Kernel, cache};

/// Arguments: the folder that has the package, and patterns for `tar`.
const EXTRACT: &str = "set -o pipefail
dpkg-deb --fsys-tarfile \"$1\"/*.deb | tar -xO --wildcards '*/linux-source-*.tar.xz' |
    xz -dT0 | tar -x --strip-components=1 --no-wildcards-match-slash --wildcards \"${@:2}\"";

impl Kernel {
    /// A folder in the cache that has these files and folders of the kernel's source, such
    /// as `drivers/misc/lkdtm`, under the same paths. It is shared, so it must not be changed.
    pub fn source(&self, paths: &[&str]) -> Result<PathBuf> {
        let key = cache::key([&[self.release.as_str()], paths].concat());
        cache::entry("sources", &key, |folder| {
            let mut bash = BASH.command()?;
            bash.args(["-c", EXTRACT, "extract"])
                .arg(self.source_package()?)
                .args(paths.iter().map(|path| format!("*/{path}")));
            let doing = format!("unpacking {} of Linux's source", paths.join(", "));
            step(&doing, bash.current_dir(folder)).map(drop)
        })
    }

    fn source_package(&self) -> Result<PathBuf> {
        let series: Vec<_> = self.release.split('.').take(2).collect();
        let package = format!("linux-source-{}", series.join("."));
        cache::entry("sources", &self.release, |folder| {
            let mut apt = APT_GET.command()?;
            apt.args(["download", &package]).current_dir(folder);
            step(&format!("downloading {package}"), &mut apt).map(drop)
        })
    }
}
