//! Creates an object from a manifest.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{advice_for_stale_allocator, field_managers, is_being_deleted, wait_for_deletion};
use crate::action::description::unambiguous_name;
use crate::action::{
    Action, ActionKind, ApiPath, Behavior, Context, Decision, Delete, Description, DiffLine,
    Executor, Operation, Query, Right, Settings, State, StepHistory, Subject, Target,
};
use crate::action::{object_of_manifest, predicted_uid};
use crate::error::Result;
use crate::field_edits::contains;
use crate::snapshot::{ObjectRef, Snapshot};
use crate::text::listed;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Create {
    pub manifest: Value,
    /// The `managedFields` of the object that the new one replaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    field_managers: Vec<Value>,
}

impl Create {
    pub(crate) fn new(manifest: Value) -> Self {
        Self {
            manifest,
            field_managers: Vec::new(),
        }
    }

    /// Creates an object that takes the place of an earlier one, and keeps its field managers.
    pub(crate) fn replacing(earlier: &Value, manifest: Value) -> Self {
        Self {
            manifest,
            field_managers: field_managers::entries(earlier),
        }
    }

    fn id(&self) -> ObjectRef {
        object_of_manifest(&self.manifest)
    }
}

impl ActionKind for Create {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.id())
    }

    fn leaves_node_cordoned(&self) -> Option<bool> {
        self.manifest["spec"]["unschedulable"].as_bool()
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
        let mut title = format!("Create {}", unambiguous_name(&self.id()));
        let entries = self.field_managers.iter();
        let managers = BTreeSet::from_iter(entries.filter_map(|entry| entry["manager"].as_str()));
        if !managers.is_empty() {
            title += &format!(", with the field managers {}", listed(managers));
        }
        Description::new(title).with_diff(yaml.lines().map(DiffLine::added))
    }

    fn rights(&self) -> Vec<Right> {
        let mut rights = Right::to(&["create"], ApiPath::collection_of(&self.id()));
        if !self.field_managers.is_empty() {
            rights.extend(Right::to(&["patch"], ApiPath::of(&self.id())));
        }
        rights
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
        Box::new(Creator {
            action: self,
            managers: field_managers::Restorer::default(),
        })
    }

    fn undo(&self, step_id: &str) -> Option<Action> {
        let target = Target::created(self.id(), step_id);
        Some(Delete { target }.into())
    }

    fn advice(&self, last_seen: &str) -> Option<&str> {
        advice_for_stale_allocator(last_seen)
    }
}

struct Creator<'a> {
    action: &'a Create,
    managers: field_managers::Restorer,
}

impl Executor for Creator<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::get(&self.action.id())]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let Some(object) = observed.get(&self.action.id()) else {
            context.refuse_to_repeat()?;
            let create = Operation::create(&self.action.id(), self.action.manifest.clone());
            return Ok(Decision::act(vec![create]));
        };
        if is_being_deleted(object) {
            return Ok(wait_for_deletion(object));
        }
        // Compare the object with the manifest only if this run did not create it, because
        // admission may have changed what this run sent.
        if !context.state.has_changed_something()
            && let State::Conflict { expected, found } = self.action.guard(observed)?
        {
            return Err(context.conflict(&expected, &found));
        }
        // Restore the field managers, unless the object was there before the step began.
        if context.state.has_started()
            && let Some(patch) =
                self.managers
                    .patch(object, &self.action.field_managers, context)?
        {
            return Ok(Decision::act(vec![patch]));
        }
        Ok(Decision::Created {
            uid: object.uid.clone(),
        })
    }
}
