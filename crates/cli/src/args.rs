//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, value_parser};
use ringfence_lab::{DEFAULT_KERNEL, Failures, Options, Param, Size};

const EXIT_STATUS: &str = "\
Exit status, the first that applies:
  2  the input was refused
  4  the guest kernel panicked or hung, or oopsed or warned with no violation to explain it
  3  a violation was recorded
  1  the command or the tool failed
  0  clean";

/// Confines binary Linux drivers on a stock kernel.
#[derive(Parser)]
#[command(name = "ringfence", version, after_help = EXIT_STATUS)]
pub enum Command {
    /// Boot a VM, load modules confined, run a command, and report
    #[command(after_help = EXIT_STATUS)]
    Run(Box<Run>),
    /// Show what a module imports, exposes and executes, and whether it can be confined
    Inspect {
        #[command(flatten)]
        input: Input,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Print drafts of the contracts that it lacks
        #[arg(long, conflicts_with = "json")]
        draft: bool,
    },
    /// Write a confined copy of a module
    Confine {
        #[command(flatten)]
        input: Input,
        /// Where to write it
        #[arg(short, long, value_name = "OUT.ko")]
        output: PathBuf,
    },
    /// Check from its bytes alone that a module is confined
    Verify(Input),
    /// Measure what confinement costs
    Bench {
        /// A benchmark (tcp-rr/e1000), a workload (tcp-rr) or a module (e1000); all by default
        name: Option<String>,
        #[command(flatten)]
        kernel: KernelChoice,
        /// Also list the symbols whose cost changed most
        #[arg(long)]
        profile: bool,
        /// Check loads too, in the guests; they then count as checked stores
        #[arg(long)]
        reads: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Check that this machine can confine modules and run guests
    Doctor(KernelChoice),
}

#[derive(Args)]
pub struct KernelChoice {
    /// A Debian flavour (6.12, 6.1, 6.12-cloud), an exact release, `host`, a build folder, or a
    /// folder of image and headers packages
    #[arg(long = "kernel", id = "kernel", value_name = "K", default_value = DEFAULT_KERNEL)]
    pub name: String,
}

#[derive(Args)]
pub struct ContractChoice {
    /// A folder of your own .contract files, to use beside the tool's
    #[arg(long = "contracts", id = "contracts", value_name = "DIR")]
    pub folders: Vec<PathBuf>,
    /// A module's profile, which lists the imports that it is denied
    #[arg(long = "profile", id = "profile", value_name = "FILE")]
    pub profiles: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Input {
    /// A module, plain or compressed
    #[arg(value_name = "FILE.ko")]
    pub file: PathBuf,
    #[command(flatten)]
    pub kernel: KernelChoice,
    #[command(flatten)]
    pub contracts: ContractChoice,
    /// With checks on loads too
    #[arg(long)]
    pub reads: bool,
}

#[derive(Args)]
pub struct Run {
    /// A name from the kernel's package, a .ko[.xz|.zst|.gz] file, or a kbuild or DKMS folder
    #[arg(value_name = "MODULE")]
    modules: Vec<PathBuf>,
    /// Runs as root in the guest, on a read-only view of the host's files
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    pub kernel: KernelChoice,
    #[command(flatten)]
    pub contracts: ContractChoice,
    /// Add a QEMU device; known drivers get theirs unasked
    #[arg(long, value_name = "D")]
    device: Vec<String>,
    /// Add an empty scratch disk: /dev/vda, unless a storage device was asked for
    #[arg(long, value_name = "SIZE")]
    disk: Option<Size>,
    /// Record violations, and let them happen
    #[arg(long, conflicts_with = "unconfined")]
    audit: bool,
    /// Check loads too
    #[arg(long, conflicts_with = "unconfined")]
    reads: bool,
    /// Report which check sites the run reached
    #[arg(long, conflicts_with = "unconfined")]
    coverage: bool,
    /// Fail allocations at the gates: a share, with a seed (2% or 2%,7), or only one (nth=5)
    #[arg(long, value_name = "WHICH", conflicts_with = "unconfined")]
    fail_allocations: Option<Failures>,
    /// Make these 512-byte sectors of the scratch disk give I/O errors
    #[arg(long, value_name = "SECTOR,...", value_delimiter = ',')]
    bad_sectors: Vec<u64>,
    /// Load the modules as they are
    #[arg(long, conflicts_with = "profile")]
    unconfined: bool,
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// End the guest after this long
    #[arg(long, value_name = "SECONDS", default_value_t = Options::TIMEOUT.as_secs())]
    #[arg(value_parser = value_parser!(u64).range(1..1 << 30))]
    timeout: u64,
    /// How many CPUs the guest has
    #[arg(long, value_name = "N", default_value_t = Options::CPUS)]
    #[arg(value_parser = value_parser!(u32).range(1..256))]
    cpus: u32,
    /// How much memory the guest has
    #[arg(long, value_name = "SIZE", default_value_t = Options::MEMORY)]
    memory: Size,
    /// Set a module's parameter
    #[arg(long, value_name = "MODULE.NAME=VALUE")]
    param: Vec<Param>,
    /// Add to the kernel's command line
    #[arg(long, value_name = "ARGUMENTS")]
    append: Vec<String>,
    /// A folder that the guest can write, at the same path and in $RINGFENCE_OUT
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Save the guest's console
    #[arg(long, value_name = "FILE")]
    console: Option<PathBuf>,
}

impl From<Run> for Options {
    fn from(run: Run) -> Options {
        Options {
            modules: run.modules,
            command: run.command,
            devices: run.device,
            disk: run.disk,
            contracts: run.contracts.folders,
            profiles: run.contracts.profiles,
            checks: ringfence_confine::Options {
                reads: run.reads,
                coverage: run.coverage,
            },
            failures: run.fail_allocations,
            bad_sectors: run.bad_sectors,
            audit: run.audit,
            unconfined: run.unconfined,
            timeout: Duration::from_secs(run.timeout),
            cpus: run.cpus,
            memory: run.memory,
            params: run.param,
            append: run.append,
            out: run.out,
            console: run.console,
            instrument: Vec::new(),
        }
    }
}
