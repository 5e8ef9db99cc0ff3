//! Reads Flannel's ranges from its settings and from each node's firewall, and plans the steps that
//! change them in a move of the pods.

use crate::cni::Cni;
use std::collections::{BTreeMap, BTreeSet};

use ipnet::{IpNet, Ipv6Net};

use super::{Flannel, chart, config_map, config_order, ipv6, leases, with_new_ranges};
use crate::action::host::FLANNEL_SUBNET_FILE;
use crate::action::host::{
    ExemptFromMasquerading, HostCommand, HostMaintenance, RemoveFlannelLeftovers, RemoveFromHost,
};
use crate::cidr;
use crate::cni::{NetworkSettings, NodeSubnets, RangeOnHosts, SubnetChange, Towards};
use crate::config_source::ConfigSource;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::hostfile::firewall::{Backend, Dump};
use crate::hostfile::flannel as flannel_host;
use crate::plan::triggers_of;
use crate::plan::{Draft, Step};
use crate::ranges::{AddressSpace, RangeMove, RangeReplacement};
use crate::snapshot::Snapshot;
use crate::snapshot::views::NODE;

/// The folder with the IP leases of a node's pods, unless Flannel runs as a host service.
const LEASES_FOLDER: &str = "/var/lib/cni/networks/cbr0";

pub(super) struct Survey<'s> {
    flannel: &'s Flannel,
    snapshot: &'s Snapshot,
    /// The ranges in the ConfigMap, or in the nodes' configuration files.
    configured: Vec<IpNet>,
    rules_by_node: BTreeMap<&'s str, NodeRules>,
}

/// What a node's firewall shows of Flannel.
#[derive(Default)]
struct NodeRules {
    /// The iptables backends, legacy or nft, in which the node has rules.
    backends: Vec<Backend>,
    /// The ranges in Flannel's FORWARD rules.
    ranges: Vec<IpNet>,
}

impl NodeRules {
    fn read(snapshot: &Snapshot, node: &str) -> Result<Self> {
        let mut rules = Self::default();
        for backend in Backend::BOTH {
            if let Some((path, text)) = snapshot.firewall(node, backend)?
                && !text.trim().is_empty()
            {
                let dump = Dump::parse(&text).map_err(|error| error.in_file(path))?;
                rules.backends.push(backend);
                rules.ranges.extend(flannel_host::ranges(&dump));
            }
            let ipv6 = Ipv6Net::default().into();
            if let Some((path, text)) = snapshot.firewall_of_family(node, backend, ipv6)? {
                let dump = Dump::parse(&text).map_err(|error| error.in_file(path))?;
                rules.ranges.extend(flannel_host::ranges(&dump));
            }
        }
        Ok(rules)
    }
}

impl<'s> Survey<'s> {
    pub(super) fn take(flannel: &'s Flannel, snapshot: &'s Snapshot) -> Result<Self> {
        let mut configured: Vec<IpNet> = flannel
            .range_settings(snapshot)?
            .iter()
            .map(|setting| setting.range)
            .collect();
        let mut rules_by_node = BTreeMap::new();
        for node in snapshot.all(NODE).map(|object| object.id.name.as_str()) {
            rules_by_node.insert(node, NodeRules::read(snapshot, node)?);
            if let Flannel::HostService(service) = flannel {
                let settings = ConfigSource::file(node, service.config_file).read(snapshot)?;
                configured.extend(
                    settings["Network"]
                        .as_str()
                        .and_then(|text| text.parse::<IpNet>().ok()),
                );
            }
        }
        Ok(Self {
            flannel,
            snapshot,
            configured,
            rules_by_node,
        })
    }
}

