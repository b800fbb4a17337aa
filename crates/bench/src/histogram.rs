//! The plugin's output.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

/// The plugin counts in parts of an instruction.
const PARTS: f64 = 32.0;
/// Stands for all of user space.
pub(crate) const USER: u64 = 0;

/// Instructions executed in one round, by address.
pub(crate) type Histogram = BTreeMap<u64, Count>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Count {
    pub own: f64,
    /// Inside the calls that a module made at this address.
    pub callees: f64,
}

pub(crate) fn parse(text: &str) -> Result<Vec<Histogram>> {
    ensure!(
        text.is_empty() || text.ends_with("end\n"),
        "the counts are cut short"
    );
    let entry = |line| entry(line).with_context(|| format!("a count is damaged: {line:?}"));
    (text.split_terminator("end\n"))
        .map(|round| round.lines().map(entry).collect())
        .collect()
}

fn entry(line: &str) -> Option<(u64, Count)> {
    let mut fields = line.split(' ');
    let address = u64::from_str_radix(fields.next()?, 16).ok()?;
    let mut instructions = || Some(fields.next()?.parse::<u64>().ok()? as f64 / PARTS);
    let (own, callees) = (instructions()?, instructions()?);
    Some((address, Count { own, callees }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whole_rounds_are_read_and_partial_ones_are_not(
            rounds in vec(btree_map(any::<u64>(), any::<(u32, u32)>(), 0..4), 1..4),
        ) {
            let mut text = String::new();
            let mut expected = Vec::new();
            for round in rounds {
                let mut histogram = Histogram::new();
                for (address, (own, callees)) in round {
                    text += &format!("{address:x} {own} {callees}\n");
                    let [own, callees] = [own, callees].map(|parts| f64::from(parts) / 32.0);
                    histogram.insert(address, Count { own, callees });
                }
                text += "end\n";
                expected.push(histogram);
            }
            prop_assert_eq!(parse(&text).unwrap(), expected);
            prop_assert!(parse(&text[..text.len() - 1]).is_err());
        }
    }
}
