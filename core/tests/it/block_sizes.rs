//! `nodeBlockSize`, which changes the size of each Node's podCIDR.

use kuberefit::Intent;
use kuberefit::Severity::{Blocker, Note};
use serde_json::json;

use crate::cluster::*;
use crate::site::*;

fn pod_cidrs(cluster: &Cluster) -> String {
    let nodes = cluster.all("Node").into_iter();
    Vec::from_iter(nodes.map(|node| node["spec"]["podCIDR"].as_str().unwrap())).join(" ")
}

fn stored_configuration(mut cluster: Cluster) -> String {
    cluster.get("ConfigMap", "kubeadm-config")["data"].to_string()
}

#[test]
fn a_smaller_pod_cidr_stays_where_it_is_and_later_nodes_get_that_size() {
    let plan = KUBEADM.cluster().plan_to("nodeBlockSize: /25");
    assert_eq!(plan.summary().title, "Give each Node a /25 as its podCIDR");
    assert!(
        plan.phases()
            .iter()
            .all(|phase| phase.no_way_back.is_none())
    );

    let after = KUBEADM.cluster().changed("nodeBlockSize: /25");
    assert_eq!(pod_cidrs(&after), "10.1.0.0/25 10.1.1.0/25");
    assert_has(
        &after.files[MANAGER],
        &["--node-cidr-mask-size=25", "cidrs=true"],
    );
    assert_has(&stored_configuration(after), &["node-cidr-mask-size", "25"]);
}

#[test]
fn a_larger_pod_cidr_overlaps_none_that_another_node_has_during_the_move() {
    let after = KUBEADM
        .cluster()
        .with_workers(["c"])
        .changed("nodeBlockSize: 23");
    assert_eq!(pod_cidrs(&after), "10.1.4.0/23 10.1.6.0/23 10.1.2.0/23");
}

#[test]
fn the_size_can_change_together_with_the_range() {
    let after = KUBEADM
        .cluster()
        .changed("pods: 10.2.0.0/16\nnodeBlockSize: 22");
    assert_eq!(pod_cidrs(&after), "10.2.0.0/22 10.2.4.0/22");
}

#[test]
fn the_present_size_needs_no_step() {
    assert!(KUBEADM.cluster().plan_to("nodeBlockSize: 24").is_empty());
}

#[test]
fn a_dual_stack_controller_manager_gets_the_flag_of_the_family() {
    let dual = Site {
        is_dual: true,
        ..KUBEADM
    };
    let manifest = &dual.cluster().changed("nodeBlockSizeV6: 70").files[MANAGER];
    assert_has(manifest, &["--node-cidr-mask-size-ipv6=70"]);
    assert!(!manifest.contains("size=") && !manifest.contains("ipv4"));
}

#[test]
fn a_size_that_cannot_work_is_blocked_with_its_reason() {
    for (cluster, fields, code, words) in [
        (
            KUBEADM.cluster(),
            "nodeBlockSize: 15",
            "range-too-small",
            "0 podCIDRs",
        ),
        (
            KUBEADM.cluster(),
            "nodeBlockSize: 17",
            "range-too-small",
            "cannot overlap",
        ),
        (
            KUBEADM.cluster(),
            "nodeBlockSizeV6: 80",
            "unsupported",
            "nodeBlockSizeV6",
        ),
        (
            MICROK8S.cluster(),
            "nodeBlockSize: 25",
            "unsupported",
            "Calico does not take",
        ),
    ] {
        assert_has(
            &finding_text(&cluster.plan_to(fields), Blocker, code),
            &[words],
        );
    }
    for text in ["7", "31", "big", "24.0.0"] {
        let intent = format!("kind: ChangeCidr\nnodeBlockSize: {text}");
        let error = intent.parse::<Intent>().unwrap_err();
        assert_has(&error.to_string(), &["line 2", "from 8 to 30"]);
    }
}

#[test]
fn a_pod_cidr_with_fewer_addresses_than_the_node_takes_pods_is_pointed_out() {
    let mut cluster = KUBEADM.cluster();
    cluster.get("Node", "b")["status"]["allocatable"] = json!({"pods": "110"});
    let note = finding_text(&cluster.plan_to("nodeBlockSize: 26"), Note, "range-tight");
    assert_has(&note, &["more pods than the 61", "up to 110", "maxPods"]);
    assert!(!codes(&cluster.plan_to("nodeBlockSize: 25")).contains(&"range-tight"));
}

#[test]
fn a_size_that_cannot_hold_a_nodes_pods_and_two_probes_is_blocked() {
    let plan = KUBEADM.cluster().plan_to("nodeBlockSize: 30");
    assert_has(
        &finding_text(&plan, Blocker, "range-too-small"),
        &["Node a", "3 are needed"],
    );
    let resize = KUBEADM.cluster().plan_to("nodeBlockSize: 29").to_string();
    assert!(
        !resize.contains("Remove the old range") && !resize.contains("change its range"),
        "{resize}"
    );
}
