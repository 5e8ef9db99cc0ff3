//! Workers of a kubeadm cluster are renamed and joined. These tests change the names of its nodes,
//! so they run last.

use std::fs;
use std::process::Stdio;

use kuberefit::join::{self, Command};
use serde_json::json;

use crate::job::{Job, Point, example, serve_as_victim};
use crate::lab::*;

/// Makes five calls a second, without retries.
const CLIENT: &str = "trap exit TERM; while :; do \
    (timeout 3 wget -qO /dev/null http://web && echo served || echo failed) & sleep 0.2; done";

fn job(node: &str, host: &str, intent: &str) -> Job {
    let config = ssh_config();
    let target = |host: &str| json!({"ssh": host, "sudo": true, "sshConfig": config});
    let nodes = json!({node: target(host), "cp1": target("cp1")});
    let targets = json!({"probeImage": "localhost/lab/busybox:1", "nodes": nodes});
    Job::new(&targets.to_string(), intent)
}

fn tokens() -> String {
    kubectl(
        "-n kube-system get secrets --field-selector type=bootstrap.kubernetes.io/token -o name",
    )
}

/// Applies, and kills the run as soon as this command is under way on a host.
fn kill_during(job: &Job, command: &str) {
    let mut run = job
        .command(example("apply"), "targets.yaml plan.json journal")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let is_running = || {
        let mut lines = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
        lines.any(|line| line.starts_with(command.replace(' ', "\0").as_bytes()))
    };
    while !is_running() {
        assert!(
            run.try_wait().unwrap().is_none(),
            "the run ended before `{command}`"
        );
    }
    run.kill().unwrap();
    run.wait().unwrap();
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_ca_hash_is_the_one_that_kubeadm_prints() {
    let command: Command = on("cp1", "kubeadm token create --ttl 1m --print-join-command")
        .parse()
        .unwrap();
    on(
        "cp1",
        &format!("kubeadm token delete {}", command.token().unwrap().id()),
    );
    for source in [
        kubectl("-n kube-public get configmap cluster-info -o yaml"),
        on("w1", "cat /etc/kubernetes/pki/ca.crt"),
    ] {
        assert_eq!(command.ca_hashes(), [join::ca_hash(&source).unwrap()]);
    }
}

/// Brings the pods of the Service and of the StatefulSet to w1, and then taints w1 to keep other
/// pods away.
fn gather_on_w1() {
    try_kubectl("taint node w1 dedicated-", "");
    kubectl("cordon w2");
    kubectl("rollout restart deployment/web");
    kubectl("rollout status deployment/web --timeout 120s");
    kubectl("uncordon w2");
    eventually("the StatefulSet runs", || {
        try_kubectl("exec ledger-0 -- true", "").code == Some(0)
    });
    kubectl("taint node w1 dedicated=db:NoSchedule");
}

fn set_up_w1() {
    on(
        "w1",
        "mkdir -p /var/data /etc/cloud; touch /etc/cloud/cloud.cfg; echo '172.30.0.99 w10 w1.example # w1' >>/etc/hosts",
    );
    on(
        "w1",
        "sed -i 's/=\"/=\"--max-pods 77 /' /var/lib/kubelet/kubeadm-flags.env; systemctl restart kubelet",
    );
    kubectl(&format!(
        "apply -f {FOLDER}/web.yaml -f {FOLDER}/ledger.yaml"
    ));
    gather_on_w1();
    kubectl("exec ledger-0 -- sh -c 'echo 42 >/data/balance'");
    kubectl("label node w1 disk=ssd node-role.kubernetes.io/storage=");
    kubectl("annotate node w1 example.com/asset=A-7");
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_rename_that_is_killed_at_every_step_loses_nothing_and_drops_no_request() {
    serve_as_victim();
    set_up_w1();
    let before = get("node w1");
    let claim = get("pvc data-ledger-0");
    let tokens_before = tokens();
    let intent =
        "kind: RenameNode\nnode: w1\nnewName: db-1\naccept: [local-volumes, pods-stranded]";

    let refused = job("w1", "w1", intent);
    refused.plan();
    on("w1", "echo 0 >/proc/sys/net/ipv4/ip_forward");
    // Skip the probe, because setting up its pod's network would turn forwarding on again.
    let ran = refused.apply("--skip check-probe");
    on("w1", "echo 1 >/proc/sys/net/ipv4/ip_forward");
    ran.fails(&["kubeadm join phase preflight", "ip_forward"]);
    assert_eq!(tokens(), tokens_before);
    assert_eq!(get("node w1")["spec"], before["spec"]);

    let spec = json!({"spec": {"nodeName": "cp1"}});
    kubectl(&format!(
        "run client --image localhost/lab/busybox:1 --overrides '{spec}' --command -- sh -c '{CLIENT}'"
    ));
    let _remove = Finally(|| drop(kubectl("delete pod client --now")));
    eventually("calls are served", || {
        try_kubectl("logs client --tail 1", "").out == "served\n"
    });
    let earlier = kubectl("logs client").lines().count();

    let paused = job("w1", "w1", intent);
    paused.plan();
    paused.apply("--until 'Drain the node'").ok();
    kubectl("uncordon w1");
    paused.apply("").fails(&["undone step cordon"]);
    kubectl("cordon w1");
    kubectl("label node w1 late=1");
    paused
        .apply("")
        .fails(&["create-node would now have other content"]);
    kubectl("label node w1 late-");
    paused.apply("--rollback").ok();
    assert_eq!(get("node w1")["spec"]["unschedulable"], json!(null));
    assert_eq!(
        get("pv ledger")["spec"]["persistentVolumeReclaimPolicy"],
        json!("Delete")
    );
    gather_on_w1();

    let job = job("w1", "w1", intent);
    let (start, plan) = job.plan();
    for step in plan.steps() {
        job.kill(false, Point::Before, &step.id);
        match &*step.id {
            "reset@w1" => kill_during(&job, "kubeadm reset"),
            "join@w1" => kill_during(&job, "kubeadm join --config"),
            _ => {}
        }
        job.kill(false, Point::After, &step.id);
    }
    job.apply("").ok();
    job.apply("--rollback").fails(&["no way back"]);
    let calls: Vec<String> = kubectl("logs client")
        .lines()
        .skip(earlier)
        .map(str::to_owned)
        .collect();
    println!("{} calls", calls.len());
    assert!(
        calls.len() > 100 && calls.iter().all(|call| call == "served"),
        "{calls:?}"
    );

    let predicted = plan.simulate(&start).unwrap();
    let (_, nodes) = predicted
        .to_files()
        .find(|(path, _)| path == "cluster/nodes.json")
        .unwrap();
    let after = get("node db-1");
    let predicted = serde_json::from_slice::<serde_json::Value>(&nodes).unwrap()["items"][1].take();
    let mut labels = before["metadata"]["labels"].clone();
    labels["kubernetes.io/hostname"] = "db-1".into();
    for node in [&after, &predicted] {
        assert_eq!(node["metadata"]["labels"], labels);
        assert_eq!(node["spec"], before["spec"]);
        assert_eq!(node["metadata"]["annotations"]["example.com/asset"], "A-7");
    }
    assert_eq!(after["status"]["capacity"]["pods"], json!("77"));
    assert_eq!(tokens(), tokens_before);
    assert_eq!(
        on("w1", "cat /etc/hosts"),
        "127.0.0.1 localhost\n172.30.0.11 db-1\n172.30.0.99 w10 w1.example # w1\n"
    );
    assert_has(
        &on("w1", "cat /etc/cloud/cloud.cfg.d/*"),
        &["preserve_hostname: true"],
    );
    assert_eq!(
        get("pv ledger")["spec"]["persistentVolumeReclaimPolicy"],
        "Delete"
    );
    assert_eq!(
        get("pvc data-ledger-0")["metadata"]["uid"],
        claim["metadata"]["uid"]
    );
    assert!(self::job("db-1", "w1", intent).plan().1.is_empty());

    let has_data = || try_kubectl("exec ledger-0 -- cat /data/balance", "").out == "42\n";
    eventually("the data is back", has_data);
    lab(&["reboot", "w1"]).ok();
    eventually("the data is back after a reboot", has_data);
    assert_eq!(on("w1", "hostname"), "db-1\n");
    assert_eq!(
        kubectl("get nodes -o name"),
        "node/cp1\nnode/db-1\nnode/w2\n"
    );
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_worker_whose_node_was_deleted_joins_under_a_new_name() {
    serve_as_victim();
    let intent = "kind: JoinNode\nname: w3\nlabels: {node-role.kubernetes.io/spare: ''}\ntaints: a=b:NoSchedule\n";
    assert_eq!(
        job("w3", "w2", intent).plan().1.findings()[0].code,
        "host-in-use"
    );
    kubectl("delete node w2");
    let job = job("w3", "w2", intent);
    job.plan();
    job.apply("").fails(&["does not accept host-reset"]);

    job.write("intent.yaml", &format!("{intent}accept: host-reset"));
    job.plan();
    job.kill(false, Point::After, "create-node");
    job.kill(false, Point::Before, "join@w3");
    // Create the files that a join leaves behind if the kubelet never gets its certificate.
    on(
        "w2",
        "mkdir -p /etc/kubernetes/pki; touch /etc/kubernetes/kubelet.conf /etc/kubernetes/pki/ca.crt",
    );
    job.apply("").ok();
    let node = get("node w3");
    assert_eq!(
        node["spec"]["taints"],
        json!([{"key": "a", "value": "b", "effect": "NoSchedule"}])
    );
    assert_eq!(
        node["metadata"]["labels"]["node-role.kubernetes.io/spare"],
        json!("")
    );
    assert_eq!(on("w2", "hostname"), "w3\n");
    assert!(job.plan().1.is_empty());

    on("w2", "kubeadm reset --force; test -e /sys/class/net/cni0");
    kubectl("delete node w3");
    let job = self::job("w4", "w2", "kind: JoinNode\nname: w4");
    assert!(job.plan().1.findings().is_empty());
    job.apply("").ok();
}
