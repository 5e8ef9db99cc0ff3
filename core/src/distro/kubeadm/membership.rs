//! The steps that rename or join a kubeadm node. A worker leaves with `kubeadm reset`, and joins with
//! `kubeadm join`. What differs for a control plane is under `control_plane`.

use std::net::IpAddr;

use super::config::KUBEADM_FLAGS_FILE;
use super::host::{CA_FILE, Host};
use super::stale_settings::{self, NODE_IP_FLAG};
use super::{Kubeadm, control_plane, has_control_plane_label};
use crate::action::host::{
    CheckJoin, FLANNEL_SUBNET_FILE, HostCommand, JoinSettings, KubeadmJoin, KubeadmReset,
    RemoveFromHost,
};
use crate::action::{Delete, Target};
use crate::distro::joining_host::{AddressChoice, JoiningHost};
use crate::distro::{
    Distro, HostKind, LeavingNode, Membership, MembershipSteps, NewNode, RemovalSteps, RenamedNode,
};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::intent::JoinNode;
use crate::plan::{Draft, Step};
use crate::snapshot::views::{CONFIG_MAP, Node, WithMetadata};
use crate::snapshot::{Object, Snapshot, node_file};

/// What a reset leaves of the pod network: IP leases, Calico's record of the node's name, and the
/// files that each CNI's DaemonSet writes when it starts. Files written by hand have other names.
/// Add new paths only at the end, or stored plans would no longer fit their clusters.
const NETWORK_LEFTOVERS: [&str; 9] = [
    "/var/lib/cni/networks",
    "/var/lib/calico/nodename",
    "/etc/cni/net.d/10-flannel.conflist",
    "/etc/cni/net.d/10-calico.conflist",
    "/etc/cni/net.d/10-canal.conflist",
    "/etc/cni/net.d/10-weave.conflist",
    "/etc/cni/net.d/05-cilium.conflist",
    "/etc/cni/net.d/05-cilium.conf",
    // This file has the old Node's podCIDR. A pod that starts before flanneld has rewritten the
    // file would create the bridge with that subnet, and no later pod would get a network.
    FLANNEL_SUBNET_FILE,
];
const LEFTOVER_INTERFACES: [&str; 2] = ["cni0", "flannel.1"];

impl Membership for Kubeadm {
    fn check_rename(&self, snapshot: &Snapshot, node: &Object) -> Result<Vec<Finding>> {
        let name = node.id.name.as_str();
        let is_silent = node.view::<Node>()?.is_silent();
        if !is_silent || !self.control_planes(snapshot)?.contains(&name) {
            return Ok(Vec::new());
        }
        let message = format!(
            "The kubelet of the control plane {name} does not report. A control plane keeps its \
             data through a rename, so it must be working beforehand."
        );
        let remedy = "Bring the node back first. If it is lost and there are other control \
            planes, use `RemoveNode` and then `JoinNode`.";
        let finding = Finding::new(Code::ControlPlane, message, remedy);
        Ok(vec![finding.at([Place::object(&node.id)])])
    }

    fn request_control_planes(&self, inputs: &mut Inputs<'_>) -> Result<()> {
        control_plane::request_control_planes(inputs)
    }

