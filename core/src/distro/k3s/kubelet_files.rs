//! Finds a name server that the operator has given a kubelet in a configuration file.
//!
//! From 1.32, k3s writes its own settings for the kubelet to the first file of a folder. The operator's
//! files come after it, and so override the address of DNS that k3s chooses.

use ipnet::IpNet;

use super::host::Host;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::snapshot::{K3S_KUBELET_DNS, node_file, node_output};
use crate::{cidr, text};

/// Prints each line that may have a name server, after its file's path and a colon.
const SEARCH: &str = r#"[ ! -d "$1" ] || find "$1" -name '*.conf' ! -name 00-k3s-defaults.conf -exec awk '/clusterDNS/ { left = 4 } left-- > 0 { print FILENAME ":" $0 }' {} +"#;

pub(super) fn request_inputs(inputs: &mut Inputs<'_>, node: &str) {
    if let Ok(Some(host)) = Host::read(inputs.snapshot, node) {
        let folder = format!("{}/agent/etc/kubelet.conf.d", host.data_dir());
        let search = ["sh", "-c", SEARCH, "find-name-servers", &folder];
        inputs.request_output(Importance::ForChecks, node, K3S_KUBELET_DNS, &search);
    }
}

/// The blocker for name servers that are in one of the `old` service ranges, and in no `new` one.
pub(super) fn check(hosts: &[Host<'_>], old: &[IpNet], new: &[IpNet]) -> Option<Finding> {
    let is_in =
        |ranges: &[IpNet], address: &IpNet| ranges.iter().any(|range| range.contains(address));
    let is_moving = |address: &IpNet| {
        let has_new_range = new.iter().any(|&range| cidr::same_family(range, *address));
        has_new_range && is_in(old, address) && !is_in(new, address)
    };
    let mut places = Vec::new();
    for host in hosts {
        let output = host.snapshot.file(&node_output(host.name, K3S_KUBELET_DNS));
        let output = String::from_utf8_lossy(output.unwrap_or_default());
        for (path, line) in text::lines(&output).filter_map(|line| line.text.split_once(':')) {
            if let Some(address) = cidr::scan(line)
                .map(|mention| mention.range)
                .find(is_moving)
            {
                places.push(
                    Place::whole_file(node_file(host.name, path)).with_detail(address.addr()),
                );
            }
        }
    }
    let message =
        "These files give a kubelet the old address of DNS, and override the one from k3s.";
    let remedy = "Remove clusterDNS from them, or from the files of `kubelet-arg` that k3s copies \
        them from. Then restart k3s, and plan again.";
    Finding::new(Code::SetTwice, message, remedy).if_found_at(places)
}
