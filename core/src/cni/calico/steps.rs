//! The steps that switch address allocation from Calico's old pools to a new one and delete the old
//! pools, with their rollback steps.

use serde_json::Value;

use super::kinds::{ALLOCATION_RECORDS, POOL};
use super::pool::Pool;
use super::survey::{Survey, tunnel_annotations};
use super::{daemon_set, default_pool_field};
use crate::action::wait::{RangeUnused, RolledOut, TunnelsMoved, Wait};
use crate::action::{
    Action, Create, Delete, DeleteInRange, Effect, RestartDaemonSet, SetField, Target,
};
use crate::cni::PoolSwitch;
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::plan::{Change, Draft, RollbackStep, Step};
use crate::ranges::RangeMove;
use crate::snapshot::Snapshot;
use crate::snapshot::views::NODE;

const CREATE_POOL_STEP: &str = "create-pool";
const RANGE_UNUSED_TIMEOUT_MINUTES: u64 = 10;
const WHY_RESTORE_SETTING: &str = "The pool had this setting before the plan.";
const WHY_REOPEN_POOL: &str = "The pods return to this pool.";

/// The pool of the new range. One that the plan creates has a name such as `pods-10-2-0-0-16`.
pub(super) fn new_pool_target(survey: &Survey<'_>) -> Target {
    if let Some(pool) = &survey.new_pool {
        return Target::of(pool.object);
    }
    let mut name = format!("pods-{}", survey.new).replace(['.', ':', '/'], "-");
    while survey.snapshot.get(&POOL.named("", &name)).is_some() {
        name += "-new";
    }
    Target::created(POOL.named("", &name), CREATE_POOL_STEP)
}

fn restore_step_name(pool: &Pool<'_>) -> String {
    format!("restore-pool-{}", pool.name())
}

/// The target for a rollback step on an old pool: the original object, or the one that the rollback
/// has recreated.
fn restored_target(pool: &Pool<'_>) -> Target {
    Target {
        created_by: Some(restore_step_name(pool)),
        ..Target::of(pool.object)
    }
}

/// The action that changes a pool's `spec.disabled`. `None` means that the field is absent, which
/// leaves the pool enabled.
pub(super) fn set_disabled(target: Target, before: Option<bool>, after: Option<bool>) -> SetField {
    SetField {
        target,
        field: FieldPath::of("spec.disabled"),
        before: before.map(Value::from),
        after: after.map(Value::from),
        default: Some(Box::new(false.into())),
    }
}

/// The timeout of a wait for calico-node: five minutes, plus two for each node.
fn rollout_minutes(snapshot: &Snapshot) -> u64 {
    5 + 2 * snapshot.all(NODE).count() as u64
}

/// If the new pool already exists, annotates it with the names of the pools that it replaces. Once
/// the distribution's files have the new range, nothing else would tell a later plan which pools
/// are old.
pub(super) fn remember_old_pools(
    survey: &Survey<'_>,
    draft: &mut Draft,
) -> Result<Option<RollbackStep>> {
    let Some(new_pool) = &survey.new_pool else {
        return Ok(None);
    };
    if survey
        .old_pools
        .iter()
        .all(|old| old.is_default() || new_pool.replaces(old))
    {
        return Ok(None);
    }
    let why = "If the move is interrupted, a new plan still knows which pools to retire.";
    draft
        .add_edit(Step::new(
            "mark-pool",
            why,
            new_pool.record_replaced(&survey.old_pool_names()),
        ))
        .map(Some)
}

pub(super) fn switch(
    survey: &Survey<'_>,
    ranges: &RangeMove,
    draft: &mut Draft,
) -> Result<PoolSwitch> {
    let undo_agent = draft.add_change(set_default_range(survey)?)?;
    let mut step_ids = Vec::new();
    for step in enable_new_pool(survey)
        .into_iter()
        .chain(disable_old_pools(survey))
    {
        step_ids.push(draft.add_step(step)?);
    }
    let reverse_move = survey.old_pools.first().map(|pool| RangeMove {
        old: vec![survey.new],
        new: pool.range,
    });
    if survey.nodes.iter().any(|tunnels| tunnels.may_move(ranges)) {
        let id = draft.add_step(await_tunnels(survey, ranges))?;
        if reverse_move.is_some() {
            step_ids.push(id);
        }
    }

    let mut undo_before_pods_return = reopen_old_pools(survey);
    if let Some(reverse_move) = &reverse_move {
        undo_before_pods_return.push(await_tunnels(survey, reverse_move).for_rollback());
    }
    Ok(PoolSwitch {
        step_ids,
        undo_before_pods_return,
        undo_after_pods_return: restore_pool_settings(survey, reverse_move.as_ref()),
        undo_agent,
    })
}

