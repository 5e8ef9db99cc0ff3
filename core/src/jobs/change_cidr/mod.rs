//! Moves a cluster's pods, its Services, or both, to other ranges.
//!
//! A plan is made of parts, and each is planned on the cluster that the earlier parts leave. The
//! pods move by the strategy that their network has: [`side_by_side`] or [`node_by_node`]. The
//! [`services`] move around them, in the order that [`parts`] gives. An IPv6 range that the
//! cluster does not have yet is added last, by [`dual_stack`]. All of these know the distribution and
//! the network only through the traits `Distro` and `Cni`.

mod address_space;
mod affected_pods;
mod block_size;
mod checks;
mod dual_stack;
mod firewall;
mod health;
mod inputs;
mod mentions;
mod name_servers;
mod node_by_node;
mod parts;
mod pod_survey;
mod policies;
mod progress_annotations;
mod range_locations;
mod services;
mod setup;
mod side_by_side;
mod source_addresses;
mod summary;
mod watches;

use ipnet::IpNet;

use crate::action::Action;
use crate::error::Result;
use crate::inputs::Inputs;
use crate::intent::ChangeCidr;
use crate::jobs::blocks::{backup, owners};
use crate::plan::Draft;
use crate::ranges::RangeReplacement;
use crate::snapshot::Snapshot;
pub(super) use address_space::all_in_use;
use dual_stack::Addition;
pub(super) use inputs::{needs, request_inputs_for_ranges};
use setup::{Detection, Setup};

/// What every part of the plan starts from.
#[derive(Clone, Copy)]
struct MoveInputs<'a> {
    /// The cluster as the earlier parts leave it.
    snapshot: &'a Snapshot,
    intent: &'a ChangeCidr,
    setup: Setup,
    /// In a part that adds an IPv6 range, the IPv4 range that it joins.
    added_beside: Option<IpNet>,
}

impl<'a> MoveInputs<'a> {
    fn new(snapshot: &'a Snapshot, intent: &'a ChangeCidr, setup: Setup) -> Self {
        Self {
            snapshot,
            intent,
            setup,
            added_beside: None,
        }
    }
}

pub(super) fn plan(snapshot: &Snapshot, intent: &ChangeCidr, draft: &mut Draft) -> Result<()> {
    let title = summary::title_of_intent(intent);
    draft.summary().title.clone_from(&title);
    let detection = setup::detect(snapshot)?;
    let inputs = inputs::assess(snapshot, intent, &detection)?;
    let setup = match detection {
        Detection::Supported(setup) if !inputs.lacks_required() => setup,
        Detection::Unsupported(reason) => {
            draft.add_findings([setup::unsupported(snapshot, &reason)?]);
            return Ok(());
        }
        Detection::Supported(_) | Detection::InputsMissing => {
            draft.add_findings(inputs::blocker(&inputs));
            return Ok(());
        }
    };
    let move_inputs = MoveInputs::new(snapshot, intent, setup);
    let intent_as_written = intent;
    let intent = &block_size::with_present_ranges(move_inputs)?;
    let move_inputs = MoveInputs {
        intent,
        ..move_inputs
    };
    let addition = Addition::find(move_inputs)?;
    draft.add_findings(checks::distro_allows_move(move_inputs, &addition)?);
    draft.add_findings(block_size::check(move_inputs)?);
    draft.add_findings(dual_stack::check(move_inputs, &addition)?);
    if draft.is_blocked() {
        return Ok(());
    }
    draft.add_findings(checks::new_ranges_overlap(intent));
    if let Some(blocker) = inputs::check_files_are_complete(move_inputs)? {
        draft.add_findings([blocker]);
        return Ok(());
    }

    let moves = MoveInputs {
        intent: &addition.moves_in(intent),
        ..move_inputs
    };
    let replacements = parts::plan(moves, draft)?;
    let moves_a_range = draft.has_steps();
    if intent.sets_pod_cidr_length() {
        draft.summary().title = title;
    }
    if !addition.is_empty() {
        dual_stack::plan(move_inputs, &addition, draft)?;
        draft.summary().title = if moves_a_range {
            format!(
                "{}. {}",
                summary::title_of_intent(&addition.moves_in(intent_as_written)),
                addition.title()
            )
        } else {
            addition.title()
        };
    }
    if !draft.is_blocked() {
        review(moves, &addition, &replacements, &inputs, draft)?;
    }
    Ok(())
}

/// Adds the findings that follow from the plan as a whole, and the backup.
fn review(
    move_inputs: MoveInputs<'_>,
    addition: &Addition,
    replacements: &[RangeReplacement],
    inputs: &Inputs<'_>,
    draft: &mut Draft,
) -> Result<()> {
    let MoveInputs {
        snapshot,
        intent,
        setup,
        ..
    } = move_inputs;
    if draft.has_steps() {
        let untried = checks::untried_path(move_inputs, addition, draft)?;
        draft.add_findings(untried);
    } else {
        draft.add_findings(health::check(move_inputs)?);
    }
    let obstacles = setup.distro.check_edits(snapshot, draft)?;
    draft.add_findings(obstacles);
    let owners = owners::check(snapshot, draft)?;
    draft.add_findings(owners);
    let cluster_api = checks::cluster_api(snapshot, draft)?;
    draft.add_findings(cluster_api);
    if draft.is_blocked() {
        return Ok(());
    }
    mentions::check(move_inputs, replacements, draft)?;
    if needs_backup(move_inputs, draft)? {
        backup::add(snapshot, draft)?;
    }
    let name_servers = name_servers::check(draft.state(), intent)?;
    draft.add_findings(name_servers);
    draft.add_findings(address_space::check_staying_ranges(move_inputs)?);
    draft.add_findings(inputs.not_checked_risk(
        "The plan could not check whether these clash with the new range or depend on the old one.",
    ));
    Ok(())
}

/// Whether the plan recreates an object, or edits a file on a control plane.
fn needs_backup(move_inputs: MoveInputs<'_>, draft: &Draft) -> Result<bool> {
    let control_planes = move_inputs
        .setup
        .distro
        .control_planes(move_inputs.snapshot)?;
    Ok(draft.steps().any(|step| {
        let action = &step.action;
        let is_on_control_plane = action
            .node()
            .is_some_and(|node| control_planes.contains(&node));
        let edits_control_plane = is_on_control_plane && action.path().is_some();
        edits_control_plane || matches!(action, Action::RecreateWithAddresses(_))
    }))
}
