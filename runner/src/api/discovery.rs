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
use super::request::{api_version_path, get_path};
use crate::error::{AttemptError, Error};

pub(crate) struct Discovery {
    pub server_version: Option<String>,
    groups: Vec<APIGroup>,
    /// Whether the server was ready. If it was not, `groups` may lack its custom resources.
    is_complete: bool,
}

impl Discovery {
    pub(crate) async fn run(api: &Api) -> Result<Self, AttemptError> {
        let readiness = api.check_access_and_readiness().await?;
        let version: Value = get_json(api, "/version").await?;
        let group_list: APIGroupList = get_json(api, "/apis").await?;
        Ok(Self {
            server_version: version["gitVersion"].as_str().map(str::to_owned),
            groups: group_list.groups,
            is_complete: readiness == Readiness::Ready,
        })
    }

    /// Returns every API version that the server serves, or none if some might be missing.
    pub(crate) fn api_versions(&self) -> BTreeSet<String> {
        if !self.is_complete {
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

    /// Finds the collection for a name such as `daemonsets.apps`, if the server serves it.
    pub(crate) async fn find_collection(
        &self,
        api: &Api,
        name: &str,
    ) -> Result<Option<ApiPath>, AttemptError> {
        let (plural, group) = name.split_once('.').unwrap_or((name, ""));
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
        if self.is_complete {
            return Ok(None);
        }
        let message = "the API server is not ready, and may not have loaded this resource yet";
        Err(Error::new("unreachable", message).into())
    }

    /// Returns a group's API versions, starting with the preferred one. That one need not have
    /// every resource of the group.
    fn versions_of(&self, group_name: &str) -> Vec<&str> {
        let mut api_versions = Vec::new();
        for group in self.groups.iter().filter(|group| group.name == group_name) {
            for version in group.preferred_version.iter().chain(&group.versions) {
                api_versions.push(version.group_version.as_str());
            }
        }
        if group_name.is_empty() {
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
    let reply = api.call(get_path(path)?, &format!("read {path}")).await?;
    reply.json()
}
