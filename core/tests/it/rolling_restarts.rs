//! The only pod of a Deployment is replaced by a rolling restart, where that is safe.

use kuberefit::__runner::Settings;
use kuberefit::Severity::Note;
use kuberefit::{Intent, Plan, Stage};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::fake::deployments::RESTART_ANNOTATION;
use crate::nodes;
use crate::process::{World, rollback_settings};
use crate::site::*;

const RESTARTS: &str = "patch deployments shop/cart";
const EVICTIONS: &str = "remove pods shop/cart";

fn cart_deployment() -> Value {
    let container = json!({"name": "main", "ports": [{"containerPort": 80}]});
    let volume = json!({"name": "settings", "configMap": {"name": "cart"}});
    let template = json!({
        "metadata": {"labels": {"app": "cart"}},
        "spec": {"containers": [container], "volumes": [volume]},
    });
    let deployment = json!({
        "spec": {"replicas": 1, "template": template},
        "status": {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1},
    });
    object("apps/v1", "Deployment", "shop/cart", deployment)
}

/// Adds the Deployment `cart`, whose only pod is on this node.
fn with_cart(cluster: Cluster, node: &str) -> Cluster {
    let mut cart = pod("shop/cart-5d7-first", "10.1.1.40", Some("ReplicaSet"));
    cart["metadata"]["labels"] = json!({"app": "cart", "pod-template-hash": "5d7"});
    cart["metadata"]["ownerReferences"][0]["name"] = "cart-5d7".into();
    cart["spec"]["nodeName"] = node.into();
    cart["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
    cluster.with(cart).with(cart_deployment())
}

fn pod_move() -> (Cluster, Intent) {
    (
        with_cart(KUBEADM.cluster(), "b"),
        change("pods: 10.2.0.0/16"),
    )
}

fn cart_pods(world: &World) -> Vec<&Value> {
    let mut pods = world.fake.cluster.all("Pod");
    pods.retain(|pod| pod["metadata"]["labels"]["app"] == "cart");
    pods
}

fn has_ready_cart(world: &World) -> bool {
    let pods = cart_pods(world);
    pods.iter().any(|pod| pod["status"]["phase"] == "Running")
}

fn plans_restarts(plan: &Plan) -> bool {
    plan.to_json().contains("rollingRestarts")
}

/// One job for each action that can restart a Deployment.
pub(crate) fn jobs_with_restarts() -> [(Cluster, Intent); 4] {
    [
        pod_move(),
        (
            with_cart(KUBEADM.cluster(), "b"),
            change("services: 10.96.0.0/20"),
        ),
        (with_cart(Cluster::stock(), "b"), to(NEW)),
        (with_cart(nodes::stock(), "w1"), nodes::rename()),
    ]
}

#[test]
fn every_job_that_evicts_pods_restarts_a_single_replica_instead() {
    for (cluster, intent) in jobs_with_restarts() {
        let (mut world, plan) = World::planned(&cluster, &intent);
        let text = plan.to_string();
        assert_has(&text, &["rolling restart", "shop/cart", RESTART_ANNOTATION]);
        assert!(!text.contains("cart: it has one pod"), "{text}");

        let status = world.run(&plan, &Settings::default()).unwrap();
        assert_eq!(status.stage, Stage::Applied);
        assert_ne!(world.count(RESTARTS), 0, "{intent:?}");
        assert_eq!(world.count(EVICTIONS), 0, "{intent:?}");
    }
}

#[test]
fn a_deployment_that_may_not_have_two_pods_is_evicted_and_named() {
    let pod_spec = |spec: Value| json!({"spec": {"template": {"spec": spec}}});
    let rolling_update = |limits: Value| json!({"spec": {"strategy": {"rollingUpdate": limits}}});
    let operator = json!({"kind": "Shop", "name": "shop", "controller": true});
    for difference in [
        json!({"spec": {"strategy": {"type": "Recreate"}}}),
        rolling_update(json!({"maxUnavailable": 1})),
        rolling_update(json!({"maxUnavailable": "100%"})),
        rolling_update(json!({"maxSurge": "0%"})),
        json!({"spec": {"paused": true}}),
        json!({"status": {"updatedReplicas": 0}}),
        json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}}),
        json!({"metadata": {"ownerReferences": [operator]}}),
        pod_spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {}}]})),
        pod_spec(json!({"volumes": [{"name": "data", "hostPath": {}}]})),
        pod_spec(json!({"nodeName": "b"})),
        pod_spec(json!({"tolerations": [{"operator": "Exists"}]})),
        pod_spec(json!({"containers": [{"ports": [{"hostPort": 80}]}]})),
    ] {
        let (mut cluster, intent) = pod_move();
        json_patch::merge(cluster.get("Deployment", "cart"), &difference);
        let plan = cluster.plan_for(&intent);
        assert!(!plans_restarts(&plan), "{difference}");
        let finding = finding_text(&plan, Note, "workloads-down");
        assert_has(&finding, &["cart: it has one pod"]);
    }
}

