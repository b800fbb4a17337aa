//! Contracts that a user adds to those that come with the tool.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ringfence_kmod::{Target, btf::Btf};
use ringfence_policy::{Contracts, Subject, compile};

use crate::Error;

/// Some fifty times the largest of the tool's own.
const MAX_FILE_SIZE: u64 = 1 << 20;

/// Files, by path and text. The default has none.
#[derive(Clone, Debug, Default)]
pub struct LocalContracts(Vec<(String, String)>);

fn read_text(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    (File::open(path)?.take(MAX_FILE_SIZE + 1)).read_to_string(&mut text)?;
    if text.len() as u64 > MAX_FILE_SIZE {
        return Err(io::Error::other("a contract file is limited to 1 MiB"));
    }
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension() == Some(OsStr::new("contract")));
    paths.sort();
    match paths.is_empty() {
        true => Err(io::Error::other("it holds no .contract file")),
        false => Ok(paths),
    }
}

impl LocalContracts {
    /// Reads each `.contract` file in these folders.
    pub fn read(folders: &[PathBuf]) -> Result<Self, Error> {
        let mut files = Vec::new();
        let blame = |path: &Path, error| Error::Unreadable(path.into(), error);
        for folder in folders {
            for path in list(folder).map_err(|error| blame(folder, error))? {
                let text = read_text(&path).map_err(|error| blame(&path, error))?;
                files.push((path.display().to_string(), text));
            }
        }
        Ok(LocalContracts(files))
    }

    /// With the tool's own, none of which they can replace.
    pub(crate) fn with_built_in(&self) -> Result<Contracts<'_>, Error> {
        Ok(Contracts::built_in_and(self.files())?)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(path, text)| (&**path, &**text))
    }

    /// Compiles every call in them, whether or not a module needs it.
    pub fn validate(&self, target: &Target) -> Result<(), Error> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (contracts, exports) = (self.with_built_in()?, target.exports());
        let mut subject = Subject::default();
        for (at, name) in contracts.placed_imports() {
            if self.0.iter().all(|(path, _)| path != at.file) {
                continue;
            }
            if exports
                .get(name)
                .is_none_or(|export| export.provider != "vmlinux")
            {
                return Err(Error::Contracts(ringfence_policy::Error::Contract {
                    file: at.file.into(),
                    line: at.line,
                    message: format!("this kernel does not export {name}"),
                }));
            }
            subject.calls.push(name);
        }
        let btf = Btf::parse(&target.btf)?;
        compile(&contracts, &btf, &subject).map_err(ringfence_gates::Error::Policy)?;
        Ok(())
    }
}
