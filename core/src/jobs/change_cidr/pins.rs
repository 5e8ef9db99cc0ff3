//! What ties pods to one of Calico's old pools.

use super::survey::Survey;
use crate::cidr;
use crate::error::Result;
use crate::plan::{Code, Finding, Place};
use crate::platform::calico;
use crate::snapshot::views::{
    CRON_JOB, DAEMON_SET, DEPLOYMENT, Described, Labels, NAMESPACE, STATEFUL_SET,
};
use crate::snapshot::{Object, Snapshot};
use serde_json::Value;
use std::collections::BTreeSet;

pub(super) fn check(survey: &Survey<'_>) -> Result<Vec<Finding>> {
    let (pinned_now, pinned_later) = tied(survey)?;
    let unpin =
        "Remove the pin before the move. Afterwards, it can name the new pool or an address in it.";
    let findings = [
        Finding::new(
            Code::PodsPinned,
            "These tie running pods to the old pool. Once evicted, those pods would never start again.",
            unpin,
        )
        .if_found_at(pinned_now),
        Finding::new(
            Code::PoolPinned,
            "These are tied to the old pool. They have no pod in it now, and none would start after the move.",
            unpin,
        )
        .if_found_at(pinned_later),
    ];
    Ok(findings.into_iter().flatten().collect())
}

/// What is tied to an old pool: first what has pods to recreate, then what has none.
fn tied(survey: &Survey<'_>) -> Result<(Vec<Place>, Vec<Place>)> {
    let names_old = |text: &str| {
        cidr::scan(text).any(|mention| survey.ranges.leaves(mention.range.trunc()))
            || text
                .split('"')
                .any(|word| survey.old_pools.iter().any(|pool| pool.name() == word))
    };
    let pin = |object: &Object, annotations: &Labels| {
        let key = calico::PIN_ANNOTATIONS
            .iter()
            .find(|key| annotations.get(**key).is_some_and(|value| names_old(value)))?;
        Some(Place::object(&object.id).with(key))
    };
    let mut now = Vec::new();
    for object in survey.pods.replaced.iter().filter(|object| may_pin(object)) {
        now.extend(pin(
            object,
            &object.view::<Described>()?.metadata.annotations,
        ));
    }
    let key = if survey.new.addr().is_ipv4() {
        "ipv4_pools"
    } else {
        "ipv6_pools"
    };
    if let Some((object, config)) = calico::cni_config(survey.snapshot)?
        && config
            .split_once(&format!("\"{key}\""))
            .is_some_and(|(_, rest)| rest.split(']').next().is_some_and(names_old))
    {
        now.push(Place::object(&object.id).with(key));
    }
    let mut later = Vec::new();
    let busy: BTreeSet<&String> = survey
        .pods
        .replaced
        .iter()
        .map(|object| &object.id.namespace)
        .collect();
    for object in survey.snapshot.all(NAMESPACE) {
        let place = pin(object, &object.view::<Described>()?.metadata.annotations);
        if busy.contains(&object.id.name) {
            &mut now
        } else {
            &mut later
        }
        .extend(place);
    }
    let workloads = templates(survey.snapshot)?;
    let workloads = workloads
        .iter()
        .filter_map(|(object, annotations)| pin(object, annotations));
    // A pinned pod's remedy lies in its workload, so the two are shown together.
    if now.is_empty() { &mut later } else { &mut now }.extend(workloads);
    Ok((now, later))
}

fn may_pin(object: &Object) -> bool {
    calico::PIN_ANNOTATIONS
        .iter()
        .any(|key| object.may_contain(key))
}

/// The workloads that may have a pin, with the annotations that its pods get.
fn templates(snapshot: &Snapshot) -> Result<Vec<(&Object, Labels)>> {
    let workloads = [DEPLOYMENT, STATEFUL_SET, DAEMON_SET, CRON_JOB]
        .into_iter()
        .flat_map(|kind| snapshot.all(kind));
    let mut found = Vec::new();
    for object in workloads.filter(|object| may_pin(object)) {
        let value: Value = object.read()?;
        let spec = value
            .pointer("/spec/jobTemplate/spec")
            .unwrap_or(&value["spec"]);
        let annotations = spec["template"]["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flatten();
        found.push((
            object,
            annotations
                .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
                .collect(),
        ));
    }
    Ok(found)
}
