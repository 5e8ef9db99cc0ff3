//! A move of the pods and then a rename, while people and tools get in the way.

use kuberefit::{Finding, Plan};
use serde_json::json;

use crate::job::{Job, Point, serve_as_victim};
use crate::lab::*;
use crate::moves::assert_works;

const MOVE: &str = "{kind: ChangeCidr, pods: 10.50.0.0/16, avoid: [10.96.0.0/12], \
    accept: [network-outage, old-range-mentioned, overlap-remains]}";

/// A Deployment with one replica, which answers until it has left its Service.
const SINGLE_REPLICA: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: cart}
spec:
  selector: {matchLabels: {app: cart}}
  template:
    metadata: {labels: {app: cart}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
      - name: cart
        image: localhost/lab/busybox:1
        command: [sh, -c, 'sleep 3; hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp']
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}
        lifecycle: {preStop: {sleep: {seconds: 3}}}
---
apiVersion: v1
kind: Service
metadata: {name: cart}
spec: {selector: {app: cart}, ports: [{port: 80, targetPort: 8080}]}
";

/// Runs on the control plane's host, and notes the outcome of five calls a second.
const CALL_CART: &str = "while [ ! -e /run/stop-calls ]; do \
    (curl -fsm 3 -o /dev/null $0 && echo served || echo failed) >>/run/calls & sleep 0.2; done";

#[track_caller]
fn finding<'p>(plan: &'p Plan, code: &str) -> &'p Finding {
    let mut findings = plan.findings().iter();
    let found = findings.find(|finding| finding.code == code);
    found.unwrap_or_else(|| panic!("no {code} in {plan}"))
}

#[track_caller]
fn assert_names(plan: &Plan, code: &str, words: &[&str]) {
    let places = finding(plan, code).places.iter();
    let places: Vec<String> = places.map(ToString::to_string).collect();
    assert_has(&places.join("\n"), words);
}

/// Labels the local volume by server-side apply, as Flux does.
fn label_volume_as_flux(value: &str) {
    let metadata = json!({"name": "ledger", "labels": {"backup": value}});
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata});
    let apply = "apply --server-side --field-manager flux -f -";
    try_kubectl(apply, &volume.to_string()).ok();
}

fn start_workloads() {
    on("w1", "mkdir -p /var/data");
    // After `kubectl apply`, the first server-side apply would take over all of the volume's fields.
    kubectl(&format!(
        "create -f {FOLDER}/web.yaml -f {FOLDER}/ledger.yaml"
    ));
    try_kubectl("create -f -", SINGLE_REPLICA).ok();
    kubectl("create configmap grants --from-literal \"sql=GRANT ALL TO 'app'@'10.244.%'\"");
    kubectl("rollout status deployments,statefulsets --timeout 180s");
    label_volume_as_flux("daily");
}

fn assert_pinned_dns_is_a_risk(job: &Job) {
    let pin = Job::on_all_hosts(
        "{kind: PinWorkload, workload: kube-system/deployment/coredns, role: control-plane, \
         accept: [owner-reverts]}",
    );
    pin.plan();
    pin.apply("").ok();
    assert_names(&job.plan().1, "dns-outage", &["kube-system/coredns"]);
    pin.apply("--rollback").ok();
}

fn assert_w2_is_untouched() {
    let spec = &get("node w2")["spec"];
    assert!(spec["unschedulable"].is_null());
    assert!(spec["podCIDR"].as_str().unwrap().starts_with("10.244."));
}

fn assert_unreachable_host_is_not_cordoned(job: &Job) {
    on("w2", "systemctl stop ssh");
    let ran = job.apply("--timeout 5");
    on("w2", "systemctl start ssh");
    ran.fails(&["check-host@w2"]);
    assert_w2_is_untouched();
}

fn assert_reverted_range_stops_the_run(job: &Job) {
    let replace_range = |from: &str, to: &str| {
        let settings = kubectl("-n kube-flannel get configmap kube-flannel-cfg -o yaml");
        try_kubectl("replace -f -", &settings.replace(from, to)).ok();
    };
    replace_range("10.50.0.0/16", "10.244.0.0/16");
    job.apply("")
        .fails(&["kube-flannel-cfg", "w2 was left alone"]);
    assert_w2_is_untouched();
    replace_range("10.244.0.0/16", "10.50.0.0/16");
}

fn assert_old_journal_is_refused(job: &Job, old_journal: &str) {
    let journal = job.read("journal");
    job.write("journal", old_journal);
    job.apply("--rollback")
        .fails(&["journal", "kind: ChangeCidr"]);
    assert!(!job.read("journal").contains("rollingBack"));
    job.write("journal", &journal);
}

fn assert_new_bare_pod_is_a_risk_of_the_rollback(job: &Job) {
    kubectl("run debug --image localhost/lab/busybox:1 --command -- sleep 86400");
    kubectl("wait pod/debug --for condition=Ready --timeout 120s");
    job.apply("--rollback").fails(&["unmanaged-pods"]);
    kubectl("delete pod debug --now");
}

fn rename_w1() {
    let rename = Job::on_all_hosts(
        "{kind: RenameNode, node: w1, newName: db-1, accept: [local-volumes, pods-stranded]}",
    );
    rename.plan();
    rename.apply("").ok();
    // The run has waited for the pod that needs the node.
    kubectl("wait pod/ledger-0 --for condition=Ready --timeout 0s");
    // This would be a conflict if the recreated volume had lost its field managers.
    label_volume_as_flux("weekly");
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_move_stops_for_what_gets_in_its_way_and_is_not_rolled_back_after_a_rename() {
    serve_as_victim();
    start_workloads();
    let job = Job::on_all_hosts(MOVE);
    assert_pinned_dns_is_a_risk(&job);

    let (_, plan) = job.plan();
    assert_names(&plan, "old-range-mentioned", &["ConfigMap default/grants"]);
    assert_names(&plan, "workloads-down", &["StatefulSet default/ledger"]);
    finding(&plan, "overlap-remains");

    let cart_ip = kubectl("get service cart -o jsonpath={.spec.clusterIP}");
    on(
        "cp1",
        &format!("systemd-run --no-block sh -c '{CALL_CART}' {cart_ip}").replace('$', "$$"),
    );
    job.kill(false, Point::After, "open-node@w1");
    assert_unreachable_host_is_not_cordoned(&job);
    assert_reverted_range_stops_the_run(&job);
    let old_journal = job.read("journal");
    job.kill(false, Point::After, "recreate-node@w2");
    assert_old_journal_is_refused(&job, &old_journal);
    job.kill(false, Point::After, "open-node@w2");

    // The calls end here, because the control plane's own network is about to be replaced.
    let calls = on("cp1", "touch /run/stop-calls; cat /run/calls");
    println!("{} calls to the single replica", calls.lines().count());
    assert!(
        calls.contains("served") && !calls.contains("failed"),
        "{calls}"
    );
    assert_has(
        &kubectl("get pods -l app=cart -o yaml"),
        &["kuberefit/replaces-pod"],
    );

    let status = job.apply("").ok();
    assert_has(
        &status,
        &["Replace or remove the old range", "default/grants"],
    );
    assert_new_bare_pod_is_a_risk_of_the_rollback(&job);
    let (_, later_plan) = Job::on_all_hosts(MOVE).plan();
    assert_names(&later_plan, "former-range-mentioned", &["default/grants"]);

    rename_w1();
    job.apply("--rollback")
        .fails(&["Node w1", "kind: ChangeCidr", "10.244.0.0/16"]);
    assert_works();
}
