//! Writes the steps of a move that goes node by node in their order, and those of its rollback. The
//! steps of one node are its "turn", which `turn.rs` writes.

use std::collections::{BTreeSet, HashMap};

use super::family::Family;
use super::leftovers;
use super::order::{Order, plan_turns};
use super::rollback::Rollback;
use super::survey::Survey;
use super::turn::Turn;
use crate::action::{Action, SetFields};
use crate::cni::NetworkSettings;
use crate::distro::{KubeProxyRestarts, PodMove};
use crate::error::Result;
use crate::jobs::blocks::{batches, downtime, probe};
use crate::jobs::change_cidr::{MoveInputs, watches};
use crate::plan::{Batch, Draft, RollbackStep, Step, triggers_of};
use crate::ranges::RangeMove;

const AWAIT_WATCHES_BEFORE_LEADERS: &str = "await-watches-before-control-planes";
const AWAIT_WATCHES_BEFORE_WORKERS: &str = "await-watches-before-workers";

/// What the steps do, for the summary and the findings.
pub(super) struct Outcome<'s> {
    pub turns: Vec<Turn<'s>>,
    /// Whether calls between the old and the new range arrive from a node's address.
    pub masquerades_between_ranges: bool,
}

/// Adds all steps.
pub(super) fn write<'s>(survey: &'s Survey<'s>, draft: &mut Draft) -> Result<Outcome<'s>> {
    let mut turns = plan_turns(survey)?;
    let mut pod_move = survey.pod_move(&turns)?;
    let undo_prepare = survey.distro_settings.prepare(&pod_move, draft)?;
    let undo_settings = survey.distro_settings.write_settings(&pod_move, draft)?;

    let mut reverse_moves = Vec::from_iter(survey.families.iter().filter_map(Family::reverse_move));
    let no_way_back = why_no_way_back(survey, &turns, &reverse_moves);
    let no_way_back = no_way_back.as_deref();
    if no_way_back.is_some() {
        reverse_moves.clear();
    }
    draft.start_phase_with("Move one node at a time", no_way_back);
    let mut network_edit = match &survey.subnet_network {
        Some(subnets) => subnets.write_settings(&survey.replacements(), draft)?,
        None => NetworkSettings::default(),
    };
    let edit_to_verify = last_object_edit(&network_edit, draft);

    let mut two_ranges = prepare_for_two_ranges(survey, &turns, &mut pod_move, draft)?;
    for turn in &mut turns {
        turn.network_edit_to_verify = edit_to_verify.clone();
        if turn.leads_workers {
            let settings = &survey.distro_settings;
            turn.edits = settings.edits_in_turn(&pod_move, draft.state(), turn.name())?;
            let edit_ids = turn.edits.iter().map(|edit| edit.id.clone());
            network_edit.step_ids.extend(edit_ids);
        }
        turn.kube_proxy_restarts = two_ranges.kube_proxy.by_node.remove(turn.name());
    }

    let order = Order::of(survey, &turns)?;
    let undo_steering = steer_pods(&order, &mut turns, draft);
    draft.add_findings(order.lowered.clone());
    let all_batches = Vec::from_iter(order.batches().cloned());
    if all_batches.iter().any(|batch| batch.len() > 1) {
        draft.rename_phase("Move the nodes in batches");
    }
    batches::describe("The nodes move", &all_batches, draft.summary());
    let rollback = Rollback {
        reverse_moves,
        network_edits: network_edit.step_ids,
        kube_proxy_edits: triggers_of(&two_ranges.kube_proxy.undo_edit),
    };
    // Such a control plane has restarted once already, to pause the allocation of podCIDRs.
    let awaits_watches = turns.len() > 1 && turns.iter().any(Turn::moves_leading_control_plane);
    if awaits_watches {
        draft.add_step(watches::await_step(AWAIT_WATCHES_BEFORE_LEADERS))?;
    }
    let undo_turns = take_turns(survey, &turns, &order, &rollback, no_way_back, draft)?;
    let pods_down = survey.pods.to_move.downtime.sample_pods();
    draft.add_steps(downtime::wait_for(survey.move_inputs.snapshot, &pods_down)?)?;
    let undo_restarts = survey
        .distro_settings
        .restart_with_new_range(&pod_move, draft)?;

    draft.start_phase(if survey.adds_ipv6() || survey.only_resizes() {
        "Check and store the change"
    } else {
        "Remove the old range"
    });
    let mut undo_removal = Vec::new();
    let mut undo_retirement = Vec::new();
    if let Some(subnets) = &survey.subnet_network {
        undo_removal = leftovers::remove(survey, &turns, draft)?;
        undo_retirement = subnets.retire_old_ranges(&survey.replacements(), draft)?;
    }
    let undo_finish = survey.distro_settings.finish(&pod_move, draft)?;

    // The rollback runs in the order below. The settings go back before the nodes do, so that each
    // node restarts with the old range.
    draft.add_rollback(undo_finish);
    draft.add_rollback(undo_retirement);
    let restart_ids = BTreeSet::from_iter(triggers_of(&undo_restarts.undo_before_pods_return));
    draft.add_rollback(undo_restarts.undo_before_pods_return);
    if awaits_watches {
        let wait = watches::await_step(AWAIT_WATCHES_BEFORE_LEADERS).for_rollback();
        draft.add_rollback([wait.triggered_by(&restart_ids)]);
    }
    draft.add_rollback(undo_settings);
    draft.add_rollback(network_edit.undo_before_nodes_return);
    if survey.adds_ipv6() {
        draft.add_rollback(restarts_without_ipv6(survey, &order, &rollback));
    }
    draft.add_rollback(two_ranges.kube_proxy.undo_edit);
    draft.add_rollback(undo_steering);
    // The removal of the old range may have deleted the exemptions.
    let exemptions = two_ranges.exemptions.iter();
    draft.add_rollback(exemptions.map(|step| step.clone().for_rollback().triggered_by([&step.id])));
    draft.add_rollback(undo_turns);
    draft.add_rollback(undo_restarts.undo_after_pods_return);
    if let Some(back) = rollback.reverse_moves.first() {
        let probe = probe::pod_network(
            "undo-probe",
            "The old range must work again.",
            back,
            survey.pods.has_dns,
        );
        draft.add_rollback([probe.triggered_by(&rollback.network_edits)]);
    }
    draft.add_rollback(network_edit.undo_after_nodes_return);
    // Where the settings change in a server's turn, the exemptions come before any edit.
    let mut exemptions_by_node: HashMap<Option<&str>, Vec<&String>> = HashMap::new();
    if turns.iter().any(|turn| turn.leads_workers) {
        for step in &two_ranges.exemptions {
            let of_node = exemptions_by_node.entry(step.action.node()).or_default();
            of_node.push(&step.id);
        }
    }
    for step in undo_removal {
        let exemptions = exemptions_by_node.get(&step.action.node()).cloned();
        let triggers = rollback
            .network_edits
            .iter()
            .chain(exemptions.unwrap_or_default());
        draft.add_rollback([step.triggered_by(triggers)]);
    }
    draft.add_rollback(undo_prepare);
    Ok(Outcome {
        turns,
        masquerades_between_ranges: two_ranges.masquerades,
    })
}

