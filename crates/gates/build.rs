//! Takes the runtime's constants and struct layouts from `abi.h`.

use std::{collections::HashMap, env, error::Error, fmt::Write, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    let header = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../runtime/abi.h");
    println!("cargo::rerun-if-changed={}", header.display());
    let text = fs::read_to_string(header)?;
    let (mut code, mut table) = (String::new(), String::new());
    // The values of constants, and the sizes of structs.
    let mut known = HashMap::new();
    let mut open = None;
    for line in text.lines().map(str::trim) {
        let words: Vec<_> = line.trim_end_matches(';').split_whitespace().collect();
        match (&words[..], &mut open) {
            (["#define", name, value], _) => {
                known.insert(*name, value.parse::<u64>()?);
                writeln!(code, "pub const {name}: u64 = {value};")?;
                write!(table, "({name:?}, {name}),")?;
            }
            (["struct", name, "{"], None) => {
                writeln!(code, "pub mod {name} {{")?;
                open = Some((*name, 0u64, 1u64));
            }
            (["}"], Some((name, offset, align))) => {
                let size = offset.next_multiple_of(*align);
                writeln!(code, "pub const SIZEOF: u64 = {size}; }}")?;
                known.insert(name, size);
                open = None;
            }
            ([.., kind, field], Some((_, offset, most))) if line.ends_with(';') => {
                let size = match *kind {
                    _ if field.starts_with('*') => 8,
                    "u8" => 1,
                    "u16" => 2,
                    "u32" => 4,
                    "long" => 8,
                    pointer if pointer.ends_with("_t") => 8,
                    record => known[record],
                };
                let field = field.trim_matches(['*', ']']);
                let (field, count) = field
                    .split_once('[')
                    .map_or((field, 1), |(f, n)| (f, known[n]));
                *most = size.min(8).max(*most);
                *offset = offset.next_multiple_of(size.min(8));
                writeln!(code, "pub const {}: u64 = {offset};", field.to_uppercase())?;
                *offset += size * count;
            }
            _ => {}
        }
    }
    writeln!(code, "pub const CONSTANTS: &[(&str, u64)] = &[{table}];")?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("abi.rs"), code)?;
    Ok(())
}
