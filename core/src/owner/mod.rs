//! Finds the owner that would revert an edit to an object, and plans how to make the edit last.
//!
//! Each kind of owner has its own file. To add one, list it in [`OWNERS`] or, if it deploys objects
//! from somewhere outside the cluster, in [`upstream`].

mod argo;
mod chart_values;
mod context;
mod deployer;
mod eks;
mod external;
mod flux;
mod helm;
mod helm_controller;
mod installers;
mod k3s;
mod kommander;
mod kubeadm;
mod kustomization;
mod layer;
mod microk8s;
mod operator;
mod ownership_metadata;
mod plan;
mod platform9;
mod release;
mod upstream;

pub(crate) use argo::APPLICATION;
pub(crate) use chart_values::ChartValues;
pub(crate) use context::DesiredEdit;
use context::OwnerContext;
pub(crate) use deployer::{Deployer, find_deployer};
use external::FindExternalOwner;
pub(crate) use flux::HELM_RELEASE;
pub(crate) use helm_controller::{HELM_CHART, HELM_CHART_CONFIG};
pub(crate) use k3s::addon_name;
pub(crate) use plan::OwnerPlan;

use crate::error::Result;
use crate::snapshot::Snapshot;

/// A way to recognise one kind of owner. Each function returns `None` for another owner's object.
enum Owner {
    /// An owner with its own planning function. Most of them change the owner's settings, such as a
    /// release's values, so that the edit lasts.
    Planned(fn(&mut OwnerContext<'_>) -> Result<Option<OwnerPlan>>),
    /// An owner whose settings a plan cannot change.
    External(FindExternalOwner),
}

/// The owners to try. The first that recognises an object owns it, so the order matters: an
/// operator copies the labels of its custom resource to what it creates, and a controller that runs
/// Helm also leaves Helm's annotations.
const OWNERS: [Owner; 9] = [
    Owner::External(operator::find_controller),
    Owner::Planned(platform9::plan),
    Owner::Planned(flux::plan),
    Owner::Planned(helm_controller::plan),
    Owner::Planned(k3s::plan),
    Owner::External(upstream::find_deployment_tool),
    Owner::Planned(microk8s::plan),
    Owner::Planned(kubeadm::plan),
    Owner::External(operator::find_addon_manager),
];

/// Finds the owner of the object to edit, and plans what it takes for the edit to last.
pub(crate) fn plan_with_owner(snapshot: &Snapshot, edit: &DesiredEdit<'_>) -> Result<OwnerPlan> {
    let mut context = OwnerContext::new(snapshot, edit)?;
    let mut plan = plan_for_first_owner(&mut context)?.unwrap_or_else(plan_without_owner);
    plan.needs = context.needs;
    plan.values = context.chart_values;
    Ok(plan)
}

fn plan_for_first_owner(context: &mut OwnerContext<'_>) -> Result<Option<OwnerPlan>> {
    let object = context.edit.object;
    for owner in &OWNERS {
        match owner {
            Owner::Planned(plan_for_owner) => {
                if let Some(plan) = plan_for_owner(context)? {
                    return Ok(Some(plan));
                }
            }
            Owner::External(find_owner) => {
                if let Some(external) = find_owner(context, object)? {
                    return external.into_plan(context).map(Some);
                }
            }
        }
    }
    Ok(None)
}

fn plan_without_owner() -> OwnerPlan {
    OwnerPlan {
        survives: vec![
            "The change survives cluster upgrades, because no owner was found that would revert \
             it."
            .into(),
        ],
        undone_by: vec![
            "Applying or replacing the object from a manifest that lacks the change reverts it."
                .into(),
        ],
        ..OwnerPlan::default()
    }
}
