//! Takes a worker or a control plane out of a kubeadm cluster, whether or not its host still answers.

use std::net::IpAddr;

use super::dispensable;
use super::etcd::{Etcd, REPAIR_MEMBERS};
use super::host::{Host, request_control_planes};
use crate::action::host::{
    HostCommand, HostMaintenance, KubeadmReset, RemoveEtcdMember, StopApiServer,
};
use crate::action::wait::EtcdExpectation;
use crate::distro::kubeadm::host::Host as HostToReset;
use crate::distro::kubeadm::membership::clear_network;
use crate::distro::kubeadm::static_pod::API_SERVER;
use crate::distro::{HostKind, LeavingNode, RemovalSteps};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::hostfile::etcd::Member;
use crate::inputs::{Importance, Inputs};
use crate::join::Endpoint;
use crate::plan::{Draft, Step};
use crate::snapshot::views::NODE;

pub(in crate::distro::kubeadm) fn steps(
    inputs: &mut Inputs<'_>,
    node: LeavingNode<'_>,
    draft: &mut Draft,
) -> Result<Option<RemovalSteps>> {
    let snapshot = inputs.snapshot;
    let host = Host {
        snapshot,
        name: node.name,
    };
    if node.object.is_none() {
        return remove_leftover_member(inputs, host, draft).map(Some);
    }
    let importance = if node.is_alive {
        Importance::Required
    } else {
        Importance::Optional
    };
    host.request_inputs(inputs, importance)?;
    if host.is_read() {
        HostToReset::request_inputs(inputs, node.name, HostKind::Member);
    }
    let is_control_plane = host.is_control_plane()?;
    if is_control_plane {
        request_control_planes(inputs)?;
        dispensable::request_inputs(inputs, host)?;
    }
    if inputs.lacks_required() {
        return Ok(None);
    }

    let mut steps = RemovalSteps::default();
    if is_control_plane {
        draft.add_findings(dispensable::check(host)?);
        if draft.is_blocked() {
            return Ok(None);
        }
        let Some(etcd) = Etcd::require(snapshot, node.name, draft)? else {
            return Ok(None);
        };
        // Only a running kubelet stops a static pod. Otherwise the reset does.
        if node.is_alive && host.runs(API_SERVER) {
            steps.leave.push(stop_api_server(host, draft)?);
        }
        remove_member(host, &etcd, &mut steps, draft)?;
        let message = format!(
            "The API server of {} goes away, and the plan changes no load balancer or DNS record.",
            host.name
        );
        let remedy = "Take it out of them before you apply the plan.";
        draft.add_findings([Finding::new(Code::UpdateBalancer, message, remedy)]);
    }
    if host.is_read() {
        steps.leave.extend(reset(host, is_control_plane, draft)?);
    } else {
        draft.add_findings([not_reset(host, is_control_plane)]);
    }
    Ok(Some(steps))
}

/// The steps for a name that has no Node. A control plane whose Node was deleted by hand is still a
/// member of etcd.
fn remove_leftover_member(
    inputs: &mut Inputs<'_>,
    host: Host<'_>,
    draft: &mut Draft,
) -> Result<RemovalSteps> {
    for other in Host::control_planes(host.snapshot)? {
        other.request_inputs(inputs, Importance::Optional)?;
        other.request_etcd_status(inputs, Importance::Optional)?;
    }
    let mut steps = RemovalSteps::default();
    if let Some(etcd) = Etcd::find(host.snapshot, host.name)? {
        remove_member(host, &etcd, &mut steps, draft)?;
    }
    Ok(steps)
}

fn stop_api_server(host: Host<'_>, draft: &mut Draft) -> Result<Step> {
    draft.add_findings(host.check_has_curl()?);
    let stop = StopApiServer {
        endpoint: host.own_endpoint()?,
    };
    let why = "The API server must finish its requests while its member of etcd still answers.";
    Ok(Step::new(
        "stop-api-server",
        why,
        HostCommand::new(host.name, stop),
    ))
}

