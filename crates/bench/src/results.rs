//! The figures, and their tables.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Results {
    pub kernel: String,
    pub counted: Vec<Counted>,
    pub timed: Vec<Timed>,
}

/// Instructions for one operation, in the median round, with the idle loop left out.
#[derive(Clone, Debug, Serialize)]
pub struct Counted {
    pub name: String,
    /// What one operation is.
    pub unit: &'static str,
    pub baseline: Cost,
    pub confined: Cost,
    /// Kernel instructions that confinement adds.
    pub added: f64,
    pub kernel_percent: f64,
    pub total_percent: f64,
    pub stores: Option<Stores>,
    pub memory: Option<Memory>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub profile: Vec<SymbolCost>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Cost {
    pub kernel: f64,
    /// With user space.
    pub total: f64,
    /// The median distance of the rounds' kernel counts from this one.
    pub deviation_percent: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Stores {
    /// Stores checked in one operation.
    pub checked: f64,
    /// Added to a checked store on average, with slow paths and all that they call.
    pub instructions_each: f64,
    /// The slow paths' part of that.
    pub slow_path_each: f64,
    /// Instructions in one operation that tag and untag stack frames; not part of the above.
    pub frame_tags: f64,
}

/// Bytes, just after the work.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Memory {
    /// What the runtime says that it has.
    pub runtime: u64,
    /// What the guest's kernel has left.
    pub free: u64,
    pub percent: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct SymbolCost {
    pub symbol: String,
    pub baseline: f64,
    pub confined: f64,
}

/// Medians, by the clock.
#[derive(Clone, Debug, Serialize)]
pub struct Timed {
    pub name: String,
    pub ms: f64,
    /// What the baseline is.
    pub against: &'static str,
    pub baseline_ms: f64,
    pub ratio: f64,
}

/// A table under a title, with its first column to the left and the rest to the right.
fn table<const N: usize>(
    out: &mut Formatter,
    title: &str,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return Ok(());
    }
    writeln!(out, "\n{title}")?;
    for row in &rows {
        for (column, cell) in row.iter().enumerate() {
            let width = rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
            match column {
                0 => write!(out, "  {cell:<width$}")?,
                _ => write!(out, "  {cell:>width$}")?,
            }
        }
        writeln!(out)?;
    }
    Ok(())
}

impl Results {
    fn counts(&self, out: &mut Formatter) -> fmt::Result {
        let rows = self.counted.iter().map(|row| {
            let deviation = row
                .baseline
                .deviation_percent
                .max(row.confined.deviation_percent);
            [
                row.name.clone(),
                row.unit.into(),
                format!("{:.0}", row.baseline.kernel),
                format!("{:.0}", row.confined.kernel),
                format!("{:.1}", row.added),
                format!("{:+.1}%", row.kernel_percent),
                format!("{:+.1}%", row.total_percent),
                format!("{deviation:.1}%"),
            ]
        });
        let header = [
            "",
            "per",
            "baseline",
            "confined",
            "added",
            "kernel",
            "total",
            "deviation",
        ];
        table(
            out,
            "Counted: kernel instructions, idle excluded",
            header,
            rows,
        )
    }

    fn stores(&self, out: &mut Formatter) -> fmt::Result {
        let rows = self.counted.iter().filter_map(|row| {
            let stores = row.stores?;
            Some([
                row.name.clone(),
                format!("{:.1}", stores.checked),
                format!("{:.2}", stores.instructions_each),
                format!("{:.2}", stores.slow_path_each),
                format!("{:.1}", stores.frame_tags),
            ])
        });
        let header = [
            "",
            "stores",
            "instructions each",
            "of which slow path",
            "frame tagging",
        ];
        table(out, "Counted: checked stores", header, rows)
    }

    fn memory(&self, out: &mut Formatter) -> fmt::Result {
        let rows = self.counted.iter().filter_map(|row| {
            let memory = row.memory?;
            let [runtime, free] = [memory.runtime, memory.free].map(|n| (n / 1024).to_string());
            Some([
                row.name.clone(),
                runtime,
                free,
                format!("{:.2}%", memory.percent),
            ])
        });
        let header = ["", "runtime", "free", "share"];
        table(out, "Counted: memory afterwards, in KiB", header, rows)
    }

    fn times(&self, out: &mut Formatter) -> fmt::Result {
        let rows = self.timed.iter().map(|row| {
            [
                row.name.clone(),
                format!("{:.1}", row.ms),
                row.against.into(),
                format!("{:.1}", row.baseline_ms),
                format!("{:.2}", row.ratio),
            ]
        });
        table(
            out,
            "Timed: on this machine",
            ["", "ms", "against", "ms", "ratio"],
            rows,
        )
    }
}

impl Display for Results {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "Linux {}", self.kernel)?;
        self.counts(out)?;
        self.stores(out)?;
        self.memory(out)?;
        for Counted {
            name,
            unit,
            profile,
            ..
        } in &self.counted
        {
            let rows = profile.iter().map(|cost| {
                let added = cost.confined - cost.baseline;
                let [a, b, c] = [cost.baseline, cost.confined, added].map(|n| format!("{n:.1}"));
                [cost.symbol.clone(), a, b, c]
            });
            let title = format!("Counted: {name} by symbol, per {unit}");
            table(out, &title, ["", "baseline", "confined", "added"], rows)?;
        }
        self.times(out)
    }
}
