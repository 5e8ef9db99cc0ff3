//! A node, reduced to what scheduling depends on.

use super::quantity::{self, ResourceList};
use crate::error::Result;
use crate::labels::Labels;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{Metadata, NODE, NodeSpec};
use crate::taint::Taint;
use crate::view::views;

views! {
    Node { metadata: Metadata, spec: NodeSpec, status: NodeStatus }
    NodeStatus { allocatable: ResourceList }
}

pub(crate) struct NodeInfo {
    pub name: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub is_cordoned: bool,
    /// Empty if the Node does not report it.
    pub(super) allocatable: ResourceList,
}

/// Returns the snapshot's nodes, sorted by name.
pub(crate) fn read_nodes(snapshot: &Snapshot) -> Result<Vec<NodeInfo>> {
    let mut nodes = Vec::new();
    for object in snapshot.all(NODE) {
        let node: Node = object.view()?;
        nodes.push(NodeInfo {
            name: object.id.name.clone(),
            labels: node.metadata.labels,
            taints: node.spec.taints,
            is_cordoned: node.spec.unschedulable,
            allocatable: quantity::round_up_to_units(node.status.allocatable),
        });
    }
    Ok(nodes)
}
