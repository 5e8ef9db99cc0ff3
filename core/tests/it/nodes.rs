//! `RenameNode` and `JoinNode`: what their plans preserve, and which findings they report.

use kuberefit::__runner::{
    Journal, Next, Operation, Query, Read, Reply, Settings, SnapshotBuilder, compare, start_run,
};
use kuberefit::{Intent, Plan, Severity};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::shop::*;

pub(crate) const CA: &str = include_str!("../certificates/rsa.crt");
const FLAGS: &str = "nodes/w1/files/var/lib/kubelet/kubeadm-flags.env";
pub(crate) const JOIN: &str =
    "kind: JoinNode\nname: new\nlabels: {disk: on, role: }\ntaints: a=b:NoSchedule";

pub(crate) fn rename() -> Intent {
    "kind: RenameNode\nnode: w1\nnewName: DB-1".parse().unwrap()
}

/// Adds the files and command outputs that a capture collects from a host. In `/etc/hosts`, only
/// `W1` is the host's name: `w1.lan`, `w10` and the comment must survive a rename.
pub(crate) fn add_host(cluster: &mut Cluster, name: &str) {
    for (path, content) in [
        ("files/etc/hostname", "W1\n"),
        ("files/etc/hosts", "127.0.1.1\tw1.lan W1 w10 # w1\r\n"),
        ("files/etc/machine-id", "0a1b2c3d4e5f60718293a4b5c6d7e8f9\n"),
        ("kubeadm-version", "v1.34.3\r\n"),
        ("kubelet-version", "Kubernetes v1.34.1\n"),
        ("reset-list", ""),
        (
            "ip-addr.json",
            r#"[{"ifname": "eth0", "addr_info": [{"local": "192.0.2.7", "prefixlen": 24}]}]"#,
        ),
    ] {
        cluster.set(format!("nodes/{name}/{path}"), content);
    }
}

/// A kubeadm cluster that causes no findings. `new` is a host with no Node.
pub(crate) fn stock() -> Cluster {
    use base64::Engine;
    let ca = base64::engine::general_purpose::STANDARD.encode(CA);
    let kubeconfig = json!({"clusters": [{"name": "", "cluster": {"server": "https://192.0.2.1:6443", "certificate-authority-data": ca}}]});
    let info = object(
        "v1",
        "ConfigMap",
        "kube-public/cluster-info",
        json!({"data": {"kubeconfig": kubeconfig.to_string()}}),
    );
    let mut cluster = Shop::new()
        .under_kubeadm("kubernetesVersion: v1.34.0")
        .with(info)
        .0;
    for kind in ["cronjobs", "poddisruptionbudgets"] {
        cluster.set(format!("cluster/{kind}.yaml"), "kind: List\nitems: []\n");
    }
    for node in ["cp", "w1", "w2"] {
        cluster.get("Node", node)["status"]["conditions"] =
            json!([{"type": "Ready", "status": "True"}]);
    }
    for name in ["w1", "new"] {
        add_host(&mut cluster, name);
    }
    cluster.with_file(FLAGS, "KUBELET_KUBEADM_ARGS=\"--node-ip=192.0.2.7\"\n")
}

/// The cluster after a merge patch to one of its objects.
pub(crate) fn merged(mut cluster: Cluster, kind: &str, name: &str, patch: Value) -> Cluster {
    json_patch::merge(cluster.get(kind, name), &patch);
    cluster
}

/// A node selector that matches the nodes whose label `key` is `w1` or `w9`.
fn selecting_w1(key: &str) -> Value {
    json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": ["w1", "w9"]}]}]})
}

/// A bound PersistentVolume that is tied to `w1` by the node label `key`.
pub(crate) fn volume(source: Value, key: &str) -> Value {
    let mut spec = json!({"persistentVolumeReclaimPolicy": "Delete", "claimRef": {"namespace": "shop", "name": "data", "uid": "u", "resourceVersion": "7"}});
    json_patch::merge(&mut spec, &source);
    spec["nodeAffinity"]["required"] = selecting_w1(key);
    object(
        "v1",
        "PersistentVolume",
        "disk",
        json!({"spec": spec, "status": {"phase": "Bound"}}),
    )
}

fn action(plan: &Plan, id: &str) -> Value {
    json!(plan.steps().find(|step| step.id == id).unwrap())["action"].take()
}

