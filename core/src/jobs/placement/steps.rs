//! Adds the steps of a change of placement to the plan, and their rollback.

use super::context::PlacementContext;
use crate::action::wait::Condition;
use crate::action::wait::{FieldsChanged, PodAdmitted, RolledOut, Wait};
use crate::action::{Action, SetFields, Target};
use crate::error::Result;
use crate::plan::{Draft, RollbackStep, Step};
use crate::snapshot::views::{self, NODE};

const OWNER_TIMEOUT_MINUTES: u64 = 10;
/// A rollout gets this long, and one more minute for each pod.
const ROLLOUT_BASE_TIMEOUT_MINUTES: u64 = 10;

/// Adds the phases and their rollback. The plan waits for the rollout only if `rollout_finishes`.
pub(super) fn add_steps(
    context: &PlacementContext<'_>,
    policy_steps: Vec<Step>,
    rollout_finishes: bool,
    draft: &mut Draft,
) -> Result<()> {
    let owner_plan = &context.owner_plan;
    draft.start_phase("Make the change last");
    let mut owner_step_ids = Vec::new();
    for step in &owner_plan.steps {
        owner_step_ids.push(draft.add_step(step.clone())?);
    }
    // The policy is created before the workload is edited, because an owner may revert that edit at
    // once. A rollback removes the policy first, or else it would pin the restored pods again.
    add_policy_phase(policy_steps, draft)?;

    let owner_rollback = owner_plan.undo.clone();
    if context.live_edits.is_empty() {
        draft.add_rollback(owner_rollback);
        return Ok(());
    }

    draft.start_phase(&format!("Change {}", context.object.id));
    if owner_plan.owner_applies_edit {
        let wait = await_owner_step(context);
        let wait_for_revert = wait.undo();
        draft.add_step(wait)?;
        draft.add_rollback(owner_rollback);
        if let Some(undo) = wait_for_revert {
            draft.add_rollback([undo.step.triggered_by(&owner_step_ids)]);
        }
        add_rollout_waits(context, rollout_finishes, &owner_step_ids, draft)?;
    } else {
        let undo_edit = draft.add_edit(edit_workload_step(context))?;
        let edit_step_ids = undo_edit.triggers.clone();
        draft.add_rollback([undo_edit]);
        add_rollout_waits(context, rollout_finishes, &edit_step_ids, draft)?;
        draft.add_rollback(owner_rollback);
    }
    Ok(())
}

fn add_policy_phase(steps: Vec<Step>, draft: &mut Draft) -> Result<()> {
    draft.start_phase("Pin new pods at admission");
    let mut rollback = Vec::new();
    for step in steps {
        if let Some(undo) = step.undo() {
            rollback.insert(0, undo);
        }
        if let Some(check) = check_policy_is_gone(&step, &rollback) {
            rollback.push(check);
        }
        draft.add_step(step)?;
    }
    draft.add_rollback(rollback);
    Ok(())
}

/// If `step` checks that the policy pins new pods, returns the opposite check. The rollback runs it
/// after it has deleted the policy or its binding.
fn check_policy_is_gone(step: &Step, rollback: &[RollbackStep]) -> Option<RollbackStep> {
    let mut check = step.clone();
    let Action::Wait(Wait {
        condition: Condition::PodAdmitted(PodAdmitted { expects_spec, .. }),
        ..
    }) = &mut check.action
    else {
        return None;
    };
    *expects_spec = false;
    check.id = format!("{}-gone", step.id);
    check.reason =
        "The API server keeps applying a policy for a short time after it is deleted.".into();
    let deletions = rollback
        .iter()
        .filter(|undo| matches!(undo.step.action, Action::Delete(_)));
    Some(check.triggered_by(deletions.flat_map(|undo| &undo.triggers)))
}

fn await_owner_step(context: &PlacementContext<'_>) -> Step {
    let condition = FieldsChanged {
        object: context.object.id.clone(),
        edits: context.live_edits.clone(),
    };
    let reason = "This confirms that the owner has rendered the workload from the new values.";
    let wait = Wait::new(condition, OWNER_TIMEOUT_MINUTES);
    Step::new("await-owner", reason, wait)
}

fn edit_workload_step(context: &PlacementContext<'_>) -> Step {
    let action = SetFields {
        target: Target::of(context.object),
        edits: context.live_edits.clone(),
    };
    let reason = "All the fields change in one request, so that the pods are replaced only once.";
    Step::new("edit-workload", reason, action)
}

/// Adds a wait for the rollout to the plan, and another to the rollback. The second runs if any of
/// the steps in `trigger_ids` did.
fn add_rollout_waits(
    context: &PlacementContext<'_>,
    rollout_finishes: bool,
    trigger_ids: &[String],
    draft: &mut Draft,
) -> Result<()> {
    if rollout_finishes {
        draft.add_step(await_rollout_step(context, "await-rollout"))?;
    }
    // If the workload was already short of pods, the rollback would wait for them in vain.
    let was_fully_available = context.before.rollout_hold().is_none()
        && context
            .object
            .read::<views::Workload>()?
            .has_all_pods_ready();
    if was_fully_available {
        let wait = await_rollout_step(context, "await-rollout-back");
        draft.add_rollback([wait.triggered_by(trigger_ids)]);
    }
    Ok(())
}

fn await_rollout_step(context: &PlacementContext<'_>, step_id: &str) -> Step {
    let pod_count = match context.before.replicas {
        Some(replicas) => replicas,
        None => context.snapshot.all(NODE).count(),
    };
    let timeout_minutes = ROLLOUT_BASE_TIMEOUT_MINUTES + pod_count as u64;
    let condition = RolledOut {
        workload: context.object.id.clone(),
    };
    let reason = "The rollout is complete when every pod has been replaced and is available.";
    Step::new(step_id, reason, Wait::new(condition, timeout_minutes))
}
