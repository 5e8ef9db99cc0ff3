//! The jobs on a cluster with three control planes behind a balancer.

use super::checks::*;
use super::jobs::*;
use crate::job::{Point, serve_as_victim};
use crate::lab::*;

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_a_control_plane_moves_beside_its_old_address_and_no_call_fails() {
    serve_as_victim();
    let reader = Reader::start();
    move_beside_old_address("cp2", "172.30.0.120");
    reader.assert_no_call_failed();
    assert_eq!(etcd_members()[1], "cp2 https://172.30.0.120:2380");
    assert_change_lasts();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn b_a_control_plane_that_has_lost_its_address_rejoins_its_peers() {
    serve_as_victim();
    lab(&["addresses", "cp2", "first"]).ok();
    lab(&["reboot", "cp2"]).ok();
    let change = address_job("cp2", "172.30.0.20");
    apply_with_kills(&change);
    assert_nothing_is_left(&change);
    assert_eq!(etcd_members()[1], "cp2 https://172.30.0.20:2380");
    assert_change_lasts();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn c_names_are_added_and_removed() {
    serve_as_victim();
    edit_certificate_names();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn d_valid_certificates_are_renewed_and_restored() {
    serve_as_victim();
    renew_valid_certificates();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn e_expired_certificates_are_renewed_while_the_api_is_down() {
    serve_as_victim();
    renew_expired_certificates();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn f_a_control_plane_is_renamed_and_no_call_fails() {
    serve_as_victim();
    let reader = Reader::start();
    rename("cp3", "main-3");
    reader.assert_no_call_failed();
    assert_change_lasts();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn g_the_endpoint_becomes_a_name() {
    serve_as_victim();
    for host in ["cp1", "cp2", "cp3", "spare", "w1"] {
        on(host, "echo '172.30.0.1 api.lab.test' >>/etc/hosts");
    }
    set_endpoint("api.lab.test:6443");
    assert_change_lasts();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn h_a_fourth_joins_and_a_living_one_is_removed() {
    serve_as_victim();
    join_control_plane("spare", "");
    // The lab's own kubeconfig still has the old endpoint.
    assert_has(
        &served_names("spare"),
        &["IP Address:172.30.0.1", "api.lab.test"],
    );
    remove("cp2", "");
    assert_eq!(etcd_members().len(), 3);
    assert_change_lasts();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn i_a_dead_one_is_removed_and_replaced() {
    serve_as_victim();
    on(
        "spare",
        "systemctl stop kubelet; pkill -KILL -x etcd; pkill -KILL kube-apiserver; rm /etc/kubernetes/kubelet.conf; systemctl stop ssh",
    );
    kubectl("wait --for condition=Ready=Unknown node/spare --timeout 120s");
    assert_blocked(&job("kind: RemoveNode\nnode: cp1"), "quorum-at-stake");
    assert_blocked(&join_job("cp2", ""), "quorum-at-stake");
    let change = job("kind: RemoveNode\nnode: spare\naccept: host-not-reset");
    apply_with_kills(&change);
    assert_nothing_is_left(&change);
    assert_eq!(etcd_members().len(), 2);

    // Leave what a join leaves if it fails halfway: a learner in etcd, and the kubelet's files.
    let join = join_job("cp2", "");
    plan(&join);
    join.kill(false, Point::Before, "join@cp2");
    on(
        "cp1",
        &format!("{ETCDCTL} member add cp2 --learner --peer-urls https://172.30.0.20:2380"),
    );
    on(
        "cp2",
        "mkdir -p /var/lib/kubelet/pki; touch /etc/kubernetes/kubelet.conf /var/lib/kubelet/pki/kubelet-client-current.pem",
    );
    join.apply("").ok();
    assert_eq!(etcd_members().len(), 3);
    assert_change_lasts();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn j_both_ranges_move() {
    serve_as_victim();
    let risks = "accept: [network-outage, service-outage, dns-outage, pods-stale]";
    for ranges in ["pods: 10.50.0.0/16", "services: 10.97.0.0/16"] {
        let change = job(&format!("kind: ChangeCidr\n{ranges}\n{risks}"));
        apply(&change);
        assert_nothing_is_left(&change);
        assert_pods_reach_dns_and_api();
    }
    assert_change_lasts();
}
