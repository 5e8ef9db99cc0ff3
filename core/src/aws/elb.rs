//! What AWS refuses, once a controller has chosen.

use super::choice::{Case, crowded};
use super::{Controller, Failure, FailureKind, MIN_FREE, Subnet};

pub(super) fn refusal(case: &Case, chosen: &[&Subnet]) -> Option<Failure> {
    let (request, current) = (case.request, case.current);
    let added: Vec<&Subnet> = chosen
        .iter()
        .copied()
        .filter(|subnet| !current.contains(subnet))
        .collect();
    // cloud-provider-aws detaches before it attaches.
    if request.is_classic && !current.is_empty() && added.len() == chosen.len() {
        let message = "error detaching AWS loadbalancer from subnets: you attempted to detach all the subnets for this \
                       LoadBalancer and a LoadBalancer cannot be attached to zero subnets in VPC.";
        return Some(Failure::new(FailureKind::DetachAll, message));
    }
    let failure = flaw(case, chosen, &added)?;
    let wrapper = match (request.controller, request.is_classic, current.is_empty()) {
        (Controller::CloudProvider, true, false) => "error attaching AWS loadbalancer to subnets: ",
        (Controller::CloudProvider, false, _) => "error creating load balancer: ",
        _ => "",
    };
    Some(Failure {
        message: format!("{wrapper}{}", failure.message),
        ..failure
    })
}

fn flaw(case: &Case, chosen: &[&Subnet], added: &[&Subnet]) -> Option<Failure> {
    let request = case.request;
    if let Some(stray) = added.iter().find(|subnet| subnet.vpc != case.vpc) {
        let message = format!(
            "{} is in {}, and the cluster is in {}",
            stray.id, stray.vpc, case.vpc
        );
        return Some(Failure::new(FailureKind::OtherVpc, message).of(stray));
    }
    if let Some((zone, _)) = crowded(chosen) {
        let message = match request.is_classic {
            true => "ELB cannot be attached to multiple subnets in the same AZ.",
            false => {
                "A load balancer cannot be attached to multiple subnets in the same Availability Zone"
            }
        };
        return Some(Failure {
            zone: Some(zone.into()),
            ..Failure::new(FailureKind::SameZone, message)
        });
    }
    let is_network = !request.is_classic && !request.is_ingress;
    if let Some(new) = added
        .iter()
        .find(|new| is_network && case.current.iter().any(|old| old.zone == new.zone))
    {
        let message = "You cannot specify an additional subnet from an Availability Zone that is already associated \
                       with the load balancer.";
        return Some(Failure::new(FailureKind::SameZoneSwap, message).of(new));
    }
    if let Some(plain) = chosen
        .iter()
        .find(|subnet| request.is_dualstack && !subnet.has_ipv6())
    {
        let message = "You must specify subnets with an associated IPv6 CIDR block.";
        return Some(Failure::new(FailureKind::NoIpv6, message).of(plain));
    }
    let full = added
        .iter()
        .find(|subnet| subnet.free < MIN_FREE && !request.has_fixed_addresses)?;
    let message = format!(
        "InvalidSubnet: Not enough IP space available in {}. ELB requires at least {MIN_FREE} free IP addresses in \
         each subnet.",
        full.id
    );
    Some(Failure::new(FailureKind::NotEnoughIps, message).of(full))
}
