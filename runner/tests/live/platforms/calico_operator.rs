//! The ranges move on the real Calico under its real operator.

use serde_json::json;

use super::*;
use crate::job::serve_as_victim;

fn entries() -> serde_json::Value {
    get("installation default")["spec"]["calicoNetwork"]["ipPools"].take()
}

#[test]
#[ignore = "needs the lab with Calico's operator; run `make test-full` with LAB_CALICO"]
fn a_canary_that_fails_is_rolled_back() {
    PodMove::new("10.70.0.0/16", "").stopped_by_the_canary();
}

#[test]
#[ignore = "needs the lab with Calico's operator; run `make test-full` with LAB_CALICO"]
fn pods_go_all_the_way_and_back_while_policies_hold() {
    let before = entries();
    let calls = PodMove::new("10.60.0.0/16", "").forward_and_back();
    assert_eq!(calls.count("reached"), 0);
    assert_eq!(calls.count("masqueraded"), 0);
    assert!(calls.count("kept") > 50 && calls.count("refused") > 50);
    calls.assert_few_failed();
    assert_eq!(entries(), before);
}

#[test]
#[ignore = "needs the lab with Calico's operator; run `make test-full` with LAB_CALICO"]
fn pods_move_when_a_killed_run_is_resumed() {
    serve_as_victim();
    PodMove::new("10.50.0.0/16", "").killed_twice(("switch-pool", 1), ("retire-pools", 0));
    let [entry] = entries().as_array().cloned().unwrap().try_into().unwrap();
    assert_eq!(
        [
            &entry["cidr"],
            &entry["encapsulation"],
            &entry["nodeSelector"]
        ],
        [&json!("10.50.0.0/16"), &json!("VXLAN"), &json!("all()")]
    );
}

#[test]
#[ignore = "needs the lab with Calico's operator; run `make test-full` with LAB_CALICO"]
fn services_move_and_the_change_survives_reboots() {
    serve_as_victim();
    move_services_in_every_way("service-outage");
    assert_survives_reboots(&pod_range_start());
    kubectl("wait --for condition=Available tigerastatus --all --timeout 180s");
}
