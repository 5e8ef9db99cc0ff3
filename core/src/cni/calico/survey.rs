//! Reads Calico's state for a move of the pods: which pools are new, old or unrelated, and which
//! tunnel addresses the nodes have.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::kinds::ALLOCATION_RECORDS;
use super::pool::Pool;
use super::{checks, daemon_set, default_pool_field, steps};
use crate::cidr;
use crate::cni::{PoolMove, PoolRequest, PoolSwitch};
use crate::error::Result;
use crate::finding::Finding;
use crate::manifest::FieldPath;
use crate::plan::{Draft, RollbackStep, Summary};
use crate::ranges::{AddressSpace, RangeMove, RangeReplacement, RangeUse, UsedRange};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, WithMetadata};
use crate::text::listed;

/// Each Node annotation that holds a tunnel address from a pool, with the tunnel's interface.
pub(super) const TUNNELS: [(&str, &str); 5] = [
    ("projectcalico.org/IPv4VXLANTunnelAddr", "vxlan.calico"),
    ("projectcalico.org/IPv4IPIPTunnelAddr", "tunl0"),
    (
        "projectcalico.org/IPv4WireguardInterfaceAddr",
        "wireguard.cali",
    ),
    ("projectcalico.org/IPv6VXLANTunnelAddr", "vxlan-v6.calico"),
    ("projectcalico.org/IPv6WireguardInterfaceAddr", "wg-v6.cali"),
];

fn tunnels_of_family(family: IpNet) -> impl Iterator<Item = (&'static str, &'static str)> {
    TUNNELS
        .into_iter()
        .filter(move |(annotation, _)| annotation.contains("IPv4") == family.addr().is_ipv4())
}

pub(super) fn tunnel_annotations(family: IpNet) -> Vec<String> {
    tunnels_of_family(family)
        .map(|(annotation, _)| annotation.into())
        .collect()
}

/// A node's tunnels of one address family.
pub(super) struct NodeTunnels<'s> {
    pub node: &'s str,
    interfaces: Vec<&'static str>,
    pub addresses: Vec<IpAddr>,
}

impl NodeTunnels<'_> {
    /// Whether a tunnel address of this node may be in an old range. A Node that shows no tunnel
    /// address may have one all the same.
    pub(super) fn may_move(&self, ranges: &RangeMove) -> bool {
        ranges.must_move_any(&self.addresses)
            || (self.addresses.is_empty() && !ranges.old.is_empty())
    }
}

pub(super) struct Survey<'s> {
    pub snapshot: &'s Snapshot,
    pub new: IpNet,
    /// The range in calico-node's DaemonSet, as it is written.
    pub default_range: Option<String>,
    /// The pool of the new range, if someone has created it.
    pub new_pool: Option<Pool<'s>>,
    /// The pools to retire. Those that give out addresses come first.
    pub old_pools: Vec<Pool<'s>>,
    /// The pools of the same family that the plan leaves alone.
    pub other_pools: Vec<Pool<'s>>,
    pub nodes: Vec<NodeTunnels<'s>>,
}

impl<'s> Survey<'s> {
    pub(super) fn take(
        snapshot: &'s Snapshot,
        replacement: &mut RangeReplacement,
        previous: &[IpNet],
    ) -> Result<Self> {
        let new = replacement.new;
        let mut default_range = None;
        if let Some(object) = snapshot.get(&daemon_set())
            && let Some(written) = default_pool_field(new)
                .get(&object.read()?)
                .and_then(Value::as_str)
            && !written.is_empty()
        {
            let range = cidr::parse_with_host_bits(written)
                .map_err(|error| object.unreadable_error(&error.to_string()))?;
            replacement.add_old([range.trunc()]);
            default_range = Some(written.to_owned());
        }

        let mut pools = Pool::all(snapshot)?;
        pools.retain(|pool| cidr::same_family(pool.range, new));
        let new_position = pools
            .iter()
            .position(|pool| pool.range == new && !pool.is_for_load_balancers());
        let new_pool = new_position.map(|position| pools.remove(position));
        let has_single_pool = new_pool.is_none()
            && pools
                .iter()
                .filter(|pool| !pool.is_for_load_balancers())
                .count()
                == 1;
        let is_old = |pool: &Pool<'_>| {
            let is_replaced_by_new_pool = new_pool
                .as_ref()
                .is_some_and(|new_pool| new_pool.replaces(pool));
            let is_previous = previous
                .iter()
                .any(|&range| cidr::overlaps(range, pool.range));
            let is_marked_as_old = has_single_pool
                || pool.is_default()
                || is_replaced_by_new_pool
                || is_previous
                || is_shown_as_old(pool, replacement);
            is_marked_as_old && !pool.is_for_load_balancers()
        };
        let (mut old_pools, other_pools): (Vec<_>, Vec<_>) = pools.into_iter().partition(is_old);
        // Pools that give out addresses come first, then other enabled pools, then disabled ones.
        old_pools.sort_by_key(|pool| (!pool.gives_out_addresses(), !pool.is_enabled()));

        Ok(Self {
            snapshot,
            new,
            default_range,
            new_pool,
            old_pools,
            other_pools,
            nodes: read_tunnels(snapshot, new)?,
        })
    }

    /// The pool whose settings the pods will have after the move. That is the new pool if it
    /// exists, or else the old pool from which the plan copies it.
    pub(super) fn model_pool(&self) -> Option<&Pool<'s>> {
        self.new_pool.as_ref().or(self.old_pools.first())
    }

    pub(super) fn old_pool_names(&self) -> Vec<&str> {
        self.old_pools.iter().map(Pool::name).collect()
    }

    /// The range in calico-node's DaemonSet, if it is not the new one.
    pub(super) fn outdated_default_range(&self) -> Option<&str> {
        self.default_range
            .as_deref()
            .filter(|written| *written != self.new.to_string())
    }
}

