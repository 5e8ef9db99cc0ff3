//! Requests to the API server, and what each answer means for a retry.
//!
//! Objects travel as bytes, so fields that no library models survive. Waits poll and never watch:
//! a poll has no resource version to expire, and needs no care when the server restarts.

mod connect;
mod discovery;
mod lease;
#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
pub(crate) use connect::connect;
pub(crate) use discovery::Discovery;
use http::{Method, Request, StatusCode, header};
use http_body_util::BodyExt;
use jiff::Timestamp;
use kuberefit::__runner::{Filter, Location, Right, TransientError};
pub(crate) use lease::Lease;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{Error, Fault, patiently};

/// As kubectl's.
const PAGE: usize = 500;
/// The server's own limit for a request is 60 s.
const TIMEOUT: Duration = Duration::from_secs(65);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone)]
pub(crate) struct Api {
    client: kube::Client,
    /// A management plane may serve its own kinds and nothing else: no `/readyz`, and no review of rights.
    is_partial: bool,
}

pub(crate) struct Reply {
    status: StatusCode,
    body: Bytes,
    /// The server's clock.
    date: Option<Timestamp>,
    retry_after: Duration,
}

impl Reply {
    fn json<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        let foreign = || {
            Error::access(
                "api-refused",
                "the server's answer is not that of a Kubernetes API server",
            )
        };
        Ok(serde_json::from_slice(&self.body).map_err(|_| foreign())?)
    }

    /// Whether an object is missing. Any other 404 is about the path, as for a CRD that is not loaded yet.
    fn lacks(&self, name: &str) -> bool {
        self.status == StatusCode::NOT_FOUND
            && self
                .json::<Value>()
                .is_ok_and(|status| status["details"]["name"] == name)
    }

    /// Whether a namespace is on its way out, and will take the object with it.
    fn is_for_ending_namespace(&self) -> bool {
        self.json::<Value>()
            .is_ok_and(|status| status["details"]["causes"][0]["reason"] == "NamespaceTerminating")
    }

    /// A quota is given back only some time after a deletion.
    fn is_over_quota(&self) -> bool {
        self.status == StatusCode::FORBIDDEN && self.reason().contains("exceeded quota")
    }

    /// The server's allocators lag: behind a deletion, a new ServiceCIDR, and its own making of the `kubernetes` Service.
    fn is_from_allocator(&self) -> bool {
        ["is already allocated", "does not match the current range"]
            .iter()
            .any(|words| self.reason().contains(words))
    }

    /// The server's own words, which for an eviction name the budget.
    fn reason(&self) -> String {
        let status: Value = self.json().unwrap_or_default();
        let message = status["message"].as_str().unwrap_or_default();
        let causes = status["details"]["causes"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|cause| cause["message"].as_str());
        let words: Vec<&str> = [message]
            .into_iter()
            .chain(causes.filter(|cause| !message.contains(cause)))
            .collect();
        // A patch that cannot be decoded is quoted with its whole object, which may hold a password.
        let words = words.join(" ");
        let words: String = words
            .split("\"{")
            .next()
            .unwrap_or_default()
            .chars()
            .take(400)
            .collect();
        format!("{} {words}", self.status.as_u16())
            .trim()
            .to_owned()
    }
}

fn version_path(api_version: &str) -> String {
    format!(
        "/{}/{api_version}",
        if api_version.contains('/') {
            "apis"
        } else {
            "api"
        }
    )
}

fn path(at: &Location) -> String {
    let escaped = |part| utf8_percent_encode(part, ESCAPED);
    let scope = if at.namespace.is_empty() {
        String::new()
    } else {
        format!("/namespaces/{}", escaped(&at.namespace))
    };
    let name = if at.name.is_empty() {
        String::new()
    } else {
        format!("/{}", escaped(&at.name))
    };
    format!(
        "{}{scope}/{}{name}",
        version_path(&at.api_version),
        escaped(&at.resource)
    )
}

fn causes(error: &kube::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| {
        error.source()
    })
}

/// When a token is refreshed, such an error comes wrapped in another.
fn is_about_credentials(error: &kube::Error) -> bool {
    causes(error).any(|cause| cause.is::<kube::client::AuthError>())
}

/// Some of kube's errors quote a credential plugin's output, or a proxy's URL with its password.
fn describe(error: &kube::Error) -> String {
    match error {
        _ if is_about_credentials(error) => {
            "its credentials could not be had; see whether kubectl works with it".into()
        }
        kube::Error::ProxyProtocolUnsupported { .. }
        | kube::Error::ProxyProtocolDisabled { .. } => {
            "its proxy has a protocol that is not supported".into()
        }
        _ => causes(error)
            .last()
            .map(ToString::to_string)
            .unwrap_or_default(),
    }
}

