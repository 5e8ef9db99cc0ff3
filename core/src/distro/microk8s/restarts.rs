//! Plans the restart of the MicroK8s snap's services on one node, after a move has edited their
//! files.

use std::collections::BTreeSet;

use super::files::Daemon;
use super::host::{API_PROXY, Host, unit};
use crate::action::RestartUnit;
use crate::distro::RestartAndWait;
use crate::distro::restart::WHY_RESTART;
use crate::plan::{Change, Step};

pub(super) fn restart_step(name_prefix: &str, host: &Host<'_>, service: &str) -> Step {
    Step::new(
        &format!("{name_prefix}restart-{service}"),
        WHY_RESTART,
        RestartUnit::new(host.name, unit(service)),
    )
}

/// The waits for a restart of these services on one of the cluster's hosts.
pub(super) fn waits_for<'s>(
    host: &Host<'s>,
    services: &[&str],
    all_hosts: &[Host<'s>],
) -> RestartAndWait<'s> {
    let is_restarted = |daemon| {
        host.service_of(daemon)
            .is_some_and(|service| services.contains(&service))
    };
    let waits = if is_restarted(Daemon::Kubelet) {
        RestartAndWait::of_kubelet(host.name, &host.node)
    } else {
        RestartAndWait::new(host.name)
    };
    if !is_restarted(Daemon::ApiServer) {
        return waits;
    }
    let workers = all_hosts.iter().filter(|worker| worker.has_api_proxy());
    waits.reconnecting(
        workers
            .map(|worker| RestartUnit::new(worker.name, unit(API_PROXY)))
            .collect(),
    )
}

/// A restart of the services in which some daemons run on one host.
pub(super) struct DaemonRestart<'a, 's> {
    pub name_prefix: &'a str,
    pub host: &'a Host<'s>,
    pub daemons: BTreeSet<Daemon>,
    pub pods_can_be_ready: bool,
}

impl<'s> DaemonRestart<'_, 's> {
    /// The rollback repeats the restart if one of the `triggers` has acted.
    pub(super) fn change(&self, all_hosts: &[Host<'s>], triggers: &[String]) -> Change {
        let mut services: Vec<&str> = self
            .daemons
            .iter()
            .filter_map(|&daemon| self.host.service_of(daemon))
            .collect();
        services.dedup();
        if services.is_empty() {
            return Change::default();
        }
        let restarts = services
            .iter()
            .map(|service| restart_step(self.name_prefix, self.host, service));
        waits_for(self.host, &services, all_hosts)
            .if_pods_can_be_ready(self.pods_can_be_ready)
            .change(self.name_prefix, restarts.collect(), triggers)
    }
}
