//! The runtime's format: one JSON object a line.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The version of the format that this crate reads.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(tag = "record", rename_all = "snake_case")]
pub enum Record {
    Status {
        format: u32,
        lost_events: u64,
        #[serde(default)]
        failed_allocations: u64,
        /// The bytes that the runtime has, by use.
        #[serde(default)]
        memory: BTreeMap<String, u64>,
    },
    Module(Load),
    Violation(Box<Violation>),
}

/// What a module did during one load, or several that ended alike.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Load {
    pub name: String,
    pub state: State,
    #[serde(default = "once")]
    pub loads: u64,
    pub calls_in: u64,
    pub calls_out: u64,
    #[serde(default)]
    pub entries: BTreeMap<String, u64>,
    #[serde(default)]
    pub imports: BTreeMap<String, u64>,
    /// For each check, `1` if it was reached and `0` if not; empty without coverage.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reached: String,
}

fn once() -> u64 {
    1
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Stopped,
    Unloaded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Store,
    Load,
    Call,
    Contract,
    Port,
    Trap,
    State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Stopped,
    Allowed,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Violation {
    pub module: String,
    pub kind: Kind,
    pub action: Action,
    pub function: String,
    /// Of the instruction in `function` as it was before it was confined.
    pub offset: u64,
    /// `file:line`, added from the module's debug information.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
    pub detail: String,
    /// In hexadecimal, since many readers of JSON round 64-bit numbers.
    pub address: String,
    pub size: u64,
    pub owner: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_offset: Option<u64>,
    /// The field of `object_type` at `object_offset`, added from the kernel's BTF.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    pub backtrace: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("a record of the runtime is damaged ({error}): {line}")]
    Damaged {
        line: String,
        error: serde_json::Error,
    },
    #[error("the runtime writes format {0}, and this tool reads format {FORMAT}")]
    Format(u32),
}

/// Decodes one line.
pub fn decode(line: &str) -> Result<Record, DecodeError> {
    match serde_json::from_str(line) {
        Ok(Record::Status { format, .. }) if format != FORMAT => Err(DecodeError::Format(format)),
        Ok(record) => Ok(record),
        Err(error) => Err(DecodeError::Damaged {
            line: line.into(),
            error,
        }),
    }
}
