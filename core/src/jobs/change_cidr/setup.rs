//! Which distribution and pod network a cluster runs, and whether a plan can move their ranges.

use super::range_locations;
use crate::cni::Cni;
use crate::distro::Distro;
use crate::distro::Platform;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::ranges::RangeSetting;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{CONFIG_MAP, DAEMON_SET, NODE};
use crate::{cni, distro};

#[derive(Clone, Copy)]
pub(super) struct Setup {
    pub distro: &'static dyn Distro,
    pub network: &'static dyn Cni,
    /// Whether the network comes with the distribution, and so has no DaemonSet.
    pub has_builtin_network: bool,
}

impl Setup {
    /// The pod ranges that the network is configured with, by its own settings or the distribution's.
    pub(super) fn network_ranges(self, snapshot: &Snapshot) -> Result<Vec<RangeSetting>> {
        if self.network.takes_range_from_distro() {
            return self.distro.pod_range().settings(snapshot);
        }
        self.network.range_settings(snapshot)
    }
}

pub(super) enum Detection {
    Supported(Setup),
    /// The string is a sentence that says why.
    Unsupported(String),
    /// The snapshot does not have enough to tell.
    InputsMissing,
}

fn unsupported_because(reason: impl Into<String>) -> Result<Detection> {
    Ok(Detection::Unsupported(reason.into()))
}

pub(super) fn detect(snapshot: &Snapshot) -> Result<Detection> {
    if !snapshot.knows(NODE) {
        return Ok(Detection::InputsMissing);
    }
    match distro::detect(snapshot)? {
        Platform::Supported(distro) => detect_network(snapshot, distro),
        Platform::Unsupported(name) => unsupported_because(format!("This cluster runs {name}.")),
        Platform::Unknown if !snapshot.knows(CONFIG_MAP) => Ok(Detection::InputsMissing),
        Platform::Unknown => {
            unsupported_because("There is no kubeadm-config, and no Node is of k3s or MicroK8s.")
        }
    }
}

fn detect_network(snapshot: &Snapshot, distro: &'static dyn Distro) -> Result<Detection> {
    let mut installed = cni::ALL.to_vec();
    installed.retain(|network| network.recognises(snapshot));
    if let Some(name) = cni::unsupported_network(snapshot) {
        return unsupported_because(format!("This cluster's network is {name}."));
    }
    for network in &installed {
        if let Some(reason) = network.unsupported_setup(snapshot)? {
            return unsupported_because(reason);
        }
    }
    if !snapshot.knows(DAEMON_SET) {
        return Ok(Detection::InputsMissing);
    }

    // A network that takes its subnets from podCIDRs works only if the distribution assigns them.
    let can_run =
        |network: &dyn Cni| !network.uses_pod_cidrs() || distro.pod_range().assigns_pod_cidrs();
    let network = match (&installed[..], distro.builtin_network(snapshot)) {
        (&[only], _) if can_run(only) => only,
        ([], Some(builtin)) => builtin,
        ([], None) => {
            return unsupported_because(
                "The cluster's network was not recognised: there is no DaemonSet of Calico, \
                 Cilium or Flannel.",
            );
        }
        ([.., last], _) => {
            return unsupported_because(format!(
                "{}'s DaemonSet runs beside another network.",
                last.name()
            ));
        }
    };
    Ok(Detection::Supported(Setup {
        distro,
        network,
        has_builtin_network: installed.is_empty(),
    }))
}

/// The blocker for an unsupported cluster. It lists the files and objects that name a range.
pub(super) fn unsupported(snapshot: &Snapshot, reason: &str) -> Result<Finding> {
    let remedy = "This version can move the ranges on kubeadm, k3s and MicroK8s. Their network \
        must be Flannel, Calico with its own IPAM, or Cilium in the IPAM mode cluster-pool or \
        kubernetes.";
    Ok(Finding::new(Code::Unsupported, reason, remedy).at(range_locations::places(snapshot)?))
}
