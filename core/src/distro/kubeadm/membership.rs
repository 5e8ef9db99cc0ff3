//! The steps that rename or join a kubeadm worker. It leaves with `kubeadm reset`, and joins with
//! `kubeadm join`.

use crate::action::host::FLANNEL_SUBNET_FILE;
use crate::distro::HostKind;
use std::net::IpAddr;

use super::config::KUBEADM_FLAGS_FILE;
use super::host::{CA_FILE, Host};
use super::{Kubeadm, has_control_plane_label};
use crate::action::host::{
    CheckJoin, HostCommand, JoinSettings, KubeadmJoin, KubeadmReset, RemoveFromHost,
};
use crate::action::{Delete, Target};
use crate::distro::{Membership, MembershipSteps, NewNode, RenamedNode};
use crate::error::{Error, Result};
use crate::finding::{Code, Finding, Place};
use crate::hostfile::network;
use crate::inputs::{Importance, Inputs};
use crate::plan::{Draft, Step};
use crate::snapshot::views::{NODE, Node, WithMetadata};
use crate::snapshot::{ADDRESSES, MACHINE_ID, Object, Snapshot, node_file, node_output};

/// What a reset leaves of the pod network: IP leases, Calico's record of the node's name, and the
/// files that each CNI's DaemonSet writes when it starts. Files written by hand have other names.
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
    fn check_rename(&self, _: &Snapshot, node: &Object) -> Result<Vec<Finding>> {
        if has_control_plane_label(&node.view::<WithMetadata>()?.metadata.labels) {
            return Ok(vec![control_plane_blocker(node)]);
        }
        Ok(Vec::new())
    }

    fn can_join_new_hosts(&self) -> bool {
        true
    }

    fn request_inputs(&self, inputs: &mut Inputs<'_>, host: &str, kind: HostKind) {
        if kind == HostKind::New {
            inputs.require_files(host, &[MACHINE_ID]);
            inputs.request_output(Importance::Required, host, ADDRESSES, &["ip", "-j", "addr"]);
        }
        Host::request_inputs(inputs, host, kind);
    }

    fn rename(
        &self,
        snapshot: &Snapshot,
        renamed: RenamedNode<'_>,
        draft: &mut Draft,
    ) -> Result<Option<MembershipSteps>> {
        let old_name = renamed.object.id.name.as_str();
        let node: Node = renamed.object.read()?;
        let host = Host::read(snapshot, old_name, Some(&node))?;
        if host.runs_control_plane() {
            draft.add_findings([control_plane_blocker(renamed.object)]);
        }
        draft.add_findings(host.check_reset(renamed.static_pods)?);
        if renamed.resumes_earlier_rename
            && snapshot
                .file(&node_file(old_name, KUBEADM_FLAGS_FILE))
                .is_none()
        {
            draft.add_findings([Finding::journal_needed(format!(
                "An earlier rename has reset {old_name}, and its kubelet's flags are gone."
            ))]);
        }
        let Some(join) = host.join_settings(renamed.new_name, renamed.taints, draft)? else {
            return Ok(None);
        };
        let delete_node = Step::new(
            "delete-node",
            "This comes after the reset, because a kubelet that restarted would register the \
             Node again.",
            Delete {
                target: Target::of(renamed.object),
            },
        );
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
        let name = new.name;
        let host = Host::read(snapshot, name, None)?;
        let Some(mut join) = host.join_settings(name, new.taints, draft)? else {
            return Ok(None);
        };
        join.machine_id = snapshot.read_node_file(name, MACHINE_ID, parse_machine_id)?;
        draft.add_findings(check_is_unused(snapshot, &host, &join)?);
        // Check even a host that has never been a node, because a failed join leads to a reset.
        let mirror_pods = Vec::new();
        draft.add_findings(host.check_reset(mirror_pods)?);

        let mut leave = Vec::new();
        if snapshot.file(&node_file(name, CA_FILE)).is_some() {
            let message = "The host has been a node of this cluster, so it is reset first. \
                Whatever still runs there is stopped, and its emptyDir data is lost. Local \
                volumes that name its old Node are not carried over.";
            draft.add_findings([Finding::new(
                Code::HostReset,
                message,
                "Check that this is the right host.",
            )
            .at([Place::file(node_file(name, CA_FILE), None)])]);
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
        Ok(Some(membership_steps(name, join, leave)))
    }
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
    let leftovers = RemoveFromHost {
        paths: NETWORK_LEFTOVERS.map(String::from).into(),
        interfaces: LEFTOVER_INTERFACES.map(String::from).into(),
    };
    let why_check =
        "If kubeadm would refuse the join, that must show while a rollback is still possible.";
    let why_clean = "A reset leaves the pod network's files and interfaces. With them, the node \
        is Ready but its pods may get no network.";
    let why_join = "The token is passed on standard input, and is revoked afterwards.";
    MembershipSteps {
        preflight: Some(Step::new(
            "try-join",
            why_check,
            HostCommand::new(host, check),
        )),
        leave,
        clean_up: Step::new(
            "clear-network",
            why_clean,
            HostCommand::new(host, leftovers),
        ),
        join: Step::new(
            "join",
            why_join,
            HostCommand::new(host, KubeadmJoin { join }),
        ),
    }
}

fn control_plane_blocker(node: &Object) -> Finding {
    let message = format!(
        "{} is a control plane. A reset destroys its etcd member. If it is the only one, that \
         destroys all the cluster's data and its CA.",
        node.id.name
    );
    let remedy = "Join a new control plane under the new name, check that etcd is healthy with \
        it, and then remove this one. That needs a controlPlaneEndpoint.";
    Finding::new(Code::ControlPlane, message, remedy).at([Place::object(&node.id)])
}

/// Reports a host that is, or may be, a node already. A new host has no Node to identify it, so
/// only its addresses and files can show that the targets point to the wrong machine.
fn check_is_unused(
    snapshot: &Snapshot,
    host: &Host<'_>,
    join: &JoinSettings,
) -> Result<Option<Finding>> {
    let name = join.name.as_str();
    let in_use =
        |message: String, remedy: &str| Ok(Some(Finding::new(Code::HostInUse, message, remedy)));
    let reset_it = "Correct the targets, or reset the host yourself.";

    let path = node_output(name, ADDRESSES);
    let entries = network::addresses(snapshot.file(&path).unwrap_or_default())
        .map_err(|error| error.in_file(&path))?;
    let host_addresses: Vec<IpAddr> = entries.iter().map(|entry| entry.address.addr()).collect();
    for object in snapshot.all(NODE) {
        for entry in object.view::<Node>()?.status.addresses {
            if entry
                .address
                .parse()
                .is_ok_and(|address| host_addresses.contains(&address))
            {
                return in_use(
                    format!(
                        "The host of {name} has the address {} of {}.",
                        entry.address, object.id
                    ),
                    "Correct the targets, or use RenameNode.",
                );
            }
        }
    }

    let ca_hash = snapshot.read_node_file(name, CA_FILE, crate::join::ca_hash)?;
    if host.runs_control_plane() {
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

fn parse_machine_id(text: &str) -> Result<String> {
    let id = text.trim_start_matches('\u{feff}').trim();
    if id.len() != 32 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(Error::new(
            "snapshot-invalid",
            "this is not 32 hexadecimal digits; copy it from the host again",
        ));
    }
    Ok(id.to_owned())
}
