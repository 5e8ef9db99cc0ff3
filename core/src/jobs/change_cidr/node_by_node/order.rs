//! Decides what each node goes through, in which order, and which nodes move together.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use super::family::Family;
use super::survey::Survey;
use super::turn::Turn;
use crate::action::SteerPods;
use crate::error::Result;
use crate::finding::Finding;
use crate::jobs::blocks::batches::Batcher;
use crate::snapshot::Object;
use crate::snapshot::views::{DAEMON_SET, NODE, Node, Pod};

/// The nodes' names, in the batches in which they move.
pub(super) struct Order<'s> {
    pub first: Vec<Vec<&'s str>>,
    /// A pod with no controller must be deleted for good before its node moves. So the nodes that
    /// have such a pod come last: until then, a rollback can still restore everything.
    pub with_unmanaged_pods: Vec<Vec<&'s str>>,
    /// The note that the batches are smaller than the intent allows.
    pub lowered: Option<Finding>,
}

impl<'s> Order<'s> {
    pub(super) fn of(survey: &Survey<'s>, turns: &[Turn<'s>]) -> Result<Self> {
        let mut nodes_with_unmanaged_pods = BTreeSet::new();
        for object in &survey.pods.to_move.unmanaged {
            nodes_with_unmanaged_pods.insert(object.view::<Pod>()?.spec.node_name);
        }
        let has_unmanaged_pods = |turn: &Turn<'_>| nodes_with_unmanaged_pods.contains(turn.name());
        let workers_must_wait = turns
            .iter()
            .any(|turn| turn.leads_workers && has_unmanaged_pods(turn));
        let (last, first): (Vec<_>, Vec<_>) = turns
            .iter()
            .filter(|turn| turn.does_anything())
            .partition(|turn| {
                has_unmanaged_pods(turn) || (workers_must_wait && !turn.leads_workers)
            });

        let snapshot = survey.move_inputs.snapshot;
        let control_planes = survey.move_inputs.setup.distro.control_planes(snapshot)?;
        // Under IP pools a node keeps its pods, which are cut off while its Node is deleted.
        let most_nodes = match survey.subnet_network {
            Some(_) => survey.nodes_at_once(),
            None => 1,
        };
        let mut batcher = Batcher::new(snapshot, control_planes, most_nodes)?;
        let mut divide = |turns: &[&Turn<'s>], needs_canary: bool| {
            // A node with a fault goes alone, and proves nothing about the others.
            let goes_alone = |turn: &&&Turn<'s>| turn.has_fault || turn.leads_workers;
            let alone = turns.iter().filter(goes_alone).count();
            let names = Vec::from_iter(turns.iter().map(|turn| turn.name()));
            batcher.divide(&names, alone + usize::from(needs_canary))
        };
        Ok(Self {
            first: divide(&first, true)?,
            with_unmanaged_pods: divide(&last, first.is_empty())?,
            lowered: batcher.note_if_lowered("the nodes' turns"),
        })
    }

    pub(super) fn batches(&self) -> impl Iterator<Item = &Vec<&'s str>> {
        self.first.iter().chain(&self.with_unmanaged_pods)
    }
}

