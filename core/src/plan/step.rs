//! One step of a plan, and one entry of its rollback.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::action::predicted_uid;
use crate::action::{Action, Effect, State, Target};
use crate::error::{Error, Result};
use crate::snapshot::Snapshot;

/// One action of a plan, with an id, a reason, and a guard that checks whether it is still to do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Step {
    /// The step's id, which is unique in its plan. The same work has the same id in a later plan.
    pub id: String,
    /// Why the step is needed.
    pub reason: String,
    /// What the step does, in the form that a plan stores. Its `type` names the kind of action.
    #[cfg_attr(test, schemars(with = "serde_json::Map<String, serde_json::Value>"))]
    pub(crate) action: Action,
    /// The changes that the cluster makes in response to the step.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(
        test,
        schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")
    )]
    pub(crate) effects: Vec<Effect>,
    /// The batch that the step is in, and its lane there. The lanes of a batch run side by side.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(
        test,
        schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")
    )]
    pub(crate) batch: Option<Batch>,
}

/// Consecutive steps with the same batch name run side by side, except that the steps of one lane
/// keep their order. Taking them all one after another would give the same result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Batch {
    pub name: String,
    /// Usually the name of a node.
    pub lane: String,
}

impl Batch {
    pub(crate) fn new(name: &str, lane: &str) -> Self {
        Self {
            name: name.into(),
            lane: lane.into(),
        }
    }

    /// A node's place among the nodes that move together. A node that moves alone needs no batch.
    pub(crate) fn among(nodes: &[&str], node: &str) -> Option<Self> {
        match nodes {
            [first, _, ..] => Some(Self::new(&format!("with-{first}"), node)),
            _ => None,
        }
    }
}

/// How long these steps usually take. A batch takes as long as its slowest lane.
pub(crate) fn typical_duration<'p>(steps: impl IntoIterator<Item = &'p Step>) -> Duration {
    let steps = Vec::from_iter(steps);
    let batch_name = |step: &'p Step| step.batch.as_ref().map(|batch| &batch.name);
    let mut total = Duration::ZERO;
    for series in steps.chunk_by(|step, next| batch_name(step) == batch_name(next)) {
        let mut by_lane: HashMap<Option<&String>, Duration> = HashMap::new();
        for step in series {
            let lane = step.batch.as_ref().map(|batch| &batch.lane);
            *by_lane.entry(lane).or_default() += step.action.behavior().typical_duration;
        }
        total += by_lane.into_values().max().unwrap_or_default();
    }
    total
}

/// A step of the rollback. It runs only if one of its triggers has acted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RollbackStep {
    /// The ids of the plan's steps that this step helps to undo.
    #[serde(rename = "answers")]
    pub triggers: Vec<String>,
    pub step: Step,
}

impl Step {
    /// The id is the name, followed by the action's node if it has one:
    /// `restart-kubelite@worker-1`.
    pub(crate) fn new(name: &str, reason: impl Into<String>, action: impl Into<Action>) -> Self {
        let action = action.into();
        let id = match action.node() {
            Some(node) => format!("{name}@{node}"),
            None => name.to_owned(),
        };
        Self {
            id,
            reason: reason.into(),
            action,
            effects: Vec::new(),
            batch: None,
        }
    }

    pub(crate) fn with_effects(mut self, effects: impl IntoIterator<Item = Effect>) -> Self {
        self.effects.extend(effects);
        self
    }

    pub(crate) fn in_batch(mut self, batch: Batch) -> Self {
        self.batch = Some(batch);
        self
    }

    /// What the step does, in one line.
    pub(crate) fn title(&self) -> String {
        let title = self.action.describe().title;
        match self.action.node() {
            Some(node) => format!("{node}: {title}"),
            None => title,
        }
    }

    /// Makes this a step of the rollback, which runs if one of these steps has acted.
    pub(crate) fn triggered_by<'a>(
        self,
        step_ids: impl IntoIterator<Item = &'a String>,
    ) -> RollbackStep {
        RollbackStep {
            triggers: step_ids.into_iter().cloned().collect(),
            step: self,
        }
    }

    /// The same step under the id that it has in a rollback.
    pub(crate) fn for_rollback(self) -> Self {
        Self {
            id: format!("undo-{}", self.id),
            ..self
        }
    }

    /// The rollback step that reverts this step, if its action can be undone.
    pub(crate) fn undo(&self) -> Option<RollbackStep> {
        let step = Self {
            id: self.id.clone(),
            reason: format!("This undoes the step {}.", self.id),
            action: self.action.undo(&self.id)?,
            effects: Vec::new(),
            batch: self.batch.clone(),
        };
        Some(step.for_rollback().triggered_by([&self.id]))
    }

    /// Adapts a step that was planned on the simulated result of the steps with the ids `earlier`,
    /// as when a load balancer moves in several phases.
    ///
    /// The step's id gets a suffix, since an earlier step may have the same id. If an earlier step
    /// creates this step's target, the target has a simulated UID that the real object will not
    /// have. So the target is identified by the step that creates it instead.
    pub(crate) fn adapt_to_run_after(&mut self, earlier: &[String], suffix: &str) {
        self.id += suffix;
        let Some(target) = self.action.target_mut() else {
            return;
        };
        if let Some(creator) = &mut target.created_by {
            *creator += suffix;
        }
        if let Some(creator) = earlier
            .iter()
            .find(|id| target.uid == Some(predicted_uid(id)))
        {
            *target = Target::created(target.object.clone(), creator);
        }
    }

    /// Changes a snapshot as the step would change the cluster, unless it is already done.
    ///
    /// # Errors
    ///
    /// The guard meets a conflict, or cannot read what it guards.
    pub(crate) fn simulate(&self, snapshot: &mut Snapshot) -> Result<()> {
        match self.action.guard(snapshot)? {
            State::ToDo => self.simulate_unguarded(snapshot),
            State::Done => Ok(()),
            State::Conflict { expected, found } => {
                let message = format!(
                    "step {} expects {expected}, but finds {found}; plan again from this snapshot",
                    self.id
                );
                Err(Error::new("conflict", message))
            }
        }
    }

    /// Simulates the action and its effects without consulting the guard.
    pub(crate) fn simulate_unguarded(&self, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.mark_predicted();
        self.action.simulate(&self.id, snapshot)?;
        self.effects
            .iter()
            .try_for_each(|effect| effect.simulate(snapshot))
    }
}

/// The ids of the steps that trigger any of these rollback steps.
pub(crate) fn triggers_of<'a>(rollback: impl IntoIterator<Item = &'a RollbackStep>) -> Vec<String> {
    rollback
        .into_iter()
        .flat_map(|undo| undo.triggers.clone())
        .collect()
}
