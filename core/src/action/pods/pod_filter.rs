//! Which pods an eviction is about.

use super::ObservedPod;
use crate::action::History;
use crate::error::Result;
use crate::ranges::RangeMove;
use crate::snapshot::views::{POD, Pod};
use crate::snapshot::{Object, ObjectRef, Snapshot};

/// Which pods to evict.
#[derive(Clone, Copy)]
pub(crate) enum PodFilter<'a> {
    /// The pods that have an address in an old range.
    InRange(&'a RangeMove),
    /// The pods that `kubectl drain` would evict. No other node can take those of the `stranded`
    /// controllers, so their replacements are not waited for.
    OnNode {
        node: &'a str,
        stranded: &'a [ObjectRef],
    },
    /// Like `OnNode`, but only the pods on the pod network.
    OnPodNetworkOf { node: &'a str },
    /// The scheduled pods that existed when the step began.
    Existing,
    /// Like `Existing`, but without the pods that have run since before the first Service moved.
    StartedDuringMove,
    /// Like `Existing`, but only the pods on one node's pod network.
    ExistingOnPodNetworkOf { node: &'a str },
}

impl PodFilter<'_> {
    pub(super) fn is_drain(self) -> bool {
        matches!(self, Self::OnNode { .. } | Self::OnPodNetworkOf { .. })
    }

    /// Whether the plan has found that no other node can take this controller's pods.
    pub(super) fn is_stranded(self, controller: &ObjectRef) -> bool {
        matches!(self, Self::OnNode { stranded, .. } if stranded.contains(controller))
    }

    pub(super) fn goes_by_creation_time(self) -> bool {
        matches!(
            self,
            Self::Existing | Self::StartedDuringMove | Self::ExistingOnPodNetworkOf { .. }
        )
    }

    /// Whether the pod is in the right place. Its age and its controller are not considered.
    pub(super) fn matches(self, pod: &Pod) -> bool {
        let is_running = !pod.spec.node_name.is_empty() && !pod.is_finished_or_terminating();
        match self {
            Self::InRange(ranges) => ranges.must_move_any(&pod.addresses()),
            Self::OnNode { node, .. } => pod.spec.node_name == node,
            Self::OnPodNetworkOf { node } | Self::ExistingOnPodNetworkOf { node } => {
                is_running && pod.spec.node_name == node && !pod.spec.host_network
            }
            Self::Existing | Self::StartedDuringMove => is_running,
        }
    }

    /// Those of `pods` that match, and that the step may evict.
    pub(super) fn candidates<'s>(
        self,
        pods: impl Iterator<Item = &'s Object>,
        history: &History,
    ) -> Result<Vec<ObservedPod<'s>>> {
        let mut candidates = Vec::new();
        for object in pods {
            let observed = ObservedPod::read(object)?;
            let may_evict = if self.is_drain() {
                observed.pod.is_evicted_by_drain()
            } else {
                observed.pod.would_be_recreated()
            };
            let is_spared =
                matches!(self, Self::StartedDuringMove) && observed.predates_move(history);
            if may_evict && !is_spared && self.matches(&observed.pod) {
                candidates.push(observed);
            }
        }
        Ok(candidates)
    }

    /// The pods that a step with this filter would evict if it began now.
    pub(in crate::action) fn select<'s>(
        self,
        snapshot: &'s Snapshot,
        history: &History,
    ) -> Result<Vec<&'s Object>> {
        let candidates = match self {
            Self::OnNode { node, .. }
            | Self::OnPodNetworkOf { node }
            | Self::ExistingOnPodNetworkOf { node } => {
                self.candidates(snapshot.pods_on(node), history)?
            }
            Self::InRange(_) | Self::Existing | Self::StartedDuringMove => {
                self.candidates(snapshot.all(POD), history)?
            }
        };
        Ok(candidates
            .into_iter()
            .map(|observed| observed.object)
            .collect())
    }
}
