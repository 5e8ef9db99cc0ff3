//! What to do: findings, phases of steps, and the way back.

mod action;
mod course;
mod draft;
mod edit;
mod fields;
mod finding;
mod guard;
mod outcome;
pub(crate) mod readdress;
mod render;
mod simulate;
mod summary;
mod task;
mod upkeep;

use std::collections::BTreeSet;

pub(crate) use action::{Action, Target, described};
pub(crate) use course::{Course, Stage};
pub(crate) use draft::Draft;
pub(crate) use fields::{FieldEdit, FieldEdits, contains};
pub(crate) use finding::Code;
pub use finding::{Finding, Place, Severity};
pub use guard::State;
pub(crate) use guard::{bridged, in_range, node_addresses};
pub(crate) use outcome::{Condition, Effect, Move, Tunnels};
use serde::{Deserialize, Deserializer, Serialize};
pub(crate) use summary::{Placement, SubnetRow, Summary, Usage, Use};
pub(crate) use task::{FLANNEL_SUBNET, HOSTNAME, Join, Task};
pub(crate) use upkeep::{
    Chore, Issuer, KUBEADM_CERTIFICATE, MICROK8S_CERTIFICATE, certified, is_shed,
};

use crate::error::{Error, Result};
use crate::format::{Format, Versioned};
use crate::intent::Intent;
use crate::snapshot::Snapshot;
use crate::text;

/// The steps that take a cluster from a snapshot to an intent, and what to know first.
///
/// A plan never changes. Equal inputs give equal bytes, and a plan read back
/// from JSON shows exactly as the fresh one did. `Display` gives plain text.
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Content {
    format: Format,
    intent: Intent,
    /// The UID of `kube-system`.
    cluster: Option<String>,
    /// Whether it was made from a simulated snapshot, and so cannot be applied.
    predicted: bool,
    summary: Summary,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    course: Option<Course>,
    findings: Vec<Finding>,
    phases: Vec<Phase>,
    rollback: Vec<RollbackStep>,
}

/// Steps that belong together: they change things, activate the change, then check it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Phase {
    /// What the phase achieves.
    pub title: String,
    /// Why a rollback is refused once a step of this phase has acted, if it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_way_back: Option<String>,
    /// In order.
    pub steps: Vec<Step>,
}

/// One action, with its guard.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Step {
    /// Unique in its plan. The same work has the same id in a later plan.
    pub id: String,
    /// Why the step is needed.
    pub reason: String,
    /// What it does, as a stored plan has it. `type` says which kind of action.
    #[cfg_attr(test, schemars(with = "serde_json::Map<String, serde_json::Value>"))]
    pub(crate) action: Action,
    /// What the cluster then does by itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(
        test,
        schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")
    )]
    pub(crate) effects: Vec<Effect>,
}

/// A step of the rollback, which runs only if one of the steps that it answers has acted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RollbackStep {
    #[serde(rename = "answers")]
    pub triggers: Vec<String>,
    pub step: Step,
}

impl Step {
    /// A step on a node gets that node's name after its own, as in `restart-kubelite@worker-1`.
    pub(crate) fn new(name: &str, reason: impl Into<String>, action: Action) -> Self {
        let id = action
            .node()
            .map_or_else(|| name.to_owned(), |node| format!("{name}@{node}"));
        Self {
            id,
            reason: reason.into(),
            action,
            effects: Vec::new(),
        }
    }

    pub(crate) fn with_effects(mut self, effects: impl IntoIterator<Item = Effect>) -> Self {
        self.effects.extend(effects);
        self
    }

    /// The rollback entry that takes this step back, if it edits something or creates it.
    pub(crate) fn undo(&self) -> Option<RollbackStep> {
        let action = match &self.action {
            Action::Create { manifest } => Action::Delete {
                target: Target::created(action::described(manifest), &self.id),
            },
            edit => edit.reversed()?,
        };
        let step = Self {
            id: format!("undo-{}", self.id),
            reason: format!("Takes back {}.", self.id),
            action,
            effects: Vec::new(),
        };
        Some(step.triggered_by([&self.id]))
    }

    /// Fits a step that was planned on what the `earlier` ones predict, and may have the name of one of them.
    pub(crate) fn follow(&mut self, earlier: &[String], suffix: &str) {
        self.id += suffix;
        if let Some(target) = self.action.target_mut() {
            target
                .created_by
                .iter_mut()
                .for_each(|creator| *creator += suffix);
            if let Some(creator) = earlier
                .iter()
                .find(|id| target.uid == Some(action::predicted_uid(id)))
            {
                *target = Target::created(target.object.clone(), creator);
            }
        }
    }

