//! Recognises an object that an Argo CD Application deploys. The Application may be in another
//! cluster.

use serde_json::Value;

use super::context::OwnerContext;
use super::external::{ExternalOwner, SnippetFormat};
use super::ownership_metadata;
use crate::error::Result;
use crate::snapshot::views::{Metadata, WithMetadata};
use crate::snapshot::{Kind, Object, ObjectRef};

pub(crate) const APPLICATION: Kind = Kind::new("argoproj.io/v1alpha1", "Application");

/// The Application that tracks an object, as far as the snapshot shows it.
pub(super) struct Application {
    pub name: Option<String>,
    spec: Option<Value>,
}

impl Application {
    /// Whether Argo CD may undo a change by itself, without waiting for a commit or a person.
    pub(super) fn may_heal_itself(&self) -> bool {
        self.spec.as_ref().is_none_or(|spec| {
            let automated = &spec["syncPolicy"]["automated"];
            automated["selfHeal"] == true && automated["enabled"] != false
        })
    }

    pub(super) fn as_owner(&self, context: &OwnerContext<'_>) -> ExternalOwner {
        describe(context, self.name.as_deref(), self.spec.as_ref())
    }
}

pub(super) fn find_owner(
    context: &mut OwnerContext<'_>,
    object: &Object,
) -> Result<Option<ExternalOwner>> {
    let application = find_application(context, object)?;
    Ok(application.map(|application| application.as_owner(context)))
}

pub(super) fn find_application(
    context: &mut OwnerContext<'_>,
    object: &Object,
) -> Result<Option<Application>> {
    let metadata = object.view::<WithMetadata>()?.metadata;
    let tracking_name = name_from_tracking_id(&metadata, &object.id);
    // Only Argo CD leaves these two marks, whereas the instance label may come from a chart.
    let has_argo_mark = tracking_name.is_some() || has_argo_field_manager(object)?;
    let name = tracking_name.or_else(|| name_from_instance_label(&metadata));

    let mut application = None;
    if let Some(name) = name {
        if has_argo_mark || context.snapshot.serves(APPLICATION.api_version) == Some(true) {
            context.add_need_if_not_captured(APPLICATION);
        }
        for candidate in context.snapshot.all(APPLICATION) {
            // An Application outside Argo CD's namespace is tracked as `namespace_name`.
            if name.rsplit('_').next() != Some(&candidate.id.name) {
                continue;
            }
            let manifest: Value = candidate.read()?;
            // Before 3.0, Argo CD tracks objects by a label that charts also set. So the label
            // counts only if the Application lists the object.
            if has_argo_mark || lists_resource(&manifest, &object.id) {
                application = Some(manifest);
            }
        }
    }
    if application.is_none() && !has_argo_mark {
        return Ok(None);
    }
    Ok(Some(Application {
        name: name.map(str::to_owned),
        spec: application.map(|mut manifest| manifest["spec"].take()),
    }))
}

/// Returns the Application's name from the tracking annotation. A copy of an object keeps the
/// annotation, so the annotation counts only if it names the object `id` itself.
fn name_from_tracking_id<'m>(metadata: &'m Metadata, id: &ObjectRef) -> Option<&'m str> {
    let tracking_id = metadata.annotations.get("argocd.argoproj.io/tracking-id")?;
    // The format is `application:group/Kind:namespace/name`.
    let (kind, full_name) = tracking_id.rsplit_once(':')?;
    let (namespace, name) = full_name.split_once('/')?;
    // For a cluster-scoped object, the annotation has the Application's destination namespace.
    let is_same_namespace = id.namespace.is_empty() || namespace == id.namespace;
    if !kind.ends_with(&format!("/{}", id.kind)) || !is_same_namespace || name != id.name {
        return None;
    }
    tracking_id.split(':').next()
}

fn name_from_instance_label(metadata: &Metadata) -> Option<&str> {
    let labels = &metadata.labels;
    labels
        .get("argocd.argoproj.io/instance")
        .or(labels.get("app.kubernetes.io/instance"))
        .map(String::as_str)
}

fn has_argo_field_manager(object: &Object) -> Result<bool> {
    let managers = ownership_metadata::field_managers(object)?;
    Ok(managers.iter().any(|name| name == "argocd-controller"))
}

fn lists_resource(application: &Value, id: &ObjectRef) -> bool {
    let Some(resources) = application["status"]["resources"].as_array() else {
        return false;
    };
    resources.iter().any(|resource| {
        resource["kind"] == id.kind
            && resource["namespace"].as_str().unwrap_or_default() == id.namespace
            && resource["name"] == id.name
    })
}

/// Describes the Application as an owner. `spec` is `None` if the snapshot lacks the Application.
fn describe(context: &OwnerContext<'_>, name: Option<&str>, spec: Option<&Value>) -> ExternalOwner {
    let values_location = match spec {
        Some(spec) => helm_values_location(spec),
        None => context
            .chart_name()
            .map(|_| "to the Application's Helm values"),
    };
    let snippet_format = match values_location {
        Some(_) => SnippetFormat::chart_values(context),
        None => SnippetFormat::Manifest,
    };
    let name = match name {
        Some(name) => format!("the Argo CD Application {name}"),
        None => "Argo CD".to_owned(),
    };
    ExternalOwner {
        name,
        when_clause: describe_when_it_reverts(spec).into(),
        add_to_clause: values_location
            .unwrap_or("to the repository that the Application syncs from")
            .into(),
        snippet_format,
    }
}

fn describe_when_it_reverts(spec: Option<&Value>) -> &'static str {
    let Some(spec) = spec else {
        return "at its next sync, or within seconds if selfHeal is on";
    };
    let automated = &spec["syncPolicy"]["automated"];
    if automated.is_null() || automated["enabled"] == false {
        "at its next sync"
    } else if automated["selfHeal"] == true {
        "within seconds, since selfHeal is on"
    } else {
        "at the sync after the next commit"
    }
}

/// Says where the Application keeps its Helm values, or returns `None` if it deploys no chart.
fn helm_values_location(spec: &Value) -> Option<&'static str> {
    let sources = spec["sources"].as_array().into_iter().flatten();
    let helm_source = sources
        .chain([&spec["source"]])
        .find(|source| source["chart"].is_string() || source["helm"].is_object())?;
    let helm = &helm_source["helm"];
    // Argo CD ignores `values` as soon as there is a `valuesObject`.
    if helm["values"].is_string() && helm["valuesObject"].is_null() {
        Some("to the Application's `helm.values`")
    } else {
        Some("to the Application's `helm.valuesObject`")
    }
}
