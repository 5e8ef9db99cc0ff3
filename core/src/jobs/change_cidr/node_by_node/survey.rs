//! Works out how far a cluster has got in a move that goes node by node, before any step is
//! written.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::pod_cidrs::PodCidrs;
use super::turn::Turn;
use crate::cidr;
use crate::cni::{NodeSubnets, Strategy};
use crate::distro::{PodCidrAllocation, PodMove, PodSettings};
use crate::error::Result;
use crate::jobs::blocks::cordon;
use crate::jobs::change_cidr::pod_survey::{Destination, PodSurvey};
use crate::jobs::change_cidr::{MoveInputs, address_space, checks, source_addresses};
use crate::plan::Draft;
use crate::ranges::{AddressSpace, RangeMove, RangeReplacement, RangeUse};
use crate::snapshot::Object;
use crate::snapshot::views::Pod;

/// The facts from which the move is planned. `replacements`, `address_spaces` and `moves` have one entry
/// for each address family that moves.
pub(super) struct Survey<'s> {
    pub move_inputs: MoveInputs<'s>,
    /// The distribution's own settings of the pod range, such as kube-proxy's.
    pub distro_settings: Box<dyn PodSettings + 's>,
    /// The network's subnet for each node. It is `None` for a network with IP pools. There this
    /// code runs after the move between the pools, only to change the Nodes' podCIDRs.
    pub subnet_network: Option<Box<dyn NodeSubnets + 's>>,
    /// Each new range, with the old ranges that the settings show. These decide the edits.
    pub replacements: Vec<RangeReplacement>,
    pub address_spaces: Vec<AddressSpace>,
    /// Each new range, with the old ranges that pods must leave. For a pod outside every range that
    /// the settings show, the old range is a guess. These decide the evictions and the probes.
    pub moves: Vec<RangeMove>,
    moves_without_guesses: Vec<RangeMove>,
    pub pod_cidrs: PodCidrs<'s>,
    pub pods: PodSurvey<'s>,
    /// The nodes that get another subnet even if theirs is inside the new range. A Flannel that
    /// runs as a host service drops a subnet that its new settings do not allow, such as one with
    /// the wrong prefix length.
    nodes_losing_subnet: BTreeSet<String>,
    /// Whether a setting, a rule or a Node still shows an old range.
    pub is_old_range_in_use: bool,
}

impl<'s> Survey<'s> {
    /// Surveys the cluster, and reports each new range that it cannot use.
    pub(super) fn take(move_inputs: MoveInputs<'s>, draft: &mut Draft) -> Result<Self> {
        let MoveInputs {
            snapshot,
            intent,
            setup,
        } = move_inputs;
        let subnet_network = match setup.network.strategy() {
            Strategy::NodeByNode(network) => Some(network.survey(snapshot)?),
            Strategy::SideBySide(_) => None,
        };
        let mut survey = Self {
            move_inputs,
            distro_settings: setup.distro.pod_range().survey(snapshot, &intent.pods)?,
            subnet_network,
            replacements: Vec::new(),
            address_spaces: Vec::new(),
            moves: Vec::new(),
            moves_without_guesses: Vec::new(),
            pod_cidrs: PodCidrs::of(snapshot)?,
            pods: PodSurvey::empty(snapshot)?,
            nodes_losing_subnet: BTreeSet::new(),
            is_old_range_in_use: false,
        };
        for &new in &intent.pods {
            if survey.has_range_in_family_of(new)? {
                survey.add_family(new, draft)?;
            } else {
                draft.add_findings([checks::no_range_of_family(new, "pods")]);
            }
        }
        survey.is_old_range_in_use |= survey.pod_cidrs.changes_any();
        if survey.subnet_network.is_some() {
            survey.find_pods()?;
        }
        Ok(survey)
    }

