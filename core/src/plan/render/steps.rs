//! Renders a plan's phases and its rollback as numbered steps.

use std::collections::HashMap;

use super::group::{self, Detail, Group, SharedEntry, ShownStep};
use super::lists::Lists;
use super::{MOST_SHOWN, Page, Tone};
use crate::action::DiffLine;
use crate::plan::{Plan, Step};
use crate::text::listed;

const IN_THE_CLUSTER: &str = "In the cluster:";

pub(super) fn write(plan: &Plan, page: &mut impl Page) {
    let mut lists = Lists::default();
    for (phase, number) in plan.phases().iter().zip(1..) {
        page.heading(&format!("Phase {number}: {}", phase.title));
        if let Some(why) = &phase.no_way_back {
            page.paragraph(
                Tone::Bad,
                &format!("This phase cannot be rolled back. {why}"),
            );
        }
        let steps = phase
            .steps
            .iter()
            .map(|step| ShownStep::new(step, Detail::Full));
        write_steps(&Vec::from_iter(steps), page, &mut lists);
    }
    if !plan.0.rollback.is_empty() {
        page.heading("Rollback");
        page.paragraph(
            Tone::Plain,
            "A rollback takes these steps in this order. It leaves out those that belong to \
             steps which never ran.",
        );
        write_steps(&rollback_steps(plan), page, &mut lists);
    }
    lists.write(page);
}

fn rollback_steps(plan: &Plan) -> Vec<ShownStep<'_>> {
    let steps_by_id: HashMap<&String, &Step> = plan.steps().map(|step| (&step.id, step)).collect();
    let mut shown = Vec::new();
    for undo in &plan.0.rollback {
        let mut triggers = undo.triggers.iter().filter_map(|id| steps_by_id.get(id));
        let is_reversed_by_undo =
            |step: &&&Step| step.action.reversed().as_ref() == Some(&undo.step.action);
        let detail = match triggers.find(is_reversed_by_undo) {
            Some(original) => Detail::ReverseOf(original),
            None => Detail::Brief,
        };
        shown.push(ShownStep::new(&undo.step, detail));
    }
    shown
}

fn write_steps(steps: &[ShownStep<'_>], page: &mut impl Page, lists: &mut Lists) {
    let mut number = 0;
    let mut last_location = IN_THE_CLUSTER.to_owned();
    let mut last_reason = None;
    for group in group::groups(steps) {
        let location = location(&group, lists);
        if location != last_location {
            page.nodes(&location);
            last_location = location;
        }
        for SharedEntry { entry, rows } in &group.entries {
            let mut shown = entry.for_nodes(&group.nodes);
            if rows.len() > MOST_SHOWN {
                let reference = format!("the {} of list {}", rows.len(), lists.number(rows));
                shown.diff.push(DiffLine::context(reference));
            } else {
                shown.diff.extend(rows.iter().map(DiffLine::context));
            }
            // A reason that several steps in a row share is given once.
            if shown.reason == last_reason {
                shown.reason = None;
            }
            last_reason.clone_from(&entry.reason);
            number += 1;
            page.step(number, &shown);
        }
    }
}

/// The line that says where a group's steps happen.
fn location(group: &Group<'_>, lists: &mut Lists) -> String {
    let nodes = &group.nodes;
    let takes_turns = nodes.len() > 1 && group.entries.len() > 1;
    let in_turn = if takes_turns && group.has_batches {
        ", in batches"
    } else if takes_turns {
        ", one node after another"
    } else {
        ""
    };
    match nodes.len() {
        0 => IN_THE_CLUSTER.to_owned(),
        1..=MOST_SHOWN => format!("On {}{in_turn}:", listed(nodes)),
        count => format!(
            "On the {count} nodes of list {}{in_turn}:",
            lists.number(nodes)
        ),
    }
}
