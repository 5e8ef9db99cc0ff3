//! The add-ons of Platform9, a service that manages clusters from its own API server, which is
//! called the management plane.
//!
//! An operator reinstalls an add-on whose objects have changed, unless its ClusterAddon has
//! `watch: false`. The ClusterAddon is on the management plane, and is copied to an Addon in the
//! cluster every few minutes. When `watch: false` reaches the Addon, the operator reinstalls the
//! add-on once more. So the plan waits for that before it edits the object.

use crate::action::wait::{FieldsChanged, Wait};
use crate::action::{SetField, Target};
use crate::field_edits::FieldEdits;
use crate::finding::{Code, Finding, Place};
use crate::plan::Step;
use serde_json::{Value, json};

use super::context::OwnerContext;
use super::plan::OwnerPlan;
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::snapshot::views::NAMESPACE;
use crate::snapshot::{Kind, Need, Object, ObjectRef, Plane};

const ADDON: Kind = Kind::new("agent.pf9.io/v1", "Addon");
const CLUSTER_ADDON: Kind = Kind::new("sunpike.platform9.com/v1alpha2", "ClusterAddon");
const ADDON_NAMESPACE: &str = "pf9-addons";
const MANAGEMENT_NAMESPACE: &str = "default";
const ADDON_TIMEOUT_MINUTES: u64 = 15;

/// The Addon in the cluster that installs the edited object.
struct Addon<'c> {
    id: &'c ObjectRef,
    addon_type: String,
    is_watched: bool,
    /// Whether the operator has yet to act on the Addon's latest spec.
    is_reconciling: bool,
}

pub(super) fn plan(context: &mut OwnerContext<'_>) -> Result<Option<OwnerPlan>> {
    let Some(addon) = find_addon(context)? else {
        return Ok(None);
    };
    if !context.snapshot.knows_in_management_plane(CLUSTER_ADDON) {
        context.add_need(cluster_addons_need());
    }
    let cluster_addon_id = ObjectRef {
        plane: Plane::Management,
        ..CLUSTER_ADDON.named(MANAGEMENT_NAMESPACE, &addon.id.name)
    };
    let cluster_addon = context.snapshot.get(&cluster_addon_id);

    let mut plan = OwnerPlan::for_owner(format!("Platform9's add-on {}", addon.addon_type));
    let upgrade =
        "A cluster upgrade reverts the change, and so does any other edit to the ClusterAddon.";
    if addon.is_watched && cluster_addon.is_none() {
        let next_check =
            "Platform9 reverts the change when it next checks the add-on, within five minutes.";
        plan.undone_by = vec![next_check.into(), upgrade.into()];
        plan.revert_finding = Some(still_watched_finding(addon.id, &cluster_addon_id));
        return Ok(Some(plan));
    }

    if let Some(cluster_addon) = cluster_addon
        && cluster_addon.read::<Value>()?["spec"]["watch"] == true
    {
        plan.push_with_undo(stop_watching_step(cluster_addon));
        plan.changes.push(format!(
            "The plan sets watch: false on {cluster_addon_id}, so Platform9 no longer repairs the \
             add-on automatically."
        ));
    }
    if addon.is_watched || addon.is_reconciling {
        plan.steps.push(await_addon_step(addon.id));
    }
    if !plan.steps.is_empty() && context.edit.live.is_empty() {
        let finding = reinstall_finding(&context.edit.object.id);
        plan.findings.push(finding);
    }
    plan.survives = vec!["The change survives Platform9's periodic check of the add-on.".into()];
    plan.undone_by = vec![upgrade.into()];
    plan.revert_finding = Some(upgrade_finding(addon.id));
    Ok(Some(plan))
}

/// Returns the prefix of `spec.type` in the Addon that would install this object.
fn addon_type_prefix(id: &ObjectRef) -> Option<&'static str> {
    let has_prefix = |prefix: &str| id.name.starts_with(prefix);
    match id.namespace.as_str() {
        "kube-system" if has_prefix("coredns") => Some("coredns"),
        "kube-system" if has_prefix("metrics-server") => Some("metrics-server"),
        "kube-system" if has_prefix("cluster-autoscaler") => Some("cluster-auto"),
        "kube-system" if has_prefix("kube-dns-autoscaler") => Some("dns-auto"),
        "kubernetes-dashboard" => Some("kubernetes-dashboard"),
        "metallb-system" => Some("metallb"),
        "pf9-monitoring" | "pf9-operators" => Some("monitoring"),
        "kubevirt" | "cdi" => Some("kubevirt"),
        "luigi-system" => Some("luigi"),
        "baremetal-operator-system" => Some("metal3"),
        "platform9-system" if has_prefix("pf9-profile-agent") => Some("pf9-profile-agent"),
        _ => None,
    }
}

