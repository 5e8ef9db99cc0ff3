//! Which subnets will do for a balancer: a choice of them, or the checks of a list that no controller makes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use super::key;
use super::survey::{Survey, commands};
use super::vpc::Vpc;
use crate::aws::{MIN_FREE, Subnet};
use crate::plan::{Code, Finding};
use crate::text::{counted, listed};

const ORDINARY: &str = "availability-zone";

pub(super) struct Ground<'g> {
    pub survey: &'g Survey<'g>,
    pub vpc: Vpc,
}

pub(super) fn ids<'s>(subnets: impl IntoIterator<Item = &'s &'s Subnet>) -> Vec<String> {
    subnets
        .into_iter()
        .map(|subnet| subnet.id.clone())
        .collect()
}

impl<'g> Ground<'g> {
    pub(super) fn subnets(&self) -> impl Iterator<Item = &'g Subnet> {
        self.survey
            .inventory
            .subnets()
            .filter(|subnet| subnet.vpc == self.vpc.id)
    }

    /// Whether the balancer has its address there, or is told which to take.
    fn needs_no_room(&self, subnet: &Subnet) -> bool {
        self.survey.request.has_fixed_addresses
            || self
                .survey
                .balancer()
                .is_some_and(|own| own.subnets.contains(&subnet.id))
    }

    fn is_public(&self, subnet: &Subnet) -> Option<bool> {
        self.survey.inventory.is_public(subnet)
    }

    /// Whether it is public or private as the balancer is.
    pub(super) fn suits(&self, subnet: &Subnet) -> bool {
        self.is_public(subnet) != Some(self.survey.request.is_internal)
    }

    /// Why the balancer cannot work in a subnet.
    pub(super) fn flaw(&self, subnet: &Subnet) -> Option<String> {
        let request = &self.survey.request;
        Some(match () {
            () if subnet.vpc != self.vpc.id => {
                format!("is in {}, and the cluster in {}", subnet.vpc, self.vpc.id)
            }
            () if subnet.free < MIN_FREE && !self.needs_no_room(subnet) => {
                format!(
                    "has {} free, which is {} short of {MIN_FREE}",
                    subnet.free,
                    MIN_FREE - subnet.free
                )
            }
            () if !request.is_internal && self.is_public(subnet) == Some(false) => {
                "is private, and the balancer faces the internet".into()
            }
            () if request.is_dualstack && !subnet.has_ipv6() => {
                "has no IPv6 range, and the balancer is dual-stack".into()
            }
            () => return None,
        })
    }

    /// Why a subnet is not offered, though it may be asked for.
    pub(super) fn drawback(&self, subnet: &Subnet) -> Option<String> {
        let (clusters, locale) = (subnet.clusters(), self.survey.inventory.locale(subnet));
        let name = self.survey.intent.cluster_name.as_deref();
        self.flaw(subnet).or_else(|| match () {
            () if locale != ORDINARY => Some(format!("is in a special zone ({locale})")),
            () if !clusters.is_empty() && name.is_some_and(|name| !clusters.contains(&name)) => {
                Some("is tagged for another cluster".into())
            }
            () => None,
        })
    }

    /// The best of a zone.
    pub(super) fn best(&self, zone: &str) -> Option<&'g Subnet> {
        let is_internal = self.survey.request.is_internal;
        self.subnets()
            .filter(|subnet| subnet.zone == zone && self.drawback(subnet).is_none())
            .max_by_key(|subnet| {
                (
                    self.suits(subnet),
                    subnet.has_role(is_internal),
                    !subnet.clusters().is_empty(),
                    subnet.free,
                    Reverse(&subnet.id),
                )
            })
    }

    /// One for each zone that has Nodes, beside those of `kept` that are fine.
    pub(super) fn choose(&self, kept: &[&'g Subnet]) -> Vec<&'g Subnet> {
        let mut chosen = BTreeMap::new();
        let fine = kept
            .iter()
            .copied()
            .filter(|subnet| self.flaw(subnet).is_none());
        let fine = fine.filter(|subnet| {
            self.needs_no_room(subnet) || self.survey.inventory.locale(subnet) == ORDINARY
        });
        for subnet in fine.chain(self.vpc.zones.iter().filter_map(|zone| self.best(zone))) {
            chosen.entry(&subnet.zone).or_insert(subnet);
        }
        chosen.into_values().collect()
    }

    /// The subnets that these ids and names mean, in their order.
    pub(super) fn resolve(&self, typed: &[String]) -> Result<Vec<&'g Subnet>, Box<Finding>> {
        let one = |typed: &String| match self.survey.inventory.resolve(typed, &self.vpc.id)[..] {
            [subnet] => Ok(subnet),
            [] => Err(format!(
                "No subnet under aws/ has the id or the name {typed}."
            )),
            ref several => Err(format!(
                "The name {typed} is that of {}.",
                listed(ids(several))
            )),
        };
        let remedy =
            "Give ids of the cluster's VPC. If a subnet is new, describe the subnets again.";
        typed
            .iter()
            .map(one)
            .collect::<Result<_, _>>()
            .map_err(|why| Finding::new(Code::SubnetUnusable, why, remedy).into())
    }

    /// What speaks against a balancer in these subnets.
    pub(super) fn check(&self, subnets: &[&Subnet]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (index, subnet) in subnets.iter().enumerate() {
            let twin = subnets[..index]
                .iter()
                .find(|earlier| earlier.zone == subnet.zone);
            let twin = twin.map(|twin| {
                format!(
                    "shares its zone with {}, and AWS takes one for each",
                    twin.id
                )
            });
            if let Some(flaw) = self.flaw(subnet).or(twin.clone()) {
                let remedy = match self.best(&subnet.zone) {
                    _ if twin.is_some() => "Keep one of them.".to_owned(),
                    Some(other) => format!("Take {} instead, or leave `subnets` out to have them chosen.", other.id),
                    None => "No subnet of that zone will do. Make room or a new subnet there, or leave it out.".into(),
                };
                findings.push(Finding::new(
                    Code::SubnetUnusable,
                    format!("{}, in {}, {flaw}.", subnet.id, subnet.zone),
                    remedy,
                ));
            }
        }
        let locales: BTreeSet<&str> = subnets
            .iter()
            .map(|subnet| self.survey.inventory.locale(subnet))
            .collect();
        if locales.len() > 1 {
            let message = format!(
                "A balancer's subnets must be in one kind of zone, and these are in {}.",
                listed(locales)
            );
            findings.push(Finding::new(
                Code::SubnetUnusable,
                message,
                "Keep those of one kind.",
            ));
        }
        findings.extend(self.addresses(subnets));
        if findings.is_empty() {
            findings.extend(self.remarks(subnets));
        }
        findings
    }

    fn addresses(&self, subnets: &[&Subnet]) -> Option<Finding> {
        let is_bare = |own: &Subnet, items: &[&str]| {
            let mut addresses = items
                .iter()
                .filter_map(|item| item.parse::<Ipv4Addr>().ok());
            own.range
                .is_some_and(|range| !addresses.any(|address| range.contains(&address)))
        };
        self.survey.fixed_addresses().find_map(|(name, items)| {
            let why = match subnets
                .iter()
                .find(|own| name == "private-ipv4-addresses" && is_bare(own, &items))
            {
                _ if name == "eip-allocations" && self.survey.request.is_internal => {
                    "is for a balancer that faces the internet".into()
                }
                _ if items.len() != subnets.len() => {
                    format!(
                        "has {} for {}",
                        counted(items.len(), "item"),
                        counted(subnets.len(), "subnet")
                    )
                }
                _ if items.iter().any(|item| item.trim() != *item) => {
                    "has a space in it, which the cloud provider does not trim".into()
                }
                Some(subnet) => format!("has no address in {}", subnet.id),
                None => return None,
            };
            let message = format!(
                "The subnets are to be {}, but {} {why}.",
                listed(ids(subnets)),
                key(name)
            );
            Some(Finding::new(
                Code::AddressesMismatch,
                message,
                "Give it one item for each subnet first, or list other subnets.",
            ))
        })
    }

    fn remarks(&self, subnets: &[&Subnet]) -> Vec<Finding> {
        let those = |is_meant: &dyn Fn(&Subnet) -> bool| {
            Some(listed(ids(subnets
                .iter()
                .filter(|subnet| is_meant(subnet)))))
            .filter(|names| !names.is_empty())
        };
        let is_internal = self.survey.request.is_internal;
        let is_tight = |own: &Subnet| {
            own.free < 2 * MIN_FREE || own.range.is_some_and(|range| range.prefix_len() > 27)
        };
        let tight = those(&is_tight).map(|names| {
            let message = format!(
                "There is little room in {names}: under {} free addresses, or less than a /27.",
                2 * MIN_FREE
            );
            Finding::new(
                Code::SubnetTight,
                message,
                "A balancer takes more as it scales, and so may pods. Keep some free.",
            )
        });
        let public = those(&|own| is_internal && self.is_public(own) == Some(true)).map(|names| {
            let message = format!(
                "The balancer is internal, and there is a route to the internet from {names}."
            );
            Finding::new(
                Code::SubnetPublic,
                message,
                "It works there, and stays internal. A private subnet is more usual.",
            )
        });
        let unrouted = those(&|own| !is_internal && self.is_public(own).is_none()).map(|names| {
            let message =
                format!("No route table under aws/ says that the internet can reach {names}.");
            let finding = Finding::new(
                Code::NotChecked,
                message,
                "Run this in the snapshot folder, and plan again.",
            );
            Finding {
                commands: commands()
                    .filter(|command| command.contains("route-tables"))
                    .collect(),
                ..finding
            }
        });
        let bare = self
            .vpc
            .zones
            .iter()
            .filter(|zone| subnets.iter().all(|subnet| subnet.zone != **zone));
        tight
            .into_iter()
            .chain(public)
            .chain(unrouted)
            .chain(bare.map(|zone| self.left_out(zone)))
            .collect()
    }

    fn left_out(&self, zone: &str) -> Finding {
        let remedy = match self.best(zone) {
            Some(subnet) => format!("Add {} to the list.", subnet.id),
            None => {
                format!(
                    "Make room or a new subnet there, and plan again with a list. {}",
                    self.refusals(Some(zone))
                )
            }
        };
        let message = format!(
            "{zone} has Nodes and is left out, so the balancer sends nothing to targets there."
        );
        Finding::new(Code::ZoneLeftOut, message, remedy.trim())
    }

    /// Why each subnet of a zone, or of all that have Nodes, will not do.
    pub(super) fn refusals(&self, zone: Option<&str>) -> String {
        let there = self
            .subnets()
            .filter(|own| zone.map_or(self.vpc.zones.contains(&own.zone), |zone| own.zone == zone));
        let reasons = there.filter_map(|own| {
            Some(format!(
                "{}, in {}, {}.",
                own.id,
                own.zone,
                self.drawback(own)?
            ))
        });
        reasons.take(12).collect::<Vec<_>>().join(" ")
    }
}
