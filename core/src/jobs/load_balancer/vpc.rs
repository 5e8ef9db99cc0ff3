//! Which VPC and zones a cluster is in.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use super::survey::Survey;
use crate::aws::Subnet;
use crate::error::Result;
use crate::plan::{Code, Finding};
use crate::snapshot::views::{NODE, Node};
use crate::text::listed;

pub(super) struct Vpc {
    pub id: String,
    /// Those that have Nodes.
    pub zones: BTreeSet<String>,
}

fn zone(node: &Node) -> Option<&str> {
    let labels = [
        "topology.kubernetes.io/zone",
        "failure-domain.beta.kubernetes.io/zone",
    ]
    .into_iter();
    let by_id = node
        .spec
        .provider_id
        .strip_prefix("aws:///")
        .and_then(|rest| Some(rest.split_once('/')?.0));
    labels
        .filter_map(|label| node.metadata.labels.get(label))
        .map(String::as_str)
        .chain(by_id)
        .next()
}

/// VPCs often have the same ranges, so a subnet must be in the Node's zone too.
fn holds(subnet: &Subnet, node: &Node) -> bool {
    let mut addresses = node
        .status
        .addresses
        .iter()
        .filter_map(|each| each.address.parse::<Ipv4Addr>().ok());
    zone(node).is_none_or(|zone| zone == subnet.zone)
        && addresses.any(|address| subnet.range.is_some_and(|range| range.contains(&address)))
}

pub(super) fn find(survey: &Survey<'_>) -> Result<Result<Vpc, Finding>> {
    let nodes = survey
        .snapshot
        .all(NODE)
        .map(|object| object.read())
        .collect::<Result<Vec<Node>>>()?;
    if nodes.is_empty() {
        return survey
            .missing("Nodes, whose addresses say which VPC is the cluster's")
            .map(Err);
    }
    let (inventory, mut homes) = (&survey.inventory, BTreeMap::<&str, Vec<&Subnet>>::new());
    for node in &nodes {
        inventory
            .subnets()
            .filter(|subnet| holds(subnet, node))
            .for_each(|own| homes.entry(&own.vpc).or_default().push(own));
    }
    let in_use = survey
        .balancer()
        .and_then(|balancer| inventory.subnet(balancer.subnets.first()?));
    let score = |(vpc, subnets): (&&str, &Vec<&Subnet>)| {
        let mut all = inventory.subnets().filter(|subnet| subnet.vpc == *vpc);
        let is_tagged = survey
            .intent
            .cluster_name
            .as_deref()
            .is_some_and(|name| all.any(|own| own.clusters().contains(&name)));
        (
            subnets.len(),
            in_use.is_some_and(|subnet| subnet.vpc == *vpc),
            is_tagged,
        )
    };
    let best = homes.iter().map(score).max();
    let found: Vec<_> = homes
        .iter()
        .filter(|each| Some(score(*each)) == best)
        .collect();
    let (message, remedy) = match found[..] {
        [(id, subnets)] => {
            let zones = nodes
                .iter()
                .filter_map(zone)
                .chain(subnets.iter().map(|subnet| subnet.zone.as_str()));
            return Ok(Ok(Vpc {
                id: (*id).to_owned(),
                zones: zones.map(str::to_owned).collect(),
            }));
        }
        [] => (
            "No subnet under aws/ holds the address of a Node.".to_owned(),
            "Describe all the subnets of the cluster's account and region, and plan again.",
        ),
        _ => (
            format!(
                "The Nodes' addresses fit {} equally well.",
                listed(found.iter().map(|(id, _)| id))
            ),
            "Give the intent a `clusterName`, or describe the subnets with `--filters Name=vpc-id,Values=ID`.",
        ),
    };
    Ok(Err(Finding::new(Code::ClusterUnclear, message, remedy)))
}
