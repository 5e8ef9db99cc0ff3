//! The summary and the findings of a plan that edits taints.

use crate::finding::{Code, Finding, Place};
use crate::plan::Draft;
use std::collections::BTreeMap;

use super::change::TaintChange;
use super::impact;
use crate::error::Result;
use crate::snapshot::{Need, Snapshot};
use crate::taint::Taint;
use crate::text::{counted, listed, short_list};

/// The draft must already have the steps, because its state shows the nodes after the changes.
pub(super) fn describe(
    snapshot: &Snapshot,
    changes: &[TaintChange<'_>],
    draft: &mut Draft,
) -> Result<()> {
    let summary = draft.summary();
    summary.changes = summary_lines(changes);
    summary.survives = vec!["Restarts of the kubelet, reboots, and upgrades in place.".into()];
    let lost_to = "A Node that is deleted and joins again, or that a node pool replaces. Set its \
        taints there too.";
    summary.lost_to = vec![lost_to.into()];

    let added_taints: Vec<&Taint> = changes
        .iter()
        .filter_map(|change| change.after.as_ref())
        .collect();
    report_evicted_pods(snapshot, changes, draft)?;
    if added_taints.iter().any(|taint| taint.is_hard()) {
        report_unschedulable_workloads(snapshot, draft)?;
    }
    draft.raise(managed_taints_finding(changes));
    draft.raise(not_checked_finding(snapshot, &added_taints)?);
    draft.raise(overwritten_taints_finding(changes));
    Ok(())
}

/// Returns a line for each taint that is added or removed, which names the nodes.
fn summary_lines(changes: &[TaintChange<'_>]) -> Vec<String> {
    let mut nodes_by_change: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for change in changes {
        let taint = change.taint();
        let description = if change.is_removal() {
            format!("{taint} comes off")
        } else {
            format!("{taint} goes on")
        };
        let nodes = nodes_by_change.entry(description).or_default();
        nodes.push(&change.node.id.name);
    }
    nodes_by_change
        .into_iter()
        .map(|(description, nodes)| format!("{description} {}.", short_list(nodes)))
        .collect()
}

fn report_evicted_pods(
    snapshot: &Snapshot,
    changes: &[TaintChange<'_>],
    draft: &mut Draft,
) -> Result<()> {
    let pods = impact::evicted_pods(snapshot, changes)?;
    if pods.is_empty() {
        return Ok(());
    }
    draft.summary().disruption.push(format!(
        "Kubernetes evicts {}. A rollback does not bring any back.",
        counted(pods.len(), "pod")
    ));
    let message = "These pods do not tolerate a new NoExecute taint for good. They are deleted, \
        whatever their disruption budgets say.";
    let remedy = "Give them a toleration first, or use NoSchedule and drain the node.";
    draft.raise([Finding::new(Code::TaintEvicts, message, remedy).at(pods)]);
    Ok(())
}

fn report_unschedulable_workloads(snapshot: &Snapshot, draft: &mut Draft) -> Result<()> {
    let workloads = impact::unschedulable_workloads(snapshot, draft.state())?;
    if workloads.is_empty() {
        return Ok(());
    }
    draft.summary().disruption.push(format!(
        "New pods of {} find no node.",
        counted(workloads.len(), "workload")
    ));
    let message = "These workloads lose the last node that their selectors, tolerations and \
        volumes allow. A pod that is evicted or replaced stays away.";
    let remedy = "Give them a toleration first, with EditTolerations.";
    draft.raise([Finding::new(Code::LastNodeLost, message, remedy).at(workloads)]);
    Ok(())
}

fn managed_taints_finding(changes: &[TaintChange<'_>]) -> Option<Finding> {
    let managed = changes.iter().filter(|change| change.taint().is_managed());
    let message = "Kubernetes sets these taints from the node's conditions and its cordon, and \
        will undo the edit.";
    let remedy = "Mend the condition, or cordon or uncordon the node.";
    Finding::new(Code::TaintManaged, message, remedy).if_found_at(managed.map(place_of))
}

fn overwritten_taints_finding(changes: &[TaintChange<'_>]) -> Option<Finding> {
    let overwritten = changes.iter().filter(|change| change.is_overwrite());
    let message = "These taints get another value, as with kubectl's --overwrite.";
    let remedy = "Check that no pod still needs a toleration of the old value to be placed.";
    Finding::new(Code::TaintReplaced, message, remedy).if_found_at(overwritten.map(place_of))
}

/// Names the node with its current taint or, if it has none yet, with the new one.
fn place_of(change: &TaintChange<'_>) -> Place {
    let taint = change.before.as_ref().unwrap_or(change.taint());
    Place::object(&change.node.id).with(taint)
}

fn not_checked_finding(snapshot: &Snapshot, added_taints: &[&Taint]) -> Result<Option<Finding>> {
    let missing: Vec<Need> = impact::required_kinds(snapshot, added_taints)?
        .into_iter()
        .filter(|&kind| !snapshot.knows(kind))
        .map(Need::objects)
        .collect();
    if missing.is_empty() {
        return Ok(None);
    }
    let message = format!(
        "The snapshot lacks {}, so some of what the taints do went unseen.",
        listed(missing.iter().map(Need::name))
    );
    let remedy = "Run this in the snapshot folder, and plan again.";
    let finding = Finding::new(Code::NotChecked, message, remedy);
    Ok(Some(finding.with_commands_for(&missing)))
}
