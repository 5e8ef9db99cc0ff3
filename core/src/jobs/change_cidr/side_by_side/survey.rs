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
use crate::jobs::change_cidr::census::{Census, Destination};
use crate::jobs::change_cidr::{Job, address_space, progress_annotations, source_addresses};
use crate::kube_proxy::Masquerading;
use crate::ranges::{AddressSpace, RangeMove, RangeReplacement, RangeUse};

pub(super) struct Survey<'s> {
    pub job: Job<'s>,
    pub network: &'s dyn PoolNetwork,
    pub pools: Box<dyn PoolMove + 's>,
    /// The distribution's own settings of the pod range, such as kube-proxy's.
    pub settings: Box<dyn PodSettings + 's>,
    /// The new range, and every old one that the cluster shows.
    pub replacement: RangeReplacement,
    /// The new range, and the old ones that still have a pool, a pod or a tunnel address.
    pub ranges: RangeMove,
    /// The pools that the plan leaves alone.
    kept_ranges: Vec<IpNet>,
    pub space: AddressSpace,
    pub census: Census<'s>,
    pub masquerading: Masquerading,
}

impl<'s> Survey<'s> {
    pub(super) fn take(job: Job<'s>, network: &'s dyn PoolNetwork, new: IpNet) -> Result<Self> {
        let Job {
            snapshot,
            intent,
            setup,
        } = job;
        let mut claims = address_space::service_claims(job)?;
        let settings = setup.distro.pod_range().survey(snapshot, &[new])?;
        let mut replacement = RangeReplacement::new(new, RangeUse::Pods);
        replacement.add_old(intent.previous.iter().copied());
        settings.find_old_ranges(&mut replacement);
        let saved_ranges =
            progress_annotations::read(snapshot, &network.daemon_set(), FORMER_RANGES)?
                .unwrap_or_default();
        replacement.add_old(cidr::scan(&saved_ranges).map(|mention| mention.range.trunc()));

        let pools = network.survey(snapshot, &mut replacement, &intent.previous)?;
        let kept_ranges: Vec<IpNet> = pools.kept_pools().iter().map(|claim| claim.range).collect();
        claims.extend(pools.kept_pools());
        replacement.forget_overlapping(&Vec::from_iter(claims.iter().map(|claim| claim.range)));
        replacement.old.extend(pools.old_ranges());
        replacement
            .stale
            .retain(|range| !replacement.old.contains(range));

        let destination = Destination {
            new: &[new],
            kept: &kept_ranges,
        };
        let mut census = Census::take(snapshot, &destination, &BTreeSet::new())?;
        let mut known_ranges = pools.old_ranges();
        known_ranges.extend(replacement.old.iter().chain(&replacement.stale));
        let occupied = pools
            .allocated_ranges()?
            .into_iter()
            .chain(census.moving_addresses());
        let mut in_use = destination.ranges_to_leave(occupied, &known_ranges);
        in_use.extend(pools.old_ranges());
        let ranges = RangeMove {
            old: in_use.iter().copied().collect(),
            new,
        };
        census.add_foreign_pods_in(std::slice::from_ref(&ranges))?;
        census.pods.downtime.assume_rolling_restarts(job.snapshot)?;

        let masquerading = if in_use.is_empty() {
            Masquerading::Unchanged
        } else {
            source_addresses::assess(job, network)?
        };
        let all_old = replacement.old.union(&in_use).copied().collect();
        let space = address_space::around(job, new, all_old, claims)?;
        replacement.outside = space.outside_networks();
        Ok(Self {
            job,
            network,
            pools,
            settings,
            replacement,
            ranges,
            kept_ranges,
            space,
            census,
            masquerading,
        })
    }

    /// Whether an old range still has a pool, a pod or a tunnel address. If not, the plan at most
    /// corrects settings that still name an old range.
    pub(super) fn is_underway(&self) -> bool {
        !self.ranges.old.is_empty()
    }

    /// Whether the plan needs an eviction step. It does even with no pod to move, if an old pool is
    /// still enabled: a pod that is created after the snapshot can get an address from that pool.
    pub(super) fn evicts_pods(&self) -> bool {
        !self.census.pods.replaced.is_empty() || self.pools.has_enabled_old_pool()
    }

    /// The distribution's settings, if they change in this part of the plan. Where Nodes have
    /// podCIDRs, the settings change later, together with the podCIDRs.
    pub(super) fn settings_to_change(&self) -> Option<&dyn PodSettings> {
        if self.job.setup.distro.pod_range().assigns_pod_cidrs() {
            None
        } else {
            Some(self.settings.as_ref())
        }
    }

    pub(super) fn pod_move(&self) -> PodMove<'_> {
        PodMove {
            replacements: std::slice::from_ref(&self.replacement),
            is_underway: self.is_underway(),
            kept_ranges: self.kept_ranges.clone(),
            recreates_nodes: false,
            kube_proxy_restarts_later: false,
            changed_interfaces: self.pools.changed_interfaces(&self.ranges),
            has_builtin_network: self.job.setup.has_builtin_network,
        }
    }

    pub(super) fn pool_request(&self) -> PoolRequest<'_> {
        PoolRequest {
            ranges: &self.ranges,
            evicted_pods: &self.census.pods.replaced,
            moving_pod_count: self.census.pods.count(),
            pod_count: self.census.pod_count,
        }
    }
}
