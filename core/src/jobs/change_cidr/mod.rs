//! Moves a cluster's pods, its Services, or both, to other ranges.
//!
//! A plan is made of parts, and each is planned on the cluster that the earlier parts leave. The
//! pods move first, by the strategy that their network has: [`side_by_side`] or [`node_by_node`].
//! Then the [`services`] move. These parts know the distribution and the network only through the
//! traits `Distro` and `Cni`.

mod address_space;
mod affected_pods;
mod checks;
mod firewall;
mod health;
mod inputs;
mod mentions;
mod name_servers;
mod node_by_node;
mod pod_survey;
mod policies;
mod progress_annotations;
mod range_locations;
mod services;
mod setup;
mod side_by_side;
mod source_addresses;
mod summary;

use ipnet::IpNet;

use crate::action::Action;
use crate::error::Result;
use crate::intent::ChangeCidr;
use crate::jobs::blocks::{backup, owners};
use crate::plan::Draft;
use crate::ranges::RangeReplacement;
use crate::snapshot::Snapshot;
pub(super) use address_space::all_in_use;
pub(super) use inputs::{needs, request_inputs_for_ranges};
use setup::{Detection, Setup};

use crate::cni::{PoolNetwork, Strategy};

/// What every part of the plan starts from.
#[derive(Clone, Copy)]
struct MoveInputs<'a> {
    /// The cluster as the earlier parts leave it.
    snapshot: &'a Snapshot,
    intent: &'a ChangeCidr,
    setup: Setup,
}

/// A stretch of the plan that is surveyed and written on its own.
#[derive(Clone, Copy)]
enum Part {
    /// Moves the pods of one address family to a new pool.
    PodsSideBySide(&'static dyn PoolNetwork, IpNet),
    /// Gives one node after another its new subnet or podCIDR.
    NodeByNode,
    /// Reverts the temporary settings and annotations of the move between pools.
    EndSideBySide(&'static dyn PoolNetwork),
    Services,
}

impl Part {
    fn all(intent: &ChangeCidr, setup: Setup) -> Vec<Self> {
        let mut parts = Vec::new();
        if !intent.pods.is_empty() {
            match setup.network.strategy() {
                Strategy::NodeByNode(_) => parts.push(Self::NodeByNode),
                Strategy::SideBySide(pools) => {
                    parts.extend(
                        intent
                            .pods
                            .iter()
                            .map(|&new| Self::PodsSideBySide(pools, new)),
                    );
                    // The pods have moved by then, but the Nodes still have their old podCIDRs.
                    if setup.distro.pod_range().assigns_pod_cidrs() {
                        parts.push(Self::NodeByNode);
                    }
                    parts.push(Self::EndSideBySide(pools));
                }
            }
        }
        if !intent.services.is_empty() {
            parts.push(Self::Services);
        }
        parts
    }

    /// The prefix that makes this part's step ids differ from those of the other parts.
    fn id_prefix(self) -> &'static str {
        match self {
            Self::PodsSideBySide(_, IpNet::V6(_)) => "v6-",
            Self::Services => "services-",
            Self::PodsSideBySide(_, IpNet::V4(_)) | Self::NodeByNode | Self::EndSideBySide(_) => "",
        }
    }

    /// Adds the part's steps, and returns the ranges that it replaces.
    fn plan(self, move_inputs: MoveInputs<'_>, draft: &mut Draft) -> Result<Vec<RangeReplacement>> {
        match self {
            Self::PodsSideBySide(pools, new) => side_by_side::plan(move_inputs, pools, new, draft),
            Self::NodeByNode => node_by_node::plan(move_inputs, draft),
            Self::EndSideBySide(pools) => {
                side_by_side::end(move_inputs, pools, draft)?;
                Ok(Vec::new())
            }
            Self::Services => services::plan(move_inputs, draft),
        }
    }
}

pub(super) fn plan(snapshot: &Snapshot, intent: &ChangeCidr, draft: &mut Draft) -> Result<()> {
    draft.summary().title = summary::title(intent, &[]);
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
    let move_inputs = MoveInputs {
        snapshot,
        intent,
        setup,
    };
    draft.add_findings(checks::new_ranges_overlap(intent));
    if let Some(blocker) = inputs::check_files_are_complete(move_inputs)? {
        draft.add_findings([blocker]);
        return Ok(());
    }

    let replacements = plan_parts(move_inputs, draft)?;
    if draft.is_blocked() {
        return Ok(());
    }
    if draft.has_steps() {
        let untried = checks::untried_path(move_inputs, draft)?;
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
    mentions::check(move_inputs, &replacements, draft)?;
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

/// Plans each part and appends it to the draft. Returns each new range with the ranges that it
/// replaces.
fn plan_parts(move_inputs: MoveInputs<'_>, draft: &mut Draft) -> Result<Vec<RangeReplacement>> {
    let moves_one_range = move_inputs.intent.pods.len() + move_inputs.intent.services.len() == 1;
    let mut replacements: Vec<RangeReplacement> = Vec::new();
    for part in Part::all(move_inputs.intent, move_inputs.setup) {
        let snapshot = draft.state().clone();
        let mut part_draft = draft.part();
        let part_job = MoveInputs {
            snapshot: &snapshot,
            ..move_inputs
        };
        for found in part.plan(part_job, &mut part_draft)? {
            match replacements.iter_mut().find(|known| known.new == found.new) {
                Some(known) => known.old.extend(found.old),
                None => replacements.push(found),
            }
        }
        // A part's title also names the old range, which reads well only if there is one range.
        let title = std::mem::take(&mut part_draft.summary().title);
        if moves_one_range && !title.is_empty() {
            draft.summary().title = title;
        }
        draft.append_part(part_draft, part.id_prefix());
    }
    Ok(replacements)
}
