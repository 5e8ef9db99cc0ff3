//! The pods move on the real Calico, in whichever layout the lab has up, and network policies hold
//! meanwhile.

use crate::job::serve_as_victim;
use crate::lab::*;
use crate::moves::{Calls, Move, assert_gone, assert_works, pod_range_start};

fn with_policies(range: &str) -> Move {
    assert!(
        try_kubectl("-n kube-system get deployment calico-kube-controllers", "").code == Some(0),
        "set LAB_CALICO"
    );
    kubectl("-n kube-system scale deployment coredns --replicas 2");
    kubectl("-n kube-system rollout status deployment --timeout 180s");
    kubectl(&format!("apply -f {FOLDER}/policies.yaml"));
    Move::new(&format!("pods: {range}"), "")
}

#[track_caller]
fn assert_policies_held(calls: &Calls) {
    assert_eq!(calls.count("masqueraded"), 0);
    assert_eq!(calls.count("reached"), 0);
    assert!(calls.count("kept") > 100 && calls.count("refused") > 100);
    // A few calls fail while a tunnel's address or a Node is replaced.
    calls.assert_few_failed();
}

#[test]
#[ignore = "needs the lab with the real Calico; run `make test-full` with LAB_CALICO"]
fn policies_hold_all_the_way_forward_and_all_the_way_back() {
    let old = pod_range_start();
    let moving = with_policies("10.60.0.0/16");
    assert_policies_held(&moving.forward());
    assert!(
        assert_works()
            .iter()
            .all(|address| address.starts_with("10.60."))
    );
    assert_gone(&old);
    assert_policies_held(&moving.rolled_back());
    assert_gone("10.60.");
}

#[test]
#[ignore = "needs the lab with the real Calico; run `make test-full` with LAB_CALICO"]
fn policies_hold_when_a_killed_move_is_resumed() {
    serve_as_victim();
    let old = pod_range_start();
    let step = if is_snap() {
        ("disable-pool", 0)
    } else {
        ("recreate-node", 1)
    };
    assert_policies_held(&with_policies("10.50.0.0/16").killed_and_resumed(step));
    assert!(
        assert_works()
            .iter()
            .all(|address| address.starts_with("10.50."))
    );
    assert_gone(&old);
}
