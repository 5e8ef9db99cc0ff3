//! IPv6 beside IPv4, on whichever network and in whichever layout the lab has up.

mod adding;
mod moving;

use serde_json::json;

use crate::lab::*;
use crate::moves::run_on_each_node;

fn set_web_policy(policy: &str) {
    let patch = json!({"spec": {"ipFamilyPolicy": policy}});
    kubectl(&format!("patch service web -p '{patch}'"));
}

/// Asserts that a pod on each node reaches each pod of web, that Service and the outside over IPv6.
#[track_caller]
fn assert_ipv6_works(pods_start: &str, services_start: &str) {
    kubectl("rollout status deployment/web --timeout 120s");
    set_web_policy("PreferDualStack");
    let service = kubectl("get service web -o jsonpath={.spec.clusterIPs[1]}");
    assert!(service.starts_with(services_start), "{service}");
    let pods = kubectl("get pods -l app=web -o jsonpath={.items[*].status.podIPs[1].ip}");
    let pods = Vec::from_iter(pods.split(' '));
    assert!(
        pods.len() >= 2 && pods.iter().all(|pod| pod.starts_with(pods_start)),
        "{pods:?}"
    );

    let mut urls = Vec::from_iter(pods.iter().map(|pod| format!("http://[{pod}]:8080")));
    urls.extend([
        format!("http://[{service}]"),
        "http://[fd00:30::1]:8080".into(),
    ]);
    // kube-proxy needs a moment for the Service's new address.
    let call = |url: &String| {
        format!(
            "echo '{url}'; timeout 20 sh -c 'until timeout 3 wget -qO /dev/null \"{url}\"; do sleep 1; done'"
        )
    };
    run_on_each_node(&Vec::from_iter(urls.iter().map(call)).join("\n"));
    on(
        "w1",
        "timeout 5 curl -fsS -g --noproxy '*' 'http://[fd00:30::10]:30080'",
    );
}
