//! The ranges move on the k3s layout, with whichever datastore the lab has up.

use super::*;
use crate::job::serve_as_victim;

const POD_RISKS: &str = "untried-path, network-outage";

/// The members of the embedded etcd. With another datastore, there are none.
fn etcd_members() -> String {
    let list = "etcdctl --endpoints 172.30.0.10:2379 member list";
    on(
        "cp1",
        &format!("[ ! -d /var/lib/rancher/k3s/server/db/etcd ] || {list}"),
    )
}

/// The lines in which k3s says that one of its components has failed, on each host.
fn failures() -> Vec<String> {
    let script =
        "log=$(cat /var/log/k3s*.log); grep -E '^[0-9/ :]+ [a-z-]+ exited: ' <<<$log || true";
    hosts().iter().map(|host| on(host, script)).collect()
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_canary_that_fails_is_rolled_back() {
    let members = etcd_members();
    PodMove::new("10.70.0.0/16", POD_RISKS).stopped_by_the_canary();
    assert_eq!(etcd_members(), members);
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn pods_go_all_the_way_and_back_and_k3s_never_fails() {
    let (members, earlier_failures) = (etcd_members(), failures());
    let calls = PodMove::new("10.60.0.0/16", POD_RISKS).forward_and_back();
    // Each restart of a server takes its pods out of their Services for a moment, as the plan says.
    calls.assert_failed_below_percent(5);
    assert_eq!(etcd_members(), members);
    assert_eq!(failures(), earlier_failures);
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn pods_move_when_a_killed_run_is_resumed() {
    serve_as_victim();
    let members = etcd_members();
    // At the first step a server has the new range in its settings, and has not restarted.
    PodMove::new("10.50.0.0/16", POD_RISKS)
        .killed_twice(("edit-cluster-cidr", 0), ("remove-pod-cidr", 0));
    assert_eq!(etcd_members(), members);
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn services_move_and_the_change_survives_reboots() {
    serve_as_victim();
    move_services_in_every_way("untried-path, service-outage");
    assert_survives_reboots(&pod_range_start());
    assert_eq!(
        kubectl("-n kube-system get service kube-dns -o jsonpath={.spec.clusterIP}"),
        "10.100.0.10"
    );
}
