//! Tracks one workload's pods while a simulated rollout deletes old ones and schedules new ones.

use std::collections::HashMap;

use super::cluster::ClusterModel;
use super::filter::NodeFilter;
use super::obstacle::{BlockedNode, Obstacle};
use super::pod::ScheduledPod;
use super::volumes::VolumeConstraint;
use super::workload::Workload;
use crate::error::Result;
use crate::snapshot::Snapshot;

#[derive(Clone)]
pub(super) struct Simulation<'a> {
    filter: NodeFilter<'a>,
    /// The sorted indexes of the nodes that no cordon, taint, selector or node affinity rules out.
    pub eligible_nodes: Vec<usize>,
    /// The number of the workload's pods, old and new, on each node that has any.
    pods_by_node: HashMap<usize, usize>,
    /// A claim that all the pods mount and only one node can attach, so they must share a node.
    single_node_claim: Option<String>,
    /// Where in `eligible_nodes` the next search starts. Taking the nodes in turn spreads the
    /// pods out, as the scheduler does.
    next_position: usize,
    pub ready_pods: usize,
    /// The lowest value that `ready_pods` has had since the rollout began.
    pub fewest_ready_pods: usize,
}

impl<'a> Simulation<'a> {
    /// Starts with every pod in the cluster except those of the workload.
    pub(super) fn new(
        workload: &'a Workload,
        cluster: &'a ClusterModel,
        snapshot: &Snapshot,
    ) -> Result<Self> {
        let eligible_nodes = (0..cluster.nodes.len())
            .filter(|&index| workload.pod.spec.is_allowed_on(&cluster.nodes[index]))
            .collect();
        Ok(Self {
            filter: NodeFilter::new(cluster, &workload.pod, |pod| !workload.owns(pod)),
            eligible_nodes,
            pods_by_node: HashMap::new(),
            single_node_claim: workload.single_node_claim(snapshot)?,
            next_position: 0,
            ready_pods: 0,
            fewest_ready_pods: 0,
        })
    }

    /// Returns why a new pod cannot be scheduled to a node now.
    pub(super) fn obstacle(
        &self,
        node_index: usize,
        volumes: &[VolumeConstraint],
    ) -> Option<Obstacle> {
        if let Some(obstacle) = self.filter.obstacle(node_index, volumes) {
            return Some(obstacle);
        }
        let claim = self.single_node_claim.as_ref()?;
        let has_pods_here = self.pods_by_node.contains_key(&node_index);
        let other_nodes_with_pods = self.pods_by_node.len() - usize::from(has_pods_here);
        if other_nodes_with_pods == 0 {
            return None;
        }
        Some(Obstacle::VolumeInUse {
            claim: claim.clone(),
        })
    }

    /// Returns the eligible nodes that cannot take a new pod now.
    pub(super) fn blocked_nodes(&self, volumes: &[VolumeConstraint]) -> Vec<BlockedNode> {
        let mut blocked = Vec::new();
        for &node_index in &self.eligible_nodes {
            if let Some(obstacle) = self.obstacle(node_index, volumes) {
                blocked.push(BlockedNode {
                    node_index,
                    obstacle,
                });
            }
        }
        blocked
    }

    /// Schedules a new pod to the next node that can take it. Returns false if there is none.
    pub(super) fn try_schedule(&mut self, volumes: &[VolumeConstraint]) -> bool {
        let node_count = self.eligible_nodes.len();
        for offset in 0..node_count {
            let position = (self.next_position + offset) % node_count;
            let node_index = self.eligible_nodes[position];
            if self.obstacle(node_index, volumes).is_none() {
                self.next_position = position + 1;
                self.add_new_pod(node_index);
                return true;
            }
        }
        false
    }

    /// Puts a new pod on a node, and assumes that it becomes ready.
    pub(super) fn add_new_pod(&mut self, node_index: usize) {
        let new_pod = self.filter.pod;
        self.filter.add_pod(&new_pod.facts, node_index);
        *self.pods_by_node.entry(node_index).or_default() += 1;
        self.ready_pods += 1;
    }

    /// Adds a pod that runs before the rollout begins.
    pub(super) fn add_old_pod(&mut self, pod: &'a ScheduledPod) {
        self.filter.add_pod(&pod.facts, pod.node_index);
        *self.pods_by_node.entry(pod.node_index).or_default() += 1;
        self.ready_pods += usize::from(pod.is_ready);
        self.fewest_ready_pods = self.ready_pods;
    }

    pub(super) fn delete_old_pod(&mut self, pod: &'a ScheduledPod) {
        self.filter.remove_pod(&pod.facts, pod.node_index);
        if let Some(count) = self.pods_by_node.get_mut(&pod.node_index) {
            *count -= 1;
            if *count == 0 {
                self.pods_by_node.remove(&pod.node_index);
            }
        }
        self.ready_pods -= usize::from(pod.is_ready);
        self.fewest_ready_pods = self.fewest_ready_pods.min(self.ready_pods);
    }
}
