//! Waits until a static pod runs with its edited manifest.
//!
//! The host shows that within moments. If the host cannot show it, the wait uses the mirror pod,
//! which can take a minute longer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ConditionKind, FieldsChanged, StaticPodHealthy};
use crate::action::static_pod_state::{KUBELET_FOLDER, StaticPodState};
use crate::action::{
    ApiPath, Context, Decision, Description, DiffLine, Executor, Operation, Query, Right, Settings,
    Subject,
};
use crate::error::Result;
use crate::snapshot::views::{LEASE, Lease};
use crate::snapshot::{ObjectRef, Snapshot};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct StaticPodRestarted {
    on_host: StaticPodHealthy,
    mirror_pod: FieldsChanged,
    /// Whether the component elects a leader, with a Lease that has the pod's name.
    elects_leader: bool,
}

impl StaticPodRestarted {
    pub(crate) fn new(node: &str, name: &str, probe_url: &str, mirror_pod: FieldsChanged) -> Self {
        let on_host = StaticPodHealthy {
            node: node.into(),
            name: name.into(),
            probe_url: probe_url.into(),
            kubelet_folder: KUBELET_FOLDER.into(),
            may_be_unchanged: false,
        };
        Self {
            on_host,
            mirror_pod,
            elects_leader: false,
        }
    }

    pub(crate) fn electing_leader(self, elects_leader: bool) -> Self {
        Self {
            elects_leader,
            ..self
        }
    }

    fn leader_lease(&self) -> Option<ObjectRef> {
        let lease = LEASE.named("kube-system", &self.on_host.name);
        self.elects_leader.then_some(lease)
    }
}

impl ConditionKind for StaticPodRestarted {
    // The wait may need the API, so its subject is not the host, which the edit before it has named.
    fn subject(&self) -> Subject<'_> {
        Subject::Node(&self.on_host.node)
    }

    fn describe(&self) -> Description {
        let release = self.leader_lease().map(|lease| {
            DiffLine::context(format!("{lease} is released if the old process holds it"))
        });
        self.on_host.describe().with_diff(release)
    }

    fn rights(&self) -> Vec<Right> {
        let mut rights = Right::to(&["get"], ApiPath::of(&self.mirror_pod.object));
        if let Some(lease) = self.leader_lease() {
            rights.extend(Right::to(&["get", "patch"], ApiPath::of(&lease)));
        }
        rights
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(Watcher {
            restart: self,
            source: None,
            is_on_host: false,
        })
    }

    fn can_run_in_this_version(&self) -> bool {
        self.mirror_pod.object.is_valid() && self.leader_lease().is_none_or(|id| id.is_valid())
    }

    fn reversed(&self) -> Option<super::Condition> {
        let mut reversed = self.clone();
        reversed.mirror_pod.edits = self.mirror_pod.edits.reversed();
        Some(reversed.into())
    }
}

struct Watcher<'a> {
    restart: &'a StaticPodRestarted,
    /// The wait on the host, or that for the mirror pod. The first observation chooses.
    source: Option<Box<dyn Executor + 'a>>,
    is_on_host: bool,
}

impl Watcher<'_> {
    /// The patch that releases the leader's Lease, if a process on this node last renewed it before
    /// the new container started. That process is gone, and the new one would wait 15 seconds.
    fn release_of_dead_leader(
        &self,
        pod: &StaticPodState,
        observed: &Snapshot,
    ) -> Result<Option<Operation>> {
        let Some(object) = self.restart.leader_lease().and_then(|id| observed.get(&id)) else {
            return Ok(None);
        };
        let lease = object.view::<Lease>()?.spec;
        // An identity is the hostname, an underscore and a random id.
        let hostname = lease.holder_identity.split('_').next().unwrap_or_default();
        let is_on_this_node = hostname.eq_ignore_ascii_case(&self.restart.on_host.node);
        let is_before_start = Some(&lease.renew_time) < pod.last_start.as_ref();
        if !(pod.is_current && is_on_this_node && is_before_start) {
            return Ok(None);
        }
        let mut released: Value = object.read()?;
        released["spec"]["holderIdentity"] = "".into();
        Operation::patch(object, &released).map(Some)
    }
}

impl Executor for Watcher<'_> {
    fn queries(&self, settings: &Settings) -> Vec<Query> {
        let StaticPodHealthy {
            node,
            name,
            probe_url,
            ..
        } = &self.restart.on_host;
        let mut queries = vec![StaticPodState::query(node, name, probe_url)];
        if let Some(source) = &self.source {
            queries.extend(source.queries(settings));
            queries.extend(self.restart.leader_lease().as_ref().map(Query::get));
        }
        queries
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let restart = self.restart;
        let pod = StaticPodState::read(observed, &restart.on_host.node)?;
        if let Some(release) = self.release_of_dead_leader(&pod, observed)? {
            return Ok(Decision::act(vec![release]));
        }
        // A rollback may restore a manifest before the kubelet has read the edit. The pod then does
        // not restart, and only its mirror pod can show that it has the right values.
        let is_unchanged = self.is_on_host && restart.on_host.is_left_unchanged(observed)?;
        if let Some(source) = self.source.as_mut().filter(|_| !is_unchanged) {
            return source.decide(observed, context);
        }
        self.is_on_host = pod.is_observable && !is_unchanged;
        self.source = Some(if self.is_on_host {
            restart.on_host.executor()
        } else {
            restart.mirror_pod.executor()
        });
        Ok(Decision::ObserveAgain)
    }
}
