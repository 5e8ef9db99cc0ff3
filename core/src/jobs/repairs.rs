//! Steps that a run takes out of turn, because the steps before them could not succeed otherwise.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::action::host::{HostMaintenance, Maintenance};
use crate::action::wait::{Condition, Wait};
use crate::action::{Action, History, RestartUnit, Settings};
use crate::distro;
use crate::engine::{Precondition, Task};
use crate::error::Result;
use crate::plan::{Plan, Step};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, SERVICE};

/// Inserts the repairs among a run's tasks.
pub(crate) fn add_repairs<'p>(
    tasks: &mut Vec<Task<'p>>,
    plan: &Plan,
    history: &History,
    settings: &Settings,
    api_is_down: bool,
) {
    let is_remaining = |task: &Task<'_>| !history.of(&task.step.id).is_finished_or_skipped();
    let Some(next) = tasks.iter().position(is_remaining) else {
        return;
    };
    let mut repairs = if !settings.rollback {
        repeat_trial_service(tasks, history);
        Vec::new()
    } else if api_is_down {
        restore_api_server(plan, history, &tasks[next..])
    } else {
        restart_units_that_are_down(&tasks[next..])
    };
    repairs.extend(clean_tunnel_again(&tasks[..next], &tasks[next]));
    repairs.retain(|repair| !history.of(&repair.step.id).skipped);
    for repair in &mut repairs {
        repair.phase = tasks[next].phase;
    }
    tasks.splice(next..next, repairs);
}

/// A task that runs a step once more, whatever the journal says about it.
fn extra<'p>(task: &Task<'p>) -> Task<'p> {
    Task {
        bypasses_journal: true,
        ..Task::new(task.step, task.phase)
    }
}

fn as_restart(step: &Step) -> Option<&RestartUnit> {
    match &step.action {
        Action::RestartUnit(restart) => Some(restart),
        _ => None,
    }
}

fn is_unit_down(step: &Step, seen: &Snapshot) -> Result<bool> {
    match as_restart(step) {
        Some(restart) => Ok(!restart.is_active(seen)?),
        None => Ok(false),
    }
}

/// The positions of the rollback's file edits that do no harm ahead of their turn.
fn harmless_file_edits(rollback: &[Task<'_>]) -> BTreeSet<usize> {
    let mut positions = BTreeSet::new();
    for (position, task) in rollback.iter().enumerate() {
        // A setting that is restored after the pods is one that they need on their way back.
        if matches!(task.step.action, Action::EvictPodsInRange(_)) {
            break;
        }
        let must_wait = |path| {
            distro::ALL
                .iter()
                .any(|distro| distro.must_restore_in_order(path))
        };
        if task.step.action.path().is_some_and(|path| !must_wait(path)) {
            positions.insert(position);
        }
    }
    positions
}

/// The node that a step changes in a way that only a later restart takes up.
fn node_needing_restart_after(step: &Step) -> Option<&str> {
    match &step.action {
        Action::HostCommand(command) => Some(&command.node),
        Action::RecreateWithAddresses(recreate) if recreate.object.is(NODE) => {
            Some(&recreate.object.name)
        }
        action if action.path().is_some() => action.node(),
        _ => None,
    }
}

/// The rollback's first restart of each unit, to be taken early if that unit is down.
///
/// The steps of a rollback wait for nodes and their pods. So in their own order they could not
/// bring such a unit back. The node's files are restored first. If other changes to the node come
/// before the restart's own place, it runs there again.
fn restart_units_that_are_down<'p>(rollback: &[Task<'p>]) -> Vec<Task<'p>> {
    let early_edits = harmless_file_edits(rollback);
    let mut edits_by_node: HashMap<Option<&str>, Vec<&Step>> = HashMap::new();
    for &position in &early_edits {
        let step = rollback[position].step;
        edits_by_node
            .entry(step.action.node())
            .or_default()
            .push(step);
    }

    let mut changed_nodes = HashSet::new();
    let mut units = HashSet::new();
    let mut restarts = Vec::new();
    for (position, task) in rollback.iter().enumerate() {
        if !early_edits.contains(&position) {
            changed_nodes.extend(node_needing_restart_after(task.step));
        }
        if let Some(RestartUnit { node, unit }) = as_restart(task.step)
            && units.insert((node, unit))
        {
            let first = edits_by_node
                .get(&Some(node.as_str()))
                .cloned()
                .unwrap_or_default();
            restarts.push(Task {
                bypasses_journal: changed_nodes.contains(node.as_str()),
                precondition: Some(Precondition {
                    is_needed: is_unit_down,
                    first,
                }),
                ..Task::new(task.step, task.phase)
            });
        }
    }
    restarts
}

