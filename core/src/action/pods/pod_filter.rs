//! Selects the pods that a step evicts. The real run uses this, and so do the checks that predict a
//! step's disruption.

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
    /// The pods that `kubectl drain` would evict. `stranded` lists the controllers whose pods fit
    /// on no other node. Their replacements are not waited for.
    Drain {
        node: &'a str,
        stranded: &'a [ObjectRef],
    },
    /// Like `Drain`, but the pods with `hostNetwork` stay.
    DrainExceptHostNetwork { node: &'a str },
    /// The scheduled pods that existed when the step began.
    Existing,
    /// Like `Existing`, but only the pods that were recorded as having the Services' old IPs.
    Stale,
    /// Like `Existing`, but only the pods to which the pod network has given just an IPv4 address.
    WithoutIpv6,
    /// For the rollback of a move of the Services: the pods that started after the first Service
    /// moved. Older pods still have the original IPs, and stay.
    StartedDuringMove,
    /// Like `Existing`, but only one node's pods without `hostNetwork`. Unlike a drain, this
    /// includes the pods of DaemonSets.
    ExistingOnNodeExceptHostNetwork { node: &'a str },
}

impl<'a> PodFilter<'a> {
    /// The one node whose pods the filter selects.
    pub(super) fn node(self) -> Option<&'a str> {
        match self {
            Self::Drain { node, .. }
            | Self::DrainExceptHostNetwork { node }
            | Self::ExistingOnNodeExceptHostNetwork { node } => Some(node),
            Self::InRange(_)
            | Self::Existing
            | Self::Stale
            | Self::WithoutIpv6
            | Self::StartedDuringMove => None,
        }
    }

    pub(super) fn is_drain(self) -> bool {
        matches!(
            self,
            Self::Drain { .. } | Self::DrainExceptHostNetwork { .. }
        )
    }

    /// Whether the plan has found that no other node can take this controller's pods.
    pub(super) fn is_stranded(self, controller: &ObjectRef) -> bool {
        matches!(self, Self::Drain { stranded, .. } if stranded.contains(controller))
    }

    /// Whether the filter is limited to the pods that existed when the step began. The
    /// evictor enforces that limit, since only it knows when the step began.
    pub(super) fn is_limited_to_existing_pods(self) -> bool {
        matches!(
            self,
            Self::Existing
                | Self::Stale
                | Self::WithoutIpv6
                | Self::StartedDuringMove
                | Self::ExistingOnNodeExceptHostNetwork { .. }
        )
    }

    /// Whether the pod's node, address and phase fit the filter. Its age and its controller are not
    /// considered.
    pub(super) fn matches(self, pod: &Pod) -> bool {
        let is_active_on_a_node =
            !pod.spec.node_name.is_empty() && !pod.is_finished_or_terminating();
        match self {
            Self::InRange(ranges) => ranges.must_move_any(&pod.addresses()),
            Self::WithoutIpv6 => pod.has_only_ipv4() && !pod.has_foreign_address(),
            Self::Drain { node, .. } => pod.spec.node_name == node,
            Self::DrainExceptHostNetwork { node }
            | Self::ExistingOnNodeExceptHostNetwork { node } => {
                is_active_on_a_node && pod.spec.node_name == node && !pod.spec.host_network
            }
            Self::Existing | Self::Stale | Self::StartedDuringMove => is_active_on_a_node,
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
            let is_spared = match self {
                Self::StartedDuringMove => observed.predates_move(history),
                Self::Stale => !history.may_be_stale(object.uid.as_ref()),
                _ => false,
            };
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
        let candidates = match self.node() {
            Some(node) => self.candidates(snapshot.pods_on(node), history)?,
            None => self.candidates(snapshot.all(POD), history)?,
        };
        Ok(candidates
            .into_iter()
            .map(|observed| observed.object)
            .collect())
    }
}