/// How the cluster copes while it has pods in two ranges.
#[derive(Default)]
struct TwoRanges {
    kube_proxy: KubeProxyRestarts,
    /// The steps that keep the network from masquerading. A rollback repeats them.
    exemptions: Vec<Step>,
    /// Whether calls between the two ranges arrive from a node's address all the same.
    masquerades: bool,
}

fn prepare_for_two_ranges(
    survey: &Survey<'_>,
    turns: &[Turn<'_>],
    pod_move: &mut PodMove,
    draft: &mut Draft,
) -> Result<TwoRanges> {
    let leaves_range = |family: &Family| !family.ranges_beside_new().is_empty();
    let drains_in_turn = turns.len() > 1 && turns.iter().any(|turn| turn.is_drained);
    if !drains_in_turn || !survey.families.iter().any(leaves_range) {
        return Ok(TwoRanges::default());
    }
    let kube_proxy = survey
        .distro_settings
        .prepare_kube_proxy_for_turns(pod_move, draft)?;
    pod_move.kube_proxy_restarts_elsewhere |= kube_proxy.is_some();
    let exemptions = exemptions(survey, turns).filter(|_| kube_proxy.is_some());
    draft.add_steps(exemptions.iter().flatten().cloned())?;
    Ok(TwoRanges {
        kube_proxy: kube_proxy.unwrap_or_default(),
        masquerades: exemptions.is_none(),
        exemptions: exemptions.unwrap_or_default(),
    })
}

/// The restarts with which the rollback of an added IPv6 range begins. An agent that has both families
/// would ignore each node that has gone back to IPv4.
fn restarts_without_ipv6(
    survey: &Survey<'_>,
    order: &Order<'_>,
    rollback: &Rollback,
) -> Vec<RollbackStep> {
    let MoveInputs {
        snapshot, setup, ..
    } = survey.move_inputs;
    let mut steps = Vec::new();
    for batch in order.batches() {
        for node in batch {
            let agent = setup
                .network
                .restart_agent(snapshot, node, &rollback.reverse_moves);
            for mut step in agent.restart {
                step.id.insert_str(0, "first-");
                step.batch = Batch::among(batch, node);
                steps.push(step.for_rollback().triggered_by(&rollback.network_edits));
            }
        }
    }
    steps
}

/// Why a rollback cannot bring the nodes back, if it cannot.
fn why_no_way_back(
    survey: &Survey<'_>,
    turns: &[Turn<'_>],
    reverse_moves: &[RangeMove],
) -> Option<String> {
    if !survey.faults.is_empty() {
        return Some("A rollback would break the repaired nodes' pod network again.".into());
    }
    let drains_nodes = turns.iter().any(|turn| turn.is_drained);
    if !drains_nodes || !reverse_moves.is_empty() {
        return None;
    }
    let network = survey.move_inputs.setup.network.name();
    if survey.adds_ipv6() {
        return Some(format!("{network}'s settings had IPv6 before this plan."));
    }
    Some(format!(
        "{network}'s settings no longer have the range that these nodes are in."
    ))
}

/// The last edit of the network's settings, if they are in an object. An owner may revert it during
/// the run, so each node's turn first checks that it is still there.
fn last_object_edit(settings: &NetworkSettings, draft: &Draft) -> Option<Box<SetFields>> {
    let edits = draft
        .steps()
        .filter(|step| settings.step_ids.contains(&step.id));
    let object_edits = edits.filter_map(|step| match &step.action {
        Action::SetFields(set_fields) => Some(set_fields),
        _ => None,
    });
    object_edits.last().cloned().map(Box::new)
}

/// Makes the pods of both ranges keep their source addresses, if the network can be made to. Returns
/// the steps, which a rollback repeats, or `None` if calls between the ranges are masqueraded.
fn exemptions(survey: &Survey<'_>, turns: &[Turn<'_>]) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    let Some(hosts) = survey.range_on_hosts() else {
        return Some(steps);
    };
    for node in turns.iter().map(Turn::name) {
        for family in &survey.families {
            for old in family.ranges_beside_new() {
                let step = hosts.exempt_from_masquerading(node, old, family.new_range())?;
                steps.push(step.in_batch(Batch::new("exempt", node)));
            }
        }
    }
    Some(steps)
}