impl Api {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self {
            client,
            is_partial: false,
        }
    }

    pub(crate) fn partial(self) -> Self {
        Self {
            is_partial: true,
            ..self
        }
    }

    /// One request, whatever its status.
    async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply, Fault> {
        let content_type = if method == Method::PATCH {
            "application/json-patch+json"
        } else {
            "application/json"
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::ACCEPT, "application/json")
            .header(header::CONTENT_TYPE, content_type)
            .header(
                header::USER_AGENT,
                concat!("kuberefit/", env!("CARGO_PKG_VERSION")),
            )
            .body(
                body.map(|body| body.to_string().into_bytes())
                    .unwrap_or_default()
                    .into(),
            )
            .map_err(|error| {
                Error::access(
                    "api-refused",
                    format!("{path} cannot be requested: {error}"),
                )
            })?;
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            let text = |name| head.headers.get(name)?.to_str().ok();
            Ok(Reply {
                status: head.status,
                date: text(header::DATE).and_then(|date| {
                    jiff::fmt::rfc2822::DateTimeParser::new()
                        .parse_timestamp(date)
                        .ok()
                }),
                retry_after: Duration::from_secs(
                    text(header::RETRY_AFTER)
                        .and_then(|seconds| seconds.parse().ok())
                        .unwrap_or(0)
                        .min(60),
                ),
                body: body.collect().await?.to_bytes(),
            })
        };
        match tokio::time::timeout(TIMEOUT, exchange).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(error)) if is_about_credentials(&error) => Err(Error::access(
                "kubeconfig-invalid",
                format!("the kubeconfig cannot be used: {}", describe(&error)),
            )
            .into()),
            Ok(Err(error)) => Err(Fault::passing(format!(
                "the API server is out of reach: {}",
                describe(&error)
            ))),
            Err(_) => Err(Fault::passing(format!(
                "the API server gave no answer in {} s",
                TIMEOUT.as_secs()
            ))),
        }
    }

    /// One request that must succeed, or have a reply that the caller `expects`.
    async fn call(
        &self,
        (method, path, body): (Method, &str, Option<&Value>),
        what: &str,
        expects: impl Fn(&Reply) -> bool,
    ) -> Result<Reply, Fault> {
        let mut is_ready = self.is_partial;
        loop {
            let reply = self.send(method.clone(), path, body).await?;
            if reply.status.is_success() || expects(&reply) {
                return Ok(reply);
            }
            let why = format!("cannot {what}: {}", reply.reason());
            match reply.status.as_u16() {
                403 if reply.is_for_ending_namespace() || reply.is_over_quota() => {
                    return Err(Fault::passing(why));
                }
                422 if reply.is_from_allocator() => return Err(Fault::passing(why)),
                // A server that is still starting says these of what it has yet to load.
                401 | 403 | 404 if !is_ready => match self.is_ready().await? {
                    true => is_ready = true,
                    false => return Err(Fault::passing(why)),
                },
                408 | 409 | 429 | 500.. => {
                    return Err(Fault::Transient(TransientError {
                        why,
                        retry_after: reply.retry_after,
                    }));
                }
                401 | 403 => return Err(Error::access("forbidden", why).into()),
                _ => return Err(Error::access("api-refused", why).into()),
            }
        }
    }

    /// By the server's clock, if it says.
    pub(crate) async fn now(&self) -> Result<Timestamp, Fault> {
        Ok(self
            .send(Method::GET, "/readyz", None)
            .await?
            .date
            .unwrap_or_else(Timestamp::now))
    }

    async fn is_ready(&self) -> Result<bool, Fault> {
        Ok(self
            .send(Method::GET, "/readyz", None)
            .await?
            .status
            .is_success())
    }

    /// Comes first, so that a server which rejects the credentials is not taken for one that is down.
    /// Later in a run, a 401 is a passing fault: a server that has just restarted may not know its users yet.
    pub(crate) async fn greet(&self) -> Result<bool, Fault> {
        let status = self.send(Method::GET, "/readyz", None).await?.status;
        if status == StatusCode::UNAUTHORIZED {
            return Err(Error::access(
                "forbidden",
                "the API server rejects these credentials; they may have expired",
            )
            .into());
        }
        Ok(status.is_success())
    }

    async fn read(&self, at: &Location) -> Result<Reply, Fault> {
        self.call(
            (Method::GET, &path(at), None),
            &format!("get {at}"),
            |reply| reply.lacks(&at.name),
        )
        .await
    }

    pub(crate) async fn get(&self, at: &Location) -> Result<Option<Bytes>, Fault> {
        let reply = self.read(at).await?;
        Ok(reply.status.is_success().then_some(reply.body))
    }

    /// All pages of one consistent list.
    pub(crate) async fn list(&self, at: &Location, filter: &Filter) -> Result<Vec<Bytes>, Fault> {
        #[derive(Deserialize)]
        struct Page {
            metadata: Continuation,
        }
        #[derive(Deserialize)]
        struct Continuation {
            #[serde(default)]
            r#continue: String,
        }
        let mut start = format!(
            "{}?labelSelector={}",
            path(at),
            utf8_percent_encode(&filter.label_selector, ESCAPED)
        );
        if !filter.field_selector.is_empty() {
            start += &format!(
                "&fieldSelector={}",
                utf8_percent_encode(&filter.field_selector, ESCAPED)
            );
        }
        let (mut pages, mut rest) = (Vec::new(), format!("&limit={PAGE}"));
        loop {
            let (path, what, is_later) = (
                format!("{start}{rest}"),
                format!("list {at}"),
                !pages.is_empty(),
            );
            let expired = |reply: &Reply| is_later && reply.status == StatusCode::GONE;
            let reply = match is_later {
                true => patiently!(self.call((Method::GET, &path, None), &what, expired).await)?,
                false => {
                    self.call((Method::GET, &path, None), &what, expired)
                        .await?
                }
            };
            // The version that the pages came from has been compacted. The server offers to go on from a
            // later one, which would mix two states. One request for everything cannot expire.
            if reply.status == StatusCode::GONE {
                (pages, rest) = (Vec::new(), String::new());
                continue;
            }
            // A page can be short, or empty, and still not be the last.
            let token = reply.json::<Page>()?.metadata.r#continue;
            pages.push(reply.body);
            if token.is_empty() {
                return Ok(pages);
            }
            rest = format!(
                "&limit={PAGE}&continue={}",
                utf8_percent_encode(&token, ESCAPED)
            );
        }
    }

    pub(crate) async fn create(&self, at: &Location, manifest: &Value) -> Result<(), Fault> {
        self.call(
            (Method::POST, &path(at), Some(manifest)),
            &format!("create {at}"),
            |_| false,
        )
        .await
        .map(drop)
    }

    /// What the server would store.
    pub(crate) async fn dry_run(&self, at: &Location, manifest: &Value) -> Result<Bytes, Fault> {
        let request = (
            Method::POST,
            &*format!("{}?dryRun=All", path(at)),
            Some(manifest),
        );
        Ok(self
            .call(request, &format!("try {at} in a dry run"), |_| false)
            .await?
            .body)
    }

    /// Whether an object could be made, once the one that has its name is gone.
    pub(crate) async fn try_again(&self, at: &Location, manifest: &Value) -> Result<(), Fault> {
        let request = (
            Method::POST,
            &*format!("{}?dryRun=All", path(at)),
            Some(manifest),
        );
        let is_namesake =
            |reply: &Reply| reply.status == StatusCode::CONFLICT || reply.is_over_quota();
        self.call(
            request,
            &format!("make {at} again, as a dry run shows"),
            is_namesake,
        )
        .await
        .map(drop)
    }

    /// The patch's first operation sets the version that it is for.
    pub(crate) async fn patch(&self, at: &Location, patch: &Value) -> Result<(), Fault> {
        let misfits = |reply: &Reply| {
            reply.status == StatusCode::UNPROCESSABLE_ENTITY || reply.lacks(&at.name)
        };
        let reply = self
            .call(
                (Method::PATCH, &path(at), Some(patch)),
                &format!("patch {at}"),
                misfits,
            )
            .await?;
        if reply.status.is_success() {
            return Ok(());
        }
        // The server applies a patch before it compares versions, so a list that has shrunk gives 422 and not 409.
        match self.read(at).await?.json::<Value>()?["metadata"]["resourceVersion"]
            == patch[0]["value"]
        {
            true => Err(Error::access(
                "api-refused",
                format!("cannot patch {at}: {}", reply.reason()),
            )
            .into()),
            false => Err(Fault::passing(format!("{at} has just been changed"))),
        }
    }

    /// Deletes an object that meets the preconditions, if it is still there.
    pub(crate) async fn delete(&self, at: &Location, preconditions: Value) -> Result<(), Fault> {
        let options =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions});
        self.call(
            (Method::DELETE, &path(at), Some(&options)),
            &format!("delete {at}"),
            |reply| reply.lacks(&at.name),
        )
        .await
        .map(drop)
    }

    /// A budget that allows no disruption for now answers 429, which is a passing fault.
    pub(crate) async fn evict(&self, at: &Location, uid: Option<&str>) -> Result<(), Fault> {
        let eviction = json!({
            "apiVersion": discovery::eviction_version(self).await?,
            "kind": "Eviction",
            "metadata": {"name": at.name, "namespace": at.namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        let request = (
            Method::POST,
            &*format!("{}/eviction", path(at)),
            Some(&eviction),
        );
        self.call(request, &format!("evict {at}"), |reply| {
            reply.lacks(&at.name)
        })
        .await
        .map(drop)
    }

    pub(crate) async fn allows(
        &self,
        Right {
            verb,
            at,
            subresource,
        }: &Right,
    ) -> Result<bool, Fault> {
        let group = at
            .api_version
            .split_once('/')
            .map_or("", |(group, _)| group);
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {
                "verb": verb, "group": group, "resource": at.resource, "subresource": subresource,
                "namespace": at.namespace, "name": at.name,
            }},
        });
        let request = (
            Method::POST,
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            Some(&review),
        );
        let cannot_tell =
            |reply: &Reply| self.is_partial && matches!(reply.status.as_u16(), 403..=405);
        let reply = self.call(request, "review rights", cannot_tell).await?;
        Ok(!reply.status.is_success() || reply.json::<Value>()?["status"]["allowed"] == true)
    }
}
