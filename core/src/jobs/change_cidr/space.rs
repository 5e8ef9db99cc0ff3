//! Whether a new range is free, and what else uses the address space.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::cidr;
use crate::error::Result;
use crate::hostfile::{flannel, network};
use crate::intent::ChangeCidr;
use crate::plan::{Code, Finding, Place, Usage, Use, readdress};
use crate::platform::{calico, kubeadm, microk8s};
use crate::snapshot::views::{NODE, Node, SERVICE, SERVICE_CIDR, Service, ServiceCidr};
use crate::snapshot::{ADDRESSES, ROUTES, Snapshot, node_file, node_output};
use crate::text::short_list;

pub(super) struct Space {
    new: IpNet,
    /// The ranges that are being left, which are not offered either.
    old: BTreeSet<IpNet>,
    /// Every range of the family that is in use for something other than what moves.
    claims: BTreeMap<IpNet, Claim>,
}

#[derive(Clone)]
pub(super) struct Claim {
    used: Use,
    /// What the range is, as in "the service range".
    what: String,
    places: Vec<Place>,
}

impl Claim {
    pub(super) fn new(used: Use, what: impl Into<String>, place: impl Into<Option<Place>>) -> Self {
        Self {
            used,
            what: what.into(),
            places: Vec::from_iter(place.into()),
        }
    }
}

/// The ranges in a flag of MicroK8s's control planes. A worker keeps stock files for what it does not run.
fn snap_ranges(snapshot: &Snapshot, path: &str, flag: &str) -> Result<Vec<(IpNet, Place)>> {
    let mut found = Vec::new();
    for host in microk8s::hosts(snapshot)?
        .iter()
        .filter(|host| !host.is_worker)
    {
        let ranges =
            snapshot.read_node_file(host.name, path, |text| microk8s::flag_ranges(text, flag))?;
        found.extend(
            ranges
                .into_iter()
                .flatten()
                .map(|range| (range, Place::file(node_file(host.name, path), None))),
        );
    }
    Ok(found)
}

/// The service ranges in the distribution's settings, those of the API servers first.
pub(super) fn service_settings(snapshot: &Snapshot) -> Result<Vec<(IpNet, Place)>> {
    Ok([
        snap_ranges(snapshot, microk8s::API_SERVER, kubeadm::SERVICE_FLAG)?,
        kubeadm::service_ranges(snapshot)?,
    ]
    .concat())
}

pub(super) fn services(snapshot: &Snapshot) -> Result<Vec<(IpNet, Claim)>> {
    let mut found = service_settings(snapshot)?;
    for object in snapshot.all(SERVICE_CIDR) {
        found.extend(
            object
                .read::<ServiceCidr>()?
                .spec
                .cidrs
                .into_iter()
                .map(|range| (range, Place::object(&object.id))),
        );
    }
    Ok(found
        .into_iter()
        .map(|(range, place)| (range, Claim::new(Use::Services, "the service range", place)))
        .collect())
}

pub(super) fn pods(snapshot: &Snapshot) -> Result<Vec<(IpNet, Claim)>> {
    let mut found = [
        snap_ranges(snapshot, microk8s::KUBE_PROXY, "cluster-cidr")?,
        kubeadm::pod_ranges(snapshot)?,
    ]
    .concat();
    found.extend(
        calico::pools(snapshot)?
            .iter()
            .map(|pool| (pool.range, Place::object(&pool.object.id))),
    );
    Ok(found
        .into_iter()
        .map(|(range, place)| (range, Claim::new(Use::Pods, "the pod range", place)))
        .collect())
}

fn read<T>(snapshot: &Snapshot, path: &str, parse: fn(&[u8]) -> Result<Vec<T>>) -> Result<Vec<T>> {
    snapshot
        .file(path)
        .map_or(Ok(Vec::new()), parse)
        .map_err(|error| error.in_file(path))
}

