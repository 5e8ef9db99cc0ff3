//! Sees a node's pods back in their Services after a restart of its kubelet.
//!
//! Before Kubernetes 1.35, a kubelet that starts reports each container as not ready until its next probe passes.

use std::collections::BTreeSet;
use std::time::Duration;

use super::attempt::Verdict;
use super::journal::{Journal, Witness};
use super::pods::trouble;
use super::steady::Steady;
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::views::Pod;

/// Writes to the journal which pods are ready. One that is not must not hold the run up afterwards.
pub(super) fn note(node: &str, seen: &Snapshot, witness: Option<&Witness>) -> Result<Verdict> {
    if witness.is_some() {
        return Ok(Verdict::Done(None));
    }
    let mut uids = BTreeSet::new();
    for object in seen.pods_on(node) {
        if object.view::<Pod>()?.is_ready() {
            uids.extend(object.uid.clone());
        }
    }
    Ok(Verdict::Act(
        Vec::new(),
        Some(Witness::ReadyPods {
            node: node.into(),
            uids,
        }),
    ))
}

pub(super) fn wait(
    node: &str,
    seen: &Snapshot,
    journal: &Journal,
    steady: &mut Steady,
    now: Duration,
) -> Result<Verdict> {
    for object in seen.pods_on(node) {
        let pod: Pod = object.view()?;
        let was_ready = object
            .uid
            .as_ref()
            .is_some_and(|uid| journal.was_ready(node, uid));
        if was_ready && !pod.is_ready() && !pod.is_ending() {
            steady.reset();
            return Ok(Verdict::Wait(trouble(object, &pod)));
        }
    }
    // The kubelet may not have reported on them yet.
    if steady.has_lasted("ready", now) {
        return Ok(Verdict::Done(None));
    }
    Ok(Verdict::Wait(format!(
        "the pods on {node} are ready, and must stay so"
    )))
}
