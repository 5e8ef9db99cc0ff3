//! Renames and joins of k3s's agents, and names for its certificate.

use serde_json::json;

use super::fixtures::{K3S_CONFIG, K3S_VARIABLES, file};
use super::*;
use crate::nodes::{CA, add_host};
use crate::site::assert_order;

const RENAME: &str = "kind: RenameNode\nnode: b\nnewName: db-1";
const JOIN: &str = "kind: JoinNode\nname: new";
const ADD_NAME: &str = "kind: EditCertificateNames\nadd: [k3s.example.com]";
const JOIN_SETTINGS: &str = "/etc/rancher/k3s/config.yaml.d/zz-kuberefit-join.yaml";

fn intent(text: &str) -> Intent {
    text.parse().unwrap()
}

/// The agent `b` has joined, and the host `new` has only been installed.
fn cluster() -> Cluster {
    let mut cluster = Platform::K3s.cluster();
    for host in ["b", "new"] {
        add_host(&mut cluster, host);
    }
    cluster.install_k3s("new", &["agent"]);
    for kind in [
        "persistentvolumes",
        "persistentvolumeclaims",
        "jobs",
        "replicasets",
    ] {
        cluster.set(format!("cluster/{kind}.yaml"), "kind: List\nitems: []\n");
    }
    cluster.get("Node", "b")["spec"]["providerID"] = "k3s://b".into();
    let variables = "K3S_TOKEN='hunter2'\nK3S_URL='https://192.168.1.10:6443'\n";
    cluster
        .with_file(
            file("a", "/var/lib/rancher/k3s/server/tls/server-ca.crt"),
            CA,
        )
        .with_file(file("b", K3S_VARIABLES), variables)
}

pub(super) fn jobs() -> Vec<(Cluster, Intent)> {
    Vec::from([RENAME, JOIN, ADD_NAME].map(|text| (cluster(), intent(text))))
}

#[test]
fn each_job_is_untried_shows_no_token_and_leaves_nothing_to_do() {
    for (cluster, intent) in jobs() {
        let plan = cluster.plan_for(&intent);
        assert!(!plan.is_blocked() && !plan.is_empty(), "{plan}");
        assert_has(
            &finding_text(&plan, Severity::Risk, "untried-path"),
            &["k3s"],
        );
        assert!(!plan.to_json().contains("hunter2"));
        cluster.after(&intent);
    }
}

#[test]
fn a_rename_edits_the_name_where_it_is_set_and_gives_the_agent_its_own_token_back() {
    for (path, before, after) in [
        (K3S_CONFIG, "node-name: b # b\n", "node-name: db-1 # b\n"),
        (
            K3S_VARIABLES,
            "K3S_TOKEN=b\nK3S_URL=https://b:6443\nK3S_NODE_NAME='b'\n",
            "K3S_TOKEN=b\nK3S_URL=https://b:6443\nK3S_NODE_NAME='db-1'\n",
        ),
    ] {
        let cluster = cluster().with_file(file("b", path), before);
        assert_order(
            &cluster.plan_for(&intent(RENAME)),
            "stop-k3s@b delete-node edit-node-name@b join@b restore-token@b",
        );
        let mut renamed = cluster.after(&intent(RENAME));
        assert_eq!(renamed.files[&file("db-1", path)], after);
        assert!(!renamed.files.contains_key(&file("db-1", JOIN_SETTINGS)));
        assert_eq!(
            renamed.get("Node", "db-1")["spec"]["providerID"],
            json!(null)
        );
    }
}

#[test]
fn a_host_that_joins_keeps_the_servers_address() {
    let joined = cluster().after(&intent(JOIN));
    assert_has(
        &joined.files[&file("new", JOIN_SETTINGS)],
        &["server: \"https://192.168.1.10:6443\""],
    );
}

#[test]
fn a_name_is_added_to_the_list_that_takes_effect() {
    let cluster = cluster()
        .with_file(file("a", K3S_CONFIG), "tls-san: [unused.example.com]\n")
        .with_drop_in("a", "names.yaml", "tls-san:\n- api.example.com\n");
    let after = cluster.after(&intent(ADD_NAME));
    assert_eq!(
        after.files[&file("a", &format!("{K3S_CONFIG}.d/names.yaml"))],
        "tls-san:\n- api.example.com\n- k3s.example.com\n"
    );
}

#[test]
fn the_other_jobs_are_blocked_with_the_way_that_k3s_has() {
    for (text, words) in [
        ("kind: RenameNode\nnode: a\nnewName: c", "rename a server"),
        ("kind: JoinNode\nname: new\nrole: control-plane", "server"),
        ("kind: RemoveNode\nnode: b", "delete its Node"),
        ("kind: RenewCertificates", "k3s certificate rotate"),
        (
            "kind: EditCertificateNames\nremove: [x.example.com]",
            "k3s-serving",
        ),
    ] {
        let plan = cluster().plan_for(&intent(text));
        assert_has(
            &finding_text(&plan, Severity::Blocker, "unsupported"),
            &[words],
        );
    }
}

#[test]
fn in_a_dual_stack_cluster_a_chosen_address_needs_its_partner_in_the_hosts_settings() {
    let join = intent(&format!("{JOIN}\naddress: 192.0.2.7"));
    let dual_stack = cluster().edited(&file("a", K3S_CONFIG), OLD, "10.1.0.0/16,fd01::/56");
    let blocker = finding_text(
        &dual_stack.plan_for(&join),
        Severity::Blocker,
        "address-unusable",
    );
    assert_has(&blocker, &["node-ip"]);

    let prepared = dual_stack.with_file(file("new", K3S_CONFIG), "node-ip: 192.0.2.7,fd00:1::7\n");
    assert!(!prepared.after(&join).files[&file("new", JOIN_SETTINGS)].contains("node-ip"));
}
