//! Waits until the API server responds, a node is Ready, and its kubelet has sent a heartbeat since
//! the step began, or since the kubelet restarted.

use serde::{Deserialize, Serialize};

use crate::action::executor::command_text;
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
const START_TIME: &str = "unit-start";
/// Prints when a unit last started. Before version 247, systemd cannot, and this prints nothing.
const START_TIME_SCRIPT: &str = r#"systemctl show --timestamp=us+utc --property ExecMainStartTimestamp --value -- "$1" || true"#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct NodeReady {
    pub node: String,
    /// The unit that has just restarted, such as the kubelet's. A kubelet reports as it starts, and then not
    /// for ten seconds. With the unit's start time, that first report counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarted_unit: Option<String>,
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
            restarted_unit: self.restarted_unit.as_deref(),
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

impl Heartbeat {
    /// Whether both reports were made after a time that systemd has printed, such as
    /// `Thu 2026-12-31 21:53:35.123456 UTC`. All three times are from the host's clock.
    fn is_later_than(&self, systemd_time: &str) -> bool {
        let [_, date, time, "UTC"] = Vec::from_iter(systemd_time.split(' '))[..] else {
            return false;
        };
        let Some((whole_seconds, _)) = time.split_once('.') else {
            return false;
        };
        // A Node's status has only whole seconds.
        self.lease_renewed > format!("{date}T{time}Z")
            && self.status_reported >= Some(format!("{date}T{whole_seconds}Z"))
    }
}

struct Watcher<'a> {
    node: &'a str,
    restarted_unit: Option<&'a str>,
    first_heartbeat: Option<Heartbeat>,
}

impl Executor for Watcher<'_> {
    fn queries(&self, _: &Settings) -> Vec<Query> {
        let mut queries = vec![
            Query::get(&NODE.named(NO_NAMESPACE, self.node)),
            Query::get(&LEASE.named(LEASE_NAMESPACE, self.node)),
        ];
        if let Some(unit) = self.restarted_unit {
            let command = ["sh", "-c", START_TIME_SCRIPT, "read-start-time", unit];
            queries.push(Query::output(self.node, START_TIME, &command));
        }
        queries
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
        let is_since_restart = self.restarted_unit.is_some()
            && heartbeat.is_later_than(&command_text(observed, name, START_TIME)?);
        if *first_heartbeat == heartbeat && !is_since_restart {
            return Ok(Decision::Wait(format!(
                "the kubelet of {name} has not reported since the step began"
            )));
        }
        Ok(Decision::Done)
    }
}
