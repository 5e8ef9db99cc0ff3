//! Moving the pod range under Calico: source addresses, tunnels, Nodes, and the objects that refer
//! to a range.

use kuberefit::__runner::Settings;
use kuberefit::Severity::{Blocker, Note, Risk};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::process::{World, rollback_settings};
use crate::site::*;

const MOVE: &str = "pods: 10.2.0.0/16";
const ON_KUBEADM: Site = Site {
    is_flannel: false,
    ..KUBEADM
};

fn policy() -> Value {
    object(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "shop/own-pods",
        json!({"spec": {"podSelector": {}}}),
    )
}

/// kube-proxy's configuration: the ConfigMap on kubeadm, or the node's flags on MicroK8s.
fn proxy_settings(cluster: &Cluster, node: &str) -> String {
    let map = cluster
        .all("ConfigMap")
        .into_iter()
        .find(|map| map["metadata"]["name"] == "kube-proxy");
    map.map_or_else(
        || cluster.files[&args(node, "kube-proxy")].clone(),
        |map| map["data"]["config.conf"].as_str().unwrap().into(),
    )
}

/// Tracks the settings that each node's kube-proxy is running with, and asserts that those settings
/// masquerade no pod's traffic.
struct Proxies {
    running: [String; 2],
    changes_seen: usize,
}

impl Proxies {
    fn of(world: &World) -> Self {
        Self {
            running: ["a", "b"].map(|node| proxy_settings(&world.fake.cluster, node)),
            changes_seen: world.fake.log.len(),
        }
    }

    /// The callback for `World::run_with`. It returns false, so that the run never stops.
    fn watch(&mut self, world: &mut World) -> bool {
        for change in &world.fake.log[self.changes_seen..] {
            for (node, running) in ["a", "b"].into_iter().zip(&mut self.running) {
                let restarts = [
                    format!("run {node} systemctl restart snap.microk8s.daemon-kubelite"),
                    format!("kube-proxy-{node}"),
                ];
                if restarts.iter().any(|restart| change.contains(restart)) {
                    *running = proxy_settings(&world.fake.cluster, node);
                }
            }
        }
        self.changes_seen = world.fake.log.len();
        for pod in ["web-0", "web-1"] {
            let address = world.fake.cluster.get("Pod", pod)["status"]["podIP"]
                .as_str()
                .unwrap()
                .to_owned();
            let range = if address.starts_with("10.1.") {
                OLD
            } else {
                NEW
            };
            let treats_pod_as_local = |running: &String| {
                running.contains("InterfaceNamePrefix") || running.contains(range)
            };
            assert!(
                self.running.iter().all(treats_pod_as_local),
                "{address} after {:?}",
                world.fake.log.last()
            );
        }
        false
    }
}

#[test]
fn no_pod_is_masqueraded_on_the_way_forward_or_on_the_way_back_from_anywhere() {
    for site in [MICROK8S, ON_KUBEADM] {
        let (mut world, plan) = World::planned(&site.cluster().with(policy()), &change(MOVE));
        assert!(!codes(&plan).contains(&"policies-drop-calls"));
        let start = proxy_settings(&world.fake.cluster, "a");
        let mut proxies = Proxies::of(&world);
        let mut kills = Vec::new();
        let watch = |world: &mut World| {
            proxies.watch(world);
            kills.push((world.clone(), proxies.running.clone()));
            false
        };
        world.run_with(&plan, &Settings::default(), watch).unwrap();
        assert_eq!(
            proxies.running,
            [start.replace(OLD, NEW), start.replace(OLD, NEW)]
        );

        for (mut killed, running) in kills.into_iter().rev().step_by(11) {
            let mut proxies = Proxies {
                running,
                ..Proxies::of(&killed)
            };
            killed
                .run_with(&plan, &rollback_settings(), |world| proxies.watch(world))
                .unwrap();
            assert_eq!(proxies.running, [start.clone(), start.clone()]);
        }
    }
}