fn find_addon<'c>(context: &mut OwnerContext<'c>) -> Result<Option<Addon<'c>>> {
    let Some(type_prefix) = addon_type_prefix(&context.edit.object.id) else {
        return Ok(None);
    };
    let snapshot = context.snapshot;
    let addon_namespace = NAMESPACE.named("", ADDON_NAMESPACE);
    if snapshot.get(&addon_namespace).is_some() {
        context.add_need_if_not_captured(ADDON);
    }
    for object in snapshot.all(ADDON) {
        if object.id.namespace != ADDON_NAMESPACE {
            continue;
        }
        let manifest: Value = object.read()?;
        let addon_type = manifest["spec"]["type"].as_str().unwrap_or_default();
        if addon_type.starts_with(type_prefix) {
            let generation = manifest["metadata"]["generation"].as_i64();
            let observed_generation = manifest["status"]["observedGeneration"].as_i64();
            return Ok(Some(Addon {
                id: &object.id,
                addon_type: addon_type.to_owned(),
                is_watched: manifest["spec"]["watch"] == true,
                is_reconciling: observed_generation < generation,
            }));
        }
    }
    Ok(None)
}

fn cluster_addons_need() -> Need {
    Need::management(CLUSTER_ADDON, MANAGEMENT_NAMESPACE)
}

fn stop_watching_step(cluster_addon: &Object) -> Step {
    let action = SetField {
        target: Target::of(cluster_addon),
        field: FieldPath::of("spec.watch"),
        before: Some(true.into()),
        after: Some(false.into()),
        default: Some(Box::new(false.into())),
    };
    let reason = "While Platform9 watches the add-on, it reverts any edit.";
    Step::new("stop-watching", reason, action)
}

fn await_addon_step(addon: &ObjectRef) -> Step {
    let watched = json!({"spec": {"watch": true}});
    let unwatched = json!({"spec": {"watch": false}});
    let condition = FieldsChanged {
        object: addon.clone(),
        edits: FieldEdits::between(&watched, &unwatched),
    };
    let reason = "watch: false takes minutes to reach the cluster. Platform9 then reinstalls the \
        add-on, which would revert an edit made before that.";
    Step::new(
        "await-addon",
        reason,
        Wait::new(condition, ADDON_TIMEOUT_MINUTES),
    )
}

fn still_watched_finding(addon: &ObjectRef, cluster_addon: &ObjectRef) -> Finding {
    let message = format!(
        "Platform9 watches this add-on, and reverts the edit within five minutes. The snapshot \
         lacks {cluster_addon}, so the plan cannot turn the watch off."
    );
    let remedy = "Add the management plane to the targets as `management` and capture again, or \
        run the command below. Then plan again. A cluster upgrade reverts the edit in either \
        case.";
    Finding::new(Code::OwnerReverts, message, remedy)
        .at([Place::object(addon)])
        .with_commands_for([&cluster_addons_need()])
}

fn reinstall_finding(workload: &ObjectRef) -> Finding {
    let message = "The workload already has the change, but turning the watch off reinstalls the \
        add-on, which reverts the change and replaces the pods.";
    let remedy = "After this plan, plan and apply once more. The second plan restores the change, \
        and Platform9 then leaves it alone.";
    Finding::new(Code::OwnerReverts, message, remedy).at([Place::object(workload)])
}

fn upgrade_finding(addon: &ObjectRef) -> Finding {
    let message = "A cluster upgrade reinstalls the add-on and reverts the edit. The add-on has \
        no setting that could keep it.";
    let remedy = "Plan and apply the change again after each upgrade.";
    Finding::new(Code::UpgradeReverts, message, remedy).at([Place::object(addon)])
}
