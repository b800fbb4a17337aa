//! One run, from the user's options to the report.

use anyhow::Result;
use ringfence_confine::Confined;
use ringfence_events::{ModuleReport, Report, Site};
use ringfence_kmod::Module;
use ringfence_kmod::btf::Btf;

use crate::devices::Devices;
use crate::guest::{Guest, Staged};
use crate::modules::{Catalog, Found};
use crate::{Failures, Kernel, Options, Refused, Runtime, support};

pub struct Outcome {
    pub report: Report,
    /// The console's last lines, safe to print.
    pub console_tail: String,
    /// The modules that were confined, by name.
    pub confined: Vec<(String, Confined)>,
}

/// Boots a guest, loads the modules, and runs the command on this process's standard streams.
pub fn run(kernel: &Kernel, options: &Options) -> Result<Outcome> {
    let catalog = Catalog::new(kernel)?;
    let mut named = Vec::new();
    for argument in &options.modules {
        named.extend(catalog.expand(argument, kernel)?);
    }
    let names: Vec<_> = named.iter().map(|module| module.name.clone()).collect();
    let devices = Devices::plan(&names, options);
    devices.check_bad_sectors(&options.bad_sectors)?;
    let support = support::modules(kernel, &catalog, devices.needs_disk_driver)?;
    let is_support = |name: &str| support.iter().any(|module| module.name == name);
    if let Some(name) = names.iter().find(|name| is_support(name)) {
        return Err(Refused::because(name, "the test machine itself runs on this module").into());
    }

    let modules = catalog.with_dependencies(named)?;
    let under_test: Vec<_> = modules.iter().filter(|m| !is_support(&m.name)).collect();
    let mut confined = Vec::new();
    let mut runtime = None;
    if !options.unconfined && !under_test.is_empty() {
        let Runtime { module, target } = Runtime::open(kernel)?;
        let mut local = crate::local_contracts(&options.contracts, &target)?;
        local.fail_allocations = options.failures.is_some();
        let names: Vec<_> = under_test.iter().map(|module| &*module.name).collect();
        (local.add_profiles(&options.profiles, &names)).map_err(|e| Refused(e.to_string()))?;
        runtime = Some(Found::read(&module)?);
        for module in &under_test {
            let output = ringfence_confine::confine(&module.image, &target, &local, options.checks)
                .map_err(|error| Refused::because(module.path.display(), error))?;
            confined.push((module.name.clone(), output));
        }
    }
    let output = |name: &str| confined.iter().find(|c| c.0 == name).map(|c| &c.1);

    let staged: Vec<_> = (runtime.iter().chain(under_test))
        .map(|module| Staged {
            module,
            image: output(&module.name).map_or(&module.image, |output| &output.image),
            arguments: arguments(&module.name, options),
        })
        .collect();
    let is_staged = |name: &str| staged.iter().any(|staged| staged.module.name == name);
    if let Some(param) = options.params.iter().find(|p| !is_staged(&p.module)) {
        return Err(Refused(format!("--param: {} is not being loaded", param.module)).into());
    }

    let mut report = Report {
        kernel: kernel.release.clone(),
        ..Report::default()
    };
    report.modules.extend(modules.iter().map(|module| {
        let output = output(&module.name);
        ModuleReport {
            name: module.name.clone(),
            confined: output.is_some(),
            unavailable: output.map(|o| o.unavailable.clone()).unwrap_or_default(),
            ..ModuleReport::default()
        }
    }));
    let guest = Guest {
        kernel,
        options,
        devices: &devices,
        support: &support,
        staged: &staged,
    };
    let console_tail = guest.run(&mut report)?;
    explain(&mut report, kernel, &modules)?;
    for module in modules.iter().filter(|_| options.checks.coverage) {
        if let Some(output) = output(&module.name) {
            let sites = output.layout.sites.iter().map(|site| Site {
                function: &site.function,
                offset: site.offset.into(),
                check: site.check,
            });
            report.add_coverage(&module.name, &Module::parse(&module.image)?, sites);
        }
    }
    Ok(Outcome {
        report,
        console_tail,
        confined,
    })
}

fn arguments(module: &str, options: &Options) -> Vec<String> {
    let audit = (options.audit && module == Runtime::NAME).then(|| "audit=1".into());
    let params = options.params.iter().filter(|param| param.module == module);
    let failures = options.failures.filter(|_| module == Runtime::NAME);
    let runtimes = audit
        .into_iter()
        .chain(failures.into_iter().flat_map(Failures::arguments));
    params
        .map(|param| param.argument())
        .chain(runtimes)
        .collect()
}

/// Adds to each violation what only the host knows.
fn explain(report: &mut Report, kernel: &Kernel, modules: &[Found]) -> Result<()> {
    if !report.violations.is_empty() {
        report.add_fields(&Btf::parse(&kernel.btf()?)?);
        for module in modules {
            report.add_sources(&module.name, &Module::parse(&module.image)?);
        }
    }
    Ok(())
}
