//! Joins and renames on hosts that have several networks, or a past.

use kuberefit::__runner::Machine;
use kuberefit::{Intent, Plan, Severity};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::nodes::{CA, as_microk8s, merged, rename, stock};

const NEW_FLAGS: &str = "nodes/new/files/var/lib/kubelet/kubeadm-flags.env";
const OTHER_ID: &str = "ffffffffffffffffffffffffffffffff";
/// The machine id of the hosts in `stock`.
const HOST_ID: &str = "0a1b2c3d4e5f60718293a4b5c6d7e8f9";

pub(crate) fn join(fields: &str) -> Intent {
    format!("kind: JoinNode\n{fields}").parse().unwrap()
}

/// Gives the host `new` one interface for each address. The first has the default route.
fn with_addresses(cluster: Cluster, addresses: &[&str]) -> Cluster {
    let links = addresses.iter().enumerate().map(|(index, address)| {
        json!({"ifname": format!("eth{index}"), "addr_info": [{"local": address, "prefixlen": 24}]})
    });
    cluster
        .with_file(
            "nodes/new/ip-addr.json",
            Value::from_iter(links).to_string(),
        )
        .with_file(
            "nodes/new/ip-route.json",
            r#"[{"dst": "default", "dev": "eth0"}]"#,
        )
}

fn with_machine(cluster: Cluster, node: &str, address: &str, machine_id: &str) -> Cluster {
    let status = json!({"addresses": [{"type": "InternalIP", "address": address}], "nodeInfo": {"machineID": machine_id}});
    merged(cluster, "Node", node, json!({"status": status}))
}

fn silenced(cluster: Cluster, node: &str) -> Cluster {
    merged(
        cluster,
        "Node",
        node,
        json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
    )
}

fn join_settings(plan: &Plan) -> Value {
    let step = plan
        .steps()
        .find(|step| step.id.starts_with("join@"))
        .unwrap_or_else(|| panic!("{plan}"));
    json!(step)["action"]["task"]["join"].take()
}

fn kubelet_flag(plan: &Plan, name: &str) -> Value {
    let flags = join_settings(plan)["kubeletArgs"].take();
    let flag = flags
        .as_array()
        .unwrap()
        .iter()
        .find(|flag| flag[0] == name);
    flag.map_or(Value::Null, |flag| flag[1].clone())
}

pub(crate) const WITH_ALL_FIELDS: &str =
    "name: new\naddress: 192.0.2.7\ncriSocket: /run/crio.sock\nignorePreflightErrors: Swap, NumCPU";

#[test]
fn the_intents_address_socket_and_checks_reach_kubeadm() {
    let flannel = object(
        "apps/v1",
        "DaemonSet",
        "kube-flannel/kube-flannel-ds",
        json!({}),
    );
    let cluster = stock().with(flannel);
    let plan = cluster.plan_for(&join(WITH_ALL_FIELDS));
    assert_eq!(kubelet_flag(&plan, "node-ip"), "192.0.2.7");
    assert_eq!(join_settings(&plan)["criSocket"], "unix:///run/crio.sock");
    assert_eq!(
        join_settings(&plan)["ignorePreflightErrors"],
        json!(["Swap", "NumCPU"])
    );
    assert_has(
        &plan.to_string(),
        &["flannel.alpha.coreos.com/node-public-ip: 192.0.2.7"],
    );

    let plan = cluster.plan_for(&join("name: new\naddress: 192.0.2.8"));
    assert_has(
        &finding_text(&plan, Severity::Blocker, "address-unusable"),
        &["The host has 192.0.2.7"],
    );
    for bad in [
        "address: 192.0.2.7/24",
        "address: 127.0.0.1",
        "criSocket: crio",
        "ignorePreflightErrors: all",
    ] {
        let error = format!("kind: JoinNode\nname: new\n{bad}")
            .parse::<Intent>()
            .unwrap_err();
        assert_eq!((error.code(), error.line()), ("intent-invalid", Some(3)));
    }
}

