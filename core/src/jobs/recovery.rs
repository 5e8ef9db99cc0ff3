//! Recovery steps: steps of the plan that a run takes early, or takes a second time.
//!
//! A run normally takes its steps in the planned order. In these cases, that order cannot work:
//!
//! - A rollback finds the API server or a systemd unit down, and its first steps need them.
//! - The plan or journal is from kuberefit's first release, which had two faults. See
//!   `clean_tunnel_again` and `repeat_trial_service`.
//!
//! The engine calls `add_recovery_steps` when it sets up a run. A `QueuedStep` is a step in that run's queue.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::action::host::{HostMaintenance, Maintenance};
use crate::action::wait::{Condition, Wait};
use crate::action::{Action, History, RestartUnit, Settings};
use crate::distro;
use crate::engine::{Precondition, QueuedStep};
use crate::error::Result;
use crate::plan::{Plan, Step};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, SERVICE};

/// Inserts the recovery steps into a run's tasks. They go just before the first unfinished task, except
/// for those of `repeat_trial_service`.
pub(crate) fn add_recovery_steps<'p>(
    tasks: &mut Vec<QueuedStep<'p>>,
    plan: &Plan,
    history: &History,
    settings: &Settings,
    api_is_down: bool,
) {
    let is_remaining = |task: &QueuedStep<'_>| !history.of(&task.step.id).is_finished_or_skipped();
    // No file may go back to an old address before the rollback has checked that the host has it.
    let Some(next) = tasks
        .iter()
        .position(|task| is_remaining(task) && !checks_address(task.step))
    else {
        return;
    };
    // A rollback that runs wholly on hosts needs no API, and its own order is the safest.
    let needs_api = tasks[next..]
        .iter()
        .any(|task| task.step.action.subject().host().is_none());
    let mut recovery_steps = if !settings.rollback {
        repeat_trial_service(tasks, history);
        Vec::new()
    } else if api_is_down && needs_api {
        restore_api_server(plan, history, &tasks[next..])
    } else {
        restart_units_that_are_down(&tasks[next..])
    };
    recovery_steps.extend(clean_tunnel_again(&tasks[..next], &tasks[next]));
    recovery_steps.retain(|recovery_step| !history.of(&recovery_step.step.id).skipped);
    for recovery_step in &mut recovery_steps {
        recovery_step.phase = tasks[next].phase;
        recovery_step.runs_alone = true;
    }
    tasks.splice(next..next, recovery_steps);
}

/// A task that runs a step once more, even if the journal says that the step has finished.
fn repetition_of<'p>(task: &QueuedStep<'p>) -> QueuedStep<'p> {
    QueuedStep {
        bypasses_journal: true,
        ..QueuedStep::new(task.step, task.phase)
    }
}

fn checks_address(step: &Step) -> bool {
    matches!(
        &step.action,
        Action::Wait(Wait {
            condition: Condition::HostHasAddress(_),
            ..
        })
    )
}

fn as_restart(step: &Step) -> Option<&RestartUnit> {
    match &step.action {
        Action::RestartUnit(restart) => Some(restart),
        _ => None,
    }
}

fn is_unit_down(step: &Step, observed: &Snapshot) -> Result<bool> {
    match as_restart(step) {
        Some(restart) => Ok(!restart.is_active(observed)?),
        None => Ok(false),
    }
}

