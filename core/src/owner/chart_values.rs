//! Changes a setting in the values of a Flux HelmRelease, for a job that also edits the live object
//! itself.
//!
//! The setting need not have the same shape in both. For example, Flannel's range is the value
//! `podCidr` in its chart, but part of a JSON text in its ConfigMap.

use serde_json::Value;

use super::context::{DesiredEdit, OwnerContext};
use super::plan::OwnerPlan;
use super::{flux, ownership_metadata};
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::manifest::FieldPath;
use crate::snapshot::{Object, Snapshot};

/// A change to some top-level values of a chart. Each field is a mapping of those values.
pub(crate) struct ValuesChange<'v> {
    /// What the chart uses if a release does not set the value.
    pub defaults: &'v Value,
    /// The values that would render the live object as it is now.
    pub before: &'v Value,
    pub after: &'v Value,
}

/// Plans to change the values. Returns `None` if Flux does not render `object` from the chart named
/// `chart`, if the plan may not write the release's values, or if they do not decide the outcome.
pub(crate) fn plan_chart_values(
    snapshot: &Snapshot,
    object: &Object,
    chart: &str,
    change: &ValuesChange<'_>,
) -> Result<Option<OwnerPlan>> {
    let merge_new_values = |values: &mut Value| {
        json_patch::merge(values, change.after);
        Some(())
    };
    let edit = DesiredEdit {
        object,
        part: FieldPath::default(),
        change: &merge_new_values,
        live: &FieldEdits::between(change.before, change.after),
        lists: Vec::new(),
        values_path: &|name, _| (name == chart).then(FieldPath::default),
        patch_directory: None,
    };
    let mut context = OwnerContext::new(snapshot, &edit)?;
    context.live_part = change.before.clone();
    let Some(plan) = flux::plan(&mut context)? else {
        return Ok(None);
    };
    let is_usable = plan.revert_finding.is_none()
        && !may_be_post_rendered(&context)?
        && change.starts_from(&context.chart_values);
    Ok(is_usable.then_some(plan))
}

impl ValuesChange<'_> {
    /// Whether a release's values give the state before or after the change. If they do not,
    /// someone has edited the object by hand, and restoring the values would undo that edit too.
    fn starts_from(&self, release_values: &Value) -> bool {
        let mut changed_values = self.after.as_object().into_iter().flatten();
        changed_values.all(|(name, new_value)| {
            let current = release_values.get(name).unwrap_or(&self.defaults[name]);
            *current == self.before[name] || current == new_value
        })
    }
}

/// Whether a post-renderer of the release may patch the object, and so override the values.
fn may_be_post_rendered(context: &OwnerContext<'_>) -> Result<bool> {
    let release = ownership_metadata::flux_resource(&context.metadata, "helm").and_then(|name| {
        let id = flux::HELM_RELEASE.named(&name.namespace, &name.name);
        context.snapshot.get(&id)
    });
    let Some(release) = release else {
        return Ok(false);
    };
    let post_renderers = release.read::<Value>()?["spec"]["postRenderers"].to_string();
    let id = &context.edit.object.id;
    Ok(post_renderers.contains(&id.kind) || post_renderers.contains(&id.name))
}
