//! The title of a move, and the line that describes its cluster.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::MoveInputs;
use crate::error::Result;
use crate::intent::ChangeCidr;
use crate::snapshot::views::{NODE, Node};
use crate::text::{counted, listed, shortened_list};

/// The plan's title. It names the `old` ranges, if there are any. A title with old ranges is used
/// only if the intent has one new range, so it is clear whose they are.
pub(super) fn title(intent: &ChangeCidr, old: &[IpNet]) -> String {
    let from = if old.is_empty() {
        String::new()
    } else {
        format!(" from {}", shortened_list(old))
    };
    let mut moves = Vec::new();
    for (what, ranges) in [("pods", &intent.pods), ("Services", &intent.services)] {
        if !ranges.is_empty() {
            moves.push(format!("the {what}{from} to {}", listed(ranges)));
        }
    }
    format!("Move {}", listed(moves))
}

/// The title that says only what the intent says.
pub(super) fn title_of_intent(intent: &ChangeCidr) -> String {
    if !intent.sets_pod_cidr_length() {
        return title(intent, &[]);
    }
    let lengths = [intent.node_block_size, intent.node_block_size_v6];
    let sizes = listed(
        lengths
            .iter()
            .flatten()
            .map(|length| format!("a /{length}")),
    );
    if intent.pods.is_empty() && intent.services.is_empty() {
        return format!("Give each Node {sizes} as its podCIDR");
    }
    format!("{}, and give each Node {sizes}", title(intent, &[]))
}

/// The distribution and its version, such as "kubeadm v1.34.3".
pub(super) fn platform(move_inputs: MoveInputs<'_>) -> Result<String> {
    let name = move_inputs.setup.distro.name();
    if let Some(version) = move_inputs.snapshot.server_version() {
        return Ok(format!("{name} {version}"));
    }
    let mut kubelet_versions = BTreeSet::new();
    for node in move_inputs.snapshot.all(NODE) {
        kubelet_versions.insert(node.view::<Node>()?.status.node_info.kubelet_version);
    }
    Ok(format!("{name} {}", listed(kubelet_versions)))
}

/// The line below the title of a move of the pods.
pub(super) fn describe_pod_network(
    move_inputs: MoveInputs<'_>,
    pod_count: usize,
) -> Result<String> {
    let platform = platform(move_inputs)?;
    let network = move_inputs.setup.network.name();
    let nodes = counted(move_inputs.snapshot.all(NODE).count(), "node");
    let pods = counted(pod_count, "pod");
    Ok(format!(
        "{platform} with {network}: {nodes}, and {pods} on the pod network."
    ))
}
