//! Replaces the pods that a DaemonSet has when the step begins, usually on one node at a time.
//! A new pod must be ready before a further old one is deleted.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ObservedPod, pod_selector};
use crate::action::description::unambiguous_name;
use crate::action::executor::command_text;
use crate::action::http_probe::{ANSWERS, probe_url};
use crate::action::request::NO_NAMESPACE;
use crate::action::{
    ActionKind, ApiPath, Behavior, Checkpoint, Context, Decision, Description, Executor, Operation,
    Query, Right, Settings, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::snapshot::views::{DAEMON_SET, NODE, POD, Pod, WithMetadata, Workload};
use crate::snapshot::{Object, ObjectRef, Snapshot};

const PROBE_OUTPUT: &str = "readiness";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RestartDaemonSet {
    #[serde(rename = "owner")]
    pub daemon_set: ObjectRef,
    /// The one node whose pod is replaced. Without it, all are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// On how many nodes the pods restart at a time, if on more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_once: Option<usize>,
    /// Whether the host of `node` also sends the new pod's readiness probe, to learn the result sooner.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub probes_from_host: bool,
}

impl RestartDaemonSet {
    /// Restarts the pod on one node, or else all pods.
    pub(crate) fn new(daemon_set: ObjectRef, node: Option<&str>) -> Self {
        Self {
            daemon_set,
            node: node.map(Into::into),
            at_once: None,
            probes_from_host: false,
        }
    }
}

impl ActionKind for RestartDaemonSet {
    fn subject(&self) -> Subject<'_> {
        match &self.node {
            Some(node) => Subject::DaemonPod {
                daemon_set: &self.daemon_set,
                node,
            },
            None => Subject::Object(self.daemon_set.clone()),
        }
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            timeout_restarts_after_each_change: true,
            can_stop_midway: true,
            is_harmless_if_needless: true,
            ..Behavior::SLOW_CHANGE
        }
    }

    fn describe(&self) -> Description {
        let object = unambiguous_name(&self.daemon_set);
        Description::new(match (&self.node, self.at_once) {
            (Some(_), _) if self.probes_from_host => {
                format!("Restart the pod of {object}, and send its readiness probe from the host")
            }
            (Some(_), _) => format!("Restart the pod of {object}"),
            (None, None) => format!("Restart the pods of {object}, one node at a time"),
            (None, Some(count)) => {
                format!("Restart the pods of {object}, on {count} nodes at a time")
            }
        })
    }

    fn rights(&self) -> Vec<Right> {
        let pods = ApiPath::all(POD, &self.daemon_set.namespace);
        let mut rights = Right::to(&["list", "delete"], pods);
        if self.node.is_some() {
            rights.extend(Right::to(&["get"], ApiPath::all(NODE, NO_NAMESPACE)));
        }
        rights
    }

    fn guard(&self, _: &Snapshot) -> Result<State> {
        Ok(State::ToDo)
    }

    fn simulate(&self, _: &str, _: &mut Snapshot) -> Result<()> {
        Ok(())
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(Restarter {
            action: self,
            label_selector: String::new(),
            probe_url: None,
        })
    }

    fn has_valid_fields(&self) -> bool {
        self.at_once != Some(0)
    }

    fn can_run_in_this_version(&self) -> bool {
        self.daemon_set.is(DAEMON_SET)
    }
}

struct Restarter<'a> {
    action: &'a RestartDaemonSet,
    /// The selector of the DaemonSet's pods. It is empty until the DaemonSet has been observed.
    label_selector: String,
    /// The readiness probe of the new pod, once that is running and the host is to send it.
    probe_url: Option<String>,
}

impl Restarter<'_> {
    /// Whether a new pod that the kubelet does not yet report as ready has passed its probe.
    fn passes_probe(&mut self, starting: &ObservedPod<'_>, observed: &Snapshot) -> Result<bool> {
        let Some(node) = self
            .action
            .node
            .as_ref()
            .filter(|_| self.action.probes_from_host)
        else {
            return Ok(false);
        };
        let url = host_network_probe_url(starting)?;
        let was_sent = url.is_some() && url == self.probe_url;
        self.probe_url = url;
        Ok(was_sent && command_text(observed, node, PROBE_OUTPUT)? == "healthy")
    }
}

