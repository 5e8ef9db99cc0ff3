//! Where a cluster that has no recipe shows its ranges, for whoever must move them by hand.

use serde_json::Value;

use crate::error::Result;
use crate::plan::Place;
use crate::snapshot::views::{CONFIG_MAP, NODE};
use crate::snapshot::{Snapshot, node_file};
use crate::{cidr, text};

const KINDS: [&str; 5] = [
    "ServiceCIDR",
    "IPPool",
    "Installation",
    "HelmChart",
    "HelmChartConfig",
];
const MAPS: [&str; 7] = [
    "kubeadm-config",
    "kube-proxy",
    "cilium",
    "flannel",
    "canal",
    "antrea",
    "calico",
];

fn ranges(text: &str) -> Option<String> {
    let is_network =
        |range: &ipnet::IpNet| (1..range.max_prefix_len()).contains(&range.prefix_len());
    let mut found: Vec<_> = cidr::scan(text)
        .map(|mention| mention.range)
        .filter(|own| is_network(own) && *own == own.trunc())
        .collect();
    found.sort();
    found.dedup();
    (!found.is_empty()).then(|| text::short_list(found))
}

/// Only the ranges are quoted, never what surrounds them.
pub(super) fn places(snapshot: &Snapshot) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    for node in snapshot.node_folders() {
        for (path, bytes) in snapshot.files_of(node) {
            for line in text::lines(&String::from_utf8_lossy(bytes)) {
                let is_setting = ["cidr", "ip-range"]
                    .iter()
                    .any(|word| line.text.contains(word))
                    && !line.text.trim_start().starts_with('#');
                places.extend(
                    ranges(line.text)
                        .filter(|_| is_setting)
                        .map(|found| Place::file(node_file(node, path), line.number).with(found)),
                );
            }
        }
    }
    let is_named = |name: &str| MAPS.iter().any(|word| name.contains(word));
    let settings = snapshot.every_object().filter(|object| {
        KINDS.contains(&&*object.id.kind) || (object.id.is(CONFIG_MAP) && is_named(&object.id.name))
    });
    for object in settings.chain(snapshot.all(NODE)) {
        let value: Value = object.read()?;
        let arguments = ["k3s", "rke2"]
            .map(|own| &value["metadata"]["annotations"][format!("{own}.io/node-args")]);
        let parts = [&value["spec"], &value["data"]]
            .into_iter()
            .chain(arguments);
        places.extend(
            ranges(&parts.map(Value::to_string).collect::<String>())
                .map(|found| Place::object(&object.id).with(found)),
        );
    }
    Ok(places)
}
