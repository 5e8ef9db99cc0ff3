//! Waits until Calico has moved every node's tunnel address into the enabled IP pool.
//!
//! calico-node watches the pools, and moves the address within a second. An old version does so
//! only when it starts. So if a node keeps its old address, its calico-node pod is restarted.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::action::description::unambiguous_name;
use crate::action::pods::ObservedPod;
use crate::action::pods::predicted_addresses::annotated_addresses;
use crate::action::request::NO_NAMESPACE;
use crate::action::wait::ConditionKind;
use crate::action::{
    ApiPath, Context, Decision, Description, Executor, Operation, Query, Right, Settings,
    Stability, Subject,
};
use crate::error::Result;
use crate::ranges::RangeMove;
use crate::snapshot::views::{DAEMON_SET, NODE, POD, Workload};
use crate::snapshot::{ObjectRef, Snapshot};

/// How long calico-node gets to move an address by itself.
const GRACE_PERIOD: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TunnelsMoved {
    #[serde(rename = "agent")]
    pub daemon_set: ObjectRef,
    pub ranges: RangeMove,
    /// The annotations in which a Node has its tunnel addresses.
    pub node_annotations: Vec<String>,
    /// The one node to wait for, if the others move at another time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

impl ConditionKind for TunnelsMoved {
    fn subject(&self) -> Subject<'_> {
        match &self.node {
            Some(node) => Subject::DaemonPod {
                daemon_set: &self.daemon_set,
                node,
            },
            None => Subject::Object(self.daemon_set.clone()),
        }
    }

    fn describe(&self) -> Description {
        let object = unambiguous_name(&self.daemon_set);
        if self.node.is_some() {
            return Description::new(format!(
                "Wait until the node has no tunnel address in {}, and restart its pod of {object} \
                 if it lags",
                self.ranges.old_ranges_in_words()
            ));
        }
        Description::new(format!(
            "Wait until no tunnel address is in {}, and restart the pod of {object} on any node \
             that lags",
            self.ranges.old_ranges_in_words()
        ))
    }

    fn rights(&self) -> Vec<Right> {
        let mut rights = Right::to(&["list"], ApiPath::all(NODE, NO_NAMESPACE));
        rights.extend(Right::to(
            &["list", "delete"],
            ApiPath::all(POD, &self.daemon_set.namespace),
        ));
        rights
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(Watcher {
            tunnels: self,
            started_at: None,
            restarted_nodes: BTreeSet::new(),
            all_moved: Stability::default(),
        })
    }

    fn can_run_in_this_version(&self) -> bool {
        self.daemon_set.is(DAEMON_SET)
    }
}

struct Watcher<'a> {
    tunnels: &'a TunnelsMoved,
    started_at: Option<Duration>,
    restarted_nodes: BTreeSet<String>,
    /// How long all addresses have been new and all pods ready. Felix, Calico's agent on each node,
    /// restarts when its tunnel address changes, so the pods must stay ready for a moment.
    all_moved: Stability,
}

impl Executor for Watcher<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let daemon_set = &self.tunnels.daemon_set;
        if let Some(node) = &self.tunnels.node {
            let any_labels = "";
            return vec![
                Query::get(daemon_set),
                Query::pods(&daemon_set.namespace, any_labels, Some(node)),
                Query::list_one(&NODE.named(NO_NAMESPACE, node)),
            ];
        }
        vec![
            Query::get(daemon_set),
            Query::list(POD, &daemon_set.namespace),
            Query::list(NODE, NO_NAMESPACE),
        ]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let started_at = *self.started_at.get_or_insert(context.now);
        let daemon_set = context.require(&self.tunnels.daemon_set, observed)?;
        let pods = ObservedPod::all_of(observed, daemon_set.uid.as_deref().unwrap_or_default())?;
        if let Some(unready) = pods.iter().find(|observed| !observed.pod.is_ready()) {
            self.all_moved.reset();
            return Ok(unready.decide_to_wait());
        }
        let status = daemon_set.view::<Workload>()?.status;
        let desired = match self.tunnels.node {
            Some(_) => 1,
            None => status.desired_number_scheduled,
        };
        if pods.len() < desired {
            return Ok(Decision::Wait(format!(
                "{} has not created a pod for every node yet",
                daemon_set.id
            )));
        }

        let addresses = annotated_addresses(observed, &self.tunnels.node_annotations)?;
        let Some(lagging) = addresses
            .iter()
            .find(|tunnel| self.tunnels.ranges.must_move(tunnel.address))
        else {
            if self.all_moved.is_stable_in_state("moved", context.now) {
                return Ok(Decision::Done);
            }
            return Ok(Decision::Poll(
                "the tunnel addresses have moved, and Felix is restarting".into(),
            ));
        };
        let node = &lagging.node.id.name;
        let is_overdue = context.now.saturating_sub(started_at) >= GRACE_PERIOD;
        // `insert` returns `false` if this run has already restarted the node's pod.
        if is_overdue
            && let Some(pod) = pods
                .iter()
                .find(|observed| observed.pod.spec.node_name == *node)
            && self.restarted_nodes.insert(node.clone())
        {
            return Ok(Decision::act(vec![Operation::delete(pod.object)]));
        }
        Ok(Decision::Wait(format!(
            "the tunnel of {node} still has {}",
            lagging.address
        )))
    }
}
