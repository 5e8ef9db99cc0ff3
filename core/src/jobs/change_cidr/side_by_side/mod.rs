//! Moves the pods of a network that can have two IP pools at once, such as Calico.
//!
//! A new pool is created beside the old one, and the pods are evicted one at a time. The firewall
//! and kube-proxy are set up for both ranges from before the first pod moves until the last pod has
//! left the old range.

mod steps;
mod survey;

use ipnet::IpNet;
use serde_json::json;

use super::{
    MoveInputs, address_space, checks, firewall, progress_annotations, source_addresses, summary,
};
use crate::cni::PoolNetwork;
use crate::error::Result;
use crate::finding::Finding;
use crate::kube_proxy::Masquerading;
use crate::plan::Draft;
use crate::ranges::{RangeReplacement, RangeUse};
use crate::text::counted;
use survey::Survey;

/// The annotation on the network's DaemonSet that has the old pools' ranges during a move. Once a
/// distribution has restarted with the new range, nothing else shows the old ranges.
const FORMER_RANGES: &str = "kuberefit/former-pod-ranges";

/// Plans the move of one address family.
pub(super) fn plan(
    move_inputs: MoveInputs<'_>,
    network: &dyn PoolNetwork,
    new: IpNet,
    draft: &mut Draft,
) -> Result<Vec<RangeReplacement>> {
    let survey = Survey::take(move_inputs, network, new)?;
    let has_ipv6 =
        survey.pools.has_any_pool() && !network.has_ipv6_turned_off(move_inputs.snapshot)?;
    if new.addr().is_ipv6() && !has_ipv6 {
        draft.add_findings([checks::no_range_of_family(new, "pods")]);
        return Ok(Vec::new());
    }
    let summary = draft.summary();
    summary.title = summary::title(move_inputs.intent, &survey.ranges.old);
    summary.subject = summary::describe_pod_network(move_inputs, survey.pods.total_count)?;
    summary.address_space = survey.space.usage(
        &survey.ranges.old,
        RangeUse::Pods,
        survey.pools.has_new_pool(),
    );

    draft.add_findings(check(&survey)?);
    if draft.is_blocked() {
        return Ok(Vec::new());
    }
    steps::write(&survey, draft)?;
    report_consequences(&survey, draft)?;
    survey.pods.to_move.downtime.enable_rolling_restarts(draft);
    Ok(vec![survey.replacement])
}

fn check(survey: &Survey<'_>) -> Result<Vec<Finding>> {
    let snapshot = survey.move_inputs.snapshot;
    let mut findings = Vec::new();
    if survey.pods.to_move.count() > 0 {
        findings.extend(checks::cordoned_nodes(snapshot)?);
    }
    findings.extend(survey.settings.check_nodes()?);
    findings.extend(checks::unready_nodes(snapshot)?);

    let mut range_findings = survey.space.check();
    if !checks::has_blocker(&range_findings) {
        range_findings.extend(
            survey
                .settings
                .check_range(survey.ranges.new, &survey.space),
        );
    }
    let is_range_usable = !checks::has_blocker(&range_findings);
    findings.extend(range_findings);
    findings.extend(
        survey
            .pools
            .check(&survey.pool_request(), &survey.space, is_range_usable)?,
    );
    findings.extend(survey.pods.to_move.check());
    findings.extend(address_space::check_kept_pools(
        survey.move_inputs,
        &survey.ranges_left_alone,
    ));
    Ok(findings)
}

/// Adds the summary's lines, and the findings that follow from the steps.
fn report_consequences(survey: &Survey<'_>, draft: &mut Draft) -> Result<()> {
    survey
        .pools
        .describe(&survey.pool_request(), draft.summary());
    if let Some(settings) = survey.settings_to_change() {
        settings.report_consequences(&survey.pod_move(), draft)?;
    }

    let pods = &survey.pods.to_move;
    let summary = draft.summary();
    if survey.evicts_pods() {
        let evicted = counted(pods.replaced.len(), "pod");
        summary.restarts.push(format!(
            "{evicted}, one at a time and within their disruption budgets."
        ));
    }
    pods.describe_disruption(summary);
    if !pods.replaced.is_empty() && matches!(survey.masquerading, Masquerading::Unavoidable { .. })
    {
        summary.disruption.push(
            "During the move, some pods' calls to Services come from their \
            node's address, which a network policy may drop."
                .into(),
        );
    }

    let new = survey.ranges.new;
    let pod_range = survey.move_inputs.setup.distro.pod_range();
    let has_distro_rules = pod_range.forward_rule_comment().is_some();
    if new.addr().is_ipv4() && has_distro_rules {
        draft.add_findings(firewall::check(survey.move_inputs, new)?);
    }
    Ok(())
}

/// Plans the last part of the move, which comes once every address family has moved.
pub(super) fn end(
    move_inputs: MoveInputs<'_>,
    network: &dyn PoolNetwork,
    draft: &mut Draft,
) -> Result<()> {
    let undo_restore = source_addresses::restore(move_inputs, network, draft)?;
    let removals = json!({FORMER_RANGES: null, source_addresses::FORMER_SETTINGS: null});
    let undo_removal = progress_annotations::write(
        "unmark-move",
        progress_annotations::WHY_REMOVE,
        &network.daemon_set(),
        &removals,
        draft,
    )?;
    draft.add_rollback(undo_removal);
    draft.add_rollback(undo_restore);
    Ok(())
}
