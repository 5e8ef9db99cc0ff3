//! k3s's part in a move of the pods.
//!
//! Two failures end the whole process, the API included. The controller manager fails while it
//! allocates podCIDRs and any Node has one outside its range. Flannel fails if its own Node has. So
//! allocation is off while the Nodes move, and each server gets the new range in its own turn.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::json;

use super::K3s;
use super::edits::{self, DropIn};
use super::host::{CLUSTER_CIDR, Host};
use super::restarts::{self, Restart};
use crate::action::Effect;
use crate::cidr;
use crate::cni::Towards;
use crate::distro::{
    Distro, KubeProxyRestarts, PodCidrAllocation, PodMove, PodRange, PodSettings, RestartRollback,
};
use crate::error::Result;
use crate::finding::Finding;
use crate::hostfile::flags;
use crate::kube_proxy::{self, Masquerading};
use crate::plan::{Draft, RollbackStep, Step, triggers_of};
use crate::ranges::{AddressSpace, RangeReplacement, RangeSetting};
use crate::snapshot::Snapshot;
use crate::snapshot::views::NODE;

pub(super) const CONTROLLER_MANAGER_ARGUMENTS: &str = "kube-controller-manager-arg";
pub(super) const ALLOCATE_FLAG: &str = "allocate-node-cidrs";
pub(super) const PAUSE: DropIn = DropIn {
    file_name: "zz-kuberefit-pause-allocation.yaml",
    purpose: "kuberefit is moving the pods, and deletes this file when every Node has moved.",
};

impl PodRange for K3s {
    fn assigns_pod_cidrs(&self) -> bool {
        true
    }

    fn has_allocation_turned_off(&self, snapshot: &Snapshot) -> Result<bool> {
        Ok(allocation(&Host::servers(snapshot)?) != PodCidrAllocation::On)
    }

    fn workers_follow_control_planes(&self) -> bool {
        true
    }

    fn forward_rule_comment(&self) -> Option<&'static str> {
        None
    }

    fn settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>> {
        Host::ranges_of_servers(snapshot, CLUSTER_CIDR)
    }

    fn survey<'s>(
        &self,
        snapshot: &'s Snapshot,
        new: &[IpNet],
    ) -> Result<Box<dyn PodSettings + 's>> {
        let servers = Host::servers(snapshot)?;
        let mut ranges = Host::distinct_ranges(&servers, CLUSTER_CIDR)?;
        for node in snapshot.all(NODE) {
            ranges.extend(kube_proxy::running_ranges(snapshot, &node.id.name, new)?);
        }
        Ok(Box::new(Survey {
            snapshot,
            ranges,
            new: new.into(),
            allocation: allocation(&servers),
            servers,
        }))
    }

    fn masquerading(&self, snapshot: &Snapshot) -> Result<Masquerading> {
        let servers = Host::servers(snapshot)?;
        if servers
            .iter()
            .all(|server| server.switch("disable-kube-proxy").is_some())
        {
            return Ok(Masquerading::Unchanged);
        }
        Ok(Masquerading::unavoidable("k3s gives it only one pod range"))
    }
}

pub(super) fn allocation(servers: &[Host<'_>]) -> PodCidrAllocation {
    if servers.iter().any(|server| PAUSE.exists_on(server)) {
        return PodCidrAllocation::Paused;
    }
    let is_off = |server: &Host<'_>| {
        let value = controller_manager_flag(server, ALLOCATE_FLAG);
        value.is_some_and(|value| !flags::is_true(&value))
    };
    if !servers.is_empty() && servers.iter().all(is_off) {
        PodCidrAllocation::Off
    } else {
        PodCidrAllocation::On
    }
}

/// Whether an interrupted move has removed the pause from a server's settings, and not restarted it.
fn runs_paused_without_setting(server: &Host<'_>) -> Result<bool> {
    let paused = format!("{ALLOCATE_FLAG}=false");
    let running = server.running_arguments()?.unwrap_or_default();
    Ok(running.contains(&paused) && controller_manager_flag(server, ALLOCATE_FLAG).is_none())
}

fn controller_manager_flag(server: &Host<'_>, flag: &str) -> Option<String> {
    let last = server
        .passed_flags(CONTROLLER_MANAGER_ARGUMENTS, flag)
        .pop()?;
    Some(last.text.split_once('=')?.1.to_owned())
}

