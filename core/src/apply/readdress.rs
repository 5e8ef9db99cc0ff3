//! Deletes an object and makes it again with other addresses, in one step, so that it is gone only for a moment.
//!
//! The copy is of the object as it is then, and is journalled first. So an edit since planning is kept, and a resume or a
//! rollback can make an object that a killed run had just deleted.

use serde_json::Value;

use super::attempt::{Verdict, conflict};
use super::edits::patch;
use super::journal::{Copy, Journal, Witness};
use super::request::{Location, Operation};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::plan::{Step, bridged, readdress};
use crate::snapshot::views::{Described, ENDPOINTS, SERVICE_CIDR};
use crate::snapshot::{Object, ObjectRef, Snapshot};
use crate::text::listed;

/// About a second's worth. A controller deletes a Service's Endpoints when it hears that the Service has gone.
const LOOKS: usize = 5;

pub(super) fn endpoints_of(service: &ObjectRef) -> ObjectRef {
    ENDPOINTS.named(&service.namespace, &service.name)
}

pub(super) fn decide(
    step: &Step,
    (id, before, after, bridge): (&ObjectRef, &[String], &[String], bool),
    (seen, journal): (&Snapshot, &Journal),
    looks: &mut usize,
) -> Result<Verdict> {
    let manifest = |copy: &Copy| {
        let mut manifest = copy.object.clone();
        if readdress::addresses(&manifest) != after {
            readdress::set(&mut manifest, after, bridge);
        }
        manifest
    };
    let act = |ops, copy: &Copy| Verdict::Act(ops, Some(Witness::Copy(copy.clone().into())));
    let (saved, endpoints) = (journal.copy_in_hand(id), seen.get(&endpoints_of(id)));
    let Some(object) = seen.get(id) else {
        // With no copy in hand, someone else has deleted it, and that stands.
        return Ok(saved.map_or(Verdict::Done(None), |copy| {
            act(vec![Operation::create(id, manifest(copy))], copy)
        }));
    };
    let value: Value = object.read()?;
    let found = readdress::addresses(&value);
    let copy = match saved {
        _ if object
            .view::<Described>()?
            .metadata
            .deletion_timestamp
            .is_some() =>
        {
            let why = if id.is(SERVICE_CIDR) {
                "; it stays for as long as a Service has an address that only it has"
            } else {
                ""
            };
            return Ok(Verdict::Wait(format!("{id} is still being deleted{why}")));
        }
        None if found == after => return Ok(Verdict::Done(None)),
        Some(copy) if found == after => {
            let lost = copy.endpoints.clone().filter(|_| endpoints.is_none());
            let lost = lost.map(|manifest| Operation::create(&endpoints_of(id), manifest));
            let ops = Vec::from_iter(rebridge(object, &manifest(copy))?.into_iter().chain(lost));
            *looks += 1;
            return Ok(match () {
                () if !ops.is_empty() => act(ops, copy),
                () if copy.endpoints.is_some() && *looks < LOOKS => {
                    Verdict::Wait(format!("{id} must keep its Endpoints"))
                }
                () => Verdict::Done(None),
            });
        }
        _ if found == before => {
            let endpoints = endpoints
                .map(Object::read)
                .transpose()?
                .as_ref()
                .map(readdress::copy);
            Copy {
                object: readdress::copy(&value),
                endpoints: endpoints.or_else(|| saved?.endpoints.clone()),
            }
        }
        // Its kubelet or its owner was quicker, and has made a bare one.
        Some(copy) => copy.clone(),
        None => return Err(conflict(step, &listed(before), &listed(&found))),
    };
    let is_held = value["metadata"]["finalizers"]
        .as_array()
        .is_some_and(|all| !all.is_empty());
    let ops = [trial(id, manifest(&copy)), Operation::delete(object)];
    Ok(act(
        ops.into_iter()
            .chain((!is_held).then(|| Operation::create(id, manifest(&copy))))
            .collect(),
        &copy,
    ))
}

/// Admission must have its say before the deletion. Node ports are left out, since the object still holds them. So are
/// addresses: a dry run checks them against one ServiceCIDR, which the server picks at random.
fn trial(id: &ObjectRef, mut manifest: Value) -> Operation {
    if let Some(spec) = manifest["spec"].as_object_mut() {
        spec.retain(|key, _| key != "healthCheckNodePort" && !key.starts_with("clusterIP"));
        let ports = spec
            .get_mut("ports")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        ports.for_each(|port| FieldPath::of("nodePort").remove(port, 0));
    }
    Operation::Try {
        at: Location {
            name: String::new(),
            ..Location::of(id)
        },
        manifest,
    }
}

/// The API server makes its own Service again within seconds, without the old address.
fn rebridge(object: &Object, wanted: &Value) -> Result<Option<Operation>> {
    let (mut value, mark): (Value, _) = (
        object.read()?,
        FieldPath::of("metadata.annotations").key(readdress::BRIDGE),
    );
    let Some(former) = mark.get(wanted).filter(|_| mark.get(&value).is_none()) else {
        return Ok(None);
    };
    value["metadata"]["annotations"][readdress::BRIDGE] = former.clone();
    value["spec"]["externalIPs"] = wanted["spec"]["externalIPs"].clone();
    patch(object, &value).map(Some)
}

/// Takes their former addresses from all Services.
pub(super) fn unbridge(seen: &Snapshot) -> Result<Verdict> {
    let mut ops = Vec::new();
    for object in bridged(seen)? {
        let mut value: Value = object.read()?;
        readdress::unbridge(&mut value);
        ops.push(patch(object, &value)?);
    }
    Ok(if ops.is_empty() {
        Verdict::Done(None)
    } else {
        Verdict::Act(ops, None)
    })
}
