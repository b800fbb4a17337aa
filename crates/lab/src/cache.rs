//! Folders that are made once and shared by every process of a user.
//!
//! An entry is made under a lock and another name, then renamed. So one that
//! exists is complete, and reading it takes neither a lock nor write access.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

/// `$RINGFENCE_CACHE`, or `ringfence` in the user's cache folder.
pub fn root() -> Result<PathBuf> {
    let variable = |name| {
        Some(PathBuf::from(
            std::env::var_os(name).filter(|v| !v.is_empty())?,
        ))
    };
    let root = variable("RINGFENCE_CACHE")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("ringfence")))
        .or_else(|| Some(std::env::home_dir()?.join(".cache/ringfence")))
        .context("there is no home folder; set RINGFENCE_CACHE")?;
    Ok(std::path::absolute(root)?)
}

/// The entry `kind/name`, which `make` fills in if it does not exist yet.
pub fn entry(kind: &str, name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    entry_in(&root()?.join(kind), name, make)
}

fn entry_in(shelf: &Path, name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let entry = shelf.join(name);
    if entry.exists() {
        return Ok(entry);
    }
    let lock = fs::create_dir_all(shelf)
        .and_then(|()| File::create(shelf.join(format!(".{name}.lock"))))
        .with_context(|| format!("cannot write to the cache in {}", shelf.display()))?;
    if fs4::fs_std::FileExt::try_lock_exclusive(&lock).ok() != Some(true) {
        crate::progress(format!("waiting for another process to prepare {name}"));
        fs4::fs_std::FileExt::lock_exclusive(&lock)?;
    }
    if !entry.exists() {
        let draft = shelf.join(format!("{name}.draft"));
        if draft.exists() {
            fs::remove_dir_all(&draft)?;
        }
        fs::create_dir(&draft)?;
        make(&draft).inspect_err(|_| drop(fs::remove_dir_all(&draft)))?;
        fs::rename(&draft, &entry)?;
    }
    Ok(entry)
}

/// A name that changes whenever any of the parts does.
pub fn key<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part.as_ref().len().to_le_bytes());
        hash.update(part);
    }
    format!("{:.20x}", hash.finalize())
}

/// A key for files too large to read on every run: their paths, sizes and times.
pub(crate) fn stamp(files: &[PathBuf]) -> String {
    key(files.iter().map(|file| {
        let state = fs::metadata(file).map(|m| (m.len(), m.modified().ok()));
        format!("{file:?} {:?}", state.ok())
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering};

    #[test]
    fn racing_users_make_an_entry_once() {
        let shelf = tempfile::tempdir().unwrap();
        let made = AtomicUsize::new(0);
        let make = |draft: &Path| {
            made.fetch_add(1, Ordering::SeqCst);
            Ok(fs::write(draft.join("file"), "whole")?)
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let entry = entry_in(shelf.path(), "entry", make).unwrap();
                    assert_eq!(fs::read(entry.join("file")).unwrap(), b"whole");
                });
            }
        });
        assert_eq!(made.into_inner(), 1);
    }

    #[test]
    fn a_failure_leaves_no_entry() {
        let shelf = tempfile::tempdir().unwrap();
        let fail = |draft: &Path| {
            fs::write(draft.join("half"), "")?;
            anyhow::bail!("interrupted")
        };
        assert!(entry_in(shelf.path(), "entry", fail).is_err());
        let entry = entry_in(shelf.path(), "entry", |_| Ok(())).unwrap();
        assert_eq!(fs::read_dir(entry).unwrap().count(), 0);
    }

    #[test]
    fn keys_depend_on_where_parts_end() {
        assert_ne!(key(["ab", "c"]), key(["a", "bc"]));
    }
}
