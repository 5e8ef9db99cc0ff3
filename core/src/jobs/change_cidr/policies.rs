//! The network policies that admit a call by its source, and so drop one that has been masqueraded.

use serde_json::Value;

use crate::error::Result;
use crate::plan::{Code, Finding, Place};
use crate::platform::calico;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{DAEMON_SET, NETWORK_POLICY};

/// What the name of a policy controller's DaemonSet, container or image has in it.
const CONTROLLER_MARKS: [&str; 4] = ["network-polic", "networkpolic", "netpol", "kube-router"];

pub(super) fn on_ingress(snapshot: &Snapshot) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    for object in snapshot.all(NETWORK_POLICY) {
        let types = &object.view::<Value>()?["spec"]["policyTypes"];
        if types
            .as_array()
            .is_none_or(|types| types.is_empty() || types.contains(&"Ingress".into()))
        {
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

/// `cause` is a sentence that says who masquerades.
pub(super) fn dropping_calls(snapshot: &Snapshot, cause: &str) -> Result<Option<Finding>> {
    let message = format!(
        "{cause} Such a call comes from a node's address, and these policies may drop it. That lasts until the last pod has moved."
    );
    let remedy = "Admit the nodes' own addresses, and those of their tunnels, in these policies for the move. Or plan for a time in which the calls may fail.";
    Ok(Finding::new(Code::PoliciesDropCalls, message, remedy).if_found_at(on_ingress(snapshot)?))
}

/// The name of a DaemonSet that enforces policies beside Flannel, which itself ignores them.
pub(super) fn controller(snapshot: &Snapshot) -> Result<Option<String>> {
    for object in snapshot.all(DAEMON_SET) {
        let value: Value = object.view()?;
        let containers = value["spec"]["template"]["spec"]["containers"]
            .as_array()
            .into_iter()
            .flatten();
        let names = containers
            .flat_map(|container| [&container["name"], &container["image"]])
            .filter_map(Value::as_str);
        if names
            .chain([&*object.id.name])
            .any(|name| CONTROLLER_MARKS.iter().any(|mark| name.contains(mark)))
        {
            return Ok(Some(object.id.to_string()));
        }
    }
    Ok(None)
}
