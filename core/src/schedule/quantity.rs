//! Quantities, and how much of each resource a pod asks for.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::spec::{Resources, Spec};

pub(super) const PODS: &str = "pods";
const UNIT: i64 = 1000;

/// In thousandths, rounded up, as the API server stores them.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) struct Quantity(pub i128);

pub(super) type Amounts = BTreeMap<String, Quantity>;

impl Quantity {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches('+');
        let (number, suffix) = text.split_at(
            text.find(|c: char| !c.is_ascii_digit() && c != '.')
                .unwrap_or(text.len()),
        );
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let place = |units: &[&str]| {
            units
                .iter()
                .position(|unit| *unit == suffix)
                .map(|at| at as i32)
        };
        let (twos, tens) = match (
            place(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]),
            place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]),
        ) {
            (Some(at), _) => (10 * (at + 1), 0),
            (_, Some(at)) => (0, 3 * (at - 3)),
            _ => (
                0,
                suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into(),
            ),
        };
        let digits = u128::from(format!("{whole}{fraction}").parse::<u64>().ok()?) << twos;
        let tens = tens + 3 - i32::try_from(fraction.len()).ok()?;
        let scale = 10_u128.saturating_pow(tens.unsigned_abs());
        let thousandths = if tens < 0 {
            digits.div_ceil(scale)
        } else {
            digits.saturating_mul(scale)
        };
        // Kubernetes caps a quantity here too, which leaves sums far from overflow.
        Some(Self(
            thousandths.min(i64::MAX as u128 * UNIT as u128) as i128
        ))
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(from)?;
        let parsed = value
            .as_str()
            .map_or_else(|| Self::parse(&value.to_string()), Self::parse);
        parsed.ok_or_else(|| {
            D::Error::custom("a resource's amount is not a quantity such as 100m or 1Gi")
        })
    }
}

impl Resources {
    /// A limit stands for a request that is left out.
    fn asked(&self) -> Amounts {
        self.limits
            .clone()
            .into_iter()
            .chain(self.requests.clone())
            .collect()
    }
}

fn sum(mut total: Amounts, more: &Amounts) -> Amounts {
    more.iter()
        .for_each(|(name, amount)| total.entry(name.clone()).or_default().0 += amount.0);
    total
}

/// The scheduler counts all but CPU in whole units.
pub(super) fn rounded(mut amounts: Amounts) -> Amounts {
    let unit = i128::from(UNIT);
    for (_, amount) in amounts.iter_mut().filter(|(name, _)| *name != "cpu") {
        amount.0 = (amount.0 + unit - 1) / unit * unit;
    }
    amounts
}

impl Spec {
    /// The most that the pod needs at any time, with one of the node's places for pods.
    pub(super) fn requests(&self) -> Amounts {
        let (mut sidecars, mut peaks) = (Amounts::new(), Vec::new());
        for container in &self.init_containers {
            let running = sum(container.resources.asked(), &sidecars);
            if container.is_sidecar() {
                sidecars = running
            } else {
                peaks.extend(running)
            }
        }
        let mut total = self
            .containers
            .iter()
            .fold(sidecars, |total, each| sum(total, &each.resources.asked()));
        for (name, peak) in peaks {
            let amount = total.entry(name).or_default();
            *amount = peak.max(*amount);
        }
        // What the pod asks as a whole takes the place of its containers' sum; its limit does only where they ask nothing.
        let whole = self
            .resources
            .limits
            .clone()
            .into_iter()
            .chain(total)
            .chain(self.resources.requests.clone());
        let mut total = rounded(sum(whole.collect(), &self.overhead));
        total.retain(|_, amount| amount.0 > 0);
        total.insert(PODS.into(), Quantity(UNIT.into()));
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_every_form_and_rounded_up() {
        let forms = [
            ("2", 2000),
            ("0.5", 500),
            (".5k", 500_000),
            ("100m", 100),
            ("1.5Ki", 1_536_000),
            ("1n", 1),
        ];
        let more = [
            ("1e3", 1_000_000),
            ("12E-3", 12),
            ("+1M", 1_000_000_000),
            ("0", 0),
            ("1E", 10_i128.pow(21)),
        ];
        for (text, thousandths) in forms.into_iter().chain(more) {
            assert_eq!(Quantity::parse(text), Some(Quantity(thousandths)), "{text}");
        }
        assert_eq!(Quantity::parse("99Ei"), Quantity::parse("1e99"));
        ["", "-1", "1K", "1.2.3", "Mi", "1e"]
            .iter()
            .for_each(|text| assert_eq!(Quantity::parse(text), None, "{text}"));
    }
}
