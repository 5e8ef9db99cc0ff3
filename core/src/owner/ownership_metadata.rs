//! Reads the labels, annotations and field managers that owners leave on their objects.

use std::fmt;

use crate::error::Result;
use crate::snapshot::Object;
use crate::snapshot::views::{Metadata, WithFieldManagers};

pub(super) struct NamespacedName {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for NamespacedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Returns the Helm release that installed an object. The label `managed-by: Helm` is no evidence
/// of one, because `helm template` emits it too.
pub(super) fn helm_release(metadata: &Metadata) -> Option<NamespacedName> {
    let annotations = &metadata.annotations;
    Some(NamespacedName {
        namespace: annotations.get("meta.helm.sh/release-namespace")?.clone(),
        name: annotations.get("meta.helm.sh/release-name")?.clone(),
    })
}

/// Returns the resource for which Flux's `helm` or `kustomize` controller created an object.
pub(super) fn flux_resource(metadata: &Metadata, controller: &str) -> Option<NamespacedName> {
    let label = |suffix: &str| {
        let key = format!("{controller}.toolkit.fluxcd.io/{suffix}");
        metadata.labels.get(&key).cloned()
    };
    Some(NamespacedName {
        namespace: label("namespace")?,
        name: label("name")?,
    })
}

/// Returns the names of an object's field managers. kubectl omits them unless it is asked for them.
pub(super) fn field_managers(object: &Object) -> Result<Vec<String>> {
    let entries = object.read::<WithFieldManagers>()?.metadata.managed_fields;
    Ok(entries.into_iter().map(|entry| entry.manager).collect())
}

/// Turns `traefik-25.0.3_up25.0.0` into `traefik`.
pub(super) fn strip_chart_version(chart: &str) -> &str {
    for (dash, _) in chart.match_indices('-') {
        let rest = chart[dash + 1..].trim_start_matches('v');
        if let Some((major, _)) = rest.split_once('.')
            && major.parse::<u32>().is_ok()
        {
            return &chart[..dash];
        }
    }
    chart
}
