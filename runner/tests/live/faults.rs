//! What goes wrong during the pod range move. Each fault gives a clear error, and loses nothing.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::job::example;
use crate::lab::*;
use crate::microk8s::{Move, PASSWORD, targets};

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_file_edited_after_planning_is_a_conflict_only_where_the_plan_edits_it() {
    let moved = Move::new();
    let job = &moved.job;
    let edit = |from: &str, to: &str| on("w1", &format!("sed -i 's|{from}|{to}|' {ARGS}/cni-env"));
    let conflict = ["edit-cni-env@w1", "expects 10.1.0.0/16", "cni-env"];

    edit("10.1.0.0/16", "10.9.0.0/16");
    job.apply("").fails(&conflict);
    edit("10.9.0.0/16", "10.1.0.0/16");
    moved.assert_untouched();

    edit("^IPv4_CLUSTER", "CNI=calico\\nIPv4_CLUSTER");
    job.apply("--until 2").ok();
    edit("10.1.0.0/16", "10.9.0.0/16");
    job.apply("--until 4").fails(&conflict);
    assert_has(
        &job.apply("--status").ok(),
        &["Next: edit-cni-env@w1", "The last run failed"],
    );
    assert_has(
        &job.apply("--until 4 --skip edit-cni-env@w1").ok(),
        &["Skipped: edit-cni-env@w1"],
    );
    job.apply("--rollback").ok();
    assert_has(
        &on("w1", &format!("cat {ARGS}/cni-env")),
        &["CNI=calico\nIPv4_CLUSTER_CIDR=10.9.0.0/16\n"],
    );
    on(
        "w1",
        &format!("sed -i '1d; s|10.9.0.0|10.1.0.0|' {ARGS}/cni-env"),
    );
    moved.assert_untouched();
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_pod_made_after_planning_makes_the_plan_stale() {
    let moved = Move::new();
    kubectl("run debug --image localhost/lab/busybox:1 --command -- sleep 600");
    let remove = Finally(|| drop(kubectl("delete pod debug --now")));
    kubectl("wait pod/debug --for condition=Ready");
    moved.job.apply("").fails(&[
        "has changed since the plan was made",
        "delete-pod-default/debug",
    ]);
    drop(remove);
    moved.assert_untouched();
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn another_cluster_and_swapped_hosts_are_refused_at_the_start_and_on_a_resume() {
    let moved = Move::new();
    let job = &moved.job;
    lab(&["up", "api"]).ok();
    let _stop = Finally(|| drop(lab(&["down", "api"])));
    job.write(
        "other.yaml",
        &format!(
            "kubeconfig: {}\n{}",
            kubeconfig("api").display(),
            job.read("targets.yaml")
        ),
    );
    let host = |name| format!("{{exec: ['{FOLDER}/lab', exec, {name}]}}");
    job.write(
        "swapped.yaml",
        &format!("nodes: {{cp1: {}, w1: {}}}", host("w1"), host("cp1")),
    );
    let refused = |flags: &str| {
        job.example("apply", &format!("other.yaml plan.json journal {flags}"))
            .fails(&["not the plan's cluster"]);
        job.example("apply", &format!("swapped.yaml plan.json journal {flags}"))
            .fails(&["not that Node's machine"]);
    };
    refused("");
    job.example("capture", "swapped.yaml intent.yaml swapped")
        .fails(&["not that Node's machine"]);
    moved.assert_untouched();

    job.write(
        "targets.yaml",
        &format!(
            "probeImage: localhost/lab/busybox:1\nnodes: {{'*': {}}}",
            host("'{name}'")
        ),
    );
    job.apply("--until 1").ok();
    refused("");
    refused("--rollback");
    moved.roll_back();
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_host_whose_key_is_unknown_is_never_entered_and_stays_unknown() {
    let moved = Move::new();
    let job = &moved.job;
    let known = std::fs::read_to_string(ssh_config().replace("ssh_config", "known_hosts")).unwrap();
    job.write("known_hosts", known.lines().next().unwrap());
    let lax = format!(
        "StrictHostKeyChecking no\nUserKnownHostsFile {}\n",
        job.path("known_hosts").display()
    );
    job.write(
        "lax_config",
        &(lax + &std::fs::read_to_string(ssh_config()).unwrap()),
    );
    job.write("lax.yaml", &targets("lax_config"));

    let captured = job.example("capture", "lax.yaml intent.yaml partial");
    assert_has(
        &captured.errors,
        &["warning", "node w1", "Host key verification failed"],
    );
    captured.ok();
    let planned = job.example("plan", "partial intent.yaml");
    assert_eq!(planned.code, Some(3));
    assert_has(&planned.out, &["input-missing", "of w1"]);
    job.example("apply", "lax.yaml plan.json journal")
        .fails(&["w1 does not answer", "Host key verification failed"]);
    moved.assert_untouched();
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_connection_that_drops_in_the_middle_of_a_file_leaves_that_file_whole() {
    let manifest = format!("{ARGS}/cni-network/cni.yaml");
    on("cp1", &format!("seq -f '# padding %g' 20000 >>{manifest}"));
    let _restore = Finally(|| drop(on("cp1", &format!("sed -i '/^# padding/d' {manifest}"))));
    let moved = Move::new();
    let job = &moved.job;
    let sum = || {
        on(
            "cp1",
            &format!("sha256sum {manifest}; find /var/snap -name '.*'"),
        )
    };
    let whole = sum();
    // Each connection is cut once it has carried 50 kB towards the host.
    let cut =
        "ProxyCommand sh -c 'dd bs=1 count=50000 status=none | busybox nc %h %p'\n".to_owned();
    job.write(
        "cut_config",
        &(cut + &std::fs::read_to_string(ssh_config()).unwrap()),
    );
    job.write("cut.yaml", &targets("cut_config"));

    let dropped = job.example(
        "apply",
        "cut.yaml plan.json journal --timeout 5 --skip check-probe",
    );
    dropped.fails(&["edit-cni-manifest@cp1 gave up", "cp1 does not answer"]);
    assert_eq!(sum(), whole);
    assert_has(&job.apply("--until 4").ok(), &["19 of 61"]);
    moved.roll_back();
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_full_disk_on_a_node_or_under_the_journal_stops_the_run_until_there_is_room() {
    let moved = Move::new();
    let job = &moved.job;
    let folder = format!("{ARGS}/cni-network");
    on(
        "w1",
        &format!(
            "cd {folder}; mount -t tmpfs -o size=64k full {folder}; cp -a cni.yaml {folder}/; cat /dev/zero >{folder}/filler || true"
        ),
    );
    let _unmount = Finally(|| drop(on("w1", &format!("umount {folder}"))));
    let contents = || on("w1", &format!("cd {folder}; ls -A; cat cni.yaml"));
    let before = contents();
    job.apply("")
        .fails(&["cannot write", "cni.yaml on w1", "No space left on device"]);
    assert_eq!(contents(), before);
    on("w1", &format!("rm {folder}/filler"));

    // The mount disappears with its namespace. Its single page fills up partway through the run.
    let script = "mkdir small; mount -t tmpfs -o size=4k small small; cp journal small; \
                  $0 targets.yaml plan.json small/journal; code=$?; cp small/journal .; exit $code";
    let cramped = run(
        job.command("unshare", "--mount sh -c")
            .arg(script)
            .arg(example("apply")),
        "",
    );
    cramped.fails(&["small/journal", "No space left on device"]);
    assert_has(&job.apply("--status").ok(), &["Partly applied"]);
    moved.roll_back();
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_rollback_repairs_an_api_server_that_the_plan_took_down() {
    let moved = Move::new();
    let job = &moved.job;
    job.apply("--until 4").ok();
    // Make kubelite stay down after a crash, like a unit that has reached systemd's start limit.
    let drop_in = "/etc/systemd/system/snap.microk8s.daemon-kubelite.service.d";
    on(
        "cp1",
        &format!(
            "mkdir {drop_in}; printf '[Service]\\nRestart=no' >{drop_in}/test.conf; systemctl daemon-reload"
        ),
    );
    let _restore = Finally(|| {
        drop(on(
            "cp1",
            &format!("rm -r {drop_in}; systemctl daemon-reload"),
        ))
    });
    // With this flag, the controller manager crashes if a Node's podCIDR is outside the pod range,
    // and takes kubelite down with it.
    let flags = format!("{ARGS}/kube-controller-manager");
    kubectl(r#"patch node w1 -p '{"spec": {"podCIDR": "10.1.200.0/24"}}'"#);
    on("cp1", &format!("echo --allocate-node-cidrs=true >>{flags}"));
    let broken = job.apply("--timeout 20");
    assert_eq!(broken.code, Some(1), "{broken:?}");
    eventually("kubelite has given up", || {
        on(
            "cp1",
            "systemctl show --property ActiveState snap.microk8s.daemon-kubelite",
        )
        .contains("failed")
    });
    assert_ne!(try_kubectl("get --raw /readyz", "").code, Some(0));

    let repaired = job.apply("--rollback");
    assert_has(&repaired.errors, &["undo-restart-kubelite@cp1"]);
    repaired.ok();
    on(
        "cp1",
        &format!("grep -q allocate-node-cidrs {flags}; sed -i /allocate-node-cidrs/d {flags}"),
    );
    moved.roll_back();
    on("cp1", "systemctl restart snap.microk8s.daemon-kubelite");
    eventually("the API is back", || {
        try_kubectl("get --raw /readyz", "").code == Some(0)
    });
    // The only way to clear a podCIDR is to recreate the Node. Use `apply`, because a kubelet that
    // has just started may recreate the Node first.
    for host in HOSTS {
        let old = get(&format!("node {host}"))["metadata"].take();
        let metadata = serde_json::json!({"name": host, "labels": old["labels"], "annotations": old["annotations"]});
        let node = serde_json::json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata});
        kubectl(&format!("delete node {host}"));
        try_kubectl(
            "apply --server-side --force-conflicts -f -",
            &node.to_string(),
        )
        .ok();
    }
    kubectl("wait --for condition=Ready nodes --all --timeout 120s");
    eventually("the new Nodes have lost their not-ready taint", || {
        kubectl("get nodes -o jsonpath={..taints}").is_empty()
    });
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_probe_that_cannot_start_or_cannot_reach_its_peer_stops_the_run_and_is_removed() {
    let moved = Move::new();
    let job = &moved.job;
    job.write(
        "no-image.yaml",
        &job.read("targets.yaml").replace("busybox:1", "absent:1"),
    );
    job.example("apply", "no-image.yaml plan.json journal --timeout 20")
        .fails(&["check-probe", "probeImage"]);
    moved.assert_untouched();

    // This stands for a default-deny NetworkPolicy, which the stand-in for Calico does not enforce.
    let deny = "FORWARD -p tcp --dport 8080 -j REJECT";
    on("w1", &format!("iptables-legacy -I {deny}"));
    let denied = job.apply("--timeout 35");
    on("w1", &format!("iptables-legacy -D {deny}"));
    denied.fails(&["check-probe", "cannot reach a pod on w1"]);
    moved.assert_untouched();

    kubectl("label namespace kube-system pod-security.kubernetes.io/enforce=restricted");
    let relax = Finally(|| {
        drop(kubectl(
            "label namespace kube-system pod-security.kubernetes.io/enforce-",
        ))
    });
    job.apply("--until 1").ok();
    drop(relax);

    let rule = "FORWARD -s 10.2.0.0/16 -j REJECT";
    on("w1", &format!("iptables-legacy -I {rule}"));
    let open = Finally(|| drop(on("w1", &format!("iptables-legacy -D {rule}"))));
    job.apply("--timeout 35")
        .fails(&["probe-new-range gave up", "cannot reach a pod on"]);
    assert!(
        !kubectl("get pods -A -o wide").contains(" 10.2."),
        "no pod was moved, and no probe is left"
    );
    drop(open);
    moved.roll_back();
}

#[test]
#[ignore = "needs the lab; run `make test-live`"]
fn a_budget_holds_evictions_up_and_ctrl_c_ends_a_run_cleanly() {
    let moved = Move::new();
    let job = &moved.job;
    let mut command = job.command(example("apply"), "targets.yaml plan.json journal");
    let mut running = command
        .process_group(0)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut progress = BufReader::new(running.stderr.take().unwrap());
    progress
        .by_ref()
        .lines()
        .find(|line| {
            line.as_ref()
                .unwrap()
                .contains("containerd.service has started on cp1")
        })
        .unwrap()
        .unwrap();
    // Send SIGINT to the whole process group, as a terminal does.
    run(
        Command::new("kill").args(["-INT", "--", &format!("-{}", running.id())]),
        "",
    )
    .ok();
    let rest = std::io::read_to_string(progress).unwrap();
    assert_eq!(running.wait().unwrap().code(), Some(1));
    assert_has(
        &rest,
        &["Stopping after the current step", "stopped at step"],
    );
    let journal = job.read("journal");
    assert_has(
        journal.lines().last().unwrap(),
        &[r#""finished","step":"restart-"#],
    );
    assert!(!kubectl("-n kube-system get leases -o name").contains("kuberefit"));

    let budget = |least: u8| {
        kubectl(&format!(
            r#"patch pdb web -p '{{"spec": {{"minAvailable": {least}}}}}'"#
        ))
    };
    job.apply("--until 6").ok();
    budget(2);
    let loosen = Finally(|| drop(budget(1)));
    kubectl("wait pdb/web --for jsonpath={.status.desiredHealthy}=2");
    let held = job.apply("--timeout 8");
    assert!(!held.errors.contains(PASSWORD));
    held.fails(&[
        "recreate-pods gave up",
        "429",
        "disruption budget web needs 2 healthy pods",
    ]);
    assert_eq!(
        kubectl("get pods -l app=web -o wide")
            .matches(" 10.1.")
            .count(),
        2
    );
    drop(loosen);
    moved.roll_back();
}
