//! Replaces every existing pod that has a controller, so that it gets the new Service addresses.

use serde::{Deserialize, Serialize};

use super::SeenPod;
use super::evictor::{Evictor, PodFilter};
use crate::action::{
    ActionKind, Behavior, Checkpoint, Context, Decision, Description, Executor, Location,
    Operation, Query, Right, Settings, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::views::POD;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ReplaceAllPods {
    /// Whether all pods are deleted together. Otherwise they are evicted one at a time.
    pub at_once: bool,
}

impl ActionKind for ReplaceAllPods {
    fn subject(&self) -> Subject<'_> {
        Subject::Cluster
    }

    fn behavior(&self) -> Behavior {
        Behavior {
            // Only a deletion counts as progress: an eviction can be accepted and do nothing.
            timeout_restarts_after_each_change: self.at_once,
            can_stop_midway: true,
            ..Behavior::SLOW_CHANGE
        }
    }

    fn describe(&self) -> Description {
        Description::new(if self.at_once {
            "Delete every pod that has a controller, all at once"
        } else {
            "Evict each pod that has a controller, and wait for its replacement"
        })
    }

    fn rights(&self) -> Vec<Right> {
        if self.at_once {
            Right::to(&["list", "delete"], Location::all(POD, ""))
        } else {
            Evictor::rights()
        }
    }

    fn guard(&self, _: &Snapshot) -> Result<State> {
        Ok(State::ToDo)
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.mark_predicted(Some("Controllers replace their pods."));
        Ok(())
    }

    fn executor(&self, earlier: &StepHistory) -> Box<dyn Executor + '_> {
        if self.at_once {
            Box::new(DeleteAllAtOnce)
        } else {
            Box::new(Evictor::new(PodFilter::Existing, earlier))
        }
    }
}

struct DeleteAllAtOnce;

impl Executor for DeleteAllAtOnce {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![Query::list(POD, "")]
    }

    fn decide(&mut self, seen: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let mut old_pods = Vec::new();
        for object in seen.all(POD) {
            let candidate = SeenPod::read(object)?;
            let is_old = match context.checkpoint() {
                Some(Checkpoint::Pods(uids)) => candidate.is_among(uids),
                _ => candidate.pod.is_replaced() && !candidate.pod.is_finished_or_terminating(),
            };
            if is_old {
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
            return Ok(first.wait());
        }
        let checkpoint = context.checkpoint().cloned().unwrap_or_else(|| {
            Checkpoint::Pods(
                old_pods
                    .iter()
                    .filter_map(|pod| pod.object.uid.clone())
                    .collect(),
            )
        });
        Ok(Decision::act_after(checkpoint, deletions))
    }
}
