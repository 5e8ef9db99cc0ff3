//! Whether the new range is free and large enough, and what else uses the address space.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::survey::Survey;
use crate::cidr;
use crate::error::Result;
use crate::hostfile::network;
use crate::plan::{Code, Finding, Place, Severity, Usage, Use};
use crate::platform::{calico, microk8s};
use crate::snapshot::views::{SERVICE, Service};
use crate::snapshot::{ADDRESSES, ROUTES, node_output};
use crate::text::{counted, listed, some_of};

/// Every range that is in use for something other than the pods that move.
pub(super) struct Space(BTreeMap<IpNet, Claim>);

struct Claim {
    used: Use,
    /// What the range is, as in "the service range".
    what: String,
    places: Vec<Place>,
}

impl Space {
    pub(super) fn of(survey: &Survey<'_>) -> Result<Self> {
        let mut space = Self(BTreeMap::new());
        let mut claim = |range: IpNet, used, what: String, place: Option<Place>| {
            if cidr::same_family(range, survey.new) {
                space.0.entry(range.trunc()).or_insert(Claim { used, what, places: Vec::new() }).places.extend(place);
            }
        };
        for (range, place) in &survey.services {
            claim(*range, Use::Services, "the service range".into(), Some(place.clone()));
        }
        for object in survey.snapshot.all(SERVICE) {
            let service: Service = object.read()?;
            let balancers = service.status.load_balancer.ingress.into_iter().map(|each| each.ip);
            for address in balancers.chain(service.spec.external_ips).filter_map(|text| text.parse::<IpAddr>().ok()) {
                claim(
                    address.into(),
                    Use::Services,
                    format!("an address of {}", object.id),
                    Some(Place::object(&object.id)),
                );
            }
        }
        for pool in &survey.other_pools {
            claim(
                pool.range,
                Use::OtherPool,
                format!("the range of {}", pool.object.id),
                Some(Place::object(&pool.object.id)),
            );
        }
        let pools = calico::pools(survey.snapshot)?;
        for host in survey.nodes.iter().map(|node| &node.host) {
            let (addresses, routes) = (node_output(host.name, ADDRESSES), node_output(host.name, ROUTES));
            let mut networks = Vec::new();
            for each in read(survey, &addresses, network::addresses)? {
                // With IPVS, each Service's address is on a device of every node.
                let is_service = survey.services.iter().any(|(range, _)| range.contains(&each.address));
                if !calico::owns_device(&each.device) && !each.address.addr().is_loopback() && !is_service {
                    let place = Place::file(&addresses, None).with(format!("{} on {}", each.address, each.device));
                    claim(
                        each.address,
                        Use::Nodes,
                        format!("the network of {} on {}", each.device, host.name),
                        Some(place),
                    );
                    networks.push(each.address.trunc());
                }
            }
            for address in host.node.status.addresses.iter().filter_map(|each| each.address.parse::<IpAddr>().ok()) {
                if !networks.iter().any(|network| network.contains(&address)) {
                    claim(
                        address.into(),
                        Use::Nodes,
                        format!("an address of {}", host.name),
                        Some(Place::object(&host.object.id)),
                    );
                }
            }
            for route in read(survey, &routes, network::routes)? {
                if !calico::owns_route(&route, &pools) && !networks.contains(&route.destination) {
                    let by = if route.device.is_empty() { String::new() } else { format!(" by {}", route.device) };
                    let place = Place::file(&routes, None).with(format!("{}{by}", route.destination));
                    claim(route.destination, Use::Routed, format!("a route of {}{by}", host.name), Some(place));
                }
            }
        }
        for range in &survey.change.avoid {
            claim(*range, Use::Avoided, "which the intent says to avoid".into(), None);
        }
        Ok(space)
    }

    pub(super) fn outside(&self) -> Vec<IpNet> {
        let is_outside = |claim: &Claim| matches!(claim.used, Use::Nodes | Use::Routed | Use::Avoided);
        self.0.iter().filter(|(_, claim)| is_outside(claim)).map(|(range, _)| *range).collect()
    }

    pub(super) fn picture(&self, survey: &Survey<'_>) -> Vec<Usage> {
        let is_detail = |range: &IpNet| range.prefix_len() == range.max_prefix_len() && !survey.new.contains(range);
        let claims = self
            .0
            .iter()
            .filter(|(range, _)| !is_reserved(**range) && !is_detail(range) && !survey.ranges.old.contains(range));
        let mut usages: Vec<Usage> =
            claims.map(|(&range, claim)| Usage { range, before: claim.used, after: claim.used }).collect();
        for &range in &survey.ranges.old {
            // The old range is often left because something else has it too.
            let heir = self.0.iter().find(|(claimed, _)| cidr::overlaps(**claimed, range));
            usages.push(Usage { range, before: Use::Pods, after: heir.map_or(Use::Free, |(_, claim)| claim.used) });
        }
        let before = if survey.new_pool.is_some() { Use::Pods } else { Use::Free };
        usages.push(Usage { range: survey.new, before, after: Use::Pods });
        usages.sort();
        usages
    }

