//! Edits, and the restarts and waits that make them take effect. The rollback has the same order:
//! it reverts each edit, and repeats each restart and wait.

use crate::error::Result;
use crate::plan::{Draft, RollbackStep, Step};

#[derive(Default)]
pub(crate) struct Sequence {
    /// The ids of the edits so far. If any of them has acted, the rollback repeats what follows.
    edits: Vec<String>,
    rollback: Vec<RollbackStep>,
}

impl Sequence {
    /// An empty sequence whose restarts and waits take up the edits that this rollback reverts.
    pub(crate) fn following(rollback: &[RollbackStep]) -> Self {
        let mut edits = super::triggers_of(rollback);
        edits.sort();
        edits.dedup();
        Self {
            edits,
            rollback: Vec::new(),
        }
    }

    pub(crate) fn has_edits(&self) -> bool {
        !self.edits.is_empty()
    }

    /// Adds a step whose action can be undone.
    pub(crate) fn edit(&mut self, step: Step, draft: &mut Draft) -> Result<()> {
        self.edits.push(step.id.clone());
        self.rollback.push(draft.add_edit(step)?);
        Ok(())
    }

    /// Adds steps that the rollback repeats as they are.
    pub(crate) fn then(
        &mut self,
        steps: impl IntoIterator<Item = Step>,
        draft: &mut Draft,
    ) -> Result<()> {
        for step in steps {
            self.then_or_in_rollback(step.clone(), step, draft)?;
        }
        Ok(())
    }

    /// Adds a step in whose place the rollback takes another, such as a wait for the old value.
    pub(crate) fn then_or_in_rollback(
        &mut self,
        step: Step,
        in_rollback: Step,
        draft: &mut Draft,
    ) -> Result<()> {
        draft.add_step(step)?;
        self.rollback
            .push(in_rollback.for_rollback().triggered_by(&self.edits));
        Ok(())
    }

    pub(crate) fn into_rollback(self) -> Vec<RollbackStep> {
        self.rollback
    }
}
