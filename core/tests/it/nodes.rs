//! `RenameNode` and `JoinNode`: what is kept, what is raised, and the laws.

use kuberefit::__runner::{Settings, compare};
use kuberefit::{Intent, Plan, Severity};
use proptest::prelude::*;
use proptest::sample::subsequence;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::shop::*;

const CA: &str = include_str!("../certificates/rsa.crt");
const FLAGS: &str = "nodes/w1/files/var/lib/kubelet/kubeadm-flags.env";
const JOIN: &str = "kind: JoinNode\nname: new\nlabels: {disk: on, role: }\ntaints: a=b:NoSchedule";

fn rename() -> Intent {
    "kind: RenameNode\nnode: w1\nnewName: DB-1".parse().unwrap()
}

fn add_host(cluster: &mut Cluster, name: &str) {
    for (path, content) in [
        ("files/etc/hostname", "W1\n"),
        ("files/etc/hosts", "127.0.1.1\tw1.lan W1 w10 # w1\r\n"),
        ("files/etc/machine-id", "0a1b\n"),
        ("kubeadm-version", "v1.34.3\r\n"),
        ("kubelet-version", "Kubernetes v1.34.1\n"),
        ("reset-list", ""),
        ("ip-addr.json", r#"[{"ifname": "eth0", "addr_info": [{"local": "192.0.2.7", "prefixlen": 24}]}]"#),
    ] {
        cluster.set(format!("nodes/{name}/{path}"), content);
    }
}

/// A kubeadm cluster in which nothing is worth a finding. `new` is a host with no Node.
fn stock() -> Cluster {
    use base64::Engine;
    let ca = base64::engine::general_purpose::STANDARD.encode(CA);
    let kubeconfig = json!({"clusters": [{"name": "", "cluster": {"server": "https://192.0.2.1:6443", "certificate-authority-data": ca}}]});
    let info =
        object("v1", "ConfigMap", "kube-public/cluster-info", json!({"data": {"kubeconfig": kubeconfig.to_string()}}));
    let mut cluster = Shop::new().under_kubeadm("kubernetesVersion: v1.34.0").with(info).0;
    for kind in ["cronjobs", "poddisruptionbudgets"] {
        cluster.set(format!("cluster/{kind}.yaml"), "kind: List\nitems: []\n");
    }
    for node in ["cp", "w1", "w2"] {
        cluster.get("Node", node)["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
    }
    ["w1", "new"].into_iter().for_each(|name| add_host(&mut cluster, name));
    cluster.with_file(FLAGS, "KUBELET_KUBEADM_ARGS=\"--node-ip=192.0.2.7\"\n")
}

fn merged(mut cluster: Cluster, kind: &str, name: &str, patch: Value) -> Cluster {
    json_patch::merge(cluster.get(kind, name), &patch);
    cluster
}

fn by_name(key: &str) -> Value {
    json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": ["w1", "w9"]}]}]})
}

fn volume(source: Value, key: &str) -> Value {
    let mut spec = json!({"persistentVolumeReclaimPolicy": "Delete", "claimRef": {"namespace": "shop", "name": "data", "uid": "u", "resourceVersion": "7"}});
    json_patch::merge(&mut spec, &source);
    spec["nodeAffinity"]["required"] = by_name(key);
    object("v1", "PersistentVolume", "disk", json!({"spec": spec, "status": {"phase": "Bound"}}))
}

fn action(plan: &Plan, id: &str) -> Value {
    json!(plan.steps().find(|step| step.id == id).unwrap())["action"].take()
}

#[test]
fn all_that_could_refuse_the_join_comes_before_the_reset() {
    let plan = stock().with(volume(json!({"local": {"path": "/data"}}), HOST)).plan_for(&rename());
    let steps = "try-join@w1 cordon retain-volume-disk drain@w1 reset@w1 delete-node create-node clear-network@w1 edit-hosts@w1 set-hostname@w1 \
                 delete-volume-disk create-volume-disk await-volume-disk await-claim-of-volume-disk restore-volume-disk join@w1 \
                 await-ready@db-1 check-network open-node";
    assert_eq!((ids(&plan).join(" ").as_str(), codes(&plan)), (steps, vec!["local-volumes"]));
    assert_eq!(plan.phases().iter().find(|phase| phase.no_way_back.is_some()).unwrap().steps[0].id, "reset@w1");
    assert_has(&plan.to_string(), &[&kuberefit::join::ca_hash(CA).unwrap()]);
    assert!(stock().plan_for(&rename()).findings().is_empty());
}

#[test]
fn the_kubelets_own_flags_and_socket_are_kept_however_they_are_written() {
    let flags =
        "--v 2 --hostname-override=w1 --fail-swap-on --container-runtime-endpoint=unix:///crio.sock --node-labels=a=b";
    for text in [
        format!("KUBELET_KUBEADM_ARGS=\"{flags}\"\n"),
        format!("\u{feff}# ours\r\n\r\n KUBELET_KUBEADM_ARGS='{flags}' \r\n"),
        format!("KUBELET_KUBEADM_ARGS={flags}"),
    ] {
        let join = action(&stock().with_file(FLAGS, text).plan_for(&rename()), "join@w1")["task"]["join"].take();
        let kept = json!([["v", "2"], ["fail-swap-on", "true"], ["node-labels", "a=b"], ["hostname-override", "db-1"]]);
        assert_eq!((&join["kubeletArgs"], &join["criSocket"]), (&kept, &json!("unix:///crio.sock")));
    }
    for broken in ["\nKUBELET_KUBEADM_ARGS=\"--v=2", "\nKUBELET_KUBEADM_ARGS=\"--v=2 stray\""] {
        let error = kuberefit::plan(&stock().with_file(FLAGS, broken).snapshot(), &rename()).unwrap_err();
        assert_eq!((error.code(), error.file(), error.line()), ("env-syntax", Some(FLAGS), Some(2)));
    }
}

#[test]
fn each_loss_is_raised_by_name() {
    let on_w1 = |patch: Value| merged(stock(), "Pod", "web-0", patch);
    let node = |patch: Value| merged(stock(), "Node", "w1", patch);
    let file = |path: &str, content: &str| stock().with_file(format!("nodes/w1/{path}"), content);
    let budget = json!({"spec": {"selector": {}}, "status": {"disruptionsAllowed": 0}});
    let cron = json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": {"affinity": {"nodeAffinity": {REQUIRED: by_name(HOST)}}}}}}}});
    let shared =
        object("v1", "ConfigMap", "kube-system/kubelet-config", json!({"data": {"kubelet": "maxPods: 110\na: 1"}}));
    let (risk, blocker) = (Severity::Risk, Severity::Blocker);
    for (cluster, severity, code, words) in [
        (on_w1(json!({"metadata": {"ownerReferences": null}})), risk, "unmanaged-pods", "Pod shop/web-0"),
        (
            on_w1(json!({"metadata": {"ownerReferences": [{"kind": "Job", "controller": true}]}})),
            risk,
            "running-jobs",
            "web-0",
        ),
        (on_w1(json!({"spec": {"volumes": [{"emptyDir": {}}]}})), risk, "empty-dir", "web-0"),
        (
            on_w1(json!({"spec": {"nodeSelector": {"disk": "ssd"}}})),
            risk,
            "pods-stranded",
            "web-0: lacks the label disk=ssd",
        ),
        (on_w1(json!({"spec": {"affinity": apart()}})), risk, "pods-stranded", "anti-affinity"),
        (
            on_w1(json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}})),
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
        (file("reset-list", "/etc/kubernetes/manifests/etcd.yaml"), blocker, "control-plane", "etcd member"),
        (
            stock().with(object("longhorn.io/v1beta2", "Replica", "l/r-1", json!({"spec": {"nodeID": "w1"}}))),
            blocker,
            "data-at-stake",
            "l/r-1",
        ),
        (stock().with(volume(json!({"csi": {}}), "topology.topolvm.io/node")), blocker, "data-at-stake", "driver"),
        (
            stock().with(volume(json!({"hostPath": {"path": "/var/lib/kubelet/x"}}), HOST)),
            blocker,
            "data-at-stake",
            "a reset empties",
        ),
        (node(json!({"status": {"nodeInfo": {"kubeletVersion": "v1.34.1+k3s1"}}})), blocker, "unsupported", "k3s"),
        (file("files/etc/hosts", "# 'manage_etc_hosts' is True\n"), Severity::Note, "hosts-managed", "line 1"),
    ] {
        assert_has(&said(&cluster.plan_for(&rename()), severity, code), &[words]);
    }
}

