//! Where a move on k3s finds and edits each setting, and what it refuses.

use serde_json::json;

use super::fixtures::{K3S_CONFIG, K3S_UNIT, K3S_VARIABLES, file};
use super::*;
use crate::cases::check_each;
use crate::nodes::merged;
use crate::site::assert_order;
use crate::watches::assert_rollback_order;

const SERVICE_RANGE: &str = "service-cidr: 10.152.183.0/24\n";

/// The server `a` has this configuration file and these arguments.
fn server_with(config: &str, arguments: &[&str]) -> Cluster {
    let mut cluster = Platform::K3s.cluster();
    cluster.install_k3s("a", &[&["server"], arguments].concat());
    cluster.with_file(file("a", K3S_CONFIG), format!("{SERVICE_RANGE}{config}"))
}

/// Asserts that a move replaces the range in this file of the server, and changes nothing else there.
/// Its other settings stay as they are, except for NO_PROXY.
#[track_caller]
fn assert_edits_only(before: &Cluster, path: &str) {
    let mut wanted = before.files.clone();
    wanted.retain(|path, _| path.starts_with("nodes/a/files/"));
    for edited in [path, K3S_VARIABLES] {
        let text = wanted.get_mut(&file("a", edited)).unwrap();
        *text = text.replace(OLD, NEW);
    }
    let mut found = before.changed(POD_MOVE).files;
    found.retain(|path, _| path.starts_with("nodes/a/files/"));
    assert_eq!(found, wanted);
}

#[test]
fn the_range_is_edited_in_the_configuration_file_however_it_was_typed() {
    let spellings = [
        "cluster-cidr: 10.1.0.0/16\n",
        "cluster-cidr:   \"10.1.0.0/16\"   # pods\n\n",
        "cluster-cidr: ['10.1.0.0/16']\r\n",
        "cluster-cidr:\n  - 10.1.0.0/16\n",
        "cluster-cidr+: 10.1.0.0/16",
    ];
    check_each(spellings, |config| {
        assert_edits_only(&server_with(config, &[]), K3S_CONFIG);
    });
}

#[test]
fn the_range_is_edited_in_the_unit_however_it_was_typed() {
    let spellings: [&[&str]; 4] = [
        &["'--cluster-cidr'", "'10.1.0.0/16'"],
        &["--cluster-cidr=10.1.0.0/16"],
        &["--token hunter2 -cluster-cidr \"10.1.0.0/16\" --disable traefik"],
        &["\"--cluster-cidr=10.1.0.0/16\""],
    ];
    check_each(spellings, |arguments| {
        assert_edits_only(&server_with("", arguments), K3S_UNIT);
    });
}

#[test]
fn the_range_is_edited_in_the_variable_that_the_unit_expands() {
    let spellings = [
        (
            "$FLAGS",
            "FLAGS=\"--token hunter2 --cluster-cidr 10.1.0.0/16\"\n",
        ),
        ("--cluster-cidr=${PODS}", "PODS='10.1.0.0/16'\r\n"),
    ];
    check_each(spellings, |&(argument, variables)| {
        let cluster = server_with("", &[argument]).with_file(file("a", K3S_VARIABLES), variables);
        assert_edits_only(&cluster, K3S_VARIABLES);
        assert!(!cluster.plan_to(POD_MOVE).to_json().contains("hunter2"));
    });
}

#[test]
fn only_the_last_drop_in_that_sets_the_range_is_edited() {
    let cluster = server_with("cluster-cidr: 10.7.0.0/16\n", &[])
        .with_drop_in("a", "10-first.yaml", "cluster-cidr: 10.8.0.0/16\n")
        .with_drop_in("a", "20-last.yml", "cluster-cidr: 10.1.0.0/16\n")
        .with_drop_in("a", "30-unread.yaml.bak", "cluster-cidr: 10.9.0.0/16\n");
    assert_edits_only(&cluster, &format!("{K3S_CONFIG}.d/20-last.yml"));
}

#[test]
fn a_range_that_is_only_a_default_is_written_to_the_configuration_file() {
    let mut cluster = server_with("", &[]);
    for name in ["a", "b"] {
        let spec = &mut cluster.get("Node", name)["spec"];
        *spec = spec.to_string().replace("10.1.", "10.42.").parse().unwrap();
    }
    assert_eq!(
        cluster.changed(POD_MOVE).files[&file("a", K3S_CONFIG)],
        format!("{SERVICE_RANGE}cluster-cidr: {NEW}\n")
    );
}

