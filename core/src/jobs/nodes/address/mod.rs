//! Plans a `ChangeNodeAddress` intent: drains the node, has the distribution move its programs to
//! the new address, and restarts the pod network there.
//!
//! The host's own network configuration is the operator's. If the host still has the old address, the
//! change can be rolled back. If it has lost it and the API is down, the plan repairs the control
//! plane's host alone, and a second plan does the rest.

mod network;
mod steps;
mod without_api;

use std::net::IpAddr;

use self::steps::Job;
use super::{USE_OWN_TOOLS, pod_cidr, suggest_node};
use crate::distro::joining_host::JoiningHost;
use crate::distro::{AddressChange, AddressMove, Distro};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::intent::ChangeNodeAddress;
use crate::jobs::blocks::setup::{has_inputs_and_no_blocker, report_missing, supported_distro};
use crate::jobs::blocks::{backup, cordon, drain, old_address};
use crate::plan::Draft;
use crate::snapshot::views::{NAMESPACE, NODE, Node};
use crate::snapshot::{Need, Object, Snapshot};

const OLD_ADDRESS_IS_GONE: &str = "The host no longer has its old address.";

/// Plans the change, and returns the inputs that the snapshot lacks.
pub(crate) fn change_address(
    snapshot: &Snapshot,
    intent: &ChangeNodeAddress,
    draft: &mut Draft,
) -> Result<Vec<Need>> {
    let ChangeNodeAddress { node, address, .. } = intent;
    let summary = draft.summary();
    summary.title = format!("Move the node {node} to {address}");
    summary
        .survives
        .push("Reboots and upgrades, as long as the host keeps the address.".into());

    let mut inputs = Inputs::new(snapshot);
    if snapshot.is_without_api() {
        without_api::repair_host(&mut inputs, intent, draft)?;
    } else {
        inputs.request_objects(Importance::Required, &[NODE]);
        inputs.request_objects(Importance::ForChecks, &[NAMESPACE]);
        if has_inputs_and_no_blocker(&inputs, draft) {
            plan_with_api(&mut inputs, intent, draft)?;
        }
    }
    Ok(report_missing(inputs, draft))
}

/// Reads the host, and has the distribution find where its old addresses are used. If the result is
/// `None`, an input is missing or a blocker has been reported.
fn survey<'s>(
    inputs: &mut Inputs<'s>,
    distro: &dyn Distro,
    change: AddressChange<'s>,
    draft: &mut Draft,
) -> Result<Option<Box<dyn AddressMove + 's>>> {
    JoiningHost::request_inputs(inputs, change.node);
    inputs.request_files(
        Importance::Optional,
        change.node,
        &[old_address::HOSTS_FILE],
    );
    let survey = distro
        .control_plane()
        .survey_address(inputs, change, draft)?;
    if !inputs.lacks_required()
        && !JoiningHost::read(inputs.snapshot, change.node)?.has_address(change.address)
    {
        let message = format!(
            "The host of {} does not have the address {}.",
            change.node, change.address
        );
        let remedy = "Add it in the host's own network configuration first. Keep the old address \
            beside it if you can, so that the change can be rolled back.";
        draft.add_findings([Finding::new(Code::AddressUnusable, message, remedy)]);
    }
    Ok(survey.filter(|_| has_inputs_and_no_blocker(inputs, draft)))
}

fn has_lost_old_address(snapshot: &Snapshot, node: &str, old_addresses: &[IpAddr]) -> Result<bool> {
    let host = JoiningHost::read(snapshot, node)?;
    Ok(old_addresses.iter().any(|&old| host.has_lost(old)))
}

/// The blocker for an address that another Node has, or of a family that this Node does not use.
fn check_is_free(snapshot: &Snapshot, object: &Object, address: IpAddr) -> Result<Option<Finding>> {
    for other in snapshot.all(NODE).filter(|other| other.id != object.id) {
        if other.view::<Node>()?.ips().contains(&address) {
            let message = format!("{} has the address {address}.", other.id);
            let remedy = "Choose another address, or move or remove that node first.";
            return Ok(Some(
                Finding::new(Code::AddressUnusable, message, remedy).at([Place::object(&other.id)]),
            ));
        }
    }
    let own = object.view::<Node>()?.ips();
    if !own.is_empty() && own.iter().all(|own| own.is_ipv4() != address.is_ipv4()) {
        let message = format!(
            "{} has no address of the same family as {address}.",
            object.id
        );
        let remedy = "Choose an address of the family that the cluster uses.";
        return Ok(Some(
            Finding::new(Code::AddressUnusable, message, remedy).at([Place::object(&object.id)]),
        ));
    }
    Ok(None)
}

fn plan_with_api<'s>(
    inputs: &mut Inputs<'s>,
    intent: &'s ChangeNodeAddress,
    draft: &mut Draft,
) -> Result<()> {
    let snapshot = inputs.snapshot;
    let name = intent.node.as_str();
    let Some(object) = snapshot.get(&NODE.named("", name)) else {
        let message = format!("No Node is called {name}.");
        draft.add_findings([Finding::new(
            Code::NoSuchNode,
            message,
            suggest_node(snapshot, name),
        )]);
        return Ok(());
    };
    draft.add_findings(check_is_free(snapshot, object, intent.address)?);
    let what = "change a node's address only on kubeadm and MicroK8s";
    let Some(distro) =
        supported_distro(inputs, what, USE_OWN_TOOLS, draft)?.filter(|_| !draft.is_blocked())
    else {
        return Ok(());
    };
    drain::request_inputs(inputs);
    backup::request_inputs(inputs, distro)?;
    let change = AddressChange {
        node: name,
        address: intent.address,
        is_resumed: cordon::has_unfinished_change(object)?,
    };
    let Some(address_move) = survey(inputs, distro, change, draft)? else {
        return Ok(());
    };
    let job = Job::new(snapshot, object, intent.address, address_move)?;
    if job.old_addresses.is_empty() && !change.is_resumed {
        return Ok(());
    }
    draft.add_findings(pod_cidr::check_host_is_outside(
        snapshot,
        distro,
        intent.address,
    )?);
    draft.add_findings(job.check_network_and_cloud()?);
    job.add_steps(draft)?;
    let old_hosts = Vec::from_iter(job.old_addresses.iter().map(IpAddr::to_string));
    draft.add_findings(old_address::find_mentions(&old_hosts, draft));
    draft.add_findings(distro.control_plane().check_restarts(snapshot, draft));
    backup::add(snapshot, draft)
}
