//! How a move changes the pools under Calico's operator, and what it refuses.

use serde_json::{Value, json};

use super::*;
use crate::nodes::merged;
use crate::site::assert_order;

fn cluster() -> Cluster {
    Platform::CalicoOperator.cluster()
}

fn entries(cluster: &mut Cluster) -> &mut Value {
    &mut cluster.get("Installation", "default")["spec"]["calicoNetwork"]["ipPools"]
}

/// The cluster after each step of the move, and of its rollback.
fn all_states(cluster: &Cluster) -> Vec<Cluster> {
    let plan = cluster.plan_to(POD_MOVE);
    let mut state = cluster.snapshot();
    let mut states = Vec::new();
    for step in plan.steps().chain(plan.rollback(ids(&plan)).unwrap()) {
        step.simulate(&mut state).unwrap();
        states.push(Cluster::of(&state));
    }
    states
}

#[test]
fn the_installation_always_lists_the_range_of_each_tunnel_and_no_entry_changes_its_range() {
    for mut state in all_states(&cluster()) {
        let entries = entries(&mut state).as_array().cloned().unwrap();
        for entry in &entries {
            let is_old = entry["name"] == "default-ipv4-ippool";
            assert_eq!(entry["cidr"], if is_old { OLD } else { NEW });
            assert_eq!(entry["encapsulation"], "VXLAN");
        }
        for node in state.all("Node") {
            let tunnel = node["metadata"]["annotations"][TUNNEL].as_str().unwrap();
            let range = if tunnel.starts_with("10.1.") {
                OLD
            } else {
                NEW
            };
            assert!(entries.iter().any(|entry| entry["cidr"] == range));
        }
    }
}

#[test]
fn a_tunnel_address_moves_only_while_its_node_is_drained() {
    assert_order(
        &cluster().plan_to(POD_MOVE),
        "open-pools vacate@b switch-pool@b await-tunnel@b open-node@b \
         vacate@a switch-pool@a await-tunnel@a open-node@a retire-pools remove-pool-label@a",
    );
}

#[test]
fn a_pools_own_node_selector_holds_throughout() {
    let selector = "disk == 'ssd' || zone == 'a'";
    let own = json!({"spec": {"nodeSelector": selector}});
    let mut before = merged(cluster(), "IPPool", "default-ipv4-ippool", own);
    entries(&mut before)[0]["nodeSelector"] = selector.into();
    for state in all_states(&before) {
        for pool in state.all("IPPool") {
            let found = pool["spec"]["nodeSelector"].as_str().unwrap();
            let is_narrowed = found.starts_with(&format!("({selector}) && kuberefit/ipv4-pool "));
            assert!(found == selector || is_narrowed, "{found}");
        }
    }
    assert_eq!(
        entries(&mut before.changed(POD_MOVE))[0]["nodeSelector"],
        selector
    );
}

#[test]
fn an_older_operators_pools_are_edited_directly_without_calicos_api_server() {
    let cluster = Platform::OldCalicoOperator.cluster().without("APIServer");
    let plan = cluster.plan_to(POD_MOVE);
    assert_order(
        &plan,
        "open-new-pool open-old-pool retire-old-pool edit-installation",
    );
    assert_has(
        &finding_text(&plan, Severity::Risk, "untried-path"),
        &["this version of Calico's operator"],
    );
}

#[test]
fn only_a_pool_that_the_tried_operator_manages_is_not_untried() {
    assert!(!codes(&cluster().plan_to(POD_MOVE)).contains(&"untried-path"));
    let no_label = json!({"metadata": {"annotations": null}});
    let mut unmanaged = merged(cluster(), "IPPool", "default-ipv4-ippool", no_label);
    *entries(&mut unmanaged) = json!([]);
    assert_has(
        &finding_text(&unmanaged.plan_to(POD_MOVE), Severity::Risk, "untried-path"),
        &["a pool that Calico's operator does not manage"],
    );
}

#[test]
fn a_missing_api_server_blocks_only_the_pods() {
    let missing = cluster()
        .without("APIServer")
        .with_file("cluster/apiservers.yaml", "kind: List\nitems: []\n");
    assert_blocked(&missing, POD_MOVE, "no-calico-api", &["kubectl create"]);
    assert!(!missing.plan_to(SERVICE_MOVE).is_blocked());

    let degraded = json!({"status": {"state": "Degraded"}});
    let broken = merged(cluster(), "APIServer", "default", degraded);
    assert_blocked(&broken, POD_MOVE, "no-calico-api", &["it is not Ready"]);
}

#[test]
fn what_the_operator_would_not_do_is_named() {
    let installation = |patch: Value| merged(cluster(), "Installation", "default", patch);
    let newer = installation(json!({"status": {"calicoVersion": "v3.33.0"}}));
    let words = ["3.26 to 3.32", "Calico 3.33"];
    assert_blocked(&newer, POD_MOVE, "version-unsupported", &words);

    let policies_only = installation(json!({"spec": {"cni": {"type": "AmazonVPC"}}}));
    assert_blocked(&policies_only, POD_MOVE, "unsupported", &["another plugin"]);

    let mut unlisted = cluster();
    *entries(&mut unlisted) = json!([]);
    assert_blocked(&unlisted, POD_MOVE, "pool-unclear", &["does not list it"]);
}

#[test]
fn calico_has_the_apis_new_address_on_every_node_before_the_old_one_goes() {
    let plan = cluster().plan_to(SERVICE_MOVE);
    assert_order(
        &plan,
        "recreate-default/kubernetes restart-operator await-api-address await-calico-node renew-pods \
         drop-old-addresses",
    );
    let rollback = plan.rollback(ids(&plan)).unwrap();
    let position = |name: &str| {
        rollback
            .iter()
            .position(|step| step.id.ends_with(name))
            .unwrap()
    };
    assert!(position("recreate-default/kubernetes") < position("restart-operator"));
    assert!(position("await-calico-node") < position("renew-pods"));
}

#[test]
fn the_operators_own_objects_are_not_reported_for_the_apis_old_address() {
    let owner =
        json!({"apiVersion": "operator.tigera.io/v1", "kind": "Installation", "name": "default"});
    let config_map = |name: &str, owners: Value| {
        let fields = json!({"metadata": {"ownerReferences": owners}, "data": {"config": "https://10.152.183.1:443"}});
        object("v1", "ConfigMap", name, fields)
    };
    let cluster = cluster()
        .with(config_map("calico-system/cni-config", json!([owner])))
        .with(config_map("calico-system/mine", json!([])));
    let risk = finding_text(
        &cluster.plan_to(SERVICE_MOVE),
        Severity::Risk,
        "old-range-mentioned",
    );
    assert!(
        risk.contains("mine") && !risk.contains("cni-config"),
        "{risk}"
    );
}
