//! Edits of a snapshot that simulate commands on a host, such as deleting files or joining.

use serde_json::{Value, json};

use crate::action::request::NO_NAMESPACE;
use crate::error::Result;
use crate::snapshot::views::NODE;
use crate::snapshot::{Snapshot, node_output};
use crate::text;

pub(super) fn remove_files(snapshot: &mut Snapshot, node: &str, is_removed: impl Fn(&str) -> bool) {
    let paths = snapshot.files_of(node).map(|(path, _)| path);
    let removed: Vec<String> = paths
        .filter(|path| is_removed(path))
        .map(str::to_owned)
        .collect();
    for path in &removed {
        snapshot.write_node_file(node, path, None);
    }
}

/// Removes entries from the JSON list that `ip -j` printed on a node.
pub(super) fn remove_ip_entries(
    snapshot: &mut Snapshot,
    node: &str,
    output_name: &str,
    is_removed: impl Fn(&Value) -> bool,
) {
    let path = node_output(node, output_name);
    let text = snapshot
        .file(&path)
        .and_then(|bytes| text::decode(bytes).ok());
    let Some(mut entries) = text.and_then(|text| serde_json::from_str::<Vec<Value>>(&text).ok())
    else {
        return;
    };
    let count = entries.len();
    entries.retain(|entry| !is_removed(entry));
    if entries.len() < count {
        snapshot.set_file(path, format!("{}\n", Value::from(entries)));
    }
}

/// Simulates a join: `host` becomes a Ready node called `node_name`. The two differ in a rename.
pub(crate) fn join_as(
    snapshot: &mut Snapshot,
    host: &str,
    node_name: &str,
    version: &str,
) -> Result<()> {
    let id = NODE.named(NO_NAMESPACE, node_name);
    if let Some(object) = snapshot.get(&id) {
        let mut value: Value = object.read()?;
        let status = json!({
            "nodeInfo": {"kubeletVersion": version},
            "conditions": [{"type": "Ready", "status": "True"}],
        });
        json_patch::merge(&mut value, &json!({"status": status}));
        // Controllers remove these taints once the Node is Ready.
        if let Some(Value::Array(taints)) = value.pointer_mut("/spec/taints") {
            let keys = [
                "node.kubernetes.io/unreachable",
                "node.kubernetes.io/not-ready",
                "node.cloudprovider.kubernetes.io/uninitialized",
            ];
            taints.retain(|taint| !keys.iter().any(|&key| taint["key"] == key));
        }
        snapshot.put(&id, &value);
    }
    snapshot.rename_host(host, node_name);
    snapshot.note_effect_not_shown(
        "A join writes the kubelet's files and the Node's status, and \
        DaemonSets start their pods there.",
    );
    Ok(())
}
