//! Recognises an object of an EKS add-on. Its settings are in the AWS API, so the plan can only
//! tell the user what to add to them.

use super::context::OwnerContext;
use super::external::{ExternalOwner, SnippetFormat};
use super::ownership_metadata;
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::snapshot::Object;
use crate::snapshot::views::WithMetadata;

pub(super) fn find_owner(
    _: &mut OwnerContext<'_>,
    object: &Object,
) -> Result<Option<ExternalOwner>> {
    let managers = ownership_metadata::field_managers(object)?;
    let labels = object.view::<WithMetadata>()?.metadata.labels;
    // The field manager `eks` identifies an add-on. A snapshot made with kubectl usually has no
    // field managers, so fall back to the label.
    let is_addon = if managers.is_empty() {
        labels.contains_key("eks.amazonaws.com/component")
    } else {
        managers.iter().any(|manager| manager == "eks")
    };
    if !is_addon {
        return Ok(None);
    }
    Ok(Some(ExternalOwner {
        name: "its EKS add-on".into(),
        when_clause: "when the add-on is updated without `--resolve-conflicts PRESERVE`".into(),
        add_to_clause:
            "to the add-on's `--configuration-values`, if the schema of its version allows them"
                .into(),
        snippet_format: SnippetFormat::Values(Some(FieldPath::default())),
    }))
}
