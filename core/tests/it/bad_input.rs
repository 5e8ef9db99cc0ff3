//! Broken files get an error that names the file and line.

use proptest::prelude::*;

use crate::cluster::*;

#[test]
fn a_broken_file_is_named_with_its_line() {
    let uncommitted_dump = filter(&microk8s_rules(OLD)).replace("COMMIT\n", "");
    for (path, content, code, line) in [
        (
            args("b", "kube-proxy"),
            "--v=2\n--cluster-cidr=$PODS\n",
            "cidr-malformed",
            2,
        ),
        (
            args("b", "kube-proxy"),
            "--cluster-cidr=010.1.0.0/16\n",
            "cidr-leading-zero",
            1,
        ),
        (
            args("b", "kube-proxy"),
            "\n--cluster-cidr=10.9.0.0/16 --cluster-cidr=10.1.0.0/16",
            "flag-repeated",
            2,
        ),
        (
            args("b", "containerd-env"),
            "# Proxy\rNO_PROXY=10.1.0.0/16\r",
            "not-text",
            1,
        ),
        (args("b", "kube-proxy"), "-\0-\0v\0\n", "not-text", 1),
        (
            args("a", "kube-apiserver"),
            "\n\n--service-cluster-ip-range=10.152.183.0\n",
            "cidr-bad-length",
            3,
        ),
        (
            args("b", "cni-env"),
            "A=1\nIPv4_CLUSTER_CIDR=banana\n",
            "cidr-malformed",
            2,
        ),
        (
            args("b", "containerd-env"),
            "HTTPS_PROXY=http://ops:hunter2@proxy\nNO_PROXY='a\nX=hunter2",
            "env-syntax",
            2,
        ),
        (
            args("b", "cni-network/cni.yaml"),
            "a: 1\n---\nb: hunter2: c\n",
            "yaml-syntax",
            3,
        ),
        (
            args("b", "cni-network/cni.yaml"),
            &format!("{0}---\n{0}", cni_manifest(OLD)),
            "manifest-ambiguous",
            22,
        ),
        (
            args("b", "cni-network/cni.yaml"),
            &cni_manifest("10.1/16"),
            "cidr-malformed",
            16,
        ),
        (
            args("b", "flannel-network-mgr-config"),
            "{\"Network\": \"10.1.0.0/16\"",
            "yaml-syntax",
            1,
        ),
        (dump("b", "nft"), &uncommitted_dump, "firewall-syntax", 1),
        (
            "nodes/b/ip-route.json".into(),
            "default via 192.168.1.1",
            "json-syntax",
            1,
        ),
        (
            "nodes/b/ip-addr.json".into(),
            "[\n{\"dst\": \"default\"}]",
            "json-syntax",
            2,
        ),
        (
            "cluster/x.json".into(),
            "{\"kind\": \"List\",\n\"items\": [{",
            "json-syntax",
            2,
        ),
        (
            "cluster/x.json".into(),
            "\n\"hunter2\"",
            "object-invalid",
            2,
        ),
        (
            "cluster/x.yaml".into(),
            "error: the server doesn't have a resource type\n",
            "object-invalid",
            1,
        ),
        (
            "cluster/x.yaml".into(),
            "apiVersion: v1\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: a}}\n",
            "object-invalid",
            1,
        ),
        (
            "cluster/x.yaml".into(),
            "kind: List\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: ../a}}\n",
            "object-invalid",
            3,
        ),
        (
            "cluster/x.yaml".into(),
            "\n\n{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {hostNetwork: 3}}",
            "object-invalid",
            3,
        ),
        (
            "snapshot.yaml".into(),
            "format: 1\nlistd: []\n",
            "snapshot-invalid",
            2,
        ),
    ] {
        let cluster = Cluster::stock().with_file(&path, content);
        let error = cluster
            .try_snapshot()
            .and_then(|snapshot| kuberefit::plan(&snapshot, &to(NEW)))
            .expect_err(content);
        assert_eq!(error.code(), code, "{error}");
        assert_eq!(error.file(), Some(&*path), "{error}");
        assert_eq!(error.line(), Some(line), "{error}");
        let message = error.to_string();
        assert!(
            message.starts_with(&format!("{path}, line {line}")),
            "{error}"
        );
        // `hunter2` stands for a secret in the broken file.
        assert!(!message.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_pool_with_a_range_that_the_crd_should_not_have_taken_is_named() {
    let error = kuberefit::plan(
        &Cluster::stock().with(pool("odd", "banana")).snapshot(),
        &to(NEW),
    )
    .unwrap_err();
    assert_has(&error.to_string(), &["IPPool odd", "banana"]);
}

const FLAG_PIECES: [&str; 16] = [
    "--cluster-cidr=10.1.0.0/16",
    "--cluster-cidr 10.1.0.0/16",
    "--cluster-cidr=10.2.0.0/16",
    "--cluster-cidr",
    "--v=2",
    "cluster_cidr",
    "\n",
    "\n",
    "\n",
    "\r\n",
    " ",
    "\t",
    "# ",
    "\"",
    "é",
    "\u{a0}",
];
const ENV_PIECES: [&str; 18] = [
    "\nNO_PROXY=",
    " no_proxy=",
    "10.1.0.0/16",
    "10.1.0.0/16,",
    ",10.1.0.0/16",
    "10.2.0.0/16",
    "10.0.0.0/15",
    "a",
    ",",
    ",",
    " ",
    "\"",
    "\\\n",
    "\r\n",
    "#",
    ";",
    "é",
    "}",
];

fn random_text_from(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(pieces), 0..10).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn any_flag_or_env_file_is_refused_or_moves_and_comes_back_whole(
        (file, text) in prop_oneof![(Just("kube-proxy"), random_text_from(&FLAG_PIECES)), (Just("containerd-env"), random_text_from(&ENV_PIECES))],
    ) {
        // An empty file would count as missing.
        let path = args("a", file);
        let text = format!("--kubeconfig=x\n{text}");
        let cluster = Cluster::new(35, &[("a", false)]).with_file(&path, &text);
        match kuberefit::plan(&cluster.snapshot(), &to(NEW)) {
            Err(error) => prop_assert_eq!((error.file(), error.line().is_some()), (Some(&*path), true)),
            Ok(_) => {
                cluster.moved();
                prop_assert_eq!(&cluster.moved_and_back().files[&path], &text);
            }
        }
    }
}

/// The JSON pointer of each value down to `depth`. In an array, only the first item is visited.
fn pointers(value: &serde_json::Value, depth: usize) -> Vec<String> {
    let mut found = Vec::new();
    if depth > 0 {
        let fields = value.as_object().into_iter().flatten();
        let fields = fields.map(|(key, item)| (key.replace('/', "~1"), item));
        let first_item = value.get(0).map(|item| ("0".to_owned(), item));
        for (key, child) in fields.chain(first_item) {
            for rest in pointers(child, depth - 1) {
                found.push(format!("/{key}{rest}"));
            }
        }
    }
    // The empty pointer is the value itself.
    found.push(String::new());
    found
}

#[test]
fn a_value_of_the_wrong_type_is_no_panic() {
    let depth = if std::env::var_os("PROPTEST_CASES").is_some() {
        9
    } else {
        2
    };
    let mut tried = std::collections::BTreeSet::new();
    let mut panics = Vec::new();
    for (cluster, intent) in crate::jobs::jobs() {
        for (at, object) in cluster.objects.iter().enumerate() {
            // One object of each kind is enough, except that each ConfigMap has its own fields.
            let variant = if object["kind"] == "ConfigMap" {
                &object["metadata"]["name"]
            } else {
                &object["kind"]
            };
            let name = format!("{} {variant}", object["kind"]);
            for pointer in pointers(object, depth) {
                if pointer.is_empty()
                    || !tried.insert((format!("{intent:?}"), name.clone(), pointer.clone()))
                {
                    continue;
                }
                let mut damaged = cluster.clone();
                let value = damaged.objects[at].pointer_mut(&pointer).unwrap();
                *value = if value.is_string() {
                    7.into()
                } else {
                    "x".into()
                };
                let run = || {
                    damaged.try_snapshot().and_then(|snapshot| {
                        kuberefit::plan(&snapshot, &intent)?.simulate(&snapshot)
                    })
                };
                if std::panic::catch_unwind(run).is_err() {
                    panics.push(format!("{name} {pointer}"));
                }
            }
        }
    }
    assert!(tried.len() > 200 && panics.is_empty(), "{panics:#?}");
}
