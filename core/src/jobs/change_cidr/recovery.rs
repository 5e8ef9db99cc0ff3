//! The steps around a restart on one node, which see the cluster back in service before the next node goes down.

use crate::error::Result;
use crate::plan::{Action, Condition, Step};
use crate::platform::microk8s::{self, Daemon, Host};
use crate::snapshot::Object;
use crate::snapshot::views::Node;

/// From this minor version, a kubelet that restarts leaves its pods ready.
const KEEPS_PODS_READY: u32 = 35;

pub(super) struct Recovery<'s> {
    node: &'s str,
    /// Whether the restart takes the node's pods out of their Services.
    waits_for_pods: bool,
    /// The MicroK8s workers that lose the API server with this restart.
    cut_off_workers: Vec<&'s str>,
}

fn makes_pods_unready(node: &Node) -> bool {
    node.minor().is_none_or(|minor| minor < KEEPS_PODS_READY)
}

impl<'s> Recovery<'s> {
    pub(super) fn of_kubelet(object: &'s Object) -> Result<Self> {
        let waits_for_pods = makes_pods_unready(&object.view()?);
        Ok(Self {
            node: &object.id.name,
            waits_for_pods,
            cut_off_workers: Vec::new(),
        })
    }

    /// For a restart of these services of the snap. `hosts` are all those of the cluster.
    pub(super) fn of_snap_services(
        host: &Host<'s>,
        services: &[&str],
        hosts: &[&Host<'s>],
    ) -> Self {
        let restarts = |daemon| {
            host.service(daemon)
                .is_some_and(|service| services.contains(&service))
        };
        let mut cut_off_workers = Vec::new();
        if restarts(Daemon::ApiServer) {
            cut_off_workers.extend(
                hosts
                    .iter()
                    .filter(|other| other.has_api_proxy())
                    .map(|worker| worker.name),
            );
        }
        let waits_for_pods = restarts(Daemon::Kubelet) && makes_pods_unready(&host.node);
        Self {
            node: host.name,
            waits_for_pods,
            cut_off_workers,
        }
    }

    /// For a node that is drained, or whose pods cannot be ready at this point anyway.
    pub(super) fn ignoring_pods(self) -> Self {
        Self {
            waits_for_pods: false,
            ..self
        }
    }

    /// The restarts, with the steps that come before and after them. The names of those start with `prefix`.
    pub(super) fn around(&self, prefix: &str, restarts: Vec<Step>) -> Vec<Step> {
        let node = self.node;
        let mut steps = Vec::new();
        if self.waits_for_pods {
            let why = "Before 1.35, a kubelet that restarts takes its pods out of their Services for a while.";
            let note = Action::wait(Condition::NoteReadyPods { node: node.into() }, 5);
            steps.push(Step::new(&format!("{prefix}note-ready-pods"), why, note));
        }
        steps.extend(restarts);
        let why = "No other node goes down until this one is back.";
        steps.push(Step::new(
            &format!("{prefix}wait-ready"),
            why,
            until_ready(node),
        ));
        for &worker in &self.cut_off_workers {
            let why = "A worker's proxy that has once failed to reach an API server does not try it again for up to a minute.";
            let restart = Action::Restart {
                node: worker.into(),
                unit: microk8s::unit(microk8s::API_PROXY),
            };
            steps.push(Step::new(
                &format!("{prefix}reconnect-to-{node}"),
                why,
                restart,
            ));
        }
        for &worker in &self.cut_off_workers {
            let why = "Its kubelet must be heard from again.";
            steps.push(Step::new(
                &format!("{prefix}wait-reconnected-to-{node}"),
                why,
                until_ready(worker),
            ));
        }
        if self.waits_for_pods {
            let why = "Otherwise all replicas of a workload could be unready at once.";
            let wait = Action::wait(Condition::PodsReadyAgain { node: node.into() }, 10);
            steps.push(Step::new(&format!("{prefix}wait-pods"), why, wait));
        }
        steps
    }
}

fn until_ready(node: &str) -> Action {
    Action::wait(Condition::NodeReady { node: node.into() }, 10)
}

pub(super) fn restart_kubelet(name: &str, why: &str, node: &str) -> Step {
    Step::new(
        name,
        why,
        Action::Restart {
            node: node.into(),
            unit: "kubelet.service".into(),
        },
    )
}

/// The summary's line for a restart of MicroK8s's control planes, where there is more to say than that the API is down.
pub(super) fn snap_disruption(hosts: &[&Host<'_>]) -> Vec<String> {
    let mut lines = vec!["After each restart of a control plane, no pod is replaced for up to a minute, until the controller manager's old lease has run out.".to_owned()];
    if hosts.iter().any(|host| host.has_api_proxy()) {
        lines.push("Workers can lose the API with each control plane's restart, until the plan has restarted their apiserver-proxy.".into());
    }
    lines
}
