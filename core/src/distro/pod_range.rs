//! The steps of a move of the pods that differ between distributions. The job in `jobs/change_cidr`
//! decides their order.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde_json::Value;

use crate::action::Effect;
use crate::cni::Towards;
use crate::error::Result;
use crate::finding::Finding;
use crate::kube_proxy::Masquerading;
use crate::plan::{Draft, RollbackStep, Step};
use crate::ranges::{AddressSpace, RangeReplacement, RangeSetting};
use crate::snapshot::Snapshot;

/// Where a distribution configures the pod range, and how to change it.
///
/// Each method that adds steps to the draft returns their rollback steps, in the rollback's order.
pub(crate) trait PodRange: Sync {
    /// Whether the distribution gives each Node a podCIDR from the pod range. Its settings can then
    /// change only together with the Nodes. Otherwise they change before the first pod moves.
    fn assigns_pod_cidrs(&self) -> bool;

    /// Whether the snapshot shows that a distribution which assigns podCIDRs has stopped doing so.
    fn has_allocation_turned_off(&self, snapshot: &Snapshot) -> Result<bool>;

    /// Whether a worker gets the range from a control plane whenever it starts. The control planes
    /// must then move first, and move back first.
    fn workers_follow_control_planes(&self) -> bool {
        false
    }

    /// The iptables comment that marks the FORWARD rules with which the distribution accepts pod
    /// traffic. It is `None` if the distribution writes no such rules.
    fn forward_rule_comment(&self) -> Option<&'static str>;

    /// The pod ranges in its settings.
    fn settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>>;

    /// Reads the settings that matter to a move to the `new` ranges, of which there is at least
    /// one.
    fn survey<'s>(
        &self,
        snapshot: &'s Snapshot,
        new: &[IpNet],
    ) -> Result<Box<dyn PodSettings + 's>>;

    /// Whether kube-proxy, as it is configured now, would masquerade some pods' Service traffic
    /// during a move. It does so if it recognises pods by the pod range, because it knows only one
    /// of the two ranges.
    fn masquerading(&self, snapshot: &Snapshot) -> Result<Masquerading>;

    /// Makes kube-proxy recognise local pods by a prefix of their interface's name, such as `cali`.
    /// Unlike the pod range, that matches the pods of both ranges. It is called only if masquerading
    /// is [`Masquerading::Avoidable`].
    fn detect_pods_by_interface(
        &self,
        _prefix: &str,
        _draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        Ok(Vec::new())
    }

    /// Reverts `detect_pods_by_interface`, once all pods are in the `new` ranges. `former_settings`
    /// comes from [`Masquerading::Avoidable`].
    fn detect_pods_by_range(
        &self,
        _prefix: &str,
        _former_settings: &Value,
        _new: &[IpNet],
        _draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        Ok(Vec::new())
    }
}

/// A distribution's pod settings, as one snapshot shows them.
///
/// The job calls `prepare`, `write_settings`, `restart_with_new_range` and `finish` in that order. Each returns
/// its rollback steps in the rollback's order. All but `finish` start their own phases.
pub(crate) trait PodSettings {
    /// Adds to `replacement` the old ranges that the settings and the running processes show.
    fn find_old_ranges(&self, replacement: &mut RangeReplacement);

    /// Whether the settings or rules show that a move to this range is needed, or is unfinished.
    fn shows_unfinished_move(&self, new: IpNet) -> bool;

    fn pod_cidr_allocation(&self) -> PodCidrAllocation;

    /// The prefix length of each Node's podCIDR in a range's family, if a setting chooses one.
    fn pod_cidr_length(&self, new: IpNet) -> Option<u8>;

    /// Whether every setting gives the podCIDRs in this range this prefix length.
    fn has_pod_cidr_length(&self, _range: IpNet, _length: u8) -> Result<bool> {
        Ok(true)
    }

    /// Checks the nodes before any step is written.
    fn check_nodes(&self) -> Result<Vec<Finding>>;

    /// A blocker, if the distribution rules out a range that is otherwise usable. For example, a
    /// refresh of MicroK8s resets one particular pod range.
    fn check_range(&self, new: IpNet, space: &AddressSpace) -> Option<Finding>;

    /// Makes it possible for pods to be in both ranges. kubeadm pauses the allocation of podCIDRs,
    /// and MicroK8s lets the new range through the firewall. The rollback undoes this last.
    fn prepare(&self, pod_move: &PodMove, draft: &mut Draft) -> Result<Vec<RollbackStep>>;

