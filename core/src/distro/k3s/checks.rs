//! Finds the versions and settings of k3s with which a plan cannot move a range.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde_json::Value;

use super::edits::DropIn;
use super::host::{CLUSTER_CIDR, Host, Origin, RangeKey, SERVICE_CIDR};
use super::pod_range::{self, ALLOCATE_FLAG, CONTROLLER_MANAGER_ARGUMENTS, PAUSE};
use super::service_range::{API_SERVER_ARGUMENTS, FEATURE_GATE};
use super::{kubelet_files, not_on_k3s};
use crate::cidr;
use crate::distro::{MoveRequest, PodCidrAllocation};
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::snapshot::views::{ENDPOINT_SLICE, NODE, Node};
use crate::snapshot::{Snapshot, node_file};
use crate::text::counted;

/// The minor versions whose behaviour the plans were written for.
const KNOWN_MINORS: RangeInclusive<u32> = 28..=36;
/// The switches that leave a part out of a server.
const PARTIAL_SERVER_SWITCHES: [&str; 4] = [
    "disable-agent",
    "disable-apiserver",
    "disable-controller-manager",
    "disable-etcd",
];
/// The lists and flags with which a component gets a pod range other than `cluster-cidr`.
const POD_RANGE_OVERRIDES: [(&str, &str); 2] = [
    (CONTROLLER_MANAGER_ARGUMENTS, "cluster-cidr"),
    ("kube-proxy-arg", "cluster-cidr"),
];
const SERVICE_RANGE_OVERRIDES: [(&str, &str); 2] = [
    (API_SERVER_ARGUMENTS, "service-cluster-ip-range"),
    (CONTROLLER_MANAGER_ARGUMENTS, "service-cluster-ip-range"),
];

pub(super) fn check_move(snapshot: &Snapshot, request: &MoveRequest<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::from_iter(check_versions(snapshot)?);
    if request.adds_ipv6 {
        let remedy = "k3s supports dual stack only in a cluster that starts with both ranges.";
        findings.push(not_on_k3s("add IPv6", remedy));
    }
    if request.resizes_pod_cidrs {
        let remedy = "Leave `nodeBlockSize` out of the intent.";
        findings.push(not_on_k3s("change the size of the podCIDRs", remedy));
    }
    let names = Vec::from_iter(snapshot.all(NODE).map(|node| node.id.name.as_str()));
    findings.extend(check_hosts_can_be_read(snapshot, &names)?);
    if !findings.is_empty() {
        return Ok(findings);
    }

    let servers = Host::servers(snapshot)?;
    findings.extend(check_servers_are_whole(snapshot, &servers)?);
    let hosts = names.iter().map(|name| Host::require(snapshot, name));
    let hosts = hosts.collect::<Result<Vec<_>>>()?;
    if !request.pods.is_empty() {
        // A move pauses the allocation before it edits the first server, unless that is off anyway.
        let may_be_unfinished = pod_range::allocation(&servers) != PodCidrAllocation::On;
        let new = if may_be_unfinished { request.pods } else { &[] };
        findings.extend(check_servers_agree(&servers, CLUSTER_CIDR, new)?);
        findings.extend(check_set_once(&hosts, CLUSTER_CIDR, &POD_RANGE_OVERRIDES)?);
        findings.extend(check_flannel(&hosts, request.has_builtin_network));
        findings.extend(check_both_ranges_are_reachable(
            &hosts,
            request.has_builtin_network,
        ));
        findings.extend(check_pause_takes_effect(&servers));
    }
    if !request.services.is_empty() {
        let new = if request.is_service_move_unfinished {
            request.services
        } else {
            &[]
        };
        findings.extend(check_servers_agree(&servers, SERVICE_CIDR, new)?);
        findings.extend(check_set_once(
            &hosts,
            SERVICE_CIDR,
            &SERVICE_RANGE_OVERRIDES,
        )?);
        let old = Vec::from_iter(Host::distinct_ranges(&servers, SERVICE_CIDR)?);
        findings.extend(kubelet_files::check(&hosts, &old, request.services));
        findings.extend(check_drop_in_is_last(
            &servers,
            FEATURE_GATE,
            API_SERVER_ARGUMENTS,
        ));
    }
    Ok(findings)
}

pub(super) fn check_versions(snapshot: &Snapshot) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for object in snapshot.all(NODE) {
        let node: Node = object.view()?;
        let is_known = node
            .minor()
            .is_some_and(|minor| KNOWN_MINORS.contains(&minor));
        if node.has_had_kubelet() && !is_known {
            let version = node.status.node_info.kubelet_version;
            places.push(Place::object(&object.id).with_detail(version));
        }
    }
    let message = format!(
        "A plan knows how k3s behaves from 1.{} to 1.{}, and these nodes run another version.",
        KNOWN_MINORS.start(),
        KNOWN_MINORS.end()
    );
    let remedy = "Upgrade k3s if it is older, or kuberefit if k3s is newer.";
    Ok(Finding::new(Code::VersionUnsupported, message, remedy).if_found_at(places))
}