/// The host's member of etcd. It is found by its address, or else by its name, unless its address
/// shows that it runs on another node.
fn member_of<'e>(host: Host<'_>, etcd: &'e Etcd<'_>) -> Result<Option<&'e Member>> {
    let is_at = |member: &Member, addresses: &[IpAddr]| {
        let mut own = member
            .peer_urls
            .iter()
            .filter_map(|url| Endpoint::parse(url)?.address());
        own.any(|address| addresses.contains(&address))
    };
    let mut other_addresses = Vec::new();
    for other in Host::control_planes(host.snapshot)?
        .into_iter()
        .filter(|other| other.name != host.name)
    {
        other_addresses.extend(other.addresses()?);
    }
    let own_addresses = host.addresses()?;
    let mut members = etcd
        .status
        .members
        .iter()
        .filter(|member| !is_at(member, &other_addresses));
    Ok(members.find(|member| is_at(member, &own_addresses) || member.name == host.name))
}

fn remove_member(
    host: Host<'_>,
    etcd: &Etcd<'_>,
    steps: &mut RemovalSteps,
    draft: &mut Draft,
) -> Result<()> {
    let Some(member) = member_of(host, etcd)? else {
        return Ok(());
    };
    let label = member.label();
    if !etcd.status.keeps_quorum_after_removing(member) || etcd.via.name == host.name {
        draft.add_findings([etcd.quorum_at_stake(&format!("without {label}"), REPAIR_MEMBERS)]);
    }
    if etcd.status.voter_count() == 3 && member.can_vote() {
        let message = "etcd will have two members, and it needs both. So the cluster then stops \
            if either control plane fails.";
        let remedy = "Join another control plane first, or straight afterwards.";
        draft.add_findings([Finding::new(Code::TwoMembers, message, remedy)]);
    }
    let why = "The removal is checked while it can still be called off.";
    steps
        .checks
        .push(etcd.wait("check-etcd", why, EtcdExpectation::CanRemove(label.into())));
    let why =
        "`kubeadm reset` would delete the member's data even if it could not remove the member.";
    let remove = RemoveEtcdMember::new(member, etcd.access.clone());
    steps.leave.push(Step::new(
        "remove-member",
        why,
        HostMaintenance::new(etcd.via.name, remove),
    ));
    draft
        .summary()
        .changes
        .push(format!("etcd loses the member {label}."));
    Ok(())
}

fn reset(host: Host<'_>, is_control_plane: bool, draft: &mut Draft) -> Result<[Step; 2]> {
    let node = host.node()?;
    let mut files = HostToReset::read(host.snapshot, host.name, node.as_ref())?;
    if is_control_plane {
        files.ignore_control_plane_files();
    }
    draft.add_findings(files.check_lost_data(Vec::new()));
    draft.summary().changes.push(format!(
        "The host of {} is reset. Any backup in its /var/lib/kuberefit stays, and may hold keys.",
        host.name
    ));
    let reset = KubeadmReset {
        cri_socket: files.cri_socket()?,
    };
    let why = "A kubelet that restarted would register the Node again.";
    Ok([
        Step::new("reset", why, HostCommand::new(host.name, reset)),
        clear_network(
            host.name,
            "A reset leaves the pod network's files and interfaces.",
        ),
    ])
}

fn not_reset(host: Host<'_>, is_control_plane: bool) -> Finding {
    let mut message = format!(
        "The host of {} could not be read, so it is not reset. If it comes back, it may register its \
         Node again, and run pods that have been replaced elsewhere.",
        host.name
    );
    if is_control_plane {
        message += " Its disk also keeps the CA's keys and a copy of etcd's data.";
    }
    let remedy = "Make sure that the machine is off for good. If it is alive, capture with \
        targets that reach it.";
    Finding::new(Code::HostNotReset, message, remedy)
        .at([Place::object(&NODE.named("", host.name))])
}
