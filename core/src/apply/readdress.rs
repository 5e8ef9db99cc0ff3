//! Deletes an object and makes it again with other addresses, in one step, so that it is gone only for a moment.
//!
//! The copy is of the object as it is then, and is journalled first. So an edit since planning is kept, and a resume or a
//! rollback can make an object that a killed run had just deleted.

use serde_json::Value;

use super::attempt::{Verdict, conflict};
use super::edits::patch;
use super::journal::{Journal, Witness};
use super::request::Op;
use crate::error::Result;
use crate::plan::{Step, bridged, readdress};
use crate::snapshot::views::{Described, SERVICE_CIDR};
use crate::snapshot::{ObjectRef, Snapshot};
use crate::text::listed;

pub(super) fn decide(
    step: &Step,
    (id, before, after, bridge): (&ObjectRef, &[String], &[String], bool),
    seen: &Snapshot,
    journal: &Journal,
) -> Result<Verdict> {
    let create = |copy: &Value| {
        let mut manifest = copy.clone();
        if readdress::addresses(copy) != after {
            readdress::set(&mut manifest, after, bridge);
        }
        Op::create(id, manifest)
    };
    let saved = journal.copy_in_hand(id);
    let witness = |copy: &Value| Some(Witness::Copy(copy.clone()));
    let Some(object) = seen.get(id) else {
        // With no copy in hand, someone else has deleted it, and that stands.
        return Ok(saved.map_or(Verdict::Done(None), |copy| Verdict::Act(vec![create(copy)], witness(copy))));
    };
    let value: Value = object.read()?;
    let found = readdress::addresses(&value);
    let copy = match saved {
        _ if object.read::<Described>()?.metadata.deletion_timestamp.is_some() => {
            let why = if id.is(SERVICE_CIDR) {
                "; it stays for as long as a Service has an address that only it has"
            } else {
                ""
            };
            return Ok(Verdict::Wait(format!("{id} is still being deleted{why}")));
        }
        _ if found == after => return Ok(Verdict::Done(None)),
        _ if found == before => readdress::copy(&value),
        // Its kubelet or its owner was quicker, and has made a bare one.
        Some(copy) => copy.clone(),
        None => return Err(conflict(step, &listed(before), &listed(&found))),
    };
    let is_held = value["metadata"]["finalizers"].as_array().is_some_and(|all| !all.is_empty());
    let ops = [Op::delete(object)].into_iter().chain((!is_held).then(|| create(&copy)));
    Ok(Verdict::Act(ops.collect(), witness(&copy)))
}

/// Takes their former addresses from all Services.
pub(super) fn unbridge(seen: &Snapshot) -> Result<Verdict> {
    let mut ops = Vec::new();
    for object in bridged(seen)? {
        let mut value: Value = object.read()?;
        readdress::unbridge(&mut value);
        ops.push(patch(object, &value)?);
    }
    Ok(if ops.is_empty() { Verdict::Done(None) } else { Verdict::Act(ops, None) })
}
