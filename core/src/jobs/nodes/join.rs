//! Plans a `JoinNode` intent: creates a cordoned Node, joins its host to the cluster,
//! and uncordons the Node once its network works.
//!
//! If the Node exists and is not Ready, as after a reinstall of its host, the plan cordons that Node
//! and the host joins as it. So the Node keeps its labels, taints and podCIDR.

use super::existing_node::{self, NodeSettings};
use super::new_node::{self, CREATE_STEP, JOINED, JoinedNode};
use super::{USE_OWN_TOOLS, add_preflight, hostname, name_taken, pod_cidr};
use crate::action::{Create, Target};
use crate::distro::joining_host::JoiningHost;
use crate::distro::{HostKind, MembershipSteps, NewNode};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::intent::JoinNode;
use crate::jobs::blocks::setup::{has_inputs_and_no_blocker, report_missing, supported_distro};
use crate::jobs::blocks::{backup, cordon};
use crate::plan::{Draft, Step};
use crate::snapshot::views::{DAEMON_SET, NAMESPACE, NODE, Node, POD};
use crate::snapshot::{Need, Object, Snapshot};
use crate::{cni, object_addresses};

/// Plans the join, and returns the inputs that the snapshot lacks.
pub(crate) fn join(snapshot: &Snapshot, intent: &JoinNode, draft: &mut Draft) -> Result<Vec<Need>> {
    let summary = draft.summary();
    let role = if intent.is_control_plane() {
        "control plane"
    } else {
        "worker"
    };
    summary.title = format!("Join {} as a {role}", intent.name);
    summary
        .survives
        .push("Reboots, upgrades, and cloud-init.".into());
    summary
        .undone_by
        .push("Deleting the Node also deletes its labels.".into());

    let mut inputs = Inputs::new(snapshot);
    inputs.request_objects(Importance::Required, &[NODE]);
    inputs.request_objects(Importance::ForChecks, &[NAMESPACE, POD]);
    inputs.request_objects(Importance::Optional, &[DAEMON_SET]);
    if has_inputs_and_no_blocker(&inputs, draft) {
        let existing = snapshot.get(&NODE.named("", &intent.name));
        match existing {
            Some(object) if !object.view::<Node>()?.can_be_rejoined() => {
                finish_earlier_join(snapshot, object, intent, draft)?
            }
            _ => join_host(&mut inputs, intent, existing, draft)?,
        }
    }
    Ok(report_missing(inputs, draft))
}

fn settings_of(intent: &JoinNode) -> Result<NodeSettings> {
    let taints = intent.taints.iter().map(|text| text.parse());
    Ok(NodeSettings {
        labels: intent.labels.clone(),
        annotations: [(JOINED.into(), "true".into())].into(),
        taints: taints.collect::<Result<_>>()?,
    })
}

/// Plans what is left to do for a Node that a `JoinNode` plan has created. Any other Node has taken
/// the name.
fn finish_earlier_join(
    snapshot: &Snapshot,
    object: &Object,
    intent: &JoinNode,
    draft: &mut Draft,
) -> Result<()> {
    let annotations = object.view::<Node>()?.metadata.annotations;
    if !annotations.contains_key(JOINED) {
        draft.add_findings([name_taken(object)]);
        return Ok(());
    }
    let labels = object.view::<Node>()?.metadata.labels;
    if intent.is_control_plane() && !labels.contains_key("node-role.kubernetes.io/control-plane") {
        let message = format!(
            "{} has joined as a worker, and a worker cannot be promoted.",
            object.id
        );
        let remedy = "Remove it with RemoveNode, and then join it as a control plane.";
        draft.add_findings([
            Finding::new(Code::NameTaken, message, remedy).at([Place::object(&object.id)])
        ]);
        return Ok(());
    }
    draft.start_phase("Give the Node the intent's labels and taints");
    let undo = existing_node::add_settings(object, &settings_of(intent)?, draft)?;
    if !undo.is_empty() {
        let change = format!("{} gets the labels and taints that it lacks.", object.id);
        draft.summary().changes.push(change);
    }
    draft.add_rollback(undo);
    new_node::resume(snapshot, object, draft)
}

fn join_host(
    inputs: &mut Inputs<'_>,
    intent: &JoinNode,
    existing: Option<&Object>,
    draft: &mut Draft,
) -> Result<()> {
    let snapshot = inputs.snapshot;
    let name = intent.name.as_str();
    let what = "join a node only on kubeadm, k3s and MicroK8s";
    let Some(distro) = supported_distro(inputs, what, USE_OWN_TOOLS, draft)? else {
        return Ok(());
    };
    let membership = distro.membership();
    hostname::request_inputs(inputs, name);
    JoiningHost::request_inputs(inputs, name);
    membership.request_inputs(inputs, name, HostKind::New)?;
    if intent.is_control_plane() {
        membership.request_control_planes(inputs)?;
    }
    if !has_inputs_and_no_blocker(inputs, draft) {
        return Ok(());
    }

    let host = JoiningHost::read(snapshot, name)?;
    if let Some(blocker) = host.check_is_no_other_node()? {
        draft.add_findings([blocker]);
        return Ok(());
    }
    let mut settings = settings_of(intent)?;
    let new = NewNode {
        intent,
        taints: settings.taints.clone(),
        existing,
    };
    let Some(steps) = membership.join(snapshot, new, draft)? else {
        return Ok(());
    };
    settings.labels.extend(steps.labels.clone());
    settings.taints.extend(steps.taints.clone());
    let address = steps.address.or(host.default_address()?);
    if let Some(address) = address {
        draft.add_findings(host.check_address(address)?);
        draft.add_findings(pod_cidr::check_host_is_outside(snapshot, distro, address)?);
        let network = cni::installed(snapshot);
        if let Some(key) = network.and_then(|network| network.address_annotation(address)) {
            let mut keys = stale_address_annotations(&host, existing, key)?;
            keys.extend(steps.address.map(|_| key.to_owned()));
            let annotations = keys.into_iter().map(|key| (key, address.to_string()));
            settings.annotations.extend(annotations);
        }
    }
    let mut has_pod_cidr = false;
    if let Some(object) = existing {
        draft.add_findings(check_takeover(&host, object)?);
        has_pod_cidr = !object_addresses::cluster_ips_or_pod_cidrs(&object.view()?).is_empty();
    }
    if !has_pod_cidr {
        draft.add_findings(pod_cidr::check(snapshot, distro)?);
    }
    add_steps(snapshot, name, existing, settings, steps, draft)?;
    if intent.is_control_plane() {
        backup::add(snapshot, draft)?;
    }
    Ok(())
}

