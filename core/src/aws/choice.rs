//! The parts of choosing subnets that cloud-provider-aws and the AWS Load Balancer Controller have
//! in common.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::errors::missing_output;
use super::failure::{Failure, FailureKind};
use super::inventory::Inventory;
use super::request::BalancerRequest;
use super::resources::Subnet;
use super::version::Version;
use crate::error::Result;

/// Everything that a controller's choice depends on.
#[derive(Clone, Copy)]
pub(super) struct Scenario<'a> {
    pub request: &'a BalancerRequest,
    pub inventory: &'a Inventory,
    /// The controller's version.
    pub version: Version,
    pub vpc: &'a str,
    /// The cluster's name in the subnets' tags, if it is known.
    pub cluster: Option<&'a str>,
    /// The subnets that the load balancer has now. Empty if it has yet to be created.
    pub current_subnets: &'a [&'a Subnet],
}

impl<'a> Scenario<'a> {
    pub(super) fn with_cluster(self, name: &'a str) -> Self {
        Self {
            cluster: Some(name),
            ..self
        }
    }

    pub(super) fn balancer_exists(&self) -> bool {
        !self.current_subnets.is_empty()
    }

    /// The subnets of the VPC, in the order of their ids.
    pub(super) fn subnets(&self) -> impl Iterator<Item = &'a Subnet> {
        self.inventory
            .subnets()
            .filter(|subnet| subnet.vpc == self.vpc)
    }

    /// The items of the subnets annotation, if it is set and this version reads it.
    pub(super) fn annotated_subnets(&self) -> Option<&'a [String]> {
        let request = self.request;
        if request.is_ingress || request.controller.reads_subnets_annotation(self.version) {
            request.annotated_subnets.as_deref()
        } else {
            None
        }
    }

    pub(super) fn has_cluster_tag(&self, subnet: &Subnet) -> bool {
        self.cluster
            .is_some_and(|name| subnet.tagged_clusters().contains(&name))
    }

    /// What EC2 returns for a list of ids and names. A controller sends one query for the ids and
    /// one for the names, and each query returns a subnet only once.
    pub(super) fn query_ec2(&self, ids_or_names: &[String]) -> Result<Vec<&'a Subnet>, Failure> {
        let mut found = Vec::new();
        for item in BTreeSet::from_iter(ids_or_names) {
            let matches = self.inventory.resolve(item, self.vpc);
            if matches.is_empty() && item.starts_with("subnet-") {
                let message =
                    format!("InvalidSubnetID.NotFound: The subnet ID '{item}' does not exist");
                let mut failure = Failure::new(FailureKind::Unresolved, message);
                failure.subnet = Some(item.clone());
                return Err(failure);
            }
            found.extend(matches);
        }
        Ok(found)
    }
}

/// The outcome of a controller's choice. `Failed` predicts that the controller fails, whereas an
/// `Err` around this type means that no prediction could be made.
pub(super) enum Choice<'a> {
    Subnets(Vec<&'a Subnet>),
    Failed(Failure),
}

impl<'a> From<Result<Vec<&'a Subnet>, Failure>> for Choice<'a> {
    fn from(result: Result<Vec<&'a Subnet>, Failure>) -> Self {
        match result {
            Ok(subnets) => Self::Subnets(subnets),
            Err(failure) => Self::Failed(failure),
        }
    }
}

/// The tags that break a tie between subnets of one zone. The role tag (`kubernetes.io/role/elb` or
/// `internal-elb`) counts for more, because the derived order compares the first field first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TagRank {
    pub has_role_tag: bool,
    pub has_cluster_tag: bool,
}

impl TagRank {
    /// The tag by which a subnet of this rank beats another, or `None` if the ids decide.
    fn advantage_over(self, other: Self) -> Option<&'static str> {
        if self.has_role_tag && !other.has_role_tag {
            Some("has the role tag")
        } else if self.has_cluster_tag && !other.has_cluster_tag {
            Some("has the cluster's tag")
        } else {
            None
        }
    }
}

/// Why each subnet was chosen or passed over. A later reason replaces an earlier one.
#[derive(Default)]
pub(super) struct Reasons {
    by_subnet_id: BTreeMap<String, String>,
}