/// Whether a pool matches an old range that was found in a setting or a firewall rule. A pool that
/// gives out no addresses must match exactly. If it only overlaps, it may exist just to turn NAT
/// off for a network outside the cluster.
fn is_shown_as_old(pool: &Pool<'_>, replacement: &RangeReplacement) -> bool {
    if pool.gives_out_addresses() {
        return replacement
            .old
            .iter()
            .any(|&range| cidr::overlaps(range, pool.range));
    }
    replacement.old.contains(&pool.range) || replacement.possibly_old.contains(&pool.range)
}

fn read_tunnels(snapshot: &Snapshot, family: IpNet) -> Result<Vec<NodeTunnels<'_>>> {
    let mut nodes = Vec::new();
    for object in snapshot.all(NODE) {
        let annotations = object.view::<WithMetadata>()?.metadata.annotations;
        let mut tunnels = NodeTunnels {
            node: &object.id.name,
            interfaces: Vec::new(),
            addresses: Vec::new(),
        };
        for (annotation, interface) in tunnels_of_family(family) {
            if let Some(address) = annotations.get(annotation) {
                tunnels.interfaces.push(interface);
                tunnels.addresses.extend(address.parse::<IpAddr>());
            }
        }
        nodes.push(tunnels);
    }
    Ok(nodes)
}

impl PoolMove for Survey<'_> {
    fn has_any_pool(&self) -> bool {
        self.model_pool().is_some() || !self.other_pools.is_empty()
    }

    fn has_new_pool(&self) -> bool {
        self.new_pool.is_some()
    }

    fn old_ranges(&self) -> Vec<IpNet> {
        self.old_pools.iter().map(|pool| pool.range).collect()
    }

    fn kept_pools(&self) -> Vec<UsedRange> {
        let claim = |pool: &Pool<'_>| {
            UsedRange::new(
                pool.range,
                RangeUse::OtherPool,
                format!("the range of {}", pool.object.id),
            )
            .at(pool.place())
        };
        self.other_pools.iter().map(claim).collect()
    }

    fn allocated_ranges(&self) -> Result<Vec<IpNet>> {
        let tunnel_addresses = self.nodes.iter().flat_map(|node| &node.addresses);
        let mut ranges: Vec<IpNet> = tunnel_addresses.map(|&address| address.into()).collect();
        for record in ALLOCATION_RECORDS {
            let field = FieldPath::of(record.block_field);
            for object in self.snapshot.all(record.kind) {
                ranges.extend(
                    field
                        .get(&object.read()?)
                        .and_then(|block| block.as_str()?.parse::<IpNet>().ok()),
                );
            }
        }
        Ok(ranges)
    }

    fn has_enabled_old_pool(&self) -> bool {
        self.old_pools.iter().any(Pool::is_enabled)
    }

    fn check(
        &self,
        request: &PoolRequest<'_>,
        space: &AddressSpace,
        is_range_usable: bool,
    ) -> Result<Vec<Finding>> {
        checks::check(self, request, space, is_range_usable)
    }

    fn changed_interfaces(&self, ranges: &RangeMove) -> BTreeMap<String, Vec<&'static str>> {
        let mut pool_interfaces = Vec::new();
        if let Some(pool) = self.model_pool() {
            if pool.uses_vxlan() {
                pool_interfaces.push(if self.new.addr().is_ipv4() {
                    "vxlan.calico"
                } else {
                    "vxlan-v6.calico"
                });
            }
            if pool.uses_ipip() {
                pool_interfaces.push("tunl0");
            }
        }
        let moving = self.nodes.iter().filter(|tunnels| tunnels.may_move(ranges));
        moving
            .map(|tunnels| {
                (
                    tunnels.node.to_owned(),
                    [&tunnels.interfaces[..], &pool_interfaces].concat(),
                )
            })
            .collect()
    }

    fn remember_old_pools(&self, draft: &mut Draft) -> Result<Option<RollbackStep>> {
        steps::remember_old_pools(self, draft)
    }

    fn switch(&self, ranges: &RangeMove, draft: &mut Draft) -> Result<PoolSwitch> {
        steps::switch(self, ranges, draft)
    }

    fn retire(&self, ranges: &RangeMove, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        steps::retire(self, ranges, draft)
    }

    fn describe(&self, request: &PoolRequest<'_>, summary: &mut Summary) {
        let new = steps::new_pool_target(self).object.name;
        if self.old_pools.is_empty() {
            if self
                .new_pool
                .as_ref()
                .is_some_and(|pool| !pool.is_enabled())
            {
                summary
                    .changes
                    .push(format!("The IPPool {new} is enabled."));
            }
            if !request.ranges.old.is_empty() {
                summary.changes.push(format!(
                    "Calico's IPAM blocks in {} are released.",
                    request.ranges.old_ranges_in_words()
                ));
            }
        } else {
            let old = listed(self.old_pool_names());
            summary.changes.push(format!(
                "The IPPool {new} replaces {old}. No CRD or policy is touched."
            ));
        }
        if self.outdated_default_range().is_some() {
            summary
                .changes
                .push("The range changes in the DaemonSet calico-node.".into());
            summary
                .restarts
                .push("calico-node restarts on every node.".into());
        }
        if !request.evicted_pods.is_empty() && self.nodes.len() > 1 {
            summary.disruption.push(
                "Traffic between nodes can pause briefly, when all tunnel addresses move at once."
                    .into(),
            );
        }
    }
}
