//! Moving the service range under each of the API server's IP allocators, and reissuing MicroK8s's
//! certificate. The "kicker" is MicroK8s's apiserver-kicker daemon, which reissues it unasked.

use kuberefit::__runner::Settings;
use kuberefit::Severity::{Blocker, Note, Risk};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::process::{World, rollback_settings};
use crate::site::*;

const MOVE: &str = "services: 10.96.0.0/20";
/// The feature gate that stops the API server from also writing Service IPs to its old allocation
/// bitmap, which keeps the original service range.
const GATE: &str = "DisableAllocatorDualWrite=true";
/// While this file exists, the kicker does not reissue the certificate.
const LOCK: &str = "nodes/a/files/var/snap/microk8s/current/var/lock/no-cert-reissue";

fn with_api_server_flag(minor: u32, flag: &str) -> Cluster {
    Site { minor, ..KUBEADM }.cluster().edited(
        SERVER,
        "    - --tls",
        &format!("    - --{flag}\n    - --tls"),
    )
}

fn kubeadm_extra_args(cluster: &mut Cluster) -> Value {
    let stored = cluster.get("ConfigMap", "kubeadm-config")["data"]["ClusterConfiguration"]
        .as_str()
        .unwrap();
    serde_yaml::from_str::<Value>(stored).unwrap()["apiServer"]["extraArgs"].take()
}

#[test]
fn on_1_33_the_gate_comes_with_the_range_and_a_rollback_keeps_it() {
    let (mut world, plan) = World::planned(
        &Site {
            minor: 33,
            ..KUBEADM
        }
        .cluster(),
        &change(MOVE),
    );
    assert_has(
        &finding_text(&plan, Note, "feature-gate-added"),
        &["DisableAllocatorDualWrite", "1.34"],
    );
    let start = world.fake.cluster.files[SERVER].clone();
    world.fake.has_old_bitmap = true;
    world.run(&plan, &Settings::default()).unwrap();
    assert_eq!(world.count("manifests/kube-apiserver.yaml"), 1);
    assert_has(
        &world.fake.cluster.files[SERVER],
        &[
            "range=10.96.0.0/20",
            &format!("    - --feature-gates={GATE}\n"),
        ],
    );

    world.run(&plan, &rollback_settings()).unwrap();
    assert_eq!(
        world.fake.cluster.files[SERVER].replace(&format!("    - --feature-gates={GATE}\n"), ""),
        start
    );
    assert_ne!(world.fake.cluster.files[SERVER], start);
    assert_eq!(
        kubeadm_extra_args(&mut world.fake.cluster),
        json!([{"name": "feature-gates", "value": GATE}])
    );
}

#[test]
fn the_gate_joins_those_that_there_are_in_either_form_of_kubeadms_settings() {
    let both = format!("A=true,{GATE}");
    for (stored, wanted) in [
        (
            "apiVersion: kubeadm.k8s.io/v1beta3\napiServer: {}\n",
            json!({"feature-gates": GATE}),
        ),
        (
            "apiServer:\n  extraArgs:\n    feature-gates: A=true\n",
            json!({"feature-gates": both}),
        ),
        (
            "apiServer:\n  extraArgs:\n    token: hunter2\n",
            json!({"token": "hunter2", "feature-gates": GATE}),
        ),
        (
            "apiServer:\n  extraArgs:\n  - {name: feature-gates, value: A=true}\n",
            json!([{"name": "feature-gates", "value": both}]),
        ),
        (
            "apiServer:\n  extraArgs:\n  - {name: token, value: hunter2}\n",
            json!([{"name": "token", "value": "hunter2"}, {"name": "feature-gates", "value": GATE}]),
        ),
    ] {
        let mut cluster =
            with_api_server_flag(34, "feature-gates=DisableAllocatorDualWrite=false,A=true");
        let settings =
            &mut cluster.get("ConfigMap", "kubeadm-config")["data"]["ClusterConfiguration"];
        *settings = format!("{stored}{}", settings.as_str().unwrap()).into();
        assert!(!cluster.plan_to(MOVE).to_json().contains("hunter2"));
        let mut after = cluster.changed(MOVE);
        assert_has(
            &after.files[SERVER],
            &[&format!("--feature-gates={both}\n")],
        );
        assert_eq!(kubeadm_extra_args(&mut after), wanted);
    }
}

