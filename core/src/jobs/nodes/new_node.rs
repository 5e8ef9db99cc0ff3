//! The Node object that a rename or a join creates: what it copies from the old Node, and how it is
//! checked and uncordoned once its host has joined.

use serde_json::{Value, json};

use super::HOSTNAME_LABEL;
use crate::action::Target;
use crate::action::wait::{NodeNetworkWorks, NodeReady, Wait};
use crate::error::Result;
use crate::finding::Finding;
use crate::jobs::blocks::cordon;
use crate::labels::Labels;
use crate::plan::{Draft, Step};
use crate::snapshot::views::{NODE, Node, POD, Pod};
use crate::snapshot::{Object, Snapshot};
use crate::taint::Taint;

/// The annotation in which a renamed Node has its old name.
pub(super) const RENAMED_FROM: &str = "kuberefit/renamed-from";
/// The annotation on a Node that `JoinNode` has created.
pub(super) const JOINED: &str = "kuberefit/joined";
pub(super) const CREATE_STEP: &str = "create-node";
const TIMEOUT_MINUTES: u64 = 10;

/// The key prefixes of annotations that are not copied, because Kubernetes, k3s, the pod networks
/// or the plan write them again.
const GENERATED_ANNOTATIONS: [&str; 13] = [
    "kuberefit/",
    "k3s.io/",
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

/// The fields that the new Node copies from the old one. If it had more of the status, such as a
/// Ready condition, the join would fail because the name is taken.
const COPIED_FIELDS: [(&str, &str); 5] = [
    ("spec", "podCIDR"),
    ("spec", "podCIDRs"),
    ("spec", "providerID"),
    ("status", "capacity"),
    ("status", "allocatable"),
];

fn is_generated_annotation(key: &str) -> bool {
    let is_tunnel_address = key.starts_with("projectcalico.org/")
        && (key.contains("Tunnel") || key.contains("Wireguard"));
    is_tunnel_address
        || key == "flannel.alpha.coreos.com/public-ip"
        || GENERATED_ANNOTATIONS
            .iter()
            .any(|start| key.starts_with(start))
}

/// The taints that the new Node copies. Those that Kubernetes sets for a condition or a cordon are
/// left out.
pub(super) fn kept_taints(node: &Node) -> Vec<Taint> {
    let kept = node.spec.taints.iter().filter(|taint| !taint.is_managed());
    kept.map(|taint| Taint {
        time_added: None,
        ..taint.clone()
    })
    .collect()
}

/// The labels that a Node has under its new name.
pub(super) fn renamed_labels(node: &Node, old_name: &str, new_name: &str) -> Labels {
    let is_driver_label = |key: &str| {
        let is_custom_topology =
            key.starts_with("topology.") && !key.starts_with("topology.kubernetes.io/");
        is_custom_topology || key.contains("openebs.io/")
    };
    let mut labels = node.metadata.labels.clone();
    // A CSI driver may put the node's name in a label of its own, and cannot register on a Node
    // where that label has another name. So drop such labels, and let the driver write them again.
    labels.retain(|key, value| !(value == old_name && is_driver_label(key)));
    labels.insert(HOSTNAME_LABEL.into(), new_name.into());
    labels
}

/// The annotations that a Node has under its new name.
pub(super) fn renamed_annotations(node: &Node, old_name: &str) -> Labels {
    let mut annotations = node.metadata.annotations.clone();
    annotations.retain(|key, _| !is_generated_annotation(key));
    annotations.insert(RENAMED_FROM.into(), old_name.into());
    annotations
}

/// The manifest of a cordoned Node.
pub(super) fn manifest(
    name: &str,
    mut labels: Labels,
    annotations: &Labels,
    taints: &[Taint],
) -> Value {
    labels.insert(HOSTNAME_LABEL.into(), name.into());
    let mut manifest = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"unschedulable": true},
    });
    if !taints.is_empty() {
        manifest["spec"]["taints"] = json!(taints);
    }
    manifest
}

/// The manifest of the Node that replaces this one under a new name.
pub(super) fn renamed_manifest(
    object: &Object,
    new_name: &str,
    added_taints: Vec<Taint>,
) -> Result<Value> {
    let old_name = &object.id.name;
    let node: Node = object.read()?;
    let mut annotations = renamed_annotations(&node, old_name);
    annotations.insert(
        cordon::ANNOTATION.into(),
        cordon::annotation_value(&node).into(),
    );

    let labels = renamed_labels(&node, old_name, new_name);
    let taints = [kept_taints(&node), added_taints].concat();
    let mut manifest = manifest(new_name, labels, &annotations, &taints);
    let old: Value = object.read()?;
    for (section, key) in COPIED_FIELDS {
        if !old[section][key].is_null() {
            manifest[section][key] = old[section][key].clone();
        }
    }
    Ok(manifest)
}

