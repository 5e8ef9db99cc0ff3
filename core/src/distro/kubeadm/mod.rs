//! The kubeadm distribution. Its control plane runs as static pods. An upgrade regenerates their
//! manifests from the ConfigMap `kubeadm-config`, so a move must edit both.

mod backup;
mod certificate;
mod config;
mod control_plane;
mod host;
mod kubelet_dns;
mod kubelet_flag;
mod kubelet_unit;
mod manifest_folder;
mod membership;
mod missing_pod_range;
mod node_ips;
mod pod_cidr_length;
mod pod_range;
mod proxy;
mod service_range;
mod stale_settings;
mod static_pod;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::action::RestartUnit;
use crate::cni::Cni;
use crate::distro;
use crate::distro::Distro;
use crate::error::Result;
use crate::finding::Finding;
use crate::inputs::Inputs;
use crate::labels::Labels;
use crate::plan::Draft;
use crate::snapshot::views::{CONFIG_MAP, NODE, WithMetadata};
use crate::snapshot::{Object, Snapshot, node_file};
pub(crate) use config::KUBEADM_FLAGS_FILE;

use self::static_pod::{API_SERVER, CONTROLLER_MANAGER, StaticPod};
use super::node_setting::ENVIRONMENT_FILE;
use super::{
    Backup, ControlPlane, FileSelection, Membership, NodeFiles, OldRangeHandling, PodRange,
    ServiceRange,
};
use crate::action::host::KUBEADM_CERTIFICATE;

/// Files that kubeadm does not write, but that often name a range. They are searched for mentions.
const OTHER_FILES: [&str; 4] = [
    ENVIRONMENT_FILE,
    "/etc/systemd/system/containerd.service.d/http-proxy.conf",
    "/etc/iptables/rules.v4",
    "/etc/ufw/user.rules",
];
const KUBELET_UNIT: &str = "kubelet.service";
/// The minor versions that the live tests cover.
const TRIED_MINORS: RangeInclusive<u32> = 30..=34;

pub(crate) struct Kubeadm;

fn has_control_plane_label(labels: &Labels) -> bool {
    ["control-plane", "master"]
        .iter()
        .any(|role| labels.contains_key(&format!("node-role.kubernetes.io/{role}")))
}

/// A node's name and a path for each file that the draft edits.
fn edited_files(draft: &Draft) -> BTreeSet<(&str, &str)> {
    let actions = draft.steps().map(|step| &step.action);
    actions
        .filter_map(|action| action.node().zip(action.path()))
        .collect()
}

