//! Waits for an AWS load balancer, of which only its Service and that one's Events tell.

use serde_json::Value;

use super::attempt::Verdict;
use crate::aws::{self, PREFIX};
use crate::error::Result;
use crate::snapshot::views::{EVENT, Event, Service};
use crate::snapshot::{ObjectRef, Snapshot};

const SUCCESSES: [&str; 2] = ["EnsuredLoadBalancer", "SuccessfullyReconciled"];
const FAILURES: [&str; 4] = [
    "SyncLoadBalancerFailed",
    "CreatingLoadBalancerFailed",
    "FailedBuildModel",
    "FailedDeployModel",
];
/// Times are in whole seconds. So many looks take over one, which keeps this success from counting for the next edit.
const LOOKS: usize = 7;

/// With `synced`, the controller must also have reported success since the subnets were last set.
pub(super) fn ready(
    id: &ObjectRef,
    synced: bool,
    seen: &Snapshot,
    looks: &mut usize,
) -> Result<Verdict> {
    let Some(object) = seen.get(id) else {
        return Ok(Verdict::Wait(format!("there is no {id}")));
    };
    let since = annotated_at(&object.read()?);
    let mut reports = Vec::new();
    for each in seen.all(EVENT) {
        let event: Event = each.read()?;
        let is_failure = FAILURES.contains(&&*event.reason);
        if Some(&event.involved_object.uid) == object.uid.as_ref()
            && (is_failure || SUCCESSES.contains(&&*event.reason))
            && *event.time() >= *since
        {
            reports.push((event.time().to_owned(), !is_failure, event.reason, each));
        }
    }
    let earlier = std::mem::take(looks);
    Ok(
        match reports
            .iter()
            .max_by_key(|(time, is_success, ..)| (time, *is_success))
        {
            _ if !synced && object.view::<Service>()?.address().is_some() => Verdict::Done(None),
            Some((_, false, reason, event)) => {
                let failure = aws::read_event(&event.read::<Value>()?)?;
                Verdict::Wait(format!(
                    "the controller reports: {}",
                    failure.as_ref().map_or(reason, |own| &own.message)
                ))
            }
            Some(_) if synced && earlier >= LOOKS => Verdict::Done(None),
            Some(_) if synced => {
                *looks = earlier + 1;
                Verdict::Wait("the controller has just reported success".into())
            }
            _ if synced => Verdict::Wait(format!(
                "the controller has not reported on {id} since it changed"
            )),
            _ => Verdict::Wait(format!("{id} has no address")),
        },
    )
}

/// When whoever set the subnets last changed the Service.
fn annotated_at(service: &Value) -> String {
    let key = format!("f:{PREFIX}subnets");
    let managers = service["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    let owners = managers.filter(|each| {
        each["fieldsV1"]["f:metadata"]["f:annotations"]
            .get(&key)
            .is_some()
    });
    owners
        .filter_map(|each| each["time"].as_str()?.get(..19))
        .max()
        .unwrap_or_default()
        .to_owned()
}
