//! Finds the settings that would break a `kubeadm join` because they no longer fit: a `--node-ip`
//! that the host has lost, an API endpoint that has moved, and a `resolvConf` from another OS.

use std::net::{IpAddr, SocketAddr};

use super::config::{self, EXTRA_FLAGS_FILES, KUBEADM_FLAGS_FILE};
use super::has_control_plane_label;
use super::static_pod::API_SERVER;
use crate::action::host::JoinSettings;
use crate::distro::joining_host::JoiningHost;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::inputs::{Importance, Inputs};
use crate::plan::Draft;
use crate::snapshot::views::{CONFIG_MAP, NODE, Node, WithMetadata};
use crate::snapshot::{ADDRESSES, KUBELET_UNIT_FLAGS, Presence, Snapshot, node_file, node_output};
use crate::text::{self, listed};

pub(super) const NODE_IP_FLAG: &str = "node-ip";
/// The file that `kubeadm init` names in the kubelets' configuration if its host runs systemd-resolved.
const RESOLVED_FILE: &str = "/run/systemd/resolve/resolv.conf";
const ADVERTISED_ENDPOINT: &str = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint";

pub(super) fn request_inputs(inputs: &mut Inputs<'_>, host: &str) {
    inputs.request_output(Importance::Optional, host, ADDRESSES, &["ip", "-j", "addr"]);
    inputs.request_files(Importance::Optional, host, &[RESOLVED_FILE]);
}

/// The IP address in an endpoint such as `192.0.2.1:6443`. It is `None` for a DNS name.
pub(super) fn endpoint_address(endpoint: &str) -> Option<IpAddr> {
    Some(endpoint.parse::<SocketAddr>().ok()?.ip())
}

/// The addresses in a value of `--node-ip`, apart from `0.0.0.0` and `::`, which only choose a family.
pub(super) fn node_ips(value: &str) -> Vec<IpAddr> {
    let addresses = value.split(',').filter_map(|word| word.parse().ok());
    addresses
        .filter(|address: &IpAddr| !address.is_unspecified())
        .collect()
}

/// Drops a `--node-ip` that the host no longer has from the flags that the join carries over.
/// Returns the address that the host's own flags still give the kubelet, if any.
pub(super) fn drop_stale_node_ip(
    snapshot: &Snapshot,
    host_name: &str,
    wanted: Option<IpAddr>,
    join: &mut JoinSettings,
    draft: &mut Draft,
) -> Result<Option<IpAddr>> {
    let host = JoiningHost::read(snapshot, host_name)?;
    let is_stale = |value: &str| node_ips(value).into_iter().any(|ip| host.has_lost(ip));
    let is_stale_flag =
        |(flag, value): &mut (String, String)| flag == NODE_IP_FLAG && is_stale(value);
    for (_, value) in join.kubelet_args.extract_if(.., is_stale_flag) {
        let message = format!(
            "The kubelet's flags give it the address {value}, which the host no longer has. The \
             join leaves that flag out."
        );
        let remedy = "Nothing, unless the host should have that address.";
        let place = Place::whole_file(node_file(host_name, KUBEADM_FLAGS_FILE));
        draft.add_findings([Finding::new(Code::KubeletFlagChanged, message, remedy).at([place])]);
    }
    let mut carried = join.kubelet_args.iter();
    let carried = carried.rfind(|(flag, _)| flag == NODE_IP_FLAG);
    let mut address = carried.and_then(|(_, value)| node_ips(value).first().copied());

    // A reset keeps the systemd unit and these files, and their flags override those of the join.
    let mut paths = vec![node_output(host_name, KUBELET_UNIT_FLAGS)];
    paths.extend(EXTRA_FLAGS_FILES.map(|path| node_file(host_name, path)));
    for path in paths {
        let content = text::decode(snapshot.file(&path).unwrap_or_default())
            .map_err(|error| error.in_file(&path))?;
        let Some((value, line)) = find_node_ip(&content) else {
            continue;
        };
        let addresses = node_ips(&value);
        let problem = if is_stale(&value) {
            "which the host no longer has"
        } else if wanted.is_some_and(|wanted| !addresses.contains(&wanted)) {
            "which would override the intent's `address`"
        } else {
            address = addresses.first().copied().or(address);
            continue;
        };
        let message = format!("This flag gives the kubelet the address {value}, {problem}.");
        let remedy = "Correct or remove --node-ip on the host, and capture again. `systemctl cat \
            kubelet` lists the files that can have it.";
        let place = Place::file(path, line);
        draft.add_findings([Finding::new(Code::AddressUnusable, message, remedy).at([place])]);
    }
    Ok(address)
}