impl NodeSubnets for Survey<'_> {
    fn has_range_in_family_of(&self, new: IpNet, distro_has_range_in_family: bool) -> bool {
        match self.flannel {
            // Flannel takes each node's subnet from its podCIDR, which the distribution assigns.
            Flannel::DaemonSet | Flannel::Embedded => {
                distro_has_range_in_family
                    || self
                        .configured
                        .iter()
                        .any(|&range| cidr::same_family(range, new))
            }
            // As a host service, Flannel always has exactly one range, which is IPv4.
            Flannel::HostService(_) => new.addr().is_ipv4(),
        }
    }

    // The ranges come from the firewall rules and the ConfigMap. A node's own configuration file is
    // ignored, because it often keeps a default that was never used.
    fn old_ranges(&self, new: IpNet) -> Vec<IpNet> {
        let mut ranges: Vec<IpNet> = self
            .rules_by_node
            .values()
            .flat_map(|rules| rules.ranges.clone())
            .collect();
        if matches!(self.flannel, Flannel::DaemonSet) {
            ranges.extend(&self.configured);
        }
        ranges.retain(|&range| cidr::same_family(range, new) && range != new);
        ranges
    }

    // This is the value that the plan overwrites and a rollback restores, even if no pod uses it.
    fn configured_range_to_replace(&self, new: IpNet) -> Option<IpNet> {
        self.configured
            .iter()
            .copied()
            .find(|&range| cidr::same_family(range, new) && range != new)
    }

    fn check(&self, new: IpNet, space: &AddressSpace) -> Result<Vec<Finding>> {
        let finding = match self.flannel {
            Flannel::Embedded => None,
            Flannel::HostService(service) => {
                leases::check(self.snapshot, service.config_file, new, space)?
            }
            Flannel::DaemonSet if self.configured.is_empty() => {
                let message = "Flannel's range is not in the net-conf.json of a ConfigMap that \
                    its DaemonSet mounts.";
                let place = config_map(self.snapshot).map(|source| source.place());
                let remedy = "Change the range with the tool that installed Flannel.";
                Finding::new(Code::Unsupported, message, remedy).if_found_at(place)
            }
            Flannel::DaemonSet => config_order::check(self.snapshot)?,
        };
        Ok(Vec::from_iter(finding))
    }

    fn has_old_addresses(&self, node: &str, new_ranges: &[IpNet]) -> Result<bool> {
        let is_old = |address: IpNet| {
            !cidr::is_reserved(address)
                && new_ranges
                    .iter()
                    .any(|new| cidr::same_family(*new, address) && !new.contains(&address.addr()))
        };
        let entries = self.snapshot.host_addresses(node)?;
        Ok(entries.iter().any(|entry| {
            flannel_host::DEVICES.contains(&entry.device.as_str()) && is_old(entry.address)
        }))
    }

    fn changed_interface(&self) -> &'static str {
        flannel_host::BRIDGE
    }

    fn write_settings(
        &self,
        replacements: &[RangeReplacement],
        draft: &mut Draft,
    ) -> Result<NetworkSettings> {
        if let Flannel::HostService(service) = self.flannel {
            // The distribution has already added the edits of this file, so only return their ids.
            let edits = draft
                .steps()
                .filter(|step| step.action.path() == Some(service.config_file));
            return Ok(NetworkSettings {
                step_ids: edits.map(|step| step.id.clone()).collect(),
                ..NetworkSettings::default()
            });
        }
        let action = match config_map(self.snapshot) {
            Some(source) => {
                let wanted = with_new_ranges(&source.read(draft.state())?, replacements);
                source.edit_to(draft.state(), &wanted)?
            }
            None => None,
        };
        let why = "Each Flannel pod reads this range when it starts, and fails if its Node's \
            podCIDR is outside it.";
        let undo = draft.add_edit_if_any("edit-flannel", why, action)?;
        if undo.is_some() && replacements.iter().any(RangeReplacement::is_added) {
            let line = "IPv6 is turned on in Flannel's ConfigMap.";
            draft.summary().changes.push(line.into());
        } else if undo.is_some() {
            draft.summary().changes.push(
                "The range changes in Flannel's ConfigMap. On each host, Flannel's bridge, \
                 routes and rules for the old range are deleted."
                    .into(),
            );
        }
        let mut settings = NetworkSettings {
            step_ids: triggers_of(&undo),
            ..NetworkSettings::default()
        };
        if let Some(values) = chart::values(self.snapshot, replacements)? {
            let no_id_suffix = "";
            let written = values.write(self.snapshot, no_id_suffix, draft)?;
            settings.undo_before_nodes_return = written.undo;
        }
        settings.undo_before_nodes_return.extend(undo);
        Ok(settings)
    }

    fn change_subnet(&self, node: &str, _: &[RangeMove], _: Towards) -> SubnetChange {
        let paths = match self.flannel {
            Flannel::DaemonSet | Flannel::Embedded => [LEASES_FOLDER, FLANNEL_SUBNET_FILE],
            Flannel::HostService(service) => [service.leases_folder, service.subnet_file],
        };
        let remove = RemoveFromHost {
            paths: paths.map(String::from).into(),
            interfaces: vec![flannel_host::BRIDGE.into()],
        };
        let why = "The bridge keeps its old address, and while it does, no new pod gets a network.";
        let clear = Step::new("clear-network", why, HostCommand::new(node, remove));
        SubnetChange {
            before_agent_restart: vec![clear],
            ..SubnetChange::default()
        }
    }

    fn range_on_hosts(&self) -> Option<&dyn RangeOnHosts> {
        Some(self)
    }

    fn outage(&self) -> Option<Finding> {
        let message = if matches!(self.flannel, Flannel::Embedded) {
            "Flannel has no supported way to change its range. If a worker restarts after a control \
             plane has moved and before its own turn, as it does in a reboot, its Flannel fails and \
             takes the kubelet with it. Its pods then cannot be evicted."
        } else {
            "Flannel has no supported way to change its range. In our tests on three \
            nodes, with VXLAN and with host-gw, no call to a Service of two replicas failed. But \
            if a Flannel pod restarts before its node has moved, as it does in a reboot, it fails \
            until that node moves."
        };
        let remedy =
            "Give each workload and DNS a second replica on another node, and choose a quiet time.";
        Some(Finding::new(Code::NetworkOutage, message, remedy))
    }
}

