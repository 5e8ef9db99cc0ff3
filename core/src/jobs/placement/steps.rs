//! The steps, and their rollback.

use super::Survey;
use crate::error::Result;
use crate::plan::{Action, Condition, Draft, RollbackStep, Step, Target};
use crate::snapshot::views;

/// `finishes` says whether the rollout is expected to, and so is worth waiting for.
pub(super) fn write(
    survey: Survey<'_>,
    policy: Vec<Step>,
    finishes: bool,
    draft: &mut Draft,
) -> Result<()> {
    let Survey {
        object,
        before,
        live,
        custody,
        snapshot,
        ..
    } = survey;
    draft.phase("Make the change last", None);
    let mut causes = Vec::new();
    for step in custody.steps {
        causes.push(draft.push(step)?);
    }
    // The policy comes before the edit, which an owner may revert at once. It also goes first, or it would pin the pods again.
    draft.phase("Pin new pods at admission", None);
    let mut lifted = Vec::new();
    for step in policy {
        lifted.splice(..0, step.undo());
        lifted.extend(released(&step, &lifted));
        draft.push(step)?;
    }
    draft.add_rollback(lifted);
    if live.is_empty() {
        draft.add_rollback(custody.undo);
        return Ok(());
    }

    draft.phase(&format!("Change {}", object.id), None);
    let mut later = Vec::new();
    if custody.renders {
        let changed = Action::wait(
            Condition::Changed {
                object: object.id.clone(),
                edits: live,
            },
            10,
        );
        let step = Step::new(
            "await-owner",
            "This shows that the chart has taken the values.",
            changed,
        );
        let back = step.undo().map(|undo| undo.step.triggered_by(&causes));
        draft.push(step)?;
        draft.add_rollback(custody.undo.into_iter().chain(back));
    } else {
        let action = Action::SetFields {
            target: Target::of(object),
            edits: live,
        };
        let undo = draft.edit(Step::new(
            "edit-workload",
            "All in one request, so that the pods roll once.",
            action,
        ))?;
        (causes, later) = (undo.triggers.clone(), custody.undo);
        draft.add_rollback([undo]);
    }
    let pods = before
        .replicas
        .unwrap_or_else(|| snapshot.all(views::NODE).count());
    let rollout = |id: &str| {
        let wait = Action::wait(
            Condition::RolledOut {
                workload: object.id.clone(),
            },
            10 + pods as u64,
        );
        Step::new(id, "Every pod must be replaced, and available.", wait)
    };
    if finishes {
        draft.push(rollout("await-rollout"))?;
    }
    // A workload that was short of pods before would be waited for in vain.
    let was_whole = before.hold().is_none() && object.read::<views::Workload>()?.is_whole();
    draft.add_rollback(
        was_whole
            .then(|| rollout("await-rollout-back").triggered_by(&causes))
            .into_iter()
            .chain(later),
    );
    Ok(())
}

/// For the check of a policy that the plan binds, the check that it has let go.
fn released(step: &Step, undone: &[RollbackStep]) -> Option<RollbackStep> {
    let mut back = Step {
        id: format!("{}-gone", step.id),
        reason: "Admission lags behind a deletion.".into(),
        ..step.clone()
    };
    let Action::Wait {
        condition: Condition::Admitted { given, .. },
        ..
    } = &mut back.action
    else {
        return None;
    };
    *given = false;
    let deleted = undone
        .iter()
        .filter(|undo| matches!(undo.step.action, Action::Delete { .. }));
    Some(back.triggered_by(deleted.flat_map(|undo| &undo.triggers)))
}
