//! The jobs on a cluster with one control plane, which has no endpoint at first.

use super::checks::*;
use super::jobs::*;
use crate::job::serve_as_victim;
use crate::lab::*;

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_names_are_added_and_removed() {
    serve_as_victim();
    edit_certificate_names();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn b_valid_certificates_are_renewed_and_restored() {
    serve_as_victim();
    renew_valid_certificates();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn c_expired_certificates_are_renewed_while_the_api_is_down() {
    serve_as_victim();
    renew_expired_certificates();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn d_a_worker_moves_beside_its_old_address_and_back_without_it() {
    serve_as_victim();
    assert_blocked(&address_job("w2", "172.30.0.11"), "address-unusable");
    move_beside_old_address("w2", "172.30.0.112");
    assert_pods_reach_dns_and_api();

    lab(&["addresses", "w2", "first"]).ok();
    let back = address_job("w2", "172.30.0.12");
    apply_with_kills(&back);
    back.apply("--rollback").fails(&["no way back"]);
    assert_nothing_is_left(&back);
    assert_change_lasts();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn e_the_control_plane_moves_beside_its_old_address() {
    serve_as_victim();
    let plan = move_beside_old_address("cp1", "172.30.0.110");
    update_kubeconfig(&plan);
    assert_eq!(etcd_members(), ["cp1 https://172.30.0.110:2380"]);
    assert_change_lasts();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn f_the_control_plane_is_brought_back_after_it_has_lost_its_address() {
    serve_as_victim();
    lab(&["addresses", "cp1", "first"]).ok();
    lab(&["reboot", "cp1"]).ok();
    let change = address_job("cp1", "172.30.0.10");
    let repair = apply_with_kills(&change);
    assert!(repair.cluster().unwrap().starts_with("ca:"));
    assert_blocked(&change, "input-missing");

    update_kubeconfig(&repair);
    apply_with_kills(&change);
    assert_nothing_is_left(&change);
    assert_eq!(etcd_members(), ["cp1 https://172.30.0.10:2380"]);
    assert_change_lasts();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn g_the_only_control_plane_is_renamed_without_a_reset() {
    serve_as_victim();
    let ca_before = on("cp1", "cat /etc/kubernetes/pki/ca.crt");
    rename("cp1", "main-1");
    assert_eq!(on("cp1", "cat /etc/kubernetes/pki/ca.crt"), ca_before);
    assert_blocked(&job("kind: RemoveNode\nnode: main-1"), "control-plane");
    assert_change_lasts();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn h_an_endpoint_is_introduced() {
    serve_as_victim();
    set_endpoint(BALANCER);
    assert_change_lasts();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn i_a_worker_is_removed_and_joins_as_a_second_control_plane() {
    serve_as_victim();
    remove("w2", "");
    join_control_plane("w2", "two-members");
    assert_pods_reach_dns_and_api();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn j_the_second_control_plane_is_removed_again() {
    serve_as_victim();
    assert_change_lasts();
    assert_blocked(
        &job("kind: RenameNode\nnode: w2\nnewName: main-2"),
        "quorum-at-stake",
    );
    remove("w2", "");
    assert_eq!(etcd_members().len(), 1);
    assert_change_lasts();
}
