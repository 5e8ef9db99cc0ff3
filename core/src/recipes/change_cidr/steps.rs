//! The order of the move, and of the way back.

use super::survey::Survey;
use super::{files, forward, pods, pool, restarts};
use crate::error::Result;
use crate::plan::{Action, Condition, Draft, Move, Step, Target};

pub(super) fn write(survey: &Survey<'_>, draft: &mut Draft) -> Result<()> {
    draft.phase("Record which pools the new one replaces", None);
    let unmark = pool::mark(survey, draft)?;

    draft.phase("Let the new range through the firewall", None);
    let close_new = forward::allow_new(survey, draft)?;

    draft.phase("Write the new range into the nodes' files", None);
    let restore_files = files::write(survey, draft)?;

    draft.phase("Switch Calico to the new pool", None);
    let mut moving = pool::switch(survey, draft)?;
    let restore_agent = restarts::calico_node(survey, draft)?;

    draft.phase("Restart one node at a time", None);
    let restart_again = restarts::nodes(survey, draft)?;
    if survey.is_underway() || draft.steps().any(|step| matches!(step.action, Action::Restart { .. })) {
        // A DNS pod whose pool is gone may be out of reach until it is recreated.
        let dns = survey.has_dns && (!survey.old_pools.is_empty() || survey.pods.is_empty());
        draft.push(probe(
            "probe-new-range",
            "If the new range does not work, no pod has been moved yet.",
            &survey.ranges,
            dns,
        ))?;
    }

    let back = pool::way_back(survey);
    draft.phase("Recreate the pods", back.is_none().then_some("The pool that these pods came from no longer exists."));
    // Until the old pool is disabled, a pod can land in it that the snapshot does not show.
    if pods::replaced(survey).next().is_some() || survey.old_pools.iter().any(|pool| pool.is_enabled()) {
        let why = "A pod keeps its address for life. They go one at a time, and each disruption budget is honoured.";
        let id = draft.push(Step::new("recreate-pods", why, Action::RecreatePods { ranges: survey.ranges.clone() }))?;
        moving.extend(back.as_ref().map(|_| id));
        draft.push(probe(
            "probe-after-move",
            "Nothing is deleted unless this passes.",
            &survey.ranges,
            survey.has_dns,
        ))?;
    }

    draft.phase(
        "Delete the pods that nothing recreates",
        Some("A deleted pod that has no controller cannot be brought back."),
    );
    for pod in pods::unmanaged(survey) {
        let name = format!("delete-pod-{}", pod.id.full_name());
        draft.push(Step::new(
            &name,
            "It would lose its network with the old pool.",
            Action::Delete { target: Target::of(pod) },
        ))?;
    }

    draft.phase("Remove the old range", None);
    let restore_pools = pool::retire(survey, draft)?;
    let reopen_old = forward::remove_old(survey, draft)?;

    // The way back is the same move in the other direction, not these steps reversed.
    draft.roll_back(reopen_old.into_iter().rev());
    draft.roll_back(restore_pools);
    draft.roll_back(restore_files.into_iter().rev());
    draft.roll_back(pool::switch_back(survey, &moving));
    draft.roll_back(restore_agent);
    draft.roll_back(restart_again);
    if let Some(back) = back {
        let recreate = Step::new(
            "undo-recreate-pods",
            "They return to the old pool.",
            Action::RecreatePods { ranges: back.clone() },
        );
        draft.roll_back(
            [recreate, probe("undo-probe", "The old range must work again.", &back, survey.has_dns)]
                .map(|step| step.answering(&moving)),
        );
    }
    draft.roll_back(pool::settle_back(survey, &moving));
    draft.roll_back(close_new.into_iter().rev());
    draft.roll_back(unmark);
    Ok(())
}

fn probe(name: &str, why: &str, ranges: &Move, dns: bool) -> Step {
    Step::new(name, why, Action::wait(Condition::PodNetwork { ranges: ranges.clone(), dns }, 5))
}
