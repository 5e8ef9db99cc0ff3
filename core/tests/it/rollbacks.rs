//! A rollback is checked against the cluster's current state before it changes anything, because
//! nodes, Services and pods may have come or gone since the run.

use kuberefit::__runner::{Settings, check_applicable};
use kuberefit::Severity::{Blocker, Risk};
use kuberefit::{Intent, Plan, Stage};
use serde_json::json;

use crate::cluster::*;
use crate::process::{World, rollback_settings};
use crate::site::*;

const PODS_MOVE: &str = "pods: 10.2.0.0/16";
const SERVICES_MOVE: &str = "services: 10.96.0.0/20";

fn applied(cluster: &Cluster, fields: &str) -> (World, Plan) {
    let (mut world, plan) = World::planned(cluster, &change(fields));
    world.run(&plan, &Settings::default()).unwrap();
    (world, plan)
}

/// Asserts that the rollback is refused with no change, and returns the error's message.
#[track_caller]
fn refusal(world: &mut World, plan: &Plan, code: &str) -> String {
    let changes = world.fake.log.len();
    let error = world.run(plan, &rollback_settings()).unwrap_err();
    assert_eq!(error.code(), code, "{error}");
    assert_eq!(world.fake.log.len(), changes);
    assert!(!String::from_utf8_lossy(&world.journal).contains("rollingBack"));
    error.to_string()
}

fn accepting(code: &str) -> Settings {
    Settings {
        accept: [code.to_owned()].into(),
        ..rollback_settings()
    }
}

#[test]
fn a_preview_shows_the_steps_and_cannot_be_applied() {
    let (world, plan) = applied(&KUBEADM.cluster(), PODS_MOVE);
    let preview = world.preview_rollback(&plan);
    assert_has(
        &preview.to_string(),
        &[
            "Roll back: Move the pods",
            "No risk was found",
            "The rollback evicts 2 pods.",
        ],
    );
    assert_order(&preview, "undo-vacate@b undo-recreate-node@b");

    let stored = Plan::from_json(preview.to_json()).unwrap();
    assert_eq!(stored, preview);
    assert_eq!(
        check_applicable(&stored).unwrap_err().code(),
        "plan-invalid"
    );
}

#[test]
fn a_node_that_is_gone_refuses_the_rollback_and_the_intent_in_the_refusal_repairs_the_cluster() {
    let (mut world, plan) = applied(&KUBEADM.cluster(), PODS_MOVE);
    let cluster = &mut world.fake.cluster;
    cluster
        .objects
        .retain(|object| object["metadata"]["name"] != "b" && object["spec"]["nodeName"] != "b");
    cluster
        .files
        .retain(|path, _| !path.starts_with("nodes/b/"));

    assert_has(
        &finding_text(&world.preview_rollback(&plan), Blocker, "node-gone"),
        &["[Node b]"],
    );
    let message = refusal(&mut world, &plan, "conflict");
    let repair: Intent = message[message.find('{').unwrap()..].parse().unwrap();
    let mut repaired = world.fake.cluster.after(&repair);
    assert_eq!(repaired.get("Node", "a")["spec"]["podCIDR"], "10.1.0.0/24");
}

#[test]
fn a_node_that_has_joined_in_the_new_range_refuses_the_rollback() {
    let (mut world, plan) = applied(&KUBEADM.cluster(), PODS_MOVE);
    let spec = json!({"spec": {"podCIDR": "10.2.2.0/24", "podCIDRs": ["10.2.2.0/24"]}});
    world
        .fake
        .cluster
        .objects
        .push(object("v1", "Node", "c", spec));
    assert_has(
        &refusal(&mut world, &plan, "conflict"),
        &["have joined since", "(Node c)"],
    );
}

