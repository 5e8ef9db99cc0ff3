//! Reads and sets a Service's cluster IPs, a Node's podCIDRs or a ServiceCIDR's ranges, all of
//! which are called the object's addresses here.
//!
//! Kubernetes does not let them change, so a plan deletes the object and creates an edited copy.

use serde_json::{Value, json};

use crate::manifest::FieldPath;

/// The annotation that lists which of a Service's `externalIPs` are its old cluster IPs.
pub(crate) const OLD_IPS_ANNOTATION: &str = "kuberefit/former-addresses";

/// Where the `spec` of a kind has its addresses.
struct AddressFields {
    list: &'static str,
    /// The older field that repeats the first entry of the list.
    singular: Option<&'static str>,
}

fn address_fields(object: &Value) -> AddressFields {
    match object["kind"].as_str() {
        Some("Service") => AddressFields {
            list: "clusterIPs",
            singular: Some("clusterIP"),
        },
        Some("Node") => AddressFields {
            list: "podCIDRs",
            singular: Some("podCIDR"),
        },
        // The only other kind that callers pass is ServiceCIDR.
        _ => AddressFields {
            list: "cidrs",
            singular: None,
        },
    }
}

fn strings(list: &Value) -> Vec<String> {
    let entries = list.as_array().into_iter().flatten();
    entries
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}

/// A Service's cluster IPs, a Node's podCIDRs or a ServiceCIDR's ranges.
pub(crate) fn cluster_ips_or_pod_cidrs(object: &Value) -> Vec<String> {
    let fields = address_fields(object);
    let list = strings(&object["spec"][fields.list]);
    let singular_value = fields
        .singular
        .and_then(|field| object["spec"][field].as_str());
    match singular_value {
        Some(first) if list.is_empty() && !first.is_empty() => vec![first.to_owned()],
        _ => list,
    }
}

/// A copy of an object that can be sent to recreate it. Finalizers are left out, because whatever
/// added them will add them again.
pub(crate) fn copy_to_recreate(object: &Value) -> Value {
    const KEPT_METADATA: [&str; 5] = [
        "name",
        "namespace",
        "labels",
        "annotations",
        "ownerReferences",
    ];
    let mut copy = object.clone();
    if let Some(metadata) = copy["metadata"].as_object_mut() {
        metadata.retain(|key, value| {
            KEPT_METADATA.contains(&key.as_str()) && !value.is_null() && *value != json!({})
        });
    }
    // A Node keeps its status, apart from the list of images. The status holds the allocatable CPU
    // and memory, and a kubelet that finds those missing from its Node stops all its pods.
    let dropped = if object["kind"] == "Node" {
        "status.images"
    } else {
        "status"
    };
    FieldPath::of(dropped).remove(&mut copy);
    copy
}

/// Sets an object's addresses. With `keep_old_ips`, a Service's old cluster IPs become
/// `externalIPs`, so that pods and caches that still have them can reach the Service.
pub(crate) fn set_addresses(object: &mut Value, new: &[String], keep_old_ips: bool) {
    let fields = address_fields(object);
    let mut old = cluster_ips_or_pod_cidrs(object);
    if new.is_empty() {
        for field in fields.singular.into_iter().chain([fields.list]) {
            FieldPath::of("spec").key(field).remove(object);
        }
        return;
    }
    let has_list = object["spec"].get(fields.list).is_some();
    // The singular field is enough for one address, unless the kind has no such field. An object's
    // first address goes in both, as the API server would store it.
    let needs_list = fields.singular.is_none() || new.len() > 1 || old.is_empty();
    if has_list || needs_list {
        object["spec"][fields.list] = json!(new);
    }
    if let Some(singular) = fields.singular {
        object["spec"][singular] = json!(new.first());
    }

    drop_old_ips(object);
    let external = strings(&object["spec"]["externalIPs"]);
    old.retain(|address| !new.contains(address) && !external.contains(address));
    if keep_old_ips && !old.is_empty() {
        object["metadata"]["annotations"][OLD_IPS_ANNOTATION] = old.join(",").into();
        object["spec"]["externalIPs"] = json!([external, old].concat());
    }
}

/// Removes the old cluster IPs that a Service has kept.
pub(crate) fn drop_old_ips(service: &mut Value) {
    let annotation = FieldPath::of("metadata.annotations").key(OLD_IPS_ANNOTATION);
    let Some(old_ips) = annotation.get(service).and_then(Value::as_str) else {
        return;
    };
    let mut external = strings(&service["spec"]["externalIPs"]);
    external.retain(|address| !old_ips.split(',').any(|old| old == address));
    // Remove `annotations` too if it is left empty, but never `metadata`.
    let parent_levels = 1;
    annotation.remove_with_empty_parents(service, parent_levels);
    if !external.is_empty() {
        service["spec"]["externalIPs"] = json!(external);
        return;
    }
    // Remove `externalTrafficPolicy` too. The API server adds it to a Service with external IPs,
    // and refuses it on a ClusterIP Service that has none.
    if service["spec"]["type"] == "ClusterIP" {
        FieldPath::of("spec.externalTrafficPolicy").remove(service);
    }
    FieldPath::of("spec.externalIPs").remove(service);
}
