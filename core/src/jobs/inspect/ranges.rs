//! The ranges that a cluster uses and how full they are, and a range that it does not use.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::jobs::change_cidr;
use crate::ranges::{NEVER_SUGGESTED, RangeUse};
use crate::snapshot::views::{NODE, POD, Pod, SERVICE};
use crate::snapshot::{Kind, Snapshot};
use crate::{cidr, cni, object_addresses};

/// A range that is in use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RangeInUse {
    /// The range.
    #[cfg_attr(test, schemars(with = "String"))]
    pub range: IpNet,
    /// `pods`, `services`, `nodes` for a network that a node is on, or `routed` for one that it has
    /// a route to.
    #[cfg_attr(test, schemars(extend("enum" = ["pods", "services", "nodes", "routed"])))]
    pub used_for: String,
    /// What the range is, such as "the network of eth0 on w1".
    pub description: String,
    /// How many of its addresses pods or Services have. The other ranges are not counted.
    pub addresses_used: Option<usize>,
    /// How many podCIDRs the Nodes have in it, if the pod network uses podCIDRs.
    pub pod_cidrs_used: Option<usize>,
    /// How many podCIDRs of that size it has room for, up to 65,536.
    pub pod_cidrs_possible: Option<usize>,
}

/// The controller manager divides a range into at most this many podCIDRs.
const MOST_POD_CIDRS: u128 = 1 << 16;

/// The addresses and podCIDRs that objects have.
struct Allocations {
    pod_ips: Vec<IpNet>,
    cluster_ips: Vec<IpNet>,
    pod_cidrs: Vec<IpNet>,
}

impl Allocations {
    fn of(snapshot: &Snapshot) -> Result<Self> {
        let mut pod_ips = Vec::new();
        for object in snapshot.all(POD) {
            pod_ips.extend(
                object
                    .view::<Pod>()?
                    .addresses()
                    .into_iter()
                    .map(IpNet::from),
            );
        }
        let allocated_to = |kind: Kind| -> Result<Vec<IpNet>> {
            let mut ranges = Vec::new();
            for object in snapshot.all(kind) {
                let list = object_addresses::cluster_ips_or_pod_cidrs(&object.view()?).join(" ");
                ranges.extend(cidr::scan(&list).map(|mention| mention.range));
            }
            Ok(ranges)
        };
        Ok(Self {
            pod_ips,
            cluster_ips: allocated_to(SERVICE)?,
            pod_cidrs: allocated_to(NODE)?,
        })
    }
}

fn within(range: IpNet, allocated: &[IpNet]) -> Vec<&IpNet> {
    allocated
        .iter()
        .filter(|part| range.contains(*part))
        .collect()
}

pub(super) fn in_use(snapshot: &Snapshot) -> Result<Vec<RangeInUse>> {
    let mut descriptions = BTreeMap::new();
    for claim in change_cidr::all_in_use(snapshot)? {
        let range = claim.range.trunc();
        let is_one_service =
            claim.used_for == RangeUse::Services && range.prefix_len() == range.max_prefix_len();
        if !cidr::is_reserved(range) && !is_one_service {
            descriptions
                .entry((claim.used_for, range))
                .or_insert(claim.description);
        }
    }
    let allocations = Allocations::of(snapshot)?;
    let uses_pod_cidrs = cni::installed(snapshot).is_some_and(|network| network.uses_pod_cidrs());

    let mut ranges = Vec::new();
    for ((used_for, range), description) in descriptions {
        let (name, addresses) = match used_for {
            RangeUse::Pods => ("pods", Some(&allocations.pod_ips)),
            RangeUse::Services => ("services", Some(&allocations.cluster_ips)),
            RangeUse::Nodes => ("nodes", None),
            _ => ("routed", None),
        };
        let mut row = RangeInUse {
            range,
            used_for: name.to_owned(),
            description,
            addresses_used: addresses.map(|addresses| within(range, addresses).len()),
            pod_cidrs_used: None,
            pod_cidrs_possible: None,
        };
        if used_for == RangeUse::Pods && uses_pod_cidrs {
            let pod_cidrs = within(range, &allocations.pod_cidrs);
            let length = pod_cidrs.iter().map(|pod_cidr| pod_cidr.prefix_len()).max();
            row.pod_cidrs_used = Some(pod_cidrs.len());
            row.pod_cidrs_possible =
                length.map(|length| cidr::subnet_count(range, length).min(MOST_POD_CIDRS) as usize);
        }
        ranges.push(row);
    }
    Ok(ranges)
}

/// A private range that overlaps nothing in the snapshot, and nothing in `avoid`.
///
/// The range is IPv4 if the prefix length is at most 32, and IPv6 otherwise. A snapshot cannot show a
/// network that is behind the nodes' default gateway, so list those in `avoid`.
///
/// # Errors
///
/// The snapshot lacks the Nodes, or no private range of that length is free.
pub fn free_range(snapshot: &Snapshot, prefix_length: u8, avoid: &[IpNet]) -> Result<IpNet> {
    if !snapshot.knows(NODE) {
        let message = "the snapshot has no Nodes, so it cannot show which ranges are free; \
            capture the cluster";
        return Err(Error::new("snapshot-invalid", message));
    }
    let allocations = Allocations::of(snapshot)?;
    let mut taken = [
        allocations.pod_ips,
        allocations.cluster_ips,
        allocations.pod_cidrs,
        avoid.to_vec(),
    ]
    .concat();
    taken.extend(
        change_cidr::all_in_use(snapshot)?
            .iter()
            .map(|claim| claim.range),
    );
    taken.extend(NEVER_SUGGESTED.parse::<IpNet>());

    // The first ranges of 10.0.0.0/8 are the likeliest to be used by a network that no snapshot shows.
    let start: IpAddr = if prefix_length <= 32 {
        Ipv4Addr::new(10, 128, 0, 0).into()
    } else {
        Ipv6Addr::new(0xfd10, 0, 0, 0, 0, 0, 0, 0).into()
    };
    let model = IpNet::new(start, prefix_length).ok();
    model
        .and_then(|model| cidr::next_free(model.trunc(), &taken))
        .ok_or_else(|| {
            let message =
                format!("no private /{prefix_length} is free; try a smaller range, such as a /20");
            Error::new("no-free-range", message)
        })
}
