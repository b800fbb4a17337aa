//! Which of a module's checked accesses a run reached.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Coverage {
    #[serde(flatten)]
    pub total: Tally,
    /// Only those that have a site.
    pub functions: BTreeMap<String, FunctionCoverage>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct FunctionCoverage {
    #[serde(flatten)]
    pub total: Tally,
    /// Empty if the module has no debug information.
    pub lines: Vec<LineCoverage>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct LineCoverage {
    pub file: String,
    pub line: u32,
    #[serde(flatten)]
    pub total: Tally,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Tally {
    pub sites: u64,
    pub reached: u64,
}

impl Tally {
    fn count(&mut self, is_reached: bool) {
        self.sites += 1;
        self.reached += u64::from(is_reached);
    }

    pub fn missed(self) -> u64 {
        self.sites.saturating_sub(self.reached)
    }
}

/// An instruction of the original module, and the number of the check that serves it.
pub struct Site<'a> {
    pub function: &'a str,
    pub offset: u64,
    pub check: usize,
}

impl Coverage {
    pub(crate) fn new<'a>(
        sites: impl Iterator<Item = (Site<'a>, Option<(String, u32)>)>,
        reached: &BTreeSet<usize>,
    ) -> Coverage {
        let mut coverage = Coverage::default();
        let mut lines = BTreeMap::<_, Tally>::new();
        for (site, line) in sites {
            let is_reached = reached.contains(&site.check);
            coverage.total.count(is_reached);
            let function = coverage.functions.entry(site.function.into());
            function.or_default().total.count(is_reached);
            if let Some(line) = line {
                lines
                    .entry((site.function, line))
                    .or_default()
                    .count(is_reached);
            }
        }
        for ((function, (file, line)), total) in lines {
            let function = coverage.functions.entry(function.into()).or_default();
            function.lines.push(LineCoverage { file, line, total });
        }
        coverage
    }
}
