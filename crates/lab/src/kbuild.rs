//! Builds a folder of module sources, in a copy.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::tool::{BASH, step};
use crate::{Kernel, Refused, cache};

const BUILD: &str = include_str!("kbuild.sh");
/// Where that script says why it refuses a folder.
const REFUSAL: &str = ".ringfence-refusal";
/// Stops at links that lead in a circle.
const MAX_DEPTH: usize = 32;

/// The files of a folder, by their paths inside it.
#[derive(Debug, Default)]
pub struct Sources(BTreeMap<PathBuf, Source>);

#[derive(Debug)]
struct Source {
    data: Vec<u8>,
    executable: bool,
}

impl Sources {
    pub fn embedded(files: &[(&str, &[u8])]) -> Self {
        let mut sources = Sources::default();
        for &(name, data) in files {
            sources.insert(name, data);
        }
        sources
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let recipes = ["Kbuild", "Makefile", "dkms.conf"];
        if !recipes.iter().any(|recipe| folder.join(recipe).exists()) {
            let why = "has no Kbuild, Makefile or dkms.conf";
            return Err(Refused::because(folder.display(), why).into());
        }
        Sources::read_files(folder)
    }

    /// As `read`, for a folder that need not say how it is built.
    pub fn read_files(folder: &Path) -> Result<Self> {
        let mut sources = Sources::default();
        for file in files(folder, MAX_DEPTH)? {
            // Without its record of commands, kbuild makes every object again.
            if !has_suffix(&file, "ko") && !has_suffix(&file, "cmd") {
                let source = Source {
                    data: fs::read(&file).with_context(|| file.display().to_string())?,
                    executable: fs::metadata(&file)?.permissions().mode() & 0o100 != 0,
                };
                sources.0.insert(file.strip_prefix(folder)?.into(), source);
            }
        }
        Ok(sources)
    }

    pub(crate) fn mentions(&self, text: &str) -> bool {
        let has = |source: &Source| String::from_utf8_lossy(&source.data).contains(text);
        self.0.values().any(has)
    }

    /// Adds a file, or replaces one.
    pub fn insert(&mut self, path: impl Into<PathBuf>, data: impl Into<Vec<u8>>) {
        let source = Source {
            data: data.into(),
            executable: false,
        };
        self.0.insert(path.into(), source);
    }

    /// The folder in which they were built for this kernel, now or before.
    pub fn build(&self, what: &str, kernel: &Kernel) -> Result<PathBuf> {
        let contents = (self.0.iter())
            .flat_map(|(path, source)| [path.as_os_str().as_encoded_bytes(), &source.data]);
        let key = cache::key(contents.chain([kernel.identity(), BUILD.as_bytes()]));
        cache::entry("builds", &key, |copy| {
            self.write(copy)?;
            let mut bash = BASH.command()?;
            bash.args(["-c", BUILD, "kbuild"]).current_dir(copy);
            let refusal = copy.join(REFUSAL);
            bash.arg(kernel.headers())
                .arg(&kernel.release)
                .arg(&refusal);
            let log = step(
                &format!("building {what} for {}", kernel.release),
                &mut bash,
            )?;
            if let Ok(why) = fs::read_to_string(refusal) {
                return Err(Refused::because(what, why.trim_end()).into());
            }
            for warning in log.lines().filter(|line| line.contains("warning:")) {
                crate::progress(warning);
            }
            if modules_in(copy)?.is_empty() {
                return Err(Refused::because(what, "its build made no module").into());
            }
            Ok(())
        })
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        for (path, source) in &self.0 {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(&path, &source.data)?;
            if source.executable {
                fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
            }
        }
        Ok(())
    }
}

pub(crate) fn modules_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = files(folder, MAX_DEPTH)?;
    files.retain(|file| has_suffix(file, "ko"));
    files.sort();
    Ok(files)
}

fn has_suffix(file: &Path, suffix: &str) -> bool {
    file.extension().is_some_and(|found| found == suffix)
}

fn files(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let path = entry?.path();
        if path.is_file() {
            found.push(path);
        } else if path.is_dir() && !path.ends_with(".git") {
            let depth = (depth.checked_sub(1))
                .ok_or_else(|| Refused::because(path.display(), "nested too deeply"))?;
            found.extend(files(&path, depth)?);
        }
    }
    Ok(found)
}
