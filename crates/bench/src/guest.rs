//! Runs workloads in a guest.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ringfence_events::Verdict;
use ringfence_lab::tool::{GCC, step};
use ringfence_lab::{Kernel, Options, Outcome, Param, Size, Sources, cache, progress};
use tempfile::TempDir;

use crate::suite::{CROSSING, FILE_SYSTEM, ROUNDS, Subject, WARM_UP, Workload};

macro_rules! embed {
    ($($folder:literal $name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../../", $folder, $name)))),*]
    };
}

const KIT: &[(&str, &[u8])] = embed![
    "bench/" "crossing/Kbuild",
    "bench/" "crossing/crossing.c",
    "bench/" "crossing/mark.h",
    "bench/" "guest.sh",
    "bench/" "plugin.c",
    "bench/" "qemu.h",
    "bench/" "workload.c",
    "tests/drivers/" "lib.sh",
    "tests/drivers/" "pair.sh",
];

/// The plugin's output, in the guest's output folder.
pub(crate) const COUNTS: &str = "counts";

/// A disk that is slow enough for every read to sleep, as on hardware. With a file
/// behind it, whether a read sleeps is a race between two of the host's threads.
const STEADY_DISK: [&str; 3] = [
    "file=null-co://",
    "file.read-zeroes=on",
    "file.latency-ns=300000",
];

/// A folder with the plugin, the workload program, and what else a guest needs.
fn kit() -> Result<PathBuf> {
    cache::entry(
        "bench",
        &cache::key(KIT.iter().map(|file| file.1)),
        |folder| {
            Sources::embedded(KIT).write(folder)?;
            for (what, arguments) in [
                (
                    "the counting plugin",
                    ["-shared", "-fPIC", "plugin.c", "-oplugin.so"],
                ),
                (
                    "the workloads",
                    ["-static", "-no-pie", "workload.c", "-oworkload"],
                ),
            ] {
                let mut gcc = GCC.command()?;
                gcc.args(["-O2", "-Wall"])
                    .args(arguments)
                    .current_dir(folder);
                step(&format!("building {what}"), &mut gcc)?;
            }
            Ok(())
        },
    )
}

pub(crate) struct Job<'a> {
    pub kernel: &'a Kernel,
    pub subject: &'a Subject,
    pub workloads: &'a [Workload],
    pub reads: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Baseline,
    Confined,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    Count,
    Time,
}

pub(crate) struct Finished {
    pub outcome: Outcome,
    out: TempDir,
}

impl Finished {
    pub fn read(&self, name: &str) -> Result<String> {
        fs::read_to_string(self.out.path().join(name))
            .with_context(|| format!("the guest left no {name}"))
    }
}

