//! Everything that a step can do. No action holds free-form shell.
//!
//! Each kind of action has one file. That file holds the stored data, the guard, the simulation,
//! the words for a reviewer, the rights and the executor. To add a kind, write such a file and
//! add a line to the list below.

use crate::error::Result;
use crate::snapshot::{Object, ObjectRef, Snapshot};

#[macro_use]
mod macros;

mod behavior;
mod description;
mod effect;
mod etcd;
mod executor;
mod files;
mod guard;
mod history;
pub(crate) mod host;
mod http_probe;
mod kind;
mod objects;
mod pods;
mod request;
mod restart_unit;
mod save_etcd_snapshot;
mod set_forward_rules;
mod settings;
mod stability;
mod static_pod_state;
mod target;
pub(crate) mod wait;

pub(crate) use behavior::Behavior;
pub(crate) use description::{Description, DiffLine};
pub(crate) use effect::Effect;
pub(crate) use etcd::{EtcdClient, LocalEtcd};
pub(crate) use executor::{Context, Decision, Executor, StepState, conflict_error};
pub(crate) use files::{
    EditFile, EditFileFields, EditHosts, EditManifest, EditObjectInFile, EditStaticPod, FileEdit,
    SetKubeconfigServer, SetKubeletFlag, WriteFile,
};
pub use guard::State;
pub(crate) use history::Checkpoint;
pub(crate) use history::{History, StepHistory};
use host::{HostCommand, HostMaintenance};
pub(crate) use http_probe::probe_url;
pub(crate) use kind::{ActionKind, ProbeNodes, Subject};
pub(crate) use objects::{
    Annotate, Create, Delete, DeleteInRange, DeleteVolume, DropOldServiceIps,
    RecreateWithAddresses, SetField, SetFields, SetListEntry, SteerPods, services_with_old_ips,
};
pub(crate) use pods::{
    Drain, EvictPodNetworkPods, EvictPodsInRange, EvictPodsWithoutIpv6, RESTART_ANNOTATION,
    RecreateNodePods, ReplaceAllPods, RestartDaemonSet, RestartDeployment, allows_rolling_restart,
    evictions_at_once,
};
pub use request::{ApiPath, Filter, Operation, Query, Read, Right, TransientError};
pub(crate) use restart_unit::RestartUnit;
pub(crate) use save_etcd_snapshot::SaveEtcdSnapshot;
pub(crate) use set_forward_rules::SetForwardRules;
pub use settings::{Entropy, Settings};
use stability::Stability;
pub(crate) use target::{Target, object_of_manifest, predicted_uid};
use wait::Wait;

kinds! {
    /// One thing that a step does. Each line gives a kind, and its name in a stored plan. Those
    /// names can never change, so some are older than the kind's. `docs/formats.md` explains each.
    Action: ActionKind {
        EditFile = "editFile",
        EditManifest = "editManifest",
        EditFileFields = "editFields",
        EditObjectInFile = "editObjectInFile",
        EditStaticPod = "editStaticPod",
        WriteFile = "writeFile",
        EditHosts = "editHosts",
        SetKubeletFlag = "setKubeletFlag",
        SetKubeconfigServer = "setKubeconfigServer",
        /// Changes a host's name or its membership of the cluster, or deletes its files.
        HostCommand = "host",
        /// Updates a host's certificates, interfaces, routes or rules, or the members of etcd.
        HostMaintenance = "upkeep",
        SetForwardRules = "setForwardRules",
        SaveEtcdSnapshot = "saveEtcdSnapshot",
        Create = "create",
        SetField = "setField",
        SetListEntry = "setEntry",
        SetFields = "setFields",
        Annotate = "annotate",
        SteerPods = "steerPods",
        Delete = "delete",
        RecreateWithAddresses = "readdress",
        DropOldServiceIps = "unbridge",
        DeleteVolume = "deleteVolume",
        DeleteInRange = "deleteInRange",
        RestartUnit = "restart",
        RestartDaemonSet = "restartPods",
        RestartDeployment = "restartDeployment",
        EvictPodsInRange = "recreatePods",
        EvictPodsWithoutIpv6 = "evictPodsWithoutIpv6",
        RecreateNodePods = "rewire",
        ReplaceAllPods = "renewPods",
        EvictPodNetworkPods = "vacate",
        Drain = "drain",
        Wait = "wait",
    }
}

impl Action {
    /// The one node that the action is about.
    pub(crate) fn node(&self) -> Option<&str> {
        self.subject().node()
    }

    /// The absolute path of the file that the action edits.
    pub(crate) fn path(&self) -> Option<&str> {
        self.subject().path()
    }

    /// The one object that the action is about.
    pub(crate) fn object(&self) -> Option<ObjectRef> {
        self.subject().into_object()
    }

    /// The pods of a snapshot that the action would evict if it ran now.
    pub(crate) fn pods_to_evict<'s>(
        &self,
        snapshot: &'s Snapshot,
        history: &History,
    ) -> Result<Vec<&'s Object>> {
        match self.pod_filter() {
            Some(filter) => filter.select(snapshot, history),
            None => Ok(Vec::new()),
        }
    }

    /// Whether the action's names and paths are safe to act on. A path that contains `..` is not.
    pub(crate) fn is_valid(&self) -> bool {
        self.subject().is_valid() && self.has_valid_fields()
    }
}
