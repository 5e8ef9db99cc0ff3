//! What a plan has concluded from AWS's files. A capture has none, so the check before a run plans again from this.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::labels::Labels;
use crate::snapshot::Snapshot;
use crate::text;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Course {
    /// A digest of what in the Service the conclusion rests on.
    pub basis: String,
    pub stages: Vec<Stage>,
    /// Whether the Service is then made anew.
    pub recreates: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stage {
    pub annotations: Labels,
    /// The subnets from which and to which this moves a balancer that exists. The first are none if no list leads back there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moves: Option<[Vec<String>; 2]>,
}

/// Makes the output of `describe-load-balancers` show a balancer in other subnets.
pub(super) fn move_balancer(snapshot: &mut Snapshot, dns_name: &str, subnets: &[String]) {
    let zones: Value = subnets
        .iter()
        .map(|subnet| json!({"SubnetId": subnet}))
        .collect();
    let forms = [
        ("LoadBalancerDescriptions", "Subnets", json!(subnets)),
        ("LoadBalancers", "AvailabilityZones", zones),
    ];
    for (path, bytes) in snapshot.clone().files_under("aws/") {
        let Some(mut output) = text::decode(bytes)
            .ok()
            .and_then(|text| text.parse::<Value>().ok())
        else {
            continue;
        };
        for (list, field, value) in &forms {
            let mut balancers = output
                .get_mut(list)
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            let is_it = |each: &&mut Value| {
                each["DNSName"]
                    .as_str()
                    .is_some_and(|own| own.eq_ignore_ascii_case(dns_name))
            };
            if let Some(balancer) = balancers.find(is_it) {
                balancer[field] = value.clone();
                snapshot.set_file(path.to_owned(), format!("{output:#}\n"));
            }
        }
    }
}
