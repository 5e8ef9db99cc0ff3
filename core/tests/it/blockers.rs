//! Moves of the pod range that cannot work, and the blocker that the plan reports for each.

use kuberefit::Severity::{Blocker, Note};
use kuberefit::{Need, Snapshot};
use serde_json::json;

use crate::cluster::*;

/// The text of the blocker with this code, in the plan that moves the pods to `range`.
#[track_caller]
fn blocked(cluster: &Cluster, range: &str, code: &str) -> String {
    finding_text(&cluster.plan_for(&to(range)), Blocker, code)
}

#[test]
fn an_overlap_names_both_sides_and_offers_a_range_that_works() {
    let extra = object(
        "networking.k8s.io/v1",
        "ServiceCIDR",
        "more",
        json!({"spec": {"cidrs": ["10.96.0.0/24"]}}),
    );
    let cluster = Cluster::stock()
        .with_route(json!({"dst": "10.2.9.0/24", "dev": "tun0"}))
        .with(extra)
        .with(pool("guests", "10.3.0.0/24"));
    for (range, other, offer) in [
        (
            "10.152.0.0/16",
            "10.152.183.0/24 (the service range)",
            "10.153.0.0/16",
        ),
        (
            "10.96.0.0/20",
            "10.96.0.0/24 (the service range)",
            "10.96.16.0/20",
        ),
        (
            "192.168.0.0/16",
            "192.168.1.0/24 (the network of eth0 on a)",
            "10.0.0.0/16",
        ),
        (
            "10.2.0.0/16",
            "10.2.9.0/24 (a route of b by tun0)",
            "10.4.0.0/16",
        ),
        (
            "10.3.0.0/16",
            "10.3.0.0/24 (the range of IPPool guests)",
            "10.4.0.0/16",
        ),
    ] {
        assert_has(
            &blocked(&cluster, range, "range-overlap"),
            &[
                &format!("{range} overlaps {other}"),
                &format!("{offer} is free"),
            ],
        );
        assert!(!cluster.plan_for(&to(offer)).is_blocked());
    }
}

#[test]
fn avoid_blocks_and_steers_the_offer() {
    let intent = format!("kind: ChangeCidr\npods: {NEW}\navoid: 10.0.0.0/8, 172.16.0.0/16")
        .parse()
        .unwrap();
    assert_has(
        &finding_text(
            &Cluster::stock().plan_for(&intent),
            Blocker,
            "range-overlap",
        ),
        &["10.0.0.0/8", "172.17.0.0/16 is free"],
    );
}

#[test]
fn a_nodes_address_blocks_even_without_its_interfaces() {
    let mut cluster = Cluster::stock();
    cluster.files.retain(|path, _| !path.contains("/ip-"));
    assert_has(
        &blocked(&cluster, "192.168.0.0/16", "range-overlap"),
        &["192.168.1.11/32 (an address of b)"],
    );
}

#[test]
fn calicos_own_routes_and_default_routes_are_no_overlap() {
    for (route, blocks) in [
        (json!({"dst": "10.2.0.0/26", "dev": "vxlan.calico"}), false),
        (json!({"dst": "10.2.0.5", "dev": "cali0123"}), false),
        (
            json!({"dst": "10.2.0.0/26", "type": "blackhole", "protocol": "bird"}),
            false,
        ),
        (
            json!({"dst": "10.2.0.0/26", "dev": "eth0", "protocol": "80"}),
            false,
        ),
        (json!({"dst": "0.0.0.0/1", "dev": "tun0"}), false),
        (
            json!({"dst": "10.2.0.0/24", "dev": "eth0", "protocol": "bird"}),
            true,
        ),
        (json!({"dst": "10.2.0.5", "dev": "eth0"}), true),
        (json!({"dst": "10.0.0.0/8", "type": "unreachable"}), true),
    ] {
        assert_eq!(
            Cluster::stock()
                .with_route(route.clone())
                .plan()
                .is_blocked(),
            blocks,
            "{route}"
        );
    }
}

#[test]
fn a_workers_unused_api_server_file_is_not_the_service_range() {
    let cluster = Cluster::stock().with_file(
        args("a", "kube-apiserver"),
        "--service-cluster-ip-range=10.96.0.0/24\n",
    );
    assert!(!cluster.plan_for(&to("10.152.0.0/16")).is_blocked());
    assert_has(
        &blocked(&cluster, "10.152.183.0/24", "range-reserved"),
        &["Each refresh"],
    );
}

