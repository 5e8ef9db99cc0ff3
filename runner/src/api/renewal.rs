//! Runs a kubeconfig's credential plugin again when its credentials have expired.
//!
//! kube renews only a token that states its expiry. It reads a client certificate once, although a
//! plugin's certificate may last only five minutes.

use std::sync::Arc;

use http::{Response, StatusCode};
use kube::client::Body;
use kube::{Client, Config};
use tokio::sync::RwLock;

use super::request::Request;
use crate::files::run_blocking;

/// A kube client that is rebuilt, with new credentials from the plugin, after a 401 response.
/// Clones share the rebuilt client.
#[derive(Clone)]
pub(crate) struct RenewableClient {
    current: Arc<RwLock<Client>>,
    /// The configuration to rebuild from. It is `None` unless the credentials come from a plugin.
    config: Option<Arc<Config>>,
}

impl From<Client> for RenewableClient {
    fn from(client: Client) -> Self {
        Self {
            current: Arc::new(RwLock::new(client)),
            config: None,
        }
    }
}

impl RenewableClient {
    pub(super) async fn new(config: Config) -> Result<Self, Box<kube::Error>> {
        let client = build(config.clone()).await?;
        let has_plugin = config.auth_info.exec.is_some();
        Ok(Self {
            config: has_plugin.then(|| Arc::new(config)),
            ..client.into()
        })
    }

    /// Sends a request. If the server rejects a plugin's credentials, the request is sent once more
    /// with new ones. That is safe, because a request that gets a 401 has had no effect.
    pub(super) async fn send(&self, request: Request) -> Result<Response<Body>, kube::Error> {
        let client = self.current.read().await.clone();
        let Some(config) = &self.config else {
            return client.send(request.map(Into::into)).await;
        };
        let response = client.send(request.clone().map(Into::into)).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let renewed = build(Config::clone(config)).await.map_err(|error| *error)?;
        *self.current.write().await = renewed.clone();
        renewed.send(request.map(Into::into)).await
    }
}

/// Building a client may run a credential plugin, which blocks.
async fn build(config: Config) -> Result<Client, Box<kube::Error>> {
    run_blocking(move || Client::try_from(config).map_err(Box::new)).await
}
