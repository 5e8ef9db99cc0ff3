//! The new Node: what it takes over from the old, how it is marked, and how it is opened to pods.

use serde_json::{Value, json};

use super::journal_needed;
use crate::error::Result;
use crate::jobs::cordon::{self, CORDON};
use crate::labels::Labels;
use crate::plan::{Action, Condition, Draft, Step, Target};
use crate::snapshot::views::{NODE, Node, POD, Pod};
use crate::snapshot::{Object, Snapshot};
use crate::taint::Taint;

pub(super) const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// On a renamed Node, its old name.
pub(super) const RENAMED_FROM: &str = "kuberefit/renamed-from";
/// On a Node that `JoinNode` made.
pub(super) const JOINED: &str = "kuberefit/joined";
pub(super) const CREATE: &str = "create-node";

/// How the keys start of the annotations that Kubernetes and CNIs write, and will write again.
const WRITTEN: [&str; 12] = [
    "kuberefit/",
    "kubectl.kubernetes.io/last-applied-configuration",
    "node.alpha.kubernetes.io/",
    "kubeadm.alpha.kubernetes.io/",
    "alpha.kubernetes.io/provided-node-ip",
    "volumes.kubernetes.io/",
    "csi.volume.kubernetes.io/",
    "flannel.alpha.coreos.com/backend-",
    "flannel.alpha.coreos.com/kube-subnet-manager",
    "projectcalico.org/Interfaces",
    "io.cilium.",
    "network.cilium.io/",
];

fn is_written(key: &str) -> bool {
    let is_tunnel = key.starts_with("projectcalico.org/")
        && (key.contains("Tunnel") || key.contains("Wireguard"));
    is_tunnel
        || key == "flannel.alpha.coreos.com/public-ip"
        || WRITTEN.iter().any(|start| key.starts_with(start))
}

/// Those that do not follow from the node's conditions or its cordon.
pub(super) fn own_taints(node: &Node) -> Vec<Taint> {
    let own = node.spec.taints.iter().filter(|taint| !taint.is_managed());
    own.map(|taint| Taint {
        time_added: None,
        ..taint.clone()
    })
    .collect()
}

pub(super) fn manifest(
    name: &str,
    mut labels: Labels,
    annotations: &Labels,
    taints: &[Taint],
) -> Value {
    labels.insert(HOSTNAME_LABEL.into(), name.into());
    let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
    let mut manifest = json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"unschedulable": true}});
    if !taints.is_empty() {
        manifest["spec"]["taints"] = json!(taints);
    }
    manifest
}

/// The labels that a node has under its new name.
pub(super) fn labels(node: &Node, old: &str, new: &str) -> Labels {
    // A CSI driver cannot register where its own label has another name.
    let is_drivers = |key: &str| {
        (key.starts_with("topology.") && !key.starts_with("topology.kubernetes.io/"))
            || key.contains("openebs.io/")
    };
    let kept = node
        .metadata
        .labels
        .clone()
        .into_iter()
        .filter(|(key, value)| value != old || !is_drivers(key));
    kept.chain([(HOSTNAME_LABEL.into(), new.into())]).collect()
}

pub(super) fn successor(object: &Object, name: &str) -> Result<Value> {
    let (node, old): (Node, Value) = (object.read()?, object.read()?);
    let (labels, mut annotations) = (
        labels(&node, &object.id.name, name),
        node.metadata.annotations.clone(),
    );
    annotations.retain(|key, _| !is_written(key));
    annotations.extend([
        (RENAMED_FROM.into(), object.id.name.clone()),
        (CORDON.into(), cordon::mark(&node).into()),
    ]);
    let mut manifest = manifest(name, labels, &annotations, &own_taints(&node));
    // With more of the status, such as a Ready condition, the join would find the name taken.
    for (part, key) in [
        ("spec", "podCIDR"),
        ("spec", "podCIDRs"),
        ("spec", "providerID"),
        ("status", "capacity"),
        ("status", "allocatable"),
    ] {
        if !old[part][key].is_null() {
            manifest[part][key] = old[part][key].clone();
        }
    }
    Ok(manifest)
}

/// The mark goes on with the cordon, so that a later plan can tell whose the cordon is.
pub(super) fn cordon(object: &Object) -> Result<Option<Step>> {
    let action = cordon::put(object)?.map(|edits| Action::SetFields {
        target: Target::of(object),
        edits,
    });
    Ok(action.map(|action| Step::new("cordon", "No new pod may come.", action)))
}

/// What remains of a change whose new Node exists.
pub(super) fn resume(snapshot: &Snapshot, object: &Object, draft: &mut Draft) -> Result<()> {
    let node: Node = object.view()?;
    match node.metadata.annotations.get(CORDON) {
        Some(_) if node.status.node_info.kubelet_version.is_empty() => {
            draft.raise([journal_needed(format!(
                "{} has been made, but its host has not joined.",
                object.id
            ))]);
            Ok(())
        }
        Some(mark) => {
            draft.summary().changes.push(format!(
                "{} is checked, and the change is finished.",
                object.id
            ));
            open(snapshot, Target::of(object), mark, (None, &[]), draft)
        }
        None => Ok(()),
    }
}

/// The last phase. `old` is the Node that the host had, and `stranded` its pods that wait for it to be back.
pub(super) fn open(
    snapshot: &Snapshot,
    target: Target,
    mark: &str,
    (old, stranded): (Option<&str>, &[&Object]),
    draft: &mut Draft,
) -> Result<()> {
    let name = target.object.name.clone();
    // The old name is for the check before the run, which tries a probe on each of these that there is.
    let (mut nodes, mut peer, mut dns) = (vec![name.clone()], None, false);
    for object in snapshot.all(NODE).filter(|object| object.id.name != name) {
        let node: Node = object.view()?;
        let is_usable = node.is_ready()
            && node
                .metadata
                .labels
                .get("kubernetes.io/os")
                .is_none_or(|os| os == "linux");
        match is_usable.then(|| object.id.name.clone()) {
            Some(own) if Some(&*own) == old => nodes.push(own),
            other => peer = peer.or(other),
        }
    }
    nodes.extend(peer);
    for object in snapshot
        .all(POD)
        .filter(|object| object.id.namespace == "kube-system")
    {
        let pod: Pod = object.view()?;
        let serves = pod.is_ready() && pod.serves_dns();
        dns |= serves && !stranded.iter().any(|other| other.id == object.id);
    }
    draft.phase("Check the node, and open it", Some("The host has joined."));
    draft.push(Step::new(
        "await-ready",
        "The kubelet must report.",
        Action::wait(Condition::NodeReady { node: name }, 10),
    ))?;
    let why = "A node can be Ready and yet start no pod with a network.";
    draft.push(Step::new(
        "check-network",
        why,
        Action::wait(Condition::NodeNetwork { nodes, dns }, 10),
    ))?;
    let (edits, why) = cordon::lift(mark);
    draft
        .push(Step::new(
            "open-node",
            why,
            Action::SetFields { target, edits },
        ))
        .map(drop)
}
