//! The k3s distribution. One process on each host runs all of Kubernetes, and by default Flannel too.
//! k3s calls a control plane a "server" and a worker an "agent". Only the servers have the ranges in
//! their settings, and an agent asks a server for them whenever it starts.

mod checks;
mod control_plane;
mod edits;
mod host;
mod kubelet_files;
mod membership;
mod pod_range;
mod restarts;
mod service_range;
mod unit;

use self::host::Host;
use super::{
    Backup, ControlPlane, Distro, FileSelection, Membership, MoveRequest, NodeFiles,
    OldRangeHandling, PodRange, ServiceRange,
};
use crate::action::{RecreateWithAddresses, RestartUnit};
use crate::cni::Cni;
use crate::cni::flannel::Flannel;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::inputs::{Importance, Inputs};
use crate::plan::Draft;
use crate::snapshot::views::{ENDPOINT_SLICE, NODE, Node};
use crate::snapshot::{Object, Snapshot};

const ETCD_LABEL: &str = "node-role.kubernetes.io/etcd";
const SERVER_LABELS: [&str; 3] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    ETCD_LABEL,
];
/// The finalizers with which k3s updates CoreDNS's list of nodes, and removes an etcd member.
const NODE_FINALIZERS: [&str; 2] = [
    "wrangler.cattle.io/node",
    "wrangler.cattle.io/managed-etcd-controller",
];
/// The annotation in which a node lists the flags that it has started with.
const ARGUMENTS_ANNOTATION: &str = "k3s.io/node-args";

pub(super) struct K3s;

fn is_server(node: &Node) -> bool {
    let labels = &node.metadata.labels;
    SERVER_LABELS.iter().any(|&key| labels.contains_key(key))
}

/// The blocker for a job that a plan cannot do on k3s. `what` ends the words "A plan cannot ...".
fn not_on_k3s(what: &str, remedy: &str) -> Finding {
    let message = format!("This cluster runs k3s, where a plan cannot {what}.");
    Finding::new(Code::Unsupported, message, remedy)
}

impl Distro for K3s {
    fn name(&self) -> &'static str {
        "k3s"
    }

    fn recognises(&self, snapshot: &Snapshot) -> Result<bool> {
        for object in snapshot.all(NODE) {
            let version = object.view::<Node>()?.status.node_info.kubelet_version;
            if version.contains("+k3s") {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn control_planes<'s>(&self, snapshot: &'s Snapshot) -> Result<Vec<&'s str>> {
        let mut servers = Vec::new();
        for object in snapshot.all(NODE) {
            if is_server(&object.view()?) {
                servers.push(object.id.name.as_str());
            }
        }
        Ok(servers)
    }

    fn certificate_files(&self) -> &'static [&'static str] {
        &[
            "/var/lib/rancher/k3s/server/tls/serving-kube-apiserver.crt",
            "/var/lib/rancher/k3s/server/tls/server-ca.crt",
        ]
    }

    fn kubelet_restart(&self, snapshot: &Snapshot, node: &Object) -> Result<RestartUnit> {
        Ok(restarts::action(&Host::require(snapshot, &node.id.name)?))
    }

    fn protect_recreated_node(&self, node: &Node, recreation: &mut RecreateWithAddresses) {
        recreation.keeps_k3s_etcd_member = node.metadata.labels.contains_key(ETCD_LABEL);
    }

    fn owns_node_finalizer(&self, finalizer: &str) -> bool {
        NODE_FINALIZERS.contains(&finalizer)
    }

    fn owns_annotation(&self, key: &str) -> bool {
        key == ARGUMENTS_ANNOTATION || key == "k3s.io/node-env"
    }

    // ServiceLB makes a DaemonSet for each load balancer.
    fn generates(&self, object: &Object) -> bool {
        object.id.name.starts_with("svclb-")
            && object.json_may_contain("svccontroller.k3s.cattle.io/svcname")
    }

    // Whether it is turned off shows only in the servers' settings. `check_move` looks at those.
    fn builtin_network(&self, _: &Snapshot) -> Option<&'static dyn Cni> {
        Some(&Flannel::Embedded)
    }

    fn keeps_settings_in_config_maps(&self) -> bool {
        false
    }

    fn node_files(&self, _: &FileSelection) -> NodeFiles {
        NodeFiles::default()
    }

    fn request_settings(&self, inputs: &mut Inputs<'_>, importance: Importance, node: &str) {
        Host::request_inputs(inputs, importance, node);
    }

    fn check_move(&self, snapshot: &Snapshot, request: &MoveRequest<'_>) -> Result<Vec<Finding>> {
        checks::check_move(snapshot, request)
    }

    // These files have no known last line, so a truncated copy cannot be detected.
    fn is_file_complete(&self, _: &Snapshot, _: &str, _: &str) -> Result<bool> {
        Ok(true)
    }

    fn old_range_handling(&self, path: &str) -> OldRangeHandling {
        if path.ends_with("/server/manifests/coredns.yaml") {
            // A server writes this file anew at each start.
            OldRangeHandling::Unused
        } else if path.contains("k3s") {
            OldRangeHandling::EditedByPlan
        } else {
            OldRangeHandling::Ordinary
        }
    }

    // The live tests run k3s's reader of settings, and the real programs that k3s embeds, but not
    // k3s itself.
    fn untried_features(&self, _: &Snapshot) -> Result<Vec<String>> {
        Ok(vec!["k3s's own program".into()])
    }

    fn must_restore_in_order(&self, _: &str) -> bool {
        false
    }

    fn needs_matching_pod_cidrs(&self, unit: &str) -> bool {
        unit.starts_with("k3s")
    }

    fn is_api_proxy(&self, _: &str) -> bool {
        false
    }

    fn request_host_details(&self, inputs: &mut Inputs<'_>, node: &str, selection: &FileSelection) {
        if selection.is_service_move {
            kubelet_files::request_inputs(inputs, node);
        }
        // They show the servers that have no Node. One request is enough.
        let servers = self.control_planes(inputs.snapshot).unwrap_or_default();
        if servers.first() == Some(&node) && !selection.is_service_move {
            inputs.request_objects(Importance::Optional, &[ENDPOINT_SLICE]);
        }
    }

    fn check_edits(&self, snapshot: &Snapshot, draft: &Draft) -> Result<Vec<Finding>> {
        Ok(Vec::from_iter(restarts::check_reapplied_manifests(
            snapshot, draft,
        )?))
    }

    fn backup(&self, snapshot: &Snapshot) -> Result<Backup> {
        for object in snapshot.all(NODE) {
            if object
                .view::<Node>()?
                .metadata
                .labels
                .contains_key(ETCD_LABEL)
            {
                return Ok(Backup::ByHand {
                    why: "k3s has a command of its own for its embedded etcd.".into(),
                    commands: vec!["sudo k3s etcd-snapshot save --name before-kuberefit".into()],
                });
            }
        }
        Ok(Backup::ByHand {
            why: "k3s keeps them in SQLite, under server/db in its data folder, or in an external \
                database. A restore also needs the file server/token."
                .into(),
            commands: Vec::new(),
        })
    }

    fn pod_range(&self) -> &dyn PodRange {
        self
    }

    fn service_range(&self) -> &dyn ServiceRange {
        self
    }

    fn membership(&self) -> &dyn Membership {
        self
    }

    fn control_plane(&self) -> &dyn ControlPlane {
        self
    }
}
