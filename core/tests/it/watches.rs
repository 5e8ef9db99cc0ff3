//! No pod moves while the nodes may still be blind from a restart of the API server.

use std::time::Duration;

use kuberefit::__runner::Settings;
use kuberefit::Plan;

use crate::cluster::*;
use crate::process::World;
use crate::site::*;

const BOTH_RANGES: &str = "pods: 10.2.0.0/16\nservices: 10.96.0.0/20";

#[track_caller]
pub(crate) fn assert_rollback_order(plan: &Plan, wanted: &str) {
    let rollback = plan.rollback(ids(plan)).unwrap();
    let all = Vec::from_iter(rollback.iter().map(|step| step.id.as_str()));
    let mut rest = all.iter();
    for id in wanted.split_whitespace() {
        assert!(
            rest.any(|planned| *planned == id),
            "{id} is missing or early in {all:?}"
        );
    }
}

#[test]
fn the_pods_wait_when_they_move_in_the_middle_of_the_services_move() {
    assert_order(
        &KUBEADM.cluster().plan_to(BOTH_RANGES),
        "edit-api-server@a await-watches edit-flannel vacate@b recreate-node@b",
    );
}

#[test]
fn a_plan_that_moves_one_range_does_not_wait() {
    let same_pods = format!("pods: {OLD}\nservices: 10.96.0.0/20");
    for ranges in ["pods: 10.2.0.0/16", "services: 10.96.0.0/20", &same_pods] {
        let plan = KUBEADM.cluster().plan_to(ranges);
        assert!(!plan.is_empty());
        assert!(!plan.to_json().contains("await-watches"), "{ranges}");
    }
}

#[test]
fn a_rollback_waits_when_the_pods_have_moved_first() {
    let ranges = format!("pods: 10.2.0.0/16\nservices: {OLD}");
    assert_rollback_order(
        &KUBEADM.cluster().plan_to(&ranges),
        "services-undo-edit-api-server@a services-undo-await-watches undo-edit-flannel undo-vacate@b",
    );
}

#[test]
fn ipv6_is_added_and_taken_away_only_once_the_nodes_have_caught_up() {
    let cluster = KUBEADM.cluster().ready_for_ipv6();
    let plan = cluster.plan_to("pods: fd02::/56\nservices: [10.96.0.0/20, fd99::/108]");
    assert_order(
        &plan,
        "edit-api-server@a ipv6-await-watches ipv6-edit-flannel",
    );
    assert_rollback_order(
        &plan,
        "ipv6-services-undo-edit-api-server@a ipv6-services-undo-await-watches \
         ipv6-undo-edit-flannel ipv6-undo-first-restart-flannel@b",
    );
}

#[test]
fn the_wait_takes_two_minutes_even_if_the_timeout_is_shorter() {
    let (mut world, plan) = World::planned(&KUBEADM.cluster(), &change(BOTH_RANGES));
    world.run_through(&plan, "services-note-stale-pods");
    let began = world.clock;
    let settings = Settings {
        timeout: Some(Duration::from_secs(30)),
        ..Settings::default()
    };
    let stopped = world.run_with(&plan, &settings, |world| {
        world.has_journalled("finished", "await-watches")
    });
    assert_eq!(stopped.unwrap_err().code(), "stopped");
    let waited = world.clock.saturating_sub(began).as_secs();
    assert!((120..130).contains(&waited), "{waited}");
}

#[test]
fn kube_proxy_is_replaced_before_the_pods_that_it_sends_calls_to() {
    // The API lists this namespace before kube-system.
    let mut server = pod("default/server", "10.1.0.77", Some("ReplicaSet"));
    server["spec"]["nodeName"] = "a".into();
    let cluster = KUBEADM.cluster().with(server);
    let (mut world, plan) = World::planned(&cluster, &change("services: 10.96.0.0/20"));
    world.run(&plan, &Settings::default()).unwrap();
    let position = |pod: &str| {
        let removal = format!("remove pods {pod}");
        let mut log = world.fake.log.iter();
        log.position(|line| *line == removal).expect(pod)
    };
    assert!(position("kube-system/kube-proxy-b") < position("default/server"));
}
