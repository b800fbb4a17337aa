//! The report as text for a terminal.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use crate::{Action, Coverage, Ending, Kind, ModuleReport, Report, State, Violation};

/// How many of a module's entries, and of its imports, are shown.
const BUSIEST: usize = 5;
/// How many functions with sites that were not reached are shown, and how many lines of each.
const LEAST_COVERED: usize = 10;
const LINES: usize = 3;

/// Makes text from a guest or a module safe to print on one line of a terminal.
pub fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => safe.push(character),
            _ => safe.extend(character.escape_debug()),
        }
    }
    safe
}

fn line(out: &mut Formatter, text: impl Display) -> fmt::Result {
    writeln!(out, "{}", escape(&text.to_string()))
}

fn row(out: &mut Formatter, label: &str, text: impl Display) -> fmt::Result {
    line(out, format_args!("  {label:<12}{text}"))
}

fn busiest(out: &mut Formatter, label: &str, counts: &BTreeMap<String, u64>) -> fmt::Result {
    let mut counts: Vec<_> = counts.iter().filter(|(_, count)| **count > 0).collect();
    counts.sort_by_key(|(_, count)| Reverse(**count));
    for (rank, (function, count)) in counts.into_iter().take(BUSIEST).enumerate() {
        let label = if rank == 0 { label } else { "" };
        row(out, label, format_args!("{count:>9}  {function}"))?;
    }
    Ok(())
}

impl Display for Coverage {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let (reached, sites, count) = (self.total.reached, self.total.sites, self.functions.len());
        let entered = self
            .functions
            .values()
            .filter(|f| f.total.reached > 0)
            .count();
        let functions = format!("in {entered} of {count} functions");
        row(
            out,
            "coverage",
            format_args!("{reached} of {sites} check sites reached, {functions}"),
        )?;
        let mut worst: Vec<_> = (self.functions.iter())
            .filter(|(_, f)| f.total.missed() > 0)
            .collect();
        worst.sort_by_key(|(_, function)| Reverse(function.total.missed()));
        for (rank, (name, function)) in worst.into_iter().take(LEAST_COVERED).enumerate() {
            let mut lines = function.lines.iter().filter(|line| line.total.missed() > 0);
            let shown = lines
                .by_ref()
                .take(LINES)
                .map(|at| format!("  {}:{}", at.file, at.line));
            let mut places: String = shown.collect();
            places.extend(lines.next().map(|_| " ..."));
            let (label, missed) = (
                if rank == 0 { "missed" } else { "" },
                function.total.missed(),
            );
            row(out, label, format_args!("{missed:>9}  {name}{places}"))?;
        }
        Ok(())
    }
}

impl Display for ModuleReport {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let name = &self.name;
        let state = match self.state {
            None if self.confined => return line(out, format_args!("{name}: no calls on record")),
            None => return line(out, format_args!("{name}: not confined")),
            Some(State::Running) => "running",
            Some(State::Stopped) => "stopped",
            Some(State::Unloaded) => "unloaded",
        };
        let calls = format!("{} calls in, {} calls out", self.calls_in, self.calls_out);
        line(out, format_args!("{name}: confined, {state}; {calls}"))?;
        busiest(out, "entries", &self.entries)?;
        busiest(out, "imports", &self.imports)?;
        (self.coverage.iter()).try_for_each(|coverage| coverage.fmt(out))?;
        (self.unavailable.iter()).try_for_each(|feature| row(out, "without", feature))
    }
}

impl Display for Violation {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let kind = match self.kind {
            Kind::Store => "store",
            Kind::Load => "load",
            Kind::Call => "call",
            Kind::Contract => "contract",
            Kind::Port => "port",
            Kind::Trap => "trap",
            Kind::State => "state",
        };
        let action = match self.action {
            Action::Stopped => "stopped",
            Action::Allowed => "allowed",
        };
        let (module, detail) = (&self.module, &self.detail);
        line(
            out,
            format!("{kind} violation in {module}, {action}: {detail}"),
        )?;
        row(out, "at", format!("{}+{:#x}", self.function, self.offset))?;
        if let Some(source) = &self.source {
            row(out, "source", source)?;
        }
        if let Some(gate) = &self.gate {
            row(out, "gate", gate)?;
        }
        row(
            out,
            "address",
            format!("{}, size {}", self.address, self.size),
        )?;
        row(out, "owner", &self.owner)?;
        if let Some(ty) = &self.object_type {
            let offset = self.object_offset.map(|at| format!(", byte {at}"));
            row(out, "object", format!("{ty}{}", offset.unwrap_or_default()))?;
        }
        if let Some(field) = &self.field {
            row(out, "field", field)?;
        }
        for (depth, frame) in self.backtrace.iter().enumerate() {
            row(out, if depth == 0 { "backtrace" } else { "" }, frame)?;
        }
        Ok(())
    }
}

impl Display for Ending {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(match self {
            Ending::Finished => "ran to the end",
            Ending::Panicked => "panicked",
            Ending::TimedOut => "hung or ran out of time (see --timeout)",
            Ending::Vanished => "was reset or switched off",
        })
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for module in &self.modules {
            module.fmt(out)?;
        }
        for violation in &self.violations {
            violation.fmt(out)?;
        }
        for warning in &self.kernel_warnings {
            line(out, format_args!("kernel: {warning}"))?;
        }
        for failure in &self.failures {
            line(out, format_args!("failure: {failure}"))?;
        }
        if self.failed_allocations > 0 {
            writeln!(
                out,
                "allocations failed on purpose: {}",
                self.failed_allocations
            )?;
        }
        if let Some(status @ 1..) = self.command_status {
            writeln!(out, "the command exited with status {status}")?;
        }
        let (violations, lost) = (self.violations.len(), self.lost_events);
        let counts = format!("violations: {violations}, lost events: {lost}");
        line(
            out,
            format_args!("Linux {} {}; {counts}", self.kernel, self.ending),
        )
    }
}
