//! Plans a `RenameNode` intent: drains the node, takes its host out of the cluster, replaces its
//! Node and its local volumes, and joins the host again under the new name. A kubeadm control plane
//! does not leave, and is only restarted.

use serde_json::json;

use super::new_node::{self, CREATE_STEP, JoinedNode, RENAMED_FROM};
use super::volumes::{self, LocalVolume, NameChange};
use super::{
    USE_OWN_TOOLS, add_preflight, half_renamed, hostname, name_references, name_taken, suggest_node,
};
use crate::action::host::HOSTNAME_FILE;
use crate::action::{Create, Target};
use crate::cni;
use crate::distro::{Distro, HostKind, MembershipSteps, RenamedNode};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::intent::RenameNode;
use crate::jobs::blocks::drain::{self, DrainPreview};
use crate::jobs::blocks::setup::{has_inputs_and_no_blocker, report_missing, supported_distro};
use crate::jobs::blocks::{backup, cordon, downtime, node_deletion, owners};
use crate::manifest::FieldPath;
use crate::plan::{Draft, Step};
use crate::snapshot::views::{
    NAMESPACE, NODE, Node, PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM, POD,
};
use crate::snapshot::{Need, Object, Snapshot};

/// The words for the phases that depend on how the distribution renames the node.
struct PhaseTitles {
    preflight: &'static str,
    leave: &'static str,
    why_no_way_back: &'static str,
    join: &'static str,
}

const BY_JOINING_AGAIN: PhaseTitles = PhaseTitles {
    preflight: "Check that the host can join",
    leave: "Leave the cluster, and take the new name",
    why_no_way_back: "The host loses its credentials, and the old Node is deleted.",
    join: "Join",
};
const IN_PLACE: PhaseTitles = PhaseTitles {
    preflight: "Add the new name to the certificates",
    leave: "Replace the Node, and take the new name",
    why_no_way_back: "The old Node is deleted. To go back afterwards, rename the node again.",
    join: "Restart the control plane under the new name",
};

/// Plans the rename, and returns the inputs that the snapshot lacks.
pub(crate) fn rename(
    snapshot: &Snapshot,
    intent: &RenameNode,
    draft: &mut Draft,
) -> Result<Vec<Need>> {
    let RenameNode {
        node: old_name,
        new_name,
        ..
    } = intent;
    let summary = draft.summary();
    summary.title = format!("Rename the node {old_name} to {new_name}");
    summary
        .survives
        .push("Reboots, upgrades, and cloud-init.".into());
    summary.undone_by.push(
        "Configuration management or DHCP can set the hostname back. Change the \
        name there, and in DNS."
            .into(),
    );

    let mut inputs = Inputs::new(snapshot);
    inputs.request_objects(Importance::Required, &[NODE]);
    inputs.request_objects(Importance::ForChecks, &[NAMESPACE]);
    if has_inputs_and_no_blocker(&inputs, draft) {
        let old_node = snapshot.get(&NODE.named("", old_name));
        let new_node = snapshot.get(&NODE.named("", new_name));
        match (old_node, new_node) {
            (Some(node), None) => plan_rename(&mut inputs, node, new_name, draft)?,
            (Some(old), Some(new)) if half_renamed::is_same_machine(snapshot, old, new)? => {
                half_renamed::merge_nodes(&mut inputs, old, new, draft)?
            }
            (Some(_), Some(existing)) => draft.add_findings([name_taken(existing)]),
            (None, Some(node)) if was_renamed_from(node, old_name)? => {
                inputs.request_objects(Importance::ForChecks, &[POD]);
                new_node::resume(snapshot, node, draft)?;
            }
            (None, _) => draft.add_findings([no_such_node(snapshot, old_name)]),
        }
    }
    Ok(report_missing(inputs, draft))
}

fn was_renamed_from(node: &Object, old_name: &String) -> Result<bool> {
    Ok(node.view::<Node>()?.metadata.annotations.get(RENAMED_FROM) == Some(old_name))
}

fn has_builtin_cloud_provider(distro: &dyn Distro, node: &Object) -> Result<bool> {
    let provider_id = node.view::<Node>()?.spec.provider_id;
    let provider = provider_id.split_once("://").map(|(name, _)| name);
    Ok(provider.is_some() && provider == distro.membership().builtin_cloud_provider())
}

