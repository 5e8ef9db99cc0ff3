//! Edits one setting in a file of flags or of environment variables.

use serde::{Deserialize, Serialize};

use super::{FileEdit, FileEditor};
use crate::action::guard::listed_or_nothing;
use crate::action::{
    Action, ActionKind, Behavior, Description, DiffLine, Executor, Right, State, StepHistory,
    Subject,
};
use crate::error::Result;
use crate::hostfile::splice;
use crate::hostfile::splice::Fit;
use crate::hostfile::splice::{Setting, TextEdit};
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EditFile {
    pub node: String,
    pub path: String,
    pub edit: TextEdit,
}

impl EditFile {
    pub(crate) fn new(node: &str, path: &str, edit: TextEdit) -> Self {
        Self {
            node: node.into(),
            path: path.into(),
            edit,
        }
    }
}

impl FileEdit for EditFile {
    fn edited_text(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        snapshot.read_node_file(&self.node, &self.path, |text| self.edit.apply(text))
    }
}

fn non_blank_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.trim().is_empty())
}

impl ActionKind for EditFile {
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
        let part = match &self.edit.setting {
            Setting::Flag { .. } | Setting::Line => String::new(),
            Setting::Word => ", one word".to_owned(),
            Setting::CommentWord => ", a word of a comment".to_owned(),
            Setting::ListEntry { variable } => format!(", in {variable}"),
        };
        let mut diff = Vec::new();
        let splices = self.edit.splices.iter();
        for splice in splices.filter(|splice| splice.before != splice.after) {
            diff.push(DiffLine::context(format!("line {}{part}", splice.line)));
            diff.extend(non_blank_lines(&splice.before).map(DiffLine::removed));
            diff.extend(non_blank_lines(&splice.after).map(DiffLine::added));
        }
        Description::new(format!("Edit {}", self.path)).with_diff(diff)
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        let fit = snapshot.read_node_file(&self.node, &self.path, |text| self.edit.fit(text))?;
        Ok(match fit {
            Some(Fit::Before) => State::ToDo,
            Some(Fit::After) => State::Done,
            Some(Fit::Neither(found)) => {
                let expected: Vec<&str> = self
                    .edit
                    .splices
                    .iter()
                    .map(|change| splice::without_separators(&change.before))
                    .collect();
                State::conflict(listed_or_nothing(&expected), listed_or_nothing(&found))
            }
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
        Some(Self::new(&self.node, &self.path, self.edit.reversed()).into())
    }
}
