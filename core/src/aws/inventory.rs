//! What is known of an account's subnets, routes, zones and balancers.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;

use super::output;
use crate::error::Error;

const CLUSTER_TAG: &str = "kubernetes.io/cluster/";
pub(super) const ORDINARY_ZONE: &str = "availability-zone";

/// The AWS CLI's descriptions of subnets, route tables, zones and load balancers.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Inventory {
    pub(super) subnets: BTreeMap<String, Subnet>,
    pub(super) route_tables: BTreeMap<String, RouteTable>,
    pub(super) zone_types: BTreeMap<String, String>,
    /// By DNS name, in lower case.
    pub(super) balancers: BTreeMap<String, Balancer>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Subnet {
    pub id: String,
    pub vpc: String,
    pub zone: String,
    pub free: u32,
    /// An IPv6-only subnet has none.
    pub range: Option<Ipv4Net>,
    pub(super) tags: BTreeMap<String, String>,
    pub(super) has_ipv6: bool,
    pub(super) is_on_outpost: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct RouteTable {
    pub vpc: String,
    pub is_main: bool,
    pub subnets: BTreeSet<String>,
    pub has_internet_gateway: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Balancer {
    /// Sorted.
    pub subnets: Vec<String>,
    pub is_internal: bool,
}

pub(super) fn role_tag(internal: bool) -> &'static str {
    if internal {
        "kubernetes.io/role/internal-elb"
    } else {
        "kubernetes.io/role/elb"
    }
}

impl Subnet {
    pub(super) fn tag(&self, key: &str) -> Option<&str> {
        self.tags.get(key).map(String::as_str)
    }

    /// Whether it has the scheme's role tag, with any value.
    pub(crate) fn has_role(&self, internal: bool) -> bool {
        self.tag(role_tag(internal)).is_some()
    }

    /// The names in its `kubernetes.io/cluster/` tags.
    pub(crate) fn clusters(&self) -> Vec<&str> {
        self.tags
            .keys()
            .filter_map(|key| key.strip_prefix(CLUSTER_TAG))
            .collect()
    }

    /// The name in the older tag, which only cloud-provider-aws reads.
    pub(super) fn legacy_cluster(&self) -> Option<&str> {
        self.tag("KubernetesCluster")
    }

    pub(crate) fn has_ipv6(&self) -> bool {
        self.has_ipv6
    }
}

impl Inventory {
    /// Reads the JSON output of one command: `aws ec2 describe-subnets`, `describe-route-tables` or
    /// `describe-availability-zones`, or `describe-load-balancers` of `aws elb` or `aws elbv2`.
    ///
    /// # Errors
    ///
    /// `aws-unrecognised` for a JSON object from any other command. `aws-invalid` for what is not JSON, is only one
    /// page, lacks a field, or contradicts an earlier output. `not-text`, and `too-large` above 64 MiB. After an
    /// error the inventory is as it was.
    pub fn add(&mut self, output: impl AsRef<[u8]>) -> Result<(), Error> {
        *self = output::merged(self.clone(), output.as_ref())?;
        Ok(())
    }

    /// By id.
    pub(crate) fn subnets(&self) -> impl Iterator<Item = &Subnet> {
        self.subnets.values()
    }

    pub(crate) fn subnet(&self, id: &str) -> Option<&Subnet> {
        self.subnets.get(id)
    }

    /// An id matches in any VPC, and a `Name` tag only in this one.
    pub(crate) fn resolve(&self, id_or_name: &str, vpc: &str) -> Vec<&Subnet> {
        if id_or_name.starts_with("subnet-") {
            return Vec::from_iter(self.subnet(id_or_name));
        }
        self.subnets()
            .filter(|subnet| subnet.vpc == vpc && subnet.tag("Name") == Some(id_or_name))
            .collect()
    }

    /// By the controllers' test: any route to an internet gateway, whatever its destination or state.
    pub(crate) fn is_public(&self, subnet: &Subnet) -> Option<bool> {
        let tables = || {
            self.route_tables
                .values()
                .filter(|table| table.vpc == subnet.vpc)
        };
        let own = tables().find(|table| table.subnets.contains(&subnet.id));
        Some(
            own.or_else(|| tables().find(|table| table.is_main))?
                .has_internet_gateway,
        )
    }

    /// `availability-zone`, `local-zone`, `wavelength-zone` or `outpost`.
    pub(crate) fn locale(&self, subnet: &Subnet) -> &str {
        if subnet.is_on_outpost {
            "outpost"
        } else {
            self.zone_type(&subnet.zone)
        }
    }

    pub(super) fn zone_type(&self, zone: &str) -> &str {
        // An ordinary zone adds a letter to its region. The others add words: us-west-2-lax-1a.
        let goes_on_after_region = zone
            .rsplit('-')
            .skip(1)
            .any(|part| part.parse::<u8>().is_ok());
        match self.zone_types.get(zone) {
            Some(described) => described,
            None if zone.contains("-wlz-") => "wavelength-zone",
            None if goes_on_after_region => "local-zone",
            None => ORDINARY_ZONE,
        }
    }

    pub(crate) fn balancer(&self, dns_name: &str) -> Option<&Balancer> {
        self.balancers.get(&dns_name.to_ascii_lowercase())
    }
}
