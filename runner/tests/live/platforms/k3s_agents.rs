//! Agents are renamed and joined, and the certificate gets a name, on the k3s layout with SQLite.

use serde_json::json;

use crate::job::{Job, Point, serve_as_victim};
use crate::lab::*;
use crate::moves::assert_works;

/// Plans a job that reaches each Node at its address, and the spare host as w3.
#[track_caller]
fn planned(intent: &str) -> (Job, kuberefit::Plan) {
    let nodes = json!({
        "*": {"ssh": "ubuntu@{address}", "sudo": true},
        "w3": {"ssh": "spare", "sudo": true},
    });
    let intent = format!("{intent}\naccept: [untried-path]");
    let job = Job::new(&json!({"nodes": nodes}).to_string(), &intent);
    let (_, plan) = job.plan();
    assert!(plan.can_apply() && !plan.is_empty(), "{plan}");
    (job, plan)
}

/// Applies the plan, killed after each step, and asserts that nothing is left to do.
#[track_caller]
fn apply_with_kills((job, plan): (Job, kuberefit::Plan)) {
    for step in plan.steps() {
        job.kill(false, Point::After, &step.id);
    }
    job.apply("").ok();
    let (_, again) = job.plan();
    assert!(again.is_empty(), "{again}");
    let tokens = "--field-selector type=bootstrap.kubernetes.io/token";
    assert_eq!(kubectl(&format!("get secrets -A {tokens} -o name")), "");
}

/// Asserts that the node has been initialised, and that it comes back after a reboot.
#[track_caller]
fn assert_is_lasting_agent(host: &str, node: &str) {
    let spec = get(&format!("node {node}"))["spec"].take();
    assert_eq!(spec["providerID"], format!("k3s://{node}"));
    assert_eq!(spec["taints"], json!(null));
    lab(&["reboot", host]).ok();
    eventually("the agent has started", || {
        lab(&["exec", host, "systemctl", "is-active", "k3s-agent"]).code == Some(0)
    });
    kubectl("wait --for condition=Ready nodes --all --timeout 120s");
    eventually("web has both pods", || {
        get("deployment web")["status"]["readyReplicas"] == 2
    });
    assert_works();
}

fn start_web() {
    kubectl(&format!("apply -f {FOLDER}/web.yaml"));
    kubectl("rollout status deployment/web --timeout 180s");
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_host_joins_with_a_token_that_is_then_revoked() {
    serve_as_victim();
    start_web();
    apply_with_kills(planned("kind: JoinNode\nname: w3"));
    assert_is_lasting_agent("spare", "w3");
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn agents_are_renamed_by_their_hostname_and_by_their_setting() {
    serve_as_victim();
    start_web();
    let (paused, _) = planned("kind: RenameNode\nnode: w1\nnewName: db-1");
    let before = get("node w1")["spec"].take();
    paused.apply("--until 'Drain the node'").ok();
    paused.apply("--rollback").ok();
    assert_eq!(get("node w1")["spec"], before);

    for (host, new_name) in [("w1", "db-1"), ("w2", "db-2")] {
        kubectl(&format!("label node {host} disk=ssd"));
        let intent = format!("kind: RenameNode\nnode: {host}\nnewName: {new_name}");
        apply_with_kills(planned(&intent));
        assert_is_lasting_agent(host, new_name);
        let labels = get(&format!("node {new_name}"))["metadata"]["labels"].take();
        assert_eq!(labels["disk"], "ssd");
        assert_eq!(try_kubectl(&format!("get node {host}"), "").code, Some(1));
    }
    assert_eq!(
        on("w2", "cat /etc/rancher/k3s/config.yaml"),
        "node-name: db-2\n"
    );
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn the_certificate_gets_a_name() {
    serve_as_victim();
    let intent = "kind: EditCertificateNames\nadd: [k3s.example.com]";
    let settings = || on("cp1", "cat /etc/rancher/k3s/config.yaml || true");
    let before = settings();
    let (job, _) = planned(intent);
    job.apply("").ok();
    job.apply("--rollback").ok();
    assert_eq!(settings(), before);

    apply_with_kills(planned(intent));
    on(
        "cp1",
        "openssl s_client -connect 127.0.0.1:6443 -verify_hostname k3s.example.com -verify_return_error \
         -CAfile /var/lib/rancher/k3s/server/tls/server-ca.crt </dev/null",
    );
}
