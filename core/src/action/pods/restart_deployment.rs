//! Deletes all pods of a Deployment at once, and waits for a new one. This is for a controller that
//! must not go on with its old settings, as it would during a rolling update.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ObservedPod, pod_selector};
use crate::action::description::unambiguous_name;
use crate::action::{
    ActionKind, ApiPath, Behavior, Checkpoint, Context, Decision, Description, Executor, Operation,
    Query, Right, Settings, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::snapshot::views::{DEPLOYMENT, POD};
use crate::snapshot::{Object, ObjectRef, Snapshot};

const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RestartDeployment {
    pub deployment: ObjectRef,
}

impl ActionKind for RestartDeployment {
    fn subject(&self) -> Subject<'_> {
        Subject::Object(self.deployment.clone())
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            is_harmless_if_needless: true,
            ..Behavior::SLOW_CHANGE
        }
    }

    fn describe(&self) -> Description {
        let deployment = unambiguous_name(&self.deployment);
        Description::new(format!("Restart all pods of {deployment} at once"))
    }

    fn rights(&self) -> Vec<Right> {
        let pods = ApiPath::all(POD, &self.deployment.namespace);
        Right::to(&["list", "patch", "delete"], pods)
    }

    fn guard(&self, _: &Snapshot) -> Result<State> {
        Ok(State::ToDo)
    }

    fn simulate(&self, _: &str, _: &mut Snapshot) -> Result<()> {
        Ok(())
    }

    fn executor(&self, _: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(Restarter {
            deployment: &self.deployment,
            label_selector: String::new(),
        })
    }

    fn can_run_in_this_version(&self) -> bool {
        self.deployment.is(DEPLOYMENT)
    }
}

struct Restarter<'a> {
    deployment: &'a ObjectRef,
    /// It is empty until the Deployment has been observed.
    label_selector: String,
}

impl Restarter<'_> {
    /// A ReplicaSet's name is its Deployment's name, followed by a hash.
    fn pods<'s>(&self, observed: &'s Snapshot) -> Result<Vec<ObservedPod<'s>>> {
        let is_own_replica_set = |owner: &ObjectRef| {
            let name_without_hash = owner.name.rsplit_once('-').map(|(name, _)| name);
            owner.kind == "ReplicaSet" && name_without_hash == Some(&self.deployment.name)
        };
        let pods = observed.all(POD);
        pods.filter(|pod| {
            pod.pod_controller
                .as_deref()
                .is_some_and(is_own_replica_set)
        })
        .map(ObservedPod::read)
        .collect()
    }
}

/// The patch that lets a pod onto a cordoned node, unless it may go there already. A rollback restarts
/// the controller while a node is cordoned, and that may be the only one that the pod fits on.
fn tolerate_cordon(pod: &Object) -> Result<Option<Operation>> {
    let mut value: Value = pod.read()?;
    let mut tolerations = value["spec"]["tolerations"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    if tolerations
        .iter()
        .any(|toleration| toleration["key"] == CORDON_TAINT)
    {
        return Ok(None);
    }
    tolerations.push(json!({"key": CORDON_TAINT, "operator": "Exists", "effect": "NoSchedule"}));
    value["spec"]["tolerations"] = tolerations.into();
    Operation::patch(pod, &value).map(Some)
}

impl Executor for Restarter<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let on_any_node = None;
        vec![
            Query::get(self.deployment),
            Query::pods(
                &self.deployment.namespace,
                &self.label_selector,
                on_any_node,
            ),
        ]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        self.label_selector = pod_selector(context.require(self.deployment, observed)?);
        let pods = self.pods(observed)?;
        // The pods are chosen once and journaled, so that their replacements are not deleted too.
        let old_uids: BTreeSet<String> = match context.checkpoint() {
            Some(Checkpoint::Pods(uids)) => uids.clone(),
            _ => pods
                .iter()
                .filter_map(|pod| pod.object.uid.clone())
                .collect(),
        };
        let (old_pods, new_pods): (Vec<_>, Vec<_>) =
            pods.iter().partition(|pod| pod.is_among(&old_uids));

        let running = old_pods.iter().filter(|pod| !pod.is_terminating());
        let deletions = Vec::from_iter(running.map(|pod| Operation::delete(pod.object)));
        if !deletions.is_empty() || context.checkpoint().is_none() {
            let checkpoint = Checkpoint::Pods(old_uids);
            return Ok(Decision::save_checkpoint_and_act(checkpoint, deletions));
        }
        if let Some(terminating) = old_pods.first() {
            return Ok(terminating.decide_to_wait());
        }
        // One pod is enough. A further replica may have no node to run on.
        if new_pods.iter().any(|new| new.pod.is_ready()) {
            return Ok(Decision::Done);
        }
        if new_pods.iter().all(|new| new.pod.is_unschedulable())
            && let Some(pending) = new_pods.first()
            && let Some(patch) = tolerate_cordon(pending.object)?
        {
            return Ok(Decision::save_checkpoint_and_act(
                Checkpoint::Pods(old_uids),
                vec![patch],
            ));
        }
        Ok(match new_pods.first() {
            Some(starting) => starting.decide_to_wait(),
            None => Decision::Wait(format!("{} has no pod yet", self.deployment)),
        })
    }
}