    pub(crate) fn triggered_by<'a>(
        self,
        ids: impl IntoIterator<Item = &'a String>,
    ) -> RollbackStep {
        RollbackStep {
            triggers: ids.into_iter().cloned().collect(),
            step: self,
        }
    }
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

    /// In order. A blocked plan has none.
    pub fn phases(&self) -> &[Phase] {
        &self.0.phases
    }

    /// The steps of all phases, in order.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.0.phases.iter().flat_map(|phase| &phase.steps)
    }

    /// Whether a finding says that the change cannot work.
    pub fn is_blocked(&self) -> bool {
        self.0
            .findings
            .iter()
            .any(|finding| finding.severity == Severity::Blocker)
    }

    /// Whether the cluster is already as the intent wants it. False for a blocked plan.
    pub fn is_empty(&self) -> bool {
        self.0.phases.is_empty() && !self.is_blocked()
    }

    /// The risks whose codes the intent does not accept.
    pub fn open_risks(&self) -> impl Iterator<Item = &Finding> {
        let risks = self
            .0
            .findings
            .iter()
            .filter(|finding| finding.severity == Severity::Risk);
        risks.filter(|risk| !self.0.intent.accepted().contains(&risk.code))
    }

    /// The snapshot as it would be after the plan. Steps that are already done are passed over.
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
        if let Some((planned, given)) = self.0.cluster.as_ref().zip(snapshot.cluster_id())
            && *planned != given
        {
            let message = format!(
                "the plan is for cluster {planned}, but this snapshot is of {given}; plan again from it"
            );
            return Err(Error::new("wrong-cluster", message));
        }
        let mut predicted = snapshot.clone();
        predicted.mark_predicted(None);
        self.steps()
            .try_for_each(|step| step.simulate(&mut predicted))?;
        Ok(predicted)
    }

    /// The steps that undo the plan, in order, given the ids of those that have acted.
    ///
    /// # Errors
    ///
    /// One of those is in a phase with no way back.
    pub(crate) fn rollback<'a>(
        &self,
        acted: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<&Step>> {
        let acted: BTreeSet<&str> = acted.into_iter().collect();
        for phase in self
            .0
            .phases
            .iter()
            .filter(|phase| phase.steps.iter().any(|step| acted.contains(&*step.id)))
        {
            if let Some(why) = &phase.no_way_back {
                let message = format!(
                    "\"{}\" has begun, and has no way back. {why} Finish the plan instead.",
                    phase.title
                );
                return Err(Error::new("no-way-back", message));
            }
        }
        let due = self
            .0
            .rollback
            .iter()
            .filter(|undo| undo.triggers.iter().any(|id| acted.contains(id.as_str())));
        Ok(due.map(|undo| &undo.step).collect())
    }

    /// The stored form: indented JSON with a final newline.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a plan has only string keys") + "\n"
    }

    /// Reads a stored plan.
    ///
    /// # Errors
    ///
    /// The format is a later one, or the file is broken or has a field that
    /// this version does not know, which could be a guard.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self> {
        text::check_size(json.as_ref().len(), Self::MAX_BYTES as usize, "a plan")?;
        let json = text::decode(json.as_ref())?;
        let advice = "give the plan's JSON as it was made and nothing else, or upgrade kuberefit if a later version made it";
        let invalid = |error| Error::json_file("plan-invalid", &json, &error, advice);
        Format::try_from(
            serde_json::from_str::<Versioned>(&json)
                .map_err(invalid)?
                .format,
        )?;
        serde_json::from_str(&json).map_err(invalid)
    }

    pub(crate) fn cluster(&self) -> Option<&str> {
        self.0.cluster.as_deref()
    }

    pub(crate) fn course(&self) -> Option<&Course> {
        self.0.course.as_ref()
    }

    pub(crate) fn is_predicted(&self) -> bool {
        self.0.predicted
    }

    /// The steps of the phases, and then all those of the rollback.
    pub(crate) fn every_step(&self) -> impl Iterator<Item = &Step> {
        self.steps()
            .chain(self.0.rollback.iter().map(|undo| &undo.step))
    }

    /// Why a plan that has the right shape still cannot be one of ours.
    fn flaw(&self) -> Option<String> {
        let mut ids = BTreeSet::new();
        for step in self.every_step() {
            if !ids.insert(&step.id) {
                return Some(format!("two steps have the id {}", step.id));
            }
            if !step.action.is_valid() {
                return Some(format!(
                    "step {} has a malformed name, path or comment",
                    step.id
                ));
            }
        }
        if let Some(id) = self
            .0
            .rollback
            .iter()
            .flat_map(|undo| &undo.triggers)
            .find(|id| !ids.contains(id))
        {
            return Some(format!("the rollback answers {id}, which is not a step"));
        }
        (self.is_blocked() && !self.0.phases.is_empty())
            .then(|| "the plan has both a blocker and phases".to_owned())
    }
}

impl<'de> Deserialize<'de> for Plan {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let plan = Self(Content::deserialize(from)?);
        plan.flaw()
            .map_or(Ok(plan), |flaw| Err(serde::de::Error::custom(flaw)))
    }
}
