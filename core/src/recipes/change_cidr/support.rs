//! Whether this is a cluster, and a change, that the recipe knows how to handle.

use ipnet::IpNet;

use super::survey::Survey;
use crate::error::Result;
use crate::hostfile::flags;
use crate::intent::ChangeCidr;
use crate::plan::{Code, Finding, Place};
use crate::platform::microk8s::{self, KNOWN_MINORS};
use crate::platform::{self, Platform, calico};
use crate::snapshot::views::{DAEMON_SET, NODE};
use crate::snapshot::{Snapshot, node_file};

const SCOPE: &str =
    "This version moves the IPv4 pod range of MicroK8s 1.19 and later, with the Calico that it bundles.";

pub(super) fn check(snapshot: &Snapshot, change: &ChangeCidr) -> Result<Option<Finding>> {
    let unsupported = |message: &str| Ok(Some(Finding::new(Code::Unsupported, message, SCOPE)));
    if let Some(range) = change.services.first() {
        return unsupported(&format!("The Services cannot be moved to {range}."));
    }
    if let Some(range) = change.pods.iter().find(|range| matches!(range, IpNet::V6(_))) {
        return unsupported(&format!("The pods cannot be moved to {range}, which is IPv6."));
    }
    if !snapshot.knows(NODE) {
        return Ok(None);
    }
    match platform::detect(snapshot)? {
        Platform::MicroK8s => {}
        Platform::Other(name) => return unsupported(&format!("This cluster runs {name}.")),
        Platform::Unknown => return unsupported("No Node in the snapshot has the label or the files of MicroK8s."),
    }
    if calico::has_operator(snapshot) {
        return unsupported("The Calico operator runs this cluster's network, and would revert any edit to a pool.");
    }
    if let Some(name) = platform::other_cni(snapshot) {
        return unsupported(&format!("This cluster's network is {name}."));
    }
    if snapshot.knows(DAEMON_SET) && snapshot.get(&calico::agent()).is_none() {
        let agent = calico::agent();
        return unsupported(&format!(
            "There is no {agent}. With ha-cluster off, MicroK8s runs Flannel instead of Calico."
        ));
    }
    if calico::cni_config(snapshot)?.is_some_and(|(_, config)| config.contains("\"host-local\"")) {
        return unsupported("Calico takes addresses from host-local here, not from its pools.");
    }
    Ok(None)
}

pub(super) fn check_nodes(survey: &Survey<'_>) -> Result<Vec<Finding>> {
    let [mut too_old, mut unknown, mut not_ready, mut allocating, mut configured, mut reset] =
        [const { Vec::new() }; 6];
    for host in survey.nodes.iter().map(|node| &node.host) {
        let place = || Place::object(&host.object.id);
        match host.node.minor() {
            Some(minor) if KNOWN_MINORS.contains(&minor) => {}
            Some(minor) if minor < *KNOWN_MINORS.start() => too_old.push(place().with(format!("1.{minor}"))),
            _ => unknown.push(place().with(&host.node.status.node_info.kubelet_version)),
        }
        not_ready.extend((!host.node.is_ready()).then(place));
        let flag = |path, name| {
            let found = survey.snapshot.read_node_file(host.name, path, |text| Ok(flags::value(text, name)))?;
            Result::<_>::Ok(
                found.flatten().map(|flag| (flag.value, Place::file(node_file(host.name, path), flag.line))),
            )
        };
        let is_on = |value: &str| !host.is_worker && !["false", "f", "0"].contains(&&*value.to_lowercase());
        allocating.extend(
            flag(microk8s::CONTROLLER_MANAGER, "allocate-node-cidrs")?
                .filter(|(value, _)| is_on(value))
                .map(|(_, at)| at),
        );
        configured.extend(flag(microk8s::KUBE_PROXY, "config")?.map(|(_, at)| at));
        if host.refresh_resets_manifest(survey.snapshot) {
            reset.push(Place::file(node_file(host.name, microk8s::CNI_MANIFEST), None));
        }
    }
    let outside =
        |range: &String| range.parse().is_ok_and(|range| matches!(range, IpNet::V4(_)) && !survey.new.contains(&range));
    if !survey.nodes.iter().any(|node| node.host.node.spec.pod_cidr.as_ref().is_some_and(outside)) {
        allocating.clear();
    }
    let cordoned = survey.nodes.iter().filter(|node| node.host.node.spec.unschedulable && !survey.pods.is_empty());
    let cordoned: Vec<Place> = cordoned.map(|node| Place::object(&node.host.object.id)).collect();
    let cordon = match cordoned.len() == survey.nodes.len() {
        true => Finding::new(
            Code::NoSchedulableNode,
            "Every node is cordoned, so no evicted pod would come back.",
            "Uncordon them.",
        ),
        false => Finding::new(
            Code::NodeCordoned,
            "These nodes are cordoned. A pod evicted from one stays Pending unless it fits on another, and the plan waits for it.",
            "Uncordon them, unless their pods can run elsewhere.",
        ),
    };
    let findings = [
        cordon.wherever(cordoned),
        Finding::new(Code::Unsupported, "These nodes run a MicroK8s from before Calico.", SCOPE).wherever(too_old),
        Finding::new(
            Code::Unsupported,
            format!("The controller manager gives each Node a podCIDR, and would crash at start on one outside {}.", survey.new),
            "Calico does not use podCIDR. If nothing else does, remove this flag and plan again.",
        )
        .wherever(allocating),
        Finding::new(
            Code::UnknownVersion,
            format!("These nodes may keep the range elsewhere: the recipe knows MicroK8s up to 1.{}.", KNOWN_MINORS.end()),
            "Search /var/snap/microk8s/current on one of them for the old range, and compare with this plan.",
        )
        .wherever(unknown),
        Finding::new(
            Code::NodeNotReady,
            "These nodes are not Ready. The plan waits for every node, so it would stop halfway.",
            "Repair them, or remove them from the cluster.",
        )
        .wherever(not_ready),
        Finding::new(
            Code::NotChecked,
            "kube-proxy reads a configuration file here, which overrides --cluster-cidr and which the plan does not edit.",
            format!("Set clusterCIDR in that file to {} before the nodes restart.", survey.new),
        )
        .wherever(configured),
        Finding::new(
            Code::RefreshResetsManifest,
            "A refresh to a later MicroK8s replaces this version of cni.yaml with the stock one, for 10.1.0.0/16. The pool stays.",
            "Plan again after each refresh, which puts the range back.",
        )
        .wherever(reset),
    ];
    Ok(findings.into_iter().flatten().collect())
}
