//! Works out how far a cluster has got in a move between IP pools, before any step is written.
//!
//! Nothing records "the" pod range. After a move by hand, the settings, the pools and the pods may
//! each show a different range. So each is read separately.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::FORMER_RANGES;
use crate::cidr;
use crate::cni::{PoolMove, PoolNetwork, PoolRequest};
use crate::distro::{PodMove, PodSettings};
use crate::error::Result;
use crate::jobs::change_cidr::pod_survey::{Destination, PodSurvey};
use crate::jobs::change_cidr::{MoveInputs, address_space, progress_annotations, source_addresses};
use crate::kube_proxy::Masquerading;
use crate::ranges::{AddressSpace, RangeMove, RangeReplacement, RangeUse};

pub(super) struct Survey<'s> {
    pub move_inputs: MoveInputs<'s>,
    pub network: &'s dyn PoolNetwork,
    pub pools: Box<dyn PoolMove + 's>,
    /// The distribution's own settings of the pod range, such as kube-proxy's.
    pub settings: Box<dyn PodSettings + 's>,
    /// The new range, and every old one that the cluster shows.
    pub replacement: RangeReplacement,
    /// The new range, and the old ones that still have a pool, a pod or a tunnel address.
    pub ranges: RangeMove,
    /// The pools that the plan leaves alone.
    pub ranges_left_alone: Vec<IpNet>,
    pub space: AddressSpace,
    pub pods: PodSurvey<'s>,
    pub masquerading: Masquerading,
}

impl<'s> Survey<'s> {
    pub(super) fn take(
        move_inputs: MoveInputs<'s>,
        network: &'s dyn PoolNetwork,
        new: IpNet,
    ) -> Result<Self> {
        let MoveInputs {
            snapshot,
            intent,
            setup,
            ..
        } = move_inputs;
        let mut claims = address_space::service_ranges(move_inputs)?;
        let settings = setup.distro.pod_range().survey(snapshot, &[new])?;
        let mut replacement = RangeReplacement::new(new, RangeUse::Pods);
        replacement.add_old(intent.previous.iter().copied());
        settings.find_old_ranges(&mut replacement);
        let saved_ranges =
            progress_annotations::read(snapshot, &network.daemon_set(), FORMER_RANGES)?
                .unwrap_or_default();
        replacement.add_old(cidr::scan(&saved_ranges).map(|mention| mention.range.trunc()));

        let pools = network.survey(snapshot, &mut replacement, &intent.previous)?;
        let ranges_left_alone: Vec<IpNet> =
            pools.kept_pools().iter().map(|claim| claim.range).collect();
        claims.extend(pools.kept_pools());
        replacement.forget_overlapping(&Vec::from_iter(claims.iter().map(|claim| claim.range)));
        replacement.old.extend(pools.old_ranges());
        replacement
            .possibly_old
            .retain(|range| !replacement.old.contains(range));

        let destination = Destination {
            new: &[new],
            kept: &ranges_left_alone,
        };
        let mut pods = PodSurvey::take(snapshot, &destination, &BTreeSet::new())?;
        let mut known_ranges = pools.old_ranges();
        known_ranges.extend(replacement.old.iter().chain(&replacement.possibly_old));
        let occupied = pools
            .allocated_ranges()?
            .into_iter()
            .chain(pods.moving_addresses());
        let mut in_use = destination.ranges_to_leave(occupied, &known_ranges);
        in_use.extend(pools.old_ranges());
        let ranges = RangeMove {
            old: in_use.iter().copied().collect(),
            new,
        };
        pods.add_pods_with_foreign_address_in(std::slice::from_ref(&ranges))?;
        pods.to_move
            .downtime
            .forecast_rolling_restarts(move_inputs.snapshot)?;

        let masquerading = if in_use.is_empty() {
            Masquerading::Unchanged
        } else {
            source_addresses::assess(move_inputs, network)?
        };
        let all_old = replacement.old.union(&in_use).copied().collect();
        let space = address_space::around(move_inputs, new, all_old, claims)?;
        replacement.external_networks = space.external_networks();
        Ok(Self {
            move_inputs,
            network,
            pools,
            settings,
            replacement,
            ranges,
            ranges_left_alone,
            space,
            pods,
            masquerading,
        })
    }

    /// Whether an old range still has a pool, a pod or a tunnel address. If not, the plan at most
    /// corrects settings that still name an old range.
    pub(super) fn is_old_range_in_use(&self) -> bool {
        !self.ranges.old.is_empty()
    }

    /// Whether the plan needs an eviction step. It does even with no pod to move, if an old pool is
    /// still enabled: a pod that is created after the snapshot can get an address from that pool.
    pub(super) fn evicts_pods(&self) -> bool {
        !self.pods.to_move.replaced.is_empty() || self.pools.has_enabled_old_pool()
    }

    /// The distribution's settings, if they change in this part of the plan. Where Nodes have
    /// podCIDRs, the settings change later, together with the podCIDRs.
    pub(super) fn settings_to_change(&self) -> Option<&dyn PodSettings> {
        if self
            .move_inputs
            .setup
            .distro
            .pod_range()
            .assigns_pod_cidrs()
        {
            None
        } else {
            Some(self.settings.as_ref())
        }
    }

    pub(super) fn pod_move(&self) -> PodMove {
        PodMove {
            replacements: vec![self.replacement.clone()],
            is_old_range_in_use: self.is_old_range_in_use(),
            ranges_left_alone: self.ranges_left_alone.clone(),
            required_pod_cidr_ranges: Vec::new(),
            changes_pod_cidrs: false,
            pod_cidr_lengths: Default::default(),
            only_resizes: false,
            nodes_at_once: 1,
            nodes_restarted_in_turn: BTreeSet::new(),
            kube_proxy_restarts_elsewhere: false,
            changed_interfaces: self.pools.changed_interfaces(&self.ranges),
            has_builtin_network: self.move_inputs.setup.has_builtin_network,
        }
    }

    pub(super) fn pool_request(&self) -> PoolRequest<'_> {
        PoolRequest {
            ranges: &self.ranges,
            evicted_pods: &self.pods.to_move.replaced,
            moving_pod_count: self.pods.to_move.count(),
            pod_count: self.pods.total_count,
        }
    }
}
