//! What a run checks around a restart, before a reset, and between the changes of a long step.

use kuberefit::__runner::Settings;
use kuberefit::Stage;
use serde_json::json;

use crate::cluster::*;
use crate::nodes;
use crate::process::{World, rollback_settings};
use crate::site::*;

const MOVE: &str = "services: 10.96.0.0/20";

#[test]
fn a_kubelet_that_is_active_only_between_crashes_ends_the_run_at_its_node() {
    let (mut world, plan) = World::planned(&KUBEADM.cluster(), &change(MOVE));
    world.fake.crashing_unit = Some("a kubelet.service".into());
    let error = world.run(&plan, &Settings::default()).unwrap_err();
    assert_has(
        &error.to_string(),
        &[
            "services-restart-kubelet@a gave up",
            "checking that it stays up",
        ],
    );
    assert_eq!(world.count("restart kubelet.service"), 1);
}

#[test]
fn before_1_35_the_next_kubelet_waits_for_the_pods_that_were_ready_even_after_a_resume() {
    let set_ready = |world: &mut World, status: &str| {
        world.fake.cluster.get("Pod", "web-0")["status"]["conditions"] =
            json!([{"type": "Ready", "status": status}]);
    };
    let (mut world, plan) = World::planned(&KUBEADM.cluster(), &change(MOVE));
    let mut never_ready = world.clone();
    world.run_through(&plan, "services-restart-kubelet@a");
    set_ready(&mut world, "False");
    let error = world.run(&plan, &Settings::default()).unwrap_err();
    assert_has(
        &error.to_string(),
        &["services-wait-pods@a gave up", "Pod shop/web-0"],
    );
    assert_eq!(world.count("restart kubelet.service"), 1);
    set_ready(&mut world, "True");
    assert_eq!(
        world.run(&plan, &Settings::default()).unwrap().stage,
        Stage::Applied
    );

    set_ready(&mut never_ready, "False");
    never_ready.run_through(&plan, "services-restart-kubelet@b");
    assert!(
        !Site {
            minor: 35,
            ..KUBEADM
        }
        .cluster()
        .plan_to(MOVE)
        .to_json()
        .contains("wait-pods")
    );
}

#[test]
fn skipping_the_reset_does_not_skip_the_last_look_before_the_node_is_deleted() {
    let (mut world, plan) = World::planned(&nodes::stock(), &nodes::rename());
    world
        .run(
            &plan,
            &Settings {
                until: Some("2".into()),
                ..Settings::default()
            },
        )
        .unwrap();
    world.fake.cluster.get("Node", "w1")["metadata"]["labels"]["late"] = "yes".into();
    let skipping = Settings {
        skip: ["reset@w1".to_owned()].into(),
        ..Settings::default()
    };
    // The second run finds the step skipped in its journal.
    for settings in [skipping, Settings::default()] {
        assert_eq!(
            world.run(&plan, &settings).unwrap_err().code(),
            "plan-stale"
        );
        assert_eq!(world.count("remove nodes"), 0);
    }
}

#[test]
fn a_step_that_deletes_every_pod_hears_a_stop_between_batches() {
    let flag = "- --enable-admission-plugins=DenyServiceExternalIPs\n    - --tls";
    let mut cluster = KUBEADM.cluster().edited(SERVER, "- --tls", flag);
    cluster.objects.extend((0..100).map(|index| {
        pod(
            &format!("shop/many-{index}"),
            "10.1.0.9",
            Some("ReplicaSet"),
        )
    }));
    for object in &mut cluster.objects {
        if object["kind"] == "Pod" {
            object["spec"]["nodeName"] = "a".into();
        }
    }
    let (mut world, plan) = World::planned(&cluster, &change(MOVE));
    let stopped = world.run_with(&plan, &Settings::default(), |world| {
        world.count("remove pods shop/many") > 0
    });
    assert_has(
        &stopped.unwrap_err().to_string(),
        &["stopped at step services-renew-pods"],
    );
    assert!(world.count("remove pods shop/many") <= 32);
    world.run(&plan, &Settings::default()).unwrap();
    assert_eq!(world.count("remove pods shop/many"), 100);
}

#[test]
fn a_rollback_brings_a_workers_kubelite_back_before_it_waits_for_that_worker() {
    let (mut world, plan) = World::planned(&MICROK8S.cluster(), &change(MOVE));
    world.run_through(&plan, "services-dns-restart-kubelite@b");
    let unit = "b snap.microk8s.daemon-kubelite.service";
    world.fake.units.insert(unit.into(), ("failed", 7));
    let watch = |world: &mut World| {
        let waits = String::from_utf8_lossy(&world.journal).contains("services-undo-wait-");
        let is_back = world.fake.units[unit].0 == "active"
            && world.fake.cluster.files[&args("b", "kubelet")].contains("10.152.183.10");
        assert!(!waits || is_back);
        false
    };
    assert_eq!(
        world
            .run_with(&plan, &rollback_settings(), watch)
            .unwrap()
            .stage,
        Stage::RolledBack
    );
}

#[test]
fn with_the_api_down_the_control_plane_is_suspected_and_not_the_worker_that_was_reconnected_after_it()
 {
    let (mut world, plan) = World::planned(&MICROK8S.cluster(), &change("pods: 10.2.0.0/16"));
    world.run_through(&plan, "reconnect-to-a@b");
    world.fake.api_down_until_started = Some("a snap.microk8s.daemon-kubelite.service".into());
    assert_eq!(
        world.run(&plan, &rollback_settings()).unwrap().stage,
        Stage::RolledBack
    );
}

#[test]
fn a_kube_proxy_that_its_node_selector_turns_off_is_not_waited_for() {
    let selector =
        json!({"spec": {"template": {"spec": {"nodeSelector": {"non-calico": "true"}}}}});
    let cluster = nodes::merged(KUBEADM.cluster(), "DaemonSet", "kube-proxy", selector);
    let (mut world, plan) = World::planned(&cluster, &to(NEW));
    let is_kube_proxy = |name: &str| name.starts_with("kube-proxy-");
    let objects = &mut world.fake.cluster.objects;
    objects.retain(|object| !is_kube_proxy(object["metadata"]["name"].as_str().unwrap()));
    assert!(ids(&plan).contains(&"restart-kube-proxy@b"));
    let status = world.run(&plan, &Settings::default()).unwrap();
    assert_eq!(status.stage, Stage::Applied);
}
