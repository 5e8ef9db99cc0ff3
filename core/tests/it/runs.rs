//! What a run decides when the cluster does not behave as planned.

use std::time::Duration;

use kuberefit::__runner::{Settings, check_applicable, compare};
use kuberefit::{Error, Plan, Stage};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::fake::Fake;
use crate::process::{World, rollback_settings};

const KUBELITE: &str = "snap.microk8s.daemon-kubelite.service";

fn planned(cluster: &Cluster) -> (World, Plan) {
    let world = World::new(Fake::new(cluster));
    let plan = world.fake.cluster.plan();
    (world, plan)
}

fn until(phase: &str) -> Settings {
    Settings {
        until: Some(phase.into()),
        ..Settings::default()
    }
}

fn skipping(step: &str, settings: Settings) -> Settings {
    Settings {
        skip: [step.to_owned()].into(),
        ..settings
    }
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T, Error>, code: &str, words: &[&str]) {
    let Err(error) = outcome else {
        panic!("expected {code}")
    };
    assert_eq!(error.code(), code, "{error}");
    assert_has(&error.to_string(), words);
}

#[test]
fn a_run_ends_after_the_phase_that_is_named_by_number_or_title() {
    let (mut world, plan) = planned(&Cluster::stock());
    let status = world.run(&plan, &until(" 2 ")).unwrap();
    assert_eq!(status.stage, Stage::Applying);
    assert_eq!(status.done, 5);
    assert_eq!(status.next.as_deref(), Some("detect-by-interface@a"));
    assert_eq!(
        world
            .run(&plan, &until("switch calico to the new pool"))
            .unwrap()
            .next
            .unwrap(),
        "recreate-pods"
    );
    let changes = world.fake.log.len();
    world.run(&plan, &until("2")).unwrap();
    assert_fails(
        world.run(&plan, &until("10")),
        "option-invalid",
        &["8 (Remove the old range)"],
    );
    assert_fails(
        world.run(&plan, &skipping("create-pol", Settings::default())),
        "option-invalid",
        &["create-pool?"],
    );
    assert_eq!(world.fake.log.len(), changes);
}

#[test]
fn a_conflict_shows_both_values_in_either_direction_and_skip_passes_it() {
    let (mut world, plan) = planned(&Cluster::stock());
    let theirs = "--cluster-cidr=10.9.0.0/16\n";
    world.fake.cluster.set(args("b", "kube-proxy"), theirs);
    let words = [
        "edit-kube-proxy@b",
        "expects --cluster-cidr=10.1.0.0/16",
        "finds --cluster-cidr=10.9.0.0/16",
    ];
    assert_fails(world.run(&plan, &Settings::default()), "conflict", &words);
    assert_eq!(
        world
            .run(&plan, &skipping("edit-kube-proxy@b", until("4")))
            .unwrap()
            .skipped,
        ["edit-kube-proxy@b"]
    );
    assert_eq!(
        world.run(&plan, &Settings::default()).unwrap().stage,
        Stage::Applied
    );

    world.fake.cluster.set(args("a", "kube-proxy"), theirs);
    assert_fails(
        world.run(&plan, &rollback_settings()),
        "conflict",
        &["undo-edit-kube-proxy@a", "10.9.0.0/16"],
    );
    assert_fails(
        world.run(&plan, &Settings::default()),
        "journal-rolled-back",
        &[],
    );
    assert_eq!(
        world
            .run(
                &plan,
                &skipping("undo-edit-kube-proxy@a", rollback_settings())
            )
            .unwrap()
            .stage,
        Stage::RolledBack
    );
    assert_eq!(
        [args("a", "kube-proxy"), args("b", "kube-proxy")]
            .map(|path| world.fake.cluster.files[&path].clone()),
        [theirs; 2]
    );
}

#[test]
fn a_finished_step_is_not_looked_at_again_and_one_that_others_did_is_not_undone() {
    let (mut world, plan) = planned(&Cluster::stock());
    let moved = format!("IPv4_CLUSTER_CIDR={NEW}\n");
    world.fake.cluster.set(args("a", "cni-env"), &moved);
    world.run(&plan, &until("4")).unwrap();
    assert!(
        world
            .events
            .contains(&"Skipped (already done): edit-cni-env@a".into())
    );
    world
        .fake
        .cluster
        .set(args("b", "cni-env"), format!("IPv4_CLUSTER_CIDR={OLD}\n"));
    world.run(&plan, &Settings::default()).unwrap();
    world.run(&plan, &rollback_settings()).unwrap();
    assert_eq!(world.count("cni-env"), 1);
    assert_eq!(&world.fake.cluster.files[&args("a", "cni-env")], &moved);
}

