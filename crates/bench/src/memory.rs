//! What the runtime's tables take, from what a guest noted after each workload.

use anyhow::{Context, Result, bail};
use ringfence_events::{Record, decode};

use crate::Memory;

/// For each workload, a line of `/proc/meminfo` and the runtime's status.
pub(crate) fn parse(text: &str) -> Result<Vec<Memory>> {
    let lines: Vec<_> = text.lines().collect();
    let sample = |pair: &[&str]| {
        let kibibytes = pair[0].split_whitespace().nth(1);
        let free = kibibytes.and_then(|number| number.parse::<u64>().ok());
        let free = free.with_context(|| format!("no free memory in {:?}", pair[0]))? * 1024;
        let Record::Status { memory, .. } = decode(pair.get(1).unwrap_or(&""))? else {
            bail!("the runtime's first record is not its status");
        };
        let runtime = memory.values().sum();
        Ok(Memory {
            runtime,
            free,
            percent: runtime as f64 / free as f64 * 100.0,
        })
    };
    lines.chunks(2).map(sample).collect()
}
