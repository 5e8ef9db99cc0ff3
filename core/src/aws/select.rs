//! Settles what the caller left open, and replays the controller's choice.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::choice::{Case, Reasons};
use super::{
    Balancer, Controller, Inventory, MIN_FREE, Request, Row, Selection, Subnet, Version, elb,
    invalid, lbc, missing, provider, request,
};
use crate::error::{Error, Result};
use crate::text;

/// What neither the object nor the inventory may tell.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The name in the cluster's own `kubernetes.io/cluster/` tags. By default, the one that the VPC's tags name.
    pub cluster_name: Option<String>,
    /// Such as `1.30.5` for cloud-provider-aws, or `2.7` for the other. By default, the latest.
    pub controller_version: Option<String>,
    /// The id of the cluster's VPC. By default, the inventory's only one.
    pub vpc: Option<String>,
    /// The ids of the subnets that the balancer has now, or none to have it created anew. By default, those of the
    /// inventory's balancer whose DNS name is in the object's status.
    pub current_subnets: Option<Vec<String>>,
}

/// The subnets that the controller of a Service or an Ingress chooses, and whether AWS takes them.
///
/// A balancer that would fail is no error: see [`Selection::failure`].
///
/// # Errors
///
/// - `aws-unsupported` if the controller is neither cloud-provider-aws nor the AWS Load Balancer Controller.
/// - `aws-input-missing` if subnets or route tables are needed and absent, or the VPC must be named.
/// - `aws-cluster-unclear` if the outcome depends on which cluster this is.
/// - `aws-invalid` for another kind of object, or a version that the controller cannot have.
pub fn select(
    object: &impl Serialize,
    inventory: &Inventory,
    settings: &Settings,
) -> Result<Selection, Error> {
    let object = request::checked(object)?;
    let version = version(Request::of(&object, None).controller, settings)?;
    let vpc = vpc(inventory, settings)?;
    let is_anew = settings.current_subnets.as_ref().is_some_and(Vec::is_empty);
    let existing = balancer(&object, inventory).filter(|_| !is_anew);
    let request = Request::as_of(version, &object, existing);
    let current = current(&request, existing, inventory, settings)?;
    let case = Case {
        request: &request,
        inventory,
        version,
        vpc,
        cluster: None,
        current: &current,
    };

    let mut selection = match &settings.cluster_name {
        Some(name) => replay(&Case {
            cluster: Some(name),
            ..case
        })?,
        None => replay_for_any_cluster(&case)?,
    };
    let metadata = &object["metadata"];
    if let (Some(failure), Some(name), false) = (
        &mut selection.failure,
        metadata["name"].as_str(),
        request.is_ingress,
    ) {
        failure.service = metadata["namespace"]
            .as_str()
            .map(|namespace| format!("{namespace}/{name}"));
    }
    Ok(selection)
}

fn version(controller: Controller, settings: &Settings) -> Result<Version> {
    let (majors, example) = match controller {
        Controller::CloudProvider => (1..=1, "1.30.5"),
        Controller::LoadBalancerController => (2..=u32::MAX, "2.7.1"),
        _ => {
            let message = format!(
                "{controller} serves this object; only the choices of {} and {} are known",
                Controller::CloudProvider,
                Controller::LoadBalancerController
            );
            return Err(Error::new("aws-unsupported", message));
        }
    };
    let Some(typed) = &settings.controller_version else {
        return Ok(Version::LATEST);
    };
    Version::parse(typed).filter(|version| majors.contains(&version.0)).ok_or_else(|| {
        invalid(format!(
            "{typed:?} is no version of {controller}, which serves this object; give one such as {example}"
        ))
    })
}

fn vpc<'a>(inventory: &'a Inventory, settings: &'a Settings) -> Result<&'a str> {
    let known = Vec::from_iter(BTreeSet::from_iter(
        inventory.subnets().map(|subnet| subnet.vpc.as_str()),
    ));
    match (settings.vpc.as_deref(), &known[..]) {
        (Some(vpc), _) if known.contains(&vpc) => Ok(vpc),
        (Some(vpc), _) => Err(missing(
            &format!("no subnet of {vpc} is described"),
            "describe-subnets",
        )),
        (None, []) => Err(missing("no subnet is described", "describe-subnets")),
        (None, [only]) => Ok(only),
        (None, _) => {
            let message = format!(
                "the subnets are in {}; name the cluster's as `vpc`",
                text::short_list(&known)
            );
            Err(Error::new("aws-input-missing", message))
        }
    }
}

