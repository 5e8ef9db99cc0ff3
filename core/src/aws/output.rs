//! Reads what the AWS CLI prints.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::inventory::RouteTable;
use super::{Balancer, Inventory, Subnet, invalid};
use crate::error::{Error, Result, json_cause};
use crate::text;

const MAX_BYTES: usize = 64 << 20;
const KEYS: [&str; 5] = [
    "Subnets",
    "RouteTables",
    "AvailabilityZones",
    "LoadBalancerDescriptions",
    "LoadBalancers",
];
const AS_IT_IS: &str = "save the command's whole output, with `--output json` and no `--query`";
const FAILED: &str =
    "this is an error from the AWS CLI, not its output; fix what it reports and run it again";

/// Only a field that is an `Option` may be absent.
macro_rules! described {
    ($($name:ident { $($(#[$rename:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase", expecting = "an object")]
        struct $name { $($(#[$rename])* $field: $type,)* }
    )*};
}

described! {
    RawSubnet {
        subnet_id: String,
        vpc_id: String,
        availability_zone: String,
        available_ip_address_count: u32,
        cidr_block: Option<Ipv4Net>,
        tags: Option<Vec<Tag>>,
        outpost_arn: Option<String>,
        ipv6_cidr_block_association_set: Option<Vec<Ipv6Block>>,
    }
    Tag { key: String, value: Option<String> }
    Ipv6Block { ipv6_cidr_block_state: Option<Ipv6State> }
    Ipv6State { state: String }
    RawTable { route_table_id: String, vpc_id: String, associations: Vec<Association>, routes: Vec<Route> }
    Association { main: Option<bool>, subnet_id: Option<String> }
    Route { gateway_id: Option<String> }
    Zone { zone_name: String, zone_type: Option<String> }
    Classic { #[serde(rename = "DNSName")] dns_name: String, scheme: String, subnets: Vec<String> }
    // A Gateway Load Balancer has neither a DNS name nor a scheme.
    Modern {
        #[serde(rename = "DNSName")] dns_name: Option<String>,
        scheme: Option<String>,
        availability_zones: Vec<Attachment>,
    }
    Attachment { subnet_id: String }
}

struct Output<'t> {
    text: &'t str,
    fields: BTreeMap<String, &'t RawValue>,
}

pub(super) fn merged(mut inventory: Inventory, bytes: &[u8]) -> Result<Inventory> {
    text::check_size(bytes.len(), MAX_BYTES, "an output of the AWS CLI")?;
    let text = text::decode(bytes)?;
    let output = Output {
        text: &text,
        fields: serde_json::from_str(&text).map_err(|error| unread(&text, &error))?,
    };
    output.check()?;
    let [subnets, tables, zones, classic, modern] = KEYS;
    output.merge(subnets, &mut inventory.subnets, |raw| Some(subnet(raw)))?;
    output.merge(tables, &mut inventory.route_tables, |raw| {
        Some(route_table(raw))
    })?;
    output.merge(zones, &mut inventory.zone_types, |raw: Zone| {
        Some((raw.zone_name, raw.zone_type?))
    })?;
    output.merge(classic, &mut inventory.balancers, |raw: Classic| {
        Some(balancer(&raw.dns_name, &raw.scheme, raw.subnets))
    })?;
    output.merge(modern, &mut inventory.balancers, |raw: Modern| {
        let subnets = raw
            .availability_zones
            .into_iter()
            .map(|zone| zone.subnet_id)
            .collect();
        Some(balancer(&raw.dns_name?, &raw.scheme?, subnets))
    })?;
    Ok(inventory)
}

/// Says what a text that is no JSON object is instead.
fn unread(text: &str, error: &serde_json::Error) -> Error {
    let start = text.trim_start();
    let complaints = [
        "An error occurred",
        "Unable to locate",
        "You must specify",
        "Could not connect",
        "aws: ",
    ];
    let message = if start.is_empty() {
        "this is empty, as when the command failed; run it again and read what it reports"
            .to_owned()
    } else if start.starts_with('{') && error.is_eof() {
        format!("this JSON is cut short; {AS_IT_IS}")
    } else if start.starts_with('{') {
        return Error::json(
            "aws-invalid",
            error,
            "save one command's whole output in each file, and nothing else",
        );
    } else if start.starts_with('[') {
        format!("this is a list, as `--query` gives; {AS_IT_IS}")
    } else if complaints.iter().any(|complaint| start.contains(complaint)) {
        FAILED.to_owned()
    } else if start.lines().any(|line| line.starts_with('{')) {
        return Error::json_file("aws-invalid", text, error, AS_IT_IS);
    } else {
        format!("this is not JSON, but perhaps a table, text or YAML; {AS_IT_IS}")
    };
    let is_cut = start.starts_with('{');
    invalid(message).on_line(text::line_at(
        text,
        if is_cut {
            text.trim_end().len()
        } else {
            text.len() - start.len()
        },
    ))
}

impl Output<'_> {
    fn line(&self, part: &RawValue) -> usize {
        text::line_at(self.text, text::span_of(self.text, part.get()).start)
    }

    fn check(&self) -> Result<()> {
        if !KEYS.iter().any(|key| self.fields.contains_key(*key)) {
            return Err(match self.fields.get("Error").or(self.fields.get("Code")) {
                Some(complaint) => invalid(FAILED).on_line(self.line(complaint)),
                None => {
                    let message = format!(
                        "this has none of the keys {}; {AS_IT_IS}",
                        text::listed(KEYS)
                    );
                    Error::new("aws-unrecognised", message)
                }
            });
        }
        for key in ["NextToken", "NextMarker"] {
            if let Some(token) = self
                .fields
                .get(key)
                .filter(|token| !matches!(token.get(), "null" | "\"\""))
            {
                let advice = "run the command again without `--max-items` or `--no-paginate`";
                let message = format!("this is incomplete, as its {key} shows; {advice}");
                return Err(invalid(message).on_line(self.line(token)));
            }
        }
        Ok(())
    }

    fn merge<R: DeserializeOwned, T: PartialEq>(
        &self,
        key: &str,
        known: &mut BTreeMap<String, T>,
        convert: impl Fn(R) -> Option<(String, T)>,
    ) -> Result<()> {
        let Some(list) = self.fields.get(key) else {
            return Ok(());
        };
        let items: Vec<&RawValue> = serde_json::from_str(list.get()).map_err(|_| {
            invalid(format!("{key} is not a list; {AS_IT_IS}")).on_line(self.line(list))
        })?;
        for item in items {
            let raw = serde_json::from_str(item.get()).map_err(|error| {
                let message = format!(
                    "an item of {key} cannot be read: {}; {AS_IT_IS}",
                    json_cause(&error)
                );
                invalid(message).on_line(self.line(item))
            })?;
            let Some((id, value)) = convert(raw) else {
                continue;
            };
            if known.get(&id).is_some_and(|earlier| *earlier != value) {
                let message =
                    format!("{id} is described twice, and differently; keep only the newer output");
                return Err(invalid(message).on_line(self.line(item)));
            }
            known.insert(id, value);
        }
        Ok(())
    }
}

fn subnet(raw: RawSubnet) -> (String, Subnet) {
    let blocks = raw.ipv6_cidr_block_association_set.into_iter().flatten();
    let subnet = Subnet {
        id: raw.subnet_id.clone(),
        vpc: raw.vpc_id,
        zone: raw.availability_zone,
        free: raw.available_ip_address_count,
        range: raw.cidr_block,
        tags: raw
            .tags
            .into_iter()
            .flatten()
            .map(|tag| (tag.key, tag.value.unwrap_or_default()))
            .collect(),
        has_ipv6: blocks
            .filter_map(|block| block.ipv6_cidr_block_state)
            .any(|block| block.state == "associated"),
        is_on_outpost: raw.outpost_arn.is_some_and(|arn| !arn.is_empty()),
    };
    (raw.subnet_id, subnet)
}

fn route_table(raw: RawTable) -> (String, RouteTable) {
    let table = RouteTable {
        vpc: raw.vpc_id,
        is_main: raw
            .associations
            .iter()
            .any(|association| association.main == Some(true)),
        subnets: raw
            .associations
            .into_iter()
            .filter_map(|association| association.subnet_id)
            .collect(),
        has_internet_gateway: raw
            .routes
            .iter()
            .flat_map(|route| &route.gateway_id)
            .any(|id| id.starts_with("igw")),
    };
    (raw.route_table_id, table)
}

fn balancer(dns_name: &str, scheme: &str, mut subnets: Vec<String>) -> (String, Balancer) {
    subnets.sort();
    (
        dns_name.to_ascii_lowercase(),
        Balancer {
            subnets,
            is_internal: scheme == "internal",
        },
    )
}
