//! Replaces pods one at a time, and goes on only when the last one's successor is ready.

use std::collections::{HashSet, VecDeque};

use super::attempt::{Verdict, conflict, existing};
use super::journal::{Eviction, Progress, Witness};
use super::request::{Location, Operation, Query};
use crate::error::Result;
use crate::plan::{Move, Step};
use crate::snapshot::views::{DAEMON_SET, POD, Pod, STATEFUL_SET, Workload};
use crate::snapshot::{Kind, Object, ObjectRef, Snapshot};

/// Owners that say how many pods they want, which may be fewer after an eviction than before.
pub(super) const COUNTED_OWNERS: [Kind; 4] = [
    Kind::new("apps/v1", "ReplicaSet"),
    Kind::new("v1", "ReplicationController"),
    STATEFUL_SET,
    DAEMON_SET,
];
/// A Job may count an eviction as its failure, and never start another pod.
const JOB: Kind = Kind::new("batch/v1", "Job");

/// Why a pod is not ready. A container's own message stays out, since it may be a line of its log.
pub(super) fn trouble(object: &Object, pod: &Pod) -> String {
    let unscheduled = pod
        .status
        .conditions
        .iter()
        .find(|each| each.r#type == "PodScheduled" && each.status == "False");
    let waiting = pod
        .status
        .container_statuses
        .iter()
        .find_map(|container| container.state.waiting.as_ref());
    let state = match (unscheduled, waiting) {
        _ if pod.metadata.deletion_timestamp.is_some() => "still terminating".to_owned(),
        (Some(condition), _) => format!("not scheduled: {}", condition.message),
        (_, Some(cause)) => format!("in {}", cause.reason),
        _ => format!("{} and not ready {}", pod.status.phase, pod.status.reason),
    };
    let place = if pod.spec.node_name.is_empty() {
        String::new()
    } else {
        format!(" on {}", pod.spec.node_name)
    };
    format!("{}{place} is {}", object.id, state.trim())
}

fn controller_uid(pod: &Pod) -> Option<&str> {
    pod.metadata
        .owner_references
        .iter()
        .find(|owner| owner.controller)
        .map(|owner| owner.uid.as_str())
}

pub(super) fn pods_of<'s>(seen: &'s Snapshot, owner_uid: &str) -> Result<Vec<(&'s Object, Pod)>> {
    let mut pods = Vec::new();
    for object in seen.all(POD) {
        let pod: Pod = object.view()?;
        // A pod with no controller stands for itself.
        if controller_uid(&pod).or(object.uid.as_deref()) == Some(owner_uid) {
            pods.push((object, pod));
        }
    }
    Ok(pods)
}

/// Replaces the pods that a DaemonSet had when the step began.
pub(super) fn restart(
    step: &Step,
    (owner, node): (&ObjectRef, Option<&str>),
    seen: &Snapshot,
    witness: Option<&Witness>,
) -> Result<Verdict> {
    let set = existing(step, owner, seen)?;
    let mut pods = pods_of(seen, set.uid.as_deref().unwrap_or_default())?;
    pods.retain(|(_, pod)| node.is_none_or(|node| pod.spec.node_name == node));
    let old = match witness {
        Some(Witness::Pods(old)) => old.clone(),
        _ => pods
            .iter()
            .filter_map(|(object, _)| object.uid.clone())
            .collect(),
    };
    let is_old = |object: &Object| object.uid.as_ref().is_some_and(|uid| old.contains(uid));
    let unsettled = pods.iter().find(|(object, pod)| {
        pod.metadata.deletion_timestamp.is_some() || !(is_old(object) || pod.is_ready())
    });
    if let Some((object, pod)) = unsettled {
        return Ok(Verdict::Wait(trouble(object, pod)));
    }
    if pods.len()
        < node.map_or(
            set.view::<Workload>()?.status.desired_number_scheduled,
            |_| 1,
        )
    {
        return Ok(Verdict::Wait(format!(
            "{owner} has yet to make a pod for every node"
        )));
    }
    // One that is not ready goes first, so that two nodes are never without.
    let next = pods
        .iter()
        .filter(|(object, _)| is_old(object))
        .min_by_key(|(_, pod)| pod.is_ready());
    Ok(next.map_or(Verdict::Done(None), |(object, _)| {
        Verdict::Act(
            vec![Operation::delete(object)],
            Some(Witness::Pods(old.clone())),
        )
    }))
}

