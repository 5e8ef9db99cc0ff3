//! The summary at the top of a plan: what changes, what restarts and what is disrupted.
//!
//! Jobs fill it in while they plan. It is stored with the plan, and `render` shows it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ranges::RangeUsage;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Summary {
    pub title: String,
    /// The platform and the cluster's size.
    pub subject: String,
    pub changes: Vec<String>,
    pub restarts: Vec<String>,
    pub disruption: Vec<String>,
    pub address_space: Vec<RangeUsage>,
    /// Later events, such as an upgrade, that leave the change in place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub survives: Vec<String>,
    /// Later events that would undo the change.
    #[serde(rename = "lostTo", default, skip_serializing_if = "Vec::is_empty")]
    pub undone_by: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placement: Vec<Placement>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subnets: Vec<SubnetRow>,
    /// What a rollback does not bring back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_restored: Vec<String>,
    /// Where the plan has searched for mentions of an old range, and where it has not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub searched: Vec<String>,
}

impl Summary {
    /// Adds the summary of a part of the plan, without repeating a line. The part's `title`,
    /// `placement`, `subnets` and `searched` are dropped.
    pub(super) fn merge(&mut self, part: Self) {
        if self.subject.is_empty() {
            self.subject = part.subject;
        }
        add_new_lines(&mut self.changes, part.changes);
        add_new_lines(&mut self.restarts, part.restarts);
        add_new_lines(&mut self.disruption, part.disruption);
        add_new_lines(&mut self.survives, part.survives);
        add_new_lines(&mut self.undone_by, part.undone_by);
        add_new_lines(&mut self.not_restored, part.not_restored);
        self.merge_address_space(part.address_space);
    }

    /// Adds lines to `changes`, without repeating one.
    pub(crate) fn add_new_changes(&mut self, lines: Vec<String>) {
        add_new_lines(&mut self.changes, lines);
    }

    /// Keeps one entry for each range, with its first `before` and the `after` of its last change.
    fn merge_address_space(&mut self, added: Vec<RangeUsage>) {
        let mut by_range = BTreeMap::new();
        for usage in self.address_space.drain(..).chain(added) {
            let merged = by_range.entry(usage.range).or_insert(usage);
            if usage.before != usage.after {
                merged.after = usage.after;
            }
        }
        self.address_space = by_range.into_values().collect();
    }
}

fn add_new_lines(lines: &mut Vec<String>, added: Vec<String>) {
    for line in added {
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
}

/// A subnet of the cluster's VPC.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SubnetRow {
    pub subnet: String,
    pub zone: String,
    /// How many free addresses it has.
    pub free: u32,
    /// Whether the load balancer's controller would use the subnet without the plan, and why.
    pub before: String,
    /// Whether the plan chooses the subnet. This is `None` if the plan chooses no subnets at all.
    pub after: Option<bool>,
}

/// Whether a workload's pods can run on some nodes, before and after the plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Placement {
    pub nodes: Vec<String>,
    /// How many of the workload's pods these nodes have now.
    pub pods: usize,
    /// What keeps the pods off these nodes now, if anything.
    pub before: Option<String>,
    /// What keeps them off after the plan, if anything.
    pub after: Option<String>,
}
