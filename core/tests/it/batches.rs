//! `maxUnavailable`: which nodes move together, and how a run treats the steps of a batch.

use kuberefit::__runner::Settings;
use kuberefit::Severity::Note;
use kuberefit::{Intent, Plan, Stage};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::process::{World, rollback_settings};
use crate::site::*;

const WORKERS: [&str; 5] = ["c", "d", "e", "f", "g"];

fn wide() -> Cluster {
    KUBEADM.cluster().with_workers(WORKERS)
}

fn moving(most: &str) -> Intent {
    change(&format!("pods: 10.2.0.0/16\nmaxUnavailable: {most}"))
}

/// The nodes whose steps of this name run together, such as `b | c d | a`.
fn batches_of(plan: &Plan, step_name: &str) -> String {
    let steps = plan.steps().filter_map(|step| {
        let node = step.id.strip_prefix(step_name)?.strip_prefix('@')?;
        Some((node, json!(step)["batch"]["name"].take()))
    });
    let steps = Vec::from_iter(steps);
    let batches = steps.chunk_by(|(_, batch), (_, next)| batch == next && !batch.is_null());
    let names = batches.map(|batch| Vec::from_iter(batch.iter().map(|(node, _)| *node)).join(" "));
    Vec::from_iter(names).join(" | ")
}

fn batches(cluster: &Cluster, most: &str) -> String {
    batches_of(&cluster.plan_for(&moving(most)), "vacate")
}

fn lowered(cluster: &Cluster, most: &str) -> String {
    finding_text(
        &cluster.plan_for(&moving(most)),
        Note,
        "max-unavailable-lowered",
    )
}

fn for_each_pod(cluster: &mut Cluster, edit: impl Fn(&mut Value)) {
    let objects = cluster.objects.iter_mut();
    objects
        .filter(|object| object["kind"] == "Pod")
        .for_each(edit);
}

#[test]
fn one_canary_goes_first_and_the_others_in_batches() {
    assert_eq!(batches(&wide(), "1"), "b | c | d | e | f | g | a");
    assert_eq!(batches(&wide(), "3"), "b | c d e | f g a");
    assert_eq!(batches(&wide(), "' 40 %'"), "b | c d | e f | g a");
    assert_eq!(batches(&wide(), "1%"), batches(&wide(), "1"));

    let plan = wide().plan_for(&moving("3"));
    assert!(!codes(&plan).contains(&"max-unavailable-lowered"));
    assert_has(
        &plan.to_string(),
        &[
            "3 batches: (b), (c, d and e) and (f, g and a)",
            ", in batches:",
        ],
    );
    assert!(plan.estimated_duration() < wide().plan_for(&moving("1")).estimated_duration() * 2 / 3);
    wide().after(&moving("3"));
}

#[test]
fn the_canary_is_the_worker_with_the_fewest_pods() {
    let mut cluster = wide();
    cluster
        .objects
        .retain(|object| object["metadata"]["name"] != "only-e");
    assert_eq!(batches(&cluster, "3"), "e | b c d | f g a");
}

#[test]
fn a_number_of_nodes_that_makes_no_sense_is_refused_with_its_line() {
    for text in ["0", "0%", "101%", "-1", "1.5", "many", "[2]"] {
        let intent = format!("kind: ChangeCidr\npods: 10.2.0.0/16\nmaxUnavailable: {text}");
        let error = intent.parse::<Intent>().unwrap_err();
        assert_has(&error.to_string(), &["line 3", "maxUnavailable"]);
    }
    for text in ["3", "10%"] {
        let intent = moving(text);
        assert_eq!(json!(intent).to_string().parse::<Intent>().unwrap(), intent);
    }
}

#[test]
fn a_batch_stays_in_one_zone_and_leaves_it_a_node() {
    let mut cluster = wide();
    for (node, zone) in WORKERS.into_iter().zip(["x", "y"].iter().cycle()) {
        cluster.get("Node", node)["metadata"]["labels"]["topology.kubernetes.io/zone"] =
            json!(zone);
    }
    assert_eq!(batches(&cluster, "5"), "b | c e | d | f | g | a");
    assert_has(
        &lowered(&cluster, "5"),
        &["from 5 nodes to 2", "one zone", "none of its nodes"],
    );
}

