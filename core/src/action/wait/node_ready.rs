//! Waits until the API server responds, a node is Ready, and its kubelet has sent a heartbeat since
//! the step began.

use serde::{Deserialize, Serialize};

use crate::action::request::NO_NAMESPACE;
use crate::action::wait::ConditionKind;
use crate::action::{
    ApiPath, Context, Decision, Description, Executor, Query, Right, Settings, Subject,
};
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::snapshot::views::Lease;
use crate::snapshot::views::{LEASE, NODE, Node};

/// The namespace of the Leases that kubelets renew.
const LEASE_NAMESPACE: &str = "kube-node-lease";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct NodeReady {
    pub node: String,
}

impl ConditionKind for NodeReady {
    fn subject(&self) -> Subject<'_> {
        Subject::Node(&self.node)
    }

    fn describe(&self) -> Description {
        Description::new("Wait until the node is Ready")
    }

    fn rights(&self) -> Vec<Right> {
        let mut rights = Right::to(&["get"], ApiPath::all(NODE, NO_NAMESPACE));
        rights.extend(Right::to(&["get"], ApiPath::all(LEASE, LEASE_NAMESPACE)));
        rights
    }

    fn executor(&self) -> Box<dyn Executor + '_> {
        Box::new(Watcher {
            node: &self.node,
            first_heartbeat: None,
        })
    }
}

/// When a kubelet last renewed its Lease, and when it last reported its Node's status.
#[derive(Clone, PartialEq)]
struct Heartbeat {
    lease_renewed: String,
    status_reported: Option<String>,
}

struct Watcher<'a> {
    node: &'a str,
    first_heartbeat: Option<Heartbeat>,
}

impl Executor for Watcher<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        vec![
            Query::get(&NODE.named(NO_NAMESPACE, self.node)),
            Query::get(&LEASE.named(LEASE_NAMESPACE, self.node)),
        ]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        let name = self.node;
        let node: Node = context
            .require(&NODE.named(NO_NAMESPACE, name), observed)?
            .read()?;
        let lease: Lease = match observed.get(&LEASE.named(LEASE_NAMESPACE, name)) {
            Some(object) => object.read()?,
            None => Lease::default(),
        };
        let ready = node
            .status
            .conditions
            .iter()
            .find(|condition| condition.r#type == "Ready");
        let heartbeat = Heartbeat {
            lease_renewed: lease.spec.renew_time,
            status_reported: ready.map(|ready| ready.last_heartbeat_time.clone()),
        };
        let first_heartbeat = self
            .first_heartbeat
            .get_or_insert_with(|| heartbeat.clone());

        if !node.is_ready() {
            let cause = ready.map_or("", |ready| &ready.message);
            return Ok(Decision::Wait(format!("{name} is not Ready: {cause}")));
        }
        // The Ready condition may date from before a restart, so a new heartbeat is required too.
        if *first_heartbeat == heartbeat {
            return Ok(Decision::Wait(format!(
                "the kubelet of {name} has not reported since the step began"
            )));
        }
        Ok(Decision::Done)
    }
}
