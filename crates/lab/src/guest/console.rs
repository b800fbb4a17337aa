//! What the kernel's console says about its health.

/// How the first line of an oops, a warning or a stall begins.
const TROUBLE: [&str; 13] = [
    "BUG: ",
    "INFO: task ",
    "Kernel panic",
    "Oops: ",
    "UBSAN: ",
    "WARNING: ",
    "divide error: ",
    "general protection fault",
    "invalid opcode: ",
    "kernel BUG at ",
    "rcu: INFO: ",
    "unchecked MSR access error",
    "watchdog: BUG: ",
];

/// The message on a line, if it reports trouble.
pub(super) fn trouble(line: &str) -> Option<&str> {
    let stamped = line
        .strip_prefix('[')
        .and_then(|rest| rest.split_once("] "));
    let message = stamped.map_or(line, |(_, message)| message).trim_end();
    let is_trouble = TROUBLE.iter().any(|start| message.starts_with(start));
    is_trouble.then_some(message)
}

pub(super) fn is_panic(message: &str) -> bool {
    message.starts_with("Kernel panic")
}

/// Trouble that the kernel remembers in its taint flags, even if the console was silenced.
pub(super) fn tainted_by(flags: u64) -> Option<&'static str> {
    let causes = [
        (7, "tainted by an oops"),
        (9, "tainted by a warning"),
        (5, "tainted by a bad page"),
        (14, "tainted by a soft lockup"),
    ];
    let cause = causes.iter().find(|(bit, _)| flags >> bit & 1 == 1);
    cause.map(|(_, cause)| *cause)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn loading_unsigned_modules_is_no_trouble() {
        assert_eq!(tainted_by(1 << 12 | 1 << 13), None);
        assert_eq!(tainted_by(1 << 12 | 1 << 9), Some("tainted by a warning"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn trouble_counts_only_at_the_start_of_a_message(
            stamp in "(\\[ {0,4}[0-9]{1,4}\\.[0-9]{6}\\] )?",
            start in prop::sample::select(&TROUBLE[..]),
            rest in ".{0,20}[a-z]",
        ) {
            let message = format!("{start}{rest}");
            let (first, quoted) = (format!("{stamp}{message}\r"), format!("{stamp}eth0: {message}"));
            prop_assert_eq!(trouble(&first), Some(&*message));
            prop_assert_eq!(trouble(&quoted), None);
        }
    }
}
