//! Recognises an object that a Flux Kustomization applies from a repository. The plan can only tell
//! the user what to add there.

use super::context::OwnerContext;
use super::external::{ExternalOwner, SnippetFormat};
use super::ownership_metadata;
use crate::error::Result;
use crate::snapshot::Object;
use crate::snapshot::views::{Metadata, WithMetadata};

pub(super) fn find_owner(
    _: &mut OwnerContext<'_>,
    object: &Object,
) -> Result<Option<ExternalOwner>> {
    let metadata = object.view::<WithMetadata>()?.metadata;
    let Some(kustomization) = ownership_metadata::flux_resource(&metadata, "kustomize") else {
        return Ok(None);
    };
    if opts_out_of_updates(&metadata) {
        return Ok(None);
    }
    Ok(Some(ExternalOwner {
        name: format!("the Flux Kustomization {kustomization}"),
        when_clause: "when it next reconciles".into(),
        add_to_clause: "to the repository that the Kustomization applies".into(),
        snippet_format: SnippetFormat::Manifest,
    }))
}

/// Whether an annotation or a label tells Flux to leave the existing object as it is.
fn opts_out_of_updates(metadata: &Metadata) -> bool {
    let has_setting = |name: &str, expected: &str| {
        let key = format!("kustomize.toolkit.fluxcd.io/{name}");
        let value = metadata.annotations.get(&key).or(metadata.labels.get(&key));
        value.is_some_and(|value| value.eq_ignore_ascii_case(expected))
    };
    has_setting("reconcile", "disabled")
        || has_setting("ssa", "IfNotPresent")
        || has_setting("ssa", "Ignore")
}
