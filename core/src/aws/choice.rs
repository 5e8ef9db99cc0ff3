//! What both controllers choose from, and the steps that they share.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Failure, FailureKind, Inventory, Request, Subnet, Version, missing, reads_subnets_annotation,
};
use crate::error::Result;

/// All that a choice depends on.
pub(super) struct Case<'a> {
    pub request: &'a Request,
    pub inventory: &'a Inventory,
    pub version: Version,
    pub vpc: &'a str,
    pub cluster: Option<&'a str>,
    /// Empty if the balancer is still to be created.
    pub current: &'a [&'a Subnet],
}

impl<'a> Case<'a> {
    /// Those of the VPC, by id.
    pub(super) fn subnets(&self) -> impl Iterator<Item = &'a Subnet> {
        self.inventory
            .subnets()
            .filter(|subnet| subnet.vpc == self.vpc)
    }

    pub(super) fn listed(&self) -> Option<&'a [String]> {
        let is_read = self.request.is_ingress
            || reads_subnets_annotation(self.request.controller, Some(self.version));
        self.request.listed.as_deref().filter(|_| is_read)
    }

    pub(super) fn has_cluster_tag(&self, subnet: &Subnet) -> bool {
        self.cluster
            .is_some_and(|name| subnet.clusters().contains(&name))
    }

    pub(super) fn is_public(&self, subnet: &Subnet) -> Result<bool> {
        self.inventory.is_public(subnet).ok_or_else(|| {
            let command = format!(
                "describe-route-tables --filters Name=vpc-id,Values={}",
                self.vpc
            );
            missing(
                &format!("no route table tells whether {} is public", subnet.id),
                &command,
            )
        })
    }

    /// What EC2 answers for a list: one query by id and one by name, each of which gives a subnet once.
    pub(super) fn look_up(&self, listed: &[String]) -> Result<Vec<&'a Subnet>, Failure> {
        let mut found = Vec::new();
        for item in BTreeSet::from_iter(listed) {
            let matches = self.inventory.resolve(item, self.vpc);
            if matches.is_empty() && item.starts_with("subnet-") {
                let message =
                    format!("InvalidSubnetID.NotFound: The subnet ID '{item}' does not exist");
                return Err(Failure {
                    subnet: Some(item.clone()),
                    ..Failure::new(FailureKind::Unresolved, message)
                });
            }
            found.extend(matches);
        }
        Ok(found)
    }
}

/// Why each subnet was chosen or passed over, by id. A later reason replaces an earlier one.
#[derive(Default)]
pub(super) struct Reasons(pub BTreeMap<String, String>);

impl Reasons {
    pub(super) fn give<'a>(&mut self, subnets: impl IntoIterator<Item = &'a Subnet>, reason: &str) {
        self.0.extend(
            subnets
                .into_iter()
                .map(|subnet| (subnet.id.clone(), reason.to_owned())),
        );
    }

    /// Drops the subnets that have a flaw, and counts them.
    pub(super) fn drop(
        &mut self,
        from: &mut Vec<&Subnet>,
        reason: &str,
        flaw: impl Fn(&Subnet) -> bool,
    ) -> usize {
        let before = from.len();
        self.give(from.extract_if(.., |subnet| flaw(subnet)), reason);
        before - from.len()
    }

    /// Keeps the subnets that are public, or those that are private.
    pub(super) fn keep_reachable(
        &mut self,
        case: &Case,
        from: &mut Vec<&Subnet>,
        public: bool,
    ) -> Result<()> {
        from.iter()
            .try_for_each(|subnet| case.is_public(subnet).map(drop))?;
        let reason = if public { "private" } else { "public" };
        self.drop(from, reason, |subnet| {
            case.inventory.is_public(subnet) != Some(public)
        });
        Ok(())
    }

    /// The best of each zone. `tags` says whether the role tag and the cluster's tag count for a subnet.
    pub(super) fn one_per_zone<'a>(
        &mut self,
        mut candidates: Vec<&'a Subnet>,
        tags: impl Fn(&Subnet) -> (bool, bool),
    ) -> Vec<&'a Subnet> {
        candidates.sort_by_cached_key(|&subnet| {
            (&subnet.zone, std::cmp::Reverse(tags(subnet)), &subnet.id)
        });
        let mut chosen = Vec::new();
        for (&best, others) in candidates
            .chunk_by(|a, b| a.zone == b.zone)
            .filter_map(<[_]>::split_first)
        {
            let edge = |other: &Subnet| match (tags(best), tags(other)) {
                ((true, _), (false, _)) => ("has the role tag", "has the role tag"),
                ((_, true), (_, false)) => ("has the cluster's tag", "has the cluster's tag"),
                _ => ("lowest id in its zone", "has a lower id"),
            };
            self.give(
                [best],
                others
                    .first()
                    .map_or("only candidate in its zone", |next| edge(next).0),
            );
            for &other in others {
                self.give([other], &format!("{} {}", best.id, edge(other).1));
            }
            chosen.push(best);
        }
        chosen
    }
}

/// The subnets that a controller settles on, or its complaint.
pub(super) type Choice<'a> = Result<Vec<&'a Subnet>, Failure>;

/// The subnets of the first zone that has several.
pub(super) fn crowded<'a>(subnets: &[&'a Subnet]) -> Option<(&'a str, Vec<&'a str>)> {
    let mut zones: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for subnet in subnets {
        zones.entry(&subnet.zone).or_default().push(&subnet.id);
    }
    zones.into_iter().find(|(_, ids)| ids.len() > 1)
}