#[test]
fn all_that_could_refuse_the_join_comes_before_the_reset() {
    let plan = stock()
        .with(volume(json!({"local": {"path": "/data"}}), HOST))
        .plan_for(&rename());
    let steps = "try-join@w1 cordon retain-volume-disk drain@w1 reset@w1 delete-node create-node clear-network@w1 edit-hosts@w1 set-hostname@w1 \
                 delete-volume-disk create-volume-disk await-volume-disk await-claim-of-volume-disk restore-volume-disk join@w1 \
                 await-ready@db-1 check-network open-node";
    assert_eq!(ids(&plan).join(" ").as_str(), steps);
    assert_eq!(codes(&plan), vec!["local-volumes"]);
    assert_eq!(
        plan.phases()
            .iter()
            .find(|phase| phase.no_way_back.is_some())
            .unwrap()
            .steps[0]
            .id,
        "reset@w1"
    );
    assert_has(&plan.to_string(), &[&kuberefit::join::ca_hash(CA).unwrap()]);
    assert_eq!(codes(&stock().plan_for(&rename())), [""; 0]);
}

#[test]
fn the_kubelets_own_flags_and_socket_are_kept_however_they_are_written() {
    let flags = "--v 2 --hostname-override=w1 --fail-swap-on --container-runtime-endpoint=unix:///crio.sock --node-labels=a=b";
    for text in [
        format!("KUBELET_KUBEADM_ARGS=\"{flags}\"\n"),
        format!("\u{feff}# ours\r\n\r\n KUBELET_KUBEADM_ARGS='{flags}' \r\n"),
        format!("KUBELET_KUBEADM_ARGS={flags}"),
    ] {
        let join = action(
            &stock().with_file(FLAGS, text).plan_for(&rename()),
            "join@w1",
        )["task"]["join"]
            .take();
        let kept = json!([
            ["v", "2"],
            ["fail-swap-on", "true"],
            ["node-labels", "a=b"],
            ["hostname-override", "db-1"]
        ]);
        assert_eq!(&join["kubeletArgs"], &kept);
        assert_eq!(&join["criSocket"], &json!("unix:///crio.sock"));
    }
    for broken in [
        "\nKUBELET_KUBEADM_ARGS=\"--v=2",
        "\nKUBELET_KUBEADM_ARGS=\"--v=2 stray\"",
    ] {
        let error =
            kuberefit::plan(&stock().with_file(FLAGS, broken).snapshot(), &rename()).unwrap_err();
        assert_eq!(error.code(), "env-syntax");
        assert_eq!(error.file(), Some(FLAGS));
        assert_eq!(error.line(), Some(2));
    }
}

#[test]
fn a_pod_on_a_local_volume_is_stranded_because_no_other_node_can_use_the_volume() {
    let mount = json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}});
    let claim = json!({"spec": {"volumeName": "local"}});
    let only_on_w1 = json!({"spec": {"nodeAffinity": {"required": selecting_w1(HOST)}}});
    let cluster = merged(stock(), "Pod", "web-0", mount)
        .with(object("v1", "PersistentVolumeClaim", "shop/data", claim))
        .with(object("v1", "PersistentVolume", "local", only_on_w1));
    let plan = kuberefit::plan(&cluster.snapshot(), &rename()).unwrap();
    assert_has(
        &finding_text(&plan, Severity::Risk, "pods-stranded"),
        &["web-0: no other node can use the volume of PersistentVolumeClaim data"],
    );
}

