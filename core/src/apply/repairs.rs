//! Steps that a run takes out of turn, because the steps before them could not end otherwise.

use std::collections::{HashMap, HashSet};

use super::journal::Journal;
use crate::plan::{Action, Chore, Condition, Plan, Step};
use crate::platform::microk8s;
use crate::snapshot::views::{NODE, SERVICE};

/// A step that is taken out of turn.
pub(super) struct Repair<'p> {
    pub step: &'p Step,
    /// For a restart that is taken only if its unit is down: the edits that must then come first.
    pub only_if_down: Option<Vec<&'p Step>>,
    /// It leaves no record, so the step is still taken, or stays finished, in its own place.
    pub is_extra: bool,
}

impl<'p> Repair<'p> {
    fn early(step: &'p Step) -> Self {
        Self {
            step,
            only_if_down: None,
            is_extra: false,
        }
    }

    fn repeated(step: &'p Step) -> Self {
        Self {
            is_extra: true,
            ..Self::early(step)
        }
    }
}

fn unit(step: &Step) -> Option<(&str, &str)> {
    match &step.action {
        Action::Restart { node, unit } => Some((node, unit)),
        _ => None,
    }
}

/// The positions of the edits of files that do no harm ahead of their turn.
fn early_edits(rollback: &[&Step]) -> Vec<usize> {
    let must_wait = |path: &str| {
        // Out of step with the Nodes, a controller manager would crash.
        path.ends_with("/kube-controller-manager.yaml")
            // Without the reissue that belongs between them, MicroK8s would restart every container.
            || [microk8s::CSR_TEMPLATE, microk8s::NO_REISSUE_LOCK].contains(&path)
    };
    // A setting that is restored after the pods is one that they need on their way back.
    let before_pods = rollback
        .iter()
        .take_while(|step| !matches!(step.action, Action::RecreatePods { .. }));
    let edits = before_pods
        .enumerate()
        .filter(|(_, step)| step.action.path().is_some_and(|path| !must_wait(path)));
    edits.map(|(position, _)| position).collect()
}

/// The node whose state a step changes in a way that only a later restart takes up.
fn node_to_restart_after(step: &Step) -> Option<&str> {
    match &step.action {
        Action::Host { node, .. } => Some(node),
        Action::Readdress { object, .. } if object.is(NODE) => Some(&object.name),
        action => action.path().and(action.node()),
    }
}

/// The first restart of each unit, for the case that it is down. It is extra if it must come again in its place.
/// The steps of a rollback wait for nodes and their pods, so they cannot bring such a unit back in their own order.
pub(super) fn for_units_that_are_down<'p>(rollback: &[&'p Step]) -> Vec<Repair<'p>> {
    let early_edits = early_edits(rollback);
    let mut edits_by_node: HashMap<Option<&str>, Vec<&Step>> = HashMap::new();
    for &position in &early_edits {
        edits_by_node
            .entry(rollback[position].action.node())
            .or_default()
            .push(rollback[position]);
    }
    let mut changed_nodes = HashSet::new();
    let mut units = HashSet::new();
    let mut restarts = Vec::new();
    for (position, &step) in rollback.iter().enumerate() {
        if early_edits.binary_search(&position).is_err() {
            changed_nodes.extend(node_to_restart_after(step));
        }
        if let Some((node, unit)) = unit(step)
            && units.insert((node, unit))
        {
            let edits = edits_by_node.get(&Some(node)).cloned().unwrap_or_default();
            restarts.push(Repair {
                step,
                only_if_down: Some(edits),
                is_extra: changed_nodes.contains(node),
            });
        }
    }
    restarts
}

/// The part of a rollback that can bring a dead API server back.
///
/// Restoring a file does no harm. A restart does, so it is only for the node that was restarted last, and for units
/// that are down anyway.
pub(super) fn for_the_api_server<'p>(
    plan: &Plan,
    journal: &Journal,
    rollback: &[&'p Step],
) -> Vec<Repair<'p>> {
    // A worker's proxy is restarted after a control plane, and takes no API server down.
    let api_proxy = microk8s::unit(microk8s::API_PROXY);
    let restarts = plan
        .every_step()
        .filter_map(|step| Some((&*step.id, unit(step)?)));
    let restarted: HashMap<&str, &str> = restarts
        .filter(|(_, (_, unit))| *unit != api_proxy)
        .map(|(id, (node, _))| (id, node))
        .collect();
    let suspect = journal
        .started()
        .rev()
        .find_map(|id| restarted.get(id).copied());

    let mut repairs: Vec<Repair<'p>> = early_edits(rollback)
        .into_iter()
        .map(|at| Repair::early(rollback[at]))
        .collect();
    for mut restart in for_units_that_are_down(rollback) {
        if restart.step.action.node() == suspect {
            restart.only_if_down = None;
        }
        repairs.push(restart);
    }
    repairs.sort_by_key(|repair| repair.step.action.node() != suspect);
    repairs
}

/// For a run that goes on with a node's pods or its probe: that node's tunnel is cleared once more. A run of the first
/// release left a route there with which neither could pass.
pub(super) fn for_a_stray_route<'p>(finished: &[&'p Step], next: &Step) -> Vec<Repair<'p>> {
    let node = match &next.action {
        Action::Rewire { node, .. } => Some(node),
        Action::Wait {
            condition: Condition::NodeNetwork { nodes, .. },
            ..
        } => nodes.first(),
        _ => None,
    };
    let before_pods = finished
        .iter()
        .rev()
        .skip_while(|step| matches!(step.action, Action::Rewire { .. }));
    let clearings = before_pods.take_while(
        |step| matches!(&step.action, Action::Upkeep { node: own, chore: Chore::Shed { .. } } if Some(own) == node),
    );
    clearings.map(|&step| Repair::repeated(step)).collect()
}

/// For a plan of the first release, which tried the new range of Services before the API servers' flags had changed.
/// Its trial is made again just before the first Service is deleted. Gives that position among the `steps`.
pub(super) fn for_an_unproved_range<'p>(
    steps: &[&'p Step],
    journal: &Journal,
) -> Option<(usize, Vec<Repair<'p>>)> {
    let is_about_a_service = |step: &Step| step.action.object().is_some_and(|id| id.is(SERVICE));
    let recreates =
        |step: &&Step| matches!(step.action, Action::Readdress { .. }) && is_about_a_service(step);
    let first_deletion = steps
        .iter()
        .position(recreates)
        .filter(|&position| journal.progress(&steps[position].id).is_none())?;
    let last_edit = steps[..first_deletion]
        .iter()
        .rposition(|step| step.action.path().is_some())?;
    let trial = steps[..last_edit]
        .iter()
        .filter(|step| is_about_a_service(step) && !journal.was_skipped(step));
    Some((
        first_deletion,
        trial.map(|&step| Repair::repeated(step)).collect(),
    ))
}