#[test]
fn a_server_has_no_pod_cidr_while_it_changes_its_range_and_goes_before_the_agents() {
    let plan = Platform::K3s.cluster().plan_to(POD_MOVE);
    assert_order(
        &plan,
        "pause-allocation@a pause-restart-k3s@a await-watches-before-control-planes vacate@a \
         remove-pod-cidr@a edit-cluster-cidr@a restart-kubelet@a set-pod-cidr@a probe-node@a \
         await-watches-before-workers vacate@b recreate-node@b restart-kubelet@b \
         resume-allocation@a resume-restart-k3s@a",
    );
    assert_rollback_order(
        &plan,
        "undo-resume-restart-k3s@a undo-await-watches-before-control-planes undo-vacate@a \
         undo-restart-kubelet@a undo-await-watches-before-workers undo-vacate@b",
    );
    assert_has(
        &finding_text(&plan, Severity::Risk, "untried-path"),
        &["k3s's own program"],
    );
}

#[test]
fn each_deletion_of_an_etcd_servers_node_keeps_its_member_also_in_the_rollback() {
    let plan = Platform::K3sWithEtcd.cluster().plan_to(POD_MOVE);
    let rollback = plan.rollback(ids(&plan)).unwrap();
    let actions = plan
        .steps()
        .chain(rollback)
        .map(|step| json!(step)["action"].take());
    let recreations = Vec::from_iter(actions.filter(|action| action["type"] == "readdress"));
    assert_eq!(recreations.len(), 8);
    for action in recreations {
        assert_eq!(action["keepsK3sEtcdMember"], true, "{action}");
    }
}

#[test]
fn a_server_that_still_runs_with_the_pause_is_restarted() {
    let arguments = r#"["server","--kube-controller-manager-arg","allocate-node-cidrs=false"]"#;
    let annotation = json!({"metadata": {"annotations": {"k3s.io/node-args": arguments}}});
    let cluster = merged(
        Platform::K3s.cluster().changed(POD_MOVE),
        "Node",
        "a",
        annotation,
    );
    assert_order(&cluster.plan_to(POD_MOVE), "resume-restart-k3s@a");
    assert_eq!(cluster.changed(POD_MOVE).files, cluster.files);
}

#[test]
fn the_kubelets_keep_the_old_dns_address_until_its_service_has_moved() {
    assert_order(
        &Platform::K3s.cluster().plan_to(SERVICE_MOVE),
        "hold-dns@a edit-service-cidr@a restart-k3s@a recreate-kube-system/kube-dns release-dns@a \
         dns-restart-k3s@a dns-restart-k3s@b",
    );
}

#[test]
fn servers_that_disagree_are_named_with_their_ranges() {
    for (fields, old, other) in [
        (POD_MOVE, OLD, "10.7.0.0/16"),
        (SERVICE_MOVE, "10.152.183.0/24", "10.43.0.0/16"),
    ] {
        let cluster = Platform::K3sWithEtcd.cluster();
        let cluster = cluster.edited(&file("b", K3S_UNIT), old, other);
        let places = ["config.yaml", "k3s.service, line", old, other];
        assert_blocked(&cluster, fields, "servers-disagree", &places);
    }
}

#[test]
fn a_range_that_is_set_twice_is_named_in_both_places() {
    let in_file = "cluster-cidr: 10.1.0.0/16\n";
    let also_in_unit = server_with(in_file, &["--cluster-cidr=10.1.0.0/16"]);
    let places = ["config.yaml", "k3s.service, line 6"];
    assert_blocked(&also_in_unit, POD_MOVE, "set-twice", &places);

    let own_flag = format!("{in_file}kube-proxy-arg: [cluster-cidr=10.1.0.0/16]\n");
    let words = ["cluster-cidr in kube-proxy-arg"];
    assert_blocked(&server_with(&own_flag, &[]), POD_MOVE, "set-twice", &words);

    let list = "kube-controller-manager-arg: [v=2]\n";
    let overriding = server_with(in_file, &[]).with_drop_in("a", "zzz.yaml", list);
    assert_blocked(&overriding, POD_MOVE, "set-twice", &["zzz.yaml", "Rename"]);
}

