//! Reads Cilium's ranges and each node's block, and orders the changes of its settings.
//!
//! The settings change three times, so that a rollback can undo each change where it belongs. First
//! they admit the new range. Then they prefer it. After the last node, they drop the old one.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::config::{Config, RangeKey};
use super::edits::{self, Wanted};
use super::native_routing::{self, Exemption};
use super::{Cilium, checks};
use crate::action::wait::{CILIUM_NODE, CiliumNodeMoved, Wait};
use crate::action::{Delete, Effect, Target};
use crate::cidr;
use crate::cni::{NetworkSettings, NodeSubnets, SubnetChange, Towards};
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::plan::{Draft, RollbackStep, Step, triggers_of};
use crate::ranges::{AddressSpace, RangeMove, RangeReplacement, family_suffix};
use crate::snapshot::Snapshot;
use crate::snapshot::views::NODE;

const BLOCK_TIMEOUT_MINUTES: u64 = 5;

type BlocksByNode<'s> = BTreeMap<&'s str, Vec<IpNet>>;

pub(super) struct Survey<'s> {
    pub mode: Cilium,
    pub snapshot: &'s Snapshot,
    pub config: Config,
    families: Vec<Family>,
    /// The blocks in each CiliumNode.
    blocks: BlocksByNode<'s>,
    /// The blocks that a simulation gives each node. The operator's own choice cannot be predicted.
    predicted_blocks: BlocksByNode<'s>,
}

/// The settings of one address family.
pub(super) struct Family {
    pub new: IpNet,
    /// The operator's ranges, in their order. There are none in the mode `kubernetes`.
    pools: Vec<IpNet>,
    native_range: Option<IpNet>,
    pub exemption: Exemption,
}

impl Family {
    pub(super) fn old_pools(&self) -> Vec<IpNet> {
        let mut pools = self.pools.clone();
        pools.retain(|&pool| pool != self.new);
        pools
    }

    /// The old ranges that can be listed beside the new one. The operator refuses ranges that overlap,
    /// but lets a node keep a block that is in none of them.
    fn pools_beside_new(&self) -> Vec<IpNet> {
        let mut pools = self.old_pools();
        pools.retain(|&pool| !cidr::overlaps(pool, self.new));
        pools
    }

    /// Whether an earlier plan has listed both ranges.
    fn is_resumed(&self) -> bool {
        self.pools.contains(&self.new) && self.pools.len() > 1
    }

    /// Whether the native routing range is just wide enough for this range and the new one.
    fn may_be_widened_for(&self, old: IpNet) -> bool {
        let is_apart = cidr::same_family(old, self.new) && !cidr::overlaps(old, self.new);
        is_apart && self.native_range == Some(native_routing::covering(old, self.new))
    }

    /// The native routing range after the move, if the pods' range is all that it stands for.
    fn final_native_range(&self, replacement: &RangeReplacement) -> Option<IpNet> {
        let native = self.native_range?;
        let was_widened = |&old: &IpNet| self.is_resumed() && self.may_be_widened_for(old);
        let follows_pods =
            replacement.old.contains(&native) || replacement.old.iter().any(was_widened);
        // A range that is wider than the new one may cover the nodes' own network too.
        let is_needed_wider = native.contains(&self.new) && !self.is_resumed();
        (follows_pods && !is_needed_wider).then_some(self.new)
    }
}

impl<'s> Survey<'s> {
    pub(super) fn take(mode: Cilium, snapshot: &'s Snapshot, new: &[IpNet]) -> Result<Self> {
        let config = Config::read(snapshot)?;
        let mut families = Vec::new();
        for &new in new {
            let mut pools = Vec::new();
            if mode == Cilium::ClusterPool {
                pools.extend(config.pool_settings()?.iter().map(|setting| setting.range));
                pools.retain(|&pool| cidr::same_family(pool, new));
            }
            families.push(Family {
                new,
                pools,
                native_range: native_routing::present_range(&config, new)?,
                exemption: Exemption::for_range(snapshot, &config, new)?,
            });
        }
        let mut blocks = BTreeMap::new();
        for object in snapshot.all(CILIUM_NODE) {
            if snapshot.get(&NODE.named("", &object.id.name)).is_some() {
                blocks.insert(object.id.name.as_str(), CiliumNodeMoved::blocks_of(object)?);
            }
        }
        let predicted_blocks = match mode {
            Cilium::ClusterPool => predict_blocks(snapshot, &config, blocks.clone(), new)?,
            Cilium::Kubernetes => BlocksByNode::new(),
        };
        Ok(Self {
            mode,
            snapshot,
            config,
            families,
            blocks,
            predicted_blocks,
        })
    }

    fn family_of(&self, range: IpNet) -> Option<&Family> {
        let mut families = self.families.iter();
        families.find(|family| cidr::same_family(family.new, range))
    }

