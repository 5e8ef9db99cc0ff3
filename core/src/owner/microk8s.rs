//! Recognises the objects of MicroK8s's addons and of its Calico, and warns of what reverts an edit
//! to them.
//!
//! The addons have the addon manager's label, but MicroK8s runs no addon manager.

use super::context::OwnerContext;
use super::plan::OwnerPlan;
use crate::distro;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::snapshot::ObjectRef;

pub(super) fn plan(context: &mut OwnerContext<'_>) -> Result<Option<OwnerPlan>> {
    if distro::detect(context.snapshot)?.name() != Some("MicroK8s") {
        return Ok(None);
    }
    let id = &context.edit.object.id;
    if let Some(addon) = addon_of(id) {
        let owner = format!("MicroK8s's addon {addon}");
        let event = format!("Enabling the addon {addon} again");
        return Ok(Some(plan_with_warning(id, &owner, &event)));
    }
    if id.namespace == "kube-system" && id.name.starts_with("calico-") {
        let event = "A snap refresh or a node join that applies cni.yaml again";
        return Ok(Some(plan_with_warning(id, "MicroK8s", event)));
    }
    Ok(None)
}

/// Returns the addon that installs an object. Only addons that apply plain manifests are listed.
fn addon_of(id: &ObjectRef) -> Option<&'static str> {
    let has_prefix = |prefix: &str| id.name.starts_with(prefix);
    match id.namespace.as_str() {
        "kube-system" if has_prefix("coredns") => Some("dns"),
        "kube-system" if has_prefix("metrics-server") => Some("metrics-server"),
        "kube-system" if has_prefix("hostpath-provisioner") => Some("hostpath-storage"),
        "kube-system" if has_prefix("kubernetes-dashboard") => Some("dashboard"),
        "kube-system" if has_prefix("dashboard-metrics-scraper") => Some("dashboard"),
        "ingress" if has_prefix("nginx-ingress-microk8s-controller") => Some("ingress"),
        "metallb-system" => Some("metallb"),
        "container-registry" if has_prefix("registry") => Some("registry"),
        _ => None,
    }
}

/// Returns a plan that has no steps, and warns that `event` reverts the edit.
fn plan_with_warning(id: &ObjectRef, owner: &str, event: &str) -> OwnerPlan {
    let message = format!(
        "{event} reverts the edit. It may reset the tolerations and keep the selector, which \
         leaves pods Pending."
    );
    let finding = Finding::new(
        Code::UpgradeReverts,
        message,
        "Plan and apply the change again afterwards.",
    );
    OwnerPlan {
        survives: vec!["The change survives a restart of MicroK8s.".into()],
        undone_by: vec![format!("{event} reverts the change.")],
        revert_finding: Some(finding.at([Place::object(id)])),
        ..OwnerPlan::for_owner(owner)
    }
}