#[test]
fn a_change_that_something_undoes_at_once_is_not_fought_over() {
    let (mut world, plan) = planned(&Cluster::stock());
    let agent = world.fake.cluster.agent_range().clone();
    let outcome = world.run_with(&plan, &Settings::default(), |world| {
        *world.fake.cluster.agent_range() = agent.clone();
        false
    });
    assert_fails(outcome, "reverted", &["patch-calico-node"]);
    // The first of the two patches only marks the move as under way.
    assert_eq!(world.count("patch daemonsets"), 2);
}

#[test]
fn a_pool_of_the_same_name_that_someone_else_made_is_not_rolled_back() {
    let (mut world, plan) = planned(&Cluster::stock());
    world.run(&plan, &until("6")).unwrap();
    world.fake.cluster.get("IPPool", "pods-10-2-0-0-16")["metadata"]["uid"] = "theirs".into();
    assert_fails(
        world.run(&plan, &rollback_settings()),
        "conflict",
        &["disable-new-pool", "another object of that name"],
    );
}

#[test]
fn no_second_pod_is_evicted_until_the_first_is_replaced_even_after_a_resume() {
    let (mut world, plan) = planned(&Cluster::stock());
    world.fake.pods_start = false;
    // The first run has the default timeout, and the resumed run has its own.
    for (timeout, limit) in [(None, 600), (Some(Duration::from_secs(45)), 45)] {
        let settings = Settings {
            timeout,
            ..Settings::default()
        };
        let words = [
            &*format!("recreate-pods gave up after {limit} s"),
            "Pod shop/web-0 is Pending",
        ];
        assert_fails(world.run(&plan, &settings), "timeout", &words);
    }
    assert_eq!(world.count("remove pods shop/"), 1);
    // After scaling to zero, the workload has no replacement pod to wait for.
    world.fake.cluster.get("ReplicaSet", "web")["spec"]["replicas"] = 0.into();
    assert_eq!(
        world.run(&plan, &Settings::default()).unwrap().stage,
        Stage::Applied
    );
}

#[test]
fn an_unknown_owner_that_makes_no_new_pod_holds_its_others_back_once() {
    let (mut world, plan) = planned(&Cluster::stock());
    for pod in ["web-0", "web-1"] {
        world.fake.cluster.get("Pod", pod)["metadata"]["ownerReferences"][0]["kind"] =
            "Workflow".into();
    }
    assert_fails(
        world.run(&plan, &Settings::default()),
        "timeout",
        &["Workflow shop/web has not replaced"],
    );
    assert_eq!(world.count("remove pods shop/"), 1);
    assert_eq!(
        world.run(&plan, &Settings::default()).unwrap().stage,
        Stage::Applied
    );
}

#[test]
fn a_pod_that_is_not_ready_goes_first_even_if_another_was_in_hand() {
    let (mut world, plan) = planned(&Cluster::stock());
    let kills = world
        .states_at_each_kill(&plan, &Settings::default())
        .unwrap();
    let mut world = kills
        .into_iter()
        .find(|world| world.has_journalled("started", "recreate-pods"))
        .unwrap();
    world.fake.cluster.get("Pod", "web-1")["status"]["conditions"] = json!([]);
    world.run(&plan, &Settings::default()).unwrap();
    let evictions: Vec<&String> = world
        .fake
        .log
        .iter()
        .filter(|line| line.contains("pods shop/"))
        .collect();
    assert_eq!(
        evictions,
        ["remove pods shop/web-1", "remove pods shop/web-0"]
    );
}

#[test]
fn a_rollback_does_not_delete_a_pool_that_was_there_before_its_step() {
    let (mut world, plan) = planned(&Cluster::stock());
    let mut earlier = world.clone();
    earlier.run(&plan, &until("6")).unwrap();
    world.fake.cluster.objects.push(
        earlier
            .fake
            .cluster
            .get("IPPool", "pods-10-2-0-0-16")
            .clone(),
    );
    world.run(&plan, &Settings::default()).unwrap();
    world.run(&plan, &rollback_settings()).unwrap();
    assert_eq!(world.fake.cluster.pool_ranges(), [NEW, OLD]);
    assert!(
        world.fake.cluster.get("Pod", "web-0")["status"]["podIP"]
            .as_str()
            .unwrap()
            .starts_with("10.1.")
    );
}

