//! Predicts where a pod can run, and whether a rollout can finish.
//!
//! It applies the filters of kube-scheduler's default profile. It does not model preemption,
//! autoscalers, admission, other schedulers, devices, or limits on the number of volumes.
//!
//! Jobs use it while planning, to warn of a drain, taint or pin that would leave pods unscheduled.

mod cluster;
mod drain;
mod filter;
mod node;
mod node_groups;
mod node_rules;
mod obstacle;
mod pod;
mod quantity;
mod requests;
mod rollout;
mod simulation;
mod spare_room;
mod spec;
mod topology;
mod volumes;
mod workload;

use serde::Deserialize;
use serde_json::Value;

pub(crate) use cluster::ClusterModel;
pub(crate) use drain::{pods_confined_to_their_node, stranded};
pub(crate) use filter::NodeFilter;
pub(crate) use node::{NodeInfo, read_nodes};
pub(crate) use node_groups::{NodeGroups, ZONE_LABEL};
pub(crate) use obstacle::{BlockedNode, Obstacle};
pub(crate) use pod::ScheduledPod;
pub(crate) use rollout::RolloutForecast;
pub(crate) use spare_room::{DrainedRoom, SpareRoom};
pub(crate) use spec::{NodeSelectorTerm, PodSpec};
pub(crate) use volumes::{Volume, VolumeConstraint};
pub(crate) use workload::{POD_SPEC_PATH, RolloutHold, WORKLOADS, Workload};

use crate::error::{Error, Result};
use crate::snapshot::Snapshot;
use pod::PendingPod;
use spec::PodOrTemplate;

/// Returns each node's name, and the reason why the pod cannot run there if there is one.
///
/// It is exported so that a test can compare the answers with those of the real scheduler.
pub fn obstacles(snapshot: &Snapshot, pod: &Value) -> Result<Vec<(String, Option<String>)>> {
    let template = PodOrTemplate::deserialize(pod)
        .map_err(|error| Error::json("object-invalid", &error, "pass a pod"))?;
    let namespace = pod["metadata"]["namespace"].as_str().unwrap_or_default();
    let pod = PendingPod::new(namespace, template);
    let cluster = ClusterModel::read(snapshot)?;
    let filter = NodeFilter::with_all_pods(&cluster, &pod);

    let mut verdicts = Vec::new();
    for (index, node) in cluster.nodes.iter().enumerate() {
        let reason = filter
            .obstacle(index, &[])
            .as_ref()
            .map(Obstacle::to_string);
        verdicts.push((node.name.clone(), reason));
    }
    Ok(verdicts)
}