#[test]
fn nor_when_the_rollback_begins_with_the_api_down() {
    let (mut world, plan) = World::planned(&MICROK8S.cluster(), &change(MOVE));
    world.run_through(&plan, "recreate-pods");
    world.fake.api_down_until_started = Some("a snap.microk8s.daemon-kubelite.service".into());
    world.fake.units.insert(
        "a snap.microk8s.daemon-kubelite.service".into(),
        ("failed", 7),
    );
    let mut proxies = Proxies::of(&world);
    world
        .run_with(&plan, &rollback_settings(), |world| proxies.watch(world))
        .unwrap();
    assert!(
        proxies
            .running
            .iter()
            .all(|running| !running.contains("InterfaceNamePrefix"))
    );
}

#[test]
fn kubeadms_own_empty_settings_are_put_back_by_a_later_plan_too() {
    let mut cluster = ON_KUBEADM.cluster();
    let stock = format!(
        "clusterCIDR: {OLD}\ndetectLocal:\n  bridgeInterface: \"\"\n  interfaceNamePrefix: \"\"\ndetectLocalMode: \"\"\n"
    );
    cluster.get("ConfigMap", "kube-proxy")["data"]["config.conf"] = stock.clone().into();
    let (mut world, plan) = World::planned(&cluster, &change(MOVE));
    world.run_through(&plan, "recreate-pods");
    assert_has(
        &proxy_settings(&world.fake.cluster, "a"),
        &["InterfaceNamePrefix", "cali"],
    );
    assert_eq!(
        proxy_settings(&world.fake.cluster.changed(MOVE), "a"),
        stock.replace(OLD, NEW)
    );
}

#[test]
fn where_kube_proxy_cannot_go_by_interfaces_the_policies_are_named() {
    let own_mode = MICROK8S.cluster().edited(
        &args("b", "kube-proxy"),
        "--cluster",
        "--detect-local-mode=ClusterCIDR\n--cluster",
    );
    let mut own_prefix = ON_KUBEADM.cluster();
    let env = &mut own_prefix.get("DaemonSet", "calico-node")["spec"]["template"]["spec"]["containers"]
        [0]["env"];
    env.as_array_mut()
        .unwrap()
        .push(json!({"name": "FELIX_INTERFACEPREFIX", "value": "tap"}));
    for (cluster, reason) in [
        (
            Site {
                minor: 23,
                ..MICROK8S
            }
            .cluster(),
            "before 1.24",
        ),
        (
            Site {
                minor: 23,
                ..ON_KUBEADM
            }
            .cluster(),
            "before 1.24",
        ),
        (own_mode, "--detect-local-mode of your own"),
        (own_prefix, "do not all start with cali"),
    ] {
        assert!(!codes(&cluster.plan_to(MOVE)).contains(&"policies-drop-calls"));
        let plan = cluster.with(policy()).plan_to(MOVE);
        assert_has(
            &finding_text(&plan, Risk, "policies-drop-calls"),
            &[reason, "[NetworkPolicy shop/own-pods]"],
        );
        assert!(!plan.to_json().contains("InterfaceNamePrefix"));
    }
}

#[test]
fn a_kube_proxy_that_goes_by_interfaces_already_is_left_so() {
    let own = "--detect-local-mode=InterfaceNamePrefix\n--pod-interface-name-prefix=cali\n";
    let cluster = MICROK8S.cluster().with_file(
        args("b", "kube-proxy"),
        format!("{own}--cluster-cidr={OLD}"),
    );
    assert_eq!(
        cluster.changed(MOVE).files[&args("b", "kube-proxy")],
        format!("{own}--cluster-cidr={NEW}")
    );
}

#[test]
fn calico_node_is_restarted_for_a_tunnel_only_where_it_does_not_move_that_by_itself() {
    for (watches_pools, restarts) in [(true, 0), (false, 2)] {
        let (mut world, plan) = World::planned(&MICROK8S.cluster(), &change(MOVE));
        world.fake.calico_watches_pools = watches_pools;
        world.run_through(&plan, "await-tunnels");
        assert_eq!(world.count("remove pods kube-system/calico-node"), restarts);
        let nodes = json!(world.fake.cluster.all("Node")).to_string();
        let moved_tunnels = nodes.matches("TunnelAddr\":\"10.2.").count();
        assert_eq!(moved_tunnels, 2);
    }
}

