//! Adds, replaces or removes one entry of a list in an object, such as one taint of a Node.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::patcher::{ObjectEdit, Patcher, set_field};
use crate::action::description::unambiguous_name;
use crate::action::{
    Action, ActionKind, Behavior, Description, DiffLine, Executor, Right, State, StepHistory,
    Subject, Target,
};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::snapshot::views::NODE;
use crate::snapshot::{Object, Snapshot};

/// In `before` and `after`, `None` means that the list has no such entry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SetListEntry {
    pub target: Target,
    /// The path of the list in the object.
    pub field: FieldPath,
    /// The fields and values that identify the entry, such as a taint's key and effect.
    pub key: Map<String, Value>,
    /// Where a new entry goes, counted from 0.
    pub position: usize,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl SetListEntry {
    fn list_in(&self, object: &Value) -> Vec<Value> {
        let list = self.field.get(object).and_then(Value::as_array);
        list.cloned().unwrap_or_default()
    }

    fn has_key(&self, entry: &Value) -> bool {
        self.key.iter().all(|(name, value)| entry[name] == *value)
    }
}

impl ObjectEdit for SetListEntry {
    fn edit(&self, object: &Object, value: &mut Value) -> Result<()> {
        let mut list = self.list_in(value);
        let mut position = self.position.min(list.len());
        if let Some(existing_position) = list.iter().position(|entry| self.has_key(entry)) {
            list.remove(existing_position);
            position = existing_position;
        }
        if let Some(entry) = &self.after {
            list.insert(position, entry.clone());
        }
        // The API server leaves an empty list out.
        let list = if list.is_empty() {
            None
        } else {
            Some(list.into())
        };
        set_field(object, value, &self.field, list)
    }
}

impl ActionKind for SetListEntry {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.target.object.clone())
    }

    fn behavior(&self) -> Behavior {
        Behavior::OBJECT_EDIT
    }

    fn describe(&self) -> Description {
        let id = &self.target.object;
        let mut description = Description::new(format!("Patch {}", unambiguous_name(id)))
            .with_diff([DiffLine::context(&self.field)])
            .with_diff(self.before.as_ref().map(DiffLine::removed))
            .with_diff(self.after.as_ref().map(DiffLine::added));
        if id.is(NODE) {
            description.about_node = Some(id.name.clone());
        }
        description
    }

    fn rights(&self) -> Vec<Right> {
        Patcher::rights(&self.target)
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        self.target.guard_edit(snapshot, |object| {
            let list = self.list_in(&object.read()?);
            let mut found = list.into_iter().find(|entry| self.has_key(entry));
            // The API server drops empty fields, but a snapshot that was made by hand may have
            // them.
            if let Some(Value::Object(fields)) = &mut found {
                fields.retain(|_, value| !value.is_null() && value != "");
            }
            Ok(State::of_value(
                found.as_ref(),
                self.before.as_ref(),
                self.after.as_ref(),
            ))
        })
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        Patcher::new(self, &self.target).simulate(snapshot)
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(Patcher::new(self, &self.target))
    }

    fn reversed(&self) -> Option<Action> {
        let mut reversed = self.clone();
        std::mem::swap(&mut reversed.before, &mut reversed.after);
        Some(reversed.into())
    }

    fn target(&self) -> Option<&Target> {
        Some(&self.target)
    }

    fn target_mut(&mut self) -> Option<&mut Target> {
        Some(&mut self.target)
    }
}
