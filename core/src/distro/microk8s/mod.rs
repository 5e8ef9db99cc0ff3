//! The MicroK8s distribution. Each node has its own copy of every setting, in files under
//! `/var/snap/microk8s`, so a move edits every node.

mod address;
mod certificate;
mod checks;
mod cni_manifest;
mod control_plane;
mod csr_template;
mod files;
mod forward_rules;
mod host;
mod join_checks;
mod local_pods;
mod membership;
mod pod_range;
mod restarts;
mod service_range;
mod summary;

use self::host::Host;
use super::{
    Backup, ControlPlane, FileSelection, Membership, NodeFiles, OldRangeHandling, PodRange,
    ServiceRange,
};
use crate::action::RestartUnit;
use crate::action::host::MICROK8S_CERTIFICATE;
use crate::cni::Cni;
use crate::cni::flannel::{Flannel, HostService};
use crate::distro::Distro;
use crate::error::Result;
use crate::finding::Finding;
use crate::inputs::Inputs;
use crate::plan::Draft;
use crate::snapshot::views::{NODE, WithMetadata};
use crate::snapshot::{Object, Snapshot, node_file};

/// The Flannel that runs if the add-on `ha-cluster` is off.
static FLANNEL: Flannel = Flannel::HostService(HostService {
    unit: "snap.microk8s.daemon-flanneld.service",
    config_file: files::FLANNEL_CONFIG,
    subnet_file: "/var/snap/microk8s/common/run/flannel/subnet.env",
    leases_folder: "/var/lib/cni/networks/microk8s-flannel-network",
});

pub(super) struct MicroK8s;

impl Distro for MicroK8s {
    fn name(&self) -> &'static str {
        "MicroK8s"
    }

    fn recognises(&self, snapshot: &Snapshot) -> Result<bool> {
        for object in snapshot.all(NODE) {
            let has_files = snapshot
                .file(&node_file(&object.id.name, files::KUBELET))
                .is_some();
            if has_files
                || object
                    .view::<WithMetadata>()?
                    .metadata
                    .labels
                    .contains_key("microk8s.io/cluster")
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn control_planes<'s>(&self, snapshot: &'s Snapshot) -> Result<Vec<&'s str>> {
        let hosts = Host::all(snapshot)?;
        Ok(hosts
            .iter()
            .filter(|host| !host.is_worker)
            .map(|host| host.name)
            .collect())
    }

    fn certificate_files(&self) -> &'static [&'static str] {
        &[
            "/var/snap/microk8s/current/certs/server.crt",
            "/var/snap/microk8s/current/certs/front-proxy-client.crt",
            "/var/snap/microk8s/current/certs/ca.crt",
        ]
    }

    fn kubelet_restart(&self, _: &Snapshot, node: &Object) -> Result<RestartUnit> {
        let service = if host::has_kubelite(&node.view()?) {
            "kubelite"
        } else {
            "kubelet"
        };
        Ok(RestartUnit::new(&node.id.name, host::unit(service)))
    }

    fn builtin_network(&self, snapshot: &Snapshot) -> Option<&'static dyn Cni> {
        let has_flannel_off = |node: &&str| {
            snapshot
                .file(&node_file(node, files::NO_FLANNEL_LOCK))
                .is_some()
        };
        if snapshot.node_folders().iter().any(has_flannel_off) {
            None
        } else {
            Some(&FLANNEL)
        }
    }

    fn keeps_settings_in_config_maps(&self) -> bool {
        false
    }

    fn node_files(&self, selection: &FileSelection) -> NodeFiles {
        // A missing essential file blocks the plan. A missing expected file is only a risk.
        let mut essential = vec![files::KUBE_PROXY, files::KUBELET];
        let mut expected = vec![files::CONTAINERD_ENV, files::CONTROLLER_MANAGER];
        let mut optional: Vec<&str> = files::POD_RANGE_FILES
            .iter()
            .map(|file| file.setting.path)
            .collect();
        optional.extend(files::OTHER_FILES);
        if selection.has_builtin_network {
            essential.push(files::FLANNEL_CONFIG);
        } else {
            expected.push(files::FLANNEL_CONFIG);
        }
        if selection.is_control_plane {
            essential.push(files::API_SERVER);
            if !selection.has_builtin_network {
                essential.push(files::CNI_MANIFEST);
            }
            if selection.is_service_move {
                essential.push(files::CSR_TEMPLATE);
                optional.push(MICROK8S_CERTIFICATE);
            }
        }
        optional.retain(|path| !essential.contains(path) && !expected.contains(path));
        let owned = |paths: Vec<&str>| paths.into_iter().map(String::from).collect();
        NodeFiles {
            essential: owned(essential),
            expected: owned(expected),
            optional: owned(optional),
            // An empty copy of this file counts as missing.
            never_empty: vec![files::FLANNEL_CONFIG.into()],
        }
    }

    // These files have no known last line, so a truncated copy cannot be detected.
    fn is_file_complete(&self, _: &Snapshot, _: &str, _: &str) -> Result<bool> {
        Ok(true)
    }

    fn old_range_handling(&self, path: &str) -> OldRangeHandling {
        let revision = path
            .strip_prefix("/var/snap/microk8s/")
            .and_then(|rest| rest.split('/').next());
        let is_of_old_revision =
            revision.is_some_and(|revision| !["current", "common"].contains(&revision));
        if path == files::CSR_TEMPLATE {
            // The certificate stays valid for the old IP of the API server's Service.
            OldRangeHandling::KeptOnPurpose
        } else if files::POD_RANGE_FILES
            .iter()
            .any(|file| file.setting.path == path)
        {
            OldRangeHandling::EditedByPlan
        } else if is_of_old_revision || path.ends_with(".applied") {
            // MicroK8s leaves a copy of each launch configuration that it has applied, with that suffix.
            OldRangeHandling::Unused
        } else {
            OldRangeHandling::Ordinary
        }
    }

    // The live tests imitate MicroK8s's paths and units, but do not run the snap. So every move on
    // MicroK8s is untried.
    fn untried_features(&self, _: &Snapshot) -> Result<Vec<String>> {
        Ok(vec!["MicroK8s's own snap".into()])
    }

    // The plan creates `no-cert-reissue` before it edits the certificate's template.
    // A rollback must restore the certificate's template, reissue the certificate, and only then
    // remove the file `no-cert-reissue`. Without that file, MicroK8s reacts to a changed template by
    // restarting every container.
    fn must_restore_in_order(&self, path: &str) -> bool {
        path == files::CSR_TEMPLATE || path == files::NO_REISSUE_LOCK
    }

    fn is_api_proxy(&self, unit: &str) -> bool {
        unit == host::unit(host::API_PROXY)
    }

    fn request_host_details(&self, _: &mut Inputs<'_>, _: &str, _: &FileSelection) {}

    // No other file can override the settings that a plan edits, so there is nothing to check.
    fn check_edits(&self, _: &Snapshot, _: &Draft) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    fn backup(&self, _: &Snapshot) -> Result<Backup> {
        Ok(Backup::ByHand {
            why:
                "MicroK8s keeps its data in dqlite. If the add-on ha-cluster is off, it runs etcd \
                instead, and you need `etcdctl snapshot save`."
                    .into(),
            commands: vec!["sudo microk8s dbctl backup -o before-kuberefit".into()],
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