    fn changes_pools(&self) -> bool {
        self.families
            .iter()
            .any(|family| !family.old_pools().is_empty())
    }

    /// The effect on a node's CiliumNode of its agent's restart.
    fn new_cilium_node(&self, node: &str, towards: Towards) -> Option<Effect> {
        let blocks = match (towards, self.mode) {
            (Towards::OldRange, _) => self.blocks.get(node)?,
            (Towards::NewRange, Cilium::ClusterPool) => self.predicted_blocks.get(node)?,
            (Towards::NewRange, Cilium::Kubernetes) => {
                return Some(Effect::not_shown(
                    "Each agent copies its Node's podCIDR into a new CiliumNode.",
                ));
            }
        };
        let manifest: Value = json!({
            "apiVersion": CILIUM_NODE.api_version,
            "kind": CILIUM_NODE.name,
            "metadata": {"name": node},
            "spec": {"ipam": {"podCIDRs": blocks}},
        });
        Some(Effect::WriteObject { manifest })
    }
}

/// Drops the blocks that are outside the new ranges, and gives each Node a free one in each family that
/// it then lacks.
fn predict_blocks<'s>(
    snapshot: &'s Snapshot,
    config: &Config,
    mut blocks: BlocksByNode<'s>,
    new: &[IpNet],
) -> Result<BlocksByNode<'s>> {
    for of_node in blocks.values_mut() {
        of_node.retain(|block| !must_move(block, new));
    }
    let pools = config.pool_settings()?.into_iter().map(|pool| pool.range);
    for range in new.iter().copied().chain(pools) {
        let taken = BTreeSet::from_iter(blocks.values().flatten().copied());
        let all = range
            .subnets(config.block_length(range))
            .into_iter()
            .flatten();
        let mut free = all.filter(|block| !taken.contains(block));
        for node in snapshot.all(NODE) {
            let of_node = blocks.entry(&node.id.name).or_default();
            if !of_node.iter().any(|&block| cidr::same_family(block, range)) {
                of_node.extend(free.next());
                of_node.sort();
            }
        }
    }
    Ok(blocks)
}

fn must_move(block: &IpNet, new: &[IpNet]) -> bool {
    new.iter()
        .any(|new| cidr::same_family(*new, *block) && !new.contains(block))
}

