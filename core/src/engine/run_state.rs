//! What all the lanes of a run share: the plan, the journal and the progress.

use super::journal::Journal;
use crate::action::Settings;
use crate::plan::{Phase, Plan, Step};

pub(super) struct RunState<'p> {
    pub plan: &'p Plan,
    pub settings: &'p Settings,
    pub journal: Journal,
    /// The records of the extra tasks. They stay in memory, and are never written to the journal.
    pub extra_journal: Journal,
    pub steps_done: usize,
    pub steps_in_total: usize,
    pub announced_phase: Option<usize>,
    /// The phase before whose first change the plan must be checked once more.
    phase_to_recheck: Option<&'p Phase>,
}

impl<'p> RunState<'p> {
    pub(super) fn new(plan: &'p Plan, journal: Journal, settings: &'p Settings) -> Self {
        let first_irreversible = plan
            .phases()
            .iter()
            .find(|phase| phase.no_way_back.is_some());
        let needs_recheck = |phase: &&Phase| {
            phase
                .steps
                .iter()
                .any(|step| step.action.behavior().needs_recheck)
        };
        Self {
            plan,
            settings,
            journal,
            extra_journal: Journal::default(),
            steps_done: 0,
            steps_in_total: 1,
            announced_phase: None,
            phase_to_recheck: first_irreversible.filter(needs_recheck),
        }
    }

    /// Whether the plan must be checked again before this step. This is true at most once in a run,
    /// and only if no step of the phase has started.
    pub(super) fn take_recheck_before(&mut self, step: &Step) -> bool {
        let has_step = |phase: &mut &Phase| phase.steps.iter().any(|other| other.id == step.id);
        let Some(phase) = self.phase_to_recheck.take_if(has_step) else {
            return false;
        };
        let history = self.journal.history();
        !phase
            .steps
            .iter()
            .any(|other| history.of(&other.id).started)
    }
}
