//! The charts that k3s and RKE2 install from HelmChart objects.
//!
//! A packaged HelmChart is written anew at each start. A HelmChartConfig of the same name lasts, and wins.

use serde_json::Value;

use super::case::without_version;
use super::values::{Layer, Release};
use super::{Case, Custody, helm};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::platform::{self, Platform};
use crate::snapshot::{Kind, Object, ObjectRef};

const CHART: Kind = Kind::new("helm.cattle.io/v1", "HelmChart");
const CONFIG: Kind = Kind::new("helm.cattle.io/v1", "HelmChartConfig");

fn chart<'c>(case: &mut Case<'c>) -> Result<Option<(&'c Object, Value)>> {
    let Some((namespace, name)) =
        helm::release(&case.metadata).map(|(a, b)| (a.to_owned(), b.to_owned()))
    else {
        return Ok(None);
    };
    let is_likely = matches!(
        platform::detect(case.snapshot)?,
        Platform::Other("k3s" | "RKE2")
    );
    if case.snapshot.serves(CHART.api_version).unwrap_or(is_likely) {
        case.ask(CHART);
    }
    for object in case
        .snapshot
        .all(CHART)
        .filter(|object| object.id.name == name)
    {
        let spec = object.read::<Value>()?["spec"].clone();
        if spec["targetNamespace"]
            .as_str()
            .filter(|own| !own.is_empty())
            .unwrap_or(&object.id.namespace)
            == namespace
        {
            return Ok(Some((object, spec)));
        }
    }
    Ok(None)
}

fn layers(case: &Case<'_>, id: &ObjectRef, spec: &Value, is_ours: bool) -> Result<Vec<Layer>> {
    let mut layers = vec![Layer::at(
        case,
        id.clone(),
        FieldPath::of("spec.valuesContent"),
        true,
        is_ours,
    )?];
    if spec["values"].is_object() {
        layers.push(Layer::at(
            case,
            id.clone(),
            FieldPath::of("spec.values"),
            false,
            is_ours,
        )?);
    }
    let secrets = spec["valuesSecrets"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|secret| secret["name"].as_str());
    layers.extend(
        secrets.map(|name| Layer::Hidden(ObjectRef::new("v1", "Secret", &id.namespace, name))),
    );
    Ok(layers)
}

pub(super) fn claim(case: &mut Case<'_>) -> Result<Option<Custody>> {
    let Some((object, spec)) = chart(case)? else {
        return Ok(None);
    };
    let id = CONFIG.named(&object.id.namespace, &object.id.name);
    let config = case
        .find(CONFIG, &id.namespace, &id.name)
        .map(Object::read::<Value>)
        .transpose()?
        .unwrap_or_default();
    let mut all = layers(case, &object.id, &spec, false)?;
    all.extend(layers(case, &id, &config["spec"], true)?);
    all.extend(
        spec["set"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(path, _)| Layer::forced(path, object.id.clone())),
    );
    // A packaged chart is a URL, or has no name but its content.
    let chart = spec["chart"]
        .as_str()
        .and_then(|chart| chart.rsplit('/').next())
        .filter(|chart| !chart.is_empty());
    let chart = chart.map(|chart| without_version(chart.trim_end_matches(".tgz")).to_owned());
    let release = Release {
        name: format!("the {}", object.id),
        chart,
        layers: all,
    };
    let mut custody = match release.write(case)? {
        Ok((custody, _)) => custody,
        Err(source) => return source.custody(case).map(Some),
    };
    let policy = [&config["spec"], &spec]
        .into_iter()
        .find_map(|spec| spec["failurePolicy"].as_str());
    if custody.renders && policy.is_none_or(|policy| policy == "reinstall") {
        custody.changes.push(
            "That upgrades the release. If the upgrade fails, the controller uninstalls it and installs it anew."
                .into(),
        );
    }
    Ok(Some(custody))
}