#[test]
fn a_host_with_several_networks_joins_by_the_clusters() {
    let plan = |addresses: &[&str]| with_addresses(stock(), addresses).plan_for(&join("name: new"));
    assert_eq!(
        kubelet_flag(&plan(&["10.0.2.15", "192.0.2.7"]), "node-ip"),
        "192.0.2.7"
    );
    assert_eq!(
        kubelet_flag(&plan(&["192.0.2.7", "10.0.2.15"]), "node-ip"),
        Value::Null
    );
    let unclear = plan(&["10.0.2.15", "192.0.2.7", "192.0.2.8"]);
    assert_has(
        &finding_text(&unclear, Severity::Blocker, "address-unusable"),
        &["192.0.2.7 and 192.0.2.8"],
    );
}

#[test]
fn one_shared_address_does_not_make_two_machines_the_same() {
    let host = || with_addresses(stock(), &["10.0.2.15", "192.0.2.7"]);
    let blocked = |cluster: Cluster| cluster.plan_for(&join("name: new")).is_blocked();
    assert!(blocked(with_machine(host(), "w2", "192.0.2.7", HOST_ID)));
    // By the NAT address, only a host that has the cluster's CA counts as that Node.
    let mut member = with_machine(host(), "w2", "10.0.2.15", HOST_ID);
    assert!(!blocked(member.clone()));
    member.set("nodes/new/files/etc/kubernetes/pki/ca.crt", CA);
    assert!(blocked(member));
    assert!(!blocked(with_machine(host(), "w2", "10.0.2.15", OTHER_ID)));
    // Clones of one image have the same machine id, and the same address on their NAT interface.
    let clones = with_machine(
        with_machine(host(), "w1", "10.0.2.15", HOST_ID),
        "w2",
        "10.0.2.15",
        HOST_ID,
    );
    assert!(!blocked(clones));
}

#[test]
fn a_node_ip_that_the_host_has_lost_is_dropped_or_refused() {
    let stale = "KUBELET_KUBEADM_ARGS=\"--node-ip=192.0.2.99\"\n";
    let member = stock().with_file(
        "nodes/new/files/etc/kubernetes/pki/ca.crt",
        crate::nodes::CA,
    );
    let plan = member
        .with_file(NEW_FLAGS, stale)
        .plan_for(&join("name: new"));
    assert_eq!(kubelet_flag(&plan, "node-ip"), Value::Null);
    assert_has(
        &finding_text(&plan, Severity::Note, "kubelet-flag-changed"),
        &["192.0.2.99"],
    );

    let extra =
        "# KUBELET_EXTRA_ARGS=--node-ip=192.0.2.7\r\nKUBELET_EXTRA_ARGS='--node-ip 192.0.2.99'\r\n";
    for (host, intent) in [("new", join("name: new")), ("w1", rename())] {
        let plan = stock()
            .with_file(format!("nodes/{host}/files/etc/default/kubelet"), extra)
            .plan_for(&intent);
        assert_has(
            &finding_text(&plan, Severity::Blocker, "address-unusable"),
            &["192.0.2.99", "kubelet, line 2"],
        );
    }
}

#[test]
fn an_endpoint_that_the_control_plane_has_left_is_raised() {
    let plan = |address: &str, configuration: &str| {
        let data = json!({"data": {"ClusterConfiguration": format!("kubernetesVersion: v1.34.0\n{configuration}")}});
        let cluster = merged(
            with_machine(stock(), "cp", address, OTHER_ID),
            "ConfigMap",
            "kubeadm-config",
            data,
        );
        cluster.plan_for(&join("name: new"))
    };
    assert_has(
        &finding_text(&plan("192.0.2.2", ""), Severity::Risk, "endpoint-stale"),
        &["192.0.2.1:6443", "is at 192.0.2.2"],
    );
    assert_has(
        &finding_text(
            &plan("192.0.2.2", "controlPlaneEndpoint: api.example.com"),
            Severity::Risk,
            "endpoint-stale",
        ),
        &["api.example.com"],
    );
    assert_eq!(codes(&plan("192.0.2.1", "")), [""; 0]);
    assert_eq!(
        codes(&plan("192.0.2.2", "controlPlaneEndpoint: 192.0.2.1")),
        [""; 0]
    );
}

