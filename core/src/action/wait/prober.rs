//! Tests the pod network with real pods, and removes them again.
//!
//! Each node gets a server pod. Once all of those have addresses, each node gets a client pod that
//! calls some of them. A client reports through its exit status, so the run needs no right to exec
//! or to read logs. A server that an earlier check has kept is used again.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::probe_pods::{self, ApiCall, Peer};
use crate::action::pods::ObservedPod;
use crate::action::request::NO_NAMESPACE;
use crate::action::{
    ApiPath, Context, Decision, Executor, Operation, ProbeNodes, Query, Right, Settings,
};
use crate::cidr;
use crate::error::Result;
use crate::ranges::RangeMove;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, Node, POD, Pod};

/// How many servers a client calls, starting with that of its own node.
const PEERS_PER_CLIENT: usize = 8;

/// What the probe pods must show once they have started.
#[derive(Clone, Copy)]
pub(super) struct ProbeTest<'a> {
    /// If this is set, each server pod must have an address that is in the new range's address
    /// family and outside the old ranges.
    pub ranges: Option<&'a RangeMove>,
    /// Whether the clients must also reach the API server by its DNS name.
    pub dns: bool,
}

pub(super) struct Prober<'a> {
    nodes: ProbeNodes<'a>,
    /// The nodes that get no probe, even if `nodes` includes them.
    left_out: &'a [String],
    /// Without a test, each client calls only the server on its own node.
    test: Option<ProbeTest<'a>>,
    /// The IP of a Service in front of the servers, which each client calls too.
    service: Option<IpAddr>,
    keeps_servers: bool,
    has_passed: bool,
    /// Why the last probe pod failed. It is reported while the replacement runs, since that will
    /// most likely fail in the same way.
    last_failure: Option<String>,
}

type PodsByNode<'s> = BTreeMap<String, ObservedPod<'s>>;

impl<'a> Prober<'a> {
    pub(super) fn new(nodes: ProbeNodes<'a>, test: Option<ProbeTest<'a>>) -> Self {
        Self {
            nodes,
            left_out: &[],
            test,
            service: None,
            keeps_servers: false,
            has_passed: false,
            last_failure: None,
        }
    }

    pub(super) fn leaving_out(self, left_out: &'a [String]) -> Self {
        Self { left_out, ..self }
    }

    pub(super) fn also_calling(self, service: IpAddr) -> Self {
        Self {
            service: Some(service),
            ..self
        }
    }

    pub(super) fn keeping_servers(self, keeps_servers: bool) -> Self {
        Self {
            keeps_servers,
            ..self
        }
    }

    /// The one node to probe, if there is only one. Other nodes may be probed at the same time.
    fn only_node(&self) -> Option<&str> {
        match self.nodes {
            ProbeNodes::Named([node]) | ProbeNodes::FirstIsDownBeforeRun([node]) => Some(node),
            _ => None,
        }
    }

    /// Deletes the pods after the check has passed. Nothing needs to wait until they are gone.
    fn clean_up(&self, observed: &Snapshot) -> Result<Decision> {
        let mut deletions = Vec::new();
        for object in observed.all(POD) {
            let probe = ObservedPod::read(object)?;
            let is_kept = self.keeps_servers && probe_pods::is_server(&probe.pod);
            if !is_kept && !probe.is_terminating() {
                deletions.push(Operation::delete(object));
            }
        }
        if deletions.is_empty() {
            return Ok(Decision::Done);
        }
        Ok(Decision::act(deletions))
    }

    pub(super) fn rights() -> Vec<Right> {
        let pods = ApiPath::all(POD, probe_pods::PROBE_NAMESPACE);
        let mut rights = Right::to(&["list", "create", "delete"], pods);
        rights.extend(Right::to(&["list"], ApiPath::all(NODE, NO_NAMESPACE)));
        rights
    }

    /// The nodes to probe. Windows nodes cannot run the image.
    fn node_names<'s>(&self, observed: &'s Snapshot) -> Result<Vec<&'s str>> {
        let mut names = Vec::new();
        for object in observed.all(NODE) {
            let labels = object.view::<Node>()?.metadata.labels;
            let is_windows = labels
                .get("kubernetes.io/os")
                .is_some_and(|os| os == "windows");
            let is_chosen = match self.nodes {
                ProbeNodes::All => true,
                ProbeNodes::Named(chosen) | ProbeNodes::FirstIsDownBeforeRun(chosen) => {
                    chosen.contains(&object.id.name)
                }
            };
            if is_chosen && !is_windows && !self.left_out.contains(&object.id.name) {
                names.push(object.id.name.as_str());
            }
        }
        Ok(names)
    }

    /// Returns `None` if each node has a pod that `is_far_enough`. Otherwise it decides to create the
    /// missing pods, or to wait. `create` is given the index of a node that has no pod.
    fn ensure_pods(
        &self,
        nodes: &[&str],
        pods: &PodsByNode<'_>,
        is_far_enough: fn(&Pod) -> bool,
        create: impl Fn(usize) -> Operation,
    ) -> Option<Decision> {
        let without_pod = (0..nodes.len()).filter(|&index| !pods.contains_key(nodes[index]));
        let creations: Vec<Operation> = without_pod.map(create).collect();
        if !creations.is_empty() {
            return Some(Decision::act(creations));
        }
        let late = nodes
            .iter()
            .map(|node| &pods[*node])
            .find(|observed| !is_far_enough(&observed.pod))?;
        Some(Decision::Wait(self.why_late(late)))
    }

    fn why_late(&self, late: &ObservedPod<'_>) -> String {
        if late
            .waiting_reason()
            .is_some_and(|reason| reason.contains("Image"))
        {
            return format!(
                "{}; set probeImage in the targets to an image that the nodes can pull",
                late.why_not_ready()
            );
        }
        if let Some(failure) = &self.last_failure {
            return failure.clone();
        }
        let node = &late.pod.spec.node_name;
        if late.pod.status.phase == "Running" {
            format!("the probe pod on {node} has not finished yet")
        } else {
            format!("the probe pod on {node} has not started yet")
        }
    }
}

