//! Pod networks: how each gives out addresses, and what it leaves on a host.
//!
//! A network never decides the order of a job, and never asks which distribution it runs on. To add
//! one, write a folder that implements [`Cni`], and list it in [`ALL`].

pub(crate) mod calico;
mod cilium;
pub(crate) mod flannel;
mod image_version;
mod node_subnets;
mod pools;

use std::net::IpAddr;

use ipnet::IpNet;

use crate::action::Action;
use crate::error::Result;
use crate::finding::Finding;
use crate::hostfile::firewall::Rule;
use crate::inputs::Inputs;
use crate::plan::{Change, Draft, Step};
use crate::ranges::RangeMove;
use crate::snapshot::views::{DAEMON_SET, Node};
use crate::snapshot::{Object, ObjectRef, Snapshot};
pub(crate) use node_subnets::{NetworkSettings, NodeSubnets, RangeOnHosts, SubnetChange, Towards};
pub(crate) use pools::{PoolAddition, PoolMove, PoolNetwork, PoolRequest, PoolSwitch};

use crate::hostfile::network::Route;
use crate::ranges::RangeSetting;

/// The supported networks that run as a DaemonSet. A distribution may also bring its own.
pub(crate) const ALL: &[&dyn Cni] = &[
    &calico::Calico,
    &calico::CalicoOperator,
    &cilium::Cilium::ClusterPool,
    &cilium::Cilium::Kubernetes,
    &flannel::Flannel::DaemonSet,
];

/// The DaemonSet name and the display name of each network that is recognised but not supported.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("kube-ovn-cni", "Kube-OVN"),
    ("kube-router", "kube-router"),
    ("canal", "Canal"),
    ("weave-net", "Weave Net"),
    ("antrea-agent", "Antrea"),
];

/// Says whether a route of a node belongs to the pod network.
pub(crate) type RouteFilter<'s> = Box<dyn Fn(&Route) -> bool + 's>;

pub(crate) trait Cni: Sync {
    fn name(&self) -> &'static str;

    /// Whether the snapshot has this network's DaemonSet.
    fn recognises(&self, snapshot: &Snapshot) -> bool;

    /// Why a plan cannot move the ranges, if the network is installed in a way that is not
    /// supported.
    fn unsupported_setup(&self, snapshot: &Snapshot) -> Result<Option<String>>;

    /// How pods move to a new range on this network.
    fn strategy(&self) -> Strategy<'_>;

    /// Whether a node's pods get their addresses from the Node's podCIDR.
    fn uses_pod_cidrs(&self) -> bool;

    /// Whether the network has no setting of its own for the pod range, and follows the
    /// distribution's.
    fn takes_range_from_distro(&self) -> bool {
        false
    }

    /// Whether the agent is a part of the kubelet's process, and so restarts only with it.
    fn runs_with_kubelet(&self) -> bool {
        false
    }

