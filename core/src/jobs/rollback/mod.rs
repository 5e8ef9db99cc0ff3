//! Checks that a rollback still fits the cluster, before the rollback's first step.
//!
//! The steps of a rollback were written with the plan, perhaps months ago. Since then, nodes and
//! Services may have come and gone, and other pods are running.

mod disruption;
mod obstacles;
mod reverse_move;

use std::collections::BTreeSet;

use crate::action::wait::probe_pods::TAG_LABEL;
use crate::action::{History, Settings};
use crate::engine::{Journal, ROLLBACK_CHECK_ID};
use crate::error::{Error, Result};
use crate::finding::{Code, Finding, Place, Severity};
use crate::intent::Intent;
use crate::plan::{Draft, Plan, Step};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, POD, Pod, SERVICE};
use crate::text::shortened_list;
use reverse_move::ReverseMove;

/// What every check of a rollback starts from.
struct Rollback<'a> {
    plan: &'a Plan,
    history: &'a History,
    /// A fresh capture of the cluster.
    today: &'a Snapshot,
    /// The steps that the rollback would take, in order.
    steps: Vec<&'a Step>,
    reverse_move: ReverseMove,
}

/// Whether a rollback must be checked before it runs. A rollback that has already begun is not
/// checked again, so that it can always finish.
pub fn must_check_rollback(journal: &Journal, settings: &Settings) -> bool {
    !journal.is_rolling_back() && !settings.skip.contains(ROLLBACK_CHECK_ID)
}

/// The steps that a rollback would take now, with their blockers and risks.
pub fn preview_rollback(
    plan: &Plan,
    journal: &Journal,
    today: &Snapshot,
    settings: &Settings,
) -> Result<Plan> {
    let history = journal.history();
    let today = &without_probe_pods(today)?;
    let mut steps = plan.rollback(history.started_steps())?;
    steps.retain(|step| {
        !history.of(&step.id).is_finished_or_skipped() && !settings.skip.contains(&step.id)
    });
    let rollback = Rollback {
        plan,
        history,
        today,
        steps,
        reverse_move: ReverseMove::of(plan),
    };

    let mut draft = Draft::rollback_preview(today, with_accepted_risks(plan.intent(), settings));
    draft.summary().title = format!("Roll back: {}", plan.stored_summary().title);
    if must_check_rollback(journal, settings) {
        draft.add_findings(obstacles::find(&rollback)?);
    }
    if !draft.is_blocked() && !rollback.steps.is_empty() {
        draft.add_findings(unread_inputs(&rollback));
        disruption::describe(&rollback, &mut draft)?;
        draft
            .summary()
            .not_restored
            .clone_from(&plan.stored_summary().not_restored);
    }
    draft.start_phase("Roll back");
    for &step in &rollback.steps {
        draft.add_step_without_simulating(step.clone());
    }
    Ok(draft.finish())
}

/// The cluster without the probe pods that a killed run has left. The rollback deletes them before
/// its first step, so the checks must not report them.
fn without_probe_pods(today: &Snapshot) -> Result<Snapshot> {
    let mut cleaned = today.clone();
    for object in today.all(POD).filter(|pod| pod.json_may_contain(TAG_LABEL)) {
        let pod: Pod = object.view()?;
        if pod.metadata.labels.contains_key(TAG_LABEL) {
            cleaned.remove(&object.id);
        }
    }
    Ok(cleaned)
}

/// The risk that the capture could not read some objects or hosts, so that the checks may have
/// missed something. It is reported only for a move of a range.
fn unread_inputs(rollback: &Rollback<'_>) -> Option<Finding> {
    let Intent::ChangeCidr(intent) = rollback.plan.intent() else {
        return None;
    };
    let today = rollback.today;
    let mut kinds = vec![NODE, POD];
    if !intent.services.is_empty() {
        kinds.push(SERVICE);
    }
    let mut places = Vec::new();
    for kind in kinds.into_iter().filter(|&kind| !today.knows(kind)) {
        places.push(Place::file(
            format!("cluster/{}.json", kind.resource()),
            None,
        ));
    }
    let hosts: BTreeSet<&str> = rollback
        .steps
        .iter()
        .filter_map(|step| step.action.subject().host())
        .collect();
    for host in hosts.into_iter().filter(|host| !today.has_read_host(host)) {
        places.push(Place::object(&NODE.named("", host)).with_detail("its host"));
    }
    let message = "These could not be read, so the rollback was not checked against them.";
    let remedy =
        "Make them readable. A host that is down holds the rollback up at its first step there.";
    Finding::new(Code::NotChecked, message, remedy).if_found_at(places)
}

/// The plan's intent, with the risks that count as accepted for its rollback.
fn with_accepted_risks(intent: &Intent, settings: &Settings) -> Intent {
    let mut intent = intent.clone();
    let accepted = intent.accepted_mut();
    // The intent accepted the loss of the unmanaged pods that existed at planning time. The
    // rollback may evict newer ones, so that risk must be accepted again.
    accepted.retain(|code| code != Code::UnmanagedPods.name());
    // Drop the codes that name no risk, and those that the next statement would add a second time.
    accepted.retain(|code| {
        Code::risk_names().any(|risk| risk == code) && !settings.accept.contains(code)
    });
    accepted.extend(settings.accept.iter().cloned());
    intent
}

/// Refuses a rollback whose preview has a blocker, or a risk that is not accepted.
pub fn refuse_unsafe_rollback(preview: &Plan) -> Result<()> {
    let blockers: Vec<&Finding> = preview.findings_of(Severity::Blocker).collect();
    if let Some(first) = blockers.first() {
        let message = format!(
            "the rollback was refused, and nothing was changed; to force it, skip the step \
             {ROLLBACK_CHECK_ID}. {} {}",
            in_words(&blockers),
            first.remedy
        );
        return Err(Error::new("conflict", message));
    }
    let risks: Vec<&Finding> = preview.open_risks().collect();
    if risks.is_empty() {
        return Ok(());
    }
    let codes: BTreeSet<&str> = risks.iter().map(|risk| risk.code.as_str()).collect();
    let message = format!(
        "the rollback has risks, so nothing was changed. {} Remove their causes, or roll back \
         with the option `accept` set to {}.",
        in_words(&risks),
        Vec::from_iter(codes).join(",")
    );
    Err(Error::new("risk-open", message))
}

fn in_words(findings: &[&Finding]) -> String {
    let mut sentences = Vec::new();
    for finding in findings {
        let message = finding.message.trim_end_matches('.');
        sentences.push(format!("{message} ({}).", shortened_list(&finding.places)));
    }
    sentences.join(" ")
}
