//! Kubernetes distributions: where each keeps its settings, and how a change to them is applied.
//!
//! A distribution never decides the order of a job. To add one, write a folder that implements
//! [`Distro`], and list it in [`ALL`].

mod control_plane;
pub(crate) mod feature_gates;
pub(crate) mod joining_host;
mod k3s;
pub(crate) mod kubeadm;
mod membership;
mod microk8s;
mod node_setting;
mod pod_range;
mod restart;
mod service_range;

use ipnet::IpNet;

use crate::action::{RecreateWithAddresses, RestartUnit};
use crate::cni::Cni;
use crate::error::Result;
use crate::finding::Finding;
use crate::inputs::{Importance, Inputs};
use crate::plan::{Draft, Step};
use crate::snapshot::views::{NAMESPACE, NODE, Node};
use crate::snapshot::{Object, Snapshot};
pub(crate) use control_plane::{AddressChange, AddressMove, ControlPlane};
pub(crate) use membership::{
    HostKind, LeavingNode, Membership, MembershipSteps, NewNode, RemovalSteps, RenamedNode,
};
pub(crate) use pod_range::{
    KubeProxyRestarts, PodCidrAllocation, PodMove, PodRange, PodSettings, RestartRollback,
};
pub(crate) use restart::RestartAndWait;
pub(crate) use service_range::{ApiServer, NameServerSetting, ServiceMove, ServiceRange};

use crate::snapshot::views;

/// The supported distributions. A cluster is taken to run the first that recognises it.
pub(crate) const ALL: &[&dyn Distro] = &[&k3s::K3s, &microk8s::MicroK8s, &kubeadm::Kubeadm];

/// The one distribution that can be repaired from its hosts alone, while its API is down.
pub(crate) const REPAIRABLE_WITHOUT_API: &dyn Distro = &kubeadm::Kubeadm;

