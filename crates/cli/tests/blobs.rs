//! Modules as vendors ship them.

mod common;

use std::path::Path;
use std::process::Command;

use common::{kernel, ringfence};
use ringfence_kmod::{Module, Place, elf};
use ringfence_lab::Sources;

/// Undoes what kbuild does for a module. Without objtool there are no unwind tables.
const ROUGH: &str = "obj-m := e1000.o
e1000-y := e1000_main.o e1000_hw.o e1000_ethtool.o e1000_param.o
override cmd_objtool =
ccflags-remove-y := -mindirect-branch=% -mindirect-branch-% -mfunction-return=% -mharden-sls=% \
	-fcf-protection=% -fno-jump-tables -fpatchable-function-entry=% -pg -mfentry -mrecord-mcount
ccflags-y := -fcf-protection=none -fno-omit-frame-pointer -falign-functions=1 -Wno-attributes
";

/// Linux's e1000 with raw returns and indirect branches, jump tables and frame pointers,
/// and with no unwind tables, types, debug information or local symbols.
fn rough_e1000(file: &Path) -> Module {
    const FOLDER: &str = "drivers/net/ethernet/intel/e1000";
    let tree = kernel().source(&[FOLDER]).unwrap();
    let mut sources = Sources::read(&tree.join(FOLDER)).unwrap();
    sources.insert("Kbuild", ROUGH);
    let built = sources.build("a rough e1000", &kernel()).unwrap();
    let mut strip = Command::new("strip");
    strip.args(["--strip-unneeded", "--remove-section=.BTF*", "-o"]);
    assert!(
        strip
            .arg(file)
            .arg(built.join("e1000.ko"))
            .status()
            .unwrap()
            .success()
    );
    Module::parse(&std::fs::read(file).unwrap()).unwrap()
}

#[test]
fn a_stripped_e1000_with_raw_branches_and_jump_tables_carries_traffic() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("e1000.ko");
    let module = rough_e1000(&file);
    for name in [
        ".orc_unwind",
        ".return_sites",
        ".retpoline_sites",
        "__mcount_loc",
        ".BTF",
        ".debug_info",
    ] {
        assert!(
            module.section(name).is_none_or(|s| s.data.is_empty()),
            "it has {name}"
        );
    }
    let names = |text| module.symbols.iter().any(|s| s.name.contains(text));
    assert!(!names("_thunk") && !names("e1000_xmit_frame"));

    let file = file.to_str().unwrap();
    let inspection = ringfence(&["inspect", "--json", file]);
    let inspection: serde_json::Value =
        serde_json::from_str(&inspection.expect_status(0).stdout).unwrap();
    for count in ["jump_tables", "indirect_calls"] {
        assert!(
            inspection["census"][count].as_u64() > Some(3),
            "{inspection}"
        );
    }
    let run = common::run(&[file, "--", "tests/drivers/net.sh", "e1000", "4"]);
    run.expect_status(0);
    assert!(run.stdout.ends_with("\npassed\n"), "{}", *run);
    let driver = run.module("e1000");
    assert!(driver.confined && driver.calls_in > 100, "{driver}");
}

#[test]
fn a_proprietary_module_loads_and_its_stack_unwinds() {
    let file = common::built("tests/drivers/vendor").join("vendor.ko");
    let module = Module::parse(&std::fs::read(&file).unwrap()).unwrap();
    assert_eq!(module.info("license"), Some("Proprietary"));
    assert!(module.section(".orc_unwind").is_none());

    let folder = tempfile::tempdir().unwrap();
    let confined = folder.path().join("vendor.ko");
    let [file, output] = [&file, &confined].map(|path| path.to_str().unwrap());
    ringfence(&["confine", file, "-o", output]).expect_status(0);
    let confined = Module::parse(&std::fs::read(&confined).unwrap()).unwrap();
    let functions = (confined.symbols.iter())
        .filter(|s| s.kind == elf::STT_FUNC && s.place != Place::Undefined);
    let proxies = functions.filter(|symbol| symbol.name.starts_with("__rf_proxy."));
    assert_ne!(
        proxies.count(),
        0,
        "its gates call nothing that is for GPL modules only"
    );

    let script = "echo 3 >/sys/module/vendor/parameters/poke || :; rmmod vendor; sleep 2";
    let run = common::run_script(&[file], script);
    run.expect_status(3);
    assert!(run.report.failures.is_empty(), "{}", *run);
    let [violation] = &run.report.violations[..] else {
        panic!("{}", *run);
    };
    let trace = violation.backtrace.join(" ");
    for name in ["choose", "set_poke", "param_attr_store", "do_syscall_64"] {
        assert!(trace.contains(name), "{name} is not in {trace}");
    }
}

#[test]
fn the_large_drivers_of_server_cards_are_confined() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    for name in ["mlx5_core", "ice", "i40e", "bnxt_en"] {
        std::fs::write(path, common::packaged(name)).unwrap();
        ringfence(&["confine", path, "-o", path]).expect_status(0);
        ringfence(&["verify", path]).expect_status(0);
    }
}