    /// The starts of the keys of the annotations that a recreated Node must not keep.
    fn annotations_to_drop(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether a pod can reach a Service at an external IP that no host has. A move of the Services
    /// keeps their old cluster IPs working in that way.
    fn lets_pods_reach_external_ips(&self, _snapshot: &Snapshot) -> Result<bool> {
        Ok(true)
    }

    /// Asks for the objects that a move of a range reads.
    fn request_inputs(&self, inputs: &mut Inputs<'_>);

    /// The pod ranges in the network's objects, such as its IPPools or its ConfigMap.
    fn range_settings(&self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>>;

    /// A feature of this installation, such as "Calico on BGP or IPIP", with which a move of the
    /// pods has never been tested on real components. The plan lists it in the risk `untried-path`.
    fn untried_feature(&self, snapshot: &Snapshot) -> Result<Option<String>>;

    /// Like [`untried_feature`](Self::untried_feature), for a move of the Services.
    fn untried_feature_for_services(&self, _snapshot: &Snapshot) -> Result<Option<String>> {
        Ok(None)
    }

    /// What the network needs before it can give the pods IPv6 addresses too.
    fn ipv6_requirements(&self, snapshot: &Snapshot) -> Result<Ipv6Requirements>;

    /// The steps that restart the network's agent on one node. The agent is its process on each
    /// node, such as calico-node or flanneld. `moves` is empty if no range moves on that node.
    fn restart_agent(&self, snapshot: &Snapshot, node: &str, moves: &[RangeMove]) -> AgentRestart;

    /// The replacement of the agent's pod on one node, if a plan can tell sooner than the kubelet
    /// that the new pod is ready. Otherwise the pod is replaced like any other.
    fn quick_agent_replacement(&self, _snapshot: &Snapshot, _node: &str) -> Option<Action> {
        None
    }

    /// The change that gives the network the API's new cluster IP, if replacing its pods does not.
    fn follow_api_address(
        &self,
        _snapshot: &Snapshot,
        _old: IpAddr,
        _new: IpAddr,
    ) -> Result<Option<Change>> {
        Ok(None)
    }

    /// The risk for policies that this network applies wrongly to calls to the Services' old IPs.
    fn check_calls_to_old_service_ips(&self, _snapshot: &Snapshot) -> Result<Option<Finding>> {
        Ok(None)
    }

    /// The step that waits until the agent works on a host that has just joined, if its Node can be
    /// Ready before that.
    fn await_agent(&self, _snapshot: &Snapshot, _host: &str) -> Result<Option<Step>> {
        Ok(None)
    }

    /// Adds what a reviewer must know if Nodes are deleted and created again.
    fn report_recreated_nodes(&self, draft: &mut Draft);

    /// The Node annotation that tells the agent which of the host's addresses to use, if the network
    /// has one. Without it, the agent chooses by its own settings and not by the Node's address.
    fn address_annotation(&self, address: IpAddr) -> Option<&'static str>;

    /// The blocker for an agent that is too old to read the [`address_annotation`](Self::address_annotation).
    fn check_reads_address_annotation(&self, snapshot: &Snapshot) -> Result<Option<Finding>>;

    /// The Node annotation in which the agent reports the address that it uses, if that shows
    /// whether the agent has followed a change of the node's address.
    fn reported_address_annotation(&self, node: &Node, address: IpAddr) -> Option<&'static str>;

    /// What the network writes on hosts and in the cluster.
    fn footprint(&self) -> &dyn Footprint;
}

pub(crate) enum Strategy<'a> {
    /// The network can have two pools at once. Pods move one at a time, wherever they are.
    SideBySide(&'a dyn PoolNetwork),
    /// A node is drained, and then gets its new subnet, or is switched to the new pool.
    NodeByNode(&'a dyn SubnetNetwork),
}

/// A network whose strategy is [`Strategy::NodeByNode`].
pub(crate) trait SubnetNetwork {
    /// Reads the network's settings and each node's subnet, for a move to the `new` ranges.
    fn survey<'s>(
        &'s self,
        snapshot: &'s Snapshot,
        new: &[IpNet],
    ) -> Result<Box<dyn NodeSubnets + 's>>;

    /// Whether its survey has a [`RangeOnHosts`], and so needs the hosts' rules and addresses.
    fn has_range_on_hosts(&self) -> bool {
        false
    }
}

#[derive(Default)]
pub(crate) struct Ipv6Requirements {
    /// A sentence that says why this installation cannot have IPv6, and one that says what to do.
    pub obstacle: Option<(String, &'static str)>,
    /// Whether the agent finds its interface by the default routes of both families.
    pub default_route: bool,
    /// Whether the pods share a bridge, whose traffic must pass through ip6tables.
    pub bridge_filtering: bool,
}

/// The restart of a network's agent on one node.
#[derive(Default)]
pub(crate) struct AgentRestart {
    /// The cleanup before the restart. The job runs it only on a drained node.
    pub clean_up_before: Vec<Step>,
    /// The restart, and any wait for its end.
    pub restart: Vec<Step>,
    /// The cleanup after the restart. The job runs it only on a drained node.
    pub clean_up_after: Vec<Step>,
}

/// Recognises the interfaces, routes, rules, files and objects that a pod network writes by itself.
/// A plan must not report them as the user's own mentions of a range, or take them for a network
/// outside the cluster.
pub(crate) trait Footprint {
    fn owns_interface(&self, name: &str) -> bool;

    /// A filter for the network's routes, apart from those that go through its own interfaces.
    fn routes<'s>(&self, snapshot: &'s Snapshot) -> Result<RouteFilter<'s>>;

    fn owns_chain(&self, chain: &str) -> bool;

    /// Whether the network wrote this firewall rule, although the chain is not one of its own.
    fn owns_rule(&self, rule: &Rule<'_>) -> bool;

    fn owns_file(&self, path: &str) -> bool;

    /// Whether an object is one of its records of allocated addresses.
    fn owns_object(&self, id: &ObjectRef) -> bool;

    /// Whether the network's operator generates this object, and keeps it up to date.
    fn generates(&self, _object: &Object) -> bool {
        false
    }

    /// Whether the search for mentions can skip this annotation, because the network writes it, or
    /// has its own check for old ranges in it.
    fn handles_annotation(&self, key: &str) -> bool;
}

/// Whether `owns` is true for the footprint of any supported network. All are tried, because a
/// cluster may have the leftovers of a network that it no longer runs.
pub(crate) fn any_footprint(owns: impl Fn(&dyn Footprint) -> bool) -> bool {
    ALL.iter().any(|network| owns(network.footprint()))
}

/// The supported network that has a DaemonSet in the cluster.
pub(crate) fn installed(snapshot: &Snapshot) -> Option<&'static dyn Cni> {
    ALL.iter()
        .copied()
        .find(|network| network.recognises(snapshot))
}

/// The name of an unsupported network that has a DaemonSet in the cluster.
pub(crate) fn unsupported_network(snapshot: &Snapshot) -> Option<&'static str> {
    let has_daemon_set = |name: &str| {
        snapshot
            .all(DAEMON_SET)
            .any(|object| object.id.name == name)
    };
    UNSUPPORTED
        .iter()
        .find(|(daemon_set, _)| has_daemon_set(daemon_set))
        .map(|(_, name)| *name)
}
