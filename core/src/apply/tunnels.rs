//! Waits until Calico has moved every node's tunnel address into the enabled pool.
//!
//! calico-node watches the pools, and moves the address within a second. An old version does so only when it starts,
//! so a node that lags has its pod replaced.

use std::collections::BTreeSet;
use std::time::Duration;

use super::attempt::{Verdict, existing};
use super::pods::{pods_of, trouble};
use super::request::Operation;
use super::steady::Steady;
use crate::error::Result;
use crate::plan::{Step, Tunnels, node_addresses};
use crate::snapshot::Snapshot;
use crate::snapshot::views::Workload;

/// How long calico-node gets to move an address by itself.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct TunnelWatch {
    first_look: Option<Duration>,
    restarted_nodes: BTreeSet<String>,
    steady: Steady,
}

impl TunnelWatch {
    pub(super) fn decide(
        &mut self,
        step: &Step,
        tunnels: &Tunnels,
        seen: &Snapshot,
        now: Duration,
    ) -> Result<Verdict> {
        let waited = now.saturating_sub(*self.first_look.get_or_insert(now));
        let daemon_set = existing(step, &tunnels.agent, seen)?;
        let pods = pods_of(seen, daemon_set.uid.as_deref().unwrap_or_default())?;
        if let Some((object, pod)) = pods.iter().find(|(_, pod)| !pod.is_ready()) {
            self.steady.reset();
            return Ok(Verdict::Wait(trouble(object, pod)));
        }
        if pods.len()
            < daemon_set
                .view::<Workload>()?
                .status
                .desired_number_scheduled
        {
            return Ok(Verdict::Wait(format!(
                "{} has yet to make a pod for every node",
                tunnels.agent
            )));
        }

        let addresses = node_addresses(seen, &tunnels.node_annotations)?;
        let Some((node, _, address)) = addresses
            .iter()
            .find(|(.., address)| tunnels.ranges.leaves(*address))
        else {
            if self.steady.has_lasted("moved", now) {
                return Ok(Verdict::Done(None));
            }
            return Ok(Verdict::Wait(
                "the tunnel addresses have moved, and Felix is restarting".into(),
            ));
        };
        let name = &node.id.name;
        if let Some((object, _)) = pods.iter().find(|(_, pod)| pod.spec.node_name == *name)
            && waited >= PATIENCE
            && self.restarted_nodes.insert(name.clone())
        {
            return Ok(Verdict::Act(vec![Operation::delete(object)], None));
        }
        Ok(Verdict::Wait(format!(
            "the tunnel of {name} still has {address}"
        )))
    }
}