/// The last value of `--node-ip` in a file of variables, and its line.
fn find_node_ip(file: &str) -> Option<(String, usize)> {
    let mut found = None;
    for line in text::lines(file).filter(|line| !line.text.trim_start().starts_with('#')) {
        let words = line.text.split(['=', ' ', '\t', '"', '\'']);
        let mut words = words.filter(|word| !word.is_empty());
        while words.any(|word| word == "--node-ip") {
            found = words.next().map(|value| (value.to_owned(), line.number));
        }
    }
    found
}

/// Gives the kubelet `/etc/resolv.conf` if the cluster's configuration names a file that a capture
/// did not find on this host. No pod could start there otherwise.
pub(super) fn replace_missing_resolv_conf(
    snapshot: &Snapshot,
    host_name: &str,
    join: &mut JoinSettings,
) -> Result<Option<Finding>> {
    const FLAG: &str = "resolv-conf";
    let source = config::kubelet_defaults();
    let is_configured = source.read(snapshot)?["resolvConf"] == RESOLVED_FILE;
    let is_absent = matches!(
        snapshot.presence(host_name, RESOLVED_FILE),
        Presence::Absent
    );
    let has_flag = join.kubelet_args.iter().any(|(flag, _)| flag == FLAG);
    if !is_configured || !is_absent || has_flag {
        return Ok(None);
    }
    join.kubelet_args
        .push((FLAG.into(), "/etc/resolv.conf".into()));
    let message = format!(
        "The cluster's kubelets read {RESOLVED_FILE}, which this host does not have. Its kubelet \
         gets --{FLAG}=/etc/resolv.conf."
    );
    let remedy = "Check that /etc/resolv.conf on the host names a server that pods can reach.";
    let place = source.place().with_detail("resolvConf");
    Ok(Some(
        Finding::new(Code::KubeletFlagChanged, message, remedy).at([place]),
    ))
}

/// The risk that `cluster-info` names an endpoint that the cluster has left. People who change a
/// control plane's address by hand often miss that ConfigMap, because only a join reads it.
pub(super) fn check_endpoint(snapshot: &Snapshot, endpoint: &str) -> Result<Option<Finding>> {
    let configuration = config::cluster_configuration().read(snapshot)?;
    let shared_endpoint = configuration["controlPlaneEndpoint"]
        .as_str()
        .unwrap_or_default();
    let control_planes = control_plane_addresses(snapshot)?;
    let is_control_plane =
        endpoint_address(endpoint).is_some_and(|ip| control_planes.contains(&ip));
    let host_of = |endpoint: &str| without_port(endpoint).to_ascii_lowercase();
    let present = if is_control_plane {
        return Ok(None);
    } else if !shared_endpoint.is_empty() && host_of(shared_endpoint) != host_of(endpoint) {
        format!("the controlPlaneEndpoint in kubeadm-config is {shared_endpoint}")
    } else if shared_endpoint.is_empty()
        && endpoint_address(endpoint).is_some()
        && !control_planes.is_empty()
    {
        format!("the control plane is at {}", listed(control_planes))
    } else {
        return Ok(None);
    };
    let message = format!(
        "cluster-info sends a joining node to {endpoint}, but {present}. If nothing answers there \
         any more, the join fails."
    );
    let remedy = "Correct `server` in the ConfigMap's kubeconfig, and capture again.";
    let place = Place::object(&CONFIG_MAP.named("kube-public", "cluster-info"));
    let mut finding = Finding::new(Code::EndpointStale, message, remedy).at([place]);
    finding.commands = vec!["kubectl -n kube-public edit configmap cluster-info".into()];
    Ok(Some(finding))
}

fn without_port(endpoint: &str) -> &str {
    let host = match endpoint.rsplit_once(':') {
        Some((host, _)) if !host.contains(':') || host.ends_with(']') => host,
        _ => endpoint,
    };
    host.trim_matches(['[', ']'])
}

/// The addresses of the control plane Nodes, and those that their API servers advertise.
fn control_plane_addresses(snapshot: &Snapshot) -> Result<Vec<IpAddr>> {
    let mut addresses = Vec::new();
    for object in snapshot.all(NODE) {
        let node: Node = object.view()?;
        if !has_control_plane_label(&node.metadata.labels) {
            continue;
        }
        addresses.extend(node.ips());
        if let Some(pod) = snapshot.get(&API_SERVER.mirror_pod(&object.id.name)) {
            let annotations = pod.view::<WithMetadata>()?.metadata.annotations;
            let advertised = annotations.get(ADVERTISED_ENDPOINT);
            addresses.extend(advertised.and_then(|endpoint| endpoint_address(endpoint)));
        }
    }
    addresses.sort();
    addresses.dedup();
    Ok(addresses)
}
