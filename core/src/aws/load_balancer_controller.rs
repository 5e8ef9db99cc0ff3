//! Reproduces how the AWS Load Balancer Controller chooses subnets. The messages of failures are
//! worded as each of its versions words them.
//!
//! A load balancer's "scheme" is either internal or internet-facing.

use std::collections::{BTreeMap, BTreeSet};

use super::choice::{Choice, Reasons, Scenario, TagRank, first_shared_zone};
use super::failure::{Failure, FailureKind};
use super::resources::{MIN_FREE_ADDRESSES, ORDINARY_ZONE, Subnet, role_tag};
use super::version::Version;
use crate::error::Result;

const NONE_FOUND: &str = "unable to resolve at least one subnet";

/// Predicts the controller's choice, and notes in `reasons` why each subnet is chosen or passed
/// over.
pub(super) fn choose<'a>(scenario: &Scenario<'a>, reasons: &mut Reasons) -> Result<Choice<'a>> {
    if let Some(message) = &scenario.request.scheme_error {
        reasons.set(scenario.subnets(), "not looked at");
        return Ok(Choice::Failed(Failure::new(
            FailureKind::InvalidScheme,
            message,
        )));
    }
    let choice = if let Some(annotated) = scenario.annotated_subnets() {
        resolve_annotation(scenario, annotated, reasons).into()
    } else if scenario.balancer_exists() && scenario.version >= Version(2, 3, 0) {
        reasons.set(scenario.subnets(), "the balancer keeps its subnets");
        reasons.set(scenario.current_subnets.iter().copied(), "in use");
        Choice::Subnets(scenario.current_subnets.to_vec())
    } else {
        discover(scenario, reasons)?
    };
    if let Choice::Subnets(chosen) = &choice
        && let Err(failure) = validate(scenario, chosen)
    {
        return Ok(Choice::Failed(failure));
    }
    Ok(choice)
}

fn resolve_annotation<'a>(
    scenario: &Scenario<'a>,
    annotated: &[String],
    reasons: &mut Reasons,
) -> Result<Vec<&'a Subnet>, Failure> {
    reasons.set_from_annotation(scenario, annotated);
    if annotated.is_empty() {
        return Err(Failure::new(FailureKind::EmptyAnnotation, NONE_FOUND));
    }
    let found = scenario.query_ec2(annotated)?;
    if scenario.version >= Version(3, 2, 0) {
        return resolve_shared_names(scenario, annotated, &found, reasons);
    }
    if found.len() != annotated.len() {
        return Err(wrong_count(scenario, annotated, &found));
    }
    Ok(found)
}

/// Resolves the listed subnets as versions from 3.2 do, where several subnets may have the same
/// `Name` tag. Each time the annotation repeats a name, it takes the next such subnet, in the order
/// of their ids.
fn resolve_shared_names<'a>(
    scenario: &Scenario<'a>,
    annotated: &[String],
    found: &[&Subnet],
    reasons: &mut Reasons,
) -> Result<Vec<&'a Subnet>, Failure> {
    let mut mention_counts: BTreeMap<&str, usize> = BTreeMap::new();
    let mut chosen = Vec::new();
    let mut first_failure = None;
    for item in annotated {
        let matches = scenario.inventory.resolve(item, scenario.vpc);
        let mentions = mention_counts.entry(item).or_default();
        *mentions += 1;
        if let Some(&subnet) = matches.get(*mentions - 1) {
            chosen.push(subnet);
            continue;
        }
        let failure = if matches.is_empty() {
            not_all_found(&format!("missing names: [{item}]"))
        } else if item.starts_with("subnet-") {
            wrong_count(scenario, annotated, found)
        } else {
            let message = format!(
                "subnet with Name tag {item:?} requested {mentions} times but only {} subnet(s) \
                 found with that name",
                matches.len()
            );
            Failure::new(FailureKind::Unresolved, message)
        };
        // The loop goes on after a failure, so that the later items get their reasons too.
        first_failure.get_or_insert(failure);
    }

    reasons.set(
        found.iter().copied(),
        "its name is listed, but a lower id has it too",
    );
    reasons.set(chosen.iter().copied(), "listed");
    match first_failure {
        Some(failure) => Err(failure),
        None => Ok(chosen),
    }
}

