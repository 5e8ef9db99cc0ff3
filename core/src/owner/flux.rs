//! Flux: a HelmRelease, whose values a plan can write, and a Kustomization, which applies what Git has.

use serde_json::Value;

use super::source::{Form, Source};
use super::values::{Layer, Release};
use super::{Case, Custody, kommander};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::plan::{Action, Step, Target};
use crate::snapshot::views::{CONFIG_MAP, Described, Metadata};
use crate::snapshot::{Kind, Object, ObjectRef};
use crate::text;

const RELEASE: Kind = Kind::new("helm.toolkit.fluxcd.io/v2", "HelmRelease");
pub(super) const VALUES_KEY: &str = "values.yaml";

/// The namespace and name of what one of Flux's controllers made an object for.
fn made_for(metadata: &Metadata, controller: &str) -> Option<(String, String)> {
    let label = |key: &str| {
        metadata
            .labels
            .get(&format!("{controller}.toolkit.fluxcd.io/{key}"))
            .cloned()
    };
    label("namespace").zip(label("name"))
}

pub(super) fn kustomization(_: &mut Case<'_>, object: &Object) -> Result<Option<Source>> {
    let metadata = object.view::<Described>()?.metadata;
    let says = |key: &str, word: &str| {
        let key = format!("kustomize.toolkit.fluxcd.io/{key}");
        metadata
            .annotations
            .get(&key)
            .or(metadata.labels.get(&key))
            .is_some_and(|own| own.eq_ignore_ascii_case(word))
    };
    let is_left_alone =
        says("reconcile", "disabled") || says("ssa", "IfNotPresent") || says("ssa", "Ignore");
    Ok(made_for(&metadata, "kustomize")
        .filter(|_| !is_left_alone)
        .map(|(namespace, name)| Source {
            name: format!("the Flux Kustomization {namespace}/{name}"),
            when: "when it next reconciles".into(),
            place: "in the repository that the Kustomization applies".into(),
            form: Form::Manifest,
        }))
}

pub(super) fn claim(case: &mut Case<'_>) -> Result<Option<Custody>> {
    let Some((namespace, name)) = made_for(&case.metadata, "helm") else {
        return Ok(None);
    };
    let Some(object) = case.find(RELEASE, &namespace, &name) else {
        let source = Source {
            name: format!("the HelmRelease {namespace}/{name}"),
            when:
                "at a later upgrade, or sooner if it corrects drift: the snapshot lacks it, or another cluster has it"
                    .into(),
            place: "in its `spec.values`".into(),
            form: Form::of_chart(case),
        };
        return source.custody(case).map(Some);
    };
    let value: Value = object.read()?;
    let (renderers, patch) = (value["spec"]["postRenderers"].to_string(), case.as_patch());
    if let Some(key) = patch
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys())
        .find(|key| renderers.contains(*key))
    {
        let when = format!(
            "at a later upgrade, or sooner if it corrects drift: a post-renderer sets {key} over the values"
        );
        let source = Source {
            name: format!("the {}", object.id),
            when,
            place: "in its `spec.postRenderers`".into(),
            form: Form::Manifest,
        };
        return source.custody(case).map(Some);
    }
    let chart = value["spec"]["chart"]["spec"]["chart"]
        .as_str()
        .or(value["status"]["history"][0]["chartName"].as_str());
    let chart = chart
        .and_then(|chart| chart.trim_end_matches('/').rsplit('/').next())
        .map(str::to_owned);
    let release = Release {
        name: format!("the {}", object.id),
        chart,
        layers: layers(case, object, &value)?,
    };
    let written = match kommander::manages(&value) {
        true => kommander::write(case, object, release)?,
        false => release.write(case)?.map(|(custody, _)| custody),
    };
    let mut custody = match written {
        Ok(custody) => custody,
        Err(source) => return source.custody(case).map(Some),
    };
    custody.renders &= value["spec"]["suspend"] != true;
    if custody.renders {
        request_reconcile(&mut custody, object);
    }
    Ok(Some(custody))
}

fn layers(case: &mut Case<'_>, release: &Object, value: &Value) -> Result<Vec<Layer>> {
    let (mut layers, mut forced) = (Vec::new(), Vec::new());
    for entry in value["spec"]["valuesFrom"].as_array().into_iter().flatten() {
        let text = |key: &str| entry[key].as_str().filter(|text| !text.is_empty());
        let id = ObjectRef::new(
            "v1",
            text("kind").unwrap_or_default(),
            &release.id.namespace,
            text("name").unwrap_or_default(),
        );
        let is_shown = id.is(CONFIG_MAP)
            && case.ask(CONFIG_MAP)
            && (case.snapshot.get(&id).is_some() || entry["optional"] == true);
        match text("targetPath") {
            Some(path) => forced.push(Layer::forced(path, id)),
            None if is_shown => {
                let is_ours = case.snapshot.get(&id).is_some() && !is_shared(case, release, &id)?;
                let field = FieldPath::of("data").key(text("valuesKey").unwrap_or(VALUES_KEY));
                layers.push(Layer::at(case, id, field, true, is_ours)?);
            }
            None => layers.push(Layer::Hidden(id)),
        }
    }
    layers.push(Layer::at(
        case,
        release.id.clone(),
        FieldPath::of("spec.values"),
        false,
        true,
    )?);
    layers.append(&mut forced);
    Ok(layers)
}

/// Whether another release takes values from this ConfigMap too.
fn is_shared(case: &Case<'_>, release: &Object, map: &ObjectRef) -> Result<bool> {
    for other in case
        .snapshot
        .all(RELEASE)
        .filter(|other| other.id.namespace == map.namespace && other.id != release.id)
    {
        let entries = other.read::<Value>()?["spec"]["valuesFrom"].clone();
        if entries
            .as_array()
            .into_iter()
            .flatten()
            .any(|entry| entry["kind"] == map.kind && entry["name"] == map.name)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Flux looks at a ConfigMap only once in each interval. Any new token asks it to look now.
fn request_reconcile(custody: &mut Custody, release: &Object) {
    let token = &text::sha256(release.json())[..12];
    let request = |id: &str, value: String| {
        let action = Action::Annotate {
            target: Target::of(release),
            key: "reconcile.fluxcd.io/requestedAt".into(),
            value,
        };
        Step::new(id, "Flux would otherwise wait for its interval.", action)
    };
    let back = request("reconcile-again", format!("kuberefit-{token}-back"));
    custody
        .undo
        .push(back.triggered_by(custody.steps.iter().map(|step| &step.id)));
    custody
        .steps
        .push(request("reconcile", format!("kuberefit-{token}")));
}
