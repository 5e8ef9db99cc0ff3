//! Drains a node: evicts its pods one at a time, and waits for each replacement.

use serde::{Deserialize, Serialize};

use super::evictor::Evictor;
use super::pod_filter::PodFilter;
use super::{EVICTED_PODS_NOT_SHOWN, describe_evictions, remove_pods};
use crate::action::{
    ActionKind, Behavior, Description, Executor, Right, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::snapshot::views::Pod;
use crate::snapshot::{ObjectRef, Snapshot};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Drain {
    pub node: String,
    /// The controllers whose pods fit on no other node. Their replacements are not waited for.
    pub stranded: Vec<ObjectRef>,
    /// Whether a Deployment that has one replica gets a rolling restart instead of an eviction,
    /// where that is safe. Its new pod is then ready before the old one stops.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rolling_restarts: bool,
}

impl Drain {
    fn filter(&self) -> PodFilter<'_> {
        PodFilter::Drain {
            node: &self.node,
            stranded: &self.stranded,
        }
    }
}

impl ActionKind for Drain {
    fn subject(&self) -> Subject<'_> {
        Subject::Node(&self.node)
    }

    fn behavior(&self) -> Behavior {
        Behavior::EVICTION
    }

    fn describe(&self) -> Description {
        let title = "Drain the node: evict each pod that is not a DaemonSet's, and wait for its \
             replacement";
        describe_evictions(title, self.rolling_restarts)
    }

    fn rights(&self) -> Vec<Right> {
        Evictor::rights(self.rolling_restarts)
    }

    fn guard(&self, _: &Snapshot) -> Result<State> {
        Ok(State::ToDo)
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.note_effect_not_shown(EVICTED_PODS_NOT_SHOWN);
        remove_pods(snapshot, &self.node, Pod::is_evicted_by_drain)
    }

    fn pod_filter(&self) -> Option<PodFilter<'_>> {
        Some(self.filter())
    }

    fn has_rolling_restarts(&self) -> bool {
        self.rolling_restarts
    }

    fn enable_rolling_restarts(&mut self) {
        self.rolling_restarts = true;
    }

    fn executor(&self, earlier_attempts: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(
            Evictor::new(self.filter(), earlier_attempts)
                .with_rolling_restarts(self.rolling_restarts),
        )
    }
}
