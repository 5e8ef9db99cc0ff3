//! A control plane of a test's own, with no kubelets, and stand-ins for what it lacks.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::lab::{FOLDER, Finally, run};

pub(crate) struct Server {
    pub kubeconfig: PathBuf,
    client: kube::Client,
    runtime: Runtime,
    /// The state folder of a second lab, which is stopped when this server is dropped.
    lab_folder: Option<TempDir>,
}

fn tools() -> PathBuf {
    std::env::var_os("LAB_TOOLS")
        .expect("this test must be run by `lab/test`")
        .into()
}

fn other_lab(folder: &Path, arguments: &[&str]) -> String {
    let port =
        std::env::var("LAB_API_PORT").map_or(26443, |port| port.parse::<u16>().unwrap()) + 10;
    let mut lab = Command::new(Path::new(FOLDER).join("lab"));
    lab.args(arguments)
        .env("LAB_DIR", folder)
        .env("LAB_TOOLS", tools())
        .env("LAB_API_PORT", port.to_string());
    run(&mut lab, "").ok()
}

impl Server {
    pub(crate) fn at(kubeconfig: PathBuf) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let file = kube::config::Kubeconfig::read_from(&kubeconfig).unwrap();
        Self {
            client: runtime.block_on(async { file.try_into().unwrap() }),
            kubeconfig,
            runtime,
            lab_folder: None,
        }
    }

    /// Starts a second API server beside the lab's.
    pub(crate) fn second() -> Self {
        let folder = TempDir::new().unwrap();
        other_lab(folder.path(), &["up", "api"]);
        let mut server = Self::at(other_lab(folder.path(), &["kubeconfig"]).trim().into());
        server.lab_folder = Some(folder);
        server
    }

    /// Sends a request. A PATCH is sent as a merge patch.
    pub(crate) fn try_call(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let content = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", content)
            .body(body);
        self.runtime
            .block_on(self.client.request(request.unwrap()))
            .map_err(|error| error.to_string())
    }

    #[track_caller]
    pub(crate) fn call(&self, method: &str, path: &str, body: &Value) -> Value {
        self.try_call(method, path, body).unwrap()
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        self.call("GET", path, &Value::Null)
    }

    pub(crate) fn items(&self, path: &str) -> Vec<Value> {
        self.get(path)["items"].as_array().unwrap().clone()
    }

    /// Defines a kind with no schema, and gives the path of its objects in a namespace.
    pub(crate) fn define(&self, api_version: &str, kind: &str, namespace: &str) -> String {
        let (group, version) = api_version.split_once('/').unwrap();
        let plural = kind.to_lowercase() + "s";
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let served = json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [served]});
        let definition = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
        self.call(
            "POST",
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &definition,
        );
        let path = format!("/apis/{api_version}/namespaces/{namespace}/{plural}");
        crate::lab::eventually("the kind is served", || {
            self.try_call("GET", &path, &Value::Null).is_ok()
        });
        path
    }

    /// One round of a kubelet's work: each pod that has a node gets ready, and each terminating pod
    /// is removed.
    pub(crate) fn play_kubelet(&self) {
        for pod in self.items("/api/v1/pods") {
            let [namespace, name] =
                ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
            let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
            if pod["metadata"]["deletionTimestamp"].is_string() {
                _ = self.try_call(
                    "DELETE",
                    &format!("{path}?gracePeriodSeconds=0"),
                    &Value::Null,
                );
            } else if pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending" {
                let status = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
                _ = self.try_call("PATCH", &format!("{path}/status"), &status);
            }
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.lab_folder
            .iter()
            .for_each(|folder| drop(other_lab(folder.path(), &["down"])));
    }
}

/// Does `round` over and over for as long as `work` takes.
pub(crate) fn meanwhile<T>(mut round: impl FnMut() + Send, work: impl FnOnce() -> T) -> T {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                round();
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        let _end = Finally(|| is_over.store(true, Ordering::Relaxed));
        work()
    })
}
