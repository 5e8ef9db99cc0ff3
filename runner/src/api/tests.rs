//! Tests against a scripted server, for responses that a real server gives only rarely.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Request, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::params::Preconditions;
use kuberefit::__runner::{ApiPath, Filter};
use serde_json::{Value, json};

use super::*;
use crate::error::AttemptError;

/// Text that the request's method and URI must contain, then the reply's status and body.
/// A `$` stands for the end of the URI.
type Exchange = (&'static str, u16, Value);

/// The exchanges that are still expected. Dropping it asserts that none is left.
pub(crate) struct Script(Arc<Mutex<VecDeque<Exchange>>>);

/// Returns a client whose fake server expects exactly these exchanges, in this order.
pub(crate) fn scripted(exchanges: impl IntoIterator<Item = Exchange>) -> (Api, Script) {
    let script = Arc::new(Mutex::new(VecDeque::from_iter(exchanges)));
    let shared = script.clone();
    let server = tower::service_fn(move |request: Request<Body>| {
        let (expected_text, status, body) = shared
            .lock()
            .unwrap()
            .pop_front()
            .expect("one request too many");
        let request_line = format!("{} {}$", request.method(), request.uri());
        assert!(
            request_line.contains(expected_text),
            "{request_line} lacks {expected_text}"
        );
        let reply = Response::builder()
            .status(status)
            .header("Retry-After", "7")
            .header("Date", "Thu, 01 Jan 2026 00:10:00 GMT");
        std::future::ready(Ok::<_, Infallible>(
            reply
                .body(Body::from(body.to_string().into_bytes()))
                .unwrap(),
        ))
    });
    (
        Api::new(kube::Client::new(server, "default")),
        Script(script),
    )
}

impl Drop for Script {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.0.lock().unwrap().is_empty());
    }
}

pub(crate) fn pod(name: &str) -> ApiPath {
    ApiPath {
        api_version: "v1".into(),
        resource: "pods".into(),
        namespace: "shop".into(),
        name: name.into(),
        ..ApiPath::default()
    }
}

pub(crate) fn pod_collection() -> ApiPath {
    pod("")
}

/// Returns one page of a list, with one item for each word of `items`. The last page has an empty
/// `continue_token`.
fn page(items: &str, continue_token: &str) -> Value {
    let items = Vec::from_iter(items.split_whitespace());
    json!({"metadata": {"continue": continue_token}, "items": items})
}

