//! The Flannel pod network. Each node has one subnet, and a bridge that keeps the address with
//! which it was created. So a move drains one node at a time, and deletes its bridge.

mod chart;
mod config_order;
mod ipv6;
mod leases;
mod subnets;

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::{
    AgentRestart, Footprint, Ipv6Requirements, NodeSubnets, RouteFilter, Strategy, SubnetNetwork,
};
use crate::action::host::{CleanFlannelTunnel, FLANNEL_SUBNET_FILE, HostMaintenance};
use crate::action::wait::{FlannelStarted, Wait};
use crate::action::{Action, Effect, RestartDaemonSet, RestartUnit};
use crate::cni::Cni;
use crate::config_source::ConfigSource;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::hostfile::firewall::Rule;
use crate::hostfile::flannel as flannel_host;
use crate::inputs::Inputs;
use crate::manifest::FieldPath;
use crate::plan::{Draft, Step};
use crate::ranges::{RangeMove, RangeReplacement};
use crate::ranges::{RangeSetting, family_suffix};
use crate::snapshot::views::{CONFIG_MAP, DAEMON_SET, NODE, Node};
use crate::snapshot::{Object, ObjectRef, Snapshot};

const CONFIG_KEY: &str = "net-conf.json";
/// The minor and patch numbers of the first release, 0.25.3, that reads `node-public-ip`.
const FIRST_WITH_NODE_PUBLIC_IP: (u32, u32) = (25, 3);
const START_TIMEOUT_MINUTES: u64 = 5;
const AGENT_EFFECT: &str =
    "Flannel makes its interfaces, routes and rules for the range that it has.";

/// How flanneld runs.
pub(crate) enum Flannel {
    /// From Flannel's own manifest. Each node's subnet is its podCIDR.
    DaemonSet,
    /// As a systemd unit that a distribution brings. Each node leases its subnet from etcd.
    HostService(HostService),
    /// Inside the kubelet's process, as on k3s. Each node's subnet is its podCIDR.
    Embedded,
}

/// Where a distribution keeps its Flannel. The distribution edits the configuration file itself.
pub(crate) struct HostService {
    pub unit: &'static str,
    pub config_file: &'static str,
    pub subnet_file: &'static str,
    /// The folder with the IP leases of a node's pods.
    pub leases_folder: &'static str,
}

fn daemon_set(snapshot: &Snapshot) -> Option<&Object> {
    snapshot
        .all(DAEMON_SET)
        .find(|object| object.id.name == "kube-flannel-ds")
}

/// The settings in the ConfigMap that the DaemonSet mounts.
fn config_map(snapshot: &Snapshot) -> Option<ConfigSource> {
    let daemon_set = daemon_set(snapshot)?;
    let named = |name: &str| CONFIG_MAP.named(&daemon_set.id.namespace, name);
    let value: Value = daemon_set.read().unwrap_or_default();
    let volumes = value["spec"]["template"]["spec"]["volumes"]
        .as_array()
        .into_iter()
        .flatten();
    let mut mounted =
        volumes.filter_map(|volume| snapshot.get(&named(volume["configMap"]["name"].as_str()?)));
    let id = match mounted.find(|config_map| config_map.json_may_contain(CONFIG_KEY)) {
        Some(config_map) => config_map.id.clone(),
        None => named("kube-flannel-cfg"),
    };
    Some(ConfigSource::ConfigMap {
        id,
        key: CONFIG_KEY,
    })
}

fn range_fields() -> Vec<FieldPath> {
    ["Network", "IPv6Network"].map(FieldPath::of).into()
}

/// The settings of `net-conf.json`, with the new ranges.
fn with_new_ranges(settings: &Value, replacements: &[RangeReplacement]) -> Value {
    let mut edited = settings.clone();
    for replacement in replacements.iter().filter(|_| settings.is_object()) {
        if replacement.is_added() {
            ipv6::enable(&mut edited, replacement.new);
            continue;
        }
        for field in range_fields() {
            if let Some(text) = field.get(&edited).and_then(Value::as_str) {
                let rewritten = replacement.rewrite_list(text);
                field.set(&mut edited, Some(rewritten.into()));
            }
        }
    }
    edited
}

fn await_start(node: &str, subnet_file: &str, network: IpNet, reason: &str) -> Step {
    let started = FlannelStarted {
        node: node.into(),
        subnet_file: subnet_file.into(),
        network,
    };
    Step::new(
        "await-flannel",
        reason,
        Wait::new(started, START_TIMEOUT_MINUTES),
    )
}