impl Distro for Kubeadm {
    fn name(&self) -> &'static str {
        "kubeadm"
    }

    fn recognises(&self, snapshot: &Snapshot) -> Result<bool> {
        Ok(snapshot
            .get(&CONFIG_MAP.named("kube-system", "kubeadm-config"))
            .is_some())
    }

    fn control_planes<'s>(&self, snapshot: &'s Snapshot) -> Result<Vec<&'s str>> {
        let mut names = Vec::new();
        for object in snapshot.all(NODE) {
            let name = object.id.name.as_str();
            let has_manifest = snapshot
                .file(&node_file(name, &API_SERVER.manifest_path()))
                .is_some();
            if has_manifest
                || has_control_plane_label(&object.view::<WithMetadata>()?.metadata.labels)
            {
                names.push(name);
            }
        }
        Ok(names)
    }

    fn certificate_files(&self) -> &'static [&'static str] {
        &[
            "/etc/kubernetes/pki/apiserver.crt",
            "/etc/kubernetes/pki/apiserver-etcd-client.crt",
            "/etc/kubernetes/pki/apiserver-kubelet-client.crt",
            "/etc/kubernetes/pki/front-proxy-client.crt",
            "/etc/kubernetes/pki/etcd/server.crt",
            "/etc/kubernetes/pki/etcd/peer.crt",
            "/etc/kubernetes/pki/ca.crt",
        ]
    }

    fn kubelet_restart(&self, _: &Snapshot, node: &Object) -> Result<RestartUnit> {
        Ok(RestartUnit::new(&node.id.name, KUBELET_UNIT))
    }

    fn builtin_network(&self, _: &Snapshot) -> Option<&'static dyn Cni> {
        None
    }

    fn keeps_settings_in_config_maps(&self) -> bool {
        true
    }

    fn node_files(&self, selection: &FileSelection) -> NodeFiles {
        let mut files = NodeFiles::default();
        if selection.is_control_plane {
            files
                .essential
                .extend([API_SERVER, CONTROLLER_MANAGER].map(StaticPod::manifest_path));
        }
        if selection.is_service_move {
            files.essential.push(config::KUBELET_CONFIG_FILE.into());
        }
        if selection.is_control_plane && selection.is_service_move {
            files.expected.push(KUBEADM_CERTIFICATE.into());
        }
        files
            .optional
            .extend(config::KUBELET_FLAG_FILES.map(|file| file.path.into()));
        files.optional.extend(OTHER_FILES.map(String::from));
        files
    }

    // A file counts as complete if it has a part that kubeadm writes after the ranges: the
    // container's name in a manifest, or the `kind` in the kubelet's configuration.
    fn is_file_complete(&self, snapshot: &Snapshot, node: &str, path: &str) -> Result<bool> {
        for pod in [API_SERVER, CONTROLLER_MANAGER] {
            if pod.manifest_path() == path {
                let manifest = pod.manifest(node).read(snapshot)?;
                return Ok(pod.container().get(&manifest).is_some());
            }
        }
        let has_kind = snapshot
            .read_node_file(node, path, |text| Ok(text.contains("KubeletConfiguration")))?;
        Ok(has_kind == Some(true))
    }

    fn old_range_handling(&self, path: &str) -> OldRangeHandling {
        if path == ENVIRONMENT_FILE {
            OldRangeHandling::EditedByPlan
        } else {
            OldRangeHandling::Ordinary
        }
    }

    fn untried_features(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        let mut untried = Vec::new();
        let proxy_settings = config::kube_proxy().read(snapshot)?;
        match proxy_settings["mode"].as_str() {
            None | Some("" | "iptables") => {}
            Some(mode) => untried.push(format!("kube-proxy in {mode} mode")),
        }
        match distro::minor_version(snapshot)? {
            Some(minor) if TRIED_MINORS.contains(&minor) => {}
            Some(minor) => untried.push(format!("Kubernetes 1.{minor}")),
            None => untried.push("this version of Kubernetes".into()),
        }
        Ok(untried)
    }

    // A controller manager crashes if its range does not cover the Nodes' podCIDRs. So it may
    // allocate from the old range again only once the Nodes have their old podCIDRs back.
    fn must_restore_in_order(&self, path: &str) -> bool {
        path == CONTROLLER_MANAGER.manifest_path()
    }

    fn is_api_proxy(&self, _: &str) -> bool {
        false
    }

    fn request_host_details(&self, inputs: &mut Inputs<'_>, node: &str, selection: &FileSelection) {
        if selection.is_control_plane {
            manifest_folder::request_inputs(inputs, node);
        }
        if selection.is_control_plane || selection.is_service_move || selection.adds_ipv6 {
            kubelet_unit::request_inputs(inputs, node);
        }
    }

    fn check_edits(&self, snapshot: &Snapshot, draft: &Draft) -> Result<Vec<Finding>> {
        let edited_files = edited_files(draft);
        let mut findings = kubelet_unit::check_edits(snapshot, &edited_files)?;
        findings.extend(manifest_folder::check_edits(snapshot, &edited_files));
        Ok(findings)
    }

    fn backup(&self, snapshot: &Snapshot) -> Result<Backup> {
        backup::plan(snapshot, &self.control_planes(snapshot)?)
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