impl RangeOnHosts for Survey<'_> {
    fn nodes_losing_subnet(
        &self,
        new: IpNet,
        is_old_range_in_use: bool,
    ) -> Result<BTreeSet<String>> {
        match self.flannel {
            Flannel::HostService(service) => leases::nodes_losing_lease(
                self.snapshot,
                service.config_file,
                new,
                is_old_range_in_use,
            ),
            Flannel::DaemonSet | Flannel::Embedded => Ok(BTreeSet::new()),
        }
    }

    fn bridge_addresses(&self, node: &str) -> Result<Vec<IpNet>> {
        let mut entries = self.snapshot.host_addresses(node)?;
        entries.retain(|entry| entry.device == flannel_host::BRIDGE);
        Ok(entries.iter().map(|entry| entry.address).collect())
    }

    fn is_running_with(&self, node: &str, range: IpNet) -> bool {
        self.rules_by_node[node].ranges.contains(&range)
    }

    fn exempt_from_masquerading(&self, node: &str, old: IpNet, new: IpNet) -> Option<Step> {
        let rules = &self.rules_by_node[node];
        // With `EnableNFTables`, Flannel has a table of its own, where these rules do not count.
        if rules.ranges.is_empty() {
            return None;
        }
        let exempt = ExemptFromMasquerading {
            old,
            new,
            backends: rules.backends.clone(),
        };
        let why = "Flannel would masquerade the calls between the two ranges, and a NetworkPolicy \
            would drop them.";
        let action = HostMaintenance::new(node, exempt);
        Some(Step::new(&format!("exempt-{old}"), why, action))
    }

    fn has_leftovers(
        &self,
        node: &str,
        old: IpNet,
        replacement: &RangeReplacement,
    ) -> Result<bool> {
        let routes = self.snapshot.host_routes(node)?;
        let has_routes = !replacement.overlaps_external_network(old)
            && routes
                .iter()
                .any(|route| flannel_host::is_stale(route, old, replacement.new));
        Ok(has_routes || self.is_running_with(node, old))
    }

    // A rollback swaps `old` and `new`, so they cannot be taken from `replacement`.
    fn remove_leftovers(
        &self,
        node: &str,
        old: IpNet,
        new: IpNet,
        replacement: &RangeReplacement,
    ) -> Step {
        let remove = RemoveFlannelLeftovers {
            old,
            new,
            backends: self.rules_by_node[node].backends.clone(),
            // If a network outside shares the range, its routes cannot be told from Flannel's.
            deletes_routes: !replacement.overlaps_external_network(old),
        };
        Step::new(
            &format!("prune-{old}"),
            "No pod has this range now.",
            HostMaintenance::new(node, remove),
        )
    }

    fn remove_ipv6_tunnel(&self, node: &str) -> Step {
        ipv6::remove_tunnel(node)
    }

    fn outage_while_adding_ipv6(&self) -> Finding {
        ipv6::outage()
    }
}
