//! The risk for a move that has never run on the real components. `docs/platforms.md` lists those that have.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::{Cni, Distribution, Setup};
use crate::error::Result;
use crate::intent::ChangeCidr;
use crate::plan::{Action, Code, Draft, Finding};
use crate::platform::kubeadm::{self, Home};
use crate::platform::{self, calico};
use crate::snapshot::Snapshot;
use crate::text::listed;

/// The minor versions that the lab runs.
const TRIED_MINORS: RangeInclusive<u32> = 30..=34;

pub(super) fn check(
    snapshot: &Snapshot,
    setup: Setup,
    change: &ChangeCidr,
    draft: &Draft,
) -> Result<Option<Finding>> {
    let mut paths = match setup.distribution {
        Distribution::MicroK8s => vec!["MicroK8s's own snap".to_owned()],
        Distribution::Kubeadm => on_kubeadm(snapshot, setup.cni, change)?,
    };
    if change
        .pods
        .iter()
        .chain(&change.services)
        .any(|new| new.addr().is_ipv6())
    {
        paths.push("an IPv6 range".into());
    }
    if draft
        .steps()
        .any(|step| step.action == Action::RenewPods { at_once: true })
    {
        paths.push("Services that cannot keep their old addresses meanwhile".into());
    }
    if paths.is_empty() {
        return Ok(None);
    }
    let message = format!("This move has never been run with {}.", listed(paths));
    Ok(Some(Finding::new(
        Code::UntriedPath,
        message,
        "Try it on a spare cluster first.",
    )))
}

fn on_kubeadm(snapshot: &Snapshot, cni: Cni, change: &ChangeCidr) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    if kubeadm::control_planes(snapshot)?.len() > 1 {
        paths.push("several control planes".to_owned());
    }
    if let Some(mode) = Home::proxy().read(snapshot)?["mode"]
        .as_str()
        .filter(|mode| !["", "iptables"].contains(mode))
    {
        paths.push(format!("kube-proxy in {mode} mode"));
    }
    match platform::minor(snapshot)? {
        Some(minor) if TRIED_MINORS.contains(&minor) => {}
        Some(minor) => paths.push(format!("Kubernetes 1.{minor}")),
        None => paths.push("this version of Kubernetes".into()),
    }
    if !change.pods.is_empty() {
        paths.extend(match cni {
            Cni::Flannel => of_flannel(snapshot)?,
            Cni::Calico => of_calico(snapshot)?,
        });
    }
    Ok(paths)
}

fn of_flannel(snapshot: &Snapshot) -> Result<Option<String>> {
    let settings = Home::flannel(snapshot).map_or(Ok(Value::Null), |home| home.read(snapshot))?;
    if settings["EnableNFTables"] == true {
        return Ok(Some("Flannel's nftables rules".into()));
    }
    let backend = settings["Backend"]["Type"].as_str().unwrap_or("udp");
    Ok((!["vxlan", "host-gw"].contains(&backend)).then(|| format!("Flannel's {backend} backend")))
}

fn of_calico(snapshot: &Snapshot) -> Result<Option<String>> {
    let pools = calico::pools(snapshot)?;
    let uses_bgp = pools
        .iter()
        .any(|pool| !pool.is_for_load_balancers() && !pool.uses_vxlan());
    Ok(uses_bgp.then(|| "Calico on BGP or IPIP".into()))
}