fn balancer<'a>(object: &Value, inventory: &'a Inventory) -> Option<&'a Balancer> {
    let addresses = object["status"]["loadBalancer"]["ingress"].as_array()?;
    addresses
        .iter()
        .find_map(|address| inventory.balancer(address["hostname"].as_str()?))
}

fn current<'a>(
    request: &Request,
    existing: Option<&Balancer>,
    inventory: &'a Inventory,
    settings: &Settings,
) -> Result<Vec<&'a Subnet>> {
    // For a new scheme, only this controller makes a new balancer.
    let is_replaced = request.controller == Controller::LoadBalancerController
        && existing.is_some_and(|balancer| balancer.is_internal != request.is_internal);
    let ids = settings
        .current_subnets
        .as_ref()
        .or(existing.map(|balancer| &balancer.subnets));
    let described = |id: &String| {
        let absent = || {
            missing(
                &format!("the balancer is in {id}, which is not described"),
                "describe-subnets",
            )
        };
        inventory.subnet(id).ok_or_else(absent)
    };
    BTreeSet::from_iter(ids.filter(|_| !is_replaced).into_iter().flatten())
        .into_iter()
        .map(described)
        .collect()
}

/// Tries each name in the VPC's tags, and answers only if they agree.
fn replay_for_any_cluster(case: &Case) -> Result<Selection> {
    let reads_legacy = case.request.controller == Controller::CloudProvider;
    let mut names: BTreeSet<&str> = case.subnets().flat_map(Subnet::clusters).collect();
    names.extend(
        case.subnets()
            .filter_map(Subnet::legacy_cluster)
            .filter(|_| reads_legacy),
    );
    let mut agreed = replay(&Case {
        cluster: names.first().copied(),
        ..*case
    });
    for name in names.iter().skip(1) {
        match (
            &mut agreed,
            replay(&Case {
                cluster: Some(name),
                ..*case
            }),
        ) {
            (Ok(first), Ok(other))
                if (&first.subnets, &first.failure) == (&other.subnets, &other.failure) =>
            {
                for (row, _) in first
                    .table
                    .iter_mut()
                    .zip(other.table)
                    .filter(|(row, other)| **row != *other)
                {
                    row.reason = "the same for each cluster in the tags".into();
                }
            }
            // Something else is missing, and must be supplied whatever the name.
            (Err(_), _) => break,
            (_, Err(error)) => return Err(error),
            _ => {
                let names = text::short_list(&names);
                let message = format!(
                    "the subnets' tags name {names}, and the choice differs; give the cluster's name"
                );
                return Err(Error::new("aws-cluster-unclear", message));
            }
        }
    }
    agreed
}

fn replay(case: &Case) -> Result<Selection> {
    let Request {
        controller,
        is_internal,
        ..
    } = *case.request;
    let is_provider = controller == Controller::CloudProvider;
    let mut reasons = Reasons::default();
    let choice = if is_provider {
        provider::choose(case, &mut reasons)
    } else {
        lbc::choose(case, &mut reasons)
    };
    let (chosen, failure) = match choice? {
        Ok(chosen) => {
            let objection = if is_provider {
                provider::objection
            } else {
                lbc::objection
            };
            let failure = objection(case, chosen.len()).or_else(|| elb::refusal(case, &chosen));
            (chosen, failure)
        }
        Err(failure) => (Vec::new(), Some(failure)),
    };
    let mut subnets: Vec<String> = chosen.iter().map(|subnet| subnet.id.clone()).collect();
    subnets.sort();
    let row = |subnet: &Subnet| {
        let chosen = subnets.binary_search(&subnet.id).is_ok();
        let mut reason = reasons.0.remove(&subnet.id).unwrap_or_default();
        // Nothing objects to this, and no client can reach the balancer there.
        if chosen && !is_internal && case.inventory.is_public(subnet) == Some(false) {
            reason += ", although private";
        }
        let lacks = MIN_FREE.saturating_sub(subnet.free);
        Row {
            subnet: subnet.id.clone(),
            zone: subnet.zone.clone(),
            free: subnet.free,
            lacks,
            chosen,
            reason,
        }
    };
    let mut table: Vec<Row> = case.subnets().map(row).collect();
    table.sort_by(|a, b| a.zone.cmp(&b.zone));
    Ok(Selection {
        controller,
        internal: is_internal,
        subnets,
        table,
        failure,
    })
}
