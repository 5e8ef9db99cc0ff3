//! Recognises an object of a Helm release that a person or a pipeline upgrades. The plan can only
//! tell the user what to add to the values file.

use super::context::OwnerContext;
use super::external::{ExternalOwner, SnippetFormat};
use super::ownership_metadata;
use crate::error::Result;
use crate::snapshot::Object;
use crate::snapshot::views::WithMetadata;

pub(super) fn find_owner(
    context: &mut OwnerContext<'_>,
    object: &Object,
) -> Result<Option<ExternalOwner>> {
    let metadata = object.view::<WithMetadata>()?.metadata;
    let Some(release) = ownership_metadata::helm_release(&metadata) else {
        return Ok(None);
    };
    Ok(Some(ExternalOwner {
        name: format!("the Helm release {release}"),
        when_clause: "at a later `helm upgrade` or `helm rollback`, either completely or in the \
            fields that the chart sets"
            .into(),
        add_to_clause: "to the release's values file, and pass that file to every upgrade".into(),
        snippet_format: SnippetFormat::chart_values(context),
    }))
}