#[test]
fn a_label_that_has_come_since_the_plan_makes_it_stale() {
    let plan = stock().plan_for(&rename());
    compare(&plan, &stock().snapshot(), &Settings::default()).unwrap();
    let labelled = merged(stock(), "Node", "w1", json!({"metadata": {"labels": {"late": "1"}}}));
    assert_has(
        &compare(&plan, &labelled.snapshot(), &Settings::default()).unwrap_err().to_string(),
        &["create-node would now be another"],
    );
}

#[test]
fn a_host_is_joined_as_it_is_or_reset_first_but_never_taken_from_elsewhere() {
    let (intent, ca) = (JOIN.parse().unwrap(), "nodes/new/files/etc/kubernetes/pki/ca.crt");
    let fresh = stock().plan_for(&intent);
    assert_eq!(
        (ids(&fresh)[..5].join(" ").as_str(), codes(&fresh)),
        ("try-join@new create-node edit-hosts@new set-hostname@new join@new", vec![])
    );
    let node = stock().after(&intent).get("Node", "new").take();
    assert_eq!(node["metadata"]["labels"], json!({"disk": "on", "role": "", HOST: "new"}));
    assert_eq!(node["spec"], json!({"taints": [{"key": "a", "value": "b", "effect": "NoSchedule"}]}));

    let orphan = stock().with_file(ca, CA).plan_for(&intent);
    assert_eq!((ids(&orphan)[2], codes(&orphan)), ("reset@new", vec!["host-reset"]));
    for (cluster, words) in [
        (stock().with_file(ca, include_str!("../certificates/ec.crt")), "another cluster's CA"),
        (stock().with_file("nodes/new/reset-list", "/etc/kubernetes/manifests/kube-apiserver.yaml"), "control plane"),
        (merged(stock(), "Node", "w2", json!({"status": {"addresses": [{"address": "192.0.2.7"}]}})), "Node w2"),
    ] {
        assert_has(&said(&cluster.plan_for(&intent), Severity::Blocker, "host-in-use"), &[words]);
    }
    said(&stock().plan_for(&"kind: JoinNode\nname: w2".parse().unwrap()), Severity::Blocker, "name-taken");
    assert_has(
        &said(&stock().plan_for(&"kind: JoinNode\nname: w9".parse().unwrap()), Severity::Blocker, "input-missing"),
        &["kubeadm version"],
    );
}

