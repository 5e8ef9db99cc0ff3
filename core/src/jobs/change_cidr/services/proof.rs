//! Makes and deletes a Service in the new range, after the flags have changed and before any other is deleted.

use std::net::IpAddr;

use serde_json::json;

use super::addresses::PROOF;
use super::survey::Survey;
use crate::error::Result;
use crate::jobs::change_cidr::Shift;
use crate::plan::{Action, Draft, RollbackStep, Step, Target};
use crate::snapshot::views::SERVICE;

/// An address that no Service has. In a widening, only one outside the old range proves anything.
fn trial_address(survey: &Survey<'_>, shift: &Shift) -> Option<IpAddr> {
    let is_free = |address: &IpAddr| {
        *address != shift.new.network()
            && Some(*address) != survey.api
            && survey.addresses.successor(*address).is_none()
    };
    let lowest = shift.new.hosts().find(is_free);
    // Without ServiceCIDRs, only the start of an IPv6 range is given out.
    let is_all_given_out = survey.has_cidrs || shift.new.addr().is_ipv4();
    let highest = shift
        .new
        .hosts()
        .rev()
        .find(is_free)
        .filter(|_| is_all_given_out);
    let is_new = |address: &IpAddr| !shift.old.iter().any(|old| old.contains(address));
    lowest.into_iter().chain(highest).find(is_new).or(lowest)
}

/// Adds the steps, and gives the rollback's entries.
pub(super) fn prove(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let moves = survey.addresses.moving().next().is_some();
    let mut undo = Vec::new();
    for shift in &survey.shifts {
        let id = SERVICE.named("kube-system", &format!("{PROOF}{}", shift.suffix()));
        let delete = |name: &str| {
            let action = Action::Delete {
                target: Target::named(id.clone()),
            };
            Step::new(
                &format!("{name}{}", shift.suffix()),
                "It has served its purpose.",
                action,
            )
        };
        let is_due = (moves || survey.is_underway) && survey.snapshot.get(&id).is_none();
        if let Some(address) = trial_address(survey, shift).filter(|_| is_due) {
            let family = if address.is_ipv4() { "IPv4" } else { "IPv6" };
            let mut spec =
                json!({"clusterIP": address, "ipFamilies": [family], "ports": [{"port": 9}]});
            // Admission must allow what each Service will have. None has the first address of a range.
            if let Some(old) = shift.old.first().filter(|_| moves && survey.bridges) {
                spec["externalIPs"] = json!([old.network()]);
            }
            let metadata = json!({"name": id.name, "namespace": id.namespace});
            let manifest =
                json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec});
            let why = "Nothing is deleted until the API server, with its new flags, has made a Service in the new range.";
            let made = draft.push(Step::new(
                &format!("prove-range{}", shift.suffix()),
                why,
                Action::Create { manifest },
            ))?;
            undo.push(delete("undo-prove-range").triggered_by([&made]));
        }
        if draft.state().get(&id).is_some() {
            draft.push(delete("delete-proof"))?;
        }
    }
    Ok(undo)
}
