//! A finished plan, with its findings, its phases of steps and its rollback, and its JSON form.
//!
//! A job builds a plan through `draft`, and `render` turns it into text for the reviewer.

mod change;
mod details;
mod draft;
mod render;
mod sequence;
mod step;
mod subnet_decision;
mod summary;
mod todo;

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, Serialize};

use crate::error::{Error, Result};
use crate::finding::{Finding, Severity};
use crate::format::{Format, WorkloadMetadata};
use crate::intent::Intent;
use crate::snapshot::Snapshot;
use crate::text;
pub(crate) use change::Change;
pub use details::{Move, Moved, PlanSummary, StepDetails};
pub(crate) use draft::Draft;
pub(crate) use sequence::Sequence;
pub use step::Step;
pub(crate) use step::{Batch, RollbackStep, triggers_of, typical_duration};
pub(crate) use subnet_decision::{SubnetChange, SubnetDecision};
pub(crate) use summary::{Placement, SubnetRow, Summary};

/// How the id of a cluster starts if it is the hash of its CA.
const CA_ID_PREFIX: &str = "ca:";

/// The steps that take a cluster from a snapshot to an intent, and the findings to review first.
///
/// A plan never changes. Equal inputs give equal bytes, and a plan read back
/// from JSON renders exactly as the fresh one did. `Display` gives plain text.
///
/// ```
/// use kuberefit::{EditTaints, Plan, Severity, Snapshot};
///
/// let node = "{apiVersion: v1, kind: Node, metadata: {name: w1}}";
/// let snapshot = Snapshot::from_files([("cluster/nodes.yaml", node)])?;
/// let plan = kuberefit::plan(&snapshot, &EditTaints::on(["w1"], ["gpu:NoSchedule"]).into())?;
/// assert!(!plan.is_blocked() && plan.to_markdown().contains("gpu"));
/// assert_eq!(plan.phases()[0].steps.len(), plan.steps().count());
///
/// // This snapshot has no pods, so the plan could not check what becomes of them.
/// let risk = plan.open_risks().next().unwrap();
/// assert_eq!((risk.code.as_str(), risk.severity), ("not-checked", Severity::Risk));
///
/// assert_eq!(Plan::from_json(plan.to_json())?, plan);
/// assert!(kuberefit::plan(&plan.simulate(&snapshot)?, plan.intent())?.is_empty());
/// # Ok::<(), kuberefit::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Plan(Content);

/// The stored fields of a plan. When read from JSON, they must pass `Plan::validate`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Content {
    format: Format,
    intent: Intent,
    /// The UID of the namespace `kube-system`, or the CA's hash. It identifies the plan's cluster.
    cluster: Option<String>,
    /// Whether it was made from a simulated snapshot, and so cannot be applied.
    predicted: bool,
    /// Whether it only shows what the rollback of another plan would do.
    #[serde(
        rename = "rollbackPreview",
        default,
        skip_serializing_if = "std::ops::Not::not"
    )]
    is_rollback_preview: bool,
    summary: Summary,
    #[serde(rename = "course", default, skip_serializing_if = "Option::is_none")]
    subnet_decision: Option<SubnetDecision>,
    findings: Vec<Finding>,
    phases: Vec<Phase>,
    rollback: Vec<RollbackStep>,
}

/// A titled group of steps, such as an edit of a setting, a restart that applies it, and a check.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Phase {
    /// What the phase achieves.
    pub title: String,
    /// If this is set, a rollback is refused once a step of this phase has acted. It says why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_way_back: Option<String>,
    /// The steps, in the order in which they run.
    pub steps: Vec<Step>,
}

impl Plan {
    /// The most bytes that a stored plan may have: 256 MiB.
    pub const MAX_BYTES: u64 = 256 << 20;

    /// The intent that was planned.
    pub fn intent(&self) -> &Intent {
        &self.0.intent
    }

    /// Blockers first, then risks, then notes.
    pub fn findings(&self) -> &[Finding] {
        &self.0.findings
    }

    /// The phases, in order. A blocked plan has none.
    pub fn phases(&self) -> &[Phase] {
        &self.0.phases
    }

