//! Checks that a stored plan still fits its cluster, by comparing it with a plan that is made from
//! a fresh capture.
//!
//! The runner calls `compare` before a run's first step. It calls `recheck` before some phases that
//! cannot be rolled back, such as the one that resets a host.

use crate::action::Action;
use crate::action::host::{Command, HostCommand, RemoveFromHost};
use std::collections::{HashMap, HashSet};

use super::{plan, plan_again};
use crate::action::conflict_error;
use crate::action::{Settings, State};
use crate::engine::Journal;
use crate::error::{Error, Result};
use crate::finding::{Code, Severity};
use crate::plan::{Plan, Step};
use crate::snapshot::Snapshot;
use crate::text::shortened_list;

/// kuberefit's first release did not look for these risks before it reset a host. So a new plan may
/// have them although the cluster has not changed. They must not stop the run of such an old plan
/// once its node is drained.
const RISKS_UNKNOWN_TO_FIRST_RELEASE: [Code; 2] = [Code::CsrNeedsApproval, Code::OwnerReverts];

/// Refuses a plan that would meet a conflict in a fresh capture, or whose steps or risks are not
/// those of a new plan.
pub fn compare(stored: &Plan, fresh: &Snapshot, settings: &Settings) -> Result<()> {
    compare_ignoring_risks(stored, fresh, settings, &[])
}

fn compare_ignoring_risks(
    stored: &Plan,
    fresh: &Snapshot,
    settings: &Settings,
    ignored_risks: &[Code],
) -> Result<()> {
    let Some(difference) = find_difference(stored, fresh, settings, ignored_risks)? else {
        return Ok(());
    };
    let gap = match fresh.gaps().next() {
        Some(gap) => format!(" (could not read {gap})"),
        None => String::new(),
    };
    let message = format!(
        "the cluster has changed since the plan was made: {difference}{gap}; capture and plan again"
    );
    Err(Error::new("plan-stale", message))
}

/// Like [`compare`], for a run that is about to begin a phase that cannot be rolled back.
pub fn recheck(
    stored: &Plan,
    fresh: &Snapshot,
    settings: &Settings,
    journal: &Journal,
) -> Result<()> {
    let history = journal.history();
    let mut settings = settings.clone();
    for step in stored
        .steps()
        .filter(|step| history.has_record_of(&step.id))
    {
        // Only an edit of an API object is checked, because a fresh capture always shows its result.
        let edits_api_object = step.action.target().is_some();
        if history.of(&step.id).skipped {
            settings.skip.insert(step.id.clone());
        } else if edits_api_object && step.action.guard(fresh)? != State::Done {
            let message = format!(
                "something has undone step {}; capture and plan again",
                step.id
            );
            return Err(Error::new("plan-stale", message));
        }
    }
    // Tell the first release's plans from later ones: of the plans that drain a node, only the
    // later ones have a note about a backup.
    let backup_notes = [Code::EtcdBackup.name(), Code::NoBackup.name()];
    let is_from_later_release = stored
        .findings()
        .iter()
        .any(|finding| backup_notes.contains(&finding.code.as_str()));
    if is_from_later_release {
        compare(stored, fresh, &settings)
    } else {
        compare_ignoring_risks(stored, fresh, &settings, &RISKS_UNKNOWN_TO_FIRST_RELEASE)
    }
}

