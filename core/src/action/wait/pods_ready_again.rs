//! Waits until the pods that were ready before a kubelet's restart are ready again.
//!
//! Before Kubernetes 1.35, a kubelet that starts reports each container as not ready until its next
//! readiness probe passes.

use serde::{Deserialize, Serialize};

use crate::action::pods::ObservedPod;
use crate::action::request::ALL_NAMESPACES;
use crate::action::wait::ConditionKind;
use crate::action::{
    ApiPath, Context, Decision, Description, Executor, Query, Right, Settings, Stability, Subject,
};
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::views::POD;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct PodsReadyAgain {
    pub node: String,
}

impl ConditionKind for PodsReadyAgain {
    fn subject(&self) -> Subject<'_> {
        Subject::Node(&self.node)
    }

    fn describe(&self) -> Description {
        Description::new("Wait until the pods that were ready before the restart are ready again")
    }

    fn rights(&self) -> Vec<Right> {
        Right::to(&["list"], ApiPath::all(POD, ALL_NAMESPACES))
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(Watcher {
            node: &self.node,
            readiness: Stability::default(),
        })
    }
}

struct Watcher<'a> {
    node: &'a str,
    readiness: Stability,
}

impl Executor for Watcher<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::pods_on(self.node)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let node = self.node;
        for object in observed.pods_on(node) {
            let observed_pod = ObservedPod::read(object)?;
            let was_ready = object
                .uid
                .as_ref()
                .is_some_and(|uid| context.history.was_pod_ready(node, uid));
            if was_ready
                && !observed_pod.pod.is_ready()
                && !observed_pod.pod.is_finished_or_terminating()
            {
                self.readiness.reset();
                return Ok(observed_pod.decide_to_wait());
            }
        }
        // The kubelet may not have reported on its pods yet, so they must stay ready for a moment.
        if self.readiness.is_stable_in_state("ready", context.now) {
            return Ok(Decision::Done);
        }
        Ok(Decision::Poll(format!(
            "the pods on {node} are ready; checking that they stay ready"
        )))
    }
}
