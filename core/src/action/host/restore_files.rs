//! Restores certificates, keys and kubeconfigs from the backup that the run made on their host.

use serde::{Deserialize, Serialize};

use super::back_up_files::backup_folder;
use super::inspection::query_existing_paths;
use crate::action::StepState;
use crate::action::host::{HostTask, OnHost};
use crate::action::kind::is_plain_path;
use crate::action::{
    Context, Decision, Description, DiffLine, Executor, Operation, Query, Settings,
};
use crate::error::Result;
use crate::snapshot::Snapshot;

/// Its arguments are the backup's folder and the files. It changes nothing unless the backup has
/// the first file. Any later file that the backup lacks did not exist then, and is removed.
const RESTORE_SCRIPT: &str = r#"set -e; backup=$1; shift
[ -e "$backup$1" ] || { echo "there is no backup of $1 in $backup" >&2; exit 1; }
for file; do
  if [ -e "$backup$file" ] || [ -L "$backup$file" ]; then
    cp -aT "$backup$file" "$file.kuberefit"; mv -fT "$file.kuberefit" "$file"
  else
    rm -f "$file"
  fi
  sync -f "$(dirname "$file")"
done"#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RestoreFiles {
    pub paths: Vec<String>,
}

impl HostTask for RestoreFiles {
    fn describe(&self) -> Description {
        Description::new("Restore these files from this run's backup")
            .with_diff(self.paths.iter().map(DiffLine::context))
    }

    fn simulate(&self, node: &str, snapshot: &mut Snapshot) -> Result<()> {
        for path in &self.paths {
            snapshot.forget_certificate_changes(node, path);
        }
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }

    fn has_valid_fields(&self) -> bool {
        let is_backed_up = |path: &String| {
            let folders = ["/etc/kubernetes/", "/var/lib/kubelet/pki/"];
            is_plain_path(path) && folders.iter().any(|folder| path.starts_with(folder))
        };
        !self.paths.is_empty() && self.paths.iter().all(is_backed_up)
    }
}

impl Executor for OnHost<'_, RestoreFiles> {
    // The result is not used. Reading anything on the host first waits for any command that a
    // killed run left running there.
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![query_existing_paths(self.node, &[])]
    }

    fn decide(&mut self, _: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if context.state == StepState::Applied {
            return Ok(Decision::Done);
        }
        let folder = backup_folder(context);
        let mut command = vec!["sh", "-c", RESTORE_SCRIPT, "restore-files", &folder];
        command.extend(self.task.paths.iter().map(String::as_str));
        Ok(Decision::act(vec![Operation::run(self.node, &command)]))
    }
}
