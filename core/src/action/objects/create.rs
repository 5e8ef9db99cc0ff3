//! Creates an object from a manifest.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{advice_for_stale_allocator, is_being_deleted, wait_for_deletion};
use crate::action::description::unambiguous_name;
use crate::action::{
    Action, ActionKind, Behavior, Context, Decision, Delete, Description, DiffLine, Executor,
    Location, Operation, Query, Right, Settings, State, StepHistory, Subject, Target,
};
use crate::action::{object_of_manifest, predicted_uid};
use crate::error::Result;
use crate::field_edits::contains;
use crate::snapshot::{ObjectRef, Snapshot};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Create {
    pub manifest: Value,
}

impl Create {
    fn id(&self) -> ObjectRef {
        object_of_manifest(&self.manifest)
    }
}

impl ActionKind for Create {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.id())
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            must_match_new_plan: true,
            ..Behavior::OBJECT_EDIT
        }
    }

    fn describe(&self) -> Description {
        let yaml =
            serde_yaml::to_string(&self.manifest).unwrap_or_else(|_| self.manifest.to_string());
        Description::new(format!("Create {}", unambiguous_name(&self.id())))
            .with_diff(yaml.lines().map(DiffLine::added))
    }

    fn rights(&self) -> Vec<Right> {
        Right::to(&["create"], Location::collection_of(&self.id()))
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        let Some(object) = snapshot.get(&self.id()) else {
            return Ok(State::ToDo);
        };
        // Allow extra fields, because the API server adds some to the manifest.
        if contains(&object.read()?, &self.manifest) {
            return Ok(State::Done);
        }
        Ok(State::conflict(
            format!("no {}", object.id),
            "one with other content",
        ))
    }

    fn simulate(&self, step_id: &str, snapshot: &mut Snapshot) -> Result<()> {
        let mut object = self.manifest.clone();
        object["metadata"]["uid"] = predicted_uid(step_id).into();
        snapshot.put(&self.id(), &object);
        Ok(())
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(self)
    }

    fn undo(&self, step_id: &str) -> Option<Action> {
        let target = Target::created(self.id(), step_id);
        Some(Delete { target }.into())
    }

    fn advice(&self, last_seen: &str) -> Option<&str> {
        advice_for_stale_allocator(last_seen)
    }
}

impl Executor for &Create {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::get(&self.id())]
    }

    fn decide(&mut self, seen: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let Some(object) = seen.get(&self.id()) else {
            context.refuse_to_repeat()?;
            let create = Operation::create(&self.id(), self.manifest.clone());
            return Ok(Decision::act(vec![create]));
        };
        if is_being_deleted(object) {
            return Ok(wait_for_deletion(object));
        }
        // Compare the object with the manifest only if this run did not create it, because
        // admission may have changed what this run sent.
        if !context.state.has_changed_something()
            && let State::Conflict { expected, found } = self.guard(seen)?
        {
            return Err(context.conflict(&expected, &found));
        }
        Ok(Decision::Created {
            uid: object.uid.clone(),
        })
    }
}
