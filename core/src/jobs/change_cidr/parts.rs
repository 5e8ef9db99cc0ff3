//! Plans the parts of a move, each on the cluster that the earlier ones leave.
//!
//! Each range's move replaces the pods. If both ranges move, the pods therefore move in the middle of
//! the Services' move, when a new pod already gets the new addresses of DNS and the Services. Most
//! pods are then replaced only once.

use ipnet::IpNet;

use super::services::PodsMove;
use super::{MoveInputs, node_by_node, services, side_by_side, watches};
use crate::cni::{PoolNetwork, Strategy};
use crate::error::Result;
use crate::plan::Draft;
use crate::ranges::RangeReplacement;

const SERVICES_ID_PREFIX: &str = "services-";

/// A stretch of the plan that is surveyed and written on its own.
#[derive(Clone, Copy)]
enum Part {
    /// Moves the pods of one address family to a new pool.
    PodsSideBySide(&'static dyn PoolNetwork, IpNet),
    /// Gives one node after another its new subnet or podCIDR.
    NodeByNode,
    /// Reverts the temporary settings and annotations of the move between pools.
    EndSideBySide(&'static dyn PoolNetwork),
    Services(PodsMove),
}

impl Part {
    fn of_pods(move_inputs: MoveInputs<'_>) -> Vec<Self> {
        let MoveInputs { intent, setup, .. } = move_inputs;
        let pools = match setup.network.strategy() {
            _ if intent.pods.is_empty() => return Vec::new(),
            Strategy::NodeByNode(_) => return vec![Self::NodeByNode],
            Strategy::SideBySide(pools) => pools,
        };
        let families = intent.pods.iter();
        let mut parts = Vec::from_iter(families.map(|&new| Self::PodsSideBySide(pools, new)));
        // The pods have moved by then, but the Nodes still have their old podCIDRs.
        if setup.distro.pod_range().assigns_pod_cidrs() {
            parts.push(Self::NodeByNode);
        }
        parts.push(Self::EndSideBySide(pools));
        parts
    }

    /// The prefix that makes this part's step ids differ from those of the other parts.
    fn id_prefix(self) -> &'static str {
        match self {
            Self::PodsSideBySide(_, IpNet::V6(_)) => "v6-",
            Self::Services(_) => SERVICES_ID_PREFIX,
            Self::PodsSideBySide(_, IpNet::V4(_)) | Self::NodeByNode | Self::EndSideBySide(_) => "",
        }
    }

    /// Plans the part in a draft of its own, which starts where `earlier` ends.
    fn plan(self, move_inputs: MoveInputs<'_>, earlier: &Draft) -> Result<PlannedPart> {
        let move_inputs = MoveInputs {
            snapshot: earlier.state(),
            ..move_inputs
        };
        let mut draft = earlier.part();
        let replacements = match self {
            Self::PodsSideBySide(pools, new) => {
                side_by_side::plan(move_inputs, pools, new, &mut draft)?
            }
            Self::NodeByNode => node_by_node::plan(move_inputs, &mut draft)?,
            Self::EndSideBySide(pools) => {
                side_by_side::end(move_inputs, pools, &mut draft)?;
                Vec::new()
            }
            Self::Services(pods_move) => services::plan(move_inputs, pods_move, &mut draft)?,
        };
        Ok(PlannedPart {
            draft,
            replacements,
        })
    }
}

struct PlannedPart {
    draft: Draft,
    replacements: Vec<RangeReplacement>,
}

/// Appends each part to the draft. Returns each new range with the ranges that it replaces.
pub(super) fn plan(
    move_inputs: MoveInputs<'_>,
    draft: &mut Draft,
) -> Result<Vec<RangeReplacement>> {
    let intent = move_inputs.intent;
    let mut parts = Part::of_pods(move_inputs);
    if intent.services.is_empty() {
        return append_all(&parts, move_inputs, draft);
    }
    if parts.is_empty() {
        return append_all(&[Part::Services(PodsMove::Never)], move_inputs, draft);
    }
    let mut services = Part::Services(PodsMove::InBetween).plan(move_inputs, draft)?;
    // The Services may be blocked only until the pods have left, as when they take over that range.
    if services.draft.is_blocked() || !services.draft.has_gap() {
        parts.push(Part::Services(PodsMove::Earlier));
        return append_all(&parts, move_inputs, draft);
    }
    // The pods' part describes the cluster.
    let summary = services.draft.summary();
    summary.title.clear();
    summary.subject.clear();
    let last_phases = draft.append_part_up_to_gap(services.draft, SERVICES_ID_PREFIX);
    let mut replacements = append_all(&parts, move_inputs, draft)?;
    draft.append_phases(last_phases)?;
    replacements.extend(services.replacements);
    Ok(replacements)
}

fn append_all(
    parts: &[Part],
    move_inputs: MoveInputs<'_>,
    draft: &mut Draft,
) -> Result<Vec<RangeReplacement>> {
    let moves_one_range = move_inputs.intent.pods.len() + move_inputs.intent.services.len() == 1;
    let mut replacements: Vec<RangeReplacement> = Vec::new();
    // Any steps so far are those of the Services, and have restarted the API servers.
    let mut must_await_watches = draft.has_steps();
    for part in parts {
        let mut planned = part.plan(move_inputs, draft)?;
        if matches!(part, Part::Services(_)) {
            if draft.has_steps() {
                watches::await_after_rollback(move_inputs, &mut planned.draft);
            }
        } else if must_await_watches && planned.draft.has_steps() {
            watches::await_in_new_phase("await-watches", draft)?;
            must_await_watches = false;
        }
        for found in planned.replacements {
            match replacements.iter_mut().find(|known| known.new == found.new) {
                Some(known) => known.old.extend(found.old),
                None => replacements.push(found),
            }
        }
        // A part's title also names the old range, which reads well only if there is one range.
        let title = std::mem::take(&mut planned.draft.summary().title);
        if moves_one_range && !title.is_empty() {
            draft.summary().title = title;
        }
        draft.append_part(planned.draft, part.id_prefix());
    }
    Ok(replacements)
}
