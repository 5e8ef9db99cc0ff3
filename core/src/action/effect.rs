//! What the cluster does by itself after a step. Only a simulation uses this.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::pods::predicted_addresses;
use super::set_forward_rules::edit_firewall_dump;
use crate::error::Result;
use crate::hostfile::firewall::Backend;
use crate::ranges::RangeMove;
use crate::snapshot::Snapshot;
use crate::text;

/// A consequence of a step that its action does not make itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub(crate) enum Effect {
    /// A node's firewall rules name another range, in the chains whose names start with `chains`.
    RewriteRules {
        node: String,
        chains: String,
        from: IpNet,
        to: IpNet,
    },
    /// The addresses in these annotations of every Node move to the new range.
    MoveNodeAddresses {
        annotations: Vec<String>,
        ranges: RangeMove,
    },
    /// The AWS load balancer of this name moves to these subnets.
    MoveBalancer {
        dns_name: String,
        subnets: Vec<String>,
    },
    /// Something happens that a simulated snapshot cannot show.
    NotShown { what: String },
}

impl Effect {
    pub(crate) fn not_shown(what: &str) -> Self {
        Self::NotShown { what: what.into() }
    }

    pub(crate) fn simulate(&self, snapshot: &mut Snapshot) -> Result<()> {
        match self {
            Self::RewriteRules {
                node,
                chains,
                from,
                to,
            } => {
                for backend in Backend::BOTH {
                    edit_firewall_dump(snapshot, node, backend, |dump| {
                        dump.rewritten(chains, *from, *to)
                    })?;
                }
            }
            Self::MoveNodeAddresses {
                annotations,
                ranges,
            } => {
                predicted_addresses::move_node_annotations(snapshot, annotations, ranges)?;
            }
            Self::MoveBalancer { dns_name, subnets } => move_balancer(snapshot, dns_name, subnets),
            Self::NotShown { what } => snapshot.note_effect_not_shown(what),
        }
        Ok(())
    }
}

/// Makes the output of `describe-load-balancers` show a balancer in other subnets.
fn move_balancer(snapshot: &mut Snapshot, dns_name: &str, subnets: &[String]) {
    let zones: Value = subnets
        .iter()
        .map(|subnet| json!({"SubnetId": subnet}))
        .collect();
    for (path, bytes) in snapshot.clone().files_under("aws/") {
        let Some(mut output) = text::decode(bytes)
            .ok()
            .and_then(|text| text.parse::<Value>().ok())
        else {
            continue;
        };
        // The first list is that of `aws elb`, and the second that of `aws elbv2`.
        if let Some(balancer) = find_balancer(&mut output, "LoadBalancerDescriptions", dns_name) {
            balancer["Subnets"] = json!(subnets);
        } else if let Some(balancer) = find_balancer(&mut output, "LoadBalancers", dns_name) {
            balancer["AvailabilityZones"] = zones.clone();
        } else {
            continue;
        }
        snapshot.set_file(path.to_owned(), format!("{output:#}\n"));
    }
}

fn find_balancer<'v>(output: &'v mut Value, list: &str, dns_name: &str) -> Option<&'v mut Value> {
    let balancers = output.get_mut(list)?.as_array_mut()?;
    balancers.iter_mut().find(|balancer| {
        balancer["DNSName"]
            .as_str()
            .is_some_and(|name| name.eq_ignore_ascii_case(dns_name))
    })
}
