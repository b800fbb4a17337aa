//! Makes a small vmlinux with the system's assembler and linker.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use ringfence_effects::{Image, read};
use ringfence_kmod::effects::Effects;

/// The stubs trap, so that whatever is concluded of them comes from their names.
const PRELUDE: &str = r#"
.intel_syntax noprefix
.macro export name, table=__ksymtab
    .pushsection __ksymtab_strings, "a"
    9: .asciz "\name"
    .popsection
    .pushsection \table, "a"
    .long \name - ., 9b - ., 0
    .popsection
    \name:
.endm
.macro bug flags
    8: ud2
    .pushsection __bug_table, "a"
    .long 8b - ., 0
    .short 0, \flags
    .popsection
.endm
.text
.irp name, memset, snprintf, kfree, __kmalloc_noprof, panic, _printk, __fentry__
    export \name
    int3
.endr
.irp name, __x86_return_thunk, __x86_indirect_thunk_rax, __x86_indirect_thunk_r11
    export \name
    int3
.endr
"#;

pub fn vmlinux(source: &str) -> Vec<u8> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    let name = format!("effects-{}-{number}", std::process::id());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("code.s"), format!("{PRELUDE}{source}\n")).unwrap();
    let link = "-s -e 0 -Ttext=0xffffffff81000000 -o vmlinux code.o";
    for (tool, arguments) in [("as", "--64 -o code.o code.s"), ("ld", link)] {
        let mut command = Command::new(tool);
        command.args(arguments.split(' ')).current_dir(&folder);
        let output = command.output().expect("binutils is installed");
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{tool}: {errors}");
    }
    let file = fs::read(folder.join("vmlinux")).unwrap();
    fs::remove_dir_all(folder).unwrap();
    file
}

pub fn effects(source: &str) -> Effects {
    read(&Image::parse(&vmlinux(source)).unwrap())
}
