//! Writes the steps of a move between IP pools in their order, and those of its rollback.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::json;

use super::FORMER_RANGES;
use super::survey::Survey;
use crate::action::{Action, EvictPodsInRange};
use crate::distro::RestartRollback;
use crate::error::Result;
use crate::jobs::blocks::probe;
use crate::jobs::change_cidr::{progress_annotations, source_addresses};
use crate::kube_proxy::Masquerading;
use crate::plan::{Draft, RollbackStep, Step};
use crate::ranges::RangeMove;

pub(super) fn write(survey: &Survey<'_>, draft: &mut Draft) -> Result<()> {
    let settings = survey.settings_to_change();
    let pod_move = survey.pod_move();

    draft.start_phase("Record what the move replaces");
    let undo_pool_annotation = survey.pools.remember_old_pools(draft)?;
    let undo_annotations = write_annotations(survey, draft)?;

    let mut undo_prepare = Vec::new();
    if let Some(settings) = settings {
        undo_prepare = settings.prepare(&pod_move, draft)?;
    }
    let undo_kube_proxy_mode = source_addresses::preserve(
        survey.move_inputs,
        survey.network,
        &survey.masquerading,
        draft,
    )?;
    let mut undo_settings = Vec::new();
    let mut undo_restarts = RestartRollback::default();
    if let Some(settings) = settings {
        undo_settings = settings.write_settings(&pod_move, draft)?;
        undo_restarts = settings.restart_with_new_range(&pod_move, draft)?;
    }

    draft.start_phase(&format!(
        "Switch {} to the new pool",
        survey.move_inputs.setup.network.name()
    ));
    let switch = survey.pools.switch(&survey.ranges, draft)?;
    probe_new_range(survey, draft)?;

    // The move that a rollback makes. There is none if the old pool has already been deleted.
    let old_pool = survey.pools.old_ranges().first().copied();
    let reverse_move = old_pool.map(|old| RangeMove {
        old: vec![survey.ranges.new],
        new: old,
    });
    let no_way_back = reverse_move
        .is_none()
        .then_some("The pool that these pods came from no longer exists.");
    draft.start_phase_with("Recreate the pods", no_way_back);
    let mut move_back_triggers = switch.step_ids;
    if survey.evicts_pods() {
        let eviction = evict_pods(survey, draft)?;
        if reverse_move.is_some() {
            move_back_triggers.push(eviction);
        }
    }
    survey.pods.to_move.delete_unmanaged(
        "The pod would lose its network when the old pool is deleted.",
        draft,
    )?;

    draft.start_phase("Remove the old range");
    let undo_retirement = survey.pools.retire(&survey.ranges, draft)?;
    if let Some(settings) = settings {
        let undo_finish = settings.finish(&pod_move, draft)?;
        draft.add_rollback(undo_finish);
    }

    // The rollback is the same move in the other direction. It is not these steps in reverse.
    draft.add_rollback(undo_retirement);
    draft.add_rollback(undo_restarts.undo_before_pods_return);
    draft.add_rollback(undo_settings);
    let mut move_back = switch.undo_before_pods_return;
    if let Some(reverse_move) = reverse_move {
        move_back.extend(return_pods(reverse_move, survey.pods.has_dns));
    }
    move_back.extend(switch.undo_after_pods_return);
    draft.add_rollback(
        move_back
            .into_iter()
            .map(|step| step.triggered_by(&move_back_triggers)),
    );
    draft.add_rollback(switch.undo_agent);
    // kube-proxy may recognise local pods by their range again only once the pods are back in the
    // old range.
    draft.add_rollback(undo_kube_proxy_mode);
    draft.add_rollback(undo_restarts.undo_after_pods_return);
    draft.add_rollback(undo_prepare);
    draft.add_rollback(undo_annotations);
    draft.add_rollback(undo_pool_annotation);
    Ok(())
}

/// Saves the old ranges and kube-proxy's settings in annotations on the network's DaemonSet,
/// because later steps overwrite them.
fn write_annotations(survey: &Survey<'_>, draft: &mut Draft) -> Result<Option<RollbackStep>> {
    let daemon_set = survey.network.daemon_set();
    let old_pools = survey.pools.old_ranges();
    let mut annotations = json!({});
    if survey.settings_to_change().is_some() && !old_pools.is_empty() {
        let saved_ranges =
            progress_annotations::read(survey.move_inputs.snapshot, &daemon_set, FORMER_RANGES)?
                .unwrap_or_default();
        let mut ranges: BTreeSet<String> = saved_ranges
            .split_terminator(',')
            .map(str::to_owned)
            .collect();
        ranges.extend(old_pools.iter().map(IpNet::to_string));
        annotations[FORMER_RANGES] = Vec::from_iter(ranges).join(",").into();
    }
    if let Masquerading::Avoidable { former_settings } = &survey.masquerading {
        annotations[source_addresses::FORMER_SETTINGS] = former_settings.to_string().into();
    }
    progress_annotations::write(
        "mark-move",
        progress_annotations::WHY_WRITE,
        &daemon_set,
        &annotations,
        draft,
    )
}

/// Adds a probe of the new range, unless the plan neither moves anything nor restarts a unit.
fn probe_new_range(survey: &Survey<'_>, draft: &mut Draft) -> Result<()> {
    let restarts_units = draft
        .steps()
        .any(|step| matches!(step.action, Action::RestartUnit(_)));
    if !survey.is_old_range_in_use() && !restarts_units {
        return Ok(());
    }
    // A DNS pod whose pool has been deleted may be out of reach until it is recreated.
    let pods_have_pool = !survey.pools.old_ranges().is_empty() || survey.pods.to_move.count() == 0;
    let checks_dns = survey.pods.has_dns && pods_have_pool;
    let why = "If the new range does not work, the plan stops here, before any pod has moved.";
    draft.add_step(probe::pod_network(
        "probe-new-range",
        why,
        &survey.ranges,
        checks_dns,
    ))?;
    Ok(())
}

/// Adds the eviction and the probe that follows it. Returns the id of the eviction.
fn evict_pods(survey: &Survey<'_>, draft: &mut Draft) -> Result<String> {
    let why = "A pod's IP never changes, so each pod must be replaced. They are evicted one at a \
        time, within their disruption budgets.";
    let id = draft.add_step(Step::new(
        "recreate-pods",
        why,
        EvictPodsInRange {
            ranges: survey.ranges.clone(),
            rolling_restarts: false,
        },
    ))?;
    let why = "The old range is removed only if this check passes.";
    draft.add_step(probe::pod_network(
        "probe-after-move",
        why,
        &survey.ranges,
        survey.pods.has_dns,
    ))?;
    Ok(id)
}

/// The rollback's steps that move the pods back to the old pool, and then probe it.
fn return_pods(reverse_move: RangeMove, checks_dns: bool) -> [Step; 2] {
    let probe = probe::pod_network(
        "undo-probe",
        "The old range must work again.",
        &reverse_move,
        checks_dns,
    );
    let evict = Step::new(
        "undo-recreate-pods",
        "The pods return to the old pool.",
        EvictPodsInRange {
            ranges: reverse_move,
            rolling_restarts: false,
        },
    );
    [evict, probe]
}
