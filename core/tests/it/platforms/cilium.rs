//! How a move changes Cilium's settings, and what it refuses.

use serde_json::{Value, json};

use super::*;
use crate::nodes::merged;
use crate::site::{KUBEADM, Site, assert_order};

const POOLS: &str = "cluster-pool-ipv4-cidr";
const NATIVE_RANGE: &str = "ipv4-native-routing-cidr";

fn with_settings(settings: Value) -> Cluster {
    let mut cluster = Platform::CiliumClusterPool.cluster();
    json_patch::merge(cluster.cilium_settings(), &settings);
    cluster
}

fn routing_natively(range: &str) -> Cluster {
    with_settings(json!({"routing-mode": "native", NATIVE_RANGE: range}))
}

/// The values that a key of the ConfigMap has during the move and then its rollback, without repeats.
fn values_in_turn(cluster: &Cluster, key: &str) -> Vec<Value> {
    let plan = cluster.plan_to(POD_MOVE);
    let mut state = cluster.snapshot();
    let mut values = Vec::new();
    for step in plan.steps().chain(plan.rollback(ids(&plan)).unwrap()) {
        step.simulate(&mut state).unwrap();
        values.push(Cluster::of(&state).cilium_settings()[key].take());
    }
    values.dedup();
    values
}

#[test]
fn the_operator_knows_both_ranges_while_the_nodes_move_and_prefers_the_one_they_move_to() {
    let cluster = Platform::CiliumClusterPool.cluster();
    let (old_first, new_first) = (&*format!("{OLD} {NEW}"), &*format!("{NEW} {OLD}"));
    assert_eq!(
        values_in_turn(&cluster, POOLS),
        [OLD, old_first, new_first, NEW, new_first, old_first, OLD]
    );
    assert_order(
        &cluster.plan_to(POD_MOVE),
        "prefer-new-range restart-operator vacate@b delete-cilium-node@b restart-cilium@b await-block@b \
         probe-node@b vacate@a drop-old-range",
    );
}

#[test]
fn the_native_routing_range_covers_both_ranges_meanwhile() {
    let cluster = routing_natively(OLD);
    assert_eq!(
        values_in_turn(&cluster, NATIVE_RANGE),
        [OLD, "10.0.0.0/14", NEW, "10.0.0.0/14", OLD]
    );
    let plan = cluster.plan_to(POD_MOVE);
    assert_order(
        &plan,
        "admit-new-range restart-agents vacate@b drop-old-range last-restart-agents",
    );
    assert_has(
        &finding_text(&plan, Severity::Risk, "masquerading-exemption-widened"),
        &["10.0.0.0/14"],
    );
}

#[test]
fn a_native_routing_range_that_covers_both_already_stays() {
    let cluster = routing_natively("10.0.0.0/8");
    assert_eq!(values_in_turn(&cluster, NATIVE_RANGE), ["10.0.0.0/8"]);
}

