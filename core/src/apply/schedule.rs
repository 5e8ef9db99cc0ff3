//! Which steps a run takes, and in which order.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::journal::Journal;
use super::probe;
use super::repairs::{self, Repair};
use crate::error::{Error, Result};
use crate::plan::{Plan, Step};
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
    /// For a restart that is taken out of turn only if its unit is down: the edits that must then come first.
    pub only_if_down: Option<Vec<&'p Step>>,
    /// It is taken out of turn and leaves no record in the journal.
    pub is_extra: bool,
}

impl<'p> Task<'p> {
    pub(super) fn in_turn(step: &'p Step, phase: (usize, &'p str)) -> Self {
        Self {
            step,
            phase,
            only_if_down: None,
            is_extra: false,
        }
    }

    fn out_of_turn(repair: Repair<'p>, phase: (usize, &'p str)) -> Self {
        Self {
            step: repair.step,
            phase,
            only_if_down: repair.only_if_down,
            is_extra: repair.is_extra,
        }
    }
}

const ROLLBACK_PHASE: (usize, &str) = (1, "Roll back");

impl Settings {
    /// Refuses what the plan and its journal do not allow, before anything is touched.
    pub fn verify(&self, plan: &Plan, journal: &Journal) -> Result<()> {
        let known = || {
            plan.every_step()
                .map(|step| step.id.as_str())
                .chain([probe::CHECK])
        };
        if let Some(typed) = self
            .skip
            .iter()
            .find(|id| !known().any(|known| known == *id))
        {
            let hint = text::near_miss(typed, known())
                .map_or(String::new(), |id| format!("; did you mean {id}?"));
            return Err(Error::new(
                "option-invalid",
                format!("the plan has no step \"{typed}\" to skip{hint}"),
            ));
        }
        tasks(plan, journal, self, false).map(drop)
    }

    fn last_phase(&self, plan: &Plan) -> Result<usize> {
        let Some(typed) = self.until.as_deref().map(str::trim) else {
            return Ok(plan.phases().len());
        };
        let phases = || plan.phases().iter().zip(1..);
        let found = phases().find(|(phase, number)| {
            typed.parse() == Ok(*number) || phase.title.eq_ignore_ascii_case(typed)
        });
        found.map(|(_, number)| number).ok_or_else(|| {
            let known =
                text::listed(phases().map(|(phase, number)| format!("{number} ({})", phase.title)));
            Error::new(
                "option-invalid",
                format!("the plan has no phase \"{typed}\" to stop after; it has {known}"),
            )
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
            return Err(Error::new(
                "option-invalid",
                "a rollback has no phases to stop after",
            ));
        }
        let steps = plan.rollback(journal.started())?;
        tasks.extend(
            steps
                .into_iter()
                .map(|step| Task::in_turn(step, ROLLBACK_PHASE)),
        );
    } else if journal.is_rolling_back() {
        let message = "this journal's plan is being rolled back, or has been; finish that, then plan again and use a new journal";
        return Err(Error::new("journal-rolled-back", message));
    } else {
        for (phase, number) in plan.phases().iter().zip(1..=settings.last_phase(plan)?) {
            tasks.extend(
                phase
                    .steps
                    .iter()
                    .map(|step| Task::in_turn(step, (number, &phase.title))),
            );
        }
    }

    let steps: Vec<&Step> = tasks.iter().map(|task| task.step).collect();
    let Some(next) = steps.iter().position(|step| !journal.is_behind(step)) else {
        return Ok(VecDeque::new());
    };
    let phase = tasks[next].phase;
    let mut first = Vec::new();
    if settings.rollback && api_down {
        first = repairs::for_the_api_server(plan, journal, &steps[next..]);
    } else if settings.rollback {
        first = repairs::for_units_that_are_down(&steps[next..]);
    } else if let Some((position, trial)) = repairs::for_an_unproved_range(&steps, journal) {
        let phase = tasks[position].phase;
        tasks.splice(
            position..position,
            trial
                .into_iter()
                .map(|repair| Task::out_of_turn(repair, phase)),
        );
    }
    first.extend(repairs::for_a_stray_route(&steps[..next], steps[next]));
    first.retain(|repair| !journal.was_skipped(repair.step));
    tasks.splice(
        next..next,
        first
            .into_iter()
            .map(|repair| Task::out_of_turn(repair, phase)),
    );
    tasks.retain(|task| task.is_extra || !journal.is_behind(task.step));
    Ok(tasks.into())
}
