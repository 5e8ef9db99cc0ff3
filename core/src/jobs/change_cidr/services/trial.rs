//! The trial Service: a throwaway Service that shows that the API servers can allocate an IP in the
//! new range. It is created and deleted after the API servers' flags have changed, and before any
//! real Service is deleted.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::survey::Survey;
use crate::action::{Create, Delete, Target};
use crate::error::Result;
use crate::plan::{Draft, RollbackStep, Step};
use crate::ranges::{RangeReplacement, family_suffix};
use crate::snapshot::ObjectRef;
use crate::snapshot::views::SERVICE;

/// The trial Service's name. For IPv6, a suffix is added.
pub(super) const SERVICE_NAME: &str = "kuberefit-proof";

/// Adds the steps, and returns their rollback.
pub(super) fn add(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let is_needed = survey.moves_any_service() || survey.is_old_range_in_use;
    let mut undo = Vec::new();
    for replacement in &survey.replacements {
        let suffix = family_suffix(replacement.new);
        let id = SERVICE.named("kube-system", &format!("{SERVICE_NAME}{suffix}"));
        let delete = |name: &str| {
            let why = "The trial Service is no longer needed.";
            Step::new(
                &format!("{name}{suffix}"),
                why,
                Delete {
                    target: Target::named(id.clone()),
                },
            )
        };
        if is_needed
            && survey.move_inputs.snapshot.get(&id).is_none()
            && let Some(ip) = choose_ip(survey, replacement)
        {
            let create = Create::new(manifest(survey, replacement, &id, ip));
            let why = "No Service is deleted until the API server, with its new flags, has \
                created one in the new range.";
            let created =
                draft.add_step(Step::new(&format!("prove-range{suffix}"), why, create))?;
            undo.push(delete("undo-prove-range").triggered_by([&created]));
        }
        if draft.state().get(&id).is_some() {
            draft.add_step(delete("delete-proof"))?;
        }
    }
    Ok(undo)
}

/// Chooses a free IP for the trial Service. If the new range contains the old one, only an IP
/// outside the old range proves anything.
fn choose_ip(survey: &Survey<'_>, replacement: &RangeReplacement) -> Option<IpAddr> {
    let new = replacement.new;
    let is_free = |ip: &IpAddr| {
        *ip != new.network()
            && Some(*ip) != survey.api_address
            && survey.ips.new_ip_of(*ip).is_none()
    };
    let is_in_old_range = |ip: &IpAddr| replacement.old.iter().any(|old| old.contains(ip));

    let lowest = new.hosts().find(is_free)?;
    // Without ServiceCIDRs, the API server allocates only from the start of an IPv6 range.
    let can_use_whole_range = survey.has_service_cidrs || new.addr().is_ipv4();
    if is_in_old_range(&lowest)
        && can_use_whole_range
        && let Some(highest) = new.hosts().rev().find(is_free)
        && !is_in_old_range(&highest)
    {
        return Some(highest);
    }
    Some(lowest)
}

fn manifest(
    survey: &Survey<'_>,
    replacement: &RangeReplacement,
    id: &ObjectRef,
    ip: IpAddr,
) -> Value {
    let family = if ip.is_ipv4() { "IPv4" } else { "IPv6" };
    // A Service must have a port. Port 9 is the discard port, and nothing is served on it here.
    let mut manifest = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": id.name, "namespace": id.namespace},
        "spec": {"clusterIP": ip, "ipFamilies": [family], "ports": [{"port": 9}]},
    });
    // The trial also tests whether admission allows an old IP as an external IP. The old range's
    // network address is safe to use, because no Service has it.
    if survey.moves_any_service()
        && survey.keeps_old_ips
        && let Some(old) = replacement.old.first()
    {
        manifest["spec"]["externalIPs"] = json!([old.network()]);
    }
    manifest
}