#[test]
fn no_two_control_planes_move_together() {
    let mut cluster = wide();
    for node in ["f", "g"] {
        cluster.get("Node", node)["metadata"]["labels"] =
            json!({"node-role.kubernetes.io/control-plane": ""});
        for path in [SERVER, MANAGER] {
            let manifest = cluster.files[path].clone();
            cluster.set(path.replace("/a/", &format!("/{node}/")), manifest);
        }
    }
    assert_eq!(batches(&cluster, "100%"), "b | c d e a | f | g");
}

#[test]
fn a_batch_takes_no_more_pods_than_a_budget_or_a_workload_can_spare() {
    let mut one_workload = wide();
    for_each_pod(&mut one_workload, |pod| {
        pod["metadata"]["ownerReferences"][0]["name"] = "web".into();
        pod["metadata"]["labels"] = json!({"app": "web"});
    });
    assert_has(
        &lowered(&one_workload, "3"),
        &["from 3 nodes to 1", "could not spare"],
    );

    let budget = json!({"spec": {"selector": {"matchLabels": {"app": "web"}}}, "status": {"disruptionsAllowed": 2}});
    let with_budget = one_workload.with(object(
        "policy/v1",
        "PodDisruptionBudget",
        "shop/web",
        budget,
    ));
    assert_eq!(batches(&with_budget, "3"), "b | c d | e f | g a");
}

#[test]
fn a_batch_that_would_leave_the_pods_no_room_is_made_smaller() {
    let mut cluster = wide();
    for node in cluster.node_names() {
        cluster.get("Node", &node)["status"]["allocatable"] = json!({"cpu": "3", "pods": "110"});
    }
    for_each_pod(&mut cluster, |pod| {
        pod["spec"]["containers"] =
            json!([{"name": "main", "resources": {"requests": {"cpu": "2"}}}]);
    });
    // Seven pods need 14 of the 21 processors, so two nodes can be spared.
    assert_eq!(batches(&cluster, "100%"), "b | c d | e f | g a");
    assert_has(
        &lowered(&cluster, "100%"),
        &["from 7 nodes to 2", "no room"],
    );
    // Even pods that request nothing need one node.
    assert_eq!(
        batches(&KUBEADM.cluster().with_workers(["c"]), "100%"),
        "b | c a"
    );
}

#[test]
fn a_move_of_the_services_restarts_the_kubelets_in_batches() {
    let plan = wide().plan_to("services: 10.96.0.0/20\nmaxUnavailable: 3");
    assert_eq!(
        batches_of(&plan, "services-restart-kubelet"),
        "a | b c d | e f g"
    );
}

