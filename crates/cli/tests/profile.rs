//! Profiles, from the command line to the guest.

mod common;

use common::{built, ringfence, run_script};

const PROFILE: &str = "tests/profile/restricted.toml";

#[test]
fn a_denied_import_cannot_be_reached_in_any_way() {
    let deeds = [
        ("forbidden", "its profile denies register_kprobe"),
        ("ordinary", "its profile denies msleep"),
        ("pointer", "its profile denies msleep"),
        ("peer", "its profile denies provider_called"),
        ("peer-pointer", "its profile denies provider_pointed"),
        ("callback", "is denied by its profile"),
    ];
    let script = format!(
        "for deed in {}; do
            printf open >/sys/module/restricted/parameters/deed
            if printf $deed >/sys/module/restricted/parameters/deed; then exit 1; fi
            rmmod restricted
            modprobe restricted
        done
        dmesg | grep -o 'provider: [ocp][pao][a-z]*$'",
        deeds.map(|deed| deed.0).join(" ")
    );
    let run = run_script(&["tests/profile", "--profile", PROFILE], &script);
    run.expect_status(3);
    assert_eq!(
        run.stdout,
        "provider: open\n".repeat(deeds.len()),
        "{}",
        *run
    );
    assert_eq!(run.report.violations.len(), deeds.len());
    for ((deed, words), found) in deeds.iter().zip(&run.report.violations) {
        assert!(found.detail.contains(words), "{deed}: {}", found.detail);
    }
}

#[test]
fn a_module_is_confined_and_verified_only_with_its_profile() {
    let folder = tempfile::tempdir().unwrap();
    let paths = [
        built("tests/profile").join("restricted.ko"),
        folder.path().join("out.ko"),
    ];
    let [module, out] = [&paths[0], &paths[1]].map(|path| path.to_str().unwrap());
    ringfence(&["confine", module, "-o", out])
        .expect_status(2)
        .expect_stderr("register_kprobe");
    ringfence(&["confine", module, "-o", out, "--profile", PROFILE]).expect_status(0);
    ringfence(&["verify", out, "--profile", PROFILE]).expect_status(0);
    let inspection = ringfence(&["inspect", module, "--profile", PROFILE]);
    assert!(
        inspection
            .expect_status(0)
            .stdout
            .contains("denied by its profile (4):")
    );

    let other = folder.path().join("other.toml");
    let with = |command: &str, file: &str, module: &str, deny: &str| {
        let text = format!("format = 1\nmodule = {module:?}\ncalls.deny = [{deny:?}]\n");
        std::fs::write(&other, text).unwrap();
        ringfence(&[command, file, "--profile", other.to_str().unwrap()])
    };
    with("verify", out, "restricted", "register_kprobe")
        .expect_status(2)
        .expect_stderr("gates");
    for (command, file) in [("inspect", module), ("run", "tests/profile")] {
        (with(command, file, "restrited", "msleep").expect_status(2))
            .expect_stderr("other.toml:2:10: no module named \"restrited\"")
            .expect_stderr("did you mean \"restricted\"?");
        (with(command, file, "restricted", "msleeep").expect_status(2))
            .expect_stderr("other.toml:3:15: the module does not import \"msleeep\"")
            .expect_stderr("did you mean \"msleep\"?");
    }
}
