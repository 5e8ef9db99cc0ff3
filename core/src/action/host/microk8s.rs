//! What the tasks for MicroK8s share.

use super::inspection::file_text;
use crate::action::Query;
use crate::snapshot::{Snapshot, node_file};

pub(super) const MICROK8S: &str = "/snap/bin/microk8s";
const WORKER_LOCK: &str = "/var/snap/microk8s/current/var/lock/clustered.lock";
const DQLITE_MEMBERS: &str = "/var/snap/microk8s/current/var/kubernetes/backend/cluster.yaml";

/// Asks for the files that show whether a host is in a cluster with others.
pub(super) fn query_membership(node: &str) -> Vec<Query> {
    vec![
        Query::file(node, WORKER_LOCK),
        Query::file(node, DQLITE_MEMBERS),
    ]
}

/// The answer to [`query_membership`].
pub(super) fn is_clustered(observed: &Snapshot, node: &str) -> bool {
    let is_worker = observed.file(&node_file(node, WORKER_LOCK)).is_some();
    let datastore_members = file_text(observed, node, DQLITE_MEMBERS)
        .matches("Address:")
        .count();
    is_worker || datastore_members > 1
}
