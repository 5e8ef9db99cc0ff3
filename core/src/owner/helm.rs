//! A Helm release that a person or a pipeline upgrades.

use super::Case;
use super::source::{Form, Source};
use crate::error::Result;
use crate::snapshot::Object;
use crate::snapshot::views::{Described, Metadata};

/// The release's namespace and name. The label `managed-by: Helm` proves nothing, since templates emit it.
pub(super) fn release(metadata: &Metadata) -> Option<(&str, &str)> {
    let annotation = |key| metadata.annotations.get(key).map(String::as_str);
    annotation("meta.helm.sh/release-namespace").zip(annotation("meta.helm.sh/release-name"))
}

pub(super) fn source(case: &mut Case<'_>, object: &Object) -> Result<Option<Source>> {
    Ok(release(&object.view::<Described>()?.metadata).map(|(namespace, name)| Source {
        name: format!("the Helm release {namespace}/{name}"),
        when: "at a later `helm upgrade` or rollback: all of it, or only the fields that the chart sets".into(),
        place: "in the release's values file, and pass that to each upgrade".into(),
        form: Form::of_chart(case),
    }))
}
