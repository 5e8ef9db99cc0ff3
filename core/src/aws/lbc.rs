//! How the AWS Load Balancer Controller chooses subnets.

use std::collections::{BTreeMap, BTreeSet};

use super::choice::{Case, Choice, Reasons, crowded};
use super::inventory::{ORDINARY_ZONE, role_tag};
use super::{Failure, FailureKind, MIN_FREE, Subnet, Version};
use crate::error::Result;

const NONE_FOUND: &str = "unable to resolve at least one subnet";

pub(super) fn choose<'a>(case: &Case<'a>, reasons: &mut Reasons) -> Result<Choice<'a>> {
    if let Some(flaw) = &case.request.scheme_flaw {
        reasons.give(case.subnets(), "not looked at");
        return Ok(Err(Failure::new(FailureKind::InvalidScheme, flaw)));
    }
    let choice = match case.listed() {
        Some(listed) => resolve(case, listed, reasons),
        None if !case.current.is_empty() && case.version >= Version(2, 3, 0) => {
            reasons.give(case.subnets(), "the balancer keeps its subnets");
            reasons.give(case.current.iter().copied(), "in use");
            Ok(case.current.to_vec())
        }
        None => discover(case, reasons)?,
    };
    Ok(choice.and_then(|chosen| validate(case, chosen)))
}

fn resolve<'a>(case: &Case<'a>, listed: &[String], reasons: &mut Reasons) -> Choice<'a> {
    reasons.give(case.subnets(), "not listed");
    reasons.give(
        listed
            .iter()
            .flat_map(|item| case.inventory.resolve(item, case.vpc)),
        "listed",
    );
    if listed.is_empty() {
        return Err(Failure::new(FailureKind::EmptyAnnotation, NONE_FOUND));
    }
    let found = case.look_up(listed)?;
    let unresolved = |detail| {
        Failure::new(
            FailureKind::Unresolved,
            format!("couldn't find all subnets, {detail}"),
        )
    };
    let wanted = listed.join(" ");
    let miscounted = || {
        unresolved(if case.version < Version(2, 13, 0) {
            format!("nameOrIDs: [{wanted}], found: {}", found.len())
        } else {
            format!("want: [{wanted}], found: [{}]", ids(found.iter().copied()))
        })
    };
    if case.version < Version(3, 2, 0) {
        return if found.len() == listed.len() {
            Ok(found)
        } else {
            Err(miscounted())
        };
    }
    // Subnets may now share a name. Each mention takes the next of them, by id.
    reasons.give(
        found.iter().copied(),
        "its name is listed, but a lower id has it too",
    );
    let mut mentions: BTreeMap<&str, usize> = BTreeMap::new();
    let taken = listed.iter().map(|item| {
        let matches = case.inventory.resolve(item, case.vpc);
        let mention = *mentions.entry(item).and_modify(|count| *count += 1).or_insert(1);
        matches.get(mention - 1).copied().ok_or_else(|| match matches.len() {
            0 => unresolved(format!("missing names: [{item}]")),
            _ if item.starts_with("subnet-") => miscounted(),
            count => Failure::new(
                FailureKind::Unresolved,
                format!(
                    "subnet with Name tag {item:?} requested {mention} times but only {count} subnet(s) found with \
                     that name"
                ),
            ),
        })
    });
    let taken: Vec<Result<&Subnet, Failure>> = taken.collect();
    reasons.give(taken.iter().flatten().copied(), "listed");
    taken.into_iter().collect()
}