#[test]
fn a_range_with_no_pod_cidr_left_is_raised_unless_the_network_needs_none() {
    let with_range = |range: &str| {
        let data = json!({"data": {"ClusterConfiguration": format!("kubernetesVersion: v1.34.0\nnetworking: {{podSubnet: {range}}}")}});
        let mut cluster = merged(stock(), "ConfigMap", "kubeadm-config", data);
        for (index, node) in ["cp", "w1"].into_iter().enumerate() {
            cluster.get("Node", node)["spec"]["podCIDR"] = format!("10.1.{index}.0/24").into();
        }
        cluster
    };
    let plan = with_range("10.1.0.0/23").plan_for(&join("name: new"));
    assert_has(
        &finding_text(&plan, Severity::Risk, "no-pod-cidr"),
        &["10.1.0.0/23 has no /24 left"],
    );
    assert_eq!(
        codes(&with_range("10.1.0.0/22").plan_for(&join("name: new"))),
        [""; 0]
    );
    let calico = object("apps/v1", "DaemonSet", "kube-system/calico-node", json!({}));
    assert_eq!(
        codes(
            &with_range("10.1.0.0/23")
                .with(calico)
                .plan_for(&join("name: new"))
        ),
        [""; 0]
    );
}

#[test]
fn a_resolv_conf_that_the_host_lacks_is_replaced() {
    const RESOLVED: &str = "/run/systemd/resolve/resolv.conf";
    let configuration = json!({"data": {"kubelet": format!("resolvConf: {RESOLVED}")}});
    let cluster = stock().with(object(
        "v1",
        "ConfigMap",
        "kube-system/kubelet-config",
        configuration,
    ));
    // A snapshot made by hand does not show that the file is absent.
    assert_eq!(
        kubelet_flag(&cluster.plan_for(&join("name: new")), "resolv-conf"),
        Value::Null
    );

    let mut captured = kuberefit::__runner::SnapshotBuilder::capture(
        "2026-01-01T00:00:00Z".into(),
        None,
        Default::default(),
    );
    let snapshot = cluster.snapshot();
    for (path, bytes) in snapshot.to_files() {
        let bytes = bytes::Bytes::from(bytes.into_owned());
        match path.split_once('/') {
            Some(("cluster", name)) => captured
                .objects(kuberefit::__runner::Plane::Cluster, name, bytes)
                .unwrap(),
            _ => match path.strip_prefix("nodes/new/") {
                Some(name) if name.starts_with("files/") => captured
                    .file("new", &name["files".len()..], Some(bytes))
                    .unwrap(),
                Some(name) => captured.output("new", name, bytes).unwrap(),
                None => {}
            },
        }
    }
    for need in kuberefit::needs(captured.snapshot(), &join("name: new")).unwrap() {
        match need {
            kuberefit::Need::Files { paths, .. } => paths
                .iter()
                .for_each(|path| captured.file("new", path, None).unwrap()),
            kuberefit::Need::Objects { resource, .. } => captured.listed(&resource),
            _ => {}
        }
    }
    let plan = kuberefit::plan(captured.snapshot(), &join("name: new")).unwrap();
    assert_eq!(kubelet_flag(&plan, "resolv-conf"), "/etc/resolv.conf");
}

/// The host of `w1` has been reinstalled, and has its old address and a new machine id.
pub(crate) fn reinstalled() -> Cluster {
    let mut cluster = silenced(with_machine(stock(), "w1", "192.0.2.7", OTHER_ID), "w1");
    cluster
        .files
        .retain(|path, _| !path.contains("kubeadm-flags"));
    cluster
}

#[test]
fn a_reinstalled_worker_joins_as_its_old_node() {
    let intent = join("name: w1\nlabels: {rack: a}\ntaints: a=b:NoSchedule");
    let plan = reinstalled().plan_for(&intent);
    assert_eq!(codes(&plan), [""; 0]);
    assert_eq!(
        ids(&plan).join(" "),
        "try-join@w1 cordon taint-a:NoSchedule@w1 label-node clear-network@w1 set-hostname@w1 join@w1 await-ready@w1 check-network open-node"
    );
    let node = reinstalled().after(&intent).get("Node", "w1").take();
    assert_eq!(node["metadata"]["uid"], "uid-Node-w1");
    assert_eq!(
        (
            &node["metadata"]["labels"]["disk"],
            &node["metadata"]["labels"]["rack"]
        ),
        (&json!("ssd"), &json!("a"))
    );

    // Only this join may reach the host although its machine id is not the Node's.
    let machine_id = |intent: &Intent| {
        json!(Machine::all(&reinstalled().snapshot(), Some(intent)).unwrap()["w1"])["machineId"]
            .take()
    };
    assert_eq!(
        (machine_id(&intent), machine_id(&rename())),
        (json!(HOST_ID), json!(OTHER_ID))
    );
}

