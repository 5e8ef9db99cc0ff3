//! Reproduces how cloud-provider-aws chooses subnets. The messages of failures are worded as it
//! words them.

use super::choice::{Choice, Reasons, Scenario, TagRank};
use super::failure::{Failure, FailureKind};
use super::resources::{ORDINARY_ZONE, Subnet};
use super::version::Version;
use crate::error::{Error, Result};

/// Predicts the cloud provider's choice, and notes in `reasons` why each subnet is chosen or passed
/// over.
pub(super) fn choose<'a>(scenario: &Scenario<'a>, reasons: &mut Reasons) -> Result<Choice<'a>> {
    let choice = match scenario.annotated_subnets() {
        Some(annotated) => Ok(resolve_annotation(scenario, annotated, reasons).into()),
        None => discover(scenario, reasons),
    };
    // For an existing Network Load Balancer, the cloud provider still chooses subnets, which may
    // fail, but it never applies that choice.
    let ignores_choice = !scenario.request.is_classic && scenario.balancer_exists();
    if !ignores_choice || matches!(choice, Ok(Choice::Failed(_))) {
        return choice;
    }
    reasons.set(scenario.subnets(), "an existing balancer is never moved");
    reasons.set(scenario.current_subnets.iter().copied(), "in use");
    Ok(Choice::Subnets(scenario.current_subnets.to_vec()))
}

fn resolve_annotation<'a>(
    scenario: &Scenario<'a>,
    annotated: &[String],
    reasons: &mut Reasons,
) -> Result<Vec<&'a Subnet>, Failure> {
    reasons.set_from_annotation(scenario, annotated);
    if annotated.is_empty() {
        let message = "unable to resolve empty subnet slice";
        return Err(Failure::new(FailureKind::EmptyAnnotation, message));
    }
    let found = scenario.query_ec2(annotated)?;
    if found.len() != annotated.len() {
        let message = format!(
            "expected to find {}, but found {} subnets",
            annotated.len(),
            found.len()
        );
        return Err(Failure::new(FailureKind::Unresolved, message));
    }
    Ok(found)
}

/// Chooses by tags and routes, for a Service that lists no subnets.
fn discover<'a>(scenario: &Scenario<'a>, reasons: &mut Reasons) -> Result<Choice<'a>> {
    let request = scenario.request;
    let mut candidates: Vec<&Subnet> = scenario.subnets().collect();
    reasons.reject(&mut candidates, "tagged for another cluster", |subnet| {
        !belongs_to_cluster(scenario, subnet) && !subnet.tagged_clusters().is_empty()
    });
    // Older releases accept only subnets with the cluster's tag. The releases that introduced the
    // subnets annotation also dropped that rule, so the same version check serves for both.
    if !request
        .controller
        .reads_subnets_annotation(scenario.version)
    {
        reasons.reject(&mut candidates, "lacks the cluster's tag", |subnet| {
            !belongs_to_cluster(scenario, subnet)
        });
    }
    if candidates.is_empty() {
        let message = format!(
            "no subnet of {} is tagged for this cluster, so the controller falls back to the \
             subnet of the instance that it runs on, which is not known here; check the \
             cluster's name, or tag the subnets",
            scenario.vpc
        );
        return Err(Error::new("aws-cluster-unclear", message));
    }
    if scenario.version >= Version(1, 26, 1) {
        reasons.reject(&mut candidates, "in a Local or Wavelength Zone", |subnet| {
            scenario.inventory.type_of_zone(&subnet.zone) != ORDINARY_ZONE
        });
    }
    if !request.is_internal {
        reasons.reject_wrong_scheme(scenario, &mut candidates)?;
    }

    let chosen = reasons.best_per_zone(candidates, |subnet| TagRank {
        has_role_tag: subnet.has_role_tag(request.is_internal),
        has_cluster_tag: belongs_to_cluster(scenario, subnet),
    });
    if chosen.is_empty() {
        let message = "could not find any suitable subnets for creating the ELB";
        return Ok(Choice::Failed(Failure::new(
            FailureKind::NoSubnets,
            message,
        )));
    }
    Ok(Choice::Subnets(chosen))
}

fn belongs_to_cluster(scenario: &Scenario, subnet: &Subnet) -> bool {
    let has_legacy_tag = scenario.cluster.is_some() && subnet.legacy_cluster() == scenario.cluster;
    has_legacy_tag || scenario.has_cluster_tag(subnet)
}

/// Checks that the annotations give one address for each subnet. The cloud provider does this only
/// when it creates a load balancer.
pub(super) fn check_addresses(scenario: &Scenario, subnet_count: usize) -> Result<(), Failure> {
    if scenario.balancer_exists() {
        return Ok(());
    }
    let wrong_count = |kind, what: &str, count: usize| {
        let message = format!(
            "error creating load balancer: Must have same number of {what} ({count}) and \
             SubnetIDs ({subnet_count})"
        );
        Failure::new(kind, message)
    };
    if let Some(count) = scenario.request.elastic_ip_count
        && count != subnet_count
    {
        return Err(wrong_count(
            FailureKind::EipCount,
            "EIP AllocationIDs",
            count,
        ));
    }
    if let Some(count) = scenario.request.private_address_count
        && count != subnet_count
    {
        return Err(wrong_count(
            FailureKind::AddressCount,
            "Private IPv4Addresses",
            count,
        ));
    }
    Ok(())
}
