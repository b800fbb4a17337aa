//! What the tool must know about the kernel that a module will run on.

use rustc_hash::FxHashMap;

/// One kernel, with the runtime built for it.
#[derive(Clone, Debug)]
pub struct Target {
    /// As `uname -r` prints it.
    pub release: String,
    /// The `.BTF` section of its vmlinux.
    pub btf: Vec<u8>,
    /// The kernel's `Module.symvers`, followed by the runtime's.
    pub symvers: String,
}

/// One line of `Module.symvers`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Export<'a> {
    pub crc: u32,
    /// `vmlinux`, or the exporting module's path without its suffix.
    pub provider: &'a str,
}

impl Target {
    pub fn exports(&self) -> FxHashMap<&str, Export<'_>> {
        self.symvers.lines().filter_map(export).collect()
    }
}

fn export(line: &str) -> Option<(&str, Export<'_>)> {
    let mut fields = line.split('\t');
    let crc = u32::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok()?;
    let (name, provider) = (fields.next()?, fields.next()?);
    Some((name, Export { crc, provider }))
}