/// The positions of the rollback's file edits that can safely run earlier than planned.
fn file_edits_safe_to_run_early(rollback: &[QueuedStep<'_>]) -> BTreeSet<usize> {
    let needs_matching_pod_cidrs = |restart: &RestartUnit| {
        distro::ALL
            .iter()
            .any(|distro| distro.needs_matching_pod_cidrs(&restart.unit))
    };
    let mut restarts = rollback.iter().filter_map(|task| as_restart(task.step));
    let files_follow_nodes = restarts.any(needs_matching_pod_cidrs);

    let mut positions = BTreeSet::new();
    for (position, task) in rollback.iter().enumerate() {
        // Stop at the eviction: the replacement pods still need the settings that later steps
        // revert.
        if matches!(task.step.action, Action::EvictPodsInRange(_)) {
            break;
        }
        if files_follow_nodes && recreated_node(task.step).is_some() {
            break;
        }
        let must_keep_order = |path| {
            distro::ALL
                .iter()
                .any(|distro| distro.must_restore_in_order(path))
        };
        let edited_path = task.step.action.path();
        if edited_path.is_some_and(|path| !must_keep_order(path)) {
            positions.insert(position);
        }
    }
    positions
}

/// The node that a step changes, if the change takes effect only when a unit there restarts.
fn node_needing_restart_after(step: &Step) -> Option<&str> {
    match &step.action {
        Action::HostCommand(command) => Some(&command.node),
        Action::HostMaintenance(HostMaintenance {
            node,
            task: Maintenance::RestoreFiles(_),
        }) => Some(node),
        action if action.path().is_some() => action.node(),
        _ => recreated_node(step),
    }
}

fn recreated_node(step: &Step) -> Option<&str> {
    match &step.action {
        Action::RecreateWithAddresses(recreate) if recreate.object.is(NODE) => {
            Some(&recreate.object.name)
        }
        _ => None,
    }
}

/// Tasks that run the rollback's first restart of each unit early, if that unit is down.
///
/// A rollback waits for nodes and their pods, so with a unit down it would never reach the step
/// that restarts the unit. The node's files are restored first, where that is safe to do early.
///
/// The rollback may make other changes to the node before the planned restart. The early restart
/// comes too soon to apply those. In that case it is not journaled, so that the unit is restarted a
/// second time at the planned position.
fn restart_units_that_are_down<'p>(rollback: &[QueuedStep<'p>]) -> Vec<QueuedStep<'p>> {
    let early_edits = file_edits_safe_to_run_early(rollback);
    let mut edits_by_node: HashMap<Option<&str>, Vec<&Step>> = HashMap::new();
    for &position in &early_edits {
        let step = rollback[position].step;
        edits_by_node
            .entry(step.action.node())
            .or_default()
            .push(step);
    }

    let mut nodes_needing_second_restart = HashSet::new();
    let mut units_already_listed = HashSet::new();
    let mut restarts = Vec::new();
    for (position, task) in rollback.iter().enumerate() {
        if !early_edits.contains(&position) {
            nodes_needing_second_restart.extend(node_needing_restart_after(task.step));
        }
        if let Some(RestartUnit { node, unit, .. }) = as_restart(task.step)
            && units_already_listed.insert((node, unit))
        {
            let run_before = edits_by_node
                .get(&Some(node.as_str()))
                .cloned()
                .unwrap_or_default();
            restarts.push(QueuedStep {
                bypasses_journal: nodes_needing_second_restart.contains(node.as_str()),
                precondition: Some(Precondition {
                    is_needed: is_unit_down,
                    run_before,
                }),
                ..QueuedStep::new(task.step, task.phase)
            });
        }
    }
    restarts
}

/// The part of a rollback that can bring a dead API server back.
///
/// Restoring a file disturbs at most the static pod that it defines, but a restart disturbs more.
/// So units are restarted only where they are down anyway, and on the node that the run restarted
/// last. That node is the likeliest cause of the outage.
fn restore_api_server<'p>(
    plan: &Plan,
    history: &History,
    rollback: &[QueuedStep<'p>],
) -> Vec<QueuedStep<'p>> {
    let suspect_node = last_restarted_node(plan, history);
    let mut recovery_steps = Vec::new();
    for position in file_edits_safe_to_run_early(rollback) {
        recovery_steps.push(QueuedStep::new(
            rollback[position].step,
            rollback[position].phase,
        ));
    }
    for mut restart in restart_units_that_are_down(rollback) {
        if restart.step.action.node() == suspect_node {
            restart.precondition = None;
        }
        recovery_steps.push(restart);
    }
    // The suspect node's steps come first, because `false` sorts before `true`.
    recovery_steps.sort_by_key(|recovery_step| recovery_step.step.action.node() != suspect_node);
    recovery_steps
}