    /// The steps of all phases, in order.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.0.phases.iter().flat_map(|phase| &phase.steps)
    }

    /// Whether a finding says that the change cannot work.
    pub fn is_blocked(&self) -> bool {
        self.findings_of(Severity::Blocker).next().is_some()
    }

    /// Whether the cluster already matches the intent. False for a blocked plan.
    pub fn is_empty(&self) -> bool {
        self.0.phases.is_empty() && !self.is_blocked()
    }

    /// The risks that the intent does not accept.
    pub fn open_risks(&self) -> impl Iterator<Item = &Finding> {
        self.findings_of(Severity::Risk)
            .filter(|risk| !self.0.intent.accepts(risk))
    }

    pub(crate) fn findings_of(&self, severity: Severity) -> impl Iterator<Item = &Finding> {
        self.findings()
            .iter()
            .filter(move |finding| finding.severity == severity)
    }

    /// The snapshot as it would be after the plan. Steps that are already done are skipped.
    ///
    /// # Errors
    ///
    /// The plan is blocked, the snapshot is of another cluster, or a step meets a conflict.
    pub fn simulate(&self, snapshot: &Snapshot) -> Result<Snapshot> {
        if self.is_blocked() {
            return Err(Error::new(
                "plan-blocked",
                "a blocked plan has no outcome; clear its blockers and plan again",
            ));
        }
        if let (Some(planned), Some(given)) = (&self.0.cluster, snapshot.cluster_id())
            && *planned != given
            && !self.is_without_api()
        {
            let message = format!(
                "the plan is for cluster {planned}, but this snapshot is of {given}; plan again \
                 from it"
            );
            return Err(Error::new("wrong-cluster", message));
        }
        let mut predicted = snapshot.clone();
        predicted.mark_predicted();
        for step in self.steps() {
            step.simulate(&mut predicted)?;
        }
        Ok(predicted)
    }

    /// The steps that undo the plan, in order, given the ids of those that have acted.
    ///
    /// # Errors
    ///
    /// A step that has acted is in a phase that cannot be rolled back.
    pub(crate) fn rollback<'a>(
        &self,
        acted: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<&Step>> {
        let acted: BTreeSet<&str> = acted.into_iter().collect();
        let has_acted = |id: &String| acted.contains(id.as_str());
        for phase in self.phases() {
            if let Some(why) = &phase.no_way_back
                && phase.steps.iter().any(|step| has_acted(&step.id))
            {
                let message = format!(
                    "\"{}\" has begun, and has no way back. {why} Finish the plan instead.",
                    phase.title
                );
                return Err(Error::new("no-way-back", message));
            }
        }
        let triggered = self
            .0
            .rollback
            .iter()
            .filter(|undo| undo.triggers.iter().any(has_acted));
        Ok(triggered.map(|undo| &undo.step).collect())
    }

    /// The stored form: indented JSON with a final newline.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a plan has only string keys") + "\n"
    }

    /// Reads a stored plan.
    ///
    /// # Errors
    ///
    /// The format is a later one, or the file is broken or has a field that this version does not
    /// know. Such a field could be a guard, so it is never ignored.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self> {
        text::check_size(json.as_ref().len(), Self::MAX_BYTES as usize, "a plan")?;
        let json = text::decode(json.as_ref())?;
        let advice = "pass the plan's JSON file exactly as it was written, or upgrade kuberefit \
            if a later version wrote it";
        let invalid = |error| Error::json_at_position("plan-invalid", &json, &error, advice);

        // A later format may have other fields, so the version is checked first.
        let version: WorkloadMetadata = serde_json::from_str(&json).map_err(invalid)?;
        Format::try_from(version.format)?;
        serde_json::from_str(&json).map_err(invalid)
    }

    /// The UID of the namespace `kube-system`, which identifies the plan's cluster. It is `None` if the
    /// snapshot lacked that namespace. A plan that was made while the API was down has `ca:` and the
    /// hash of the cluster's CA instead.
    pub fn cluster(&self) -> Option<&str> {
        self.0.cluster.as_deref()
    }

    /// Whether the plan was made from the hosts alone. Its run then never contacts the API.
    pub(crate) fn is_without_api(&self) -> bool {
        self.cluster()
            .is_some_and(|id| id.starts_with(CA_ID_PREFIX))
    }

    pub(crate) fn subnet_decision(&self) -> Option<&SubnetDecision> {
        self.0.subnet_decision.as_ref()
    }

    pub(crate) fn is_predicted(&self) -> bool {
        self.0.predicted
    }

    pub(crate) fn is_rollback_preview(&self) -> bool {
        self.0.is_rollback_preview
    }

    pub(crate) fn stored_summary(&self) -> &Summary {
        &self.0.summary
    }

    /// The steps of the phases, and then all those of the rollback.
    pub(crate) fn steps_including_rollback(&self) -> impl Iterator<Item = &Step> {
        self.steps()
            .chain(self.0.rollback.iter().map(|undo| &undo.step))
    }

    fn repeated_step_id(&self) -> Option<&String> {
        let mut seen = BTreeSet::new();
        self.steps_including_rollback()
            .map(|step| &step.id)
            .find(|id| !seen.insert(*id))
    }

    /// Refuses a plan that parses, but that no job can have written, such as a badly edited one.
    fn validate(&self) -> std::result::Result<(), String> {
        if let Some(id) = self.repeated_step_id() {
            return Err(format!("two steps have the id {id}"));
        }
        if let Some(step) = self
            .steps_including_rollback()
            .find(|step| !step.action.is_valid())
        {
            return Err(format!(
                "step {} has a malformed name, path or comment",
                step.id
            ));
        }
        let ids: BTreeSet<&String> = self
            .steps_including_rollback()
            .map(|step| &step.id)
            .collect();
        let mut triggers = self.0.rollback.iter().flat_map(|undo| &undo.triggers);
        if let Some(id) = triggers.find(|id| !ids.contains(id)) {
            return Err(format!("the rollback refers to {id}, which is not a step"));
        }
        if self.is_blocked() && !self.0.phases.is_empty() {
            return Err("the plan has both a blocker and phases".to_owned());
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Plan {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let plan = Self(Content::deserialize(deserializer)?);
        plan.validate().map_err(serde::de::Error::custom)?;
        Ok(plan)
    }
}
