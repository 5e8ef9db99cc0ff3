//! Waits until the cluster's programs watch the API again after an API server's restart.
//!
//! No object shows whether a program is watching, so this is the one wait that goes by the clock.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::action::wait::ConditionKind;
use crate::action::{Context, Decision, Description, Executor, Query, Right, Settings, Subject};
use crate::error::Result;
use crate::snapshot::Snapshot;

/// How often the wait reports progress. That restarts its timeout, which the user may have set to
/// less than the whole wait.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WatchesResumed {
    pub seconds: u64,
}

impl ConditionKind for WatchesResumed {
    fn subject(&self) -> Subject<'_> {
        Subject::Cluster
    }

    fn describe(&self) -> Description {
        let seconds = self.seconds;
        Description::new(format!(
            "Give the nodes {seconds} seconds to watch the API again"
        ))
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(Countdown {
            left: Duration::from_secs(self.seconds),
            counted_at: None,
        })
    }

    fn typical_duration(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    fn may_be_missing_from_stored_plan(&self) -> bool {
        true
    }
}

struct Countdown {
    /// The time that was left at `counted_at`.
    left: Duration,
    counted_at: Option<Duration>,
}

impl Executor for Countdown {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        Vec::new()
    }

    fn decide(&mut self, _: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let counted_at = *self.counted_at.get_or_insert(context.now);
        let passed = context.now.saturating_sub(counted_at);
        if passed >= self.left {
            return Ok(Decision::Done);
        }
        if passed >= PROGRESS_INTERVAL {
            self.left = self.left.saturating_sub(passed);
            self.counted_at = Some(context.now);
            return Ok(Decision::ObserveAgain);
        }
        let seconds = self.left.as_secs();
        Ok(Decision::Poll(format!("about {seconds} s are left")))
    }
}
