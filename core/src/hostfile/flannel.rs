//! What Flannel leaves on a host: interfaces, routes and firewall rules.

use ipnet::IpNet;

use super::env;
use super::firewall::{Dump, Rule};
use super::network::Route;
use crate::error::Result;
use crate::labels::Labels;

pub(crate) const BRIDGE: &str = "cni0";
pub(crate) const DEVICES: [&str; 5] = [
    BRIDGE,
    "flannel.1",
    "flannel-v6.1",
    "flannel-wg",
    "flannel-wg-v6",
];

/// Before 0.16 or so, its rules bear no mark, and cannot be told from an operator's own.
pub(crate) fn owns_rule(rule: &Rule<'_>) -> bool {
    rule.chain.starts_with("FLANNEL-") || rule.text.contains("--comment \"flanneld ")
}

/// The ranges that its FORWARD rules let through.
pub(crate) fn ranges(dump: &Dump<'_>) -> Vec<IpNet> {
    let own = dump
        .rules
        .iter()
        .filter(|rule| rule.table == "filter" && owns_rule(rule));
    own.flat_map(named).collect()
}

fn named(rule: &Rule<'_>) -> impl Iterator<Item = IpNet> + use<> {
    let sides = rule
        .matches()
        .into_iter()
        .filter(|each| ["-s", "-d"].contains(&&*each.option));
    sides.filter_map(|side| side.value.parse().ok())
}

/// Its rules for a range.
pub(crate) fn rules_of<'d>(dump: &'d Dump<'d>, range: IpNet) -> Vec<&'d Rule<'d>> {
    dump.rules
        .iter()
        .filter(|rule| owns_rule(rule) && named(rule).any(|own| own == range))
        .collect()
}

/// Whether a route leads to a block that a node has had, and has no more.
pub(crate) fn is_stale(route: &Route, old: IpNet, new: IpNet) -> bool {
    old.contains(&route.destination) && !new.contains(&route.destination)
}

/// Whether a Node's annotations say that flanneld takes its subnet from its podCIDR, and not from etcd.
pub(crate) fn uses_pod_cidr(annotations: &Labels) -> bool {
    annotations
        .keys()
        .any(|key| key.ends_with("kube-subnet-manager"))
}

/// The IPv4 range in a `subnet.env`.
pub(crate) fn written_network(text: &str) -> Result<Option<IpNet>> {
    Ok(env::lists(text, "FLANNEL_NETWORK")?
        .concat()
        .pop()
        .and_then(|entry| text[entry].parse().ok()))
}