/// Sets the range in calico-node's DaemonSet, and waits for or triggers the restart of its pods.
fn set_default_range(survey: &Survey<'_>) -> Result<Change> {
    let Some(object) = survey.snapshot.get(&daemon_set()) else {
        return Ok(Change::default());
    };
    let Some(outdated_range) = survey.outdated_default_range() else {
        return Ok(Change::default());
    };
    let set_range = SetField {
        target: Target::of(object),
        field: default_pool_field(survey.new),
        before: Some(outdated_range.into()),
        after: Some(survey.new.to_string().into()),
        default: None,
    };
    let patch = Step::new(
        "patch-calico-node",
        "calico-node creates a pool with this range whenever it finds none.",
        set_range,
    );

    let why = "The pools must not change while calico-node's pods are being replaced.";
    let has_new_template = true;
    let rollout = roll_out(survey.snapshot, has_new_template, why)?;

    let rollout_again = rollout.clone().for_rollback().triggered_by([&patch.id]);
    let mut change = Change::of_edit(patch);
    change.steps.push(rollout);
    change.undo.push(rollout_again);
    Ok(change)
}

/// The step that waits until calico-node's pods have been replaced, or that replaces them if the
/// DaemonSet would not.
pub(super) fn roll_out(snapshot: &Snapshot, has_new_template: bool, reason: &str) -> Result<Step> {
    let mut rolls_out_by_itself = has_new_template;
    if let Some(object) = snapshot.get(&daemon_set()) {
        rolls_out_by_itself &=
            object.read::<Value>()?["spec"]["updateStrategy"]["type"] != "OnDelete";
    }
    let replace_pods: Action = if rolls_out_by_itself {
        let workload = daemon_set();
        Wait::new(RolledOut { workload }, rollout_minutes(snapshot)).into()
    } else {
        RestartDaemonSet::new(daemon_set(), None).into()
    };
    let effect = Effect::not_shown("The pods of calico-node are replaced.");
    Ok(Step::new("roll-calico-node", reason, replace_pods).with_effects([effect]))
}

/// The step that enables the new pool or, if there is none, creates it from the first old pool.
fn enable_new_pool(survey: &Survey<'_>) -> Option<Step> {
    let target = new_pool_target(survey);
    match (&survey.new_pool, survey.old_pools.first()) {
        (Some(pool), _) if !pool.is_enabled() => Some(Step::new(
            "enable-pool",
            "Pods need a pool to move to.",
            set_disabled(target, Some(true), None),
        )),
        (None, Some(old)) => {
            let manifest = old.successor(&target.object.name, survey.new, &survey.old_pool_names());
            let why = format!(
                "It copies the settings of {}, so encapsulation and NAT stay as they are.",
                old.name()
            );
            Some(Step::new(CREATE_POOL_STEP, why, Create::new(manifest)))
        }
        _ => None,
    }
}

fn disable_old_pools(survey: &Survey<'_>) -> Vec<Step> {
    let why = "A disabled pool gives out no more addresses, while its pods keep theirs and stay \
        reachable.";
    let disable = |pool: &Pool<'_>| {
        Step::new(
            &format!("disable-pool-{}", pool.name()),
            why,
            set_disabled(Target::of(pool.object), pool.disabled_field(), Some(true)),
        )
    };
    survey
        .old_pools
        .iter()
        .filter(|pool| pool.is_enabled())
        .map(disable)
        .collect()
}

fn await_tunnels(survey: &Survey<'_>, ranges: &RangeMove) -> Step {
    let node_annotations = tunnel_annotations(ranges.new);
    let effect = Effect::MoveNodeAddresses {
        annotations: node_annotations.clone(),
        ranges: ranges.clone(),
        node: None,
    };
    let moved = TunnelsMoved {
        node: None,
        daemon_set: daemon_set(),
        ranges: ranges.clone(),
        node_annotations,
    };
    let why = "As soon as its pool is disabled, every node takes another tunnel address, and its \
        Felix restarts.";
    Step::new(
        "await-tunnels",
        why,
        Wait::new(moved, rollout_minutes(survey.snapshot)),
    )
    .with_effects([effect])
}

/// Checks that the old ranges are unused, and then deletes Calico's records of their blocks.
pub(super) fn release_blocks(ranges: &RangeMove) -> Vec<Step> {
    let family = ranges.old.first().copied().unwrap_or(ranges.new);
    let unused = RangeUnused {
        ranges: ranges.clone(),
        node_annotations: tunnel_annotations(family),
    };
    let mut steps = vec![Step::new(
        "check-unused",
        "Anything that still had an address in this range would lose its network.",
        Wait::new(unused, RANGE_UNUSED_TIMEOUT_MINUTES),
    )];
    for record in ALLOCATION_RECORDS {
        let delete = DeleteInRange {
            api_version: record.kind.api_version.into(),
            kind: record.kind.name.into(),
            field: FieldPath::of(record.block_field),
            ranges: ranges.clone(),
        };
        let why = "Deleting a pool through its CRD leaves these records behind.";
        steps.push(Step::new(
            &format!("delete-{}", record.kind.name.to_lowercase()),
            why,
            delete,
        ));
    }
    steps
}

