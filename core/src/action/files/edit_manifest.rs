//! Replaces one string in a YAML or JSON file, and keeps every other byte.

use serde::{Deserialize, Serialize};

use super::{FileEdit, FileEditor};
use crate::action::{
    Action, ActionKind, Behavior, Description, DiffLine, Executor, Right, State, StepHistory,
    Subject,
};
use crate::error::Result;
use crate::manifest;
use crate::manifest::{FieldPath, Selector};
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EditManifest {
    pub node: String,
    pub path: String,
    /// Which document has the string, if the file has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub document: Option<Selector>,
    pub field: FieldPath,
    /// The string's line at planning time. It is only shown to the reviewer.
    pub line: usize,
    pub before: String,
    pub after: String,
}

impl FileEdit for EditManifest {
    fn edited_text(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        snapshot.read_node_file(&self.node, &self.path, |text| {
            manifest::set_string(text, self.document.as_ref(), &self.field, &self.after)
        })
    }
}

impl ActionKind for EditManifest {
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
        let place = match &self.document {
            Some(document) => format!("line {}, {} {}", self.line, document.kind, document.name),
            None => format!("line {}", self.line),
        };
        Description::new(format!("Edit {}", self.path)).with_diff([
            DiffLine::context(place),
            DiffLine::context(&self.field),
            DiffLine::removed(&self.before),
            DiffLine::added(&self.after),
        ])
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        let find = |text: &str| manifest::find_string(text, self.document.as_ref(), &self.field);
        let Some(found) = snapshot.read_node_file(&self.node, &self.path, find)? else {
            return Ok(State::missing_file(&self.path));
        };
        let value = found.as_ref().map(|(value, _line)| value);
        Ok(State::of_value(
            value,
            Some(&self.before),
            Some(&self.after),
        ))
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        FileEditor::new(self, &self.node, &self.path).simulate(snapshot)
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(FileEditor::new(self, &self.node, &self.path))
    }

    fn reversed(&self) -> Option<Action> {
        let mut reversed = self.clone();
        std::mem::swap(&mut reversed.before, &mut reversed.after);
        Some(reversed.into())
    }
}
