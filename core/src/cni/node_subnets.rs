//! The steps of a move of the pods on a network that gives each node one subnet, such as Flannel.
//! The job in `jobs/change_cidr` decides their order.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::Value;

use crate::error::Result;
use crate::finding::Finding;
use crate::plan::{Draft, RollbackStep, Step};
use crate::ranges::{AddressSpace, RangeReplacement};
use crate::snapshot::ObjectRef;

/// The network's settings and each node's subnet, as one snapshot shows them.
pub(crate) trait NodeSubnets {
    /// Whether the network has a range in the address family of `new`. `distro_has_range_in_family` says
    /// whether the distribution's settings have a range in that family.
    fn has_range_in_family_of(&self, new: IpNet, distro_has_range_in_family: bool) -> bool;

    /// The ranges other than the new one that the network is running with, or is configured to.
    fn old_ranges(&self, new: IpNet) -> Vec<IpNet>;

    /// The range in its settings that the new one replaces. A rollback returns to it.
    fn configured_range_to_replace(&self, new: IpNet) -> Option<IpNet>;

    /// Checks that it can give every node a subnet of the new range.
    fn check(&self, new: IpNet, space: &AddressSpace) -> Result<Option<Finding>>;

    /// The nodes that would get another subnet when their agent restarts, even if the present one
    /// is inside the new range. For example, flanneld gives up a subnet of the wrong prefix length.
    fn nodes_losing_subnet(
        &self,
        new: IpNet,
        is_old_range_in_use: bool,
    ) -> Result<BTreeSet<String>>;

    /// Whether a node's interfaces have an address outside the new ranges.
    fn has_old_addresses(&self, node: &str, new: &[IpNet]) -> Result<bool>;

    /// The addresses of a node's bridge. There are none if it has no bridge.
    fn bridge_addresses(&self, node: &str) -> Result<Vec<IpNet>>;

    /// Whether a node's agent is known to be running with this range.
    fn is_running_with(&self, node: &str, range: IpNet) -> bool;

    /// The interface that gets another address when a node changes its subnet.
    fn bridge(&self) -> &'static str;

    /// Puts the new ranges in the network's settings, unless the distribution has already done so.
    fn write_settings(
        &self,
        replacements: &[RangeReplacement],
        draft: &mut Draft,
    ) -> Result<NetworkSettings>;

    /// The step with which a node's pods keep their source addresses in calls between two ranges. It
    /// is `None` if the network cannot be kept from masquerading those calls.
    fn exempt_from_masquerading(&self, node: &str, old: IpNet, new: IpNet) -> Option<Step>;

    /// The step that deletes a drained node's bridge and its IP leases.
    fn clear_node(&self, node: &str) -> Step;

    /// Whether a node still has rules or routes for an old range.
    fn has_leftovers(&self, node: &str, old: IpNet, replacement: &RangeReplacement)
    -> Result<bool>;

    /// The step that deletes a node's rules and routes for `old`, and keeps those for `new`.
    fn remove_leftovers(
        &self,
        node: &str,
        old: IpNet,
        new: IpNet,
        replacement: &RangeReplacement,
    ) -> Step;

    /// The step with which a rollback deletes the interface that carries a node's IPv6 traffic.
    fn remove_ipv6_tunnel(&self, node: &str) -> Step;

    /// Like [`outage`](Self::outage), for a plan that adds IPv6.
    fn outage_while_adding_ipv6(&self) -> Finding;

    /// The risk that describes how the pods' traffic is disrupted while the agents restart.
    fn outage(&self) -> Finding;
}

/// What [`NodeSubnets::write_settings`] has done.
pub(crate) struct NetworkSettings {
    /// The ids of the steps that edit the settings, whether the network or the distribution added
    /// them.
    pub step_ids: Vec<String>,
    pub undo: Option<RollbackStep>,
    /// The same edit in the terms of the network's Helm chart, if it has one.
    pub chart_values: Option<ChartValues>,
}

/// The top-level values from which a network's Helm chart renders its ranges.
pub(crate) struct ChartValues {
    pub chart: &'static str,
    /// The rendered object that holds the ranges.
    pub object: ObjectRef,
    /// What the chart uses if a release does not set a value.
    pub defaults: Value,
    pub before: Value,
    pub after: Value,
}
