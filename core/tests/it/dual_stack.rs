//! IPv6 is added to clusters that have only IPv4, and the checks of a move cover IPv6.

use kuberefit::__runner::Settings;
use kuberefit::Severity::{Blocker, Note, Risk};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::process::{World, rollback_settings};
use crate::site::*;

const KUBEADM_WITH_CALICO: Site = Site {
    is_flannel: false,
    ..KUBEADM
};
const SITES: [Site; 3] = [KUBEADM, KUBEADM_WITH_CALICO, MICROK8S];

fn ready(site: Site) -> Cluster {
    site.cluster().ready_for_ipv6()
}

fn setting(cluster: &mut Cluster, config_map: &str) -> String {
    cluster.get("ConfigMap", config_map)["data"].to_string()
}

fn has_only_dual_stack_pods(cluster: &Cluster) -> bool {
    let mut pods = cluster.all("Pod");
    pods.retain(|pod| pod["spec"]["hostNetwork"] != true);
    assert!(!pods.is_empty());
    pods.iter()
        .all(|pod| pod["status"]["podIPs"].to_string().contains("fd02:"))
}

#[test]
fn under_flannel_every_setting_gets_the_ranges_after_the_ipv4_ones() {
    let mut after = ready(KUBEADM).changed(ADD_IPV6);
    assert_has(
        &after.files[MANAGER],
        &[
            "--cluster-cidr=10.1.0.0/16,fd02::/56",
            "range=10.152.183.0/24,fd99::/112",
            "node-cidrs=true",
        ],
    );
    assert_has(
        &after.files[SERVER],
        &[
            "range=10.152.183.0/24,fd99::/112",
            "localhost,10.1.0.0/16,fd02::/56,10.152.183.0/24,fd99::/112",
        ],
    );
    assert_has(
        &after.files[&kubelet_flags("b")],
        &["--v=2 --node-ip=192.168.1.11,fd00:1::11\""],
    );
    assert_has(
        &setting(&mut after, "kubeadm-config"),
        &["10.1.0.0/16,fd02::/56", "10.152.183.0/24,fd99::/112"],
    );
    assert_has(
        &setting(&mut after, "kube-proxy"),
        &["10.1.0.0/16,fd02::/56"],
    );
    let flannel = after.get("ConfigMap", "kube-flannel-cfg")["data"]["net-conf.json"].clone();
    assert_eq!(
        flannel.as_str().unwrap().parse::<Value>().unwrap(),
        json!({"Network": OLD, "Backend": {"Type": "vxlan"}, "EnableIPv6": true, "IPv6Network": "fd02::/56"})
    );
    assert_eq!(
        after.get("Node", "b")["spec"]["podCIDRs"],
        json!(["10.1.1.0/24", "fd02:0:0:1::/64"])
    );
    assert_eq!(
        after.get("ServiceCIDR", "kubernetes")["spec"]["cidrs"],
        json!([SERVICES[0], "fd99::/112"])
    );
    assert_eq!(
        after.service_addresses(),
        Cluster::of(&ready(KUBEADM).snapshot()).service_addresses()
    );
}

#[test]
fn the_pods_get_ipv6_before_the_services_and_naming_the_ipv4_ranges_changes_nothing() {
    let plan = ready(KUBEADM).plan_to(ADD_IPV6);
    assert_order(
        &plan,
        "ipv6-mark ipv6-set-node-ip@a ipv6-edit-flannel ipv6-recreate-node@b ipv6-restart-kube-proxy \
         ipv6-probe-after-move ipv6-probe-after-move-v6 ipv6-unmark ipv6-services-edit-api-server@a \
         ipv6-services-probe",
    );
    assert_has(
        &plan.to_string(),
        &["Add IPv6, with fd02::/56 for the pods and fd99::/112 for the Services"],
    );
    let both = "pods: [10.1.0.0/16, fd02::/56]\nservices: [10.152.183.0/24, fd99::/112]";
    assert_eq!(ids(&ready(KUBEADM).plan_to(both)), ids(&plan));
}

