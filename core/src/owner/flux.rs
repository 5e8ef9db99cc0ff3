//! Recognises an object that a Flux HelmRelease renders, and plans to write the edit into the
//! release's values.

use crate::action::{Annotate, Target};
use crate::plan::Step;
use serde_json::Value;

use super::context::OwnerContext;
use super::external::{ExternalOwner, SnippetFormat};
use super::layer::{Access, DEFAULT_VALUES_KEY, Encoding, Layer};
use super::plan::OwnerPlan;
use super::release::{Release, describe_revert_on_upgrade};
use super::{kommander, ownership_metadata};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::snapshot::views::CONFIG_MAP;
use crate::snapshot::{Kind, Object, ObjectRef, Snapshot};
use crate::text;

pub(crate) const HELM_RELEASE: Kind = Kind::new("helm.toolkit.fluxcd.io/v2", "HelmRelease");

pub(super) fn plan(context: &mut OwnerContext<'_>) -> Result<Option<OwnerPlan>> {
    let Some(name) = ownership_metadata::flux_resource(&context.metadata, "helm") else {
        return Ok(None);
    };
    let Some(helm_release) = context.find(HELM_RELEASE, &name.namespace, &name.name) else {
        let owner = ExternalOwner {
            name: format!("the HelmRelease {name}"),
            when_clause: describe_revert_on_upgrade(
                "the HelmRelease is not in the snapshot and may be in another cluster",
            ),
            add_to_clause: "to the HelmRelease's `spec.values`".into(),
            snippet_format: SnippetFormat::chart_values(context),
        };
        return owner.into_plan(context).map(Some);
    };
    let manifest: Value = helm_release.read()?;
    if let Some(key) = key_set_by_post_renderer(context, &manifest) {
        let reason = format!("a post-renderer sets {key} and would override them");
        let owner = ExternalOwner {
            name: format!("the {}", helm_release.id),
            when_clause: describe_revert_on_upgrade(&reason),
            add_to_clause: "to the HelmRelease's `spec.postRenderers`".into(),
            snippet_format: SnippetFormat::Manifest,
        };
        return owner.into_plan(context).map(Some);
    }

    let release = Release {
        name: format!("the {}", helm_release.id),
        chart: chart_name(&manifest),
        layers: layers(context, &helm_release.id, &manifest)?,
    };
    let mut plan = if kommander::manages(&manifest) {
        kommander::plan(context, helm_release, release)?
    } else {
        release.plan_values(context)?.plan
    };
    if manifest["spec"]["suspend"] == true {
        plan.owner_applies_edit = false;
    }
    if plan.owner_applies_edit {
        request_reconcile(&mut plan, helm_release);
    }
    Ok(Some(plan))
}

/// Returns an edited key that the release's post-renderers mention, and so may overwrite.
fn key_set_by_post_renderer(context: &OwnerContext<'_>, manifest: &Value) -> Option<String> {
    let post_renderers = manifest["spec"]["postRenderers"].to_string();
    let patch = context.merge_patch();
    let mut keys = patch.as_object()?.keys();
    keys.find(|key| post_renderers.contains(*key)).cloned()
}

fn chart_name(manifest: &Value) -> Option<String> {
    let chart = manifest["spec"]["chart"]["spec"]["chart"]
        .as_str()
        .or(manifest["status"]["history"][0]["chartName"].as_str())?;
    let last_segment = chart.trim_end_matches('/').rsplit('/').next()?;
    Some(last_segment.to_owned())
}

fn values_from(manifest: &Value) -> &[Value] {
    match manifest["spec"]["valuesFrom"].as_array() {
        Some(entries) => entries,
        None => &[],
    }
}

fn non_empty(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Lists the layers of values in order of increasing precedence: the entries of `valuesFrom`, then
/// `spec.values`, then the entries of `valuesFrom` that have a `targetPath`.
fn layers(
    context: &mut OwnerContext<'_>,
    release: &ObjectRef,
    manifest: &Value,
) -> Result<Vec<Layer>> {
    let snapshot = context.snapshot;
    let mut layers = Vec::new();
    let mut overrides = Vec::new();
    for entry in values_from(manifest) {
        let kind = entry["kind"].as_str().unwrap_or_default();
        let name = entry["name"].as_str().unwrap_or_default();
        let id = ObjectRef::new("v1", kind, &release.namespace, name);
        if id.is(CONFIG_MAP) {
            context.add_need_if_not_captured(CONFIG_MAP);
        }
        let is_captured = id.is(CONFIG_MAP) && snapshot.knows(CONFIG_MAP);
        let exists = snapshot.get(&id).is_some();

        if let Some(path) = non_empty(&entry["targetPath"]) {
            overrides.push(Layer::from_set_path(path, id));
        } else if is_captured && (exists || entry["optional"] == true) {
            let access = if exists && !is_used_by_another_release(snapshot, release, &id)? {
                Access::Writable
            } else {
                Access::ReadOnly
            };
            let key = non_empty(&entry["valuesKey"]).unwrap_or(DEFAULT_VALUES_KEY);
            let field = FieldPath::of("data").key(key);
            let layer = Layer::read(snapshot, &id, field, Encoding::YamlString, access)?;
            layers.push(layer);
        } else {
            layers.push(Layer::Unreadable(id));
        }
    }
    layers.push(Layer::read(
        snapshot,
        release,
        FieldPath::of("spec.values"),
        Encoding::Mapping,
        Access::Writable,
    )?);
    layers.append(&mut overrides);
    Ok(layers)
}

fn is_used_by_another_release(
    snapshot: &Snapshot,
    release: &ObjectRef,
    config_map: &ObjectRef,
) -> Result<bool> {
    for other in snapshot.all(HELM_RELEASE) {
        if other.id.namespace != config_map.namespace || other.id == *release {
            continue;
        }
        let uses_it = values_from(&other.read()?)
            .iter()
            .any(|entry| entry["kind"] == config_map.kind && entry["name"] == config_map.name);
        if uses_it {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Adds a step that makes Flux reconcile the release now, to both the plan and its rollback.
///
/// Flux reads a ConfigMap only once per interval, unless the `requestedAt` annotation changes.
fn request_reconcile(plan: &mut OwnerPlan, helm_release: &Object) {
    // The value must differ from an earlier plan's, so it is derived from the HelmRelease as it is.
    let token = &text::sha256(helm_release.json())[..12];
    let request = |step_id: &str, value: String| {
        let action = Annotate {
            target: Target::of(helm_release),
            key: "reconcile.fluxcd.io/requestedAt".into(),
            value,
        };
        let reason = "This asks Flux to reconcile now, instead of at its next interval.";
        Step::new(step_id, reason, action)
    };
    let earlier_steps = plan.steps.iter().map(|step| &step.id);
    let after_rollback = request("reconcile-again", format!("kuberefit-{token}-back"));
    plan.undo.push(after_rollback.triggered_by(earlier_steps));
    let after_change = request("reconcile", format!("kuberefit-{token}"));
    plan.steps.push(after_change);
}
