//! The executor of the actions that evict pods. It evicts one pod at a time, and waits for that
//! pod's replacement to be ready before it evicts the next.
//!
//! The work is done in rounds. A round lists the pods once and queues those to evict. While one pod
//! is being replaced, only its siblings are listed.
//!
//! In this file, a pod's **owner** is its controller, such as a ReplicaSet, or the pod itself if it
//! has none. Its **siblings** are all the pods of that owner, including itself.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use super::ObservedPod;
use super::leaving_pods::LeavingPods;
use super::owners::{
    OWNERS_WITH_REPLICA_COUNT, Selectors, desired_replicas, evictions_at_once, replaces_at_once,
};
use super::pod_filter::PodFilter;
use super::rolling_restart::{RestartStep, RollingRestart};
use crate::action::history::Eviction;
use crate::action::request::ALL_NAMESPACES;
use crate::action::{
    ApiPath, Checkpoint, Context, Decision, Executor, History, Operation, Query, Right, Settings,
    StepHistory, StepState,
};
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{DAEMON_SET, POD, Pod};

pub(super) struct Evictor<'a> {
    filter: PodFilter<'a>,
    /// The evictions that remain in this round. The first is in progress.
    queue: VecDeque<Eviction>,
    /// The UIDs of all pods at the start of the round. A resumed run has none until its next round.
    pods_at_round_start: Option<HashSet<Option<String>>>,
    /// Whether an earlier run has already timed out on the eviction in progress.
    has_timed_out_before: bool,
    /// The creation time of the newest pod that existed when the step began.
    newest_old_pod: Option<String>,
    /// The `terminationGracePeriodSeconds` of the pod that is being evicted.
    grace_period: Duration,
    has_rolling_restarts: bool,
    /// For each queued pod that belongs to a Deployment, by its UID, the restart to try first.
    restarts: HashMap<Option<String>, RollingRestart>,
    /// The UID of the pod whose rolling restart was last requested, by this run or an earlier one.
    last_restarted_pod: Option<String>,
    /// Whether the first pod of the queue has been asked to go, by this run or an earlier one.
    is_replacing: bool,
    selectors: Selectors,
    leaving: LeavingPods,
}

impl<'a> Evictor<'a> {
    pub(super) fn new(filter: PodFilter<'a>, earlier_attempts: &StepHistory) -> Self {
        let mut evictor = Self {
            filter,
            queue: VecDeque::new(),
            pods_at_round_start: None,
            has_timed_out_before: false,
            newest_old_pod: None,
            grace_period: Duration::ZERO,
            has_rolling_restarts: false,
            restarts: HashMap::new(),
            last_restarted_pod: None,
            is_replacing: false,
            selectors: Selectors::default(),
            leaving: LeavingPods::new(earlier_attempts.started),
        };
        if let Some(Checkpoint::Eviction(eviction)) = &earlier_attempts.checkpoint {
            evictor.queue.push_back((**eviction).clone());
            evictor.is_replacing = true;
            evictor.has_timed_out_before = earlier_attempts.timed_out;
            evictor.newest_old_pod.clone_from(&eviction.newest_old_pod);
            if eviction.is_restart {
                evictor.last_restarted_pod.clone_from(&eviction.pod_uid);
            }
        }
        evictor
    }

    pub(super) fn with_rolling_restarts(mut self, are_allowed: bool) -> Self {
        self.has_rolling_restarts = are_allowed;
        self
    }

    pub(super) fn rights(has_rolling_restarts: bool) -> Vec<Right> {
        let mut rights = Right::to(&["list"], ApiPath::all(POD, ALL_NAMESPACES));
        rights.push(Right {
            verb: "create",
            at: ApiPath::all(POD, ALL_NAMESPACES),
            subresource: "eviction",
        });
        for kind in OWNERS_WITH_REPLICA_COUNT {
            rights.extend(Right::to(&["get"], ApiPath::all(kind, ALL_NAMESPACES)));
        }
        if has_rolling_restarts {
            rights.extend(RollingRestart::rights());
        }
        rights
    }

    fn selects(&self, pod: &Pod) -> bool {
        self.filter.matches(pod) && self.passes_age_limit(pod)
    }