/// The node on which the journal shows the latest restart of a unit. A worker's proxy to the API is
/// ignored, because restarting it takes no API server down.
fn last_restarted_node<'p>(plan: &'p Plan, history: &History) -> Option<&'p str> {
    let mut node_by_step = HashMap::new();
    for step in plan.steps_including_rollback() {
        if let Some(restart) = as_restart(step)
            && !distro::ALL
                .iter()
                .any(|distro| distro.is_api_proxy(&restart.unit))
        {
            node_by_step.insert(step.id.as_str(), restart.node.as_str());
        }
    }
    history
        .started_steps()
        .rev()
        .find_map(|id| node_by_step.get(id).copied())
}

/// Repeats the cleanup of a node's Flannel tunnel, if the next step recreates that node's pods or
/// probes its network.
///
/// When a Node is recreated, the old flanneld takes it for a peer, and routes the node's own
/// podCIDR into the tunnel. A run of the first release left that route in place, so neither the
/// pods nor the probe could work. The cleanup now deletes the route.
fn clean_tunnel_again<'p>(
    finished: &[QueuedStep<'p>],
    next: &QueuedStep<'_>,
) -> Vec<QueuedStep<'p>> {
    // The first release had no batches.
    if next.step.batch.is_some() {
        return Vec::new();
    }
    let node = match &next.step.action {
        Action::RecreateNodePods(recreate) => Some(&recreate.node),
        Action::Wait(Wait {
            condition: Condition::NodeNetworkWorks(probe),
            ..
        }) => probe.nodes.first(),
        _ => None,
    };
    let recreates_pods =
        |task: &&QueuedStep<'_>| matches!(task.step.action, Action::RecreateNodePods(_));
    let cleans_tunnel = |task: &&QueuedStep<'_>| match &task.step.action {
        Action::HostMaintenance(HostMaintenance {
            node: cleaned,
            task: Maintenance::CleanFlannelTunnel(_),
        }) => Some(cleaned) == node,
        _ => false,
    };
    // A node's steps are in this order: clean the tunnel (once for each address family), recreate
    // the pods, probe. So go backwards, past the pods' step if it has finished, and take the
    // cleanups.
    finished
        .iter()
        .rev()
        .skip_while(recreates_pods)
        .take_while(cleans_tunnel)
        .map(repetition_of)
        .collect()
}

/// Repeats the steps of the trial Service just before the first real Service is deleted.
///
/// The trial Service is a throwaway Service, which shows that the API servers can allocate an IP in
/// the new range. A plan of the first release created it before the API servers' flags had changed,
/// which proves nothing.
fn repeat_trial_service(tasks: &mut Vec<QueuedStep<'_>>, history: &History) {
    let is_about_service =
        |task: &QueuedStep<'_>| task.step.action.object().is_some_and(|id| id.is(SERVICE));
    let recreates_service = |task: &QueuedStep<'_>| {
        matches!(task.step.action, Action::RecreateWithAddresses(_)) && is_about_service(task)
    };
    let Some(first_deletion) = tasks.iter().position(recreates_service) else {
        return;
    };
    if history.has_record_of(&tasks[first_deletion].step.id) {
        return;
    }
    let edits_file = |task: &QueuedStep<'_>| task.step.action.path().is_some();
    let Some(last_file_edit) = tasks[..first_deletion].iter().rposition(edits_file) else {
        return;
    };
    let phase = tasks[first_deletion].phase;
    // In a plan of the first release, the only steps on a Service that precede the last edit of the
    // flags are the trial's. A newer plan has no such steps there, so nothing is repeated.
    let trial_tasks = tasks[..last_file_edit]
        .iter()
        .filter(|task| is_about_service(task) && !history.of(&task.step.id).skipped);
    let repeats: Vec<QueuedStep<'_>> = trial_tasks
        .map(|task| QueuedStep {
            phase,
            ..repetition_of(task)
        })
        .collect();
    tasks.splice(first_deletion..first_deletion, repeats);
}