impl NodeSubnets for Survey<'_> {
    fn has_range_in_family_of(&self, new: IpNet, distro_has_range_in_family: bool) -> bool {
        match self.mode {
            Cilium::ClusterPool => self
                .family_of(new)
                .is_some_and(|family| !family.pools.is_empty()),
            Cilium::Kubernetes => distro_has_range_in_family,
        }
    }

    fn old_ranges(&self, new: IpNet) -> Vec<IpNet> {
        self.family_of(new)
            .map(Family::old_pools)
            .unwrap_or_default()
    }

    // The operator gives out the first range, so a rollback can return only to that one.
    fn configured_range_to_replace(&self, new: IpNet) -> Option<IpNet> {
        let first = self.family_of(new)?.pools.first().copied();
        first.filter(|&first| first != new)
    }

    fn check(&self, new: IpNet, space: &AddressSpace) -> Result<Vec<Finding>> {
        match self.family_of(new) {
            Some(family) => checks::check(self, family, space),
            None => Ok(Vec::new()),
        }
    }

    fn has_old_addresses(&self, node: &str, new: &[IpNet]) -> Result<bool> {
        let mut blocks = self.blocks.get(node).into_iter().flatten();
        Ok(blocks.any(|block| must_move(block, new)))
    }

    fn changed_interface(&self) -> &'static str {
        "cilium_host"
    }

    fn write_settings(
        &self,
        replacements: &[RangeReplacement],
        draft: &mut Draft,
    ) -> Result<NetworkSettings> {
        let mut admitted = Wanted::new();
        let mut preferred = Wanted::new();
        let mut restarts_agents = false;
        for family in &self.families {
            let (new, beside) = (family.new, family.pools_beside_new());
            if let Exemption::Widen(both) = family.exemption {
                admitted.push((RangeKey::native_range(new), vec![both]));
                restarts_agents = true;
            }
            // An interrupted run may have widened the range without restarting every agent.
            let mut old_ranges = replacements.iter().flat_map(|replacement| &replacement.old);
            let may_be_widened = old_ranges.any(|&old| family.may_be_widened_for(old));
            restarts_agents |= may_be_widened && self.config.routes_natively();
            if family.old_pools().is_empty() {
                continue;
            }
            if beside == family.pools {
                admitted.push((RangeKey::pools(new), [&beside[..], &[new]].concat()));
            }
            preferred.push((RangeKey::pools(new), [&[new], &beside[..]].concat()));
        }

        let why = "Both ranges must be valid, and exempt from masquerading, until the last node has moved.";
        let mut undo_after = edits::set("admit-new-range", why, &admitted, draft)?;
        let admission_ids = triggers_of(&undo_after);
        if restarts_agents {
            let restart = edits::restart_agents("restart-agents", &admission_ids, draft);
            undo_after.extend(draft.add_change(restart)?);
        }
        let why = "The operator takes each new block from the first range in its list.";
        let mut undo_before = edits::set("prefer-new-range", why, &preferred, draft)?;
        let preference_ids = triggers_of(&undo_before);
        if self.changes_pools() {
            let restart = edits::restart_operator("restart-operator", &preference_ids, draft)?;
            undo_before.extend(draft.add_change(restart)?);
            undo_after.extend(
                edits::restart_operator("restart-operator-again", &admission_ids, draft)?.undo,
            );
            let summary = draft.summary();
            let line =
                "The range changes in Cilium's ConfigMap, and each CiliumNode gets a new block.";
            summary.changes.push(line.into());
            summary
                .restarts
                .push("Cilium's operator, before the first node and after the last.".into());
        }
        Ok(NetworkSettings {
            step_ids: [admission_ids, preference_ids].concat(),
            undo_before_nodes_return: undo_before,
            undo_after_nodes_return: undo_after,
        })
    }

    fn change_subnet(&self, node: &str, moves: &[RangeMove], towards: Towards) -> SubnetChange {
        let target = Target::named(CILIUM_NODE.named("", node));
        let why = "A node keeps its block for as long as its CiliumNode exists.";
        let delete = Step::new(
            &format!("delete-cilium-node@{node}"),
            why,
            Delete { target },
        );
        let mut waits = Vec::new();
        for ranges in moves {
            let mut moved = CiliumNodeMoved {
                node: node.into(),
                ranges: vec![ranges.new],
            };
            // When the first of the old pools is full, the operator goes on with the next.
            if let (Towards::OldRange, Some(family)) = (towards, self.family_of(ranges.new)) {
                moved.ranges.extend(family.old_pools().into_iter().skip(1));
            }
            let name = format!("await-block{}", family_suffix(ranges.new));
            let why = "The node's pods must not come back in the range that they have left.";
            let wait = Step::new(&name, why, Wait::new(moved, BLOCK_TIMEOUT_MINUTES));
            waits.push(wait.with_effects(self.new_cilium_node(node, towards)));
        }
        SubnetChange {
            before_agent_restart: vec![delete],
            after_agent_restart: waits,
        }
    }

    fn retire_old_ranges(
        &self,
        replacements: &[RangeReplacement],
        draft: &mut Draft,
    ) -> Result<Vec<RollbackStep>> {
        let mut wanted = Wanted::new();
        let mut restarts_agents = false;
        let mut lasting = Wanted::new();
        for replacement in replacements {
            let new = replacement.new;
            let Some(family) = self.family_of(new) else {
                continue;
            };
            if !family.old_pools().is_empty() {
                wanted.push((RangeKey::pools(new), vec![new]));
            }
            if let Some(native) = family.final_native_range(replacement) {
                wanted.push((RangeKey::native_range(new), vec![native]));
                restarts_agents = true;
            } else if let Exemption::Widen(both) = family.exemption {
                lasting.push((RangeKey::native_range(new), vec![both]));
            }
        }
        let mut undo = edits::set(
            "drop-old-range",
            "No node has a block in the old range now.",
            &wanted,
            draft,
        )?;
        let edit_ids = triggers_of(&undo);
        if self.changes_pools() && !undo.is_empty() {
            // The rollback restarts the operator when it has put the old range first again.
            let no_triggers = [];
            let restart = edits::restart_operator("last-restart-operator", &no_triggers, draft)?;
            draft.add_change(restart)?;
        }
        if restarts_agents {
            let restart = edits::restart_agents("last-restart-agents", &edit_ids, draft);
            undo.extend(draft.add_change(restart)?);
        }
        lasting.extend(wanted);
        let note = edits::values_to_keep(&lasting, draft)?;
        draft.add_findings(note);
        Ok(undo)
    }

    fn outage(&self) -> Option<Finding> {
        let mut message =
            "Cilium has no supported way to change its range. Each node's pod network is \
            down from the deletion of its CiliumNode until its agent has restarted."
                .to_owned();
        let mut remedy = "Give each workload and DNS a second replica on another node.".to_owned();
        if self.config.routes_natively()
            && self.config.get("auto-direct-node-routes") != Some("true")
        {
            message +=
                " Routing is native, so the network between the nodes must carry the new blocks.";
            if self.mode == Cilium::ClusterPool {
                message += " The operator chooses each node's block, and a rollback may give a node \
                    another one than it had.";
            }
            remedy += " Have the routers and firewalls accept the new range first. A route that you \
                keep by hand must follow each node's block during the run.";
        }
        Some(Finding::new(Code::NetworkOutage, message, remedy))
    }
}
