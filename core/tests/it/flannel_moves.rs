//! Moving the pod range under Flannel: what flanneld does by itself, its leases in etcd, and the
//! pods that nothing recreates.

use kuberefit::__runner::{Settings, probe_check};
use kuberefit::Severity::{Blocker, Risk};
use kuberefit::Stage;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::process::{World, rollback_settings};
use crate::site::*;

const MOVE: &str = "pods: 10.2.0.0/16";
const SNAP: Site = Site {
    is_flannel: true,
    ..MICROK8S
};
const FLANNELD: &str = "b snap.microk8s.daemon-flanneld.service";

fn policy() -> Value {
    object(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "shop/own-pods",
        json!({"spec": {"policyTypes": ["Ingress"]}}),
    )
}

/// A cluster whose nodes have leased these subnets. `setting` is appended to each node's Flannel
/// configuration, after the range.
fn leasing(subnets: [&str; 2], setting: &str) -> Cluster {
    let mut cluster = SNAP.cluster();
    for (index, (node, subnet)) in ["a", "b"].into_iter().zip(subnets).enumerate() {
        let (address, length) = subnet.split_once(".0/").unwrap();
        let bridge = json!({"ifname": "cni0", "addr_info": [{"local": format!("{address}.1"), "prefixlen": length.parse::<u8>().unwrap()}]});
        cluster.set(
            format!("nodes/{node}/ip-addr.json"),
            json!([bridge]).to_string(),
        );
        cluster.set(
            args(node, "flannel-network-mgr-config"),
            format!("{{\"Network\": \"{OLD}\"{setting}}}"),
        );
        cluster.get("Pod", &format!("web-{index}"))["status"] =
            json!({"phase": "Running", "podIP": format!("{address}.5")});
    }
    cluster
}

/// The nodes that a move to `range` drains, in order.
fn drained(cluster: &Cluster, range: &str) -> Vec<String> {
    let plan = cluster.plan_to(&format!("pods: {range}"));
    assert!(!plan.is_blocked(), "{plan}");
    ids(&plan)
        .iter()
        .filter_map(|id| id.strip_prefix("vacate@"))
        .map(str::to_owned)
        .collect()
}

#[test]
fn a_move_that_is_killed_anywhere_resumes_and_rolls_back_with_no_route_to_a_nodes_own_pods() {
    for site in [KUBEADM, SNAP] {
        let (mut world, plan) = World::planned(&site.cluster(), &change(MOVE));
        let kills = world
            .states_at_each_kill(&plan, &Settings::default())
            .unwrap();
        assert_eq!(
            world.count("route delete 10.2.1.0/24 via 10.2.1.0 dev flannel.1"),
            usize::from(site.is_kubeadm)
        );
        for killed in kills.iter().step_by(7) {
            for (settings, stage, range) in [
                (Settings::default(), Stage::Applied, "10.2."),
                (rollback_settings(), Stage::RolledBack, "10.1."),
            ] {
                let mut world = killed.clone();
                assert_eq!(world.run(&plan, &settings).unwrap().stage, stage);
                for pod in ["web-0", "web-1"] {
                    let address = &world.fake.cluster.get("Pod", pod)["status"]["podIP"];
                    assert!(address.as_str().unwrap().starts_with(range));
                }
                assert!(!world.fake.cluster.files["nodes/b/ip-route.json"].contains("flannel.1"));
            }
        }
    }
}

#[test]
fn a_flanneld_that_has_failed_is_restarted_again_after_the_rollback_has_cleared_its_node() {
    let (mut world, plan) = World::planned(&SNAP.cluster(), &change(MOVE));
    world.run_through(&plan, "restart-flannel@b");
    world.fake.units.insert(FLANNELD.into(), ("failed", 7));
    assert_eq!(
        world.run(&plan, &rollback_settings()).unwrap().stage,
        Stage::RolledBack
    );
    // The rollback has added two starts to the seven.
    assert_eq!(world.fake.units[FLANNELD], ("active", 9));
}

