//! What a drain would cost, by kubectl's rules, and what else rests on a node's name.

use serde_json::Value;

use super::Inputs;
use crate::error::Result;
use crate::jobs::budgets::Budgets;
use crate::plan::{Action, Code, Draft, Finding, Place, Step};
use crate::schedule::{self, WORKLOADS};
use crate::snapshot::views::{BUDGET, CRON_JOB, NAMESPACE, POD, Pod};
use crate::snapshot::{Kind, Object, ObjectRef, Snapshot};
use crate::text::counted;

const LONGHORN_REPLICA: Kind = Kind::new("longhorn.io/v1beta2", "Replica");

pub(super) fn ask(inputs: &mut Inputs<'_>) {
    inputs.require(&[POD]);
    inputs.want(&[&WORKLOADS[..], &[CRON_JOB, BUDGET]].concat());
    let has_namespace = inputs
        .snapshot
        .get(&NAMESPACE.named("", "longhorn-system"))
        .is_some();
    if has_namespace || inputs.snapshot.serves(LONGHORN_REPLICA.api_version) == Some(true) {
        inputs.want(&[LONGHORN_REPLICA]);
    }
}

pub(super) struct Drain<'s> {
    pub step: Step,
    /// The pods whose replacements must wait for the node.
    pub stranded: Vec<&'s Object>,
    /// The static pods.
    pub mirrors: Vec<Place>,
}

/// Whether a value has one of these strings, at any depth.
fn mentions(value: &Value, names: &[&str]) -> bool {
    match value {
        Value::String(text) => names.contains(&text.as_str()),
        Value::Array(items) => items.iter().any(|item| mentions(item, names)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, names)),
        _ => false,
    }
}

/// Whether a required or preferred term chooses nodes by one of these names.
pub(super) fn selects_by_name(value: &Value, names: &[&str]) -> bool {
    match value {
        Value::Object(fields) if fields.contains_key("operator") => {
            mentions(
                &value["key"],
                &[super::identity::HOSTNAME_LABEL, "metadata.name"],
            ) && mentions(&value["values"], names)
        }
        Value::Object(fields) => fields.values().any(|field| selects_by_name(field, names)),
        Value::Array(items) => items.iter().any(|item| selects_by_name(item, names)),
        _ => false,
    }
}

fn is_tied(spec: &Value, names: &[&str]) -> bool {
    [
        &spec["nodeName"],
        &spec["nodeSelector"][super::identity::HOSTNAME_LABEL],
    ]
    .iter()
    .any(|value| mentions(value, names))
        || selects_by_name(&spec["affinity"]["nodeAffinity"], names)
}