/// Taints the nodes that move after the first batch, so that evicted pods go to nodes that have
/// already moved. Each node's turn removes its taint. Returns the rollback.
fn steer_pods(order: &Order<'_>, turns: &mut [Turn<'_>], draft: &mut Draft) -> Vec<RollbackStep> {
    let later_nodes = BTreeSet::from_iter(order.batches().skip(1).flatten().copied());
    // With only one other node, the pods have no choice.
    let has_choice = turns.len() > 2;
    let mut undo = Vec::new();
    for turn in turns {
        let needs_taint = has_choice && turn.is_drained && later_nodes.contains(turn.name());
        if needs_taint && !turn.is_steered_around {
            turn.is_steered_around = true;
            let step = turn.steer_away().in_batch(Batch::new("steer", turn.name()));
            undo.extend(step.undo());
            // The same plan removes the taint, so neither step needs to be simulated.
            draft.add_step_without_simulating(step);
        }
    }
    undo
}

/// Adds every node's steps, and returns their rollback.
fn take_turns(
    survey: &Survey<'_>,
    turns: &[Turn<'_>],
    order: &Order<'_>,
    rollback: &Rollback,
    no_way_back: Option<&str>,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let turns_by_node: HashMap<&str, &Turn<'_>> =
        turns.iter().map(|turn| (turn.name(), turn)).collect();
    let mut undo_by_node = Vec::new();
    let mut undo_leaders = Vec::new();
    let mut has_restarted_api_server = false;
    let mut undo_wait = None;
    let mut take_batches = |batches: &[Vec<&str>], draft: &mut Draft| -> Result<()> {
        for batch in batches {
            for node in batch {
                let turn = turns_by_node[node];
                if has_restarted_api_server && !turn.leads_workers && undo_wait.is_none() {
                    let wait = watches::await_step(AWAIT_WATCHES_BEFORE_WORKERS);
                    let id = draft.add_step(wait.clone())?;
                    undo_wait = Some(wait.for_rollback().triggered_by([&id]));
                }
                let undo = draft.in_batch(Batch::among(batch, node), |draft| {
                    turn.take(survey, rollback, draft)
                })?;
                has_restarted_api_server |= turn.moves_leading_control_plane();
                if turn.leads_workers {
                    undo_leaders.push(undo);
                } else {
                    undo_by_node.push(undo);
                }
            }
        }
        Ok(())
    };
    take_batches(&order.first, draft)?;
    survey
        .pods
        .to_move
        .delete_unmanaged("The pod would lose its network when its node moves.", draft)?;
    draft.start_phase_with("Move the remaining nodes", no_way_back);
    take_batches(&order.with_unmanaged_pods, draft)?;
    // The list is reversed, so these come first in the rollback too.
    undo_by_node.push(Vec::from_iter(undo_wait));
    undo_by_node.extend(undo_leaders);
    Ok(undo_by_node.into_iter().rev().flatten().collect())
}
