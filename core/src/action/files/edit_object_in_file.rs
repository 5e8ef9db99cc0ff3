//! Changes several fields of one object in a manifest that has many, such as MicroK8s's `cni.yaml`.

use serde::{Deserialize, Serialize};

use super::{FileEdit, FileEditor};
use crate::action::description::diff_of_fields;
use crate::action::{
    Action, ActionKind, Behavior, Description, Executor, Right, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::manifest::{self, Selector};
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EditObjectInFile {
    pub node: String,
    pub path: String,
    pub document: Selector,
    pub edits: FieldEdits,
}

impl FileEdit for EditObjectInFile {
    fn edited_text(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        snapshot.read_node_file(&self.node, &self.path, |text| {
            manifest::edit_object(text, &self.document, |object| self.edits.set_fields(object))
        })
    }
}

impl ActionKind for EditObjectInFile {
    fn subject(&self) -> Subject<'_> {
        Subject::File {
            node: &self.node,
            path: &self.path,
        }
    }

    fn behavior(&self) -> Behavior {
        Behavior::HOST_EDIT
    }

    fn describe(&self) -> Description {
        let Selector { kind, name } = &self.document;
        Description::new(format!("Edit {kind} {name} in {}", self.path))
            .with_diff(diff_of_fields(&self.edits))
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        let read = |text: &str| manifest::read_object(text, &self.document);
        let Some(object) = snapshot.read_node_file(&self.node, &self.path, read)? else {
            return Ok(State::missing_file(&self.path));
        };
        Ok(State::of_fields(&self.edits, &object.unwrap_or_default()))
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        FileEditor::new(self, &self.node, &self.path).simulate(snapshot)
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(FileEditor::new(self, &self.node, &self.path))
    }

    fn reversed(&self) -> Option<Action> {
        let mut reversed = self.clone();
        reversed.edits = self.edits.reversed();
        Some(reversed.into())
    }
}
