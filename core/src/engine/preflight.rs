//! The checks before a run: whether the plan may be applied at all, and which hosts, API rights and
//! probe pods it needs.

use std::collections::BTreeSet;

use crate::action::wait::probe_preflight;
use crate::action::{Action, ApiPath, Right, Settings};
use crate::error::{Error, Result};
use crate::plan::{Plan, Step};
use crate::text::listed;

/// The id under which the check of the probe pods is reported, and by which it can be skipped.
pub(super) const PROBE_CHECK_ID: &str = "check-probe";
/// The id for skipping the check that compares a rollback with the cluster's current state.
pub(crate) const ROLLBACK_CHECK_ID: &str = "check-rollback";
/// The id for skipping the check that a run from inside the cluster does not disrupt its own pod.
pub(crate) const RUNNER_POD_CHECK_ID: &str = "check-own-pod";

/// Refuses a plan that must not be applied to any cluster. Otherwise it returns the UID that the
/// cluster's `kube-system` namespace must have.
pub fn check_applicable(plan: &Plan) -> Result<&str> {
    if plan.is_rollback_preview() {
        return Err(Error::new(
            "plan-invalid",
            "this is the preview of a rollback; roll back the original plan with its journal",
        ));
    }
    if plan.is_blocked() {
        return Err(Error::new(
            "plan-blocked",
            "the plan is blocked; clear its blockers and plan again",
        ));
    }
    if plan.is_predicted() {
        return Err(Error::new(
            "plan-predicted",
            "the plan is from a simulated snapshot; plan from a capture",
        ));
    }
    let Some(cluster) = plan.cluster() else {
        return Err(Error::new(
            "wrong-cluster",
            "the plan does not say which cluster it is for, because its snapshot lacked the \
             namespace kube-system; plan from a capture",
        ));
    };
    if let Some(step) = plan
        .steps_including_rollback()
        .find(|step| !step.action.can_run_in_this_version())
    {
        return Err(Error::new(
            "plan-invalid",
            format!(
                "this version cannot run the step {}; upgrade kuberefit",
                step.id
            ),
        ));
    }
    let open_risks: BTreeSet<&str> = plan.open_risks().map(|risk| risk.code.as_str()).collect();
    if !open_risks.is_empty() && !plan.is_empty() {
        let message = format!(
            "the intent does not accept {}; remove the cause of each risk or list its code under \
             `accept`, and plan again",
            listed(open_risks)
        );
        return Err(Error::new("risk-open", message));
    }
    Ok(cluster)
}

impl Plan {
    /// Whether a run would get as far as contacting the cluster. The plan is not blocked, has no open
    /// risk, and was made from a real snapshot that identifies its cluster.
    pub fn can_apply(&self) -> bool {
        self.check_can_apply().is_ok()
    }

    /// Like [`can_apply`](Self::can_apply).
    ///
    /// # Errors
    ///
    /// The plan cannot be applied. The error is the one that a run would give.
    pub fn check_can_apply(&self) -> Result<()> {
        check_applicable(self).map(drop)
    }
}

/// The actions of the plan and its rollback, apart from those that are skipped.
fn unskipped_actions<'p>(plan: &'p Plan, settings: &Settings) -> impl Iterator<Item = &'p Action> {
    let unskipped = plan
        .steps_including_rollback()
        .filter(|step| !settings.skip.contains(&step.id));
    unskipped.map(|step| &step.action)
}

/// The nodes on whose machines the plan or its rollback needs a shell.
pub fn hosts<'p>(plan: &'p Plan, settings: &Settings) -> BTreeSet<&'p str> {
    unskipped_actions(plan, settings)
        .filter_map(|action| action.subject().host())
        .collect()
}

/// The requests that the API server must allow for the plan and its rollback.
pub fn rights(plan: &Plan, settings: &Settings) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    for action in unskipped_actions(plan, settings) {
        if let Some(object) = action.object() {
            rights.extend(Right::to(&["get"], ApiPath::of(&object)));
        }
        rights.extend(action.rights());
    }
    rights
}

/// Whether the plan or its rollback starts probe pods.
pub fn has_probes(plan: &Plan, settings: &Settings) -> bool {
    unskipped_actions(plan, settings).any(|action| action.probe_nodes().is_some())
}

/// The step that checks whether probe pods can start, if the plan uses probes.
pub fn probe_check(plan: &Plan, settings: &Settings) -> Option<Step> {
    if settings.skip.contains(PROBE_CHECK_ID) {
        return None;
    }
    let unskipped = plan
        .steps()
        .filter(|step| !settings.skip.contains(&step.id));
    let action = probe_preflight(unskipped.map(|step| &step.action))?;
    Some(Step::new(
        PROBE_CHECK_ID,
        "A node that cannot start a probe pod would stop the run halfway.",
        action,
    ))
}