#[test]
fn reserved_space_is_refused() {
    for range in [
        "127.1.0.0/16",
        "169.254.0.0/16",
        "224.0.0.0/16",
        "0.0.0.0/0",
    ] {
        assert_has(
            &blocked(&Cluster::stock(), range, "range-reserved"),
            &[range],
        );
    }
}

#[test]
fn each_node_needs_a_block_and_each_pod_an_address() {
    let cluster = Cluster::stock();
    assert_has(
        &blocked(&cluster, "10.2.0.0/26", "range-too-small"),
        &[
            "holds 1 IPAM block of /26",
            "2 nodes",
            "10.2.0.0/23 is free",
        ],
    );
    assert_has(
        &finding_text(&cluster.plan_for(&to("10.2.0.0/25")), Note, "range-tight"),
        &["holds 2 IPAM blocks"],
    );
    // With the two stock pods, this makes 127.
    let mut busy = cluster;
    for number in 0..125 {
        let name = format!("shop/p{number}");
        let address = format!("10.1.9.{number}");
        busy.objects.push(pod(&name, &address, Some("ReplicaSet")));
    }
    assert_has(
        &blocked(&busy, "10.2.0.0/25", "range-too-small"),
        &["127 pods needs 3"],
    );
}

#[test]
fn widening_or_narrowing_takes_the_two_moves_that_the_plan_names() {
    for (range, between) in [
        ("10.0.0.0/14", "10.4.0.0/16"),
        ("10.1.0.0/20", "10.2.0.0/20"),
    ] {
        let said = blocked(&Cluster::stock(), range, "two-moves");
        assert_has(
            &said,
            &[
                OLD,
                &format!("First move to {between}"),
                &format!("move to {range}"),
            ],
        );
        assert_eq!(
            Cluster::stock()
                .after(&to(between))
                .after(&to(range))
                .pool_ranges(),
            [range]
        );
    }
}

#[test]
fn a_pin_under_running_pods_blocks() {
    let key = "cni.projectcalico.org/ipv4pools";
    for (kind, name, key, value) in [
        ("Namespace", "shop", key, "[\"default-ipv4-ippool\"]"),
        ("Namespace", "shop", key, "[\"other\", \"10.1.0.0/16\"]"),
        (
            "Pod",
            "web-1",
            "cni.projectcalico.org/ipAddrs",
            "[\"10.1.1.5\"]",
        ),
    ] {
        let mut cluster = Cluster::stock();
        cluster.get(kind, name)["metadata"]["annotations"][key] = value.into();
        assert_has(
            &blocked(&cluster, NEW, "pods-pinned"),
            &[&format!("{name}: {key}")],
        );
        // These only resemble the old pool's name and range.
        cluster.get(kind, name)["metadata"]["annotations"][key] =
            "[\"default-ipv4-ippool-2\", \"110.1.0.0/16\"]".into();
        assert!(!cluster.plan().is_blocked());
    }
    let config = json!({"data": {"cni_network_config": "{\"ipam\": {\"ipv4_pools\": [\"10.1.0.0/16\"]}, \"mtu\": __MTU__}"}});
    let cluster = Cluster::stock().with(object(
        "v1",
        "ConfigMap",
        "kube-system/calico-config",
        config,
    ));
    assert_has(
        &blocked(&cluster, NEW, "pods-pinned"),
        &["calico-config: ipv4_pools"],
    );
}

#[test]
fn a_static_pod_in_the_old_range_blocks() {
    let mut cluster = Cluster::stock().with(pod("shop/static-a", "10.1.0.9", Some("Node")));
    cluster.get("Pod", "static-a")["metadata"]["annotations"]["kubernetes.io/config.mirror"] =
        "1".into();
    assert_has(
        &blocked(&cluster, NEW, "static-pods"),
        &["Pod shop/static-a"],
    );
}

