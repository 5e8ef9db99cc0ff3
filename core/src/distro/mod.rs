//! Kubernetes distributions: where each keeps its settings, and how a change to them is applied.
//!
//! A distribution never decides the order of a job. To add one, write a folder that implements
//! [`Distro`], and list it in [`ALL`].

pub(crate) mod feature_gates;
pub(crate) mod kubeadm;
mod membership;
mod microk8s;
mod node_setting;
mod pod_range;
mod restart;
mod service_range;

use crate::cni::Cni;
use crate::error::Result;
use crate::finding::Finding;
use crate::inputs::Inputs;
use crate::plan::{Draft, Step};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NAMESPACE, NODE, Node};
pub(crate) use membership::{HostKind, Membership, MembershipSteps, NewNode, RenamedNode};
pub(crate) use pod_range::{Activation, PodCidrAllocation, PodMove, PodRange, PodSettings};
pub(crate) use restart::RestartAndWait;
pub(crate) use service_range::{ApiServer, ServiceMove, ServiceRange};

use crate::snapshot::views;

/// The supported distributions. A cluster is taken to run the first that recognises it.
pub(crate) const ALL: &[&dyn Distro] = &[&microk8s::MicroK8s, &kubeadm::Kubeadm];

/// Unsupported distributions: the text that each adds to the kubelet's version, and its name.
const VERSION_MARKS: &[(&str, &str)] = &[
    ("+k3s", "k3s"),
    ("+rke2", "RKE2"),
    ("+k0s", "k0s"),
    ("-eks-", "EKS"),
    ("-gke.", "GKE"),
];

pub(crate) trait Distro: Sync {
    fn name(&self) -> &'static str;

    /// Whether the snapshot shows this distribution.
    fn recognises(&self, snapshot: &Snapshot) -> Result<bool>;

    /// The names of the nodes that run an API server.
    fn control_planes<'s>(&self, snapshot: &'s Snapshot) -> Result<Vec<&'s str>>;

    /// The systemd unit in which a node's kubelet runs.
    fn kubelet_unit(&self, node: &Node) -> String;

    /// The pod network that comes with the distribution, unless it is turned off.
    fn builtin_network(&self, snapshot: &Snapshot) -> Option<&'static dyn Cni>;

    /// Whether a move of a range edits ConfigMaps. Otherwise it only searches them.
    fn keeps_settings_in_config_maps(&self) -> bool;

    /// The files that a move of a range reads on a node.
    fn node_files(&self, node: &FileSelection) -> NodeFiles;

    /// Whether a copy of one of the essential files is complete. Half a YAML file is still YAML.
    fn is_file_complete(&self, snapshot: &Snapshot, node: &str, path: &str) -> Result<bool>;

    /// What it means if a node's file still names an old range after a move.
    fn old_range_handling(&self, path: &str) -> OldRangeHandling;

    /// The features of this cluster with which a move of a range has never been run on real
    /// components, such as "several control planes".
    fn untried_features(&self, snapshot: &Snapshot) -> Result<Vec<String>>;

    /// Whether a rollback would do harm by restoring this file earlier than its order of steps
    /// says.
    fn must_restore_in_order(&self, path: &str) -> bool;

    /// Whether a systemd unit is a worker's proxy to the API servers.
    fn is_api_proxy(&self, unit: &str) -> bool;

    /// Asks for what [`backup`](Self::backup) and [`check_edits`](Self::check_edits) need to know
    /// about a node, beside its files.
    fn request_host_details(&self, inputs: &mut Inputs<'_>, node: &str, role: &FileSelection);

    /// Reports whatever would keep the draft's edits of the nodes' files from taking effect.
    fn check_edits(&self, snapshot: &Snapshot, draft: &Draft) -> Result<Vec<Finding>>;

    /// How the cluster's datastore can be backed up.
    fn backup(&self, snapshot: &Snapshot) -> Result<Backup>;

    fn pod_range(&self) -> &dyn PodRange;

    fn service_range(&self) -> &dyn ServiceRange;

    fn membership(&self) -> &dyn Membership;
}

pub(crate) enum Backup {
    /// The plan can save the backup. The finding says how to restore it.
    ByPlan { step: Box<Step>, restore: Finding },
    /// The operator must save it. `why` is a sentence, and `commands` run on a control plane.
    ByHand { why: String, commands: Vec<String> },
}

/// What decides which of a node's files a move of a range reads.
#[derive(Default)]
pub(crate) struct FileSelection {
    pub is_control_plane: bool,
    pub has_builtin_network: bool,
    pub is_service_move: bool,
}

/// Absolute paths on a node.
#[derive(Default)]
pub(crate) struct NodeFiles {
    /// The node could not run without these.
    pub essential: Vec<String>,
    /// Every such node has these, unless someone has deleted them.
    pub expected: Vec<String>,
    /// The node may have these.
    pub optional: Vec<String>,
    /// Those of the expected files that are never empty.
    pub never_empty: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OldRangeHandling {
    Ordinary,
    /// The plan edits one setting in the file. That says nothing about its other lines.
    EditedByPlan,
    /// The file is meant to keep the old range.
    KeepsOldRange,
    /// Nothing reads the file.
    Unused,
}

/// What a cluster runs.
#[derive(Clone, Copy)]
pub(crate) enum Platform {
    Supported(&'static dyn Distro),
    /// A distribution of which only the name is known.
    Unsupported(&'static str),
    Unknown,
}

impl Platform {
    pub(crate) fn name(self) -> Option<&'static str> {
        match self {
            Self::Supported(distro) => Some(distro.name()),
            Self::Unsupported(name) => Some(name),
            Self::Unknown => None,
        }
    }
}

pub(crate) fn detect(snapshot: &Snapshot) -> Result<Platform> {
    // Look for unsupported distributions first, since some of them are built on kubeadm.
    for object in snapshot.all(NODE) {
        let node: Node = object.view()?;
        if node
            .metadata
            .labels
            .contains_key("kops.k8s.io/instancegroup")
        {
            return Ok(Platform::Unsupported("kOps"));
        }
        let version = node.status.node_info.kubelet_version;
        if let Some((_, name)) = VERSION_MARKS
            .iter()
            .find(|(mark, _)| version.contains(mark))
        {
            return Ok(Platform::Unsupported(name));
        }
    }
    if snapshot.get(&NAMESPACE.named("", "pf9-addons")).is_some() {
        return Ok(Platform::Unsupported("Platform9"));
    }
    for &distro in ALL {
        if distro.recognises(snapshot)? {
            return Ok(Platform::Supported(distro));
        }
    }
    Ok(Platform::Unknown)
}

/// The API server's minor version. If the snapshot lacks that, it is the newest kubelet's.
pub(crate) fn minor_version(snapshot: &Snapshot) -> Result<Option<u32>> {
    if let Some(minor) = snapshot.server_version().and_then(views::minor) {
        return Ok(Some(minor));
    }
    let mut newest = None;
    for node in snapshot.all(NODE) {
        newest = newest.max(node.view::<Node>()?.minor());
    }
    Ok(newest)
}
