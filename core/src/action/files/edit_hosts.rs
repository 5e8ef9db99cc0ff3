//! Replaces a renamed host's old names in a file such as `/etc/hosts`. Only whole names match.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{FileEdit, FileEditor};
use crate::action::{
    ActionKind, Behavior, Description, DiffLine, Executor, Right, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::hostfile::hosts;
use crate::labels::is_dns_subdomain;
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EditHosts {
    pub node: String,
    pub path: String,
    #[serde(rename = "before")]
    pub old_names: Vec<String>,
    #[serde(rename = "after")]
    pub new_name: String,
}

impl FileEdit for EditHosts {
    fn edited_text(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        snapshot.read_node_file(&self.node, &self.path, |text| {
            Ok(hosts::renamed(text, &self.old_names, &self.new_name))
        })
    }
}

impl ActionKind for EditHosts {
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
        Description::new(format!("Edit {}", self.path))
            .with_diff(self.old_names.iter().map(DiffLine::removed))
            .with_diff([DiffLine::added(&self.new_name)])
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        let find = |text: &str| Ok(hosts::mentions(text, &self.old_names));
        Ok(
            match snapshot.read_node_file(&self.node, &self.path, find)? {
                Some(mentions) => State::done_if(mentions.is_empty()),
                None => State::missing_file(&self.path),
            },
        )
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        FileEditor::new(self, &self.node, &self.path).simulate(snapshot)
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(FileEditor::new(self, &self.node, &self.path))
    }

    fn has_valid_fields(&self) -> bool {
        is_dns_subdomain(&self.new_name)
    }
}
