//! From what the user named to the modules to load, each after those it needs.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringfence_kmod::{MAX_FILE_SIZE, Module};

use crate::{Kernel, Refused, Runtime, Sources, kbuild};

/// A module as it was found.
pub(crate) struct Found {
    pub name: String,
    pub path: PathBuf,
    /// Decompressed.
    pub image: Vec<u8>,
    pub depends: Vec<String>,
}

/// The modules of one kernel's package.
pub(crate) struct Catalog {
    files: HashMap<String, PathBuf>,
    built_in: HashSet<String>,
}

/// The kernel takes `-` and `_` in a module's name for the same.
pub(crate) fn canonical(name: &str) -> String {
    name.replace('-', "_")
}

/// Names end up in the guest's paths and scripts, so they must be plain.
pub(crate) fn is_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    !name.is_empty() && !name.starts_with('-') && name.chars().all(plain)
}

/// The bytes of a module file, refusing one that is unreadable or endless.
pub fn read_module(path: &Path) -> Result<Vec<u8>, Refused> {
    let mut stored = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_end(&mut stored))
        .map_err(|error| Refused::because(path.display(), error))?;
    Ok(stored)
}

impl Found {
    /// The modules that a build left in a folder.
    pub fn built(folder: &Path) -> Result<Vec<Found>> {
        let files = kbuild::modules_in(folder)?;
        files.iter().map(|file| Ok(Found::read(file)?)).collect()
    }

    pub fn read(path: &Path) -> Result<Found, Refused> {
        let refuse = |error| Refused::because(path.display(), error);
        let stored = read_module(path)?;
        let image = ringfence_kmod::unpack(&stored).map_err(refuse)?;
        let module = Module::parse(&image).map_err(refuse)?;
        let name = canonical(module.info("name").unwrap_or_default());
        let depends = module.info("depends").unwrap_or_default();
        let mut depends: Vec<_> = depends.split_terminator(',').map(canonical).collect();
        // It is loaded before any confined module.
        depends.retain(|name| name != Runtime::NAME);
        if let Some(bad) = depends.iter().chain([&name]).find(|name| !is_name(name)) {
            let why = format!("{bad:?} is not a module's name");
            return Err(Refused::because(path.display(), why));
        }
        Ok(Found {
            name,
            path: path.into(),
            image: image.into_owned(),
            depends,
        })
    }
}

/// The module that a line of `modules.dep` or `modules.builtin` is about, and its file.
fn listed(line: &str) -> Option<(String, &str)> {
    let file = line.split(':').next()?;
    let (name, _) = file.rsplit('/').next()?.split_once(".ko")?;
    Some((canonical(name), file))
}

impl Catalog {
    pub fn new(kernel: &Kernel) -> Result<Catalog> {
        let folder = kernel.modules();
        let read = |list| {
            let path = folder.join(list);
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let (files, built_in) = (read("modules.dep")?, read("modules.builtin")?);
        let files = files.lines().filter_map(listed);
        Ok(Catalog {
            files: files
                .map(|(name, file)| (name, folder.join(file)))
                .collect(),
            built_in: built_in.lines().filter_map(listed).map(|m| m.0).collect(),
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.contains_key(name) || self.is_built_in(name)
    }

    pub fn is_built_in(&self, name: &str) -> bool {
        self.built_in.contains(name)
    }

    pub fn find(&self, name: &str) -> Result<Found, Refused> {
        match self.files.get(name) {
            Some(path) => Found::read(path),
            None if self.is_built_in(name) => Err(Refused::because(name, "built into this kernel")),
            None => Err(Refused::because(name, "no such module in this kernel")),
        }
    }

    /// The modules that one argument of `run` stands for. A packaged module's
    /// name wins over a folder of that name, which can be written `./NAME`.
    pub fn expand(&self, argument: &Path, kernel: &Kernel) -> Result<Vec<Found>> {
        let name = argument
            .to_str()
            .filter(|name| is_name(name))
            .map(canonical);
        if let Some(name) = name.filter(|n| self.files.contains_key(n) || !argument.exists()) {
            return Ok(vec![self.find(&name)?]);
        }
        if !argument.is_dir() {
            return Ok(vec![Found::read(argument)?]);
        }
        let mut sources = Sources::read(argument)?;
        Runtime::offer(&mut sources, kernel)?;
        Found::built(&sources.build(&argument.display().to_string(), kernel)?)
    }

    /// `wanted` and all that they depend on, in an order in which they load.
    pub fn with_dependencies(&self, mut wanted: Vec<Found>) -> Result<Vec<Found>, Refused> {
        let mut order = Vec::new();
        let mut seen = HashSet::new();
        while !wanted.is_empty() {
            let module = wanted.remove(0);
            self.visit(module, &mut wanted, &mut seen, &mut order)?;
        }
        Ok(order)
    }

    fn visit(
        &self,
        module: Found,
        wanted: &mut Vec<Found>,
        seen: &mut HashSet<String>,
        order: &mut Vec<Found>,
    ) -> Result<(), Refused> {
        if !seen.insert(module.name.clone()) {
            return Err(Refused::because(module.name, "named twice"));
        }
        for name in &module.depends {
            if seen.contains(name) || self.is_built_in(name) {
                continue;
            }
            let dependency = match wanted.iter().position(|other| other.name == *name) {
                Some(index) => wanted.remove(index),
                None => (self.find(name))
                    .map_err(|why| Refused(format!("{} needs {why}", module.name)))?,
            };
            self.visit(dependency, wanted, seen, order)?;
        }
        order.push(module);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_listing_names_its_first_file(
            name in "[a-z0-9][a-z0-9_-]{0,12}", suffix in "(\\.xz|\\.zst)?", rest in "(:.*)?",
        ) {
            let file = format!("kernel/drivers/{name}.ko{suffix}");
            let line = format!("{file}{rest}");
            prop_assert_eq!(listed(&line), Some((canonical(&name), file.as_str())));
        }

        #[test]
        fn every_module_loads_once_and_after_what_it_needs(
            needs in prop::collection::vec(any::<u8>(), 8),
            asked in Just((0..8).collect::<Vec<usize>>()).prop_shuffle(),
        ) {
            let module = |&n: &usize| Found {
                name: n.to_string(),
                path: PathBuf::new(),
                image: Vec::new(),
                depends: (0..n).filter(|d| needs[n] >> d & 1 == 1).map(|d| d.to_string()).collect(),
            };
            let catalog = Catalog { files: HashMap::new(), built_in: HashSet::new() };
            let order = catalog.with_dependencies(asked.iter().map(module).collect()).unwrap();
            let mut loaded = HashSet::new();
            for module in &order {
                prop_assert!(module.depends.iter().all(|name| loaded.contains(name)));
                prop_assert!(loaded.insert(&module.name));
            }
            prop_assert_eq!(loaded.len(), 8);
        }
    }
}