    /// Whether the pods already have a range in the address family of `new`.
    fn has_range_in_family_of(&self, new: IpNet) -> Result<bool> {
        let Some(subnets) = &self.subnet_network else {
            // The move between IP pools has already checked this.
            return Ok(true);
        };
        let pod_range = self.move_inputs.setup.distro.pod_range();
        let settings = pod_range.settings(self.move_inputs.snapshot)?;
        let is_in_settings = settings
            .iter()
            .any(|setting| cidr::same_family(setting.range, new));
        Ok(subnets.has_range_in_family_of(new, is_in_settings))
    }

    /// Finds the old ranges that `new` replaces, and chooses each Node's podCIDR in `new`.
    fn add_family(&mut self, new: IpNet, draft: &mut Draft) -> Result<()> {
        let move_inputs = self.move_inputs;
        let service_ranges = address_space::service_ranges(move_inputs)?;
        let mut replacement = RangeReplacement::new(new, RangeUse::Pods);
        replacement.add_old(move_inputs.intent.previous.iter().copied());
        self.distro_settings.find_old_ranges(&mut replacement);
        // No pod can have been in a range that overlaps the service range, so such a setting is
        // ignored. The exception is a setting from which the Nodes get their podCIDRs.
        if !move_inputs.setup.distro.pod_range().assigns_pod_cidrs() {
            replacement.forget_overlapping(&Vec::from_iter(
                service_ranges.iter().map(|claim| claim.range),
            ));
        }

        let is_unfinished = self.distro_settings.shows_unfinished_move(new);
        self.is_old_range_in_use |= is_unfinished;
        if let Some(subnets) = &self.subnet_network {
            if !replacement.ranges_to_leave().is_empty() {
                self.nodes_losing_subnet
                    .extend(subnets.nodes_losing_subnet(new, is_unfinished)?);
            }
            let network_ranges = subnets.old_ranges(new);
            self.is_old_range_in_use |= !network_ranges.is_empty();
            replacement.add_old(network_ranges);
        }

        let space =
            address_space::around(move_inputs, new, replacement.old.clone(), service_ranges)?;
        replacement.external_networks = space.external_networks();
        if move_inputs.setup.network.uses_pod_cidrs()
            || self.distro_settings.pod_cidr_allocation() != PodCidrAllocation::Off
        {
            draft.add_findings(self.pod_cidrs.assign(
                &replacement,
                self.distro_settings.pod_cidr_length(new),
                &space,
            ));
        }
        self.replacements.push(replacement);
        self.address_spaces.push(space);
        Ok(())
    }

    /// Finds the pods that must move, and fills in `moves` and `moves_without_guesses`.
    fn find_pods(&mut self) -> Result<()> {
        let snapshot = self.move_inputs.snapshot;
        let new_ranges = self.new_ranges();
        let destination = Destination::only(&new_ranges);
        self.pods = PodSurvey::take(snapshot, &destination, &self.nodes_losing_subnet)?;
        for replacement in &self.replacements {
            let new = replacement.new;
            // A possibly old range is in a setting that may be an unused default. It counts as
            // old only if pods are found in it.
            let ranges_in_settings = Vec::from_iter(
                replacement
                    .old
                    .iter()
                    .chain(&replacement.possibly_old)
                    .copied(),
            );
            let destination = Destination::only(std::slice::from_ref(&new));
            let mut old =
                destination.ranges_to_leave(self.pods.moving_addresses(), &ranges_in_settings);
            // If the network does not use podCIDRs, only the pods' addresses show that a node has
            // yet to move.
            self.is_old_range_in_use |=
                !old.is_empty() && !self.move_inputs.setup.network.uses_pod_cidrs();
            let mut confirmed_old = self.old_subnet_ranges(replacement);
            confirmed_old.extend(
                ranges_in_settings
                    .iter()
                    .filter(|range| old.contains(range)),
            );
            old.extend(&confirmed_old);
            self.moves_without_guesses.push(RangeMove {
                old: confirmed_old.into_iter().collect(),
                new,
            });
            self.moves.push(RangeMove {
                old: old.into_iter().collect(),
                new,
            });
        }
        self.pods.add_pods_with_foreign_address_in(&self.moves)?;
        self.pods
            .to_move
            .downtime
            .forecast_rolling_restarts(snapshot)?;
        self.pods.to_move.forecast_drains(snapshot)
    }

