//! A plan names each workload that will have no ready pod, and waits until it is back.

use kuberefit::Severity::{Note, Risk};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::site::*;

/// Two CoreDNS pods that can run only on the control plane. `subnet` is the first three numbers of
/// their addresses.
pub(crate) fn pinned_dns(subnet: &str) -> [Value; 2] {
    [20, 21].map(|last| {
        let name = format!("kube-system/coredns-5d7-{last}");
        let mut dns = pod(&name, &format!("{subnet}.{last}"), Some("ReplicaSet"));
        dns["metadata"]["labels"] = json!({"k8s-app": "kube-dns", "pod-template-hash": "5d7"});
        dns["metadata"]["ownerReferences"][0]["name"] = "coredns-5d7".into();
        dns["spec"]["nodeName"] = "a".into();
        dns["spec"]["nodeSelector"] = json!({"node-role.kubernetes.io/control-plane": ""});
        dns["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        dns
    })
}

#[test]
fn dns_that_can_run_on_only_one_node_is_a_risk_of_a_move_node_by_node() {
    let mut cluster = KUBEADM.cluster();
    cluster.objects.extend(pinned_dns("10.1.0"));
    let plan = cluster.plan_to("pods: 10.2.0.0/16");
    assert_has(
        &finding_text(&plan, Risk, "dns-outage"),
        &["[Deployment kube-system/coredns]"],
    );
    assert_has(
        &finding_text(&plan, Note, "workloads-down"),
        &["coredns: its pods can run on only one node"],
    );
    assert_order(&plan, "open-node@a await-workloads");
}

#[test]
fn dns_that_can_move_to_another_node_is_no_risk() {
    let mut cluster = KUBEADM.cluster();
    for mut dns in pinned_dns("10.1.0") {
        dns["spec"]["nodeSelector"] = json!({});
        cluster.objects.push(dns);
    }
    let plan = cluster.plan_to("pods: 10.2.0.0/16");
    assert!(!codes(&plan).contains(&"dns-outage"));
    assert!(!plan.to_string().contains("kube-system/coredns"));
}

#[test]
fn a_workload_with_one_ready_pod_is_named() {
    let mut cluster = Cluster::stock();
    let [ready, mut unready] = pinned_dns("10.1.0");
    unready["status"]["conditions"][0]["status"] = "False".into();
    cluster.objects.extend([ready, unready]);
    let finding = finding_text(&cluster.plan(), Note, "workloads-down");
    assert_has(&finding, &["coredns: only one of its pods is ready"]);
}

#[test]
fn a_budget_gets_its_disruption_back_before_the_next_node_is_drained() {
    let is_refused_with_pods_on = |nodes: [&str; 2]| {
        let mut cluster = KUBEADM.cluster();
        for (index, node) in nodes.into_iter().enumerate() {
            cluster.get("Node", node)["metadata"]["labels"]["disk"] = node.into();
            let name = format!("shop/db-{index}");
            let mut db = pod(&name, &format!("10.1.1.5{index}"), Some("StatefulSet"));
            db["metadata"]["labels"] = json!({"app": "db"});
            db["spec"] = json!({"nodeName": node, "nodeSelector": {"disk": node}});
            cluster.objects.push(db);
        }
        let budget = json!({
            "spec": {"selector": {"matchLabels": {"app": "db"}}},
            "status": {"disruptionsAllowed": 1},
        });
        let cluster = cluster.with(object(
            "policy/v1",
            "PodDisruptionBudget",
            "shop/db",
            budget,
        ));
        codes(&cluster.plan_to("pods: 10.2.0.0/16")).contains(&"eviction-refused")
    };
    assert!(is_refused_with_pods_on(["b", "b"]));
    assert!(!is_refused_with_pods_on(["a", "b"]));
}