impl Job<'_> {
    pub fn run(&self, side: Side, method: Method) -> Result<Finished> {
        let (kit, out, subject) = (kit()?, tempfile::tempdir()?, self.subject);
        let mut options = Options {
            modules: vec![subject.module.into()],
            command: vec!["sh".into(), kit.join("guest.sh").into()],
            devices: subject.devices.iter().map(|d| d.to_string()).collect(),
            disk: (subject.module == FILE_SYSTEM).then_some(Size(256 << 20)),
            unconfined: side == Side::Baseline,
            checks: ringfence_rewrite::Options {
                reads: self.reads,
                ..Default::default()
            },
            timeout: Duration::from_secs(900),
            cpus: 1,
            // A tick that never stops keeps going idle cheap, and the same every time.
            append: vec!["mitigations=off nohz=off nokaslr norandmaps tsc=reliable".into()],
            out: Some(out.path().into()),
            ..Options::default()
        };
        for Workload {
            name, operations, ..
        } in self.workloads
        {
            if subject.is_driver() {
                let arguments = format!("{name} {ROUNDS} {operations} {}", subject.disk);
                options.command.push(arguments.into());
            } else {
                options.modules = vec![kit.join(CROSSING)];
                let params = [
                    ("rounds", ROUNDS.to_string()),
                    ("calls", operations.to_string()),
                ];
                options.params.extend(params.map(|(name, value)| Param {
                    module: CROSSING.into(),
                    name: name.into(),
                    value,
                }));
            }
        }
        if method == Method::Count {
            let paths = [kit.join("plugin.so"), out.path().join(COUNTS)];
            let [plugin, counts] = paths.map(|path| path.to_string_lossy().replace(',', ",,"));
            // The guest's clock follows its instructions, so the host's load moves no timer.
            let arguments = [
                "-icount",
                "shift=0",
                "-plugin",
                &format!("{plugin},out={counts}"),
            ];
            options.instrument = arguments.map(Into::into).into();
            if !subject.disk.is_empty() {
                let set = |setting| ["-set".into(), format!("drive.disk0.{setting}").into()];
                options
                    .instrument
                    .extend(STEADY_DISK.into_iter().flat_map(set));
            }
        }

        let side = if options.unconfined {
            "unconfined"
        } else {
            "confined"
        };
        progress(format!("measuring {}, {side}", subject.module));
        let outcome = ringfence_lab::run(self.kernel, &options)?;
        let (report, console) = (&outcome.report, &outcome.console_tail);
        ensure!(
            report.verdict() == Verdict::Clean,
            "the guest failed:\n{console}\n{report}"
        );
        Ok(Finished { outcome, out })
    }

    /// Splits the rounds of a whole guest among its workloads.
    pub fn by_workload<T>(&self, rounds: Vec<T>) -> Result<Vec<Vec<T>>> {
        let (found, expected) = (rounds.len(), ROUNDS * self.workloads.len());
        ensure!(
            found == expected,
            "the guest ran {found} rounds of {expected}"
        );
        let mut rounds = rounds.into_iter();
        Ok((self.workloads.iter())
            .map(|_| rounds.by_ref().take(ROUNDS).skip(WARM_UP).collect())
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::histogram::{self, Histogram, USER};
    use crate::symbols::Symbols;

    /// The last round of each workload, and the guest's symbols.
    fn count(module: &'static str, name: &'static str, sizes: &[u32]) -> (Vec<Histogram>, String) {
        let workload = |&operations| Workload {
            name,
            unit: "",
            operations,
        };
        let job = Job {
            reads: false,
            kernel: &Kernel::open(ringfence_lab::DEFAULT_KERNEL).unwrap(),
            subject: &Subject {
                module,
                devices: &[],
                disk: "",
                workloads: &[],
            },
            workloads: &sizes.iter().map(workload).collect::<Vec<_>>(),
        };
        let guest = job.run(Side::Baseline, Method::Count).unwrap();
        let rounds = histogram::parse(&guest.read(COUNTS).unwrap()).unwrap();
        let workloads = job.by_workload(rounds).unwrap().into_iter();
        let last = workloads.map(|mut rounds| rounds.pop().unwrap()).collect();
        (last, guest.read("symbols").unwrap())
    }

    #[test]
    fn a_string_instruction_counts_once_for_32_bytes() {
        let (rounds, _) = count("mii", "fill", &[1, 11]);
        assert_eq!(rounds[1][&USER].own - rounds[0][&USER].own, 2.0 * 10.0);
    }

    #[test]
    fn a_call_is_charged_what_runs_inside_it() {
        let (rounds, symbols) = count(CROSSING, "", &[100]);
        let symbols = Symbols::parse(&symbols);
        let callee = rounds[0]
            .iter()
            .filter(|(at, _)| symbols.at(**at).name == "jiffies_to_msecs");
        let inside: f64 = callee.map(|(_, count)| count.own).sum();
        let caller = rounds[0]
            .values()
            .find(|count| count.own == 100.0 && count.callees > 0.0);
        assert_eq!(caller.unwrap().callees, inside);
    }
}
