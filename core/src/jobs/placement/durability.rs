//! Tells the reviewer who owns the workload, what the change survives, and what reverts it.

use super::context::PlacementContext;
use super::needs::missing_inputs_for_scheduling_and_owner;
use super::policy;
use super::request::Request;
use crate::error::Result;
use crate::finding::{Code, Finding, Severity};
use crate::plan::Draft;
use crate::snapshot::Need;
use crate::text::{counted, listed};

/// Whether an admission policy will pin the workload's pods.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PinningPolicy {
    Absent,
    AlreadyInPlace,
    WrittenByPlan,
}

/// Adds the summary lines and findings about the workload's owner.
pub(super) fn describe(
    context: &PlacementContext<'_>,
    request: &Request<'_>,
    pinning_policy: PinningPolicy,
    draft: &mut Draft,
) -> Result<()> {
    let owner_plan = &context.owner_plan;
    let summary = draft.summary();
    summary.subject = subject(context);
    summary.changes.extend_from_slice(&owner_plan.changes);
    summary.survives = owner_plan.survives.clone();
    summary.undone_by = owner_plan.undone_by.clone();

    let mut revert_finding = owner_plan.revert_finding.clone();
    if pinning_policy != PinningPolicy::Absent {
        if pinning_policy == PinningPolicy::WrittenByPlan {
            let name = policy::name(&context.object.id);
            let line = format!("The MutatingAdmissionPolicy {name} pins each new pod.");
            summary.changes.push(line);
        }
        let survives = "The pin survives any revert of the workload, because the policy still \
            pins its new pods.";
        summary.survives.insert(0, survives.into());
        let undone_by = "The policy stops pinning pods if it is deleted, or if the API server no \
            longer serves its API version.";
        summary.undone_by = vec![undone_by.into()];
        revert_finding = revert_finding.map(soften_for_policy);
    } else if let Some(hint) = policy::suggestion_to_set_enforce(context)?
        && request.as_pin().is_some()
        && let Some(finding) = &mut revert_finding
    {
        finding.message = format!("{} {hint}", finding.message);
    }
    draft.add_findings(revert_finding);
    draft.add_findings(owner_plan.findings.iter().cloned());
    draft.add_findings(not_checked_finding(context, request)?);
    Ok(())
}

/// The line below the plan's title, with the workload's size and its owner.
fn subject(context: &PlacementContext<'_>) -> String {
    let size = match context.after.replicas {
        Some(replicas) => format!("It has {}", counted(replicas, "replica")),
        None => "It runs a pod on each eligible node".to_owned(),
    };
    match &context.owner_plan.owner {
        Some(owner) => format!("{size}. It belongs to {owner}."),
        None => format!("{size}. No owner was found."),
    }
}

/// Turns the risk that the owner reverts the workload into a note. With a policy, a revert of the
/// template no longer unpins the pods, so it is not a risk.
fn soften_for_policy(finding: Finding) -> Finding {
    let remedy = format!(
        "The policy keeps new pods pinned, but the pods are replaced each time the workload is \
         reverted or the change is applied again. {}",
        finding.remedy
    );
    if finding.severity != Severity::Risk {
        return Finding { remedy, ..finding };
    }
    // The code decides the severity, and `TemplateReverts` is a note.
    Finding {
        places: finding.places,
        snippet: finding.snippet,
        commands: finding.commands,
        ..Finding::new(Code::TemplateReverts, finding.message, remedy)
    }
}

fn not_checked_finding(
    context: &PlacementContext<'_>,
    request: &Request<'_>,
) -> Result<Option<Finding>> {
    let mut missing = missing_inputs_for_scheduling_and_owner(context, request)?;
    // The owner's findings already cover missing node files and a missing management plane.
    missing.retain(|need| matches!(need, Need::Objects { .. }));
    if missing.is_empty() {
        return Ok(None);
    }
    let names = listed(missing.iter().map(Need::name));
    let message = format!(
        "The snapshot lacks {names}, so the plan may have missed an owner, or something that \
         prevents the pods from being scheduled."
    );
    let remedy = "Run the commands below in the snapshot folder, and plan again.";
    let finding = Finding::new(Code::NotChecked, message, remedy);
    Ok(Some(finding.with_commands_for(&missing)))
}
