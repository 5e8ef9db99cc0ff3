//! Hands the pods from the old Calico pool to a new one, and back.

use super::survey::Survey;
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::plan::{
    Action, Code, Condition, Draft, Effect, Finding, Move, Place, RollbackStep, Step, Target,
    Tunnels,
};
use crate::platform::calico::{self, POOL, Pool};
use crate::text::listed;

const CREATE: &str = "create-pool";

pub(super) fn check(survey: &Survey<'_>) -> Vec<Finding> {
    let place = |pool: &Pool<'_>| Place::object(&pool.object.id).with(pool.range);
    let others = survey
        .other_pools
        .iter()
        .filter(|pool| !pool.is_for_load_balancers())
        .map(place);
    let Some(model) = survey.model_pool() else {
        let unclear = Finding::new(
            Code::PoolUnclear,
            "Nothing in the snapshot says which of these pools the pods are to leave.",
            "Name its range in the intent, under `previous`. If a plan was being applied, resume it from its journal instead.",
        );
        let none = Finding::new(
            Code::PoolUnclear,
            "Calico has no IPv4 pool, so there are no settings for the new one to copy.",
            "Restart calico-node, which makes a pool when there is none. Then take a new snapshot.",
        );
        return vec![unclear.if_found_at(others).unwrap_or(none)];
    };
    let rivals = survey
        .old_pools
        .iter()
        .filter(|pool| survey.new_pool.is_some() || pool.is_in_use());
    let differing = rivals.filter_map(|pool| {
        let settings = model.differences(pool);
        (!settings.is_empty()).then(|| {
            Place::object(&pool.object.id).with(format!("differs in {}", listed(settings)))
        })
    });
    let difference = match survey.new_pool {
        Some(_) => Finding::new(
            Code::PoolSettingsDiffer,
            format!(
                "{} already has the new range, but not the old pool's settings. The plan keeps it as it is.",
                model.object.id
            ),
            "Unless that is meant, edit it first: a pool that omits its encapsulation or natOutgoing has them off.",
        ),
        None => Finding::new(
            Code::PoolUnclear,
            format!(
                "The old range has several pools, and one new pool cannot have the settings of both these and {}.",
                model.object.id
            ),
            format!(
                "Create a pool for {} with the settings that all pods should have. Then take a new snapshot.",
                survey.new
            ),
        ),
    };
    let left = Finding::new(
        Code::OtherPool,
        "The plan leaves these pools and their pods alone. kube-proxy masquerades their Service traffic, as it is from outside the pod range.",
        "To retire one as well, name its range in the intent, under `previous`.",
    );
    let brakes = survey.new_pool.iter().flat_map(|pool| {
        pool.brakes()
            .map(|(key, ..)| Place::object(&pool.object.id).with(key))
    });
    let braked = Finding::new(
        Code::PoolUnclear,
        "This setting keeps the new range's pool from giving pods an address.",
        "Remove it, and take a new snapshot.",
    );
    [
        braked.if_found_at(brakes),
        difference.if_found_at(differing),
        left.if_found_at(others),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// The name for a pool of the new range, such as `pods-10-2-0-0-16`.
fn free_name(survey: &Survey<'_>) -> String {
    let mut name = format!("pods-{}", survey.new).replace(['.', ':', '/'], "-");
    while survey.snapshot.get(&POOL.named("", &name)).is_some() {
        name += "-new";
    }
    name
}

pub(super) fn new_pool(survey: &Survey<'_>) -> Target {
    survey.new_pool.as_ref().map_or_else(
        || Target::created(POOL.named("", &free_name(survey)), CREATE),
        |pool| Target::of(pool.object),
    )
}

/// An old pool as the rollback meets it: the same object, or the one that the rollback made again.
fn restored(pool: &Pool<'_>) -> Target {
    Target {
        created_by: Some(format!("restore-pool-{}", pool.name())),
        ..Target::of(pool.object)
    }
}

fn set_disabled(
    name: &str,
    why: &str,
    target: Target,
    before: Option<bool>,
    after: Option<bool>,
) -> Step {
    let (before, after) = (before.map(Into::into), after.map(Into::into));
    Step::new(
        name,
        why,
        Action::SetField {
            target,
            field: FieldPath::of("spec.disabled"),
            before,
            after,
            default: Some(Box::new(false.into())),
        },
    )
}

/// Has a pool that someone else made record the old ones, which the files' edits would leave unrecognisable.
pub(super) fn mark(survey: &Survey<'_>, draft: &mut Draft) -> Result<Option<RollbackStep>> {
    let is_unmarked = |new: &&Pool<'_>| {
        survey
            .old_pools
            .iter()
            .any(|old| !old.is_default() && !new.replaces(old))
    };
    let Some(new) = survey.new_pool.as_ref().filter(is_unmarked) else {
        return Ok(None);
    };
    let (field, before, after) =
        new.marking(&Vec::from_iter(survey.old_pools.iter().map(Pool::name)));
    let action = Action::SetField {
        target: new_pool(survey),
        field,
        before,
        after: Some(after),
        default: None,
    };
    draft
        .edit(Step::new(
            "mark-pool",
            "If the move is interrupted, a new plan still knows which pools to retire.",
            action,
        ))
        .map(Some)
}

/// Steps that lift the brakes of the pool to which pods return, or put them on again.
fn brakes(survey: &Survey<'_>, lift: bool) -> Vec<Step> {
    let Some(home) = survey.old_pools.first() else {
        return Vec::new();
    };
    let step = |(key, stop, default): (&str, &str, &str)| {
        let (name, why, before, after) = match lift {
            true => ("lift", "Pods go back to it.", stop, default),
            false => ("reset", "It was so before the plan.", default, stop),
        };
        let (field, before, after) = (
            FieldPath::of("spec").keys(key),
            Some(before.into()),
            Some(after.into()),
        );
        Step::new(
            &format!("{name}-{key}"),
            why,
            Action::SetField {
                target: restored(home),
                field,
                before,
                after,
                default: None,
            },
        )
    };
    home.brakes().map(step).collect()
}

/// Makes the new pool the only one of these that gives out addresses. Gives the ids of the steps.
pub(super) fn switch(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<String>> {
    let mut steps = Vec::new();
    match (&survey.new_pool, survey.old_pools.first()) {
        (Some(pool), _) if !pool.is_enabled() => {
            steps.push(set_disabled(
                "enable-pool",
                "Pods need a pool to move to.",
                new_pool(survey),
                Some(true),
                None,
            ));
        }
        (None, Some(old)) => {
            let replaced: Vec<&str> = survey.old_pools.iter().map(Pool::name).collect();
            let manifest = old.successor(&free_name(survey), survey.new, &replaced);
            let why = format!(
                "It copies the settings of {}, so encapsulation and NAT stay as they are.",
                old.name()
            );
            steps.push(Step::new(CREATE, why, Action::Create { manifest }));
        }
        _ => {}
    }
    for pool in survey.old_pools.iter().filter(|pool| pool.is_enabled()) {
        let why = "A disabled pool gives out no more addresses, while its pods keep theirs and stay reachable.";
        steps.push(set_disabled(
            &format!("disable-pool-{}", pool.name()),
            why,
            Target::of(pool.object),
            pool.disabled(),
            Some(true),
        ));
    }
    steps.into_iter().map(|step| draft.push(step)).collect()
}

/// The wait that follows the disabling of a pool.
pub(super) fn await_tunnels(name: &str, survey: &Survey<'_>, ranges: Move) -> Step {
    let node_annotations = calico::tunnel_annotations(ranges.new);
    let effect = Effect::MoveNodeAddresses {
        annotations: node_annotations.clone(),
        ranges: ranges.clone(),
    };
    let condition = Condition::TunnelsMoved(Tunnels {
        agent: calico::agent(),
        ranges,
        node_annotations,
    });
    let why = "As soon as its pool is disabled, every node takes another tunnel address, and its Felix restarts.";
    Step::new(
        name,
        why,
        Action::wait(condition, 5 + 2 * survey.nodes.len() as u64),
    )
    .with_effects([effect])
}

/// Steps that check that some ranges are unused, and then release their blocks.
fn release(prefix: &str, ranges: &Move) -> Vec<Step> {
    let node_annotations = calico::tunnel_annotations(ranges.new);
    let unused = Action::wait(
        Condition::RangeUnused {
            ranges: ranges.clone(),
            node_annotations,
        },
        10,
    );
    let mut steps = vec![Step::new(
        &format!("{prefix}check-unused"),
        "Whatever still had such an address would lose its network.",
        unused,
    )];
    for (kind, field) in calico::ALLOCATIONS {
        let (api_version, field) = (kind.api_version.to_owned(), FieldPath::of(field));
        let action = Action::DeleteInRange {
            api_version,
            kind: kind.name.into(),
            field,
            ranges: ranges.clone(),
        };
        let why = "Deleting a pool through its CRD leaves these records behind.";
        steps.push(Step::new(
            &format!("{prefix}delete-{}", kind.name.to_lowercase()),
            why,
            action,
        ));
    }
    steps
}

/// Deletes the old blocks and pools. Gives the entries that bring the pools back, disabled.
pub(super) fn retire(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    if !survey.ranges.old.is_empty() {
        release("", &survey.ranges)
            .into_iter()
            .try_for_each(|step| draft.push(step).map(drop))?;
    }
    let mut undo = Vec::new();
    for pool in &survey.old_pools {
        let why = "It is empty now. Only this object goes: Calico's CRDs and your policies stay.";
        let routes = Effect::NotShown {
            what: "Calico's routes, tunnel devices, blocks and chains move to the new range."
                .into(),
        };
        let delete = Step::new(
            &format!("delete-pool-{}", pool.name()),
            why,
            Action::Delete {
                target: Target::of(pool.object),
            },
        );
        let id = draft.push(delete.with_effects([routes]))?;
        let restore = Action::Create {
            manifest: pool.retired(),
        };
        undo.push(
            Step::new(
                &format!("restore-pool-{}", pool.name()),
                "Pods need it to go back to.",
                restore,
            )
            .triggered_by([&id]),
        );
    }
    Ok(undo)
}

/// The move that takes the pods back, if an old pool is there to take them.
pub(super) fn way_back(survey: &Survey<'_>) -> Option<Move> {
    survey.old_pools.first().map(|home| Move {
        old: vec![survey.new],
        new: home.range,
    })
}

/// The rollback's first part: the old pools give out the addresses again. `moving` are the steps that let pods move.
pub(super) fn switch_back(survey: &Survey<'_>, moving: &[String]) -> Vec<RollbackStep> {
    let mut steps = brakes(survey, true);
    // If none was enabled, one must be for as long as the pods take to return.
    for (_, pool) in survey
        .old_pools
        .iter()
        .enumerate()
        .filter(|(index, pool)| pool.is_enabled() || *index == 0)
    {
        let after = pool.disabled().filter(|_| pool.is_enabled());
        steps.push(set_disabled(
            &format!("enable-pool-{}", pool.name()),
            "Pods go back to it.",
            restored(pool),
            Some(true),
            after,
        ));
    }
    if survey.new_pool.is_some() || !steps.is_empty() {
        let enabled = survey
            .new_pool
            .as_ref()
            .and_then(Pool::disabled)
            .filter(|disabled| !disabled);
        steps.push(set_disabled(
            "disable-new-pool",
            "No more pods may land in it.",
            new_pool(survey),
            enabled,
            Some(true),
        ));
    }
    steps
        .into_iter()
        .map(|step| step.triggered_by(moving))
        .collect()
}

/// The rollback's last part, once the pods are back: each pool ends as it began.
pub(super) fn settle_back(survey: &Survey<'_>, moving: &[String]) -> Vec<RollbackStep> {
    let why = "It was so before the plan.";
    let mut steps = Vec::new();
    match (&survey.new_pool, way_back(survey)) {
        (Some(pool), _) if pool.is_enabled() => {
            steps.push(set_disabled(
                "enable-new-pool",
                why,
                new_pool(survey),
                Some(true),
                pool.disabled(),
            ));
        }
        (None, Some(back)) => {
            steps.extend(release("undo-", &back));
            steps.push(Step::new(
                "delete-new-pool",
                "The plan made it.",
                Action::Delete {
                    target: new_pool(survey),
                },
            ));
        }
        _ => {}
    }
    steps.extend(brakes(survey, false));
    if let Some(home) = survey.old_pools.first().filter(|home| !home.is_enabled()) {
        steps.push(set_disabled(
            &format!("disable-again-{}", home.name()),
            why,
            restored(home),
            None,
            Some(true),
        ));
    }
    steps
        .into_iter()
        .map(|step| step.triggered_by(moving))
        .collect()
}