#[test]
fn each_node_that_is_made_again_is_seen_to_work_before_the_next_and_the_plan_offers_to_keep_them() {
    let plan = ON_KUBEADM.cluster().plan_to(MOVE);
    let turn = "recreate-node@b restart-calico-node@b note-ready-pods@b restart-kubelet@b wait-ready@b wait-pods@b probe-node@b check-host@a recreate-node@a";
    assert_has(&ids(&plan).join(" "), &[turn]);
    assert_has(
        &json!(plan)["summary"]["disruption"].to_string(),
        &["cut off from other nodes"],
    );
    assert_has(
        &finding_text(&plan, Note, "pod-cidrs-unused"),
        &["--allocate-node-cidrs=false"],
    );

    let mut keeping = ON_KUBEADM
        .cluster()
        .edited(MANAGER, "cidrs=true", "cidrs=false");
    let stored = &mut keeping.get("ConfigMap", "kubeadm-config")["data"]["ClusterConfiguration"];
    *stored = format!(
        "{}controllerManager:\n  extraArgs:\n  - {{name: allocate-node-cidrs, value: 'false'}}\n",
        stored.as_str().unwrap()
    )
    .into();
    assert!(!keeping.plan_to(MOVE).to_json().contains("recreate-node"));
}

#[test]
fn the_address_of_an_ipv6_tunnel_is_in_a_lone_nodes_certificate() {
    let cluster = Site {
        is_dual: true,
        ..MICROK8S
    }
    .cluster();
    assert_has(
        &finding_text(
            &cluster.plan_to("pods: fd02::/56"),
            Risk,
            "containers-restart",
        ),
        &["[Node a:"],
    );
    assert!(!codes(&cluster.plan_to(MOVE)).contains(&"containers-restart"));
}

#[test]
fn reservations_routers_and_announcements_are_read() {
    let with = |kind: &str, spec: Value| {
        MICROK8S
            .cluster()
            .with(object(CALICO, kind, "ours", json!({"spec": spec})))
    };
    let reserving =
        |entry: &str| with("IPReservation", json!({"reservedCIDRs": [entry]})).plan_to(MOVE);
    assert_has(
        &finding_text(&reserving("10.2.0.0/15"), Blocker, "range-reserved"),
        &["IPReservation ours"],
    );
    assert_has(
        &finding_text(&reserving("10.2.0.9"), Risk, "new-range-excluded"),
        &["IPReservation ours"],
    );
    assert_has(
        &finding_text(
            &with("BGPPeer", json!({"peerIP": "192.0.2.1"})).plan_to(MOVE),
            Risk,
            "bgp-peers",
        ),
        &["192.0.2.1"],
    );
    let announced = with(
        "BGPConfiguration",
        json!({"serviceClusterIPs": [{"cidr": SERVICES[0]}]}),
    );
    assert_has(
        &finding_text(
            &announced.plan_to("services: 10.96.0.0/20"),
            Risk,
            "old-range-mentioned",
        ),
        &["serviceClusterIPs"],
    );

    let mut unlisted = MICROK8S.cluster();
    unlisted.files.remove("cluster/bgpfilters.yaml");
    assert_has(
        &finding_text(&unlisted.plan_to(MOVE), Risk, "not-checked"),
        &["bgpfilters.crd.projectcalico.org"],
    );
}

#[test]
fn pools_in_the_crds_of_v3_are_blocked_by_name() {
    let served = "format: 1\napis: [v1, apps/v1, projectcalico.org/v3]\n";
    let captured = ON_KUBEADM
        .cluster()
        .without("IPPool")
        .with_file("snapshot.yaml", served);
    let by_hand = ON_KUBEADM.cluster().without("IPPool").with(object(
        "projectcalico.org/v3",
        "IPPool",
        "ours",
        json!({}),
    ));
    for cluster in [captured, by_hand] {
        assert_has(
            &finding_text(&cluster.plan_to(MOVE), Blocker, "unsupported"),
            &["projectcalico.org/v3"],
        );
    }
}
