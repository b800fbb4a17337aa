//! What `guest/session.sh` tells the host: one message a line, named by its first word.

use ringfence_events::{Ending, Report, decode};

use super::console;

/// The guest's progress, as far as it has been heard.
#[derive(Debug, Default)]
pub(super) struct Session {
    /// What the guest is doing; `None` until it has booted.
    pub activity: Option<String>,
    pub taint: Option<&'static str>,
    pub ending: Option<Ending>,
}

impl Session {
    pub fn hear(&mut self, line: &str, report: &mut Report) {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        match (word, rest.parse::<u32>()) {
            ("doing", _) => self.activity = Some(rest.into()),
            ("failure", _) => report.failures.push(rest.into()),
            ("status", Ok(status)) => report.command_status = Some(status.cast_signed()),
            ("taint", Ok(flags)) => self.taint = console::tainted_by(flags.into()),
            ("record", _) => match decode(rest) {
                Ok(record) => report.add(record),
                Err(error) => report.failures.push(error.to_string()),
            },
            ("finished", _) => self.ending = Some(Ending::Finished),
            ("timeout", _) => self.ending = Some(Ending::TimedOut),
            _ => report.failures.push(format!("the guest sent {line:?}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use ringfence_events::Verdict;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_message_is_never_a_clean_run(line in "(record|status|taint|x) [^0-9+].{0,30}") {
            let mut report = Report::default();
            Session::default().hear(&line, &mut report);
            prop_assert_eq!(report.verdict(), Verdict::Failed);
        }
    }
}
