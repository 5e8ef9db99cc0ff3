//! Whether this is a cluster, and a change, that the recipe knows how to handle.

use ipnet::IpNet;

use super::sightings;
use super::survey::Survey;
use crate::error::Result;
use crate::hostfile::flags;
use crate::jobs::cordon;
use crate::plan::{Code, Finding, Place};
use crate::platform::microk8s::{self, KNOWN_MINORS};
use crate::platform::{self, Platform, calico, kubeadm};
use crate::snapshot::views::{CONFIG_MAP, DAEMON_SET, NODE, Node};
use crate::snapshot::{Snapshot, node_file};

const SCOPE: &str = "This version moves the ranges of kubeadm, and of MicroK8s 1.19 and later, under Flannel or Calico's manifest.";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Distribution {
    MicroK8s,
    Kubeadm,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cni {
    Calico,
    Flannel,
}

#[derive(Clone, Copy)]
pub(super) struct Setup {
    pub distribution: Distribution,
    pub cni: Cni,
}

impl Distribution {
    pub(super) fn name(self) -> &'static str {
        if self == Self::Kubeadm {
            "kubeadm"
        } else {
            "MicroK8s"
        }
    }
}

/// What the cluster runs, or the blocker that names it. `None` while the snapshot cannot say.
pub(super) fn detect(snapshot: &Snapshot) -> Result<Option<Result<Setup, Finding>>> {
    let unsupported = |message: &str| {
        Ok(Some(Err(
            Finding::new(Code::Unsupported, message, SCOPE).at(sightings::places(snapshot)?)
        )))
    };
    let distribution = match platform::detect(snapshot)? {
        _ if !snapshot.knows(NODE) => return Ok(None),
        Platform::MicroK8s => Distribution::MicroK8s,
        Platform::Other("kubeadm") => Distribution::Kubeadm,
        Platform::Other(name) => return unsupported(&format!("This cluster runs {name}.")),
        Platform::Unknown if !snapshot.knows(CONFIG_MAP) => return Ok(None),
        Platform::Unknown => {
            return unsupported(
                "There is no kubeadm-config, and no Node has the label or the files of MicroK8s.",
            );
        }
    };
    if calico::has_operator(snapshot) {
        return unsupported(
            "The Calico operator runs this cluster's network, and would revert any edit to a pool.",
        );
    }
    if let Some(name) = platform::other_cni(snapshot) {
        return unsupported(&format!("This cluster's network is {name}."));
    }
    let is_off = |node: &&str| {
        snapshot
            .file(&node_file(node, microk8s::NO_FLANNEL_LOCK))
            .is_some()
    };
    let cni = match (
        distribution,
        snapshot.get(&calico::agent()).is_some(),
        kubeadm::flannel_agent(snapshot).is_some(),
    ) {
        _ if !snapshot.knows(DAEMON_SET) => return Ok(None),
        (_, true, false) => Cni::Calico,
        (Distribution::Kubeadm, false, true) => Cni::Flannel,
        (Distribution::MicroK8s, false, false) if !snapshot.node_folders().iter().any(is_off) => {
            Cni::Flannel
        }
        (_, false, false) => {
            return unsupported(
                "This cluster's network is not a known one: there is no DaemonSet of Calico or Flannel.",
            );
        }
        _ => return unsupported("Flannel's DaemonSet runs beside another network."),
    };
    if cni == Cni::Calico && calico::has_only_v3_crds(snapshot) {
        return unsupported(
            "Calico keeps its pools in the CRDs of projectcalico.org/v3 here, not in crd.projectcalico.org.",
        );
    }
    if calico::cni_config(snapshot)?
        .is_some_and(|(_, config)| cni == Cni::Calico && config.contains("\"host-local\""))
    {
        return unsupported("Calico takes addresses from host-local here, not from its pools.");
    }
    Ok(Some(Ok(Setup { distribution, cni })))
}

pub(super) fn no_such_family(new: IpNet, what: &str) -> Finding {
    let message =
        format!("The {what} have no range of the family of {new}, and a plan only replaces one.");
    Finding::new(
        Code::Unsupported,
        message,
        "Leave it out. Making a cluster dual-stack is another job.",
    )
}

