//! The Cilium pod network, in its IPAM modes `cluster-pool` and `kubernetes`.
//!
//! A node keeps the block of addresses in its CiliumNode, whatever the settings say. So a move drains
//! one node at a time, deletes its CiliumNode, and restarts its agent.

mod checks;
mod config;
mod edits;
mod native_routing;
mod survey;

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::image_version::{self, Release};
use super::{
    AgentRestart, Cni, Footprint, Ipv6Requirements, NodeSubnets, RouteFilter, Strategy,
    SubnetNetwork,
};
use crate::action::RestartDaemonSet;
use crate::action::wait::{CILIUM_NODE, CiliumNodeMoved};
use crate::error::Result;
use crate::finding::Finding;
use crate::hostfile::firewall::Rule;
use crate::inputs::{Importance, Inputs};
use crate::plan::{Draft, Step};
use crate::ranges::{RangeMove, RangeSetting};
use crate::snapshot::views::{CONFIG_MAP, DAEMON_SET, Node};
use crate::snapshot::{Kind, Object, ObjectRef, Snapshot};
use config::Config;

const UNTRIED: &str = "Cilium's own agent";
/// The starts of the keys of the Node annotations in which an agent records its addresses.
const ANNOTATIONS: [&str; 2] = ["network.cilium.io/", "io.cilium.network."];
const POLICY: Kind = Kind::new("cilium.io/v2", "CiliumNetworkPolicy");
const CLUSTER_POLICY: Kind = Kind::new("cilium.io/v2", "CiliumClusterwideNetworkPolicy");
/// From this release, CiliumCIDRGroup is served as v2.
const FIRST_WITH_STABLE_CIDR_GROUPS: Release = (1, 18);
/// The other kinds that can name a range.
const KINDS_WITH_RANGES: [Kind; 4] = [
    POLICY,
    CLUSTER_POLICY,
    Kind::new("cilium.io/v2", "CiliumEgressGatewayPolicy"),
    Kind::new("cilium.io/v2", "CiliumNodeConfig"),
];

/// Where each node's block comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cilium {
    /// Cilium's operator takes it from the ranges in Cilium's ConfigMap.
    ClusterPool,
    /// It is the Node's podCIDR.
    Kubernetes,
}

fn daemon_set(snapshot: &Snapshot) -> Option<&Object> {
    snapshot
        .all(DAEMON_SET)
        .find(|object| object.id.name == "cilium")
}