    /// Whether the pod existed when the step began. It is always true if the filter ignores age.
    fn passes_age_limit(&self, pod: &Pod) -> bool {
        let newest = self.newest_old_pod.as_deref().unwrap_or_default();
        !self.filter.is_limited_to_existing_pods()
            || pod.metadata.creation_timestamp.as_str() <= newest
    }

    /// Whether the round did not list the pod, as when it was created since.
    fn is_new(&self, pod: &ObservedPod<'_>) -> bool {
        let uids = self.pods_at_round_start.as_ref();
        uids.is_some_and(|uids| !uids.contains(&pod.object.uid))
    }

    fn start_round(&mut self, observed: &Snapshot, history: &History) -> Result<Decision> {
        // Like kubectl, a drain makes only one round. Otherwise it could keep evicting a pod that
        // tolerates the cordon and returns to the node.
        let is_drained = self.filter.is_drain() && self.pods_at_round_start.is_some();
        self.pods_at_round_start =
            Some(observed.all(POD).map(|object| object.uid.clone()).collect());
        let mut pods = self.filter.candidates(observed.all(POD), history)?;
        pods.retain(|candidate| !is_drained && self.passes_age_limit(&candidate.pod));
        // Unready pods go first (`false` sorts first). An unready pod may be the reason why its
        // PodDisruptionBudget blocks other evictions, while its own eviction can still be allowed.
        // kube-proxy and the other pods on the host's network go next. After a restart of the API
        // server, their old pods may not notice the evictions that follow.
        pods.sort_by_key(|candidate| (candidate.pod.is_ready(), !candidate.pod.spec.host_network));
        for pod in &pods {
            let Some(eviction) = self.eviction_of(pod) else {
                continue;
            };
            // Do not try a rolling restart if the pod fits only on the node that is being drained.
            // That node is cordoned, so the new pod could not start.
            if self.has_rolling_restarts
                && !self.filter.is_stranded(&eviction.owner)
                && let Some(restart) = RollingRestart::of(pod)
            {
                self.restarts.insert(eviction.pod_uid.clone(), restart);
            }
            self.queue.push_back(eviction);
        }
        if !self.queue.is_empty() {
            return Ok(Decision::ObserveAgain);
        }
        let Some((leaving, grace_period)) = self.leaving.find(observed, self.filter.node())? else {
            return Ok(Decision::Done);
        };
        self.grace_period = grace_period;
        Ok(leaving.decide_to_wait())
    }

    fn eviction_of(&self, pod: &ObservedPod<'_>) -> Option<Eviction> {
        let id = &pod.object.id;
        let controller = pod.pod.metadata.controller(&id.namespace);
        let (owner, owner_uid) = match (controller, pod.controller_uid()) {
            (Some(controller), Some(uid)) => (controller, uid),
            // A pod with no controller counts as its own owner.
            _ => (id.clone(), pod.object.uid.as_deref()?),
        };
        Some(Eviction {
            pod_uid: pod.object.uid.clone(),
            owner,
            owner_uid: owner_uid.into(),
            ready_before: 0,
            is_restart: false,
            newest_old_pod: self.newest_old_pod.clone(),
        })
    }

