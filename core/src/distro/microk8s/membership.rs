//! The steps that rename or join a MicroK8s node. A host joins through a control plane. To be
//! renamed, it first leaves the cluster, and that control plane removes its Node.

use super::control_plane::left_to_microk8s;
use super::host::{WORKER_LABEL, has_worker_label};
use super::join_checks::ControlPlane;
use super::{MicroK8s, files};
use crate::action::host::{
    DQLITE_MEMBERS, HostCommand, Microk8sJoin, Microk8sLeave, Microk8sRemoveNode, RemoveFromHost,
    is_clustered,
};
use crate::distro::joining_host::JoiningHost;
use crate::distro::{HostKind, Membership, MembershipSteps, NewNode, RenamedNode};
use crate::distro::{LeavingNode, RemovalSteps};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::labels::Labels;
use crate::plan::{Draft, Step};
use crate::snapshot::views::{NODE, Node};
use crate::snapshot::{Object, Snapshot, node_file};

/// The first version with workers, and with an `add-node` whose output a program can read.
const OLDEST_MINOR: u32 = 23;

fn is_too_old(minor: Option<u32>) -> bool {
    minor.is_none_or(|minor| minor < OLDEST_MINOR)
}

/// The first Ready control plane that has an IP address, other than the node `leaving`.
fn other_control_plane<'s>(
    snapshot: &'s Snapshot,
    leaving: &str,
) -> Result<Option<ControlPlane<'s>>> {
    for object in snapshot
        .all(NODE)
        .filter(|object| object.id.name != leaving)
    {
        let node: Node = object.view()?;
        if !node.is_ready() || has_worker_label(&node) {
            continue;
        }
        if let Some(&address) = node.ips().first() {
            return Ok(Some(ControlPlane {
                name: &object.id.name,
                address,
                minor: node.minor(),
                version: node.status.node_info.kubelet_version,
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
        if is_too_old(node.minor()) {
            findings.push(Finding::new(
                Code::Unsupported,
                format!("{name} runs a MicroK8s that is older than 1.{OLDEST_MINOR}."),
                "Upgrade it first.",
            ));
        }
        let datastore_note = if has_worker_label(&node) {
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

    fn request_inputs(&self, inputs: &mut Inputs<'_>, host: &str, kind: HostKind) -> Result<()> {
        match kind {
            HostKind::New => {
                inputs.require_files(host, &[files::KUBELET, files::WORKER_LOCK, DQLITE_MEMBERS]);
                inputs.request_files(Importance::Optional, host, &[files::SNAP_METADATA]);
            }
            HostKind::Member => inputs.request_files(Importance::Optional, host, &[files::KUBELET]),
        }
        if let Some(via) = other_control_plane(inputs.snapshot, host)? {
            via.request_inputs(inputs);
        }
        Ok(())
    }

    fn rename(
        &self,
        snapshot: &Snapshot,
        renamed: RenamedNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<MembershipSteps>> {
        let name = renamed.object.id.name.as_str();
        let node: Node = renamed.object.read()?;
        let Some(via) = other_control_plane(snapshot, name)? else {
            return Ok(None);
        };
        let address = node.ips().first().copied();
        let resolve_name = via.make_name_resolve(snapshot, renamed.new_name, address, draft)?;
        draft.add_findings(via.check_kubelet_flags(snapshot, name)?);
        let remove_node = HostCommand::new(via.name, Microk8sRemoveNode { name: name.into() });
        let leave = vec![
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
        ];
        let join = Microk8sJoin {
            name: renamed.new_name.into(),
            as_worker: has_worker_label(&node),
            version: node.status.node_info.kubelet_version,
            via: via.name.into(),
            address: via.address,
            machine_id: None,
        };
        Ok(Some(MembershipSteps {
            leave,
            ..joining_steps(name, join, resolve_name)
        }))
    }

    fn request_control_planes(&self, _: &mut Inputs<'_>) -> Result<()> {
        Ok(())
    }

    fn remove(
        &self,
        _: &mut Inputs<'_>,
        _: LeavingNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<RemovalSteps>> {
        draft.add_findings([left_to_microk8s("remove a node", "microk8s remove-node")]);
        Ok(None)
    }

    fn join(
        &self,
        snapshot: &Snapshot,
        new: NewNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<MembershipSteps>> {
        let name = new.intent.name.as_str();
        if new.intent.is_control_plane() {
            draft.add_findings([left_to_microk8s(
                "join a control plane",
                "microk8s add-node",
            )]);
            return Ok(None);
        }
        let Some(via) = other_control_plane(snapshot, name)? else {
            let message = "There is no Ready control plane to join through.";
            draft.add_findings([Finding::new(
                Code::ControlPlane,
                message,
                "Repair one first.",
            )]);
            return Ok(None);
        };
        if let Some(blocker) = check_can_join(snapshot, &new, &via)? {
            draft.add_findings([blocker]);
            return Ok(None);
        }
        let message = "A join has never been run on a real MicroK8s. Until it joins, the host is a \
            cluster of its own, whose workloads and data are lost. The join takes its token only as \
            an argument, which the host's process list shows; the token expires after ten minutes.";
        let remedy = "Try it on a spare cluster first, with the cluster's version of the snap.";
        draft.add_findings([Finding::new(Code::UntriedPath, message, remedy)]);
        draft.add_findings(via.check_version(snapshot, name)?);
        draft.add_findings(via.check_kubelet_flags(snapshot, name)?);

        let host = JoiningHost::read(snapshot, name)?;
        if let Some(blocker) = host.check_reaches(via.address) {
            draft.add_findings([blocker]);
            return Ok(None);
        }
        let address = host.source_address_for(via.address)?;
        let resolve_name = via.make_name_resolve(snapshot, name, address, draft)?;
        let join = Microk8sJoin {
            name: name.into(),
            as_worker: true,
            version: via.version,
            via: via.name.into(),
            address: via.address,
            machine_id: host.machine_id,
        };
        let labels = Labels::from([
            ("microk8s.io/cluster".into(), "true".into()),
            (WORKER_LABEL.into(), "microk8s-worker".into()),
        ]);
        Ok(Some(MembershipSteps {
            labels,
            address,
            ..joining_steps(name, join, resolve_name)
        }))
    }
}

fn joining_steps(host: &str, join: Microk8sJoin, resolve_name: Option<Step>) -> MembershipSteps {
    let calico_node_name = RemoveFromHost {
        paths: vec![files::CALICO_NODE_NAME.into()],
        interfaces: Vec::new(),
    };
    MembershipSteps {
        preflight: Vec::from_iter(resolve_name),
        clean_up: Some(Step::new(
            "clear-network",
            "Calico would keep the old name.",
            HostCommand::new(host, calico_node_name),
        )),
        join: vec![Step::new(
            "join",
            "MicroK8s takes the name from the hostname.",
            HostCommand::new(host, join),
        )],
        ..MembershipSteps::default()
    }
}

/// The blocker for a host, or an intent, that `microk8s join --worker` cannot handle.
fn check_can_join(
    snapshot: &Snapshot,
    new: &NewNode<'_>,
    via: &ControlPlane<'_>,
) -> Result<Option<Finding>> {
    let intent = new.intent;
    let name = &intent.name;
    let has_kubeadm_fields = intent.address.is_some()
        || intent.cri_socket.is_some()
        || !intent.ignore_preflight_errors.is_empty();
    let mut was_control_plane = false;
    if let Some(existing) = new.existing {
        was_control_plane = !existing
            .view::<Node>()?
            .metadata
            .labels
            .contains_key(WORKER_LABEL);
    }
    let blocker = if is_too_old(via.minor) {
        let message = format!(
            "{} runs a MicroK8s that is older than 1.{OLDEST_MINOR}.",
            via.name
        );
        Finding::new(Code::Unsupported, message, "Upgrade it first.")
    } else if has_kubeadm_fields {
        let message = "`microk8s join` takes no address, CRI socket or preflight checks.";
        let remedy = "Leave `address`, `criSocket` and `ignorePreflightErrors` out of the intent.";
        Finding::new(Code::Unsupported, message, remedy)
    } else if was_control_plane {
        let message = format!("{name} is a control plane, and still a member of the datastore.");
        let remedy = format!(
            "Run `microk8s remove-node {name} --force` on {} first.",
            via.name
        );
        Finding::new(Code::ControlPlane, message, remedy)
    } else if snapshot.file(&node_file(name, files::KUBELET)).is_none() {
        let message = format!("The host of {name} has no {}.", files::KUBELET);
        Finding::new(
            Code::Unsupported,
            message,
            "Install the cluster's version of MicroK8s there.",
        )
    } else if is_clustered(snapshot, name) {
        let message = format!("The host of {name} has already joined a cluster.");
        Finding::new(
            Code::HostInUse,
            message,
            "Correct the targets, or run `microk8s leave` there.",
        )
    } else {
        return Ok(None);
    };
    Ok(Some(blocker))
}
