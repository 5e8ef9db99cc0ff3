//! `inspect`, `free_range` and `explain`.

use kuberefit::{Snapshot, explain, free_range, inspect, inspection_needs};
use serde_json::json;

use crate::cluster::*;
use crate::nodes::CA;
use crate::site::*;

#[test]
fn an_inspection_has_the_ranges_the_certificates_and_the_run() {
    let annotations =
        json!({"kuberefit/started-by": "ops@bastion", "kuberefit/plan": "Move the pods"});
    let lease =
        json!({"metadata": {"annotations": annotations}, "spec": {"holderIdentity": "abc/def"}});
    let mut cluster = KUBEADM
        .cluster()
        .with(object(
            "coordination.k8s.io/v1",
            "Lease",
            "kube-system/kuberefit",
            lease,
        ))
        .with_file("nodes/a/files/etc/kubernetes/pki/ca.crt", CA);
    cluster.get("Node", "b")["metadata"]["annotations"]["kuberefit/cordon"] = "lift".into();
    let inspection = inspect(&cluster.snapshot()).unwrap();

    let pods = &inspection.ranges[0];
    assert_eq!(
        (pods.range.to_string(), pods.used_for.as_str()),
        (OLD.into(), "pods")
    );
    assert_eq!(
        (pods.pod_cidrs_used, pods.pod_cidrs_possible),
        (Some(2), Some(256))
    );
    assert_eq!(
        inspection.ranges[1].addresses_used,
        Some(
            cluster
                .all("Service")
                .iter()
                .filter(|service| service["spec"]["clusterIP"]
                    .as_str()
                    .is_some_and(|ip| ip.contains('.')))
                .count()
        )
    );
    assert_eq!(inspection.unfinished_nodes, ["b"]);
    assert_has(
        &inspection.to_string(),
        &[
            "kubeadm v1.34.2 with Flannel: 2 nodes.",
            "2036-12-22T18:53:50Z  /etc/kubernetes/pki/ca.crt on a",
            "Started by: ops@bastion",
            "Journal id: abc",
        ],
    );
}

#[test]
fn a_free_range_is_one_that_a_plan_accepts() {
    for site in [KUBEADM, MICROK8S] {
        let cluster = site.cluster();
        for (avoid, wanted) in [
            ("192.0.2.0/24", "10.128.0.0/16"),
            ("10.0.0.0/8", "172.16.0.0/16"),
        ] {
            let free = free_range(&cluster.snapshot(), 16, &[avoid.parse().unwrap()]).unwrap();
            assert_eq!(free.to_string(), wanted);
            assert!(
                !cluster
                    .plan_to(&format!("pods: {free}\navoid: {avoid}"))
                    .is_blocked()
            );
        }
        assert_eq!(
            free_range(&cluster.snapshot(), 8, &[]).unwrap_err().code(),
            "no-free-range"
        );
        assert_eq!(
            free_range(&cluster.snapshot(), 56, &[])
                .unwrap()
                .to_string(),
            "fd10::/56"
        );
    }
}

#[test]
fn on_an_unknown_platform_a_free_range_avoids_what_the_objects_have() {
    let node = "{apiVersion: v1, kind: Node, metadata: {name: a}, spec: {podCIDR: 10.128.3.0/24}}";
    let snapshot = Snapshot::from_files([("cluster/nodes.yaml", node)]).unwrap();
    assert_eq!(
        free_range(&snapshot, 16, &[]).unwrap().to_string(),
        "10.129.0.0/16"
    );
    assert_has(
        &inspect(&snapshot).unwrap().to_string(),
        &["Kubernetes: 1 node.", "Not read", "pods"],
    );
    assert!(free_range(&Snapshot::default(), 16, &[]).is_err());
    assert!(
        inspection_needs(&Snapshot::default()).unwrap()[0]
            .command()
            .contains("get nodes")
    );
}

#[test]
fn each_table_of_the_manual_is_explained_without_its_markup() {
    for (code, category, has_remedy) in [
        ("cannot-enforce", "blocker", true),
        (" Owner-Reverts ", "risk", true),
        ("etcd-backup", "note", false),
        ("cidr-host-bits", "error", false),
        ("lease-lost", "error", true),
    ] {
        let explanation = explain(code).unwrap();
        assert_eq!(
            (explanation.category.as_str(), explanation.remedy.is_some()),
            (category, has_remedy)
        );
        assert!(
            !explanation.to_string().contains(['[', '|']),
            "{explanation}"
        );
    }
}