#[test]
fn what_a_plan_cannot_do_on_k3s_is_named() {
    let version = json!({"status": {"nodeInfo": {"kubeletVersion": "v1.37.0+k3s1"}}});
    let newer = merged(Platform::K3s.cluster(), "Node", "b", version);
    let words = ["1.28 to 1.36", "Node b: v1.37.0+k3s1"];
    assert_blocked(&newer, POD_MOVE, "version-unsupported", &words);

    let with = |line: &str| server_with(&format!("cluster-cidr: {OLD}\n{line}\n"), &[]);
    let without_unit = Platform::K3s.cluster().with_file("nodes/b/k3s-unit", "\n");
    for (cluster, fields, words) in [
        (with("disable-etcd: true"), POD_MOVE, "disable-etcd"),
        (with("flannel-backend: none"), POD_MOVE, "turned off"),
        (
            with("flannel-backend: wireguard-native"),
            POD_MOVE,
            "WireGuard",
        ),
        (with("vpn-auth-file: /etc/vpn"), POD_MOVE, "vpn-auth-file"),
        (
            Platform::K3sWithCalico.cluster().with_drop_in(
                "a",
                "b.yaml",
                "egress-selector-mode: cluster\n",
            ),
            POD_MOVE,
            "egress-selector-mode",
        ),
        (with(""), "nodeBlockSize: 23", "size of the podCIDRs"),
        (without_unit, POD_MOVE, "Node b"),
    ] {
        assert_blocked(&cluster, fields, "unsupported", &[words]);
    }
}

#[test]
fn a_range_that_cannot_be_read_is_an_error_that_names_its_file() {
    let cluster = server_with("cluster-cidr: 10.1.0.0\n", &[]);
    let error = kuberefit::plan(&cluster.snapshot(), &change(POD_MOVE)).unwrap_err();
    assert_eq!(error.code(), "setting-unclear");
    assert_has(&error.to_string(), &[K3S_CONFIG, "cluster-cidr"]);
}

#[test]
fn a_kubelets_own_file_blocks_a_move_only_if_it_has_the_old_address_of_dns() {
    let naming = |address: &str| {
        let output = format!("/k/10-dns.conf:clusterDNS:\n/k/10-dns.conf:- {address}\n");
        Platform::K3s
            .cluster()
            .with_file("nodes/b/k3s-kubelet-dns", output)
    };
    let words = ["10-dns.conf", "10.152.183.10"];
    assert_blocked(&naming("10.152.183.10"), SERVICE_MOVE, "set-twice", &words);
    assert!(!naming("169.254.20.10").plan_to(SERVICE_MOVE).is_blocked());
}

#[test]
fn an_object_that_a_servers_restart_would_restore_is_raised() {
    let from_manifest = json!({"metadata": {"annotations": {
        "objectset.rio.cattle.io/owner-gvk": "k3s.cattle.io/v1, Kind=Addon",
        "objectset.rio.cattle.io/owner-name": "calico",
    }}});
    let cluster = Platform::K3sWithCalico.cluster();
    assert!(!codes(&cluster.plan_to(POD_MOVE)).contains(&"manifest-reapplied"));
    let plan = merged(cluster, "DaemonSet", "calico-node", from_manifest).plan_to(POD_MOVE);
    assert_has(
        &finding_text(&plan, Severity::Risk, "manifest-reapplied"),
        &["calico-node: from the manifest calico", ".skip"],
    );
}

#[test]
fn the_daemon_set_of_a_load_balancer_is_not_reported_for_its_old_address() {
    let container = json!({"name": "lb", "env": [{"name": "DEST_IPS", "value": "10.152.183.77"}]});
    let fields = json!({
        "metadata": {"labels": {"svccontroller.k3s.cattle.io/svcname": "web"}},
        "spec": {"template": {"spec": {"containers": [container]}}},
    });
    let daemon_set = object("apps/v1", "DaemonSet", "kube-system/svclb-web-1f", fields);
    let plan = Platform::K3s
        .cluster()
        .with(daemon_set)
        .plan_to(SERVICE_MOVE);
    assert!(
        !plan.is_blocked() && !plan.to_json().contains("svclb"),
        "{plan}"
    );
}