#[test]
fn microk8s_1_33_gets_the_gate_on_its_control_planes() {
    let cluster = Site {
        minor: 33,
        ..MICROK8S
    }
    .cluster();
    let after = cluster.changed(MOVE);
    assert_has(
        &after.files[&args("a", "kube-apiserver")],
        &[&format!("\n--feature-gates={GATE}\n")],
    );
    assert!(!after.files[&args("b", "kube-apiserver")].contains(GATE));
    let gated = cluster.edited(
        &args("a", "kube-apiserver"),
        "--v=2",
        "--feature-gates 'A=true'",
    );
    assert_has(
        &gated.changed(MOVE).files[&args("a", "kube-apiserver")],
        &[&format!("--feature-gates=A=true,{GATE}\n")],
    );
}

#[test]
fn gates_that_name_their_component_are_read_and_written_so() {
    let after = with_api_server_flag(33, "feature-gates=kube:A=true").changed(MOVE);
    assert_has(
        &after.files[SERVER],
        &[&format!("--feature-gates=kube:A=true,kube:{GATE}\n")],
    );
    assert!(
        with_api_server_flag(33, "feature-gates=kube:MultiCIDRServiceAllocator=false")
            .plan_to(MOVE)
            .is_blocked()
    );
}

#[test]
fn no_gate_is_added_where_nothing_writes_the_old_bitmap() {
    let clusters = [
        Site {
            minor: 32,
            ..KUBEADM
        }
        .cluster(),
        KUBEADM.cluster(),
        with_api_server_flag(33, &format!("feature-gates={GATE}")),
    ];
    for cluster in clusters {
        assert!(!cluster.plan_to(MOVE).to_json().contains("feature-gate"));
    }
}

#[test]
fn a_gate_or_version_under_which_the_move_cannot_work_blocks_it_by_name() {
    for (minor, flag, name) in [
        (
            31,
            "feature-gates=A=true,MultiCIDRServiceAllocator=true",
            "MultiCIDRServiceAllocator=true",
        ),
        (32, "feature-gates=AllBeta=true", "AllBeta=true"),
        (
            33,
            "feature-gates=MultiCIDRServiceAllocator=false",
            "MultiCIDRServiceAllocator=false",
        ),
        (34, "emulated-version=1.32", "--emulated-version=1.32"),
    ] {
        assert_has(
            &finding_text(
                &with_api_server_flag(minor, flag).plan_to(MOVE),
                Blocker,
                "unsupported",
            ),
            &[name, "kube-apiserver.yaml"],
        );
    }
    let mut upgrading = Site {
        minor: 33,
        ..KUBEADM
    }
    .cluster();
    let older = upgrading.files[SERVER].replace(
        "    name: kube",
        "    image: lab:5000/kube-apiserver:v1.32.3\n    name: kube",
    );
    upgrading.set(SERVER.replace("/a/", "/b/"), older);
    upgrading.set(
        MANAGER.replace("/a/", "/b/"),
        upgrading.files[MANAGER].clone(),
    );
    assert_has(
        &finding_text(&upgrading.plan_to(MOVE), Blocker, "version-skew"),
        &["1.32", "1.33"],
    );
}

#[test]
fn a_pure_widening_is_proved_after_the_flags_with_an_address_that_only_the_new_range_has() {
    for minor in [30, 32, 33, 34] {
        let plan = Site { minor, ..KUBEADM }
            .cluster()
            .changed(MOVE)
            .plan_to("services: 10.96.0.0/16");
        assert_order(
            &plan,
            "await-edit-api-server@a prove-range delete-proof edit-kubeadm-config",
        );
        assert!(!ids(&plan).iter().any(|id| id.contains("recreate")));
        assert_has(&plan.to_string(), &["clusterIP: 10.96.255.254"]);
    }
}

