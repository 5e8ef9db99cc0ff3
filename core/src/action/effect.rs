//! The changes that the cluster makes by itself after a step. A plan stores them with the step, so
//! that a simulation can show them. A real run never uses them.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::host::simulation::join_as;
use super::object_of_manifest;
use super::pods::{predicted_addresses, remove_pods};
use super::set_forward_rules::edit_firewall_dump;
use crate::error::Result;
use crate::hostfile::firewall::Backend;
use crate::ranges::RangeMove;
use crate::snapshot::Snapshot;
use crate::text;

/// A change that the cluster makes in response to a step. For example, a step only restarts
/// kube-proxy, and kube-proxy then rewrites its firewall rules.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub(crate) enum Effect {
    /// The range `from` is replaced by `to` in a node's firewall rules, as when kube-proxy restarts
    /// with a new pod range. `chains` is the name prefix of the affected chains, such as `KUBE-`.
    RewriteRules {
        node: String,
        chains: String,
        from: IpNet,
        to: IpNet,
    },
    /// The addresses in these annotations of every Node move to the new range. Calico keeps each
    /// node's tunnel address in such an annotation.
    MoveNodeAddresses {
        annotations: Vec<String>,
        ranges: RangeMove,
        /// The one Node whose addresses move, if not all do.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        node: Option<String>,
    },
    /// A controller creates this object, or gives the existing one these fields.
    WriteObject { manifest: Value },
    /// The AWS load balancer of this name moves to these subnets.
    MoveBalancer {
        dns_name: String,
        subnets: Vec<String>,
    },
    /// The kubelet of the host `from` reports as the Node `to`, and starts its pods under that name.
    RenameKubelet {
        from: String,
        to: String,
        version: String,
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
                    edit_firewall_dump(snapshot, node, backend, *from, |dump| {
                        dump.rewritten(chains, *from, *to)
                    })?;
                }
            }
            Self::MoveNodeAddresses {
                annotations,
                ranges,
                node,
            } => {
                let node = node.as_deref();
                predicted_addresses::move_node_annotations(snapshot, annotations, ranges, node)?;
            }
            Self::WriteObject { manifest } => {
                let id = object_of_manifest(manifest);
                let mut value = match snapshot.get(&id) {
                    Some(object) => object.read()?,
                    None => Value::Null,
                };
                json_patch::merge(&mut value, manifest);
                snapshot.put(&id, &value);
            }
            Self::MoveBalancer { dns_name, subnets } => move_balancer(snapshot, dns_name, subnets),
            Self::RenameKubelet { from, to, version } => {
                remove_pods(snapshot, from, |_| true)?;
                join_as(snapshot, from, to, version)?;
            }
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
        // `aws elb` prints `LoadBalancerDescriptions`, and `aws elbv2` prints `LoadBalancers`.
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
