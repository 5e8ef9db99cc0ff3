//! A cluster that has only IPv4 gets IPv6. The lab must be up with `LAB_IPV6=hosts`.

use super::{assert_ipv6_works, set_web_policy};
use crate::job::serve_as_victim;
use crate::lab::*;
use crate::moves::{Calls, Move, assert_gone, assert_works};

const RANGES: &str = "pods: fd00:50::/56\nservices: fd00:51::/112";

fn has_flannel() -> bool {
    try_kubectl("get namespace kube-flannel", "").code == Some(0)
}

fn addition() -> Move {
    kubectl("-n kube-system scale deployment coredns --replicas 2");
    for host in hosts() {
        on(host, "ip6tables-nft -P FORWARD DROP");
    }
    Move::new(RANGES, "network-outage")
}

#[track_caller]
fn assert_ipv4_held(calls: &Calls) {
    if has_flannel() {
        assert_eq!(calls.count("failed"), 0);
    } else {
        calls.assert_few_failed();
    }
}

#[track_caller]
fn assert_only_ipv4() {
    assert_gone("fd00:50:");
    assert_gone("fd00:51:");
    eventually("no pod has an IPv6 address", || {
        !kubectl("get pods -A -o jsonpath={.items[*].status.podIPs}").contains("fd00:50:")
    });
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn ipv6_is_added_and_taken_away_and_ipv4_holds() {
    let adding = addition();
    assert_ipv4_held(&adding.forward());
    assert_works();
    assert_ipv6_works("fd00:50:", "fd00:51:");
    if !is_snap() {
        assert_has(
            &get("node w1")["status"]["addresses"].to_string(),
            &["fd00:30::11"],
        );
        let upgrade = on("cp1", "kubeadm upgrade diff $(kubeadm version -o short)");
        let is_change = |line: &&str| line.starts_with(['+', '-']);
        assert!(
            upgrade
                .lines()
                .filter(is_change)
                .all(|line| !line.contains("fd00:")),
            "{upgrade}"
        );
    }

    adding
        .job
        .apply("--rollback")
        .fails(&["default/web", "SingleStack"]);
    set_web_policy("SingleStack");
    adding.rolled_back().assert_few_failed();
    assert_only_ipv4();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_killed_addition_is_rolled_back_and_another_is_resumed_and_lasts() {
    serve_as_victim();
    let mut adding = addition();
    // One node has IPv6 then. The next has its second podCIDR, but its flanneld has not restarted.
    adding
        .killed_and_rolled_back(("ipv6-recreate-node", 1))
        .assert_few_failed();
    assert_only_ipv4();
    assert_ipv4_held(&adding.killed_and_resumed(("ipv6-clear-network", 1)));
    for host in hosts() {
        lab(&["reboot", host]).ok();
    }
    eventually("web answers again", || {
        let call = "timeout 3 curl -fsS --noproxy '*' http://172.30.0.10:30080";
        lab(&["exec", "w1", "sh", "-c", call]).code == Some(0)
    });
    kubectl("wait --for condition=Ready pods --all --all-namespaces --timeout 180s");
    assert_works();
    assert_ipv6_works("fd00:50:", "fd00:51:");
}
