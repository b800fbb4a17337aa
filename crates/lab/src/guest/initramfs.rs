//! The files that a guest starts with.

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use object::Object;

use super::{Guest, Staged};
use crate::tool::{BUSYBOX, INSMOD, MODPROBE, search_path};

/// Holds the guest's own files, before the move to the host's and after it.
const HOME: &str = "/run/ringfence";

const FOLDER: u32 = 0o040_755;
const FILE: u32 = 0o100_755;
const LINK: u32 = 0o120_777;

/// The host's busybox, which has to run before any library can be reached.
pub(crate) fn busybox() -> Result<Vec<u8>> {
    let program = std::fs::read(BUSYBOX.path()?)?;
    let is_static = object::File::parse(&*program)?
        .section_by_name(".interp")
        .is_none();
    ensure!(
        is_static,
        "busybox needs libraries; install the package {}",
        BUSYBOX.package
    );
    Ok(program)
}

pub(super) fn build(guest: &Guest, out: Option<&Path>, deadline: SystemTime) -> Result<Vec<u8>> {
    let mut archive = Vec::new();
    let mut add = |path: &str, mode: u32, data: &[u8]| -> Result<()> {
        let header = cpio::NewcBuilder::new(path.trim_start_matches('/')).mode(mode);
        let mut writer = header.write(&mut archive, data.len().try_into()?);
        writer.write_all(data)?;
        writer.finish()?;
        Ok(())
    };
    add("/init", FILE, include_bytes!("../../guest/init.sh"))?;
    add("/run", FOLDER, &[])?;
    let mut add = |path: &str, mode, data: &[u8]| add(&format!("{HOME}{path}"), mode, data);
    for folder in ["", "/bin", "/applets", "/modules", "/load"] {
        add(folder, FOLDER, &[])?;
    }
    let ringfence = std::env::current_exe()?;
    add(
        "/bin/ringfence",
        LINK,
        ringfence.as_os_str().as_encoded_bytes(),
    )?;
    add("/bin/busybox", FILE, &busybox()?)?;
    add(
        "/bin/modprobe",
        FILE,
        include_bytes!("../../guest/modprobe.sh"),
    )?;
    add("/session", FILE, include_bytes!("../../guest/session.sh"))?;
    add("/settings", FILE, &settings(guest, out, deadline)?)?;
    add("/command", FILE, &script("exec", &guest.options.command))?;
    add("/modprobe.conf", FILE, modprobe_conf(guest).as_bytes())?;
    for module in guest.support {
        add(&format!("/modules/{}.ko", module.name), FILE, &module.image)?;
    }
    for staged in guest.staged {
        let name = &staged.module.name;
        add(&format!("/modules/{name}.ko"), FILE, staged.image)?;
        add(&format!("/load/{name}"), FILE, &loader(staged)?)?;
    }
    Ok(cpio::newc::trailer(archive)?)
}

/// One word of a shell script.
fn quote(word: impl AsRef<OsStr>) -> Vec<u8> {
    let pieces: Vec<_> = word
        .as_ref()
        .as_encoded_bytes()
        .split(|&b| b == b'\'')
        .collect();
    [b"'", &*pieces.join(&b"'\\''"[..]), b"'"].concat()
}

/// A script that runs `start`, then `words`, then its own arguments, as one command.
fn script(start: &str, words: &[impl AsRef<OsStr>]) -> Vec<u8> {
    // The host's shell, since busybox's would prefer its applets to the host's programs.
    let mut script = format!("#!/bin/sh\n{start}").into_bytes();
    for word in words {
        script.push(b' ');
        script.extend(quote(word));
    }
    script.extend(b" \"$@\"\n");
    script
}

/// Loads with kmod: after a failure, busybox would try again and run the module's init twice.
fn loader(staged: &Staged) -> Result<Vec<u8>> {
    let file = format!("{HOME}/modules/{}.ko", staged.module.name);
    let mut words = vec![INSMOD.path()?.into_os_string(), file.into()];
    words.extend(staged.arguments.iter().map(Into::into));
    Ok(script("exec", &words))
}

/// Makes `modprobe` load the staged files in place of the packaged ones.
fn modprobe_conf(guest: &Guest) -> String {
    let rule = |staged: &Staged| {
        let name = &staged.module.name;
        let needs = staged.module.depends.iter();
        let needs: String = needs
            .map(|need| format!("{HOME}/bin/modprobe {need} && "))
            .collect();
        // modprobe ignores the rule for a module that has soft dependencies.
        format!("softdep {name} pre:\ninstall {name} {needs}{HOME}/load/{name} $CMDLINE_OPTS\n")
    };
    guest.staged.iter().map(rule).collect()
}

fn settings(guest: &Guest, out: Option<&Path>, deadline: SystemTime) -> Result<Vec<u8>> {
    let support: Vec<_> = guest.support.iter().map(|m| &*m.name).collect();
    let staged: Vec<_> = guest.staged.iter().map(|s| &*s.module.name).collect();
    let deadline = deadline.duration_since(UNIX_EPOCH)?.as_secs();
    let has_command = !guest.options.command.is_empty();
    let settings = [
        ("support", quote(support.join(" "))),
        ("modules", quote(staged.join(" "))),
        ("must_bind", quote(guest.devices.must_bind.join(" "))),
        ("nodes", quote(guest.devices.nodes.join(" "))),
        ("deadline", quote(deadline.to_string())),
        ("has_command", quote(has_command.to_string())),
        ("out", quote(out.unwrap_or(Path::new("")))),
        ("folder", quote(std::env::current_dir()?)),
        ("host_path", quote(search_path())),
        ("host_modprobe", quote(MODPROBE.path()?)),
        ("kernel_root", quote(guest.kernel.root())),
        ("cache", quote(crate::cache::root()?)),
    ];
    let line = |(name, value): (&str, Vec<u8>)| [name.as_bytes(), b"=", &value, b"\n"].concat();
    Ok(settings.map(line).concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::os::unix::ffi::OsStrExt;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_shell_gets_back_the_words(
            words in prop::collection::vec("[a-c '\"\\\\$*;#~é\n]{0,12}", 1..4),
        ) {
            let script = script("printf '%s\\0'", &words);
            let mut shell = std::process::Command::new("sh");
            let output = shell.arg("-c").arg(OsStr::from_bytes(&script)).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), words.join("\0") + "\0");
        }
    }
}
