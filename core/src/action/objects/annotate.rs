//! Sets an annotation that triggers a controller whenever its value changes, such as Flux's
//! `requestedAt`. Any existing value is overwritten, and never counts as a conflict.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::patcher::{ObjectEdit, Patcher, set_field};
use crate::action::description::unambiguous_name;
use crate::action::{
    ActionKind, Behavior, Description, DiffLine, Executor, Right, State, StepHistory, Subject,
    Target,
};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::snapshot::{Object, Snapshot};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Annotate {
    pub target: Target,
    pub key: String,
    pub value: String,
}

impl ObjectEdit for Annotate {
    fn edit(&self, original: &Object, json: &mut Value) -> Result<()> {
        let field = FieldPath::of("metadata.annotations").key(&self.key);
        set_field(original, json, &field, Some(self.value.as_str().into()))
    }
}

impl ActionKind for Annotate {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.target.object.clone())
    }

    fn behavior(&self) -> Behavior {
        Behavior::OBJECT_EDIT
    }

    fn describe(&self) -> Description {
        let annotation = format!("{}: {}", self.key, self.value);
        Description::new(format!(
            "Annotate {}",
            unambiguous_name(&self.target.object)
        ))
        .with_diff([DiffLine::added(annotation)])
    }

    fn rights(&self) -> Vec<Right> {
        Patcher::rights(&self.target)
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        self.target.guard_edit(snapshot, |object| {
            let value: Value = object.read()?;
            let found = &value["metadata"]["annotations"][&self.key];
            Ok(State::done_if(*found == self.value))
        })
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        Patcher::new(self, &self.target).simulate(snapshot)
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(Patcher::new(self, &self.target))
    }

    fn target(&self) -> Option<&Target> {
        Some(&self.target)
    }

    fn target_mut(&mut self) -> Option<&mut Target> {
        Some(&mut self.target)
    }
}
