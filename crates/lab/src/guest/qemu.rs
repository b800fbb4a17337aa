//! QEMU's command line.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::Guest;
use crate::tool::{QEMU, SETPRIV};

/// Files in the scratch folder. The guest knows the last three as ports of the same names.
pub(super) const INITRAMFS: &str = "initramfs";
pub(super) const CONSOLE: &str = "console";
pub(super) const STDOUT: &str = "stdout";
pub(super) const STDERR: &str = "stderr";
pub(super) const MESSAGES: &str = "messages";

/// Some virtual machines have a `/dev/kvm` that opens, and then cannot run a kernel.
pub fn has_kvm() -> bool {
    let cpu = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let flags = cpu.lines().find(|line| line.starts_with("flags"));
    flags.is_some_and(|flags| flags.split(' ').any(|flag| flag == "vmx" || flag == "svm"))
        && File::options().write(true).open("/dev/kvm").is_ok()
}

fn emulator() -> &'static str {
    match std::env::var_os("RINGFENCE_SERIAL") {
        Some(value) if value == "1" => "tcg,thread=single",
        _ => "tcg",
    }
}

pub(super) fn command(guest: &Guest, scratch: &Path, out: Option<&Path>) -> Result<Command> {
    let options = guest.options;
    // However this process ends, QEMU ends with it.
    let mut qemu = SETPRIV.command()?;
    qemu.args(["--pdeathsig", "KILL"]).arg(QEMU.path()?);
    qemu.current_dir(scratch);
    qemu.args([
        "-nodefaults",
        "-no-user-config",
        "-no-reboot",
        "-display",
        "none",
    ]);
    qemu.args(["-machine", "q35,sata=off,smbus=off,i8042=off"]);
    match has_kvm() && options.instrument.is_empty() {
        true => qemu.args(["-accel", "kvm", "-cpu", "host"]),
        false => qemu.args(["-accel", emulator(), "-cpu", "max"]),
    };
    qemu.args([
        "-smp",
        &options.cpus.to_string(),
        "-m",
        &options.memory.to_string(),
    ]);
    qemu.arg("-kernel").arg(guest.kernel.image());
    qemu.args(["-initrd", INITRAMFS, "-append", &kernel_arguments(guest)]);

    qemu.args(["-serial", &format!("file:{CONSOLE}")]);
    qemu.args(["-device", "virtio-serial-pci,max_ports=5"]);
    let mut port = |name: &str, backend: &str| {
        qemu.args(["-chardev", &format!("{backend},id={name}")]);
        qemu.args([
            "-device",
            &format!("virtserialport,chardev={name},name={name}"),
        ]);
    };
    port("stdin", "stdio,signal=off");
    for name in [STDOUT, STDERR, MESSAGES] {
        port(name, &format!("file,path={name}"));
    }

    let mut share = |tag: &str, path: &str, access: &str| {
        let path = path.replace(',', ",,");
        let model = "security_model=none,multidevs=remap";
        qemu.args([
            "-virtfs",
            &format!("local,path={path},mount_tag={tag},{model},{access}"),
        ]);
    };
    share("host", "/", "readonly=on");
    if let Some(out) = out {
        share("out", &out.to_string_lossy(), "readonly=off");
    }
    qemu.args(&guest.devices.arguments)
        .args(&options.instrument);
    Ok(qemu)
}

fn kernel_arguments(guest: &Guest) -> String {
    // The timer check fails at random when the host is busy, and panics.
    let mut arguments = vec!["console=ttyS0", "panic=-1", "no_timer_check"];
    if guest.options.console.is_none() {
        arguments.push("loglevel=5");
    }
    arguments.extend(guest.options.append.iter().map(String::as_str));
    arguments.join(" ")
}
