//! The old and new ranges of a move in one address family, and how to rewrite a setting's value or
//! a `NO_PROXY` list for them.

use std::collections::BTreeSet;
use std::ops::Range;

use ipnet::IpNet;
use serde_json::Value;

use crate::hostfile::env::{self, Comma};
use crate::ranges::RangeUse;
use crate::{cidr, text};

/// Spans of a text, each with what replaces it.
pub(crate) type TextChanges = Vec<(Range<usize>, String)>;

/// The new range of one address family, and the ranges that it replaces.
#[derive(Clone)]
pub(crate) struct RangeReplacement {
    pub new: IpNet,
    /// Whether it is for pods or for Services.
    pub used_for: RangeUse,
    /// Ranges that have been in use.
    pub old: BTreeSet<IpNet>,
    /// Other ranges in settings and rules. They may have been in use, or may be a default that
    /// never was, as in some of MicroK8s's files.
    pub possibly_old: BTreeSet<IpNet>,
    /// Networks outside the cluster that the nodes or the intent name.
    pub external_networks: Vec<IpNet>,
    /// The IPv4 range, if the new range is an IPv6 one that joins it and replaces nothing.
    pub added_beside: Option<IpNet>,
}

/// A setting's value, with `new` in place of the range of its family.
pub(crate) fn replace_range(value: &str, new: IpNet) -> String {
    let of_family = cidr::scan(value)
        .filter(|mention| mention.is_range && cidr::same_family(mention.range, new));
    text::splice(
        value,
        of_family.map(|mention| (mention.span, new.to_string())),
    )
}

/// An entry of a `NO_PROXY` list that is a range.
struct RangeEntry {
    index: usize,
    range: IpNet,
}

impl RangeReplacement {
    pub(crate) fn new(new: IpNet, used_for: RangeUse) -> Self {
        Self {
            new,
            used_for,
            old: BTreeSet::new(),
            possibly_old: BTreeSet::new(),
            external_networks: Vec::new(),
            added_beside: None,
        }
    }

    pub(crate) fn is_added(&self) -> bool {
        self.added_beside.is_some()
    }

    /// A setting's list of ranges, with the new range in place of the one of its family. A range
    /// that is added goes last, since the first range decides the cluster's primary family.
    pub(crate) fn rewrite_list(&self, list: &str) -> String {
        let ranges = Vec::from_iter(cidr::scan(list).filter(|mention| mention.is_range));
        match &ranges[..] {
            [only] if self.is_added() && !cidr::same_family(only.range, self.new) => {
                let end = only.span.end;
                text::splice(list, [(end..end, format!(",{}", self.new))])
            }
            _ => replace_range(list, self.new),
        }
    }

    fn could_replace(&self, range: IpNet) -> bool {
        cidr::same_family(range, self.new) && range != self.new
    }

    /// Adds ranges that have been in use. The new range and those of the other family are ignored.
    pub(crate) fn add_old(&mut self, ranges: impl IntoIterator<Item = IpNet>) {
        for range in ranges {
            if self.could_replace(range) {
                self.old.insert(range);
            }
        }
    }

    /// Like [`add_old`](Self::add_old), for ranges that may never have been in use.
    pub(crate) fn add_possibly_old(&mut self, ranges: impl IntoIterator<Item = IpNet>) {
        for range in ranges {
            if self.could_replace(range) {
                self.possibly_old.insert(range);
            }
        }
    }

    /// Forgets the old and possibly old ranges that overlap any of `others`, which are in use for
    /// something else, such as the Services. Such a range cannot be the one that is being
    /// replaced.
    pub(crate) fn forget_overlapping(&mut self, others: &[IpNet]) {
        let is_clear = |range: &IpNet| !others.iter().any(|&other| cidr::overlaps(*range, other));
        self.old.retain(is_clear);
        self.possibly_old.retain(is_clear);
    }

    /// The ranges that the cluster is leaving. These are the `old` ranges or, if there are none,
    /// the `possibly_old` ones.
    pub(crate) fn ranges_to_leave(&self) -> &BTreeSet<IpNet> {
        if self.old.is_empty() {
            &self.possibly_old
        } else {
            &self.old
        }
    }

