//! Reads the pools and the nodes' labels for a move of the pods, and writes each node's steps.

use std::collections::BTreeMap;

use ipnet::IpNet;

use super::installation::Installation;
use super::label::PoolLabel;
use super::{checks, daemon_set, pool_edits};
use crate::action::Effect;
use crate::action::wait::{TunnelsMoved, Wait};
use crate::cidr;
use crate::cni::calico::pool::Pool;
use crate::cni::calico::survey::{self, tunnel_annotations};
use crate::cni::{NetworkSettings, NodeSubnets, SubnetChange, Towards};
use crate::error::Result;
use crate::finding::Finding;
use crate::plan::{Batch, Draft, RollbackStep, Step};
use crate::ranges::{AddressSpace, RangeMove, RangeReplacement, RangeUse, family_suffix};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, POD, Pod, WithMetadata};

const TUNNEL_TIMEOUT_MINUTES: u64 = 5;

pub(super) struct Survey<'s> {
    snapshot: &'s Snapshot,
    families: Vec<Family<'s>>,
}

/// The pools of one address family.
pub(super) struct Family<'s> {
    pub pools: survey::Survey<'s>,
    pub installation: Installation,
    pub label: PoolLabel,
    /// The value that the label's key has on each Node that has it.
    labelled_nodes: BTreeMap<&'s str, String>,
}

impl<'s> Family<'s> {
    fn take(snapshot: &'s Snapshot, new: IpNet) -> Result<Self> {
        let mut pod_ips = Vec::new();
        for object in snapshot.all(POD) {
            pod_ips.extend(object.view::<Pod>()?.addresses());
        }
        let mut in_use = Vec::new();
        for pool in Pool::all(snapshot)? {
            let has_pods = pod_ips.iter().any(|ip| pool.range.contains(ip));
            if pool.range != new && (pool.gives_out_addresses() || has_pods) {
                in_use.push(pool.range);
            }
        }
        let label = PoolLabel::for_range(new);
        let mut labelled_nodes = BTreeMap::new();
        for object in snapshot.all(NODE) {
            let mut labels = object.view::<WithMetadata>()?.metadata.labels;
            labelled_nodes.extend(
                labels
                    .remove(label.key)
                    .map(|value| (object.id.name.as_str(), value)),
            );
        }
        let replacement = &mut RangeReplacement::new(new, RangeUse::Pods);
        Ok(Self {
            pools: survey::Survey::take(snapshot, replacement, &in_use)?,
            installation: Installation::read(snapshot)?,
            label,
            labelled_nodes,
        })
    }

    pub(super) fn new_range(&self) -> IpNet {
        self.pools.new
    }

    /// The pool that the pods leave. A check has made sure that there is no second one.
    pub(super) fn old_pool(&self) -> Option<&Pool<'s>> {
        self.pools.old_pools.first()
    }

    /// Whether the nodes switch pools by their label. If someone has taken the old pool out of use,
    /// they have all switched already.
    pub(super) fn switches_by_label(&self) -> bool {
        self.old_pool().is_some_and(Pool::gives_out_addresses)
    }

    /// Whether the operator keeps these pools equal to the Installation's entries.
    pub(super) fn is_managed(&self) -> bool {
        let pool = self.old_pool().or(self.pools.new_pool.as_ref());
        self.installation.has_pool_controller() && pool.is_some_and(Pool::is_owned_by_operator)
    }

    pub(super) fn ranges(&self) -> RangeMove {
        RangeMove {
            old: self.pools.old_pools.iter().map(|pool| pool.range).collect(),
            new: self.new_range(),
        }
    }

    fn label_on(&self, node: &str) -> Option<&str> {
        self.labelled_nodes.get(node).map(String::as_str)
    }

    fn needs_label(&self, node: &str) -> bool {
        self.switches_by_label() && self.label_on(node) != Some(&self.label.value)
    }

    fn has_old_tunnel_address(&self, node: &str) -> bool {
        // The list is in the order of the Nodes' names.
        let nodes = &self.pools.nodes;
        let position = nodes.binary_search_by_key(&node, |tunnels| tunnels.node);
        position.is_ok_and(|position| self.ranges().must_move_any(&nodes[position].addresses))
    }

    fn switch_label(&self, node: &str, towards: Towards) -> Step {
        let (present, moved) = (self.label_on(node), Some(self.label.value.as_str()));
        let action = match towards {
            Towards::NewRange => self.label.set_on(node, present, moved),
            Towards::OldRange => self.label.set_on(node, moved, present),
        };
        let id = format!("switch-pool{}@{node}", family_suffix(self.new_range()));
        let why =
            "This label decides from which pool the node's tunnel and pods get their addresses.";
        Step::new(&id, why, action)
    }
}

