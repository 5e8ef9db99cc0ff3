//! Deletes a PersistentVolume although it is bound. Its reclaim policy must be `Retain`, so that
//! its data stays.
//!
//! A volume's node affinity cannot be edited, so the rename of a node deletes the volume and
//! creates it again.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::is_being_deleted;
use super::patcher::target_to_change;
use crate::action::description::unambiguous_name;
use crate::action::{
    ActionKind, ApiPath, Behavior, Context, Decision, Description, Executor, Operation, Query,
    Right, Settings, State, StepHistory, Subject, Target,
};
use crate::error::Result;
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct DeleteVolume {
    pub target: Target,
}

impl ActionKind for DeleteVolume {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.target.object.clone())
    }

    fn behavior(&self) -> Behavior {
        Behavior::OBJECT_EDIT
    }

    fn describe(&self) -> Description {
        let object = unambiguous_name(&self.target.object);
        Description::new(format!(
            "Delete {object} and remove its finalizers, if its reclaim policy is Retain"
        ))
    }

    fn rights(&self) -> Vec<Right> {
        Right::to(&["delete", "patch"], ApiPath::of(&self.target.object))
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        self.target.guard_deletion(snapshot, |object| {
            let volume: Value = object.read()?;
            let policy = &volume["spec"]["persistentVolumeReclaimPolicy"];
            if policy == "Retain" {
                return Ok(State::ToDo);
            }
            Ok(State::conflict("the reclaim policy Retain", policy))
        })
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.remove(&self.target.object);
        Ok(())
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(self)
    }

    fn target(&self) -> Option<&Target> {
        Some(&self.target)
    }

    fn target_mut(&mut self) -> Option<&mut Target> {
        Some(&mut self.target)
    }
}

impl Executor for &DeleteVolume {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::get(&self.target.object)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let Some(object) = target_to_change(&self.target, observed, context)? else {
            return Ok(Decision::Done);
        };
        if !is_being_deleted(object) {
            return Ok(Decision::act(vec![Operation::delete(object)]));
        }
        // A finalizer would hold the volume back for as long as it is bound.
        let mut without_finalizers: Value = object.read()?;
        without_finalizers["metadata"]["finalizers"] = json!([]);
        Ok(Decision::act(vec![Operation::patch(
            object,
            &without_finalizers,
        )?]))
    }
}
