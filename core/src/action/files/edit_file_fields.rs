//! Changes several fields of a YAML file in one write, so that a static pod restarts only once.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{FileEdit, FileEditor};
use crate::action::description::diff_of_fields;
use crate::action::{
    Action, ActionKind, Behavior, Description, Executor, Right, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::field_edits::FieldEdits;
use crate::manifest;
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EditFileFields {
    pub node: String,
    pub path: String,
    pub edits: FieldEdits,
}

impl FileEdit for EditFileFields {
    fn edited_text(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        snapshot.read_node_file(&self.node, &self.path, |text| {
            // If the edits empty the mapping, it stays in the file as `{}`.
            let was_blank = false;
            manifest::edit_mapping(text, was_blank, |mapping| self.edits.set_fields(mapping))
        })
    }
}

impl ActionKind for EditFileFields {
    fn subject(&self) -> Subject<'_> {
        Subject::File {
            node: &self.node,
            path: &self.path,
        }
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            timeout: Duration::from_mins(5),
            ..Behavior::HOST_EDIT
        }
    }

    fn describe(&self) -> Description {
        Description::new(format!("Edit {}", self.path)).with_diff(diff_of_fields(&self.edits))
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        let parsed = snapshot.read_node_file(&self.node, &self.path, manifest::read_mapping)?;
        Ok(match parsed {
            Some(mapping) => State::of_fields(&self.edits, &mapping.unwrap_or_default()),
            None => State::missing_file(&self.path),
        })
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
