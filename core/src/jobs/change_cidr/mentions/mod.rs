//! Finds what still names an old range once the plan has run, and the rules that exclude the new
//! range.

mod collector;
mod nodes;
mod objects;

use super::Job;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::ranges::{RangeReplacement, RangeUse};
use crate::snapshot::Snapshot;
use crate::snapshot::views::NODE;
use crate::text::listed;
use collector::Collector;

/// Reports the remaining mentions of the old range, and the rules that exclude the new range.
/// `after` is the cluster as the plan leaves it.
pub(super) fn check(
    job: Job<'_>,
    replacement: &RangeReplacement,
    after: &Snapshot,
) -> Result<Vec<Finding>> {
    if replacement.ranges_to_leave().is_empty() {
        return Ok(Vec::new());
    }
    let mut collector = Collector::new(replacement);
    for object in after.every_object() {
        objects::search(&mut collector, after, object)?;
    }
    for node in after.all(NODE).map(|object| &object.id.name) {
        nodes::search_files(&mut collector, job.setup.distro, after, node);
        nodes::search_firewall(&mut collector, job, node)?;
    }

    let what = if replacement.used_for == RangeUse::Pods {
        "pods"
    } else {
        "Services"
    };
    let old = listed(replacement.ranges_to_leave());
    let new = replacement.new;
    let findings = [
        Finding::new(
            Code::OldRangeMentioned,
            format!(
                "These places name the old range, {old}, \
            and the plan does not change them. Any that is meant to match the {what} will stop \
            matching them."
            ),
            format!(
                "Add {new} beside the old range before the move, and take the old one out after it."
            ),
        )
        .if_found_at(collector.important),
        Finding::new(
            Code::NewRangeExcluded,
            format!(
                "These rules exclude {new}, or \
            part of it. After the move, they will exclude pods too."
            ),
            "Take the range out of them, or choose another.",
        )
        .if_found_at(collector.exclusions),
        Finding::new(
            Code::MinorMention,
            format!(
                "These places mention {old}, but probably do no \
            harm. Each names a single address, also has the new range, or is in a file that is a \
            backup, unused or regenerated. The plan leaves them alone."
            ),
            format!(
                "After the move, remove the mentions that meant the {what}. Do not restore a backup \
            that has the old range."
            ),
        )
        .if_found_at(collector.minor),
    ];
    Ok(findings.into_iter().flatten().collect())
}
