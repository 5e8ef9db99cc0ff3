//! An Argo CD Application, which may live in another cluster.

use serde_json::Value;

use super::Case;
use super::source::{Form, Source};
use crate::error::Result;
use crate::snapshot::views::{Described, Managed};
use crate::snapshot::{Kind, Object};

const APPLICATION: Kind = Kind::new("argoproj.io/v1alpha1", "Application");

pub(super) fn source(case: &mut Case<'_>, object: &Object) -> Result<Option<Source>> {
    let (id, metadata) = (&object.id, object.view::<Described>()?.metadata);
    // The annotation travels with a copy of an object, so it counts only if it names this one.
    let own = format!("/{}:{}/{}", id.kind, id.namespace, id.name);
    let tracked = metadata
        .annotations
        .get("argocd.argoproj.io/tracking-id")
        .filter(|text| text.ends_with(&own));
    let tracked = tracked.and_then(|text| text.split(':').next());
    let is_marked = tracked.is_some()
        || object
            .read::<Managed>()?
            .metadata
            .managed_fields
            .iter()
            .any(|each| each.manager == "argocd-controller");
    // Before 3.0 the mark is a label that charts set too. Then an Application must list the object.
    let label = ["argocd.argoproj.io/instance", "app.kubernetes.io/instance"]
        .map(|key| metadata.labels.get(key));
    let name = tracked.or(label.into_iter().flatten().next().map(String::as_str));
    if name.is_some() && (is_marked || case.snapshot.serves(APPLICATION.api_version) == Some(true))
    {
        case.ask(APPLICATION);
    }
    let mut application = None;
    // One outside Argo's own namespace is called `namespace_name`.
    for each in case
        .snapshot
        .all(APPLICATION)
        .filter(|each| name.and_then(|name| name.rsplit('_').next()) == Some(&each.id.name))
    {
        let value: Value = each.read()?;
        let is_ours = |listed: &Value| {
            listed["kind"] == id.kind
                && listed["namespace"] == id.namespace
                && listed["name"] == id.name
        };
        if is_marked
            || value["status"]["resources"]
                .as_array()
                .is_some_and(|listed| listed.iter().any(is_ours))
        {
            application = Some(value);
        }
    }
    if application.is_none() && !is_marked {
        return Ok(None);
    }
    let spec = application.as_ref().map(|application| &application["spec"]);
    let when = match spec.map(|spec| &spec["syncPolicy"]["automated"]) {
        Some(automated) if automated["enabled"] == false || automated.is_null() => {
            "at its next sync"
        }
        Some(automated) if automated["selfHeal"] == true => "within seconds, since selfHeal is on",
        Some(_) => "at the sync after the next commit",
        None => "at its next sync, or within seconds if selfHeal is on",
    };
    let sources = spec.into_iter().flat_map(|spec| {
        spec["sources"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([&spec["source"]])
    });
    let helm = sources
        .into_iter()
        .find(|source| source["chart"].is_string() || source["helm"].is_object());
    let (place, form) = match helm.map(|source| &source["helm"]) {
        // With `valuesObject`, Argo ignores `values` altogether.
        Some(helm) if helm["values"].is_string() && helm["valuesObject"].is_null() => {
            ("in its `helm.values`", Form::of_chart(case))
        }
        Some(_) => ("in its `helm.valuesObject`", Form::of_chart(case)),
        None if spec.is_none() && case.chart().is_some() => {
            ("in its Helm values", Form::of_chart(case))
        }
        None => ("in the repository that it syncs from", Form::Manifest),
    };
    let name = name.map_or("Argo CD".to_owned(), |name| {
        format!("the Argo CD Application {name}")
    });
    Ok(Some(Source {
        name,
        when: when.into(),
        place: place.into(),
        form,
    }))
}
