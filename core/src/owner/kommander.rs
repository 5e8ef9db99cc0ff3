//! Kommander, the application manager of the DKP and NKP platforms. It generates a Flux HelmRelease
//! from each AppDeployment, and reverts edits to that HelmRelease.
//!
//! An edit lasts only in the overrides ConfigMap, which holds Helm values and is named by the
//! AppDeployment. An AppDeployment can name only one, so the plan adds to an existing ConfigMap.
//! Naming a new ConfigMap would drop the values in the old one.

use crate::action::wait::{FieldsChanged, Wait};
use crate::action::{SetFields, Target};
use crate::field_edits::FieldEdits;
use crate::finding::{Code, Finding, Place};
use crate::plan::Step;
use serde_json::{Value, json};

use super::context::OwnerContext;
use super::external::{ExternalOwner, SnippetFormat};
use super::layer::{self, Access, DEFAULT_VALUES_KEY, Encoding, Layer};
use super::plan::OwnerPlan;
use super::release::{Outcome, Release, ValuesPlan};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::snapshot::views::CONFIG_MAP;
use crate::snapshot::{Kind, Need, Object, ObjectRef, Snapshot};

const APP_DEPLOYMENT: Kind = Kind::new("apps.kommander.d2iq.io/v1alpha3", "AppDeployment");
/// A workspace is a group of clusters. This one contains only the management cluster.
const MANAGEMENT_WORKSPACE: &str = "kommander";
const RELEASE_TIMEOUT_MINUTES: u64 = 10;

pub(super) fn manages(helm_release: &Value) -> bool {
    helm_release["metadata"]["labels"]["kommander.d2iq.io/managed-by-kind"] == APP_DEPLOYMENT.name
}

pub(super) fn plan(
    context: &mut OwnerContext<'_>,
    helm_release: &Object,
    mut release: Release,
) -> Result<OwnerPlan> {
    let snapshot = context.snapshot;
    let namespace = &helm_release.id.namespace;
    let Some(app) = context.find(APP_DEPLOYMENT, namespace, &helm_release.id.name) else {
        return plan_without_app_deployment(context, &helm_release.id);
    };
    let app_manifest: Value = app.read()?;
    let configured_name = app_manifest["spec"]["configOverrides"]["name"]
        .as_str()
        .filter(|name| !name.is_empty());
    let default_name = format!("{}-overrides", app.id.name);
    let overrides = CONFIG_MAP.named(namespace, configured_name.unwrap_or(&default_name));
    let overrides_exist = snapshot.get(&overrides).is_some();
    context.add_need_if_not_captured(CONFIG_MAP);
    if !snapshot.knows(CONFIG_MAP) || (configured_name.is_some() && !overrides_exist) {
        return Ok(blocked_without_overrides(&overrides));
    }

    allow_writes_only_to_overrides(&mut release, &overrides, &app_manifest);
    let release_lists_overrides =
        layer::readable(&release.layers).any(|layer| layer.object == overrides);
    if !release_lists_overrides {
        insert_overrides_layer(snapshot, &mut release, &overrides, &helm_release.id)?;
    }
    release.name = format!("Kommander's {}", app.id);

    let ValuesPlan { mut plan, outcome } = release.plan_values(context)?;
    let relies_on_overrides = match outcome {
        Outcome::WrittenTo(object) => object == overrides,
        Outcome::AlreadySet => overrides_exist,
        Outcome::NotWritable => false,
    };
    if !relies_on_overrides {
        return Ok(plan);
    }

    if configured_name.is_none() {
        plan.push_with_undo(set_config_overrides_step(app, &app_manifest, &overrides));
    }
    if !release_lists_overrides {
        let wait = await_release_step(helm_release, &overrides)?;
        plan.steps.push(wait);
    }
    plan.owner_applies_edit = !plan.steps.is_empty();
    if plan.owner_applies_edit && namespace != MANAGEMENT_WORKSPACE {
        plan.findings.push(shared_overrides_finding(&overrides));
    }
    Ok(plan)
}

fn plan_without_app_deployment(
    context: &OwnerContext<'_>,
    helm_release: &ObjectRef,
) -> Result<OwnerPlan> {
    let owner = ExternalOwner {
        name: format!("Kommander's AppDeployment {}", helm_release.full_name()),
        when_clause: "at a later upgrade. The AppDeployment is not in the snapshot, and may be \
            in the management cluster"
            .into(),
        add_to_clause: "to the overrides ConfigMap that the AppDeployment names".into(),
        snippet_format: SnippetFormat::chart_values(context),
    };
    owner.into_plan(context)
}

