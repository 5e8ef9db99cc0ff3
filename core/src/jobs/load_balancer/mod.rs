//! Puts an AWS load balancer in subnets that work, and writes that where it lasts.
//!
//! The first half reads AWS's files, and comes to a [`Course`]. The second needs only the cluster, so the check
//! before a run can do it again.

mod choose;
mod course;
mod reports;
mod route;
mod steps;
mod survey;
mod vpc;

use serde_json::{Value, json};
use survey::Survey;

use crate::aws::PREFIX;
use crate::error::Result;
use crate::intent::SetLoadBalancerSubnets;
use crate::plan::{Code, Course, Draft, Finding};
use crate::snapshot::views::{DEPLOYMENT, EVENT, NAMESPACE, NODE, SERVICE, Service};
use crate::snapshot::{Need, Object, Snapshot};
use crate::text::{self, short_list};

fn key(name: &str) -> String {
    format!("{PREFIX}{name}")
}

pub(super) fn needs(snapshot: &Snapshot, intent: &SetLoadBalancerSubnets) -> Result<Vec<Need>> {
    let kinds = [NAMESPACE, NODE, SERVICE, DEPLOYMENT, EVENT]
        .into_iter()
        .filter(|kind| !snapshot.knows(*kind));
    let mut needs: Vec<Need> = kinds.map(Need::objects).collect();
    if let Some(object) = snapshot.get(&intent.service_id()) {
        // Which subnets it is makes no difference to who owns them, unless the values have these already.
        let any = [(key("subnets"), "any".to_owned())].into();
        needs.extend(steps::custody(snapshot, object, &any, intent)?.0.needs);
    }
    Ok(needs)
}

/// With `settled`, AWS's files are not read.
pub(super) fn plan(
    snapshot: &Snapshot,
    intent: &SetLoadBalancerSubnets,
    settled: Option<&Course>,
    draft: &mut Draft,
) -> Result<()> {
    let id = intent.service_id();
    draft.summary().title = format!("Set the load balancer subnets of {id}");
    let Some(object) = snapshot.get(&id) else {
        draft.raise([not_found(snapshot, intent)?]);
        return Ok(());
    };
    let basis = basis(object)?;
    let course = match settled {
        Some(course) if course.basis == basis => course.clone(),
        Some(_) => {
            let message = format!(
                "{id} has another address, class or AWS annotation than it was planned from."
            );
            draft.raise([Finding::new(Code::InputMissing, message, "Plan again.")]);
            return Ok(());
        }
        None => match Survey::take(snapshot, object, intent)? {
            Ok(survey) => Course {
                basis,
                ..course::decide(&survey, draft)?
            },
            Err(blocker) => {
                draft.raise([blocker]);
                return Ok(());
            }
        },
    };
    if !draft.is_blocked() {
        steps::write(snapshot, object, intent, &course, draft)?;
        draft.settle(course);
    }
    Ok(())
}

/// Not the UID: a release that keeps failing makes its Service anew at each try.
fn basis(object: &Object) -> Result<String> {
    let (service, value): (Service, Value) = (object.read()?, object.read()?);
    let ours: Vec<_> = service
        .metadata
        .annotations
        .iter()
        .filter(|(key, _)| key.starts_with(PREFIX))
        .collect();
    let facts = json!([
        ours,
        value["spec"]["type"],
        value["spec"]["loadBalancerClass"],
        service.address()
    ]);
    Ok(text::sha256(facts.to_string().as_bytes())[..16].to_owned())
}

fn not_found(snapshot: &Snapshot, intent: &SetLoadBalancerSubnets) -> Result<Finding> {
    if !snapshot.knows(SERVICE) {
        return survey::missing(snapshot, intent, "Services");
    }
    let mut balanced = Vec::new();
    for object in snapshot.all(SERVICE) {
        balanced.extend(
            (object.view::<Service>()?.spec.r#type == "LoadBalancer")
                .then(|| object.id.full_name()),
        );
    }
    let hint = match text::near_miss(&intent.service, balanced.iter().map(String::as_str)) {
        Some(name) => format!("Did you mean {name}?"),
        None if balanced.is_empty() => "No Service has the type LoadBalancer.".into(),
        None => format!(
            "The type LoadBalancer is that of {}.",
            short_list(&balanced)
        ),
    };
    let remedy = format!(
        "{hint} If a release that fails has just removed it, capture again. If a plan has, resume that with its journal."
    );
    Ok(Finding::new(
        Code::NoSuchService,
        format!("There is no {}.", intent.service_id()),
        remedy,
    ))
}
