//! Collects the ranges and addresses that are already in use, so that a new range can be checked
//! for overlaps. Each is a `UsedRange`: a range, with what uses it and where the snapshot shows that.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::MoveInputs;
use super::setup::{self, Detection};
use crate::cni::RouteFilter;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::intent::ChangeCidr;
use crate::ranges::{AddressSpace, RangeSetting, RangeUse, UsedRange};
use crate::snapshot::views::{NODE, Node, SERVICE, SERVICE_CIDR, Service, ServiceCidr};
use crate::snapshot::{ADDRESSES, IPV6_ROUTES, Object, ROUTES, Snapshot, node_output};
use crate::text::listed;
use crate::{cidr, cni, object_addresses};

/// With IPVS, every node has each Service's IP on this interface.
const IPVS_INTERFACE: &str = "kube-ipvs0";

fn claims(settings: Vec<RangeSetting>, used_for: RangeUse, description: &str) -> Vec<UsedRange> {
    let claim = |setting: RangeSetting| {
        UsedRange::new(setting.range, used_for, description).at(setting.place)
    };
    settings.into_iter().map(claim).collect()
}

/// The service ranges, which a new pod range must not overlap.
pub(super) fn service_ranges(move_inputs: MoveInputs<'_>) -> Result<Vec<UsedRange>> {
    let service_range = move_inputs.setup.distro.service_range();
    let mut settings = service_range.api_server_settings(move_inputs.snapshot)?;
    settings.extend(service_range.other_settings(move_inputs.snapshot)?);
    settings.extend(service_cidr_settings(move_inputs.snapshot)?);
    Ok(claims(settings, RangeUse::Services, "the service range"))
}

fn service_cidr_settings(snapshot: &Snapshot) -> Result<Vec<RangeSetting>> {
    let mut settings = Vec::new();
    for object in snapshot.all(SERVICE_CIDR) {
        for range in object.read::<ServiceCidr>()?.spec.cidrs {
            settings.push(RangeSetting {
                range,
                place: Place::object(&object.id),
            });
        }
    }
    Ok(settings)
}

/// The pod ranges, which a new service range must not overlap.
pub(super) fn pod_ranges(move_inputs: MoveInputs<'_>) -> Result<Vec<UsedRange>> {
    let mut settings = move_inputs
        .setup
        .distro
        .pod_range()
        .settings(move_inputs.snapshot)?;
    settings.extend(
        move_inputs
            .setup
            .network
            .range_settings(move_inputs.snapshot)?,
    );
    Ok(claims(settings, RangeUse::Pods, "the pod range"))
}

/// The address space around a new range. `claims` are the cluster's other ranges. This function
/// adds the Services' external IPs, the nodes' networks and routes, and what the intent says to
/// avoid.
pub(super) fn around(
    move_inputs: MoveInputs<'_>,
    new: IpNet,
    old: BTreeSet<IpNet>,
    mut claims: Vec<UsedRange>,
) -> Result<AddressSpace> {
    let snapshot = move_inputs.snapshot;
    for object in snapshot.all(SERVICE) {
        claims.extend(external_ip_claims(object)?);
    }
    let is_pod_route = move_inputs.setup.network.footprint().routes(snapshot)?;
    for object in snapshot.all(NODE) {
        claims.extend(node_claims(snapshot, object, &is_pod_route)?);
    }
    for &range in &move_inputs.intent.avoid {
        claims.push(UsedRange::new(
            range,
            RangeUse::Avoided,
            "which the intent says to avoid",
        ));
    }
    Ok(AddressSpace::new(new, old, claims))
}

/// Every range that the snapshot shows to be in use. On a cluster whose ranges no plan can move, the
/// pod and service ranges are missing, unless ServiceCIDR objects have them.
pub(crate) fn all_in_use(snapshot: &Snapshot) -> Result<Vec<UsedRange>> {
    let mut claims = Vec::new();
    let mut is_pod_route: RouteFilter<'_> = Box::new(|_| false);
    if let Detection::Supported(setup) = setup::detect(snapshot)? {
        let no_intent = ChangeCidr::default();
        let move_inputs = MoveInputs::new(snapshot, &no_intent, setup);
        claims.extend(pod_ranges(move_inputs)?);
        claims.extend(service_ranges(move_inputs)?);
        is_pod_route = setup.network.footprint().routes(snapshot)?;
    } else {
        let settings = service_cidr_settings(snapshot)?;
        claims.extend(self::claims(
            settings,
            RangeUse::Services,
            "the service range",
        ));
    }
    for object in snapshot.all(SERVICE) {
        claims.extend(external_ip_claims(object)?);
    }
    for object in snapshot.all(NODE) {
        claims.extend(node_claims(snapshot, object, &is_pod_route)?);
    }
    Ok(claims)
}

