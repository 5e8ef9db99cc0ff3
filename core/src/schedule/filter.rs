//! Decides which nodes can take one pending pod, while a simulation adds and removes other pods.
//!
//! It keeps running totals for each node and topology domain, so the cost of checking a node does
//! not depend on the number of pods.

use super::cluster::ClusterModel;
use super::node::NodeInfo;
use super::obstacle::Obstacle;
use super::pod::{PendingPod, ScheduledPod, SchedulingFacts};
use super::topology::{DomainCounts, SpreadCounts};
use super::volumes::VolumeConstraint;

/// How much of what the pod needs is already taken on one node.
#[derive(Clone)]
struct NodeUsage {
    /// The amount in use of each resource, in the order of the pod's requests.
    resources: Vec<i128>,
    /// The number of pods that conflict with each of the pod's host ports.
    port_conflicts: Vec<i64>,
}

#[derive(Clone)]
pub(crate) struct NodeFilter<'a> {
    cluster: &'a ClusterModel,
    pub(super) pod: &'a PendingPod,
    /// What is in use on each node, by node index.
    usage: Vec<NodeUsage>,
    spreads: Vec<SpreadCounts<'a>>,
    /// The pods that match all of this pod's affinity terms.
    affinity_matches: DomainCounts<'a>,
    /// The pods that match one of this pod's anti-affinity terms.
    anti_affinity_matches: DomainCounts<'a>,
    /// The pods that have an anti-affinity term which matches this pod.
    repelling_pods: DomainCounts<'a>,
}

impl<'a> NodeFilter<'a> {
    /// Starts with those of the cluster's pods for which `is_included` is true.
    pub(crate) fn new(
        cluster: &'a ClusterModel,
        pod: &'a PendingPod,
        is_included: impl Fn(&ScheduledPod) -> bool,
    ) -> Self {
        let unused = NodeUsage {
            resources: vec![0; pod.facts.requests.len()],
            port_conflicts: vec![0; pod.facts.host_ports.len()],
        };
        let mut filter = Self {
            cluster,
            pod,
            usage: vec![unused; cluster.nodes.len()],
            spreads: SpreadCounts::for_pod(pod, &cluster.nodes),
            affinity_matches: DomainCounts::default(),
            anti_affinity_matches: DomainCounts::default(),
            repelling_pods: DomainCounts::default(),
        };
        for other in &cluster.pods {
            if is_included(other) {
                filter.add_pod(&other.facts, other.node_index);
            }
        }
        filter
    }

    /// Starts with all of the cluster's pods.
    pub(super) fn with_all_pods(cluster: &'a ClusterModel, pod: &'a PendingPod) -> Self {
        Self::new(cluster, pod, |_| true)
    }

    pub(super) fn add_pod(&mut self, other: &'a SchedulingFacts, node_index: usize) {
        self.update_counts(other, node_index, 1);
    }

    pub(super) fn remove_pod(&mut self, other: &'a SchedulingFacts, node_index: usize) {
        self.update_counts(other, node_index, -1);
    }

    /// `delta` is 1 if the pod `other` arrives on the node, and -1 if it leaves.
    fn update_counts(&mut self, other: &'a SchedulingFacts, node_index: usize, delta: i64) {
        self.update_usage(other, node_index, delta);
        for spread in &mut self.spreads {
            spread.add(other, node_index, delta);
        }
        self.update_affinity(other, node_index, delta);
    }

    fn update_usage(&mut self, other: &SchedulingFacts, node_index: usize, delta: i64) {
        let pod = &self.pod.facts;
        let usage = &mut self.usage[node_index];
        for (name, used) in pod.requests.keys().zip(&mut usage.resources) {
            if let Some(amount) = other.requests.get(name) {
                *used += amount.0 * i128::from(delta);
            }
        }
        for (port, conflicts) in pod.host_ports.iter().zip(&mut usage.port_conflicts) {
            let mut taken_ports = other.host_ports.iter();
            if taken_ports.any(|taken| taken.conflicts_with(port)) {
                *conflicts += delta;
            }
        }
    }