/// The keys of the pod network's annotations on an existing Node that have an address which its host
/// has lost. `known_key` is one of the network's keys, and gives their prefix.
fn stale_address_annotations(
    host: &JoiningHost<'_>,
    existing: Option<&Object>,
    known_key: &str,
) -> Result<Vec<String>> {
    let Some(object) = existing else {
        return Ok(Vec::new());
    };
    let node: Node = object.view()?;
    let prefix = known_key.split_inclusive('/').next().unwrap_or(known_key);
    let mut keys = Vec::new();
    for lost in node.ips().into_iter().filter(|&ip| host.has_lost(ip)) {
        for (key, value) in &node.metadata.annotations {
            if key.starts_with(prefix) && value.parse() == Ok(lost) {
                keys.push(key.clone());
            }
        }
    }
    Ok(keys)
}

/// The risk that the host is not the Node's machine, and that the real one is only cut off.
fn check_takeover(host: &JoiningHost<'_>, object: &Object) -> Result<Option<Finding>> {
    if host.is_machine_of(&object.view()?)? {
        return Ok(None);
    }
    let message = format!(
        "{} is not Ready, and nothing shows that the host is its machine. The host takes \
         over that Node and its pods. If the old machine comes back, two kubelets run those pods.",
        object.id
    );
    let remedy = "Make sure that the old machine is gone for good, or choose another name.";
    let finding = Finding::new(Code::NodeTakenOver, message, remedy);
    Ok(Some(finding.at([Place::object(&object.id)])))
}

fn add_steps(
    snapshot: &Snapshot,
    name: &str,
    existing: Option<&Object>,
    settings: NodeSettings,
    steps: MembershipSteps,
    draft: &mut Draft,
) -> Result<()> {
    let undo_preflight = add_preflight("Check that the host can join", steps.preflight, draft)?;
    let mut node = JoinedNode {
        target: Target::created(NODE.named("", name), CREATE_STEP),
        cordon_annotation: cordon::LIFT.into(),
        old_name: None,
        stranded_pods: &[],
        is_down_before_run: existing.is_some(),
        await_agent: Vec::new(),
    };
    if let Some(object) = existing {
        prepare_existing_node(object, &settings, draft)?;
        node.target = Target::of(object);
        node.cordon_annotation = cordon::annotation_value(&object.view()?).into();
    }
    draft.add_rollback(undo_preflight);

    draft.start_irreversible_phase(
        "Join",
        "To take the node out again, drain it, reset it and delete its Node. On kubeadm, \
         RemoveNode does that.",
    );
    if existing.is_none() {
        create_node(name, settings, draft)?;
    }
    draft.add_steps(steps.leave)?;
    draft.add_steps(steps.clean_up)?;
    // The targets already know a new host by its Node's name, so both names are the same.
    hostname::set(snapshot, name, name, draft)?;
    draft.add_steps(steps.join)?;
    node.check_and_uncordon(snapshot, draft)
}

fn prepare_existing_node(
    object: &Object,
    settings: &NodeSettings,
    draft: &mut Draft,
) -> Result<()> {
    draft.start_phase("Cordon the Node");
    let undo_cordon = draft.add_change(cordon::set("cordon", object, Target::of(object))?)?;
    let cordoned = draft.state().get(&object.id).unwrap_or(object).clone();
    let undo_settings = existing_node::add_settings(&cordoned, settings, draft)?;
    draft.add_rollback(undo_settings);
    draft.add_rollback(undo_cordon);
    draft.summary().changes.push(format!(
        "The host joins as {}, which keeps its labels, annotations, taints and podCIDR. Its local \
         volumes are empty unless the host still has their data.",
        object.id
    ));
    Ok(())
}

fn create_node(name: &str, settings: NodeSettings, draft: &mut Draft) -> Result<()> {
    let mut annotations = settings.annotations;
    annotations.insert(cordon::ANNOTATION.into(), cordon::LIFT.into());
    let manifest = new_node::manifest(name, settings.labels, &annotations, &settings.taints);
    let why = "The Node has its labels and taints from the start, and stays cordoned until it \
        has been checked.";
    draft.add_step(Step::new(CREATE_STEP, why, Create::new(manifest)))?;
    draft.summary().changes.push(format!(
        "The Node {name} is created, and its host joins the cluster."
    ));
    Ok(())
}