/// Where an event about a step is in the journal.
fn position(world: &World, event: &str, step: &str) -> Option<usize> {
    String::from_utf8_lossy(&world.journal).find(&format!(r#""{event}","step":"{step}""#))
}

#[test]
fn the_nodes_of_a_batch_overlap_and_the_batches_do_not() {
    let (mut world, plan) = World::planned(&wide(), &moving("3"));
    assert_eq!(
        world.run(&plan, &Settings::default()).unwrap().stage,
        Stage::Applied
    );
    let at = |event: &str, step: &str| position(&world, event, step).unwrap();
    assert!(at("finished", "open-node@b") < at("started", "check-host@c"));
    for (node, next) in [("c", "d"), ("d", "e"), ("e", "c")] {
        assert!(
            at("finished", &format!("cordon@{next}"))
                < at("finished", &format!("recreate-node@{node}"))
        );
        assert!(at("finished", &format!("open-node@{node}")) < at("started", "check-host@f"));
    }
}

#[test]
fn a_plan_without_batches_takes_one_step_at_a_time() {
    let (mut world, plan) = World::planned(&wide(), &moving("3"));
    let mut stored = json!(plan);
    for phase in stored["phases"].as_array_mut().unwrap() {
        for step in phase["steps"].as_array_mut().unwrap() {
            step.as_object_mut().unwrap().remove("batch");
        }
    }
    let plan = Plan::from_json(stored.to_string()).unwrap();
    world.run(&plan, &Settings::default()).unwrap();
    let finishes = ids(&plan)
        .into_iter()
        .map(|id| position(&world, "finished", id).unwrap());
    assert!(finishes.is_sorted());
}

#[test]
fn after_a_failure_the_batch_finishes_its_other_nodes_and_no_further_batch_begins() {
    let (mut world, plan) = World::planned(&wide(), &moving("3"));
    world.fake.crashing_unit = Some("d kubelet.service".into());
    let error = world.run(&plan, &Settings::default()).unwrap_err();
    assert_has(&error.to_string(), &["restart-kubelet@d gave up"]);
    assert!(position(&world, "finished", "open-node@e").is_some());
    assert_eq!(position(&world, "started", "check-host@f"), None);

    world.fake.crashing_unit = None;
    let mut rolled_back = world.clone();
    assert_eq!(
        rolled_back.run(&plan, &rollback_settings()).unwrap().stage,
        Stage::RolledBack
    );
    assert!(
        !json!(rolled_back.fake.cluster.all("Node"))
            .to_string()
            .contains("kuberefit/")
    );
    assert_eq!(
        world.run(&plan, &Settings::default()).unwrap().stage,
        Stage::Applied
    );
}

#[test]
fn a_stop_ends_every_node_of_the_batch() {
    let (mut world, plan) = World::planned(&wide(), &moving("3"));
    world.run_through(&plan, "recreate-node@c");
    assert_eq!(position(&world, "started", "probe-node@e"), None);
    assert_eq!(
        world.run(&plan, &Settings::default()).unwrap().stage,
        Stage::Applied
    );
}

#[test]
fn replicas_that_have_come_to_share_a_batch_are_not_evicted_together() {
    let (mut world, plan) = World::planned(&wide(), &moving("3"));
    world.run_through(&plan, "open-node@b");
    let mut replica_set = object(
        "apps/v1",
        "ReplicaSet",
        "shop/c",
        json!({"spec": {"replicas": 2}}),
    );
    replica_set["metadata"]["uid"] = "uid-c".into();
    world.fake.cluster.objects.push(replica_set);
    let owners = world.fake.cluster.get("Pod", "only-c")["metadata"]["ownerReferences"].clone();
    world.fake.cluster.get("Pod", "only-d")["metadata"]["ownerReferences"] = owners;

    world.fake.pods_start = false;
    let stop_when_waiting = |world: &mut World| world.clock.as_secs() > 5;
    _ = world.run_with(&plan, &Settings::default(), stop_when_waiting);
    assert_eq!(
        world.count("remove pods shop/only-c") + world.count("remove pods shop/only-d"),
        1
    );
    assert_has(
        &world.events.join("\n"),
        &["is replacing a pod of another node"],
    );
}

#[test]
fn only_the_canarys_pods_are_evicted_twice() {
    for most in ["1", "3"] {
        let (mut world, plan) = World::planned(&wide(), &moving(most));
        world.run(&plan, &Settings::default()).unwrap();
        for node in WORKERS {
            assert_eq!(world.count(&format!("remove pods shop/only-{node}")), 1);
        }
        assert_eq!(world.count("remove pods shop/web-1"), 2);
        assert!(
            !json!(world.fake.cluster.all("Node"))
                .to_string()
                .contains("PreferNoSchedule")
        );
    }
}

#[test]
fn a_new_plan_removes_the_taints_of_an_abandoned_move() {
    let (mut world, plan) = World::planned(&wide(), &moving("1"));
    world.run_through(&plan, "steer-away@g");
    let back = world.fake.cluster.changed(&format!("pods: {OLD}"));
    assert!(!json!(back).to_string().contains("kuberefit"));
}

#[test]
fn a_move_of_both_ranges_replaces_no_pod_more_often_than_the_pods_move_alone() {
    for site in [KUBEADM, MICROK8S] {
        let removals = |fields: &str| {
            let (mut world, plan) = World::planned(&site.cluster(), &change(fields));
            world.run(&plan, &Settings::default()).unwrap();
            ["web-0", "web-1"].map(|pod| world.count(&format!("remove pods shop/{pod}")))
        };
        let both = removals("pods: 10.2.0.0/16\nservices: 10.96.0.0/20");
        assert_eq!(both, removals("pods: 10.2.0.0/16"));
        assert!(!both.contains(&0));
    }
}

#[test]
fn the_services_can_take_over_the_range_that_the_pods_leave() {
    let plan = KUBEADM
        .cluster()
        .plan_to("pods: 10.2.0.0/16\nservices: 10.1.0.0/20");
    assert_order(&plan, "vacate@b recreate-default/kubernetes renew-pods");
}

#[test]
fn a_batch_never_takes_all_the_nodes_that_a_workload_can_run_on() {
    let mut cluster = wide();
    for node in ["c", "d"] {
        cluster.get("Node", node)["metadata"]["labels"]["pool"] = "db".into();
    }
    cluster.get("Pod", "only-c")["spec"]["nodeSelector"] = json!({"pool": "db"});
    assert_eq!(batches(&cluster, "3"), "b | c e f | d g a");
}