#[test]
fn an_eviction_that_is_accepted_and_does_nothing_runs_out_of_time() {
    let (mut world, plan) = planned(&Cluster::stock());
    world.run(&plan, &until("6")).unwrap();
    let pod = world.fake.cluster.get("Pod", "web-0").clone();
    let outcome = world.run_with(&plan, &Settings::default(), |world| {
        *world.fake.cluster.get("Pod", "web-0") = pod.clone();
        false
    });
    assert_fails(
        outcome,
        "timeout",
        &["recreate-pods", "each try left more to do"],
    );
    assert!(world.count("remove pods shop/web-0") < 700);
}

#[test]
fn a_pod_that_comes_back_in_the_old_range_ends_the_run() {
    let (mut world, plan) = planned(&Cluster::stock());
    let mut probed = world.clone();
    let enable = |world: &mut World| {
        world.fake.cluster.get("IPPool", "default-ipv4-ippool")["spec"]["disabled"] = false.into()
    };
    world.run(&plan, &until("6")).unwrap();
    enable(&mut world);
    assert_fails(
        world.run(&plan, &Settings::default()),
        "conflict",
        &["recreate-pods", "Pod shop/web-0 at 10.1."],
    );
    probed.run_through(&plan, "await-tunnels");
    enable(&mut probed);
    assert_fails(
        probed.run(&plan, &Settings::default()),
        "conflict",
        &["probe-new-range", "outside 10.1.0.0/16"],
    );
}

#[test]
fn the_old_pool_stays_while_something_uses_it() {
    let (mut world, plan) = planned(&Cluster::stock());
    world.run(&plan, &until("7")).unwrap();
    world
        .fake
        .cluster
        .objects
        .push(pod("shop/late", "10.1.0.99", None));
    assert_fails(
        world.run(&plan, &Settings::default()),
        "timeout",
        &["check-unused", "Pod shop/late"],
    );
    assert!(world.fake.cluster.pool_ranges().contains(&OLD));
}

/// Three control planes. The plan has just restarted the second, and the API has stayed down.
fn with_the_api_down() -> (World, Plan) {
    let (mut world, plan) = planned(&Cluster::new(
        35,
        &[("a", false), ("b", false), ("c", false)],
    ));
    let outcome = world.run_with(&plan, &Settings::default(), |world| {
        if world.has_journalled("finished", "restart-kubelite@b") {
            world.fake.api_down_until_started = Some(format!("b {KUBELITE}"));
        }
        false
    });
    assert_fails(
        outcome,
        "timeout",
        &["wait-ready@b gave up after 600 s", "connection refused"],
    );
    world.fake.log.clear();
    (world, plan)
}

fn restarts(world: &World) -> Vec<&str> {
    world
        .fake
        .log
        .iter()
        .filter(|line| line.contains("systemctl"))
        .map(|line| line.trim_end_matches(KUBELITE).trim())
        .collect()
}

#[test]
fn with_the_api_down_a_rollback_first_repairs_the_node_that_was_restarted_last() {
    let (mut world, plan) = with_the_api_down();
    assert_eq!(
        world.run(&plan, &rollback_settings()).unwrap().stage,
        Stage::RolledBack
    );
    assert_eq!(
        restarts(&world),
        [
            "run b systemctl restart",
            "run a systemctl restart",
            "run c systemctl restart"
        ]
    );
    let repair = world
        .fake
        .log
        .iter()
        .position(|line| line.contains("systemctl"))
        .unwrap();
    assert!(
        world.fake.log[..repair]
            .iter()
            .all(|line| line.starts_with("write b "))
            && repair == 6
    );
    assert!(
        world.fake.log[repair + 1..]
            .iter()
            .take(12)
            .all(|line| line.starts_with("write "))
    );
}

#[test]
fn with_the_api_down_a_rollback_also_restarts_any_unit_that_has_failed() {
    let (mut world, plan) = with_the_api_down();
    world.fake.api_down_until_started = Some(format!("c {KUBELITE}"));
    world
        .fake
        .units
        .insert(format!("c {KUBELITE}"), ("failed", 7));
    world.run(&plan, &rollback_settings()).unwrap();
    assert_eq!(
        restarts(&world)[1..],
        [
            "run c systemctl reset-failed",
            "run c systemctl restart",
            "run a systemctl restart"
        ]
    );
}

