//! Parses resource quantities, such as `100m` and `1Gi`, to compare pods' requests with what nodes
//! can allocate.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// The resource that limits how many pods a node runs.
pub(super) const PODS: &str = "pods";

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// The decimal suffixes. The first means 10^-9, and each later one is a thousand times larger.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// The largest quantity, which is `i64::MAX` units as in Kubernetes. The cap keeps sums from
/// overflowing.
const MAX_THOUSANDTHS: u128 = i64::MAX as u128 * 1000;

/// An amount in thousandths, rounded up, as the API server stores it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) struct Quantity(pub i128);

/// Quantities by resource name.
pub(super) type ResourceList = BTreeMap<String, Quantity>;

/// The factor that a suffix stands for.
struct Multiplier {
    power_of_two: u32,
    power_of_ten: i32,
}

impl Multiplier {
    fn parse(suffix: &str) -> Option<Self> {
        let position_in = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
        if let Some(position) = position_in(&BINARY_SUFFIXES) {
            return Some(Self {
                power_of_two: 10 * (position as u32 + 1),
                power_of_ten: 0,
            });
        }
        let power_of_ten = match position_in(&DECIMAL_SUFFIXES) {
            Some(position) => 3 * position as i32 - 9,
            None => suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into(),
        };
        Some(Self {
            power_of_two: 0,
            power_of_ten,
        })
    }
}

impl Quantity {
    pub(super) const ONE: Self = Self(1000);

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches('+');
        let number_end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = text.split_at(number_end.unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let multiplier = Multiplier::parse(suffix)?;

        // To stay exact, read the digits as an integer and move the point into the exponent.
        let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
        let mantissa = u128::from(digits) << multiplier.power_of_two;
        let decimals = i32::try_from(fraction.len()).ok()?;
        // The 3 converts units to thousandths.
        let exponent = multiplier.power_of_ten + 3 - decimals;
        let scale = 10_u128.saturating_pow(exponent.unsigned_abs());
        let thousandths = if exponent < 0 {
            mantissa.div_ceil(scale)
        } else {
            mantissa.saturating_mul(scale)
        };
        Some(Self(thousandths.min(MAX_THOUSANDTHS) as i128))
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed = match Value::deserialize(deserializer)? {
            Value::String(text) => Self::parse(&text),
            number => Self::parse(&number.to_string()),
        };
        let message = "a resource's amount is not a valid quantity, such as 100m or 1Gi";
        parsed.ok_or_else(|| D::Error::custom(message))
    }
}

/// Rounds every resource except CPU up to whole units, which is how the scheduler counts them.
pub(super) fn round_up_to_units(mut resources: ResourceList) -> ResourceList {
    let unit = Quantity::ONE.0;
    for (name, amount) in &mut resources {
        if name != "cpu" {
            amount.0 = (amount.0 + unit - 1) / unit * unit;
        }
    }
    resources
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_every_form_and_rounded_up() {
        let cases = [
            ("2", 2000),
            ("0.5", 500),
            (".5k", 500_000),
            ("100m", 100),
            ("1.5Ki", 1_536_000),
            ("1n", 1),
            ("1e3", 1_000_000),
            ("12E-3", 12),
            ("+1M", 1_000_000_000),
            ("0", 0),
            ("1E", 10_i128.pow(21)),
        ];
        for (text, thousandths) in cases {
            assert_eq!(Quantity::parse(text), Some(Quantity(thousandths)), "{text}");
        }
        assert_eq!(Quantity::parse("99Ei"), Quantity::parse("1e99"));
        for text in ["", "-1", "1K", "1.2.3", "Mi", "1e"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
