//! The layout of a snapshot folder: which paths hold API objects, node files or command outputs,
//! and how large each file may be. A file at any other path is ignored when a snapshot is loaded.

use super::reference::Plane;
use crate::error::{Error, Result};

pub(super) const HEADER: &str = "snapshot.yaml";
pub(super) const PREDICTION: &str = "predicted.yaml";
/// A firewall dump whose name does not say whether it is of the legacy or the nft backend.
pub(super) const PLAIN_DUMP: &str = "iptables-save";
pub(crate) const ROUTES: &str = "ip-route.json";
pub(crate) const IPV6_ROUTES: &str = "ip-6-route.json";
/// The kernel's settings that the pods' IPv6 traffic depends on, as `sysctl` prints them.
pub(crate) const IPV6_SYSCTLS: &str = "ipv6-sysctls";
pub(crate) const ADDRESSES: &str = "ip-addr.json";
pub(crate) const MACHINE_ID: &str = "/etc/machine-id";
pub(crate) const KUBEADM_VERSION: &str = "kubeadm-version";
pub(crate) const KUBELET_VERSION: &str = "kubelet-version";
/// The listing of a host's static pod manifests and etcd data, which `kubeadm reset` would remove.
pub(crate) const RESET_LIST: &str = "reset-list";
/// The listing of a control plane's folder of static pods.
pub(crate) const MANIFEST_LISTING_NAME: &str = "static-pod-list";
/// A few of the flags that the kubelet's systemd unit gives it.
pub(crate) const KUBELET_UNIT_FLAGS: &str = "kubelet-unit-flags";
/// The listing of a node's folder of CNI configurations.
pub(crate) const CNI_LISTING: &str = "cni-configs";
/// The server and the client certificate of each of a host's kubeconfigs.
pub(crate) const KUBECONFIGS: &str = "kubeconfigs";
/// etcd's members and their health, as a control plane sees them.
pub(crate) const ETCD_STATUS: &str = "etcd-status";
/// A host's time, and which programs and CA keys it has.
pub(crate) const HOST_FACTS: &str = "host-facts";
/// Whether a host reaches the API at a new endpoint.
pub(crate) const ENDPOINT_CHECK: &str = "endpoint-check";
/// The addresses to which the API's names resolve on a host.
pub(crate) const RESOLVED_NAMES: &str = "resolved-names";
/// The name and the files of a host's k3s unit.
pub(crate) const K3S_UNIT: &str = "k3s-unit";
/// The listing of the drop-ins beside a host's k3s configuration file.
pub(crate) const K3S_DROP_INS: &str = "k3s-drop-ins";
/// The lines with `clusterDNS` in the operator's own configuration files for k3s's kubelet.
pub(crate) const K3S_KUBELET_DNS: &str = "k3s-kubelet-dns";
/// The command outputs that a node's folder may have, besides firewall dumps.
const NODE_OUTPUTS: [&str; 18] = [
    K3S_KUBELET_DNS,
    K3S_UNIT,
    K3S_DROP_INS,
    RESOLVED_NAMES,
    KUBECONFIGS,
    ETCD_STATUS,
    HOST_FACTS,
    ENDPOINT_CHECK,
    CNI_LISTING,
    MANIFEST_LISTING_NAME,
    KUBELET_UNIT_FLAGS,
    ROUTES,
    IPV6_ROUTES,
    IPV6_SYSCTLS,
    ADDRESSES,
    KUBEADM_VERSION,
    KUBELET_VERSION,
    RESET_LIST,
];

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Json,
    Yaml,
}

/// What a file of the snapshot folder holds.
#[derive(Clone, Copy)]
pub(super) enum FileRole {
    Objects(Plane, Syntax),
    NodeFile,
    /// What a command printed.
    Output,
    Header,
    Prediction,
}

impl FileRole {
    /// The most bytes that a file at this path may have.
    pub(super) fn size_limit(self, path: &str) -> u64 {
        match self {
            Self::Objects(..) => super::Snapshot::MAX_BYTES,
            // kube-proxy's rules for 150,000 endpoints take about 60 MiB.
            Self::Output if path.starts_with("nodes/") => 256 << 20,
            Self::Output => 64 << 20,
            // The largest file that MicroK8s ships is Calico's manifest, which is under 1 MiB.
            Self::NodeFile | Self::Header | Self::Prediction => 16 << 20,
        }
    }

    /// The role of the file at this path, or `None` if a snapshot ignores the file.
    pub(super) fn of(path: &str) -> Option<Self> {
        let parts: Vec<&str> = path.split('/').collect();
        let name = parts.last()?.to_ascii_lowercase();
        // macOS leaves these beside the files that it copies.
        if name.starts_with("._") || name == ".ds_store" {
            return None;
        }
        let syntax = match name.rsplit_once('.') {
            Some((_, "json")) => Some(Syntax::Json),
            Some((_, "yaml" | "yml")) => Some(Syntax::Yaml),
            _ => None,
        };
        let is_dump = (name.starts_with("iptables-") || name.starts_with("ip6tables-"))
            && name.ends_with("-save");
        match parts[..] {
            [HEADER] => Some(Self::Header),
            [PREDICTION] => Some(Self::Prediction),
            ["cluster", _, ..] => Some(Self::Objects(Plane::Cluster, syntax?)),
            ["management", _, ..] => Some(Self::Objects(Plane::Management, syntax?)),
            ["nodes", _, "files", _, ..] => Some(Self::NodeFile),
            ["nodes", _, output] if NODE_OUTPUTS.contains(&output) => Some(Self::Output),
            ["logs", _] => Some(Self::Output),
            ["nodes", _, _] if is_dump => Some(Self::Output),
            ["aws", _] if matches!(syntax, Some(Syntax::Json)) => Some(Self::Output),
            _ => None,
        }
    }
}

/// Writes a relative path with single forward slashes. Refuses one that leaves the folder.
pub(super) fn normalised(path: &str) -> Result<String> {
    // A path with only backslashes is a Windows path. In a path that has slashes, a backslash is
    // part of a name, as in systemd's unit files.
    let separator = if path.contains('/') { '/' } else { '\\' };
    let parts: Vec<&str> = path
        .split(separator)
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    if path.starts_with(separator) || path.split(['/', '\\']).any(|part| part == "..") {
        let message = "this path leads out of the snapshot folder; make it relative to the folder";
        return Err(Error::new("snapshot-path", message).in_file(path));
    }
    Ok(parts.join("/"))
}

/// Where a snapshot keeps the file that a node has at an absolute path.
pub(crate) fn node_file(node: &str, path: &str) -> String {
    format!("nodes/{node}/files{path}")
}

/// Where a snapshot keeps what a command printed on a node.
pub(crate) fn node_output(node: &str, name: &str) -> String {
    format!("nodes/{node}/{name}")
}
