//! Writing results.

use std::fmt::Display;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use ringfence_events::escape;
use ringfence_lab::Refused;
use serde::Serialize;

/// Prints text that may quote a module or a guest, line by line.
pub fn print(mut out: impl Write, text: impl Display) -> Result<()> {
    let text: String = text
        .to_string()
        .lines()
        .map(|line| escape(line) + "\n")
        .collect();
    write(&mut out, text.as_bytes())
}

/// Prints a result on stdout, for people or as JSON.
pub fn show(value: &(impl Display + Serialize), as_json: bool) -> Result<()> {
    match as_json {
        true => write(&mut io::stdout(), &json(value)?),
        false => print(io::stdout(), value),
    }
}

pub fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok((serde_json::to_string_pretty(value)? + "\n").into_bytes())
}

/// For what is already safe to print.
pub fn write(out: &mut impl Write, data: &[u8]) -> Result<()> {
    match out.write_all(data) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

/// Makes the file's folder, and refuses a name that promises another format than is written.
pub fn prepare(path: &Path, wrong_suffixes: &[&str]) -> Result<()> {
    if let Some(suffix) =
        (wrong_suffixes.iter()).find(|&s| path.extension().is_some_and(|e| e == *s))
    {
        let cause = format!("cannot write the format .{suffix}");
        return Err(Refused::because(path.display(), cause).into());
    }
    let folder = path.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(folder).with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a file whole or not at all.
pub fn save(path: &Path, data: &[u8]) -> Result<()> {
    let save = || {
        // Renaming would replace a device, a pipe or a link, and not write to it.
        if fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) {
            return fs::write(path, data);
        }
        let mut draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(Path::new(".")))?;
        draft.write_all(data)?;
        draft.persist(path)?;
        Ok(())
    };
    save().with_context(|| format!("cannot write {}", path.display()))
}
