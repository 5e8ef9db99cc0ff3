//! Finds the network policies that may drop traffic while pods are in two ranges, or once they have IPv6.
//!
//! Some connections between pods are masqueraded then, so they arrive from a node's address. A
//! policy that admits only certain pods drops them. The findings refer to connections as "calls".

use serde_json::Value;

use crate::cidr;
use crate::cni::calico;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::snapshot::views::{DAEMON_SET, NETWORK_POLICY};
use crate::snapshot::{ObjectRef, Snapshot};

/// A policy controller has one of these in the name of its DaemonSet, its container or its image.
const CONTROLLER_NAME_PARTS: [&str; 4] = ["network-polic", "networkpolic", "netpol", "kube-router"];

/// The policies that restrict incoming connections.
pub(super) fn with_ingress_rules(snapshot: &Snapshot) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    for object in snapshot.all(NETWORK_POLICY) {
        let policy: Value = object.view()?;
        let covers_ingress = match policy["spec"]["policyTypes"].as_array() {
            Some(types) if !types.is_empty() => types.contains(&"Ingress".into()),
            _ => true,
        };
        if covers_ingress {
            places.push(Place::object(&object.id));
        }
    }
    for object in calico::POLICIES.iter().flat_map(|kind| snapshot.all(*kind)) {
        if object.view::<Value>()?["spec"]["ingress"].is_array() {
            places.push(Place::object(&object.id));
        }
    }
    Ok(places)
}

/// The risk that policies drop calls. `cause` is a sentence that says what masquerades them.
pub(super) fn check(snapshot: &Snapshot, cause: &str) -> Result<Option<Finding>> {
    let message = format!(
        "{cause} Such a call comes from a node's address, and these policies may drop it. That \
         lasts until the last pod has moved."
    );
    let remedy = "For the duration of the move, allow the nodes' addresses and their tunnel \
        addresses in these policies. Or choose a time when these calls may fail.";
    Ok(Finding::new(Code::PoliciesDropCalls, message, remedy)
        .if_found_at(with_ingress_rules(snapshot)?))
}

/// The risk for policies that admit ranges, and only IPv4 ones.
pub(super) fn check_ipv6_blocks(snapshot: &Snapshot) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    let kinds = [NETWORK_POLICY].into_iter().chain(calico::POLICIES);
    for object in kinds.flat_map(|kind| snapshot.all(kind)) {
        let rules = object.view::<Value>()?["spec"].to_string();
        let ranges = Vec::from_iter(cidr::scan(&rules).map(|mention| mention.range));
        if !ranges.is_empty() && ranges.iter().all(|range| range.addr().is_ipv4()) {
            places.push(Place::object(&object.id));
        }
    }
    let message = "These policies name only IPv4 ranges. Those rules will not match a call over \
        IPv6, which most programs prefer once they have it.";
    let remedy = "Add the IPv6 counterpart of each range before you apply the plan.";
    Ok(Finding::new(Code::PoliciesLackIpv6, message, remedy).if_found_at(places))
}

/// Finds a DaemonSet that enforces network policies for a pod network which does not, as
/// kube-router can for Flannel.
pub(super) fn find_standalone_controller(snapshot: &Snapshot) -> Result<Option<&ObjectRef>> {
    for object in snapshot.all(DAEMON_SET) {
        let daemon_set: Value = object.view()?;
        let mut names = vec![object.id.name.as_str()];
        let containers = &daemon_set["spec"]["template"]["spec"]["containers"];
        for container in containers.as_array().into_iter().flatten() {
            names.extend(container["name"].as_str());
            names.extend(container["image"].as_str());
        }
        if names
            .iter()
            .any(|name| CONTROLLER_NAME_PARTS.iter().any(|part| name.contains(part)))
        {
            return Ok(Some(&object.id));
        }
    }
    Ok(None)
}