#[test]
fn a_malformed_intent_is_named_with_its_line() {
    for (fields, line, words) in [
        ("RenameNode\nnode: a\nnewName: A", 3, "both the old name and the new"),
        ("RenameNode\nnode: a\nnewName: -a", 3, "\"-a\" is not a Node's name"),
        ("RenameNode\nnode: a", 1, "lacks `newName`"),
        ("JoinNode\nname: a\nlabels:\n  a: b\n  c: d e", 5, "\"c=d e\" is not a label"),
        ("JoinNode\nname: a\nlabels: [a=b]", 3, "is a mapping"),
        ("JoinNode\nname: a\ntaints: a:NoSchedule, a=b:NoSchedule", 3, "keep one"),
    ] {
        let error = format!("kind: {fields}").parse::<Intent>().unwrap_err();
        assert_eq!(error.line(), Some(line), "{error}");
        assert_has(&error.to_string(), &[words]);
    }
}

fn cluster() -> impl Strategy<Value = Cluster> {
    subsequence(Vec::from_iter(0..7), 0..=7).prop_map(|traits| {
        let taints = json!([{"key": "db", "value": "1", "effect": "NoExecute"}]);
        traits.into_iter().fold(stock(), |cluster, each| match each {
            0 => merged(cluster, "Node", "w1", json!({"spec": {"unschedulable": true}})),
            1 => merged(cluster, "Node", "w1", json!({"spec": {"taints": taints, "podCIDR": "10.1.1.0/24", "podCIDRs": ["10.1.1.0/24"]}})),
            2 => merged(cluster, "Node", "w1", json!({"metadata": {"annotations": {"own": "w1", "node.alpha.kubernetes.io/ttl": "0"}}})),
            3 => cluster.with(volume(json!({"local": {"path": "/data"}}), HOST)),
            4 => cluster.with_file("nodes/w1/files/etc/cloud/cloud.cfg", "").with_file("nodes/new/files/etc/cloud/cloud.cfg", ""),
            5 => cluster.with_file("nodes/new/files/etc/kubernetes/pki/ca.crt", CA),
            _ => {
                let server = json!({"metadata": {"labels": {"microk8s.io/cluster": "true"}}, "status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.1"}]}});
                merged(cluster, "Node", "cp", server)
            }
        })
    })
}

