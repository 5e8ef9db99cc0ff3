//! The reasons why a load balancer does not get its subnets.

use std::fmt;

use serde::Serialize;

use super::resources::Subnet;
use crate::text;

/// What stops a load balancer from getting its subnets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(
    test,
    derive(schemars::JsonSchema),
    schemars(rename = "AwsFailureKind")
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FailureKind {
    /// A chosen subnet has fewer than 8 free addresses.
    NotEnoughIps,
    /// The controller finds no subnet that it may use.
    NoSubnets,
    /// The subnets annotation is present, but lists nothing.
    EmptyAnnotation,
    /// A listed id or name matches no subnet, or matches several.
    Unresolved,
    /// Two subnets are in the same zone.
    SameZone,
    /// A Classic Load Balancer would lose all its subnets before it got the new ones.
    DetachAll,
    /// The number of Elastic IPs differs from the number of subnets.
    EipCount,
    /// The number of private addresses differs from the number of subnets.
    AddressCount,
    /// The subnets mix ordinary zones, Local Zones, Wavelength Zones or Outposts.
    MixedLocales,
    /// A Network Load Balancer would replace a subnet with another of the same zone in one step.
    SameZoneSwap,
    /// An Application Load Balancer has fewer than two zones.
    TooFew,
    /// A dual-stack load balancer has a subnet with no IPv6 CIDR.
    NoIpv6,
    /// A listed subnet is outside the cluster's VPC.
    OtherVpc,
    /// The controller finds no route table for a subnet.
    NoRouteTable,
    /// The scheme is misspelt, or another annotation conflicts with it.
    InvalidScheme,
}

/// A failure that is predicted, or that was found in a log or an Event.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "AwsFailure"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Failure {
    /// What went wrong.
    pub kind: FailureKind,
    /// For a predicted failure, this is what the controller or AWS would say. For one that was
    /// found, it is a fixed sentence, because a log may hold secrets.
    pub message: String,
    /// The subnet that causes the failure. Other subnets may have the same problem.
    pub subnet: Option<String>,
    /// The zone where the problem is.
    pub zone: Option<String>,
    /// The Service, as `namespace/name`. It is not set for an Ingress.
    pub service: Option<String>,
    /// The last line of the log that reports the failure, counted from 1.
    pub line: Option<usize>,
}

impl Failure {
    pub(super) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            subnet: None,
            zone: None,
            service: None,
            line: None,
        }
    }

    pub(super) fn in_subnet(mut self, subnet: &Subnet) -> Self {
        self.subnet = Some(subnet.id.clone());
        self.in_zone(&subnet.zone)
    }

    pub(super) fn in_zone(mut self, zone: &str) -> Self {
        self.zone = Some(zone.to_owned());
        self
    }

    /// A failure that a log reports. Its message does not quote the log.
    pub(super) fn reported(kind: FailureKind, subnet: Option<&str>, zone: Option<&str>) -> Self {
        let mut failure = Self::new(kind, describe(kind, subnet, zone));
        failure.subnet = subnet.map(str::to_owned);
        failure.zone = zone.map(str::to_owned);
        failure
    }
}

fn describe(kind: FailureKind, subnet_id: Option<&str>, zone: Option<&str>) -> String {
    let mut subnet = subnet_id.unwrap_or("a subnet").to_owned();
    if let Some(zone) = zone {
        subnet += &format!(" in {zone}");
    }
    match kind {
        FailureKind::NotEnoughIps => {
            format!("{subnet} has fewer than the 8 free addresses that AWS requires")
        }
        FailureKind::NoSubnets => "the controller found no subnet that it may use".into(),
        FailureKind::EmptyAnnotation => "the subnets annotation lists nothing".into(),
        FailureKind::Unresolved => match subnet_id {
            Some(id) => format!("{id} does not exist"),
            None => "a listed id or name does not match exactly one subnet".into(),
        },
        FailureKind::SameZone => {
            format!("two of the subnets are in {}", zone.unwrap_or("one zone"))
        }
        FailureKind::DetachAll => {
            "a Classic Load Balancer cannot be detached from all its subnets at once".into()
        }
        FailureKind::EipCount => "there is not exactly one Elastic IP for each subnet".into(),
        FailureKind::AddressCount => {
            "there is not exactly one private address for each subnet".into()
        }
        FailureKind::MixedLocales => {
            "the subnets mix ordinary zones, Local Zones, Wavelength Zones or Outposts".into()
        }
        FailureKind::SameZoneSwap => {
            "a subnet cannot replace another of the same zone in one step".into()
        }
        FailureKind::TooFew => {
            "an Application Load Balancer needs usable subnets in two zones".into()
        }
        FailureKind::NoIpv6 => {
            format!("{subnet} has no IPv6 CIDR, which a dual-stack load balancer needs")
        }
        FailureKind::OtherVpc => format!("{subnet} is outside the cluster's VPC"),
        FailureKind::NoRouteTable => format!("the controller found no route table for {subnet}"),
        FailureKind::InvalidScheme => {
            "the annotations conflict with the load balancer's scheme".into()
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::printable(&self.message))
    }
}