impl Space {
    /// `own` are the cluster's other ranges.
    pub(super) fn of(
        snapshot: &Snapshot,
        change: &ChangeCidr,
        (new, old): (IpNet, &BTreeSet<IpNet>),
        own: Vec<(IpNet, Claim)>,
    ) -> Result<Self> {
        let mut space = Self {
            new,
            old: old.clone(),
            claims: BTreeMap::new(),
        };
        own.into_iter()
            .for_each(|(range, claim)| space.claim(range, claim));
        for object in snapshot.all(SERVICE) {
            let service: Service = object.view()?;
            let former = service
                .metadata
                .annotations
                .get(readdress::BRIDGE)
                .cloned()
                .unwrap_or_default();
            let external = service
                .spec
                .external_ips
                .into_iter()
                .filter(|own| !former.split(',').any(|old| old == own));
            let balancers = service
                .status
                .load_balancer
                .ingress
                .into_iter()
                .map(|each| each.ip);
            for address in balancers
                .chain(external)
                .filter_map(|text| text.parse::<IpAddr>().ok())
            {
                space.claim(
                    address.into(),
                    Claim::new(
                        Use::Services,
                        format!("an address of {}", object.id),
                        Place::object(&object.id),
                    ),
                );
            }
        }
        space.claim_hosts(snapshot)?;
        change.avoid.iter().for_each(|range| {
            space.claim(
                *range,
                Claim::new(Use::Avoided, "which the intent says to avoid", None),
            )
        });
        Ok(space)
    }

    fn claim(&mut self, range: IpNet, mut claim: Claim) {
        if cidr::same_family(range, self.new) {
            let places = std::mem::take(&mut claim.places);
            self.claims
                .entry(range.trunc())
                .or_insert(claim)
                .places
                .extend(places);
        }
    }

    fn claim_hosts(&mut self, snapshot: &Snapshot) -> Result<()> {
        let (pools, mut nodes) = (calico::pools(snapshot)?, Vec::new());
        for object in snapshot.all(NODE) {
            let addresses = object.view::<Node>()?.status.addresses;
            nodes.push((
                &object.id,
                Vec::from_iter(
                    addresses
                        .iter()
                        .filter_map(|each| each.address.parse::<IpAddr>().ok()),
                ),
            ));
        }
        // Flannel's host-gw routes each block by way of its node.
        let gateways: BTreeSet<&IpAddr> = nodes
            .iter()
            .flat_map(|(_, own)| own)
            .filter(|_| pools.is_empty())
            .collect();
        for (id, own) in &nodes {
            let (name, mut networks) = (&id.name, Vec::new());
            let (addresses, routes) = (node_output(name, ADDRESSES), node_output(name, ROUTES));
            for each in read(snapshot, &addresses, network::addresses)? {
                // With IPVS, each Service's address is on a device of every node.
                let is_clusters = calico::owns_device(&each.device)
                    || flannel::DEVICES.contains(&&*each.device)
                    || each.device == "kube-ipvs0";
                if !is_clusters && !each.address.addr().is_loopback() {
                    let place = Place::file(&addresses, None)
                        .with(format!("{} on {}", each.address, each.device));
                    self.claim(
                        each.address,
                        Claim::new(
                            Use::Nodes,
                            format!("the network of {} on {name}", each.device),
                            place,
                        ),
                    );
                    networks.push(each.address.trunc());
                }
            }
            for address in own
                .iter()
                .filter(|address| !networks.iter().any(|network| network.contains(*address)))
            {
                self.claim(
                    (*address).into(),
                    Claim::new(
                        Use::Nodes,
                        format!("an address of {name}"),
                        Place::object(id),
                    ),
                );
            }
            for route in read(snapshot, &routes, network::routes)? {
                let is_flannels = flannel::DEVICES.contains(&&*route.device)
                    || route.gateway.is_some_and(|own| gateways.contains(&own));
                if !is_flannels
                    && !calico::owns_route(&route, &pools)
                    && !networks.contains(&route.destination)
                {
                    let by = if route.device.is_empty() {
                        String::new()
                    } else {
                        format!(" by {}", route.device)
                    };
                    let place =
                        Place::file(&routes, None).with(format!("{}{by}", route.destination));
                    self.claim(
                        route.destination,
                        Claim::new(Use::Routed, format!("a route of {name}{by}"), place),
                    );
                }
            }
        }
        Ok(())
    }

