//! What the tool must know about the kernel that a module will run on.

use rustc_hash::FxHashMap;

use crate::btf::Btf;
use crate::effects::Effects;
use crate::{Error, Module};

/// One kernel, with the runtime built for it.
#[derive(Clone, Debug)]
pub struct Target {
    /// As `uname -r` prints it.
    pub release: String,
    /// The `.BTF` section of its vmlinux, followed by those of adopted modules.
    pub btf: Vec<u8>,
    /// The kernel's `Module.symvers`, followed by the runtime's.
    pub symvers: String,
    pub effects: Effects,
}

/// One line of `Module.symvers`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Export<'a> {
    pub crc: u32,
    /// `vmlinux`, or the exporting module's path without its suffix.
    pub provider: &'a str,
    /// Whether the kernel refuses it to a module under another licence.
    pub is_gpl_only: bool,
}

impl Target {
    pub fn exports(&self) -> FxHashMap<&str, Export<'_>> {
        self.symvers.lines().filter_map(export).collect()
    }

    /// Counts one of the kernel's own modules as a part of vmlinux: it is trusted, and its
    /// exports need contracts. `provider` is as in [`Export`].
    pub fn adopt(&mut self, provider: &str, module: &Module) -> Result<(), Error> {
        let missing = || Error::Btf(format!("{provider} has none"));
        let own = module.section(".BTF").ok_or_else(missing)?;
        let own = Btf::parse(&self.btf)?.renumbered(&own.data)?;
        self.btf.extend_from_slice(&own);
        self.symvers = (self.symvers).replace(&format!("\t{provider}\t"), "\tvmlinux\t");
        Ok(())
    }
}

fn export(line: &str) -> Option<(&str, Export<'_>)> {
    let mut fields = line.split('\t');
    let crc = u32::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok()?;
    let (name, provider) = (fields.next()?, fields.next()?);
    let is_gpl_only = fields.next() == Some("EXPORT_SYMBOL_GPL");
    let export = Export {
        crc,
        provider,
        is_gpl_only,
    };
    Some((name, export))
}