fn discover<'a>(case: &Case<'a>, reasons: &mut Reasons) -> Result<Choice<'a>> {
    let (request, version) = (case.request, case.version);
    let role = role_tag(request.is_internal);
    let mut candidates: Vec<&Subnet> = case.subnets().collect();
    reasons.drop(&mut candidates, "lacks the role tag", |subnet| {
        !subnet.has_role(request.is_internal)
    });
    reasons.drop(&mut candidates, "its role tag is not 1 or empty", |s| {
        !matches!(s.tag(role), Some("" | "1"))
    });
    // This is settled before the filters, so one tagged subnet that is useless hides all untagged ones.
    if candidates.is_empty() && version >= Version(2, 13, 0) {
        candidates = case.subnets().collect();
        reasons.keep_reachable(case, &mut candidates, !request.is_internal)?;
    }
    let seen = candidates.len();
    let foreign = reasons.drop(&mut candidates, "tagged for another cluster", |subnet| {
        !case.has_cluster_tag(subnet) && !subnet.clusters().is_empty()
    });
    if version < Version(2, 1, 2) {
        reasons.drop(&mut candidates, "lacks the cluster's tag", |subnet| {
            !case.has_cluster_tag(subnet)
        });
    }
    let wants_room = version
        >= if request.has_fixed_addresses {
            Version(2, 13, 0)
        } else {
            Version(2, 3, 0)
        };
    let full = reasons.drop(&mut candidates, "too few free addresses", |subnet| {
        wants_room && subnet.free < MIN_FREE
    });
    let without_ipv6 = reasons.drop(&mut candidates, "no IPv6 range", |s| {
        wants_ipv6(case) && !s.has_ipv6()
    });
    if !candidates.is_empty() {
        return Ok(Ok(reasons.one_per_zone(candidates, |subnet| {
            (false, case.has_cluster_tag(subnet))
        })));
    }

    let evaluated =
        format!("{NONE_FOUND}. Evaluated {seen} subnets: {foreign} are tagged for other clusters,");
    let message = if wants_ipv6(case) {
        format!(
            "{evaluated} {full} have insufficient available IP addresses, and {without_ipv6} don't have an associated \
             IPv6 CIDR block"
        )
    } else if version >= Version(2, 13, 0) {
        format!("{evaluated} and {full} have insufficient available IP addresses")
    } else if version >= Version(2, 6, 0) {
        let key = if version >= Version(2, 7, 0) {
            format!(": [{role}]")
        } else {
            String::new()
        };
        let clause = |count, what| {
            if count > 0 {
                format!(", {count} {what}")
            } else {
                String::new()
            }
        };
        let clauses = clause(foreign, "tagged for other cluster")
            + &clause(full, "have fewer than 8 free IPs");
        format!("{NONE_FOUND} ({seen} match VPC and tags{key}{clauses})")
    } else if version >= Version(2, 5, 0) {
        NONE_FOUND.to_owned()
    } else {
        "unable to discover at least one subnet".to_owned()
    };
    Ok(Err(Failure::new(FailureKind::NoSubnets, message)))
}

fn wants_ipv6(case: &Case) -> bool {
    case.request.is_dualstack && case.version >= Version(3, 5, 0)
}

fn validate<'a>(case: &Case, chosen: Vec<&'a Subnet>) -> Choice<'a> {
    if let Some((zone, ids)) = crowded(&chosen) {
        let message = format!(
            "multiple subnets in same Availability Zone {zone}: [{}]",
            ids.join(" ")
        );
        return Err(Failure {
            zone: Some(zone.into()),
            ..Failure::new(FailureKind::SameZone, message)
        });
    }
    let locales = Vec::from_iter(BTreeSet::from_iter(
        chosen.iter().map(|subnet| case.inventory.locale(subnet)),
    ));
    if locales.len() > 1 {
        let message = format!("subnets in multiple locales: [{}]", locales.join(" "));
        return Err(Failure::new(FailureKind::MixedLocales, message));
    }
    if case.request.is_ingress && locales == [ORDINARY_ZONE] && chosen.len() < 2 {
        let message = format!(
            "subnets count less than minimal required count: {} < 2",
            chosen.len()
        );
        return Err(Failure::new(FailureKind::TooFew, message));
    }
    let without_ipv6 = || {
        chosen
            .iter()
            .copied()
            .filter(|subnet| wants_ipv6(case) && !subnet.has_ipv6())
    };
    if let Some(first) = without_ipv6().next() {
        let message = format!(
            "subnets [{}] do not have an associated IPv6 CIDR block",
            ids(without_ipv6())
        );
        return Err(Failure::new(FailureKind::NoIpv6, message).of(first));
    }
    Ok(chosen)
}

/// Its own check of the lists that go with the subnets.
pub(super) fn objection(case: &Case, count: usize) -> Option<Failure> {
    let lists = [
        (
            FailureKind::EipCount,
            "EIP allocations",
            case.request.elastic_ips,
            false,
        ),
        (
            FailureKind::AddressCount,
            "private IPv4 addresses",
            case.request.private_addresses,
            true,
        ),
    ];
    lists
        .into_iter()
        .find_map(|(kind, what, given, for_internal)| {
            let given = given?;
            if for_internal != case.request.is_internal {
                let scheme = if for_internal {
                    "internal"
                } else {
                    "internet facing"
                };
                let message = format!("{what} can only be set for {scheme} load balancers");
                return Some(Failure::new(FailureKind::InvalidScheme, message));
            }
            let message = format!("count of {what} ({given}) and subnets ({count}) must match");
            (given != count).then(|| Failure::new(kind, message))
        })
}

fn ids<'a>(subnets: impl Iterator<Item = &'a Subnet>) -> String {
    Vec::from_iter(subnets.map(|subnet| subnet.id.as_str())).join(" ")
}
