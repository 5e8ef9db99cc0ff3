//! The steps of a move of the pods on a network with address pools, such as Calico. The job in
//! `jobs/change_cidr` decides their order.

use std::collections::BTreeMap;

use ipnet::IpNet;

use crate::error::Result;
use crate::finding::Finding;
use crate::plan::{Draft, RollbackStep, Step, Summary};
use crate::ranges::{AddressSpace, RangeMove, RangeReplacement, UsedRange};
use crate::snapshot::{Object, ObjectRef, Snapshot};

/// A network whose strategy is [`Strategy::SideBySide`](super::Strategy::SideBySide).
pub(crate) trait PoolNetwork {
    /// The DaemonSet of the network's agent. A move records its progress in that object's
    /// annotations.
    fn daemon_set(&self) -> ObjectRef;

    /// The default prefix of the names of pods' interfaces on their host, such as `cali`.
    fn interface_prefix(&self) -> &'static str;

    /// Whether the agent is configured with another prefix.
    fn has_other_interface_prefix(&self, snapshot: &Snapshot) -> Result<bool>;

    /// Sorts the pools of the new range's family into new, old and unrelated ones. It uses the old
    /// ranges in `replacement` and the intent's `previous`, and adds to `replacement` any old range
    /// that it finds in the network's settings.
    fn survey<'s>(
        &self,
        snapshot: &'s Snapshot,
        replacement: &mut RangeReplacement,
        previous: &[IpNet],
    ) -> Result<Box<dyn PoolMove + 's>>;

    /// Whether the settings show that a pod gets no IPv6 address, even if there is a pool.
    fn has_ipv6_turned_off(&self, snapshot: &Snapshot) -> Result<bool>;

    /// The interfaces that each node gets along with an IPv6 pool.
    fn ipv6_interfaces(&self, snapshot: &Snapshot) -> Result<Vec<&'static str>>;

    /// The finding about an IPv6 pool that is too small for the cluster.
    fn check_ipv6_pool(
        &self,
        snapshot: &Snapshot,
        range: IpNet,
        space: &AddressSpace,
    ) -> Option<Finding>;

    /// Creates a pool of the IPv6 range, and has every new pod get an address from it. `reverse_move`
    /// leads from that range back to the IPv4 one.
    fn add_ipv6_pool(
        &self,
        range: IpNet,
        reverse_move: &RangeMove,
        draft: &mut Draft,
    ) -> Result<PoolAddition>;
}

/// The rollback of [`PoolNetwork::add_ipv6_pool`].
pub(crate) struct PoolAddition {
    /// The id of the step that creates the pool. There is none if the pool exists already.
    pub creation: Option<String>,
    /// After these, a new pod gets no IPv6 address.
    pub undo_settings: Vec<RollbackStep>,
    /// These delete the pool, once no pod uses it.
    pub removal: Vec<Step>,
}

/// The pools of one address family, as one snapshot shows them.
///
/// The job calls `remember_old_pools`, `switch` and `retire` in that order, and starts the phases.
pub(crate) trait PoolMove {
    fn has_any_pool(&self) -> bool;

    fn has_new_pool(&self) -> bool;

    /// The ranges of the pools to retire. In a rollback, pods return to the first.
    fn old_ranges(&self) -> Vec<IpNet>;

    /// The pools that the plan leaves alone.
    fn kept_pools(&self) -> Vec<UsedRange>;

    /// The addresses and blocks that the network has allocated, apart from the pods' own addresses.
    /// Examples are tunnel addresses and IPAM blocks.
    fn allocated_ranges(&self) -> Result<Vec<IpNet>>;

    /// Whether an old pool still gives out addresses.
    fn has_enabled_old_pool(&self) -> bool;

    /// Checks that the pods can move. `is_range_usable` is false if a blocker already rules the
    /// range out.
    fn check(
        &self,
        request: &PoolRequest<'_>,
        space: &AddressSpace,
        is_range_usable: bool,
    ) -> Result<Vec<Finding>>;

    /// For each node, the interfaces that get another address.
    fn changed_interfaces(&self, ranges: &RangeMove) -> BTreeMap<String, Vec<&'static str>>;

    /// Records whatever a later plan needs in order to recognise the old pools.
    fn remember_old_pools(&self, draft: &mut Draft) -> Result<Option<RollbackStep>>;

    /// Makes the new pool the only one that gives out addresses.
    fn switch(&self, ranges: &RangeMove, draft: &mut Draft) -> Result<PoolSwitch>;

    /// Deletes the old pools, once they are empty. It returns the steps that bring them back.
    fn retire(&self, ranges: &RangeMove, draft: &mut Draft) -> Result<Vec<RollbackStep>>;

    /// Adds the lines of the summary.
    fn describe(&self, request: &PoolRequest<'_>, summary: &mut Summary);
}

/// What the job tells a network about the pods that move.
pub(crate) struct PoolRequest<'a> {
    /// The ranges in which something still has an address, and the new one.
    pub ranges: &'a RangeMove,
    /// The pods that are evicted and replaced.
    pub evicted_pods: &'a [&'a Object],
    /// How many pods leave the old ranges, including those that nothing replaces.
    pub moving_pod_count: usize,
    /// How many pods get their address from the pod network, whether or not they move.
    pub pod_count: usize,
}

/// The steps that [`PoolMove::switch`] has added, and their rollback steps. Those are split by
/// whether they run before or after the rollback moves the pods back to the old pools.
pub(crate) struct PoolSwitch {
    /// The ids of the steps after which a pod may get an address in the new range.
    pub step_ids: Vec<String>,
    /// These make the old pools give out the addresses again.
    pub undo_before_pods_return: Vec<Step>,
    /// These leave each pool as it was before the plan.
    pub undo_after_pods_return: Vec<Step>,
    /// These restore the agent's own settings. They come last, and have their own triggers.
    pub undo_agent: Vec<RollbackStep>,
}
