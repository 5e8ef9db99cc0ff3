//! Finds the pods that would have nowhere to go if their node were drained.

use std::collections::HashSet;
use std::rc::Rc;

use super::cluster::ClusterModel;
use super::filter::NodeFilter;
use super::node::read_nodes;
use super::obstacle::Obstacle;
use super::pod::{PendingPod, ScheduledPod};
use super::spec::PodOrTemplate;
use super::volumes::{VolumeConstraint, volume_constraints};
use crate::error::Result;
use crate::snapshot::{Object, Snapshot};

/// Simulates a drain that evicts `pods` from `node`. Returns the pods whose replacements no other
/// node can take, each with one obstacle. The obstacle is `None` if the cluster has no other node.
///
/// The pods move one after another, so each replacement takes room from the later ones.
pub(crate) fn stranded<'s>(
    snapshot: &Snapshot,
    node: &str,
    pods: &[&'s Object],
) -> Result<Vec<(&'s Object, Option<Obstacle>)>> {
    let mut cluster = ClusterModel::read(snapshot)?;
    let drained_node = cluster.node_index(node);
    cluster
        .pods
        .retain(|pod| Some(pod.node_index) != drained_node);
    let other_nodes: Vec<usize> = (0..cluster.nodes.len())
        .filter(|&index| Some(index) != drained_node)
        .collect();

    let mut unschedulable = Vec::new();
    for &object in pods {
        let namespace = &object.id.namespace;
        let replacement = PendingPod::new(namespace, template_without_node(object)?);
        let claims = replacement.spec.claim_names().map(str::to_owned);
        let volumes = volume_constraints(snapshot, namespace, claims)?;
        let filter = NodeFilter::with_all_pods(&cluster, &replacement);
        let destination = other_nodes
            .iter()
            .find(|&&index| filter.obstacle(index, &volumes).is_none());

        if let Some(&node_index) = destination {
            cluster.pods.push(ScheduledPod {
                node_index,
                controller: None,
                name: String::new(),
                is_ready: true,
                facts: Rc::new(replacement.facts),
            });
        } else {
            let obstacle = main_obstacle(&cluster, &filter, &other_nodes, &volumes);
            unschedulable.push((object, obstacle));
        }
    }
    Ok(unschedulable)
}

fn template_without_node(pod: &Object) -> Result<PodOrTemplate> {
    let mut template: PodOrTemplate = pod.view()?;
    template.spec.node_name.clear();
    Ok(template)
}

/// Picks one obstacle to show. A taint is chosen only if there is no other kind of obstacle,
/// because the taint of a control plane node is seldom what the user wants to know about.
fn main_obstacle(
    cluster: &ClusterModel,
    filter: &NodeFilter<'_>,
    other_nodes: &[usize],
    volumes: &[VolumeConstraint],
) -> Option<Obstacle> {
    let obstacle = other_nodes
        .iter()
        .filter_map(|&index| filter.obstacle(index, volumes))
        // `false` is less than `true`, so taints come last.
        .min_by_key(|obstacle| matches!(obstacle, Obstacle::Taint(_)))?;
    let Obstacle::VolumeAffinity { claim } = &obstacle else {
        return Some(obstacle);
    };
    // `VolumeAffinity` is about one node. If the volume excludes all the other nodes, as a local
    // volume does, then `VolumeOnDrainedNode` explains better why the pod cannot move.
    let volume = volumes.iter().find(|volume| volume.claim == *claim)?;
    let mut nodes = other_nodes.iter().map(|&index| &cluster.nodes[index]);
    if nodes.any(|node| volume.allows(node)) {
        return Some(obstacle);
    }
    Some(Obstacle::VolumeOnDrainedNode {
        claim: claim.clone(),
    })
}

/// Returns those of `pods` that cordons, taints, selectors and node affinity keep off every node
/// other than the one they are on.
///
/// Pods of a DaemonSet, and pods without a controller, are never returned. The check ignores what
/// else runs on the nodes, which makes it fast enough to run on every pod in a cluster.
pub(crate) fn pods_confined_to_their_node<'s>(
    snapshot: &Snapshot,
    pods: &[&'s Object],
) -> Result<Vec<&'s Object>> {
    let nodes = read_nodes(snapshot)?;
    // Once a pod is allowed on two nodes, the other pods of its controller need no check.
    let mut movable_controllers = HashSet::new();
    let mut unmovable_pods = Vec::new();
    for &object in pods {
        let Some(owner) = &object.pod_controller else {
            continue;
        };
        // A DaemonSet's pod is recreated on the same node, even if that is cordoned.
        if owner.kind == "DaemonSet" {
            continue;
        }
        let controller = (&owner.namespace, &owner.kind, &owner.name);
        if movable_controllers.contains(&controller) {
            continue;
        }

        let mut spec = object.view::<PodOrTemplate>()?.spec;
        let current_node = std::mem::take(&mut spec.node_name);
        let mut allowed_nodes = nodes.iter().filter(|node| spec.is_allowed_on(node));
        let first_allowed = allowed_nodes.next();
        let is_allowed_on_several = allowed_nodes.next().is_some();
        if is_allowed_on_several {
            movable_controllers.insert(controller);
        } else if first_allowed.is_none_or(|node| node.name == current_node) {
            unmovable_pods.push(object);
        }
    }
    Ok(unmovable_pods)
}
