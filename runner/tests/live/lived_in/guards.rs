//! Runs that must stop before they do harm.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::job::{Job, example};
use crate::lab::*;

/// Gives each new Service another session affinity, as a mutating webhook could.
const POLICY: &str = r#"
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: affinity}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [services]}
    objectSelector: {matchLabels: {mutated: "yes"}}
  reinvocationPolicy: Never
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration: {expression: 'Object{spec: Object.spec{sessionAffinity: "ClientIP"}}'}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: affinity}
spec: {policyName: affinity}
"#;

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_service_that_admission_would_change_is_not_deleted() {
    kubectl("create service clusterip plain --tcp 80");
    kubectl("label service plain mutated=yes");
    let uid = get("service plain")["metadata"]["uid"].take();
    try_kubectl("create -f -", POLICY).ok();
    let _remove = Finally(|| {
        try_kubectl("delete -f -", POLICY).ok();
        kubectl("delete service plain");
    });

    let job =
        Job::on_all_hosts("{kind: ChangeCidr, services: 10.102.0.0/20, accept: [service-outage]}");
    job.plan();
    job.apply("")
        .fails(&["default/plain was not deleted", "spec.sessionAffinity"]);
    job.apply("--rollback").ok();
    assert_eq!(get("service plain")["metadata"]["uid"], uid);
}

fn copy_to_w2(file: &Path, name: &str) {
    let script = format!("mkdir -p /var/runner; install /dev/stdin /var/runner/{name}");
    let status = Command::new(Path::new(FOLDER).join("lab"))
        .args(["exec", "w2", "sh", "-ec", &script])
        .stdin(File::open(file).unwrap())
        .status();
    assert!(status.unwrap().success());
}

/// Starts the Deployment `runner` on w2. Its pod sees the host's files under `/host`.
fn start_runner_pod() {
    let container = json!({
        "name": "main",
        "image": "localhost/lab/labnet:1",
        "command": ["sleep", "86400"],
        "volumeMounts": [{"name": "host", "mountPath": "/host"}],
    });
    let pod_spec = json!({
        "nodeSelector": {"kubernetes.io/hostname": "w2"},
        "serviceAccountName": "runner",
        "terminationGracePeriodSeconds": 1,
        "containers": [container],
        "volumes": [{"name": "host", "hostPath": {"path": "/"}}],
    });
    let labels = json!({"app": "runner"});
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "runner"},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod_spec},
        },
    });
    kubectl("create serviceaccount runner");
    kubectl(
        "create clusterrolebinding runner --clusterrole cluster-admin --serviceaccount default:runner",
    );
    try_kubectl("create -f -", &deployment.to_string()).ok();
    kubectl("rollout status deployment/runner --timeout 120s");
}

#[test]
#[ignore = "needs the lab; run `make test-full`"]
fn a_run_inside_the_cluster_does_not_replace_its_own_pod() {
    start_runner_pod();
    let _remove = Finally(|| {
        kubectl("delete deployment,serviceaccount,clusterrolebinding runner --cascade=foreground");
    });
    let intent = "{kind: EditTolerations, workload: default/deployment/runner, add: [maintenance]}";
    let job = Job::new("{}", intent);
    job.plan();
    copy_to_w2(&example("apply"), "apply");
    for name in ["targets.yaml", "plan.json"] {
        copy_to_w2(&job.path(name), name);
    }

    let script = "cd /host/var/runner; export LD_LIBRARY_PATH=$(echo /host/usr/lib/*-linux-gnu); \
        ./apply targets.yaml plan.json journal";
    let ran = try_kubectl(&format!("exec deployment/runner -- sh -c '{script}'"), "");
    assert_has(
        &ran.errors,
        &[
            "this program runs in Pod default/runner-",
            "replace that pod",
        ],
    );
    assert_eq!(get("deployment runner")["metadata"]["generation"], 1);
}