impl Executor for Prober<'_> {
    fn queries(&self, settings: &Settings) -> Vec<Query> {
        let nodes = match self.only_node() {
            Some(node) => Query::list_one(&NODE.named(NO_NAMESPACE, node)),
            None => Query::list(NODE, NO_NAMESPACE),
        };
        let pods = probe_pods::probes_on(Some(&settings.probe_tag), self.only_node());
        vec![nodes, pods]
    }

    fn decide(&mut self, observed: &Snapshot, context: &Context<'_>) -> Result<Decision> {
        if self.has_passed {
            return self.clean_up(observed);
        }

        let mut servers = PodsByNode::new();
        let mut clients = PodsByNode::new();
        let mut deletions = Vec::new();
        for object in observed.all(POD) {
            let probe = ObservedPod::read(object)?;
            if probe.is_terminating() {
                continue;
            }
            let is_server = probe_pods::is_server(&probe.pod);
            let node = probe.pod.spec.node_name.clone();
            if probe.pod.status.phase == "Failed"
                || (is_server && probe.pod.is_finished_or_terminating())
            {
                self.last_failure = Some(failure_message(&probe.pod));
                deletions.push(Operation::delete(object));
            } else if is_server {
                servers.insert(node, probe);
            } else {
                clients.insert(node, probe);
            }
        }
        if !deletions.is_empty() {
            return Ok(Decision::act(deletions));
        }

        let nodes = self.node_names(observed)?;
        let create_server =
            |index: usize| probe_pods::create_server(context.settings, nodes[index]);
        if let Some(decision) = self.ensure_pods(&nodes, &servers, is_serving, create_server) {
            return Ok(decision);
        }
        let ranges = self.test.and_then(|test| test.ranges);
        let mut peers = Vec::new();
        for &node in &nodes {
            let address = server_address(&servers[node], ranges, context)?;
            peers.push(Peer {
                name: format!("a pod on {node}"),
                address,
            });
        }
        let (peer_count, api_call) = match self.test {
            None => (1, ApiCall::Skipped),
            Some(ProbeTest { dns: false, .. }) => (PEERS_PER_CLIENT, ApiCall::ByIp),
            Some(ProbeTest { dns: true, .. }) => (PEERS_PER_CLIENT, ApiCall::ByIpAndByName),
        };
        let service = self.service.map(|address| Peer {
            name: "the trial Service".into(),
            address,
        });
        let create_client = |index: usize| {
            let from_own_node_on = peers.iter().cycle().skip(index);
            let servers_to_call = from_own_node_on
                .take(peers.len().min(peer_count))
                .chain(&service);
            probe_pods::create_client(context.settings, nodes[index], servers_to_call, api_call)
        };
        if let Some(decision) = self.ensure_pods(&nodes, &clients, has_succeeded, create_client) {
            return Ok(decision);
        }
        self.has_passed = true;
        Ok(Decision::ObserveAgain)
    }
}

fn is_serving(server: &Pod) -> bool {
    server.status.phase == "Running" && !server.addresses().is_empty()
}

/// The kubelet reports a container's exit seconds before it reports the pod's phase.
fn has_succeeded(client: &Pod) -> bool {
    let containers = client.status.container_statuses.iter();
    let mut exits = containers.filter_map(|container| container.state.terminated.as_ref());
    client.status.phase == "Succeeded" || exits.any(|exit| exit.reason == "Completed")
}

/// The address at which to call a server pod. It is a conflict if the pod has none that `ranges`
/// allows, as when its only address is in an old range.
fn server_address(
    server: &ObservedPod<'_>,
    ranges: Option<&RangeMove>,
    context: &Context<'_>,
) -> Result<IpAddr> {
    let is_acceptable = |address: &IpAddr| {
        ranges.is_none_or(|ranges| {
            cidr::same_family((*address).into(), ranges.new) && !ranges.must_move(*address)
        })
    };
    if let Some(address) = server.pod.addresses().into_iter().find(is_acceptable) {
        return Ok(address);
    }
    let old = ranges
        .map(RangeMove::old_ranges_in_words)
        .unwrap_or_default();
    let found = format!(
        "{} on {} at {}",
        server.object.id, server.pod.spec.node_name, server.pod.status.pod_ip
    );
    Err(context.conflict(&format!("a new pod outside {old}"), &found))
}

fn failure_message(pod: &Pod) -> String {
    let mut causes = Vec::new();
    if let Some(terminated) = pod
        .status
        .container_statuses
        .iter()
        .find_map(|container| container.state.terminated.as_ref())
    {
        causes.extend([terminated.message.trim(), &terminated.reason]);
    }
    causes.push(&pod.status.reason);
    let cause = causes
        .into_iter()
        .find(|cause| !cause.is_empty())
        .unwrap_or("it ended");
    format!("the probe on {} failed: {cause}", pod.spec.node_name)
}
