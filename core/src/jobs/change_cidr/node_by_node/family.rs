//! The ranges of one address family, IPv4 or IPv6, in a move that goes node by node.

use std::collections::BTreeSet;

use ipnet::IpNet;

use crate::jobs::change_cidr::pod_survey::Destination;
use crate::ranges::{AddressSpace, RangeMove, RangeReplacement};

pub(super) struct Family {
    /// The new range, and the old ranges that the settings show.
    pub replacement: RangeReplacement,
    /// The other ranges in use, which the new range must not overlap.
    pub address_space: AddressSpace,
    /// The old range in the network's own settings, such as Flannel's ConfigMap. It is `None` if
    /// those settings already have the new range. If the range is added, it is the IPv4 range.
    pub configured_old_range: Option<IpNet>,
    /// The prefix length that the intent gives the podCIDRs.
    pub chosen_length: Option<u8>,
    /// The ranges that pods must leave, and that some setting names.
    pub known_old_ranges: BTreeSet<IpNet>,
    /// The ranges that pods must leave, and that no setting names. Each is guessed from a pod's IP.
    pub guessed_old_ranges: BTreeSet<IpNet>,
}

impl Family {
    pub(super) fn new_range(&self) -> IpNet {
        self.replacement.new
    }

    /// The range and the length of its podCIDRs, if the intent chooses that.
    pub(super) fn resized_range(&self) -> Option<(IpNet, u8)> {
        Some((self.new_range(), self.chosen_length?))
    }

    /// The old ranges whose pods live beside those of the new range during the move.
    pub(super) fn ranges_beside_new(&self) -> Vec<IpNet> {
        let mut ranges = Vec::from_iter(self.old_subnet_ranges());
        ranges.retain(|old| !self.new_range().contains(old));
        ranges
    }

    /// The old ranges from which the network may have given a node its subnet.
    pub(super) fn old_subnet_ranges(&self) -> BTreeSet<IpNet> {
        let mut ranges = self.replacement.old.clone();
        ranges.extend(
            self.configured_old_range
                .filter(|_| !self.replacement.is_added()),
        );
        ranges
    }

    /// Fills in the known and the guessed old ranges from the IPs of the pods that must move.
    /// Returns whether any of those IPs is in this family.
    pub(super) fn find_old_ranges(&mut self, pod_ips: impl Iterator<Item = IpNet>) -> bool {
        // A range that is only "possibly old" may be an unused default. It counts if a pod is in it.
        let mut named_ranges = Vec::from_iter(self.replacement.old.iter().copied());
        named_ranges.extend(&self.replacement.possibly_old);
        let occupied_ranges =
            Destination::only(&[self.new_range()]).ranges_to_leave(pod_ips, &named_ranges);

        self.known_old_ranges = self.old_subnet_ranges();
        for &range in &occupied_ranges {
            if named_ranges.contains(&range) {
                self.known_old_ranges.insert(range);
            } else {
                self.guessed_old_ranges.insert(range);
            }
        }
        !occupied_ranges.is_empty()
    }

    /// The move of all the cluster's pods.
    pub(super) fn cluster_move(&self) -> RangeMove {
        self.move_with(&self.guessed_old_ranges)
    }

    /// The move of one node's pods, which have these IPs.
    ///
    /// It leaves out the ranges that were guessed for other nodes. There can be one for each node,
    /// so listing them all in each node's steps would make the plan grow quadratically.
    pub(super) fn node_move(&self, pod_ips: &[IpNet]) -> RangeMove {
        let known = Vec::from_iter(self.known_old_ranges.iter().copied());
        let mut guessed =
            Destination::only(&[self.new_range()]).ranges_to_leave(pod_ips.iter().copied(), &known);
        guessed.retain(|range| self.guessed_old_ranges.contains(range));
        self.move_with(&guessed)
    }

    fn move_with(&self, guessed_old_ranges: &BTreeSet<IpNet>) -> RangeMove {
        let old = self.known_old_ranges.union(guessed_old_ranges);
        RangeMove {
            old: old.copied().collect(),
            new: self.new_range(),
        }
    }

    /// The move that a rollback makes. There is none if the network's settings have lost the old
    /// range.
    pub(super) fn reverse_move(&self) -> Option<RangeMove> {
        let keeps_range = self.known_old_ranges.is_empty() && self.guessed_old_ranges.is_empty();
        if self.chosen_length.is_some() && keeps_range && !self.replacement.is_added() {
            return Some(self.cluster_move());
        }
        Some(RangeMove {
            old: vec![self.new_range()],
            new: self.configured_old_range?,
        })
    }
}
