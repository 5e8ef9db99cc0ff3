//! The parts of `nodeBlockSize` that come before any step: which range it is about, and whether the
//! cluster can have it.

use std::borrow::Cow;

use ipnet::IpNet;

use super::MoveInputs;
use crate::cidr;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::intent::ChangeCidr;
use crate::snapshot::views::{NODE, Pod};
use crate::view::views;

views! {
    Node { status: NodeStatus }
    NodeStatus { allocatable: Allocatable }
    Allocatable { pods: serde_json::Value }
}

/// The intent with the present pod range of each address family whose podCIDRs only change their
/// size. The rest of the job then treats that as a move to the same range.
pub(super) fn with_present_ranges(move_inputs: MoveInputs<'_>) -> Result<Cow<'_, ChangeCidr>> {
    let mut intent = Cow::Borrowed(move_inputs.intent);
    if !intent.sets_pod_cidr_length() {
        return Ok(intent);
    }
    for setting in move_inputs.setup.network_ranges(move_inputs.snapshot)? {
        let is_same_family = |&new: &IpNet| cidr::same_family(new, setting.range);
        let has_new_range = intent.pods.iter().any(is_same_family);
        if !has_new_range && intent.pod_cidr_length(setting.range).is_some() {
            intent.to_mut().pods.push(setting.range);
        }
    }
    Ok(intent)
}

/// `move_inputs` must have the result of [`with_present_ranges`].
pub(super) fn check(move_inputs: MoveInputs<'_>) -> Result<Vec<Finding>> {
    let MoveInputs { intent, setup, .. } = move_inputs;
    if intent.sets_pod_cidr_length() && !setup.network.uses_pod_cidrs() {
        let message = format!(
            "On this cluster, {} does not take the pods' addresses from the Nodes' podCIDRs, so \
             their size makes no difference.",
            setup.network.name()
        );
        let remedy = "Leave `nodeBlockSize` out of the intent.";
        return Ok(vec![Finding::new(Code::Unsupported, message, remedy)]);
    }
    let mut findings = Vec::new();
    for (key, length, is_ipv4) in [
        ("nodeBlockSize", intent.node_block_size, true),
        ("nodeBlockSizeV6", intent.node_block_size_v6, false),
    ] {
        let Some(length) = length else {
            continue;
        };
        let mut ranges = intent.pods.iter();
        match ranges.find(|range| range.addr().is_ipv4() == is_ipv4) {
            Some(&range) => {
                let addresses = usable_addresses(range, length);
                findings.extend(check_present_pods(move_inputs, length, addresses)?);
                findings.extend(check_pod_limits(move_inputs, length, addresses)?);
            }
            None => findings.push(Finding::new(
                Code::Unsupported,
                format!("The pods have no range in the address family of `{key}`."),
                "Leave that field out of the intent.",
            )),
        }
    }
    Ok(findings)
}

fn usable_addresses(range: IpNet, length: u8) -> u128 {
    // The first and the last address are not used, and the bridge has one.
    const RESERVED_ADDRESSES: u128 = 3;
    let host_bits = u32::from(range.max_prefix_len() - length);
    2_u128.saturating_pow(host_bits) - RESERVED_ADDRESSES
}

/// The blocker for nodes whose pods would not fit beside the two probe pods.
fn check_present_pods(
    move_inputs: MoveInputs<'_>,
    length: u8,
    addresses: u128,
) -> Result<Option<Finding>> {
    const PROBE_PODS: u128 = 2;
    let snapshot = move_inputs.snapshot;
    let mut places = Vec::new();
    for node in snapshot.all(NODE) {
        let mut needed = PROBE_PODS;
        for pod in snapshot.pods_on(&node.id.name) {
            needed += u128::from(!pod.view::<Pod>()?.addresses().is_empty());
        }
        if needed > addresses {
            places.push(Place::object(&node.id).with_detail(format!("{needed} are needed")));
        }
    }
    let message = format!(
        "A /{length} has too few addresses for these nodes' pods, and for two probe pods beside them."
    );
    let remedy = "Choose larger podCIDRs, with a shorter prefix.";
    Ok(Finding::new(Code::RangeTooSmall, message, remedy).if_found_at(places))
}

/// The risk of a plan that changes only the size.
pub(super) fn outage() -> Finding {
    let message = "Each node is drained, and its pod network is down while its podCIDR changes. In \
        our test on three nodes, no call to a Service of two replicas failed.";
    let remedy = "Give each workload and DNS a second replica on another node.";
    Finding::new(Code::NetworkOutage, message, remedy)
}

/// The note for nodes that may be given more pods than their podCIDR has addresses.
fn check_pod_limits(
    move_inputs: MoveInputs<'_>,
    length: u8,
    addresses: u128,
) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for object in move_inputs.snapshot.all(NODE) {
        let pods = object.view::<Node>()?.status.allocatable.pods;
        let limit = pods.as_str().and_then(|text| text.parse().ok());
        if let Some(limit) = limit.or(pods.as_u64())
            && u128::from(limit) > addresses
        {
            places.push(Place::object(&object.id).with_detail(format!("up to {limit} pods")));
        }
    }
    let message = format!(
        "These nodes accept more pods than the {addresses} for which a /{length} has addresses. Any \
         further pod would fail to start."
    );
    let remedy = "Lower `maxPods` in their kubelets' configuration.";
    Ok(Finding::new(Code::RangeTight, message, remedy).if_found_at(places))
}
