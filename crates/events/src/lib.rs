//! The records that the runtime publishes in `/proc/ringfence`, and the report made from them.

mod coverage;
mod junit;
mod record;
mod report;
mod source;
mod summary;

pub use coverage::{Coverage, FunctionCoverage, LineCoverage, Site, Tally};
pub use record::{Action, DecodeError, Kind, Load, Record, State, Violation, decode};
pub use report::{Ending, ModuleReport, Report, Verdict};
pub use summary::escape;
