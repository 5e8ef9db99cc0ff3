//! Gives each kubelet its host's IPv6 address. Without a cloud provider, a Node has addresses of both
//! families only if `--node-ip` names them.

use std::net::IpAddr;

use super::kubelet_flag;
use super::stale_settings::NODE_IP_FLAG;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::plan::{Draft, RollbackStep};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, Node};
use crate::text::listed;

/// Edits the flags. The job restarts each kubelet later, in its node's turn.
pub(super) fn add_ipv6(snapshot: &Snapshot, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    draft.start_phase("Give the kubelets their IPv6 addresses");
    let mut undo = Vec::new();
    let mut unclear = Vec::new();
    for object in snapshot.all(NODE) {
        let node = &object.id.name;
        let present = object.view::<Node>()?.ips();
        let cloud_provider = kubelet_flag::read(snapshot, node, "cloud-provider")?.before;
        let needs_flag = cloud_provider.is_none() && !present.iter().any(IpAddr::is_ipv6);
        let Some(&ipv4) = present.first().filter(|_| needs_flag) else {
            continue;
        };
        match snapshot.host_ipv6_addresses(node, ipv4)?[..] {
            [ipv6] => {
                let why = "The Node and its pods with hostNetwork get an IPv6 address only from this flag.";
                let value = format!("{ipv4},{ipv6}");
                if let Some(step) =
                    kubelet_flag::set(snapshot, node, NODE_IP_FLAG, value, why, draft)?
                {
                    undo.push(draft.add_edit(step)?);
                }
            }
            ref several => unclear.push(Place::object(&object.id).with_detail(listed(several))),
        }
    }
    let message = "These hosts have several IPv6 addresses, and nothing shows which is the Node's.";
    let remedy = "Give each of these kubelets --node-ip with its IPv4 and its IPv6 address, restart it, \
        and capture again.";
    draft.add_findings(Finding::new(Code::AddressUnusable, message, remedy).if_found_at(unclear));
    if !undo.is_empty() {
        let line = "Each kubelet's --node-ip gets the host's IPv6 address too.";
        draft.summary().changes.push(line.into());
    }
    Ok(undo)
}
