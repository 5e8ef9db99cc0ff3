//! The permissions that a run needs, as the rules of a Role or a ClusterRole.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::action::{ApiPath, Right, Settings};
use crate::plan::Plan;
use crate::snapshot::Plane;
use crate::snapshot::views::LEASE;

/// The name of the Lease that allows only one run at a time. It is in `kube-system`.
pub(crate) const LEASE_NAME: &str = "kuberefit";

/// One rule of a Role or a ClusterRole.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RbacRule {
    /// The one API group of the resources. That of the core API is the empty string.
    pub api_groups: Vec<String>,
    /// The one resource, such as `pods` or `pods/eviction`.
    pub resources: Vec<String>,
    /// What must be allowed, such as `get` and `patch`.
    pub verbs: Vec<String>,
}

/// Where the Lease is.
pub fn lease_path() -> ApiPath {
    ApiPath::of(&LEASE.named("kube-system", LEASE_NAME))
}

/// The permissions to take, renew and release the Lease.
pub fn lease_rights() -> Vec<Right> {
    let collection = ApiPath {
        name: String::new(),
        ..lease_path()
    };
    let mut rights = Right::to(&["create"], collection);
    rights.extend(Right::to(&["get", "patch", "delete"], lease_path()));
    rights
}

/// The rules for a plan's steps, its rollback and the Lease, and for listing `listed`. Each of those
/// is a resource as kubectl names it, such as `daemonsets.apps`.
pub(crate) fn rules(plan: &Plan, listed: &BTreeSet<String>) -> Vec<RbacRule> {
    let mut verbs_by_resource: BTreeMap<(String, String), BTreeSet<&str>> = BTreeMap::new();
    let rights = super::preflight::rights(plan, &Settings::default());
    for right in rights.into_iter().chain(lease_rights()) {
        if right.at.plane != Plane::Cluster {
            continue;
        }
        let group = right
            .at
            .api_version
            .split_once('/')
            .map_or("", |(group, _)| group);
        let mut resource = right.at.resource;
        let resource_may_be_watched = resource != "secrets" && right.subresource.is_empty();
        if !right.subresource.is_empty() {
            resource = format!("{resource}/{}", right.subresource);
        }
        let verbs = verbs_by_resource
            .entry((group.to_owned(), resource))
            .or_default();
        verbs.insert(right.verb);
        // A run that may not watch polls instead, so the checks do not ask for this verb.
        if ["get", "list"].contains(&right.verb) && resource_may_be_watched {
            verbs.insert("watch");
        }
    }
    // A run identifies its cluster by the namespace `kube-system`.
    let namespaces = (String::new(), "namespaces".to_owned());
    verbs_by_resource
        .entry(namespaces)
        .or_default()
        .insert("get");
    for name in listed {
        let (resource, group) = name.split_once('.').unwrap_or((name, ""));
        let verbs = verbs_by_resource
            .entry((group.into(), resource.into()))
            .or_default();
        verbs.insert("list");
    }
    let rules = verbs_by_resource
        .into_iter()
        .map(|((group, resource), verbs)| RbacRule {
            api_groups: vec![group],
            resources: vec![resource],
            verbs: verbs.into_iter().map(str::to_owned).collect(),
        });
    rules.collect()
}