    pub(super) fn outside(&self) -> Vec<IpNet> {
        let is_outside =
            |claim: &Claim| matches!(claim.used, Use::Nodes | Use::Routed | Use::Avoided);
        self.claims
            .iter()
            .filter(|(_, claim)| is_outside(claim))
            .map(|(range, _)| *range)
            .collect()
    }

    /// `left` are the ranges that fall out of this use.
    pub(super) fn picture(&self, left: &[IpNet], used: Use, is_in_use: bool) -> Vec<Usage> {
        let is_detail = |range: &IpNet| {
            range.prefix_len() == range.max_prefix_len() && !self.new.contains(range)
        };
        let claims = self.claims.iter().filter(|(range, _)| {
            !cidr::is_reserved(**range) && !is_detail(range) && !left.contains(range)
        });
        let mut usages: Vec<Usage> = claims
            .map(|(&range, claim)| Usage {
                range,
                before: claim.used,
                after: claim.used,
            })
            .collect();
        for &range in left {
            // The old range is often left because something else has it too.
            let heir = self
                .claims
                .iter()
                .find(|(claimed, _)| cidr::overlaps(**claimed, range))
                .map(|(_, claim)| claim.used);
            usages.push(Usage {
                range,
                before: used,
                after: heir.unwrap_or(if self.new.contains(&range) {
                    used
                } else {
                    Use::Free
                }),
            });
        }
        usages.push(Usage {
            range: self.new,
            before: if is_in_use { used } else { Use::Free },
            after: used,
        });
        usages.sort();
        usages
    }

    pub(super) fn check(&self) -> Vec<Finding> {
        let new = self.new;
        if let Some((range, what)) = cidr::RESERVED
            .iter()
            .find(|(range, _)| cidr::overlaps(*range, new))
        {
            return vec![Finding::new(
                Code::RangeReserved,
                format!("{new} overlaps {range}, the {what}."),
                self.offer(new),
            )];
        }
        let clashes: Vec<(&IpNet, &Claim)> = self
            .claims
            .iter()
            .filter(|(range, _)| cidr::overlaps(**range, new))
            .collect();
        let named = short_list(
            clashes
                .iter()
                .map(|(range, claim)| format!("{range} ({})", claim.what)),
        );
        let places = clashes
            .iter()
            .flat_map(|(_, claim)| claim.places.iter().cloned());
        let overlap = (!clashes.is_empty()).then(|| {
            Finding::new(
                Code::RangeOverlap,
                format!("{new} overlaps {named}."),
                self.offer(new),
            )
            .at(places)
        });
        let message = format!(
            "{new} is not private space, so pods could no longer reach the internet's hosts in it."
        );
        overlap
            .into_iter()
            .chain(
                (!cidr::is_private(new))
                    .then(|| Finding::new(Code::PublicRange, message, self.offer(new))),
            )
            .collect()
    }

    /// A remedy that names a free range of this size.
    pub(super) fn offer(&self, like: IpNet) -> String {
        match self.free(like) {
            Some(free) => {
                format!("Choose another range: {free} is free, as far as this snapshot shows.")
            }
            None => format!(
                "Choose a smaller range: no private /{} is free.",
                like.prefix_len()
            ),
        }
    }

    /// A range of this size that is none of the ranges in play.
    pub(super) fn free(&self, like: IpNet) -> Option<IpNet> {
        let mut taken: BTreeSet<IpNet> = self.claims.keys().chain(&self.old).copied().collect();
        taken.extend(microk8s::RANGE_RESET_BY_REFRESH.parse::<IpNet>());
        // A wider range may hold the one that was too small.
        taken.extend((like.prefix_len() >= self.new.prefix_len()).then_some(self.new));
        cidr::next_free(like, &Vec::from_iter(taken))
    }
}
