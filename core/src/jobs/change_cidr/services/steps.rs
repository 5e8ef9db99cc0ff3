//! Writes the steps of a move of the Services in their order, and those of its rollback.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::json;

use super::service_cidrs::ServiceCidrs;
use super::survey::{FORMER_RANGES, STALE_PODS, Survey, annotated_object};
use super::{PodsMove, recreate, trial};
use crate::action::services_with_old_ips;
use crate::action::wait::NodeNetworkWorks;
use crate::action::wait::{RecordRunningPods, RecordStalePods, Wait};
use crate::action::{Action, DropOldServiceIps, ReplaceAllPods};
use crate::cidr;
use crate::distro::ServiceMove;
use crate::error::Result;
use crate::jobs::blocks::probe;
use crate::jobs::change_cidr::{MoveInputs, progress_annotations};
use crate::plan::{Batch, Draft, RollbackStep, Step, triggers_of};
use crate::snapshot::views::NODE;

const NOTE_PODS_TIMEOUT_MINUTES: u64 = 5;

/// What the steps change, for the summary and the findings.
pub(super) struct Outcome {
    pub extends_certificate: bool,
    pub changes_dns: bool,
    pub replaces_pods: bool,
    pub replaces_default_cidr: bool,
}

pub(super) fn write(survey: &Survey<'_>, draft: &mut Draft) -> Result<Outcome> {
    survey.with_service_move(|service_move| write_phases(survey, service_move, draft))
}

fn write_phases(
    survey: &Survey<'_>,
    service_move: &ServiceMove<'_>,
    draft: &mut Draft,
) -> Result<Outcome> {
    let service_range = survey.move_inputs.setup.distro.service_range();
    let replaces_pods = must_replace_pods(survey, service_move, draft)?;
    let service_cidrs = ServiceCidrs::of(survey)?;

    draft.start_phase("Add the new address to the API server's certificate");
    let undo_annotations = write_annotations(survey, replaces_pods, draft)?;
    let undo_certificate = service_range.add_certificate_address(service_move, draft)?;

    draft.start_phase("Make the new range available");
    let undo_temporary = service_cidrs.create_temporary(survey, draft)?;
    let undo_flags = service_range.set_service_range(service_move, draft)?;
    let undo_trial = trial::add(survey, draft)?;
    if replaces_pods {
        let why = "A rollback replaces only the pods that start from now on.";
        draft.add_step(Step::new(
            "note-running-pods",
            why,
            Wait::new(RecordRunningPods {}, NOTE_PODS_TIMEOUT_MINUTES),
        ))?;
    }

    let undo_services = recreate::all(survey, draft)?;

    draft.start_phase("Give the kubelets the new DNS address");
    let undo_dns = service_range.set_cluster_dns(service_move, draft)?;

    draft.start_phase("Give the pod network the API's new address");
    let undo_network = give_network_the_api_address(survey, draft)?;

    // Without their old IPs, the Services are down until every pod has been replaced.
    let replaces_one_by_one = replaces_pods && survey.keeps_old_ips;
    if replaces_one_by_one {
        let why = "Any pod that starts from now on has the new addresses.";
        let note = Wait::new(RecordStalePods {}, NOTE_PODS_TIMEOUT_MINUTES);
        draft.add_step(Step::new("note-stale-pods", why, note))?;
        if survey.pods_move == PodsMove::InBetween {
            draft.leave_gap();
        }
    }

    draft.start_phase("Replace the pods");
    if replaces_one_by_one && !draft.has_gap() {
        replace_network_agents(survey, draft)?;
    }
    // No Service is in the old range any more, and a ServiceCIDR takes ten seconds to go.
    let lane = |name: &str| replaces_pods.then(|| Batch::new("replace", name));
    let renewal = replaces_pods.then(|| renew_pods(survey));
    draft.in_batch(lane("pods"), |draft| {
        draft.add_steps(renewal.clone())?;
        Ok(Vec::new())
    })?;
    let cidr_lane = lane("service-cidrs");
    let undo_default = draft.in_batch(cidr_lane.clone(), |draft| {
        service_cidrs.replace_default(draft)
    })?;
    let undo_temporary_deletion =
        draft.in_batch(cidr_lane, |draft| service_cidrs.delete_temporary(draft))?;
    let last_steps = drop_old_ips_and_probe(survey, replaces_pods)?;
    draft.add_steps(last_steps.clone())?;

    draft.start_phase("Remove the old range");
    let undo_stored_range = service_range.store_service_range(service_move, draft)?;
    let removals = json!({FORMER_RANGES: null, STALE_PODS: null});
    let undo_annotation_removal = progress_annotations::write(
        "unmark-move",
        progress_annotations::WHY_REMOVE,
        &annotated_object(),
        &removals,
        draft,
    )?;

    let outcome = Outcome {
        extends_certificate: !undo_certificate.is_empty(),
        changes_dns: !triggers_of(&undo_dns).is_empty(),
        replaces_pods,
        replaces_default_cidr: !undo_default.is_empty(),
    };
    // The rollback replaces pods only if a Service's IP or a kubelet's DNS address has changed.
    let ip_change_ids = BTreeSet::from_iter(triggers_of(undo_services.iter().chain(&undo_dns)));
    draft.add_rollback(undo_annotation_removal);
    draft.add_rollback(undo_stored_range);
    draft.add_rollback(undo_temporary_deletion);
    draft.add_rollback(undo_trial);
    draft.add_rollback(undo_flags);
    draft.add_rollback(undo_default);
    draft.add_rollback(undo_services);
    draft.add_rollback(undo_dns);
    draft.add_rollback(
        undo_network
            .into_iter()
            .map(|undo| undo.step.triggered_by(&ip_change_ids)),
    );
    draft.add_rollback(renewal.into_iter().chain(last_steps).map(|step| {
        sparing_older_pods(step)
            .for_rollback()
            .triggered_by(&ip_change_ids)
    }));
    draft.add_rollback(undo_temporary);
    draft.add_rollback(undo_certificate);
    draft.add_rollback(undo_annotations);
    Ok(outcome)
}