fn wrong_count(scenario: &Scenario, annotated: &[String], found: &[&Subnet]) -> Failure {
    let wanted = annotated.join(" ");
    if scenario.version < Version(2, 13, 0) {
        not_all_found(&format!("nameOrIDs: [{wanted}], found: {}", found.len()))
    } else {
        not_all_found(&format!("want: [{wanted}], found: [{}]", joined_ids(found)))
    }
}

fn not_all_found(details: &str) -> Failure {
    let message = format!("couldn't find all subnets, {details}");
    Failure::new(FailureKind::Unresolved, message)
}

/// The numbers that the controller reports when it discovers no subnet.
#[derive(Default)]
struct DiscoveryCounts {
    evaluated: usize,
    of_other_clusters: usize,
    too_full: usize,
    without_ipv6: usize,
}

/// Chooses by tags and routes, for an object that lists no subnets.
fn discover<'a>(scenario: &Scenario<'a>, reasons: &mut Reasons) -> Result<Choice<'a>> {
    let mut candidates = initial_candidates(scenario, reasons)?;
    let mut counts = DiscoveryCounts {
        evaluated: candidates.len(),
        ..DiscoveryCounts::default()
    };
    counts.of_other_clusters =
        reasons.reject(&mut candidates, "tagged for another cluster", |subnet| {
            !scenario.has_cluster_tag(subnet) && !subnet.tagged_clusters().is_empty()
        });
    if scenario.version < Version(2, 1, 2) {
        reasons.reject(&mut candidates, "lacks the cluster's tag", |subnet| {
            !scenario.has_cluster_tag(subnet)
        });
    }
    if requires_free_addresses(scenario) {
        counts.too_full = reasons.reject(&mut candidates, "too few free addresses", |subnet| {
            subnet.free_addresses < MIN_FREE_ADDRESSES
        });
    }
    if requires_ipv6(scenario) {
        counts.without_ipv6 =
            reasons.reject(&mut candidates, "no IPv6 range", |subnet| !subnet.has_ipv6);
    }
    if candidates.is_empty() {
        let message = none_found_message(scenario, &counts);
        return Ok(Choice::Failed(Failure::new(
            FailureKind::NoSubnets,
            message,
        )));
    }

    // This controller does not break ties by the role tag.
    let chosen = reasons.best_per_zone(candidates, |subnet| TagRank {
        has_role_tag: false,
        has_cluster_tag: scenario.has_cluster_tag(subnet),
    });
    Ok(Choice::Subnets(chosen))
}

/// The subnets with the role tag (`kubernetes.io/role/elb` or `internal-elb`). From 2.13, if no
/// subnet has the tag, the subnets whose routes fit the scheme.
///
/// The other filters run afterwards. So if the only tagged subnet is unusable, for example because
/// it is full, the controller finds no subnet and does not fall back to the untagged ones.
fn initial_candidates<'a>(
    scenario: &Scenario<'a>,
    reasons: &mut Reasons,
) -> Result<Vec<&'a Subnet>> {
    let role_key = role_tag(scenario.request.is_internal);
    let mut candidates: Vec<&Subnet> = scenario.subnets().collect();
    reasons.reject(&mut candidates, "lacks the role tag", |subnet| {
        subnet.tag(role_key).is_none()
    });
    reasons.reject(
        &mut candidates,
        "its role tag is not 1 or empty",
        |subnet| !matches!(subnet.tag(role_key), Some("" | "1")),
    );
    if candidates.is_empty() && scenario.version >= Version(2, 13, 0) {
        candidates = scenario.subnets().collect();
        reasons.reject_wrong_scheme(scenario, &mut candidates)?;
    }
    Ok(candidates)
}

/// Whether this version passes over the subnets that have too few free addresses during discovery.
fn requires_free_addresses(scenario: &Scenario) -> bool {
    if scenario.request.has_fixed_addresses {
        scenario.version >= Version(2, 13, 0)
    } else {
        scenario.version >= Version(2, 3, 0)
    }
}

fn requires_ipv6(scenario: &Scenario) -> bool {
    scenario.request.is_dualstack && scenario.version >= Version(3, 5, 0)
}