fn no_such_node(snapshot: &Snapshot, name: &str) -> Finding {
    let hint = suggest_node(snapshot, name);
    let message = format!("No Node is called {name}, and no Node has been renamed from that name.");
    let remedy = format!(
        "{hint} If an interrupted rename has deleted the Node, resume that plan with its \
         journal. If someone else has deleted it, use JoinNode."
    );
    Finding::new(Code::NoSuchNode, message, remedy)
}

/// Runs the checks, and adds the steps unless there is a blocker or a missing input.
fn plan_rename(
    inputs: &mut Inputs<'_>,
    object: &Object,
    new_name: &str,
    draft: &mut Draft,
) -> Result<()> {
    let snapshot = inputs.snapshot;
    let old_name = object.id.name.as_str();
    let what = "rename a node only on kubeadm, k3s and MicroK8s";
    let Some(distro) = supported_distro(inputs, what, USE_OWN_TOOLS, draft)? else {
        return Ok(());
    };
    draft.add_findings(distro.membership().check_rename(snapshot, object)?);
    if !has_builtin_cloud_provider(distro, object)? {
        draft.add_findings(name_references::check_cloud(object)?);
    }
    if draft.is_blocked() {
        if object.view::<Node>()?.is_silent() {
            inputs.request_files(Importance::Optional, old_name, &[HOSTNAME_FILE]);
        }
        draft.add_findings(half_renamed::advise_old_hostname(
            snapshot, object, new_name,
        )?);
        return Ok(());
    }

    drain::request_inputs(inputs);
    name_references::request_inputs(inputs);
    hostname::request_inputs(inputs, old_name);
    owners::request_inputs(inputs);
    backup::request_inputs(inputs, distro)?;
    inputs.request_objects(
        Importance::ForChecks,
        &[PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM],
    );
    distro
        .membership()
        .request_inputs(inputs, old_name, HostKind::Member)?;
    if !has_inputs_and_no_blocker(inputs, draft) {
        return Ok(());
    }

    let node: Node = object.read()?;
    let rename = Rename::survey(snapshot, object, &node, new_name, draft)?;
    let renamed = RenamedNode {
        object,
        new_name,
        taints: new_node::kept_taints(&node),
        static_pods: rename.drain.static_pods.clone(),
        resumes_earlier_rename: cordon::has_unfinished_change(object)?,
    };
    let Some(steps) = distro.membership().rename(snapshot, renamed, draft)? else {
        return Ok(());
    };
    rename.add_steps(distro, steps, draft)?;
    if draft.is_blocked() {
        return Ok(());
    }
    let owners = owners::check(snapshot, draft)?;
    draft.add_findings(owners);
    backup::add(snapshot, draft)
}

/// A rename of one Node, with the pods and local volumes that it affects.
struct Rename<'a> {
    snapshot: &'a Snapshot,
    object: &'a Object,
    names: NameChange<'a>,
    drain: DrainPreview<'a>,
    /// It is `false` if the hostname has already changed, and has cut the kubelet off.
    can_drain: bool,
    volumes: Vec<LocalVolume<'a>>,
}

impl<'a> Rename<'a> {
    /// Finds the pods and volumes that the rename affects, and reports the risks and blockers that
    /// are common to all distributions.
    fn survey(
        snapshot: &'a Snapshot,
        object: &'a Object,
        node: &'a Node,
        new_name: &'a str,
        draft: &mut Draft,
    ) -> Result<Self> {
        let old_name = object.id.name.as_str();
        let names = NameChange::of(old_name, node, new_name);
        let changed_hostname = half_renamed::check_hostname(snapshot, object, new_name)?;
        let can_drain = changed_hostname.is_none();
        draft.add_findings(changed_hostname);

        let drain = DrainPreview::of(snapshot, old_name)?;
        let mut drain_findings = drain.check(snapshot)?;
        if !can_drain {
            drain_findings.retain(|finding| finding.code != Code::EvictionRefused.name());
        }
        draft.add_findings(drain_findings);
        draft.add_findings(name_references::check_workloads(
            snapshot,
            &names.old_names,
            &drain.replaced_pods(),
        )?);
        draft.add_findings(name_references::check_longhorn(snapshot, old_name)?);
        let volumes = volumes::find(snapshot, object, names, draft)?;
        draft.add_findings(node_deletion::check(&[object])?);
        if !node.is_ready() && can_drain {
            let message =
                format!("{old_name} is not Ready, so its pods may never finish being evicted.");
            draft.add_findings([
                Finding::new(Code::NodeNotReady, message, "Repair it first.")
                    .at([Place::object(&object.id)]),
            ]);
        }
        Ok(Self {
            snapshot,
            object,
            names,
            drain,
            can_drain,
            volumes,
        })
    }