struct Survey<'s> {
    snapshot: &'s Snapshot,
    servers: Vec<Host<'s>>,
    /// The pod ranges in the servers' settings, and those that a kube-proxy still runs with.
    ranges: BTreeSet<IpNet>,
    new: Vec<IpNet>,
    allocation: PodCidrAllocation,
}

fn range_edits(pod_move: &PodMove, state: &Snapshot, server: &str) -> Result<Vec<Step>> {
    let actions = Host::require(state, server)?.set_ranges(CLUSTER_CIDR, &pod_move.replacements)?;
    let why = "The server gives this range to its own components, and to each agent that starts.";
    Ok(edits::as_steps("edit-cluster-cidr", why, actions))
}

impl Survey<'_> {
    fn old_ranges(&self, new: IpNet) -> impl Iterator<Item = IpNet> {
        let is_old = move |&range: &IpNet| cidr::same_family(range, new) && range != new;
        self.ranges.iter().copied().filter(is_old)
    }

    fn pauses_allocation(&self, pod_move: &PodMove) -> bool {
        pod_move.changes_pod_cidrs && self.allocation != PodCidrAllocation::Off
    }

    /// Turns the allocation on again, and restarts each server. Returns the rollback.
    fn resume_allocation(&self, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        let restart = Restart {
            name_prefix: "resume-",
            reason: "The controller manager reads its flags only when it starts.",
            pods_can_be_ready: true,
        };
        let mut undo = Vec::new();
        for name in self.servers.iter().map(|server| server.name) {
            let server = Host::require(draft.state(), name)?;
            let (action, runs_paused) = (
                PAUSE.remove(&server)?,
                runs_paused_without_setting(&server)?,
            );
            let why = "A Node that joins later must get a podCIDR from the new range.";
            let undo_edit = draft.add_edit_if_any("resume-allocation", why, action)?;
            if undo_edit.is_some() || runs_paused {
                let undo_restart = restart.add(name, &triggers_of(&undo_edit), draft)?;
                undo.splice(..0, undo_edit.into_iter().chain(undo_restart));
            }
        }
        Ok(undo)
    }

    /// Restarts the nodes whose turn has not done so, servers first. Returns the rollback.
    fn restart_other_nodes(
        &self,
        pod_move: &PodMove,
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let edits_range = |step: &&Step| step.id.starts_with("edit-cluster-cidr");
        let edits = Vec::from_iter(
            draft
                .steps()
                .filter(edits_range)
                .map(|step| step.id.clone()),
        );
        let restart = Restart {
            name_prefix: "range-",
            reason: "kube-proxy gets the pod range only when k3s starts.",
            pods_can_be_ready: true,
        };
        let servers = K3s.control_planes(self.snapshot)?;
        let mut nodes = Vec::from_iter(self.snapshot.all(NODE).map(|node| node.id.name.as_str()));
        nodes.retain(|&node| !pod_move.nodes_restarted_in_turn.contains(node));
        // `false` sorts before `true`.
        nodes.sort_by_key(|node| !servers.contains(node));
        let mut undo = Vec::new();
        for node in nodes {
            let effects = |towards| self.effects_of_kubelet_restart(node, towards);
            undo.extend(restart.add_with_effects(node, effects, &edits, draft)?);
        }
        Ok(undo)
    }
}

