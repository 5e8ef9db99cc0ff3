//! Adds IPv6 to a cluster that has only IPv4.
//!
//! This comes after any move of the IPv4 ranges. The pods get IPv6 before the Services do, so that no
//! Service ever has an IPv6 address without endpoints for it.

mod addition;
mod hosts;
mod pool;
mod services;

use ipnet::IpNet;
use serde_json::json;

use super::{MoveInputs, node_by_node, policies, progress_annotations, watches};
use crate::cni::Strategy;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::intent::ChangeCidr;
use crate::plan::Draft;
pub(super) use addition::Addition;
use addition::{ADDED_RANGE, annotated_object, pod_ranges, service_ranges};
pub(super) use hosts::request_inputs;

const POD_ID_PREFIX: &str = "ipv6-";
const SERVICE_ID_PREFIX: &str = "ipv6-services-";

/// The blockers that can be found before any step is written.
pub(super) fn check(move_inputs: MoveInputs<'_>, addition: &Addition) -> Result<Vec<Finding>> {
    let mut findings = Vec::from_iter(addition.check_unfinished(move_inputs)?);
    if addition.is_empty() {
        return Ok(findings);
    }
    let requirements = move_inputs
        .setup
        .network
        .ipv6_requirements(move_inputs.snapshot)?;
    let is_ipv6 = |range: &IpNet| range.addr().is_ipv6();
    if addition.pods.is_none() && !pod_ranges(move_inputs)?.iter().any(is_ipv6) {
        findings.push(Finding::new(
            Code::Unsupported,
            "The pods have no IPv6 range, so a Service would have no endpoints for its IPv6 address.",
            "Give an IPv6 range under `pods` too.",
        ));
    } else if let Some((cause, remedy)) = requirements.obstacle {
        findings.push(Finding::new(Code::Unsupported, cause, remedy));
    } else {
        findings.extend(hosts::check(move_inputs.snapshot, &requirements)?);
    }
    Ok(findings)
}

/// Appends the steps to the draft.
pub(super) fn plan(
    move_inputs: MoveInputs<'_>,
    addition: &Addition,
    draft: &mut Draft,
) -> Result<()> {
    if let Some(range) = addition.pods {
        let intent = ChangeCidr {
            pods: vec![range],
            services: Vec::new(),
            previous: Vec::new(),
            ..move_inputs.intent.clone()
        };
        let move_inputs = MoveInputs {
            intent: &intent,
            ..move_inputs
        };
        if !watches::api_server_edits(move_inputs, draft).is_empty() {
            watches::await_in_new_phase(&format!("{POD_ID_PREFIX}await-watches"), draft)?;
        }
        append_marked(range, POD_ID_PREFIX, draft, |draft| {
            add_to_pods(move_inputs, range, draft)
        })?;
        draft.add_findings(policies::check_ipv6_blocks(move_inputs.snapshot)?);
    }
    if let Some(range) = addition.services {
        let follows_other_parts = draft.has_steps();
        append_marked(range, SERVICE_ID_PREFIX, draft, |draft| {
            append_part(move_inputs, service_ranges, "", draft, |inputs, part| {
                services::plan(inputs, range, part)?;
                if follows_other_parts {
                    watches::await_after_rollback(inputs, part);
                }
                Ok(())
            })
        })?;
    }
    Ok(())
}

fn add_to_pods(move_inputs: MoveInputs<'_>, range: IpNet, draft: &mut Draft) -> Result<()> {
    let setup = move_inputs.setup;
    if setup.distro.pod_range().assigns_pod_cidrs() {
        append_part(move_inputs, pod_ranges, "", draft, |inputs, part| {
            node_by_node::plan(inputs, part).map(drop)
        })?;
    }
    if let Strategy::SideBySide(network) = setup.network.strategy() {
        append_part(move_inputs, pod_ranges, "pool-", draft, |inputs, part| {
            pool::plan(inputs, network, range, part)
        })?;
    }
    Ok(())
}

/// Plans a part on the cluster that the draft leaves, and appends it. `present_ranges` finds the IPv4
/// range that the new one joins.
fn append_part(
    move_inputs: MoveInputs<'_>,
    present_ranges: fn(MoveInputs<'_>) -> Result<Vec<IpNet>>,
    id_prefix: &str,
    draft: &mut Draft,
    plan_part: impl FnOnce(MoveInputs<'_>, &mut Draft) -> Result<()>,
) -> Result<()> {
    if draft.is_blocked() {
        return Ok(());
    }
    let mut move_inputs = MoveInputs {
        snapshot: draft.state(),
        ..move_inputs
    };
    let mut present = present_ranges(move_inputs)?.into_iter();
    move_inputs.added_beside = present.find(|range| range.addr().is_ipv4());
    let mut part = draft.part();
    plan_part(move_inputs, &mut part)?;
    draft.append_part(part, id_prefix);
    Ok(())
}

/// Appends the steps of `add_range`, between two that set and remove the annotation [`ADDED_RANGE`].
fn append_marked(
    range: IpNet,
    id_prefix: &str,
    draft: &mut Draft,
    add_range: impl FnOnce(&mut Draft) -> Result<()>,
) -> Result<()> {
    use progress_annotations::{WHY_REMOVE, WHY_WRITE, write};
    if draft.is_blocked() {
        return Ok(());
    }
    let object = annotated_object();
    let mut marked = draft.part();
    marked.start_phase(&format!("Record that {range} is being added"));
    let undo = write(
        "mark",
        WHY_WRITE,
        &object,
        &json!({ADDED_RANGE: range}),
        &mut marked,
    )?;
    marked.add_rollback(undo);
    add_range(&mut marked)?;

    let mut end = marked.part();
    end.start_phase(&format!("Record that {range} has been added"));
    let undo = write(
        "unmark",
        WHY_REMOVE,
        &object,
        &json!({ADDED_RANGE: null}),
        &mut end,
    )?;
    end.add_rollback(undo);
    marked.append_part(end, "");
    draft.append_part(marked, id_prefix);
    Ok(())
}
