//! Sets or removes one field of an object.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::patcher::{ObjectEdit, Patcher, set_field};
use crate::action::description::unambiguous_name;
use crate::action::{
    Action, ActionKind, Behavior, Description, DiffLine, Executor, Right, State, StepHistory,
    Subject, Target,
};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::snapshot::{Object, Plane, Snapshot};

/// In `before` and `after`, `None` stands for an absent field.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SetField {
    pub target: Target,
    pub field: FieldPath,
    pub before: Option<Value>,
    pub after: Option<Value>,
    /// The value that an absent field counts as in the guard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<Box<Value>>,
}

impl SetField {
    fn show(&self, value: Option<&Value>) -> String {
        match (value, &self.default) {
            (Some(value), _) => value.to_string(),
            (None, Some(default)) => format!("(not set, so {default})"),
            (None, None) => "(not set)".into(),
        }
    }
}

impl ObjectEdit for SetField {
    fn edit(&self, object: &Object, value: &mut Value) -> Result<()> {
        set_field(object, value, &self.field, self.after.clone())
    }
}

impl ActionKind for SetField {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.target.object.clone())
    }

    fn behavior(&self) -> Behavior {
        Behavior::OBJECT_EDIT
    }

    fn describe(&self) -> Description {
        let id = &self.target.object;
        let mut description = Description::new(format!("Patch {}", unambiguous_name(id)))
            .with_diff([
                DiffLine::context(&self.field),
                DiffLine::removed(self.show(self.before.as_ref())),
                DiffLine::added(self.show(self.after.as_ref())),
            ]);
        if self.after.is_none() && id.plane == Plane::Cluster {
            description.list_title = Some(format!("Remove {} from each {}", self.field, id.kind));
            description.list_row = Some(id.full_name());
        }
        description
    }

    fn rights(&self) -> Vec<Right> {
        Patcher::rights(&self.target)
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        self.target.guard_edit(snapshot, |object| {
            let value = object.read()?;
            let default = self.default.as_deref();
            Ok(State::of_value(
                self.field.get(&value).or(default),
                self.before.as_ref().or(default),
                self.after.as_ref().or(default),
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
