//! The targets file, and how one host is distinguished from another.

use kuberefit::__runner::{Machine, SnapshotBuilder, access_for_node, api_server, probe_image};
use kuberefit::Targets;
use serde_json::json;

use crate::cluster::*;

const TYPED: &str = "kubeconfig: ~/.kube/prod\nnodes:\n  '*': {ssh: 'ops@{address}', sudo: true}\n  cp: local\n  \
                     vm: {exec: [multipass, exec, '{name}', --, 'a b', 007]}\n";

/// What the Node says about its host. `a` has a machine ID and addresses. `b` has no machine ID,
/// and an address that ssh would take for an option.
fn machine(node: &str) -> Machine {
    let mut cluster = Cluster::stock();
    let status = &mut cluster.get("Node", "a")["status"];
    status["nodeInfo"]["machineID"] = "ab12".into();
    status["addresses"] = json!([{"type": "ExternalIP", "address": "203.0.113.9"}, {"type": "InternalIP", "address": "192.168.1.10"}]);
    cluster.get("Node", "b")["status"]["addresses"] =
        json!([{"type": "InternalIP", "address": "-oProxyCommand=x"}]);
    Machine::all(&cluster.snapshot(), Some(&to(NEW)))
        .unwrap()
        .remove(node)
        .unwrap()
}

#[test]
fn each_node_gets_its_own_way_or_the_common_one() {
    let targets: Targets = TYPED.parse().unwrap();
    assert_eq!(api_server(&targets), (Some("~/.kube/prod"), None));
    assert_eq!(probe_image(&targets), "busybox:1.37");
    let way = |node| {
        access_for_node(&targets, node, &machine("a"))
            .map(|way| (way.ssh, way.prefix.join("|"), way.sudo))
            .unwrap()
    };
    assert_eq!(
        way("any"),
        (Some("ops@192.168.1.10".into()), String::new(), true)
    );
    assert_eq!(way("cp"), (None, String::new(), false));
    assert_eq!(
        way("vm"),
        (None, "multipass|exec|vm|--|a b|007".into(), false)
    );
    for (targets, node) in [(&targets, "b"), (&Targets::default(), "a")] {
        assert_eq!(
            access_for_node(targets, node, &machine(node))
                .err()
                .unwrap()
                .code(),
            "no-target"
        );
    }
    assert!(!format!("{targets:?}").contains("multipass"));
}

#[test]
fn a_file_as_people_save_it_reads_the_same() {
    let rough = format!("\u{feff}---\n# Ours\n\n{TYPED}context:\n")
        .replace("cp: local", "CP: ' Local '")
        .replace("true", "'True'");
    let utf16: Vec<u8> = rough
        .replace('\n', "  \r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(Targets::from_slice(&utf16), TYPED.parse());
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (typed, line, words) in [
        (
            "context: a\nkubeConfig: b",
            2,
            "did you mean \"kubeconfig\"",
        ),
        (
            "nodes:\n  a: local\n  a: {ssh: b}",
            3,
            "already given on line 2",
        ),
        ("nodes:\n  a: local\n  A: {ssh: b}", 3, "given once"),
        ("nodes:\n  worker-*: local", 2, "one Node's name"),
        ("nodes: [a]", 1, "a mapping"),
        ("nodes:\n  a:", 2, "`local`"),
        ("nodes:\n  a: {sudo: true}", 2, "`local`"),
        ("nodes:\n  a: {ssh: b, exec: [c]}", 2, "`local`"),
        ("nodes:\n  a: {ssh: -p 22 b}", 2, "only a destination"),
        ("nodes:\n  a: {exec: multipass exec vm}", 2, "is a list"),
        ("nodes:\n  a: {exec: [lxc, exec, {name}]}", 2, "Quote"),
        ("nodes:\n  a: {ssh: b,\n    sudo: root}", 3, "true or false"),
        ("{}\n---\ncontext: a", 3, "one mapping"),
    ] {
        let error = typed.parse::<Targets>().unwrap_err();
        assert_eq!(error.line(), Some(line), "{error}");
        assert_has(&error.to_string(), &[words]);
    }
    assert_eq!(
        "# nothing\n".parse::<Targets>().unwrap_err().code(),
        "targets-invalid"
    );
}

#[test]
fn a_host_must_have_its_nodes_machine_id_and_address_and_be_root() {
    let verdict = |node: &str, id: &'static str, address: &str, user: &'static str| {
        let mut seen = SnapshotBuilder::default();
        seen.file(node, "/etc/machine-id", Some(id.into())).unwrap();
        seen.output(
            node,
            "ip-addr.json",
            json!([{"addr_info": [{"local": address}]}])
                .to_string()
                .into(),
        )
        .unwrap();
        seen.output(node, "user-id", user.into()).unwrap();
        machine(node)
            .verify(node, seen.snapshot())
            .map_err(|error| error.code())
    };
    assert_eq!(verdict("a", "ab12\n", "192.168.1.10", "0\n"), Ok(()));
    assert_eq!(
        verdict("a", "ab12\n", "192.168.1.11", "0\n"),
        Err("wrong-host"),
        "a clone"
    );
    assert_eq!(
        verdict("a", "cd34\n", "192.168.1.10", "0\n"),
        Err("wrong-host"),
        "the same address at another site"
    );
    assert_eq!(
        verdict("b", "ab12\n", "192.168.1.11", "0\n"),
        Err("wrong-host"),
        "nothing to go by"
    );
    assert_eq!(
        verdict("a", "ab12\n", "192.168.1.10", "1000\n"),
        Err("not-root")
    );
}