fn blocked_without_overrides(overrides: &ObjectRef) -> OwnerPlan {
    let message = format!(
        "The snapshot lacks {overrides}. The plan needs it in order to keep the values that it \
         holds."
    );
    let remedy = "Run the commands below in the snapshot folder, and plan again.";
    let blocker = Finding::new(Code::InputMissing, message, remedy)
        .with_commands_for([&Need::objects(CONFIG_MAP)]);
    OwnerPlan {
        findings: vec![blocker],
        ..OwnerPlan::default()
    }
}

/// Makes every layer read-only, except the overrides for the workspace and for single clusters.
/// Kommander reverts edits to any other layer.
fn allow_writes_only_to_overrides(release: &mut Release, overrides: &ObjectRef, app: &Value) {
    let is_cluster_override = |id: &ObjectRef| {
        let Some(entries) = app["spec"]["clusterConfigOverrides"].as_array() else {
            return false;
        };
        id.is(CONFIG_MAP)
            && entries
                .iter()
                .any(|entry| entry["configMapName"] == id.name)
    };
    for layer in &mut release.layers {
        let Layer::Readable(layer) = layer else {
            continue;
        };
        layer.access = if layer.object == *overrides || is_cluster_override(&layer.object) {
            Access::Writable
        } else {
            Access::ReadOnly
        };
    }
}

/// Inserts the overrides where Kommander will list them: with lower precedence than the overrides
/// for single clusters, and than the HelmRelease's `spec.values`.
fn insert_overrides_layer(
    snapshot: &Snapshot,
    release: &mut Release,
    overrides: &ObjectRef,
    helm_release: &ObjectRef,
) -> Result<()> {
    let is_higher = |layer: &Layer| {
        layer
            .as_readable()
            .is_some_and(|layer| layer.is_writable() || layer.object == *helm_release)
    };
    let index = release.layers.iter().position(is_higher).unwrap_or(0);
    let layer = Layer::read(
        snapshot,
        overrides,
        FieldPath::of("data").key(DEFAULT_VALUES_KEY),
        Encoding::YamlString,
        Access::Writable,
    )?;
    release.layers.insert(index, layer);
    Ok(())
}

fn set_config_overrides_step(app: &Object, before: &Value, overrides: &ObjectRef) -> Step {
    let mut after = before.clone();
    FieldPath::of("spec.configOverrides.name")
        .set_creating_parents(&mut after, overrides.name.as_str().into());
    let action = SetFields {
        target: Target::of(app),
        edits: FieldEdits::between(before, &after),
    };
    let reason = "Kommander passes the overrides ConfigMap to the release only if the \
        AppDeployment names it.";
    Step::new("name-overrides", reason, action)
}

/// Waits until Kommander has added the overrides to the HelmRelease's `valuesFrom`.
fn await_release_step(helm_release: &Object, overrides: &ObjectRef) -> Result<Step> {
    let before: Value = helm_release.read()?;
    let current_entries = before["spec"]["valuesFrom"].as_array();
    let mut entries = current_entries.cloned().unwrap_or_default();
    entries.push(json!({"kind": "ConfigMap", "name": overrides.name}));
    let mut after = before.clone();
    FieldPath::of("spec.valuesFrom").set_creating_parents(&mut after, entries.into());

    let condition = FieldsChanged {
        object: helm_release.id.clone(),
        edits: FieldEdits::between(&before, &after),
    };
    let advice = "Look at the log of Kommander's controller. The last resort is to delete the \
        HelmRelease, so that it is made anew. That uninstalls the application, and a load \
        balancer's DNS name is lost for good";
    let wait = Wait::new(condition, RELEASE_TIMEOUT_MINUTES).with_advice(advice);
    let reason =
        "The overrides have no effect until Kommander adds them to the HelmRelease's valuesFrom.";
    Ok(Step::new("await-release", reason, wait))
}

fn shared_overrides_finding(overrides: &ObjectRef) -> Finding {
    let message = "This overrides ConfigMap belongs to the workspace, so the change applies to \
        the application on every cluster in that workspace.";
    let remedy = "If the change is for one cluster, list a ConfigMap for it under \
        clusterConfigOverrides, and plan again.";
    Finding::new(Code::SharedOverrides, message, remedy).at([Place::object(overrides)])
}
