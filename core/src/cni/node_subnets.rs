//! The steps of a move of the pods on a network whose nodes move one at a time, such as Flannel.
//! The job in `jobs/change_cidr` decides their order.

use std::collections::BTreeSet;

use ipnet::IpNet;

use crate::error::Result;
use crate::finding::Finding;
use crate::plan::{Draft, RollbackStep, Step};
use crate::ranges::{AddressSpace, RangeMove, RangeReplacement};

/// The network's settings and each node's subnet, as one snapshot shows them.
///
/// The job calls `write_settings`, then `change_subnet` for each node, and then `retire_old_ranges`.
pub(crate) trait NodeSubnets {
    /// Whether the network has a range in the address family of `new`. `distro_has_range_in_family` says
    /// whether the distribution's settings have a range in that family.
    fn has_range_in_family_of(&self, new: IpNet, distro_has_range_in_family: bool) -> bool;

    /// The ranges other than the new one that the network is running with, or is configured to.
    fn old_ranges(&self, new: IpNet) -> Vec<IpNet>;

    /// The range in its settings that the new one replaces. A rollback returns to it.
    fn configured_range_to_replace(&self, new: IpNet) -> Option<IpNet>;

    /// Checks that it can give every node a subnet of the new range.
    fn check(&self, new: IpNet, space: &AddressSpace) -> Result<Vec<Finding>>;

    /// Whether a node has an address outside the new ranges, or would give a new pod one.
    fn has_old_addresses(&self, node: &str, new: &[IpNet]) -> Result<bool>;

    /// The interface that gets another address when a node changes its subnet.
    fn changed_interface(&self) -> &'static str;

    /// Puts the new ranges in the network's settings, unless the distribution has already done so.
    fn write_settings(
        &self,
        replacements: &[RangeReplacement],
        draft: &mut Draft,
    ) -> Result<NetworkSettings>;

    /// The steps that make a drained node leave its subnet. `moves` lead in the given direction.
    fn change_subnet(&self, node: &str, moves: &[RangeMove], towards: Towards) -> SubnetChange;

    /// Takes the old ranges out of the network's settings, once every node has moved. Returns the
    /// rollback.
    fn retire_old_ranges(
        &self,
        _replacements: &[RangeReplacement],
        _draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        Ok(Vec::new())
    }

    /// The risk that describes how the pods' traffic is disrupted while the agents restart.
    fn outage(&self) -> Option<Finding>;

    fn range_on_hosts(&self) -> Option<&dyn RangeOnHosts> {
        None
    }
}

/// A network whose agent reads the pod range when it starts, and writes it into its host's rules and
/// routes. Every agent must then restart, and the plan must clean each host up.
pub(crate) trait RangeOnHosts {
    /// The nodes that would get another subnet when their agent restarts, even if the present one
    /// is inside the new range. For example, flanneld gives up a subnet of the wrong prefix length.
    fn nodes_losing_subnet(
        &self,
        new: IpNet,
        is_old_range_in_use: bool,
    ) -> Result<BTreeSet<String>>;

    /// The addresses of a node's bridge. There are none if it has no bridge.
    fn bridge_addresses(&self, node: &str) -> Result<Vec<IpNet>>;

    /// Whether a node's agent is known to be running with this range.
    fn is_running_with(&self, node: &str, range: IpNet) -> bool;

    /// The step with which a node's pods keep their source addresses in calls between two ranges. It
    /// is `None` if the network cannot be kept from masquerading those calls.
    fn exempt_from_masquerading(&self, node: &str, old: IpNet, new: IpNet) -> Option<Step>;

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

    /// Like [`NodeSubnets::outage`], for a plan that adds IPv6.
    fn outage_while_adding_ipv6(&self) -> Finding;
}

/// Whether steps are for the plan or for its rollback.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Towards {
    NewRange,
    OldRange,
}

/// The network's steps in a drained node's turn.
#[derive(Default)]
pub(crate) struct SubnetChange {
    pub before_agent_restart: Vec<Step>,
    pub after_agent_restart: Vec<Step>,
}

/// What [`NodeSubnets::write_settings`] has done.
#[derive(Default)]
pub(crate) struct NetworkSettings {
    /// The ids of the steps that edit the settings, whether the network or the distribution added
    /// them.
    pub step_ids: Vec<String>,
    pub undo_before_nodes_return: Vec<RollbackStep>,
    pub undo_after_nodes_return: Vec<RollbackStep>,
}
