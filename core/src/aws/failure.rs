//! Why a load balancer does not get its subnets.

use std::fmt;

use serde::Serialize;

use super::Subnet;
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
    /// A listed id or name matches no subnet, or several.
    Unresolved,
    /// Two subnets are in one zone.
    SameZone,
    /// A Classic Load Balancer would lose all its subnets before it got the new ones.
    DetachAll,
    /// The Elastic IPs are not one for each subnet.
    EipCount,
    /// The private addresses are not one for each subnet.
    AddressCount,
    /// The subnets mix ordinary zones, Local Zones, Wavelength Zones or Outposts.
    MixedLocales,
    /// A Network Load Balancer would exchange a subnet for another of its zone in one step.
    SameZoneSwap,
    /// An Application Load Balancer has fewer than two zones.
    TooFew,
    /// A dual-stack balancer has a subnet with no IPv6 range.
    NoIpv6,
    /// A listed subnet is outside the cluster's VPC.
    OtherVpc,
    /// The controller finds no route table for a subnet.
    NoRouteTable,
    /// The scheme is misspelt, or another annotation does not go with it.
    InvalidScheme,
}

/// A failure that is predicted, or was found in a log or an Event.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "AwsFailure"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Failure {
    /// What went wrong.
    pub kind: FailureKind,
    /// If predicted, what the controller or AWS would say. If found, a fixed sentence, as a log may hold secrets.
    pub message: String,
    /// The subnet at fault. Others may have the same fault.
    pub subnet: Option<String>,
    /// The zone at fault.
    pub zone: Option<String>,
    /// The Service, as `namespace/name`. Never an Ingress.
    pub service: Option<String>,
    /// The last line of the log that reports it, counted from 1.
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

    pub(super) fn of(self, subnet: &Subnet) -> Self {
        Self {
            subnet: Some(subnet.id.clone()),
            zone: Some(subnet.zone.clone()),
            ..self
        }
    }

    /// One that was reported, in words of our own.
    pub(super) fn found(kind: FailureKind, subnet: Option<&str>, zone: Option<&str>) -> Self {
        let place = zone.map(|zone| format!(" in {zone}")).unwrap_or_default();
        let culprit = format!("{}{place}", subnet.unwrap_or("a subnet"));
        let message = match kind {
            FailureKind::NotEnoughIps => {
                &format!("{culprit} has fewer than the 8 free addresses that AWS requires")
            }
            FailureKind::NoSubnets => "the controller found no subnet that it may use",
            FailureKind::EmptyAnnotation => "the subnets annotation lists nothing",
            FailureKind::Unresolved => &match subnet {
                Some(id) => format!("{id} does not exist"),
                None => "a listed id or name does not match exactly one subnet".to_owned(),
            },
            FailureKind::SameZone => {
                &format!("two of the subnets are in {}", zone.unwrap_or("one zone"))
            }
            FailureKind::DetachAll => {
                "a Classic Load Balancer cannot give up all its subnets at once"
            }
            FailureKind::EipCount => "the Elastic IPs are not one for each subnet",
            FailureKind::AddressCount => "the private addresses are not one for each subnet",
            FailureKind::MixedLocales => {
                "the subnets mix ordinary zones, Local Zones, Wavelength Zones or Outposts"
            }
            FailureKind::SameZoneSwap => "a subnet cannot replace another of its zone in one step",
            FailureKind::TooFew => "an Application Load Balancer needs usable subnets in two zones",
            FailureKind::NoIpv6 => {
                &format!("{culprit} has no IPv6 range, which a dual-stack balancer needs")
            }
            FailureKind::OtherVpc => &format!("{culprit} is outside the cluster's VPC"),
            FailureKind::NoRouteTable => {
                &format!("the controller found no route table for {culprit}")
            }
            FailureKind::InvalidScheme => "the annotations do not go with the balancer's scheme",
        };
        Self {
            subnet: subnet.map(Into::into),
            zone: zone.map(Into::into),
            ..Self::new(kind, message)
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::printable(&self.message))
    }
}