/// Decides what each node goes through.
pub(super) fn plan_turns<'s>(survey: &'s Survey<'s>) -> Result<Vec<Turn<'s>>> {
    let nodes = sorted_nodes(survey)?;
    let has_old_setting = |family: &Family| family.configured_old_range.is_some();
    let edits_network = survey.families.iter().any(has_old_setting);
    let new_ranges = survey.new_ranges();
    let leaders = leading_control_planes(survey)?;

    let mut turns = Vec::new();
    for &node in &nodes {
        let name = node.id.name.as_str();
        let pod_cidrs = survey.pod_cidrs.change_of(name);
        let is_drained = survey.must_drain(node)?;
        // An interrupted plan may have recreated the Node without restarting anything.
        let is_or_was_recreated = pod_cidrs.is_some() || survey.was_interrupted();
        let mut turn = Turn {
            node,
            pod_cidrs,
            has_fault: survey.faults.contains_key(name),
            is_drained,
            restarts_cni_agent: is_or_was_recreated,
            restarts_kubelet: is_or_was_recreated,
            other_node_to_probe: None,
            network_edit_to_verify: None,
            kube_proxy_restarts: None,
            is_steered_around: SteerPods::has_taint(node)?,
            leads_workers: leaders.contains(&name),
            edits: Vec::new(),
        };
        if survey.subnet_network.is_some() {
            turn.restarts_cni_agent = is_drained || turn.has_fault;
            if let Some(hosts) = survey.range_on_hosts() {
                let has_new_ranges = new_ranges
                    .iter()
                    .all(|&new| hosts.is_running_with(name, new));
                let runs_with_old_range = survey.is_old_range_in_use && !has_new_ranges;
                turn.restarts_cni_agent |= edits_network || runs_with_old_range;
            }
            // A node that an interrupted plan has finished is no longer drained or restarted.
            turn.restarts_kubelet = is_or_was_recreated && is_drained;
            if survey.move_inputs.setup.network.runs_with_kubelet() {
                turn.restarts_kubelet |= turn.restarts_cni_agent;
            }
        }
        if survey.range_on_hosts().is_none() {
            // Other nodes drop their routes to a node while its Node or its block is replaced. A probe
            // between two nodes shows that those routes are back.
            turn.other_node_to_probe = nodes
                .iter()
                .map(|other| other.id.name.as_str())
                .find(|other| *other != name);
        }
        if survey.adds_ipv6() {
            let has_ipv6_address = node.view::<Node>()?.ips().iter().any(IpAddr::is_ipv6);
            turn.restarts_kubelet |= !has_ipv6_address;
        }
        turns.push(turn);
    }
    Ok(turns)
}

/// The control planes, if the workers get their range from them.
fn leading_control_planes<'s>(survey: &Survey<'s>) -> Result<Vec<&'s str>> {
    let distro = survey.move_inputs.setup.distro;
    if !distro.pod_range().workers_follow_control_planes() {
        return Ok(Vec::new());
    }
    distro.control_planes(survey.move_inputs.snapshot)
}

/// Control planes that lead the workers go before all others. Otherwise nodes with a fault go first,
/// because a pod that is evicted from another node may land on one. Workers go next, so that the
/// control planes are untouched if the move turns out not to work.
///
/// The first worker is the one with the fewest pods. Its pods have no moved node to go to, and so
/// are evicted twice.
fn sorted_nodes<'s>(survey: &Survey<'s>) -> Result<Vec<&'s Object>> {
    let snapshot = survey.move_inputs.snapshot;
    let control_planes = survey.move_inputs.setup.distro.control_planes(snapshot)?;
    let is_healthy = |node: &Object| !survey.faults.contains_key(node.id.name.as_str());
    let is_control_plane = |node: &Object| control_planes.contains(&node.id.name.as_str());

    let mut pod_counts: HashMap<String, usize> = HashMap::new();
    for object in &survey.pods.to_move.replaced {
        let controller = object.pod_controller.as_ref();
        if controller.is_none_or(|owner| !owner.is(DAEMON_SET)) {
            let node = object.view::<Pod>()?.spec.node_name;
            *pod_counts.entry(node).or_default() += 1;
        }
    }
    let workers = snapshot
        .all(NODE)
        .filter(|node| is_healthy(node) && !is_control_plane(node));
    let canary = workers.min_by_key(|node| pod_counts.get(&node.id.name));

    let leaders = leading_control_planes(survey)?;
    let mut nodes = Vec::from_iter(snapshot.all(NODE));
    nodes.sort_by_key(|node| {
        let is_canary = canary.is_some_and(|canary| canary.id == node.id);
        let is_leader = leaders.contains(&node.id.name.as_str());
        // `false` sorts before `true`.
        (
            !is_leader,
            is_healthy(node),
            is_control_plane(node),
            !is_canary,
        )
    });
    Ok(nodes)
}
