//! Takes a kernel's BTF file and its modules, rewrites each and verifies the result, on
//! every processor. Prints one line for each, and fails if the verifier refuses any.

use std::error::Error;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use ringfence_kmod::{Dialect, Module, btf::Btf};
use ringfence_rewrite::Options;

/// Enough for a survey. The verifier does not rely on it.
const NEVER_RETURN: [&str; 9] = [
    "__fortify_panic",
    "__module_put_and_kthread_exit",
    "__stack_chk_fail",
    "do_exit",
    "fortify_panic",
    "kthread_complete_and_exit",
    "kthread_exit",
    "panic",
    "usercopy_abort",
];

fn rewrite(path: &str, dialect: Dialect, options: Options) -> Result<Module, Box<dyn Error>> {
    let module = Module::parse(&std::fs::read(path)?)?;
    let rewritten =
        ringfence_rewrite::rewrite(&module, dialect, options, &|f| NEVER_RETURN.contains(&f))?;
    Ok(Module::parse(&rewritten.module.to_bytes())?)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut paths = std::env::args().skip(1).peekable();
    let reads = paths.next_if_eq("--reads").is_some();
    let options = Options {
        reads,
        ..Options::default()
    };
    let btf = std::fs::read(
        paths
            .next()
            .ok_or("usage: survey [--reads] BTF MODULE...")?,
    )?;
    let dialect = Dialect::of(&Btf::parse(&btf)?)?;
    let paths = Mutex::new(paths.collect::<Vec<_>>().into_iter());
    let next = || paths.lock().ok()?.next();
    let has_failed = AtomicBool::new(false);
    let work = || {
        while let Some(path) = next() {
            match rewrite(&path, dialect, options)
                .map(|module| ringfence_verify::verify(&module, dialect))
            {
                Err(error) => println!("not rewritten\t{path}\t{error}"),
                Ok(Ok(())) => println!("verified\t{path}"),
                Ok(Err(error)) => {
                    println!("refused\t{path}\t{error}");
                    has_failed.store(true, Ordering::Relaxed);
                }
            }
        }
    };
    let processors = thread::available_parallelism()?.get();
    thread::scope(|scope| (0..processors).for_each(|_| drop(scope.spawn(work))));
    Ok(u8::from(has_failed.into_inner()).into())
}
