//! An EKS add-on, whose settings are in the AWS API.

use super::Case;
use super::source::{Form, Source};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::snapshot::Object;
use crate::snapshot::views::{Described, Managed};

pub(super) fn source(_: &mut Case<'_>, object: &Object) -> Result<Option<Source>> {
    let managers = object.read::<Managed>()?.metadata.managed_fields;
    // kubectl leaves the managers out unless it is asked for them.
    let is_marked = object
        .view::<Described>()?
        .metadata
        .labels
        .contains_key("eks.amazonaws.com/component");
    let is_addon =
        managers.iter().any(|each| each.manager == "eks") || (managers.is_empty() && is_marked);
    Ok(is_addon.then(|| Source {
        name: "its EKS add-on".into(),
        when: "when the add-on is updated without `--resolve-conflicts PRESERVE`".into(),
        place: "in the add-on's `--configuration-values`, as far as its version's schema has them"
            .into(),
        form: Form::Values(Some(FieldPath::default())),
    }))
}
