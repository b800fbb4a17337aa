//! Takes a kernel's BTF file and its modules, rewrites each and verifies the result.
//! Prints one line for each, and fails if the verifier refuses any.

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use ringfence_kmod::{Dialect, Module, btf::Btf};

/// Enough for a survey. The verifier does not rely on it.
const NEVER_RETURN: [&str; 8] = [
    "__fortify_panic",
    "__module_put_and_kthread_exit",
    "__stack_chk_fail",
    "do_exit",
    "kthread_complete_and_exit",
    "kthread_exit",
    "panic",
    "usercopy_abort",
];

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut status = ExitCode::SUCCESS;
    let mut paths = std::env::args().skip(1);
    let btf = std::fs::read(paths.next().ok_or("usage: survey BTF MODULE...")?)?;
    let dialect = Dialect::of(&Btf::parse(&btf)?)?;
    for path in paths {
        let module = Module::parse(&std::fs::read(&path)?)?;
        let checked =
            match ringfence_rewrite::rewrite(&module, dialect, &|f| NEVER_RETURN.contains(&f)) {
                Ok(rewritten) => Module::parse(&rewritten.module.to_bytes())?,
                Err(error) => {
                    println!("not rewritten\t{path}\t{error}");
                    continue;
                }
            };
        let start = Instant::now();
        match ringfence_verify::verify(&checked, dialect) {
            Ok(()) => println!("verified\t{path}\t{:.1?}", start.elapsed()),
            Err(error) => {
                println!("refused\t{path}\t{error}");
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}
