//! Recognises an object that an operator or Kubernetes's old addon manager reconciles. The plan can
//! only warn that they revert an edit.

use super::context::OwnerContext;
use super::external::{ExternalOwner, SnippetFormat};
use crate::error::Result;
use crate::snapshot::Object;
use crate::snapshot::views::WithMetadata;

/// Recognises an operator by the object's controlling owner reference.
pub(super) fn find_controller(
    _: &mut OwnerContext<'_>,
    object: &Object,
) -> Result<Option<ExternalOwner>> {
    let metadata = object.view::<WithMetadata>()?.metadata;
    let Some(owner) = metadata.controller(&object.id.namespace) else {
        return Ok(None);
    };
    let resource = format!("{} {}", owner.kind, owner.name);
    Ok(Some(ExternalOwner {
        name: format!("the controller of {resource}"),
        when_clause: "when it next reconciles, which may be immediately".into(),
        add_to_clause: format!("to {resource}, in the form that its kind expects"),
        snippet_format: SnippetFormat::Manifest,
    }))
}

pub(super) fn find_addon_manager(
    _: &mut OwnerContext<'_>,
    object: &Object,
) -> Result<Option<ExternalOwner>> {
    let labels = object.view::<WithMetadata>()?.metadata.labels;
    // In its other mode, `EnsureExists`, the addon manager only creates what is missing.
    let mode = labels.get("addonmanager.kubernetes.io/mode");
    if mode.is_none_or(|mode| mode != "Reconcile") {
        return Ok(None);
    }
    Ok(Some(ExternalOwner {
        name: "the addon manager".into(),
        when_clause: "within minutes, if the cluster runs one".into(),
        add_to_clause: "to the object's manifest under /etc/kubernetes/addons (a hosted \
            cluster does not allow this)"
            .into(),
        snippet_format: SnippetFormat::Manifest,
    }))
}
