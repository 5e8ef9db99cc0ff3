//! Edits a static pod's manifest so that the new pod starts as soon as the old one has stopped.
//!
//! A kubelet that finds the old pod still running leaves the new one alone for 10 to 15 seconds. But
//! it looks at once whenever the manifest changes. So the edit is first written with an extra label,
//! and again without it once the old pod is gone. Both versions are valid, and have the new values.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{EditFileFields, FileEdit};
use crate::action::static_pod_state::StaticPodState;
use crate::action::{
    Action, ActionKind, Behavior, Context, Decision, Description, DiffLine, Executor, Operation,
    Query, Right, Settings, Stability, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::labels::is_dns_subdomain;
use crate::manifest::{self, FieldPath};
use crate::snapshot::{Snapshot, node_file};
use crate::text;

const EXTRA_LABEL: &str = "kuberefit/restarting";
/// The kubelet kills a static pod after 30 seconds. If it is still there, the kubelet is stuck.
const LONGEST_STOP: Duration = Duration::from_secs(40);

/// Sends a second SIGTERM to the process with the name in its argument, if that is in a static pod.
/// An API server then exits. Otherwise it would wait for its watches, which never end by themselves.
const END_PROCESS_SCRIPT: &str = r#"for file in $(grep -lsE 'pod[0-9a-f]{32}' /proc/[0-9]*/cgroup); do
  process=${file%/cgroup}
  [ "$(cat "$process/comm" 2>/dev/null)" != "$(printf %.15s "$1")" ] || kill "${process##*/}"
done; true"#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EditStaticPod {
    /// The name of the pod and of its container, such as `kube-apiserver`.
    pub name: String,
    pub probe_url: String,
    pub edit: EditFileFields,
}

impl ActionKind for EditStaticPod {
    fn subject(&self) -> Subject<'_> {
        self.edit.subject()
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            typical_duration: Duration::from_secs(4),
            ..self.edit.behavior()
        }
    }

    fn describe(&self) -> Description {
        self.edit.describe().with_diff([
            DiffLine::context(format!(
                "with the label {EXTRA_LABEL} until the old {} has stopped",
                self.name
            )),
            DiffLine::context(format!(
                "which gets a second SIGTERM once it no longer listens at {}",
                self.probe_url
            )),
        ])
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn guard(&self, snapshot: &Snapshot) -> Result<State> {
        self.edit.guard(snapshot)
    }

    fn simulate(&self, step_id: &str, snapshot: &mut Snapshot) -> Result<()> {
        self.edit.simulate(step_id, snapshot)
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(Editor {
            action: self,
            stopping: Stability::requiring(LONGEST_STOP),
            closed_port: Stability::default(),
            has_signalled: false,
        })
    }

    fn has_valid_fields(&self) -> bool {
        is_dns_subdomain(&self.name)
    }

    fn reversed(&self) -> Option<Action> {
        let mut reversed = self.clone();
        reversed.edit.edits = self.edit.edits.reversed();
        Some(reversed.into())
    }
}

fn label_field() -> FieldPath {
    FieldPath::of("metadata.labels").key(EXTRA_LABEL)
}

/// The manifest with the extra label set to this value, or without it.
fn with_label(text: &str, value: Option<Value>) -> Result<String> {
    let was_blank = false;
    manifest::edit_mapping(text, was_blank, |pod| {
        label_field().set(pod, value.clone());
        Ok(())
    })
}

fn without_label(text: &str) -> Result<String> {
    if !text.contains(EXTRA_LABEL) {
        return Ok(text.to_owned());
    }
    with_label(text, None)
}

struct Editor<'a> {
    action: &'a EditStaticPod,
    stopping: Stability,
    /// The requests that the old process has accepted get some time to finish.
    closed_port: Stability,
    has_signalled: bool,
}

impl Editor<'_> {
    fn write(&self, observed: &Snapshot, content: String) -> Decision {
        let EditFileFields { node, path, .. } = &self.action.edit;
        let present = observed.file(&node_file(node, path)).unwrap_or_default();
        Decision::act(vec![Operation::ReplaceFile {
            node: node.clone(),
            path: path.clone(),
            before: text::sha256(present),
            after: content.into(),
        }])
    }

    /// Returns `None` once there is no reason to keep the extra label.
    fn wait_for_stop(&mut self, pod: &StaticPodState, now: Duration) -> Option<Decision> {
        let EditStaticPod { name, edit, .. } = self.action;
        let is_old_pod_there = pod.last_start.is_some() && !pod.is_current;
        if !is_old_pod_there || self.stopping.is_stable_in_state("stopping", now) {
            return None;
        }
        if !pod.refuses_connections {
            self.closed_port.reset();
        } else if !self.has_signalled && self.closed_port.is_stable_in_state("closed", now) {
            self.has_signalled = true;
            let command = ["sh", "-c", END_PROCESS_SCRIPT, "end-static-pod", name];
            return Some(Decision::act(vec![Operation::run(&edit.node, &command)]));
        }
        let node = &edit.node;
        Some(Decision::Poll(format!(
            "the old {name} on {node} is stopping"
        )))
    }
}

impl Executor for Editor<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let EditStaticPod {
            name,
            probe_url,
            edit,
        } = self.action;
        vec![
            Query::file(&edit.node, &edit.path),
            StaticPodState::query(&edit.node, name, probe_url),
        ]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let edit = &self.action.edit;
        let pod = StaticPodState::read(observed, &edit.node)?;
        if context.is_to_do(edit.guard(observed)?)? {
            context.refuse_to_repeat()?;
            let edited = without_label(&edit.edited_text(observed)?.unwrap_or_default())?;
            let labelled = with_label(&edited, Some("true".into()))?;
            // The label is worth it only if a pod must stop first, and if it leaves no trace.
            let is_useful = pod.last_start.is_some() && without_label(&labelled)? == edited;
            return Ok(self.write(observed, if is_useful { labelled } else { edited }));
        }
        let text = observed.read_node_file(&edit.node, &edit.path, |text| Ok(text.to_owned()))?;
        let text = text.unwrap_or_default();
        let cleaned = without_label(&text)?;
        if cleaned == text {
            return Ok(Decision::Done);
        }
        // If the old pod had crashed, the labelled one has started at once, and must stop in turn.
        let relabelled = with_label(&text, Some("again".into()))?;
        if pod.is_current && relabelled != text {
            return Ok(self.write(observed, relabelled));
        }
        let wait = self.wait_for_stop(&pod, context.now);
        Ok(wait.unwrap_or_else(|| self.write(observed, cleaned)))
    }
}
