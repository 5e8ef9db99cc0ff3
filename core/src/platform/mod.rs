//! Which distribution a cluster runs, and where it and its CNI keep their settings.

pub(crate) mod calico;
pub(crate) mod kubeadm;
pub(crate) mod microk8s;

use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{self, CONFIG_MAP, DAEMON_SET, NAMESPACE, NODE, Node};

pub(crate) enum Platform {
    MicroK8s,
    /// One that is only known by name.
    Other(&'static str),
    Unknown,
}

impl Platform {
    pub(crate) fn name(&self) -> Option<&'static str> {
        match self {
            Self::MicroK8s => Some("MicroK8s"),
            Self::Other(name) => Some(name),
            Self::Unknown => None,
        }
    }
}

/// What a distribution adds to the kubelet's version.
const VERSION_MARKS: [(&str, &str); 5] = [
    ("+k3s", "k3s"),
    ("+rke2", "RKE2"),
    ("+k0s", "k0s"),
    ("-eks-", "EKS"),
    ("-gke.", "GKE"),
];

/// How a CNI's DaemonSet is named.
const CNI_MARKS: [(&str, &str); 6] = [
    ("cilium", "Cilium"),
    ("kube-ovn-cni", "Kube-OVN"),
    ("kube-router", "kube-router"),
    ("canal", "Canal"),
    ("weave-net", "Weave Net"),
    ("antrea-agent", "Antrea"),
];

pub(crate) fn detect(snapshot: &Snapshot) -> Result<Platform> {
    for object in snapshot.all(NODE) {
        let node: Node = object.view()?;
        if microk8s::runs(snapshot, &object.id.name, &node) {
            return Ok(Platform::MicroK8s);
        }
        if let Some((_, name)) = VERSION_MARKS
            .iter()
            .find(|(mark, _)| node.status.node_info.kubelet_version.contains(mark))
        {
            return Ok(Platform::Other(name));
        }
    }
    if snapshot.get(&NAMESPACE.named("", "pf9-addons")).is_some() {
        return Ok(Platform::Other("Platform9"));
    }
    let is_kubeadm = snapshot
        .get(&CONFIG_MAP.named("kube-system", "kubeadm-config"))
        .is_some();
    Ok(if is_kubeadm {
        Platform::Other("kubeadm")
    } else {
        Platform::Unknown
    })
}

/// The API server's minor version or, if the snapshot lacks it, the newest kubelet's.
pub(crate) fn minor(snapshot: &Snapshot) -> Result<Option<u32>> {
    match snapshot.server_version().and_then(views::minor) {
        None => snapshot.all(NODE).try_fold(None, |newest, node| {
            Ok(newest.max(node.view::<Node>()?.minor()))
        }),
        known => Ok(known),
    }
}

/// A CNI other than Calico and Flannel that has a DaemonSet in the cluster.
pub(crate) fn other_cni(snapshot: &Snapshot) -> Option<&'static str> {
    let runs = |mark: &str| {
        snapshot
            .all(DAEMON_SET)
            .any(|object| object.id.name == mark)
    };
    CNI_MARKS
        .iter()
        .find(|(mark, _)| runs(mark))
        .map(|(_, name)| *name)
}
