//! The files in which a MicroK8s node keeps the cluster's ranges, and what reads each of them.

use ipnet::IpNet;

use crate::cni::calico;
use crate::distro::node_setting::{NodeSetting, Syntax};
use crate::manifest::{FieldPath, Selector};
use crate::snapshot::ObjectRef;

macro_rules! in_snap {
    ($path:literal) => {
        concat!("/var/snap/microk8s/current/", $path)
    };
}

pub(super) const KUBE_PROXY: &str = in_snap!("args/kube-proxy");
pub(super) const KUBELET: &str = in_snap!("args/kubelet");
pub(super) const API_SERVER: &str = in_snap!("args/kube-apiserver");
pub(super) const CONTROLLER_MANAGER: &str = in_snap!("args/kube-controller-manager");
pub(super) const CNI_MANIFEST: &str = in_snap!("args/cni-network/cni.yaml");
const CNI_ENV: &str = in_snap!("args/cni-env");
pub(super) const FLANNEL_CONFIG: &str = in_snap!("args/flannel-network-mgr-config");
pub(super) const CONTAINERD_ENV: &str = in_snap!("args/containerd-env");
pub(super) const CSR_TEMPLATE: &str = in_snap!("certs/csr.conf.template");
pub(super) const CALICO_NODE_NAME: &str = in_snap!("var/lib/calico/nodename");
/// The snap's description of itself, which has its version.
pub(super) const SNAP_METADATA: &str = "/snap/microk8s/current/meta/snap.yaml";
pub(super) const NO_FLANNEL_LOCK: &str = in_snap!("var/lock/no-flanneld");
pub(super) const WORKER_LOCK: &str = in_snap!("var/lock/clustered.lock");
pub(super) const NO_REISSUE_LOCK: &str = in_snap!("var/lock/no-cert-reissue");

/// Files that a node may have, beside those that hold the pod range.
pub(super) const OTHER_FILES: [&str; 7] = [
    API_SERVER,
    NO_FLANNEL_LOCK,
    WORKER_LOCK,
    NO_REISSUE_LOCK,
    "/etc/microk8s.yaml",
    "/etc/iptables/rules.v4",
    "/etc/ufw/user.rules",
];

/// A process that reads its files when it starts. A plan restarts daemons in the order of these
/// variants.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Daemon {
    Containerd,
    ApiServer,
    ControllerManager,
    Kubelet,
    KubeProxy,
}

/// A file that holds a range.
#[derive(Clone, Copy)]
pub(super) struct RangeFile {
    /// The name of the file in step ids, such as `kube-proxy` in `edit-kube-proxy`.
    pub name: &'static str,
    pub setting: NodeSetting,
    pub read_by: &'static [Daemon],
    /// Whether a range in this file is evidence that the cluster has used it. The other files often
    /// keep a default that was never used.
    pub shows_range_in_use: bool,
    /// Why the file must be edited.
    pub reason: &'static str,
}

const CONTAINERD_NO_PROXY: RangeFile = RangeFile {
    name: "containerd-env",
    setting: NodeSetting {
        path: CONTAINERD_ENV,
        syntax: Syntax::NoProxy,
    },
    read_by: &[Daemon::Containerd],
    shows_range_in_use: false,
    reason: "containerd must reach the cluster without the HTTP proxy.",
};

const HOST_NO_PROXY: RangeFile = RangeFile {
    name: "environment",
    setting: NodeSetting::ENVIRONMENT,
    read_by: &[Daemon::Containerd, Daemon::ApiServer, Daemon::Kubelet],
    shows_range_in_use: false,
    reason: "Every service of the snap inherits these variables, and must reach the cluster \
        without the HTTP proxy.",
};

pub(super) const WHY_CNI_MANIFEST: &str = "MicroK8s can apply this file again, and a stale copy on \
    any node would bring the old range back.";

const WHY_CNI_ENV: &str =
    "If the CNI's settings are generated again, they are generated from this file.";

