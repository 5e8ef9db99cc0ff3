//! The pods that must be replaced, what stands in the way of that, and what it costs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::summary;
use crate::error::Result;
use crate::jobs::budgets::Budgets;
use crate::plan::{Action, Code, Draft, Finding, Place, Step, Target};
use crate::snapshot::views::{BUDGET, Pod};
use crate::snapshot::{Object, Snapshot};
use crate::text::short_list;

const OWN_CONTROLLERS: [&str; 6] = [
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "Node",
];

/// It keeps no parsed pod: in a large cluster, those would take as much memory as the snapshot.
pub(super) struct Pods<'s> {
    /// Those that are evicted and come back.
    pub replaced: Vec<&'s Object>,
    /// Those that can only be deleted.
    pub unmanaged: Vec<&'s Object>,
    statics: Vec<&'s Object>,
    of_jobs: Vec<&'s Object>,
    foreign: Vec<&'s Object>,
    with_scratch: Vec<&'s Object>,
    pub nodes: BTreeSet<String>,
    pub addresses: Vec<IpAddr>,
    /// By namespace and workload.
    replicas: BTreeMap<String, usize>,
    budgets: Budgets<'s>,
}

impl<'s> Pods<'s> {
    pub(super) fn none(snapshot: &'s Snapshot) -> Result<Self> {
        Ok(Self {
            replaced: Vec::new(),
            unmanaged: Vec::new(),
            statics: Vec::new(),
            of_jobs: Vec::new(),
            foreign: Vec::new(),
            with_scratch: Vec::new(),
            nodes: BTreeSet::new(),
            addresses: Vec::new(),
            replicas: BTreeMap::new(),
            budgets: Budgets::of(snapshot)?,
        })
    }

    pub(super) fn add(&mut self, object: &'s Object, pod: Pod) {
        let kind = object.pod_owner.as_ref().map(|owner| &*owner.kind);
        self.of_jobs.extend((kind == Some("Job")).then_some(object));
        self.foreign.extend(
            kind.is_some_and(|kind| !OWN_CONTROLLERS.contains(&kind))
                .then_some(object),
        );
        if pod.is_replaced() {
            self.replaced.push(object);
            self.with_scratch.extend(
                pod.spec
                    .volumes
                    .iter()
                    .any(|own| own.empty_dir.is_some())
                    .then_some(object),
            );
            *self
                .replicas
                .entry(format!(
                    "{}/{}",
                    object.id.namespace,
                    workload(object, &pod)
                ))
                .or_default() += 1;
            self.budgets.evict(object, &pod, false);
        } else {
            if pod.is_static() {
                &mut self.statics
            } else {
                &mut self.unmanaged
            }
            .push(object);
        }
        self.addresses.extend(pod.addresses());
        self.nodes.insert(pod.spec.node_name);
    }

    /// For a move that cordons each node in turn: a pod that no other node takes stays down for its node's whole turn.
    pub(super) fn drain(&mut self, snapshot: &Snapshot) -> Result<()> {
        if snapshot.all(BUDGET).next().is_some() {
            for object in crate::schedule::confined(snapshot, &self.replaced)? {
                self.budgets.evict(object, &object.view()?, true);
            }
        }
        Ok(())
    }

    /// Adds the phase that deletes the pods which nothing recreates.
    pub(super) fn delete_unmanaged(&self, why: &str, draft: &mut Draft) -> Result<()> {
        let no_way_back = "A deleted pod that has no controller cannot be brought back.";
        draft.phase("Delete the pods that nothing recreates", Some(no_way_back));
        draft.push_all(self.unmanaged.iter().map(|pod| {
            Step::new(
                &format!("delete-pod-{}", pod.id.full_name()),
                why,
                Action::Delete {
                    target: Target::of(pod),
                },
            )
        }))
    }

    pub(super) fn count(&self) -> usize {
        self.replaced.len() + self.unmanaged.len() + self.statics.len()
    }

    pub(super) fn check(&self) -> Vec<Finding> {
        let places =
            |pods: &[&Object]| Vec::from_iter(pods.iter().map(|object| Place::object(&object.id)));
        let findings = [
        Finding::new(
            Code::StaticPods,
            "A kubelet runs these pods from files, so evicting them would not give them new addresses.",
            "Take their manifests out of the static-pod folder until the move is done, and take a new snapshot.",
        )
        .if_found_at(places(&self.statics)),
        Finding::new(
            Code::UnmanagedPods,
            "Nothing would recreate these pods. The plan deletes them for good.",
            "Save what you need of them, and create them again after the move.",
        )
        .if_found_at(places(&self.unmanaged)),
        Finding::new(
            Code::RunningJobs,
            "These pods belong to Jobs. Evicting one loses its work so far, and counts against its Job's backoffLimit.",
            "Wait until they finish, and suspend their CronJobs for the move.",
        )
        .if_found_at(places(&self.of_jobs)),
        Finding::new(
            Code::UnknownController,
            "The controllers of these pods are not Kubernetes' own. Some, as in workflow engines, fail the work instead of replacing an evicted pod.",
            "Check how each treats an eviction, or let the pod finish first.",
        )
        .if_found_at(places(&self.foreign)),
        Finding::new(
            Code::EvictionRefused,
            "These disruption budgets would refuse the eviction of a pod that must move, so the plan would stop halfway.",
            "Add a replica, repair the pods that are not ready, let them run on a second node, or loosen the budget for the move.",
        )
        .if_found_at(self.budgets.refusing()),
    ];
        findings.into_iter().flatten().collect()
    }

    pub(super) fn disruption(&self) -> Vec<String> {
        let single = short_list(
            self.replicas
                .iter()
                .filter(|(_, count)| **count == 1)
                .map(|(name, _)| name),
        );
        let scratch = short_list(self.with_scratch.iter().map(|object| object.id.full_name()));
        summary::lines([
            (
                !self.replicas.is_empty(),
                "Each pod gets a new address, and loses its open connections.".into(),
            ),
            (
                !single.is_empty(),
                format!("Down until their only pod is back: {single}."),
            ),
            (
                !scratch.is_empty(),
                format!("The contents of emptyDir volumes are lost: {scratch}."),
            ),
        ])
    }
}

/// The name that people know a pod's workload by: the Deployment's, not its ReplicaSet's.
fn workload<'o>(object: &'o Object, pod: &Pod) -> &'o str {
    let name = object.pod_owner.as_ref().map_or("", |owner| &owner.name);
    let hash = pod.metadata.labels.get("pod-template-hash");
    hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'))
        .unwrap_or(name)
}