#[test]
fn a_kubelet_that_was_restarted_for_the_api_is_restarted_again_after_its_node_is_made_again() {
    let (mut world, plan) = World::planned(&KUBEADM.cluster(), &change(MOVE));
    world.run_through(&plan, "restart-kubelet@b");
    world.fake.api_down_until_started = Some("b kubelet.service".into());
    world.fake.log.clear();
    world.run(&plan, &rollback_settings()).unwrap();
    let log = world
        .fake
        .log
        .iter()
        .filter(|line| line.contains("kubelet") || *line == "create nodes");
    let restart = "run b systemctl restart kubelet.service";
    assert_eq!(log.collect::<Vec<_>>(), [restart, "create nodes", restart]);
}

#[test]
fn the_next_node_waits_until_flanneld_has_written_the_new_range() {
    let cluster = leasing(["10.1.1.0/24", "10.1.2.0/24"], "");
    let (mut world, plan) = World::planned(&cluster, &change("pods: 10.0.0.0/15"));
    let subnet_file = "nodes/b/files/var/snap/microk8s/common/run/flannel/subnet.env";
    let outcome = world.run_with(&plan, &Settings::default(), |world| {
        world
            .fake
            .cluster
            .set(subnet_file, format!("FLANNEL_NETWORK={OLD}\n"));
        false
    });
    assert_has(
        &outcome.unwrap_err().to_string(),
        &["await-flannel@b gave up", "10.0.0.0/15"],
    );
    assert_eq!(world.count("flanneld"), 1);
}