/// Deletes the old pools and their allocation records. The rollback recreates the pools disabled,
/// as they were just before their deletion.
pub(super) fn retire(
    survey: &Survey<'_>,
    ranges: &RangeMove,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    if !ranges.old.is_empty() {
        draft.add_steps(release_blocks(ranges))?;
    }
    let mut undo = Vec::new();
    for pool in &survey.old_pools {
        let why = "The pool is empty now. Only this object is deleted: Calico's CRDs and your \
            policies stay.";
        let effect = Effect::not_shown(
            "Calico's routes, tunnel devices, blocks and chains move to the new range.",
        );
        let delete = Step::new(
            &format!("delete-pool-{}", pool.name()),
            why,
            Delete {
                target: Target::of(pool.object),
            },
        );
        let id = draft.add_step(delete.with_effects([effect]))?;
        let restore = Step::new(
            &restore_step_name(pool),
            "The pods need this pool to return to.",
            Create::new(pool.disabled_manifest()),
        );
        undo.push(restore.triggered_by([&id]));
    }
    Ok(undo)
}

fn set_spec_field(pool: &Pool<'_>, key: &str, before: &str, after: &str) -> SetField {
    SetField {
        target: restored_target(pool),
        field: FieldPath::of("spec").key(key),
        before: Some(before.into()),
        after: Some(after.into()),
        default: None,
    }
}

/// The first part of a rollback: the old pools give out the addresses again, and the new one does
/// not.
fn reopen_old_pools(survey: &Survey<'_>) -> Vec<Step> {
    let mut steps = Vec::new();
    for (index, pool) in survey.old_pools.iter().enumerate() {
        // The first pool must take the pods back, even if it was out of use before the plan.
        let takes_pods_back = index == 0;
        if takes_pods_back {
            for restriction in pool.restrictions() {
                let lift = set_spec_field(
                    pool,
                    restriction.key,
                    restriction.value,
                    restriction.default,
                );
                steps.push(Step::new(
                    &format!("lift-{}", restriction.key),
                    WHY_REOPEN_POOL,
                    lift,
                ));
            }
        }
        if takes_pods_back || pool.is_enabled() {
            let enable = set_disabled(restored_target(pool), Some(true), enabled_value(pool));
            steps.push(Step::new(
                &format!("enable-pool-{}", pool.name()),
                WHY_REOPEN_POOL,
                enable,
            ));
        }
    }
    if survey.model_pool().is_some() {
        let disable = set_disabled(
            new_pool_target(survey),
            survey.new_pool.as_ref().and_then(enabled_value),
            Some(true),
        );
        steps.push(Step::new(
            "disable-new-pool",
            "No more pods may get an address from the new pool.",
            disable,
        ));
    }
    steps
}

/// What `spec.disabled` is while a pool is enabled: `false` if it was written so, and otherwise
/// absent.
fn enabled_value(pool: &Pool<'_>) -> Option<bool> {
    pool.disabled_field().filter(|is_disabled| !is_disabled)
}

/// The last part of a rollback, once the pods are back: each pool ends as it began.
fn restore_pool_settings(survey: &Survey<'_>, reverse_move: Option<&RangeMove>) -> Vec<Step> {
    let mut steps = Vec::new();
    let target = new_pool_target(survey);
    match (&survey.new_pool, reverse_move) {
        (Some(pool), _) if pool.is_enabled() => steps.push(Step::new(
            "enable-new-pool",
            WHY_RESTORE_SETTING,
            set_disabled(target, Some(true), pool.disabled_field()),
        )),
        (None, Some(reverse_move)) => {
            steps.extend(
                release_blocks(reverse_move)
                    .into_iter()
                    .map(Step::for_rollback),
            );
            steps.push(Step::new(
                "delete-new-pool",
                "The plan created this pool.",
                Delete { target },
            ));
        }
        _ => {}
    }
    let Some(pool) = survey.old_pools.first() else {
        return steps;
    };
    for restriction in pool.restrictions() {
        let reset = set_spec_field(
            pool,
            restriction.key,
            restriction.default,
            restriction.value,
        );
        steps.push(Step::new(
            &format!("reset-{}", restriction.key),
            WHY_RESTORE_SETTING,
            reset,
        ));
    }
    if !pool.is_enabled() {
        steps.push(Step::new(
            &format!("disable-again-{}", pool.name()),
            WHY_RESTORE_SETTING,
            set_disabled(restored_target(pool), None, Some(true)),
        ));
    }
    steps
}
