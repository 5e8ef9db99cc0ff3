//! The actions that evict or delete pods so that their controllers replace them, and the helpers
//! that those actions share.

mod drain;
mod evict_pod_network_pods;
mod evict_pods_in_range;
mod evict_pods_without_ipv6;
mod evictor;
mod leaving_pods;
mod owners;
mod pod_filter;
pub(super) mod predicted_addresses;
mod recreate_node_pods;
mod replace_all_pods;
mod restart_daemon_set;
mod restart_deployment;
mod rolling_restart;

use std::collections::BTreeSet;

use crate::action::wait::record_running_pods::uid_and_restart_count;
use crate::action::{Decision, Description, DiffLine, History};
use crate::error::Result;
use crate::snapshot::views::{POD, Pod, WithSelector};
use crate::snapshot::{Object, Snapshot};
pub(crate) use drain::Drain;
pub(crate) use evict_pod_network_pods::EvictPodNetworkPods;
pub(crate) use evict_pods_in_range::EvictPodsInRange;
pub(crate) use evict_pods_without_ipv6::EvictPodsWithoutIpv6;
pub(crate) use owners::evictions_at_once;
pub(crate) use pod_filter::PodFilter;
pub(crate) use recreate_node_pods::RecreateNodePods;
pub(crate) use replace_all_pods::ReplaceAllPods;
pub(crate) use restart_daemon_set::RestartDaemonSet;
pub(crate) use restart_deployment::RestartDeployment;
pub(crate) use rolling_restart::{RESTART_ANNOTATION, allows_rolling_restart};

/// A pod of an observation, with the fields that executors read.
pub(super) struct ObservedPod<'s> {
    pub object: &'s Object,
    pub pod: Pod,
}

impl<'s> ObservedPod<'s> {
    pub(super) fn read(object: &'s Object) -> Result<Self> {
        Ok(Self {
            object,
            pod: object.view()?,
        })
    }

    /// The pods whose controller has this UID. A pod with no controller is matched by its own UID.
    pub(super) fn all_of(observed: &'s Snapshot, owner_uid: &str) -> Result<Vec<Self>> {
        let mut pods = Vec::new();
        for object in observed.all(POD) {
            let pod = Self::read(object)?;
            if pod.controller_uid().or(object.uid.as_deref()) == Some(owner_uid) {
                pods.push(pod);
            }
        }
        Ok(pods)
    }

    fn controller_uid(&self) -> Option<&str> {
        let owners = &self.pod.metadata.owner_references;
        let controller = owners.iter().find(|owner| owner.controller)?;
        Some(&controller.uid)
    }

    fn is_among(&self, uids: &BTreeSet<String>) -> bool {
        self.object
            .uid
            .as_ref()
            .is_some_and(|uid| uids.contains(uid))
    }

    /// Whether the pod's containers have all been running since before a move of the service range
    /// changed any Service. Such a pod has only the old Service IPs, so a rollback can keep it.
    fn predates_move(&self, history: &History) -> bool {
        uid_and_restart_count(self).is_some_and(|entry| history.was_running(&entry))
    }

    pub(super) fn is_terminating(&self) -> bool {
        self.pod.metadata.deletion_timestamp.is_some()
    }

    /// Why one of its containers has not started, such as `ImagePullBackOff`.
    pub(super) fn waiting_reason(&self) -> Option<&str> {
        let containers = &self.pod.status.container_statuses;
        let waiting = containers
            .iter()
            .find_map(|container| container.state.waiting.as_ref())?;
        Some(&waiting.reason)
    }

    /// Why the pod is not ready. A container's own message is left out, since it may quote its log.
    pub(super) fn why_not_ready(&self) -> String {
        let status = &self.pod.status;
        let unscheduled = status
            .conditions
            .iter()
            .find(|condition| condition.r#type == "PodScheduled" && condition.status == "False");
        let state = if self.is_terminating() {
            "still terminating".to_owned()
        } else if let Some(condition) = unscheduled {
            format!("not scheduled: {}", condition.message)
        } else if let Some(reason) = self.waiting_reason() {
            format!("in {reason}")
        } else {
            format!("{} and not ready {}", status.phase, status.reason)
        };
        match self.pod.spec.node_name.as_str() {
            "" => format!("{} is {}", self.object.id, state.trim()),
            node => format!("{} on {node} is {}", self.object.id, state.trim()),
        }
    }

    pub(super) fn decide_to_wait(&self) -> Decision {
        Decision::Wait(self.why_not_ready())
    }
}

/// A label selector that matches at least a controller's pods, and those of the other ReplicaSets of
/// its Deployment. It is empty if the controller has no `matchLabels`.
fn pod_selector(controller: &Object) -> String {
    let spec = controller.view::<WithSelector>().unwrap_or_default().spec;
    let mut labels = spec.selector.match_labels;
    labels.remove("pod-template-hash");
    let terms = labels.iter().map(|(key, value)| format!("{key}={value}"));
    Vec::from_iter(terms).join(",")
}

/// Removes some of a node's pods from a simulated snapshot.
pub(super) fn remove_pods(
    snapshot: &mut Snapshot,
    node: &str,
    is_removed: impl Fn(&Pod) -> bool,
) -> Result<()> {
    let mut removed = Vec::new();
    for object in snapshot.pods_on(node) {
        if is_removed(&object.read()?) {
            removed.push(object.id.clone());
        }
    }
    for id in &removed {
        snapshot.remove(id);
    }
    Ok(())
}

const EVICTED_PODS_NOT_SHOWN: &str = "Controllers replace the pods that are evicted.";

/// Describes a step that evicts pods one at a time.
fn describe_evictions(title: impl Into<String>, has_rolling_restarts: bool) -> Description {
    let description = Description::new(title);
    if !has_rolling_restarts {
        return description;
    }
    description.with_diff([
        DiffLine::context(
            "the pod template of each Deployment that gets a rolling restart instead",
        ),
        DiffLine::added(format!("the annotation {RESTART_ANNOTATION}")),
    ])
}
