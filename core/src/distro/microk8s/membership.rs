//! The steps that rename a MicroK8s node. The node leaves the cluster, a control plane removes it,
//! and it joins again through that control plane.

use crate::distro::HostKind;
use std::net::IpAddr;

use super::host::WORKER_LABEL;
use super::{MicroK8s, files};
use crate::action::host::{
    HostCommand, Microk8sJoin, Microk8sLeave, Microk8sRemoveNode, RemoveFromHost,
};
use crate::distro::{Membership, MembershipSteps, NewNode, RenamedNode};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::Inputs;
use crate::plan::{Draft, Step};
use crate::snapshot::views::{NODE, Node};
use crate::snapshot::{Object, Snapshot};

/// The first version with workers, and with an `add-node` whose output a program can read.
const OLDEST_MINOR: u32 = 23;

/// A control plane through which a node can join.
struct ControlPlane<'s> {
    name: &'s str,
    address: IpAddr,
}

/// The first Ready control plane that has an InternalIP, other than the node `leaving`.
fn other_control_plane<'s>(
    snapshot: &'s Snapshot,
    leaving: &str,
) -> Result<Option<ControlPlane<'s>>> {
    for object in snapshot
        .all(NODE)
        .filter(|object| object.id.name != leaving)
    {
        let node: Node = object.view()?;
        if !node.is_ready() || node.metadata.labels.contains_key(WORKER_LABEL) {
            continue;
        }
        let internal = node
            .status
            .addresses
            .iter()
            .filter(|entry| entry.r#type == "InternalIP");
        if let Some(address) = internal
            .into_iter()
            .find_map(|entry| entry.address.parse().ok())
        {
            return Ok(Some(ControlPlane {
                name: &object.id.name,
                address,
            }));
        }
    }
    Ok(None)
}

impl Membership for MicroK8s {
    fn check_rename(&self, snapshot: &Snapshot, object: &Object) -> Result<Vec<Finding>> {
        let name = &object.id.name;
        let node: Node = object.read()?;
        if other_control_plane(snapshot, name)?.is_none() {
            let message = format!(
                "There is no Ready control plane other than {name}. Leaving would wipe the only \
                 copy of the datastore, or there would be no node to join through."
            );
            let remedy = "Join another control plane first. For a lone node, reinstall MicroK8s \
                under the new name, and restore your workloads.";
            return Ok(vec![
                Finding::new(Code::ControlPlane, message, remedy).at([Place::object(&object.id)]),
            ]);
        }
        let mut findings = Vec::new();
        if node.minor().is_none_or(|minor| minor < OLDEST_MINOR) {
            findings.push(Finding::new(
                Code::Unsupported,
                format!("{name} runs a MicroK8s that is older than 1.{OLDEST_MINOR}."),
                "Upgrade it first.",
            ));
        }
        let datastore_note = if node.metadata.labels.contains_key(WORKER_LABEL) {
            ""
        } else {
            " The node leaves the datastore too, so the kubeconfig must name another control plane."
        };
        let message = format!(
            "A rename has never been run on a real MicroK8s. The join replaces the node's \
             args/kubelet with the cluster's. It takes its token only as an argument, which the \
             host's process list shows; the token expires after ten minutes.{datastore_note}"
        );
        findings.push(Finding::new(
            Code::UntriedPath,
            message,
            "Try it on a spare cluster first, and keep a copy of the node's args folder.",
        ));
        Ok(findings)
    }

    fn can_join_new_hosts(&self) -> bool {
        false
    }

    fn request_inputs(&self, _: &mut Inputs<'_>, _: &str, _: HostKind) {}

    fn rename(
        &self,
        snapshot: &Snapshot,
        renamed: RenamedNode<'_>,
        _: &mut Draft,
    ) -> Result<Option<MembershipSteps>> {
        let name = renamed.object.id.name.as_str();
        let node: Node = renamed.object.read()?;
        let Some(via) = other_control_plane(snapshot, name)? else {
            return Ok(None);
        };
        let remove_node = HostCommand::new(via.name, Microk8sRemoveNode { name: name.into() });
        let calico_node_name = RemoveFromHost {
            paths: vec![files::CALICO_NODE_NAME.into()],
            interfaces: Vec::new(),
        };
        let join = Microk8sJoin {
            name: renamed.new_name.into(),
            as_worker: node.metadata.labels.contains_key(WORKER_LABEL),
            version: node.status.node_info.kubelet_version,
            via: via.name.into(),
            address: via.address,
        };
        Ok(Some(MembershipSteps {
            preflight: None,
            leave: vec![
                Step::new(
                    "leave",
                    "The host becomes a cluster of its own.",
                    HostCommand::new(name, Microk8sLeave {}),
                ),
                Step::new(
                    "remove-node",
                    "Unlike deleting the Node, this also revokes its credentials.",
                    remove_node,
                ),
            ],
            clean_up: Step::new(
                "clear-network",
                "Calico would keep the old name.",
                HostCommand::new(name, calico_node_name),
            ),
            join: Step::new(
                "join",
                "MicroK8s takes the name from the hostname.",
                HostCommand::new(name, join),
            ),
        }))
    }

    // Not supported. The job checks `can_join_new_hosts` first, and reports the blocker.
    fn join(&self, _: &Snapshot, _: NewNode<'_>, _: &mut Draft) -> Result<Option<MembershipSteps>> {
        Ok(None)
    }
}
