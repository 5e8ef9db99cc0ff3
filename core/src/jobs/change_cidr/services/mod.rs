//! Moves the Services to another range.
//!
//! A cluster IP cannot be edited, so each Service is deleted and created again. Running pods keep
//! using the old IPs of DNS and of the API. So each Service keeps its old IP as an external IP
//! until all pods have been replaced.

mod admission;
mod allocator;
mod assignment;
mod checks;
mod identities;
mod pods;
mod recreate;
mod service_cidrs;
mod steps;
mod survey;
mod trial;

use super::checks::{no_range_of_family, unready_nodes};
use super::{MoveInputs, address_space, summary};
use crate::cidr;
use crate::error::Result;
use crate::jobs::blocks::batches;
use crate::plan::Draft;
use crate::ranges::{RangeReplacement, RangeUse};
use crate::text::{counted, listed};
pub(super) use checks::size as check_size;
pub(super) use service_cidrs::SecondRange;
use steps::Outcome;
use survey::Survey;
pub(super) use survey::is_unfinished;

/// When the same plan moves the pods to another range.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PodsMove {
    Never,
    Earlier,
    /// In a gap that this part leaves, if the pods keep working meanwhile.
    InBetween,
}

pub(super) fn plan(
    move_inputs: MoveInputs<'_>,
    pods_move: PodsMove,
    draft: &mut Draft,
) -> Result<Vec<RangeReplacement>> {
    let mut survey = Survey::take(move_inputs, pods_move)?;
    assign_ips(&mut survey, draft)?;
    let services = counted(survey.ips.services.len(), "Service");
    let platform = summary::platform(move_inputs)?;
    draft.summary().subject = format!("{platform}: {services} with a cluster IP.");
    if survey.is_old_range_in_use {
        draft.add_findings(allocator::check(&survey)?);
        survey.nodes_needing_dual_write_disabled =
            allocator::nodes_needing_dual_write_disabled(&survey)?;
    }
    if draft.is_blocked() {
        return Ok(Vec::new());
    }

    survey.keeps_old_ips = admission::allows_old_ips(&survey)?;
    let lowered = survey.divide_nodes()?;
    let outcome = steps::write(&survey, draft)?;
    if outcome.changes_dns {
        batches::describe(
            "The kubelets restart",
            &survey.node_batches,
            draft.summary(),
        );
    }
    draft.add_findings(lowered.filter(|_| outcome.changes_dns));
    draft.add_findings(admission::check_webhooks(&survey, outcome.replaces_pods)?);
    draft.add_findings(admission::check_balancer_class(&survey));
    draft.add_findings(checks::stray_dns(&survey)?);
    if draft.has_steps() {
        draft.add_findings(unready_nodes(move_inputs.snapshot)?);
        describe(&survey, &outcome, draft);
        survey.with_service_move(|service_move| {
            move_inputs
                .setup
                .distro
                .service_range()
                .report_consequences(service_move, draft)
        })?;
        draft.add_findings(checks::costs(&survey, outcome.replaces_pods)?);
        if outcome.replaces_pods {
            pods::report_consequences(&survey, draft)?;
        }
        if !survey.nodes_needing_dual_write_disabled.is_empty() {
            draft.add_findings([allocator::gate_is_added()]);
        }
    }
    Ok(survey.replacements)
}

/// Checks each new range, and gives each Service its IP in that range.
fn assign_ips(survey: &mut Survey<'_>, draft: &mut Draft) -> Result<()> {
    let move_inputs = survey.move_inputs;
    let pod_ranges = address_space::pod_ranges(move_inputs)?;
    for replacement in &mut survey.replacements {
        let new = replacement.new;
        let has_range_in_family_of = survey
            .configured
            .iter()
            .any(|&range| cidr::same_family(range, new));
        if !has_range_in_family_of {
            draft.add_findings([no_range_of_family(new, "Services")]);
        }
        let space = address_space::around(
            move_inputs,
            new,
            replacement.old.clone(),
            pod_ranges.clone(),
        )?;
        replacement.external_networks = space.external_networks();
        draft.add_findings(space.check());
        draft.add_findings(checks::size(
            new,
            move_inputs.setup.distro,
            survey.has_service_cidrs,
        ));
        draft.add_findings(survey.ips.assign(replacement, survey.api_address, &space));

        let old = Vec::from_iter(replacement.old.iter().copied());
        let summary = draft.summary();
        let is_new_in_use = old.is_empty();
        let rows = space.usage(&old, RangeUse::Services, is_new_in_use);
        summary.address_space.extend(rows);
        summary.title = summary::title(move_inputs.intent, &old);
    }
    Ok(())
}

fn describe(survey: &Survey<'_>, outcome: &Outcome, draft: &mut Draft) {
    let service_range = survey.move_inputs.setup.distro.service_range();
    let restarts_api = draft
        .steps()
        .any(|step| service_range.edits_api_server(step));
    let summary = draft.summary();

    let moved = survey.ips.moving().count();
    if moved > 0 {
        summary.changes.push(format!(
            "The plan deletes and recreates {}. Each keeps its ports, \
            labels, annotations and owners. It also keeps its offset in the range, if that IP is \
            free.",
            counted(moved, "Service")
        ));
        summary.disruption.push(if survey.keeps_old_ips {
            "Each Service fails for a moment while it is recreated.".into()
        } else {
            "Services and DNS fail from the first deletion until the pods are back.".into()
        });
    }
    if outcome.extends_certificate {
        let api = listed(survey.api_address);
        summary.changes.push(format!(
            "The API server's certificate gains the address {api}, and keeps its other names."
        ));
    }
    if restarts_api {
        summary.changes.push(
            "The range in the flags of the API servers and controller managers, \
            and in any NO_PROXY."
                .into(),
        );
        if survey.control_planes.len() == 1 {
            summary
                .disruption
                .push("The API is down while it restarts.".into());
        } else if !survey.has_service_cidrs {
            summary.disruption.push(
                "While the API servers have different ranges, creating a Service can fail.".into(),
            );
        }
    }
    if outcome.changes_dns {
        summary
            .changes
            .push("The DNS address of every kubelet.".into());
        summary.restarts.push("Each kubelet.".into());
    }
    if outcome.replaces_default_cidr {
        summary.changes.push(
            "The ServiceCIDR kubernetes is replaced. A temporary one holds the new range \
                meanwhile."
                .into(),
        );
    }
    if outcome.replaces_pods {
        summary
            .restarts
            .push(if survey.pods_move == PodsMove::InBetween {
                "Every other pod that has a controller, such as those on the hosts' network.".into()
            } else if survey.keeps_old_ips {
                "Every pod that has a controller, one at a time and within its disruption budget."
                    .into()
            } else {
                "Every pod that has a controller, all at once.".into()
            });
        let loss = "Each pod loses its open connections, and the contents of its emptyDir volumes.";
        summary.disruption.push(loss.into());
    }
    summary.undone_by.push(
        "Nothing moves a Service back. But a manifest that names its old \
        cluster IP can no longer be applied."
            .into(),
    );
}
