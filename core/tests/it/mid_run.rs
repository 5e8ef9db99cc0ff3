//! People and controllers keep changing a cluster while a run is under way.

use kuberefit::__runner::{Settings, refuse_to_cut_off_runner_pod};
use kuberefit::{Plan, Stage};
use serde_json::json;

use crate::cluster::*;
use crate::nodes;
use crate::process::World;
use crate::site::*;

const PODS_MOVE: &str = "pods: 10.2.0.0/16";
const SERVICES_MOVE: &str = "services: 10.96.0.0/20";

#[test]
fn a_node_is_left_alone_if_the_networks_settings_have_been_reverted() {
    let (mut world, plan) = World::planned(&KUBEADM.cluster(), &change(PODS_MOVE));
    let original = world.fake.cluster.get("ConfigMap", "kube-flannel-cfg")["data"].clone();
    world.run_through(&plan, "open-node@b");
    let settings = &mut world.fake.cluster.get("ConfigMap", "kube-flannel-cfg")["data"];
    let edited = std::mem::replace(settings, original);

    let error = world.run(&plan, &Settings::default()).unwrap_err();
    assert_eq!(error.code(), "reverted");
    assert!(world.fake.cluster.get("Node", "a")["spec"]["unschedulable"].is_null());

    world.fake.cluster.get("ConfigMap", "kube-flannel-cfg")["data"] = edited;
    assert_eq!(
        world.run(&plan, &Settings::default()).unwrap().stage,
        Stage::Applied
    );
}

#[test]
fn a_service_made_in_the_old_range_is_named_before_its_service_cidr_is_deleted() {
    let (mut world, plan) = World::planned(&KUBEADM.cluster(), &change(SERVICES_MOVE));
    world
        .fake
        .cluster
        .objects
        .push(service("shop/later", &["10.152.183.99"], json!({})));
    let error = world.run(&plan, &Settings::default()).unwrap_err();
    assert_has(&error.to_string(), &["shop/later (10.152.183.99)"]);
    assert_eq!(world.count("remove servicecidrs"), 0);

    world
        .fake
        .cluster
        .objects
        .retain(|object| object["metadata"]["name"] != "later");
    assert_eq!(
        world.run(&plan, &Settings::default()).unwrap().stage,
        Stage::Applied
    );
}

#[test]
fn a_service_is_not_deleted_if_admission_would_change_it() {
    let (mut world, plan) = World::planned(&KUBEADM.cluster(), &change(SERVICES_MOVE));
    world.fake.service_admission = json!({"loadBalancerClass": "service.k8s.aws/nlb"});
    let error = world.run(&plan, &Settings::default()).unwrap_err();
    assert_eq!(error.code(), "admission-changes-spec");
    assert_has(&error.to_string(), &["spec.loadBalancerClass"]);
    assert_eq!(
        world.count("remove services default/") + world.count("remove services shop/"),
        0
    );
}

#[test]
fn a_recreated_service_gets_its_field_managers_back() {
    let managers = json!([{"manager": "flux", "operation": "Apply", "fieldsV1": {"f:metadata": {"f:labels": {"f:team": {}}}}}]);
    let (mut world, plan) = World::planned(&KUBEADM.cluster(), &change(SERVICES_MOVE));
    world.fake.cluster.get("Service", "web")["metadata"]["managedFields"] = managers.clone();
    world.run(&plan, &Settings::default()).unwrap();
    let recreated = world.fake.cluster.get("Service", "web");
    assert_eq!(recreated["spec"]["clusterIP"], "10.96.0.77");
    assert_eq!(recreated["metadata"]["managedFields"], managers);
}

#[test]
fn a_plan_that_would_cut_off_the_runs_own_pod_is_refused() {
    let mut on_host_network = pod("ops/runner", "192.168.1.11", None);
    on_host_network["spec"] = json!({"nodeName": "b", "hostNetwork": true});
    let cluster = KUBEADM.cluster().with(on_host_network);
    let verdict = |fields: &str, pod_uid: &str| {
        let plan = cluster.plan_to(fields);
        let outcome =
            refuse_to_cut_off_runner_pod(&plan, &cluster.snapshot(), &Settings::default(), pod_uid);
        outcome.map_err(|error| error.to_string())
    };
    assert_has(
        &verdict(PODS_MOVE, "uid-Pod-shop/web-1").unwrap_err(),
        &["Pod shop/web-1", "vacate@b would evict"],
    );
    assert_has(
        &verdict(SERVICES_MOVE, "uid-Pod-ops/runner").unwrap_err(),
        &["reaches the API server"],
    );
    assert_eq!(verdict(PODS_MOVE, "uid-Pod-ops/runner"), Ok(()));
    assert_eq!(verdict(SERVICES_MOVE, "a-pod-of-another-cluster"), Ok(()));
}

#[test]
fn a_new_risk_stops_a_rename_before_the_reset_unless_its_release_did_not_know_that_risk() {
    let (world, plan) = World::planned(&nodes::stock(), &nodes::rename());
    let mut stored: serde_json::Value = plan.to_json().parse().unwrap();
    let findings = stored["findings"].as_array_mut().unwrap();
    // The first release wrote no note about a backup.
    findings.retain(|finding| finding["code"] != "no-backup");
    let plan_of_first_release = Plan::from_json(stored.to_string()).unwrap();

    let run_with_new_risk = |plan: &Plan| {
        let mut world = world.clone();
        world.run_through(plan, "drain@w1");
        let data = json!({"data": {"kubelet": "serverTLSBootstrap: true"}});
        let settings = object("v1", "ConfigMap", "kube-system/kubelet-config", data);
        let objects = &mut world.fake.cluster.objects;
        objects.retain(|object| object["metadata"]["name"] != "kubelet-config");
        objects.push(settings);
        world.run(plan, &Settings::default())
    };
    let error = run_with_new_risk(&plan).unwrap_err();
    assert_has(&error.to_string(), &["the risk csr-needs-approval"]);
    let status = run_with_new_risk(&plan_of_first_release).unwrap();
    assert_eq!(status.stage, Stage::Applied);
}
