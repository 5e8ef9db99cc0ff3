//! Each Node's podCIDR changes its size on the real flanneld.

use serde_json::json;

use crate::lab::*;
use crate::moves::{Move, assert_works};

/// The podCIDR that the controller manager gives a new Node.
fn next_pod_cidr() -> String {
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "later"}});
    try_kubectl("create -f -", &node.to_string()).ok();
    let _remove = Finally(|| drop(kubectl("delete node later")));
    let pod_cidr = || kubectl("get node later -o jsonpath={.spec.podCIDR}");
    eventually("the Node has a podCIDR", || !pod_cidr().is_empty());
    pod_cidr()
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn the_pod_cidrs_grow_inside_the_same_range_and_no_call_fails() {
    kubectl("-n kube-system scale deployment coredns --replicas 2");
    let calls = Move::new("nodeBlockSize: 23", "network-outage").forward();
    assert_eq!(calls.count("failed"), 0);
    assert_works();
    for host in hosts() {
        let pod_cidr = kubectl(&format!("get node {host} -o jsonpath={{.spec.podCIDR}}"));
        assert!(pod_cidr.ends_with("/23"), "{pod_cidr}");
        assert_has(&on(host, "ip -4 address show cni0"), &["/23 "]);
        let routes = on(host, "ip route show dev flannel.1");
        assert!(
            routes.lines().all(|route| route.contains("/23 ")),
            "{routes}"
        );
    }
    assert!(next_pod_cidr().ends_with("/23"));
    let upgrade = on(
        "cp1",
        "kubeadm upgrade diff $(kubeadm version -o short) --context-lines 1000",
    );
    let count = |sign: char| {
        upgrade
            .lines()
            .filter(|line| line.starts_with(sign) && line.contains("mask-size=23"))
            .count()
    };
    assert_eq!(count('-'), count('+'), "{upgrade}");
}
