//! Works out how many nodes can be drained at once without leaving their pods no room.
//!
//! Pods move from node to node during a run, so the answer must not depend on where they are now.
//! It compares totals within each **pool**, which is the nodes that have the same taints.

use std::collections::{BTreeMap, HashMap};

use super::cluster::ClusterModel;
use super::node::NodeInfo;
use super::quantity::{PODS, ResourceList};
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::taint::NO_SCHEDULE;

pub(crate) struct SpareRoom {
    nodes: HashMap<String, NodeRoom>,
    /// What each pool has left when all its nodes are in service.
    pools: Vec<ResourceList>,
}

struct NodeRoom {
    pool: usize,
    /// What the node can give to the pods that a drain moves.
    room: ResourceList,
}

/// The room that some drained nodes take away, by pool.
#[derive(Default)]
pub(crate) struct DrainedRoom(HashMap<usize, ResourceList>);

fn add(total: &mut ResourceList, more: &ResourceList, sign: i128) {
    for (name, amount) in more {
        total.entry(name.clone()).or_default().0 += sign * amount.0;
    }
}

/// The taints that someone has chosen for a node, and that keep pods off it.
fn pool_key(node: &NodeInfo) -> Vec<String> {
    let mut key = Vec::new();
    for taint in &node.taints {
        let keeps_pods_off = taint.effect == NO_SCHEDULE || taint.effect == "NoExecute";
        if keeps_pods_off && !taint.key.starts_with("node.kubernetes.io/") {
            key.push(format!("{}={}", taint.key, taint.value));
        }
    }
    key.sort();
    key
}

impl SpareRoom {
    pub(crate) fn of(snapshot: &Snapshot) -> Result<Self> {
        let cluster = ClusterModel::read(snapshot)?;
        let mut pool_by_key = BTreeMap::new();
        let mut nodes = Vec::new();
        for node in &cluster.nodes {
            let next_pool = pool_by_key.len();
            let pool = *pool_by_key.entry(pool_key(node)).or_insert(next_pool);
            let mut room = node.allocatable.clone();
            // A snapshot that was made by hand may not say what a node can allocate.
            let default_pod_limit = super::quantity::Quantity(110_000);
            room.entry(PODS.into()).or_insert(default_pod_limit);
            nodes.push(NodeRoom { pool, room });
        }

        let mut pools = vec![ResourceList::new(); pool_by_key.len()];
        for pod in &cluster.pods {
            let node = &mut nodes[pod.node_index];
            let owner_kind = pod.controller.as_ref().map(|owner| owner.kind.as_str());
            let mut requests = pod.facts.requests.clone();
            requests.retain(|name, _| node.room.contains_key(name));
            if matches!(owner_kind, None | Some("DaemonSet" | "Node")) {
                add(&mut node.room, &requests, -1);
            } else {
                add(&mut pools[node.pool], &requests, -1);
            }
        }
        for (node, info) in nodes.iter_mut().zip(&cluster.nodes) {
            if info.is_cordoned {
                node.room.clear();
            }
            add(&mut pools[node.pool], &node.room, 1);
        }
        let names = cluster.nodes.into_iter().map(|node| node.name);
        Ok(Self {
            nodes: names.zip(nodes).collect(),
            pools,
        })
    }

    /// Whether a node can be drained beside some others. The first of its pool always can, since
    /// moving it alone would be no better.
    pub(crate) fn allows(&self, drained: &DrainedRoom, node: &str) -> bool {
        let NodeRoom { pool, room } = &self.nodes[node];
        let Some(taken) = drained.0.get(pool) else {
            return true;
        };
        let mut left = self.pools[*pool].clone();
        add(&mut left, taken, -1);
        add(&mut left, room, -1);
        left.values().all(|amount| amount.0 >= 0)
    }

    pub(crate) fn note_drained(&self, drained: &mut DrainedRoom, node: &str) {
        let NodeRoom { pool, room } = &self.nodes[node];
        add(drained.0.entry(*pool).or_default(), room, 1);
    }
}
