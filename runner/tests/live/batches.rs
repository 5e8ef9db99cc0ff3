//! Nodes move side by side on the real flanneld. The lab must be up with `LAB_WORKERS=4`.

use serde_json::json;

use crate::job::{Point, serve_as_victim};
use crate::lab::*;
use crate::moves::{Move, assert_gone, assert_works, pod_range_start};

/// The steps of a node's turn, at each of which a run is killed once.
const TURN: [&str; 10] = [
    "cordon",
    "vacate",
    "recreate-node",
    "clear-network",
    "restart-flannel",
    "restart-kube-proxy",
    "restart-kubelet",
    "clear-tunnel",
    "probe-node",
    "open-node",
];

/// Plans a move. Gives it with a node that shares its batch with another.
fn move_in_batches(range: &str) -> (Move, String) {
    kubectl("-n kube-system scale deployment coredns --replicas 2");
    let moving = Move::new(
        &format!("pods: {range}\nmaxUnavailable: 3"),
        "network-outage",
    );
    let drains = moving
        .plan
        .steps()
        .filter(|step| step.id.starts_with("vacate@"));
    let mut lanes =
        drains.filter_map(|step| Some(json!(step)["batch"]["lane"].as_str()?.to_owned()));
    let node = lanes.next().expect("the plan has a batch");
    drop(lanes);
    (moving, node)
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_run_and_its_rollback_are_killed_at_every_step_of_a_batch() {
    serve_as_victim();
    let old = pod_range_start();
    let (moving, node) = move_in_batches("10.50.0.0/16");
    // The other nodes of the batch are somewhere in the middle of their steps at each kill.
    for step in TURN {
        moving
            .job
            .kill(false, Point::After, &format!("{step}@{node}"));
    }
    moving.forward();
    assert!(
        assert_works()
            .iter()
            .all(|address| address.starts_with("10.50."))
    );
    assert_gone(&old);

    for step in &TURN[1..TURN.len() - 1] {
        moving
            .job
            .kill(true, Point::After, &format!("undo-{step}@{node}"));
    }
    moving.rolled_back();
    assert_gone("10.50.");
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_run_that_is_killed_inside_a_batch_is_rolled_back() {
    serve_as_victim();
    let (mut moving, node) = move_in_batches("10.60.0.0/16");
    let calls = moving.killed_and_rolled_back((&format!("clear-network@{node}"), 0));
    calls.assert_few_failed();
    assert_gone("10.60.");
}
