//! Changes a setting in the values of a Flux HelmRelease or of a HelmChart, for a job that also sees
//! to the live object itself.
//!
//! The setting need not have the same shape in both. For example, Flannel's range is the value
//! `podCidr` in its chart, but part of a JSON text in its ConfigMap.

use serde_json::Value;

use super::context::{DesiredEdit, OwnerContext};
use super::plan::OwnerPlan;
use super::{flux, helm_controller, ownership_metadata};
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::manifest::FieldPath;
use crate::plan::{Draft, RollbackStep};
use crate::snapshot::views::{Metadata, WithConditions, WithMetadata, is_ready};
use crate::snapshot::{Object, ObjectRef, Snapshot};

/// A change to some values of a pod network's Helm chart.
pub(crate) struct ChartValues {
    pub chart: &'static str,
    /// The rendered object that the values decide.
    pub object: ObjectRef,
    /// What the chart uses if a release does not set a value.
    pub defaults: Value,
    /// The values that would render the live object as it is now.
    pub before: Value,
    pub after: Value,
}

/// What [`ChartValues::write`] has done.
#[derive(Default)]
pub(crate) struct WrittenValues {
    pub undo: Vec<RollbackStep>,
    /// Whether the release's controller now edits the object, so that the plan need only wait.
    pub owner_applies_edit: bool,
}

impl ChartValues {
    /// Adds the steps that write the values, if the plan may edit them. `snapshot` must have the
    /// object as `before` describes it. `id_suffix` tells apart the steps of several changes.
    pub(crate) fn write(
        &self,
        snapshot: &Snapshot,
        id_suffix: &str,
        draft: &mut Draft,
    ) -> Result<WrittenValues> {
        let Some(mut plan) = self.plan(snapshot)? else {
            return Ok(WrittenValues::default());
        };
        let earlier_ids = Vec::from_iter(draft.steps().map(|step| step.id.clone()));
        for step in &mut plan.steps {
            step.adapt_to_run_after(&earlier_ids, id_suffix);
        }
        for undo in &mut plan.undo {
            undo.step.adapt_to_run_after(&earlier_ids, id_suffix);
            for trigger in &mut undo.triggers {
                *trigger += id_suffix;
            }
        }
        draft.note_owner_has_change(&self.object);
        draft.add_new_findings(plan.findings);
        draft.summary().add_new_changes(plan.changes);
        draft.add_steps(plan.steps)?;
        Ok(WrittenValues {
            undo: plan.undo,
            owner_applies_edit: plan.owner_applies_edit,
        })
    }

    /// Returns `None` if no controller renders the object from this chart, if the plan may not
    /// write the release's values, or if they do not decide the outcome.
    fn plan(&self, snapshot: &Snapshot) -> Result<Option<OwnerPlan>> {
        let Some(object) = snapshot.get(&self.object) else {
            return Ok(None);
        };
        let merge_new_values = |values: &mut Value| {
            json_patch::merge(values, &self.after);
            Some(())
        };
        let edit = DesiredEdit {
            object,
            part: FieldPath::default(),
            change: &merge_new_values,
            live: &FieldEdits::between(&self.before, &self.after),
            lists: Vec::new(),
            values_path: &|name, _| (name == self.chart).then(FieldPath::default),
            patch_directory: None,
        };
        let mut context = OwnerContext::new(snapshot, &edit)?;
        context.live_part = self.before.clone();
        let mut plan = flux::plan(&mut context)?;
        if plan.is_none() {
            plan = helm_controller::plan(&mut context)?;
        }
        let Some(plan) = plan else {
            return Ok(None);
        };
        let is_usable = plan.revert_finding.is_none()
            && !may_be_post_rendered(&context)?
            && self.starts_from(&context.chart_values);
        Ok(is_usable.then_some(plan))
    }

    /// Whether a release's values give the state before or after the change. If they do not,
    /// someone has edited the object by hand, and restoring the values would undo that edit too.
    fn starts_from(&self, release_values: &Value) -> bool {
        let no_values = Value::Object(Default::default());
        let changed_values = FieldEdits::between(&no_values, &self.after).fields;
        changed_values.iter().all(|value| {
            let path = &value.field;
            let current = path.get(release_values).or(path.get(&self.defaults));
            let is_current = |wanted: Option<&Value>| as_list(current) == as_list(wanted);
            is_current(path.get(&self.before)) || is_current(value.after.as_ref())
        })
    }

    /// The Flux HelmRelease that renders the object, if it is Ready.
    pub(crate) fn ready_flux_release(&self, snapshot: &Snapshot) -> Result<Option<ObjectRef>> {
        let Some(object) = snapshot.get(&self.object) else {
            return Ok(None);
        };
        let Some(release) = flux_release(snapshot, &object.view::<WithMetadata>()?.metadata) else {
            return Ok(None);
        };
        let conditions = release.read::<WithConditions>()?.status.conditions;
        Ok(is_ready(&conditions).then(|| release.id.clone()))
    }
}

/// Helm's `join` takes a single string for a list of one.
fn as_list(value: Option<&Value>) -> &[Value] {
    match value {
        Some(Value::Array(items)) => items,
        Some(single) => std::slice::from_ref(single),
        None => &[],
    }
}

fn flux_release<'s>(snapshot: &'s Snapshot, metadata: &Metadata) -> Option<&'s Object> {
    let name = ownership_metadata::flux_resource(metadata, "helm")?;
    snapshot.get(&flux::HELM_RELEASE.named(&name.namespace, &name.name))
}

/// Whether a post-renderer of the release may patch the object, and so override the values.
fn may_be_post_rendered(context: &OwnerContext<'_>) -> Result<bool> {
    let Some(release) = flux_release(context.snapshot, &context.metadata) else {
        return Ok(false);
    };
    let post_renderers = release.read::<Value>()?["spec"]["postRenderers"].to_string();
    let id = &context.edit.object.id;
    Ok(post_renderers.contains(&id.kind) || post_renderers.contains(&id.name))
}
