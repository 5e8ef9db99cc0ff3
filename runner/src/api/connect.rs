//! From a kubeconfig, or a pod's service account, to a client.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use super::Api;
use crate::error::Error;
use crate::folder::unblocked;

pub(crate) async fn connect(path: Option<PathBuf>, context: Option<&str>) -> Result<Api, Error> {
    let invalid = |why: String| Error::access("kubeconfig-invalid", why);
    let name = path
        .as_ref()
        .map_or("the kubeconfig".to_owned(), |path| format!("{path:?}"));
    let unusable = |error: KubeconfigError| match error {
        // The parser quotes the lines around a fault, and one may hold a token.
        KubeconfigError::Parse(_) => invalid(format!(
            "{name} is not a valid kubeconfig; `kubectl config view` says where"
        )),
        other => invalid(format!("{name} cannot be used: {other}")),
    };
    let (paths, is_chosen) = (
        path.map_or_else(default_paths, |path| vec![path]),
        context.is_some(),
    );
    // Only where there is none: a kubeconfig that is broken must not lead to another cluster.
    let mut config = if paths.is_empty() && !is_chosen {
        Config::incluster().map_err(|_| {
            invalid("there is no kubeconfig, and this is not a pod; name one in the targets".into())
        })?
    } else {
        let merge = |all: Kubeconfig, path| {
            Kubeconfig::read_from(path)
                .and_then(|next| all.merge(next))
                .map_err(Box::new)
        };
        let file =
            unblocked(move || paths.into_iter().try_fold(Kubeconfig::default(), merge)).await;
        let options = KubeConfigOptions {
            context: context.map(str::to_owned),
            ..KubeConfigOptions::default()
        };
        Config::from_custom_kubeconfig(file.map_err(|error| unusable(*error))?, &options)
            .await
            .map_err(unusable)?
    };
    // kube's own retries would hide why an eviction is refused, and outlast a step's deadline.
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(10));
    // This may run a credential plugin.
    let client =
        unblocked(move || Client::try_from(config).map_err(|error| super::describe(&error))).await;
    client
        .map(Api::new)
        .map_err(|why| invalid(format!("{name} cannot be used: {why}")))
}

/// The files that kubectl would merge. Like it, this passes over those that do not exist.
fn default_paths() -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir()
            .map(|home| home.join(".kube/config"))
            .into_iter()
            .collect(),
    };
    paths.retain(|path| !matches!(path.try_exists(), Ok(false)));
    paths
}
