//! Makes an edit last in a chart that k3s or RKE2 installs from a HelmChart object.
//!
//! A server, which is their word for a control plane node, rewrites each packaged HelmChart when it
//! starts. A HelmChartConfig of the same name is left alone and overrides the HelmChart, so the
//! plan writes its values there.

use crate::distro;
use serde_json::Value;

use super::context::OwnerContext;
use super::layer::{Access, Encoding, Layer};
use super::ownership_metadata;
use super::plan::OwnerPlan;
use super::release::Release;
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::snapshot::{Kind, Object, ObjectRef, Snapshot};

pub(crate) const HELM_CHART: Kind = Kind::new("helm.cattle.io/v1", "HelmChart");
pub(crate) const HELM_CHART_CONFIG: Kind = Kind::new("helm.cattle.io/v1", "HelmChartConfig");

/// A HelmChart or a HelmChartConfig. The two store their values in the same fields.
struct ChartResource {
    id: ObjectRef,
    /// Null if the object does not exist.
    spec: Value,
}

pub(super) fn plan(context: &mut OwnerContext<'_>) -> Result<Option<OwnerPlan>> {
    let Some(chart) = find_helm_chart(context)? else {
        return Ok(None);
    };
    let config = find_config(context, &chart.id)?;

    let mut layers = chart.layers(context.snapshot, Access::ReadOnly)?;
    layers.extend(config.layers(context.snapshot, Access::Writable)?);
    if let Some(overrides) = chart.spec["set"].as_object() {
        for path in overrides.keys() {
            layers.push(Layer::from_set_path(path, chart.id.clone()));
        }
    }
    let release = Release {
        name: format!("the {}", chart.id),
        chart: chart_name(&chart.spec),
        layers,
    };
    let mut plan = release.plan_values(context)?.plan;

    let failure_policy = config.spec["failurePolicy"]
        .as_str()
        .or(chart.spec["failurePolicy"].as_str())
        .unwrap_or("reinstall");
    if plan.owner_applies_edit && failure_policy == "reinstall" {
        let warning = "Changing the values upgrades the release. If the upgrade fails, the \
            controller uninstalls the release and installs it again.";
        plan.changes.push(warning.into());
    }
    Ok(Some(plan))
}

/// Finds the HelmChart that installs the Helm release of the edited object.
fn find_helm_chart(context: &mut OwnerContext<'_>) -> Result<Option<ChartResource>> {
    let Some(release) = ownership_metadata::helm_release(&context.metadata) else {
        return Ok(None);
    };
    let snapshot = context.snapshot;
    let is_k3s_or_rke2 = matches!(distro::detect(snapshot)?.name(), Some("k3s" | "RKE2"));
    let is_served = snapshot.serves(HELM_CHART.api_version);
    if is_served.unwrap_or(is_k3s_or_rke2) {
        context.add_need_if_not_captured(HELM_CHART);
    }
    for object in snapshot.all(HELM_CHART) {
        if object.id.name != release.name {
            continue;
        }
        let spec = read_spec(object)?;
        let target_namespace = match spec["targetNamespace"].as_str() {
            None | Some("") => &object.id.namespace,
            Some(namespace) => namespace,
        };
        if target_namespace == release.namespace {
            let id = object.id.clone();
            return Ok(Some(ChartResource { id, spec }));
        }
    }
    Ok(None)
}

fn find_config(context: &mut OwnerContext<'_>, chart: &ObjectRef) -> Result<ChartResource> {
    let spec = match context.find(HELM_CHART_CONFIG, &chart.namespace, &chart.name) {
        Some(object) => read_spec(object)?,
        None => Value::Null,
    };
    let id = HELM_CHART_CONFIG.named(&chart.namespace, &chart.name);
    Ok(ChartResource { id, spec })
}

fn read_spec(object: &Object) -> Result<Value> {
    Ok(object.read::<Value>()?["spec"].clone())
}

/// Returns the chart's name from the end of its URL. A chart given as inline content has no name.
fn chart_name(spec: &Value) -> Option<String> {
    let file_name = spec["chart"].as_str()?.rsplit('/').next()?;
    if file_name.is_empty() {
        return None;
    }
    Some(ownership_metadata::strip_chart_version(file_name.trim_end_matches(".tgz")).to_owned())
}

impl ChartResource {
    fn layers(&self, snapshot: &Snapshot, access: Access) -> Result<Vec<Layer>> {
        let read = |field: &str, encoding: Encoding| {
            Layer::read(snapshot, &self.id, FieldPath::of(field), encoding, access)
        };
        let mut layers = vec![read("spec.valuesContent", Encoding::YamlString)?];
        if self.spec["values"].is_object() {
            layers.push(read("spec.values", Encoding::Mapping)?);
        }
        for secret in self.spec["valuesSecrets"].as_array().into_iter().flatten() {
            if let Some(name) = secret["name"].as_str() {
                let id = ObjectRef::new("v1", "Secret", &self.id.namespace, name);
                layers.push(Layer::Unreadable(id));
            }
        }
        Ok(layers)
    }
}