impl PodSettings for Survey<'_> {
    fn find_old_ranges(&self, replacement: &mut RangeReplacement) {
        replacement.add_old(self.ranges.iter().copied());
    }

    fn shows_unfinished_move(&self, new: IpNet) -> bool {
        self.old_ranges(new).next().is_some() || self.allocation == PodCidrAllocation::Paused
    }

    fn pod_cidr_allocation(&self) -> PodCidrAllocation {
        self.allocation
    }

    fn pod_cidr_length(&self, new: IpNet) -> Option<u8> {
        let server = self.servers.first()?;
        let family = if new.addr().is_ipv4() { "ipv4" } else { "ipv6" };
        let of_family = controller_manager_flag(server, &format!("node-cidr-mask-size-{family}"));
        let length =
            of_family.or_else(|| controller_manager_flag(server, "node-cidr-mask-size"))?;
        length.parse().ok()
    }

    // `check_move` has checked the nodes.
    fn check_nodes(&self) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    fn check_range(&self, _: IpNet, _: &AddressSpace) -> Option<Finding> {
        None
    }

    fn prepare(&self, pod_move: &PodMove, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        // These may be in the same file as the range, so they come first and are undone last.
        draft.start_phase("Add the new range to NO_PROXY");
        let mut undo = Vec::new();
        for node in self.snapshot.all(NODE).map(|node| &node.id.name) {
            undo.splice(
                ..0,
                edits::add_no_proxy_edits(node, &pod_move.replacements, draft)?,
            );
        }
        if !self.pauses_allocation(pod_move) {
            return Ok(undo);
        }
        draft.start_phase("Pause the allocation of podCIDRs");
        let settings =
            json!({format!("{CONTROLLER_MANAGER_ARGUMENTS}+"): [format!("{ALLOCATE_FLAG}=false")]});
        let why = "A controller manager that allocates podCIDRs fails while any Node's podCIDR is \
            outside its range, and takes the whole server with it.";
        let restart = Restart {
            name_prefix: "pause-",
            reason: "The controller manager reads its flags only when it starts.",
            pods_can_be_ready: true,
        };
        for server in &self.servers {
            let action = PAUSE.write(server, &settings)?;
            let undo_edit = draft.add_edit_if_any("pause-allocation", why, action)?;
            // An interrupted run may have written the file and not restarted the server.
            let undo_restart = restart.add(server.name, &triggers_of(&undo_edit), draft)?;
            undo.splice(..0, undo_edit.into_iter().chain(undo_restart));
        }
        Ok(undo)
    }

    fn write_settings(&self, pod_move: &PodMove, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        draft.start_phase("Write the new range into the servers' settings");
        let mut undo = Vec::new();
        if !pod_move.has_builtin_network {
            for server in &self.servers {
                let steps = range_edits(pod_move, draft.state(), server.name)?;
                undo.splice(..0, edits::add_all(steps, draft)?);
            }
        }
        Ok(undo)
    }

    // kube-proxy restarts with the kubelet, and gets the range from a server then.
    fn prepare_kube_proxy_for_turns(
        &self,
        pod_move: &PodMove,
        _: &mut Draft,
    ) -> Result<Option<KubeProxyRestarts>> {
        let restarts_in_turns = !pod_move.nodes_restarted_in_turn.is_empty();
        Ok(restarts_in_turns.then(KubeProxyRestarts::default))
    }

    fn edits_in_turn(&self, pod_move: &PodMove, state: &Snapshot, node: &str) -> Result<Vec<Step>> {
        range_edits(pod_move, state, node)
    }

    fn effects_of_kubelet_restart(&self, node: &str, towards: Towards) -> Vec<Effect> {
        let mut effects = Vec::new();
        for &new in &self.new {
            effects.extend(self.old_ranges(new).map(|old| match towards {
                Towards::NewRange => kube_proxy::rewritten_rules(node, old, new),
                Towards::OldRange => kube_proxy::rewritten_rules(node, new, old),
            }));
        }
        effects
    }

    fn restart_with_new_range(
        &self,
        pod_move: &PodMove,
        draft: &mut Draft,
    ) -> Result<RestartRollback> {
        let mut rollback = RestartRollback::default();
        draft.start_phase("Restart the other nodes with the new range");
        if !pod_move.has_builtin_network && pod_move.is_old_range_in_use {
            rollback.undo_after_pods_return = self.restart_other_nodes(pod_move, draft)?;
        }
        draft.start_phase("Resume the allocation of podCIDRs");
        rollback.undo_before_pods_return = self.resume_allocation(draft)?;
        Ok(rollback)
    }

    fn finish(&self, _: &PodMove, _: &mut Draft) -> Result<Vec<RollbackStep>> {
        Ok(Vec::new())
    }

    fn report_consequences(&self, _: &PodMove, draft: &mut Draft) -> Result<()> {
        if !draft.has_steps() {
            return Ok(());
        }
        restarts::describe_server_restarts(self.servers.len(), draft);
        let summary = draft.summary();
        let has_old_range = |&new: &IpNet| self.old_ranges(new).next().is_some();
        if self.new.iter().any(has_old_range) {
            summary.changes.push(
                "cluster-cidr changes on each server. The servers move first, because each agent \
                 gets the range from one of them."
                    .into(),
            );
        }
        edits::describe_lasting(CLUSTER_CIDR, summary);
        Ok(())
    }
}
