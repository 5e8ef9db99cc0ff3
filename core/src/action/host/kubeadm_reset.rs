//! Runs `kubeadm reset`, which takes a host out of the cluster, as before it joins under a new
//! name.

use serde::{Deserialize, Serialize};

use super::inspection::{existing_paths, query_existing_paths};
use super::simulation::remove_files;
use crate::action::host::{HostTask, OnHost};
use crate::action::pods::remove_pods;
use crate::action::{
    Context, Decision, Description, DiffLine, Executor, Operation, Query, Settings,
};
use crate::error::Result;
use crate::hostfile::kubeconfigs::{KUBELET_CERTIFICATE, KUBELET_KUBECONFIG};
use crate::snapshot::{RESET_LIST, Snapshot, node_output};

/// The files that a join writes, and that a reset removes last.
pub(super) const MEMBERSHIP_FILES: [&str; 4] = [
    KUBELET_KUBECONFIG,
    KUBELET_CERTIFICATE,
    "/etc/kubernetes/bootstrap-kubelet.conf",
    "/etc/kubernetes/pki/ca.crt",
];
const EMPTIED_FOLDERS: [&str; 4] = [
    "/etc/kubernetes/manifests/",
    "/etc/kubernetes/pki/",
    "/var/lib/kubelet/",
    "/var/lib/etcd/",
];

/// Whether a reset removes the file at this path, or empties the folder.
pub(crate) fn is_removed_by_reset(path: &str) -> bool {
    let as_folder = format!("{path}/");
    path == KUBELET_KUBECONFIG
        || EMPTIED_FOLDERS
            .iter()
            .any(|folder| as_folder.starts_with(folder))
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct KubeadmReset {
    pub cri_socket: Option<String>,
}

pub(super) fn reset_command(node: &str, cri_socket: Option<&str>) -> Operation {
    let socket_flag = cri_socket.map(|socket| format!("--cri-socket={socket}"));
    let mut command = vec!["kubeadm", "reset", "--force"];
    command.extend(socket_flag.as_deref());
    Operation::run(node, &command)
}

impl HostTask for KubeadmReset {
    fn describe(&self) -> Description {
        let socket = self
            .cri_socket
            .as_ref()
            .map(|socket| DiffLine::context(format!("CRI socket {socket}")));
        Description::new("Run `kubeadm reset`").with_diff(socket)
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        remove_files(snapshot, node, is_removed_by_reset);
        snapshot.set_file(node_output(node, RESET_LIST), String::new());
        remove_pods(snapshot, node, |_| true)
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }
}

impl Executor for OnHost<'_, KubeadmReset> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![query_existing_paths(self.node, &MEMBERSHIP_FILES)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        // A reset also stops containers, and missing files do not prove that this has happened. So
        // the command runs at least once, even on a host that has none of the files.
        if context.state.has_started() && existing_paths(observed, self.node)?.is_empty() {
            return Ok(Decision::Done);
        }
        context.run_once_or_fail(vec![reset_command(
            self.node,
            self.task.cri_socket.as_deref(),
        )])
    }
}
