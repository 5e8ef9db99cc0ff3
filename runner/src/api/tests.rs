//! Answers that a real server gives too seldom to wait for, from a scripted one.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use http::Response;
use kube::client::Body;

use super::*;

/// Words that the request's method and URI must have, and the status and body of its reply.
type Exchange = (&'static str, u16, Value);

struct Script(Arc<Mutex<VecDeque<Exchange>>>);

fn scripted(replies: impl IntoIterator<Item = Exchange>) -> (Api, Script) {
    let script = Arc::new(Mutex::new(VecDeque::from_iter(replies)));
    let shared = script.clone();
    let server = tower::service_fn(move |request: Request<Body>| {
        let (words, status, body) = shared
            .lock()
            .unwrap()
            .pop_front()
            .expect("one request too many");
        let asked = format!("{} {}$", request.method(), request.uri());
        assert!(asked.contains(words), "{asked} lacks {words}");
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

fn pod(name: &str) -> Location {
    Location {
        api_version: "v1".into(),
        resource: "pods".into(),
        namespace: "shop".into(),
        name: name.into(),
        ..Location::default()
    }
}

fn page(name: &str, token: &str) -> Value {
    json!({"metadata": {"continue": token}, "items": Vec::from_iter(name.split_whitespace())})
}

fn outcome<T>(result: Result<T, Fault>) -> String {
    match result {
        Ok(_) => "ok".into(),
        Err(Fault::Transient(setback)) => {
            format!("again in {:?}: {}", setback.retry_after, setback.why)
        }
        Err(Fault::Final(error)) => format!("{}: {error}", error.code()),
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_goes_on_past_an_empty_page_and_a_hiccup() {
    let (api, _script) = scripted([
        (
            "/api/v1/namespaces/shop/pods?labelSelector=a%2Fb%3Dc&limit=500$",
            200,
            page("first", "x+y"),
        ),
        ("continue=x%2By$", 200, page("", "z")),
        ("continue=z$", 503, json!({})),
        ("continue=z$", 200, page("last", "")),
    ]);
    assert_eq!(
        api.list(
            &pod(""),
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
async fn a_list_that_expires_is_read_anew_in_one_piece() {
    let (api, _script) = scripted([
        ("limit=500$", 200, page("old", "x")),
        (
            "continue=x$",
            410,
            json!({"reason": "Expired", "metadata": {"continue": "inconsistent"}}),
        ),
        ("labelSelector=$", 200, page("all", "")),
    ]);
    assert_eq!(
        api.list(&pod(""), &Filter::default()).await.unwrap(),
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
        "again in 0ns: cannot get pods shop/web: 404"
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
    let refusal = json!({"message": "Cannot evict.", "details": {"causes": [{"message": "Budget web needs 2."}]}});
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
        discovery::eviction_version(&api).await.unwrap(),
        "policy/v1beta1"
    );
    assert_eq!(
        outcome(api.evict(&pod("web"), None).await),
        "again in 7s: cannot evict pods shop/web: 429 Cannot evict. Budget web needs 2."
    );
}

#[tokio::test]
async fn a_patch_that_does_not_fit_is_final_only_for_the_version_that_was_seen_and_quotes_no_object()
 {
    let refusal = json!({"message": r#"patch: Invalid value: "{\"env\":\"hunter2\"}": bad type"#});
    for (version, expected) in [
        (
            "7",
            "api-refused: cannot patch pods shop/web: 422 patch: Invalid value:",
        ),
        ("8", "again in 0ns: pods shop/web has just been changed"),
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
async fn a_pod_whose_namespace_is_ending_is_waited_for() {
    let refusal = json!({"details": {"causes": [{"reason": "NamespaceTerminating", "message": "It is being terminated."}]}});
    let (api, _script) = scripted([("/api/v1$", 200, json!({})), ("eviction", 403, refusal)]);
    assert!(outcome(api.evict(&pod("web"), None).await).starts_with("again"));
}

#[tokio::test]
async fn an_address_or_a_port_that_cannot_be_had_yet_is_waited_for() {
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
            "failed to allocate IP 10.100.0.1: the provided network does not match the current range",
            "again",
        ),
        (
            "the provided IP (10.100.0.1) is not in the valid range",
            "api-refused",
        ),
    ] {
        let (api, _script) = scripted([("POST", 422, json!({"message": message}))]);
        assert!(
            outcome(api.create(&pod(""), &json!({})).await).starts_with(expected),
            "{message}"
        );
    }
}

#[tokio::test]
async fn what_a_server_that_is_not_ready_does_not_serve_is_unknown() {
    for (ready, expected) in [(200, "ok"), (500, "unreachable")] {
        let (api, _script) = scripted([
            ("/readyz", ready, json!({})),
            ("/version", 200, json!({})),
            ("/apis", 200, json!({"groups": []})),
        ]);
        let discovery = Discovery::run(&api).await.unwrap();
        assert!(
            outcome(
                discovery
                    .locate(&api, "ippools.crd.projectcalico.org")
                    .await
            )
            .starts_with(expected)
        );
        assert_eq!(discovery.apis().is_empty(), ready == 500);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_goes_by_the_servers_clock_and_is_lost_to_a_copy_of_its_journal() {
    let held = |holder: &str| json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": 900, "renewTime": "2026-01-01T00:00:00.000000Z"}});
    let (api, _script) = scripted([
        ("GET", 200, held("other/1")),
        ("GET", 200, held("ours/killed")),
        ("PATCH", 200, json!({})),
        ("GET", 200, held("ours/copy")),
        ("GET", 200, held("ours/copy")),
    ]);
    let mut lease = Lease::new("ours", "now");
    assert!(outcome(lease.hold(&api).await).starts_with(
        "busy: another run has this cluster: the journal other, last heard from 600 s ago"
    ));
    lease.hold(&api).await.unwrap();
    lease.hold(&api).await.unwrap();
    tokio::time::advance(Duration::from_secs(11)).await;
    assert!(outcome(lease.hold(&api).await).starts_with("lease-lost"));
    lease.release(&api).await.unwrap();
}
