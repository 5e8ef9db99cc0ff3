//! The laws of every job, on the plans that change control planes, and what those plans must leave behind.

use kuberefit::__runner::{Settings, compare};
use kuberefit::{Plan, Severity, Snapshot};
use serde_json::json;

use crate::cluster::*;
use crate::control_planes::*;

/// The files and objects of a snapshot, with what a simulation has noted about certificates.
fn contents(snapshot: &Snapshot) -> Vec<String> {
    let mut lines = Vec::new();
    for (path, bytes) in snapshot.to_files() {
        let text = String::from_utf8_lossy(&bytes).into_owned();
        if path == "predicted.yaml" {
            lines.extend(
                text.lines()
                    .filter(|line| line.contains("The certificate in"))
                    .map(str::to_owned),
            );
        } else if path.ends_with("etcd-status") {
            lines.push(format!("{path}: {}", text.contains("192.0.2.51")));
        } else if path.ends_with(".json") && path.starts_with("cluster/") {
            let mut list: serde_json::Value = text.parse().unwrap();
            list.sort_all_objects();
            lines.push(format!(
                "{path}: {}",
                list.to_string()
                    .replace(r#""annotations":{},"#, "")
                    .replace(r#","spec":{}"#, "")
            ));
        } else {
            lines.push(format!("{path}: {text}"));
        }
    }
    // A drain's evictions are not undone.
    lines.retain(|line| !line.starts_with("cluster/pods"));
    lines
}

/// Simulates the plan's first steps.
fn after_steps(plan: &Plan, start: &Snapshot, count: usize) -> Snapshot {
    let mut state = start.clone();
    for step in plan.steps().take(count) {
        step.simulate(&mut state).unwrap();
    }
    state
}

#[test]
fn each_plan_fits_its_cluster_and_leaves_nothing_to_do() {
    for (cluster, intent) in jobs() {
        let (start, plan) = (cluster.snapshot(), cluster.plan_for(&intent));
        assert!(!plan.is_blocked() && !plan.is_empty(), "{plan}");
        assert_eq!(Plan::from_json(plan.to_json()).unwrap(), plan);
        compare(&plan, &start, &Settings::default()).unwrap();
        let again = kuberefit::plan(&plan.simulate(&start).unwrap(), &intent).unwrap();
        assert!(again.is_empty(), "{again}");
    }
}

#[test]
fn a_new_plan_finishes_from_any_point_or_asks_for_the_journal() {
    for (cluster, intent) in jobs() {
        let (start, plan) = (cluster.snapshot(), cluster.plan_for(&intent));
        let end = contents(&plan.simulate(&start).unwrap());
        let mut state = start.clone();
        for (count, step) in (1..).zip(plan.steps()) {
            let before = contents(&state);
            step.simulate(&mut state).unwrap();
            if contents(&state) == before {
                continue;
            }
            let rest = kuberefit::plan(&state, &intent).unwrap();
            if rest.is_blocked() {
                assert!(
                    rest.to_string().contains("journal"),
                    "after {count} steps: {rest}"
                );
                continue;
            }
            let finished = contents(&rest.simulate(&state).unwrap());
            // Only a real host shows that a pod still has to restart, and each restart is counted.
            let differs = |line: &&String| {
                !end.contains(line)
                    && !line.contains("manifests/")
                    && !line.starts_with("cluster/nodes")
            };
            assert_eq!(
                finished.iter().find(differs),
                None,
                "after {count} steps of {plan}"
            );
            assert!(
                kuberefit::plan(&rest.simulate(&state).unwrap(), &intent)
                    .unwrap()
                    .is_empty()
            );
        }
    }
}

#[test]
fn a_rollback_restores_the_start_from_any_point_or_is_refused() {
    let mut rolled_back = 0;
    for (cluster, intent) in jobs() {
        let (start, plan) = (cluster.snapshot(), cluster.plan_for(&intent));
        // MicroK8s keeps each of the host's addresses in its certificate.
        let keeps_address = |line: &String| {
            line.contains("server.crt on birch has the SAN 192") && line.contains("snap")
        };
        for count in 1..=plan.steps().count() {
            let rollback = match plan.rollback(ids(&plan).into_iter().take(count)) {
                Ok(steps) => steps,
                Err(error) => {
                    assert_eq!(error.code(), "no-way-back");
                    break;
                }
            };
            let mut state = after_steps(&plan, &start, count);
            for step in rollback {
                step.simulate(&mut state).unwrap();
            }
            let mut restored = contents(&state);
            restored.retain(|line| !keeps_address(line));
            let original = contents(&start);
            let changed = restored.iter().find(|line| !original.contains(line));
            assert_eq!(changed, None, "after {count} steps of {plan}");
            rolled_back += 1;
        }
    }
    assert!(rolled_back > 200, "{rolled_back}");
}

#[test]
fn a_moved_control_plane_leaves_its_old_address_nowhere() {
    for cluster in [three(), one(), three().with_lost_address()] {
        let mut moved = cluster.after(&intent(MOVE_BIRCH));
        moved
            .files
            .retain(|path, _| !path.ends_with("ip-addr.json") && !path.ends_with("etcd-status"));
        let text = json!(moved).to_string();
        assert!(!text.contains("192.0.2.11"), "{text}");
    }
}

#[test]
fn a_control_plane_that_joins_after_the_endpoint_has_changed_gets_the_old_one_too() {
    let stored_names = |cluster: Cluster| {
        let mut changed = cluster.after(&intent(SET_ENDPOINT));
        let text = &changed.get("ConfigMap", "kubeadm-config")["data"]["ClusterConfiguration"];
        let configuration: serde_json::Value =
            serde_yaml::from_str(text.as_str().unwrap()).unwrap();
        configuration["apiServer"]["certSANs"].clone()
    };
    assert_eq!(
        stored_names(three()),
        json!(["old.example.com", "192.0.2.100"])
    );
    // A control plane's own address never leads to another one.
    assert_eq!(stored_names(one()), json!(["old.example.com"]));
}

#[test]
fn a_control_plane_that_has_lost_its_address_is_repaired_in_two_plans() {
    let lost = one().with_lost_address();
    let hosts_alone = lost.clone().without_api().without_host("dogwood");
    let repair = hosts_alone.plan_for(&intent(MOVE_BIRCH));
    assert!(
        repair.can_apply() && repair.cluster().unwrap().starts_with("ca:sha256:"),
        "{repair}"
    );
    assert!(
        repair.steps().all(|step| step.id.ends_with("@birch")),
        "{repair}"
    );
    assert_has(
        &finding_text(&repair, Severity::Note, "plan-again"),
        &["only brings it back"],
    );

    let repaired = repair.simulate(&lost.snapshot()).unwrap();
    let rest = kuberefit::plan(&repaired, &intent(MOVE_BIRCH)).unwrap();
    for id in [
        "edit-kubelet.conf@dogwood",
        "edit-cluster-info",
        "edit-kube-proxy",
        "restart-kube-proxy",
    ] {
        assert!(ids(&rest).contains(&id), "{rest}");
    }
    assert!(!ids(&rest).contains(&"edit-etcd@birch"));
}

#[test]
fn a_plan_without_the_api_is_refused_on_hosts_with_another_ca() {
    let cluster = three().days_later(300).without_api();
    let plan = cluster.plan_for(&intent(RENEW));
    let mut other = cluster.clone();
    for (path, text) in &mut other.files {
        if path.ends_with("pki/ca.crt") {
            *text = include_str!("../certificates/ec.crt").into();
        }
    }
    let error = compare(&plan, &other.snapshot(), &Settings::default()).unwrap_err();
    assert_eq!(error.code(), "wrong-cluster");
}

#[test]
fn expired_control_planes_are_all_renewed_before_any_is_waited_for() {
    let plan = three()
        .days_later(300)
        .without_api()
        .plan_for(&intent(RENEW));
    let position = |id: &str| ids(&plan).iter().position(|other| *other == id).unwrap();
    assert!(position("edit-etcd@cedar") < position("await-etcd@alder"));
    assert!(position("renew-kubelet@alder") < position("edit-etcd@alder"));
    assert!(position("await-kube-apiserver@cedar") < position("renew-kubelet@dogwood"));
}

#[test]
fn a_renewal_by_hand_gets_the_restart_that_it_lacks() {
    let cluster = three().replacing(
        "birch/host-facts",
        "program curl",
        "program curl\noutdated kube-apiserver",
    );
    let nothing_expires = intent("{kind: RenewCertificates, expiringWithinDays: 0}");
    assert!(three().plan_for(&nothing_expires).is_empty());
    let plan = cluster.plan_for(&nothing_expires);
    assert_eq!(
        ids(&plan)[1..],
        ["edit-kube-apiserver@birch", "await-kube-apiserver@birch"]
    );
    cluster.after(&nothing_expires);
}

#[test]
fn no_rename_resets_a_control_plane() {
    for cluster in [one(), three()] {
        assert!(
            !cluster
                .plan_for(&intent(RENAME))
                .to_json()
                .contains(r#""type": "reset""#)
        );
    }
}

#[test]
fn the_member_of_a_node_that_was_deleted_by_hand_is_still_removed() {
    let mut cluster = three().with_dead("birch");
    cluster
        .objects
        .retain(|object| object["metadata"]["name"] != "birch");
    let plan = cluster.plan_for(&intent(REMOVE));
    assert_eq!(ids(&plan)[1..], ["check-etcd@alder", "remove-member@alder"]);
}

#[test]
fn an_expired_certificate_that_etcd_does_not_use_is_no_reason_to_restart_all_at_once() {
    let mut cluster = three().days_later(20);
    let valid = cluster.files["nodes/alder/files/etc/kubernetes/pki/ca.crt"].clone();
    for (path, text) in &mut cluster.files {
        if path.ends_with("etcd/peer.crt") || path.ends_with("etcd/server.crt") {
            text.clone_from(&valid);
        }
    }
    let plan = cluster.plan_for(&intent(RENEW));
    let position = |id: &str| ids(&plan).iter().position(|other| *other == id).unwrap();
    assert!(position("await-kube-apiserver@alder") < position("renew@birch"));
}

#[test]
fn a_renewal_is_rolled_back_from_the_last_control_plane_and_spares_a_weakened_etcd() {
    let plan = three().plan_for(&intent(RENEW));
    assert_eq!(plan.rollback(ids(&plan)).unwrap()[0].id, "undo-renew@cedar");

    let plan = three().with_dead("cedar").plan_for(&intent(RENEW));
    assert!(
        ids(&plan).contains(&"renew@birch") && !ids(&plan).contains(&"edit-etcd@birch"),
        "{plan}"
    );
}

#[test]
fn a_removal_needs_nothing_from_the_leaving_host_but_its_reset() {
    let plan = three().plan_for(&intent("{kind: RemoveNode, node: alder}"));
    assert!(!ids(&plan).contains(&"back-up@alder"));

    let mut without_kubelet = three();
    without_kubelet.get("Node", "birch")["status"]["conditions"] =
        json!([{"type": "Ready", "status": "Unknown"}]);
    let plan = without_kubelet.plan_for(&intent(REMOVE));
    assert!(ids(&plan).contains(&"reset@birch") && !ids(&plan).contains(&"stop-api-server@birch"));
}

#[test]
fn a_rename_keeps_a_serving_certificate_that_the_kubelet_is_told_to_use() {
    let deletes = |cluster: Cluster| {
        cluster
            .plan_for(&intent(RENAME))
            .to_string()
            .contains("pki/kubelet.crt")
    };
    let config = "tlsCertFile: /var/lib/kubelet/pki/kubelet.crt";
    assert!(deletes(three()));
    assert!(!deletes(three().with_file(
        "nodes/birch/files/var/lib/kubelet/config.yaml",
        config
    )));
}
