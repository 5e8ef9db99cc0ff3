//! Reports the tools that would revert a plan's edits, or recreate the objects that it deletes.

use std::collections::BTreeMap;

use crate::action::{Action, Subject};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::owner::{
    APPLICATION, Deployer, HELM_CHART, HELM_CHART_CONFIG, HELM_RELEASE, find_deployer,
};
use crate::plan::{Draft, Step};
use crate::snapshot::views::{NODE, POD, SERVICE};
use crate::snapshot::{Object, Snapshot};
use crate::text::listed;

pub(crate) fn request_inputs(inputs: &mut Inputs<'_>) {
    // Before Argo CD 3.0, only its Applications show which objects it deploys.
    for kind in [APPLICATION, HELM_RELEASE, HELM_CHART, HELM_CHART_CONFIG] {
        if inputs.snapshot.serves(kind.api_version) == Some(true) {
            inputs.request_objects(Importance::Optional, &[kind]);
        }
    }
}

/// Returns one finding for each tool and each way in which it interferes.
pub(crate) fn check(snapshot: &Snapshot, draft: &Draft) -> Result<Vec<Finding>> {
    let mut by_owner: BTreeMap<(Code, String), Finding> = BTreeMap::new();
    for step in draft.steps() {
        let Some(object) = object_at_risk_of_revert(snapshot, step) else {
            continue;
        };
        if draft.owner_has_change(&object.id) {
            continue;
        }
        let Some(deployer) = find_deployer(snapshot, object)? else {
            continue;
        };
        // A tool does not revert a Service's new cluster IP, because a manifest seldom names one.
        // If it does, the risk `address-pinned` says so. But a tool that syncs by itself may
        // recreate the deleted Service before the plan does.
        let code = if !object.id.is(SERVICE) {
            Code::OwnerReverts
        } else if deployer.acts_by_itself {
            Code::OwnerRecreates
        } else {
            continue;
        };
        let finding = by_owner
            .entry((code, deployer.name.clone()))
            .or_insert_with(|| describe(code, deployer));
        finding
            .places
            .push(Place::object(&object.id).with_detail(change_of(step)));
    }
    Ok(by_owner.into_values().collect())
}

/// The existing object that a step edits or deletes, if a tool that deploys the object could undo
/// the step.
fn object_at_risk_of_revert<'s>(snapshot: &'s Snapshot, step: &Step) -> Option<&'s Object> {
    let Subject::Object(id) = step.action.subject() else {
        return None;
    };
    let is_safe_from_owners = match &step.action {
        Action::Wait(_) | Action::Create(_) => true,
        Action::RestartDeployment(_) | Action::RestartDaemonSet(_) => true,
        // No tool removes an annotation that it has not written, or lifts a cordon.
        Action::Annotate(_) => true,
        Action::SetFields(set) => id.is(NODE) || set.changes_only_annotations(),
        // If a tool recreates a pod that the plan deletes, that does no harm.
        _ => id.is(POD),
    };
    if is_safe_from_owners {
        return None;
    }
    snapshot.get(&id)
}

/// What a step does to its object, in a few words.
fn change_of(step: &Step) -> String {
    if matches!(step.action, Action::Delete(_) | Action::DeleteVolume(_)) {
        return format!("the step {} deletes it", step.id);
    }
    let diff = step.action.describe().diff;
    let lines_with = |sign: char| {
        let lines = diff.iter().filter(|line| line.sign == sign);
        listed(lines.map(|line| &line.text))
    };
    let removed = lines_with('-');
    let added = lines_with('+');
    match (removed.is_empty(), added.is_empty()) {
        (true, true) => format!("the step {} changes it", step.id),
        (true, false) => format!("the step {} adds {added}", step.id),
        (false, true) => format!("the step {} removes {removed}", step.id),
        (false, false) => format!("the step {} changes {removed} to {added}", step.id),
    }
}

fn describe(code: Code, deployer: Deployer) -> Finding {
    let Deployer {
        name, when_clause, ..
    } = &deployer;
    let mut finding = if code == Code::OwnerRecreates {
        let message = format!(
            "The plan deletes and recreates these Services, and {name} may recreate one first. It \
             may then take the cluster IP that the plan has for another Service, or get a load \
             balancer that is deleted again."
        );
        Finding::new(code, message, "Suspend it for the move.")
    } else {
        let message = format!(
            "The plan changes these objects in the cluster, but {name} reverts that {when_clause}."
        );
        let remedy = if deployer.acts_by_itself {
            "Suspend it before you apply the plan. Make the same change in its source before you \
             resume it."
        } else {
            "Make the same change in its source before it deploys again."
        };
        Finding::new(code, message, remedy)
    };
    if deployer.acts_by_itself {
        finding.commands.extend(deployer.suspend_command);
    }
    finding
}
