//! All that a plan touches in a snapshot, without what servers assign, so that two can be compared.

use std::collections::{BTreeMap, BTreeSet};

use kuberefit::Snapshot;
use serde_json::{Value, json};

/// The first two numbers of an address. They identify its pool, as the lab's pools are /16s.
pub(crate) fn network(address: &Value) -> Option<String> {
    Some(
        address
            .as_str()?
            .split('.')
            .take(2)
            .collect::<Vec<_>>()
            .join("."),
    )
}

/// A rolling restart leaves its annotation in the pod template, even after a rollback.
fn without_restart_annotation(mut spec: Value) -> Value {
    let metadata = &mut spec["template"]["metadata"];
    let mut annotations = metadata["annotations"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    annotations.remove("kuberefit/replaces-pod");
    metadata["annotations"] = annotations.into();
    spec
}

fn object(item: &Value) -> Option<(String, Value)> {
    let kind = item["kind"].as_str()?;
    let metadata = &item["metadata"];
    let name = format!("{kind} {}", metadata["name"].as_str()?);
    Some(match kind {
        "IPPool" => (
            name,
            json!([item["spec"], metadata["annotations"], metadata["labels"]]),
        ),
        "ClusterAddon" | "Addon" => (name, json!(item["spec"]["watch"] == true)),
        "DaemonSet" | "Deployment" => {
            let spec = without_restart_annotation(item["spec"].clone());
            (name, json!([spec, metadata["labels"]]))
        }
        "Node" => (
            name,
            json!([
                item["spec"]["taints"],
                network(&metadata["annotations"]["projectcalico.org/IPv4VXLANTunnelAddr"])
            ]),
        ),
        _ => return None,
    })
}

fn state(snapshot: &Snapshot) -> BTreeMap<String, Value> {
    let mut state = BTreeMap::new();
    let mut pods = Vec::new();
    for (path, bytes) in snapshot.to_files() {
        let text = String::from_utf8(bytes.into_owned()).unwrap();
        if path.starts_with("cluster/") || path.starts_with("management/") {
            let list: Value = serde_json::from_str(&text).unwrap();
            let items = || list["items"].as_array().unwrap().iter();
            state.extend(items().filter_map(object));
            let lasting = items().filter(|item| {
                item["kind"] == "Pod" && item["metadata"]["deletionTimestamp"].is_null()
            });
            // Ignore static pods, because the kubelet creates their objects after a delay.
            let lasting =
                lasting.filter(|pod| pod["metadata"]["ownerReferences"][0]["kind"] != "Node");
            pods.extend(lasting.map(|pod| {
                // A ReplicaSet's name ends in the hash of a template.
                let [owner, hash] = [
                    &pod["metadata"]["ownerReferences"][0]["name"],
                    &pod["metadata"]["labels"]["pod-template-hash"],
                ]
                .map(|text| text.as_str().unwrap_or_default());
                format!(
                    "{} {:?}",
                    owner.trim_end_matches(hash),
                    network(&pod["status"]["podIP"])
                )
            }));
        } else if path.contains("/files/") {
            state.insert(path, text.into());
        } else if path.ends_with("-save") {
            let forward = text
                .lines()
                .filter(|line| line.starts_with("-A FORWARD") || line.starts_with(":FORWARD DROP"));
            let forward: Vec<&str> = forward
                .map(|line| line.split(" [").next().unwrap())
                .collect();
            let masqueraded = text
                .lines()
                .filter(|line| line.starts_with("-A KUBE-SVC"))
                .filter_map(|line| line.split("! -s ").nth(1));
            let masqueraded: BTreeSet<&str> = masqueraded
                .map(|rest| rest.split(' ').next().unwrap())
                .collect();
            state.insert(path, json!([forward, masqueraded]));
        }
    }
    pods.sort();
    state.insert("pods".into(), pods.into());
    state
}

#[track_caller]
pub(crate) fn assert_same(found: &Snapshot, wanted: &Snapshot) {
    let found = state(found);
    let wanted = state(wanted);
    assert!(wanted.keys().any(|name| name.starts_with("Node ")));
    for name in found.keys().chain(wanted.keys()) {
        assert_eq!(found.get(name), wanted.get(name), "{name}");
    }
}

/// Whether any of Calico's records has an address that begins with `start`.
pub(crate) fn is_allocated(snapshot: &Snapshot, start: &str) -> bool {
    let mut records = snapshot.to_files().filter(|(path, _)| {
        ["ipam", "blockaffinities"]
            .iter()
            .any(|part| path.contains(part))
    });
    records.any(|(_, bytes)| String::from_utf8_lossy(&bytes).contains(start))
}
