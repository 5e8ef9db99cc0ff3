//! Changes several fields of an object in one request, so that a workload rolls out only once.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::patcher::{ObjectEdit, Patcher};
use crate::action::description::{diff_of_fields, unambiguous_name};
use crate::action::{
    Action, ActionKind, Behavior, Description, Executor, Right, State, StepHistory, Subject, Target,
};
use crate::error::Result;
use crate::field_edits::{FieldEdit, FieldEdits};
use crate::manifest::FieldPath;
use crate::snapshot::views::NODE;
use crate::snapshot::{Object, Snapshot};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SetFields {
    pub target: Target,
    pub edits: FieldEdits,
}

impl ObjectEdit for SetFields {
    fn edit(&self, object: &Object, value: &mut Value) -> Result<()> {
        self.edits
            .apply(value)
            .map_err(|error| object.add_name_to_error(&error))
    }
}

fn is_under(edit: &FieldEdit, parent: &str) -> bool {
    edit.field.to_string().starts_with(parent)
}

impl SetFields {
    pub(crate) fn changes_only_annotations(&self) -> bool {
        let mut edits = self.edits.fields.iter();
        self.edits.within.is_none() && edits.all(|edit| is_under(edit, "metadata.annotations"))
    }

    pub(crate) fn changes_pod_template(&self) -> bool {
        self.edits
            .fields
            .iter()
            .any(|edit| is_under(edit, "spec.template"))
    }

    /// The verb that kubectl has for this edit.
    fn verb(&self) -> &'static str {
        if !self.target.object.is(NODE) {
            return "Patch";
        }
        let unschedulable = FieldPath::of("spec.unschedulable");
        let mut edits = self.edits.fields.iter();
        match edits.find(|edit| edit.field == unschedulable) {
            Some(edit) if edit.after == Some(true.into()) => "Cordon",
            Some(_) => "Uncordon",
            None => "Patch",
        }
    }
}

impl ActionKind for SetFields {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.target.object.clone())
    }

    fn leaves_node_cordoned(&self) -> Option<bool> {
        // An edit may write a whole `spec`, so apply it to an empty object and look at the result.
        let unschedulable_in = |field: &FieldPath, value: &Option<Value>| {
            let mut node = Value::Null;
            field.set_creating_parents(&mut node, value.clone()?)?;
            node["spec"]["unschedulable"].as_bool()
        };
        self.edits.fields.iter().find_map(|edit| {
            let was_cordoned = unschedulable_in(&edit.field, &edit.before) == Some(true);
            let is_cordoned = unschedulable_in(&edit.field, &edit.after) == Some(true);
            (was_cordoned != is_cordoned).then_some(is_cordoned)
        })
    }

    fn behavior(&self) -> Behavior {
        Behavior::OBJECT_EDIT
    }

    fn describe(&self) -> Description {
        let id = &self.target.object;
        let mut description = Description::new(format!("{} {}", self.verb(), unambiguous_name(id)))
            .with_diff(diff_of_fields(&self.edits));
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
            let mapping = self
                .edits
                .mapping_in(object.read()?)
                .map_err(|error| object.add_name_to_error(&error))?;
            Ok(State::of_fields(&self.edits, &mapping))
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
        reversed.edits = self.edits.reversed();
        Some(reversed.into())
    }

    fn target(&self) -> Option<&Target> {
        Some(&self.target)
    }

    fn target_mut(&mut self) -> Option<&mut Target> {
        Some(&mut self.target)
    }
}
