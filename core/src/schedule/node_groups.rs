//! Finds the small groups of nodes to which some pods are confined. If all of such a group were drained
//! at once, those pods would have nowhere to go.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::node::read_nodes;
use super::spec::PodOrTemplate;
use crate::error::Result;
use crate::snapshot::views::{DAEMON_SET, NODE, POD};
use crate::snapshot::{ObjectRef, Snapshot};

pub(crate) const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

#[derive(Default)]
pub(crate) struct NodeGroups {
    groups: Vec<Vec<String>>,
    positions_by_node: HashMap<String, Vec<usize>>,
}

impl NodeGroups {
    /// The groups of up to `most_nodes` nodes. One is what taints, a selector and node affinity leave
    /// to a workload. A zone is one too, since a volume can tie a pod to it.
    pub(crate) fn of(snapshot: &Snapshot, most_nodes: usize) -> Result<Self> {
        let nodes = read_nodes(snapshot)?;
        let mut by_zone: BTreeMap<&String, Vec<String>> = BTreeMap::new();
        for node in nodes.iter().filter(|node| !node.is_cordoned) {
            if let Some(zone) = node.labels.get(ZONE_LABEL) {
                by_zone.entry(zone).or_default().push(node.name.clone());
            }
        }
        let mut groups = BTreeSet::from_iter(by_zone.into_values());

        let mut seen_controllers = HashSet::new();
        for object in snapshot.all(POD) {
            let controller = object.pod_controller.as_deref();
            let can_move = |owner: &&ObjectRef| !owner.is(DAEMON_SET) && !owner.is(NODE);
            if controller
                .filter(can_move)
                .is_some_and(|owner| seen_controllers.insert(owner))
            {
                let mut spec = object.view::<PodOrTemplate>()?.spec;
                spec.node_name.clear();
                let allowed = nodes.iter().filter(|node| spec.is_allowed_on(node));
                let names = allowed.map(|node| node.name.clone());
                groups.insert(names.take(most_nodes + 1).collect());
            }
        }

        let mut found = Self::default();
        for group in groups
            .into_iter()
            .filter(|group| (2..=most_nodes).contains(&group.len()))
        {
            for node in &group {
                let positions = found.positions_by_node.entry(node.clone()).or_default();
                positions.push(found.groups.len());
            }
            found.groups.push(group);
        }
        Ok(found)
    }

    /// Whether every group keeps a node in service, if this node is drained beside some others.
    pub(crate) fn allows(&self, drained: &[&str], node: &str) -> bool {
        let stays = |other: &String| other != node && !drained.contains(&other.as_str());
        let mut positions = self.positions_by_node.get(node).into_iter().flatten();
        positions.all(|&position| self.groups[position].iter().any(stays))
    }
}
