//! Runs `kubeadm join`, with a bootstrap token that is created for it and revoked afterwards.

use serde::{Deserialize, Serialize};

use super::joiner::{JoinMode, Joiner};
use super::simulation::join_as;
use crate::action::host::{HostTask, JoinSettings};
use crate::action::{Description, DiffLine, Executor, Right};
use crate::error::Result;
use crate::labels::is_dns_subdomain;
use crate::snapshot::Snapshot;
use crate::text::listed;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct KubeadmJoin {
    pub join: Box<JoinSettings>,
}

impl HostTask for KubeadmJoin {
    fn describe(&self) -> Description {
        let join = &self.join;
        let mut lines = vec![
            format!("endpoint {}", join.endpoint),
            format!("CA {}", listed(&join.ca_hashes)),
        ];
        if let Some(control_plane) = &join.control_plane {
            lines.push(format!(
                "a control plane, with its API server at {}",
                control_plane.advertised
            ));
            lines.push(format!(
                "the CA keys come from {}, in kubeadm's encrypted Secret, which is deleted afterwards",
                control_plane.via));
            lines.push(format!(
                "they are uploaded {}",
                control_plane.kubeadm.describe()
            ));
            lines.push(format!(
                "a failed join's member is removed {}",
                control_plane.etcd.describe()
            ));
        }
        if let Some(socket) = &join.cri_socket {
            lines.push(format!("CRI socket {socket}"));
        }
        for check in &join.ignore_preflight_errors {
            lines.push(format!("ignore the preflight check {check}"));
        }
        for taint in &join.taints {
            lines.push(format!("taint {taint}"));
        }
        for (name, value) in &join.kubelet_args {
            lines.push(format!("kubelet --{name}={value}"));
        }
        Description::new(format!(
            "Run `kubeadm join` as {}, with a token that expires after ten minutes",
            join.name
        ))
        .with_diff(lines.iter().map(DiffLine::added))
    }

    // `node` is the name by which the plan reaches the host, and `join.name` is the name of the
    // Node after the join. In a rename, these are the old name and the new name.
    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        join_as(snapshot, node, &self.join.name, &self.join.version)
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(Joiner::new(node, &self.join, JoinMode::Join))
    }

    fn rights(&self) -> Vec<Right> {
        Joiner::rights(&self.join)
    }

    fn has_valid_fields(&self) -> bool {
        is_dns_subdomain(&self.join.name)
    }
}