fn none_found_message(scenario: &Scenario, counts: &DiscoveryCounts) -> String {
    let DiscoveryCounts {
        evaluated,
        of_other_clusters,
        too_full,
        without_ipv6,
    } = *counts;
    let version = scenario.version;
    if version < Version(2, 5, 0) {
        return "unable to discover at least one subnet".to_owned();
    }
    if version < Version(2, 6, 0) {
        return NONE_FOUND.to_owned();
    }
    if version < Version(2, 13, 0) {
        let mut details = format!("{evaluated} match VPC and tags");
        if version >= Version(2, 7, 0) {
            details += &format!(": [{}]", role_tag(scenario.request.is_internal));
        }
        if of_other_clusters > 0 {
            details += &format!(", {of_other_clusters} tagged for other cluster");
        }
        if too_full > 0 {
            details += &format!(", {too_full} have fewer than 8 free IPs");
        }
        return format!("{NONE_FOUND} ({details})");
    }
    let start = format!(
        "{NONE_FOUND}. Evaluated {evaluated} subnets: {of_other_clusters} are tagged for other \
         clusters,"
    );
    if requires_ipv6(scenario) {
        format!(
            "{start} {too_full} have insufficient available IP addresses, and {without_ipv6} \
             don't have an associated IPv6 CIDR block"
        )
    } else {
        format!("{start} and {too_full} have insufficient available IP addresses")
    }
}

/// The checks that the controller makes on its subnets, however it chose them.
fn validate(scenario: &Scenario, chosen: &[&Subnet]) -> Result<(), Failure> {
    if let Some(shared) = first_shared_zone(chosen) {
        let message = format!(
            "multiple subnets in same Availability Zone {}: [{}]",
            shared.zone,
            joined_ids(&shared.subnets)
        );
        return Err(Failure::new(FailureKind::SameZone, message).in_zone(shared.zone));
    }
    // "Locale" is the controller's word for a subnet's type of zone, such as a Local Zone.
    let locales: BTreeSet<&str> = chosen
        .iter()
        .map(|subnet| scenario.inventory.zone_type(subnet))
        .collect();
    if locales.len() > 1 {
        let names = Vec::from_iter(locales).join(" ");
        let message = format!("subnets in multiple locales: [{names}]");
        return Err(Failure::new(FailureKind::MixedLocales, message));
    }
    if scenario.request.is_ingress && locales.contains(ORDINARY_ZONE) && chosen.len() < 2 {
        let message = format!(
            "subnets count less than minimal required count: {} < 2",
            chosen.len()
        );
        return Err(Failure::new(FailureKind::TooFew, message));
    }
    if requires_ipv6(scenario) {
        let mut without_ipv6 = chosen.to_vec();
        without_ipv6.retain(|subnet| !subnet.has_ipv6);
        if let Some(first) = without_ipv6.first() {
            let ids = joined_ids(&without_ipv6);
            let message = format!("subnets [{ids}] do not have an associated IPv6 CIDR block");
            return Err(Failure::new(FailureKind::NoIpv6, message).in_subnet(first));
        }
    }
    Ok(())
}

/// Checks that the annotations' addresses suit the scheme, and that there is one for each subnet.
pub(super) fn check_addresses(scenario: &Scenario, subnet_count: usize) -> Result<(), Failure> {
    let request = scenario.request;
    let check_count = |kind, what: &str, count: usize| {
        if count == subnet_count {
            return Ok(());
        }
        let message = format!("count of {what} ({count}) and subnets ({subnet_count}) must match");
        Err(Failure::new(kind, message))
    };
    if let Some(count) = request.elastic_ip_count {
        if request.is_internal {
            let message = "EIP allocations can only be set for internet facing load balancers";
            return Err(Failure::new(FailureKind::InvalidScheme, message));
        }
        check_count(FailureKind::EipCount, "EIP allocations", count)?;
    }
    if let Some(count) = request.private_address_count {
        if !request.is_internal {
            let message = "private IPv4 addresses can only be set for internal load balancers";
            return Err(Failure::new(FailureKind::InvalidScheme, message));
        }
        check_count(FailureKind::AddressCount, "private IPv4 addresses", count)?;
    }
    Ok(())
}

fn joined_ids(subnets: &[&Subnet]) -> String {
    let ids: Vec<&str> = subnets.iter().map(|subnet| subnet.id.as_str()).collect();
    ids.join(" ")
}
