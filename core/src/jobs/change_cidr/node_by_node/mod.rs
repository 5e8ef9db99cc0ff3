//! Moves the pods of a network whose nodes change their range one at a time, such as Flannel.
//!
//! One node or batch after another is drained, gets its new subnet, and is checked. Where the subnet is the
//! Node's podCIDR, the Node is deleted and created again, because that field cannot be edited.
//!
//! This module also runs after a move between IP pools, if the distribution assigns podCIDRs. The
//! pods have moved by then, so the Nodes are recreated without being drained.

mod family;
mod faults;
mod leftovers;
mod order;
mod pod_cidrs;
mod rollback;
mod steps;
mod survey;
mod turn;

use std::collections::BTreeMap;

use super::{MoveInputs, block_size, checks, firewall, policies, summary};
use crate::cni::NodeSubnets;
use crate::error::Result;
use crate::finding::{Finding, Severity};
use crate::jobs::blocks::node_deletion;
use crate::plan::Draft;
use crate::ranges::{RangeReplacement, RangeUse};
use crate::text::{counted, shortened_list};
use steps::Outcome;
use survey::Survey;
use turn::Turn;

pub(super) fn plan(
    move_inputs: MoveInputs<'_>,
    draft: &mut Draft,
) -> Result<Vec<RangeReplacement>> {
    let survey = Survey::take(move_inputs, draft)?;
    // With IP pools, the pods have already moved and were checked then.
    if let Some(subnets) = &survey.subnet_network {
        write_summary_heading(&survey, draft)?;
        draft.add_findings(check(&survey, subnets.as_ref())?);
    }
    if !draft.is_blocked() && !survey.families.is_empty() {
        let outcome = steps::write(&survey, draft)?;
        report_consequences(&survey, &outcome, draft)?;
        // The drains that were just written may restart a Deployment in place of evicting its pod.
        survey.pods.to_move.downtime.enable_rolling_restarts(draft);
    }
    if survey.subnet_network.is_some() {
        check_firewall(&survey, draft)?;
    }
    Ok(survey.replacements())
}

/// Writes the summary's title, subject and address space, which even a blocked plan shows.
fn write_summary_heading(survey: &Survey<'_>, draft: &mut Draft) -> Result<()> {
    let summary = draft.summary();
    summary.subject = summary::describe_pod_network(survey.move_inputs, survey.pods.total_count)?;
    for family in &survey.families {
        let old = family.cluster_move().old;
        summary.title = summary::title(survey.move_inputs.intent, &old);
        let has_already_moved = old.is_empty() && !survey.adds_ipv6();
        let space = &family.address_space;
        let rows = space.usage(&old, RangeUse::Pods, has_already_moved);
        summary.address_space.extend(rows);
    }
    Ok(())
}

fn check(survey: &Survey<'_>, subnets: &dyn NodeSubnets) -> Result<Vec<Finding>> {
    let mut findings = survey.distro_settings.check_nodes()?;
    if survey.pods.to_move.count() > 0 {
        // A cordoned node is moved like any other, so cordons matter only if every node has one.
        let cordoned = checks::cordoned_nodes(survey.move_inputs.snapshot)?;
        findings.extend(cordoned.filter(|finding| finding.severity == Severity::Blocker));
    }
    for family in &survey.families {
        let new = family.new_range();
        let space = &family.address_space;
        let mut range_findings = space.check();
        if !checks::has_blocker(&range_findings) {
            range_findings.extend(survey.distro_settings.check_range(new, space));
        }
        findings.extend(range_findings);
        findings.extend(subnets.check(new, space)?);
    }
    findings.extend(survey.pods.to_move.check());
    findings.extend(faults::note(&survey.faults));
    findings.dedup();
    Ok(findings)
}

/// Checks that each node's FORWARD chain will let the new range through. That matters while an old
/// range is left, or if the distribution writes such rules itself.
fn check_firewall(survey: &Survey<'_>, draft: &mut Draft) -> Result<()> {
    let pod_range = survey.move_inputs.setup.distro.pod_range();
    let distro_writes_forward_rules = pod_range.forward_rule_comment().is_some();
    for new in survey.new_ranges() {
        let network_writes_forward_rules = survey.range_on_hosts().is_some();
        if (survey.is_old_range_in_use && network_writes_forward_rules)
            || distro_writes_forward_rules
        {
            draft.add_findings(firewall::check(survey.move_inputs, new)?);
        }
    }
    Ok(())
}