/// Unsupported distributions: the text that each adds to the kubelet's version, and its name.
const UNSUPPORTED: &[(&str, &str)] = &[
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

    /// The paths of the certificates on a control plane. None of these files has a private key.
    fn certificate_files(&self) -> &'static [&'static str];

    /// The restart of the systemd unit in which a node's kubelet runs.
    fn kubelet_restart(&self, snapshot: &Snapshot, node: &Object) -> Result<RestartUnit>;

    /// Keeps the distribution from taking the recreation of this Node for the machine's removal.
    fn protect_recreated_node(&self, _node: &Node, _recreation: &mut RecreateWithAddresses) {}

    /// Whether the distribution itself puts this finalizer on its Nodes.
    fn owns_node_finalizer(&self, _finalizer: &str) -> bool {
        false
    }

    /// Whether the distribution generates this object from another, and keeps it up to date.
    fn generates(&self, _object: &Object) -> bool {
        false
    }

    /// Whether the distribution writes this annotation anew whenever a setting changes.
    fn owns_annotation(&self, _key: &str) -> bool {
        false
    }

    /// The pod network that comes with the distribution, unless it is turned off.
    fn builtin_network(&self, snapshot: &Snapshot) -> Option<&'static dyn Cni>;

    /// Whether the distribution stores its ranges in ConfigMaps, as kubeadm does in
    /// `kubeadm-config`. If so, a move edits them, and cannot be planned unless they were captured.
    /// Otherwise ConfigMaps are only searched for mentions of the old range.
    fn keeps_settings_in_config_maps(&self) -> bool;

    /// The files that a move of a range reads on a node.
    fn node_files(&self, selection: &FileSelection) -> NodeFiles;

    /// Requests a node's settings, if their paths are not fixed and so are not among the
    /// [`node_files`](Self::node_files). Each round of a capture may lead to further files.
    fn request_settings(&self, _inputs: &mut Inputs<'_>, _importance: Importance, _node: &str) {}

    /// The findings that rule a move out before any part of it is surveyed.
    fn check_move(&self, _snapshot: &Snapshot, _request: &MoveRequest<'_>) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    /// Whether the snapshot's copy of one of the [`NodeFiles::essential`] files looks complete. A
    /// truncated YAML file can still parse, so parsing is not enough. The result is `true` if the
    /// distribution has no way to tell.
    fn is_file_complete(&self, snapshot: &Snapshot, node: &str, path: &str) -> Result<bool>;

    /// How to report a mention of an old range in this file on a node. Once a move is planned, the
    /// job searches the nodes' files, as the plan will leave them, for mentions that the operator
    /// must update.
    fn old_range_handling(&self, path: &str) -> OldRangeHandling;

    /// The features of this cluster, such as "kube-proxy in ipvs mode", with which kuberefit's moves
    /// have never been tested on real components. The plan lists them in the risk `untried-path`.
    fn untried_features(&self, snapshot: &Snapshot) -> Result<Vec<String>>;

    /// Whether a rollback must restore this file only at its planned step, and never early.
    ///
    /// A rollback that finds the API server or a systemd unit down restores files first, to bring
    /// it back up (see `jobs/recovery.rs`). That is unsafe for kubeadm's
    /// `kube-controller-manager.yaml`, for example. The Nodes may still have their new podCIDRs,
    /// and a controller manager that allocates from the old range would then crash.
    fn must_restore_in_order(&self, path: &str) -> bool;

    /// Whether a systemd unit fails unless its settings agree with the Nodes' podCIDRs. A rollback
    /// that restarts such a unit restores no file ahead of an earlier step's recreation of a Node.
    fn needs_matching_pod_cidrs(&self, _unit: &str) -> bool {
        false
    }

    /// Whether a systemd unit is the local proxy through which a worker reaches the API servers,
    /// such as MicroK8s's `apiserver-proxy`.
    fn is_api_proxy(&self, unit: &str) -> bool;

    /// Requests the inputs from a node's host that [`node_files`](Self::node_files) does not list.
    /// On kubeadm, these are the flags in the kubelet's systemd unit and any extra static pod
    /// manifests.
    ///
    /// [`check_edits`](Self::check_edits) reads them. [`backup`](Self::backup) needs only some
    /// command output from the host, which shows that the targets reach it.
    fn request_host_details(&self, inputs: &mut Inputs<'_>, node: &str, selection: &FileSelection);

    /// Reports whatever would keep the draft's edits of the nodes' files from taking effect.
    fn check_edits(&self, snapshot: &Snapshot, draft: &Draft) -> Result<Vec<Finding>>;

    /// How the cluster's datastore can be backed up.
    fn backup(&self, snapshot: &Snapshot) -> Result<Backup>;

    fn pod_range(&self) -> &dyn PodRange;

    fn service_range(&self) -> &dyn ServiceRange;

    fn membership(&self) -> &dyn Membership;

    fn control_plane(&self) -> &dyn ControlPlane;
}

pub(crate) enum Backup {
    /// The plan can save the backup. The finding says how to restore it.
    ByPlan { step: Box<Step>, restore: Finding },
    /// The operator must save it. `why` is a sentence, and `commands` run on a control plane.
    ByHand { why: String, commands: Vec<String> },
}

/// What an intent asks of a move of the ranges.
pub(crate) struct MoveRequest<'a> {
    pub pods: &'a [IpNet],
    pub services: &'a [IpNet],
    pub adds_ipv6: bool,
    pub resizes_pod_cidrs: bool,
    /// Whether the cluster uses the pod network that comes with the distribution.
    pub has_builtin_network: bool,
    /// Whether an earlier plan has begun to move the Services.
    pub is_service_move_unfinished: bool,
}

/// The facts about a node and a move that decide which files are read from that node.
#[derive(Default)]
pub(crate) struct FileSelection {
    pub is_control_plane: bool,
    /// Whether the cluster uses the pod network that comes with the distribution.
    pub has_builtin_network: bool,
    pub is_service_move: bool,
    /// Whether the pods get IPv6 beside IPv4.
    pub adds_ipv6: bool,
}

/// The absolute paths of the files to read on a node, grouped by how much their absence matters.
#[derive(Default)]
pub(crate) struct NodeFiles {
    /// The node could not run without these. There is no plan if one is missing or empty.
    pub essential: Vec<String>,
    /// Every node of this kind has these, unless someone has deleted them. If the snapshot lacks
    /// one, the plan reports a risk.
    pub expected: Vec<String>,
    /// The node may have these.
    pub optional: Vec<String>,
    /// Those of the expected files that always have content, so an empty copy is a failed copy.
    pub never_empty: Vec<String>,
}

/// How the search for mentions treats an old range that is still in a node's file after a move.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OldRangeHandling {
    /// The file is judged as a whole. Its mentions are a risk, unless it names the new range at
    /// least as often, which suggests that someone has prepared it for the move.
    Ordinary,
    /// Each line is judged alone. The plan itself writes the new range into one setting of this
    /// file, so the new range is no sign that someone has prepared the other lines.
    EditedByPlan,
    /// The file is not searched, because the old range is meant to stay in it. For example,
    /// MicroK8s's certificate template keeps the API's old address beside the new one.
    KeptOnPurpose,
    /// Nothing reads the file, so its mentions are only a note. An example is a file of an earlier
    /// revision of the MicroK8s snap.
    Unused,
}

/// The distribution that a cluster runs.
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
        if let Some((_, name)) = UNSUPPORTED.iter().find(|(mark, _)| version.contains(mark)) {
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