#[test]
fn each_loss_is_raised_selecting_w1() {
    let with_pod = |patch: Value| merged(stock(), "Pod", "web-0", patch);
    let node = |patch: Value| merged(stock(), "Node", "w1", patch);
    let file = |path: &str, content: &str| stock().with_file(format!("nodes/w1/{path}"), content);
    let budget = json!({"spec": {"selector": {}}, "status": {"disruptionsAllowed": 0}});
    let cron = json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": {"affinity": {"nodeAffinity": {REQUIRED: selecting_w1(HOST)}}}}}}}});
    let shared = object(
        "v1",
        "ConfigMap",
        "kube-system/kubelet-config",
        json!({"data": {"kubelet": "maxPods: 110\na: 1"}}),
    );
    let labelled = |key: &str, source: Value| {
        node(json!({"metadata": {"labels": {key: "w1"}}})).with(volume(source, key))
    };
    let tied = json!({"spec": {"nodeName": "w1", "nodeSelector": {"disk": "ssd"}}});
    let crowded = merged(with_pod(tied.clone()), "Pod", "web-1", tied).with(object(
        "policy/v1",
        "PodDisruptionBudget",
        "shop/one",
        json!({"spec": {"selector": {}}, "status": {"disruptionsAllowed": 1}}),
    ));
    let risk = Severity::Risk;
    let blocker = Severity::Blocker;
    for (cluster, severity, code, words) in [
        (with_pod(json!({"metadata": {"ownerReferences": null}})), risk, "unmanaged-pods", "Pod shop/web-0"),
        (
            with_pod(json!({"metadata": {"ownerReferences": [{"kind": "Job", "controller": true}]}})),
            risk,
            "running-jobs",
            "web-0",
        ),
        (with_pod(json!({"spec": {"volumes": [{"emptyDir": {}}]}})), risk, "empty-dir", "web-0"),
        (
            with_pod(json!({"spec": {"nodeSelector": {"disk": "ssd"}}})),
            risk,
            "pods-stranded",
            "web-0: lacks the label disk=ssd",
        ),
        (with_pod(json!({"spec": {"affinity": apart()}})), risk, "pods-stranded", "anti-affinity"),
        (
            with_pod(json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}})),
            risk,
            "own-static-pods",
            "web-0",
        ),
        (
            stock().with(object("policy/v1", "PodDisruptionBudget", "shop/all", budget)),
            risk,
            "eviction-refused",
            "shop/all",
        ),
        (stock().with(object("batch/v1", "CronJob", "shop/backup", cron)), risk, "tied-to-name", "CronJob shop/backup"),
        (file("reset-list", "/var/lib/etcd/member\n"), risk, "etcd-data", "/var/lib/etcd/member"),
        (file("reset-list", "/etc/kubernetes/manifests/vip.yaml\n"), risk, "own-static-pods", "vip.yaml"),
        (
            file("files/var/lib/kubelet/config.yaml", "maxPods: 250\na: 1").with(shared),
            risk,
            "kubelet-config-differs",
            "config.yaml: maxPods]",
        ),
        (node(json!({"spec": {"providerID": "hcloud://7"}})), risk, "cloud-provider", "hcloud"),
        (node(json!({"status": {"conditions": null}})), risk, "node-not-ready", "w1"),
        (node(json!({"spec": {"providerID": "aws:///a/i-1"}})), blocker, "name-fixed", "aws"),
        (
            file("files/etc/default/kubelet", "# a\nKUBELET_EXTRA_ARGS=--hostname-override=w1"),
            blocker,
            "name-fixed",
            "kubelet, line 2",
        ),
        (file("kubeadm-version", "v1.33.9"), blocker, "version-skew", "kubeadm 1.33"),
        (file("kubelet-version", "Kubernetes v1.35.0"), blocker, "version-skew", "kubelet 1.35"),
        (file("reset-list", "/etc/kubernetes/manifests/etcd.yaml"), blocker, "control-plane", "destroy its data"),
        (
            stock().with(object("longhorn.io/v1beta2", "Replica", "l/r-1", json!({"spec": {"nodeID": "w1"}}))),
            blocker,
            "data-at-stake",
            "l/r-1",
        ),
        (labelled("topology.topolvm.io/node", json!({"csi": {}})), blocker, "data-at-stake", "driver"),
        (labelled("openebs.io/nodeid", json!({"local": {"path": "/data"}})), blocker, "data-at-stake", "driver"),
        (
            labelled("slot", json!({"local": {"path": "/var/lib/kubelet/x"}})),
            blocker,
            "data-at-stake",
            "a reset empties",
        ),
        (
            stock().with_file(
                FLAGS,
                "KUBELET_KUBEADM_ARGS=\"--root-dir=/var/lib/kubelet --tls-cert-file /etc/kubernetes/pki/k.crt\"",
            ),
            blocker,
            "data-at-stake",
            "env: /etc/kubernetes/pki/k.crt]",
        ),
        (stock().with(object("v1", "Namespace", "pf9-addons", json!({}))), blocker, "unsupported", "Platform9"),
        (crowded, risk, "eviction-refused", "allows no eviction of web-1"),
        (
            stock().with(volume(json!({"hostPath": {"path": "/var/lib/kubelet/x"}}), HOST)),
            blocker,
            "data-at-stake",
            "a reset empties",
        ),
        (node(json!({"status": {"nodeInfo": {"kubeletVersion": "v1.34.1+rke2r1"}}})), blocker, "unsupported", "RKE2"),
        (file("files/etc/hosts", "# 'manage_etc_hosts' is True\n"), Severity::Note, "hosts-managed", "line 1"),
    ] {
        assert_has(&finding_text(&cluster.plan_for(&rename()), severity, code), &[words]);
    }
}

