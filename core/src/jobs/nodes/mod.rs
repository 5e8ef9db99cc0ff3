//! Renames a node, or joins one.
//!
//! A Node's name cannot change, so the host leaves and joins again. The new Node is made before the join, cordoned,
//! with all that the old one had: a kubelet could bring neither roles nor a podCIDR, and pods could land before its taints.
//!
//! Each recipe gives what it wanted of the snapshot and did not find, since that shows only as it goes.

mod drain;
mod host;
mod identity;
mod join;
mod kubeadm;
mod microk8s;
mod rename;
mod volumes;

pub(super) use join::join;
pub(super) use rename::rename;

use crate::plan::{Code, Draft, Finding};
use crate::snapshot::{Kind, Need, Presence, Snapshot, node_output};
use crate::text::listed;

const COLLECT: &str =
    "Run this in the snapshot folder, or let the targets reach the host, and plan again.";

/// Notes what a snapshot lacks.
struct Inputs<'s> {
    snapshot: &'s Snapshot,
    /// There is no plan without the first; without the second, a check is left out.
    required: Vec<Need>,
    wanted: Vec<Need>,
}

impl<'s> Inputs<'s> {
    fn new(snapshot: &'s Snapshot) -> Self {
        Self {
            snapshot,
            required: Vec::new(),
            wanted: Vec::new(),
        }
    }

    fn unknown(&self, kinds: &[Kind]) -> Vec<Need> {
        kinds
            .iter()
            .filter(|kind| !self.snapshot.knows(**kind))
            .map(|kind| Need::objects(*kind))
            .collect()
    }

    fn require(&mut self, kinds: &[Kind]) {
        self.required.extend(self.unknown(kinds));
    }

    fn want(&mut self, kinds: &[Kind]) {
        self.wanted.extend(self.unknown(kinds));
    }

    fn require_files(&mut self, node: &str, paths: &[&str]) {
        let unseen = paths
            .iter()
            .filter(|path| matches!(self.snapshot.presence(node, path), Presence::Unknown));
        let paths: Vec<String> = unseen.map(|&path| path.into()).collect();
        self.required
            .extend((!paths.is_empty()).then(|| Need::Files {
                node: node.into(),
                paths,
            }));
    }

    /// What a command printed on a host, if the snapshot has it.
    fn output(
        &mut self,
        (node, name): (&str, &str),
        command: &[&str],
        is_required: bool,
    ) -> crate::error::Result<Option<String>> {
        let path = node_output(node, name);
        let Some(bytes) = self.snapshot.file(&path) else {
            if is_required {
                &mut self.required
            } else {
                &mut self.wanted
            }
            .push(Need::output(node, name, command));
            return Ok(None);
        };
        Ok(Some(
            crate::text::decode(bytes)
                .map_err(|error| error.in_file(path))?
                .trim()
                .to_owned(),
        ))
    }

    /// Whether planning cannot go on, for want of an input or for any other blocker.
    fn stops(&self, draft: &Draft) -> bool {
        !self.required.is_empty() || draft.is_blocked()
    }

    fn finish(self, draft: &mut Draft) -> Vec<Need> {
        let names = |needs: &[Need]| listed(needs.iter().map(Need::name));
        if !self.required.is_empty() {
            let message = format!("There is no plan without {}.", names(&self.required));
            draft.raise([Finding::new(Code::InputMissing, message, COLLECT)
                .with_commands_for(self.required.iter().chain(&self.wanted))]);
        } else if !self.wanted.is_empty() && draft.steps().next().is_some() {
            let message = format!(
                "The snapshot lacks {}, so the plan may have missed something that would be lost.",
                names(&self.wanted)
            );
            draft
                .raise([Finding::new(Code::NotChecked, message, COLLECT)
                    .with_commands_for(&self.wanted)]);
        }
        [self.required, self.wanted].concat()
    }
}

fn journal_needed(what: String) -> Finding {
    let remedy = "Resume the plan that began this, with its journal: it alone has what the host and its Node had.";
    Finding::new(Code::JournalNeeded, what, remedy)
}

fn unsupported(platform: Option<&str>, what: &str) -> Finding {
    let message = match platform {
        Some(name) => format!("This is {name}, and a plan can {what}."),
        None => {
            format!("The cluster has no kubeadm-config and is not MicroK8s, and a plan can {what}.")
        }
    };
    Finding::new(
        Code::Unsupported,
        message,
        "Add a node by the platform's own means, and drain and remove any old one.",
    )
}
