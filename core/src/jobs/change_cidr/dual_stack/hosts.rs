//! Checks that every host is ready for IPv6. A host's own network settings are the operator's, so a
//! plan never changes them.

use crate::cni::Ipv6Requirements;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::snapshot::views::{NODE, Node};
use crate::snapshot::{ADDRESSES, IPV6_SYSCTLS, Object, Snapshot, node_output};
use crate::text;

const FORWARDING: &str = "net.ipv6.conf.all.forwarding";
const BRIDGE_FILTERING: &str = "net.bridge.bridge-nf-call-ip6tables";

pub(in crate::jobs::change_cidr) fn request_inputs(inputs: &mut Inputs<'_>, node: &str) {
    inputs.request_output(Importance::Required, node, ADDRESSES, &["ip", "-j", "addr"]);
    // With `-e`, a setting that the kernel lacks is left out.
    let command = ["sysctl", "-e", FORWARDING, BRIDGE_FILTERING];
    inputs.request_output(Importance::Required, node, IPV6_SYSCTLS, &command);
}

pub(super) fn check(
    snapshot: &Snapshot,
    requirements: &Ipv6Requirements,
) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for node in snapshot.all(NODE) {
        let problems = problems_of(snapshot, node, requirements)?.into_iter();
        places.extend(problems.map(|problem| Place::object(&node.id).with_detail(problem)));
    }
    let remedy = "Set these up in each host's own settings, so that they last through a reboot, and \
        capture again. A host that learns its route from router advertisements needs accept_ra=2 \
        on that interface before it forwards.";
    let finding = Finding::new(
        Code::Ipv6NotReady,
        "These hosts are not ready for IPv6.",
        remedy,
    );
    Ok(finding.if_found_at(places))
}

fn problems_of(
    snapshot: &Snapshot,
    node: &Object,
    requirements: &Ipv6Requirements,
) -> Result<Vec<String>> {
    let name = &node.id.name;
    let mut problems = Vec::new();
    if let Some(&address) = node.view::<Node>()?.ips().first()
        && snapshot.host_ipv6_addresses(name, address)?.is_empty()
    {
        problems.push(format!(
            "the interface with {address} has no global IPv6 address"
        ));
    }
    if requirements.default_route && !snapshot.has_default_ipv6_route(name)? {
        problems.push("it has no default route for IPv6".into());
    }
    let path = node_output(name, IPV6_SYSCTLS);
    let bytes = snapshot.file(&path).unwrap_or_default();
    let sysctls = text::decode(bytes).map_err(|error| error.in_file(&path))?;
    let is_on = |key: &str| {
        let mut settings = text::lines(&sysctls).filter_map(|line| line.text.split_once('='));
        settings.any(|(name, value)| name.trim() == key && value.trim() != "0")
    };
    for (key, is_required) in [
        (FORWARDING, true),
        (BRIDGE_FILTERING, requirements.bridge_filtering),
    ] {
        if is_required && !is_on(key) {
            problems.push(format!("{key} is not 1"));
        }
    }
    Ok(problems)
}