#[test]
fn a_label_that_has_come_since_the_plan_makes_it_stale() {
    let plan = stock().plan_for(&rename());
    compare(&plan, &stock().snapshot(), &Settings::default()).unwrap();
    let labelled = merged(
        stock(),
        "Node",
        "w1",
        json!({"metadata": {"labels": {"late": "1"}}}),
    );
    assert_has(
        &compare(&plan, &labelled.snapshot(), &Settings::default())
            .unwrap_err()
            .to_string(),
        &["create-node would now have other content"],
    );
}

#[test]
fn a_volume_that_goes_with_its_pod_or_fits_the_new_node_is_not_carried() {
    let local = || json!({"local": {"path": "/data"}});
    let owner = json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "web-0", "controller": true}]}});
    let zone = "topology.kubernetes.io/zone";
    for cluster in [
        stock().with(volume(local(), HOST)).with(object(
            "v1",
            "PersistentVolumeClaim",
            "shop/data",
            owner,
        )),
        merged(
            stock(),
            "Node",
            "w1",
            json!({"metadata": {"labels": {zone: "w1"}}}),
        )
        .with(volume(local(), zone)),
    ] {
        assert_eq!(codes(&cluster.plan_for(&rename())), [""; 0]);
    }
}

#[test]
fn a_bare_pod_that_has_come_since_the_plan_makes_it_stale() {
    let bare = |cluster: Cluster, name: &str| {
        cluster.with(object(
            "v1",
            "Pod",
            name,
            json!({"spec": {"nodeName": "w1"}}),
        ))
    };
    let known = bare(stock(), "shop/debug");
    let settings = Settings::default();
    let error = compare(
        &known.plan_for(&rename()),
        &bare(known, "shop/db").snapshot(),
        &settings,
    )
    .unwrap_err();
    assert_has(&error.to_string(), &["unmanaged-pods Pod shop/db"]);
}

#[test]
fn a_join_deletes_what_flannel_and_calico_kept_of_the_hosts_old_node() {
    let plan = stock().plan_for(&JOIN.parse().unwrap());
    assert_has(
        &action(&plan, "clear-network@new").to_string(),
        &[
            "\"/run/flannel/subnet.env\"",
            "\"/var/lib/calico/nodename\"",
        ],
    );
}

#[test]
fn a_host_is_joined_as_it_is_or_reset_first_but_never_taken_from_elsewhere() {
    let intent = JOIN.parse().unwrap();
    let ca = "nodes/new/files/etc/kubernetes/pki/ca.crt";
    let fresh = stock().plan_for(&intent);
    assert_eq!(
        ids(&fresh)[..6].join(" ").as_str(),
        "try-join@new create-node clear-network@new edit-hosts@new set-hostname@new join@new"
    );
    assert_eq!(codes(&fresh), Vec::<&str>::new());
    let node = stock().after(&intent).get("Node", "new").take();
    assert_eq!(
        node["metadata"]["labels"],
        json!({"disk": "on", "role": "", HOST: "new"})
    );
    assert_eq!(
        node["spec"],
        json!({"taints": [{"key": "a", "value": "b", "effect": "NoSchedule"}]})
    );

    finding_text(
        &stock()
            .with_file("nodes/new/reset-list", "/var/lib/etcd/member")
            .plan_for(&intent),
        Severity::Risk,
        "etcd-data",
    );
    let orphan = stock().with_file(ca, CA).plan_for(&intent);
    assert_eq!(ids(&orphan)[2], "reset@new");
    assert_eq!(codes(&orphan), vec!["host-reset"]);
    for (cluster, words) in [
        (
            stock().with_file(ca, include_str!("../certificates/ec.crt")),
            "another cluster's CA",
        ),
        (
            stock().with_file(
                "nodes/new/reset-list",
                "/etc/kubernetes/manifests/kube-apiserver.yaml",
            ),
            "control plane",
        ),
        (
            stock().with_file(FLAGS.replace("w1", "new"), ""),
            "of which cluster",
        ),
        (
            merged(
                stock(),
                "Node",
                "w2",
                json!({"status": {"addresses": [{"address": "192.0.2.7"}]}}),
            ),
            "Node w2",
        ),
    ] {
        assert_has(
            &finding_text(&cluster.plan_for(&intent), Severity::Blocker, "host-in-use"),
            &[words],
        );
    }
    finding_text(
        &stock().plan_for(&"kind: JoinNode\nname: w2".parse().unwrap()),
        Severity::Blocker,
        "name-taken",
    );
    assert_has(
        &finding_text(
            &stock().plan_for(&"kind: JoinNode\nname: w9".parse().unwrap()),
            Severity::Blocker,
            "input-missing",
        ),
        &["kubeadm version"],
    );
}