/// Returns the rollback steps, which have no triggers yet.
fn give_network_the_api_address(
    survey: &Survey<'_>,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let MoveInputs {
        snapshot, setup, ..
    } = survey.move_inputs;
    let Some(new) = survey.api_address else {
        return Ok(Vec::new());
    };
    // An interrupted run may have moved the API's Service already.
    let old_ranges = survey
        .replacements
        .iter()
        .flat_map(|replacement| &replacement.old);
    for old in old_ranges.filter_map(|&range| cidr::nth(range, 1)) {
        if old != new
            && let Some(change) = setup.network.follow_api_address(snapshot, old, new)?
        {
            return draft.add_change(change);
        }
    }
    Ok(Vec::new())
}

/// Adapts a step for the rollback. Pods that have run since before the first Service moved still
/// have the old IPs, which the rollback restores. So they need not be replaced.
fn sparing_older_pods(mut step: Step) -> Step {
    if let Action::ReplaceAllPods(replace) = &mut step.action {
        replace.spares_older_pods = true;
        replace.only_recorded_pods = false;
    }
    step
}

fn must_replace_pods(
    survey: &Survey<'_>,
    service_move: &ServiceMove<'_>,
    draft: &Draft,
) -> Result<bool> {
    if survey.moves_any_service() || survey.has_stale_pods {
        return Ok(true);
    }
    // No Service moves, but a kubelet may still have the old address of DNS. To find out, plan the
    // kubelets' edits in a scratch draft.
    let mut scratch = draft.part();
    // A step needs a phase, but nobody sees this one's title.
    scratch.start_phase("");
    let service_range = survey.move_inputs.setup.distro.service_range();
    service_range.set_cluster_dns(service_move, &mut scratch)?;
    Ok(scratch.has_steps())
}

/// Records the old ranges, and whether the pods must be replaced, in case the run is interrupted.
fn write_annotations(
    survey: &Survey<'_>,
    replaces_pods: bool,
    draft: &mut Draft,
) -> Result<Option<RollbackStep>> {
    if !replaces_pods && !survey.is_old_range_in_use {
        return Ok(None);
    }
    let old_ranges = survey
        .replacements
        .iter()
        .flat_map(|replacement| &replacement.old);
    let old_ranges = Vec::from_iter(old_ranges.map(IpNet::to_string)).join(",");
    let annotations = json!({
        FORMER_RANGES: survey.noted_ranges.as_ref().unwrap_or(&old_ranges),
        STALE_PODS: replaces_pods.then_some("true"),
    });
    progress_annotations::write(
        "mark-move",
        progress_annotations::WHY_WRITE,
        &annotated_object(),
        &annotations,
        draft,
    )
}

const WHY_REPLACE: &str = "A pod is given the IPs of DNS and of the Services when it starts, and keeps \
    them until it is replaced.";

fn replace_network_agents(survey: &Survey<'_>, draft: &mut Draft) -> Result<()> {
    let MoveInputs {
        snapshot, setup, ..
    } = survey.move_inputs;
    for batch in &survey.node_batches {
        for node in batch {
            if let Some(action) = setup.network.quick_agent_replacement(snapshot, node) {
                let mut step = Step::new("renew-agent", WHY_REPLACE, action);
                step.batch = Batch::among(batch, node);
                draft.add_step(step)?;
            }
        }
    }
    Ok(())
}

fn renew_pods(survey: &Survey<'_>) -> Step {
    let replace = ReplaceAllPods {
        at_once: !survey.keeps_old_ips,
        spares_older_pods: false,
        only_recorded_pods: survey.keeps_old_ips,
        rolling_restarts: false,
    };
    Step::new("renew-pods", WHY_REPLACE, replace)
}

/// The steps that take the Services' old IPs away, and check the result.
fn drop_old_ips_and_probe(survey: &Survey<'_>, replaces_pods: bool) -> Result<Vec<Step>> {
    let snapshot = survey.move_inputs.snapshot;
    let mut steps = Vec::new();
    let adds_old_ips = survey.moves_any_service() && survey.keeps_old_ips;
    if adds_old_ips || !services_with_old_ips(snapshot)?.is_empty() {
        steps.push(Step::new(
            "drop-old-addresses",
            "No pod uses the old IPs any more.",
            DropOldServiceIps {},
        ));
    }
    if replaces_pods {
        let nodes = snapshot
            .all(NODE)
            .map(|node| node.id.name.clone())
            .collect();
        let has_dns = survey.ips.services.iter().any(|service| service.is_dns());
        let works = NodeNetworkWorks {
            keeps_servers: false,
            nodes,
            dns: has_dns,
            is_down_before_run: false,
        };
        let why = "The network and DNS must work without the old IPs.";
        steps.push(probe::nodes("probe", why, works));
    }
    Ok(steps)
}