/// Adds the summary's lines, and the findings that follow from the steps.
fn report_consequences(
    survey: &Survey<'_>,
    outcome: &Outcome<'_>,
    draft: &mut Draft,
) -> Result<()> {
    let turns = &outcome.turns;
    survey
        .distro_settings
        .report_consequences(&survey.pod_move(turns)?, draft)?;
    if !draft.has_steps() {
        return Ok(());
    }
    draft.add_findings(checks::unready_nodes(survey.move_inputs.snapshot)?);
    report_new_pod_cidrs(survey, turns, draft)?;

    let drains_nodes = turns.iter().any(|turn| turn.is_drained);
    let restarts_cni_agents = turns.iter().any(|turn| turn.restarts_cni_agent);
    let disturbs_working_network = turns
        .iter()
        .any(|turn| turn.is_drained || (turn.restarts_cni_agent && !turn.gets_first_pod_cidr()));
    let summary = draft.summary();
    if restarts_cni_agents {
        summary.restarts.push(
            "The network's agent, in each node's turn. If the Node is recreated, its \
                kubelet restarts too."
                .into(),
        );
    } else if turns.iter().any(|turn| turn.restarts_kubelet) {
        summary.restarts.push("Each kubelet.".into());
    }
    if drains_nodes {
        let pods = counted(survey.pods.to_move.count(), "pod");
        let mut line = format!("{pods}, node by node and within their disruption budgets.");
        if turns.iter().filter(|turn| turn.is_drained).count() > 1 {
            line += " The pods of the first node are evicted twice.";
        }
        summary.restarts.push(line);
    }
    survey.pods.to_move.describe_disruption(summary);
    if let Some(subnets) = &survey.subnet_network
        && disturbs_working_network
    {
        let has_one_range = survey
            .families
            .iter()
            .all(|family| family.cluster_move().old.is_empty());
        if survey.adds_ipv6() {
            let hosts = subnets.range_on_hosts();
            draft.add_findings(hosts.map(|hosts| hosts.outage_while_adding_ipv6()));
        } else if has_one_range && !survey.faults.is_empty() {
            draft.add_findings([faults::outage()]);
        } else if survey.only_resizes() {
            draft.add_findings([block_size::outage()]);
        } else if outcome.masquerades_between_ranges {
            draft.add_findings(outage_with_policies(survey.move_inputs, subnets.outage())?);
        } else {
            draft.add_findings(subnets.outage());
        }
    }
    Ok(())
}

fn report_new_pod_cidrs(survey: &Survey<'_>, turns: &[Turn<'_>], draft: &mut Draft) -> Result<()> {
    let mut recreated = BTreeMap::new();
    let mut first_assignments = Vec::new();
    for turn in turns {
        let name = &turn.node.id.name;
        match turn.pod_cidrs {
            Some(pod_cidrs) if turn.gets_first_pod_cidr() => {
                first_assignments.push(format!("{} for {name}", pod_cidrs.after.join(",")));
            }
            Some(pod_cidrs) => {
                recreated.insert(name, (turn.node, pod_cidrs));
            }
            None => {}
        }
    }
    if !first_assignments.is_empty() {
        let assignments = shortened_list(first_assignments);
        let line = format!("The Nodes that have no podCIDR get one: {assignments}.");
        draft.summary().changes.push(line);
    }
    if recreated.is_empty() {
        return Ok(());
    }
    let nodes = Vec::from_iter(recreated.values().map(|(node, _)| *node));
    draft.add_findings(node_deletion::check(&nodes)?);
    let assignments = recreated
        .iter()
        .map(|(name, (_, pod_cidrs))| format!("{} for {name}", pod_cidrs.after.join(",")));
    let assignments = shortened_list(assignments);
    draft.summary().changes.push(format!(
        "The Node objects are deleted and recreated with new \
        podCIDRs: {assignments}. No host is reset or joined again."
    ));
    survey
        .move_inputs
        .setup
        .network
        .report_recreated_nodes(draft);
    Ok(())
}

/// Returns the outage finding, and reports the network policies that may drop traffic. While pods
/// are in both ranges, the network masquerades the connections between the two. The policies get a
/// risk of their own only if a controller that enforces them is found.
fn outage_with_policies(
    move_inputs: MoveInputs<'_>,
    outage: Option<Finding>,
) -> Result<Vec<Finding>> {
    let Some(mut outage) = outage else {
        let cause =
            "kube-proxy masquerades the calls of the moved pods until the last node has moved.";
        return Ok(Vec::from_iter(policies::check(
            move_inputs.snapshot,
            cause,
        )?));
    };
    outage.message += " Until the last node has moved, traffic between the two ranges is \
        masqueraded to a node's IP.";
    let Some(controller) = policies::find_standalone_controller(move_inputs.snapshot)? else {
        let places = policies::with_ingress_rules(move_inputs.snapshot)?.into_iter();
        return Ok(vec![outage.at(places.map(|place| {
            place.with_detail(
                "if this policy is enforced, it may drop traffic between the two ranges",
            )
        }))]);
    };
    let network = move_inputs.setup.network.name();
    let cause = format!(
        "{network} masquerades the calls between the two ranges, and {controller} enforces \
         NetworkPolicies by source address."
    );
    let mut findings = vec![outage];
    findings.extend(policies::check(move_inputs.snapshot, &cause)?);
    Ok(findings)
}
