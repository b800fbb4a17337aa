//! The `ringfence` command.

mod args;
mod output;

use std::io::{stderr, stdout};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use ringfence_confine::{LocalContracts, Options};
use ringfence_events::Verdict;
use ringfence_kmod::{Module, Target};
use ringfence_lab::{Kernel, Refused, Runtime, progress};

use args::{Command, Input};

fn main() -> ExitCode {
    let verdict = execute(Command::parse()).unwrap_or_else(|error| {
        // There is nowhere left to report a failure to write to stderr.
        let _ = output::print(stderr(), format!("ringfence: {error:#}"));
        match error.is::<Refused>() {
            true => Verdict::Refused,
            false => Verdict::Failed,
        }
    });
    ExitCode::from(verdict as u8)
}

fn execute(command: Command) -> Result<Verdict> {
    match command {
        Command::Run(arguments) => return run(*arguments),
        Command::Doctor(kernel) => return doctor(&kernel.name),
        Command::Inspect {
            input, draft: true, ..
        } => {
            output::write(
                &mut stdout(),
                apply(&input, ringfence_confine::draft)?.as_bytes(),
            )?;
        }
        Command::Inspect { input, json, .. } => {
            let inspection = apply(&input, ringfence_confine::inspect)?;
            output::show(&inspection, json)?;
            if !inspection.refusals.is_empty() {
                return Ok(Verdict::Refused);
            }
        }
        Command::Confine { input, output } => {
            let confined = apply(&input, ringfence_confine::confine)?;
            output::prepare(&output, &["xz", "zst", "gz"])?;
            output::save(&output, &confined.image)?;
            if !confined.needs.is_empty() {
                let needs = confined.needs.join(" ");
                progress(format!(
                    "it loads only if confined modules provide: {needs}"
                ));
            }
            for feature in &confined.unavailable {
                progress(format!("switched off while confined: {feature}"));
            }
        }
        Command::Bench {
            name,
            kernel,
            profile,
            reads,
            json,
        } => {
            let results = ringfence_bench::bench(&kernel.name, name.as_deref(), profile, reads)?;
            output::show(&results, json)?;
        }
        Command::Verify(input) => {
            apply(&input, ringfence_confine::verify)?;
            output::print(stdout(), format!("{}: verified", input.file.display()))?;
        }
    }
    Ok(Verdict::Clean)
}

/// Runs one of the operations on a module file. Any error of theirs is a refusal.
fn apply<T>(
    input: &Input,
    operation: fn(&[u8], &Target, &LocalContracts, Options) -> Result<T, ringfence_confine::Error>,
) -> Result<T> {
    let stored = ringfence_lab::read_module(&input.file)?;
    let runtime = Runtime::open(&Kernel::open(&input.kernel.name)?)?;
    let mut local = ringfence_lab::local_contracts(&input.contracts.folders, &runtime.target)?;
    // A file that is not a module is refused below.
    if !input.contracts.profiles.is_empty()
        && let Ok(module) = Module::parse(&stored)
    {
        let name = module.info("name").unwrap_or_default();
        let added = local.add_profiles(&input.contracts.profiles, &[name]);
        added.map_err(|error| Refused(error.to_string()))?;
    }
    let options = Options {
        reads: input.reads,
        ..Options::default()
    };
    let result = operation(&stored, &runtime.target, &local, options);
    Ok(result.map_err(|error| Refused::because(input.file.display(), error))?)
}

fn run(mut arguments: args::Run) -> Result<Verdict> {
    let kernel = Kernel::open(&arguments.kernel.name)?;
    let (report_file, junit_file) = (arguments.report.take(), arguments.junit.take());
    (report_file.iter().chain(&junit_file))
        .try_for_each(|file| output::prepare(file, &["html"]))?;
    let outcome = ringfence_lab::run(&kernel, &arguments.into())?;
    let report = &outcome.report;
    let verdict = report.verdict();
    if verdict == Verdict::KernelFault
        || (verdict == Verdict::Failed && !report.failures.is_empty())
    {
        progress(match outcome.console_tail.trim() {
            "" => "the console is empty: the kernel did not start, perhaps for want of --memory",
            _ => "the console's last lines:",
        });
        output::print(stderr(), &outcome.console_tail)?;
    }
    output::print(stderr(), report)?;
    let is_stale = |warning: &String| warning.starts_with("Oops: int3");
    if report.kernel_warnings.iter().any(is_stale) && !ringfence_lab::has_kvm() {
        progress(
            "the emulator may have run code that another CPU had patched away; \
             run again, with RINGFENCE_SERIAL=1 if it recurs",
        );
    }
    let saved = [
        report_file.map(|file| output::save(&file, &output::json(report)?)),
        junit_file.map(|file| output::save(&file, &report.to_junit()?)),
    ];
    for error in saved.into_iter().flatten().filter_map(Result::err) {
        match verdict {
            Verdict::Clean => return Err(error),
            // What went wrong in the guest is the graver news.
            _ => progress(format!("{error:#}")),
        }
    }
    Ok(verdict)
}

fn doctor(kernel: &str) -> Result<Verdict> {
    let mut verdict = Verdict::Clean;
    let mut printed = Ok(());
    ringfence_lab::doctor::examine(kernel, |check| {
        let (mark, finding) = match check.result {
            Ok(finding) => ("ok", finding),
            Err(error) => {
                verdict = Verdict::Failed;
                ("FAIL", format!("{error:#}"))
            }
        };
        printed = output::print(stdout(), format!("{mark:<5}{:<20}{finding}", check.subject));
    });
    printed.map(|()| verdict)
}
