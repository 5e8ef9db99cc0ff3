//! Replaces every existing pod that has a controller, during a move of the service range or its
//! rollback. A pod is given the IPs of DNS and of the Services when it starts, and keeps them.

use serde::{Deserialize, Serialize};

use super::ObservedPod;
use super::describe_evictions;
use super::evictor::Evictor;
use super::pod_filter::PodFilter;
use crate::action::request::ALL_NAMESPACES;
use crate::action::{
    ActionKind, ApiPath, Behavior, Checkpoint, Context, Decision, Description, Executor, History,
    Operation, Query, Right, Settings, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::snapshot::views::POD;
use crate::snapshot::{Object, Snapshot};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ReplaceAllPods {
    /// Whether all pods are deleted together. Otherwise they are evicted one at a time.
    pub at_once: bool,
    /// Whether to keep the pods that have run since before any Service moved. A rollback sets this:
    /// those pods still have the old Service IPs, which are the ones that the rollback restores.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub spares_older_pods: bool,
    /// Whether to evict only the pods that an earlier step has recorded as stale.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_recorded_pods: bool,
    /// Whether a Deployment that has one replica gets a rolling restart instead of an eviction,
    /// where that is safe. Its new pod is then ready before the old one stops.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rolling_restarts: bool,
}

impl ReplaceAllPods {
    /// The pods that may have outdated Service IPs too, but that the step leaves running because no
    /// controller would recreate them. Static pods are not included.
    pub(crate) fn pods_left_running<'s>(
        &self,
        snapshot: &'s Snapshot,
        history: &History,
    ) -> Result<Vec<&'s Object>> {
        let mut left_running = Vec::new();
        for object in snapshot.all(POD) {
            let observed = ObservedPod::read(object)?;
            let is_spared = self.spares_older_pods && observed.predates_move(history);
            let is_running = !observed.pod.is_finished_or_terminating();
            if is_running
                && !is_spared
                && !observed.pod.would_be_recreated()
                && !observed.pod.is_static()
            {
                left_running.push(object);
            }
        }
        Ok(left_running)
    }

    fn filter(&self) -> PodFilter<'_> {
        if self.spares_older_pods {
            PodFilter::StartedDuringMove
        } else if self.only_recorded_pods {
            PodFilter::Stale
        } else {
            PodFilter::Existing
        }
    }
}

impl ActionKind for ReplaceAllPods {
    fn subject(&self) -> Subject<'_> {
        Subject::Cluster
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            // With evictions, a successful request must not restart the timeout. If the API server
            // accepts an eviction but the pod keeps running, the step asks again, and would never
            // time out. The evictor restarts the timeout itself whenever a pod has been replaced.
            timeout_restarts_after_each_change: self.at_once,
            can_stop_midway: true,
            ..Behavior::SLOW_CHANGE
        }
    }

    fn describe(&self) -> Description {
        let pods = if self.spares_older_pods {
            "pod that has a controller and has started since the Services began to move"
        } else if self.only_recorded_pods {
            "pod that has a controller and may still have the Services' old IPs"
        } else {
            "pod that has a controller"
        };
        let title = if self.at_once {
            format!("Delete every {pods}, all at once")
        } else {
            format!("Evict each {pods}, and wait for its replacement")
        };
        describe_evictions(title, self.rolling_restarts)
    }

    fn rights(&self) -> Vec<Right> {
        if self.at_once {
            Right::to(&["list", "delete"], ApiPath::all(POD, ALL_NAMESPACES))
        } else {
            Evictor::rights(self.rolling_restarts)
        }
    }

    fn guard(&self, _: &Snapshot) -> Result<State> {
        Ok(State::ToDo)
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.note_effect_not_shown("Controllers replace their pods.");
        Ok(())
    }

    fn pod_filter(&self) -> Option<PodFilter<'_>> {
        Some(self.filter())
    }

    fn has_rolling_restarts(&self) -> bool {
        self.rolling_restarts
    }

    fn enable_rolling_restarts(&mut self) {
        self.rolling_restarts = !self.at_once;
    }

    fn executor(&self, earlier_attempts: &StepHistory) -> Box<dyn Executor + '_> {
        if self.at_once {
            Box::new(DeleteAllAtOnce { action: self })
        } else {
            Box::new(
                Evictor::new(self.filter(), earlier_attempts)
                    .with_rolling_restarts(self.rolling_restarts),
            )
        }
    }
}

struct DeleteAllAtOnce<'a> {
    action: &'a ReplaceAllPods,
}

impl DeleteAllAtOnce<'_> {
    /// Whether this is one of the pods that the step replaces.
    fn is_old(&self, candidate: &ObservedPod<'_>, context: &Context<'_>) -> bool {
        // The pods are chosen once and journaled, so that their replacements are not deleted too.
        if let Some(Checkpoint::Pods(chosen_uids)) = context.checkpoint() {
            return candidate.is_among(chosen_uids);
        }
        let is_spared = self.action.spares_older_pods && candidate.predates_move(context.history);
        !is_spared
            && candidate.pod.would_be_recreated()
            && !candidate.pod.is_finished_or_terminating()
    }
}

impl Executor for DeleteAllAtOnce<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::list(POD, ALL_NAMESPACES)]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let mut old_pods = Vec::new();
        for object in observed.all(POD) {
            let candidate = ObservedPod::read(object)?;
            if self.is_old(&candidate, context) {
                old_pods.push(candidate);
            }
        }
        let Some(first) = old_pods.first() else {
            return Ok(Decision::Done);
        };
        let still_running = old_pods.iter().filter(|pod| !pod.is_terminating());
        let deletions: Vec<Operation> = still_running
            .map(|pod| Operation::delete(pod.object))
            .collect();
        if deletions.is_empty() {
            return Ok(first.decide_to_wait());
        }
        let checkpoint = context.checkpoint().cloned().unwrap_or_else(|| {
            Checkpoint::Pods(
                old_pods
                    .iter()
                    .filter_map(|pod| pod.object.uid.clone())
                    .collect(),
            )
        });
        Ok(Decision::save_checkpoint_and_act(checkpoint, deletions))
    }
}