    fn update_affinity(&mut self, other: &'a SchedulingFacts, node_index: usize, delta: i64) {
        let node = &self.cluster.nodes[node_index];
        let pod = &self.pod.facts;
        if self.matches_all_affinity_terms(other) {
            for term in &self.pod.spec.affinity.pod_affinity.required {
                self.affinity_matches.add(&term.topology_key, node, delta);
            }
        }
        for term in &pod.anti_affinity {
            if self.cluster.term_selects(term, pod, other) {
                self.anti_affinity_matches
                    .add(&term.topology_key, node, delta);
            }
        }
        for term in &other.anti_affinity {
            if self.cluster.term_selects(term, other, pod) {
                self.repelling_pods.add(&term.topology_key, node, delta);
            }
        }
    }

    fn matches_all_affinity_terms(&self, candidate: &SchedulingFacts) -> bool {
        let pod = &self.pod.facts;
        let terms = &self.pod.spec.affinity.pod_affinity.required;
        terms
            .iter()
            .all(|term| self.cluster.term_selects(term, pod, candidate))
    }

    /// Returns why the pod, with these volumes, cannot be scheduled to a node now.
    pub(crate) fn obstacle(
        &self,
        node_index: usize,
        volumes: &[VolumeConstraint],
    ) -> Option<Obstacle> {
        let node = &self.cluster.nodes[node_index];
        let usage = &self.usage[node_index];
        let spec = &self.pod.spec;
        spec.node_obstacle(node, volumes)
            .or_else(|| self.host_port_obstacle(usage))
            .or_else(|| self.resource_obstacle(node, usage))
            .or_else(|| self.spread_obstacle(node))
            .or_else(|| self.affinity_obstacle(node))
            .or_else(|| self.anti_affinity_obstacle(node))
    }

    fn host_port_obstacle(&self, usage: &NodeUsage) -> Option<Obstacle> {
        let taken_index = usage.port_conflicts.iter().position(|&pods| pods > 0)?;
        let port = &self.pod.facts.host_ports[taken_index];
        Some(Obstacle::HostPort(port.host_port))
    }

    fn resource_obstacle(&self, node: &NodeInfo, usage: &NodeUsage) -> Option<Obstacle> {
        // A Node that reports no allocatable resources is assumed to have room.
        if node.allocatable.is_empty() {
            return None;
        }
        let requests = &self.pod.facts.requests;
        for ((name, requested), used) in requests.iter().zip(&usage.resources) {
            let allocatable = node.allocatable.get(name).copied().unwrap_or_default();
            if used + requested.0 > allocatable.0 {
                return Some(Obstacle::Resource(name.clone()));
            }
        }
        None
    }

    fn spread_obstacle(&self, node: &NodeInfo) -> Option<Obstacle> {
        let violated = self.spreads.iter().find(|spread| !spread.allows(node))?;
        Some(Obstacle::TopologySpread {
            topology_key: violated.constraint.topology_key.clone(),
        })
    }

    fn affinity_obstacle(&self, node: &NodeInfo) -> Option<Obstacle> {
        for term in &self.pod.spec.affinity.pod_affinity.required {
            let key = &term.topology_key;
            let is_satisfied = node.labels.contains_key(key)
                && (self.affinity_matches.has_pods_in_domain(key, node)
                    || self.is_first_of_its_group());
            if !is_satisfied {
                return Some(Obstacle::PodAffinity {
                    topology_key: key.clone(),
                });
            }
        }
        None
    }

    /// Whether the pod matches its own affinity terms, and no other pod does yet.
    ///
    /// Pods that have affinity only to each other could never start, so the scheduler lets the
    /// first one go anywhere.
    fn is_first_of_its_group(&self) -> bool {
        self.affinity_matches.is_empty() && self.matches_all_affinity_terms(&self.pod.facts)
    }

    fn anti_affinity_obstacle(&self, node: &NodeInfo) -> Option<Obstacle> {
        let key = self
            .anti_affinity_matches
            .key_with_pods_in_domain(node)
            .or_else(|| self.repelling_pods.key_with_pods_in_domain(node))?;
        Some(Obstacle::PodAntiAffinity {
            topology_key: key.to_owned(),
        })
    }
}