/// Deletes the pods that there were when the step began, and that a controller replaces.
pub(super) fn delete_all(seen: &Snapshot, witness: Option<&Witness>) -> Result<Verdict> {
    let mut pods = Vec::new();
    for object in seen.all(POD) {
        let pod: Pod = object.view()?;
        let is_old = match witness {
            Some(Witness::Pods(old)) => object.uid.as_ref().is_some_and(|uid| old.contains(uid)),
            _ => pod.is_replaced() && !pod.is_ending(),
        };
        pods.extend(is_old.then_some((object, pod)));
    }
    let old = || {
        Witness::Pods(
            pods.iter()
                .filter_map(|(object, _)| object.uid.clone())
                .collect(),
        )
    };
    let ops: Vec<Operation> = pods
        .iter()
        .filter(|(_, pod)| pod.metadata.deletion_timestamp.is_none())
        .map(|(object, _)| Operation::delete(object))
        .collect();
    Ok(match pods.first() {
        None => Verdict::Done(None),
        Some((object, pod)) if ops.is_empty() => Verdict::Wait(trouble(object, pod)),
        _ => Verdict::Act(ops, Some(witness.cloned().unwrap_or_else(old))),
    })
}

/// What pods are to leave.
#[derive(Clone, Copy)]
pub(super) enum Leaving<'a> {
    Range(&'a Move),
    /// With the controllers whose new pods have nowhere to go.
    Node(&'a str, &'a [ObjectRef]),
    /// The pod network of a node.
    Network(&'a str),
    /// The settings with which pods were started up to this time or, on one node, the network that they were given.
    Past(&'a str, Option<&'a str>),
}

impl Leaving<'_> {
    fn holds(self, pod: &Pod) -> bool {
        match self {
            Self::Range(ranges) => ranges.leaves_any(&pod.addresses()),
            Self::Network(node) => {
                pod.spec.node_name == node && !pod.spec.host_network && !pod.is_ending()
            }
            Self::Past(time, node) => {
                let is_there = node.map_or(!pod.spec.node_name.is_empty(), |node| {
                    Self::Network(node).holds(pod)
                });
                *pod.metadata.creation_timestamp <= *time && is_there && !pod.is_ending()
            }
            Self::Node(node, _) => pod.spec.node_name == node,
        }
    }

    fn is_drain(self) -> bool {
        matches!(self, Self::Node(..) | Self::Network(_))
    }
}

/// The eviction of every pod that has a range or a node to leave.
///
/// All pods are listed once for each round; while one is replaced, only its namespace is.
#[derive(Default)]
pub(super) struct Recreation {
    /// The first is in hand.
    queue: VecDeque<Eviction>,
    /// The UIDs of the pods that there were at the start of the round. After a resume, none until the next.
    known: HashSet<Option<String>>,
    /// Whether a run has already waited its full time for the pod in hand.
    overdue: bool,
    /// Where all pods are replaced, when the newest of them was made.
    newest: Option<String>,
}

impl Recreation {
    pub(super) fn resuming(progress: Option<&Progress>) -> Self {
        match progress {
            Some(Progress {
                witness: Some(Witness::Eviction(eviction)),
                timed_out,
                ..
            }) => Self {
                queue: [(**eviction).clone()].into(),
                known: HashSet::new(),
                overdue: *timed_out,
                newest: eviction.newest.clone(),
            },
            _ => Self::default(),
        }
    }

    pub(super) fn queries(&self) -> Vec<Query> {
        let Some(Eviction { owner, .. }) = self.queue.front() else {
            return vec![Query::pods("")];
        };
        let counted = COUNTED_OWNERS.iter().find(|kind| owner.is(**kind));
        let owner_query =
            counted.map(|kind| Query::get(&kind.named(&owner.namespace, &owner.name)));
        owner_query
            .into_iter()
            .chain([Query::pods(&owner.namespace)])
            .collect()
    }

    /// Replaces every pod that there was when the step began.
    pub(super) fn renew(
        &mut self,
        step: &Step,
        node: Option<&str>,
        seen: &Snapshot,
    ) -> Result<Verdict> {
        if self.newest.is_none() {
            let times = seen
                .all(POD)
                .map(|object| Ok(object.view::<Pod>()?.metadata.creation_timestamp));
            self.newest = times.collect::<Result<Vec<_>>>()?.into_iter().max();
        }
        let newest = self.newest.clone().unwrap_or_default();
        self.decide(step, Leaving::Past(&newest, node), seen)
    }

