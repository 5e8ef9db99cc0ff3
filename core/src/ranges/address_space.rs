//! Checks whether the new range of a move is free, and suggests another range if it is not.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::cidr;
use crate::finding::{Code, Finding, Place};
use crate::text::shortened_list;

/// MicroK8s's default service range. It is never suggested, because each refresh of the snap resets
/// a pod range that has this value.
pub(crate) const NEVER_SUGGESTED: &str = "10.152.183.0/24";

/// What a range is used for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum RangeUse {
    Free,
    Pods,
    Services,
    /// A network that a node is on.
    Nodes,
    /// A network to which a node has a route.
    Routed,
    /// A network that the intent says to avoid.
    Avoided,
    /// An IP pool that the plan leaves alone.
    OtherPool,
}

/// What a range is used for before and after the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RangeUsage {
    pub range: IpNet,
    pub before: RangeUse,
    pub after: RangeUse,
}

/// A range that is in use for something, such as the Services or a node's network. A new range must
/// not overlap it.
#[derive(Clone)]
pub(crate) struct UsedRange {
    pub range: IpNet,
    pub used_for: RangeUse,
    /// What the range is, such as "the service range".
    pub description: String,
    places: Vec<Place>,
}

impl UsedRange {
    pub(crate) fn new(range: IpNet, used_for: RangeUse, description: impl Into<String>) -> Self {
        Self {
            range,
            used_for,
            description: description.into(),
            places: Vec::new(),
        }
    }

    pub(crate) fn at(mut self, place: Place) -> Self {
        self.places.push(place);
        self
    }
}

/// The ranges of one address family that are already in use, against which a new range is checked.
pub(crate) struct AddressSpace {
    new: IpNet,
    /// The ranges that the move leaves. They are never suggested as free.
    old: BTreeSet<IpNet>,
    /// Every range that is in use for something other than what moves.
    claims: BTreeMap<IpNet, UsedRange>,
}

impl AddressSpace {
    pub(crate) fn new(new: IpNet, old: BTreeSet<IpNet>, claims: Vec<UsedRange>) -> Self {
        let mut by_range = BTreeMap::new();
        for mut claim in claims {
            if cidr::same_family(claim.range, new) {
                let places = std::mem::take(&mut claim.places);
                by_range
                    .entry(claim.range.trunc())
                    .or_insert(claim)
                    .places
                    .extend(places);
            }
        }
        Self {
            new,
            old,
            claims: by_range,
        }
    }

    /// The networks outside the cluster.
    pub(crate) fn external_networks(&self) -> Vec<IpNet> {
        let is_outside = |claim: &UsedRange| {
            matches!(
                claim.used_for,
                RangeUse::Nodes | RangeUse::Routed | RangeUse::Avoided
            )
        };
        let outside = self.claims.iter().filter(|(_, claim)| is_outside(claim));
        outside.map(|(range, _)| *range).collect()
    }

    /// The rows of the summary's before-and-after picture of the ranges. `used_for` says whether
    /// pods or Services move, and `old_ranges` are the ranges that they leave. `is_new_in_use` says
    /// whether they were already using the new range before the plan.
    pub(crate) fn usage(
        &self,
        old_ranges: &[IpNet],
        used_for: RangeUse,
        is_new_in_use: bool,
    ) -> Vec<RangeUsage> {
        let mut rows = Vec::new();
        for (&range, claim) in &self.claims {
            let is_unrelated_address =
                range.prefix_len() == range.max_prefix_len() && !self.new.contains(&range);
            if !is_unrelated_address && !cidr::is_reserved(range) && !old_ranges.contains(&range) {
                rows.push(RangeUsage {
                    range,
                    before: claim.used_for,
                    after: claim.used_for,
                });
            }
        }
        for &range in old_ranges {
            // A move often happens because something else uses the old range, and will keep it.
            let other_user = self
                .claims
                .values()
                .find(|claim| cidr::overlaps(claim.range, range));
            let after = match other_user {
                Some(claim) => claim.used_for,
                None if self.new.contains(&range) => used_for,
                None => RangeUse::Free,
            };
            rows.push(RangeUsage {
                range,
                before: used_for,
                after,
            });
        }
        let before = if is_new_in_use {
            used_for
        } else {
            RangeUse::Free
        };
        rows.push(RangeUsage {
            range: self.new,
            before,
            after: used_for,
        });
        rows.sort();
        rows
    }

    /// Checks that the new range is not reserved, overlaps nothing, and is private.
    pub(crate) fn check(&self) -> Vec<Finding> {
        let new = self.new;
        if let Some((range, what)) = cidr::RESERVED
            .iter()
            .find(|(range, _)| cidr::overlaps(*range, new))
        {
            let message = format!("{new} overlaps {range}, the {what}.");
            return vec![Finding::new(
                Code::RangeReserved,
                message,
                self.suggest_like(new),
            )];
        }
        let mut names = Vec::new();
        let mut places = Vec::new();
        for (&range, claim) in &self.claims {
            if cidr::overlaps(range, new) {
                names.push(format!("{range} ({})", claim.description));
                places.extend(claim.places.iter().cloned());
            }
        }
        let mut findings = Vec::new();
        if !names.is_empty() {
            let message = format!("{new} overlaps {}.", shortened_list(names));
            findings
                .push(Finding::new(Code::RangeOverlap, message, self.suggest_like(new)).at(places));
        }
        if !cidr::is_private(new) {
            let message = format!(
                "{new} is not a private range, so pods could no longer reach the internet hosts \
                 that are in it."
            );
            findings.push(Finding::new(
                Code::PublicRange,
                message,
                self.suggest_like(new),
            ));
        }
        findings
    }

    /// A remedy that names a free range of the same size as `model`.
    pub(crate) fn suggest_like(&self, model: IpNet) -> String {
        match self.free_range_like(model) {
            Some(free) => {
                format!("Choose another range: {free} is free, as far as this snapshot shows.")
            }
            None => format!(
                "Choose a smaller range: no private /{} is free.",
                model.prefix_len()
            ),
        }
    }

    /// A remedy that names a free range with room for four times `count` blocks of this prefix
    /// length.
    pub(crate) fn suggest_room_for(&self, count: usize, block_length: u8) -> String {
        let extra_bits = (4 * count).next_power_of_two().ilog2() as u8;
        self.suggest_length(block_length.saturating_sub(extra_bits))
    }

    /// A remedy that names a free range of this prefix length.
    pub(crate) fn suggest_length(&self, prefix_length: u8) -> String {
        let model = IpNet::new(self.new.network(), prefix_length).unwrap_or(self.new);
        self.suggest_like(model.trunc())
    }

    /// A range of the same size as `model` that overlaps no claimed range and no old range.
    pub(crate) fn free_range_like(&self, model: IpNet) -> Option<IpNet> {
        let mut taken: BTreeSet<IpNet> = self.claims.keys().chain(&self.old).copied().collect();
        taken.extend(NEVER_SUGGESTED.parse::<IpNet>());
        // Avoid the requested range, unless a wider one is wanted: that may contain the requested
        // range, which was only too small.
        if model.prefix_len() >= self.new.prefix_len() {
            taken.insert(self.new);
        }
        cidr::next_free(model, &Vec::from_iter(taken))
    }
}
