//! Stops the containers that still run from a static pod's earlier manifest.
//!
//! A kubelet that has started while the API is down starts new static pods, but stops none until it
//! has reached the API. The old containers would keep their ports, and so keep the API down.

use serde::{Deserialize, Serialize};

use super::inspection::query_existing_paths;
use crate::action::host::{HostTask, OnHost};
use crate::action::kind::is_plain_path;
use crate::action::{
    Context, Decision, Description, DiffLine, Executor, Operation, Query, Settings, StepState,
};
use crate::error::Result;
use crate::labels::is_dns_subdomain;
use crate::snapshot::Snapshot;
use crate::text::listed;

/// Its arguments are the kubelet's folder and the pods' names. Like the kubelet, it allows 30 seconds.
///
/// A process is found by its cgroup, which has its pod's UID. Only a static pod's UID has 32
/// characters, so no other pod is touched, whatever it calls its processes.
const STOP_SCRIPT: &str = r#"kubelet_folder=$1; shift
is_current() {
  for start in "$1"/*; do [ ! -e "$start" ] || [ "$2" -nt "$start" ] || return 0; done; return 1
}
for name; do
  for pod in "$kubelet_folder"/pods/????????????????????????????????; do
    [ -d "$pod/containers/$name" ] || continue
    is_current "$pod/containers/$name" "/etc/kubernetes/manifests/$name.yaml" && continue
    for file in $(grep -ls "pod${pod##*/}" /proc/[0-9]*/cgroup); do
      process=${file%/cgroup}
      [ "$(cat "$process/comm" 2>/dev/null)" = "$(printf %.15s "$name")" ] || continue
      kill "${process##*/}"
      for _ in $(seq 150); do [ -e "$process/exe" ] || continue 2; sleep 0.2; done
      kill -KILL "${process##*/}"
    done
  done
done; true"#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct StopOldStaticPods {
    /// The pods, in the order in which they are stopped.
    pub names: Vec<String>,
    /// The kubelet's `--root-dir`.
    pub kubelet_folder: String,
}

impl HostTask for StopOldStaticPods {
    fn describe(&self) -> Description {
        let title = format!(
            "Stop any container of {} that is older than its manifest",
            listed(&self.names)
        );
        Description::new(title).with_diff([DiffLine::context(format!(
            "as recorded in {}/pods",
            self.kubelet_folder
        ))])
    }

    fn simulate(&self, _: &str, _: &mut Snapshot) -> Result<()> {
        Ok(())
    }

    fn executor<'a>(&'a self, node: &'a str) -> Box<dyn Executor + 'a> {
        Box::new(OnHost { task: self, node })
    }

    fn has_valid_fields(&self) -> bool {
        is_plain_path(&self.kubelet_folder) && self.names.iter().all(|name| is_dns_subdomain(name))
    }
}

impl Executor for OnHost<'_, StopOldStaticPods> {
    // The result is not used. Reading anything on the host first waits for any command that a
    // killed run left running there.
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![query_existing_paths(self.node, &[])]
    }

    fn decide(&mut self, _: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if context.state == StepState::Applied {
            return Ok(Decision::Done);
        }
        let mut command = vec![
            "sh",
            "-c",
            STOP_SCRIPT,
            "stop-old-static-pods",
            &self.task.kubelet_folder,
        ];
        command.extend(self.task.names.iter().map(String::as_str));
        Ok(Decision::act(vec![Operation::run(self.node, &command)]))
    }
}
