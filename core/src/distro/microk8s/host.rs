//! One MicroK8s node, and how its behaviour depends on its version.
//!
//! A "service" here is a service of the snap, which runs as a systemd unit.

use ipnet::IpNet;

use super::files::{self, Daemon};
use crate::distro::node_setting::flag_ranges;
use crate::error::Result;
use crate::finding::Place;
use crate::hostfile::network;
use crate::ranges::RangeSetting;
use crate::snapshot::views::{NODE, Node};
use crate::snapshot::{Object, ROUTES, Snapshot, node_file, node_output};

pub(super) const WORKER_LABEL: &str = "node.kubernetes.io/microk8s-worker";
/// The service through which a worker reaches the API servers.
pub(super) const API_PROXY: &str = "apiserver-proxy";

/// The systemd unit of one of the snap's services.
pub(super) fn unit(service: &str) -> String {
    format!("snap.microk8s.daemon-{service}.service")
}

pub(super) fn has_worker_label(node: &Node) -> bool {
    node.metadata.labels.contains_key(WORKER_LABEL)
}

/// From 1.21, all of Kubernetes runs in one process, which is called kubelite.
pub(super) fn has_kubelite(node: &Node) -> bool {
    node.minor().is_none_or(|minor| minor >= 21)
}

pub(super) struct Host<'s> {
    pub name: &'s str,
    pub object: &'s Object,
    pub node: Node,
    pub is_worker: bool,
}

/// A flag that MicroK8s finds in a file with `grep`, which matches comments too.
#[derive(Clone, Copy)]
pub(super) struct StartupFlag {
    pub path: &'static str,
    pub name: &'static str,
}

impl<'s> Host<'s> {
    pub(super) fn all(snapshot: &'s Snapshot) -> Result<Vec<Self>> {
        let mut hosts = Vec::new();
        for object in snapshot.all(NODE) {
            let name = object.id.name.as_str();
            let node: Node = object.view()?;
            let has_worker_lock = snapshot
                .file(&node_file(name, files::WORKER_LOCK))
                .is_some();
            let is_worker = has_worker_lock || has_worker_label(&node);
            hosts.push(Self {
                name,
                object,
                node,
                is_worker,
            });
        }
        Ok(hosts)
    }

    /// All hosts in the order of their restarts. Workers go first, so that a setting which does not
    /// work shows before any control plane has restarted.
    pub(super) fn workers_first(snapshot: &'s Snapshot) -> Result<Vec<Self>> {
        let mut hosts = Self::all(snapshot)?;
        hosts.sort_by_key(|host| !host.is_worker);
        Ok(hosts)
    }

    pub(super) fn place(&self) -> Place {
        Place::object(&self.object.id)
    }

    fn is_older_than(&self, minor: u32) -> bool {
        self.node.minor().is_some_and(|version| version < minor)
    }

