//! The manifests of the probe pods, and how a run finds and removes them.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::action::{Operation, Query, Settings};
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{POD, Pod};

/// Where probe pods run. This namespace always exists, and seldom has a NetworkPolicy or a quota.
pub(crate) const PROBE_NAMESPACE: &str = "kube-system";
/// The label for a pod's tag, which identifies the process that created the pod.
pub(crate) const TAG_LABEL: &str = "kuberefit/probe";
const ROLE_LABEL: &str = "kuberefit/role";

const SERVER_SCRIPT: &str = "trap exit TERM; httpd -f -p 8080 -h /dev/shm & wait $!";
/// Calls each server over HTTP. The arguments come in threes: a name for the error message, a host
/// and a port. The API server answers plain HTTP with an error, which shows that it was reached.
const CLIENT_SCRIPT: &str = r#"trap 'exit 1' TERM
while [ $# -gt 0 ]; do
  tries=0
  until printf 'GET / HTTP/1.0\r\n\r\n' | timeout 3 nc "$2" "$3" 2>/dev/null | grep -q HTTP/; do
    tries=$((tries + 1))
    [ $tries -lt 4 ] || { echo "cannot reach $1 at $2"; exit 1; }
    sleep 1
  done
  shift 3
done"#;

/// The query for the probe pods that have this tag, or for those of every run.
pub fn all_probes(tag: Option<&str>) -> Query {
    let every_node = None;
    probes_on(tag, every_node)
}

pub(super) fn probes_on(tag: Option<&str>, node: Option<&str>) -> Query {
    let label_selector = match tag {
        Some(tag) => format!("{TAG_LABEL}={tag}"),
        None => TAG_LABEL.to_owned(),
    };
    Query::pods(PROBE_NAMESPACE, &label_selector, node)
}

/// The deletions of the pods that [`all_probes`] found. The result is `None` once no pod is left,
/// and an empty list while the last ones are terminating.
pub fn probe_removals(observed: &Snapshot) -> Result<Option<Vec<Operation>>> {
    if observed.all(POD).next().is_none() {
        return Ok(None);
    }
    let mut deletions = Vec::new();
    for object in observed.all(POD) {
        if object.view::<Pod>()?.metadata.deletion_timestamp.is_none() {
            deletions.push(Operation::delete(object));
        }
    }
    Ok(Some(deletions))
}

pub(super) fn is_server(pod: &Pod) -> bool {
    pod.metadata
        .labels
        .get(ROLE_LABEL)
        .is_some_and(|role| role == "server")
}

pub(super) fn create_server(settings: &Settings, node: &str) -> Operation {
    create_probe(settings, node, "server", vec![SERVER_SCRIPT.into()])
}

/// The manifest of a Service whose endpoints are the server pods.
pub(crate) fn service_for_servers(name: &str, cluster_ip: IpAddr) -> Value {
    let family = if cluster_ip.is_ipv4() { "IPv4" } else { "IPv6" };
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": PROBE_NAMESPACE},
        "spec": {
            "clusterIP": cluster_ip,
            "ipFamilies": [family],
            "selector": {ROLE_LABEL: "server"},
            "ports": [{"port": 8080}],
        },
    })
}

/// A server for a client to call.
pub(super) struct Peer {
    /// What the client's error message calls it.
    pub name: String,
    pub address: IpAddr,
}

/// Whether and how a client also calls the API server's Service.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ApiCall {
    Skipped,
    ByIp,
    ByIpAndByName,
}

pub(super) fn create_client<'a>(
    settings: &Settings,
    node: &str,
    peers: impl Iterator<Item = &'a Peer>,
    api_call: ApiCall,
) -> Operation {
    // The kubelet fills these variables in.
    const API_HOST: &str = "$(KUBERNETES_SERVICE_HOST)";
    const API_PORT: &str = "$(KUBERNETES_SERVICE_PORT)";
    // `sh -c` uses the first argument after the script as `$0`, so "probe" is a placeholder.
    let mut arguments = vec![CLIENT_SCRIPT.to_owned(), "probe".to_owned()];
    for peer in peers {
        arguments.extend([peer.name.clone(), peer.address.to_string(), "8080".into()]);
    }
    if api_call != ApiCall::Skipped {
        arguments.extend(["the API", API_HOST, API_PORT].map(String::from));
    }
    if api_call == ApiCall::ByIpAndByName {
        arguments.extend(["the API by DNS", "kubernetes.default.svc", API_PORT].map(String::from));
    }
    create_probe(settings, node, "client", arguments)
}

/// Creates a probe pod that is bound to a node, and that tolerates every taint.
fn create_probe(settings: &Settings, node: &str, role: &str, arguments: Vec<String>) -> Operation {
    let metadata = json!({
        "generateName": "kuberefit-probe-",
        "namespace": PROBE_NAMESPACE,
        "labels": {TAG_LABEL: settings.probe_tag, ROLE_LABEL: role},
    });
    let mut pod = restricted_pod(settings, &metadata, arguments);
    pod["spec"]["nodeName"] = node.into();
    pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    // The API server generates the name.
    let no_name = "";
    Operation::create(&POD.named(PROBE_NAMESPACE, no_name), pod)
}

/// A pod that passes the restricted Pod Security Standard, and that ends by itself.
pub(super) fn restricted_pod(
    settings: &Settings,
    metadata: &Value,
    arguments: Vec<String>,
) -> Value {
    let container = json!({
        "name": "probe",
        "image": settings.probe_image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c"],
        "args": arguments,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    });
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {
            "restartPolicy": "Never",
            "activeDeadlineSeconds": 1800,
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 65534,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
        },
    })
}
