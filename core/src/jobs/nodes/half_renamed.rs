//! Finishes a rename that someone began by changing the hostname.
//!
//! At its next start, a kubelet takes the new hostname as its Node's name, and the old Node goes
//! silent. On kubeadm, the kubelet's certificate is only good for the old name, so the host is cut
//! off. On MicroK8s, it may register a second Node, which has none of the old one's labels.

use super::existing_node::{self, NodeSettings};
use super::volumes::{self, NameChange};
use super::{hostname, new_node};
use crate::action::{Delete, Target};
use crate::distro::joining_host::is_one_machine;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::jobs::blocks::{backup, node_deletion};
use crate::plan::{Draft, Step};
use crate::snapshot::views::{Node, PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM, POD};
use crate::snapshot::{Object, Snapshot};

/// The host's present hostname, if the Node has gone silent and that name is no longer the Node's.
/// A name that has only gained or lost a domain counts if it is the one that the rename asks for.
fn changed_hostname(
    snapshot: &Snapshot,
    object: &Object,
    new_name: &str,
) -> Result<Option<String>> {
    let hostname = hostname::present_hostname(snapshot, &object.id.name)?;
    let short_name = |name: &str| name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    let has_changed = |hostname: &String| {
        hostname.eq_ignore_ascii_case(new_name)
            || short_name(hostname) != short_name(&object.id.name)
    };
    let is_silent = object.view::<Node>()?.is_silent();
    Ok(hostname.filter(|hostname| is_silent && has_changed(hostname)))
}

/// The way out for a Node whose hostname has changed, and whose rename is blocked.
pub(super) fn advise_old_hostname(
    snapshot: &Snapshot,
    object: &Object,
    new_name: &str,
) -> Result<Option<Finding>> {
    let name = &object.id.name;
    let Some(hostname) = changed_hostname(snapshot, object, new_name)? else {
        return Ok(None);
    };
    let message = format!(
        "{name} is not Ready, most likely because its hostname has been changed to {hostname}."
    );
    let remedy = format!("Set the hostname back to {name}, and restart the kubelet.");
    let finding = Finding::new(Code::NodeNotReady, message, remedy);
    Ok(Some(finding.at([Place::object(&object.id)])))
}

/// The risk for a Node that is down because its host has another name now. Such a node cannot be
/// drained, because no kubelet would confirm that its pods have stopped.
pub(super) fn check_hostname(
    snapshot: &Snapshot,
    object: &Object,
    new_name: &str,
) -> Result<Option<Finding>> {
    let name = &object.id.name;
    let Some(hostname) = changed_hostname(snapshot, object, new_name)? else {
        return Ok(None);
    };
    let message = format!(
        "{name} is not Ready, most likely because its hostname has been changed to {hostname}. The \
         rename repairs that. The node cannot be drained, so any pods that still run there are \
         stopped at once, whatever their disruption budgets say."
    );
    let remedy = format!(
        "Accept this, or set the hostname back to {name} and restart the kubelet, so that the \
         rename can drain the node."
    );
    let finding = Finding::new(Code::NodeNotReady, message, remedy);
    Ok(Some(finding.at([Place::object(&object.id)])))
}

/// Whether the machine of the silent Node `old` now runs the Ready Node `new`.
pub(super) fn is_same_machine(snapshot: &Snapshot, old: &Object, new: &Object) -> Result<bool> {
    let old: Node = old.view()?;
    let new: Node = new.view()?;
    Ok(old.is_silent() && new.is_ready() && is_one_machine(snapshot, &old, &new)?)
}

/// Gives the machine's new Node what the old one has, and deletes the old one.
pub(super) fn merge_nodes(
    inputs: &mut Inputs<'_>,
    old: &Object,
    new: &Object,
    draft: &mut Draft,
) -> Result<()> {
    let snapshot = inputs.snapshot;
    inputs.request_objects(
        Importance::ForChecks,
        &[POD, PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM],
    );
    let old_name = old.id.name.as_str();
    let new_name = new.id.name.as_str();
    let old_node: Node = old.view()?;
    let names = NameChange::of(old_name, &old_node, new_name);
    let volumes = volumes::find(snapshot, old, names, draft)?;
    draft.add_findings(node_deletion::check(&[old])?);
    draft.add_findings(node_deletion::check_has_no_etcd_member(old)?);

    draft.start_phase("Copy the old Node's labels, annotations and taints");
    let settings = NodeSettings {
        labels: new_node::renamed_labels(&old_node, old_name, new_name),
        annotations: new_node::renamed_annotations(&old_node, old_name),
        taints: new_node::kept_taints(&old_node),
    };
    let undo_settings = existing_node::add_settings(new, &settings, draft)?;
    let undo_retain = volumes::retain_all(&volumes, draft)?;
    draft.add_rollback(undo_retain);
    draft.add_rollback(undo_settings);

    // The old Node goes last, because a new plan needs it to find the volumes that are left.
    let why_no_way_back = "The old Node and its volumes are deleted.";
    draft.start_irreversible_phase("Delete the old Node", why_no_way_back);
    volumes::recreate_all(&volumes, names, draft)?;
    let why = "Its pods are replaced only once it is gone.";
    let target = Target::of(old);
    draft.add_step(Step::new("delete-node", why, Delete { target }))?;
    draft.summary().changes.push(format!(
        "The host of {old_name} already runs the Node {new_name}, which takes the labels, \
         annotations and taints of {old_name}. The Node {old_name} is deleted."
    ));
    backup::add(snapshot, draft)
}
