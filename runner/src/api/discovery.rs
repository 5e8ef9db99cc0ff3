//! Finds out which resources a server serves, and under which API version.
//!
//! A group's resources are read only when one of them is needed. `kube::Discovery` reads every
//! group and fails if one does, so an unavailable metrics server would prevent a capture.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroup, APIGroupList, APIResource, APIResourceList,
};
use kuberefit::__runner::ApiPath;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::{Api, Readiness};
use super::request::{api_version_path, non_resource_request};
use crate::error::{AttemptError, Error};

/// The name of the API group that has Pods, Nodes and Services. `/apis` does not list it.
pub(super) const CORE_GROUP: &str = "";

/// The server's version and API groups, as read once at the start of a capture.
pub(crate) struct Discovery {
    pub server_version: Option<String>,
    groups: Vec<APIGroup>,
    /// Whether `/readyz` succeeded. If not, `groups` may lack the groups of CRDs not yet loaded.
    server_was_ready: bool,
}

impl Discovery {
    pub(crate) async fn run(api: &Api) -> Result<Self, AttemptError> {
        let readiness = api.check_access_and_readiness().await?;
        let version: Value = get_json(api, "/version").await?;
        let group_list: APIGroupList = get_json(api, "/apis").await?;
        Ok(Self {
            server_version: version["gitVersion"].as_str().map(str::to_owned),
            groups: group_list.groups,
            server_was_ready: readiness == Readiness::Ready,
        })
    }

    /// Returns every API version that the server serves, such as `apps/v1`.
    ///
    /// The set is empty if the server was not ready, because it may not have loaded its CRDs yet.
    /// A snapshot treats an empty set as "unknown", whereas a partial set would tell the planner
    /// that the missing versions are not served.
    pub(crate) fn api_versions(&self) -> BTreeSet<String> {
        if !self.server_was_ready {
            return BTreeSet::new();
        }
        let mut api_versions = BTreeSet::from(["v1".to_owned()]);
        for group in &self.groups {
            for version in &group.versions {
                api_versions.insert(version.group_version.clone());
            }
        }
        api_versions
    }

    /// Returns the path at which to list a resource such as `daemonsets.apps`, or `None` if the
    /// server does not serve it.
    ///
    /// If the server was not ready, a missing resource is an error, because it may be a CRD that
    /// has objects but is not loaded yet.
    pub(crate) async fn find_collection(
        &self,
        api: &Api,
        name: &str,
    ) -> Result<Option<ApiPath>, AttemptError> {
        let (plural, group) = name.split_once('.').unwrap_or((name, CORE_GROUP));
        for api_version in self.versions_of(group) {
            let resources = get_resources(api, api_version).await?;
            if resources.iter().any(|resource| resource.name == plural) {
                return Ok(Some(ApiPath {
                    api_version: api_version.into(),
                    resource: plural.into(),
                    ..ApiPath::default()
                }));
            }
        }
        if self.server_was_ready {
            return Ok(None);
        }
        let message = "the API server is not ready, and may not have loaded this resource yet";
        Err(Error::new("unreachable", message).into())
    }

    /// Returns a group's API versions, starting with the preferred one. The others are included
    /// because a resource may be served only under a version that is not the preferred one.
    fn versions_of(&self, group_name: &str) -> Vec<&str> {
        let mut api_versions = Vec::new();
        for group in self.groups.iter().filter(|group| group.name == group_name) {
            for version in group.preferred_version.iter().chain(&group.versions) {
                api_versions.push(version.group_version.as_str());
            }
        }
        if group_name == CORE_GROUP {
            api_versions.push("v1");
        }
        api_versions
    }
}

/// Returns the API version of an Eviction: `policy/v1`, or `policy/v1beta1` before Kubernetes 1.22.
pub(super) async fn eviction_api_version(api: &Api) -> Result<String, AttemptError> {
    let resources = get_resources(api, "v1").await?;
    let version = resources
        .iter()
        .find(|resource| resource.name == "pods/eviction")
        .and_then(|eviction| eviction.version.as_deref())
        .unwrap_or("v1");
    Ok(format!("policy/{version}"))
}

async fn get_resources(api: &Api, api_version: &str) -> Result<Vec<APIResource>, AttemptError> {
    let list: APIResourceList = get_json(api, &api_version_path(api_version)).await?;
    Ok(list.resources)
}

async fn get_json<T: DeserializeOwned>(api: &Api, path: &str) -> Result<T, AttemptError> {
    let reply = api
        .call(non_resource_request(path)?, &format!("read {path}"))
        .await?;
    reply.json()
}
