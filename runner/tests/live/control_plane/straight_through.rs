//! The cases that every run of the live tests has time for. They are neither killed nor rolled back.

use super::checks::*;
use super::jobs::*;
use crate::lab::*;

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_the_control_plane_moves_to_another_address() {
    lab(&["addresses", "cp1", "both"]).ok();
    update_kubeconfig(&apply(&address_job("cp1", "172.30.0.110")));
    lab(&["addresses", "cp1", "second"]).ok();
    assert_eq!(etcd_members(), ["cp1 https://172.30.0.110:2380"]);
    assert_pods_reach_dns_and_api();
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn b_a_worker_is_removed_and_joins_as_a_second_control_plane() {
    apply(&job(&format!("kind: SetApiEndpoint\nendpoint: {BALANCER}")));
    apply(&job("kind: RemoveNode\nnode: w2"));
    apply(&join_job("w2", "two-members"));
    assert_eq!(etcd_members()[1], "w2 https://172.30.0.12:2380");
    assert_pods_reach_dns_and_api();
}
