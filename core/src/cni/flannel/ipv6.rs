//! What Flannel needs, and what changes in its settings, when the pods get IPv6 too.

use ipnet::IpNet;
use serde_json::Value;

use super::{Flannel, config_map, daemon_set};
use crate::action::host::{HostCommand, RemoveFromHost};
use crate::cni::Ipv6Requirements;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::hostfile::flannel::IPV6_TUNNELS;
use crate::plan::Step;
use crate::snapshot::Snapshot;

const BACKENDS_WITH_IPV6: [&str; 3] = ["vxlan", "host-gw", "wireguard"];

pub(super) fn requirements(flannel: &Flannel, snapshot: &Snapshot) -> Result<Ipv6Requirements> {
    let (Flannel::DaemonSet, Some(source)) = (flannel, config_map(snapshot)) else {
        let cause = "The Flannel that comes with this distribution has only IPv4.".to_owned();
        return Ok(Ipv6Requirements {
            obstacle: Some((cause, "Leave the IPv6 ranges out of the intent.")),
            ..Ipv6Requirements::default()
        });
    };
    let settings = source.read(snapshot)?;
    let backend = settings["Backend"]["Type"].as_str().unwrap_or("udp");
    let obstacle = (!BACKENDS_WITH_IPV6.contains(&backend)).then(|| {
        let cause = format!("Flannel's {backend} backend has no IPv6.");
        (
            cause,
            "Change to the backend vxlan, host-gw or wireguard first.",
        )
    });
    let names_interface = daemon_set(snapshot).is_some_and(|set| set.json_may_contain("--iface"));
    Ok(Ipv6Requirements {
        obstacle,
        default_route: !names_interface,
        bridge_filtering: true,
    })
}

/// Turns IPv6 on in the settings of `net-conf.json`.
pub(super) fn enable(settings: &mut Value, range: IpNet) {
    settings["EnableIPv6"] = true.into();
    settings["IPv6Network"] = range.to_string().into();
}

pub(super) fn remove_tunnel(node: &str) -> Step {
    let remove = RemoveFromHost {
        paths: Vec::new(),
        interfaces: IPV6_TUNNELS.map(String::from).into(),
    };
    let why = "A flanneld without IPv6 leaves the tunnel that an earlier one has made.";
    Step::new("remove-tunnel", why, HostCommand::new(node, remove))
}

pub(super) fn outage() -> Finding {
    let message = "In our tests on three nodes, no call over IPv4 failed. But until the last node \
        has IPv6, no node may reboot. One that has IPv6 would lose its routes to those that do \
        not, and on one that does not, Flannel would fail to start.";
    let remedy =
        "Give each workload and DNS a second replica on another node, and choose a quiet time.";
    Finding::new(Code::NetworkOutage, message, remedy)
}
