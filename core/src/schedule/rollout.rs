//! Simulates a rollout as the workload's controller would run it.
//!
//! A job that edits a pod template uses it to warn of a rollout that would get stuck or cause an
//! outage. It assumes that every pod that can be scheduled becomes ready.

use std::collections::HashMap;

use serde_json::Value;

use super::cluster::ClusterModel;
use super::node::NodeInfo;
use super::obstacle::{BlockedNode, Obstacle};
use super::pod::ScheduledPod;
use super::simulation::Simulation;
use super::spec::PodSpec;
use super::volumes::VolumeConstraint;
use super::workload::Workload;
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{DAEMON_SET, DEPLOYMENT, STATEFUL_SET};
use crate::taint::NO_EXECUTE;

/// What happens when a workload's running pods are replaced with pods from its template.
#[derive(Default)]
pub(crate) struct RolloutForecast {
    pub desired_pods: usize,
    /// How many of the desired pods can be scheduled once every old pod is gone.
    pub schedulable_pods: usize,
    /// Why the eligible nodes cannot take the remaining pods. A node is eligible if no cordon,
    /// taint, selector or node affinity rules it out.
    pub blocked_nodes: Vec<BlockedNode>,
    /// If the rollout cannot finish, why the eligible nodes cannot take the next pod.
    pub stuck_on: Option<Vec<BlockedNode>>,
    /// The nodes that lose their DaemonSet pod and get no replacement.
    pub deselected_nodes: Vec<BlockedNode>,
    /// Whether some pods are ready now, and at some point during the rollout none is.
    pub has_outage: bool,
}

impl RolloutForecast {
    pub(crate) fn new(
        workload: &Workload,
        cluster: &ClusterModel,
        snapshot: &Snapshot,
    ) -> Result<Self> {
        let volumes_by_pod = workload.volumes_by_pod(snapshot)?;
        let mut simulation = Simulation::new(workload, cluster, snapshot)?;
        let mut forecast = match workload.replicas {
            Some(replicas) => capacity_for_replicas(simulation.clone(), replicas, &volumes_by_pod),
            None => capacity_for_daemon_set(&simulation, &volumes_by_pod[0]),
        };

        let mut old_pods = Vec::new();
        for pod in &cluster.pods {
            if workload.owns(pod) && !pod.facts.is_terminating {
                simulation.add_old_pod(pod);
                old_pods.push(pod);
            }
        }
        let had_ready_pods = simulation.ready_pods > 0;

        let mut rollout = Rollout {
            workload,
            simulation,
            old_pods,
            volumes_by_pod: &volumes_by_pod,
        };
        if workload.id.is(DAEMON_SET) {
            forecast.deselected_nodes = rollout.delete_deselected_daemons(&cluster.nodes);
        }
        if workload.rollout_hold().is_none() {
            forecast.stuck_on = rollout.run().err();
        }
        let has_none_ready = rollout.simulation.fewest_ready_pods == 0;
        forecast.has_outage = had_ready_pods && has_none_ready && forecast.desired_pods > 0;
        Ok(forecast)
    }
}

/// Works out how many replicas fit into a simulation that has none of the old pods.
fn capacity_for_replicas(
    mut simulation: Simulation<'_>,
    replicas: usize,
    volumes_by_pod: &[Vec<VolumeConstraint>],
) -> RolloutForecast {
    let mut forecast = RolloutForecast {
        desired_pods: replicas,
        ..RolloutForecast::default()
    };
    // Pods whose volumes restrict them to certain nodes get first choice (`false` sorts first).
    let mut pods: Vec<_> = volumes_by_pod.iter().cycle().take(replicas).collect();
    pods.sort_by_key(|volumes| volumes.is_empty());
    for volumes in pods {
        let remaining_pods_are_alike = volumes_by_pod.len() == 1 || volumes.is_empty();
        if simulation.try_schedule(volumes) {
            forecast.schedulable_pods += 1;
        } else if forecast.blocked_nodes.is_empty() {
            forecast.blocked_nodes = simulation.blocked_nodes(volumes);
        } else if remaining_pods_are_alike {
            break;
        }
    }
    forecast
}

