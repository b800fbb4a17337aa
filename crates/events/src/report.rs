//! Everything that is known about one run.

use std::collections::{BTreeMap, BTreeSet};

use ringfence_kmod::Module;
use ringfence_kmod::btf::Btf;
use serde::{Deserialize, Serialize};

use crate::source::SourceMap;
use crate::{Action, Coverage, Load, Record, Site, State, Violation};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Report {
    /// The kernel's release.
    pub kernel: String,
    pub ending: Ending,
    /// The command's exit status, if there was a command and it finished.
    pub command_status: Option<i32>,
    /// What did not work, such as a module that did not load or bind.
    pub failures: Vec<String>,
    /// The first line of each oops and warning.
    pub kernel_warnings: Vec<String>,
    pub lost_events: u64,
    /// Those that `--fail-allocations` made fail.
    pub failed_allocations: u64,
    /// The bytes that the runtime had at the end, by use.
    pub memory: BTreeMap<String, u64>,
    pub violations: Vec<Violation>,
    pub modules: Vec<ModuleReport>,
}

/// How the guest ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    Finished,
    Panicked,
    TimedOut,
    /// It was reset or switched off before it had reported.
    Vanished,
}

/// One module, summed over all its loads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct ModuleReport {
    pub name: String,
    pub confined: bool,
    /// At the end of its last load, if the runtime saw one.
    pub state: Option<State>,
    pub loads: u64,
    pub calls_in: u64,
    pub calls_out: u64,
    pub entries: BTreeMap<String, u64>,
    pub imports: BTreeMap<String, u64>,
    /// Features that are switched off while it is confined.
    pub unavailable: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    /// The numbers of the checks that any load reached.
    #[serde(skip)]
    pub reached: BTreeSet<usize>,
}

/// The outcome of a command of the tool. Its value is the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Clean = 0,
    Failed = 1,
    Refused = 2,
    Violation = 3,
    KernelFault = 4,
}

impl Report {
    pub fn add(&mut self, record: Record) {
        match record {
            Record::Status {
                lost_events,
                failed_allocations,
                memory,
                ..
            } => {
                (self.lost_events, self.memory) = (lost_events, memory);
                self.failed_allocations = failed_allocations;
            }
            Record::Violation(violation) => self.violations.push(*violation),
            Record::Module(load) => {
                let known = self.modules.iter().position(|m| m.name == load.name);
                let index = known.unwrap_or_else(|| {
                    self.modules.push(ModuleReport {
                        name: load.name.clone(),
                        confined: true,
                        ..ModuleReport::default()
                    });
                    self.modules.len() - 1
                });
                self.modules[index].add(load);
            }
        }
    }

    /// Gives the violations of a module their source lines, from its unconfined form.
    pub fn add_sources(&mut self, name: &str, original: &Module) {
        let mut violations = self
            .violations
            .iter_mut()
            .filter(|v| v.module == name)
            .peekable();
        if let Some(map) = violations.peek().and_then(|_| SourceMap::new(original)) {
            let find = map.finder();
            for violation in violations {
                let line = find(&violation.function, violation.offset);
                violation.source = line.map(|(file, line)| format!("{file}:{line}"));
            }
        }
    }

    /// Says which of a module's sites were reached. `original` is its unconfined form.
    pub fn add_coverage<'a>(
        &mut self,
        name: &str,
        original: &Module,
        sites: impl Iterator<Item = Site<'a>>,
    ) {
        let map = SourceMap::new(original);
        let find = map.as_ref().map(SourceMap::finder);
        let sites = sites.map(|site| {
            let line = find
                .as_ref()
                .and_then(|find| find(site.function, site.offset));
            (site, line)
        });
        if let Some(module) = self.modules.iter_mut().find(|module| module.name == name) {
            module.coverage = Some(Coverage::new(sites, &module.reached));
        }
    }

    /// Names the field that each violation touched, where the object's type is known.
    pub fn add_fields(&mut self, btf: &Btf) {
        for violation in &mut self.violations {
            if let (Some(name), Some(offset)) = (&violation.object_type, violation.object_offset) {
                let ty = btf.find(name.strip_prefix("struct ").unwrap_or(name));
                violation.field = ty.and_then(|ty| btf.field_at(ty, offset));
            }
        }
    }

    pub fn verdict(&self) -> Verdict {
        let violated = !self.violations.is_empty() || self.lost_events > 0;
        // A module that is stopped midway can leave the kernel with cause to warn, but not to oops.
        let is_explained = |warning: &String| match is_oops(warning) {
            true => self.violations.iter().any(|v| v.action == Action::Allowed),
            false => violated,
        };
        if self.ending != Ending::Finished || !self.kernel_warnings.iter().all(is_explained) {
            Verdict::KernelFault
        } else if violated {
            Verdict::Violation
        } else if !self.failures.is_empty() || self.command_status.unwrap_or(0) != 0 {
            Verdict::Failed
        } else {
            Verdict::Clean
        }
    }
}

impl ModuleReport {
    fn add(&mut self, load: Load) {
        // Loads come in no promised order, and only the last can still be present.
        if matches!(self.state, None | Some(State::Unloaded)) {
            self.state = Some(load.state);
        }
        self.loads = self.loads.saturating_add(load.loads);
        self.calls_in = self.calls_in.saturating_add(load.calls_in);
        self.calls_out = self.calls_out.saturating_add(load.calls_out);
        (self.reached).extend(load.reached.match_indices('1').map(|(check, _)| check));
        add_counts(&mut self.entries, load.entries);
        add_counts(&mut self.imports, load.imports);
    }
}

fn is_oops(warning: &str) -> bool {
    warning.starts_with("Oops: ") || warning == "tainted by an oops"
}

fn add_counts(totals: &mut BTreeMap<String, u64>, counts: BTreeMap<String, u64>) {
    for (function, count) in counts {
        let total = totals.entry(function).or_default();
        *total = total.saturating_add(count);
    }
}
