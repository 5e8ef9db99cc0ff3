//! Copies kubeadm's files and the kubelet's credentials to a folder on the same host, which only
//! root can open. A rollback restores certificates from there.

use serde::{Deserialize, Serialize};

use super::inspection::{existing_paths, query_existing_paths};
use crate::action::StepState;
use crate::action::host::{HostTask, OnHost};
use crate::action::{Context, Decision, Description, Executor, Operation, Query, Settings};
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::text;

const PARENT_FOLDER: &str = "/var/lib/kuberefit";

/// Its argument is the new folder. It appears only once it is complete, and is never overwritten.
/// `/etc/kubernetes/tmp` is left out, because upgrades leave copies of etcd's data there.
const COPY_SCRIPT: &str = r#"set -e; umask 077; [ ! -e "$1" ] || exit 0
rm -rf "$1.new"; mkdir -p "$1.new"; chmod 700 "$(dirname "$1")"
cd /
for path in etc/kubernetes/* var/lib/kubelet/pki var/lib/kubelet/kubeadm-flags.env; do
  [ "$path" = etc/kubernetes/tmp ] || [ ! -e "$path" ] || cp -aH --parents "$path" "$1.new"
done
sync -f "$1.new"; mv -T "$1.new" "$1"; sync "$(dirname "$1")""#;

/// The folder of this run's backup. Its name comes from the journal, so a resumed run finds the
/// same folder, and a later run of the same plan gets another.
pub(super) fn backup_folder(context: &Context<'_>) -> String {
    let run = &text::sha256(context.journal_id.as_bytes())[..12];
    format!("{PARENT_FOLDER}/files-{run}")
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct BackUpFiles {}

impl HostTask for BackUpFiles {
    fn describe(&self) -> Description {
        Description::new(format!(
            "Copy /etc/kubernetes and the kubelet's credentials to a new folder in {PARENT_FOLDER}"
        ))
    }

    fn simulate(&self, _: &str, _: &mut Snapshot) -> Result<()> {
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }
}

impl Executor for OnHost<'_, BackUpFiles> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![query_existing_paths(self.node, &[PARENT_FOLDER])]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if context.state == StepState::Applied && !existing_paths(observed, self.node)?.is_empty() {
            return Ok(Decision::Done);
        }
        let command = [
            "sh",
            "-c",
            COPY_SCRIPT,
            "back-up-files",
            &backup_folder(context),
        ];
        context.run_once_or_fail(vec![Operation::run(self.node, &command)])
    }
}