#[test]
fn a_malformed_intent_is_named_with_its_line() {
    for (fields, line, words) in [
        (
            "RenameNode\nnode: a\nnewName: A",
            3,
            "both the old name and the new",
        ),
        (
            "RenameNode\nnode: a\nnewName: -a",
            3,
            "\"-a\" is not a Node's name",
        ),
        ("RenameNode\nnode: a", 1, "lacks `newName`"),
        (
            "JoinNode\nname: a\nlabels:\n  a: b\n  c: d e",
            5,
            "\"c=d e\" is not a label",
        ),
        ("JoinNode\nname: a\nlabels: [a=b]", 3, "must be a mapping"),
        (
            "JoinNode\nname: a\ntaints: a:NoSchedule, a=b:NoSchedule",
            3,
            "keep one",
        ),
    ] {
        let error = format!("kind: {fields}").parse::<Intent>().unwrap_err();
        assert_eq!(error.line(), Some(line), "{error}");
        assert_has(&error.to_string(), &[words]);
    }
}

/// The tests have no real MicroK8s, so this test simulates its hosts.
#[test]
fn microk8s_leaves_once_and_joins_with_a_token_that_only_standard_input_sees() {
    let plan = as_microk8s(merged(
        stock(),
        "Node",
        "w1",
        json!({"metadata": {"labels": {"node.kubernetes.io/microk8s-worker": "x"}}}),
    ))
    .plan_for(&rename());
    let skip = ids(&plan)
        .into_iter()
        .filter(|id| !["leave@w1", "join@w1"].contains(id))
        .map(Into::into)
        .collect();
    let settings = Settings {
        skip,
        ..Settings::default()
    };
    let mut run = start_run(&plan, Journal::new(&plan, "test".into()), &settings, false).unwrap();
    let now = Default::default();
    let mut is_member = true;
    let mut log = Vec::new();
    loop {
        match run.next(now, false).unwrap() {
            Next::End => break,
            Next::Pause { step, .. } => run.handle(step, Reply::Paused, now).unwrap(),
            Next::Record(record) => assert!(!record.line("").contains("s3cret")),
            Next::Observe { step, queries } => {
                let mut seen = SnapshotBuilder::default();
                for query in queries {
                    match query {
                        Query::Host {
                            node,
                            read: Read::File(path),
                        } => {
                            seen.file(
                                &node,
                                &path,
                                (is_member && path.ends_with("clustered.lock"))
                                    .then(Default::default),
                            )
                            .unwrap();
                        }
                        Query::Host {
                            node,
                            read: Read::Output { name, command },
                        } => {
                            log.push(format!("{node}: {}", command.join(" ")));
                            seen.output(&node, &name, "s3cret/check\n".into()).unwrap();
                        }
                        other => panic!("{other:?}"),
                    }
                }
                let reply = Reply::Observed(seen.snapshot().clone());
                run.handle(step, reply, now).unwrap();
            }
            Next::Perform { step, operations } => {
                let [
                    Operation::Run {
                        node,
                        command,
                        input,
                    },
                ] = &operations[..]
                else {
                    panic!("one command is expected")
                };
                log.push(format!("{node}: {} < {input}", command.join(" ")));
                is_member = !is_member;
                run.handle(step, Reply::Performed, now).unwrap();
            }
            _ => {}
        }
    }
    assert_eq!(
        log,
        [
            "w1: /snap/bin/microk8s leave < ",
            "cp: /snap/bin/microk8s add-node --token-ttl 600 --format token-check",
            "w1: sh -c read -r url && exec /snap/bin/microk8s join \"$url\" --worker < 192.0.2.1:25000/s3cret/check\n",
        ]
    );
}

pub(crate) fn as_microk8s(cluster: Cluster) -> Cluster {
    let addresses = json!([{"type": "InternalIP", "address": "192.0.2.1"}]);
    merged(
        cluster,
        "Node",
        "cp",
        json!({"metadata": {"labels": {"microk8s.io/cluster": "true"}}, "status": {"addresses": addresses}}),
    )
}