impl Cni for Flannel {
    fn name(&self) -> &'static str {
        "Flannel"
    }

    fn recognises(&self, snapshot: &Snapshot) -> bool {
        daemon_set(snapshot).is_some()
    }

    fn unsupported_setup(&self, _: &Snapshot) -> Result<Option<String>> {
        Ok(None)
    }

    fn strategy(&self) -> Strategy<'_> {
        Strategy::NodeByNode(self)
    }

    fn uses_pod_cidrs(&self) -> bool {
        matches!(self, Self::DaemonSet | Self::Embedded)
    }

    fn takes_range_from_distro(&self) -> bool {
        matches!(self, Self::Embedded)
    }

    fn runs_with_kubelet(&self) -> bool {
        matches!(self, Self::Embedded)
    }

    // Its peers notice a podCIDR that a Node gets later only if this annotation changes too.
    fn annotations_to_drop(&self) -> &'static [&'static str] {
        match self {
            Self::Embedded => &["flannel.alpha.coreos.com/backend-type"],
            Self::DaemonSet | Self::HostService(_) => &[],
        }
    }

    fn request_inputs(&self, inputs: &mut Inputs<'_>) {
        if matches!(self, Self::DaemonSet) {
            config_order::request_inputs(inputs);
        }
    }

    fn range_settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>> {
        match config_map(snapshot) {
            Some(source) => {
                let mut settings = source.ranges(snapshot, &range_fields())?;
                // Without `EnableIPv6`, Flannel ignores `IPv6Network`.
                let has_ipv6 = source.read(snapshot)?["EnableIPv6"] == true;
                settings.retain(|setting| has_ipv6 || setting.range.addr().is_ipv4());
                Ok(settings)
            }
            None => Ok(Vec::new()),
        }
    }

    fn untried_feature(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        let Some(source) = config_map(snapshot) else {
            return Ok(None);
        };
        let settings = source.read(snapshot)?;
        if settings["EnableNFTables"] == true {
            return Ok(Some("Flannel's nftables rules".into()));
        }
        Ok(
            match settings["Backend"]["Type"].as_str().unwrap_or("udp") {
                "vxlan" | "host-gw" => None,
                backend => Some(format!("Flannel's {backend} backend")),
            },
        )
    }

    fn ipv6_requirements(&self, snapshot: &Snapshot) -> Result<Ipv6Requirements> {
        ipv6::requirements(self, snapshot)
    }

    fn restart_agent(&self, snapshot: &Snapshot, node: &str, moves: &[RangeMove]) -> AgentRestart {
        let restart_step = |action: Action| {
            let effect = Effect::not_shown(AGENT_EFFECT);
            Step::new(
                "restart-flannel",
                "flanneld reads its range only when it starts.",
                action,
            )
            .with_effects([effect])
        };
        let clean_tunnels = moves.iter().map(|ranges| {
            let name = format!("clear-tunnel{}", family_suffix(ranges.new));
            let why = "flanneld never removes the addresses and routes that an earlier flanneld \
                created for another range.";
            Step::new(
                &name,
                why,
                HostMaintenance::new(
                    node,
                    CleanFlannelTunnel {
                        ranges: ranges.clone(),
                    },
                ),
            )
        });

        let mut steps = AgentRestart::default();
        match self {
            Self::DaemonSet => {
                if let Some(object) = daemon_set(snapshot) {
                    let mut restart = RestartDaemonSet::new(object.id.clone(), Some(node));
                    // The host is needed anyway, to clean the tunnel.
                    restart.probes_from_host = !moves.is_empty();
                    steps.restart.push(restart_step(restart.into()));
                }
                // Clean up after the restart. When a Node is recreated, the old flanneld takes it
                // for a peer, and routes the node's own podCIDR into the tunnel. It could add that
                // route again until it stops.
                steps.clean_up_after.extend(clean_tunnels);
            }
            Self::HostService(service) => {
                // Remove the old tunnel address before the restart adds the new one. Otherwise
                // MicroK8s would put the second address in its certificate, and restart every
                // container.
                steps.clean_up_before.extend(clean_tunnels);
                steps
                    .restart
                    .push(restart_step(RestartUnit::new(node, service.unit).into()));
                if let Some(ranges) = moves.first() {
                    let why = "The unit is active five seconds before flanneld starts. Meanwhile \
                        the node's pods may have no NAT.";
                    let wait = await_start(node, service.subnet_file, ranges.new, why);
                    steps.restart.push(wait);
                }
            }
            Self::Embedded => {
                if let Some(ranges) = moves.iter().find(|ranges| ranges.new.addr().is_ipv4()) {
                    let why = "The node can be Ready before its Flannel has started.";
                    let effect = Effect::not_shown(AGENT_EFFECT);
                    let wait = await_start(node, FLANNEL_SUBNET_FILE, ranges.new, why);
                    steps.clean_up_after.push(wait.with_effects([effect]));
                }
                steps.clean_up_after.extend(clean_tunnels);
            }
        }
        steps
    }

    fn quick_agent_replacement(&self, snapshot: &Snapshot, node: &str) -> Option<Action> {
        let mut restart = RestartDaemonSet::new(daemon_set(snapshot)?.id.clone(), Some(node));
        restart.probes_from_host = true;
        Some(restart.into())
    }

    fn await_agent(&self, snapshot: &Snapshot, host: &str) -> Result<Option<Step>> {
        let settings = self.range_settings(snapshot)?;
        let ipv4 = settings
            .iter()
            .find(|setting| setting.range.addr().is_ipv4());
        Ok(ipv4.map(|setting| {
            let why =
                "If a pod starts before flanneld, the kubelet waits ten seconds to try again.";
            await_start(host, FLANNEL_SUBNET_FILE, setting.range, why)
        }))
    }

    // Nothing to add: the nodes are drained first, and the risk `network-outage` covers the rest.
    fn report_recreated_nodes(&self, _: &mut Draft) {}

    fn address_annotation(&self, address: IpAddr) -> Option<&'static str> {
        Some(match address {
            IpAddr::V4(_) => "flannel.alpha.coreos.com/node-public-ip",
            IpAddr::V6(_) => "flannel.alpha.coreos.com/node-public-ipv6",
        })
    }

    fn check_reads_address_annotation(&self, snapshot: &Snapshot) -> Result<Option<Finding>> {
        let Some(object) = daemon_set(snapshot) else {
            return Ok(None);
        };
        let value: Value = object.view()?;
        let image = value["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
        let version = image
            .and_then(|image| image.split_once(":v0."))
            .map(|(_, version)| version);
        let numbers = version
            .unwrap_or_default()
            .split(['.', '-', '@'])
            .map_while(|word| word.parse().ok());
        let is_old = match Vec::from_iter(numbers)[..] {
            [minor, patch, ..] => (minor, patch) < FIRST_WITH_NODE_PUBLIC_IP,
            _ => false,
        };
        let message = "This Flannel cannot be told which of a host's addresses to use, so it \
            would keep the old one.";
        let remedy =
            "Upgrade Flannel first. Or remove the old address from the host, and plan again.";
        let place = is_old.then(|| Place::object(&object.id));
        Ok(Finding::new(Code::Unsupported, message, remedy).if_found_at(place))
    }

    fn reported_address_annotation(&self, node: &Node, address: IpAddr) -> Option<&'static str> {
        let key = match address {
            IpAddr::V4(_) => "flannel.alpha.coreos.com/public-ip",
            IpAddr::V6(_) => "flannel.alpha.coreos.com/public-ipv6",
        };
        // Behind NAT, the operator tells Flannel to report an address that the host does not have.
        let annotations = &node.metadata.annotations;
        let is_overwritten = annotations.contains_key(&format!("{key}-overwrite"));
        (annotations.contains_key(key) && !is_overwritten).then_some(key)
    }

    fn footprint(&self) -> &dyn Footprint {
        self
    }
}