impl Reasons {
    pub(super) fn set<'a>(&mut self, subnets: impl IntoIterator<Item = &'a Subnet>, reason: &str) {
        for subnet in subnets {
            self.by_subnet_id
                .insert(subnet.id.clone(), reason.to_owned());
        }
    }

    pub(super) fn take(&mut self, subnet: &Subnet) -> String {
        self.by_subnet_id.remove(&subnet.id).unwrap_or_default()
    }

    /// Notes for every subnet whether the annotation lists it.
    pub(super) fn set_from_annotation(&mut self, scenario: &Scenario, annotated: &[String]) {
        self.set(scenario.subnets(), "not listed");
        for item in annotated {
            self.set(scenario.inventory.resolve(item, scenario.vpc), "listed");
        }
    }

    /// Removes the candidates that match, notes the reason, and returns how many there were.
    pub(super) fn reject(
        &mut self,
        candidates: &mut Vec<&Subnet>,
        reason: &str,
        matches: impl Fn(&Subnet) -> bool,
    ) -> usize {
        let count_before = candidates.len();
        let rejected = candidates.extract_if(.., |subnet| matches(subnet));
        self.set(rejected, reason);
        count_before - candidates.len()
    }

    /// Keeps the private candidates for an internal load balancer, and otherwise the public ones.
    pub(super) fn reject_wrong_scheme(
        &mut self,
        scenario: &Scenario,
        candidates: &mut Vec<&Subnet>,
    ) -> Result<()> {
        let is_public = |subnet: &Subnet| scenario.inventory.is_public(subnet);
        if let Some(subnet) = candidates.iter().find(|subnet| is_public(subnet).is_none()) {
            let problem = format!("no route table shows whether {} is public", subnet.id);
            let command = format!(
                "describe-route-tables --filters Name=vpc-id,Values={}",
                scenario.vpc
            );
            return Err(missing_output(&problem, &command));
        }
        if scenario.request.is_internal {
            self.reject(candidates, "public", |subnet| {
                is_public(subnet) == Some(true)
            });
        } else {
            self.reject(candidates, "private", |subnet| {
                is_public(subnet) == Some(false)
            });
        }
        Ok(())
    }

    /// Chooses the candidate of the highest rank in each zone. The lowest id breaks a tie.
    pub(super) fn best_per_zone<'a>(
        &mut self,
        mut candidates: Vec<&'a Subnet>,
        rank: impl Fn(&Subnet) -> TagRank,
    ) -> Vec<&'a Subnet> {
        candidates.sort_by_cached_key(|&subnet| (&subnet.zone, Reverse(rank(subnet)), &subnet.id));
        let mut chosen = Vec::new();
        for in_zone in candidates.chunk_by(|a, b| a.zone == b.zone) {
            let best = in_zone[0];
            let losers = &in_zone[1..];
            let advantage_over = |loser: &Subnet| rank(best).advantage_over(rank(loser));
            let reason = match losers.first() {
                Some(runner_up) => advantage_over(runner_up).unwrap_or("lowest id in its zone"),
                None => "only candidate in its zone",
            };
            self.set([best], reason);
            for &loser in losers {
                let advantage = advantage_over(loser).unwrap_or("has a lower id");
                self.set([loser], &format!("{} {advantage}", best.id));
            }
            chosen.push(best);
        }
        chosen
    }
}

/// A zone that holds more than one of a list's subnets.
pub(super) struct SharedZone<'a> {
    pub zone: &'a str,
    pub subnets: Vec<&'a Subnet>,
}

pub(super) fn first_shared_zone<'a>(subnets: &[&'a Subnet]) -> Option<SharedZone<'a>> {
    let mut by_zone: BTreeMap<&str, Vec<&Subnet>> = BTreeMap::new();
    for &subnet in subnets {
        by_zone.entry(&subnet.zone).or_default().push(subnet);
    }
    let (zone, subnets) = by_zone.into_iter().find(|(_, subnets)| subnets.len() > 1)?;
    Some(SharedZone { zone, subnets })
}
