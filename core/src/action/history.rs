//! What the journal tells an executor about earlier steps, and about earlier runs of its own step.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::action::object_of_manifest;
use crate::snapshot::ObjectRef;

/// How things were before a step acted. The journal keeps it, so that a resumed run can tell
/// whether the step has taken effect.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Checkpoint {
    /// When the systemd unit had last started.
    UnitStart(String),
    /// The UIDs of the pods to replace.
    Pods(BTreeSet<String>),
    /// The pod that is being evicted.
    Eviction(Box<Eviction>),
    /// The object that is being deleted and created again.
    #[serde(rename = "copy")]
    ObjectCopy(Box<ObjectCopy>),
    /// The UIDs of the pods that were ready before their kubelet restarted.
    ReadyPods {
        node: String,
        uids: BTreeSet<String>,
    },
    /// The pods that were running before a move of the service range changed any Service. Each
    /// entry is `UID/RESTARTS`. A rollback need not replace the pods that still match.
    RunningPods(BTreeSet<String>),
    /// The UIDs of the pods that may have the Services' old IPs.
    StalePods(BTreeSet<String>),
}

/// The copy from which a deleted object is created again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ObjectCopy {
    pub(super) object: Value,
    /// The Endpoints of a Service that has no selector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) endpoints: Option<Value>,
    /// The entries of the object's `managedFields`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) field_managers: Vec<Value>,
}

/// The eviction of one pod.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Eviction {
    #[serde(rename = "uid")]
    pub(super) pod_uid: Option<String>,
    /// The pod's controller, such as its ReplicaSet, or the pod itself if it has none.
    pub(super) owner: ObjectRef,
    pub(super) owner_uid: String,
    /// How many of the owner's pods were ready before the eviction.
    #[serde(rename = "ready")]
    pub(super) ready_before: usize,
    /// For a step that replaces all existing pods: the creation time of the newest of them. Any pod
    /// that was created later, such as a replacement, is not evicted.
    #[serde(rename = "newest", default, skip_serializing_if = "Option::is_none")]
    pub(super) newest_old_pod: Option<String>,
    /// Whether the run has asked for a rolling restart of the pod's Deployment instead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_restart: bool,
}

/// What the journal says about one step.
#[derive(Clone)]
pub(crate) struct StepHistory {
    /// Whether the step may have acted.
    pub started: bool,
    pub checkpoint: Option<Checkpoint>,
    /// Whether a run has timed out on the step since its last checkpoint.
    pub timed_out: bool,
    pub finished: bool,
    pub skipped: bool,
    /// The UID of the object that the step created.
    pub created_uid: Option<String>,
}

impl StepHistory {
    const EMPTY: Self = Self {
        started: false,
        checkpoint: None,
        timed_out: false,
        finished: false,
        skipped: false,
        created_uid: None,
    };

    pub(crate) fn is_finished_or_skipped(&self) -> bool {
        self.finished || self.skipped
    }
}

/// What the journal says about all steps.
#[derive(Clone, Default)]
pub(crate) struct History {
    steps: HashMap<String, StepHistory>,
    start_order: Vec<String>,
    /// For each object, the id of the last step that took a copy of it.
    copied_by: HashMap<String, String>,
    /// For each node, the UIDs of the pods that were last recorded as ready.
    ready_pods: HashMap<String, BTreeSet<String>>,
    /// The content of the last [`Checkpoint::RunningPods`].
    running_pods: BTreeSet<String>,
    /// The content of the last [`Checkpoint::StalePods`], if there is one.
    stale_pods: Option<BTreeSet<String>>,
}

impl History {
    pub(crate) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Whether the journal has any record of a step.
    pub(crate) fn has_record_of(&self, step_id: &str) -> bool {
        self.steps.contains_key(step_id)
    }

    pub(crate) fn of(&self, step_id: &str) -> &StepHistory {
        static NO_RECORD: StepHistory = StepHistory::EMPTY;
        self.steps.get(step_id).unwrap_or(&NO_RECORD)
    }

    /// The ids of the steps that may have acted, in the order in which they started.
    pub(crate) fn started_steps(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.start_order.iter().map(String::as_str)
    }

    fn entry(&mut self, step_id: &str) -> &mut StepHistory {
        self.steps
            .entry(step_id.to_owned())
            .or_insert(StepHistory::EMPTY)
    }

    pub(crate) fn note_start(&mut self, step_id: &str, checkpoint: Option<&Checkpoint>) {
        match checkpoint {
            Some(Checkpoint::ObjectCopy(copy)) => {
                let object = object_of_manifest(&copy.object).to_string();
                self.copied_by.insert(object, step_id.to_owned());
            }
            Some(Checkpoint::ReadyPods { node, uids }) => {
                self.ready_pods.insert(node.clone(), uids.clone());
            }
            Some(Checkpoint::RunningPods(pods)) => self.running_pods.clone_from(pods),
            Some(Checkpoint::StalePods(uids)) => self.stale_pods = Some(uids.clone()),
            _ => {}
        }
        if !self.of(step_id).started {
            self.start_order.push(step_id.to_owned());
        }
        let step = self.entry(step_id);
        step.started = true;
        step.timed_out = false;
        step.checkpoint = checkpoint.cloned();
    }

    pub(crate) fn note_finish(&mut self, step_id: &str, created_uid: Option<String>) {
        let step = self.entry(step_id);
        step.finished = true;
        step.created_uid = created_uid;
    }

    pub(crate) fn note_skip(&mut self, step_id: &str) {
        self.entry(step_id).skipped = true;
    }

    /// Marks the steps that were running as timed out. In a batch, the others have finished by then.
    pub(crate) fn note_timeout(&mut self) {
        for step in self.steps.values_mut() {
            step.timed_out |= step.started && !step.finished;
        }
    }

    /// The copy of an object that a step has begun to recreate, if that step has not finished.
    pub(crate) fn copy_saved_by_unfinished_step(&self, id: &ObjectRef) -> Option<&ObjectCopy> {
        let step = self.of(self.copied_by.get(&id.to_string())?);
        match &step.checkpoint {
            Some(Checkpoint::ObjectCopy(copy)) if !step.finished => Some(copy),
            _ => None,
        }
    }

    /// Whether the last [`Checkpoint::RunningPods`] has this `UID/RESTARTS` entry.
    pub(super) fn was_running(&self, uid_and_restarts: &str) -> bool {
        self.running_pods.contains(uid_and_restarts)
    }

    /// Whether a pod may have the Services' old IPs. Any pod may, unless those have been recorded.
    pub(super) fn may_be_stale(&self, pod_uid: Option<&String>) -> bool {
        match (&self.stale_pods, pod_uid) {
            (Some(uids), Some(uid)) => uids.contains(uid),
            _ => true,
        }
    }

    pub(super) fn was_pod_ready(&self, node: &str, pod_uid: &str) -> bool {
        self.ready_pods
            .get(node)
            .is_some_and(|uids| uids.contains(pod_uid))
    }
}
