//! Plans a `RemoveNode` intent: drains the node if it is alive, takes its host out of the cluster,
//! and deletes its Node.

use serde_json::Value;

use super::{HOSTNAME_LABEL, USE_OWN_TOOLS, name_references, suggest_node};
use crate::action::{Delete, Target};
use crate::distro::{LeavingNode, RemovalSteps};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::intent::RemoveNode;
use crate::jobs::blocks::drain::{self, DrainPreview};
use crate::jobs::blocks::setup::{has_inputs_and_no_blocker, report_missing, supported_distro};
use crate::jobs::blocks::{backup, cordon, node_deletion};
use crate::plan::{Draft, Step};
use crate::snapshot::views::{NAMESPACE, NODE, Node, PERSISTENT_VOLUME};
use crate::snapshot::{Need, Object, Snapshot};

/// Plans the removal, and returns the inputs that the snapshot lacks.
pub(crate) fn remove(
    snapshot: &Snapshot,
    intent: &RemoveNode,
    draft: &mut Draft,
) -> Result<Vec<Need>> {
    draft.summary().title = format!("Remove the node {}", intent.node);
    draft
        .summary()
        .survives
        .push("Reboots and upgrades.".into());
    let mut inputs = Inputs::new(snapshot);
    inputs.request_objects(Importance::Required, &[NODE]);
    inputs.request_objects(Importance::ForChecks, &[NAMESPACE, PERSISTENT_VOLUME]);
    if has_inputs_and_no_blocker(&inputs, draft) {
        plan_removal(&mut inputs, &intent.node, draft)?;
    }
    Ok(report_missing(inputs, draft))
}

fn plan_removal(inputs: &mut Inputs<'_>, name: &str, draft: &mut Draft) -> Result<()> {
    let snapshot = inputs.snapshot;
    let Some(distro) = supported_distro(
        inputs,
        "remove a node only on kubeadm",
        USE_OWN_TOOLS,
        draft,
    )?
    else {
        return Ok(());
    };
    let object = snapshot.get(&NODE.named("", name));
    let node: Option<Node> = object.map(Object::view).transpose()?;
    let is_alive = node.is_some_and(|node| node.has_had_kubelet() && !node.is_silent());
    drain::request_inputs(inputs);
    backup::request_inputs(inputs, distro)?;
    let leaving = LeavingNode {
        name,
        object,
        is_alive,
    };
    let Some(RemovalSteps { checks, leave }) =
        distro.membership().remove(inputs, leaving, draft)?
    else {
        return Ok(());
    };
    if object.is_none() && leave.is_empty() {
        let message = format!("No Node is called {name}, so there is nothing to remove.");
        draft.add_findings([Finding::new(
            Code::NothingMatched,
            message,
            suggest_node(snapshot, name),
        )]);
        return Ok(());
    }

    draft.start_phase("Check that the cluster can do without the node");
    draft.add_steps(checks)?;
    if let Some(object) = object {
        draft.add_findings(node_deletion::check(&[object])?);
        draft.add_findings(check_local_volumes(snapshot, object)?);
        if is_alive {
            add_drain(snapshot, object, draft)?;
        }
    }
    draft.start_irreversible_phase(
        "Leave the cluster",
        "To bring the node back afterwards, join it with JoinNode.",
    );
    draft.add_steps(leave)?;
    if let Some(object) = object {
        let why = "Kubernetes then deletes the pods that were still bound to the node.";
        draft.add_step(Step::new(
            "delete-node",
            why,
            Delete {
                target: Target::of(object),
            },
        ))?;
        draft.summary().changes.push(format!(
            "{} is deleted, with its labels and taints.",
            object.id
        ));
    }
    // The backup must be saved on a host that stays.
    let mut remaining = snapshot.clone();
    remaining.remove(&NODE.named("", name));
    backup::add(&remaining, draft)
}

fn add_drain(snapshot: &Snapshot, object: &Object, draft: &mut Draft) -> Result<()> {
    let drain = DrainPreview::of(snapshot, &object.id.name)?.for_good();
    draft.add_findings(drain.check(snapshot)?);
    draft.start_phase("Drain the node");
    let undo_cordon = draft.add_change(cordon::set("cordon", object, Target::of(object))?)?;
    draft.add_rollback(undo_cordon);
    draft.add_change(drain.change()?)?;
    let downtime = drain.downtime(snapshot)?;
    downtime.enable_rolling_restarts(draft);
    draft.add_findings(downtime.workloads_down());
    Ok(())
}

/// The risk that some PersistentVolumes can be used only on this node.
fn check_local_volumes(snapshot: &Snapshot, object: &Object) -> Result<Option<Finding>> {
    let labels = object.view::<Node>()?.metadata.labels;
    let mut names = vec![object.id.name.as_str()];
    names.extend(labels.get(HOSTNAME_LABEL).map(String::as_str));
    let mut places = Vec::new();
    for volume in snapshot
        .all(PERSISTENT_VOLUME)
        .filter(|volume| volume.json_may_contain("nodeAffinity"))
    {
        if name_references::selects_by_name(
            &volume.view::<Value>()?["spec"]["nodeAffinity"],
            &names,
        ) {
            places.push(Place::object(&volume.id));
        }
    }
    let message = "These volumes are on the node's own disks. Their data stays on its host, and \
        no pod can use them any more.";
    let remedy = "Move the data first, or delete the volumes and their claims afterwards.";
    Ok(Finding::new(Code::LocalVolumes, message, remedy).if_found_at(places))
}