#[test]
fn what_the_recipe_does_not_handle_is_named() {
    let agent = |name| object("apps/v1", "DaemonSet", name, json!({}));
    let config = json!({"data": {"cni_network_config": "{\"ipam\": {\"type\": \"host-local\"}}"}});
    let rke2 = object(
        "v1",
        "Node",
        "s1",
        json!({"status": {"nodeInfo": {"kubeletVersion": "v1.31.4+rke2r1"}}}),
    );
    let lock = "nodes/a/files/var/snap/microk8s/current/var/lock/no-flanneld";
    let unknown = Cluster::stock()
        .without("DaemonSet")
        .with(agent("x/y"))
        .with_file(lock, "");
    let mut allocating = Cluster::stock().with_file(
        args("a", "kube-controller-manager"),
        "--allocate-node-cidrs\n",
    );
    assert!(!allocating.plan().is_blocked());
    allocating.get("Node", "b")["spec"]["podCIDR"] = "10.1.1.0/24".into();
    for (cluster, name) in [
        (Cluster::default().with(rke2), "RKE2"),
        (Cluster::stock().with(agent("kube-system/cilium")), "Cilium"),
        (unknown, "was not recognised"),
        (
            Cluster::stock().with(object(
                "v1",
                "ConfigMap",
                "kube-system/calico-config",
                config,
            )),
            "host-local",
        ),
        (Cluster::new(18, &[("a", false)]), "Node a: 1.18"),
        (allocating, "kube-controller-manager, line 1"),
    ] {
        assert_has(&blocked(&cluster, NEW, "unsupported"), &[name]);
    }
    let flags = format!("--cluster-cidr={OLD},fd01::/64\n");
    let half_dual = Cluster::stock().with_file(args("a", "kube-proxy"), flags);
    assert_has(
        &blocked(&half_dual, "fd02::/64", "unsupported"),
        &["fd02::/64", "another IPv6 range"],
    );
}

#[test]
fn a_missing_input_blocks_with_the_command_that_collects_it() {
    let without = |part: &str| {
        let mut cluster = Cluster::stock();
        if part == "pods." {
            cluster = cluster.without("Pod");
        }
        cluster.files.retain(|path, _| !path.contains(part));
        blocked(&cluster, NEW, "input-missing")
    };
    assert_has(
        &without("pods."),
        &["kubectl get pods -A -o json > cluster/pods.json || rm cluster/pods.json"],
    );
    assert_has(
        &without("nodes/b/"),
        &[
            "kube-proxy",
            "of b",
            "ssh -- b sudo tar",
            "-C nodes/b/files",
        ],
    );
    assert_has(&without(&args("a", "cni-network")), &["cni.yaml of a"]);
    assert_has(
        &without("b/iptables"),
        &["sudo iptables-nft-save > nodes/b/iptables-nft-save"],
    );
}

#[test]
fn what_a_failed_copy_left_empty_counts_as_missing() {
    let emptied = Cluster::stock().with_file(args("b", "kube-proxy"), "\n");
    assert_has(
        &blocked(&emptied, NEW, "input-missing"),
        &["kube-proxy of b"],
    );
    let emptied = Cluster::stock()
        .with_file(dump("b", "nft"), "")
        .with_file(dump("b", "legacy"), "");
    assert_has(
        &blocked(&emptied, NEW, "input-missing"),
        &["iptables-legacy-save of b and iptables-nft-save of b"],
    );
}

#[test]
fn a_folder_under_the_wrong_name_is_pointed_out() {
    let mut cluster = Cluster::stock();
    cluster.files = cluster
        .files
        .into_iter()
        .map(|(path, text)| (path.replace("nodes/b/", "nodes/B.lan/"), text))
        .collect();
    assert_has(
        &blocked(&cluster, NEW, "input-missing"),
        &["no Node is called B.lan"],
    );
}

#[test]
fn needs_asks_for_the_nodes_first_and_then_for_their_files() {
    let needs = |snapshot: &Snapshot| kuberefit::needs(snapshot, &to(NEW)).unwrap();
    let first = needs(&Snapshot::default());
    assert!(matches!(&first[0], Need::Objects { resource, .. } if resource == "nodes"));
    assert!(
        first
            .iter()
            .all(|need| matches!(need, Need::Objects { .. }))
    );

    let mut cluster = Cluster::stock();
    assert_eq!(needs(&cluster.snapshot()), []);
    cluster
        .files
        .retain(|path, _| !path.starts_with("nodes/b/"));
    let second = needs(&cluster.snapshot());
    assert!(
        matches!(&second[0], Need::Files { node, paths, .. } if node == "b" && paths.contains(&"/etc/environment".into()))
    );
    assert_eq!(
        second
            .iter()
            .filter(|need| matches!(need, Need::Output { node, .. } if node == "b"))
            .count(),
        4
    );
}

#[test]
fn a_load_balancers_address_is_an_overlap() {
    let service = object(
        "v1",
        "Service",
        "shop/web",
        json!({"status": {"loadBalancer": {"ingress": [{"ip": "10.2.0.50"}, {}]}}}),
    );
    assert_has(
        &blocked(&Cluster::stock().with(service), NEW, "range-overlap"),
        &["10.2.0.50/32 (an address of Service shop/web)"],
    );
}
