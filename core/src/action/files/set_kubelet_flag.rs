//! Sets or removes one of the kubelet's flags, in a file such as `kubeadm-flags.env`.

use serde::{Deserialize, Serialize};

use super::{FileEdit, FileEditor};
use crate::action::{
    Action, ActionKind, Behavior, Description, DiffLine, Executor, Right, State, StepHistory,
    Subject,
};
use crate::error::Result;
use crate::hostfile::kubelet_flags;
use crate::snapshot::Snapshot;

/// In `before` and `after`, `None` means that the flag is not set.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SetKubeletFlag {
    pub node: String,
    pub path: String,
    pub variable: String,
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl FileEdit for SetKubeletFlag {
    fn edited_text(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        snapshot.read_node_file(&self.node, &self.path, |text| {
            kubelet_flags::set(text, &self.variable, &self.name, self.after.as_deref())
        })
    }
}

impl ActionKind for SetKubeletFlag {
    fn subject(&self) -> Subject<'_> {
        Subject::File {
            node: &self.node,
            path: &self.path,
        }
    }

    fn behavior(&self) -> Behavior {
        Behavior::HOST_EDIT
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn reversed(&self) -> Option<Action> {
        let mut reversed = self.clone();
        std::mem::swap(&mut reversed.before, &mut reversed.after);
        Some(reversed.into())
    }

    fn describe(&self) -> Description {
        let flag = |value: &String| format!("--{}={value}", self.name);
        Description::new(format!("Edit {}", self.path))
            .with_diff([DiffLine::context(&self.variable)])
            .with_diff(self.before.iter().map(flag).map(DiffLine::removed))
            .with_diff(self.after.iter().map(flag).map(DiffLine::added))
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        let state = snapshot.read_node_file(&self.node, &self.path, |text| {
            let found = kubelet_flags::value(text, &self.variable, &self.name)?;
            Ok(State::of_value(
                found,
                self.before.as_deref(),
                self.after.as_deref(),
            ))
        })?;
        Ok(state.unwrap_or_else(|| State::missing_file(&self.path)))
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        FileEditor::new(self, &self.node, &self.path).simulate(snapshot)
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(FileEditor::new(self, &self.node, &self.path))
    }

    // A space or a quote would add another flag, or end the variable.
    fn has_valid_fields(&self) -> bool {
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || ".:,-_".contains(character);
        let mut words = self.before.iter().chain(&self.after).chain([&self.name]);
        words.all(|word| word.chars().all(is_allowed))
    }
}
