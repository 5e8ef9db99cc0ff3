//! What keeps a change of a control plane from being planned, and how its intents are read.

use kuberefit::{Intent, Severity};
use serde_json::json;

use crate::cluster::*;
use crate::control_planes::*;

fn removing(name: &str) -> String {
    format!("{{kind: EditCertificateNames, remove: '{name}'}}")
}

#[test]
fn each_obstacle_blocks_the_plan_and_is_named() {
    let dead_cedar = || three().with_dead("cedar");
    let two = || three().without_control_plane("cedar");
    let no_key = |ca: &str| three().replacing("host-facts", &format!("key {ca}\n"), "");
    let no_etcd = || three().replacing("etcd-status", "\n[", " [1] [");
    let external = || no_etcd().replacing("", "networking:", r"etcd: {external: {}}\nnetworking:");
    let own_endpoint = || three().replacing("", ENDPOINT, "192.0.2.11:6443");
    let in_unit = || three().with_file("nodes/birch/kubelet-unit-flags", "--node-ip=192.0.2.11\n");
    let refused = || three().replacing("dogwood/endpoint-check", "kubernetes 0", "kubernetes 7");
    let move_to = |address: &str| MOVE_BIRCH.replace("192.0.2.51", address);
    let named_endpoint = |address: &str| {
        let cluster = three().replacing("", "192.0.2.100", "api.test");
        cluster.with_file(
            "nodes/alder/resolved-names",
            format!("api.test {address}\n"),
        )
    };
    assert!(
        !named_endpoint("192.0.2.100")
            .plan_for(&intent(REMOVE))
            .is_blocked()
    );
    let no_learners = || {
        one().replacing(
            "",
            "clusterName: one",
            "featureGates: {EtcdLearnerMode: false}",
        )
    };
    let mut old_flannel = three();
    old_flannel.get("DaemonSet", "kube-flannel-ds")["spec"] =
        json!({"template": {"spec": {"containers": [{"image": "flannel:v0.24.2"}]}}});
    #[rustfmt::skip]
    let cases: Vec<(Cluster, String, &str, &str)> = vec![
        (dead_cedar(), MOVE_BIRCH.into(), "quorum-at-stake", "cedar does not answer"),
        (dead_cedar(), RENAME.into(), "quorum-at-stake", "while birch restarts"),
        (dead_cedar(), REMOVE.into(), "quorum-at-stake", "without birch"),
        (dead_cedar(), JOIN.into(), "quorum-at-stake", "RemoveNode"),
        (two(), MOVE_BIRCH.into(), "quorum-at-stake", "third control plane"),
        (one(), REMOVE.into(), "control-plane", "only control plane"),
        (one(), JOIN.into(), "no-endpoint", "SetApiEndpoint"),
        (own_endpoint(), REMOVE.into(), "no-endpoint", "birch itself"),
        (named_endpoint("192.0.2.11"), REMOVE.into(), "no-endpoint", "api.test, which is birch itself"),
        (no_learners(), JOIN.into(), "quorum-at-stake", "EtcdLearnerMode"),
        (three().replacing("birch/ip-addr", "192.0.2.51", "192.0.2.100"), move_to("192.0.2.100"), "address-unusable", "may move"),
        (old_flannel, MOVE_DOGWOOD.into(), "unsupported", "Upgrade Flannel"),
        (no_key("ca"), EDIT_NAMES.into(), "external-ca", "generate-csr"),
        (no_key("ca"), RENEW.into(), "external-ca", "pki/ca.crt"),
        (no_key("etcd/ca"), MOVE_BIRCH.into(), "external-ca", "etcd/ca.crt"),
        (no_key("front-proxy-ca"), JOIN.into(), "external-ca", "front-proxy-ca.crt"),
        (three().days_later(4000), RENEW.into(), "ca-expired", "Manual Rotation"),
        (no_etcd(), REMOVE.into(), "etcd-unreachable", "no list of its members"),
        (external(), RENAME.into(), "etcd-unreachable", "outside the cluster"),
        (three(), move_to("192.0.2.99"), "address-unusable", "does not have the address"),
        (three(), move_to("192.0.2.12"), "address-unusable", "Node cedar"),
        (three(), move_to("'2001:db8::1'"), "address-unusable", "same family"),
        (in_unit(), MOVE_BIRCH.into(), "unsupported", "--node-ip"),
        (three(), MOVE_BIRCH.replace("birch", "brich"), "no-such-node", "Did you mean birch?"),
        (refused(), SET_ENDPOINT.into(), "endpoint-unreachable", "nothing accepts a connection"),
        (three(), SET_ENDPOINT.replace("api.", "other."), "endpoint-unreachable", "was not tried"),
        (three(), removing("192.0.2.100"), "name-in-use", "controlPlaneEndpoint"),
        (three(), removing("10.96.0.1"), "name-in-use", "Service kubernetes"),
        (three(), removing("kubernetes.default"), "name-in-use", "pods"),
        (three(), removing("alder"), "name-in-use", "Node's name"),
        (three().replacing("dogwood/kubeconfigs", "192.0.2.100", "old.example.com"), EDIT_NAMES.into(), "name-in-use", "kubelet.conf on dogwood"),
        (lone_microk8s(), removing("192.0.2.11"), "name-in-use", "host's addresses"),
        (three().replacing("host-facts", "program curl\n", ""), EDIT_NAMES.into(), "unsupported", "no curl"),
        (one().without_api(), MOVE_BIRCH.into(), "input-missing", "kubeconfig"),
        (one().without_api(), MOVE_DOGWOOD.into(), "input-missing", "control plane's address first"),
        (lone_microk8s(), RENEW.into(), "unsupported", "refresh-certs"),
        (lone_microk8s(), REMOVE.into(), "unsupported", "remove-node"),
    ];
    for (cluster, text, code, words) in cases {
        let plan = cluster.plan_for(&intent(&text));
        // Each control plane may have the same obstacle.
        let mut blockers = plan
            .findings()
            .iter()
            .filter(|finding| finding.code == code);
        let named = blockers.any(|finding| format!("{finding:?}").contains(words));
        assert!(plan.is_blocked() && named, "{code}, {words}: {plan}");
    }
}