#[test]
fn with_the_api_up_a_unit_that_has_failed_is_restarted_before_anything_waits_for_its_node() {
    let (mut world, plan) = planned(&Cluster::stock());
    world.run(&plan, &until("6")).unwrap();
    world
        .fake
        .units
        .insert(format!("b {KUBELITE}"), ("failed", 7));
    world.fake.log.clear();
    world.run(&plan, &rollback_settings()).unwrap();
    let rest: Vec<&String> = world
        .fake
        .log
        .iter()
        .skip_while(|line| line.starts_with("write "))
        .collect();
    assert!(
        world.fake.log[0].starts_with("write b ") && rest[1].starts_with("run b systemctl restart"),
        "{rest:?}"
    );
    // The rollback restores b's setting for local pods only after it has moved the pods back, so b
    // restarts a second time.
    assert_eq!(
        restarts(&world)[2..4],
        ["run b systemctl restart", "run a systemctl restart"]
    );
}

#[test]
fn a_stop_lets_a_restart_finish_but_not_a_wait() {
    for (step, next) in [
        ("restart-kubelite@a", "wait-ready@a"),
        ("wait-ready@b", "wait-ready@b"),
    ] {
        let (mut world, plan) = planned(&Cluster::stock());
        let outcome = world.run_with(&plan, &Settings::default(), |world| {
            world.has_journalled("started", step)
        });
        assert_fails(outcome, "stopped", &[&format!("at step {next}")]);
        assert_eq!(
            world.run(&plan, &Settings::default()).unwrap().stage,
            Stage::Applied
        );
    }
}

#[test]
fn some_plans_are_refused_whatever_the_cluster() {
    let stock = Cluster::stock();
    assert_eq!(
        check_applicable(&stock.plan()),
        Ok("uid-Namespace-kube-system")
    );
    assert_fails(
        check_applicable(&stock.plan_for(&to("10.152.183.0/24"))),
        "plan-blocked",
        &[],
    );
    assert_fails(
        check_applicable(&stock.clone().without("Namespace").plan()),
        "wrong-cluster",
        &["does not say which cluster"],
    );
    assert_fails(
        check_applicable(
            &stock
                .clone()
                .with(pod("shop/bare", "10.1.0.9", None))
                .plan(),
        ),
        "risk-open",
        &["unmanaged-pods"],
    );
    let predicted = stock.plan().simulate(&stock.snapshot()).unwrap();
    assert_fails(
        check_applicable(&kuberefit::plan(&predicted, &to("10.3.0.0/16")).unwrap()),
        "plan-predicted",
        &[],
    );
}

#[test]
fn a_plan_is_stale_only_if_a_new_one_would_do_otherwise_or_risk_more() {
    let policy = |name: &str| {
        object(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            name,
            json!({"spec": {"cidr": OLD}}),
        )
    };
    let start = Cluster::stock().with(policy("shop/first"));
    let plan = start.plan();
    let check = |fresh: Cluster| compare(&plan, &fresh.snapshot(), &Settings::default());

    let shifted = start.clone().with_file(
        args("a", "kube-proxy"),
        format!("# Note\n\n--cluster-cidr={OLD}\n"),
    );
    check(shifted.with(pod("shop/more", "10.1.0.77", Some("ReplicaSet")))).unwrap();
    assert_fails(
        check(start.clone().with(policy("shop/second"))),
        "plan-stale",
        &["old-range-mentioned", "shop/second"],
    );
    assert_fails(
        check(
            start
                .clone()
                .with_file(args("b", "kubelet"), format!("--pod-cidr={OLD}\n")),
        ),
        "plan-stale",
        &["edit-kubelet@b"],
    );
    assert_fails(
        check(
            start
                .clone()
                .with_route(json!({"dst": "10.2.3.0/24", "dev": "vpn"})),
        ),
        "plan-stale",
        &["range-overlap"],
    );
    assert_fails(
        check(
            start
                .clone()
                .with(pod("shop/stray", "10.77.0.7", Some("ReplicaSet"))),
        ),
        "plan-stale",
        &["it now also needs"],
    );

    assert_fails(
        check(start.clone().with(pool("by-hand", NEW))),
        "plan-stale",
        &["no longer calls for create-pool"],
    );
    let by_label = start.plan_for(
        &"kind: EditTaints\nselector: '!spared'\ntaints: a:NoExecute"
            .parse()
            .unwrap(),
    );
    let mut relabelled = start.clone();
    relabelled.get("Node", "b")["metadata"]["labels"]["spared"] = "yes".into();
    assert_fails(
        compare(&by_label, &relabelled.snapshot(), &Settings::default()),
        "plan-stale",
        &["taint-a:NoExecute@b"],
    );

    let mut replaced = start.clone();
    replaced.get("IPPool", "default-ipv4-ippool")["metadata"]["uid"] = Value::from("another");
    assert_fails(
        check(replaced),
        "conflict",
        &["another object of that name"],
    );
}
