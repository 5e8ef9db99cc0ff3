//! Evicts each pod that has a controller and only an IPv4 address, and waits for its replacement.

use serde::{Deserialize, Serialize};

use super::describe_evictions;
use super::evictor::Evictor;
use super::pod_filter::PodFilter;
use crate::action::{
    ActionKind, Behavior, Description, Executor, Right, State, StepHistory, Subject,
};
use crate::error::Result;
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EvictPodsWithoutIpv6 {
    /// Whether a Deployment that has one replica gets a rolling restart, where that is safe.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rolling_restarts: bool,
}

impl ActionKind for EvictPodsWithoutIpv6 {
    fn subject(&self) -> Subject<'_> {
        Subject::Cluster
    }

    fn behavior(&self) -> Behavior {
        Behavior::EVICTION
    }

    fn describe(&self) -> Description {
        let title = "Evict each pod that has no IPv6 address, and wait for its replacement";
        describe_evictions(title, self.rolling_restarts)
    }

    fn rights(&self) -> Vec<Right> {
        Evictor::rights(self.rolling_restarts)
    }

    fn guard(&self, _: &Snapshot) -> Result<State> {
        Ok(State::ToDo)
    }

    fn simulate(&self, _: &str, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.note_effect_not_shown("The pods get IPv6 addresses.");
        Ok(())
    }

    fn pod_filter(&self) -> Option<PodFilter<'_>> {
        Some(PodFilter::WithoutIpv6)
    }

    fn has_rolling_restarts(&self) -> bool {
        self.rolling_restarts
    }

    fn enable_rolling_restarts(&mut self) {
        self.rolling_restarts = true;
    }

    fn executor(&self, earlier_attempts: &StepHistory) -> Box<dyn Executor + '_> {
        let evictor = Evictor::new(PodFilter::WithoutIpv6, earlier_attempts);
        Box::new(evictor.with_rolling_restarts(self.rolling_restarts))
    }
}