#[test]
fn under_calico_no_node_is_recreated_and_the_pool_comes_first() {
    let plan = ready(KUBEADM_WITH_CALICO).plan_to(ADD_IPV6);
    assert!(!ids(&plan).join(" ").contains("recreate-node"));
    assert_order(
        &plan,
        "ipv6-pool-create-pool ipv6-pool-patch-calico-config ipv6-pool-patch-calico-node \
         ipv6-pool-roll-calico-node ipv6-pool-probe-v6 ipv6-pool-recreate-pods",
    );
    let mut after = ready(KUBEADM_WITH_CALICO).changed(ADD_IPV6);
    let ipv4 = after.get("IPPool", "default-ipv4-ippool")["spec"].clone();
    let ipv6 = after.get("IPPool", "default-ipv6-ippool")["spec"].clone();
    assert_eq!(
        (&ipv6["cidr"], &ipv6["vxlanMode"]),
        (&json!("fd02::/56"), &ipv4["vxlanMode"])
    );
    assert_has(
        &setting(&mut after, "calico-config"),
        &[r#"\"calico-ipam\", \"assign_ipv6\": \"true\""#],
    );
    let variables = after.get("DaemonSet", "calico-node")["spec"].to_string();
    assert_has(
        &variables,
        &[
            r#""IP6","value":"autodetect""#,
            r#"IPV6SUPPORT","value":"true""#,
        ],
    );
}

#[test]
fn on_microk8s_every_node_gets_the_flags_the_variables_and_the_manifest() {
    let variables = "IPv4_CLUSTER_CIDR=10.1.0.0/16\r\nIPv6_SUPPORT=\"false\"\r\n# IPv6_CLUSTER_CIDR=fd01::/64\r\n";
    let cluster = ready(MICROK8S).with_file(args("b", "cni-env"), variables);
    let after = cluster.changed(ADD_IPV6);
    assert_eq!(
        after.files[&args("b", "cni-env")],
        variables.replace("false", "true")
            + "IPv6_CLUSTER_CIDR=fd02::/56\r\nIPv6_SERVICE_CIDR=fd99::/112\r\n"
    );
    assert_eq!(
        after.files[&args("b", "kube-proxy")],
        "--cluster-cidr=10.1.0.0/16,fd02::/56\n"
    );
    assert_has(
        &after.files[&args("a", "kube-apiserver")],
        &["10.152.183.0/24,fd99::/112"],
    );
    assert_has(
        &after.files[&args("b", "cni-network/cni.yaml")],
        &["assign_ipv6", "IP6", "fd02::/56", "value: 0644"],
    );
    let plan = cluster.plan_to(ADD_IPV6);
    assert_has(
        &finding_text(&plan, Note, "rules-not-restored"),
        &["two ranges"],
    );
    assert_has(
        &finding_text(&plan, Risk, "containers-restart"),
        &["Node a"],
    );
}

#[test]
fn a_run_gives_every_pod_a_second_address_and_its_rollback_takes_it_away() {
    for site in SITES {
        let (mut world, plan) = World::planned(&ready(site), &change(ADD_IPV6));
        world.run(&plan, &Settings::default()).unwrap();
        assert!(has_only_dual_stack_pods(&world.fake.cluster), "{site:?}");
        world.run(&plan, &rollback_settings()).unwrap();
        assert!(
            !json!(world.fake.cluster.objects)
                .to_string()
                .contains("fd02:"),
            "{site:?}"
        );
    }
}

#[test]
fn a_new_plan_finishes_a_run_that_has_stopped_after_any_step() {
    for site in SITES {
        let (start, plan) = World::planned(&ready(site), &change(ADD_IPV6));
        let mut finished = start.clone();
        finished.run(&plan, &Settings::default()).unwrap();
        let settings = |world: &World| {
            let mut files = world.fake.cluster.files.clone();
            files.retain(|path, _| path.contains("/files/"));
            (
                files,
                json!(world.fake.cluster.all("ServiceCIDR")[0]["spec"]),
            )
        };
        for step in ids(&plan).split_last().unwrap().1 {
            let mut stopped = start.clone();
            stopped.run_through(&plan, step);
            stopped
                .fake
                .cluster
                .objects
                .retain(|object| !crate::fake::is_probe(object));
            let mut world = World::living(stopped.fake);
            let again = world.fake.cluster.plan_to(ADD_IPV6);
            assert!(!again.is_blocked(), "{site:?}, after {step}: {again}");
            world.run(&again, &Settings::default()).unwrap();
            assert!(
                has_only_dual_stack_pods(&world.fake.cluster),
                "{site:?}, after {step}"
            );
            assert_eq!(
                settings(&world),
                settings(&finished),
                "{site:?}, after {step}"
            );
            assert!(
                world.fake.cluster.plan_to(ADD_IPV6).is_empty(),
                "{site:?}, after {step}"
            );
        }
    }
}

#[test]
fn nothing_else_is_planned_while_a_range_is_half_added() {
    let (mut world, plan) = World::planned(&ready(KUBEADM), &change(ADD_IPV6));
    world.run_through(&plan, "ipv6-edit-flannel");
    for fields in [
        "pods: 10.2.0.0/16",
        "pods: fd03::/56",
        "pods: [10.2.0.0/16, fd02::/56]",
        "pods: fd02::/56\nnodeBlockSize: 25",
    ] {
        let blocked = world.fake.cluster.plan_to(fields);
        assert_has(
            &finding_text(&blocked, Blocker, "move-unfinished"),
            &["fd02::/56"],
        );
    }
}

#[test]
fn a_rollback_takes_ipv6_from_every_flanneld_before_any_node_goes_back() {
    let plan = ready(KUBEADM).plan_to("pods: fd02::/56");
    let rollback = plan.rollback(ids(&plan)).unwrap();
    let position = |id: &str| rollback.iter().position(|step| step.id == id).expect(id);
    for node in ["a", "b"] {
        let restart = position(&format!("ipv6-undo-first-restart-flannel@{node}"));
        assert!(position("ipv6-undo-edit-flannel") < restart);
        assert!(restart < position("ipv6-undo-recreate-node@a"));
    }
}

#[test]
fn a_rollback_changes_nothing_that_a_service_with_an_ipv6_address_needs() {
    let (mut world, plan) = World::planned(&ready(KUBEADM), &change(ADD_IPV6));
    world.run(&plan, &Settings::default()).unwrap();
    world.fake.cluster.get("Service", "web")["spec"]["clusterIPs"] =
        json!(["10.152.183.77", "fd99::77"]);
    let files = world.fake.cluster.files.clone();
    let error = world.run(&plan, &rollback_settings()).unwrap_err();
    assert_has(&error.to_string(), &["shop/web", "SingleStack"]);
    assert_eq!(world.fake.cluster.files, files);
}

#[test]
fn an_ipv4_range_moves_first_in_the_same_plan() {
    let mut after = ready(KUBEADM).changed("pods: [10.2.0.0/16, fd02::/56]\nnodeBlockSizeV6: 68");
    assert_has(
        &after.files[MANAGER],
        &["cidr=10.2.0.0/16,fd02::/56", "mask-size-ipv6=68"],
    );
    assert_eq!(
        after.get("Node", "a")["spec"]["podCIDRs"],
        json!(["10.2.0.0/24", "fd02::/68"])
    );
}

#[test]
fn the_single_stack_mask_flag_is_renamed_and_is_not_taken_for_ipv6() {
    let mut cluster = ready(KUBEADM).edited(
        MANAGER,
        "    - --cluster",
        "    - --node-cidr-mask-size=24\n    - --cluster",
    );
    let stored = &mut cluster.get("ConfigMap", "kubeadm-config")["data"]["ClusterConfiguration"];
    let extra_args =
        "controllerManager:\n  extraArgs:\n  - {name: node-cidr-mask-size, value: '24'}\n";
    *stored = format!("{}{extra_args}", stored.as_str().unwrap()).into();
    let mut after = cluster.changed("pods: fd02::/56");
    for text in [
        setting(&mut after, "kubeadm-config"),
        after.files[MANAGER].clone(),
    ] {
        assert_eq!(text.matches("node-cidr-mask-size").count(), 1, "{text}");
        assert_has(&text, &["node-cidr-mask-size-ipv4"]);
    }
    assert_eq!(after.get("Node", "a")["spec"]["podCIDRs"][1], "fd02::/64");
}

#[test]
fn a_host_that_is_not_ready_is_named_with_what_it_lacks() {
    for (file, old, new, words) in [
        (
            "ip-addr.json",
            "fd00:1::11",
            "fe80::11",
            "no global IPv6 address",
        ),
        (
            "ip-6-route.json",
            "default",
            "fd77::/64",
            "no default route",
        ),
        (
            "ipv6-sysctls",
            "forwarding = 1",
            "forwarding = 0\r",
            "all.forwarding is not 1",
        ),
        (
            "ipv6-sysctls",
            "net.bridge.bridge-nf-call-ip6tables = 1",
            "",
            "ip6tables is not 1",
        ),
    ] {
        let plan = ready(KUBEADM)
            .edited(&format!("nodes/b/{file}"), old, new)
            .plan_to(ADD_IPV6);
        let text = finding_text(&plan, Blocker, "ipv6-not-ready");
        assert_has(&text, &["Node b", words]);
        assert!(!text.contains("Node a"), "{text}");
    }
    let uncaptured = KUBEADM.cluster().plan_to(ADD_IPV6);
    assert_has(
        &finding_text(&uncaptured, Blocker, "input-missing"),
        &["ip-6-route.json", "ipv6-sysctls"],
    );
}

#[test]
fn what_cannot_work_is_blocked_with_its_reason() {
    let snap_flannel = Site {
        is_flannel: true,
        ..MICROK8S
    };
    let two_addresses = ready(KUBEADM).edited(
        "nodes/b/ip-addr.json",
        "\"temporary\":true",
        "\"dynamic\":true",
    );
    let mut udp = ready(KUBEADM);
    udp.get("ConfigMap", "kube-flannel-cfg")["data"]["net-conf.json"] =
        json!({"Network": OLD}).to_string().into();
    for (cluster, fields, code, words) in [
        (
            ready(KUBEADM),
            "services: fd99::/112",
            "unsupported",
            "no endpoints",
        ),
        (ready(snap_flannel), ADD_IPV6, "unsupported", "only IPv4"),
        (udp, ADD_IPV6, "unsupported", "udp backend"),
        (two_addresses, ADD_IPV6, "address-unusable", "fd00:1::abc1"),
        (ready(KUBEADM), "pods: fd00:1::/56", "range-overlap", "eth0"),
        (
            ready(KUBEADM),
            "pods: fd02::/64",
            "range-too-small",
            "1 podCIDR",
        ),
        (
            ready(KUBEADM_WITH_CALICO),
            "pods: fd02::/40",
            "range-too-large",
            "/48",
        ),
        (
            ready(MICROK8S),
            "pods: fd02::/122",
            "range-too-small",
            "2 nodes",
        ),
        (
            ready(KUBEADM),
            "pods: fd02::/56\nservices: fd99::/64",
            "range-too-large",
            "/108",
        ),
    ] {
        assert_has(
            &finding_text(&cluster.plan_to(fields), Blocker, code),
            &[words],
        );
    }
}

#[test]
fn a_policy_with_only_ipv4_ranges_is_a_risk_and_a_bare_pod_is_a_note() {
    let policy = |name: &str, ranges: &[&str]| {
        let blocks = Vec::from_iter(
            ranges
                .iter()
                .map(|range| json!({"ipBlock": {"cidr": range}})),
        );
        object(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            name,
            json!({"spec": {"egress": [{"to": blocks}]}}),
        )
    };
    let cluster = ready(MICROK8S)
        .with(policy("shop/old", &["0.0.0.0/0"]))
        .with(policy("shop/prepared", &["0.0.0.0/0", "::/0"]))
        .with(pod("shop/bare", "10.1.0.9", None));
    let plan = cluster.plan_to(ADD_IPV6);
    let text = finding_text(&plan, Risk, "policies-lack-ipv6");
    assert!(
        text.contains("shop/old") && !text.contains("prepared"),
        "{text}"
    );
    assert_has(
        &finding_text(&plan, Note, "pods-without-ipv6"),
        &["shop/bare"],
    );
}

#[test]
fn a_move_of_an_ipv6_range_checks_the_ipv6_routes_and_rules() {
    let dual = Site {
        is_dual: true,
        ..KUBEADM
    }
    .cluster();
    let routed = dual
        .clone()
        .edited("nodes/b/ip-6-route.json", "fd00:1::/64", "fd02::/48");
    let overlap = finding_text(&routed.plan_to("pods: fd02::/56"), Blocker, "range-overlap");
    assert_has(&overlap, &["a route of b", "ip-6-route.json"]);

    let rules = filter("-A INPUT -s fd01::/56 -j ACCEPT\n-A FORWARD -j REJECT\n");
    let plan = dual
        .with_file("nodes/b/ip6tables-nft-save", rules)
        .plan_to("pods: fd02::/56");
    for code in ["forward-blocked", "old-range-mentioned"] {
        assert_has(
            &finding_text(&plan, Risk, code),
            &["nodes/b/ip6tables-nft-save"],
        );
    }
}

#[test]
fn a_range_that_the_network_has_and_does_not_use_is_added() {
    for is_enabled in [false, true] {
        let mut flannel = ready(KUBEADM);
        let settings = json!({"Network": OLD, "EnableIPv6": is_enabled, "IPv6Network": "fd02::/56", "Backend": {"Type": "vxlan"}});
        flannel.get("ConfigMap", "kube-flannel-cfg")["data"]["net-conf.json"] =
            settings.to_string().into();
        let mut after = flannel.changed("pods: fd02::/56");
        assert_has(&after.files[MANAGER], &["cidr=10.1.0.0/16,fd02::/56"]);
        assert_has(
            &setting(&mut after, "kube-flannel-cfg"),
            &[r#"EnableIPv6\":true"#],
        );
    }
    let calico = ready(MICROK8S).with(pool("by-hand", "fd02::/56"));
    assert_has(
        &setting(&mut calico.changed("pods: fd02::/56"), "calico-config"),
        &["assign_ipv6"],
    );
    let other = finding_text(&calico.plan_to("pods: fd03::/56"), Blocker, "unsupported");
    assert_has(&other, &["another IPv6 range"]);
}

#[test]
fn the_ipv4_pod_cidrs_can_change_their_size_in_the_same_plan() {
    let fields = "pods: fd02::/56\nnodeBlockSize: 23";
    let plan = ready(KUBEADM).plan_to(fields).to_string();
    assert_has(&plan, &["Give each Node a /23 as its podCIDR. Add IPv6"]);
    let mut after = ready(KUBEADM).changed(fields);
    assert_has(&after.files[MANAGER], &["node-cidr-mask-size-ipv4=23"]);
    assert!(
        after.get("Node", "b")["spec"]["podCIDR"]
            .as_str()
            .unwrap()
            .ends_with("/23")
    );
}
