//! Surrounds a restart on one node, such as a kubelet's, with the steps that wait until the node
//! and its pods are ready again.

use crate::action::wait::{NodeReady, PodsReadyAgain, RecordReadyPods, Wait};
use crate::action::{Action, RestartUnit};
use crate::plan::{Change, Step};
use crate::snapshot::views::Node;

/// From this minor version, a kubelet that restarts leaves its pods ready.
const FIRST_MINOR_THAT_KEEPS_PODS_READY: u32 = 35;
const TIMEOUT_MINUTES: u64 = 10;
const NOTE_PODS_TIMEOUT_MINUTES: u64 = 5;

pub(super) const WHY_RESTART: &str = "It reads its settings only when it starts.";

/// The waits that belong around a restart on one node.
pub(crate) struct RestartAndWait<'a> {
    node: &'a str,
    /// Whether to wait for the node's pods, because the restart makes them unready for a while.
    waits_for_pods: bool,
    /// The workers' API proxies, which lose their connection when this node's API server restarts.
    api_proxies: Vec<RestartUnit>,
}

impl<'a> RestartAndWait<'a> {
    /// For a restart that leaves the kubelet running.
    pub(crate) fn new(node: &'a str) -> Self {
        Self {
            node,
            waits_for_pods: false,
            api_proxies: Vec::new(),
        }
    }

    /// For a restart that includes the kubelet.
    pub(crate) fn of_kubelet(name: &'a str, node: &Node) -> Self {
        let waits_for_pods = node
            .minor()
            .is_none_or(|minor| minor < FIRST_MINOR_THAT_KEEPS_PODS_READY);
        Self {
            waits_for_pods,
            ..Self::new(name)
        }
    }

    /// Drops the wait for the pods if `can_be_ready` is false. That is the case on a drained node,
    /// and while a move of the Services leaves the pods without DNS.
    pub(crate) fn if_pods_can_be_ready(mut self, can_be_ready: bool) -> Self {
        self.waits_for_pods &= can_be_ready;
        self
    }

    /// Also restarts these workers' API proxies, so that they reconnect to the API server.
    pub(super) fn reconnecting(mut self, api_proxies: Vec<RestartUnit>) -> Self {
        self.api_proxies = api_proxies;
        self
    }

    /// The restarts with their waits. The rollback repeats them if one of the `triggers` has acted.
    pub(super) fn change(
        &self,
        name_prefix: &str,
        restarts: Vec<Step>,
        triggers: &[String],
    ) -> Change {
        let mut change = Change::repeated_in_rollback(self.around(name_prefix, restarts), triggers);
        if self.waits_for_pods {
            change.summary.disruption.push(
                "Each kubelet's restart takes its pods out of their \
                Services until their next readiness probe passes."
                    .into(),
            );
        }
        change
    }

    /// The restarts, with the waits that come before and after them. `name_prefix` goes before each
    /// wait's name, so that two restarts on one node get different step ids.
    pub(crate) fn around(&self, name_prefix: &str, restarts: Vec<Step>) -> Vec<Step> {
        let node = self.node;
        let prefixed = |name: &str| format!("{name_prefix}{name}");
        let mut steps = Vec::new();
        if self.waits_for_pods {
            let why = "Before Kubernetes 1.35, a kubelet that restarts takes its pods out of \
                their Services for a while.";
            steps.push(Step::new(
                &prefixed("note-ready-pods"),
                why,
                Wait::new(
                    RecordReadyPods { node: node.into() },
                    NOTE_PODS_TIMEOUT_MINUTES,
                ),
            ));
        }
        let restarted_unit = restarts.iter().rev().find_map(|step| match &step.action {
            Action::RestartUnit(restart) => Some(restart.unit.clone()),
            _ => None,
        });
        steps.extend(restarts);
        steps.push(Step::new(
            &prefixed("wait-ready"),
            "The plan goes on only once this node is back.",
            until_ready(node, restarted_unit),
        ));
        for proxy in &self.api_proxies {
            let why = "Once a worker's proxy has failed to reach an API server, it does not try \
                again for up to a minute.";
            steps.push(Step::new(
                &prefixed(&format!("reconnect-to-{node}")),
                why,
                proxy.clone(),
            ));
        }
        for proxy in &self.api_proxies {
            let why = "The worker's kubelet must reach the API server again.";
            steps.push(Step::new(
                &prefixed(&format!("wait-reconnected-to-{node}")),
                why,
                until_ready(&proxy.node, Some(proxy.unit.clone())),
            ));
        }
        if self.waits_for_pods {
            let why = "Otherwise all replicas of a workload could be unready at once.";
            steps.push(Step::new(
                &prefixed("wait-pods"),
                why,
                Wait::new(PodsReadyAgain { node: node.into() }, TIMEOUT_MINUTES),
            ));
        }
        steps
    }
}

fn until_ready(node: &str, restarted_unit: Option<String>) -> Wait {
    let ready = NodeReady {
        node: node.into(),
        restarted_unit,
    };
    Wait::new(ready, TIMEOUT_MINUTES)
}
