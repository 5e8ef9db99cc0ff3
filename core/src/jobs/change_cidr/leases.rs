//! The subnets that flanneld leases from etcd, as it does on MicroK8s.
//!
//! At its start, flanneld keeps its node's lease only if that has the right length and lies between the lowest and the
//! highest subnet. So a node can lose a lease that is inside the new range.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::space::Space;
use super::survey::Survey;
use crate::error::Result;
use crate::hostfile::{flannel, network};
use crate::manifest;
use crate::plan::{Code, Finding, Place};
use crate::platform::microk8s::FLANNEL_CONFIG;
use crate::snapshot::{ADDRESSES, Snapshot, node_file, node_output};
use crate::text::counted;

/// A subnet needs addresses for the tunnel and the bridge.
const LONGEST_SUBNET: u8 = 30;

/// What a node's settings allow, once their `Network` is the new range.
struct LeaseRules {
    network: IpNet,
    length: u8,
    lowest: Option<IpAddr>,
    highest: Option<IpAddr>,
}

impl LeaseRules {
    fn of(snapshot: &Snapshot, node: &str, network: IpNet) -> Result<Self> {
        let settings = snapshot
            .read_node_file(node, FLANNEL_CONFIG, manifest::read_mapping)?
            .flatten()
            .unwrap_or_default();
        // Go matches the keys of JSON in any case.
        let setting = |name: &str| {
            settings
                .as_object()?
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, value)| value)
        };
        let address = |name: &str| setting(name)?.as_str()?.parse().ok();
        let length = setting("SubnetLen")
            .and_then(Value::as_u64)
            .filter(|length| *length > 0);
        Ok(Self {
            network,
            length: length.map_or((network.prefix_len() + 2).max(24), |length| {
                u8::try_from(length).unwrap_or(u8::MAX)
            }),
            lowest: address("SubnetMin"),
            highest: address("SubnetMax"),
        })
    }

    fn has_four_subnets(&self) -> bool {
        (self.network.prefix_len() + 2..=LONGEST_SUBNET).contains(&self.length)
    }

    fn allows(&self, subnet: IpNet) -> bool {
        let start = subnet.network();
        // By default, the first subnet is never leased.
        let is_high_enough = self
            .lowest
            .map_or(start > self.network.network(), |lowest| start >= lowest);
        self.network.contains(&subnet)
            && subnet.prefix_len() == self.length
            && is_high_enough
            && self.highest.is_none_or(|highest| start <= highest)
    }

    fn count(&self, at_most: usize) -> usize {
        if !self.has_four_subnets() {
            return 0;
        }
        self.network
            .subnets(self.length)
            .into_iter()
            .flatten()
            .filter(|subnet| self.allows(*subnet))
            .take(at_most)
            .count()
    }
}

/// The nodes whose bridge has a subnet that flanneld would give up under the new range. A node with no bridge shows no
/// subnet, and may get pods before its turn, so it counts if `is_underway`.
pub(super) fn losing<'s>(
    snapshot: &Snapshot,
    nodes: impl Iterator<Item = &'s str>,
    new: IpNet,
    is_underway: bool,
) -> Result<BTreeSet<&'s str>> {
    let mut losing = BTreeSet::new();
    for node in nodes {
        let path = node_output(node, ADDRESSES);
        let Some(listing) = snapshot.file(&path) else {
            continue;
        };
        let addresses = network::addresses(listing).map_err(|error| error.in_file(path))?;
        let rules = LeaseRules::of(snapshot, node, new)?;
        let on_bridge = addresses
            .iter()
            .find(|own| own.device == flannel::BRIDGE && own.address.addr().is_ipv4());
        if on_bridge.map_or(is_underway, |own| !rules.allows(own.address.trunc())) {
            losing.insert(node);
        }
    }
    Ok(losing)
}

/// Each start of flanneld writes its own node's file over the cluster's settings, so every file must suit the range.
pub(super) fn check(survey: &Survey<'_>, space: &Space) -> Result<Option<Finding>> {
    let (new, node_count) = (survey.new, survey.nodes.len());
    let mut bounds_outside = Vec::new();
    let mut too_small = None;
    for node in survey.nodes.iter().map(|node| node.host.name) {
        let rules = LeaseRules::of(survey.snapshot, node, new)?;
        for (name, bound) in [("SubnetMin", rules.lowest), ("SubnetMax", rules.highest)] {
            if let Some(bound) = bound.filter(|bound| !new.contains(bound)) {
                bounds_outside.push(
                    Place::file(node_file(node, FLANNEL_CONFIG), None)
                        .with(format!("{name} is {bound}")),
                );
            }
        }
        if too_small.is_none() && rules.count(node_count) < node_count {
            too_small = Some(rules);
        }
    }
    if !bounds_outside.is_empty() {
        let message = format!(
            "flanneld exits at its start unless these bounds of its leases are inside {new}."
        );
        let remedy = "Remove them from each node's file, and plan again. After the move you can set new ones.";
        return Ok(Some(
            Finding::new(Code::Unsupported, message, remedy).at(bounds_outside),
        ));
    }
    let Some(rules) = too_small else {
        return Ok(None);
    };
    let message = format!(
        "{new} has {} of /{} for Flannel to lease, and the cluster has {}. Flannel wants a range of at least four, and skips the first.",
        counted(rules.count(node_count), "block"),
        rules.length,
        counted(node_count, "node")
    );
    let roomy = IpNet::new(new.network(), rules.length.saturating_sub(8).min(16))
        .unwrap_or(new)
        .trunc();
    Ok(Some(Finding::new(
        Code::RangeTooSmall,
        message,
        space.offer(roomy),
    )))
}
