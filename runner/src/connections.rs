//! The means of reaching a cluster: its API clients, and the targets that lead to its hosts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kuberefit::__runner::{ApiPath, Plane, api_server, management_server};
use kuberefit::Targets;

use crate::api::{self, Api};
use crate::error::Error;
use crate::files::resolve_path;
use crate::host::{Hosts, SshPool, Transport};

#[derive(Clone)]
pub(crate) struct Connections {
    /// The cluster's own API server.
    pub api: Api,
    /// The API server of a managing service such as Platform9, if the targets name one.
    management_api: Option<Api>,
    pub targets: Targets,
    /// The folder from which relative paths in the targets start.
    base_dir: PathBuf,
    /// The caller's own way to reach the hosts, if there is one.
    pub transport: Option<Arc<dyn Transport>>,
    /// The ssh connections of one run. Without them, each capture has its own.
    ssh_pool: Option<SshPool>,
}

impl Connections {
    /// Builds the clients that the targets describe. It contacts no server.
    pub(crate) async fn new(targets: Targets, base_dir: PathBuf) -> Result<Self, Error> {
        let (kubeconfig, context) = api_server(&targets);
        let api = connect(&base_dir, kubeconfig, context).await?;
        Self::with_api(api, targets, base_dir).await
    }

    /// Like [`new`](Self::new), but uses `api` for the cluster's own API server.
    pub(crate) async fn with_api(
        api: Api,
        targets: Targets,
        base_dir: PathBuf,
    ) -> Result<Self, Error> {
        let mut management_api = None;
        if let Some((kubeconfig, context)) = management_server(&targets) {
            let api = connect(&base_dir, kubeconfig, context).await?;
            management_api = Some(api.for_management_plane());
        }
        Ok(Self {
            api,
            management_api,
            targets,
            base_dir,
            transport: None,
            ssh_pool: None,
        })
    }

    /// Returns the client for the API server that holds `location`.
    pub(crate) fn api_for(&self, location: &ApiPath) -> Result<&Api, Error> {
        match location.plane {
            Plane::Cluster => Ok(&self.api),
            Plane::Management => self.management_api.as_ref().ok_or_else(|| {
                Error::new(
                    "no-target",
                    "the targets do not say how to reach the management plane; \
                     add `management` to them",
                )
            }),
        }
    }

    /// Makes the captures and the steps of one run use the same ssh connections.
    pub(crate) fn sharing_ssh_connections(self) -> Self {
        Self {
            ssh_pool: Some(SshPool::default()),
            ..self
        }
    }

    /// Returns access to the hosts, none of which has been verified yet.
    pub(crate) fn hosts(&self) -> Hosts {
        Hosts::new(
            self.targets.clone(),
            self.base_dir.clone(),
            self.transport.clone(),
            self.ssh_pool.clone().unwrap_or_default(),
        )
    }
}

async fn connect(
    base_dir: &Path,
    kubeconfig: Option<&str>,
    context: Option<&str>,
) -> Result<Api, Error> {
    let kubeconfig = kubeconfig.map(|path| resolve_path(base_dir, path));
    api::connect(kubeconfig, context).await
}
