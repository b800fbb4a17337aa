//! Embeds the contracts.

use std::{env, fs, path::Path};

fn main() -> std::io::Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../contracts");
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut files = Vec::new();
    for entry in fs::read_dir(&folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|suffix| suffix == "contract") {
            let name = path.file_name().unwrap_or_default();
            files.push(format!("({name:?}, include_str!({path:?}))"));
        }
    }
    files.sort();
    let out = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("contracts.rs");
    fs::write(out, format!("[{}]", files.join(",")))
}
