//! Confines, verifies and inspects module files.

use ringfence_kmod::{Module, Target};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] ringfence_kmod::Error),
    #[error("no gates can be linked yet")]
    Link,
}

pub struct Confined {
    pub image: Vec<u8>,
    /// Features of the module that are switched off while it is confined.
    pub unavailable: Vec<String>,
}

#[derive(serde::Serialize)]
pub struct Inspection {
    /// Why `confine` would refuse the module; empty if it would not.
    pub refusals: Vec<String>,
}

impl std::fmt::Display for Inspection {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.refusals.iter().try_for_each(|line| writeln!(out, "{line}"))
    }
}

pub fn confine(stored: &[u8], _target: &Target) -> Result<Confined, Error> {
    Module::parse(stored)?;
    Err(Error::Link)
}

pub fn verify(stored: &[u8], _target: &Target) -> Result<(), Error> {
    Module::parse(stored)?;
    Err(Error::Link)
}

pub fn inspect(stored: &[u8], _target: &Target) -> Result<Inspection, Error> {
    Module::parse(stored)?;
    Err(Error::Link)
}