/// Plans the rest of a rename or a join whose new Node already exists. There is nothing to do
/// unless the Node still has the plan's cordon annotation.
pub(super) fn resume(snapshot: &Snapshot, object: &Object, draft: &mut Draft) -> Result<()> {
    let node: Node = object.view()?;
    let Some(cordon_annotation) = node.metadata.annotations.get(cordon::ANNOTATION) else {
        return Ok(());
    };
    if !node.has_had_kubelet() {
        draft.add_findings([Finding::journal_needed(format!(
            "{} has been created, but its host has not joined.",
            object.id
        ))]);
        return Ok(());
    }
    draft.summary().changes.push(format!(
        "{} is checked, and the change is finished.",
        object.id
    ));
    let node = JoinedNode {
        target: Target::of(object),
        cordon_annotation: cordon_annotation.clone(),
        old_name: None,
        stranded_pods: &[],
        is_down_before_run: false,
        await_agent: Vec::new(),
    };
    node.check_and_uncordon(snapshot, draft)
}

/// A Node whose host has just joined.
pub(super) struct JoinedNode<'a> {
    pub target: Target,
    /// The value of its cordon annotation.
    pub cordon_annotation: String,
    pub old_name: Option<&'a str>,
    /// The pods that are down until the Node is uncordoned.
    pub stranded_pods: &'a [&'a Object],
    /// Whether the Node exists before the run, and cannot run pods then.
    pub is_down_before_run: bool,
    /// The steps that wait for the pod network's agent on the host.
    pub await_agent: Vec<Step>,
}

impl JoinedNode<'_> {
    /// Adds the last phase.
    pub(super) fn check_and_uncordon(self, snapshot: &Snapshot, draft: &mut Draft) -> Result<()> {
        draft.start_irreversible_phase(
            "Check the node, and uncordon it",
            "The kubelet runs as the new Node.",
        );
        let ready = NodeReady {
            restarted_unit: None,
            node: self.target.object.name.clone(),
        };
        draft.add_step(Step::new(
            "await-ready",
            "The kubelet must report that the node is Ready.",
            Wait::new(ready, TIMEOUT_MINUTES),
        ))?;

        let check_network = self.check_network(snapshot)?;
        draft.add_steps(self.await_agent)?;
        draft.add_step(check_network)?;
        draft.add_change(cordon::lift(
            "open-node",
            &self.cordon_annotation,
            self.target,
        ))?;
        Ok(())
    }

    /// The step that tries the node's network with a probe pod.
    pub(super) fn check_network(&self, snapshot: &Snapshot) -> Result<Step> {
        let works = NodeNetworkWorks {
            keeps_servers: false,
            nodes: self.probed_nodes(snapshot)?,
            dns: self.has_dns(snapshot)?,
            is_down_before_run: self.is_down_before_run,
        };
        let why = "A node can be Ready even though its pods get no network.";
        Ok(Step::new(
            "check-network",
            why,
            Wait::new(works, TIMEOUT_MINUTES),
        ))
    }

    /// The nodes that get a probe pod: this Node, and one other that its pods must reach.
    ///
    /// The old name is listed too. Before a run, the runner tries a probe pod on each listed Node
    /// that exists, and this host's Node still has its old name then.
    fn probed_nodes(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        let name = &self.target.object.name;
        let mut nodes = vec![name.clone()];
        let mut peer = None;
        for object in snapshot.all(NODE).filter(|object| object.id.name != *name) {
            let node: Node = object.view()?;
            let runs_linux = node
                .metadata
                .labels
                .get("kubernetes.io/os")
                .is_none_or(|os| os == "linux");
            if !node.is_ready() || !runs_linux {
                continue;
            }
            if self.old_name == Some(object.id.name.as_str()) {
                nodes.push(object.id.name.clone());
            } else if peer.is_none() {
                peer = Some(object.id.name.clone());
            }
        }
        nodes.extend(peer);
        Ok(nodes)
    }

    /// Whether the cluster's DNS works while this Node is still cordoned.
    fn has_dns(&self, snapshot: &Snapshot) -> Result<bool> {
        for object in snapshot
            .all(POD)
            .filter(|object| object.id.namespace == "kube-system")
        {
            let pod: Pod = object.view()?;
            let is_stranded = self
                .stranded_pods
                .iter()
                .any(|stranded| stranded.id == object.id);
            if pod.is_ready() && pod.serves_dns() && !is_stranded {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