fn await_tunnel(node: &str, ranges: &RangeMove) -> Step {
    let node_annotations = tunnel_annotations(ranges.new);
    let effect = Effect::MoveNodeAddresses {
        annotations: node_annotations.clone(),
        ranges: ranges.clone(),
        node: Some(node.into()),
    };
    let moved = TunnelsMoved {
        daemon_set: daemon_set(),
        ranges: ranges.clone(),
        node_annotations,
        node: Some(node.into()),
    };
    let name = format!("await-tunnel{}", family_suffix(ranges.new));
    let why = "The node's Felix restarts when its tunnel gets another address.";
    Step::new(&name, why, Wait::new(moved, TUNNEL_TIMEOUT_MINUTES)).with_effects([effect])
}

impl<'s> Survey<'s> {
    pub(super) fn take(snapshot: &'s Snapshot, new: &[IpNet]) -> Result<Self> {
        let families = new.iter().map(|&new| Family::take(snapshot, new));
        Ok(Self {
            snapshot,
            families: families.collect::<Result<_>>()?,
        })
    }

    fn family_of(&self, range: IpNet) -> Option<&Family<'s>> {
        let mut families = self.families.iter();
        families.find(|family| cidr::same_family(family.new_range(), range))
    }

    /// Removes the label from each Node that has it by now, and returns the rollback.
    fn remove_labels(&self, family: &Family<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
        let mut undo = Vec::new();
        for node in self
            .snapshot
            .all(NODE)
            .map(|object| object.id.name.as_str())
        {
            let value = if family.switches_by_label() {
                Some(family.label.value.as_str())
            } else {
                family.label_on(node)
            };
            if value.is_some() {
                let id = format!(
                    "remove-pool-label{}@{node}",
                    family_suffix(family.new_range())
                );
                let action = family.label.set_on(node, value, None);
                let step = Step::new(&id, "No pool selects by this label any more.", action);
                undo.push(draft.add_edit(step.in_batch(Batch::new("unlabel", node)))?);
            }
        }
        Ok(undo)
    }
}

impl NodeSubnets for Survey<'_> {
    fn has_range_in_family_of(&self, new: IpNet, _: bool) -> bool {
        self.family_of(new)
            .is_some_and(|family| family.pools.model_pool().is_some())
    }

    fn old_ranges(&self, new: IpNet) -> Vec<IpNet> {
        self.family_of(new)
            .map(|family| family.ranges().old)
            .unwrap_or_default()
    }

    fn configured_range_to_replace(&self, new: IpNet) -> Option<IpNet> {
        let family = self
            .family_of(new)
            .filter(|family| family.switches_by_label())?;
        Some(family.old_pool()?.range)
    }

    fn check(&self, new: IpNet, space: &AddressSpace) -> Result<Vec<Finding>> {
        match self.family_of(new) {
            Some(family) => checks::check(self.snapshot, family, space),
            None => Ok(Vec::new()),
        }
    }

    fn has_old_addresses(&self, node: &str, _: &[IpNet]) -> Result<bool> {
        let mut families = self.families.iter();
        Ok(families.any(|family| family.needs_label(node) || family.has_old_tunnel_address(node)))
    }

    fn changed_interface(&self) -> &'static str {
        "vxlan.calico"
    }

    fn write_settings(&self, _: &[RangeReplacement], draft: &mut Draft) -> Result<NetworkSettings> {
        let mut settings = NetworkSettings::default();
        for family in &self.families {
            let opened = pool_edits::open_new_pool(family, draft)?;
            settings.step_ids.extend(opened.step_ids);
            settings
                .undo_after_nodes_return
                .splice(..0, opened.undo_after_nodes_return);
        }
        Ok(settings)
    }

    fn change_subnet(&self, node: &str, moves: &[RangeMove], towards: Towards) -> SubnetChange {
        let mut change = SubnetChange::default();
        for ranges in moves {
            let Some(family) = self.family_of(ranges.new) else {
                continue;
            };
            if family.needs_label(node) {
                change
                    .before_agent_restart
                    .push(family.switch_label(node, towards));
            }
            // A rollback leaves a node in the new pool if it was there before the plan.
            let changes_pool = towards == Towards::NewRange || family.needs_label(node);
            if changes_pool && !ranges.old.is_empty() {
                change.after_agent_restart.push(await_tunnel(node, ranges));
            }
        }
        change
    }

    fn retire_old_ranges(
        &self,
        _: &[RangeReplacement],
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let mut undo = Vec::new();
        for family in &self.families {
            undo.splice(..0, pool_edits::retire_old_pool(family, draft)?);
            undo.splice(..0, self.remove_labels(family, draft)?);
        }
        Ok(undo)
    }

    // Calico routes both pools all the time, and a node is empty while its tunnel moves.
    fn outage(&self) -> Option<Finding> {
        None
    }
}
