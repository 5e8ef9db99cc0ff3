//! Gives the Services an IPv6 range. No Service changes: each gets an address in it only if its
//! `ipFamilyPolicy` asks for one.

use std::collections::BTreeSet;

use ipnet::IpNet;

use crate::action::wait::probe_pods::{PROBE_NAMESPACE, service_for_servers};
use crate::action::wait::{ServiceAnswers, ServiceRangeUnused, Wait};
use crate::action::{Create, Delete, Target};
use crate::distro::ServiceMove;
use crate::error::Result;
use crate::jobs::change_cidr::services::{SecondRange, check_size};
use crate::jobs::change_cidr::{MoveInputs, address_space, checks};
use crate::object_addresses;
use crate::plan::{Draft, RollbackStep, Step, triggers_of};
use crate::ranges::{RangeReplacement, RangeUse};
use crate::snapshot::views::{SERVICE, SERVICE_CIDR};

const TRIAL_SERVICE: &str = "kuberefit-proof-v6";
const TIMEOUT_MINUTES: u64 = 5;

pub(super) fn plan(move_inputs: MoveInputs<'_>, range: IpNet, draft: &mut Draft) -> Result<()> {
    let MoveInputs {
        snapshot, setup, ..
    } = move_inputs;
    let claims = address_space::pod_ranges(move_inputs)?;
    let space = address_space::around(move_inputs, range, BTreeSet::new(), claims)?;
    let has_service_cidrs = snapshot.all(SERVICE_CIDR).next().is_some();
    let is_new_in_use = false;
    draft.summary().address_space = space.usage(&[], RangeUse::Services, is_new_in_use);
    draft.add_findings(space.check());
    draft.add_findings(check_size(range, setup.distro, has_service_cidrs));
    draft.add_findings(checks::unready_nodes(snapshot)?);
    if draft.is_blocked() {
        return Ok(());
    }

    let mut replacement = RangeReplacement::new(range, RangeUse::Services);
    replacement.added_beside = move_inputs.added_beside;
    let service_move = ServiceMove {
        snapshot,
        replacements: &[replacement],
        // An interrupted run may have edited a file without the restart.
        is_old_range_in_use: true,
        api_address: None,
        api_service_moves: false,
        keeps_old_ips: true,
        has_stale_pods: false,
        nodes_needing_dual_write_disabled: &BTreeSet::new(),
        node_batches: &[],
        with_new_dns: &str::to_owned,
    };
    let service_range = setup.distro.service_range();
    let second_range = SecondRange::of(snapshot, range)?;

    draft.start_phase("Give the Services their IPv6 range");
    let undo_flags = service_range.set_service_range(&service_move, draft)?;
    draft.add_steps(second_range.as_ref().map(SecondRange::await_addition))?;
    let undo_trial = try_range(range, draft)?;
    let undo_stored_range = service_range.store_service_range(&service_move, draft)?;

    let flag_edits = triggers_of(&undo_flags);
    let why = "An API server with one range cannot serve a Service that has two addresses.";
    let unused = Wait::new(ServiceRangeUnused { range }, TIMEOUT_MINUTES);
    draft.add_rollback(undo_trial);
    draft.add_rollback([Step::new("check-unused", why, unused).triggered_by(&flag_edits)]);
    draft.add_rollback(undo_stored_range);
    draft.add_rollback(undo_flags);
    let removal = second_range.iter().flat_map(SecondRange::removal);
    draft.add_rollback(removal.map(|step| step.triggered_by(&flag_edits)));

    let summary = draft.summary();
    summary.changes.push(format!(
        "The API servers and controller managers get {range} as a second service range. A Service \
         gets an address in it once you set its ipFamilyPolicy to PreferDualStack."
    ));
    if setup.distro.control_planes(snapshot)?.len() == 1 {
        summary
            .disruption
            .push("The API is down while it restarts.".into());
    }
    service_range.report_consequences(&service_move, draft)
}

/// Creates a Service in the range, calls it from every node, and deletes it.
fn try_range(range: IpNet, draft: &mut Draft) -> Result<Option<RollbackStep>> {
    let id = SERVICE.named(PROBE_NAMESPACE, TRIAL_SERVICE);
    let delete = |name: &str| {
        let target = Target::named(id.clone());
        Step::new(
            name,
            "The trial Service is no longer needed.",
            Delete { target },
        )
    };
    if draft.state().get(&id).is_some() {
        draft.add_step(delete("delete-earlier-proof"))?;
    }
    let mut taken = BTreeSet::new();
    for service in draft.state().all(SERVICE) {
        taken.extend(object_addresses::cluster_ips_or_pod_cidrs(&service.view()?));
    }
    // The first address of a range is never allocated.
    let mut addresses = range.hosts().skip(1);
    let Some(cluster_ip) = addresses.find(|address| !taken.contains(&address.to_string())) else {
        return Ok(None);
    };
    let create = Create::new(service_for_servers(TRIAL_SERVICE, cluster_ip));
    let why = "It shows that the API server allocates addresses in the new range.";
    let created = draft.add_step(Step::new("prove-range", why, create))?;
    let answers = Wait::new(ServiceAnswers { cluster_ip }, TIMEOUT_MINUTES);
    let why = "kube-proxy must forward IPv6 on every node.";
    draft.add_step(Step::new("probe", why, answers))?;
    draft.add_step(delete("delete-proof"))?;
    Ok(Some(delete("undo-prove-range").triggered_by([&created])))
}