#[test]
fn a_node_is_taken_over_only_if_it_is_a_worker_that_is_down() {
    let plan =
        with_machine(reinstalled(), "w1", "192.0.2.99", OTHER_ID).plan_for(&join("name: w1"));
    assert_has(
        &finding_text(&plan, Severity::Risk, "node-taken-over"),
        &["nothing shows that the host is its machine"],
    );
    assert_eq!(codes(&stock().plan_for(&join("name: w1"))), ["name-taken"]);
    let control_plane = json!({"metadata": {"labels": {crate::shop::ROLE: ""}}});
    assert_eq!(
        codes(&merged(reinstalled(), "Node", "w1", control_plane).plan_for(&join("name: w1"))),
        ["control-plane"]
    );
}

#[test]
fn a_rename_that_began_with_the_hostname_skips_the_drain() {
    let cluster = silenced(stock(), "w1").with_file("nodes/w1/files/etc/hostname", "db-1\n");
    let plan = cluster.plan_for(&rename());
    assert_has(
        &finding_text(&plan, Severity::Risk, "node-not-ready"),
        &["hostname has been changed to db-1"],
    );
    assert!(!ids(&plan).contains(&"drain@w1"));
    assert_eq!(
        cluster.after(&rename()).get("Node", "db-1")["metadata"]["labels"]["disk"],
        "ssd"
    );
}

#[test]
fn a_second_node_of_the_same_machine_takes_the_first_ones_labels() {
    let with_second = |machine_id: &str| {
        let mut second = stock().get("Node", "w2").take();
        second["metadata"] = json!({"name": "db-1", "uid": "second"});
        let cluster = with_machine(stock().with(second), "db-1", "192.0.2.7", machine_id);
        silenced(with_machine(cluster, "w1", "192.0.2.7", HOST_ID), "w1")
    };
    let mut after = with_second(HOST_ID).after(&rename());
    assert_eq!(after.all("Node").len(), 3);
    assert_eq!(
        after.get("Node", "db-1")["metadata"]["labels"]["disk"],
        "ssd"
    );
    assert_eq!(
        codes(&with_second(OTHER_ID).plan_for(&rename())),
        ["name-taken"]
    );
}

/// MicroK8s with the snap installed on `new`, and an API server that reaches kubelets by name.
pub(crate) fn microk8s_with_spare_host() -> Cluster {
    as_microk8s(stock())
        .with_file(args("cp", "kube-apiserver"), "--v=2\n")
        .with_file(
            args("cp", "kubelet"),
            "--node-labels=\"a=b,node.kubernetes.io/microk8s-controlplane=x\"\n",
        )
        .with_file(args("new", "kubelet"), "--node-labels=a=b\n")
        .with_file("nodes/cp/files/etc/hosts", "127.0.0.1 localhost")
}

#[test]
fn a_host_joins_microk8s_as_a_worker_whose_name_resolves() {
    let cluster = microk8s_with_spare_host();
    let plan = cluster.plan_for(&join("name: new"));
    assert_eq!(
        (codes(&plan), ids(&plan)[0]),
        (vec!["untried-path"], "resolve-name@cp")
    );
    let mut after = cluster.after(&join("name: new"));
    assert_has(
        &after.files["nodes/cp/files/etc/hosts"],
        &["192.0.2.7 new\n", "127.0.0.1 localhost"],
    );
    assert!(
        after.get("Node", "new")["metadata"]["labels"]["node.kubernetes.io/microk8s-worker"]
            .is_string()
    );

    let by_ip = cluster.clone().with_file(
        args("cp", "kube-apiserver"),
        "--kubelet-preferred-address-types=InternalIP,Hostname\n",
    );
    assert_eq!(ids(&by_ip.plan_for(&join("name: new")))[0], "create-node");
    let joined = cluster.clone().with_file(
        "nodes/new/files/var/snap/microk8s/current/var/lock/clustered.lock",
        "",
    );
    assert_eq!(codes(&joined.plan_for(&join("name: new"))), ["host-in-use"]);
    assert_eq!(
        codes(&cluster.plan_for(&join(WITH_ALL_FIELDS))),
        ["unsupported"]
    );
}