fn capacity_for_daemon_set(
    simulation: &Simulation<'_>,
    volumes: &[VolumeConstraint],
) -> RolloutForecast {
    let desired_pods = simulation.eligible_nodes.len();
    let blocked_nodes = simulation.blocked_nodes(volumes);
    RolloutForecast {
        desired_pods,
        schedulable_pods: desired_pods - blocked_nodes.len(),
        blocked_nodes,
        ..RolloutForecast::default()
    }
}

/// A rollout either finishes, or gets stuck because these nodes cannot take the next pod.
type RolloutResult = Result<(), Vec<BlockedNode>>;

struct Rollout<'a> {
    workload: &'a Workload,
    simulation: Simulation<'a>,
    old_pods: Vec<&'a ScheduledPod>,
    volumes_by_pod: &'a [Vec<VolumeConstraint>],
}

impl Rollout<'_> {
    /// Deletes the pods on the nodes that a DaemonSet may no longer use, and returns those nodes.
    fn delete_deselected_daemons(&mut self, nodes: &[NodeInfo]) -> Vec<BlockedNode> {
        let mut deselected = Vec::new();
        for pod in std::mem::take(&mut self.old_pods) {
            let node_index = pod.node_index;
            match daemon_deletion_reason(&self.workload.pod.spec, &nodes[node_index]) {
                Some(obstacle) => {
                    self.simulation.delete_old_pod(pod);
                    deselected.push(BlockedNode {
                        node_index,
                        obstacle,
                    });
                }
                None => self.old_pods.push(pod),
            }
        }
        deselected
    }

    fn run(&mut self) -> RolloutResult {
        if self.workload.id.is(DEPLOYMENT) {
            self.run_deployment()
        } else if self.workload.id.is(STATEFUL_SET) {
            self.run_stateful_set()
        } else {
            self.run_daemon_set()
        }
    }

    fn run_deployment(&mut self) -> RolloutResult {
        let simulation = &mut self.simulation;
        let old_pods = &mut self.old_pods;
        let volumes = &self.volumes_by_pod[0];
        let replicas = self.workload.replicas.unwrap_or(0);
        let limits = RolloutLimits::of(self.workload, replicas);
        let min_ready = replicas.saturating_sub(limits.max_unavailable);
        let max_pods = replicas + limits.max_surge;

        // Pods are deleted from the end of the list, and those that are not ready go first. The
        // order of the rest is unknown, so assume the worst: those on eligible nodes stay longest,
        // and hold room that the new pods need.
        old_pods.sort_by_key(|pod| {
            let eligible_nodes = &simulation.eligible_nodes;
            let is_in_the_way = eligible_nodes.binary_search(&pod.node_index).is_ok();
            // `false` sorts first, so each `true` moves a pod towards the end.
            (!pod.is_ready, !is_in_the_way)
        });
        let mut new_pods = 0;
        let mut made_progress = true;
        while made_progress {
            made_progress = false;
            // The controller deletes as many pods as it may without waiting for a new one.
            // It may delete a ready pod only if `min_ready` others are still ready.
            while let Some(pod) =
                old_pods.pop_if(|pod| !pod.is_ready || simulation.ready_pods > min_ready)
            {
                simulation.delete_old_pod(pod);
                made_progress = true;
            }
            while new_pods < replicas && old_pods.len() + new_pods < max_pods {
                if !simulation.try_schedule(volumes) {
                    break;
                }
                new_pods += 1;
                made_progress = true;
            }
        }
        if new_pods < replicas {
            return Err(simulation.blocked_nodes(volumes));
        }
        Ok(())
    }

    fn run_stateful_set(&mut self) -> RolloutResult {
        let old_by_name: HashMap<&str, &ScheduledPod> = self
            .old_pods
            .iter()
            .map(|&pod| (pod.name.as_str(), pod))
            .collect();
        let replicas = self.workload.replicas.unwrap_or(0);
        let limits = RolloutLimits::of(self.workload, replicas);
        let highest_first: Vec<usize> = (self.workload.partition()..replicas).rev().collect();

        for batch in highest_first.chunks(limits.max_unavailable.max(1)) {
            for &index in batch {
                if let Some(pod) = old_by_name.get(self.workload.pod_name(index).as_str()) {
                    self.simulation.delete_old_pod(pod);
                }
            }
            for &index in batch {
                let volumes = &self.volumes_by_pod[index % self.volumes_by_pod.len()];
                if !self.simulation.try_schedule(volumes) {
                    return Err(self.simulation.blocked_nodes(volumes));
                }
            }
        }
        Ok(())
    }

    fn run_daemon_set(&mut self) -> RolloutResult {
        let old_by_node: HashMap<usize, &ScheduledPod> = self
            .old_pods
            .iter()
            .map(|&pod| (pod.node_index, pod))
            .collect();
        let eligible_nodes = &self.simulation.eligible_nodes;
        let limits = RolloutLimits::of(self.workload, eligible_nodes.len());
        let (with_old_pod, without_old_pod): (Vec<usize>, Vec<usize>) = eligible_nodes
            .iter()
            .partition(|node_index| old_by_node.contains_key(node_index));

        self.start_daemons(&without_old_pod)?;
        for batch in with_old_pod.chunks(limits.max_surge.max(limits.max_unavailable)) {
            let starts_before_deleting = limits.max_surge > 0;
            if starts_before_deleting {
                self.start_daemons(batch)?;
            }
            for node_index in batch {
                self.simulation.delete_old_pod(old_by_node[node_index]);
            }
            if !starts_before_deleting {
                self.start_daemons(batch)?;
            }
        }
        Ok(())
    }

    /// Puts a new DaemonSet pod on each of these nodes.
    fn start_daemons(&mut self, node_indexes: &[usize]) -> RolloutResult {
        let volumes = &self.volumes_by_pod[0];
        let mut blocked = Vec::new();
        for &node_index in node_indexes {
            match self.simulation.obstacle(node_index, volumes) {
                Some(obstacle) => blocked.push(BlockedNode {
                    node_index,
                    obstacle,
                }),
                None => self.simulation.add_new_pod(node_index),
            }
        }
        if !blocked.is_empty() {
            return Err(blocked);
        }
        Ok(())
    }
}

