//! Whether a plan may be applied at all, and whether it still fits its cluster.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::attempt::conflict;
use super::journal::Journal;
use super::schedule::Settings;
use crate::error::{Error, Result};
use crate::plan::{Action, Condition, Finding, Phase, Plan, Severity, State, Step};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{DAEMON_SET, DEPLOYMENT, STATEFUL_SET};
use crate::{jobs, text};

/// Refuses a plan that no cluster may be given. Otherwise, gives the UID that `kube-system` must have.
pub fn admit(plan: &Plan) -> Result<&str> {
    let open: BTreeSet<&str> = plan.open_risks().map(|risk| risk.code.as_str()).collect();
    let is_foreign = |action: &Action| match action {
        Action::RestartPods { owner, .. } => !owner.is(DAEMON_SET),
        Action::Wait {
            condition: Condition::TunnelsMoved(tunnels),
            ..
        } => !tunnels.agent.is(DAEMON_SET),
        Action::Wait {
            condition: Condition::RolledOut { workload },
            ..
        } => ![DAEMON_SET, DEPLOYMENT, STATEFUL_SET]
            .into_iter()
            .any(|kind| workload.is(kind)),
        _ => false,
    };
    let (code, message) = match (
        plan.cluster(),
        plan.every_step().find(|step| is_foreign(&step.action)),
    ) {
        _ if plan.is_blocked() => (
            "plan-blocked",
            "the plan is blocked; clear its blockers and plan again".into(),
        ),
        _ if plan.is_predicted() => (
            "plan-predicted",
            "the plan is from a simulated snapshot; plan from a capture".into(),
        ),
        (None, _) => (
            "wrong-cluster",
            "the plan's snapshot lacked kube-system, so it names no cluster; plan from a capture"
                .into(),
        ),
        (_, Some(step)) => (
            "plan-invalid",
            format!(
                "this version cannot take step {}; upgrade kuberefit",
                step.id
            ),
        ),
        (Some(cluster), _) if open.is_empty() || plan.is_empty() => return Ok(cluster),
        _ => (
            "risk-open",
            format!(
                "the intent does not accept {}; clear each or list it under `accept`, and plan again",
                text::listed(open)
            ),
        ),
    };
    Err(Error::new(code, message))
}

/// The first phase with no way back, if it acts on a host's membership. No guard can tell what a reset would destroy,
/// and much may have changed during a drain, or before a resume.
pub(super) fn gate(plan: &Plan) -> Option<&Phase> {
    let phase = plan
        .phases()
        .iter()
        .find(|phase| phase.no_way_back.is_some())?;
    phase
        .steps
        .iter()
        .any(|step| matches!(step.action, Action::Host { .. }))
        .then_some(phase)
}

/// Like [`compare`], for a run that has come to its gate.
pub fn recheck(
    plan: &Plan,
    fresh: &Snapshot,
    settings: &Settings,
    journal: &Journal,
) -> Result<()> {
    let mut settings = settings.clone();
    for step in plan.steps() {
        match journal.progress(&step.id) {
            Some(progress) if progress.skipped => _ = settings.skip.insert(step.id.clone()),
            Some(_) if step.action.target().is_some() && step.state(fresh)? != State::Done => {
                return Err(Error::new(
                    "plan-stale",
                    format!(
                        "something has undone step {}; capture and plan again",
                        step.id
                    ),
                ));
            }
            _ => {}
        }
    }
    compare(plan, fresh, &settings)
}

/// What a finding is about. Lines move, and pods come and go unless nothing recreates them, so neither tells two apart.
fn subjects(finding: &Finding) -> impl Iterator<Item = (&str, &str)> {
    let places = finding
        .places
        .iter()
        .filter_map(|place| place.object.as_deref().or(place.file.as_deref()));
    let places = places
        .filter(|place| !place.starts_with("Pod ") || finding.code == "unmanaged-pods")
        .chain(finding.commands.iter().map(String::as_str));
    std::iter::once("")
        .chain(places)
        .map(|subject| (finding.code.as_str(), subject))
}