    /// Writes the settings that must be in place before the first pod moves.
    fn write_settings(&self, pod_move: &PodMove, draft: &mut Draft) -> Result<Vec<RollbackStep>>;

    /// Gives kube-proxy the new range before the first node moves, if it can then restart on each node
    /// in that node's turn. Each kube-proxy then always has the range of its own node's pods.
    fn prepare_kube_proxy_for_turns(
        &self,
        _pod_move: &PodMove,
        _draft: &mut Draft,
    ) -> Result<Option<KubeProxyRestarts>> {
        Ok(None)
    }

    /// The edits of a control plane's settings that must wait for its own turn, because it cannot
    /// run with the new range and its old podCIDR. `state` is the cluster before the first turn.
    fn edits_in_turn(
        &self,
        _pod_move: &PodMove,
        _state: &Snapshot,
        _node: &str,
    ) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }

    /// What else changes on a node when its kubelet restarts in its turn.
    fn effects_of_kubelet_restart(&self, _node: &str, _towards: Towards) -> Vec<Effect> {
        Vec::new()
    }

    /// Makes the running processes use the new range.
    fn restart_with_new_range(
        &self,
        pod_move: &PodMove,
        draft: &mut Draft,
    ) -> Result<RestartRollback>;

    /// Removes the last traces of the old range. The rollback undoes this first.
    fn finish(&self, pod_move: &PodMove, draft: &mut Draft) -> Result<Vec<RollbackStep>>;

    /// Adds the findings and summary lines, once the draft has all the steps of the move.
    fn report_consequences(&self, pod_move: &PodMove, draft: &mut Draft) -> Result<()>;
}

/// What [`PodSettings::prepare_kube_proxy_for_turns`] leaves to the nodes' turns.
#[derive(Default)]
pub(crate) struct KubeProxyRestarts {
    pub undo_edit: Option<RollbackStep>,
    /// For each node whose kube-proxy must restart, the restart and that of a rollback.
    pub by_node: BTreeMap<String, (Step, Step)>,
}

/// Whether the controller manager gives Nodes their podCIDRs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PodCidrAllocation {
    On,
    Off,
    /// Allocation is off, but the stored configuration has it on, as after an interrupted move.
    Paused,
}

/// The rollback steps of [`PodSettings::restart_with_new_range`], split by whether they run before or after the
/// rollback moves the pods back to the old range.
#[derive(Default)]
pub(crate) struct RestartRollback {
    pub undo_before_pods_return: Vec<RollbackStep>,
    pub undo_after_pods_return: Vec<RollbackStep>,
}

/// What the job tells a distribution about a move of the pods.
#[derive(Default)]
pub(crate) struct PodMove {
    /// One for each address family that moves. It is never empty.
    pub replacements: Vec<RangeReplacement>,
    /// Whether pods have yet to move, or have only just moved. If not, the pods are in the new
    /// range, and the plan only corrects settings that disagree.
    pub is_old_range_in_use: bool,
    /// Other pod ranges, which stay in use.
    pub ranges_left_alone: Vec<IpNet>,
    /// The ranges, of both address families, from which every Node must get a podCIDR. It is empty
    /// if the network does not use podCIDRs.
    pub required_pod_cidr_ranges: Vec<IpNet>,
    /// Whether the plan gives any Node a new podCIDR.
    pub changes_pod_cidrs: bool,
    /// Each range whose podCIDRs must have a prefix length that the intent has chosen.
    pub pod_cidr_lengths: BTreeMap<IpNet, u8>,
    /// Whether that size is all that changes.
    pub only_resizes: bool,
    /// Whether another part of the plan restarts kube-proxy anyway.
    pub kube_proxy_restarts_elsewhere: bool,
    /// The nodes whose kubelet restarts in their turn.
    pub nodes_restarted_in_turn: BTreeSet<String>,
    /// On how many nodes kube-proxy may restart at a time.
    pub nodes_at_once: usize,
    /// For each node, the pod network's interfaces that get another address, such as `cni0`.
    pub changed_interfaces: BTreeMap<String, Vec<&'static str>>,
    /// Whether the cluster uses the pod network that comes with the distribution.
    pub has_builtin_network: bool,
}

impl PodMove {
    /// Whether the pods get IPv6 beside IPv4. There is then only that one replacement.
    pub(crate) fn adds_ipv6(&self) -> bool {
        self.replacements.iter().any(RangeReplacement::is_added)
    }
}