#[test]
fn a_node_whose_lease_flanneld_would_drop_is_drained_although_it_is_inside_the_new_range() {
    let stock = leasing(["10.1.16.0/24", "10.1.17.0/24"], "");
    assert_eq!(drained(&stock, "10.0.0.0/15"), [""; 0]);
    // flanneld never leases the first subnet of a range, and it splits a /23 into smaller subnets.
    assert_eq!(drained(&stock, "10.1.16.0/20"), ["a"]);
    assert_eq!(drained(&stock, "10.1.16.0/23"), ["b", "a"]);
    let without_bridge = stock.clone().with_file("nodes/b/ip-addr.json", "[]");
    assert_eq!(drained(&without_bridge, "10.1.16.0/20"), ["b", "a"]);
    let bounded = leasing(
        ["10.1.16.0/24", "10.1.17.0/24"],
        r#", "SubnetMin": "10.1.16.0""#,
    );
    assert_eq!(drained(&bounded, "10.1.16.0/20"), [""; 0]);
    let bare = stock.with(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare", "namespace": "shop"}, "spec": {"nodeName": "a"}, "status": {"podIP": "10.1.16.9"}}));
    assert_has(
        &finding_text(&bare.plan_to("pods: 10.1.16.0/20"), Risk, "unmanaged-pods"),
        &["shop/bare"],
    );
}

#[test]
fn settings_under_which_flanneld_would_not_start_block_the_move() {
    let plan = |setting: &str, range: &str| {
        leasing(["10.1.1.0/24", "10.1.2.0/24"], setting).plan_to(&format!("pods: {range}"))
    };
    assert_has(
        &finding_text(
            &plan(r#", "SubnetMax": "10.1.99.0""#, NEW),
            Blocker,
            "unsupported",
        ),
        &["SubnetMax is 10.1.99.0"],
    );
    assert_has(
        &finding_text(
            &plan(r#", "SubnetLen": 20"#, "10.2.0.0/19"),
            Blocker,
            "range-too-small",
        ),
        &["/20"],
    );
    assert_has(
        &finding_text(&plan("", "10.2.0.0/29"), Blocker, "range-too-small"),
        &["0 subnets"],
    );
    assert!(!plan(r#", "subnetlen": 26"#, "10.2.0.0/24").is_blocked());
}

#[test]
fn up_to_1_26_flannels_new_addresses_make_a_lone_node_restart_its_containers() {
    let with_default_route = |minor| {
        Site { minor, ..SNAP }
            .cluster()
            .with_file("nodes/a/ip-route.json", r#"[{"dst": "default"}]"#)
    };
    assert_has(
        &finding_text(
            &with_default_route(26).plan_to(MOVE),
            Risk,
            "containers-restart",
        ),
        &["[Node a:"],
    );
    assert!(!codes(&with_default_route(27).plan_to(MOVE)).contains(&"containers-restart"));
    // MicroK8s's apiserver-kicker, which restarts the containers, needs a default route to act.
    assert!(
        !codes(&Site { minor: 26, ..SNAP }.cluster().plan_to(MOVE)).contains(&"containers-restart")
    );
}

#[test]
fn a_pod_that_nothing_recreates_is_deleted_as_late_as_can_be_and_does_not_forbid_a_rollback() {
    for site in [KUBEADM, SNAP] {
        let mut bare = pod("shop/bare", "10.1.1.9", None);
        bare["spec"]["nodeName"] = "b".into();
        let (mut world, plan) = World::planned(&site.cluster().with(bare), &change(MOVE));
        assert_order(&plan, "open-node@a delete-pod-shop/bare cordon@b vacate@b");
        world.run_through(&plan, "open-node@a");
        let mut undone = world.clone();
        undone.run(&plan, &rollback_settings()).unwrap();
        assert_eq!(
            undone.fake.cluster.get("Pod", "bare")["metadata"]["name"],
            "bare"
        );
        world.run(&plan, &Settings::default()).unwrap();
        assert_eq!(
            world.run(&plan, &rollback_settings()).unwrap().stage,
            Stage::RolledBack
        );
    }
}

#[test]
fn the_check_before_a_run_starts_a_probe_on_every_node() {
    let plan = KUBEADM.cluster().plan_to(MOVE);
    let trial = |skipped: &[&str]| {
        let settings = Settings {
            skip: skipped.iter().map(|id| id.to_string()).collect(),
            ..Settings::default()
        };
        json!(probe_check(&plan, &settings).unwrap())["action"]["condition"].take()
    };
    assert_eq!(trial(&[]), json!({"type": "probesStart", "nodes": null}));
    assert_eq!(trial(&["probe-after-move"])["nodes"], json!(["a", "b"]));
}

#[test]
fn pods_keep_their_source_addresses_from_before_the_first_node_moves_until_after_the_last() {
    let cluster = KUBEADM.cluster().with(policy());
    let plan = cluster.plan_to(MOVE);
    assert!(!plan.to_string().contains("own-pods"), "{plan}");

    let (mut world, plan) = World::planned(&cluster, plan.intent());
    let exemptions = |world: &World| {
        let files = world.fake.cluster.files.values();
        let counts = files.map(|text| text.matches("kuberefit pod move").count());
        counts.sum::<usize>()
    };
    // Each of two nodes has two rules in each of iptables' two backends.
    world.run_through(&plan, "cordon@b");
    assert_eq!(exemptions(&world), 8);
    world.run(&plan, &Settings::default()).unwrap();
    assert_eq!(exemptions(&world), 0);
    let stop_at_first_cordon =
        |world: &mut World| world.has_journalled("finished", "undo-open-node@a");
    _ = world.run_with(&plan, &rollback_settings(), stop_at_first_cordon);
    assert_eq!(exemptions(&world), 8);
    world.run(&plan, &rollback_settings()).unwrap();
    assert_eq!(exemptions(&world), 0);
}

#[test]
fn the_policies_that_may_drop_masqueraded_calls_are_named() {
    // With `EnableNFTables`, Flannel has no iptables rules.
    let unenforced = KUBEADM.cluster().with(policy());
    let unenforced = unenforced.replacing("iptables", "FLANNEL-", "OTHER-");
    let unenforced = unenforced.replacing("iptables", "flanneld ", "other ");
    let plan = unenforced.plan_to(MOVE);
    assert_has(
        &finding_text(&plan, Risk, "network-outage"),
        &["no call", "NetworkPolicy shop/own-pods"],
    );
    assert!(!codes(&plan).contains(&"policies-drop-calls"));

    let mut enforced = unenforced;
    let sidecar = json!({"name": "sidecar", "image": "example.org/kube-network-policies:v1"});
    enforced.get("DaemonSet", "kube-flannel-ds")["spec"] =
        json!({"template": {"spec": {"containers": [sidecar]}}});
    assert_has(
        &finding_text(&enforced.plan_to(MOVE), Risk, "policies-drop-calls"),
        &["[NetworkPolicy shop/own-pods]"],
    );
    assert!(!codes(&enforced.plan_to("pods: 10.0.0.0/15")).contains(&"policies-drop-calls"));
}
