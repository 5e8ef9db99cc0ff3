//! What happens to the cluster while a run of the soak is under way.

use fastrand::Rng;
use serde_json::{Value, json};

use super::run::Run;
use crate::lab::*;

#[derive(Debug)]
pub(super) enum Disturbance {
    /// The run gets SIGKILL.
    Kill,
    /// The host loses its power, and boots again. The run goes on meanwhile.
    Reboot(&'static str),
    /// Someone deploys an application with one replica.
    NewPod(String),
    /// Someone creates a Service for the pods of `web`.
    NewService(String),
}

impl Disturbance {
    pub(super) fn choose(random: &mut Rng) -> Self {
        let name = format!("late-{}", random.u32(..));
        match random.u8(..4) {
            0 => Self::Kill,
            1 => Self::Reboot(random.choice(hosts()).unwrap()),
            2 => Self::NewPod(name),
            _ => Self::NewService(name),
        }
    }

    pub(super) fn cause(&self, run: &mut Run) {
        match self {
            Self::Kill => run.kill(),
            Self::Reboot(host) => {
                lab(&["reboot", host]).ok();
            }
            Self::NewPod(name) => create("apps/v1", "Deployment", name, deployment_spec(name)),
            Self::NewService(name) => {
                let ports = json!([{"port": 80, "targetPort": 8080}]);
                let spec = json!({"selector": {"app": "web"}, "ports": ports});
                create("v1", "Service", name, spec);
            }
        }
    }
}

fn deployment_spec(name: &str) -> Value {
    let container = json!({
        "name": "main",
        "image": "localhost/lab/busybox:1",
        "command": ["sleep", "86400"],
    });
    json!({
        "selector": {"matchLabels": {"app": name}},
        "template": {
            "metadata": {"labels": {"app": name}},
            "spec": {"terminationGracePeriodSeconds": 1, "containers": [container]},
        },
    })
}

fn create(api_version: &str, kind: &str, name: &str, spec: Value) {
    let metadata = json!({"name": name, "labels": {"soak": "late"}});
    let object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
    // The API server may be restarting.
    eventually("the new object is created", || {
        try_kubectl("apply -f -", &object.to_string()).code == Some(0)
    });
}

fn names_of_new(resource: &str) -> Vec<String> {
    let names = kubectl(&format!(
        "get {resource} -l soak=late -o jsonpath={{.items[*].metadata.name}}"
    ));
    names.split_whitespace().map(str::to_owned).collect()
}

fn assert_reaches(workload: &str, service: &str) {
    let call = format!("exec {workload} -- timeout 3 wget -qO- {service}");
    eventually(&format!("{workload} reaches the Service {service}"), || {
        try_kubectl(&call, "").out.starts_with("web-")
    });
}

/// Asserts that the pods and Services which were created during the run work, and deletes them.
pub(super) fn check_and_remove_new_objects() {
    for name in names_of_new("deployments") {
        assert_reaches(&format!("deployment/{name}"), "web");
    }
    for name in names_of_new("services") {
        assert_reaches("ledger-0", &name);
    }
    kubectl("delete deployments,services -l soak=late --cascade=foreground");
}
