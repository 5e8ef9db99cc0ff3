//! Checks a cluster whose ranges need no change. An operator often plans such a move because the
//! network is broken, and "Nothing to do" would then send them away without a lead.

use std::collections::BTreeMap;

use super::MoveInputs;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::object_addresses;
use crate::snapshot::views::{NODE, Node, POD, Pod};

pub(super) fn check(move_inputs: MoveInputs<'_>) -> Result<Vec<Finding>> {
    let findings = [unready_parts(move_inputs)?, unused_pod_cidrs(move_inputs)?];
    Ok(findings.into_iter().flatten().collect())
}

/// The risk for the nodes, and the pods of the network and of kube-proxy, that are not Ready.
fn unready_parts(move_inputs: MoveInputs<'_>) -> Result<Option<Finding>> {
    let snapshot = move_inputs.snapshot;
    let mut places = Vec::new();
    for object in snapshot.all(NODE) {
        if !object.view::<Node>()?.is_ready() {
            places.push(Place::object(&object.id));
        }
    }
    let network = move_inputs.setup.network.name().to_ascii_lowercase();
    for object in snapshot.all(POD) {
        let name = &object.id.name;
        if name.contains(&network) || name.starts_with("kube-proxy") {
            let pod: Pod = object.view()?;
            if pod.spec.host_network && pod.reports_not_ready() && !pod.is_finished_or_terminating()
            {
                let detail = format!("on {}", pod.spec.node_name);
                places.push(Place::object(&object.id).with_detail(detail));
            }
        }
    }
    let message =
        "The ranges are as the intent asks, but these parts of the network are not Ready.";
    let remedy = "Look at their Events and logs. The cause is not in the settings of the range.";
    Ok(Finding::new(Code::NetworkUnhealthy, message, remedy).if_found_at(places))
}

/// The note for what would be a fault if the network used the Nodes' podCIDRs.
fn unused_pod_cidrs(move_inputs: MoveInputs<'_>) -> Result<Option<Finding>> {
    let MoveInputs {
        snapshot,
        intent,
        setup,
        ..
    } = move_inputs;
    let pod_range = setup.distro.pod_range();
    if intent.pods.is_empty() || setup.network.uses_pod_cidrs() || !pod_range.assigns_pod_cidrs() {
        return Ok(None);
    }
    let network = setup.network.name();
    if pod_range.settings(snapshot)?.is_empty() {
        let message = format!(
            "The cluster was set up without a pod range, so its Nodes have no podCIDR. {network} \
             needs neither, because it takes the pods' addresses from its own pools."
        );
        let remedy = "If pods have no network, the cause is elsewhere.";
        return Ok(Some(Finding::new(Code::PodCidrsUnused, message, remedy)));
    }
    if pod_range.has_allocation_turned_off(snapshot)? {
        return Ok(None);
    }

    let mut places = Vec::new();
    let mut node_by_pod_cidr = BTreeMap::new();
    for object in snapshot.all(NODE) {
        let pod_cidrs = object_addresses::cluster_ips_or_pod_cidrs(&object.view()?);
        if pod_cidrs.is_empty() {
            places.push(Place::object(&object.id).with_detail("it has no podCIDR"));
        }
        for pod_cidr in pod_cidrs {
            if let Some(other) = node_by_pod_cidr.insert(pod_cidr, &object.id.name) {
                let detail = format!("{other} has the same podCIDR");
                places.push(Place::object(&object.id).with_detail(detail));
            }
        }
    }
    let message = format!(
        "These Nodes have no podCIDR of their own. {network} does not use podCIDRs, so the plan \
         leaves them alone."
    );
    let remedy = "If pods have no network, the cause is elsewhere.";
    Ok(Finding::new(Code::PodCidrsUnused, message, remedy).if_found_at(places))
}
