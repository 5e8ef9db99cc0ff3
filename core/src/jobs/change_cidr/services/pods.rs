//! Reports the risks of replacing every pod. A move of the Services must replace them, because a
//! pod keeps the IPs of DNS and of the API that it was given at its start.

use std::net::IpAddr;

use super::survey::Survey;
use crate::cidr;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::jobs::change_cidr::affected_pods::AffectedPods;
use crate::plan::Draft;
use crate::snapshot::Snapshot;
use crate::snapshot::views::{BUDGET, POD, Pod};

/// Adds the findings, and turns on rolling restarts if they keep a workload up.
pub(super) fn report_consequences(survey: &Survey<'_>, draft: &mut Draft) -> Result<()> {
    let snapshot = survey.move_inputs.snapshot;
    let mut replaced = AffectedPods::none(snapshot)?;
    let mut left_running = Vec::new();
    for object in snapshot.all(POD) {
        let pod: Pod = object.view()?;
        if pod.is_finished_or_terminating() || (pod.is_static() && pod.spec.host_network) {
            continue;
        }
        if pod.would_be_recreated() {
            replaced.add(object, pod);
        } else if !is_deleted_by_pod_move(survey, &pod) {
            left_running.push(Place::object(&object.id));
        }
    }
    if survey.keeps_old_ips {
        replaced.downtime.forecast_rolling_restarts(snapshot)?;
        replaced.downtime.enable_rolling_restarts(draft);
    }

    let mut findings = replaced.check();
    let message = "Nothing would recreate these pods, so the plan leaves them. They keep the old \
        addresses of DNS and the API, which stop working.";
    let remedy = "Recreate them yourself after the move.";
    findings.extend(Finding::new(Code::PodsStale, message, remedy).if_found_at(left_running));
    if !survey.keeps_old_ips {
        // The pods are deleted instead of evicted, so no budget can refuse.
        findings.retain(|finding| finding.code != Code::EvictionRefused.name());
        // All pods are deleted at once, and the risk `service-outage` already says so.
        findings.retain(|finding| finding.code != Code::WorkloadsDown.name());
        findings.extend(budgets_bypassed(snapshot));
    }
    draft.add_findings(findings);
    Ok(())
}

/// Whether a pod without a controller is outside the pods' new range, so that their move deletes it.
fn is_deleted_by_pod_move(survey: &Survey<'_>, pod: &Pod) -> bool {
    let is_outside = |&address: &IpAddr| {
        let mut new_ranges = survey.move_inputs.intent.pods.iter();
        new_ranges.any(|new| cidr::same_family(*new, address.into()) && !new.contains(&address))
    };
    pod.addresses().iter().any(is_outside)
}

fn budgets_bypassed(snapshot: &Snapshot) -> Option<Finding> {
    let message = "Pods without DNS may not be ready, and could then never be evicted. So all are \
        deleted at once, whatever these disruption budgets say.";
    let remedy = "If a workload must shut down in a certain order, stop it yourself first.";
    let budgets = snapshot.all(BUDGET).map(|budget| Place::object(&budget.id));
    Finding::new(Code::BudgetsBypassed, message, remedy).if_found_at(budgets)
}