/// Returns why the DaemonSet controller deletes its pod from a node at once, whatever the strategy.
fn daemon_deletion_reason(spec: &PodSpec, node: &NodeInfo) -> Option<Obstacle> {
    if let Some(obstacle) = spec.selector_obstacle(node) {
        return Some(obstacle);
    }
    spec.untolerated_taints(node)
        .find(|taint| taint.effect == NO_EXECUTE)
        .cloned()
        .map(Obstacle::Taint)
}

/// How many pods may be extra during a rollout, and how many may be unavailable.
struct RolloutLimits {
    max_surge: usize,
    max_unavailable: usize,
}

impl RolloutLimits {
    fn of(workload: &Workload, total_pods: usize) -> Self {
        if workload.strategy.r#type == "Recreate" {
            return Self {
                max_surge: 0,
                max_unavailable: total_pods,
            };
        }
        let surge = &workload.strategy.rolling_update.max_surge;
        let unavailable = &workload.strategy.rolling_update.max_unavailable;
        let mut limits = if workload.id.is(DEPLOYMENT) {
            Self {
                max_surge: pod_count(surge, "25%", total_pods, Rounding::Up),
                max_unavailable: pod_count(unavailable, "25%", total_pods, Rounding::Down),
            }
        } else {
            Self {
                max_surge: pod_count(surge, "0", total_pods, Rounding::Up),
                max_unavailable: pod_count(unavailable, "1", total_pods, Rounding::Up),
            }
        };
        // With both at zero no pod could ever be replaced, so one pod may be unavailable.
        if limits.max_surge == 0 && limits.max_unavailable == 0 {
            limits.max_unavailable = 1;
        }
        limits
    }
}

enum Rounding {
    Up,
    Down,
}

/// Turns `maxSurge` or `maxUnavailable` into a number of pods. The setting is either a number or a
/// percentage of `total_pods`.
fn pod_count(setting: &Value, default: &str, total_pods: usize, rounding: Rounding) -> usize {
    let text = match setting {
        Value::Null => default.to_owned(),
        Value::String(text) => text.clone(),
        number => number.to_string(),
    };
    let number = text.trim_end_matches('%').parse::<u32>().unwrap_or(0) as usize;
    if !text.ends_with('%') {
        return number;
    }
    match rounding {
        Rounding::Up => (number * total_pods).div_ceil(100),
        Rounding::Down => number * total_pods / 100,
    }
}