    /// Continues the eviction in progress: evicts the pod, waits for it to go, waits for its
    /// replacement, or moves on to the next pod.
    fn advance(
        &mut self,
        mut eviction: Eviction,
        observed: &Snapshot,
        context: &Context<'_>,
    ) -> Result<Decision> {
        let siblings = ObservedPod::all_of(observed, &eviction.owner_uid)?;
        if let Some(target) = siblings
            .iter()
            .find(|pod| pod.object.uid == eviction.pod_uid)
        {
            if target.is_terminating() {
                if !is_replaced_early(&eviction, &siblings, observed)? {
                    let seconds = target.pod.spec.termination_grace_period_seconds;
                    self.grace_period = Duration::from_secs(seconds);
                    return Ok(target.decide_to_wait());
                }
                self.leaving.add(target);
            } else if self.pods_at_round_start.is_some() && self.selects(&target.pod) {
                if target.pod.is_ready()
                    && must_let_other_nodes_go_first(&eviction, observed, context)?
                {
                    return Ok(Decision::Poll(format!(
                        "{} is replacing a pod of another node",
                        eviction.owner
                    )));
                }
                eviction.ready_before = count_ready(&siblings);
                self.queue[0] = eviction.clone();
                self.is_replacing = true;
                return self.replace(eviction, target, observed, context);
            } else {
                // The pod stays, so there is no replacement to wait for. If this run has just resumed,
                // the pod is left for the next round, because by now another pod, such as one that
                // has become unready, may have to go first.
                eviction.ready_before = 0;
            }
        }
        self.refuse_new_pod_in_old_range(&siblings, context)?;
        if let Some(restart) = self.restarts.get(&eviction.pod_uid) {
            self.refuse_new_pod_in_old_range(&restart.new_pods(observed)?, context)?;
        }
        if let Some(wait) = self.wait_for_replacement(&eviction, &siblings, observed)? {
            return Ok(wait);
        }

        self.queue.pop_front();
        self.has_timed_out_before = false;
        self.grace_period = Duration::ZERO;
        self.is_replacing = false;
        Ok(Decision::ObserveAgain)
    }

    /// Replaces a pod by a rolling restart of its Deployment if possible, and otherwise evicts it.
    fn replace(
        &mut self,
        mut eviction: Eviction,
        target: &ObservedPod<'_>,
        observed: &Snapshot,
        context: &Context<'_>,
    ) -> Result<Decision> {
        let mut step = RestartStep::Evict;
        if let Some(restart) = self.restarts.get_mut(&eviction.pod_uid) {
            // A patch that has failed with a temporary error in this run is simply sent again.
            let is_retry = matches!(context.state, StepState::Started | StepState::PartlyApplied);
            if self.last_restarted_pod == eviction.pod_uid && !is_retry {
                restart.note_requested();
            }
            step = restart.next_step(target, observed)?;
        }
        eviction.is_restart = matches!(step, RestartStep::Patch(_));
        let operation = match step {
            RestartStep::Wait(wait) => return Ok(wait),
            RestartStep::Patch(patch) => patch,
            RestartStep::Evict => Operation::Evict {
                at: ApiPath::of(&target.object.id),
                uid: target.object.uid.clone(),
            },
        };
        if eviction.is_restart {
            self.last_restarted_pod.clone_from(&eviction.pod_uid);
        }
        let checkpoint = Checkpoint::Eviction(Box::new(eviction));
        Ok(Decision::save_checkpoint_and_act(
            checkpoint,
            vec![operation],
        ))
    }

