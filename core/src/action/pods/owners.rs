//! The controllers whose pods are evicted: how many pods they want, and how to list only those.

use std::collections::HashMap;

use super::pod_selector;
use crate::action::Query;
use crate::action::history::Eviction;
use crate::error::Result;
use crate::snapshot::views::{
    DAEMON_SET, JOB, POD, REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET, Workload,
};
use crate::snapshot::{Kind, ObjectRef, Snapshot};

/// The controllers that have a desired number of pods. That number may drop during an eviction.
pub(super) const OWNERS_WITH_REPLICA_COUNT: [Kind; 4] = [
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    STATEFUL_SET,
    DAEMON_SET,
];

fn kind_with_replica_count(owner: &ObjectRef) -> Option<Kind> {
    OWNERS_WITH_REPLICA_COUNT
        .into_iter()
        .find(|kind| owner.is(*kind))
}

/// Whether the owner starts a replacement while the evicted pod is still terminating.
pub(super) fn replaces_at_once(owner: &ObjectRef) -> bool {
    owner.is(REPLICA_SET) || owner.is(REPLICATION_CONTROLLER)
}

/// How many pods the owner wants, or `None` if its kind is unknown. It is 0 for a deleted owner, and
/// for a Job, which may count an eviction as a failure and never start another pod.
pub(super) fn desired_replicas(eviction: &Eviction, observed: &Snapshot) -> Result<Option<usize>> {
    if eviction.owner.is(JOB) {
        return Ok(Some(0));
    }
    if kind_with_replica_count(&eviction.owner).is_none() {
        return Ok(None);
    }
    match observed.get(&eviction.owner) {
        Some(owner) if owner.uid.as_ref() == Some(&eviction.owner_uid) => {
            let Workload { spec, status, .. } = owner.read()?;
            // A DaemonSet has no `replicas`.
            Ok(Some(
                spec.replicas.unwrap_or(status.desired_number_scheduled),
            ))
        }
        // The owner has been deleted.
        _ => Ok(Some(0)),
    }
}

/// How many of a controller's pods the nodes of one batch may evict at a time. It is a quarter, as in
/// a Deployment's default rolling update, and at least one.
pub(crate) fn evictions_at_once(replicas: usize) -> usize {
    (replicas / 4).max(1)
}

/// The label selectors of the owners that have been observed, by their UIDs.
#[derive(Default)]
pub(super) struct Selectors(HashMap<String, String>);

impl Selectors {
    /// The queries for an eviction's owner and its pods. Until the owner's selector is known, there
    /// is none for the pods. `node` is the one node whose pods the step evicts.
    pub(super) fn queries(&self, eviction: &Eviction, node: Option<&str>) -> Vec<Query> {
        let owner = &eviction.owner;
        if owner.is(POD) {
            return vec![Query::list_one(owner)];
        }
        let Some(kind) = kind_with_replica_count(owner) else {
            return vec![Query::list(POD, &owner.namespace)];
        };
        let mut queries = vec![Query::get(&kind.named(&owner.namespace, &owner.name))];
        if let Some(selector) = self.0.get(&eviction.owner_uid) {
            // A DaemonSet replaces a pod on the same node.
            let node = node.filter(|_| owner.is(DAEMON_SET));
            queries.push(Query::pods(&owner.namespace, selector, node));
        }
        queries
    }

    /// Reads the owner's selector, and returns `true` if the observation was made without it.
    pub(super) fn learn(&mut self, eviction: &Eviction, observed: &Snapshot) -> bool {
        let Eviction {
            owner, owner_uid, ..
        } = eviction;
        if kind_with_replica_count(owner).is_none() || self.0.contains_key(owner_uid) {
            return false;
        }
        let selector = observed.get(owner).map(pod_selector).unwrap_or_default();
        self.0.insert(owner_uid.clone(), selector);
        true
    }
}
