//! The pods and the Services move in one plan, on kubeadm with the real Flannel.

use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::job::serve_as_victim;
use crate::lab::*;
use crate::moves::{Move, assert_gone, assert_works};

/// client-go's random pauses can add up to this.
const BLIND_TIME: Duration = Duration::from_secs(100);

/// A stopped flanneld must look as healthy as a blind one. With the probes, the plan would wait for
/// it, and the kubelet would start a new one, which learns every route.
fn remove_flannels_probes() {
    let container = "/spec/template/spec/containers/0";
    let patch = json!([
        {"op": "remove", "path": format!("{container}/livenessProbe")},
        {"op": "remove", "path": format!("{container}/readinessProbe")},
    ]);
    kubectl(&format!(
        "-n kube-flannel patch daemonset kube-flannel-ds --type json --patch '{patch}'"
    ));
    kubectl("-n kube-flannel rollout status daemonset kube-flannel-ds --timeout 180s");
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_flanneld_that_is_slow_to_watch_again_still_routes_to_the_first_moved_node() {
    serve_as_victim();
    kubectl("-n kube-system scale deployment coredns --replicas 2");
    remove_flannels_probes();
    let ranges = "pods: 10.50.0.0/16\nservices: 10.100.0.0/16";
    let moving = Move::new(ranges, "network-outage, service-outage");

    // The control plane moves last. Its flanneld sleeps through the API server's restart.
    moving.kill_after(("services-await-open-range", 0));
    on("cp1", "pkill -STOP -x flanneld");
    moving.kill_after(("services-note-stale-pods", 0));
    let waking = thread::spawn(|| {
        thread::sleep(BLIND_TIME);
        on("cp1", "pkill -CONT -x flanneld");
    });
    moving.kill_after(("open-node", 0));
    waking.join().unwrap();
    eventually("cp1 has a route to the moved node", || {
        on("cp1", "ip route show dev flannel.1").contains("10.50.")
    });

    moving.forward().assert_few_failed();
    assert_works();
    assert_gone("10.244.");
    assert_gone("10.96.");
}
