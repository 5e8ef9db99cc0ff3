//! What stands between the pods and the new range: no controller, a pin, or a budget.

use std::collections::BTreeSet;

use serde_json::Value;

use super::survey::Survey;
use crate::cidr;
use crate::error::Result;
use crate::plan::{Code, Finding, Place};
use crate::platform::calico;
use crate::recipes::budgets;
use crate::snapshot::views::{CRON_JOB, DAEMON_SET, DEPLOYMENT, Described, Labels, NAMESPACE, Pod, STATEFUL_SET};
use crate::snapshot::{Object, Snapshot};

/// With `is_alone`, an evicted pod has no other node to go to.
pub(super) fn check(snapshot: &Snapshot, pods: &[(&Object, Pod)], is_alone: bool) -> Result<Vec<Finding>> {
    let those = |test: fn(&Pod) -> bool| {
        pods.iter().filter(move |(_, pod)| test(pod)).map(|(object, _)| Place::object(&object.id))
    };
    let is_job = |pod: &Pod| pod.metadata.controller("").is_some_and(|owner| owner.kind == "Job");
    let is_foreign = |pod: &Pod| {
        let own = ["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Node"];
        pod.metadata.controller("").is_some_and(|owner| !own.contains(&&*owner.kind))
    };
    let findings = [
        Finding::new(
            Code::StaticPods,
            "A kubelet runs these pods from files, so evicting them would not give them new addresses.",
            "Take their manifests out of the static-pod folder until the move is done, and take a new snapshot.",
        )
        .wherever(those(Pod::is_static)),
        Finding::new(
            Code::UnmanagedPods,
            "Nothing would recreate these pods. The plan deletes them for good.",
            "Save what you need of them, and create them again after the move.",
        )
        .wherever(unmanaged(pods).map(|object| Place::object(&object.id))),
        Finding::new(
            Code::RunningJobs,
            "These pods belong to Jobs. Evicting one loses its work so far, and counts against its Job's backoffLimit.",
            "Wait until they finish, and suspend their CronJobs for the move.",
        )
        .wherever(those(is_job)),
        Finding::new(
            Code::UnknownController,
            "The controllers of these pods are not Kubernetes' own. Some, as in workflow engines, fail the work instead of replacing an evicted pod.",
            "Check how each treats an eviction, or let the pod finish first.",
        )
        .wherever(those(is_foreign)),
        Finding::new(
            Code::EvictionRefused,
            "These disruption budgets would refuse the eviction of a pod that must move, so the plan would stop halfway.",
            "Add a replica, repair the pods that are not ready, or loosen the budget for the move.",
        )
        .wherever(budgets::refusing(snapshot, replaced(pods).map(|(object, pod)| (object, pod, is_alone)))?),
    ];
    Ok(findings.into_iter().flatten().collect())
}

/// The pods that can only be deleted.
pub(super) fn unmanaged<'a>(pods: &'a [(&Object, Pod)]) -> impl Iterator<Item = &'a Object> {
    pods.iter().filter(|(_, pod)| !pod.is_replaced() && !pod.is_static()).map(|(object, _)| *object)
}

/// The pods that are evicted and come back.
pub(super) fn replaced<'a>(pods: &'a [(&Object, Pod)]) -> impl Iterator<Item = (&'a Object, &'a Pod)> {
    pods.iter().filter(|(_, pod)| pod.is_replaced()).map(|(object, pod)| (*object, pod))
}

pub(super) fn pins(survey: &Survey<'_>) -> Result<Vec<Finding>> {
    let (pinned_now, pinned_later) = tied(survey)?;
    let unpin = "Remove the pin before the move. Afterwards, it can name the new pool or an address in it.";
    let findings = [
        Finding::new(
            Code::PodsPinned,
            "These tie running pods to the old pool. Once evicted, those pods would never start again.",
            unpin,
        )
        .wherever(pinned_now),
        Finding::new(
            Code::PoolPinned,
            "These are tied to the old pool. They have no pod in it now, and none would start after the move.",
            unpin,
        )
        .wherever(pinned_later),
    ];
    Ok(findings.into_iter().flatten().collect())
}

/// What is tied to an old pool: first what has pods to recreate, then what has none.
fn tied(survey: &Survey<'_>) -> Result<(Vec<Place>, Vec<Place>)> {
    let names_old = |text: &str| {
        cidr::scan(text).any(|mention| survey.ranges.leaves(mention.range.trunc()))
            || text.split('"').any(|word| survey.old_pools.iter().any(|pool| pool.name() == word))
    };
    let pin = |object: &Object, annotations: &Labels| {
        let key =
            calico::PIN_ANNOTATIONS.iter().find(|key| annotations.get(**key).is_some_and(|value| names_old(value)))?;
        Some(Place::object(&object.id).with(key))
    };
    let mut now: Vec<Place> =
        replaced(&survey.pods).filter_map(|(object, pod)| pin(object, &pod.metadata.annotations)).collect();
    let key = if survey.new.addr().is_ipv4() { "ipv4_pools" } else { "ipv6_pools" };
    if let Some((object, config)) = calico::cni_config(survey.snapshot)?
        && config
            .split_once(&format!("\"{key}\""))
            .is_some_and(|(_, rest)| rest.split(']').next().is_some_and(names_old))
    {
        now.push(Place::object(&object.id).with(key));
    }
    let mut later = Vec::new();
    let busy: BTreeSet<&String> = replaced(&survey.pods).map(|(object, _)| &object.id.namespace).collect();
    for object in survey.snapshot.all(NAMESPACE) {
        let place = pin(object, &object.read::<Described>()?.metadata.annotations);
        if busy.contains(&object.id.name) { &mut now } else { &mut later }.extend(place);
    }
    let workloads = templates(survey.snapshot)?;
    let workloads = workloads.iter().filter_map(|(object, annotations)| pin(object, annotations));
    // A pinned pod's remedy lies in its workload, so the two are shown together.
    if now.is_empty() { &mut later } else { &mut now }.extend(workloads);
    Ok((now, later))
}

/// Each workload, with the annotations that its pods get.
fn templates(snapshot: &Snapshot) -> Result<Vec<(&Object, Labels)>> {
    let workloads = [DEPLOYMENT, STATEFUL_SET, DAEMON_SET, CRON_JOB].into_iter().flat_map(|kind| snapshot.all(kind));
    let mut found = Vec::new();
    for object in workloads {
        let value: Value = object.read()?;
        let spec = value.pointer("/spec/jobTemplate/spec").unwrap_or(&value["spec"]);
        let annotations = spec["template"]["metadata"]["annotations"].as_object().into_iter().flatten();
        found.push((
            object,
            annotations.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect(),
        ));
    }
    Ok(found)
}