/// How a new plan differs from the stored one, in words.
fn find_difference(
    stored: &Plan,
    fresh: &Snapshot,
    settings: &Settings,
    ignored_risks: &[Code],
) -> Result<Option<String>> {
    let new = plan_again(fresh, stored)?;
    if stored.is_without_api() && new.is_without_api() && new.cluster() != stored.cluster() {
        let message = "these are not the hosts of the plan's cluster: they have another CA; \
            check the targets";
        return Err(Error::new("wrong-cluster", message));
    }
    if let Some(blocker) = new
        .findings()
        .iter()
        .find(|finding| finding.severity == Severity::Blocker)
    {
        return Ok(Some(format!(
            "it now has the blocker {}: {}",
            blocker.code,
            blocker.message.trim_end_matches('.')
        )));
    }

    let new_steps: HashMap<&String, &Step> = new.steps().map(|step| (&step.id, step)).collect();
    let mut simulated = fresh.clone();
    let mut no_longer_needed = Vec::new();
    for step in stored
        .steps()
        .filter(|step| !settings.skip.contains(&step.id))
    {
        let behavior = step.action.behavior();
        // A wait's guard is not checked. If its condition now takes more work to reach, the new plan
        // has a step for that work. The comparison of the two plans reports that step.
        let state = if behavior.is_wait {
            State::ToDo
        } else {
            step.action.guard(&simulated)?
        };
        match state {
            State::ToDo => {}
            State::Done => continue,
            State::Conflict { expected, found } => {
                return Err(conflict_error(&step.id, &step.action, &expected, &found));
            }
        }
        match new_steps.get(&step.id) {
            None if !behavior.is_harmless_if_needless => no_longer_needed.push(&step.id),
            Some(new_step)
                if behavior.must_match_new_plan
                    && !is_equivalent(&step.action, &new_step.action) =>
            {
                return Ok(Some(format!(
                    "step {} would now have other content",
                    step.id
                )));
            }
            _ => {}
        }
        step.simulate_unguarded(&mut simulated)?;
    }
    if !no_longer_needed.is_empty() {
        return Ok(Some(format!(
            "the intent no longer calls for {}",
            shortened_list(no_longer_needed)
        )));
    }

    let stored_ids: HashSet<&String> = stored.steps().map(|step| &step.id).collect();
    let mut missing: Vec<String> = new
        .steps()
        .filter(|step| !step.action.behavior().may_be_missing_from_stored_plan)
        .map(|step| step.id.clone())
        .filter(|id| !stored_ids.contains(id))
        .collect();
    // A step with the same id may have more to do by now. To find out, plan again on the stored
    // plan's simulated result: no steps should remain. That test cannot be used if steps are
    // skipped, or if the plan depends on the `aws/` files, which a capture lacks.
    if missing.is_empty() && settings.skip.is_empty() && stored.subnet_decision().is_none() {
        missing = plan(&simulated, stored.intent())?
            .steps()
            .map(|step| step.id.clone())
            .collect();
    }
    if !missing.is_empty() {
        return Ok(Some(format!(
            "it now also needs {}",
            shortened_list(missing)
        )));
    }
    // With nothing left to change, a new risk can do no harm.
    if new.is_empty() {
        return Ok(None);
    }
    Ok(new_risk(stored, &new, ignored_risks))
}

/// The first risk of the new plan that the stored one does not have, or that now names more
/// objects, files or commands.
fn new_risk(stored: &Plan, new: &Plan, ignored: &[Code]) -> Option<String> {
    let known: HashSet<RiskSubject<'_>> = risk_subjects(stored).into_iter().collect();
    let mut added = risk_subjects(new);
    added.retain(|subject| !known.contains(subject));
    added.retain(|subject| !ignored.iter().any(|code| code.name() == subject.code));
    let code = added.first()?.code;
    let names = added
        .iter()
        .filter(|subject| subject.code == code)
        .filter_map(|subject| subject.name);
    Some(
        format!("it now has the risk {code} {}", shortened_list(names))
            .trim_end()
            .to_owned(),
    )
}

/// A risk as a whole, or one object, file or command that it names.
#[derive(PartialEq, Eq, Hash)]
struct RiskSubject<'p> {
    code: &'p str,
    name: Option<&'p str>,
}

/// Lists each risk, and each thing that it names. Line numbers are left out, since lines move. Pods
/// are left out too, since they come and go. The exception is `unmanaged-pods`, where each further
/// pod is one more that would be lost for good.
fn risk_subjects(plan: &Plan) -> Vec<RiskSubject<'_>> {
    let mut subjects = Vec::new();
    for risk in plan
        .findings()
        .iter()
        .filter(|finding| finding.severity == Severity::Risk)
    {
        let code = risk.code.as_str();
        subjects.push(RiskSubject { code, name: None });
        let places = risk
            .places
            .iter()
            .filter_map(|place| place.object.as_ref().or(place.file.as_ref()));
        let stable_places =
            places.filter(|place| !place.starts_with("Pod ") || code == Code::UnmanagedPods.name());
        for name in stable_places.chain(&risk.commands) {
            subjects.push(RiskSubject {
                code,
                name: Some(name),
            });
        }
    }
    subjects
}

/// Whether a stored action still does what a new plan would do. The first release deleted fewer
/// files from a host before a join, and its runs must still be able to go on.
fn is_equivalent(stored: &Action, new: &Action) -> bool {
    if stored.node() != new.node() {
        return false;
    }
    // Compare only the manifests, and not the field managers that a `Create` restores. Those change
    // with every update of an object, and a stale list of them does little harm.
    if let (Action::Create(stored), Action::Create(new)) = (stored, new) {
        return stored.manifest == new.manifest;
    }
    match (as_removal(stored), as_removal(new)) {
        (Some(older), Some(newer)) => {
            // A later release may append paths to this list, and the older plan still fits.
            older.interfaces == newer.interfaces && newer.paths.starts_with(&older.paths)
        }
        _ => stored == new,
    }
}

fn as_removal(action: &Action) -> Option<&RemoveFromHost> {
    match action {
        Action::HostCommand(HostCommand {
            task: Command::RemoveFromHost(removal),
            ..
        }) => Some(removal),
        _ => None,
    }
}