    pub(crate) fn overlaps_external_network(&self, range: IpNet) -> bool {
        self.external_networks
            .iter()
            .any(|&outside| cidr::overlaps(outside, range))
    }

    /// A field's value, with each new range in place of the one of its family.
    pub(crate) fn rewrite_field(replacements: &[Self], value: &Value) -> Value {
        Self::edit_string(replacements, value, Self::rewrite_list)
    }

    /// The value of a `NO_PROXY` field, after each of the replacements.
    pub(crate) fn rewrite_no_proxy_field(replacements: &[Self], value: &Value) -> Value {
        Self::edit_string(replacements, value, |replacement, list| {
            let entries = list
                .split(',')
                .map(str::trim)
                .filter(|entry| !entry.is_empty());
            let spans: Vec<Range<usize>> =
                entries.map(|entry| text::span_of(list, entry)).collect();
            text::splice(list, replacement.no_proxy_changes(list, &spans))
        })
    }

    fn edit_string(
        replacements: &[Self],
        value: &Value,
        edit: impl Fn(&Self, &str) -> String,
    ) -> Value {
        let Some(text) = value.as_str() else {
            return value.clone();
        };
        let mut text = text.to_owned();
        for replacement in replacements {
            text = edit(replacement, &text);
        }
        text.into()
    }

    /// Makes a `NO_PROXY` list that covers an old range cover the new one. `entry_spans` says where
    /// each entry is in `text`.
    pub(crate) fn no_proxy_changes(&self, text: &str, entry_spans: &[Range<usize>]) -> TextChanges {
        let new = self.new;
        let mut entries = Vec::new();
        for (index, span) in entry_spans.iter().enumerate() {
            if let Ok(range) = cidr::parse_with_host_bits(&text[span.clone()]) {
                entries.push(RangeEntry {
                    index,
                    range: range.trunc(),
                });
            }
        }
        let covers_new = entries.iter().any(|entry| entry.range.contains(&new));
        let mut obsolete = self.obsolete_entries(&entries, &self.old);
        if obsolete.is_empty() && !covers_new {
            obsolete = self.obsolete_entries(&entries, &self.possibly_old);
        }

        if obsolete.is_empty() {
            // An entry that covers more than the old range stays, and so does one for the other address
            // family. The new range goes after it.
            let covers_old = |entry: &&RangeEntry| {
                let mut known = self.ranges_to_leave().iter().chain(&self.added_beside);
                known.any(|old| entry.range.contains(old))
            };
            return match entries.iter().find(covers_old) {
                Some(wider) if !covers_new => {
                    let end = entry_spans[wider.index].end;
                    vec![(end..end, format!(",{new}"))]
                }
                _ => Vec::new(),
            };
        }

        // The first obsolete entry becomes the new range, unless that is listed already. The other
        // obsolete entries are removed.
        let lists_new = entries.iter().any(|entry| entry.range == new);
        let mut changes = TextChanges::new();
        for (rank, &index) in obsolete.iter().enumerate() {
            let is_removed = lists_new || rank > 0;
            // A removed entry takes the comma before it along. If no earlier entry stays, it takes
            // the comma after it instead.
            let are_all_earlier_entries_removed = lists_new && index == rank;
            let comma = if are_all_earlier_entries_removed {
                Comma::After
            } else {
                Comma::Before
            };
            let removal = env::with_comma(text, entry_spans, index, comma).filter(|_| is_removed);
            changes.push(match removal {
                Some(span) => (span, String::new()),
                // An entry whose comma cannot be removed safely, as when a quote is in between,
                // becomes the new range too. Listing that range twice does no harm.
                None => (entry_spans[index].clone(), new.to_string()),
            });
        }
        changes
    }

    /// The indexes of the entries that name one of these ranges, and that are no longer wanted. An
    /// entry is still wanted if it covers the new range, or is also a network outside the cluster.
    fn obsolete_entries(&self, entries: &[RangeEntry], ranges: &BTreeSet<IpNet>) -> Vec<usize> {
        let is_still_wanted =
            |range: IpNet| range.contains(&self.new) || self.overlaps_external_network(range);
        let obsolete = entries
            .iter()
            .filter(|entry| ranges.contains(&entry.range) && !is_still_wanted(entry.range));
        obsolete.map(|entry| entry.index).collect()
    }
}
