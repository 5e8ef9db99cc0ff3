//! A piece of a plan that several jobs use, such as "restart and wait".

use crate::plan::{RollbackStep, Step, Summary};

/// A group of steps, together with their rollback and their lines of the summary.
/// [`Draft::add_change`] adds it to a plan.
#[derive(Default)]
#[must_use]
pub(crate) struct Change {
    pub steps: Vec<Step>,
    /// In the order in which the rollback takes them.
    pub undo: Vec<RollbackStep>,
    pub summary: Summary,
}

impl Change {
    /// A change of one step, with the rollback step that reverts it, if its action can be undone.
    pub(crate) fn of_edit(step: Step) -> Self {
        let undo = step.undo().into_iter().collect();
        Self {
            steps: vec![step],
            undo,
            summary: Summary::default(),
        }
    }

    /// Steps that the rollback repeats unchanged, if one of the `triggers` has acted. For example,
    /// a restart is needed again once the rollback has restored a setting.
    pub(crate) fn repeated_in_rollback(steps: Vec<Step>, triggers: &[String]) -> Self {
        let undo = steps
            .iter()
            .map(|step| step.clone().for_rollback().triggered_by(triggers))
            .collect();
        Self {
            steps,
            undo,
            summary: Summary::default(),
        }
    }
}