#[test]
fn an_old_copy_of_the_journal_is_refused() {
    let (mut world, plan) = World::planned(&KUBEADM.cluster(), &change(PODS_MOVE));
    world.run_through(&plan, "recreate-node@b");
    let copy = world.journal.clone();
    world.run(&plan, &Settings::default()).unwrap();

    world.journal = copy;
    let finding = finding_text(&world.preview_rollback(&plan), Blocker, "journal-behind");
    assert_has(&finding, &["Node a: step recreate-node@a is done"]);
    refusal(&mut world, &plan, "conflict");
}

#[test]
fn a_service_made_since_refuses_the_rollback_until_it_is_deleted() {
    let (mut world, plan) = applied(&KUBEADM.cluster(), SERVICES_MOVE);
    world
        .fake
        .cluster
        .objects
        .push(service("shop/later", &["10.96.3.3"], json!({})));
    let message = refusal(&mut world, &plan, "conflict");
    assert_has(
        &message,
        &[
            "Service shop/later: 10.96.3.3",
            "services: [\"10.152.183.0/24\"]",
        ],
    );

    world.fake.cluster.objects.pop();
    assert_eq!(
        world.run(&plan, &rollback_settings()).unwrap().stage,
        Stage::RolledBack
    );
}

#[test]
fn a_setting_that_someone_has_changed_refuses_the_rollback_before_its_first_step() {
    let (mut world, plan) = applied(&KUBEADM.cluster(), PODS_MOVE);
    world.fake.cluster.get("ConfigMap", "kube-proxy")["data"]["config.conf"] =
        "clusterCIDR: 10.0.0.0/8".into();
    let message = refusal(&mut world, &plan, "conflict");
    assert_has(
        &message,
        &["ConfigMap kube-system/kube-proxy", "10.0.0.0/8"],
    );
}

#[test]
fn a_bare_pod_made_since_is_a_risk_even_if_the_intent_accepted_that_of_its_day() {
    let (mut world, plan) = applied(
        &KUBEADM.cluster(),
        &format!("{PODS_MOVE}\naccept: unmanaged-pods"),
    );
    let mut bare = pod("ops/debug", "10.2.1.9", None);
    bare["spec"]["nodeName"] = "b".into();
    world.fake.cluster.objects.push(bare);

    assert_has(
        &refusal(&mut world, &plan, "risk-open"),
        &["Pod ops/debug", "set to unmanaged-pods"],
    );
    let misspelt = world.run(&plan, &accepting("unmanaged-pod")).unwrap_err();
    assert_has(&misspelt.to_string(), &["did you mean unmanaged-pods?"]);
    let status = world.run(&plan, &accepting("unmanaged-pods")).unwrap();
    assert_eq!(status.stage, Stage::RolledBack);
}

#[test]
fn a_bare_pod_in_the_new_pool_refuses_the_rollback() {
    let (mut world, plan) = applied(&Cluster::stock(), PODS_MOVE);
    world
        .fake
        .cluster
        .objects
        .push(pod("ops/debug", "10.2.1.9", None));
    assert_has(
        &refusal(&mut world, &plan, "conflict"),
        &["(Pod ops/debug)", "Delete them"],
    );
}

#[test]
fn a_bare_pod_that_the_move_has_deleted_does_not_forbid_the_rollback() {
    let cluster = Cluster::stock().with(pod("ops/debug", "10.1.0.9", None));
    let (mut world, plan) = applied(&cluster, PODS_MOVE);
    let warning = "A rollback does not bring back the deleted pods: ops/debug.";
    assert_has(&world.preview_rollback(&plan).to_string(), &[warning]);
    assert_eq!(
        world.run(&plan, &rollback_settings()).unwrap().stage,
        Stage::RolledBack
    );
    assert_eq!(world.fake.cluster.pool_ranges(), [OLD]);
}

#[test]
fn dns_that_has_been_pinned_to_one_node_since_is_a_risk() {
    let (mut world, plan) = applied(&KUBEADM.cluster(), PODS_MOVE);
    world
        .fake
        .cluster
        .objects
        .extend(crate::disruption::pinned_dns("10.2.0"));
    let finding = finding_text(&world.preview_rollback(&plan), Risk, "dns-outage");
    assert_has(&finding, &["Deployment kube-system/coredns"]);
    refusal(&mut world, &plan, "risk-open");
}

