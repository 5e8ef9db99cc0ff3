//! Goes through a cluster's pods, and finds those that must move and the ranges that they are in.
//! Both strategies for moving the pods do this as part of their survey.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::affected_pods::AffectedPods;
use crate::cidr;
use crate::error::Result;
use crate::ranges::RangeMove;
use crate::snapshot::views::{POD, Pod};
use crate::snapshot::{Object, Snapshot};

/// The ranges in which an address may stay.
pub(super) struct Destination<'a> {
    /// One for each address family that moves.
    pub new: &'a [IpNet],
    /// The network's other IP pools, which the plan leaves alone.
    pub kept: &'a [IpNet],
}

impl<'a> Destination<'a> {
    /// For a network that has no other pools in which pods may stay.
    pub(super) fn only(new: &'a [IpNet]) -> Self {
        Self { new, kept: &[] }
    }

    /// Whether an address or subnet is of a family that moves, and is in no range where it may
    /// stay.
    fn must_leave(&self, range: IpNet) -> bool {
        let is_outside_new = |new: &IpNet| cidr::same_family(range, *new) && !new.contains(&range);
        self.new.iter().any(is_outside_new) && !self.kept.iter().any(|kept| kept.contains(&range))
    }

    /// For each `occupied` address or subnet that must move, finds the old range that it is in.
    /// That is the first `known` range that contains it or, if there is none, a guess.
    pub(super) fn ranges_to_leave(
        &self,
        occupied: impl IntoIterator<Item = IpNet>,
        known: &[IpNet],
    ) -> BTreeSet<IpNet> {
        let mut ranges = BTreeSet::new();
        for occupant in occupied
            .into_iter()
            .filter(|&occupant| self.must_leave(occupant))
        {
            ranges.insert(match known.iter().find(|range| range.contains(&occupant)) {
                Some(&range) => range,
                None => self.guess_old_range(occupant),
            });
        }
        ranges
    }

    /// Guesses an old range that no setting shows. It is the /24 (or /64) around the occupant,
    /// narrowed until it overlaps no kept pool.
    fn guess_old_range(&self, occupant: IpNet) -> IpNet {
        let widest = cidr::enclosing_pod_cidr(occupant);
        let mut guess = occupant;
        while let Some(wider) = guess.supernet()
            && wider.prefix_len() >= widest.prefix_len()
            && !self.kept.iter().any(|&kept| cidr::overlaps(kept, wider))
        {
            guess = wider;
        }
        guess
    }
}

pub(super) struct PodSurvey<'s> {
    /// The pods that must move.
    pub to_move: AffectedPods<'s>,
    /// How many pods have an address on the pod network.
    pub total_count: usize,
    /// Whether a pod serves the cluster's DNS.
    pub has_dns: bool,
    /// Pods outside the new range whose annotations show that they have a fixed address, or one
    /// from another network. Such a "foreign" address may or may not lie in an old range.
    with_foreign_address: Vec<&'s Object>,
}

impl<'s> PodSurvey<'s> {
    pub(super) fn empty(snapshot: &'s Snapshot) -> Result<Self> {
        Ok(Self {
            to_move: AffectedPods::none(snapshot)?,
            total_count: 0,
            has_dns: false,
            with_foreign_address: Vec::new(),
        })
    }

    /// Finds the pods that must move. The `nodes_losing_subnet` get another subnet, so all their
    /// pods must move, even those whose addresses are in the new range.
    pub(super) fn take(
        snapshot: &'s Snapshot,
        destination: &Destination<'_>,
        nodes_losing_subnet: &BTreeSet<String>,
    ) -> Result<Self> {
        let mut pods = Self::empty(snapshot)?;
        for object in snapshot.all(POD) {
            let pod: Pod = object.view()?;
            pods.has_dns |= pod.serves_dns();
            let addresses = pod.addresses();
            if addresses.is_empty() {
                continue;
            }
            pods.total_count += 1;
            let is_outside = addresses
                .iter()
                .any(|&address| destination.must_leave(address.into()));
            if is_outside && pod.has_foreign_address() {
                pods.with_foreign_address.push(object);
            } else if is_outside || nodes_losing_subnet.contains(&pod.spec.node_name) {
                pods.to_move.add(object, pod);
            }
        }
        Ok(pods)
    }

    pub(super) fn moving_addresses(&self) -> impl Iterator<Item = IpNet> {
        self.to_move.addresses.iter().copied().map(IpNet::from)
    }

    /// Adds to the moving pods those whose foreign address is in one of the old ranges. Any other
    /// foreign address may belong to another network, so its pod stays.
    pub(super) fn add_pods_with_foreign_address_in(&mut self, moves: &[RangeMove]) -> Result<()> {
        for &object in &self.with_foreign_address {
            let pod: Pod = object.view()?;
            let addresses = pod.addresses();
            if moves.iter().any(|ranges| ranges.must_move_any(&addresses)) {
                self.to_move.add(object, pod);
            }
        }
        Ok(())
    }
}
