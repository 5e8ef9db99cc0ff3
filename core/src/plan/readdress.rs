//! Objects whose addresses cannot change, and which are therefore deleted and made again: Services, Nodes and ServiceCIDRs.

use serde_json::{Value, json};

use crate::manifest::FieldPath;

/// On a Service, those of its `externalIPs` that are its former cluster addresses.
pub(crate) const BRIDGE: &str = "kuberefit/former-addresses";

/// The field that has the addresses, and the one that repeats the first of them.
fn fields(object: &Value) -> (&'static str, Option<&'static str>) {
    match object["kind"].as_str() {
        Some("Service") => ("clusterIPs", Some("clusterIP")),
        Some("Node") => ("podCIDRs", Some("podCIDR")),
        _ => ("cidrs", None),
    }
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(|item| Some(item.as_str()?.to_owned()))
        .collect()
}

pub(crate) fn addresses(object: &Value) -> Vec<String> {
    let (all, first) = fields(object);
    match (
        strings(&object["spec"][all]),
        first.and_then(|first| object["spec"][first].as_str()),
    ) {
        (all, Some(first)) if all.is_empty() && !first.is_empty() => vec![first.to_owned()],
        (all, _) => all,
    }
}

/// An object as it must be sent to be made again. Finalizers are left to whatever put them there.
pub(crate) fn copy(object: &Value) -> Value {
    let mut copy = object.clone();
    let is_kept = |key: &str, value: &Value| {
        [
            "name",
            "namespace",
            "labels",
            "annotations",
            "ownerReferences",
        ]
        .contains(&key)
            && *value != json!({})
    };
    copy["metadata"]
        .as_object_mut()
        .into_iter()
        .for_each(|all| all.retain(|key, value| is_kept(key, value) && !value.is_null()));
    // A kubelet that finds its Node without resources stops its pods, a control plane's too.
    FieldPath::of(if object["kind"] == "Node" {
        "status.images"
    } else {
        "status"
    })
    .remove(&mut copy, 0);
    copy
}

/// With `bridge`, a Service answers at its old addresses too, for the pods and caches that still have them.
pub(crate) fn set(object: &mut Value, new: &[String], bridge: bool) {
    let ((all, first), mut old) = (fields(object), addresses(object));
    if first.is_none() || new.len() > 1 || object["spec"].get(all).is_some() {
        object["spec"][all] = json!(new);
    }
    first
        .into_iter()
        .for_each(|first| object["spec"][first] = json!(new.first()));
    unbridge(object);
    let external = strings(&object["spec"]["externalIPs"]);
    old.retain(|address| bridge && !new.contains(address) && !external.contains(address));
    if !old.is_empty() {
        object["metadata"]["annotations"][BRIDGE] = old.join(",").into();
        object["spec"]["externalIPs"] = json!([external, old].concat());
    }
}

pub(crate) fn unbridge(object: &mut Value) {
    let mark = FieldPath::of("metadata.annotations").key(BRIDGE);
    let Some(former) = mark.get(object).and_then(Value::as_str).map(str::to_owned) else {
        return;
    };
    let mut external = strings(&object["spec"]["externalIPs"]);
    external.retain(|address| !former.split(',').any(|own| own == address));
    mark.remove(object, 1);
    // The server gives this to a Service that has external addresses, and refuses it on a plain one.
    if external.is_empty() && object["spec"]["type"] == "ClusterIP" {
        FieldPath::of("spec.externalTrafficPolicy").remove(object, 0);
    }
    FieldPath::of("spec.externalIPs").set(object, (!external.is_empty()).then(|| json!(external)));
}