#[test]
fn each_risk_is_raised() {
    let extra_volume = r"extraVolumes: [{hostPath: /etc/audit.yaml}]\n  certSANs:";
    let with_endpoint = one().after(&intent(SET_ENDPOINT));
    for (cluster, text, code, words) in [
        (three(), REMOVE, "two-members", "needs both"),
        (with_endpoint, JOIN, "two-members", "third"),
        (
            three().with_dead("birch"),
            REMOVE,
            "host-not-reset",
            "CA's keys",
        ),
        (
            three().replacing("", "certSANs:", extra_volume),
            JOIN,
            "files-not-copied",
            "/etc/audit.yaml",
        ),
    ] {
        let plan = cluster.plan_for(&intent(text));
        assert_has(&finding_text(&plan, Severity::Risk, code), &[words]);
    }
}

#[test]
fn an_intent_means_the_same_however_it_is_typed() {
    for (typed, clean) in [
        (
            "{kind: SetApiEndpoint, endpoint: ' HTTPS://API.example.com:6443/ '}",
            SET_ENDPOINT,
        ),
        (
            "{kind: SetApiEndpoint, endpoint: 'https://a.test'}",
            "{kind: SetApiEndpoint, endpoint: 'a.test:443'}",
        ),
        (
            "{kind: SetApiEndpoint, endpoint: '2001:DB8:0::1'}",
            "{kind: SetApiEndpoint, endpoint: '[2001:db8::1]:6443'}",
        ),
        (
            "{kind: EditCertificateNames, add: 'API.example.com., api.example.com', remove: [OLD.example.com]}",
            EDIT_NAMES,
        ),
        (
            "{kind: RenewCertificates, expiringWithinDays: ' 7'}",
            "{kind: RenewCertificates, expiringWithinDays: 7}",
        ),
        ("{kind: joinnode, name: ELM, role: Control-Plane}", JOIN),
    ] {
        assert_eq!(intent(typed), intent(clean));
    }
}

#[test]
fn a_malformed_intent_is_refused_on_its_line() {
    for (kind, field) in [
        ("SetApiEndpoint", "endpoint: localhost:6443"),
        ("SetApiEndpoint", "endpoint: http://api.example.com"),
        ("SetApiEndpoint", "endpoint: api.example.com:99999"),
        ("SetApiEndpoint", "endpoint: 192.0.2.300"),
        ("SetApiEndpoint", "endpoint: 'a.test#b'"),
        ("EditCertificateNames", "add: api.example.com:6443"),
        ("EditCertificateNames", "add: 192.0.2.0/24"),
        ("EditCertificateNames", "add: 192.0.2.300"),
        ("EditCertificateNames", "remove: a.test\nadd: A.test"),
        ("EditCertificateNames", "add: []"),
        ("RenewCertificates", "expiringWithinDays: -1"),
        ("RenewCertificates", "expiringWithinDays: 30d"),
        ("ChangeNodeAddress", "address: 192.0.2.5/24\nnode: a"),
        ("JoinNode", "role: master\nname: a"),
    ] {
        let error = format!("kind: {kind}\n{field}")
            .parse::<Intent>()
            .unwrap_err();
        assert_eq!(
            (error.code(), error.line()),
            ("intent-invalid", Some(2)),
            "{field}"
        );
    }
}

#[test]
fn the_commands_for_missing_inputs_give_a_host_whole_scripts() {
    let mut cluster = three();
    cluster.files.retain(|path, _| {
        !path.starts_with("nodes/birch/") || path.starts_with("nodes/birch/files/")
    });
    let plan = cluster.plan_for(&intent(MOVE_BIRCH));
    let needs = kuberefit::needs(&cluster.snapshot(), plan.intent()).unwrap();
    let commands = plan.findings()[0].commands.iter();
    let scripts = Vec::from_iter(commands.filter(|command| command.contains("sudo sh -c")));
    assert!(scripts.len() > 1, "{plan}");
    // These functions take the place of the programs, and print the script that would run.
    let fakes = r#"mkdir() { :; }; sudo() { printf %s "$3"; }; ssh() { shift 2; eval "$*"; }"#;
    for command in scripts {
        let (without_file, _) = command.rsplit_once(" > ").unwrap();
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &format!("{fakes}; {without_file}")]);
        let script = String::from_utf8(shell.output().unwrap().stdout).unwrap();
        let is_needed = |need: &kuberefit::Need| {
            json!(need)["command"][2].as_str().map(str::trim_end) == Some(&script)
        };
        assert!(needs.iter().any(is_needed), "{script}");
    }
}

#[test]
fn a_microk8s_node_is_asked_whether_it_is_a_worker_before_its_certificate_is_edited() {
    let mut cluster = lone_microk8s();
    cluster.files.retain(|path, _| !path.starts_with("nodes/"));
    let edit = intent("{kind: EditCertificateNames, add: api.example.com}");
    let needs = kuberefit::needs(&cluster.snapshot(), &edit).unwrap();
    assert_has(&json!(needs).to_string(), &["var/lock/clustered.lock"]);
}
