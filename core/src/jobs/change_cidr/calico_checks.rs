//! Calico's objects that bear on a new range from outside its pools: reservations, and routers that it announces to.

use serde_json::Value;

use super::survey::Survey;
use crate::cidr;
use crate::error::Result;
use crate::plan::{Code, Finding, Place};
use crate::platform::calico::{BGP_PEER, RESERVATION};

pub(super) fn reservations(survey: &Survey<'_>) -> Result<Vec<Finding>> {
    let new = survey.new;
    let mut over_all = Vec::new();
    let mut over_part = Vec::new();
    for object in survey.snapshot.all(RESERVATION) {
        let value: Value = object.view()?;
        let entries = value["spec"]["reservedCIDRs"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        for reserved in entries
            .flat_map(cidr::scan)
            .map(|mention| mention.range.trunc())
        {
            let place = Place::object(&object.id).with(reserved);
            if reserved.contains(&new) {
                over_all.push(place);
            } else if new.contains(&reserved) {
                over_part.push(place);
            }
        }
    }
    let whole = Finding::new(
        Code::RangeReserved,
        format!("These reserve all of {new}, so Calico would give no pod an address."),
        "Take the range out of them, or choose another.",
    );
    let part = Finding::new(
        Code::NewRangeExcluded,
        format!("These reserve part of {new}, and Calico gives no pod an address there."),
        "See that the rest has room for every pod, or take the range out of them.",
    );
    Ok(whole
        .if_found_at(over_all)
        .into_iter()
        .chain(part.if_found_at(over_part))
        .collect())
}

pub(super) fn outside_routers(survey: &Survey<'_>) -> Result<Option<Finding>> {
    let mut places = Vec::new();
    for object in survey.snapshot.all(BGP_PEER) {
        // One with a selector in place of an address is between the cluster's own nodes.
        if let Some(address) = object.view::<Value>()?["spec"]["peerIP"].as_str() {
            places.push(Place::object(&object.id).with(address));
        }
    }
    let new = survey.new;
    let message = format!(
        "Calico announces the pods' routes to these routers. One that filters out {new} cuts the moved pods off."
    );
    Ok(Finding::new(
        Code::BgpPeers,
        message,
        format!("Have each router accept {new} beside the old range."),
    )
    .if_found_at(places))
}