/// A cluster with native routing whose Cilium comes from a Flux HelmRelease with these values.
pub(super) fn under_flux(values: &Value) -> Cluster {
    let labels = json!({"metadata": {"labels": {
        "helm.toolkit.fluxcd.io/name": "cilium",
        "helm.toolkit.fluxcd.io/namespace": "flux-system",
    }}});
    let fields = json!({
        "spec": {"chart": {"spec": {"chart": "cilium"}}, "values": values},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    let release = object(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        "flux-system/cilium",
        fields,
    );
    let cluster = merged(
        routing_natively(OLD),
        "ConfigMap",
        "cilium-config",
        labels.clone(),
    );
    merged(cluster, "DaemonSet", "cilium", labels).with(release)
}

#[test]
fn the_values_of_a_flux_release_get_the_new_range_and_the_plan_waits_for_the_upgrade() {
    let values = |pools: Value, native_range: &str| json!({"ipam": {"operator": {"clusterPoolIPv4PodCIDRList": pools}}, "ipv4NativeRoutingCIDR": native_range});
    for before in [values(json!([OLD]), OLD), values(json!(OLD), OLD)] {
        let cluster = under_flux(&before);
        let plan = cluster.plan_to(POD_MOVE);
        assert!(
            !codes(&plan).iter().any(|code| code.ends_with("-reverts")),
            "{plan}"
        );
        assert_order(
            &plan,
            "prefer-new-range prefer-new-range-await-upgrade vacate@b",
        );
        let mut moved = cluster.changed(POD_MOVE);
        let found = &moved.get("HelmRelease", "cilium")["spec"]["values"];
        assert_eq!(*found, values(json!([NEW]), NEW));
        assert_eq!(moved.cilium_settings()[POOLS], NEW);

        let mut restored = cluster.moved_and_back();
        assert_eq!(
            restored.get("HelmRelease", "cilium")["spec"]["values"],
            before
        );
        assert_eq!(restored.cilium_settings()[POOLS], OLD);
    }
}

#[test]
fn a_rollback_accepts_a_block_from_any_of_the_old_pools() {
    let plan = with_settings(json!({POOLS: "10.1.0.0/24 10.1.1.0/24"})).plan_to(POD_MOVE);
    let rollback = plan.rollback(ids(&plan)).unwrap();
    let wait = rollback
        .iter()
        .find(|step| step.id.ends_with("await-block@b"));
    assert_eq!(
        json!(wait)["action"]["condition"]["ranges"],
        json!(["10.1.0.0/24", "10.1.1.0/24"])
    );
}

#[test]
fn a_part_of_the_old_range_takes_two_moves_only_in_a_dual_stack_cluster() {
    let part = "pods: 10.1.128.0/17";
    assert!(!with_settings(json!({})).plan_to(part).is_blocked());
    let dual_stack = Site {
        is_dual: true,
        ..KUBEADM
    };
    let cluster = Platform::CiliumClusterPool.cluster_from(dual_stack);
    assert_blocked(
        &cluster,
        part,
        "two-moves",
        &["the same block", "First move to"],
    );
}

#[test]
fn policies_that_restrict_egress_are_raised_when_the_services_move() {
    let policy = |api: &str, kind: &str, name: &str, spec: Value| {
        object(api, kind, name, json!({"spec": spec}))
    };
    let cluster = with_settings(json!({}))
        .with(policy(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            "shop/out",
            json!({"policyTypes": ["Egress"]}),
        ))
        .with(policy(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            "shop/in",
            json!({"ingress": []}),
        ))
        .with(policy(
            "cilium.io/v2",
            "CiliumNetworkPolicy",
            "shop/dns",
            json!({"egress": []}),
        ));
    let risk = finding_text(
        &cluster.plan_to(SERVICE_MOVE),
        Severity::Risk,
        "policies-drop-calls",
    );
    assert_has(
        &risk,
        &["[NetworkPolicy shop/out; CiliumNetworkPolicy shop/dns]"],
    );
}

#[test]
fn a_release_of_plain_helm_gets_the_command_that_makes_the_move_last() {
    let by_helm = json!({"metadata": {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": "net", "meta.helm.sh/release-namespace": "kube-system"},
    }});
    let cluster = merged(routing_natively(OLD), "ConfigMap", "cilium-config", by_helm);
    assert_has(
        &finding_text(
            &cluster.plan_to(POD_MOVE),
            Severity::Note,
            "upgrade-reverts",
        ),
        &[
            r#""clusterPoolIPv4PodCIDRList":["10.2.0.0/16"]"#,
            r#""ipv4NativeRoutingCIDR":"10.2.0.0/16""#,
            "--reuse-values --values - -- net cilium/cilium",
        ],
    );
}

#[test]
fn both_moves_are_untried() {
    for fields in [POD_MOVE, SERVICE_MOVE] {
        let plan = Platform::CiliumKubernetes.cluster().plan_to(fields);
        let risk = finding_text(&plan, Severity::Risk, "untried-path");
        assert_has(&risk, &["Cilium's own agent"]);
    }
}

#[test]
fn other_modes_are_blocked_by_name_with_the_places_of_the_range() {
    for (settings, words) in [
        (json!({"ipam": "eni"}), "IPAM mode eni"),
        (json!({"ipam": "multi-pool"}), "IPAM mode multi-pool"),
        (json!({"cni-chaining-mode": "aws-cni"}), "aws-cni"),
    ] {
        let words = [words, "cilium-config: 10.1.0.0/16"];
        assert_blocked(&with_settings(settings), POD_MOVE, "unsupported", &words);
    }
}

#[test]
fn settings_that_would_break_the_new_range_are_named() {
    let strict = with_settings(json!({"encryption-strict-mode-cidr": OLD}));
    assert_blocked(&strict, POD_MOVE, "unsupported", &["strict encryption"]);

    let far_away = "pods: 172.20.0.0/16";
    assert_blocked(
        &routing_natively(OLD),
        far_away,
        "unsupported",
        &[NATIVE_RANGE, "0.0.0.0/0"],
    );

    let image = json!([{"name": "cilium-agent", "image": "example.org/cilium:v1.14.9@sha256:ab"}]);
    let agent = json!({"spec": {"template": {"spec": {"containers": image}}}});
    let older = merged(with_settings(json!({})), "DaemonSet", "cilium", agent);
    assert_blocked(
        &older,
        POD_MOVE,
        "version-unsupported",
        &["1.15 to 1.19", "1.14"],
    );
}
