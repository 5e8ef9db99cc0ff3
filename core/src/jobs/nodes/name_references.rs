//! Finds what refers to a node by its name, and so would break in a rename: workloads' selectors,
//! Longhorn's replicas and cloud providers.

use crate::schedule::WORKLOADS;
use serde_json::Value;

use super::HOSTNAME_LABEL;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::snapshot::views::{CRON_JOB, NAMESPACE, Pod};
use crate::snapshot::{Kind, Object, Snapshot};

const LONGHORN_REPLICA: Kind = Kind::new("longhorn.io/v1beta2", "Replica");

/// The controllers of these clouds find a machine by the name of its Node.
const CLOUDS_THAT_DICTATE_NAMES: [&str; 3] = ["aws", "gce", "azure"];

pub(super) fn request_inputs(inputs: &mut Inputs<'_>) {
    let snapshot = inputs.snapshot;
    let has_namespace = snapshot
        .get(&NAMESPACE.named("", "longhorn-system"))
        .is_some();
    if has_namespace || snapshot.serves(LONGHORN_REPLICA.api_version) == Some(true) {
        inputs.request_objects(Importance::ForChecks, &[LONGHORN_REPLICA]);
    }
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

/// Whether any term of a node affinity selects nodes by one of these names.
pub(super) fn selects_by_name(affinity: &Value, names: &[&str]) -> bool {
    match affinity {
        Value::Object(fields) if fields.contains_key("operator") => {
            let is_about_name = mentions(&affinity["key"], &[HOSTNAME_LABEL, "metadata.name"]);
            is_about_name && mentions(&affinity["values"], names)
        }
        Value::Object(fields) => fields.values().any(|field| selects_by_name(field, names)),
        Value::Array(items) => items.iter().any(|item| selects_by_name(item, names)),
        _ => false,
    }
}

fn has_selector_for(pod_spec: &Value, names: &[&str]) -> bool {
    mentions(&pod_spec["nodeSelector"][HOSTNAME_LABEL], names)
        || selects_by_name(&pod_spec["affinity"]["nodeAffinity"], names)
}

/// Whether a pod selects its node by one of these names.
pub(super) fn selects_node(pod: &Object, names: &[&str]) -> Result<bool> {
    Ok(has_selector_for(&pod.view::<Value>()?["spec"], names))
}

/// Reports the workloads that select the node by name. `names` are the Node's name and its hostname
/// label. `pods` are those of its pods that a controller replaces.
pub(super) fn check_workloads(
    snapshot: &Snapshot,
    names: &[&str],
    pods: &[&Object],
) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    let kinds = WORKLOADS.into_iter().chain([CRON_JOB]);
    for object in kinds.flat_map(|kind| snapshot.all(kind)) {
        if !names.iter().any(|name| object.json_may_contain(name)) {
            continue;
        }
        let value: Value = object.read()?;
        let spec = value
            .pointer("/spec/jobTemplate/spec")
            .unwrap_or(&value["spec"]);
        let pod_spec = &spec["template"]["spec"];
        if mentions(&pod_spec["nodeName"], names) || has_selector_for(pod_spec, names) {
            places.push(Place::object(&object.id));
        }
    }
    // The snapshot may have no pod template for a controller outside `apps/v1`, such as an
    // operator. So check those pods themselves.
    for object in pods {
        let namespace = &object.id.namespace;
        let controller = object.view::<Pod>()?.metadata.controller(namespace);
        let has_other_controller = controller.is_some_and(|owner| owner.api_version != "apps/v1");
        if has_other_controller && has_selector_for(&object.read::<Value>()?["spec"], names) {
            places.push(Place::object(&object.id));
        }
    }
    let message = "These objects select a node by the old name, which no node will have. Pods \
        that require that name stay Pending.";
    let remedy = "Select the node by a label of your own, which it keeps. Or edit these objects \
        after the rename.";
    Ok(Finding::new(Code::TiedToName, message, remedy).if_found_at(places))
}

pub(super) fn check_longhorn(snapshot: &Snapshot, node: &str) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for object in snapshot.all(LONGHORN_REPLICA) {
        if object.read::<Value>()?["spec"]["nodeID"] == node {
            places.push(Place::object(&object.id));
        }
    }
    let message = "Longhorn knows a node by its name, and would lose these replicas.";
    let remedy =
        "In Longhorn, turn scheduling off for the node and evict its replicas. Then plan again.";
    Ok(Finding::new(Code::DataAtStake, message, remedy).if_found_at(places))
}

pub(super) fn check_cloud(node: &Object) -> Result<Option<Finding>> {
    let value: Value = node.read()?;
    let provider_id = value["spec"]["providerID"].as_str().unwrap_or_default();
    let Some((cloud, _)) = provider_id.split_once("://") else {
        return Ok(None);
    };
    let finding = if CLOUDS_THAT_DICTATE_NAMES.contains(&cloud) {
        Finding::new(
            Code::NameFixed,
            format!(
                "On {cloud}, the cloud dictates a Node's name, and deletes a Node that it cannot \
                 find."
            ),
            "Give the node a label, and keep its name.",
        )
    } else {
        Finding::new(
            Code::CloudProvider,
            format!(
                "The provider {cloud} knows this node. If it looks machines up by name, it will \
                 delete the new Node."
            ),
            "Rename the machine at the provider first. Or check that the provider finds it by \
             providerID, which the new Node keeps.",
        )
    };
    Ok(Some(finding.at([Place::object(&node.id)])))
}
