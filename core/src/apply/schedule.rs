//! Which steps a run takes, and in which order.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use super::journal::Journal;
use super::probe;
use crate::error::{Error, Result};
use crate::plan::{Action, Plan, Step};
use crate::text;

/// What the caller asks of a run.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub rollback: bool,
    /// The number or title of the last phase to run.
    pub until: Option<String>,
    pub skip: BTreeSet<String>,
    /// In place of each step's own limit.
    pub timeout: Option<Duration>,
    pub probe_image: String,
    /// Tells this process's probe pods from any other's.
    pub probe_tag: String,
    pub entropy: Entropy,
}

/// Random bytes from the operating system, from which a run's tokens are made.
#[derive(Clone, Default)]
pub struct Entropy(pub [u8; 32]);

impl std::fmt::Debug for Entropy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Entropy")
    }
}

pub(super) struct Task<'p> {
    pub step: &'p Step,
    /// Its phase's number and title.
    pub phase: (usize, &'p str),
    /// A restart that is taken out of turn only if its unit is down.
    pub only_if_down: bool,
}

impl Settings {
    /// Refuses what the plan and its journal do not allow, before anything is touched.
    pub fn verify(&self, plan: &Plan, journal: &Journal) -> Result<()> {
        let known = || plan.every_step().map(|step| step.id.as_str()).chain([probe::CHECK]);
        if let Some(typed) = self.skip.iter().find(|id| !known().any(|known| known == *id)) {
            let hint = text::near_miss(typed, known()).map_or(String::new(), |id| format!("; did you mean {id}?"));
            return Err(Error::new("option-invalid", format!("the plan has no step \"{typed}\" to skip{hint}")));
        }
        tasks(plan, journal, self, false).map(drop)
    }

    fn last_phase(&self, plan: &Plan) -> Result<usize> {
        let Some(typed) = self.until.as_deref().map(str::trim) else { return Ok(plan.phases().len()) };
        let phases = || plan.phases().iter().zip(1..);
        let found =
            phases().find(|(phase, number)| typed.parse() == Ok(*number) || phase.title.eq_ignore_ascii_case(typed));
        found.map(|(_, number)| number).ok_or_else(|| {
            let known = text::listed(phases().map(|(phase, number)| format!("{number} ({})", phase.title)));
            Error::new("option-invalid", format!("the plan has no phase \"{typed}\" to stop after; it has {known}"))
        })
    }
}

/// The steps that remain.
pub(super) fn tasks<'p>(
    plan: &'p Plan,
    journal: &Journal,
    settings: &Settings,
    api_down: bool,
) -> Result<VecDeque<Task<'p>>> {
    let mut tasks = Vec::new();
    if settings.rollback {
        if settings.until.is_some() {
            return Err(Error::new("option-invalid", "a rollback has no phases to stop after"));
        }
        let steps = plan.rollback(journal.started())?;
        tasks.extend(steps.iter().map(|step| undo(step, false)));
        if api_down {
            tasks.splice(..0, repairs(plan, journal, &steps));
        } else if let Some(last) = steps.iter().rposition(|step| step.action.path().is_some()) {
            // Later steps wait for pods on every node, so a unit that is down goes as soon as its files are back.
            let revivals = steps[last..].iter().filter(|step| is_restart(step)).map(|step| undo(step, true));
            tasks.splice(last + 1..last + 1, revivals);
        }
    } else if journal.is_rolling_back() {
        let message =
            "this journal's plan is being rolled back, or has been; finish that, then plan again and use a new journal";
        return Err(Error::new("journal-rolled-back", message));
    } else {
        for (phase, number) in plan.phases().iter().zip(1..=settings.last_phase(plan)?) {
            tasks.extend(phase.steps.iter().map(|step| Task {
                step,
                phase: (number, &*phase.title),
                only_if_down: false,
            }));
        }
    }
    tasks.retain(|task| !journal.is_behind(task.step));
    Ok(tasks.into())
}

fn undo(step: &Step, only_if_down: bool) -> Task<'_> {
    Task { step, phase: (1, "Roll back"), only_if_down }
}

fn is_restart(step: &Step) -> bool {
    matches!(step.action, Action::Restart { .. })
}

/// The part of a rollback that can bring a dead API server back, and so cannot wait for its turn.
///
/// Restoring a file does no harm. A restart does, so out of turn it is only for the node that was
/// restarted last, and for units that are down anyway.
fn repairs<'p>(plan: &'p Plan, journal: &Journal, rollback: &[&'p Step]) -> Vec<Task<'p>> {
    let restarts: HashMap<&str, &Step> =
        plan.every_step().filter(|step| is_restart(step)).map(|step| (&*step.id, step)).collect();
    let suspect = journal.started().rev().find_map(|id| restarts.get(id)?.action.node());
    // A controller manager's manifest must wait its turn: out of step with the Nodes, it would crash.
    let is_harmless = |path: &str| !path.ends_with("/kube-controller-manager.yaml");
    let repairs = rollback.iter().filter(|step| is_restart(step) || step.action.path().is_some_and(is_harmless));
    let mut repairs: Vec<Task<'p>> =
        repairs.map(|step| undo(step, is_restart(step) && step.action.node() != suspect)).collect();
    repairs.sort_by_key(|task| task.step.action.node() != suspect);
    repairs
}
