//! What a reviewer reads in a plan, as data for programs. None of it is stored: it is derived from
//! the stored plan, so a plan from an earlier release has it too.

use std::time::Duration;

use ipnet::IpNet;
use serde::Serialize;

use super::{Plan, Step, typical_duration};
use crate::cidr;
use crate::intent::Intent;
use crate::ranges::RangeUse;
use crate::snapshot::views::NODE;

/// The top of a plan's review.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PlanSummary {
    /// What the plan does, in one line.
    pub title: String,
    /// The platform and the cluster's size.
    pub subject: String,
    /// Whether the plan is blocked or empty, or else its size and its open risks.
    pub verdict: String,
    /// What changes.
    pub changes: Vec<String>,
    /// What restarts.
    pub restarts: Vec<String>,
    /// The expected disruption.
    pub disruption: Vec<String>,
    /// The later events, such as an upgrade, that leave the change in place.
    pub survives: Vec<String>,
    /// The later events that would undo the change.
    pub undone_by: Vec<String>,
    /// What a rollback does not bring back.
    pub not_restored: Vec<String>,
}

/// One step, as a reviewer sees it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StepDetails {
    /// The step's id, which is unique in its plan.
    pub id: String,
    /// The number of the step's phase, from 1. A step of the rollback has none.
    pub phase: Option<usize>,
    /// What the step does, in one line.
    pub title: String,
    /// Why the step is needed.
    pub reason: String,
    /// The kind of action, by the name that a stored plan gives it, such as `editFile`.
    pub action: String,
    /// The node that the step is about, if it is about one.
    pub node: Option<String>,
    /// The object that the step is about, such as `Service shop/web`.
    pub object: Option<String>,
    /// The file that the step edits on its node.
    pub path: Option<String>,
    /// How long such a step usually takes on a small, healthy cluster.
    pub estimated_seconds: u64,
}

/// What has its addresses in a range.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Moved {
    /// The pods.
    Pods,
    /// The Services.
    Services,
}

/// A new range, and the ranges that it replaces.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Move {
    /// What moves.
    pub what: Moved,
    /// The ranges that are left. There are none if the cluster has already moved.
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub old: Vec<IpNet>,
    /// The new range.
    #[cfg_attr(test, schemars(with = "String"))]
    pub new: IpNet,
}

impl Step {
    fn details(&self, phase: Option<usize>) -> StepDetails {
        let object = self.action.object();
        // A wait for a static pod names only the pod in its action, and has the node in its id.
        let node_in_id = self.id.rsplit_once('@').map(|(_, node)| node);
        let edited_node = object.as_ref().filter(|object| object.is(NODE));
        let node = self
            .action
            .node()
            .or(edited_node.map(|node| node.name.as_str()))
            .or(node_in_id);
        StepDetails {
            id: self.id.clone(),
            phase,
            title: self.title(),
            reason: self.reason.clone(),
            action: self.action.stored_name().to_owned(),
            node: node.map(str::to_owned),
            object: object.as_ref().map(ToString::to_string),
            path: self.action.path().map(str::to_owned),
            estimated_seconds: self.action.behavior().typical_duration.as_secs(),
        }
    }
}

impl Plan {
    /// The title, the verdict, and the lists at the top of the review.
    pub fn summary(&self) -> PlanSummary {
        let stored = self.stored_summary();
        PlanSummary {
            title: stored.title.clone(),
            subject: stored.subject.clone(),
            verdict: self.verdict_text(),
            changes: stored.changes.clone(),
            restarts: stored.restarts.clone(),
            disruption: stored.disruption.clone(),
            survives: stored.survives.clone(),
            undone_by: stored.undone_by.clone(),
            not_restored: stored.not_restored.clone(),
        }
    }

    /// Each step's title, node and action, in order.
    pub fn step_details(&self) -> Vec<StepDetails> {
        let mut details = Vec::new();
        for (phase, number) in self.phases().iter().zip(1..) {
            details.extend(phase.steps.iter().map(|step| step.details(Some(number))));
        }
        details
    }

    /// Every step that the rollback can have, in order. A rollback takes only those that undo a step
    /// which has acted.
    pub fn rollback_details(&self) -> Vec<StepDetails> {
        let no_phase = None;
        let steps = self.0.rollback.iter().map(|undo| &undo.step);
        steps.map(|step| step.details(no_phase)).collect()
    }

    /// How long the steps usually take on a small, healthy cluster. Pods that are slow to stop or
    /// start make a run longer.
    pub fn estimated_duration(&self) -> Duration {
        typical_duration(self.steps())
    }

    /// The old and new ranges. The list is empty unless the intent is a `ChangeCidr`.
    pub fn moves(&self) -> Vec<Move> {
        let Intent::ChangeCidr(intent) = self.intent() else {
            return Vec::new();
        };
        let mut moves = Vec::new();
        for (what, used_for, new_ranges) in [
            (Moved::Pods, RangeUse::Pods, &intent.pods),
            (Moved::Services, RangeUse::Services, &intent.services),
        ] {
            for &new in new_ranges {
                let old = self.ranges_replaced_by(new, used_for);
                moves.push(Move { what, old, new });
            }
        }
        moves
    }

    fn ranges_replaced_by(&self, new: IpNet, used_for: RangeUse) -> Vec<IpNet> {
        let mut old = Vec::new();
        for row in &self.stored_summary().address_space {
            let is_comparable = row.before == used_for && cidr::same_family(row.range, new);
            // A range that is widened keeps its use.
            let is_replaced = row.after != used_for || new.contains(&row.range);
            if is_comparable && is_replaced && row.range != new {
                old.push(row.range);
            }
        }
        old
    }
}
