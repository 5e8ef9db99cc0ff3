//! Checks that Cilium's version and settings allow a move of the pods.

use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde_json::Value;

use super::config::Config;
use super::survey::{Family, Survey};
use super::{CLUSTER_POLICY, Cilium, POLICY, daemon_set, edits};
use crate::cidr;
use crate::cni::image_version::{self, Release};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::ranges::{AddressSpace, RangeSetting};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{DEPLOYMENT, NETWORK_POLICY, NODE};
use crate::text::counted;

/// The releases whose behaviour the plans were written for.
const KNOWN_RELEASES: RangeInclusive<Release> = (1, 15)..=(1, 19);
/// The keys that name the range whose traffic must be encrypted, before 1.19 and from then on.
const STRICT_ENCRYPTION_KEYS: [&str; 2] = [
    "encryption-strict-mode-cidr",
    "encryption-strict-egress-cidr",
];
/// The operator refuses an IPv6 range that divides into more than 2^16 blocks.
const MOST_IPV6_BLOCK_BITS: u8 = 16;

pub(super) fn check(
    survey: &Survey<'_>,
    family: &Family,
    space: &AddressSpace,
) -> Result<Vec<Finding>> {
    let Survey {
        snapshot, config, ..
    } = survey;
    let mut findings = Vec::from_iter(check_release(snapshot)?);
    findings.extend(
        family
            .exemption
            .check(config, family.new, &space.external_networks()),
    );
    findings.extend(check_strict_encryption(config, family.new)?);
    if survey.mode == Cilium::ClusterPool && !family.old_pools().is_empty() {
        findings.extend(check_size(snapshot, config, family.new, space));
        findings.extend(check_operator_exists(snapshot, config));
        findings.extend(check_dual_stack_overlap(config, family, space)?);
    }
    Ok(findings)
}

/// The blocker for a new range that overlaps an old one in a dual-stack cluster. The old one must
/// leave the operator's list before the nodes move. The operator then overlooks those nodes' blocks of
/// the other family too, and gives them out again.
fn check_dual_stack_overlap(
    config: &Config,
    family: &Family,
    space: &AddressSpace,
) -> Result<Option<Finding>> {
    let new = family.new;
    let pools = config.pool_settings()?;
    if pools.iter().all(|pool| cidr::same_family(pool.range, new)) {
        return Ok(None);
    }
    let is_partly_left =
        |pool: &RangeSetting| cidr::overlaps(pool.range, new) && !new.contains(&pool.range);
    let places = pools
        .into_iter()
        .filter(is_partly_left)
        .map(|pool| pool.place);
    let message = format!(
        "{new} is a part of the present range. In a dual-stack cluster, Cilium's operator would then \
         give two nodes the same block, so this takes two moves."
    );
    let remedy = match space.free_range_like(new) {
        Some(free) => format!("First move to {free}, which is free, and then to {new}."),
        None => format!("First move to any range outside both, and then to {new}."),
    };
    Ok(Finding::new(Code::TwoMoves, message, remedy).if_found_at(places))
}

/// The risk for policies that restrict outgoing calls. Cilium finds the pods behind a cluster IP before
/// it applies them, but not those behind an external IP.
pub(super) fn check_egress_policies(snapshot: &Snapshot) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for kind in [NETWORK_POLICY, POLICY, CLUSTER_POLICY] {
        for object in snapshot.all(kind) {
            let policy: Value = object.view()?;
            let further_specs = policy["specs"].as_array().into_iter().flatten();
            let restricts_egress = |spec: &Value| {
                let types = spec["policyTypes"].as_array();
                spec["egress"].is_array()
                    || types.is_some_and(|types| types.contains(&"Egress".into()))
            };
            if further_specs.chain([&policy["spec"]]).any(restricts_egress) {
                places.push(Place::object(&object.id));
            }
        }
    }
    let message = "Cilium takes a call to a Service's old IP for one that leaves the cluster, so these \
        policies may drop it. Their pods then lack DNS and the API until they are replaced.";
    let remedy =
        "For the duration of the move, allow egress to the old service range in these policies.";
    Ok(Finding::new(Code::PoliciesDropCalls, message, remedy).if_found_at(places))
}

fn check_release(snapshot: &Snapshot) -> Result<Option<Finding>> {
    let Some(object) = daemon_set(snapshot) else {
        return Ok(None);
    };
    let ((_, oldest), (_, newest)) = KNOWN_RELEASES.into_inner();
    let known = format!("A plan knows how Cilium behaves from 1.{oldest} to 1.{newest}");
    let finding = match image_version::of_daemon_set(object)? {
        Some(release) if KNOWN_RELEASES.contains(&release) => return Ok(None),
        Some((major, minor)) => Finding::new(
            Code::VersionUnsupported,
            format!("{known}, and this is {major}.{minor}."),
            "Upgrade Cilium if it is older, or kuberefit if Cilium is newer.",
        ),
        None => Finding::new(
            Code::UnknownVersion,
            format!("{known}, and the agent's image does not show its version."),
            "Check it with `cilium version`.",
        ),
    };
    Ok(Some(finding.at([Place::object(&object.id)])))
}

fn check_strict_encryption(config: &Config, new: IpNet) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for key in STRICT_ENCRYPTION_KEYS {
        let lacks_new = |range: &IpNet| cidr::same_family(*range, new) && !range.contains(&new);
        if config.ranges_in(key)?.iter().any(lacks_new) {
            places.push(config.place(key));
        }
    }
    let message = format!("Cilium's strict encryption would not cover the pods in {new}.");
    let remedy = "Widen that range to cover both, or turn the strict mode off for the move.";
    Ok(Finding::new(Code::Unsupported, message, remedy).if_found_at(places))
}

fn check_size(
    snapshot: &Snapshot,
    config: &Config,
    new: IpNet,
    space: &AddressSpace,
) -> Option<Finding> {
    let length = config.block_length(new);
    let available = cidr::subnet_count(new, length);
    if new.addr().is_ipv6() && available > 1 << MOST_IPV6_BLOCK_BITS {
        let message = format!(
            "{new} has room for more than 65,536 blocks of /{length}, which Cilium's operator refuses."
        );
        let remedy = format!("Choose a /{} or smaller.", length - MOST_IPV6_BLOCK_BITS);
        return Some(Finding::new(Code::RangeTooLarge, message, remedy));
    }
    let needed = snapshot.all(NODE).count();
    let code = if available < needed as u128 {
        Code::RangeTooSmall
    } else if available < 2 * needed as u128 {
        Code::RangeTight
    } else {
        return None;
    };
    let message = format!(
        "{new} holds {} of /{length}, and the cluster has {}.",
        counted(available as usize, "block"),
        counted(needed, "node")
    );
    Some(Finding::new(
        code,
        message,
        space.suggest_room_for(needed, length),
    ))
}

fn check_operator_exists(snapshot: &Snapshot, config: &Config) -> Option<Finding> {
    let operator = edits::operator(config);
    let is_missing = snapshot.knows(DEPLOYMENT) && snapshot.get(&operator).is_none();
    let message = "The snapshot does not have Cilium's operator, which gives each node its block. \
        Without it the run stops before it drains the first node.";
    let remedy = "Check that the operator runs under this name.";
    Finding::new(Code::NetworkUnhealthy, message, remedy)
        .if_found_at(is_missing.then(|| Place::object(&operator)))
}
