//! Folders are built as their `dkms.conf` says.

mod common;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use common::{kernel, ringfence};
use tempfile::TempDir;

const NAME: &str = "PACKAGE_NAME=greeting\nPACKAGE_VERSION=1.0\n";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    folder
}

#[test]
fn patches_scripts_and_the_matching_recipe_all_have_their_effect() {
    let conf = NAME.to_owned()
        + r#"
        BUILD_EXCLUSIVE_KERNEL='^6\.' BUILD_EXCLUSIVE_KERNEL_MIN=5.4 BUILD_EXCLUSIVE_KERNEL_MAX=99
        BUILD_EXCLUSIVE_ARCH=x86_64 BUILD_EXCLUSIVE_CONFIG='CONFIG_NET !CONFIG_X86_32'
        PATCH=(old.patch new.patch) PATCH_MATCH=('^2\.' '^6\.')
        PRE_BUILD="configure $kernelver"
        MAKE=(false "'make' WORD=matched" false) MAKE_MATCH=('' '^6\.' '^2\.')
        BUILT_MODULE_NAME=greeting BUILT_MODULE_LOCATION=src"#;
    let source = r#"#include <linux/module.h>
#define STATE "unpatched"
#include "release.h"
static char *text = STATE " " WORD " " RELEASE;
module_param(text, charp, 0444);
MODULE_DESCRIPTION("Says how it was built");
MODULE_LICENSE("GPL");
"#;
    let patch = "--- a/src/greeting.c\n+++ b/src/greeting.c\n@@ -2 +2 @@\n\
        -#define STATE \"unpatched\"\n+#define STATE \"patched\"\n";
    let folder = folder(&[
        ("dkms.conf", &conf),
        (
            "configure",
            "#!/bin/sh\necho \"#define RELEASE \\\"$1\\\"\" >src/release.h\n",
        ),
        (
            "Makefile",
            "all:\n\t$(MAKE) -C /lib/modules/$(shell uname -r)/build M=$(CURDIR)/src\n",
        ),
        ("patches/new.patch", patch),
        (
            "src/Kbuild",
            "obj-m := greeting.o spare.o\nccflags-y := -DWORD='\"$(WORD)\"'\n",
        ),
        ("src/greeting.c", source),
        ("src/spare.c", "#include \"greeting.c\"\n"),
    ]);
    let path = folder.path().to_str().unwrap();
    let run = common::run_script(&[path], "cat /sys/module/greeting/parameters/text");
    run.expect_status(0);
    assert_eq!(
        run.stdout,
        format!("patched matched {}\n", kernel().release)
    );
    assert_eq!(run.report.modules.len(), 1, "{}", *run);
    assert!(run.module("greeting").confined);
    assert!(
        !folder.path().join("src/release.h").exists(),
        "it was not built in a copy"
    );
}

#[test]
fn a_conf_from_another_editor_reads_the_same() {
    let conf = format!("\u{feff}{NAME}MAKE=true\nBUILT_MODULE_NAME=a\nBUILT_MODULE_LOCATION=b\n");
    let folder = folder(&[("dkms.conf", &conf.replace('\n', "\r\n"))]);
    let output = ringfence(&["run", folder.path().to_str().unwrap()]);
    output.expect_status(2).expect_stderr("did not make b/a.ko");
}

#[test]
fn a_folder_that_cannot_give_its_modules_is_refused_with_the_reason() {
    for (conf, why) in [
        (
            "BUILD_EXCLUSIVE_KERNEL='^4'",
            "only for kernels that match \"^4\"",
        ),
        ("BUILD_EXCLUSIVE_KERNEL_MIN=60.1", "from 60.1 on"),
        ("BUILD_EXCLUSIVE_KERNEL_MAX=6.2", "up to 6.2"),
        ("BUILD_EXCLUSIVE_ARCH=arm", "architectures that match"),
        ("BUILD_EXCLUSIVE_CONFIG=CONFIG_X86_32", "with CONFIG_X86_32"),
        ("BUILD_EXCLUSIVE_CONFIG='!CONFIG_NET'", "without CONFIG_NET"),
        ("PATCH=missing.patch", "patches/missing.patch"),
        (
            "MAKE=true BUILT_MODULE_NAME=a BUILT_MODULE_LOCATION=b",
            "did not make b/a.ko",
        ),
        ("MAKE=true", "its build made no module"),
        ("PACKAGE_NAME=../..", "lacks a plain PACKAGE_NAME"),
        ("if", "not a shell script"),
    ] {
        let folder = folder(&[("dkms.conf", &format!("{NAME}{conf}\n"))]);
        let output = ringfence(&["run", folder.path().to_str().unwrap()]);
        output.expect_status(2).expect_stderr(why);
    }
}
