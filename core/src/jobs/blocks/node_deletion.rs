//! Finds the controllers that may destroy a machine when its Node is deleted.
//!
//! A plan deletes a Node in order to rename it or to change its podCIDR, and expects the machine to
//! stay.

use crate::distro;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::snapshot::Object;
use crate::snapshot::views::Node;
use crate::text::listed;

const MACHINE_ANNOTATION: &str = "cluster.x-k8s.io/machine";

/// The blockers and risks of deleting these Nodes.
pub(crate) fn check(nodes: &[&Object]) -> Result<Vec<Finding>> {
    let mut findings = Vec::from_iter(check_finalizers(nodes.iter().copied())?);
    let message = "The plan would delete these Nodes, and Cluster API manages their machines. A \
        MachineHealthCheck replaces a machine as soon as its Node is missing, and the machine's \
        local data is lost.";
    let remedy = "Make the change through Cluster API, which replaces the machines in order.";
    let machines = cluster_api_machines(nodes.iter().copied())?;
    findings.extend(Finding::new(Code::MachineManaged, message, remedy).if_found_at(machines));
    Ok(findings)
}

/// The blocker for the final deletion of a k3s or RKE2 server's Node, which removes the etcd member
/// that the Node names.
pub(crate) fn check_has_no_etcd_member(object: &Object) -> Result<Option<Finding>> {
    let annotations = object.view::<Node>()?.metadata.annotations;
    let names_member =
        |key: &String| key.starts_with("etcd.") && key.ends_with(".cattle.io/node-name");
    let message = "Deleting this Node would remove its etcd member, which its host still runs under \
        the new name.";
    let remedy = "Take the label node-role.kubernetes.io/etcd and the annotations that start with \
        `etcd.` off the old Node, and plan again.";
    let place = annotations
        .keys()
        .any(names_member)
        .then(|| Place::object(&object.id));
    Ok(Finding::new(Code::QuorumAtStake, message, remedy).if_found_at(place))
}

/// The Nodes whose machines Cluster API manages.
pub(crate) fn cluster_api_machines<'o>(
    nodes: impl Iterator<Item = &'o Object>,
) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    for object in nodes.filter(|object| object.json_may_contain(MACHINE_ANNOTATION)) {
        let node: Node = object.view()?;
        if let Some(machine) = node.metadata.annotations.get(MACHINE_ANNOTATION) {
            places.push(Place::object(&object.id).with_detail(format!("the Machine {machine}")));
        }
    }
    Ok(places)
}

fn check_finalizers<'o>(nodes: impl IntoIterator<Item = &'o Object>) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for object in nodes
        .into_iter()
        .filter(|object| object.json_may_contain("finalizers"))
    {
        let mut finalizers = object.view::<Node>()?.metadata.finalizers;
        finalizers.retain(|name| {
            !distro::ALL
                .iter()
                .any(|distro| distro.owns_node_finalizer(name))
        });
        if !finalizers.is_empty() {
            places.push(Place::object(&object.id).with_detail(listed(finalizers)));
        }
    }
    let message = "The plan deletes these Nodes, and their finalizers make a controller act on \
        that. Some controllers, such as those of Karpenter and Rancher, then remove the machine.";
    let remedy =
        "Find out what the controller does. If it must not act, stop it and remove its finalizer.";
    Ok(Finding::new(Code::NodeFinalizers, message, remedy).if_found_at(places))
}
