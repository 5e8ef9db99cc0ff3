//! Waits until a static pod has started from its edited manifest, and passes its own probe. It asks
//! only the host, because the API may be down, and a mirror pod shows a restart late.

use serde::{Deserialize, Serialize};

use crate::action::Stability;
use crate::action::executor::command_text;
use crate::action::http_probe::ANSWERS;
use crate::action::wait::ConditionKind;
use crate::action::{Context, Decision, Description, Executor, Query, Right, Settings, Subject};
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::{HOST_FACTS, node_output};

const OUTPUT_NAME: &str = "static-pod";

/// Defines the shell function `started_since CONTAINER FILE`, which succeeds if a static pod's
/// container has started since the file was written. The kubelet creates a file in that folder at
/// each start, and only a static pod's UID has 32 characters. The script must set `$kubelet_folder`.
pub(crate) const STARTED_SINCE: &str = r#"started_since() {
  for start in "$kubelet_folder"/pods/????????????????????????????????/containers/"$1"/*; do
    [ -e "$start" ] && [ ! "$2" -nt "$start" ] && return
  done
  return 1
}"#;

/// Prints `started` or `unchanged`, and then `healthy`, for each that is true. Its arguments are the
/// pod's name, its probe's URL and the kubelet's folder. The kubelet reads the manifests at least every 20 seconds.
const CHECK_SCRIPT: &str = r#"manifest=/etc/kubernetes/manifests/$1.yaml; kubelet_folder=$3
if started_since "$1" "$manifest"; then
  echo started
elif [ $(($(date +%s) - $(stat -c %Y "$manifest"))) -gt 45 ] && systemctl is-active --quiet kubelet.service; then
  echo unchanged
fi
! answers "$2" || echo healthy"#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct StaticPodHealthy {
    pub node: String,
    /// The name of the pod and of its container, such as `etcd`.
    pub name: String,
    pub probe_url: String,
    /// The kubelet's `--root-dir`.
    pub kubelet_folder: String,
    /// Whether the pod need not restart. A rollback may restore a manifest before the kubelet has
    /// read the edit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_unchanged: bool,
}

impl StaticPodHealthy {
    /// Whether an observation of this wait shows that the kubelet has not restarted the pod, although
    /// it has had time to.
    pub(super) fn is_left_unchanged(&self, observed: &Snapshot) -> Result<bool> {
        Ok(command_text(observed, &self.node, OUTPUT_NAME)?.contains("unchanged"))
    }

    /// The line of [`HOST_FACTS`] for a pod that has not restarted since its credentials changed.
    pub(crate) fn outdated_fact(name: &str) -> String {
        format!("outdated {name}")
    }
}

impl ConditionKind for StaticPodHealthy {
    fn subject(&self) -> Subject<'_> {
        Subject::Host(&self.node)
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn describe(&self) -> Description {
        Description::new(format!(
            "Wait for {} to restart, and to answer at {}",
            self.name, self.probe_url
        ))
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(Watcher {
            pod: self,
            health: Stability::default(),
        })
    }

    fn simulate(&self, snapshot: &mut Snapshot) -> Result<()> {
        let path = node_output(&self.node, HOST_FACTS);
        if let Some(facts) = snapshot.file(&path) {
            let facts = crate::text::decode(facts)?.replace(&Self::outdated_fact(&self.name), "");
            snapshot.set_file(path, facts);
        }
        Ok(())
    }
}

struct Watcher<'a> {
    pod: &'a StaticPodHealthy,
    health: Stability,
}

impl Executor for Watcher<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let script = format!("{STARTED_SINCE}\n{ANSWERS}\n{CHECK_SCRIPT}");
        let command = [
            "sh",
            "-c",
            &script,
            "check-static-pod",
            &self.pod.name,
            &self.pod.probe_url,
            &self.pod.kubelet_folder,
        ];
        vec![Query::output(&self.pod.node, OUTPUT_NAME, &command)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let StaticPodHealthy {
            node,
            name,
            may_be_unchanged,
            ..
        } = self.pod;
        let output = command_text(observed, node, OUTPUT_NAME)?;
        let is_current =
            output.contains("started") || (*may_be_unchanged && output.contains("unchanged"));
        let obstacle = if !is_current {
            format!("the kubelet of {node} has not restarted {name} yet")
        } else if !output.contains("healthy") {
            format!(
                "{name} has started on {node}, but is not healthy yet; its log is in /var/log/pods"
            )
        } else if self.health.is_stable_in_state(&output, context.now) {
            return Ok(Decision::Done);
        } else {
            return Ok(Decision::Poll(format!(
                "checking that {name} stays healthy on {node}"
            )));
        };
        self.health.reset();
        Ok(Decision::Wait(obstacle))
    }
}
