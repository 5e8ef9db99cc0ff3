//! The order of a change of address while the API answers, and of its rollback.

use std::net::IpAddr;

use super::{OLD_ADDRESS_IS_GONE, has_lost_old_address};
use crate::action::Target;
use crate::action::wait::{HostHasAddress, Wait};
use crate::cni::{self, Cni};
use crate::distro::AddressMove;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::jobs::blocks::drain::DrainPreview;
use crate::jobs::blocks::{cordon, downtime};
use crate::plan::{Draft, RollbackStep, Sequence, Step, triggers_of};
use crate::snapshot::views::{NODE, Node};
use crate::snapshot::{Object, Snapshot};

/// A change of address while the API answers.
pub(super) struct Job<'s> {
    pub snapshot: &'s Snapshot,
    pub object: &'s Object,
    pub node: Node,
    pub address: IpAddr,
    address_move: Box<dyn AddressMove + 's>,
    pub network: Option<&'static dyn Cni>,
    /// The distribution's old addresses, and the one that the pod network still reports.
    pub old_addresses: Vec<IpAddr>,
    /// Whether the host has lost one of them. The node and its callers may then be down.
    pub is_repair: bool,
}

impl<'s> Job<'s> {
    pub(super) fn new(
        snapshot: &'s Snapshot,
        object: &'s Object,
        address: IpAddr,
        address_move: Box<dyn AddressMove + 's>,
    ) -> Result<Self> {
        let node: Node = object.view()?;
        let network = cni::installed(snapshot);
        let mut old_addresses = address_move.old_addresses().to_vec();
        let key = network.and_then(|network| network.reported_address_annotation(&node, address));
        let reported = key.and_then(|key| node.metadata.annotations[key].parse().ok());
        if let Some(reported) =
            reported.filter(|old| *old != address && !old_addresses.contains(old))
        {
            old_addresses.push(reported);
        }
        Ok(Self {
            is_repair: has_lost_old_address(snapshot, &object.id.name, &old_addresses)?,
            snapshot,
            object,
            node,
            address,
            address_move,
            network,
            old_addresses,
        })
    }

    pub(super) fn name(&self) -> &'s str {
        &self.object.id.name
    }

    pub(super) fn check_network_and_cloud(&self) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        if let Some(network) = self.network.filter(|_| !self.is_repair) {
            findings.extend(network.check_reads_address_annotation(self.snapshot)?);
        }
        if self
            .network
            .and_then(|network| network.address_annotation(self.address))
            .is_none()
        {
            let message = "The plan restarts the pod network on the node, but cannot tell it \
                which address to use. That has been tried only with Flannel's DaemonSet.";
            let remedy = "Check which address the network's agent reports. Restart it once more \
                after you have removed the old address.";
            findings.push(Finding::new(Code::UntriedPath, message, remedy));
        }
        if !self.node.spec.provider_id.is_empty() {
            let message = "A cloud provider reports this Node's addresses, and accepts only one \
                that the instance has.";
            let remedy = "Assign the address to the instance first.";
            findings.push(
                Finding::new(Code::CloudProvider, message, remedy)
                    .at([Place::object(&self.object.id)]),
            );
        }
        Ok(findings)
    }

    /// A node is drained only if its pods can leave, and have somewhere to go.
    fn drain(&self) -> Result<Option<DrainPreview<'s>>> {
        let has_moved = self.node.ips().contains(&self.address);
        if self.is_repair
            || has_moved
            || !self.node.is_ready()
            || self.snapshot.all(NODE).count() == 1
        {
            return Ok(None);
        }
        DrainPreview::of(self.snapshot, self.name()).map(Some)
    }

    pub(super) fn add_steps(&self, draft: &mut Draft) -> Result<()> {
        let no_way_back = self.is_repair.then_some(OLD_ADDRESS_IS_GONE);
        let target = Target::of(self.object);
        let drain = self.drain()?;
        let change = format!("{} uses the address {}.", self.name(), self.address);
        draft.summary().changes.push(change);

        draft.start_phase_with("Prepare the new address", no_way_back);
        let undo_prepare = self.address_move.prepare(draft)?;

        draft.start_phase_with(
            if drain.is_some() {
                "Drain the node"
            } else {
                "Cordon the node"
            },
            no_way_back,
        );
        let undo_cordon = draft.add_change(cordon::set("cordon", self.object, target.clone())?)?;
        if let Some(drain) = &drain {
            draft.add_findings(drain.check(self.snapshot)?);
            draft.add_change(drain.change()?)?;
        }

        draft.start_phase_with("Switch to the new address", no_way_back);
        let mut undo_switch = self.address_move.switch(draft)?;
        draft.start_phase_with("Restart the pod network on the node", no_way_back);
        undo_switch.extend(self.restart_network(&undo_switch, draft)?);

        draft.start_phase_with("Check the node, and uncordon it", no_way_back);
        let stranded_pods = drain
            .as_ref()
            .map(DrainPreview::stranded_pods)
            .unwrap_or_default();
        let check = self.check_network(&stranded_pods)?;
        let mut checks = Sequence::following(&undo_switch);
        checks.then([check], draft)?;
        let undo_lift = draft.add_change(cordon::lift(
            "open-node",
            cordon::annotation_value(&self.node),
            target,
        ))?;
        draft.add_steps(downtime::wait_for(self.snapshot, &stranded_pods)?)?;

        if no_way_back.is_none() {
            draft.add_rollback(self.check_old_addresses(&undo_switch));
            // If the run has ended, the node has pods again. So cordon and drain it once more.
            let uncordoned = triggers_of(&undo_lift);
            draft.add_rollback(undo_lift);
            if let Some(drain) = &drain {
                let steps = drain.change()?.steps.into_iter();
                draft.add_rollback(steps.map(|step| step.for_rollback().triggered_by(&uncordoned)));
            }
            // The old certificates lack the new address, so they come back only after the switch.
            draft.add_rollback(undo_switch);
            draft.add_rollback(undo_prepare);
            draft.add_rollback(checks.into_rollback());
            draft.add_rollback(undo_cordon);
        }
        if let Some(drain) = &drain {
            let downtime = drain.downtime(self.snapshot)?;
            downtime.enable_rolling_restarts(draft);
            draft.add_findings(downtime.workloads_down());
        }
        Ok(())
    }

    /// The first steps of the rollback.
    fn check_old_addresses(&self, undo_switch: &[RollbackStep]) -> Vec<RollbackStep> {
        let mut triggers = triggers_of(undo_switch);
        triggers.sort();
        triggers.dedup();
        let check = |&address: &IpAddr| {
            let wait = Wait::new(
                HostHasAddress {
                    node: self.name().into(),
                    address,
                },
                1,
            );
            let step = Step::new(
                &format!("check-{address}"),
                "The node cannot return to an address that its host has lost.",
                wait,
            );
            step.triggered_by(&triggers)
        };
        self.old_addresses.iter().map(check).collect()
    }
}