/// `names` are the Node's name, and its hostname label.
pub(super) fn preview<'s>(
    snapshot: &'s Snapshot,
    names: &[&str],
    draft: &mut Draft,
) -> Result<Drain<'s>> {
    let (node, mut pods, mut mirrors) = (names[0], Vec::new(), Vec::new());
    for object in snapshot.pods_on(node) {
        let pod: Pod = object.view()?;
        if !pod.is_ending() {
            mirrors.extend(pod.is_static().then(|| Place::object(&object.id)));
            pods.extend(pod.is_drained().then_some((object, pod)));
        }
    }
    let those = |is: fn(&Pod) -> bool| {
        pods.iter()
            .filter(move |(_, pod)| is(pod))
            .map(|(object, _)| Place::object(&object.id))
    };
    let replaced: Vec<&Object> = pods
        .iter()
        .filter(|(_, pod)| pod.is_replaced())
        .map(|(object, _)| *object)
        .collect();
    let stranded = schedule::stranded(snapshot, node, &replaced)?;
    let mut waiting: Vec<ObjectRef> = Vec::new();
    for (object, _) in &stranded {
        let owner = object
            .view::<Pod>()?
            .metadata
            .controller(&object.id.namespace);
        waiting.extend(owner.filter(|owner| !waiting.contains(owner)));
    }
    let homeless = stranded.iter().map(|(object, why)| {
        Place::object(&object.id).with(
            why.as_ref()
                .map_or("there is no other node".into(), ToString::to_string),
        )
    });
    // The order of the evictions is not known, so take the worst.
    let (mut budgets, running) = (
        Budgets::of(snapshot)?,
        pods.iter().filter(|(_, pod)| pod.status.phase != "Pending"),
    );
    let (first, last): (Vec<_>, Vec<_>) =
        running.partition(|(object, _)| stranded.iter().any(|(own, _)| own.id == object.id));
    first
        .iter()
        .for_each(|(object, pod)| budgets.evict(object, pod, true));
    last.iter()
        .for_each(|(object, pod)| budgets.evict(object, pod, false));
    let findings = [
        Finding::new(
            Code::UnmanagedPods,
            "These pods have no controller. They are evicted, and nothing recreates them.",
            "Save what you need, and create them again afterwards.",
        )
        .if_found_at(those(|pod| !pod.is_replaced())),
        Finding::new(
            Code::RunningJobs,
            "These pods of Jobs are evicted, and lose their work.",
            "Cordon the node, and let them finish.",
        )
        .if_found_at(those(|pod| pod.metadata.controller("").is_some_and(|owner| owner.kind == "Job"))),
        Finding::new(
            Code::EmptyDir,
            "These pods lose what they have in emptyDir and ephemeral volumes.",
            "Check that it is only scratch data.",
        )
        .if_found_at(those(|pod| {
            pod.spec.volumes.iter().any(|volume| volume.empty_dir.is_some() || volume.ephemeral.is_some())
        })),
        Finding::new(
            Code::EvictionRefused,
            "These budgets would refuse an eviction, and the drain would stop halfway.",
            "Add a replica, or loosen the budget.",
        )
        .if_found_at(budgets.refusing()),
        Finding::new(
            Code::PodsStranded,
            "No other node can take these pods. They are down until this one is back.",
            "Make room elsewhere, or plan for the outage.",
        )
        .if_found_at(homeless),
        Finding::new(
            Code::TiedToName,
            "These choose nodes by the old name, which no node will have. Pods that demand it stay Pending.",
            "Choose by a label of your own, which the node keeps; or edit them afterwards.",
        )
        .if_found_at(tied(snapshot, names, &replaced)?),
        Finding::new(
            Code::DataAtStake,
            "Longhorn knows a node by its name, and would lose these replicas.",
            "In Longhorn, turn scheduling off for the node and evict its replicas. Then plan again.",
        )
        .if_found_at(longhorn(snapshot, node)?),
    ];
    draft.raise(findings.into_iter().flatten());
    let summary = draft.summary();
    summary.restarts.push(format!(
        "Every pod on {node}. {} evicted, one at a time.",
        match pods.len() {
            1 => "1 is".into(),
            count => format!("{count} are"),
        }
    ));
    summary.disruption.push(match stranded.len() {
        0 => {
            "A workload with a single pod here is down until that is replaced. Others go on.".into()
        }
        count => format!(
            "{} must wait until the node is back.",
            counted(count, "pod")
        ),
    });
    let action = Action::Drain {
        node: node.into(),
        stranded: waiting,
    };
    let step = Step::new(
        "drain",
        "Each eviction respects its budget, and the next waits until the workload is whole again.",
        action,
    );
    Ok(Drain {
        step,
        stranded: stranded.into_iter().map(|(object, _)| object).collect(),
        mirrors,
    })
}

fn tied(snapshot: &Snapshot, names: &[&str], pods: &[&Object]) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    for object in WORKLOADS
        .into_iter()
        .chain([CRON_JOB])
        .flat_map(|kind| snapshot.all(kind))
    {
        if !names.iter().any(|name| object.may_contain(name)) {
            continue;
        }
        let value: Value = object.read()?;
        let spec = value
            .pointer("/spec/jobTemplate/spec")
            .unwrap_or(&value["spec"]);
        places.extend(is_tied(&spec["template"]["spec"], names).then(|| Place::object(&object.id)));
    }
    // An operator's pods have no template to look at.
    for object in pods {
        let mut spec = object.read::<Value>()?["spec"].clone();
        spec["nodeName"] = Value::Null;
        let is_foreign = object
            .view::<Pod>()?
            .metadata
            .controller("")
            .is_some_and(|owner| owner.api_version != "apps/v1");
        places.extend((is_foreign && is_tied(&spec, names)).then(|| Place::object(&object.id)));
    }
    Ok(places)
}

fn longhorn(snapshot: &Snapshot, node: &str) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    for object in snapshot.all(LONGHORN_REPLICA) {
        places.extend(
            (object.read::<Value>()?["spec"]["nodeID"] == node).then(|| Place::object(&object.id)),
        );
    }
    Ok(places)
}
