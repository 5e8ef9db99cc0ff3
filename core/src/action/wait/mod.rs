//! The action that waits for a condition. Each kind of condition has one file.
//!
//! A few conditions do more than wait. Some start probe pods or restart a pod, and those whose
//! names start with `Note` only record something in the journal for a later step.

mod annotation_dropped;
mod api_answers;
mod balancer_ready;
mod cilium_node_moved;
mod etcd_healthy;
mod fields_changed;
mod flannel_started;
mod host_has_address;
mod host_ready;
mod node_network_works;
mod node_ready;
mod object_gone;
mod object_ready;
mod pod_admitted;
mod pod_network_works;
mod pods_ready_again;
pub(crate) mod probe_pods;
mod prober;
mod probes_start;
mod range_unused;
mod record_ready_pods;
pub(super) mod record_running_pods;
mod record_stale_pods;
mod rolled_out;
mod service_answers;
mod service_range_unused;
mod static_pod_healthy;
mod static_pod_restarted;
mod tunnels_moved;
mod watches_resumed;
mod workloads_ready;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::action::{
    Action, ActionKind, Behavior, Description, Executor, ProbeNodes, Right, State, StepHistory,
    Subject,
};
use crate::error::Result;
use crate::snapshot::Snapshot;
pub(crate) use annotation_dropped::AnnotationDropped;
pub(crate) use api_answers::{ApiAnswers, CLUSTER_INTERNAL_NAME};
pub(crate) use balancer_ready::BalancerReady;
pub(crate) use cilium_node_moved::{CILIUM_NODE, CiliumNodeMoved};
pub(crate) use etcd_healthy::{EtcdExpectation, EtcdHealthy};
pub(crate) use fields_changed::FieldsChanged;
pub(crate) use flannel_started::FlannelStarted;
pub(crate) use host_has_address::HostHasAddress;
pub(crate) use host_ready::HostReady;
pub(crate) use node_network_works::NodeNetworkWorks;
pub(crate) use node_ready::NodeReady;
pub(crate) use object_gone::ObjectGone;
pub(crate) use object_ready::ObjectReady;
pub(crate) use pod_admitted::PodAdmitted;
pub(crate) use pod_network_works::PodNetworkWorks;
pub(crate) use pods_ready_again::PodsReadyAgain;
use probes_start::ProbesStart;
pub(crate) use probes_start::probe_preflight;
pub(crate) use range_unused::RangeUnused;
pub(crate) use record_ready_pods::RecordReadyPods;
pub(crate) use record_running_pods::RecordRunningPods;
pub(crate) use record_stale_pods::RecordStalePods;
pub(crate) use rolled_out::RolledOut;
pub(crate) use service_answers::ServiceAnswers;
pub(crate) use service_range_unused::ServiceRangeUnused;
pub(crate) use static_pod_healthy::{STARTED_SINCE, StaticPodHealthy};
pub(crate) use static_pod_restarted::StaticPodRestarted;
pub(crate) use tunnels_moved::TunnelsMoved;
pub(crate) use watches_resumed::WatchesResumed;
pub(crate) use workloads_ready::{AwaitedWorkload, WorkloadsReady};

kinds! {
    /// What a step can wait for. Each line gives a kind, and its name in a stored plan.
    Condition: ConditionKind {
        NodeReady = "nodeReady",
        RecordReadyPods = "noteReadyPods",
        PodsReadyAgain = "podsReadyAgain",
        TunnelsMoved = "tunnelsMoved",
        FlannelStarted = "flannelStarted",
        RolledOut = "rolledOut",
        FieldsChanged = "changed",
        AnnotationDropped = "dropped",
        BalancerReady = "balancer",
        PodAdmitted = "admitted",
        PodNetworkWorks = "podNetwork",
        NodeNetworkWorks = "nodeNetwork",
        RangeUnused = "rangeUnused",
        ServiceAnswers = "serviceAnswers",
        ServiceRangeUnused = "serviceRangeUnused",
        HostReady = "hostReady",
        RecordRunningPods = "noteRunningPods",
        RecordStalePods = "noteStalePods",
        WorkloadsReady = "workloadsReady",
        ApiAnswers = "apiAnswers",
        EtcdHealthy = "etcdHealthy",
        StaticPodHealthy = "staticPodHealthy",
        StaticPodRestarted = "staticPodRestarted",
        HostHasAddress = "hostHasAddress",
        ObjectGone = "objectGone",
        ObjectReady = "objectReady",
        CiliumNodeMoved = "ciliumNodeMoved",
        WatchesResumed = "watchesResumed",
        #[serde(skip_deserializing)]
        ProbesStart = "probesStart",
    }
}

/// A kind of condition. Each method means what its namesake in [`ActionKind`] means.
pub(crate) trait ConditionKind: Sync {
    fn subject(&self) -> Subject<'_>;

    fn describe(&self) -> Description;

    fn rights(&self) -> Vec<Right>;

    fn executor(&self) -> Box<dyn Executor + '_>;

    fn guard(&self, _snapshot: &Snapshot) -> Result<State> {
        Ok(State::ToDo)
    }

    fn simulate(&self, _snapshot: &mut Snapshot) -> Result<()> {
        Ok(())
    }

    fn can_run_in_this_version(&self) -> bool {
        true
    }

    fn typical_duration(&self) -> Duration {
        Duration::from_secs(10)
    }

    fn may_be_missing_from_stored_plan(&self) -> bool {
        false
    }

    fn reversed(&self) -> Option<Condition> {
        None
    }

    fn probe_nodes(&self) -> Option<ProbeNodes<'_>> {
        None
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Wait {
    pub condition: Condition,
    timeout_seconds: u64,
    /// What to suggest to the operator if the wait times out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
}

impl Wait {
    /// A wait that times out after `minutes`.
    pub(crate) fn new(condition: impl Into<Condition>, minutes: u64) -> Self {
        Self {
            condition: condition.into(),
            timeout_seconds: minutes * 60,
            advice: None,
        }
    }

    pub(crate) fn with_advice(mut self, advice: &str) -> Self {
        self.advice = Some(advice.to_owned());
        self
    }
}

impl ActionKind for Wait {
    fn subject(&self) -> Subject<'_> {
        self.condition.subject()
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            timeout: Duration::from_secs(self.timeout_seconds),
            typical_duration: self.condition.typical_duration(),
            can_stop_midway: true,
            is_wait: true,
            is_harmless_if_needless: true,
            may_be_missing_from_stored_plan: self.condition.may_be_missing_from_stored_plan(),
            ..Behavior::OBJECT_EDIT
        }
    }

    fn describe(&self) -> Description {
        let mut description = self.condition.describe();
        description.title += &format!(" (up to {} min)", self.timeout_seconds.div_ceil(60));
        description
    }

    fn rights(&self) -> Vec<Right> {
        self.condition.rights()
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        self.condition.guard(snapshot)
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        self.condition.simulate(snapshot)
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        self.condition.executor()
    }

    fn can_run_in_this_version(&self) -> bool {
        self.condition.can_run_in_this_version()
    }

    fn reversed(&self) -> Option<Action> {
        let reversed = Self {
            condition: self.condition.reversed()?,
            timeout_seconds: self.timeout_seconds,
            advice: self.advice.clone(),
        };
        Some(reversed.into())
    }

    fn probe_nodes(&self) -> Option<ProbeNodes<'_>> {
        self.condition.probe_nodes()
    }

    fn advice(&self, _: &str) -> Option<&str> {
        self.advice.as_deref()
    }
}
