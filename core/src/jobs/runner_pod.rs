//! Protects a run that is itself in a pod of the cluster that it changes.
//!
//! A step that evicts that pod, or moves the API server's cluster IP, would end the run halfway. So
//! the runner makes this check before it applies a plan or rolls one back.

use super::blocks::downtime::workload_of;
use crate::action::{Action, History, Settings};
use crate::engine::RUNNER_POD_CHECK_ID;
use crate::error::{Error, Result};
use crate::plan::{Plan, Step};
use crate::snapshot::views::{POD, api_service};
use crate::snapshot::{Object, Snapshot};

/// Fails if the pod with this UID is in the cluster, and a step would end it or its access to the
/// API server. A pod of another cluster is in no danger.
pub fn refuse_to_cut_off_runner_pod(
    plan: &Plan,
    fresh: &Snapshot,
    settings: &Settings,
    pod_uid: &str,
) -> Result<()> {
    if settings.skip.contains(RUNNER_POD_CHECK_ID) {
        return Ok(());
    }
    let Some(runner_pod) = fresh
        .all(POD)
        .find(|pod| pod.uid.as_deref() == Some(pod_uid))
    else {
        return Ok(());
    };
    for step in plan
        .steps()
        .filter(|step| !settings.skip.contains(&step.id))
    {
        if let Some(harm) = harm_to(runner_pod, step, fresh)? {
            let message = format!(
                "this program runs in {}, and step {} would {harm}; run it from outside the cluster",
                runner_pod.id, step.id
            );
            return Err(Error::new("own-pod", message));
        }
    }
    Ok(())
}

/// What a step would do to the runner's pod, as words that follow "would". `None` means no harm.
fn harm_to(runner_pod: &Object, step: &Step, fresh: &Snapshot) -> Result<Option<&'static str>> {
    let evicted = step.action.pods_to_evict(fresh, &History::default())?;
    if evicted.iter().any(|pod| pod.id == runner_pod.id) {
        return Ok(Some("evict that pod"));
    }
    Ok(match &step.action {
        Action::Delete(delete) if delete.target.object == runner_pod.id => Some("delete that pod"),
        Action::RecreateWithAddresses(recreate) if recreate.object == api_service() => {
            Some("change the address at which that pod reaches the API server")
        }
        Action::SetFields(edit) if edit.changes_pod_template() => {
            let workload = workload_of(runner_pod, &runner_pod.view()?);
            (workload.as_ref() == Some(&edit.target.object)).then_some("replace that pod")
        }
        _ => None,
    })
}
