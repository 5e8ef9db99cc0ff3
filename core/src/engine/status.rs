//! Works out from a journal how far its plan has come.

use std::collections::{BTreeSet, HashMap};

use super::journal::Journal;
use super::progress::{CurrentPhase, Stage, Status};
use crate::error::Result;
use crate::plan::{Plan, Step, typical_duration};

impl Journal {
    /// How far the plan, or its rollback, has come.
    pub fn status(&self, plan: &Plan) -> Result<Status> {
        let history = self.history();
        let rollback = plan.rollback(history.started_steps());
        let can_roll_back = rollback.is_ok();
        let steps = if self.is_rolling_back() {
            rollback?
        } else {
            plan.steps().collect()
        };
        let mut remaining = steps.clone();
        remaining.retain(|step| !history.of(&step.id).is_finished_or_skipped());
        let stage = self.stage(plan, remaining.is_empty());
        let next = remaining.first();
        let skipped = plan
            .steps_including_rollback()
            .filter(|step| history.of(&step.id).skipped);
        Ok(Status {
            stage,
            done: steps.len() - remaining.len(),
            total: steps.len(),
            next: next.map(|step| step.id.clone()),
            next_title: next.map(|step| step.title()),
            phase: next.and_then(|step| phase_of(plan, step)),
            skipped: skipped.map(|step| step.id.clone()).collect(),
            failure: self.failure().map(str::to_owned),
            todo: if stage == Stage::Applied {
                plan.todo()
            } else {
                Vec::new()
            },
            estimated_seconds_left: typical_duration(remaining.iter().copied()).as_secs(),
            cordoned_nodes: self.cordoned_nodes(plan),
            can_roll_back: can_roll_back && !matches!(stage, Stage::NotStarted | Stage::RolledBack),
            is_running: None,
            waiting_for: None,
        })
    }

    fn stage(&self, plan: &Plan, are_all_steps_done: bool) -> Stage {
        match (self.is_rolling_back(), are_all_steps_done) {
            (true, true) => Stage::RolledBack,
            (true, false) => Stage::RollingBack,
            (false, true) if !plan.is_blocked() => Stage::Applied,
            (false, _) if self.has_begun() => Stage::Applying,
            (false, _) => Stage::NotStarted,
        }
    }

    /// The nodes that the steps so far have cordoned, and have not uncordoned again.
    fn cordoned_nodes(&self, plan: &Plan) -> Vec<String> {
        let steps = plan.steps_including_rollback();
        let steps_by_id: HashMap<&str, &Step> =
            steps.map(|step| (step.id.as_str(), step)).collect();
        let mut cordoned = BTreeSet::new();
        for id in self.history().started_steps() {
            let Some(action) = steps_by_id.get(id).map(|step| &step.action) else {
                continue;
            };
            let (Some(is_cordoned), Some(node)) = (action.leaves_node_cordoned(), action.object())
            else {
                continue;
            };
            if is_cordoned {
                cordoned.insert(node.name);
            } else if self.history().of(id).finished {
                cordoned.remove(&node.name);
            }
        }
        cordoned.into_iter().collect()
    }
}

/// A step's phase. A step of the rollback has none.
fn phase_of(plan: &Plan, step: &Step) -> Option<CurrentPhase> {
    let mut phases = plan.phases().iter().zip(1..);
    let (phase, number) =
        phases.find(|(phase, _)| phase.steps.iter().any(|own| own.id == step.id))?;
    Some(CurrentPhase {
        number,
        title: phase.title.clone(),
    })
}
