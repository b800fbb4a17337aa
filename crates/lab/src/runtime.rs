//! `ringfence.ko`, built for one kernel.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringfence_kmod::{Module, Target};

use crate::{Kernel, Sources, read_module};

const SOURCES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/runtime.rs"));

/// Subsystems that have contracts, and that some kernels build as modules.
const ADOPTED: [&str; 2] = ["drivers/virtio/virtio", "drivers/virtio/virtio_ring"];

#[derive(Clone, Debug)]
pub struct Runtime {
    pub module: PathBuf,
    /// The kernel with this runtime, as `confine` needs to know it.
    pub target: Target,
}

impl Runtime {
    pub(crate) const NAME: &str = "ringfence";

    /// Gives sources that include the supervisor's header that, and the runtime's symbols.
    pub fn offer(sources: &mut Sources, kernel: &Kernel) -> Result<()> {
        const HEADER: &str = "ringfence_supervisor.h";
        if sources.mentions(HEADER) {
            let runtime = Runtime::open(kernel)?.module;
            for name in [HEADER, "Module.symvers"] {
                let data = fs::read(runtime.with_file_name(name))?;
                sources.insert(Path::new(".ringfence").join(name), data);
            }
        }
        Ok(())
    }

    /// Builds it unless it is cached, from `$RINGFENCE_RUNTIME_DIR` if that is set.
    pub fn open(kernel: &Kernel) -> Result<Runtime> {
        let sources = match std::env::var_os("RINGFENCE_RUNTIME_DIR") {
            Some(folder) => Sources::read(Path::new(&folder))?,
            None => Sources::embedded(SOURCES),
        };
        let built = sources.build("the runtime", kernel)?;
        let mut symvers = kernel.symvers()?;
        symvers.extend(fs::read(built.join("Module.symvers"))?);
        let mut target = Target {
            release: kernel.release.clone(),
            btf: kernel.btf()?,
            symvers: String::from_utf8(symvers)?,
            effects: kernel.effects()?,
        };
        for provider in ADOPTED {
            if target.symvers.contains(&format!("\t{provider}\t")) {
                let file = kernel.module(provider.rsplit('/').next().unwrap_or(provider))?;
                target.adopt(provider, &Module::parse(&read_module(&file)?)?)?;
            }
        }
        Ok(Runtime {
            module: built.join(Self::NAME).with_extension("ko"),
            target,
        })
    }
}
