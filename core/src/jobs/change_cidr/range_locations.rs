//! Finds the files and objects that name a range, in a cluster that kuberefit does not support. The
//! blocker lists them, to help whoever must move the ranges by hand.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::cni::calico;
use crate::error::Result;
use crate::finding::Place;
use crate::inputs::{Importance, Inputs};
use crate::owner::{HELM_CHART, HELM_CHART_CONFIG};
use crate::snapshot::views::{CONFIG_MAP, NODE};
use crate::snapshot::{Kind, ObjectRef, Snapshot, node_file};
use crate::text::shortened_list;
use crate::{cidr, text};

const CILIUM_POOL: Kind = Kind::new("cilium.io/v2alpha1", "CiliumPodIPPool");
const KINDS_WITH_RANGES: [&str; 6] = [
    CILIUM_POOL.name,
    "ServiceCIDR",
    "IPPool",
    "Installation",
    "HelmChart",
    "HelmChartConfig",
];
/// A ConfigMap is searched if its name contains one of these.
const CONFIG_MAP_NAME_PARTS: [&str; 7] = [
    "kubeadm-config",
    "kube-proxy",
    "cilium",
    "flannel",
    "canal",
    "antrea",
    "calico",
];

/// Asks for the objects in which the unsupported networks and distributions keep their ranges.
pub(super) fn request_inputs(inputs: &mut Inputs<'_>) {
    inputs.request_objects(Importance::Optional, &[calico::POOL]);
    for kind in [CILIUM_POOL, HELM_CHART, HELM_CHART_CONFIG] {
        if inputs.snapshot.serves(kind.api_version) == Some(true) {
            inputs.request_objects(Importance::Optional, &[kind]);
        }
    }
}

/// The files and objects that name a range. Only the ranges are quoted. The text around them could
/// hold a secret.
pub(super) fn places(snapshot: &Snapshot) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    for node in snapshot.node_folders() {
        for (path, bytes) in snapshot.files_of(node) {
            for line in text::lines(&String::from_utf8_lossy(bytes)) {
                if is_range_setting(line.text)
                    && let Some(ranges) = ranges_in(line.text)
                {
                    places
                        .push(Place::file(node_file(node, path), line.number).with_detail(ranges));
                }
            }
        }
    }
    let config_objects = snapshot
        .every_object()
        .filter(|object| may_hold_ranges(&object.id));
    for object in config_objects.chain(snapshot.all(NODE)) {
        let value: Value = object.read()?;
        let annotations = &value["metadata"]["annotations"];
        let searched = json!([
            value["spec"],
            value["data"],
            annotations["k3s.io/node-args"],
            annotations["rke2.io/node-args"]
        ]);
        if let Some(ranges) = ranges_in(&searched.to_string()) {
            places.push(Place::object(&object.id).with_detail(ranges));
        }
    }
    Ok(places)
}

fn is_range_setting(line: &str) -> bool {
    let is_comment = line.trim_start().starts_with('#');
    !is_comment && (line.contains("cidr") || line.contains("ip-range"))
}

fn may_hold_ranges(id: &ObjectRef) -> bool {
    if id.is(CONFIG_MAP) {
        return CONFIG_MAP_NAME_PARTS
            .iter()
            .any(|part| id.name.contains(part));
    }
    KINDS_WITH_RANGES.contains(&id.kind.as_str())
}

/// The networks that a text names, as in "10.1.0.0/16 and 10.2.0.0/16".
fn ranges_in(text: &str) -> Option<String> {
    let is_network = |range: &IpNet| {
        let is_default_route = range.prefix_len() == 0;
        let is_single_address = range.prefix_len() == range.max_prefix_len();
        let has_host_bits = *range != range.trunc();
        !is_default_route && !is_single_address && !has_host_bits
    };
    let ranges: BTreeSet<IpNet> = cidr::scan(text)
        .map(|mention| mention.range)
        .filter(is_network)
        .collect();
    if ranges.is_empty() {
        None
    } else {
        Some(shortened_list(ranges))
    }
}
