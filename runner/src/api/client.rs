//! Sends requests to one API server, and decides which failures are worth a retry.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, future};
use http::{HeaderValue, StatusCode, header};
use http_body_util::BodyExt;
use jiff::Timestamp;
use kuberefit::__runner::TransientError;
use tokio::time::{Instant, timeout};
use tracing::debug;

use super::kube_error;
use super::renewal::RenewableClient;
use super::reply::Reply;
use super::request::{Request, non_resource_request};
use crate::error::{AttemptError, Error};

/// A little longer than the server's own limit for a request, which is 60 s.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);
/// A step observes nothing while its watches open, so this is short.
const WATCH_OPENING_TIMEOUT: Duration = Duration::from_secs(2);
const USER_AGENT: &str = concat!("kuberefit/", env!("CARGO_PKG_VERSION"));

/// A client for one API server.
#[derive(Clone)]
pub(crate) struct Api {
    client: RenewableClient,
    /// Whether any request has received a response, of any status. Clones share this.
    has_answered: Arc<AtomicBool>,
    /// Whether this is the API server of a service that manages the cluster, such as Platform9.
    /// Such a server may serve only its own kinds, with no `/readyz` and no access reviews.
    pub(super) is_management_plane: bool,
    /// The kubeconfig's context and the server's address, for a person to recognise the cluster by.
    pub name: String,
    /// The server's DNS name or address. It is unknown for a client that the caller has built.
    pub host: Option<String>,
}

/// Whether a server has finished starting, according to `/readyz`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Readiness {
    Ready,
    NotReady,
}

impl Api {
    pub(crate) fn new(client: impl Into<RenewableClient>) -> Self {
        Self {
            client: client.into(),
            has_answered: Arc::default(),
            is_management_plane: false,
            name: "the cluster of the given client".into(),
            host: None,
        }
    }

    pub(crate) fn for_management_plane(self) -> Self {
        Self {
            is_management_plane: true,
            ..self
        }
    }

    /// Returns whether the server is ready, or fails for good if it rejects the credentials.
    ///
    /// This is the first request of a capture or a run, so that expired credentials are not
    /// mistaken for a server that is down. Later in a run a 401 can be transient, because a server
    /// that has just restarted may not know its users yet.
    pub(crate) async fn check_access_and_readiness(&self) -> Result<Readiness, AttemptError> {
        let status = self.get_readyz().await?.status;
        if status == StatusCode::UNAUTHORIZED {
            let message = "the API server rejects these credentials; they may have expired";
            return Err(Error::new("forbidden", message).into());
        }
        if status.is_success() {
            Ok(Readiness::Ready)
        } else {
            Ok(Readiness::NotReady)
        }
    }

    /// Returns the server's time, or the local time if the server does not send its own.
    pub(crate) async fn server_time(&self) -> Result<Timestamp, AttemptError> {
        Ok(self.get_readyz().await?.server_time())
    }

    async fn get_readyz(&self) -> Result<Reply, AttemptError> {
        self.send(non_resource_request("/readyz")?).await
    }

    /// Sends a request that must succeed. `action` completes the words "cannot ..." in an error.
    pub(super) async fn call(&self, request: Request, action: &str) -> Result<Reply, AttemptError> {
        self.call_accepting(request, action, |_| false).await
    }

