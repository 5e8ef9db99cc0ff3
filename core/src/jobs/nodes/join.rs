//! Plans a `JoinNode` intent: creates a cordoned Node, joins its host to the cluster as a worker,
//! and uncordons the Node once its network works.

use super::new_node::{self, CREATE_STEP, JOINED, JoinedNode};
use super::{
    describe_cluster, has_inputs_and_no_blocker, hostname, name_taken, report_missing, unsupported,
};
use crate::action::{Create, Target};
use crate::distro;
use crate::distro::HostKind;
use crate::distro::{NewNode, Platform};
use crate::error::Result;
use crate::inputs::{Importance, Inputs};
use crate::intent::JoinNode;
use crate::jobs::blocks::cordon;
use crate::labels::Labels;
use crate::plan::{Draft, Step};
use crate::snapshot::views::{CONFIG_MAP, NAMESPACE, NODE, Node, POD};
use crate::snapshot::{Need, Object, Snapshot};
use crate::taint::Taint;

/// Plans the join, and returns the inputs that the snapshot lacks.
pub(crate) fn join(snapshot: &Snapshot, intent: &JoinNode, draft: &mut Draft) -> Result<Vec<Need>> {
    let summary = draft.summary();
    summary.title = format!("Join {} as a worker", intent.name);
    summary
        .survives
        .push("Reboots, upgrades, and cloud-init.".into());
    summary
        .undone_by
        .push("Deleting the Node also deletes its labels.".into());

    let mut inputs = Inputs::new(snapshot);
    inputs.request_objects(Importance::Required, &[NODE, CONFIG_MAP]);
    inputs.request_objects(Importance::ForChecks, &[NAMESPACE, POD]);
    if has_inputs_and_no_blocker(&inputs, draft) {
        match snapshot.get(&NODE.named("", &intent.name)) {
            Some(existing) if was_created_by_join(existing)? => {
                new_node::resume(snapshot, existing, draft)?
            }
            Some(existing) => draft.add_findings([name_taken(existing)]),
            None => join_new_host(&mut inputs, intent, draft)?,
        }
    }
    Ok(report_missing(inputs, draft))
}

fn was_created_by_join(node: &Object) -> Result<bool> {
    Ok(node
        .view::<Node>()?
        .metadata
        .annotations
        .contains_key(JOINED))
}

fn join_new_host(inputs: &mut Inputs<'_>, intent: &JoinNode, draft: &mut Draft) -> Result<()> {
    let snapshot = inputs.snapshot;
    let name = intent.name.as_str();
    let distro = match distro::detect(snapshot)? {
        Platform::Supported(distro) if distro.membership().can_join_new_hosts() => distro,
        other => {
            draft.add_findings([unsupported(other, "join a node only on kubeadm")]);
            return Ok(());
        }
    };
    describe_cluster(distro, snapshot, draft);
    hostname::request_inputs(inputs, name);
    distro
        .membership()
        .request_inputs(inputs, name, HostKind::New);
    if !has_inputs_and_no_blocker(inputs, draft) {
        return Ok(());
    }

    let taints: Vec<Taint> = intent
        .taints
        .iter()
        .map(|text| text.parse())
        .collect::<Result<_>>()?;
    let new = NewNode {
        name,
        taints: taints.clone(),
    };
    let Some(steps) = distro.membership().join(snapshot, new, draft)? else {
        return Ok(());
    };

    draft.start_phase("Check that the host can join");
    draft.add_steps(steps.preflight)?;

    draft.start_irreversible_phase(
        "Join",
        "To take the node out again, drain it, reset it and \
        delete its Node.",
    );
    let annotations = Labels::from([
        (JOINED.into(), "true".into()),
        (cordon::ANNOTATION.into(), cordon::LIFT.into()),
    ]);
    let manifest = new_node::manifest(name, intent.labels.clone(), &annotations, &taints);
    let why = "The Node has its labels and taints from the start, and stays cordoned until it \
        has been checked.";
    draft.add_step(Step::new(CREATE_STEP, why, Create::new(manifest)))?;
    draft.summary().changes.push(format!(
        "The Node {name} is created, and its host joins the cluster."
    ));
    draft.add_steps(steps.leave)?;
    draft.add_step(steps.clean_up)?;
    // The targets already know a new host by its Node's name, so both names are the same.
    hostname::set(snapshot, name, name, draft)?;
    draft.add_step(steps.join)?;

    let node = JoinedNode {
        target: Target::created(NODE.named("", name), CREATE_STEP),
        cordon_annotation: cordon::LIFT,
        old_name: None,
        stranded_pods: &[],
    };
    node.check_and_uncordon(snapshot, draft)
}
