//! Moves of the pod range on kubeadm or with Flannel.

use kuberefit::Severity::{Blocker, Risk};
use serde_json::json;

use crate::cluster::*;
use crate::site::*;

#[test]
fn kubeadms_nodes_move_one_at_a_time_while_no_block_is_allocated() {
    let plan = KUBEADM.cluster().plan_to("pods: 10.2.0.0/16");
    assert_order(
        &plan,
        "pause-allocation@a await-pause-allocation@a edit-flannel edit-kube-proxy cordon@b vacate@b recreate-node@b clear-network@b restart-flannel@b \
         restart-kube-proxy@b probe-node@b open-node@b cordon@a restart-kube-proxy@a open-node@a edit-controller-manager@a probe-after-move prune-10.1.0.0/16@b edit-kubeadm-config",
    );
    finding_text(&plan, Risk, "network-outage");
    assert_has(
        &plan.to_string(),
        &["On b and a, one node after another:", "10.2.1.0/24 for b"],
    );
    let after = KUBEADM.cluster().changed("pods: 10.2.0.0/16");
    assert!(
        after.files.values().all(|text| !text.contains("10.1.")),
        "{:#?}",
        after.files
    );
}

#[test]
fn a_widening_makes_no_node_again_and_a_smaller_range_packs_the_blocks() {
    let wider = KUBEADM.cluster().plan_to("pods: 10.0.0.0/14");
    assert!(
        ids(&wider).iter().all(|id| !["recreate", "vacate", "pause"]
            .iter()
            .any(|word| id.contains(word))),
        "{wider}"
    );
    assert_has(
        &KUBEADM.cluster().changed("pods: 10.0.0.0/14").files["nodes/a/ip-route.json"],
        &["10.1.1.0/24"],
    );
    let mut far = KUBEADM.cluster();
    far.get("Node", "b")["spec"] = json!({"podCIDR": "10.1.9.0/24"});
    assert_eq!(
        far.changed("pods: 10.2.0.0/23").get("Node", "b")["spec"],
        json!({"podCIDR": "10.2.1.0/24"})
    );
    assert_has(
        &finding_text(
            &far.plan_to("pods: 10.2.0.0/24"),
            Blocker,
            "range-too-small",
        ),
        &["1 podCIDR of /24", "2 nodes"],
    );
    let masked = far.edited(
        MANAGER,
        "- --cluster-cidr",
        "- --node-cidr-mask-size=26\n    - --cluster-cidr",
    );
    assert_eq!(
        masked.changed("pods: 10.2.0.0/24").get("Node", "b")["spec"]["podCIDR"],
        "10.2.0.64/26"
    );
    let split = KUBEADM
        .cluster()
        .edited(MANAGER, "--cluster-cidr=", "--cluster-cidr\n    - ");
    assert_eq!(
        kuberefit::plan(&split.snapshot(), &change("pods: 10.2.0.0/16"))
            .unwrap_err()
            .code(),
        "setting-unclear"
    );
}

#[test]
fn a_bridge_that_a_move_by_hand_has_left_is_cleared_and_the_operators_own_routes_stay() {
    let stock = KUBEADM.cluster();
    let fields = "pods: 10.2.0.0/16";
    let forgotten = stock
        .changed(fields)
        .with_file("nodes/b/ip-addr.json", &stock.files["nodes/b/ip-addr.json"]);
    assert_order(
        &forgotten.plan_to(fields),
        "cordon@b clear-network@b restart-flannel@b open-node@b",
    );
    assert!(
        ids(&forgotten.plan_to(fields))
            .iter()
            .all(|id| !id.ends_with("@a"))
    );
    let shared = stock.with_route(json!({"dst": "10.1.200.0/24", "dev": "tun0"}));
    assert_has(
        &shared.changed(fields).files["nodes/b/ip-route.json"],
        &["tun0"],
    );
}

#[test]
fn the_pods_move_under_the_snaps_flannel_and_under_calico_on_kubeadm() {
    let snap = Site {
        is_flannel: true,
        ..MICROK8S
    }
    .cluster()
    .plan_to("pods: 10.2.0.0/16");
    assert_order(
        &snap,
        "allow-iptables-nft@b edit-flannel-config@b vacate@a clear-network@a clear-tunnel@a restart-flannel@a await-flannel@a restart-kubelite@b close-10.1.0.0/16-iptables-nft@a",
    );
    let calico = Site {
        is_flannel: false,
        ..KUBEADM
    }
    .cluster()
    .plan_to("pods: 10.2.0.0/16");
    assert_order(
        &calico,
        "create-pool recreate-pods delete-pool-default-ipv4-ippool pause-allocation@a recreate-node@b edit-kubeadm-config",
    );
    assert!(
        !codes(&calico).contains(&"network-outage") && !calico.to_json().contains("MicroK8s pods")
    );
}

#[test]
fn flannels_settings_are_those_that_its_daemonset_mounts() {
    let mut cluster = KUBEADM.cluster();
    cluster.get("ConfigMap", "kube-flannel-cfg")["metadata"]["name"] =
        "kube-flannel-cfg-7h2".into();
    assert_has(
        &finding_text(
            &cluster.plan_to("pods: 10.2.0.0/16"),
            Blocker,
            "unsupported",
        ),
        &["net-conf.json"],
    );
    let volumes = json!([{"configMap": {"name": "kube-flannel-cfg-7h2"}}]);
    cluster.get("DaemonSet", "kube-flannel-ds")["spec"] =
        json!({"template": {"spec": {"volumes": volumes}}});
    assert_has(
        &cluster
            .changed("pods: 10.2.0.0/16")
            .get("ConfigMap", "kube-flannel-cfg-7h2")
            .to_string(),
        &["10.2.0.0/16"],
    );
}

#[test]
fn flannels_tunnel_is_never_deleted_and_loses_its_old_address_once_flannel_has_restarted() {
    let tunnel =
        json!([{"ifname": "flannel.1", "addr_info": [{"local": "10.1.1.0", "prefixlen": 32}]}]);
    let cluster = KUBEADM
        .cluster()
        .with_file("nodes/b/ip-addr.json", tunnel.to_string());
    let plan = cluster.plan_to("pods: 10.2.0.0/16");
    assert_order(&plan, "restart-flannel@b clear-tunnel@b recreate-daemons@b");
    assert!(!plan.to_json().contains("flannel.1"));
    assert!(
        !cluster.changed("pods: 10.2.0.0/16").files["nodes/b/ip-addr.json"].contains("10.1.1.0")
    );
}

#[test]
fn under_flannel_a_budget_refuses_if_its_pods_have_only_one_node() {
    let budget = json!({"spec": {"selector": {}}, "status": {"disruptionsAllowed": 1}});
    let tainted = json!({"spec": {"taints": [{"key": "db", "effect": "NoSchedule"}]}});
    for site in [
        KUBEADM,
        Site {
            is_flannel: true,
            ..MICROK8S
        },
    ] {
        let mut cluster = site.cluster().with(object(
            "policy/v1",
            "PodDisruptionBudget",
            "shop/web",
            budget.clone(),
        ));
        let refuses = |cluster: &Cluster| {
            codes(&cluster.plan_to("pods: 10.2.0.0/16")).contains(&"eviction-refused")
        };
        assert!(!refuses(&crate::nodes::merged(
            cluster.clone(),
            "Node",
            "a",
            tainted.clone()
        )));
        cluster.get("Pod", "web-0")["spec"]["nodeName"] = "b".into();
        assert!(!refuses(&cluster));
        assert!(refuses(&crate::nodes::merged(
            cluster,
            "Node",
            "a",
            tainted.clone()
        )));
    }
}