pub(super) const KUBE_PROXY_CLUSTER_CIDR: RangeFile = RangeFile {
    name: "kube-proxy",
    setting: NodeSetting {
        path: KUBE_PROXY,
        syntax: Syntax::Flag("cluster-cidr"),
    },
    read_by: &[Daemon::KubeProxy],
    shows_range_in_use: true,
    reason: "kube-proxy masquerades Service traffic that comes from outside this range.",
};

/// The files that hold the pod range, in the order in which they are edited.
///
/// The `NO_PROXY` lists come first, in case the move is interrupted and planned again. The old
/// range can be told from the user's own entries only while another file still shows it.
pub(super) const POD_RANGE_FILES: [RangeFile; 8] = [
    CONTAINERD_NO_PROXY,
    HOST_NO_PROXY,
    RangeFile {
        name: "flannel-config",
        setting: NodeSetting {
            path: FLANNEL_CONFIG,
            syntax: Syntax::Field(flannel_network_field),
        },
        read_by: &[],
        shows_range_in_use: false,
        reason: "MicroK8s can take the range for its FORWARD rules from this file at each start, \
            even with Calico.",
    },
    RangeFile {
        name: "cni-env",
        setting: NodeSetting {
            path: CNI_ENV,
            syntax: Syntax::FamilyVariable("CLUSTER_CIDR"),
        },
        read_by: &[],
        shows_range_in_use: false,
        reason: WHY_CNI_ENV,
    },
    RangeFile {
        name: "cni-manifest",
        setting: NodeSetting {
            path: CNI_MANIFEST,
            syntax: Syntax::Field(calico_pool_field),
        },
        read_by: &[],
        shows_range_in_use: false,
        reason: WHY_CNI_MANIFEST,
    },
    RangeFile {
        name: "kubelet",
        setting: NodeSetting {
            path: KUBELET,
            syntax: Syntax::Flag("pod-cidr"),
        },
        read_by: &[Daemon::Kubelet],
        shows_range_in_use: false,
        reason: "MicroK8s can take the range for its FORWARD rules from this flag at each start.",
    },
    RangeFile {
        name: "controller-manager",
        setting: NodeSetting {
            path: CONTROLLER_MANAGER,
            syntax: Syntax::Flag("cluster-cidr"),
        },
        read_by: &[Daemon::ControllerManager],
        shows_range_in_use: true,
        reason: "The controller manager must agree with the other components on the pod range.",
    },
    KUBE_PROXY_CLUSTER_CIDR,
];

pub(super) const SERVICE_RANGE_FLAG: &str = "service-cluster-ip-range";
const WHY_SERVICE_FLAG: &str = "All of the control plane must agree on the range.";

/// The files that hold the service range, in the order in which they are edited.
pub(super) const SERVICE_RANGE_FILES: [RangeFile; 5] = [
    CONTAINERD_NO_PROXY,
    HOST_NO_PROXY,
    RangeFile {
        name: "cni-env",
        setting: NodeSetting {
            path: CNI_ENV,
            syntax: Syntax::FamilyVariable("SERVICE_CIDR"),
        },
        read_by: &[],
        shows_range_in_use: false,
        reason: WHY_CNI_ENV,
    },
    RangeFile {
        name: "controller-manager",
        setting: NodeSetting {
            path: CONTROLLER_MANAGER,
            syntax: Syntax::Flag(SERVICE_RANGE_FLAG),
        },
        read_by: &[Daemon::ControllerManager],
        shows_range_in_use: true,
        reason: WHY_SERVICE_FLAG,
    },
    RangeFile {
        name: "api-server",
        setting: NodeSetting {
            path: API_SERVER,
            syntax: Syntax::Flag(SERVICE_RANGE_FLAG),
        },
        read_by: &[Daemon::ApiServer],
        shows_range_in_use: true,
        reason: WHY_SERVICE_FLAG,
    },
];

fn flannel_network_field(_: IpNet) -> (Option<Selector>, FieldPath) {
    (None, FieldPath::of("Network"))
}

fn calico_pool_field(family: IpNet) -> (Option<Selector>, FieldPath) {
    let ObjectRef { kind, name, .. } = calico::daemon_set();
    (
        Some(Selector { kind, name }),
        calico::default_pool_field(family),
    )
}
