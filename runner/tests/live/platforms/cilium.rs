//! The ranges move under Cilium's real operator and a stand-in for its agent, in whichever IPAM mode
//! the lab has up.

use serde_json::json;

use super::*;
use crate::job::serve_as_victim;

const POD_RISKS: &str = "untried-path, network-outage, masquerading-exemption-widened";

fn pin_operator(node: Option<&str>) {
    let pod = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}});
    let patch =
        json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}, "template": pod}});
    kubectl(&format!(
        "-n kube-system patch deployment cilium-operator --type merge -p '{patch}'"
    ));
    kubectl("-n kube-system rollout status deployment/cilium-operator --timeout 120s");
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_canary_that_fails_is_rolled_back() {
    let mut pods = PodMove::new("10.70.0.0/16", POD_RISKS);
    // As in a cluster of one node, the rollback must restart the operator on the cordoned node.
    let ids = Vec::from_iter(pods.moving.plan.steps().map(|step| step.id.clone()));
    let canary = ids.iter().find_map(|id| id.strip_prefix("cordon@"));
    pin_operator(canary);
    let _unpin = Finally(|| pin_operator(None));
    pods.stopped_by_the_canary();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn pods_go_all_the_way_and_back_and_keep_their_source_addresses() {
    let calls = PodMove::new("10.60.0.0/16", POD_RISKS).forward_and_back();
    assert_eq!(calls.count("masqueraded"), 0);
    assert!(calls.count("kept") > 50);
    calls.assert_few_failed();
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn pods_move_when_a_killed_run_is_resumed() {
    serve_as_victim();
    // At the first step a node has no CiliumNode, and its agent still has the old block.
    PodMove::new("10.50.0.0/16", POD_RISKS)
        .killed_twice(("delete-cilium-node", 1), ("restart-cilium", 1));
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn services_move_and_the_change_survives_reboots() {
    serve_as_victim();
    move_services_in_every_way("untried-path, service-outage");
    assert_survives_reboots(&pod_range_start());
}