#[test]
fn the_kubelet_flags_that_microk8s_join_overwrites_are_named() {
    let cluster = microk8s_with_spare_host().with_file(
        args("new", "kubelet"),
        "--node-labels=a=b\n--max-pods=250\n",
    );
    let plan = cluster.plan_for(&join("name: new"));
    assert_has(
        &finding_text(&plan, Severity::Risk, "kubelet-config-differs"),
        &["args/kubelet, line 2: --max-pods]"],
    );
}

#[test]
fn a_microk8s_node_leaves_only_once_its_new_name_resolves() {
    let mut cluster = with_machine(microk8s_with_spare_host(), "w1", "192.0.2.11", OTHER_ID);
    crate::site::assert_order(&cluster.plan_for(&rename()), "resolve-name@cp leave@w1");
    cluster.files.remove("nodes/cp/files/etc/hosts");
    assert_has(
        &finding_text(
            &cluster.plan_for(&rename()),
            Severity::Risk,
            "name-unresolved",
        ),
        &["resolve db-1"],
    );
}

fn blocker(cluster: &Cluster, fields: &str, code: &str) -> String {
    finding_text(&cluster.plan_for(&join(fields)), Severity::Blocker, code)
}

fn with_links(cluster: Cluster, links: &[(&str, &str)], routes: Value) -> Cluster {
    let links = links.iter().map(|(name, address)| {
        let (local, length) = address.split_once('/').unwrap();
        json!({"ifname": name, "addr_info": [{"local": local, "prefixlen": length.parse::<u8>().unwrap()}]})
    });
    cluster
        .with_file(
            "nodes/new/ip-addr.json",
            Value::from_iter(links).to_string(),
        )
        .with_file("nodes/new/ip-route.json", routes.to_string())
}

#[test]
fn two_clones_are_not_merged_into_one_node() {
    let clones = |address: &str, uuids: [&str; 2]| {
        let mut cluster = silenced(stock(), "w1");
        for (node, uuid) in ["w1", "w2"].into_iter().zip(uuids) {
            cluster = with_machine(cluster, node, address, HOST_ID);
            cluster.get("Node", node)["status"]["nodeInfo"]["systemUUID"] = uuid.into();
        }
        codes(&cluster.plan_for(&"{kind: RenameNode, node: w1, newName: w2}".parse().unwrap()))
            .contains(&"name-taken")
    };
    assert!(clones("192.0.2.7", ["a", "b"]) && clones("10.0.2.15", ["", ""]));
    assert!(!clones("192.0.2.7", ["a", "a"]));
}

#[test]
fn a_fresh_clone_behind_nat_is_no_other_node_and_takes_none_over_unnoticed() {
    let cluster = with_addresses(
        with_machine(stock(), "cp", "10.0.2.15", HOST_ID),
        &["10.0.2.15", "192.0.2.7"],
    );
    assert_eq!(
        kubelet_flag(&cluster.plan_for(&join("name: new")), "node-ip"),
        "192.0.2.7"
    );

    let mut cluster = silenced(with_machine(stock(), "w1", "10.0.2.15", OTHER_ID), "w1");
    cluster = with_addresses(cluster, &["10.0.2.15", "192.0.2.7"]);
    let addresses = cluster.files["nodes/new/ip-addr.json"].clone();
    cluster.set("nodes/w1/ip-addr.json", addresses);
    cluster
        .files
        .retain(|path, _| !path.contains("kubeadm-flags"));
    assert!(codes(&cluster.plan_for(&join("name: w1"))).contains(&"node-taken-over"));
}

#[test]
fn the_address_of_the_default_route_is_checked_too() {
    let cluster = with_addresses(
        with_machine(stock(), "w2", "192.0.2.7", OTHER_ID),
        &["192.0.2.7"],
    );
    assert_has(
        &blocker(&cluster, "name: new", "address-unusable"),
        &["which Node w2 has too"],
    );

    let data = json!({"data": {"ClusterConfiguration": "kubernetesVersion: v1.34.0\nnetworking: {podSubnet: 10.1.0.0/16}"}});
    let cluster = with_addresses(
        merged(stock(), "ConfigMap", "kubeadm-config", data),
        &["10.1.9.9"],
    );
    assert_eq!(
        codes(&cluster.plan_for(&join("name: new"))),
        ["host-in-pod-range"]
    );
}

