//! The evicted pods that have a ready replacement, but are still terminating. The next eviction does
//! not wait for them. The end of the step does, because they may still need their network.

use std::collections::BTreeSet;
use std::time::Duration;

use super::ObservedPod;
use super::owners::replaces_at_once;
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::views::POD;

pub(super) struct LeavingPods {
    uids: BTreeSet<String>,
    /// Whether an earlier run may have left such pods. Its journal does not list them.
    has_unlisted: bool,
}

impl LeavingPods {
    pub(super) fn new(has_unlisted: bool) -> Self {
        Self {
            uids: BTreeSet::new(),
            has_unlisted,
        }
    }

    pub(super) fn add(&mut self, pod: &ObservedPod<'_>) {
        self.uids.extend(pod.object.uid.clone());
    }

    /// One of those pods that is still there, with its grace period. `observed` must have all the
    /// pods of `node`, or all pods if the step is not about one node.
    pub(super) fn find<'s>(
        &self,
        observed: &'s Snapshot,
        node: Option<&str>,
    ) -> Result<Option<(ObservedPod<'s>, Duration)>> {
        for object in observed.all(POD) {
            if !object.json_may_contain("deletionTimestamp") {
                continue;
            }
            let pod = ObservedPod::read(object)?;
            let owner = object.pod_controller.as_deref();
            let may_be_unlisted =
                self.has_unlisted && node.is_some() && owner.is_some_and(replaces_at_once);
            if pod.is_terminating() && (may_be_unlisted || pod.is_among(&self.uids)) {
                let seconds = pod.pod.spec.termination_grace_period_seconds;
                return Ok(Some((pod, Duration::from_secs(seconds))));
            }
        }
        Ok(None)
    }
}
