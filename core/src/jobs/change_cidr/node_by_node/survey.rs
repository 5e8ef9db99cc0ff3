//! Works out how far a cluster has got in a move that goes node by node, before any step is
//! written.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::family::Family;
use super::faults::{self, Fault, Faults};
use super::pod_cidrs::{PodCidrSize, PodCidrs};
use super::turn::Turn;
use crate::cidr;
use crate::cni::{NodeSubnets, RangeOnHosts, Strategy};
use crate::distro::{PodCidrAllocation, PodMove, PodSettings};
use crate::error::Result;
use crate::jobs::blocks::cordon;
use crate::jobs::change_cidr::pod_survey::{Destination, PodSurvey};
use crate::jobs::change_cidr::{MoveInputs, address_space, checks, source_addresses};
use crate::plan::Draft;
use crate::ranges::{RangeMove, RangeReplacement, RangeSetting, RangeUse};
use crate::snapshot::Object;
use crate::snapshot::views::{POD, Pod};

/// The facts from which the move is planned.
pub(super) struct Survey<'s> {
    pub move_inputs: MoveInputs<'s>,
    /// The distribution's own settings of the pod range, such as kube-proxy's.
    pub distro_settings: Box<dyn PodSettings + 's>,
    /// The network's subnet for each node. It is `None` for a network with IP pools, whose pods
    /// have already moved when this survey is taken. Only its Nodes' podCIDRs are left to change.
    pub subnet_network: Option<Box<dyn NodeSubnets + 's>>,
    /// One entry for each address family that moves.
    pub families: Vec<Family>,
    pub pod_cidrs: PodCidrs<'s>,
    pub faults: Faults<'s>,
    pub pods: PodSurvey<'s>,
    /// The nodes that get another subnet even if theirs is inside the new range. A Flannel that
    /// runs as a host service drops a subnet that its new settings do not allow, such as one with
    /// the wrong prefix length. So does a node whose podCIDR is repaired or resized.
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
            ..
        } = move_inputs;
        let subnet_network = match setup.network.strategy() {
            Strategy::NodeByNode(network) => Some(network.survey(snapshot, &intent.pods)?),
            Strategy::SideBySide(_) => None,
        };
        let mut survey = Self {
            move_inputs,
            distro_settings: setup.distro.pod_range().survey(snapshot, &intent.pods)?,
            subnet_network,
            families: Vec::new(),
            pod_cidrs: PodCidrs::of(snapshot)?,
            faults: Faults::new(),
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
        if setup.network.uses_pod_cidrs() && !survey.faults.is_empty() {
            survey.add_pod_cidrs_of_ranges_that_stay()?;
        }
        survey.is_old_range_in_use |= survey.pod_cidrs.changes_any();
        if survey.subnet_network.is_some() {
            survey.find_pods()?;
        }
        Ok(survey)
    }

    /// Whether the pods already have a range in the address family of `new`.
    fn has_range_in_family_of(&self, new: IpNet) -> Result<bool> {
        if self.adds_ipv6() {
            return Ok(true);
        }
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
        replacement.added_beside = move_inputs.added_beside;
        replacement.add_old(move_inputs.intent.previous.iter().copied());
        self.distro_settings.find_old_ranges(&mut replacement);
        // On MicroK8s, a setting can keep an unused default that overlaps the service range. No pod
        // can have been in it. On kubeadm, the Nodes get their podCIDRs from the setting regardless.
        if !move_inputs.setup.distro.pod_range().assigns_pod_cidrs() {
            let ranges = Vec::from_iter(service_ranges.iter().map(|service| service.range));
            replacement.forget_overlapping(&ranges);
        }

        let is_unfinished = self.distro_settings.shows_unfinished_move(new);
        self.is_old_range_in_use |= is_unfinished;
        let mut configured_old_range = None;
        if let Some(subnets) = &self.subnet_network {
            if let Some(hosts) = subnets.range_on_hosts()
                && !replacement.ranges_to_leave().is_empty()
            {
                self.nodes_losing_subnet
                    .extend(hosts.nodes_losing_subnet(new, is_unfinished)?);
            }
            let network_ranges = subnets.old_ranges(new);
            self.is_old_range_in_use |= !network_ranges.is_empty();
            replacement.add_old(network_ranges);
            configured_old_range = self.configured_range_to_replace(subnets.as_ref(), new)?;
        }
        if let Some(ipv4) = replacement.added_beside {
            configured_old_range = self.survey_addition(ipv4, draft)?;
        }

        let address_space =
            address_space::around(move_inputs, new, replacement.old.clone(), service_ranges)?;
        replacement.external_networks = address_space.external_networks();
        let faults = self.find_faults(new)?;
        let is_allocated = self.distro_settings.pod_cidr_allocation() != PodCidrAllocation::Off;
        let chosen_length = move_inputs.intent.pod_cidr_length(new);
        if move_inputs.setup.network.uses_pod_cidrs() || is_allocated {
            let length = chosen_length.or(self.distro_settings.pod_cidr_length(new));
            let size = PodCidrSize {
                length: length.unwrap_or(cidr::default_pod_cidr_length(new)),
                applies_to_all: chosen_length.is_some(),
            };
            // A network with IP pools needs no second podCIDR, so the range's size is only checked.
            let mut scratch;
            let pod_cidrs = if self.adds_ipv6() && self.subnet_network.is_none() {
                scratch = PodCidrs::of(move_inputs.snapshot)?;
                &mut scratch
            } else {
                &mut self.pod_cidrs
            };
            draft.add_findings(pod_cidrs.assign(&replacement, size, &address_space, &faults));
        }
        if let Some(length) = chosen_length {
            self.is_old_range_in_use |= !self.distro_settings.has_pod_cidr_length(new, length)?;
            for (node, pod_cidr) in self.pod_cidrs.present_in_family_of(new) {
                if pod_cidr.is_some_and(|pod_cidr| pod_cidr.prefix_len() != length) {
                    self.nodes_losing_subnet.insert(node.into());
                }
            }
        }
        for (node, fault) in faults {
            if fault != Fault::NoPodCidr {
                self.nodes_losing_subnet.insert(node.into());
            }
            self.faults.insert(node, fault);
        }
        self.families.push(Family {
            replacement,
            address_space,
            configured_old_range,
            chosen_length,
            known_old_ranges: BTreeSet::new(),
            guessed_old_ranges: BTreeSet::new(),
        });
        Ok(())
    }

    /// In a dual-stack cluster, a Node without any podCIDR also needs one of the family that stays.
    fn add_pod_cidrs_of_ranges_that_stay(&mut self) -> Result<()> {
        let MoveInputs {
            snapshot, setup, ..
        } = self.move_inputs;
        let settings = setup.network_ranges(snapshot)?;
        for setting in &settings {
            let range = setting.range;
            let length = self.distro_settings.pod_cidr_length(range);
            let length = length.unwrap_or(cidr::default_pod_cidr_length(range));
            let position = usize::from(!cidr::same_family(range, settings[0].range));
            self.pod_cidrs.complete_first_ones(range, length, position);
        }
        Ok(())
    }

    /// The range that a rollback returns to.
    fn configured_range_to_replace(
        &self,
        subnets: &dyn NodeSubnets,
        new: IpNet,
    ) -> Result<Option<IpNet>> {
        let MoveInputs {
            snapshot, setup, ..
        } = self.move_inputs;
        if !setup.network.takes_range_from_distro() {
            return Ok(subnets.configured_range_to_replace(new));
        }
        let settings = setup.network_ranges(snapshot)?;
        let mut ranges = settings.iter().map(|setting| setting.range);
        Ok(ranges.find(|&range| cidr::same_family(range, new) && range != new))
    }

    pub(super) fn range_on_hosts(&self) -> Option<&dyn RangeOnHosts> {
        self.subnet_network.as_ref()?.range_on_hosts()
    }

    /// Whether this part of the plan adds an IPv6 range, and moves none.
    pub(super) fn adds_ipv6(&self) -> bool {
        self.move_inputs.added_beside.is_some()
    }

    /// Whether the podCIDRs only change their size, inside the ranges that they are in.
    pub(super) fn only_resizes(&self) -> bool {
        let keeps_range = |family: &Family| family.cluster_move().old.is_empty();
        let resizes = self
            .families
            .iter()
            .any(|family| family.chosen_length.is_some());
        resizes && !self.adds_ipv6() && self.families.iter().all(keeps_range)
    }

    /// Finds the nodes whose pods have no IPv6 yet. Returns the IPv4 range, if a rollback can return
    /// to it alone.
    fn survey_addition(&mut self, ipv4: IpNet, draft: &mut Draft) -> Result<Option<IpNet>> {
        let MoveInputs {
            snapshot, setup, ..
        } = self.move_inputs;
        // An interrupted run may have edited a setting without the restart.
        self.is_old_range_in_use = true;
        let Some(subnets) = &self.subnet_network else {
            return Ok(None);
        };
        let mut ipv4_faults = faults::find(&self.pod_cidrs, subnets.range_on_hosts(), ipv4)?;
        // Each node's turn deletes its bridge anyway.
        ipv4_faults.retain(|_, fault| *fault != Fault::MisplacedBridge);
        draft.add_findings(faults::blocker_for_ipv6(&ipv4_faults, ipv4));
        for object in snapshot.all(POD) {
            let pod: Pod = object.view()?;
            if pod.has_only_ipv4() {
                self.nodes_losing_subnet.insert(pod.spec.node_name);
            }
        }
        let settings = setup.network.range_settings(snapshot)?;
        let has_only_ipv4 = settings.iter().all(|setting| setting.range == ipv4);
        Ok(has_only_ipv4.then_some(ipv4))
    }

    fn find_faults(&self, new: IpNet) -> Result<Faults<'s>> {
        match &self.subnet_network {
            _ if self.adds_ipv6() => Ok(Faults::new()),
            Some(subnets) if self.move_inputs.setup.network.uses_pod_cidrs() => {
                faults::find(&self.pod_cidrs, subnets.range_on_hosts(), new)
            }
            _ => Ok(Faults::new()),
        }
    }

    /// Finds the pods that must move, and the old ranges that they are in.
    fn find_pods(&mut self) -> Result<()> {
        let snapshot = self.move_inputs.snapshot;
        let new_ranges = self.new_ranges();
        let destination = Destination::only(&new_ranges);
        self.pods = PodSurvey::take(snapshot, &destination, &self.nodes_losing_subnet)?;
        for family in &mut self.families {
            let has_pods_to_move = family.find_old_ranges(self.pods.moving_addresses());
            // Without podCIDRs, only the pods' IPs show that a node has yet to move.
            if has_pods_to_move && !self.move_inputs.setup.network.uses_pod_cidrs() {
                self.is_old_range_in_use = true;
            }
        }
        let moves = Vec::from_iter(self.families.iter().map(Family::cluster_move));
        self.pods.add_pods_with_foreign_address_in(&moves)?;
        let to_move = &mut self.pods.to_move;
        to_move.downtime.forecast_rolling_restarts(snapshot)?;
        to_move.forecast_drains(snapshot)
    }

    /// The move of one node's pods in each address family.
    pub(super) fn moves_on(&self, node: &str) -> Result<Vec<RangeMove>> {
        // The pods' IPs only choose among guessed ranges, and most clusters have none of those.
        let has_guesses = |family: &Family| !family.guessed_old_ranges.is_empty();
        let mut pod_ips = Vec::new();
        if self.families.iter().any(has_guesses) {
            for object in self.move_inputs.snapshot.pods_on(node) {
                let pod: Pod = object.view()?;
                pod_ips.extend(pod.addresses().into_iter().map(IpNet::from));
            }
        }
        let families = self.families.iter();
        Ok(families.map(|family| family.node_move(&pod_ips)).collect())
    }

    /// How many nodes the intent lets move at once.
    pub(super) fn nodes_at_once(&self) -> usize {
        let intent = self.move_inputs.intent;
        intent.nodes_at_once(self.pod_cidrs.node_count())
    }

    pub(super) fn new_ranges(&self) -> Vec<IpNet> {
        self.families.iter().map(Family::new_range).collect()
    }

    pub(super) fn replacements(&self) -> Vec<RangeReplacement> {
        let families = self.families.iter();
        families.map(|family| family.replacement.clone()).collect()
    }

    /// Whether a node must be drained: its subnet or its pods' addresses change, or an interrupted
    /// run has left it cordoned.
    pub(super) fn must_drain(&self, node: &Object) -> Result<bool> {
        let Some(subnets) = &self.subnet_network else {
            return Ok(false);
        };
        let name = &node.id.name;
        if let Some(change) = self.pod_cidrs.change_of(name) {
            // A node without any podCIDR has no pod to evict, unless someone made it a bridge by hand.
            if !change.before.is_empty() {
                return Ok(true);
            }
            if let Some(hosts) = subnets.range_on_hosts()
                && !hosts.bridge_addresses(name)?.is_empty()
            {
                return Ok(true);
            }
        }
        Ok(subnets.has_old_addresses(name, &self.new_ranges())?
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

    /// The ranges from which the Nodes have their podCIDRs after the move, with IPv4 first. It is
    /// empty if the network does not use podCIDRs.
    fn pod_cidr_ranges(&self) -> Result<Vec<IpNet>> {
        let setup = self.move_inputs.setup;
        if !setup.network.uses_pod_cidrs() {
            return Ok(Vec::new());
        }
        let mut ranges = self.new_ranges();
        for RangeSetting { range, .. } in setup.network_ranges(self.move_inputs.snapshot)? {
            let is_listed = ranges.iter().any(|&other| cidr::same_family(other, range));
            let mut pod_cidrs = self.pod_cidrs.present_in_family_of(range);
            if !is_listed && pod_cidrs.any(|(_, pod_cidr)| pod_cidr.is_some()) {
                ranges.push(range);
            }
        }
        ranges.sort();
        Ok(ranges)
    }

    /// What the distribution needs to know about this move.
    pub(super) fn pod_move(&self, turns: &[Turn<'_>]) -> Result<PodMove> {
        let mut changed_interfaces = BTreeMap::new();
        if let Some(subnets) = &self.subnet_network {
            for turn in turns.iter().filter(|turn| turn.is_drained) {
                changed_interfaces
                    .insert(turn.node.id.name.clone(), vec![subnets.changed_interface()]);
            }
        }
        let restarted = turns.iter().filter(|turn| turn.restarts_kubelet);
        Ok(PodMove {
            nodes_restarted_in_turn: restarted.map(|turn| turn.name().to_owned()).collect(),
            replacements: self.replacements(),
            is_old_range_in_use: self.is_old_range_in_use,
            ranges_left_alone: Vec::new(),
            required_pod_cidr_ranges: self.pod_cidr_ranges()?,
            changes_pod_cidrs: self.pod_cidrs.changes_any(),
            pod_cidr_lengths: self
                .families
                .iter()
                .filter_map(Family::resized_range)
                .collect(),
            nodes_at_once: self.nodes_at_once(),
            // A kube-proxy that was switched to detecting pods by interface is switched back at the
            // end of the move, which restarts it.
            kube_proxy_restarts_elsewhere: source_addresses::kube_proxy_detects_pods_by_interface(
                self.move_inputs,
            )?,
            only_resizes: self.only_resizes(),
            changed_interfaces,
            has_builtin_network: self.move_inputs.setup.has_builtin_network,
        })
    }
}
