//! The actions that edit one file on a node, and the executor that they share.

mod edit_file;
mod edit_file_fields;
mod edit_hosts;
mod edit_manifest;
mod edit_object_in_file;
mod edit_static_pod;
mod set_kubeconfig_server;
mod set_kubelet_flag;
mod write_file;

use crate::action::{ActionKind, Context, Decision, Executor, Operation, Query, Settings};
use crate::error::Result;
use crate::snapshot::{Snapshot, node_file};
use crate::text;
pub(crate) use edit_file::EditFile;
pub(crate) use edit_file_fields::EditFileFields;
pub(crate) use edit_hosts::EditHosts;
pub(crate) use edit_manifest::EditManifest;
pub(crate) use edit_object_in_file::EditObjectInFile;
pub(crate) use edit_static_pod::EditStaticPod;
pub(crate) use set_kubeconfig_server::SetKubeconfigServer;
pub(crate) use set_kubelet_flag::SetKubeletFlag;
pub(crate) use write_file::WriteFile;

/// An action that edits one file. The simulation and the real run both use this trait.
pub(crate) trait FileEdit: ActionKind {
    /// The file's content after the edit, or `None` if there is then no file.
    fn edited_text(&self, snapshot: &Snapshot) -> Result<Option<String>>;
}

struct FileEditor<'a> {
    edit: &'a dyn FileEdit,
    node: &'a str,
    path: &'a str,
}

impl<'a> FileEditor<'a> {
    fn new(edit: &'a dyn FileEdit, node: &'a str, path: &'a str) -> Self {
        Self { edit, node, path }
    }

    fn simulate(&self, snapshot: &mut Snapshot) -> Result<()> {
        if let Some(edited) = self.edit.edited_text(snapshot)? {
            snapshot.set_file(node_file(self.node, self.path), edited);
        }
        Ok(())
    }
}

impl Executor for FileEditor<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::file(self.node, self.path)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if !context.is_to_do(self.edit.guard(observed)?)? {
            return Ok(Decision::Done);
        }
        context.refuse_to_repeat()?;
        let node = self.node.to_owned();
        let path = self.path.to_owned();
        let current_hash = observed.file(&node_file(&node, &path)).map(text::sha256);
        let operation = match (current_hash, self.edit.edited_text(observed)?) {
            (Some(before), Some(after)) => Operation::ReplaceFile {
                node,
                path,
                before,
                after: after.into(),
            },
            (Some(before), None) => Operation::RemoveFile { node, path, before },
            (None, Some(content)) => Operation::CreateFile {
                node,
                path,
                content: content.into(),
            },
            (None, None) => return Ok(Decision::Done),
        };
        Ok(Decision::act(vec![operation]))
    }
}
