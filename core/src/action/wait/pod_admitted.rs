//! Checks by a dry run whether admission adds some fields to the spec of a new pod.
//!
//! A plan can pin a workload to certain nodes with an admission policy. That policy ignores its own
//! failures, so this checks that it really pins a pod. A rollback checks the opposite.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::probe_pods;
use crate::action::wait::ConditionKind;
use crate::action::{
    ApiPath, Context, Decision, Description, Executor, Query, Right, Settings, Subject,
};
use crate::error::Result;
use crate::field_edits::contains;
use crate::snapshot::Snapshot;
use crate::snapshot::views::POD;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct PodAdmitted {
    /// The metadata of the pod to try.
    pub metadata: Value,
    /// The fields that the policy adds to a pod's spec.
    pub spec: Value,
    /// Whether the admitted pod must have all of `spec`. Otherwise it must lack some of it.
    #[serde(rename = "given")]
    pub expects_spec: bool,
}

impl PodAdmitted {
    fn pod_collection(&self) -> ApiPath {
        ApiPath::all(POD, self.metadata["namespace"].as_str().unwrap_or_default())
    }
}

impl ConditionKind for PodAdmitted {
    fn subject(&self) -> Subject<'_> {
        Subject::Cluster
    }

    fn describe(&self) -> Description {
        Description::new(if self.expects_spec {
            "Check by a dry run that a new pod is pinned"
        } else {
            "Check by a dry run that a new pod is no longer pinned"
        })
    }

    fn rights(&self) -> Vec<Right> {
        Right::to(&["create"], self.pod_collection())
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(self)
    }
}

impl Executor for &PodAdmitted {
    fn queries(&self, settings: &Settings) -> Vec<Query> {
        let mut pod = probe_pods::restricted_pod(settings, &self.metadata, Vec::new());
        // A namespace with a quota admits no pod without limits.
        pod["spec"]["containers"][0]["resources"] =
            json!({"limits": {"cpu": "100m", "memory": "64Mi"}});
        vec![Query::DryRun(self.pod_collection(), pod)]
    }

    fn decide(&mut self, observed: &Snapshot, _: &Context<'_>) -> Result<Decision> {
        let pod: Value = match observed.all(POD).next() {
            Some(object) => object.read()?,
            None => Value::Null,
        };
        if contains(&pod["spec"], &self.spec) == self.expects_spec {
            return Ok(Decision::Done);
        }
        let problem = if self.expects_spec {
            "a new pod is not pinned; check that the feature gate MutatingAdmissionPolicy is on"
        } else {
            "a new pod is still pinned"
        };
        Ok(Decision::Wait(problem.into()))
    }
}