/// Without what a server assigns.
fn state(snapshot: &kuberefit::Snapshot) -> Value {
    let Cluster { mut files, mut objects } = Cluster::of(snapshot);
    objects.retain(|object| object["kind"] != "Pod");
    objects.iter_mut().for_each(|object| object["metadata"]["uid"] = Value::Null);
    files.retain(|path, _| path.starts_with("nodes/"));
    json!([files, objects])
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn the_laws_hold(cluster in cluster(), joins in any::<bool>()) {
        let is_microk8s = cluster.all("Node")[0]["metadata"]["labels"]["microk8s.io/cluster"].is_string();
        let joins = joins && !is_microk8s;
        let (start, intent) = (cluster.snapshot(), if joins { JOIN.parse()? } else { rename() });
        let plan = Plan::from_json(cluster.plan_for(&intent).to_json())?;
        let (steps, end, mut now) = (ids(&plan), plan.simulate(&start)?, start.clone());
        let last_return = steps.iter().position(|id| ["reset@", "leave@", "edit-hosts@"].iter().any(|start| id.starts_with(start))).unwrap();
        for (done, step) in plan.steps().enumerate() {
            step.simulate(&mut now)?;
            let rest = kuberefit::plan(&now, &intent)?;
            if rest.is_blocked() {
                prop_assert!(rest.findings()[0].remedy.contains("journal") && (joins || done >= last_return), "{rest}");
            } else {
                prop_assert_eq!(state(&rest.simulate(&now)?), state(&end), "after {}", &step.id);
            }
            let (mut back, undo) = (now.clone(), plan.rollback(steps[..=done].iter().copied()));
            prop_assert_eq!(undo.is_err(), done >= last_return);
            if let Ok(undo) = undo {
                undo.iter().try_for_each(|step| step.simulate(&mut back))?;
                prop_assert_eq!(state(&back), state(&start));
            }
        }

        let (mut before, mut after) = (cluster.clone(), cluster.after(&intent));
        let (old, new) = if joins { ("new", "new") } else { ("w1", "db-1") };
        prop_assert_eq!(&after.files[&format!("nodes/{new}/files/etc/hosts")], &format!("127.0.1.1\tw1.lan {new} w10 # w1\r\n"));
        prop_assert_eq!(before.files.contains_key(&format!("nodes/{old}/files/etc/cloud/cloud.cfg")), after.files.keys().any(|path| path.contains("cloud.cfg.d")));
        for name in ["cp", "w2"] {
            prop_assert_eq!(before.get("Node", name), after.get("Node", name));
        }
        if !joins {
            let (mut was, is) = (before.get("Node", "w1").clone(), after.get("Node", "db-1").clone());
            was["metadata"]["labels"][HOST] = new.into();
            was["spec"].as_object_mut().unwrap().retain(|_, value| *value != json!([]));
            prop_assert_eq!((&is["metadata"]["labels"], &is["spec"]), (&was["metadata"]["labels"], &was["spec"]));
            let mut annotations = json!({"kuberefit/renamed-from": "w1"});
            json_patch::merge(&mut annotations, &json!({"own": was["metadata"]["annotations"]["own"]}));
            prop_assert_eq!(&is["metadata"]["annotations"], &annotations);
            for (was, is) in before.all("PersistentVolume").into_iter().zip(after.all("PersistentVolume")) {
                prop_assert_eq!(is["spec"].to_string(), was["spec"].to_string().replace("\"w1\"", "\"db-1\"").replace(",\"resourceVersion\":\"7\"", ""));
            }
        }
    }
}
