//! Recognises Flannel's interfaces, routes and firewall rules on a host. A move reads them to learn
//! which range Flannel uses, and to remove what is left of the old range.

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
    "flannel-wg",
    IPV6_TUNNELS[0],
    IPV6_TUNNELS[1],
];
pub(crate) const IPV6_TUNNELS: [&str; 2] = ["flannel-v6.1", "flannel-wg-v6"];

/// The comment of the rules that a move adds beside Flannel's, and removes with them.
pub(crate) const EXEMPTION_COMMENT: &str = "kuberefit pod move";

/// Whether Flannel or a move wrote a rule. Before about 0.16, Flannel did not mark its rules, so
/// those cannot be told from an operator's own.
pub(crate) fn owns_rule(rule: &Rule<'_>) -> bool {
    rule.chain.starts_with("FLANNEL-")
        || rule.text.contains("--comment \"flanneld ")
        || rule.text.contains(EXEMPTION_COMMENT)
}

/// The ranges that Flannel's rules in the filter table let through.
pub(crate) fn ranges(dump: &Dump<'_>) -> Vec<IpNet> {
    dump.rules
        .iter()
        .filter(|rule| rule.table == "filter" && owns_rule(rule))
        .flat_map(source_and_destination)
        .collect()
}

fn source_and_destination(rule: &Rule<'_>) -> impl Iterator<Item = IpNet> + use<> {
    rule.matches()
        .into_iter()
        .filter(|condition| condition.option == "-s" || condition.option == "-d")
        .filter_map(|condition| condition.value.parse().ok())
}

/// Flannel's rules for a range, in every table.
pub(crate) fn rules_of<'d>(dump: &'d Dump<'d>, range: IpNet) -> Vec<&'d Rule<'d>> {
    dump.rules
        .iter()
        .filter(|rule| owns_rule(rule))
        .filter(|rule| source_and_destination(rule).any(|matched| matched == range))
        .collect()
}

/// Whether a route's destination is inside the old range, and not inside the new one.
pub(crate) fn is_stale(route: &Route, old: IpNet, new: IpNet) -> bool {
    old.contains(&route.destination) && !new.contains(&route.destination)
}

/// Whether a Node's annotations say that flanneld takes its subnet from the podCIDR, not from etcd.
pub(crate) fn uses_pod_cidr(annotations: &Labels) -> bool {
    annotations
        .keys()
        .any(|key| key.ends_with("kube-subnet-manager"))
}

/// The cluster's IPv4 pod range, as flanneld wrote it to its `subnet.env` file.
pub(crate) fn subnet_env_network(text: &str) -> Result<Option<IpNet>> {
    // Each assignment of the variable gives the spans of its entries. As in a shell, the last wins.
    let last_span = env::lists(text, "FLANNEL_NETWORK")?.concat().pop();
    Ok(last_span.and_then(|span| text[span].parse().ok()))
}
