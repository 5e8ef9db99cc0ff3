//! Reports what a rollback would do to the pods that are running now, for the rollback's preview.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Rollback;
use crate::action::Action;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::jobs::blocks::cordon;
use crate::jobs::blocks::downtime::Downtime;
use crate::manifest::FieldPath;
use crate::plan::Draft;
use crate::schedule;
use crate::snapshot::views::{CORDON_TAINT, NODE, Node};
use crate::snapshot::{Object, Snapshot};
use crate::text::counted;

pub(super) fn describe(rollback: &Rollback<'_>, draft: &mut Draft) -> Result<()> {
    draft.add_findings(stale_pods(rollback)?);
    let mut evicted = BTreeMap::new();
    let mut drained = BTreeMap::new();
    for step in &rollback.steps {
        for pod in step
            .action
            .pods_to_evict(rollback.today, rollback.history)?
        {
            evicted.insert(pod.id.full_name(), pod);
            // An eviction step that names a node is a drain, so that node is cordoned meanwhile.
            if step.action.node().is_some() {
                drained.insert(pod.id.full_name(), pod);
            }
        }
    }
    let evicted: Vec<&Object> = evicted.into_values().collect();
    let drained: Vec<&Object> = drained.into_values().collect();
    if evicted.is_empty() {
        return Ok(());
    }
    let pods = counted(evicted.len(), "pod");
    draft
        .summary()
        .disruption
        .push(format!("The rollback evicts {pods}."));

    let has_no_controller = |pod: &&&Object| pod.pod_controller.is_none();
    let belongs_to_job = |pod: &&&Object| {
        pod.pod_controller
            .as_ref()
            .is_some_and(|owner| owner.kind == "Job")
    };
    let place = |pod: &&Object| Place::object(&pod.id);
    let message = "The rollback evicts these pods, and nothing recreates them.";
    let remedy = "Save what you need of them, and create them again afterwards.";
    let unmanaged = Finding::new(Code::UnmanagedPods, message, remedy);
    draft.add_findings(unmanaged.if_found_at(evicted.iter().filter(has_no_controller).map(place)));

    let message = "The rollback evicts these pods of Jobs, and their work so far is lost.";
    let jobs = Finding::new(Code::RunningJobs, message, "Wait until they finish.");
    draft.add_findings(jobs.if_found_at(evicted.iter().filter(belongs_to_job).map(place)));

    draft.add_findings(downtime(rollback, &evicted, &drained)?.findings());
    Ok(())
}

/// The risk that pods keep the new IPs of DNS and the API after the Services have moved back. The
/// rollback cannot replace a pod that has no controller.
fn stale_pods(rollback: &Rollback<'_>) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for step in &rollback.steps {
        if let Action::ReplaceAllPods(replacement) = &step.action {
            let pods = replacement.pods_left_running(rollback.today, rollback.history)?;
            places.extend(pods.iter().map(|pod| Place::object(&pod.id)));
        }
    }
    let message = "These pods have no controller, and may keep addresses of DNS and the API that the rollback takes away.";
    let finding = Finding::new(
        Code::PodsStale,
        message,
        "Recreate them after the rollback.",
    );
    Ok(finding.if_found_at(places))
}

/// Predicts which workloads the rollback takes down. `drained` are those of the `evicted` pods
/// whose nodes are cordoned during the eviction.
fn downtime<'s>(
    rollback: &Rollback<'s>,
    evicted: &[&'s Object],
    drained: &[&'s Object],
) -> Result<Downtime<'s>> {
    let today = rollback.today;
    let mut downtime = Downtime::of_evicting(today, evicted)?;
    let mut actions = rollback.steps.iter().map(|step| &step.action);
    if actions.any(|action| action.has_rolling_restarts()) {
        downtime.forecast_rolling_restarts(today)?;
    }
    for object in schedule::pods_confined_to_their_node(&without_cordons_of_plan(today)?, drained)?
    {
        downtime.confine(object, &object.view()?);
    }
    Ok(downtime)
}

/// The cluster without the cordon that an interrupted run has left. The rollback lifts that cordon
/// before it drains the next node.
fn without_cordons_of_plan(today: &Snapshot) -> Result<Snapshot> {
    let mut uncordoned = today.clone();
    for object in today.all(NODE) {
        let node: Node = object.view()?;
        if !node.spec.unschedulable || cordon::is_cordoned_by_someone_else(&node) {
            continue;
        }
        let mut value: Value = object.read()?;
        FieldPath::of("spec.unschedulable").remove(&mut value);
        if let Some(Value::Array(taints)) = value.pointer_mut("/spec/taints") {
            taints.retain(|taint| taint["key"] != CORDON_TAINT);
        }
        uncordoned.put(&object.id, &value);
    }
    Ok(uncordoned)
}
