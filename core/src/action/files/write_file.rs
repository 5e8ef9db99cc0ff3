//! Creates, replaces or removes a whole file. The plan shows its content, so it must hold no
//! secret.

use serde::{Deserialize, Serialize};

use super::{FileEdit, FileEditor};
use crate::action::{
    Action, ActionKind, Behavior, Description, DiffLine, Executor, Right, State, StepHistory,
    Subject,
};
use crate::error::Result;
use crate::snapshot::{Snapshot, node_file};

/// In `before` and `after`, `None` means that there is no file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct WriteFile {
    pub node: String,
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl FileEdit for WriteFile {
    fn edited_text(&self, _: &Snapshot) -> Result<Option<String>> {
        Ok(self.after.clone())
    }
}

impl ActionKind for WriteFile {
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
        let verb = match (&self.before, &self.after) {
            (None, _) => "Create",
            (Some(_), None) => "Remove",
            (Some(_), Some(_)) => "Replace",
        };
        let before = self.before.as_deref().unwrap_or_default();
        let after = self.after.as_deref().unwrap_or_default();
        Description::new(format!("{verb} {}", self.path))
            .with_diff(before.lines().map(DiffLine::removed))
            .with_diff(after.lines().map(DiffLine::added))
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        let found = snapshot.file(&node_file(&self.node, &self.path));
        if found == self.after.as_ref().map(String::as_bytes) {
            return Ok(State::Done);
        }
        if found == self.before.as_ref().map(String::as_bytes) {
            return Ok(State::ToDo);
        }
        // The file's content may be a secret, so the conflict does not quote it.
        let expected = self
            .before
            .as_ref()
            .map_or("no file", |_| "the content that the plan shows");
        let found = found.map_or("no such file", |_| "other content");
        Ok(State::conflict(expected, found))
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.write_node_file(&self.node, &self.path, self.after.clone());
        Ok(())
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
