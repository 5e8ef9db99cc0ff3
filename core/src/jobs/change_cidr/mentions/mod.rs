//! Finds what will still name an old range once the plan has run, and the rules that exclude the
//! new range.
//!
//! This runs after the move's steps are written, on their simulated result. So it finds only what
//! the plan does not change, such as a NetworkPolicy or a user's firewall rule.

mod collector;
mod former_ranges;
mod nodes;
mod objects;

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use super::MoveInputs;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::object_addresses;
use crate::plan::Draft;
use crate::ranges::{RangeReplacement, RangeUse};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, SERVICE};
use crate::text::{counted, listed};
use collector::Collector;

/// Searches the cluster as the plan leaves it, and adds the findings.
pub(super) fn check(
    move_inputs: MoveInputs<'_>,
    replacements: &[RangeReplacement],
    draft: &mut Draft,
) -> Result<()> {
    let after = draft.state().clone();
    let mut new_addresses = HashMap::new();
    if !move_inputs.intent.services.is_empty() {
        new_addresses = new_cluster_ips(move_inputs.snapshot, &after)?;
    }
    let mut still_mentioned = Vec::new();
    for replacement in replacements {
        let collector = search(move_inputs, &after, replacement, &new_addresses)?;
        if !collector.important.is_empty() {
            still_mentioned.push(replacement);
        }
        draft.add_findings(findings(collector));

        let former = former_ranges::read(move_inputs.snapshot, replacement)?;
        let collector = search(move_inputs, &after, &former, &new_addresses)?;
        draft.add_findings(former_range_finding(&former, collector.important));
    }
    if draft.has_steps() && !replacements.is_empty() {
        draft.summary().searched = describe_search(&after);
        former_ranges::record(move_inputs.snapshot, &still_mentioned, draft)?;
    }
    Ok(())
}

fn search<'a>(
    move_inputs: MoveInputs<'_>,
    after: &Snapshot,
    replacement: &'a RangeReplacement,
    new_addresses: &'a HashMap<IpAddr, IpAddr>,
) -> Result<Collector<'a>> {
    let mut collector = Collector::new(replacement, new_addresses);
    if replacement.ranges_to_leave().is_empty() {
        return Ok(collector);
    }
    for object in after.every_object() {
        objects::search(&mut collector, after, object)?;
    }
    for node in after.all(NODE).map(|object| &object.id.name) {
        nodes::search_files(&mut collector, move_inputs.setup.distro, after, node);
        nodes::search_firewall(&mut collector, move_inputs, node)?;
    }
    Ok(collector)
}

/// The cluster IP that each Service gets, by the one that it has.
fn new_cluster_ips(before: &Snapshot, after: &Snapshot) -> Result<HashMap<IpAddr, IpAddr>> {
    let mut new_by_old = HashMap::new();
    for service in before.all(SERVICE) {
        let Some(moved) = after.get(&service.id) else {
            continue;
        };
        let old_ips = object_addresses::cluster_ips_or_pod_cidrs(&service.view()?);
        let new_ips = object_addresses::cluster_ips_or_pod_cidrs(&moved.view()?);
        for (old, new) in old_ips.iter().zip(&new_ips) {
            if let (Ok(old), Ok(new)) = (old.parse(), new.parse()) {
                new_by_old.insert(old, new);
            }
        }
    }
    Ok(new_by_old)
}

fn describe_search(snapshot: &Snapshot) -> Vec<String> {
    let mut kinds = BTreeSet::new();
    for object in snapshot.every_object() {
        kinds.insert(object.id.kind.as_str());
    }
    kinds.remove("Secret");
    let mut paths = BTreeSet::new();
    for node in snapshot.all(NODE) {
        paths.extend(snapshot.files_of(&node.id.name).map(|(path, _)| path));
    }
    vec![
        format!(
            "Searched: the objects of the kinds {}. On the nodes, their firewall rules and the \
             {} that the snapshot has.",
            listed(kinds),
            counted(paths.len(), "file")
        ),
        "Not searched: Secrets, objects of other kinds, other files such as /etc/exports, the \
         contents of volumes, and anything outside the cluster. Check the access rules of your \
         databases, and the firewalls around the cluster."
            .into(),
    ]
}

/// What gets its addresses from the range, as a word for the findings.
fn users_of(replacement: &RangeReplacement) -> &'static str {
    if replacement.used_for == RangeUse::Pods {
        "pods"
    } else {
        "Services"
    }
}

fn findings(collector: Collector<'_>) -> Vec<Finding> {
    let replacement = collector.replacement;
    let what = users_of(replacement);
    let old = listed(replacement.ranges_to_leave());
    let new = replacement.new;
    let mut findings = Vec::new();

    let message = format!(
        "These places name the old range, {old}, and the plan does not change them. Any that is \
         meant to match the {what} will stop matching them."
    );
    let mut remedy = format!(
        "Add {new} beside the old range before the move, and take the old one out after it."
    );
    if replacement.used_for == RangeUse::Services {
        remedy += " Replace a single address by its new value once the Services have moved.";
    }
    findings.extend(
        Finding::new(Code::OldRangeMentioned, message, remedy).if_found_at(collector.important),
    );

    let message = format!(
        "These rules exclude {new}, or part of it. After the move, they will exclude pods too."
    );
    let remedy = "Take the range out of them, or choose another.";
    findings.extend(
        Finding::new(Code::NewRangeExcluded, message, remedy).if_found_at(collector.exclusions),
    );

    let message = format!(
        "These places mention {old}, but probably do no harm. Each names a single address, also \
         has the new range, or is in a file that is a backup, unused or regenerated. The plan \
         leaves them alone."
    );
    let remedy = format!(
        "After the move, remove the mentions that meant the {what}. Do not restore a backup that \
         has the old range."
    );
    findings.extend(Finding::new(Code::MinorMention, message, remedy).if_found_at(collector.minor));
    findings
}

fn former_range_finding(former: &RangeReplacement, places: Vec<Place>) -> Option<Finding> {
    let what = users_of(former);
    let message = format!(
        "These places still name {}, which the {what} have left.",
        listed(former.ranges_to_leave())
    );
    let remedy = format!(
        "Update those that are meant to match the {what}. If the others are meant as they are, \
         delete the {} to end this note.",
        former_ranges::config_map()
    );
    Finding::new(Code::FormerRangeMentioned, message, remedy).if_found_at(places)
}
