//! Evicts every pod on a node's pod network, whatever its address, after the node's bridge has
//! been deleted. These are the pods that a drain leaves, such as those of DaemonSets.

use serde::{Deserialize, Serialize};

use super::evictor::Evictor;
use super::pod_filter::PodFilter;
use super::predicted_addresses;
use crate::action::{
    ActionKind, Behavior, Description, Executor, Right, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::ranges::RangeMove;
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RecreateNodePods {
    pub node: String,
    /// The old and new ranges of each address family. Only a simulation uses them, to give the
    /// replacements their addresses.
    pub moves: Vec<RangeMove>,
}

impl RecreateNodePods {
    fn filter(&self) -> PodFilter<'_> {
        PodFilter::ExistingOnNodeExceptHostNetwork { node: &self.node }
    }
}

impl ActionKind for RecreateNodePods {
    fn subject(&self) -> Subject<'_> {
        Subject::Node(&self.node)
    }

    fn behavior(&self) -> Behavior {
        Behavior::EVICTION
    }

    fn describe(&self) -> Description {
        Description::new("Evict each remaining pod that has a pod IP, and wait for its replacement")
    }

    fn rights(&self) -> Vec<Right> {
        let has_rolling_restarts = false;
        Evictor::rights(has_rolling_restarts)
    }

    fn guard(&self, _: &Snapshot) -> Result<State> {
        Ok(State::ToDo)
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        for ranges in &self.moves {
            predicted_addresses::move_pods(snapshot, ranges, Some(&self.node))?;
        }
        Ok(())
    }

    fn pod_filter(&self) -> Option<PodFilter<'_>> {
        Some(self.filter())
    }

    fn executor(&self, earlier_attempts: &StepHistory) -> Box<dyn Executor + '_> {
        Box::new(Evictor::new(self.filter(), earlier_attempts))
    }
}
