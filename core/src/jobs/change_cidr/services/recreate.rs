//! The phase that deletes each Service and creates it again with its new cluster IP.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::Map;

use super::assignment::ServiceEntry;
use super::survey::Survey;
use crate::action::{RecreateWithAddresses, SetField, Target};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::object_addresses;
use crate::plan::{Draft, RollbackStep, Step};
use crate::snapshot::views::{ENDPOINT_SLICE, ENDPOINTS, SERVICE, WithMetadata};
use crate::snapshot::{Object, Snapshot};

/// The EndpointSlices whose only owner is a Service, by that Service's `namespace/name`.
type SlicesByService<'s> = BTreeMap<String, Vec<&'s Object>>;

/// Adds the phase, and returns its rollback.
pub(super) fn all(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    // A rollback must create each Service with its old IP, which the API server allows only inside
    // the ranges that it allocates from.
    let can_be_allocated = |ip: &IpAddr| survey.allocating.iter().any(|range| range.contains(ip));
    let can_roll_back = survey
        .ips
        .moving()
        .all(|service| service.before.iter().all(can_be_allocated));
    let no_way_back = "The API server no longer allocates the IPs that these Services have now.";
    draft.start_phase_with(
        "Recreate the Services",
        (!can_roll_back).then_some(no_way_back),
    );

    // The Service `kubernetes` must get the new range's first IP. If another Service has that IP
    // now, it must move first.
    let holds_api_address = |service: &ServiceEntry<'_>| {
        survey
            .api_address
            .is_some_and(|address| service.before.contains(&address))
    };
    let mut services: Vec<&ServiceEntry<'_>> = survey.ips.moving().collect();
    // That Service comes first, because `false` sorts before `true`.
    services.sort_by_key(|service| !holds_api_address(service));

    let slices = slices_by_service(survey.move_inputs.snapshot)?;
    for service in services
        .iter()
        .filter(|service| has_manual_endpoints(service))
    {
        let name = service.object.id.full_name();
        for slice in slices.get(&name).into_iter().flatten() {
            draft.add_step(remove_owner(slice)?)?;
        }
    }
    let mut undo = Vec::new();
    for service in services {
        undo.push(recreate(survey, service, draft)?);
    }
    undo.reverse();
    Ok(undo)
}

fn slices_by_service(snapshot: &Snapshot) -> Result<SlicesByService<'_>> {
    let mut slices = SlicesByService::new();
    for object in snapshot.all(ENDPOINT_SLICE) {
        if let [owner] = &object.view::<WithMetadata>()?.metadata.owner_references[..]
            && owner.kind == SERVICE.name
        {
            slices
                .entry(format!("{}/{}", object.id.namespace, owner.name))
                .or_default()
                .push(object);
        }
    }
    Ok(slices)
}

/// Whether a Service's endpoints are written by hand. The API server maintains those of its own
/// Service, and a controller maintains those of any Service with a selector.
fn has_manual_endpoints(service: &ServiceEntry<'_>) -> bool {
    let selector = service.value["spec"]["selector"].as_object();
    !service.is_api() && selector.is_none_or(Map::is_empty)
}

fn recreate(
    survey: &Survey<'_>,
    service: &ServiceEntry<'_>,
    draft: &mut Draft,
) -> Result<RollbackStep> {
    let id = &service.object.id;
    let name = id.full_name();
    let as_text = |ips: &[IpAddr]| ips.iter().map(IpAddr::to_string).collect();
    let mut action = RecreateWithAddresses::new(
        id.clone(),
        as_text(&service.before),
        as_text(&service.after),
    );
    action.keeps_old_ips = survey.keeps_old_ips;
    action.saved = Some(object_addresses::copy_to_recreate(&service.value).into());

    let endpoints_id = ENDPOINTS.named(&id.namespace, &id.name);
    if has_manual_endpoints(service)
        && let Some(endpoints) = survey.move_inputs.snapshot.get(&endpoints_id)
    {
        action.endpoints = Some(object_addresses::copy_to_recreate(&endpoints.read()?).into());
    }
    draft.add_edit(Step::new(
        &format!("recreate-{name}"),
        "A Service's cluster IP cannot be edited.",
        action,
    ))
}

/// The step that removes an EndpointSlice's owner reference, so that it outlives its Service.
fn remove_owner(slice: &Object) -> Result<Step> {
    let field = FieldPath::of("metadata.ownerReferences");
    let before = field.get(&slice.read()?).cloned();
    let action = SetField {
        target: Target::of(slice),
        field,
        before,
        after: None,
        default: None,
    };
    let why = "The EndpointSlice would otherwise be deleted with its Service.";
    Ok(Step::new(
        &format!("keep-slice-{}", slice.id.full_name()),
        why,
        action,
    ))
}
