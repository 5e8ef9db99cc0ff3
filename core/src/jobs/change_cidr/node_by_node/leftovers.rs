//! The end of a move that goes node by node: the last probes, and the removal of the rules and routes
//! that remain of the old ranges. A rollback removes those of the new ranges.

use super::family::Family;
use super::survey::Survey;
use super::turn::Turn;
use crate::error::Result;
use crate::jobs::blocks::probe;
use crate::plan::{Batch, Draft, Step};
use crate::ranges::family_suffix;

/// Adds the steps, and returns those of the rollback.
pub(super) fn remove(
    survey: &Survey<'_>,
    turns: &[Turn<'_>],
    draft: &mut Draft,
) -> Result<Vec<Step>> {
    let restarts_cni_agents = turns.iter().any(|turn| turn.restarts_cni_agent);
    if restarts_cni_agents {
        for family in &survey.families {
            draft.add_steps(probes(family, survey.pods.has_dns))?;
        }
    }
    let Some(hosts) = survey.range_on_hosts() else {
        return Ok(Vec::new());
    };
    let mut undo = Vec::new();
    for node in turns.iter().map(Turn::name) {
        let in_batch = |step: Step| step.in_batch(Batch::new("prune", node));
        for family in &survey.families {
            let replacement = &family.replacement;
            let new = replacement.new;
            for old in family.old_subnet_ranges() {
                if restarts_cni_agents || hosts.has_leftovers(node, old, replacement)? {
                    draft.add_step(in_batch(hosts.remove_leftovers(
                        node,
                        old,
                        new,
                        replacement,
                    )))?;
                }
            }
            let Some(restored) = family.configured_old_range else {
                continue;
            };
            if replacement.is_added() {
                undo.push(in_batch(hosts.remove_ipv6_tunnel(node)));
            }
            undo.push(in_batch(hosts.remove_leftovers(
                node,
                new,
                restored,
                replacement,
            )));
        }
    }
    Ok(undo.into_iter().map(Step::for_rollback).collect())
}

fn probes(family: &Family, checks_dns: bool) -> Vec<Step> {
    const NAME: &str = "probe-after-move";
    let new = family.new_range();
    if let Some(ipv4) = family.replacement.added_beside {
        let why = "The pods must reach each other in both address families.";
        return probe::both_families(NAME, why, ipv4, new, checks_dns).into();
    }
    let name = format!("{NAME}{}", family_suffix(new));
    let why = "The old range is removed only if this check passes.";
    vec![probe::pod_network(
        &name,
        why,
        &family.cluster_move(),
        checks_dns,
    )]
}
