//! Changes the server in a kubeconfig. The file has a private key, so it is edited on its host and
//! never read from there.

use serde::{Deserialize, Serialize};

use crate::action::{
    Action, ActionKind, Behavior, Context, Decision, Description, DiffLine, Executor, Operation,
    Query, Right, Settings, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::join::Endpoint;
use crate::snapshot::{KUBECONFIGS, Snapshot, node_output};

/// Its arguments are the file, a pattern for the old URL, and the new URL. sed replaces the file
/// atomically, and keeps its owner and mode.
const EDIT_SCRIPT: &str = r#"set -e
sed -i --follow-symlinks -E "s#^( *server: *[\"']?)$2([\"'[:space:]]|\$)#\1$3\2#" "$1"; sync "$1""#;

/// `before` and `after` are URLs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SetKubeconfigServer {
    pub node: String,
    pub path: String,
    pub before: String,
    pub after: String,
}

impl ActionKind for SetKubeconfigServer {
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
        Description::new(format!("Edit {}", self.path)).with_diff([
            DiffLine::removed(format!("server: {}", self.before)),
            DiffLine::added(format!("server: {}", self.after)),
        ])
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        let kubeconfigs = snapshot.kubeconfigs(&self.node)?;
        let has = |url: &str| {
            kubeconfigs
                .servers()
                .any(|entry| entry == (&self.path, url))
        };
        Ok(match kubeconfigs.server(&self.path) {
            None => State::missing_file(&self.path),
            Some(_) if has(&self.before) => State::ToDo,
            Some(_) if has(&self.after) => State::Done,
            Some(other) => State::conflict(&self.before, other),
        })
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        let kubeconfigs = snapshot.kubeconfigs(&self.node)?;
        let listing = kubeconfigs.with_server(&self.path, &self.before, &self.after);
        snapshot.set_file(node_output(&self.node, KUBECONFIGS), listing);
        Ok(())
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(self)
    }

    // Such a URL has no character that means something to sed, apart from those that are escaped below.
    fn has_valid_fields(&self) -> bool {
        let is_url = |url: &String| url.trim() == url && Endpoint::parse(url).is_some();
        is_url(&self.before) && is_url(&self.after)
    }
}

impl Executor for &SetKubeconfigServer {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::kubeconfigs(&self.node)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if !context.is_to_do(self.guard(observed)?)? {
            return Ok(Decision::Done);
        }
        context.refuse_to_repeat()?;
        let pattern = self.before.replace('.', r"\.").replace('[', r"\[");
        let command = [
            "sh",
            "-c",
            EDIT_SCRIPT,
            "set-server",
            &self.path,
            &pattern,
            &self.after,
        ];
        Ok(Decision::act(vec![Operation::run(&self.node, &command)]))
    }
}
