//! Embeds the runtime's sources, so that the tool can build them for any kernel.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    // Cargo runs this in the crate's folder.
    let folder = env::current_dir()?.join("../../runtime");
    println!("cargo::rerun-if-changed=../../runtime");

    let mut table = String::from("&[");
    for entry in fs::read_dir(&folder).into_iter().flatten() {
        let entry = entry?;
        let (name, path) = (entry.file_name(), entry.path());
        let suffix = path.extension().and_then(|suffix| suffix.to_str());
        let product = matches!(
            suffix,
            Some("o" | "ko" | "cmd" | "mod" | "order" | "symvers")
        );
        if path.is_file() && !product {
            write!(table, "({name:?}, include_bytes!({path:?})),").expect("strings grow");
        }
    }
    let out = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("runtime.rs"), table + "]")
}