fn external_ip_claims(object: &Object) -> Result<Vec<UsedRange>> {
    let service: Service = object.view()?;
    // During a move, a Service keeps its old cluster IPs as external IPs. They are not claims,
    // because the move removes them again.
    let annotation = service
        .metadata
        .annotations
        .get(object_addresses::OLD_IPS_ANNOTATION);
    let is_old_cluster_ip =
        |ip: &String| annotation.is_some_and(|list| list.split(',').any(|old| old == ip));
    let external_ips = service
        .spec
        .external_ips
        .iter()
        .filter(|ip| !is_old_cluster_ip(ip));
    let balancer_ips = service
        .status
        .load_balancer
        .ingress
        .iter()
        .map(|ingress| &ingress.ip);

    let addresses = balancer_ips
        .chain(external_ips)
        .filter_map(|ip| ip.parse::<IpAddr>().ok());
    let claim = |address: IpAddr| {
        UsedRange::new(
            address.into(),
            RangeUse::Services,
            format!("an address of {}", object.id),
        )
        .at(Place::object(&object.id))
    };
    Ok(addresses.map(claim).collect())
}

fn is_cluster_interface(name: &str) -> bool {
    name == IPVS_INTERFACE || cni::any_footprint(|network| network.owns_interface(name))
}

/// The networks, addresses and routes of one node, apart from those of the cluster's own network.
fn node_claims(
    snapshot: &Snapshot,
    object: &Object,
    is_pod_route: &RouteFilter<'_>,
) -> Result<Vec<UsedRange>> {
    let node = &object.id.name;
    let mut claims = Vec::new();
    let mut networks = Vec::new();
    for entry in snapshot.host_addresses(node)? {
        if is_cluster_interface(&entry.device) || entry.address.addr().is_loopback() {
            continue;
        }
        let interface = &entry.device;
        let place = Place::whole_file(node_output(node, ADDRESSES))
            .with_detail(format!("{} on {interface}", entry.address));
        claims.push(
            UsedRange::new(
                entry.address,
                RangeUse::Nodes,
                format!("the network of {interface} on {node}"),
            )
            .at(place),
        );
        networks.push(entry.address.trunc());
    }

    for entry in object.view::<Node>()?.status.addresses {
        if let Ok(address) = entry.address.parse::<IpAddr>()
            && !networks.iter().any(|network| network.contains(&address))
        {
            claims.push(
                UsedRange::new(
                    address.into(),
                    RangeUse::Nodes,
                    format!("an address of {node}"),
                )
                .at(Place::object(&object.id)),
            );
        }
    }

    for route in snapshot.host_routes(node)? {
        let is_through_pod_network =
            cni::any_footprint(|network| network.owns_interface(&route.device));
        if is_through_pod_network || is_pod_route(&route) || networks.contains(&route.destination) {
            continue;
        }
        let through = if route.device.is_empty() {
            String::new()
        } else {
            format!(" by {}", route.device)
        };
        let listing = match route.destination {
            IpNet::V4(_) => ROUTES,
            IpNet::V6(_) => IPV6_ROUTES,
        };
        let place = Place::whole_file(node_output(node, listing))
            .with_detail(format!("{}{through}", route.destination));
        claims.push(
            UsedRange::new(
                route.destination,
                RangeUse::Routed,
                format!("a route of {node}{through}"),
            )
            .at(place),
        );
    }
    Ok(claims)
}

/// The risk that a range which does not move overlaps a network that the intent says to avoid.
pub(super) fn check_staying_ranges(move_inputs: MoveInputs<'_>) -> Result<Option<Finding>> {
    let intent = move_inputs.intent;
    let mut collisions = BTreeSet::new();
    for (what, claims, new_ranges) in [
        ("pod range", pod_ranges(move_inputs)?, &intent.pods),
        (
            "service range",
            service_ranges(move_inputs)?,
            &intent.services,
        ),
    ] {
        let ranges: BTreeSet<IpNet> = claims.iter().map(|claim| claim.range).collect();
        for range in ranges {
            let is_moved = new_ranges.iter().any(|&new| cidr::same_family(new, range));
            let overlaps = |avoided: &&IpNet| cidr::overlaps(**avoided, range);
            if !is_moved && let Some(avoided) = intent.avoid.iter().find(overlaps) {
                collisions.insert(format!("the {what} {range} overlaps {avoided}"));
            }
        }
    }
    if collisions.is_empty() {
        return Ok(None);
    }
    let message = format!(
        "Even after this plan, pods could not reach all that the intent says to avoid: {}.",
        listed(collisions)
    );
    let remedy = "Move that range too, by giving both `pods` and `services` in the intent.";
    Ok(Some(Finding::new(Code::OverlapRemains, message, remedy)))
}

/// The risk that an IP pool which the plan leaves alone overlaps a network that the intent says to
/// avoid.
pub(super) fn check_kept_pools(move_inputs: MoveInputs<'_>, pools: &[IpNet]) -> Option<Finding> {
    let avoided = &move_inputs.intent.avoid;
    let mut colliding = pools.to_vec();
    colliding.retain(|&pool| avoided.iter().any(|&network| cidr::overlaps(network, pool)));
    if colliding.is_empty() {
        return None;
    }
    let message = format!(
        "Even after this plan, pods could not reach all that the intent says to avoid, because \
         the cluster keeps an IP pool for {}.",
        listed(colliding)
    );
    let remedy = "Retire the pool, by naming its range in the intent under `previous`.";
    Some(Finding::new(Code::OverlapRemains, message, remedy))
}
