//! A plan that deletes Nodes or Services saves a snapshot of etcd first, or says how to.

use kuberefit::__runner::{Settings, compare};
use kuberefit::Severity::Note;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::process::World;
use crate::site::*;

fn mirror_pod(program: &str, flags: &[&str]) -> Value {
    let mut command = vec![program];
    command.extend(flags);
    let rest = json!({
        "metadata": {"annotations": {"kubernetes.io/config.mirror": "hash"}},
        "spec": {"nodeName": "a", "hostNetwork": true, "containers": [{"name": program, "command": command}]},
        "status": {"phase": "Running"},
    });
    object("v1", "Pod", &format!("kube-system/{program}-a"), rest)
}

fn with_external_etcd() -> Cluster {
    let flags = [
        "--etcd-servers=https://127.0.0.1:2379,https://192.168.1.20:2379",
        "--etcd-cafile=/pki/ca.crt",
        "--etcd-certfile=/pki/client.crt",
        "--etcd-keyfile=/pki/client.key",
    ];
    KUBEADM.cluster().with(mirror_pod("kube-apiserver", &flags))
}

pub(crate) fn with_stacked_etcd() -> Cluster {
    let flags = [
        "--data-dir=/var/lib/etcd",
        "--name=a",
        "--initial-advertise-peer-urls=https://192.168.1.10:2380",
    ];
    with_external_etcd().with(mirror_pod("etcd", &flags))
}

#[test]
fn the_snapshot_is_the_first_change_and_the_plan_says_how_to_restore_it() {
    for fields in ["pods: 10.2.0.0/16", "services: 10.96.0.0/20"] {
        let (mut world, plan) = World::planned(&with_stacked_etcd(), &change(fields));
        let restore = "etcdutl snapshot restore /var/lib/kuberefit/etcd-backup.db --data-dir /var/lib/etcd/restored --name a";
        assert_has(
            &finding_text(&plan, Note, "etcd-backup"),
            &["Node a: /var/lib/kuberefit/", restore],
        );

        let status = world.run(&plan, &Settings::default()).unwrap();
        assert_has(
            &world.fake.log[0],
            &[
                "run a sh",
                "snapshot save",
                "--endpoints=https://127.0.0.1:2379 ",
            ],
        );
        assert_has(
            &status.to_string(),
            &["Still to do:", "Delete the etcd snapshot"],
        );
    }
}

#[test]
fn a_datastore_that_the_plan_cannot_save_gets_a_command() {
    let plan = with_external_etcd().plan_to("pods: 10.2.0.0/16");
    assert_has(
        &finding_text(&plan, Note, "no-backup"),
        &[
            "outside the cluster",
            "--cacert=/pki/ca.crt",
            "snapshot save",
        ],
    );
    assert!(!ids(&plan).contains(&"back-up@a"));

    let plan = MICROK8S.cluster().plan_to("services: 10.96.0.0/20");
    assert_has(
        &finding_text(&plan, Note, "no-backup"),
        &["microk8s dbctl backup"],
    );
}

#[test]
fn a_stored_plan_without_a_backup_is_not_stale_for_that() {
    let plan = KUBEADM.cluster().plan_to("pods: 10.2.0.0/16");
    assert!(!ids(&plan).contains(&"back-up@a"));
    compare(&plan, &with_stacked_etcd().snapshot(), &Settings::default()).unwrap();
}