pub(super) fn unready(snapshot: &Snapshot) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for object in snapshot.all(NODE) {
        places.extend((!object.view::<Node>()?.is_ready()).then(|| Place::object(&object.id)));
    }
    let message =
        "These nodes are not Ready. The plan waits for every node, so it would stop halfway.";
    Ok(Finding::new(
        Code::NodeNotReady,
        message,
        "Repair them, or remove them from the cluster.",
    )
    .if_found_at(places))
}

pub(super) fn check_nodes(survey: &Survey<'_>) -> Result<Vec<Finding>> {
    let [
        mut too_old,
        mut unknown,
        mut allocating,
        mut configured,
        mut reset,
    ] = [const { Vec::new() }; 5];
    for host in survey
        .nodes
        .iter()
        .map(|node| &node.host)
        .filter(|_| survey.is_snap())
    {
        let place = || Place::object(&host.object.id);
        match host.node.minor() {
            Some(minor) if KNOWN_MINORS.contains(&minor) => {}
            Some(minor) if minor < *KNOWN_MINORS.start() => {
                too_old.push(place().with(format!("1.{minor}")))
            }
            _ => unknown.push(place().with(&host.node.status.node_info.kubelet_version)),
        }
        let flag = |path, name| {
            let found = survey
                .snapshot
                .read_node_file(host.name, path, |text| Ok(flags::value(text, name)))?;
            Result::<_>::Ok(found.flatten().map(|flag| {
                (
                    flag.value,
                    Place::file(node_file(host.name, path), flag.line),
                )
            }))
        };
        let is_on = |value: &str| !host.is_worker && flags::is_true(value);
        allocating.extend(
            flag(microk8s::CONTROLLER_MANAGER, "allocate-node-cidrs")?
                .filter(|(value, _)| is_on(value))
                .map(|(_, at)| at),
        );
        configured.extend(flag(microk8s::KUBE_PROXY, "config")?.map(|(_, at)| at));
        if host.refresh_resets_manifest(survey.snapshot) {
            reset.push(Place::file(
                node_file(host.name, microk8s::CNI_MANIFEST),
                None,
            ));
        }
    }
    let outside = |range: &String| {
        range.parse().is_ok_and(|range| {
            crate::cidr::same_family(range, survey.new) && !survey.new.contains(&range)
        })
    };
    if !survey
        .nodes
        .iter()
        .any(|node| node.host.node.spec.pod_cidr.as_ref().is_some_and(outside))
    {
        allocating.clear();
    }
    let cordoned = survey
        .nodes
        .iter()
        .filter(|node| cordon::mark(&node.host.node) == "keep" && survey.pods.count() > 0);
    let cordoned: Vec<Place> = cordoned
        .map(|node| Place::object(&node.host.object.id))
        .collect();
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
        cordon.if_found_at(cordoned),
        Finding::new(Code::Unsupported, "These nodes run a MicroK8s from before Calico.", SCOPE).if_found_at(too_old),
        Finding::new(
            Code::Unsupported,
            format!("The controller manager gives each Node a podCIDR, and would crash at start on one outside {}.", survey.new),
            "Calico does not use podCIDR. If nothing else does, remove this flag and plan again.",
        )
        .if_found_at(allocating),
        Finding::new(
            Code::UnknownVersion,
            format!("These nodes may keep the range elsewhere: the recipe knows MicroK8s up to 1.{}.", KNOWN_MINORS.end()),
            "Search /var/snap/microk8s/current on one of them for the old range, and compare with this plan.",
        )
        .if_found_at(unknown),
        unready(survey.snapshot)?,
Finding::new(
            Code::NotChecked,
            "kube-proxy reads a configuration file here, which overrides --cluster-cidr and which the plan does not edit.",
            format!("Set clusterCIDR in that file to {} before the nodes restart.", survey.new),
        )
        .if_found_at(configured),
        Finding::new(
            Code::RefreshResetsManifest,
            "A refresh to a later MicroK8s replaces this version of cni.yaml with the stock one, for 10.1.0.0/16. The pool stays.",
            "Plan again after each refresh, which puts the range back.",
        )
        .if_found_at(reset),
    ];
    Ok(findings.into_iter().flatten().collect())
}