/// Describes a result as `ok`, as `again in PAUSE: MESSAGE` for a transient error, or as
/// `CODE: MESSAGE` for a final one.
fn outcome<T>(result: Result<T, AttemptError>) -> String {
    match result {
        Ok(_) => "ok".into(),
        Err(AttemptError::Transient(error)) => {
            format!("again in {:?}: {}", error.retry_after, error.why)
        }
        Err(AttemptError::Final(error)) => format!("{}: {error}", error.code()),
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_continues_after_an_empty_page_and_a_transient_failure() {
    let (api, _script) = scripted([
        (
            "/api/v1/namespaces/shop/pods?&labelSelector=a%2Fb%3Dc&limit=500$",
            200,
            page("first", "x+y"),
        ),
        ("continue=x%2By$", 200, page("", "z")),
        ("continue=z$", 503, json!({})),
        ("continue=z$", 200, page("last", "")),
    ]);
    assert_eq!(
        api.list(
            &pod_collection(),
            &Filter {
                label_selector: "a/b=c".into(),
                ..Filter::default()
            }
        )
        .await
        .unwrap()
        .len(),
        3
    );
}

#[tokio::test]
async fn an_expired_list_is_read_again_in_one_request() {
    let (api, _script) = scripted([
        ("limit=500$", 200, page("old", "x")),
        (
            "continue=x$",
            410,
            json!({"reason": "Expired", "metadata": {"continue": "inconsistent"}}),
        ),
        ("/pods?$", 200, page("all", "")),
    ]);
    assert_eq!(
        api.list(&pod_collection(), &Filter::default())
            .await
            .unwrap(),
        [page("all", "").to_string()]
    );
}

#[tokio::test]
async fn only_the_objects_own_404_means_that_it_is_absent() {
    let (api, _script) = scripted([
        ("/pods/a%3Fb$", 404, json!({"details": {"name": "a?b"}})),
        ("/pods/web$", 404, json!("404 page not found")),
        ("/readyz", 500, json!({})),
        (
            "/pods/web$",
            404,
            json!({"message": "no such resource", "details": {}}),
        ),
        ("/readyz", 200, json!({})),
        (
            "/pods/web$",
            404,
            json!({"message": "no such resource", "details": {}}),
        ),
    ]);
    assert_eq!(api.get(&pod("a?b")).await.unwrap(), None);
    assert_eq!(
        outcome(api.get(&pod("web")).await),
        "again in 0ns: the API server is still starting"
    );
    assert_eq!(
        outcome(api.get(&pod("web")).await),
        "api-refused: cannot get pods shop/web: 404 no such resource"
    );
}

#[tokio::test]
async fn a_refusal_from_a_server_that_has_just_become_ready_is_tried_again() {
    let (api, _script) = scripted([
        ("/pods/web", 403, json!({})),
        ("/readyz", 200, json!({})),
        ("/pods/web", 200, json!({})),
    ]);
    assert!(api.get(&pod("web")).await.unwrap().is_some());
}

#[tokio::test]
async fn a_refused_eviction_names_the_budget_and_when_to_come_back() {
    let served = json!({"groupVersion": "v1", "resources": [{"name": "pods/eviction", "version": "v1beta1"}]});
    let refusal = json!({"message": "Cannot evict.", "details": {"causes": [{"message": "Budget \
        web needs 2."}]}});
    let (api, _script) = scripted([
        ("/api/v1$", 200, served.clone()),
        ("/api/v1$", 200, served),
        (
            "POST /api/v1/namespaces/shop/pods/web/eviction",
            429,
            refusal,
        ),
    ]);
    assert_eq!(
        discovery::eviction_api_version(&api).await.unwrap(),
        "policy/v1beta1"
    );
    assert_eq!(
        outcome(api.evict(&pod("web"), None).await),
        "again in 7s: cannot evict pods shop/web: 429 Cannot evict. Budget web needs 2."
    );
}

#[tokio::test]
async fn a_rejected_patch_is_final_only_if_the_object_is_unchanged_and_quotes_no_object() {
    let refusal = json!({"message": r#"patch: Invalid value: "{\"env\":\"hunter2\"}": bad type"#});
    for (version, expected) in [
        (
            "7",
            "api-refused: cannot patch pods shop/web: 422 patch: Invalid value:",
        ),
        ("8", "again in 0ns: pods shop/web changed after it was read"),
    ] {
        let (api, _script) = scripted([
            ("PATCH", 422, refusal.clone()),
            (
                "GET",
                200,
                json!({"metadata": {"resourceVersion": version}}),
            ),
        ]);
        assert_eq!(
            outcome(api.patch(&pod("web"), &json!([{"value": "7"}])).await),
            expected
        );
    }
}

#[tokio::test]
async fn an_eviction_in_a_terminating_namespace_is_retried() {
    let refusal = json!({"details": {"causes": [{"reason": "NamespaceTerminating", "message": "It \
        is being terminated."}]}});
    let (api, _script) = scripted([("/api/v1$", 200, json!({})), ("eviction", 403, refusal)]);
    assert!(outcome(api.evict(&pod("web"), None).await).starts_with("again"));
}

#[tokio::test]
async fn an_address_or_port_that_cannot_be_allocated_yet_is_retried() {
    for (message, expected) in [
        (
            "failed to allocate IP 10.100.0.1: provided IP is already allocated",
            "again",
        ),
        (
            "Invalid value: 30080: provided port is already allocated",
            "again",
        ),
        (
            "failed to allocate IP 10.100.0.1: the provided network does not match the current \
             range",
            "again",
        ),
        (
            "the provided IP (10.100.0.1) is not in the valid range",
            "api-refused",
        ),
    ] {
        let (api, _script) = scripted([("POST", 422, json!({"message": message}))]);
        assert!(
            outcome(api.create(&pod_collection(), &json!({})).await).starts_with(expected),
            "{message}"
        );
    }
}

#[tokio::test]
async fn a_resource_is_unknown_if_a_server_that_is_not_ready_does_not_serve_it() {
    for (readyz_status, expected) in [(200, "ok"), (500, "unreachable")] {
        let (api, _script) = scripted([
            ("/readyz", readyz_status, json!({})),
            ("/version", 200, json!({})),
            ("/apis", 200, json!({"groups": []})),
        ]);
        let discovery = Discovery::run(&api).await.unwrap();
        assert!(
            outcome(
                discovery
                    .find_collection(&api, "ippools.crd.projectcalico.org")
                    .await
            )
            .starts_with(expected)
        );
        assert_eq!(discovery.api_versions().is_empty(), readyz_status == 500);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_uses_the_servers_clock_and_is_lost_to_a_copy_of_its_journal() {
    let lease_held_by = |holder: &str| json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": 900, "renewTime": "2026-01-01T00:00:00.000000Z"}});
    let (api, _script) = scripted([
        ("GET", 200, lease_held_by("other/1")),
        ("GET", 200, lease_held_by("ours/killed")),
        ("PATCH", 200, json!({})),
        ("GET", 200, lease_held_by("ours/copy")),
        ("GET", 200, lease_held_by("ours/copy")),
    ]);
    let journal_id = "ours";
    let process_id = "now";
    let mut lease = Lease::new(journal_id, process_id);
    assert!(outcome(lease.take_or_renew(&api).await).starts_with(
        "busy: another run holds the cluster's Lease. Its journal ID is other, and it renewed \
         the Lease 600 s ago"
    ));
    lease.take_or_renew(&api).await.unwrap();
    lease.take_or_renew(&api).await.unwrap();
    tokio::time::advance(Duration::from_secs(11)).await;
    assert!(outcome(lease.take_or_renew(&api).await).starts_with("lease-lost"));
    lease.release(&api).await.unwrap();
}

#[tokio::test]
async fn changes_are_sent_with_their_content_type_and_preconditions() {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let recorded = Arc::clone(&requests);
    let server = tower::service_fn(move |request: Request<Body>| {
        let recorded = Arc::clone(&recorded);
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.unwrap().to_bytes();
            let body = str::from_utf8(&body).unwrap();
            let content_type = head.headers["content-type"].to_str().unwrap();
            let line = format!("{} {} {content_type} {body}", head.method, head.uri);
            recorded.lock().unwrap().push(line);
            Ok::<_, Infallible>(Response::new(Body::empty()))
        }
    });
    let api = Api::new(kube::Client::new(server, "default"));

    let patch = json!([{"value": "7"}]);
    api.patch(&pod("web"), &patch).await.unwrap();
    api.check_can_recreate(&pod_collection(), &json!({}))
        .await
        .unwrap();
    let preconditions = Preconditions {
        uid: Some("u1".into()),
        resource_version: None,
    };
    api.delete(&pod("web"), preconditions).await.unwrap();

    let pods = "/api/v1/namespaces/shop/pods";
    let expected = [
        format!(r#"PATCH {pods}/web? application/json-patch+json [{{"value":"7"}}]"#),
        format!("POST {pods}?&dryRun=All application/json {{}}"),
        format!(r#"DELETE {pods}/web? application/json {{"preconditions":{{"uid":"u1"}}}}"#),
    ];
    assert_eq!(*requests.lock().unwrap(), expected);
}

#[tokio::test]
async fn the_eviction_of_a_pod_under_two_budgets_is_not_tried_again() {
    let message = "This pod has more than one PodDisruptionBudget, which the eviction \
        subresource does not support.";
    let (api, _script) = scripted([
        (
            "/api/v1$",
            200,
            json!({"groupVersion": "v1", "resources": []}),
        ),
        ("/eviction", 500, json!({"message": message})),
    ]);
    let refusal = outcome(api.evict(&pod("web"), None).await);
    assert!(
        refusal.starts_with("api-refused: cannot evict"),
        "{refusal}"
    );
}