impl SubnetNetwork for Flannel {
    fn survey<'s>(
        &'s self,
        snapshot: &'s Snapshot,
        _: &[IpNet],
    ) -> Result<Box<dyn NodeSubnets + 's>> {
        Ok(Box::new(subnets::Survey::take(self, snapshot)?))
    }

    fn has_range_on_hosts(&self) -> bool {
        true
    }
}

impl Footprint for Flannel {
    fn owns_interface(&self, name: &str) -> bool {
        flannel_host::DEVICES.contains(&name)
    }

    // With Flannel's host-gw backend, the route to each subnet has that subnet's node as its
    // gateway.
    fn routes<'s>(&self, snapshot: &'s Snapshot) -> Result<RouteFilter<'s>> {
        let mut node_addresses = BTreeSet::new();
        for object in snapshot.all(NODE) {
            let entries = object.view::<Node>()?.status.addresses;
            node_addresses.extend(
                entries
                    .iter()
                    .filter_map(|entry| entry.address.parse::<IpAddr>().ok()),
            );
        }
        Ok(Box::new(move |route| {
            route
                .gateway
                .is_some_and(|gateway| node_addresses.contains(&gateway))
        }))
    }

    fn owns_chain(&self, chain: &str) -> bool {
        chain.starts_with("FLANNEL-")
    }

    fn owns_rule(&self, rule: &Rule<'_>) -> bool {
        flannel_host::owns_rule(rule)
    }

    fn owns_file(&self, path: &str) -> bool {
        path.ends_with("-flannel.conflist")
    }

    fn owns_object(&self, _: &ObjectRef) -> bool {
        false
    }

    fn handles_annotation(&self, _: &str) -> bool {
        false
    }
}