#[test]
fn a_pod_that_can_run_on_only_one_node_is_not_restarted_during_a_drain() {
    let (mut cluster, intent) = pod_move();
    cluster.get("Node", "b")["metadata"]["labels"]["disk"] = "ssd".into();
    cluster.get("Pod", "cart-5d7-first")["spec"]["nodeSelector"] = json!({"disk": "ssd"});
    assert!(!plans_restarts(&cluster.plan_for(&intent)));
}

#[test]
fn without_room_for_a_second_pod_the_template_is_restored_and_the_pod_is_evicted() {
    let (cluster, intent) = pod_move();
    let (mut world, plan) = World::planned(&cluster, &intent);
    world.fake.has_room_for_second_pod = false;
    world.run(&plan, &Settings::default()).unwrap();

    assert_ne!(world.count(EVICTIONS), 0);
    assert_eq!(cart_pods(&world).len(), 1);
    let template = &world.fake.cluster.get("Deployment", "cart")["spec"]["template"];
    assert!(!template.to_string().contains(RESTART_ANNOTATION));
}

#[test]
fn the_old_pod_stays_while_the_new_one_is_not_ready() {
    let mut cluster = with_cart(Cluster::stock().without("Pod"), "b");
    cluster
        .objects
        .retain(|object| object["kind"] != "PodDisruptionBudget");
    let (mut world, plan) = World::planned(&cluster, &to(NEW));
    world.run_through(&plan, "probe-new-range");
    world.fake.pods_start = false;

    let error = world.run(&plan, &Settings::default()).unwrap_err();
    assert_eq!(error.code(), "timeout");
    assert_has(&error.to_string(), &["Pod shop/cart-", "Pending"]);
    assert!(has_ready_cart(&world));
    assert_eq!(world.count(EVICTIONS), 0);
}

#[test]
fn a_restart_does_not_get_around_a_disruption_budget() {
    let (cluster, intent) = pod_move();
    let (mut world, plan) = World::planned(&cluster, &intent);
    let budget = json!({
        "spec": {"selector": {"matchLabels": {"app": "cart"}}},
        "status": {"disruptionsAllowed": 0},
    });
    let budget = object("policy/v1", "PodDisruptionBudget", "shop/cart", budget);
    world.fake.cluster.objects.push(budget);
    // The in-memory cluster lets the eviction through, where an API server would refuse it.
    world.run(&plan, &Settings::default()).unwrap();
    assert_eq!(world.count(RESTARTS), 0);
    assert_ne!(world.count(EVICTIONS), 0);
}

#[test]
fn a_resume_evicts_the_pod_only_if_its_restart_was_requested_in_vain() {
    let (cluster, intent) = pod_move();
    let (mut world, plan) = World::planned(&cluster, &intent);
    let kills = world
        .states_at_each_kill(&plan, &Settings::default())
        .unwrap();
    let has_only_journalled_restart =
        |killed: &World| killed.journal.ends_with(b"\"isRestart\":true}}}\n");
    let before_patch = kills.into_iter().find(has_only_journalled_restart).unwrap();

    // The journal looks the same if admission has refused the patch.
    let mut refused = before_patch.clone();
    refused.run_through(&plan, "vacate@b");
    assert_eq!((refused.count(RESTARTS), refused.count(EVICTIONS)), (0, 1));

    // Without that mark, it is the journal of an eviction that a budget has refused.
    let mut held_by_budget = before_patch;
    let journal = String::from_utf8(held_by_budget.journal).unwrap();
    held_by_budget.journal = journal.replace(",\"isRestart\":true", "").into();
    held_by_budget.run_through(&plan, "vacate@b");
    assert_eq!(held_by_budget.count(RESTARTS), 1);
    assert_eq!(held_by_budget.count(EVICTIONS), 0);
}

#[test]
fn a_run_that_is_killed_during_a_restart_resumes_and_rolls_back() {
    for has_room in [true, false] {
        let cluster = with_cart(Cluster::stock(), "b");
        let (mut world, plan) = World::planned(&cluster, &to(NEW));
        world.fake.has_room_for_second_pod = has_room;
        let mut kills = world
            .states_at_each_kill(&plan, &Settings::default())
            .unwrap();
        kills.retain(|killed| {
            let last_change = killed.fake.log.last();
            last_change.is_some_and(|change| change.contains("shop/cart"))
        });
        assert!(!kills.is_empty());

        for killed in kills {
            for (settings, range_start) in [
                (Settings::default(), "10.2."),
                (rollback_settings(), "10.1."),
            ] {
                let mut world = killed.clone();
                world.run(&plan, &settings).unwrap();
                let mut pods = cart_pods(&world);
                pods.retain(|pod| pod["status"]["phase"] == "Running");
                assert_eq!(pods.len(), 1);
                let address = pods[0]["status"]["podIP"].as_str().unwrap();
                assert!(address.starts_with(range_start), "{address}");
            }
        }
    }
}