/// The part of a rollback that can bring a dead API server back.
///
/// Restoring a file does no harm, but a restart does. So units are restarted only on the node that
/// was restarted last, and wherever they are down anyway.
fn restore_api_server<'p>(plan: &Plan, history: &History, rollback: &[Task<'p>]) -> Vec<Task<'p>> {
    let suspect = last_restarted_node(plan, history);
    let mut repairs = Vec::new();
    for position in harmless_file_edits(rollback) {
        repairs.push(Task::new(rollback[position].step, rollback[position].phase));
    }
    for mut restart in restart_units_that_are_down(rollback) {
        if restart.step.action.node() == suspect {
            restart.precondition = None;
        }
        repairs.push(restart);
    }
    repairs.sort_by_key(|repair| repair.step.action.node() != suspect);
    repairs
}

/// A worker's proxy to the API does not count: its restart takes no API server down.
fn last_restarted_node<'p>(plan: &'p Plan, history: &History) -> Option<&'p str> {
    let mut node_by_step = HashMap::new();
    for step in plan.every_step() {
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

/// Cleans a node's Flannel tunnel once more, if the run goes on with that node's pods or its probe.
/// A run of the first release left a route there with which neither could succeed.
fn clean_tunnel_again<'p>(finished: &[Task<'p>], next: &Task<'_>) -> Vec<Task<'p>> {
    let node = match &next.step.action {
        Action::RecreateNodePods(recreate) => Some(&recreate.node),
        Action::Wait(Wait {
            condition: Condition::NodeNetworkWorks(probe),
            ..
        }) => probe.nodes.first(),
        _ => None,
    };
    let recreates_pods = |task: &&Task<'_>| matches!(task.step.action, Action::RecreateNodePods(_));
    let cleans_tunnel = |task: &&Task<'_>| match &task.step.action {
        Action::HostMaintenance(HostMaintenance {
            node: cleaned,
            task: Maintenance::CleanFlannelTunnel(_),
        }) => Some(cleaned) == node,
        _ => false,
    };
    finished
        .iter()
        .rev()
        .skip_while(recreates_pods)
        .take_while(cleans_tunnel)
        .map(extra)
        .collect()
}

/// A plan of the first release tried the new service range before the API servers' flags had
/// changed, which proves nothing. Its trial is repeated just before the first Service is deleted.
fn repeat_trial_service(tasks: &mut Vec<Task<'_>>, history: &History) {
    let is_about_service =
        |task: &Task<'_>| task.step.action.object().is_some_and(|id| id.is(SERVICE));
    let recreates_service = |task: &Task<'_>| {
        matches!(task.step.action, Action::RecreateWithAddresses(_)) && is_about_service(task)
    };
    let Some(first_deletion) = tasks.iter().position(recreates_service) else {
        return;
    };
    if history.mentions(&tasks[first_deletion].step.id) {
        return;
    }
    let edits_file = |task: &Task<'_>| task.step.action.path().is_some();
    let Some(last_file_edit) = tasks[..first_deletion].iter().rposition(edits_file) else {
        return;
    };
    let phase = tasks[first_deletion].phase;
    let trial = tasks[..last_file_edit]
        .iter()
        .filter(|task| is_about_service(task) && !history.of(&task.step.id).skipped);
    let repeats: Vec<Task<'_>> = trial
        .map(|task| Task {
            phase,
            ..extra(task)
        })
        .collect();
    tasks.splice(first_deletion..first_deletion, repeats);
}
