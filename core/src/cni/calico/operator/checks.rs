//! Checks that the operator will do what a move asks of it.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::installation::{API_SERVER, Installation};
use super::survey::Family;
use crate::cidr;
use crate::cni::PoolRequest;
use crate::cni::calico::checks as pool_checks;
use crate::cni::image_version::Release;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::ranges::AddressSpace;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{POD, Pod};

/// The releases of Calico whose operators' behaviour the plans were written for.
const KNOWN_RELEASES: RangeInclusive<Release> = (3, 26)..=(3, 32);

pub(super) fn check(
    snapshot: &Snapshot,
    family: &Family<'_>,
    space: &AddressSpace,
) -> Result<Vec<Finding>> {
    let ranges = family.ranges();
    let mut moving_pods = Vec::new();
    let mut pod_count = 0;
    for object in snapshot.all(POD) {
        let addresses = object.view::<Pod>()?.addresses();
        pod_count += usize::from(!addresses.is_empty());
        if ranges.must_move_any(&addresses) {
            moving_pods.push(object);
        }
    }
    let request = PoolRequest {
        ranges: &ranges,
        evicted_pods: &moving_pods,
        moving_pod_count: moving_pods.len(),
        pod_count,
    };
    let is_range_usable = true;
    let mut findings = pool_checks::check(&family.pools, &request, space, is_range_usable)?;
    findings.extend(check_other_pools(family));
    if family.old_pool().is_none() {
        return Ok(findings);
    }
    if let Some(blocker) = check_release(&family.installation) {
        findings.push(blocker);
        return Ok(findings);
    }
    findings.extend(check_one_old_pool(family));
    findings.extend(check_pools_match_entries(family));
    if family.is_managed() {
        findings.extend(check_api_server(snapshot)?);
    }
    Ok(findings)
}

fn check_release(installation: &Installation) -> Option<Finding> {
    let found = match installation.release {
        Some(release) if KNOWN_RELEASES.contains(&release) => return None,
        Some((major, minor)) => format!("This one installs Calico {major}.{minor}."),
        None => {
            "Neither the Installation's status nor calico-node's image shows this one's version."
                .into()
        }
    };
    let ((_, oldest), (_, newest)) = KNOWN_RELEASES.into_inner();
    let message = format!(
        "A plan knows how the operators of Calico 3.{oldest} to 3.{newest} treat pools. {found}"
    );
    let remedy = "Upgrade Calico if it is older, or kuberefit if Calico is newer.";
    Some(Finding::new(Code::VersionUnsupported, message, remedy).at([Installation::place()]))
}

fn check_other_pools(family: &Family<'_>) -> Option<Finding> {
    let new = family.new_range();
    let others = family.pools.other_pools.iter();
    let overlapping = others.filter(|pool| cidr::overlaps(pool.range, new));
    let message = format!("{new} overlaps these pools, which stay.");
    Finding::new(Code::RangeOverlap, message, "Choose another range.")
        .if_found_at(overlapping.map(|pool| pool.place().with_detail(pool.range)))
}

fn check_one_old_pool(family: &Family<'_>) -> Option<Finding> {
    let pools = &family.pools.old_pools;
    let places = pools
        .iter()
        .map(|pool| pool.place().with_detail(pool.range));
    let message = "The pods are in several pools. Under the operator, a plan can replace only one.";
    let remedy = "Empty and remove all but one of them first.";
    Finding::new(Code::PoolUnclear, message, remedy).if_found_at(places.filter(|_| pools.len() > 1))
}

/// The blocker for a pool that the operator has an entry for and does not own, or the reverse.
fn check_pools_match_entries(family: &Family<'_>) -> Option<Finding> {
    let installation = &family.installation;
    if !installation.has_pool_controller() {
        return None;
    }
    let mut places = Vec::new();
    for pool in family.old_pool().into_iter().chain(&family.pools.new_pool) {
        let detail = match (pool.is_owned_by_operator(), installation.lists(pool.range)) {
            (true, false) => "the operator owns it, but the Installation does not list it",
            (false, true) => "the Installation lists it, but the operator does not own it",
            (is_owned, _) if is_owned != family.is_managed() => {
                "the operator owns only one of the two pools"
            }
            _ => continue,
        };
        places.push(pool.place().with_detail(detail));
    }
    if family.pools.new_pool.is_none() && installation.lists(family.new_range()) {
        places.push(Installation::place().with_detail("it lists the new range, which has no pool"));
    }
    let message =
        "The pools and the Installation disagree, so the operator may not act on an edit.";
    let remedy =
        "`kubectl describe tigerastatus ippools` says why. Make the two agree, and plan again.";
    Finding::new(Code::PoolUnclear, message, remedy).if_found_at(places)
}

fn check_api_server(snapshot: &Snapshot) -> Result<Option<Finding>> {
    // The risk `not-checked` covers a snapshot that does not show these objects.
    if !snapshot.knows(API_SERVER) {
        return Ok(None);
    }
    let mut places = Vec::new();
    for object in snapshot.all(API_SERVER) {
        if object.view::<Value>()?["status"]["state"] == "Ready" {
            return Ok(None);
        }
        places.push(Place::object(&object.id).with_detail("it is not Ready"));
    }
    let message = "The operator changes pools only through Calico's API server, and the cluster has \
        none that is Ready.";
    let remedy = "Create an APIServer called default, unless there is one. Plan again once `kubectl \
        get tigerastatus apiserver` shows it as available.";
    let mut finding = Finding::new(Code::NoCalicoApi, message, remedy);
    if places.is_empty() {
        let manifest = r#"{"apiVersion": "operator.tigera.io/v1", "kind": "APIServer", "metadata": {"name": "default"}}"#;
        finding.commands = vec![format!("echo '{manifest}' | kubectl create -f -")];
        places.push(Installation::place());
    }
    Ok(Some(finding.at(places)))
}