    /// Fails if a replacement has again got an address in an old range, as when the old IP pool has
    /// been enabled again. Evicting such pods would never end.
    fn refuse_new_pod_in_old_range(
        &self,
        siblings: &[ObservedPod<'_>],
        context: &Context<'_>,
    ) -> Result<()> {
        let PodFilter::InRange(ranges) = self.filter else {
            return Ok(());
        };
        let Some(misplaced) = siblings
            .iter()
            .find(|sibling| self.is_new(sibling) && self.selects(&sibling.pod))
        else {
            return Ok(());
        };
        let expected = format!("no new pod in {}", ranges.old_ranges_in_words());
        let found = format!("{} at {}", misplaced.object.id, misplaced.pod.status.pod_ip);
        Err(context.conflict(&expected, &found))
    }

    /// Returns a decision to wait if the owner has fewer ready pods than before the eviction, and a
    /// replacement can be expected. `None` means that the next eviction may begin.
    fn wait_for_replacement(
        &self,
        eviction: &Eviction,
        siblings: &[ObservedPod<'_>],
        observed: &Snapshot,
    ) -> Result<Option<Decision>> {
        let unready = siblings.iter().filter(|sibling| !sibling.pod.is_ready());
        // Prefer the newest unready pod (`true` is the maximum).
        let replacement = unready.max_by_key(|sibling| {
            let created = &sibling.pod.metadata.creation_timestamp;
            (!sibling.is_terminating(), self.is_new(sibling), created)
        });

        let required_ready = match desired_replicas(eviction, observed)? {
            Some(desired) => desired.min(eviction.ready_before),
            // A controller of an unknown kind may never create a replacement. We wait if a
            // replacement is starting. We also wait before evicting another of the controller's
            // pods, unless an earlier run has already timed out on that wait.
            None => {
                let is_starting =
                    replacement.is_some_and(|sibling| !sibling.pod.is_finished_or_terminating());
                let has_more_to_evict = siblings.iter().any(|sibling| self.selects(&sibling.pod));
                let must_wait = is_starting || (has_more_to_evict && !self.has_timed_out_before);
                if must_wait { eviction.ready_before } else { 0 }
            }
        };
        let has_nowhere_to_go = match self.filter {
            PodFilter::Drain { .. } => self.filter.is_stranded(&eviction.owner),
            PodFilter::DrainExceptHostNetwork { .. }
            | PodFilter::ExistingOnNodeExceptHostNetwork { .. } => {
                replacement.is_some_and(|sibling| sibling.pod.is_unschedulable())
            }
            PodFilter::InRange(_)
            | PodFilter::Existing
            | PodFilter::Stale
            | PodFilter::WithoutIpv6
            | PodFilter::StartedDuringMove => false,
        };
        if count_ready(siblings) >= required_ready || has_nowhere_to_go {
            return Ok(None);
        }
        Ok(Some(match replacement {
            Some(replacement) => replacement.decide_to_wait(),
            None => Decision::Wait(format!(
                "{} has not replaced its evicted pod yet",
                eviction.owner
            )),
        }))
    }
}

impl Executor for Evictor<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let node = self.filter.node();
        let Some(eviction) = self.queue.front() else {
            let any_labels = "";
            return vec![Query::pods(ALL_NAMESPACES, any_labels, node)];
        };
        let mut queries = self.selectors.queries(eviction, node);
        if let Some(restart) = self.restarts.get(&eviction.pod_uid) {
            queries.extend(restart.queries());
        }
        queries
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if let Some(eviction) = self.queue.front()
            && self.selectors.learn(eviction, observed)
        {
            return Ok(Decision::ObserveAgain);
        }
        if self.filter.is_limited_to_existing_pods() && self.newest_old_pod.is_none() {
            for object in observed.all(POD) {
                let created = object.view::<Pod>()?.metadata.creation_timestamp;
                self.newest_old_pod = self.newest_old_pod.take().max(Some(created));
            }
        }
        match self.queue.front().cloned() {
            Some(eviction) => self.advance(eviction, observed, context),
            None => self.start_round(observed, context.history),
        }
    }

    fn extra_time(&self) -> Duration {
        self.grace_period
    }

    fn disrupted_owner(&self) -> Option<&str> {
        let eviction = self.queue.front().filter(|_| self.is_replacing)?;
        Some(&eviction.owner_uid)
    }
}

fn count_ready(pods: &[ObservedPod<'_>]) -> usize {
    pods.iter()
        .filter(|observed| observed.pod.is_ready())
        .count()
}

/// Whether the owner is whole again, although its evicted pod is still terminating.
fn is_replaced_early(
    eviction: &Eviction,
    siblings: &[ObservedPod<'_>],
    observed: &Snapshot,
) -> Result<bool> {
    let desired = desired_replicas(eviction, observed)?.unwrap_or_default();
    Ok(replaces_at_once(&eviction.owner) && count_ready(siblings) >= desired)
}

/// Whether other nodes of the batch are replacing as many of the owner's pods as it can spare. A
/// PodDisruptionBudget may allow even fewer, but many workloads have none.
fn must_let_other_nodes_go_first(
    eviction: &Eviction,
    observed: &Snapshot,
    context: &Context<'_>,
) -> Result<bool> {
    let elsewhere = context.disrupted_elsewhere.iter();
    let count = elsewhere.filter(|uid| **uid == eviction.owner_uid).count();
    let desired = desired_replicas(eviction, observed)?.unwrap_or_default();
    // A DaemonSet's pod serves only its own node.
    Ok(!eviction.owner.is(DAEMON_SET) && count >= evictions_at_once(desired))
}