    pub(super) fn decide(
        &mut self,
        step: &Step,
        leaving: Leaving<'_>,
        seen: &Snapshot,
    ) -> Result<Verdict> {
        let Some(eviction) = self.queue.front_mut() else {
            return self.start_round(leaving, seen);
        };
        let siblings = pods_of(seen, &eviction.owner_uid)?;
        let ready = siblings.iter().filter(|(_, pod)| pod.is_ready()).count();
        match siblings
            .iter()
            .find(|(object, _)| object.uid == eviction.uid)
        {
            Some((object, pod)) if pod.metadata.deletion_timestamp.is_some() => {
                return Ok(Verdict::Wait(trouble(object, pod)));
            }
            // After a resume, one that is still there is not evicted yet: another may have to go first by now.
            Some((object, pod)) if leaving.holds(pod) && !self.known.is_empty() => {
                eviction.ready = ready;
                let evict = Operation::Evict {
                    at: Location::of(&object.id),
                    uid: object.uid.clone(),
                };
                return Ok(Verdict::Act(
                    vec![evict],
                    Some(Witness::Eviction(Box::new(eviction.clone()))),
                ));
            }
            Some(_) => eviction.ready = 0,
            None => {}
        }
        let is_new = |object: &Object| !self.known.is_empty() && !self.known.contains(&object.uid);
        if let Leaving::Range(ranges) = leaving
            && let Some((object, pod)) = siblings
                .iter()
                .find(|(object, pod)| is_new(object) && leaving.holds(pod))
        {
            let found = format!("{} at {}", object.id, pod.status.pod_ip);
            return Err(conflict(
                step,
                &format!("no new pod in {}", ranges.left()),
                &found,
            ));
        }
        let unready = siblings
            .iter()
            .filter(|(_, pod)| !pod.is_ready())
            .max_by_key(|(object, _)| is_new(object));
        // Another kind of owner may never make a new pod. Its others are held back for that, but only once.
        let shields_others = !self.overdue && siblings.iter().any(|(_, pod)| leaving.holds(pod));
        let is_coming = unready.is_some_and(|(_, pod)| !pod.is_ending());
        let wanted = wanted(eviction, seen)?.unwrap_or(if shields_others || is_coming {
            usize::MAX
        } else {
            0
        });
        let is_stranded = match leaving {
            Leaving::Node(_, stranded) => stranded.contains(&eviction.owner),
            Leaving::Network(_) | Leaving::Past(_, Some(_)) => {
                unready.is_some_and(|(_, pod)| pod.is_unschedulable())
            }
            _ => false,
        };
        if ready < eviction.ready.min(wanted) && !is_stranded {
            let none = || format!("{} has yet to replace its evicted pod", eviction.owner);
            return Ok(Verdict::Wait(
                unready.map_or_else(none, |(object, pod)| trouble(object, pod)),
            ));
        }
        (_, self.overdue) = (self.queue.pop_front(), false);
        // As kubectl does, a drain makes one round: a pod that tolerates the cordon may come back for ever.
        let is_drained = leaving.is_drain() && self.queue.is_empty() && !self.known.is_empty();
        Ok(if is_drained {
            Verdict::Done(None)
        } else {
            Verdict::Again
        })
    }

    fn start_round(&mut self, leaving: Leaving<'_>, seen: &Snapshot) -> Result<Verdict> {
        self.known = seen.all(POD).map(|object| object.uid.clone()).collect();
        let mut pods = Vec::new();
        for object in seen.all(POD) {
            let pod: Pod = object.view()?;
            let is_evicted = if leaving.is_drain() {
                pod.is_drained()
            } else {
                pod.is_replaced()
            };
            pods.extend((is_evicted && leaving.holds(&pod)).then_some((object, pod)));
        }
        // One that is not ready may be what uses its budget up, and can itself be evicted all the same.
        pods.sort_by_key(|(_, pod)| pod.is_ready());
        for (object, pod) in pods {
            let owner = pod
                .metadata
                .controller(&object.id.namespace)
                .zip(controller_uid(&pod));
            let owner = owner.or(object.uid.as_deref().map(|uid| (object.id.clone(), uid)));
            self.queue.extend(owner.map(|(owner, uid)| Eviction {
                uid: object.uid.clone(),
                owner,
                owner_uid: uid.into(),
                ready: 0,
                newest: self.newest.clone(),
            }));
        }
        Ok(if self.queue.is_empty() {
            Verdict::Done(None)
        } else {
            Verdict::Again
        })
    }
}

/// The most pods that the owner will have ready, if its kind tells.
fn wanted(eviction: &Eviction, seen: &Snapshot) -> Result<Option<usize>> {
    if !COUNTED_OWNERS.iter().any(|kind| eviction.owner.is(*kind)) {
        return Ok(eviction.owner.is(JOB).then_some(0));
    }
    let owner = seen
        .get(&eviction.owner)
        .filter(|owner| owner.uid.as_ref() == Some(&eviction.owner_uid));
    let Workload { spec, status, .. } = owner.map(Object::read).transpose()?.unwrap_or_default();
    Ok(Some(
        spec.replicas.unwrap_or(status.desired_number_scheduled),
    ))
}
