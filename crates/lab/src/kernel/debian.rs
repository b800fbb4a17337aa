//! Kernels from Debian packages, which are unpacked and never installed.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Parts, cached};
use crate::tool::{APT_CACHE, APT_GET, DPKG_DEB, capture, step};
use crate::{Refused, cache};

/// The cache entry of a flavour or a release; `None` if `name` looks like neither.
pub(super) fn fetch(name: &str) -> Result<Option<PathBuf>> {
    let plain = |c: char| c.is_ascii_alphanumeric() || ".+-~".contains(c);
    if !name.starts_with(|c: char| c.is_ascii_digit()) || !name.chars().all(plain) {
        return Ok(None);
    }
    let release = match flavour(name) {
        Some((series, variant)) => {
            let entry = cache::entry("flavours", name, |entry| {
                Ok(fs::write(
                    entry.join("release"),
                    resolve(series, &variant)?,
                )?)
            })?;
            fs::read_to_string(entry.join("release"))?
        }
        None => name.into(),
    };
    cached(&release, |entry| download(&release, entry)).map(Some)
}

/// Splits `6.12-cloud` into `6.12` and `cloud-amd64`. A release has three numbers.
fn flavour(name: &str) -> Option<(&str, String)> {
    let (series, variant) = match name.split_once('-') {
        Some((series, variant)) => (series, format!("{variant}-amd64")),
        None => (name, "amd64".into()),
    };
    (series.split('.').count() == 2).then_some((series, variant))
}

/// The release that a flavour's meta-package stands for today.
fn resolve(series: &str, variant: &str) -> Result<String> {
    // The distribution's main series has no number in its meta-package's name.
    for meta in [format!("{series}-{variant}"), variant.into()] {
        let images = dependencies(&format!("linux-image-{meta}"))?;
        let mut releases = images.iter().filter_map(|p| p.strip_prefix("linux-image-"));
        if let Some(release) = releases.find(|r| r.starts_with(&format!("{series}."))) {
            return Ok(release.into());
        }
    }
    Err(unknown(&format!("{series} for {variant}")))
}

fn unknown(kernel: &str) -> anyhow::Error {
    let why = "apt knows no such kernel; if it should, run `apt-get update`";
    Refused::because(format!("kernel {kernel}"), why).into()
}

/// Empty for a package that apt does not know.
fn dependencies(package: &str) -> Result<Vec<String>> {
    let mut apt = APT_CACHE.command()?;
    apt.args(["-o", "APT::Cmd::Pattern-Only=true", "depends", package]);
    let listing = capture("asking apt", &mut apt).unwrap_or_default();
    let names = listing
        .lines()
        .filter_map(|line| line.trim().strip_prefix("Depends: "));
    Ok(names.map(String::from).collect())
}

fn download(release: &str, entry: &Path) -> Result<Parts> {
    let headers = format!("linux-headers-{release}");
    let mut packages = dependencies(&headers)?;
    if packages.is_empty() {
        return Err(unknown(release));
    }
    packages.retain(|p| p.starts_with("linux-headers-") || p.starts_with("linux-kbuild-"));
    packages.extend([headers, format!("linux-image-{release}")]);

    let downloads = tempfile::tempdir_in(entry)?;
    let mut apt = APT_GET.command()?;
    apt.arg("download").args(&packages).current_dir(&downloads);
    step(&format!("downloading Linux {release}"), &mut apt)
        .context("cannot fetch the kernel; `apt-get update` may help")?;
    unpack(&packages_in(downloads.path())?, entry)
}

pub(super) fn packages_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = children(folder)?;
    files.retain(|file| file.extension().is_some_and(|suffix| suffix == "deb"));
    Ok(files)
}

fn children(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

pub(super) fn unpack(packages: &[PathBuf], entry: &Path) -> Result<Parts> {
    let root = PathBuf::from("files");
    let files = entry.join(&root);
    crate::progress("unpacking the kernel");
    for package in packages {
        let doing = format!("unpacking {}", package.display());
        capture(
            &doing,
            DPKG_DEB.command()?.arg("-x").arg(package).arg(&files),
        )?;
    }
    if !files.join("lib").exists() {
        symlink("usr/lib", files.join("lib"))?;
    }

    let boot = children(&files.join("boot")).unwrap_or_default();
    let releases: Vec<_> = (boot.iter())
        .filter_map(|file| file.file_name()?.to_str()?.strip_prefix("vmlinuz-"))
        .collect();
    let &[release] = releases.as_slice() else {
        let count = releases.len();
        return Err(Refused(format!("the packages hold {count} kernel images, not one")).into());
    };
    let headers = root.join(format!("usr/src/linux-headers-{release}"));
    let makefile = entry.join(&headers).join("Makefile");
    let text = fs::read_to_string(&makefile)
        .map_err(|_| Refused(format!("the packages hold no headers for {release}")))?;
    let beside = "include $(dir $(lastword $(MAKEFILE_LIST)))../";
    if text.contains("include /usr/src/") {
        fs::write(&makefile, text.replace("include /usr/src/", beside))?;
    }
    Ok(Parts {
        release: release.into(),
        image: root.join(format!("boot/vmlinuz-{release}")),
        headers,
        root,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flavours_are_told_from_releases_and_folders() {
        assert_eq!(flavour("6.1"), Some(("6.1", "amd64".into())));
        assert_eq!(flavour("6.12-cloud"), Some(("6.12", "cloud-amd64".into())));
        assert_eq!(flavour("6.1.0-61-amd64"), None);
        assert!(fetch("6.12/../build").unwrap().is_none());
    }
}
