//! Predicts whether AWS refuses the subnets that a controller has chosen.
//!
//! Where they are known, the messages are worded as AWS and the controllers word them.

use super::choice::{Scenario, first_shared_zone};
use super::controller::Controller;
use super::failure::{Failure, FailureKind};
use super::resources::{MIN_FREE_ADDRESSES, Subnet};

/// The error with which AWS would refuse these subnets, as the controller would report it. Returns
/// `None` if AWS would accept them.
pub(super) fn refusal(scenario: &Scenario, chosen: &[&Subnet]) -> Option<Failure> {
    let request = scenario.request;
    let mut added = chosen.to_vec();
    added.retain(|subnet| !scenario.current_subnets.contains(subnet));

    // cloud-provider-aws detaches the old subnets before it attaches the new ones.
    let keeps_no_subnet = added.len() == chosen.len();
    if request.is_classic && scenario.balancer_exists() && keeps_no_subnet {
        let message = "error detaching AWS loadbalancer from subnets: you attempted to detach \
                       all the subnets for this LoadBalancer and a LoadBalancer cannot be \
                       attached to zero subnets in VPC.";
        return Some(Failure::new(FailureKind::DetachAll, message));
    }

    let mut failure = check_subnets(scenario, chosen, &added).err()?;
    if request.controller == Controller::CloudProvider {
        if !request.is_classic {
            failure
                .message
                .insert_str(0, "error creating load balancer: ");
        } else if scenario.balancer_exists() {
            failure
                .message
                .insert_str(0, "error attaching AWS loadbalancer to subnets: ");
        }
    }
    Some(failure)
}

/// Checks the subnets as AWS does. `added` holds the chosen subnets that the load balancer does not
/// have yet.
fn check_subnets(
    scenario: &Scenario,
    chosen: &[&Subnet],
    added: &[&Subnet],
) -> Result<(), Failure> {
    let request = scenario.request;
    if let Some(subnet) = added.iter().find(|subnet| subnet.vpc != scenario.vpc) {
        let message = format!(
            "{} is in {}, and the cluster is in {}",
            subnet.id, subnet.vpc, scenario.vpc
        );
        return Err(Failure::new(FailureKind::OtherVpc, message).in_subnet(subnet));
    }
    if let Some(shared) = first_shared_zone(chosen) {
        let message = if request.is_classic {
            "ELB cannot be attached to multiple subnets in the same AZ."
        } else {
            "A load balancer cannot be attached to multiple subnets in the same Availability Zone"
        };
        return Err(Failure::new(FailureKind::SameZone, message).in_zone(shared.zone));
    }
    let is_network_balancer = !request.is_classic && !request.is_ingress;
    let is_zone_in_use = |zone: &str| scenario.current_subnets.iter().any(|old| old.zone == zone);
    if is_network_balancer
        && let Some(subnet) = added.iter().find(|subnet| is_zone_in_use(&subnet.zone))
    {
        let message = "You cannot specify an additional subnet from an Availability Zone that \
                       is already associated with the load balancer.";
        return Err(Failure::new(FailureKind::SameZoneSwap, message).in_subnet(subnet));
    }
    if request.is_dualstack
        && let Some(subnet) = chosen.iter().find(|subnet| !subnet.has_ipv6)
    {
        let message = "You must specify subnets with an associated IPv6 CIDR block.";
        return Err(Failure::new(FailureKind::NoIpv6, message).in_subnet(subnet));
    }
    if !request.has_fixed_addresses
        && let Some(subnet) = added
            .iter()
            .find(|subnet| subnet.free_addresses < MIN_FREE_ADDRESSES)
    {
        let message = format!(
            "InvalidSubnet: Not enough IP space available in {}. ELB requires at least \
             {MIN_FREE_ADDRESSES} free IP addresses in each subnet.",
            subnet.id
        );
        return Err(Failure::new(FailureKind::NotEnoughIps, message).in_subnet(subnet));
    }
    Ok(())
}