pub(super) fn check_hosts_can_be_read(
    snapshot: &Snapshot,
    names: &[&str],
) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for name in names {
        if Host::read(snapshot, name)?.is_none() {
            places.push(Place::object(&NODE.named("", name)));
        }
    }
    let message = "On these hosts, a plan cannot tell which settings k3s has. It needs one systemd \
        unit whose name starts with k3s, whose ExecStart is `k3s server` or `k3s agent`, and whose \
        configuration is a file on the host.";
    let remedy = "Run k3s as its installer sets it up under systemd, and remove any second unit.";
    Ok(Finding::new(Code::Unsupported, message, remedy).if_found_at(places))
}

/// The blocker for servers that lack a part. One without a kubelet has no Node, so the plan would
/// leave it out.
fn check_servers_are_whole(snapshot: &Snapshot, servers: &[Host<'_>]) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for server in servers {
        let switches = PARTIAL_SERVER_SWITCHES
            .iter()
            .filter_map(|name| server.switch(name));
        places.extend(switches.map(|entry| server.place_of(&entry)));
    }
    let api_slice = ENDPOINT_SLICE.named("default", "kubernetes");
    let mut api_servers = 1;
    if let Some(object) = snapshot.get(&api_slice) {
        api_servers = object.view::<Value>()?["endpoints"]
            .as_array()
            .map_or(1, Vec::len);
    }
    if api_servers > servers.len() {
        let detail = format!(
            "there are {}, and {} of servers",
            counted(api_servers, "API server"),
            counted(servers.len(), "Node")
        );
        places.push(Place::object(&api_slice).with_detail(detail));
    }
    let message = "A plan can move the ranges on k3s only if every server runs all of its parts, \
        including a kubelet.";
    let remedy = "Turn the parts on for the duration of the move.";
    Ok(Finding::new(Code::Unsupported, message, remedy).if_found_at(places))
}

