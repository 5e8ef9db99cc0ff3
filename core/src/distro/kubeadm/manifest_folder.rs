//! Finds a second manifest of a static pod that the plan edits, such as `kube-apiserver.yaml.bak`.
//!
//! A kubelet reads every file in `/etc/kubernetes/manifests` whose name does not start with a dot.
//! If two files define the same pod, it may run either, so the plan's edit may have no effect.

use std::collections::BTreeSet;

use super::static_pod::KUBEADM_PODS;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::manifest::Reader;
use crate::snapshot::{MANIFEST_LISTING_NAME, Need, Presence, Snapshot, node_file, node_output};
use crate::text;

const FOLDER: &str = "/etc/kubernetes/manifests/";
const LIST_FILES: &str =
    r#"for path in /etc/kubernetes/manifests/*; do [ ! -f "$path" ] || echo "$path"; done"#;

/// Whether the kubelet reads this file, and kubeadm has not written it.
fn is_extra_manifest(path: &str) -> bool {
    let Some(name) = path.strip_prefix(FOLDER) else {
        return false;
    };
    let is_read = !name.is_empty() && !name.starts_with('.') && !name.contains('/');
    is_read && !KUBEADM_PODS.iter().any(|pod| pod.manifest_path() == path)
}

/// A capture calls this repeatedly. The first call requests the folder's listing, and the next one
/// requests the extra manifests in that listing.
pub(super) fn request_inputs(inputs: &mut Inputs<'_>, node: &str) {
    let snapshot = inputs.snapshot;
    inputs.request_output(
        Importance::Optional,
        node,
        MANIFEST_LISTING_NAME,
        &["sh", "-c", LIST_FILES],
    );
    let listing = snapshot.file(&node_output(node, MANIFEST_LISTING_NAME));
    let listing = text::decode(listing.unwrap_or_default()).unwrap_or_default();
    let mut paths = Vec::new();
    let listed_paths = listing.split(['\r', '\n']).map(str::trim);
    for path in listed_paths.filter(|path| is_extra_manifest(path)) {
        // A hand-made snapshot that lacks a file is assumed to mean that the node lacks it. Here
        // the listing proves otherwise.
        if matches!(
            snapshot.presence(node, path),
            Presence::Unknown | Presence::AssumedAbsent
        ) {
            paths.push(path.to_owned());
        }
    }
    if !paths.is_empty() {
        let node = node.to_owned();
        inputs.add_missing(Importance::Optional, Need::Files { node, paths });
    }
}

/// The name of the pod in a file. A kubelet ignores a file that it cannot parse, and so does this.
fn pod_name(bytes: &[u8]) -> Option<String> {
    let text = text::decode(bytes).ok()?;
    let document = Reader::new(&text).next_document().ok()??;
    let pod = document.root().value().ok()?;
    pod["metadata"]["name"].as_str().map(str::to_owned)
}

/// Reports each second manifest of an edited static pod. `edited_files` has a node's name and a
/// path for each file that the plan edits.
pub(super) fn check_edits(
    snapshot: &Snapshot,
    edited_files: &BTreeSet<(&str, &str)>,
) -> Option<Finding> {
    let mut places = Vec::new();
    for &(node, edited) in edited_files {
        let Some(pod) = KUBEADM_PODS
            .iter()
            .find(|pod| pod.manifest_path() == edited)
        else {
            continue;
        };
        for (path, bytes) in snapshot.files_of(node) {
            if is_extra_manifest(path) && pod_name(bytes).as_deref() == Some(pod.name()) {
                let detail = format!("a second manifest of {}", pod.name());
                places.push(Place::whole_file(node_file(node, path)).with_detail(detail));
            }
        }
    }
    let message = "The kubelet reads these files too, whatever their names end in. It may run the \
        pod from them, and ignore the plan's edit of the real manifest.";
    let remedy = format!("Move them out of {FOLDER}, and plan again.");
    Finding::new(Code::SecondManifest, message, remedy).if_found_at(places)
}