    pub(super) fn check(&self, survey: &Survey<'_>) -> Vec<Finding> {
        let new = survey.new;
        let offer = |like| match self.free(survey, like) {
            Some(free) => format!("Choose another range: {free} is free, as far as this snapshot shows."),
            None => format!("Choose a smaller range: no private /{} is free.", like.prefix_len()),
        };
        let mut findings = Vec::new();
        if let Some((range, what)) = cidr::RESERVED.iter().find(|(range, _)| cidr::overlaps(*range, new)) {
            return vec![Finding::new(Code::RangeReserved, format!("{new} overlaps {range}, the {what}."), offer(new))];
        }
        let clashes: Vec<(&IpNet, &Claim)> = self.0.iter().filter(|(range, _)| cidr::overlaps(**range, new)).collect();
        if !clashes.is_empty() {
            let named = some_of(clashes.iter().map(|(range, claim)| format!("{range} ({})", claim.what)));
            let places = clashes.iter().flat_map(|(_, claim)| claim.places.iter().cloned());
            findings.push(Finding::new(Code::RangeOverlap, format!("{new} overlaps {named}."), offer(new)).at(places));
        } else if new.to_string() == microk8s::RANGE_RESET_BY_REFRESH {
            let message = format!("Each refresh of MicroK8s resets a pod range of {new} to 10.1.0.0/16.");
            findings.push(Finding::new(Code::RangeReserved, message, offer(new)));
        }
        findings.extend(check_size(survey, offer));
        if findings.iter().all(|finding| finding.severity != Severity::Blocker) {
            findings.extend(self.check_two_moves(survey));
        }
        if !cidr::is_private(new) {
            let message =
                format!("{new} is not private space, so pods could no longer reach the internet's hosts in it.");
            findings.push(Finding::new(Code::PublicRange, message, offer(new)));
        }
        findings
    }

    fn check_two_moves(&self, survey: &Survey<'_>) -> Option<Finding> {
        let new = survey.new;
        let pools: Vec<_> = survey.old_pools.iter().filter(|pool| cidr::overlaps(pool.range, new)).collect();
        let smaller = pools.iter().map(|pool| pool.range).chain([new]).max_by_key(IpNet::prefix_len)?;
        let message = format!(
            "{new} overlaps the current pool, {}. Calico can neither resize a pool nor have two that overlap, so this takes two moves.",
            listed(pools.iter().map(|pool| pool.range))
        );
        let remedy = match self.free(survey, smaller) {
            Some(free) => format!(
                "First move to {free}, which is free. When that is done, take a new snapshot and move to {new}."
            ),
            None => format!("First move to any range outside both, and then to {new}."),
        };
        Finding::new(Code::TwoMoves, message, remedy).wherever(pools.iter().map(|pool| Place::object(&pool.object.id)))
    }

    /// A range of this size that is none of the ranges in play.
    fn free(&self, survey: &Survey<'_>, like: IpNet) -> Option<IpNet> {
        let mut taken: BTreeSet<IpNet> = self.0.keys().chain(&survey.old).chain(&survey.ranges.old).copied().collect();
        taken.extend(microk8s::RANGE_RESET_BY_REFRESH.parse::<IpNet>());
        // A wider range may hold the one that was too small.
        taken.extend((like.prefix_len() >= survey.new.prefix_len()).then_some(survey.new));
        cidr::next_free(like, &Vec::from_iter(taken))
    }
}

fn read<T>(survey: &Survey<'_>, path: &str, parse: fn(&[u8]) -> Result<Vec<T>>) -> Result<Vec<T>> {
    survey.snapshot.file(path).map_or(Ok(Vec::new()), parse).map_err(|error| error.in_file(path))
}

fn is_reserved(range: IpNet) -> bool {
    cidr::RESERVED.iter().any(|(reserved, _)| reserved.contains(&range))
}

/// Each node takes a block of its own, and one address of it for its tunnel.
fn check_size(survey: &Survey<'_>, offer: impl Fn(IpNet) -> String) -> Option<Finding> {
    let (new, nodes, block) = (survey.new, survey.nodes.len(), survey.model_pool()?.block_size());
    let in_new = survey.pods.len() + nodes;
    let pods = if survey.other_pools.is_empty() { survey.pod_count + nodes } else { in_new };
    let needed = nodes.max(pods.div_ceil(1 << (32 - block)));
    let blocks = usize::try_from(cidr::subnet_count(new, block)).unwrap_or(usize::MAX);
    let code = match blocks {
        _ if blocks < needed && survey.is_underway() => Code::RangeTooSmall,
        _ if blocks < 2 * needed => Code::RangeTight,
        _ => return None,
    };
    let roomy = block.saturating_sub((4 * needed).next_power_of_two().ilog2() as u8);
    let message = format!(
        "{new} holds {} of /{block}. This cluster of {} and {} needs {needed}, and more as it grows.",
        counted(blocks, "block"),
        counted(nodes, "node"),
        counted(pods - nodes, "pod"),
    );
    Some(Finding::new(code, message, offer(IpNet::new(new.network(), roomy).ok()?.trunc())))
}