    /// Like [`call`](Self::call), but an unsuccessful reply is returned as `Ok` if `is_acceptable`
    /// is true for it, such as a 404 for an object that may be absent.
    pub(super) async fn call_accepting(
        &self,
        request: Request,
        action: &str,
        is_acceptable: impl Fn(&Reply) -> bool,
    ) -> Result<Reply, AttemptError> {
        let mut may_be_starting = !self.is_management_plane;
        loop {
            let reply = self.send(request.clone()).await?;
            if reply.status.is_success() || is_acceptable(&reply) {
                return Ok(reply);
            }
            let message = format!("cannot {action}: {}", reply.error_text());
            if reply.is_namespace_terminating()
                || reply.is_over_quota()
                || reply.is_ip_or_port_not_yet_available()
            {
                return Err(AttemptError::transient(message));
            }
            if reply.is_multiple_budgets_error() {
                let message = format!("{message} Make one budget select the pod, and run again.");
                return Err(Error::new("api-refused", message).into());
            }
            match reply.status.as_u16() {
                // A server that is starting returns these codes for users, roles and kinds that it
                // has not loaded yet.
                401 | 403 | 404 if may_be_starting => {
                    if !self.get_readyz().await?.status.is_success() {
                        // The refusal itself would read as if the user had been locked out.
                        return Err(AttemptError::transient("the API server is still starting"));
                    }
                    // The server is ready now, but may not have been when it refused. Retry once.
                    may_be_starting = false;
                }
                408 | 409 | 429 | 500.. => {
                    return Err(AttemptError::Transient(TransientError {
                        why: message,
                        retry_after: reply.retry_after,
                        is_throttled: reply.status == StatusCode::TOO_MANY_REQUESTS,
                    }));
                }
                401 | 403 => return Err(Error::new("forbidden", message).into()),
                _ => return Err(Error::new("api-refused", message).into()),
            }
        }
    }

    /// Sends one request, and returns the reply whatever its status is.
    async fn send(&self, request: Request) -> Result<Reply, AttemptError> {
        // Bodies, headers and error messages can hold secrets, so none of them is logged.
        let method = request.method().clone();
        let uri = request.uri().clone();
        let path = uri.path();
        let dry_run = uri.query().is_some_and(|query| query.contains("dryRun="));
        debug!(%method, path, dry_run, "sending a request");

        let start = Instant::now();
        let outcome = match timeout(REQUEST_TIMEOUT, self.round_trip(request)).await {
            Ok(outcome) => outcome.map_err(|error| self.connection_error(&error)),
            Err(_) => Err(AttemptError::transient(format!(
                "the API server did not answer within {} s",
                REQUEST_TIMEOUT.as_secs()
            ))),
        };
        let elapsed = start.elapsed();
        match &outcome {
            Ok(reply) => {
                let status = reply.status.as_u16();
                debug!(%method, path, status, ?elapsed, "received a response");
            }
            Err(_) => debug!(%method, path, ?elapsed, "received no response"),
        }
        outcome
    }

    /// Sends a request whose response goes on arriving. The stream has an item for each piece of it.
    pub(super) async fn open_stream(&self, request: Request) -> Option<BoxStream<'static, ()>> {
        debug!(path = request.uri().path(), "opening a watch");
        let sending = self.client.send(with_headers(request));
        let response = timeout(WATCH_OPENING_TIMEOUT, sending).await.ok()?.ok()?;
        if !response.status().is_success() {
            return None;
        }
        let pieces = response.into_body().into_data_stream();
        let until_error = pieces.take_while(|piece| future::ready(piece.is_ok()));
        Some(until_error.map(drop).boxed())
    }

    async fn round_trip(&self, request: Request) -> Result<Reply, kube::Error> {
        let response = self.client.send(with_headers(request)).await?;
        let (head, body) = response.into_parts();
        let body = body.collect().await?.to_bytes();
        self.has_answered.store(true, Ordering::Relaxed);
        Ok(Reply::new(head.status, &head.headers, body))
    }

    fn connection_error(&self, error: &kube::Error) -> AttemptError {
        let cause = kube_error::describe(error);
        if !kube_error::is_about_credentials(error) {
            let context = if self.has_answered.load(Ordering::Relaxed) {
                ", as it is for a while whenever it restarts"
            } else {
                ""
            };
            return AttemptError::transient(format!(
                "the API server is unreachable{context}: {cause}"
            ));
        }
        let message = format!("the kubeconfig cannot be used: {cause}");
        // If the server has responded before, the credential plugin has worked. It may be failing
        // only because the run is restarting the service that issues its credentials.
        if self.has_answered.load(Ordering::Relaxed) {
            AttemptError::transient(message)
        } else {
            Error::new("kubeconfig-invalid", message).into()
        }
    }
}

fn with_headers(mut request: Request) -> Request {
    let headers = request.headers_mut();
    headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
    headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
    request
}
