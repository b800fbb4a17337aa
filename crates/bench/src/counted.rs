//! From counts by address to results.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use ringfence_rewrite::{Class, Layout};

use crate::guest::{COUNTS, Finished, Job, Method, Side};
use crate::histogram::{self, Histogram, USER};
use crate::symbols::{Symbols, text_of};
use crate::{Cost, Counted, Memory, Stores, SymbolCost, median};

/// How many symbols a profile lists.
const PROFILE_LENGTH: usize = 40;

/// The median round of one workload on one side, for one operation.
struct Typical {
    cost: Cost,
    stores: Option<Stores>,
    memory: Option<Memory>,
    symbols: BTreeMap<String, f64>,
}

pub(crate) fn measure(job: &Job, profile: bool) -> Result<Vec<Counted>> {
    let baselines = side(job, Side::Baseline)?;
    let sides = baselines.into_iter().zip(side(job, Side::Confined)?);
    let results = job
        .workloads
        .iter()
        .zip(sides)
        .map(|(workload, (baseline, confined))| {
            let (before, after) = (baseline.cost, confined.cost);
            Counted {
                name: job.subject.name(workload),
                unit: workload.unit,
                baseline: before,
                confined: after,
                added: after.kernel - before.kernel,
                kernel_percent: (after.kernel / before.kernel - 1.0) * 100.0,
                total_percent: (after.total / before.total - 1.0) * 100.0,
                stores: confined.stores,
                memory: confined.memory,
                profile: if profile {
                    costliest(&baseline, &confined)
                } else {
                    Vec::new()
                },
            }
        });
    Ok(results.collect())
}

fn side(job: &Job, side: Side) -> Result<Vec<Typical>> {
    let guest = job.run(side, Method::Count)?;
    let symbols = guest.read("symbols")?;
    let symbols = Symbols::parse(&symbols);
    let layouts = layouts(&guest)?;
    let mut rounds = histogram::parse(&guest.read(COUNTS)?)?;
    for round in &mut rounds {
        round.retain(|&address, _| !symbols.at(address).is_idle());
    }
    let workloads = job.workloads.iter().zip(job.by_workload(rounds)?);
    let memory = match side == Side::Confined && job.subject.is_driver() {
        true => crate::memory::parse(&guest.read("memory")?)?,
        false => Vec::new(),
    };
    let mut memory = memory.into_iter();
    Ok(workloads
        .map(|(w, rounds)| Typical {
            memory: memory.next(),
            ..typical(rounds, w.operations.into(), &symbols, &layouts)
        })
        .collect())
}

/// Each confined module's layout, with the address of its code.
fn layouts(guest: &Finished) -> Result<Vec<(u64, &Layout)>> {
    let sections = guest.read("sections")?;
    let placed = guest.outcome.confined.iter().map(|(name, confined)| {
        let text = text_of(&sections, name).with_context(|| format!("{name} has no address"))?;
        Ok((text, &confined.layout))
    });
    placed.collect()
}

fn in_kernel(round: &Histogram) -> f64 {
    round.range(USER + 1..).map(|(_, count)| count.own).sum()
}

fn typical(
    rounds: Vec<Histogram>,
    operations: f64,
    symbols: &Symbols,
    layouts: &[(u64, &Layout)],
) -> Typical {
    let costs: Vec<_> = rounds.iter().map(in_kernel).collect();
    let round = median(rounds, in_kernel);
    let kernel = in_kernel(&round);
    let deviation = median(
        costs.iter().map(|cost| (cost - kernel).abs()).collect(),
        |d| *d,
    );

    let mut by_symbol = BTreeMap::new();
    for (&address, count) in round.range(USER + 1..) {
        let symbol = symbols.at(address);
        let name = format!("{} {}", symbol.name, symbol.module);
        *by_symbol.entry(name.trim_end().into()).or_default() += count.own / operations;
    }
    Typical {
        cost: Cost {
            kernel: kernel / operations,
            total: (kernel + round.get(&USER).map_or(0.0, |count| count.own)) / operations,
            deviation_percent: deviation / kernel * 100.0,
        },
        stores: stores(&round, layouts, operations),
        memory: None,
        symbols: by_symbol,
    }
}

/// `None` if no store was checked.
fn stores(round: &Histogram, layouts: &[(u64, &Layout)], operations: f64) -> Option<Stores> {
    let (mut checked, mut fast, mut slow, mut tags) = (0.0, 0.0, 0.0, 0.0);
    for (text, layout) in layouts {
        let address = |offset: u32| text + u64::from(offset);
        for check in &layout.checks {
            let runs = round
                .get(&address(check.offset))
                .map_or(0.0, |count| count.own);
            checked += runs * f64::from(check.stores);
        }
        for range in &layout.ranges {
            for (_, count) in round.range(address(range.start)..address(range.end)) {
                match range.class {
                    Class::FastPath => (fast, slow) = (fast + count.own, slow + count.callees),
                    Class::SlowPath => slow += count.own + count.callees,
                    Class::FrameTags => tags += count.own + count.callees,
                    Class::Original | Class::Other => {}
                }
            }
        }
    }
    (checked > 0.0).then(|| Stores {
        checked: checked / operations,
        instructions_each: (fast + slow) / checked,
        slow_path_each: slow / checked,
        frame_tags: tags / operations,
    })
}

/// The symbols whose cost changed most.
fn costliest(baseline: &Typical, confined: &Typical) -> Vec<SymbolCost> {
    let only_before = baseline
        .symbols
        .keys()
        .filter(|s| !confined.symbols.contains_key(*s));
    let cost = |side: &Typical, symbol| side.symbols.get(symbol).copied().unwrap_or(0.0);
    let mut profile: Vec<_> = (confined.symbols.keys().chain(only_before))
        .map(|symbol| SymbolCost {
            symbol: symbol.clone(),
            baseline: cost(baseline, symbol),
            confined: cost(confined, symbol),
        })
        .collect();
    let change = |cost: &SymbolCost| (cost.confined - cost.baseline).abs();
    profile.sort_by(|a, b| change(b).total_cmp(&change(a)));
    profile.truncate(PROFILE_LENGTH);
    profile
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::histogram::Count;
    use ringfence_rewrite::{Check, Range};

    #[test]
    fn a_store_is_charged_its_share_of_both_paths_and_of_the_helpers() {
        let range = |start, end, class| Range { start, end, class };
        let layout = Layout {
            sites: Vec::new(),
            ranges: vec![
                range(0, 2, Class::FastPath),
                range(2, 3, Class::Original),
                range(3, 4, Class::SlowPath),
            ],
            checks: vec![Check {
                offset: 0,
                stores: 2,
                inline: true,
            }],
        };
        let counts = [(10.0, 0.0), (10.0, 0.0), (10.0, 900.0), (1.0, 39.0)];
        let round = (0x100..)
            .zip(counts.map(|(own, callees)| Count { own, callees }))
            .collect();
        let stores = stores(&round, &[(0x100, &layout)], 5.0).unwrap();
        assert_eq!(stores.checked, 4.0);
        assert_eq!(
            (stores.instructions_each, stores.slow_path_each),
            (3.0, 2.0)
        );
    }
}