    fn add_steps(
        &self,
        distro: &dyn Distro,
        membership: MembershipSteps,
        draft: &mut Draft,
    ) -> Result<()> {
        let Self {
            snapshot, object, ..
        } = *self;
        let old_name = object.id.name.as_str();
        let new_name = self.names.new_name;

        let titles = if membership.is_in_place {
            IN_PLACE
        } else {
            BY_JOINING_AGAIN
        };
        let undo_preflight = add_preflight(titles.preflight, membership.preflight, draft)?;

        draft.start_phase(if self.can_drain {
            "Drain the node"
        } else {
            "Cordon the node"
        });
        let undo_cordon = draft.add_change(cordon::set("cordon", object, Target::of(object))?)?;
        let undo_retain = volumes::retain_all(&self.volumes, draft)?;
        draft.add_rollback(undo_retain);
        draft.add_rollback(undo_cordon);
        draft.add_rollback(undo_preflight);
        if self.can_drain {
            draft.add_change(self.drain.change()?)?;
            let downtime = self.drain.downtime(snapshot)?;
            downtime.enable_rolling_restarts(draft);
            draft.add_findings(downtime.workloads_down());
        } else {
            let restarts = format!("Every pod that still runs on {old_name}, all at once.");
            draft.summary().restarts.push(restarts);
        }

        draft.start_irreversible_phase(titles.leave, titles.why_no_way_back);
        draft.add_steps(membership.leave)?;
        // The new Node follows the old one at once, so that no other Node is given its podCIDR.
        let mut manifest = new_node::renamed_manifest(object, new_name, membership.taints)?;
        if has_builtin_cloud_provider(distro, object)? {
            FieldPath::of("spec.providerID").remove(&mut manifest);
        }
        json_patch::merge(
            &mut manifest["metadata"]["annotations"],
            &json!(membership.annotations),
        );
        let why = "The new Node has the old one's labels, annotations, taints and podCIDR. It \
            stays cordoned until it has been checked.";
        draft.add_step(Step::new(
            CREATE_STEP,
            why,
            Create::replacing(&object.read()?, manifest),
        ))?;
        draft.add_steps(membership.clean_up)?;
        draft.summary().changes.push(format!(
            "The Node {old_name} is deleted. {new_name} takes \
            its labels, annotations, taints, podCIDR and any cordon."
        ));
        hostname::set(snapshot, old_name, new_name, draft)?;

        let no_way_back = Some("The old name is gone.");
        draft.start_phase_with("Recreate the local volumes for the new name", no_way_back);
        volumes::recreate_all(&self.volumes, self.names, draft)?;

        draft.start_phase_with(titles.join, no_way_back);
        draft.add_steps(membership.join)?;
        let mut await_agent = Vec::new();
        if let Some(network) = cni::installed(snapshot).filter(|_| !membership.is_in_place) {
            await_agent.extend(network.await_agent(snapshot, old_name)?);
        }
        let node: Node = object.view()?;
        let joined = JoinedNode {
            target: Target::created(NODE.named("", new_name), CREATE_STEP),
            cordon_annotation: cordon::annotation_value(&node).into(),
            old_name: Some(old_name),
            stranded_pods: &self.drain.stranded_pods(),
            is_down_before_run: false,
            await_agent,
        };
        joined.check_and_uncordon(snapshot, draft)?;

        // A pod that selects the node by its old name never comes back.
        let mut returning_pods = Vec::new();
        for pod in self.drain.stranded_pods() {
            if !name_references::selects_node(pod, &self.names.old_names)? {
                returning_pods.push(pod);
            }
        }
        draft.add_steps(downtime::wait_for(snapshot, &returning_pods)?)
    }
}