#[test]
fn the_check_can_be_skipped() {
    let (mut world, plan) = applied(&KUBEADM.cluster(), PODS_MOVE);
    let mut bare = pod("ops/debug", "10.2.1.9", None);
    bare["spec"]["nodeName"] = "b".into();
    world.fake.cluster.objects.push(bare);
    let unchecked = Settings {
        skip: ["check-rollback".to_owned()].into(),
        ..rollback_settings()
    };
    assert_eq!(
        world.run(&plan, &unchecked).unwrap().stage,
        Stage::RolledBack
    );
}

#[test]
fn a_rollback_of_the_services_replaces_only_the_pods_that_have_started_since() {
    let (mut world, plan) = World::planned(&KUBEADM.cluster(), &change(SERVICES_MOVE));
    let replacement = plan
        .phases()
        .iter()
        .position(|phase| phase.title == "Replace the pods")
        .unwrap();
    let until = Settings {
        until: Some(replacement.to_string()),
        ..Settings::default()
    };
    world.run(&plan, &until).unwrap();
    world.fake.cluster.get("Pod", "web-1")["metadata"]["uid"] = "started-since".into();

    assert_eq!(
        world.run(&plan, &rollback_settings()).unwrap().stage,
        Stage::RolledBack
    );
    assert_eq!(world.count("remove pods shop/web-0"), 0);
    assert_eq!(world.count("remove pods shop/web-1"), 1);
}

#[test]
fn a_service_that_has_taken_anothers_old_address_refuses_the_rollback() {
    let (mut world, plan) = World::planned(&KUBEADM.cluster(), &change(SERVICES_MOVE));
    world.run_through(&plan, "services-recreate-shop/web");
    world
        .fake
        .cluster
        .objects
        .push(service("shop/later", &["10.152.183.77"], json!({})));
    assert_has(
        &refusal(&mut world, &plan, "conflict"),
        &["Service shop/later: 10.152.183.77"],
    );
}

#[test]
fn a_bare_pod_with_the_new_dns_address_is_a_risk() {
    let (mut world, plan) = applied(&KUBEADM.cluster(), SERVICES_MOVE);
    world
        .fake
        .cluster
        .objects
        .push(pod("ops/debug", "10.1.1.9", None));
    assert_has(
        &finding_text(&world.preview_rollback(&plan), Risk, "pods-stale"),
        &["[Pod ops/debug]"],
    );
}

#[test]
fn a_host_that_cannot_be_read_is_a_risk_and_a_probe_pod_is_none() {
    let (mut world, plan) = applied(&KUBEADM.cluster(), PODS_MOVE);
    let mut probe = pod("kube-system/probe", "10.2.1.9", None);
    probe["metadata"]["labels"]["kuberefit/probe"] = "killed-run".into();
    probe["spec"]["nodeName"] = "b".into();
    world.fake.cluster.objects.push(probe);
    world
        .fake
        .cluster
        .files
        .retain(|path, _| !path.starts_with("nodes/b/"));

    let preview = world.preview_rollback(&plan);
    assert_eq!(codes(&preview), ["not-checked"]);
    assert_has(
        &finding_text(&preview, Risk, "not-checked"),
        &["[Node b: its host]"],
    );
}

#[test]
fn a_broken_file_that_the_run_has_not_touched_does_not_stop_the_rollback() {
    let (mut world, plan) = World::planned(&KUBEADM.cluster(), &change(PODS_MOVE));
    world.run_through(&plan, "open-node@b");
    world
        .fake
        .cluster
        .set("nodes/b/files/etc/environment", "no_proxy=\"never closed\n");
    assert_eq!(
        world.run(&plan, &rollback_settings()).unwrap().stage,
        Stage::RolledBack
    );
}
