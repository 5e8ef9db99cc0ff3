//! One range that takes the place of others, and what that makes of a setting's value.

use std::collections::BTreeSet;
use std::ops::Range;

use ipnet::IpNet;
use serde_json::Value;

use crate::hostfile::env;
use crate::plan::Use;
use crate::{cidr, text};

pub(super) type Changes = Vec<(Range<usize>, String)>;

pub(super) struct Shift {
    pub new: IpNet,
    /// For pods or for Services.
    pub used: Use,
    /// Ranges that have been in use.
    pub old: BTreeSet<IpNet>,
    /// Other ranges in settings and rules: perhaps once used, perhaps just the stock value.
    pub stale: BTreeSet<IpNet>,
    /// Networks outside the cluster that the nodes or the intent name.
    pub outside: Vec<IpNet>,
}

/// A setting's value with `new` in place of the range of its family.
pub(super) fn moved(value: &str, new: IpNet) -> String {
    let own_family = cidr::scan(value)
        .filter(|mention| mention.is_range && cidr::same_family(mention.range, new));
    text::splice(
        value,
        own_family.map(|mention| (mention.span, new.to_string())),
    )
}

/// A field's value with each new range in place of the one of its family.
pub(super) fn all_moved(shifts: &[Shift], value: &Value) -> Value {
    each(shifts, value, |shift, text| moved(text, shift.new))
}

/// A `NO_PROXY` value after each shift.
pub(super) fn all_exempt(shifts: &[Shift], value: &Value) -> Value {
    each(shifts, value, |shift, list| {
        let entries = list
            .split(',')
            .map(str::trim)
            .filter(|entry| !entry.is_empty());
        text::splice(
            list,
            shift.exempt(
                list,
                &entries
                    .map(|entry| text::span_of(list, entry))
                    .collect::<Vec<_>>(),
            ),
        )
    })
}

fn each(shifts: &[Shift], value: &Value, change: impl Fn(&Shift, &str) -> String) -> Value {
    let changed = value.as_str().map(|text| {
        shifts
            .iter()
            .fold(text.to_owned(), |text, shift| change(shift, &text))
    });
    changed.map_or_else(|| value.clone(), Value::from)
}

impl Shift {
    /// `found` may hold the new range, and those of the other family.
    pub(super) fn new(new: IpNet, used: Use, found: impl IntoIterator<Item = IpNet>) -> Self {
        let old = found
            .into_iter()
            .filter(|&range| cidr::same_family(range, new) && range != new)
            .collect();
        Self {
            new,
            used,
            old,
            stale: BTreeSet::new(),
            outside: Vec::new(),
        }
    }

    /// The ranges that the cluster is leaving. Stale settings count only when nothing better shows.
    pub(super) fn former(&self) -> &BTreeSet<IpNet> {
        if self.old.is_empty() {
            &self.stale
        } else {
            &self.old
        }
    }

    /// What tells a step for this family from the like one for the other.
    pub(super) fn suffix(&self) -> &'static str {
        if self.new.addr().is_ipv4() { "" } else { "-v6" }
    }

    /// Makes a list that exempts the old range from the proxy exempt the new one.
    pub(super) fn exempt(&self, text: &str, list: &[Range<usize>]) -> Changes {
        let new = self.new;
        let parsed = list.iter().map(|entry| {
            cidr::parse_with_host_bits(&text[entry.clone()])
                .ok()
                .map(|range| range.trunc())
        });
        let ranges: Vec<(usize, IpNet)> = parsed
            .enumerate()
            .filter_map(|(index, range)| Some((index, range?)))
            .collect();
        let covered = ranges.iter().any(|(_, range)| range.contains(&new));
        // If the old range is also a network outside, its entry is still wanted.
        let is_own = |range: &IpNet| {
            !range.contains(&new)
                && !self
                    .outside
                    .iter()
                    .any(|outside| cidr::overlaps(*outside, *range))
        };
        let among = |known: &BTreeSet<IpNet>| -> Vec<usize> {
            ranges
                .iter()
                .filter(|(_, range)| known.contains(range) && is_own(range))
                .map(|(index, _)| *index)
                .collect()
        };
        let mut old = among(&self.old);
        if old.is_empty() && !covered {
            old = among(&self.stale);
        }
        if old.is_empty() {
            let wider = ranges
                .iter()
                .find(|(_, range)| !covered && self.former().iter().any(|old| range.contains(old)));
            return wider
                .map(|(index, _)| (list[*index].end..list[*index].end, format!(",{new}")))
                .into_iter()
                .collect();
        }
        let listed = ranges.iter().any(|(_, range)| *range == new);
        let mut changes = Changes::new();
        for (rank, &index) in old.iter().enumerate() {
            // While nothing stays ahead of it, an entry takes the comma that follows it.
            let is_leading = listed && index == rank;
            let cut =
                env::with_comma(text, list, index, !is_leading).filter(|_| listed || rank > 0);
            changes.push(cut.map_or((list[index].clone(), new.to_string()), |span| {
                (span, String::new())
            }));
        }
        changes
    }
}
