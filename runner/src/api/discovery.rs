//! What a server serves, and under which version.

use std::collections::BTreeSet;

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroup, APIGroupList, APIResource, APIResourceList,
};
use kuberefit::__runner::Location;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Api, version_path};
use crate::error::{Error, Fault};

pub(crate) struct Discovery {
    pub version: Option<String>,
    groups: Vec<APIGroup>,
    /// A server that is not ready may not have announced its custom resources yet.
    is_complete: bool,
}

async fn fetch<T: DeserializeOwned>(api: &Api, path: &str) -> Result<T, Fault> {
    api.call((Method::GET, path, None), &format!("read {path}"), |_| {
        false
    })
    .await?
    .json()
}

async fn resources(api: &Api, api_version: &str) -> Result<Vec<APIResource>, Fault> {
    Ok(fetch::<APIResourceList>(api, &version_path(api_version))
        .await?
        .resources)
}

/// `policy/v1`, or before Kubernetes 1.22 `policy/v1beta1`.
pub(super) async fn eviction_version(api: &Api) -> Result<String, Fault> {
    let eviction = resources(api, "v1")
        .await?
        .into_iter()
        .find(|resource| resource.name == "pods/eviction");
    Ok(format!(
        "policy/{}",
        eviction
            .and_then(|resource| resource.version)
            .unwrap_or_else(|| "v1".into())
    ))
}

impl Discovery {
    pub(crate) async fn run(api: &Api) -> Result<Self, Fault> {
        let is_complete = api.greet().await?;
        let version = fetch::<Value>(api, "/version").await?["gitVersion"]
            .as_str()
            .map(str::to_owned);
        Ok(Self {
            version,
            groups: fetch::<APIGroupList>(api, "/apis").await?.groups,
            is_complete,
        })
    }

    /// Every group and version, or none if some might be missing.
    pub(crate) fn apis(&self) -> BTreeSet<String> {
        let named = self
            .groups
            .iter()
            .flat_map(|group| &group.versions)
            .map(|version| version.group_version.clone());
        named
            .chain(["v1".to_owned()])
            .filter(|_| self.is_complete)
            .collect()
    }

    /// The collection for a name such as `daemonsets.apps`. `None` if the server has no such thing.
    pub(crate) async fn locate(&self, api: &Api, name: &str) -> Result<Option<Location>, Fault> {
        let (plural, group) = name.split_once('.').unwrap_or((name, ""));
        // The preferred version need not have every resource of its group.
        let served = self.groups.iter().filter(|served| served.name == group);
        let versions =
            served.flat_map(|group| group.preferred_version.iter().chain(&group.versions));
        let versions: Vec<&str> = versions
            .map(|version| &*version.group_version)
            .chain(group.is_empty().then_some("v1"))
            .collect();
        for api_version in versions {
            if resources(api, api_version)
                .await?
                .iter()
                .any(|resource| resource.name == plural)
            {
                return Ok(Some(Location {
                    api_version: api_version.into(),
                    resource: plural.into(),
                    ..Location::default()
                }));
            }
        }
        match self.is_complete {
            true => Ok(None),
            false => Err(Error::access(
                "unreachable",
                "the API server is not ready, and may yet come to serve them",
            )
            .into()),
        }
    }
}