#[test]
fn a_host_that_would_not_reach_the_api_server_is_refused() {
    let cluster = with_machine(stock(), "cp", "192.0.2.1", OTHER_ID);
    let own = with_addresses(cluster, &["192.0.2.7", "192.0.2.1"]);
    assert_has(
        &blocker(&own, "name: new", "address-unusable"),
        &["connect to itself"],
    );

    let links = [
        ("eth0", "198.51.100.7/24"),
        ("br-9a8b7c6d5e4f", "192.0.0.1/16"),
    ];
    let docker = with_links(stock(), &links, json!([{"dst": "default", "dev": "eth0"}]));
    assert_has(
        &blocker(&docker, "name: new", "address-unusable"),
        &["br-9a8b7c6d5e4f", "192.0.0.0/16"],
    );
}

#[test]
fn a_private_network_that_only_a_route_shows_is_chosen() {
    let links = [("eth0", "198.51.100.7/32"), ("eth1", "192.0.2.7/32")];
    let routes = json!([{"dst": "default", "dev": "eth0"}, {"dst": "192.0.2.0/24", "dev": "eth1"}]);
    let plan = with_links(stock(), &links, routes).plan_for(&join("name: new"));
    assert_eq!(kubelet_flag(&plan, "node-ip"), "192.0.2.7");
}

#[test]
fn a_lost_node_ip_in_the_kubelets_unit_is_refused() {
    let cluster = stock().with_file("nodes/new/kubelet-unit-flags", "--node-ip=192.0.2.99\n");
    assert_has(
        &blocker(&cluster, "name: new", "address-unusable"),
        &["192.0.2.99", "kubelet-unit-flags"],
    );
}

#[test]
fn a_rejoin_at_a_new_address_corrects_flannels_annotation() {
    let key = "flannel.alpha.coreos.com/public-ip-overwrite";
    let flannel = object(
        "apps/v1",
        "DaemonSet",
        "kube-flannel/kube-flannel-ds",
        json!({}),
    );
    let cluster = with_machine(reinstalled().with(flannel), "w1", "192.0.2.99", HOST_ID);
    let cluster = merged(
        cluster,
        "Node",
        "w1",
        json!({"metadata": {"annotations": {key: "192.0.2.99"}}}),
    );
    let plan = cluster.plan_for(&join("name: w1"));
    assert_has(
        &json!(plan.steps().find(|step| step.id == "label-node")).to_string(),
        &["public-ip-overwrite", "192.0.2.7"],
    );
}

#[test]
fn a_hostname_that_only_gained_a_domain_has_changed_if_the_rename_asks_for_it() {
    let cluster =
        silenced(stock(), "w1").with_file("nodes/w1/files/etc/hostname", "w1.example.com\n");
    let plan = cluster.plan_for(
        &"{kind: RenameNode, node: w1, newName: w1.example.com}"
            .parse()
            .unwrap(),
    );
    assert!(ids(&plan).contains(&"reset@w1") && !ids(&plan).contains(&"drain@w1"));

    let cluster = silenced(stock(), "cp").with_file("nodes/cp/files/etc/hostname", "main\n");
    let plan = cluster.plan_for(
        &"{kind: RenameNode, node: cp, newName: main}"
            .parse()
            .unwrap(),
    );
    assert_has(
        &finding_text(&plan, Severity::Risk, "node-not-ready"),
        &["back to cp"],
    );
}

#[test]
fn microk8s_refuses_a_stale_line_in_hosts_and_another_release() {
    let stale =
        microk8s_with_spare_host().with_file("nodes/cp/files/etc/hosts", "192.0.2.99 new\n");
    assert_has(
        &blocker(&stale, "name: new", "address-unusable"),
        &["resolves new to 192.0.2.99"],
    );
    let metadata = "nodes/new/files/snap/microk8s/current/meta/snap.yaml";
    let newer =
        microk8s_with_spare_host().with_file(metadata, "name: microk8s\nversion: v1.99.0\n");
    assert_has(&blocker(&newer, "name: new", "version-skew"), &["v1.99.0"]);
}
