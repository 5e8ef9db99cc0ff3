//! The pods move on the real flanneld, with whichever backend and in whichever layout the lab has
//! up.

use serde_json::json;

use crate::job::serve_as_victim;
use crate::lab::*;
use crate::moves::{Move, assert_gone, assert_works, pod_range_start};

#[track_caller]
fn assert_moved(old: &str, new: &str) {
    assert!(
        assert_works()
            .iter()
            .all(|address| address.starts_with(new))
    );
    assert_gone(old);
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn the_readmes_steps_move_the_pods_and_no_call_fails() {
    kubectl("-n kube-system scale deployment coredns --replicas 2");
    let old = pod_range_start();
    // Nothing enforces these policies here, but their pods note each call that is masqueraded.
    kubectl(&format!("apply -f {FOLDER}/policies.yaml"));
    let _remove = Finally(|| drop(kubectl(&format!("delete -f {FOLDER}/policies.yaml"))));
    let calls = Move::new("pods: 10.60.0.0/16", "network-outage").forward();
    assert_eq!(calls.count("failed"), 0);
    if !is_snap() {
        assert!(calls.count("kept") > 100);
        assert_eq!(calls.count("masqueraded"), 0);
    }
    assert_moved(&old, "10.60.");
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_killed_move_is_rolled_back_and_another_is_resumed() {
    serve_as_victim();
    let container = json!({"name": "main", "image": "localhost/lab/busybox:1", "command": ["httpd", "-f", "-p", "8080"]});
    let pod = json!({"metadata": {"labels": {"app": "agent"}}, "spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}});
    let spec = json!({"selector": {"matchLabels": {"app": "agent"}}, "template": pod});
    let agents = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec});
    try_kubectl("apply -f -", &agents.to_string()).ok();
    let _remove = Finally(|| drop(kubectl("delete daemonset agent")));
    kubectl("rollout status daemonset/agent --timeout 120s");
    let old = pod_range_start();
    let mut moving = Move::new("pods: 10.50.0.0/16", "network-outage");
    // At this point one node has moved. On the next, the DaemonSet's pod has an old address and no
    // network.
    moving.killed_and_rolled_back(("clear-network", 1));
    for address in kubectl("get pods -l app=agent -o jsonpath={.items[*].status.podIP}").split(' ')
    {
        on(
            "cp1",
            &format!("timeout 5 curl -sS -o /dev/null http://{address}:8080"),
        );
    }
    assert_gone("10.50.");

    moving.killed_and_resumed(if is_snap() {
        ("clear-tunnel", 1)
    } else {
        ("recreate-node", 2)
    });
    assert_moved(&old, "10.50.");
}