impl Cni for Cilium {
    fn name(&self) -> &'static str {
        "Cilium"
    }

    // `ClusterPool` also stands for the modes that are not supported, and reports them.
    fn recognises(&self, snapshot: &Snapshot) -> bool {
        if daemon_set(snapshot).is_none() {
            return false;
        }
        let is_kubernetes =
            Config::read(snapshot).is_ok_and(|config| config.ipam() == "kubernetes");
        is_kubernetes == (*self == Self::Kubernetes)
    }

    fn unsupported_setup(&self, snapshot: &Snapshot) -> Result<Option<String>> {
        let config = Config::read(snapshot)?;
        if snapshot.knows(CONFIG_MAP) && snapshot.get(&config.id).is_none() {
            return Ok(Some(format!(
                "This cluster's network is Cilium, but there is no {}.",
                config.id
            )));
        }
        let ipam = config.ipam();
        if !["cluster-pool", "kubernetes"].contains(&ipam) {
            return Ok(Some(format!(
                "This cluster's network is Cilium, in the IPAM mode {ipam}."
            )));
        }
        let chained = config.get("cni-chaining-mode");
        let chained = chained.filter(|mode| !["none", "portmap"].contains(mode));
        Ok(chained
            .map(|mode| format!("Cilium is chained to another network here, in the mode {mode}.")))
    }

    fn strategy(&self) -> Strategy<'_> {
        Strategy::NodeByNode(self)
    }

    fn uses_pod_cidrs(&self) -> bool {
        *self == Self::Kubernetes
    }

    fn takes_range_from_distro(&self) -> bool {
        *self == Self::Kubernetes
    }

    // An agent would take its old block from these.
    fn annotations_to_drop(&self) -> &'static [&'static str] {
        &ANNOTATIONS
    }

    // In kube-proxy's place, Cilium translates a pod's call to an external IP only on the host that
    // has that address.
    fn lets_pods_reach_external_ips(&self, snapshot: &Snapshot) -> Result<bool> {
        let config = Config::read(snapshot)?;
        let replaces_kube_proxy = config.get("kube-proxy-replacement");
        Ok(replaces_kube_proxy.is_none_or(|mode| ["false", "disabled"].contains(&mode)))
    }

    fn check_calls_to_old_service_ips(&self, snapshot: &Snapshot) -> Result<Option<Finding>> {
        checks::check_egress_policies(snapshot)
    }

    fn request_inputs(&self, inputs: &mut Inputs<'_>) {
        inputs.request_objects(Importance::Required, &[CONFIG_MAP, CILIUM_NODE]);
        inputs.request_objects(Importance::ForChecks, &KINDS_WITH_RANGES);
        let release = daemon_set(inputs.snapshot)
            .and_then(|object| image_version::of_daemon_set(object).ok()?);
        let api_version = match release {
            Some(release) if release < FIRST_WITH_STABLE_CIDR_GROUPS => "cilium.io/v2alpha1",
            _ => "cilium.io/v2",
        };
        let cidr_group = Kind::new(api_version, "CiliumCIDRGroup");
        inputs.request_objects(Importance::ForChecks, &[cidr_group]);
    }

    fn range_settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>> {
        match self {
            Self::ClusterPool => Config::read(snapshot)?.pool_settings(),
            Self::Kubernetes => Ok(Vec::new()),
        }
    }

    fn untried_feature(&self, _: &Snapshot) -> Result<Option<String>> {
        Ok(Some(UNTRIED.into()))
    }

    fn untried_feature_for_services(&self, _: &Snapshot) -> Result<Option<String>> {
        Ok(Some(UNTRIED.into()))
    }

    fn ipv6_requirements(&self, _: &Snapshot) -> Result<Ipv6Requirements> {
        let cause = "A plan cannot add IPv6 under Cilium.".to_owned();
        let remedy =
            "Set ipv6.enabled in Cilium's values, and give the control plane both ranges, by hand.";
        Ok(Ipv6Requirements {
            obstacle: Some((cause, remedy)),
            ..Ipv6Requirements::default()
        })
    }

    fn restart_agent(&self, snapshot: &Snapshot, node: &str, _: &[RangeMove]) -> AgentRestart {
        let restart = daemon_set(snapshot).map(|object| {
            let why = "The agent takes its node's block and addresses only when it starts.";
            Step::new(
                "restart-cilium",
                why,
                RestartDaemonSet::new(object.id.clone(), Some(node)),
            )
        });
        AgentRestart {
            restart: Vec::from_iter(restart),
            ..AgentRestart::default()
        }
    }

    // Nothing to add: the nodes are drained anyway.
    fn report_recreated_nodes(&self, _: &mut Draft) {}

    // The agent takes the Node's own address.
    fn address_annotation(&self, _: IpAddr) -> Option<&'static str> {
        None
    }

    fn check_reads_address_annotation(&self, _: &Snapshot) -> Result<Option<Finding>> {
        Ok(None)
    }

    fn reported_address_annotation(&self, _: &Node, _: IpAddr) -> Option<&'static str> {
        None
    }

    fn footprint(&self) -> &dyn Footprint {
        self
    }
}

impl SubnetNetwork for Cilium {
    fn survey<'s>(
        &'s self,
        snapshot: &'s Snapshot,
        new: &[IpNet],
    ) -> Result<Box<dyn NodeSubnets + 's>> {
        Ok(Box::new(survey::Survey::take(*self, snapshot, new)?))
    }
}

impl Footprint for Cilium {
    fn owns_interface(&self, name: &str) -> bool {
        // LXC's own bridge is called lxcbr0.
        name.starts_with("cilium_") || (name.starts_with("lxc") && !name.starts_with("lxcbr"))
    }

    // With native routing, each host may have a route to each other node's block.
    fn routes<'s>(&self, snapshot: &'s Snapshot) -> Result<RouteFilter<'s>> {
        let mut blocks = BTreeSet::new();
        for object in snapshot.all(CILIUM_NODE) {
            blocks.extend(CiliumNodeMoved::blocks_of(object)?);
        }
        Ok(Box::new(move |route| blocks.contains(&route.destination)))
    }

    fn owns_chain(&self, chain: &str) -> bool {
        chain.starts_with("CILIUM_") || chain.starts_with("OLD_CILIUM_")
    }

    fn owns_rule(&self, _: &Rule<'_>) -> bool {
        false
    }

    fn owns_file(&self, path: &str) -> bool {
        path.ends_with("-cilium.conflist")
    }

    fn owns_object(&self, id: &ObjectRef) -> bool {
        id.is(CILIUM_NODE)
    }

    fn handles_annotation(&self, key: &str) -> bool {
        ANNOTATIONS.iter().any(|start| key.starts_with(start))
    }
}
