//! Which allocations a run makes fail.

use std::str::FromStr;

const MILLION: f64 = 1e6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failures {
    Share {
        per_million: u32,
        seed: u32,
    },
    /// Counted from 1, among those that can fail.
    Nth(u32),
}

impl Failures {
    /// The runtime's parameters.
    pub(crate) fn arguments(self) -> Vec<String> {
        match self {
            Failures::Share { per_million, seed } => vec![
                format!("fail_per_million={per_million}"),
                format!("fail_seed={seed}"),
            ],
            Failures::Nth(nth) => vec![format!("fail_nth={nth}")],
        }
    }
}

impl FromStr for Failures {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(nth) = text.strip_prefix("nth=") {
            let nth = nth.parse().ok().filter(|&nth| nth > 0);
            return nth.map(Failures::Nth).ok_or("allocations count from 1");
        }
        // Without the sign, 0.5 could be a half or half a percent.
        let (percent, rest) = (text.split_once('%'))
            .ok_or("expected a percentage, such as 2% or 0.5%,7 with a seed; or nth=5")?;
        let percent = percent.parse::<f64>().ok();
        let per_million = percent.map(|percent| percent * MILLION / 100.0);
        let per_million = (per_million.filter(|&n| n == 0.0 || (0.999..=MILLION).contains(&n)))
            .ok_or("the share must be 0%, or from 0.0001% to 100%")?;
        let seed = match rest {
            "" => Some(0),
            _ => rest.strip_prefix(',').and_then(|seed| seed.parse().ok()),
        };
        Ok(Failures::Share {
            per_million: per_million.round() as u32,
            seed: seed.ok_or("the seed must follow a comma, and be a number below 2^32")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn what_is_unclear_is_refused() {
        for text in [
            "", "0.5", "101%", "-1%", "nan%", "0.00001%", "2%7", "2%,", "2,5%", "nth=0",
        ] {
            assert!(text.parse::<Failures>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_share_is_read_exactly(per_million in 0..=1_000_000u32, seed: u32) {
            let text = format!("{}.{:04}%,{seed}", per_million / 10_000, per_million % 10_000);
            prop_assert_eq!(text.parse(), Ok(Failures::Share { per_million, seed }));
        }
    }
}