    fn remove(
        &self,
        inputs: &mut Inputs<'_>,
        node: LeavingNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<RemovalSteps>> {
        control_plane::removal::steps(inputs, node, draft)
    }

    fn request_inputs(&self, inputs: &mut Inputs<'_>, host: &str, kind: HostKind) -> Result<()> {
        if kind == HostKind::New {
            inputs.request_objects(Importance::Required, &[CONFIG_MAP]);
        } else if self.control_planes(inputs.snapshot)?.contains(&host) {
            return control_plane::rename::request_inputs(inputs, host);
        }
        Host::request_inputs(inputs, host, kind);
        stale_settings::request_inputs(inputs, host);
        Ok(())
    }

    fn rename(
        &self,
        snapshot: &Snapshot,
        renamed: RenamedNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<MembershipSteps>> {
        let old_name = renamed.object.id.name.as_str();
        if self.control_planes(snapshot)?.contains(&old_name) {
            return control_plane::rename::steps(snapshot, &renamed, draft);
        }
        let node: Node = renamed.object.read()?;
        let kubeadm_files = Host::read(snapshot, old_name, Some(&node))?;
        if kubeadm_files.runs_control_plane() {
            let message = format!(
                "{old_name} runs etcd or an API server, but its Node lacks the control plane's \
                 label. A reset would destroy its data."
            );
            let remedy = "Label the Node with node-role.kubernetes.io/control-plane, so that it \
                is renamed without a reset.";
            draft.add_findings([Finding::new(Code::ControlPlane, message, remedy)
                .at([Place::object(&renamed.object.id)])]);
        }
        draft.add_findings(kubeadm_files.check_reset(renamed.static_pods)?);
        if renamed.resumes_earlier_rename
            && snapshot
                .file(&node_file(old_name, KUBEADM_FLAGS_FILE))
                .is_none()
        {
            draft.add_findings([Finding::journal_needed(format!(
                "An earlier rename has reset {old_name}, and its kubelet's flags are gone."
            ))]);
        }
        let Some(mut join) =
            kubeadm_files.join_settings(renamed.new_name, renamed.taints, draft)?
        else {
            return Ok(None);
        };
        let no_wanted_address = None;
        stale_settings::drop_stale_node_ip(
            snapshot,
            old_name,
            no_wanted_address,
            &mut join,
            draft,
        )?;
        let why = "This comes after the reset, because a kubelet that restarted would register the \
            Node again.";
        let delete_node = delete_old_node(renamed.object, why);
        let leave = vec![
            reset_step(
                old_name,
                &join,
                "The kubelet's certificate has the old name.",
            ),
            delete_node,
        ];
        Ok(Some(membership_steps(old_name, join, leave)))
    }

    fn join(
        &self,
        snapshot: &Snapshot,
        new: NewNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<MembershipSteps>> {
        let JoinNode { name, .. } = new.intent;
        if let Some(existing) = new.existing
            && has_control_plane_label(&existing.view::<WithMetadata>()?.metadata.labels)
        {
            draft.add_findings([control_plane_blocker(existing)]);
            return Ok(None);
        }
        let no_node = None;
        let kubeadm_files = Host::read(snapshot, name, no_node)?;
        let Some(mut join) = kubeadm_files.join_settings(name, new.taints, draft)? else {
            return Ok(None);
        };
        let host = JoiningHost::read(snapshot, name)?;
        join.machine_id = host.machine_id.clone();
        join.cri_socket = new.intent.cri_socket.clone().or(join.cri_socket);
        join.ignore_preflight_errors = new.intent.ignore_preflight_errors.clone();
        let address = set_node_ip(snapshot, new.intent, &mut join, draft)?;
        draft.add_findings(stale_settings::replace_missing_resolv_conf(
            snapshot, name, &mut join,
        )?);
        let in_use = check_is_unused(snapshot, &kubeadm_files, &join)?;
        if in_use.is_none()
            && let Some(api_address) = stale_settings::endpoint_address(&join.endpoint)
        {
            draft.add_findings(host.check_reaches(api_address));
        }
        draft.add_findings(in_use);
        // Check even a host that has never been a node, because a failed join leads to a reset.
        let mirror_pods = Vec::new();
        draft.add_findings(kubeadm_files.check_reset(mirror_pods)?);

        let mut additions = None;
        if new.intent.is_control_plane() {
            let Some(address) = address.or(host.default_address()?) else {
                let message = format!(
                    "The snapshot does not show which address the API server of {name} should have."
                );
                draft.add_findings([Finding::new(
                    Code::AddressUnusable,
                    message,
                    "Set `address` in the intent.",
                )]);
                return Ok(None);
            };
            additions = control_plane::join::as_control_plane(snapshot, &mut join, address, draft)?;
        }

        let mut leave = Vec::new();
        if snapshot.file(&node_file(name, CA_FILE)).is_some() {
            draft.add_findings(host.check_is_no_other_node_by_nat_address()?);
            let message = "The host has been a node of this cluster, so it is reset first. \
                Whatever still runs there is stopped, and its emptyDir data is lost. Local \
                volumes that name its old Node are not carried over.";
            draft.add_findings([Finding::new(
                Code::HostReset,
                message,
                "Check that this is the right host.",
            )
            .at([Place::whole_file(node_file(name, CA_FILE))])]);
            draft
                .summary()
                .restarts
                .push("Every container on the host is stopped.".into());
            leave.push(reset_step(
                name,
                &join,
                "kubeadm refuses to join a host that still has the files of an earlier join.",
            ));
        }
        let mut steps = membership_steps(name, join, leave);
        steps.address = address;
        if let Some(additions) = additions {
            steps.preflight.insert(0, additions.check_before);
            steps.join.push(additions.check_after);
            steps.labels = additions.labels;
            steps.taints = additions.taints;
        }
        Ok(Some(steps))
    }
}

/// Decides on the kubelet's `--node-ip`, and returns it. The intent's address counts first, then one
/// in the host's own flags, and then the one on the cluster's network.
fn set_node_ip(
    snapshot: &Snapshot,
    intent: &JoinNode,
    join: &mut JoinSettings,
    draft: &mut Draft,
) -> Result<Option<IpAddr>> {
    let host = JoiningHost::read(snapshot, &intent.name)?;
    let in_flags =
        stale_settings::drop_stale_node_ip(snapshot, &intent.name, intent.address, join, draft)?;
    let address = match (intent.address, in_flags) {
        (Some(wanted), Some(kept)) if wanted == kept => return Ok(in_flags),
        (Some(wanted), _) => wanted,
        (None, Some(_)) => return Ok(in_flags),
        (None, None) => {
            match host.choose_address(stale_settings::endpoint_address(&join.endpoint))? {
                AddressChoice::LeftToKubelet => return Ok(None),
                AddressChoice::Unclear(blocker) => {
                    draft.add_findings([*blocker]);
                    return Ok(None);
                }
                AddressChoice::Chosen(chosen, note) => {
                    draft.add_findings([*note]);
                    chosen
                }
            }
        }
    };
    join.kubelet_args.retain(|(flag, _)| flag != NODE_IP_FLAG);
    join.kubelet_args
        .push((NODE_IP_FLAG.into(), address.to_string()));
    Ok(Some(address))
}

fn reset_step(host: &str, join: &JoinSettings, reason: &str) -> Step {
    Step::new(
        "reset",
        reason,
        HostCommand::new(
            host,
            KubeadmReset {
                cri_socket: join.cri_socket.clone(),
            },
        ),
    )
}

/// All the steps of a rename or a join. The pod network's files are removed even if `leave` is
/// empty, because a host that was reset by hand may still have them, with no other sign that it was
/// a node.
fn membership_steps(host: &str, join: JoinSettings, leave: Vec<Step>) -> MembershipSteps {
    let join = Box::new(join);
    let check = CheckJoin {
        join: join.clone(),
        is_member: !leave.is_empty(),
    };
    let why_check =
        "If kubeadm would refuse the join, that must show while a rollback is still possible.";
    let why_clean = "A reset leaves the pod network's files and interfaces. With them, the node \
        is Ready but its pods may get no network.";
    let why_join = "The token is passed on standard input, and is revoked afterwards.";
    MembershipSteps {
        preflight: vec![Step::new(
            "try-join",
            why_check,
            HostCommand::new(host, check),
        )],
        leave,
        clean_up: Some(clear_network(host, why_clean)),
        join: vec![Step::new(
            "join",
            why_join,
            HostCommand::new(host, KubeadmJoin { join }),
        )],
        ..MembershipSteps::default()
    }
}

pub(super) fn clear_network(host: &str, reason: &str) -> Step {
    let leftovers = RemoveFromHost {
        paths: NETWORK_LEFTOVERS.map(String::from).into(),
        interfaces: LEFTOVER_INTERFACES.map(String::from).into(),
    };
    Step::new("clear-network", reason, HostCommand::new(host, leftovers))
}

pub(super) fn delete_old_node(node: &Object, reason: &str) -> Step {
    Step::new(
        "delete-node",
        reason,
        Delete {
            target: Target::of(node),
        },
    )
}

fn control_plane_blocker(node: &Object) -> Finding {
    let message = format!(
        "{} is a control plane, so etcd may still have its member.",
        node.id.name
    );
    let remedy = "Remove it with RemoveNode, and then join the host.";
    Finding::new(Code::ControlPlane, message, remedy).at([Place::object(&node.id)])
}

/// Reports a host whose files show that it is, or may be, a node of some cluster already.
fn check_is_unused(
    snapshot: &Snapshot,
    kubeadm_files: &Host<'_>,
    join: &JoinSettings,
) -> Result<Option<Finding>> {
    let name = join.name.as_str();
    let in_use =
        |message: String, remedy: &str| Ok(Some(Finding::new(Code::HostInUse, message, remedy)));
    let reset_it = "Correct the targets, or reset the host yourself.";

    let ca_hash = snapshot.read_node_file(name, CA_FILE, crate::join::ca_hash)?;
    if kubeadm_files.runs_control_plane() {
        return in_use(
            format!("The host of {name} runs a control plane."),
            reset_it,
        );
    }
    match ca_hash {
        Some(hash) if !join.ca_hashes.contains(&hash) => in_use(
            format!("The host of {name} has another cluster's CA."),
            "Correct the targets, or take the host out of that cluster and reset it yourself.",
        ),
        None if snapshot
            .file(&node_file(name, KUBEADM_FLAGS_FILE))
            .is_some() =>
        {
            in_use(
                format!(
                    "The host of {name} has been a node, but it has no {CA_FILE} that would show \
                     of which cluster."
                ),
                reset_it,
            )
        }
        _ => Ok(None),
    }
}