/// The URL of a running pod's readiness probe, if that alone decides whether the pod is ready.
fn host_network_probe_url(observed: &ObservedPod<'_>) -> Result<Option<String>> {
    let Pod { spec, status, .. } = &observed.pod;
    let value: Value = observed.object.read()?;
    let containers = value["spec"]["containers"].as_array().map(Vec::as_slice);
    let has_gates = value["spec"]["readinessGates"].is_array();
    Ok(match containers {
        Some([container]) if spec.host_network && status.phase == "Running" && !has_gates => {
            probe_url(container, "readinessProbe", &status.pod_ip)
        }
        _ => None,
    })
}

/// Whether a DaemonSet's node selector matches a Node. Calico turns kube-proxy off with one that matches
/// none.
fn selects(daemon_set: &Object, node: &Object) -> Result<bool> {
    let daemon_set: Value = daemon_set.read()?;
    let labels = node.view::<WithMetadata>()?.metadata.labels;
    let selector = daemon_set["spec"]["template"]["spec"]["nodeSelector"].as_object();
    let mut required = selector.into_iter().flatten();
    Ok(required.all(|(key, value)| labels.get(key).map(String::as_str) == value.as_str()))
}

impl Executor for Restarter<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let RestartDaemonSet {
            daemon_set, node, ..
        } = self.action;
        let mut queries = vec![
            Query::get(daemon_set),
            Query::pods(&daemon_set.namespace, &self.label_selector, node.as_deref()),
        ];
        queries.extend(
            node.iter()
                .map(|node| Query::get(&NODE.named(NO_NAMESPACE, node))),
        );
        if let (Some(node), Some(url)) = (node, &self.probe_url) {
            let script = format!("{ANSWERS}\n! answers \"$1\" || echo healthy");
            let command = ["sh", "-c", &script, "send-probe", url];
            queries.push(Query::output(node, PROBE_OUTPUT, &command));
        }
        queries
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let action = self.action;
        // A run that was killed while it recreated the Node leaves none, so no new pod would come.
        // The rollback restarts this pod once the Node is back.
        if let Some(node) = &action.node
            && observed.get(&NODE.named(NO_NAMESPACE, node)).is_none()
        {
            return Ok(Decision::Done);
        }
        let daemon_set = context.require(&action.daemon_set, observed)?;
        let pods = ObservedPod::all_of(observed, daemon_set.uid.as_deref().unwrap_or_default())?;
        let desired = if let Some(node) = &action.node {
            let node = context.require(&NODE.named(NO_NAMESPACE, node), observed)?;
            usize::from(selects(daemon_set, node)?)
        } else {
            self.label_selector = pod_selector(daemon_set);
            let status = daemon_set.view::<Workload>()?.status;
            status.desired_number_scheduled
        };
        // The pods are chosen once and journaled, so that their replacements are not deleted too.
        let old_uids = match context.checkpoint() {
            Some(Checkpoint::Pods(uids)) => uids.clone(),
            _ => pods
                .iter()
                .filter_map(|pod| pod.object.uid.clone())
                .collect(),
        };

        let mut waits = Vec::new();
        let mut old_pods = Vec::new();
        for pod in &pods {
            if pod.is_terminating() {
                waits.push(pod.decide_to_wait());
            } else if pod.is_among(&old_uids) {
                old_pods.push(pod);
            } else if !pod.pod.is_ready() && !self.passes_probe(pod, observed)? {
                waits.push(pod.decide_to_wait());
            }
        }
        for _ in pods.len()..desired {
            let id = &action.daemon_set;
            let obstacle = format!("{id} has not created a pod for every node yet");
            waits.push(Decision::Wait(obstacle));
        }

        // An unready pod goes first (`false` sorts first), so that the restart never leaves a further
        // node without a ready pod.
        old_pods.sort_by_key(|observed| observed.pod.is_ready());
        let room = action.at_once.unwrap_or(1).saturating_sub(waits.len());
        let deletions = old_pods.iter().take(room);
        let deletions = Vec::from_iter(deletions.map(|pod| Operation::delete(pod.object)));
        if deletions.is_empty() {
            return Ok(waits.into_iter().next().unwrap_or(Decision::Done));
        }
        Ok(Decision::save_checkpoint_and_act(
            Checkpoint::Pods(old_uids),
            deletions,
        ))
    }
}
