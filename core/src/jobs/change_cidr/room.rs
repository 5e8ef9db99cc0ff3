//! Whether Calico's pods, or those of MicroK8s, can have a range.

use ipnet::IpNet;

use super::space::Space;
use super::survey::Survey;
use super::{Cni, leases};
use crate::cidr;
use crate::error::Result;
use crate::plan::{Code, Finding, Place, Severity};
use crate::platform::microk8s;
use crate::text::{counted, listed};

pub(super) fn check(survey: &Survey<'_>, space: &Space) -> Result<Vec<Finding>> {
    let (new, mut findings) = (survey.new, space.check());
    let is_clear = |findings: &[Finding]| {
        findings
            .iter()
            .all(|finding| finding.severity != Severity::Blocker)
    };
    if is_clear(&findings)
        && survey.is_snap()
        && new.to_string() == microk8s::RANGE_RESET_BY_REFRESH
    {
        let message =
            format!("Each refresh of MicroK8s resets a pod range of {new} to 10.1.0.0/16.");
        findings.push(Finding::new(Code::RangeReserved, message, space.offer(new)));
    }
    findings.extend(match survey.setup.cni {
        Cni::Calico => check_size(survey, space),
        Cni::Flannel => leases::check(survey, space)?,
    });
    if is_clear(&findings) {
        findings.extend(check_two_moves(survey, space));
    }
    Ok(findings)
}

fn check_two_moves(survey: &Survey<'_>, space: &Space) -> Option<Finding> {
    let new = survey.new;
    let pools: Vec<_> = survey
        .old_pools
        .iter()
        .filter(|pool| cidr::overlaps(pool.range, new))
        .collect();
    let smaller = pools
        .iter()
        .map(|pool| pool.range)
        .chain([new])
        .max_by_key(IpNet::prefix_len)?;
    let message = format!(
        "{new} overlaps the current pool, {}. Calico can neither resize a pool nor have two that overlap, so this takes two moves.",
        listed(pools.iter().map(|pool| pool.range))
    );
    let remedy = match space.free(smaller) {
        Some(free) => {
            format!(
                "First move to {free}, which is free. When that is done, take a new snapshot and move to {new}."
            )
        }
        None => format!("First move to any range outside both, and then to {new}."),
    };
    Finding::new(Code::TwoMoves, message, remedy)
        .if_found_at(pools.iter().map(|pool| Place::object(&pool.object.id)))
}

/// Each node takes a block of its own, and one address of it for its tunnel.
fn check_size(survey: &Survey<'_>, space: &Space) -> Option<Finding> {
    let (new, nodes, block) = (
        survey.new,
        survey.nodes.len(),
        survey.model_pool()?.block_size(),
    );
    let in_new = survey.pods.count() + nodes;
    let pods = if survey.other_pools.is_empty() {
        survey.pod_count + nodes
    } else {
        in_new
    };
    let needed = nodes.max(pods.div_ceil(1usize << (new.max_prefix_len() - block).min(32)));
    let blocks = usize::try_from(cidr::subnet_count(new, block)).unwrap_or(usize::MAX);
    let code = match blocks {
        _ if blocks < needed && survey.is_underway() => Code::RangeTooSmall,
        _ if blocks < 2 * needed => Code::RangeTight,
        _ => return None,
    };
    let roomy = block.saturating_sub((4 * needed).next_power_of_two().ilog2() as u8);
    let message = format!(
        "{new} holds {} of /{block}. This cluster of {} and {} needs {needed}, and more as it grows.",
        counted(blocks, "block"),
        counted(nodes, "node"),
        counted(pods - nodes, "pod"),
    );
    Some(Finding::new(
        code,
        message,
        space.offer(IpNet::new(new.network(), roomy).ok()?.trunc()),
    ))
}
