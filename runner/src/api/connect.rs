//! Builds a client from a kubeconfig, or from a pod's service account.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::client::Api;
use super::kube_error;
use super::renewal::RenewableClient;
use crate::error::Error;
use crate::files::run_blocking;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Builds a client without contacting the server. The defaults are those of kubectl.
pub(crate) async fn connect(
    kubeconfig: Option<PathBuf>,
    context: Option<&str>,
) -> Result<Api, Error> {
    let display_name = match &kubeconfig {
        Some(path) => format!("{path:?}"),
        None => "the kubeconfig".to_owned(),
    };
    let paths = match kubeconfig {
        Some(path) => vec![path],
        None => default_paths(),
    };
    // The service account is used only if there is no kubeconfig at all. Falling back to it from a
    // broken kubeconfig could connect to another cluster than the one that the user meant.
    let (mut config, context_name) = if paths.is_empty() && context.is_none() {
        let config = Config::incluster().map_err(|_| {
            invalid(
                "no kubeconfig was found, and this program is not running in a pod; \
                 set KUBECONFIG, or `kubeconfig` in the targets",
            )
        })?;
        (config, "this pod's cluster".to_owned())
    } else {
        read_config(paths, context)
            .await
            .map_err(|error| kubeconfig_error(&display_name, &error))?
    };
    // kube's own retries would hide why an eviction is refused, and outlast a step's timeout.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_TIMEOUT);

    // The address may also have a user and a password, which are left out.
    let host = config.cluster_url.host().unwrap_or_default().to_owned();
    let client = RenewableClient::new(config).await.map_err(|error| {
        let cause = kube_error::describe(&error);
        invalid(format!("{display_name} cannot be used: {cause}"))
    })?;
    let mut api = Api::new(client);
    api.name = format!("{context_name} at {host}");
    api.host = Some(host.trim_matches(['[', ']']).to_ascii_lowercase());
    Ok(api)
}

/// Returns the configuration, and the name of its context.
async fn read_config(
    paths: Vec<PathBuf>,
    context: Option<&str>,
) -> Result<(Config, String), Box<KubeconfigError>> {
    let kubeconfig = run_blocking(move || merge_files(paths)).await?;
    let options = KubeConfigOptions {
        context: context.map(str::to_owned),
        ..KubeConfigOptions::default()
    };
    let name = options
        .context
        .clone()
        .or(kubeconfig.current_context.clone());
    let config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    Ok((config, name.unwrap_or_default()))
}

fn merge_files(paths: Vec<PathBuf>) -> Result<Kubeconfig, Box<KubeconfigError>> {
    let mut merged = Kubeconfig::default();
    for path in paths {
        merged = merged.merge(Kubeconfig::read_from(path)?)?;
    }
    Ok(merged)
}

/// Returns the files that kubectl would merge. Like kubectl, it skips those that do not exist.
fn default_paths() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let Some(list) = env::var_os("KUBECONFIG")
        && !list.is_empty()
    {
        paths.extend(env::split_paths(&list));
    } else if let Some(home) = env::home_dir() {
        paths.push(home.join(".kube/config"));
    }
    // A file that cannot be checked is kept, so that reading it reports the reason.
    paths.retain(|path| path.try_exists().unwrap_or(true));
    paths
}

fn kubeconfig_error(display_name: &str, error: &KubeconfigError) -> Error {
    match error {
        // The parser's message quotes the lines around the mistake, which may hold a token.
        KubeconfigError::Parse(_) => invalid(format!(
            "{display_name} is not a valid kubeconfig; \
             run `kubectl config view` to find the mistake"
        )),
        _ => invalid(format!("{display_name} cannot be used: {error}")),
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new("kubeconfig-invalid", message)
}
