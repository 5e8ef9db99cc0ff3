//! How a move edits each node file, whatever the file's formatting.

use kuberefit::Severity::{Note, Risk};

use crate::cluster::*;

/// Returns the file after the move, and checks that the rollback restores every byte.
#[track_caller]
fn edited(minor: u32, file: &str, before: &str) -> String {
    let path = args("a", file);
    let cluster = Cluster::new(minor, &[("a", false)]).with_file(&path, before);
    assert_eq!(cluster.moved_and_back().files[&path], before);
    cluster.moved().files[&path].clone()
}

#[test]
fn a_comment_goes_only_where_a_start_would_take_it_for_the_flag() {
    // When MicroK8s starts, it greps kubelet's file for the pod range, and a comment can match.
    // From 1.28 it greps kube-proxy's file first, and stops if that has a range.
    let with = |flag: &str, range: &str| format!("# --{flag}=10.9.0.0/16\n--{flag}={range}\n");
    assert_eq!(
        edited(28, "kube-proxy", &with("cluster-cidr", OLD)),
        format!("--cluster-cidr={NEW}\n")
    );
    assert_eq!(
        edited(27, "kube-proxy", &with("cluster-cidr", OLD)),
        with("cluster-cidr", NEW)
    );
    assert_eq!(
        edited(27, "kubelet", &with("pod-cidr", OLD)),
        format!("--pod-cidr={NEW}\n")
    );
    assert_eq!(
        edited(28, "kubelet", &with("pod-cidr", OLD)),
        with("pod-cidr", NEW)
    );
    assert_eq!(
        edited(28, "kube-controller-manager", &with("cluster-cidr", OLD)),
        with("cluster-cidr", NEW)
    );
    assert_eq!(
        edited(27, "kubelet", "--v=2\n#--pod-cidr=10.1.0.0/16\n"),
        "--v=2\n"
    );
}

#[test]
fn kubelets_comments_are_misread_on_any_version_if_kube_proxy_has_no_range() {
    let cluster = Cluster::stock()
        .with_file(args("a", "kube-proxy"), "--v=2\n")
        .with_file(args("a", "kubelet"), "# no pod-cidr here\n");
    let after = cluster.moved();
    assert_eq!(&*after.files[&args("a", "kubelet")], "# no pod_cidr here\n");
    assert_eq!(&*after.files[&args("a", "kube-proxy")], "--v=2\n");
}

#[test]
fn a_flag_that_already_has_the_range_is_still_put_in_the_one_readable_form() {
    for typed in [
        "  --cluster-cidr=%",
        "--cluster-cidr='%'",
        "--cluster_cidr %",
    ] {
        assert_eq!(
            edited(35, "kube-proxy", &typed.replace('%', NEW)),
            format!("--cluster-cidr={NEW}")
        );
    }
}

#[test]
fn a_duplicate_that_shares_its_line_is_made_to_agree() {
    let before = format!("--v=2 --cluster-cidr=10.9.0.0/16\n--cluster-cidr={OLD}\n");
    assert_eq!(
        edited(35, "kube-proxy", &before),
        format!("--v=2 --cluster-cidr={NEW}\n--cluster-cidr={NEW}\n")
    );
}

#[test]
fn a_range_with_host_bits_on_the_node_is_still_replaced() {
    assert_eq!(
        edited(35, "kube-proxy", "--cluster-cidr=10.1.0.1/16\n"),
        format!("--cluster-cidr={NEW}\n")
    );
}

#[test]
fn values_that_iptables_would_refuse_at_the_next_start_are_kept_and_noted() {
    for (typed, why) in [
        ("--cluster-cidr=fd01::/64,%\n", "two ranges"),
        ("--cluster-cidr=%\r\n", "Windows line ending"),
    ] {
        assert_eq!(
            edited(35, "kube-proxy", &typed.replace('%', OLD)),
            typed.replace('%', NEW)
        );
        let plan = Cluster::stock()
            .with_file(args("b", "kube-proxy"), typed.replace('%', OLD))
            .plan();
        assert_has(
            &finding_text(&plan, Note, "rules-not-restored"),
            &["nodes/b/", "kube-proxy, line 1", why],
        );
    }
}

#[test]
fn no_proxy_gains_the_new_range_only_where_it_had_the_old() {
    for (before, after) in [
        ("NO_PROXY=10.0.0.0/8", "NO_PROXY=10.0.0.0/8"),
        (
            "NO_PROXY=10.0.0.0/8,10.1.0.0/16",
            "NO_PROXY=10.0.0.0/8,10.2.0.0/16",
        ),
        ("NO_PROXY=10.0.0.0/15", "NO_PROXY=10.0.0.0/15,10.2.0.0/16"),
        (
            "NO_PROXY=localhost,10.1.0.0/160",
            "NO_PROXY=localhost,10.1.0.0/160",
        ),
        (
            "NO_PROXY=\"${NO_PROXY:-10.1.0.0/16},x\"",
            "NO_PROXY=\"${NO_PROXY:-10.2.0.0/16},x\"",
        ),
        (
            "NO_PROXY='10.1.0.0/16 10.1.0.0/16',a",
            "NO_PROXY='10.2.0.0/16 10.2.0.0/16',a",
        ),
        (
            "NO_PROXY=${NO_PROXY:+$NO_PROXY,}10.1.0.0/16",
            "NO_PROXY=${NO_PROXY:+$NO_PROXY,}10.2.0.0/16",
        ),
    ] {
        assert_eq!(edited(35, "containerd-env", before), after);
    }
}

#[test]
fn no_proxy_keeps_an_old_range_that_is_also_a_network_outside() {
    let path = args("a", "containerd-env");
    let intent = format!("kind: ChangeCidr\npods: {NEW}\navoid: {OLD}")
        .parse()
        .unwrap();
    let after = Cluster::stock()
        .with_file(&path, format!("NO_PROXY={OLD},a\n"))
        .after(&intent);
    assert_eq!(after.files[&path], format!("NO_PROXY={OLD},{NEW},a\n"));

    let on_lan = Cluster::stock()
        .with_route(serde_json::json!({"dst": "10.1.5.0/24", "dev": "eth0"}))
        .with_file(&path, format!("NO_PROXY={OLD}"));
    assert_eq!(on_lan.moved().files[&path], format!("NO_PROXY={OLD},{NEW}"));
    assert_has(
        &on_lan.plan().to_string(),
        &["10.1.0.0/16       ████████ pods   ░░░░░░░░ routed"],
    );
}

#[test]
fn a_manifest_that_leaves_the_range_to_calico_stays_as_it_is() {
    let manifest = cni_manifest(OLD)
        .replace("        - name: CALICO_IPV4", "#")
        .replace("          value: \"", "#");
    assert_eq!(edited(35, "cni-network/cni.yaml", &manifest), manifest);
}

#[test]
fn a_file_that_every_node_ships_is_missed_when_it_was_not_collected() {
    let mut cluster = Cluster::stock();
    cluster
        .files
        .remove(&args("b", "flannel-network-mgr-config"));
    assert_has(
        &finding_text(&cluster.plan(), Risk, "not-checked"),
        &["flannel-network-mgr-config of b", "ssh -- b sudo tar"],
    );
}