    /// The snap service in which a daemon runs on this node, if it runs here.
    pub(super) fn service_of(&self, daemon: Daemon) -> Option<&'static str> {
        Some(match daemon {
            Daemon::ApiServer | Daemon::ControllerManager if self.is_worker => return None,
            Daemon::Containerd => "containerd",
            _ if has_kubelite(&self.node) => "kubelite",
            Daemon::ApiServer => "apiserver",
            Daemon::ControllerManager => "controller-manager",
            Daemon::Kubelet => "kubelet",
            Daemon::KubeProxy => "proxy",
        })
    }

    /// Whether a restart of containerd stops every container. Before 1.22, systemd stops them
    /// together with containerd.
    pub(super) fn containerd_takes_containers_down(&self) -> bool {
        self.is_older_than(22)
    }

    /// Whether the datastore is part of the API server, and goes down with it. That is so before
    /// 1.23.
    pub(super) fn api_server_holds_datastore(&self) -> bool {
        self.is_older_than(23)
    }

    /// Whether the host runs [`API_PROXY`]. Before 1.25, a worker runs Traefik instead, which
    /// retries an API server at once and so needs no restart.
    pub(super) fn has_api_proxy(&self) -> bool {
        self.is_worker && !self.is_older_than(25)
    }

    /// Whether `microk8s refresh-certs` can reissue the API server's certificate from its template.
    pub(super) fn can_reissue_on_request(&self) -> bool {
        !self.is_older_than(22)
    }

    /// Whether MicroK8s puts the address of this pod network interface in the SANs of the API
    /// server's certificate. If so, a new address can make it reissue the certificate.
    pub(super) fn certifies_address_of(&self, interface: &str) -> bool {
        match interface {
            "vxlan.calico" => false,
            "cni0" => self.is_older_than(27),
            _ => true,
        }
    }

    /// Whether the node reissues its certificate when its addresses or the certificate's template
    /// change. It then also restarts every container.
    pub(super) fn reissues_by_itself(&self, snapshot: &Snapshot) -> Result<bool> {
        let has_address_flag = |text: &str| {
            Ok(text.contains("--advertise-address") || text.contains("--bind-address"))
        };
        let has_fixed_address =
            snapshot.read_node_file(self.name, files::API_SERVER, has_address_flag)? == Some(true);
        let honours_lock = !self.is_older_than(21);
        let is_locked = honours_lock
            && snapshot
                .file(&node_file(self.name, files::NO_REISSUE_LOCK))
                .is_some();
        if self.is_worker || is_locked || has_fixed_address {
            return Ok(false);
        }
        let path = node_output(self.name, ROUTES);
        match snapshot.file(&path) {
            Some(routes) => network::has_default_route(routes).map_err(|error| error.in_file(path)),
            None => Ok(true),
        }
    }

    /// The flags that MicroK8s searches at start-up for the range of its FORWARD rules, in order.
    /// The list ends with the first flag that has a range. If none has, MicroK8s uses Flannel's
    /// file.
    pub(super) fn flags_read_at_startup(&self, snapshot: &Snapshot) -> Result<Vec<StartupFlag>> {
        let mut candidates = Vec::new();
        if !self.is_older_than(28) {
            candidates.push(StartupFlag {
                path: files::KUBE_PROXY,
                name: "cluster-cidr",
            });
        }
        candidates.push(StartupFlag {
            path: files::KUBELET,
            name: "pod-cidr",
        });
        let mut searched = Vec::new();
        for flag in candidates {
            searched.push(flag);
            if !self.flag_ranges(snapshot, flag.path, flag.name)?.is_empty() {
                break;
            }
        }
        Ok(searched)
    }

    fn flag_ranges(&self, snapshot: &Snapshot, path: &str, flag: &str) -> Result<Vec<IpNet>> {
        Ok(snapshot
            .read_node_file(self.name, path, |text| flag_ranges(text, flag))?
            .unwrap_or_default())
    }

    /// Whether the next refresh of the snap replaces `cni.yaml` with the default one. It does so if
    /// the file has Calico 3.21, or has Calico 3.19 on a MicroK8s before 1.24.
    pub(super) fn refresh_resets_cni_manifest(&self, snapshot: &Snapshot) -> bool {
        let bytes = snapshot
            .file(&node_file(self.name, files::CNI_MANIFEST))
            .unwrap_or_default();
        let manifest = String::from_utf8_lossy(bytes);
        manifest.contains("calico/node:v3.21.")
            || (manifest.contains("calico/node:v3.19.") && self.is_older_than(24))
    }
}

/// The ranges in a flag on the control planes. Workers are skipped, because they keep default files
/// for components that they do not run.
pub(super) fn control_plane_ranges(
    snapshot: &Snapshot,
    path: &str,
    flag: &str,
) -> Result<Vec<RangeSetting>> {
    let mut settings = Vec::new();
    for host in Host::all(snapshot)?.iter().filter(|host| !host.is_worker) {
        for range in host.flag_ranges(snapshot, path, flag)? {
            settings.push(RangeSetting {
                range,
                place: Place::whole_file(node_file(host.name, path)),
            });
        }
    }
    Ok(settings)
}
