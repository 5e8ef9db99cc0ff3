//! The result of looking for an object's owner.

use crate::finding::Finding;
use crate::plan::{RollbackStep, Step};
use serde_json::Value;

use crate::snapshot::Need;

/// The steps that make an edit last under an object's owner, and what can still revert it.
#[derive(Default)]
pub(crate) struct OwnerPlan {
    /// The owner as the user reads it, such as "the Helm release shop/web".
    pub owner: Option<String>,
    /// The steps that make the edit last. They run before the object itself is edited.
    pub steps: Vec<Step>,
    /// The rollback of `steps`, in the order in which it runs.
    pub undo: Vec<RollbackStep>,
    /// Whether the owner updates the object after `steps`, so that the plan only has to wait.
    pub owner_applies_edit: bool,
    /// Summary lines that say what `steps` change.
    pub changes: Vec<String>,
    /// Summary lines that name the events which the edit survives.
    pub survives: Vec<String>,
    /// Summary lines that name the events which revert the edit.
    pub undone_by: Vec<String>,
    /// The finding about what can still revert the edit.
    pub revert_finding: Option<Finding>,
    /// Any other findings.
    pub findings: Vec<Finding>,
    /// The edited part of the object as the chart's values set it, or null if that is not known.
    pub values: Value,
    /// Whether the object comes from a chart whose values path for the edited part is not known.
    pub needs_values_path: bool,
    /// The objects and files that were looked for, and that the snapshot lacks.
    pub needs: Vec<Need>,
}

impl OwnerPlan {
    pub(super) fn for_owner(owner: impl Into<String>) -> Self {
        Self {
            owner: Some(owner.into()),
            ..Self::default()
        }
    }

    /// Adds a step. The rollback undoes it before it undoes the earlier steps.
    pub(super) fn push_with_undo(&mut self, step: Step) {
        if let Some(undo) = step.undo() {
            self.undo.insert(0, undo);
        }
        self.steps.push(step);
    }
}
