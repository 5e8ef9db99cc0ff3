//! How cloud-provider-aws chooses subnets.

use super::choice::{Case, Choice, Reasons};
use super::inventory::ORDINARY_ZONE;
use super::{Failure, FailureKind, Subnet, Version, reads_subnets_annotation};
use crate::error::{Error, Result};

pub(super) fn choose<'a>(case: &Case<'a>, reasons: &mut Reasons) -> Result<Choice<'a>> {
    let choice = match case.listed() {
        Some(listed) => Ok(resolve(case, listed, reasons)),
        None => discover(case, reasons),
    };
    // It still chooses for a Network Load Balancer that exists, and may fail to, but never applies its choice.
    if case.request.is_classic || case.current.is_empty() || matches!(choice, Ok(Err(_))) {
        return choice;
    }
    reasons.give(case.subnets(), "an existing balancer is never moved");
    reasons.give(case.current.iter().copied(), "in use");
    Ok(Ok(case.current.to_vec()))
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
        return Err(Failure::new(
            FailureKind::EmptyAnnotation,
            "unable to resolve empty subnet slice",
        ));
    }
    let found = case.look_up(listed)?;
    if found.len() != listed.len() {
        let message = format!(
            "expected to find {}, but found {} subnets",
            listed.len(),
            found.len()
        );
        return Err(Failure::new(FailureKind::Unresolved, message));
    }
    Ok(found)
}

fn discover<'a>(case: &Case<'a>, reasons: &mut Reasons) -> Result<Choice<'a>> {
    let is_ours = |subnet: &Subnet| {
        case.has_cluster_tag(subnet)
            || (case.cluster.is_some() && subnet.legacy_cluster() == case.cluster)
    };
    let mut candidates: Vec<&Subnet> = case.subnets().collect();
    reasons.drop(&mut candidates, "tagged for another cluster", |subnet| {
        !is_ours(subnet) && !subnet.clusters().is_empty()
    });
    // The releases that brought the annotation also let untagged subnets in.
    if !reads_subnets_annotation(case.request.controller, Some(case.version)) {
        reasons.drop(&mut candidates, "lacks the cluster's tag", |subnet| {
            !is_ours(subnet)
        });
    }
    if candidates.is_empty() {
        let message = format!(
            "no subnet of {} is tagged for this cluster, so the controller falls back to that of the instance it runs \
             on, which is not known here; check the cluster's name, or tag the subnets",
            case.vpc
        );
        return Err(Error::new("aws-cluster-unclear", message));
    }
    if case.version >= Version(1, 26, 1) {
        reasons.drop(&mut candidates, "in a Local or Wavelength Zone", |subnet| {
            case.inventory.zone_type(&subnet.zone) != ORDINARY_ZONE
        });
    }
    if !case.request.is_internal {
        reasons.keep_reachable(case, &mut candidates, true)?;
    }
    let chosen = reasons.one_per_zone(candidates, |subnet| {
        (subnet.has_role(case.request.is_internal), is_ours(subnet))
    });
    if chosen.is_empty() {
        let message = "could not find any suitable subnets for creating the ELB";
        return Ok(Err(Failure::new(FailureKind::NoSubnets, message)));
    }
    Ok(Ok(chosen))
}

/// Its own check of the lists that go with the subnets, which it makes only when it creates a balancer.
pub(super) fn objection(case: &Case, count: usize) -> Option<Failure> {
    let lists = [
        (
            FailureKind::EipCount,
            "EIP AllocationIDs",
            case.request.elastic_ips,
        ),
        (
            FailureKind::AddressCount,
            "Private IPv4Addresses",
            case.request.private_addresses,
        ),
    ];
    lists.into_iter().find_map(|(kind, what, given)| {
        let given = given.filter(|&given| given != count && case.current.is_empty())?;
        let complaint =
            format!("Must have same number of {what} ({given}) and SubnetIDs ({count})");
        Some(Failure::new(
            kind,
            format!("error creating load balancer: {complaint}"),
        ))
    })
}