#[test]
fn the_kicker_is_locked_out_for_the_reissue_and_the_lock_is_removed_in_both_directions() {
    let (mut world, plan) = World::planned(&MICROK8S.cluster(), &change(MOVE));
    for settings in [Settings::default(), rollback_settings()] {
        let states = world.states_at_each_kill(&plan, &settings).unwrap();
        let matches_template = |files: &std::collections::BTreeMap<String, String>| {
            let certificate = &files[&TEMPLATE.replace("csr.conf.template", "server.crt")];
            let template_is_moved = files[TEMPLATE].contains("10.96.0.1");
            let certificate_is_moved = certificate == include_str!("../certificates/api-moved.crt");
            template_is_moved == certificate_is_moved
        };
        let mismatched: Vec<_> = states
            .iter()
            .map(|state| &state.fake.cluster.files)
            .filter(|files| !matches_template(files))
            .collect();
        assert!(!mismatched.is_empty());
        assert!(mismatched.iter().all(|files| files.contains_key(LOCK)));
        assert!(!world.fake.cluster.files.contains_key(LOCK));
    }
}

#[test]
fn before_1_22_only_the_kicker_can_reissue_and_without_it_the_plan_is_blocked() {
    let cluster = |minor| {
        let routes = json!([{"dst": "default"}]).to_string();
        Site { minor, ..MICROK8S }
            .cluster()
            .with_file("nodes/a/ip-route.json", routes)
    };
    for watched in [cluster(21), cluster(20).with_file(LOCK, "")] {
        let plan = watched.plan_to(MOVE);
        assert_has(
            &finding_text(&plan, Risk, "containers-restart"),
            &["[Node a]"],
        );
        assert_has(&plan.to_string(), &["Wait until MicroK8s has reissued"]);
    }
    for unwatched in [
        cluster(21).with_file(LOCK, ""),
        cluster(19).edited(
            &args("a", "kube-apiserver"),
            "--v=2",
            "--advertise-address=192.168.1.10",
        ),
        cluster(21).with_file("nodes/a/ip-route.json", "[]"),
    ] {
        assert_has(
            &finding_text(&unwatched.plan_to(MOVE), Blocker, "unsupported"),
            &["refresh-certs", "[Node a]"],
        );
    }
}

#[test]
fn the_wait_for_the_kicker_lasts_until_it_has_restarted_the_api_server() {
    let (mut world, plan) = World::planned(
        &Site {
            minor: 21,
            ..MICROK8S
        }
        .cluster(),
        &change(MOVE),
    );
    // The fake host reads from this file which units have restarted since the reissue.
    world.fake.cluster.set("nodes/a/restarted", "");
    let error = world.run(&plan, &Settings::default()).unwrap_err();
    assert_has(
        &error.to_string(),
        &["services-certify@a gave up", "has not restarted yet"],
    );
    world.fake.cluster.files.remove("nodes/a/restarted");
    world.run(&plan, &Settings::default()).unwrap();
}

#[test]
fn a_plan_for_microk8s_says_what_a_node_that_joins_later_needs() {
    let flannel = Site {
        is_flannel: true,
        ..MICROK8S
    }
    .cluster();
    for (plan, words) in [
        (MICROK8S.cluster().plan_to(MOVE), "extraSANs"),
        (
            MICROK8S.cluster().plan_to("pods: 10.2.0.0/16"),
            "extraCNIEnv",
        ),
        (
            flannel.plan_to("pods: 10.2.0.0/16"),
            "flannel-network-mgr-config",
        ),
    ] {
        assert_has(
            &json!(plan)["summary"]["lostTo"].to_string(),
            &["joins", words],
        );
    }
}