    /// The moves, with only the old ranges that matter on one node.
    ///
    /// If pods are outside every known range, their old ranges are guessed, and there is about one
    /// guess for each node. If each node's steps listed them all, the plan would grow
    /// quadratically.
    pub(super) fn moves_on(&self, node: &str) -> Result<Vec<RangeMove>> {
        let mut moves = self.moves_without_guesses.clone();
        if moves == self.moves {
            return Ok(moves);
        }
        let mut addresses = Vec::new();
        for object in self.move_inputs.snapshot.pods_on(node) {
            let pod: Pod = object.view()?;
            addresses.extend(pod.addresses().into_iter().map(IpNet::from));
        }
        for (ranges, cluster_wide) in moves.iter_mut().zip(&self.moves) {
            let new = [ranges.new];
            let destination = Destination::only(&new);
            let mut old = destination.ranges_to_leave(addresses.iter().copied(), &ranges.old);
            old.retain(|range| cluster_wide.old.binary_search(range).is_ok());
            old.extend(&ranges.old);
            ranges.old = old.into_iter().collect();
        }
        Ok(moves)
    }

    pub(super) fn new_ranges(&self) -> Vec<IpNet> {
        self.replacements
            .iter()
            .map(|replacement| replacement.new)
            .collect()
    }

    /// The old ranges from which the network may have given a node its subnet.
    pub(super) fn old_subnet_ranges(&self, replacement: &RangeReplacement) -> BTreeSet<IpNet> {
        let mut ranges = replacement.old.clone();
        ranges.extend(self.configured_old_range(replacement.new));
        ranges
    }

    /// The range in the network's settings that `new` replaces.
    pub(super) fn configured_old_range(&self, new: IpNet) -> Option<IpNet> {
        self.subnet_network
            .as_ref()?
            .configured_range_to_replace(new)
    }

    /// The move from `new` back to the old range, if the network's settings still show the old
    /// range.
    pub(super) fn reverse_move(&self, new: IpNet) -> Option<RangeMove> {
        let replaced = self.configured_old_range(new)?;
        Some(RangeMove {
            old: vec![new],
            new: replaced,
        })
    }

    /// Whether a node must be drained: its subnet or its pods' addresses change, or an interrupted
    /// run has left it cordoned.
    pub(super) fn must_drain(&self, node: &Object) -> Result<bool> {
        let Some(subnets) = &self.subnet_network else {
            return Ok(false);
        };
        let name = &node.id.name;
        Ok(subnets.has_old_addresses(name, &self.new_ranges())?
            || self.pod_cidrs.change_of(name).is_some()
            || self.pods.to_move.nodes.contains(name)
            || self.nodes_losing_subnet.contains(name)
            || cordon::has_unfinished_change(node)?)
    }

    /// Whether an earlier run paused the allocation of podCIDRs and never resumed it. That run may
    /// have recreated some Nodes.
    pub(super) fn was_interrupted(&self) -> bool {
        self.is_old_range_in_use
            && self.distro_settings.pod_cidr_allocation() == PodCidrAllocation::Paused
    }

    pub(super) fn pod_move(&self, turns: &[Turn<'_>]) -> Result<PodMove<'_>> {
        let mut changed_interfaces = BTreeMap::new();
        if let Some(subnets) = &self.subnet_network {
            for turn in turns.iter().filter(|turn| turn.is_drained) {
                changed_interfaces.insert(turn.node.id.name.clone(), vec![subnets.bridge()]);
            }
        }
        Ok(PodMove {
            replacements: &self.replacements,
            is_old_range_in_use: self.is_old_range_in_use,
            kept_ranges: Vec::new(),
            recreates_nodes: self.pod_cidrs.changes_any(),
            // kube-proxy then restarts at the end of the move, when it goes back to the pod range.
            kube_proxy_restarts_later: source_addresses::kube_proxy_detects_pods_by_interface(
                self.move_inputs,
            )?,
            changed_interfaces,
            has_builtin_network: self.move_inputs.setup.has_builtin_network,
        })
    }
}
