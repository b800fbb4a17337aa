//! Contracts that a user adds to those that come with the tool, and profiles.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ringfence_kmod::{Module, Place, Target, btf::Btf};
use ringfence_policy::{Contracts, Profile, Subject, compile};

use crate::Error;

/// Some fifty times the largest of the tool's own.
const MAX_FILE_SIZE: u64 = 1 << 20;

/// Files, by path and text. The default has none.
#[derive(Clone, Debug, Default)]
pub struct LocalContracts {
    files: Vec<(String, String)>,
    profiles: Vec<Profile>,
    /// Whether gates let the runtime fail allocations.
    pub fail_allocations: bool,
}

fn read_text(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    (File::open(path)?.take(MAX_FILE_SIZE + 1)).read_to_string(&mut text)?;
    if text.len() as u64 > MAX_FILE_SIZE {
        return Err(io::Error::other("such a file is limited to 1 MiB"));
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
        Ok(LocalContracts {
            files,
            ..Self::default()
        })
    }

    /// With the tool's own, none of which they can replace.
    pub(crate) fn with_built_in(&self) -> Result<Contracts<'_>, Error> {
        Ok(Contracts::built_in_and(self.files())?)
    }

    /// Reads profiles, each of which must be for another of these modules.
    pub fn add_profiles(&mut self, paths: &[PathBuf], modules: &[&str]) -> Result<(), Error> {
        for path in paths {
            let text = read_text(path).map_err(|error| Error::Unreadable(path.clone(), error))?;
            let profile = Profile::parse(&path.display().to_string(), &text)?;
            profile.check_module(modules, &self.profiles)?;
            self.profiles.push(profile);
        }
        Ok(())
    }

    /// With the tool's own, and the module's profile if it has one.
    pub(crate) fn for_module(
        &self,
        module: &Module,
        target: &Target,
    ) -> Result<Contracts<'_>, Error> {
        let mut contracts = self.with_built_in()?;
        contracts.fail_allocations = self.fail_allocations;
        let name = module.info("name").unwrap_or_default();
        let Some(profile) = self.profiles.iter().find(|profile| profile.is_for(name)) else {
            return Ok(contracts);
        };
        let imports = module
            .symbols
            .iter()
            .filter(|s| s.place == Place::Undefined);
        let imports = imports.map(|symbol| symbol.name.trim_start_matches("__rf_call."));
        let imports: Vec<_> = imports.collect();
        let (exports, btf) = (target.exports(), Btf::parse(&target.btf)?);
        let table = btf.find("paravirt_patch_template").unwrap_or_default();
        let is_paravirt = |field: &str| {
            let mut offsets = (0..btf.size(table)).step_by(8);
            offsets.any(|offset| btf.field_at(table, offset).as_deref() == Some(field))
        };
        profile.check_names(&imports, |name| {
            exports.contains_key(name) || name.strip_prefix("pv_ops.").is_some_and(is_paravirt)
        })?;
        contracts.apply(profile);
        Ok(contracts)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|(path, text)| (&**path, &**text))
    }

    /// Compiles every call and role in them, whether or not a module needs it.
    pub fn validate(&self, target: &Target) -> Result<(), Error> {
        if self.files.is_empty() {
            return Ok(());
        }
        let (contracts, exports) = (self.with_built_in()?, target.exports());
        let mut subject = Subject {
            files: self.files().map(|(path, _)| path).collect(),
            ..Subject::default()
        };
        for (at, name) in contracts.placed_imports() {
            if self.files.iter().all(|(path, _)| path != at.file) {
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
