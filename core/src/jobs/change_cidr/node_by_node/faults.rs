//! Finds the nodes whose pod network is broken before the plan begins, on a network that takes each
//! node's subnet from its podCIDR. The move repairs them, even if the range stays the same.

use std::collections::BTreeMap;

use ipnet::IpNet;

use super::pod_cidrs::PodCidrs;
use crate::cidr;
use crate::cni::RangeOnHosts;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::snapshot::views::NODE;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    /// The cluster was set up without a pod range, or the range has run out.
    NoPodCidr,
    /// Someone has set the podCIDR by hand, and it overlaps another Node's.
    OverlappingPodCidr,
    /// The bridge keeps its address from an earlier podCIDR, as after a reset and a new join.
    MisplacedBridge,
}

impl Fault {
    fn describe(self) -> &'static str {
        match self {
            Self::NoPodCidr => "it has no podCIDR",
            Self::OverlappingPodCidr => "its podCIDR overlaps another Node's",
            Self::MisplacedBridge => "its bridge has an address outside its podCIDR",
        }
    }
}

/// The faults by node name.
pub(super) type Faults<'s> = BTreeMap<&'s str, Fault>;

/// Finds the faults in the address family of `new`. Of two Nodes that overlap, only the one that
/// must give way has the fault.
pub(super) fn find<'s>(
    pod_cidrs: &PodCidrs<'s>,
    hosts: Option<&dyn RangeOnHosts>,
    new: IpNet,
) -> Result<Faults<'s>> {
    let mut faults = Faults::new();
    let mut present = Vec::new();
    for (node, pod_cidr) in pod_cidrs.present_in_family_of(new) {
        let Some(pod_cidr) = pod_cidr else {
            faults.insert(node, Fault::NoPodCidr);
            continue;
        };
        present.push((pod_cidr, node));
        let is_misplaced =
            |address: &IpNet| new.contains(&address.addr()) && !pod_cidr.contains(&address.addr());
        if let Some(hosts) = hosts
            && new.contains(&pod_cidr)
            && hosts.bridge_addresses(node)?.iter().any(is_misplaced)
        {
            faults.insert(node, Fault::MisplacedBridge);
        }
    }

    // In this order, a podCIDR comes directly before those that lie inside it.
    present.sort();
    let mut last_kept = None;
    for &(pod_cidr, node) in &present {
        let next_index = present.partition_point(|&(other, _)| other <= pod_cidr);
        let next = present.get(next_index);
        let contains_another = next.is_some_and(|&(next, _)| cidr::overlaps(pod_cidr, next));
        let leaves_no_room = pod_cidr == new && pod_cidrs.node_count() > 1;
        if contains_another || leaves_no_room || last_kept == Some(pod_cidr) {
            faults.insert(node, Fault::OverlappingPodCidr);
        } else {
            last_kept = Some(pod_cidr);
        }
    }
    Ok(faults)
}

fn places(faults: &Faults<'_>) -> impl Iterator<Item = Place> {
    faults
        .iter()
        .map(|(node, fault)| Place::object(&NODE.named("", node)).with_detail(fault.describe()))
}

/// The note that lists the faults.
pub(super) fn note(faults: &Faults<'_>) -> Option<Finding> {
    Finding::new(
        Code::NetworkRepaired,
        "The pods on these nodes get no network, or get addresses that another node gives out too.",
        "Nothing more is needed: the move repairs these nodes.",
    )
    .if_found_at(places(faults))
}

/// The blocker for faults of IPv4 in a plan that only adds IPv6.
pub(super) fn blocker_for_ipv6(faults: &Faults<'_>, ipv4: IpNet) -> Option<Finding> {
    let message = "These nodes' IPv4 pod network is broken, so they cannot get IPv6 beside it.";
    let remedy = format!("Add {ipv4} to `pods` in the intent. The plan then repairs them first.");
    Finding::new(Code::Ipv6NotReady, message, remedy).if_found_at(places(faults))
}

/// The risk of a repair that keeps the range, but drains a node or restarts its network agent.
pub(super) fn outage() -> Finding {
    let message = "The pod network is down on each repaired node while its subnet changes, and the \
        node's pods are evicted first.";
    let remedy = "Give each workload and DNS a second replica on another node.";
    Finding::new(Code::NetworkOutage, message, remedy)
}