/// The blocker for servers that have different ranges. `being_set` are the ranges that an
/// interrupted move may have given some of them.
fn check_servers_agree(
    servers: &[Host<'_>],
    key: RangeKey,
    being_set: &[IpNet],
) -> Result<Option<Finding>> {
    let mut ranges = Host::distinct_ranges(servers, key)?;
    ranges.retain(|range| !being_set.contains(range));
    let mut places = Vec::new();
    let mut counts = BTreeSet::new();
    let mut has_repeated_family = false;
    for server in servers {
        let settings = server.ranges(key)?;
        has_repeated_family |= has_two_of_one_family(settings.iter().map(|setting| setting.range));
        counts.insert(settings.len());
        places.extend(
            settings
                .into_iter()
                .map(|setting| setting.place.with_detail(setting.range)),
        );
    }
    // `check_set_once` reports a server that disagrees with itself.
    if has_repeated_family || (counts.len() <= 1 && !has_two_of_one_family(ranges)) {
        return Ok(None);
    }
    let message = format!(
        "The servers disagree about {}. An agent takes the value of whichever server it reaches.",
        key.name
    );
    let remedy =
        "Give every server the range that the cluster uses now, restart them, and plan again.";
    Ok(Some(
        Finding::new(Code::ServersDisagree, message, remedy).at(places),
    ))
}

fn has_two_of_one_family(ranges: impl IntoIterator<Item = IpNet>) -> bool {
    let mut ranges = Vec::from_iter(ranges);
    ranges.sort();
    ranges
        .windows(2)
        .any(|pair| cidr::same_family(pair[0], pair[1]))
}

fn check_set_once(
    hosts: &[Host<'_>],
    key: RangeKey,
    overrides: &[(&str, &str)],
) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for host in hosts {
        let settings = host.ranges(key)?;
        if has_two_of_one_family(settings.iter().map(|setting| setting.range)) {
            places.extend(
                settings
                    .into_iter()
                    .map(|setting| setting.place.with_detail(setting.range)),
            );
        }
        for (list, flag) in overrides {
            let entries = host.passed_flags(list, flag);
            let place = |entry| {
                host.place_of(entry)
                    .with_detail(format!("{flag} in {list}"))
            };
            places.extend(entries.iter().map(place));
        }
    }
    let message = format!(
        "These places set a range a second time. k3s adds the values of {} up, and a component's \
         own flag overrides them.",
        key.name
    );
    let remedy = format!(
        "Keep one {} on each server, restart k3s, and plan again.",
        key.name
    );
    Ok(Finding::new(Code::SetTwice, message, remedy).if_found_at(places))
}

/// Checks that k3s runs its own Flannel exactly if the cluster has no other network, and that this
/// Flannel takes its range from `cluster-cidr`.
fn check_flannel(hosts: &[Host<'_>], has_builtin_network: bool) -> Option<Finding> {
    let mut unexpected = Vec::new();
    for server in hosts.iter().filter(|host| host.role() == Some("server")) {
        let backend = server.value("flannel-backend");
        let runs_flannel = backend.as_ref().is_none_or(|entry| entry.text != "none");
        if runs_flannel != has_builtin_network {
            unexpected.push(backend.map_or(server.config_place(), |entry| server.place_of(&entry)));
        }
    }
    if !unexpected.is_empty() {
        let (message, remedy) = if has_builtin_network {
            (
                "k3s's Flannel is turned off, and there is no DaemonSet of Calico, Cilium or Flannel.",
                "Move the pods with the tools of the network that the cluster runs.",
            )
        } else {
            (
                "k3s's own Flannel runs beside another network.",
                "Set `flannel-backend: none` on every server, restart k3s on every node, and plan again.",
            )
        };
        return Some(Finding::new(Code::Unsupported, message, remedy).at(unexpected));
    }
    let own_configs = hosts
        .iter()
        .filter(|_| has_builtin_network)
        .filter_map(|host| Some(host.place_of(&host.value("flannel-conf")?)));
    let message =
        "With flannel-conf, Flannel takes its range from that file and not from cluster-cidr.";
    let remedy = "Remove the setting for the duration of the move, and restart k3s.";
    Finding::new(Code::SetTwice, message, remedy).if_found_at(own_configs)
}

/// The blocker for settings with which a node reaches only the pod range that it has started with.
fn check_both_ranges_are_reachable(
    hosts: &[Host<'_>],
    has_builtin_network: bool,
) -> Option<Finding> {
    let mut places = Vec::new();
    for host in hosts {
        let mut entries = Vec::new();
        if has_builtin_network {
            let backend = host.value("flannel-backend");
            entries.extend(
                backend
                    .filter(|entry| !["vxlan", "host-gw", "none"].contains(&entry.text.as_str())),
            );
            entries.extend(host.value_or_variable("vpn-auth", "K3S_VPN_AUTH"));
            entries.extend(host.value_or_variable("vpn-auth-file", "K3S_VPN_AUTH_FILE"));
        } else {
            // Under another network, a node's pods may move before or after its k3s restarts.
            let mode = host.value("egress-selector-mode");
            entries.extend(mode.filter(|entry| entry.text == "cluster"));
        }
        places.extend(entries.iter().map(|entry| host.place_of(entry)));
    }
    let (message, remedy) = if has_builtin_network {
        (
            "With WireGuard or a VPN, the nodes that have moved cannot reach the pods of the others.",
            "A plan can move the pods only with the flannel-backend vxlan or host-gw, and without vpn-auth.",
        )
    } else {
        (
            "With the egress-selector-mode cluster, the API server reaches only the pods of one range.",
            "Choose the mode agent for the duration of the move, and restart k3s on every node.",
        )
    };
    Finding::new(Code::Unsupported, message, remedy).if_found_at(places)
}

fn check_pause_takes_effect(servers: &[Host<'_>]) -> Vec<Finding> {
    if pod_range::allocation(servers) == PodCidrAllocation::Off {
        return Vec::new();
    }
    let mut places = Vec::new();
    for server in servers {
        let mut entries = server.passed_flags(CONTROLLER_MANAGER_ARGUMENTS, ALLOCATE_FLAG);
        entries.retain(|entry| matches!(entry.origin, Origin::Unit(_)));
        places.extend(entries.iter().map(|entry| server.place_of(entry)));
    }
    let message = format!(
        "The plan must turn {ALLOCATE_FLAG} off for a while, and these flags would override that."
    );
    let remedy = "Move the flag from the unit to k3s's configuration file, or remove it.";
    let mut findings =
        Vec::from_iter(Finding::new(Code::SetTwice, message, remedy).if_found_at(places));
    findings.extend(check_drop_in_is_last(
        servers,
        PAUSE,
        CONTROLLER_MANAGER_ARGUMENTS,
    ));
    findings
}

/// The blocker for drop-ins that come after one of the plan's, and have the same list.
fn check_drop_in_is_last(servers: &[Host<'_>], drop_in: DropIn, list: &str) -> Option<Finding> {
    let mut places = Vec::new();
    for server in servers {
        let own_path = drop_in.path(server);
        for (path, mapping) in &server.config {
            let has_list = mapping
                .get(list)
                .or(mapping.get(format!("{list}+")))
                .is_some();
            if has_list && *path > own_path {
                places.push(Place::whole_file(node_file(server.name, path)).with_detail(list));
            }
        }
    }
    let own_name = drop_in.file_name;
    let message =
        format!("The plan may write the drop-in {own_name}, and these would override it.");
    let remedy = format!("Rename them so that they sort before {own_name}.");
    Finding::new(Code::SetTwice, message, remedy).if_found_at(places)
}