/// Refuses a plan that would meet a conflict in a fresh capture, or whose steps or risks are not those of a new plan.
pub fn compare(plan: &Plan, fresh: &Snapshot, settings: &Settings) -> Result<()> {
    let stale = |what: String| {
        let gap = fresh
            .gaps()
            .next()
            .map_or(String::new(), |gap| format!(" (could not read {gap})"));
        Error::new(
            "plan-stale",
            format!(
                "the cluster is no longer as planned from: {what}{gap}; capture and plan again"
            ),
        )
    };
    let again = jobs::again(fresh, plan)?;
    if let Some(blocker) = again
        .findings()
        .iter()
        .find(|finding| finding.severity == Severity::Blocker)
    {
        return Err(stale(format!(
            "it now has the blocker {}: {}",
            blocker.code,
            blocker.message.trim_end_matches('.')
        )));
    }

    let wanted: HashMap<&String, &Step> = again.steps().map(|step| (&step.id, step)).collect();
    let (mut outcome, mut surplus) = (fresh.clone(), Vec::new());
    for step in plan
        .steps()
        .filter(|step| !settings.skip.contains(&step.id))
    {
        // What a wait would wait for in vain shows below, as a step that the plan lacks.
        let state = if matches!(step.action, Action::Wait { .. }) {
            State::ToDo
        } else {
            step.state(&outcome)?
        };
        match state {
            State::ToDo => {
                // Nothing shows that these are done, and they do no lasting harm.
                let always_to_do = matches!(
                    step.action,
                    Action::Wait { .. } | Action::Restart { .. } | Action::RestartPods { .. }
                );
                surplus
                    .extend((!always_to_do && !wanted.contains_key(&step.id)).then_some(&step.id));
                // These carry a copy of what they will have destroyed, such as a Node's labels, and no guard sees that.
                let is_copy = matches!(step.action, Action::Create { .. } | Action::Host { .. });
                if is_copy
                    && wanted
                        .get(&step.id)
                        .is_some_and(|new| new.action != step.action)
                {
                    return Err(stale(format!("step {} would now be another", step.id)));
                }
                step.enact(&mut outcome)?;
            }
            State::Done => {}
            State::Conflict { expected, found } => return Err(conflict(step, &expected, &found)),
        }
    }

    if !surplus.is_empty() {
        return Err(stale(format!(
            "the intent no longer calls for {}",
            text::short_list(surplus)
        )));
    }
    let planned: HashSet<&String> = plan.steps().map(|step| &step.id).collect();
    let mut missing: Vec<String> = again
        .steps()
        .map(|step| step.id.clone())
        .filter(|id| !planned.contains(id))
        .collect();
    // A step of the same id may have more to do by now, unless the plan's own course says what there is to do.
    if missing.is_empty() && settings.skip.is_empty() && plan.course().is_none() {
        missing = jobs::plan(&outcome, plan.intent())?
            .steps()
            .map(|step| step.id.clone())
            .collect();
    }
    if !missing.is_empty() {
        return Err(stale(format!(
            "it now also needs {}",
            text::short_list(missing)
        )));
    }

    let is_risk = |finding: &&Finding| finding.severity == Severity::Risk;
    let known: HashSet<(&str, &str)> = plan
        .findings()
        .iter()
        .filter(is_risk)
        .flat_map(subjects)
        .collect();
    let new = again
        .findings()
        .iter()
        .filter(is_risk)
        .flat_map(subjects)
        .filter(|subject| !known.contains(subject));
    let new: Vec<_> = new.collect();
    match new.first() {
        Some((code, _)) if !again.is_empty() => {
            let places = new
                .iter()
                .filter(|(own, place)| own == code && !place.is_empty())
                .map(|(_, place)| place);
            Err(stale(
                format!("it now has the risk {code} {}", text::short_list(places))
                    .trim_end()
                    .to_owned(),
            ))
        }
        _ => Ok(()),
    }
}
