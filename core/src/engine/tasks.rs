//! Builds a run's queue of steps, which are called tasks there, from the plan, the journal and the
//! caller's options. It also refuses options that do not fit the plan.

use super::journal::Journal;
use super::preflight::{PROBE_CHECK_ID, ROLLBACK_CHECK_ID, RUNNER_POD_CHECK_ID};
use crate::action::Settings;
use crate::error::{Error, Result};
use crate::finding::Code;
use crate::plan::{Batch, Plan, Step};
use crate::snapshot::Snapshot;
use crate::text;
use crate::text::listed;

/// A step in a run's queue.
pub(crate) struct QueuedStep<'p> {
    pub step: &'p Step,
    pub phase: PhaseLabel<'p>,
    /// Whether this is an extra run of the step, which the journal does not record. The step then
    /// still runs at its planned position or, if it has already finished there, stays finished.
    pub bypasses_journal: bool,
    pub precondition: Option<Precondition<'p>>,
    /// Whether the step is taken out of its batch, as when it runs earlier than planned.
    pub runs_alone: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct PhaseLabel<'p> {
    /// Counted from 1.
    pub number: usize,
    pub title: &'p str,
}

/// Makes a task depend on one observation. The task is dropped if the observation fails, or shows
/// that the task is not needed. For example, a rollback restarts a unit early only if it is down.
pub(crate) struct Precondition<'p> {
    /// Decides from an observation of the step's own queries.
    pub is_needed: fn(&Step, &Snapshot) -> Result<bool>,
    /// The steps that must run before the task, if it is needed.
    pub run_before: Vec<&'p Step>,
}

impl<'p> QueuedStep<'p> {
    pub(crate) fn new(step: &'p Step, phase: PhaseLabel<'p>) -> Self {
        Self {
            step,
            phase,
            bypasses_journal: false,
            precondition: None,
            runs_alone: false,
        }
    }

    /// The batch in which the task runs.
    pub(super) fn batch(&self) -> Option<&'p Batch> {
        self.step.batch.as_ref().filter(|_| !self.runs_alone)
    }
}

/// All the steps of an apply or a rollback, including those that are already finished.
pub(crate) fn tasks<'p>(
    plan: &'p Plan,
    journal: &Journal,
    settings: &Settings,
) -> Result<Vec<QueuedStep<'p>>> {
    if settings.rollback {
        if settings.until.is_some() {
            return Err(Error::new(
                "option-invalid",
                "a rollback has no phases to stop after",
            ));
        }
        let phase = PhaseLabel {
            number: 1,
            title: "Roll back",
        };
        let steps = plan.rollback(journal.history().started_steps())?;
        return Ok(steps
            .into_iter()
            .map(|step| QueuedStep::new(step, phase))
            .collect());
    }
    if journal.is_rolling_back() {
        let message = "a rollback of this journal's plan has begun; finish the rollback, then \
            plan again and use a new journal";
        return Err(Error::new("journal-rolled-back", message));
    }
    let mut tasks = Vec::new();
    for (phase, number) in plan.phases().iter().zip(1..=last_phase(plan, settings)?) {
        let label = PhaseLabel {
            number,
            title: &phase.title,
        };
        tasks.extend(phase.steps.iter().map(|step| QueuedStep::new(step, label)));
    }
    Ok(tasks)
}

/// The number of the last phase to run.
fn last_phase(plan: &Plan, settings: &Settings) -> Result<usize> {
    let Some(typed) = settings.until.as_deref().map(str::trim) else {
        return Ok(plan.phases().len());
    };
    let mut known = Vec::new();
    for (phase, number) in plan.phases().iter().zip(1..) {
        if typed.parse() == Ok(number) || phase.title.eq_ignore_ascii_case(typed) {
            return Ok(number);
        }
        known.push(format!("{number} ({})", phase.title));
    }
    let message = format!(
        "the plan has no phase \"{typed}\" to stop after; it has {}",
        listed(known)
    );
    Err(Error::new("option-invalid", message))
}

impl Settings {
    /// Refuses options that the plan and its journal do not allow, before anything is touched.
    pub fn verify(&self, plan: &Plan, journal: &Journal) -> Result<()> {
        let step_ids = || {
            plan.steps_including_rollback()
                .map(|step| step.id.as_str())
                .chain([PROBE_CHECK_ID, ROLLBACK_CHECK_ID, RUNNER_POD_CHECK_ID])
        };
        let is_known = |typed: &String| step_ids().any(|id| id == *typed);
        if let Some(typed) = self.skip.iter().find(|typed| !is_known(typed)) {
            let mut message = format!("the plan has no step \"{typed}\" to skip");
            if let Some(id) = text::closest_word(typed, step_ids()) {
                message += &format!("; did you mean {id}?");
            }
            return Err(Error::new("option-invalid", message));
        }
        self.verify_accepted_risks()?;
        // Building the queue checks `until`, and that the journal allows this kind of run.
        tasks(plan, journal, self)?;
        Ok(())
    }

    fn verify_accepted_risks(&self) -> Result<()> {
        if !self.rollback && !self.accept.is_empty() {
            let message =
                "only a rollback takes `accept`; the risks of a plan are accepted in its intent";
            return Err(Error::new("option-invalid", message));
        }
        let is_risk = |code: &&String| Code::risk_names().any(|risk| risk == *code);
        let Some(unknown) = self.accept.iter().find(|code| !is_risk(code)) else {
            return Ok(());
        };
        let mut message = format!("\"{unknown}\" is not the code of a risk");
        if let Some(risk) = text::closest_word(unknown, Code::risk_names()) {
            message += &format!("; did you mean {risk}?");
        }
        Err(Error::new("option-invalid", message))
    }
}
