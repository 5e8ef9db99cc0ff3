//! Tells which of the intent's ranges are added to the cluster, and which replace one.

use ipnet::IpNet;

use crate::cni::Strategy;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::intent::ChangeCidr;
use crate::jobs::change_cidr::{MoveInputs, address_space, progress_annotations};
use crate::ranges::RangeSetting;
use crate::snapshot::ObjectRef;
use crate::snapshot::views::{NAMESPACE, NODE, Node};
use crate::text::listed;

/// The annotation that has an IPv6 range while it is being added. Halfway through, the settings can
/// look like those of a cluster that has had the range all along.
pub(super) const ADDED_RANGE: &str = "kuberefit/adding-range";

pub(super) fn annotated_object() -> ObjectRef {
    NAMESPACE.named("", "kube-system")
}

/// The IPv6 ranges that a cluster gets beside its IPv4 ranges.
#[derive(Default)]
pub(in crate::jobs::change_cidr) struct Addition {
    pub pods: Option<IpNet>,
    pub services: Option<IpNet>,
    /// The range that an interrupted run was adding.
    unfinished: Option<IpNet>,
}

/// The pod ranges in the network's settings, followed by those in the distribution's.
pub(super) fn pod_ranges(move_inputs: MoveInputs<'_>) -> Result<Vec<IpNet>> {
    let MoveInputs {
        snapshot, setup, ..
    } = move_inputs;
    let mut settings = setup.network.range_settings(snapshot)?;
    settings.extend(setup.distro.pod_range().settings(snapshot)?);
    Ok(settings.iter().map(|setting| setting.range).collect())
}

pub(super) fn service_ranges(move_inputs: MoveInputs<'_>) -> Result<Vec<IpNet>> {
    let claims = address_space::service_ranges(move_inputs)?;
    Ok(claims.iter().map(|claim| claim.range).collect())
}

fn is_ipv6(range: &IpNet) -> bool {
    range.addr().is_ipv6()
}

/// Whether the settings give a new pod an address in this IPv6 range.
fn pods_have_range(move_inputs: MoveInputs<'_>, range: IpNet) -> Result<bool> {
    let MoveInputs {
        snapshot, setup, ..
    } = move_inputs;
    let has_range =
        |settings: &[RangeSetting]| settings.iter().any(|setting| setting.range == range);
    let is_turned_on = match setup.network.strategy() {
        Strategy::SideBySide(pools) => !pools.has_ipv6_turned_off(snapshot)?,
        Strategy::NodeByNode(_) => {
            // A cluster that has no pod range at all is repaired by a move.
            let in_distro = setup.distro.pod_range().settings(snapshot)?;
            in_distro.is_empty() || has_range(&in_distro)
        }
    };
    Ok(is_turned_on && has_range(&setup.network_ranges(snapshot)?))
}

/// Whether a Node's IPv4 podCIDR has another size than the intent asks for.
fn must_resize_ipv4(move_inputs: MoveInputs<'_>) -> Result<bool> {
    let Some(length) = move_inputs.intent.node_block_size else {
        return Ok(false);
    };
    for object in move_inputs.snapshot.all(NODE) {
        let pod_cidr = object.view::<Node>()?.spec.pod_cidr.unwrap_or_default();
        if !pod_cidr.ends_with(&format!("/{length}")) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Addition {
    pub(in crate::jobs::change_cidr) fn find(move_inputs: MoveInputs<'_>) -> Result<Self> {
        let MoveInputs {
            snapshot,
            intent,
            setup,
            ..
        } = move_inputs;
        let annotation = progress_annotations::read(snapshot, &annotated_object(), ADDED_RANGE)?;
        let mut addition = Self {
            unfinished: annotation.and_then(|text| text.parse().ok()),
            ..Self::default()
        };
        if let Some(new) = intent.pods.iter().copied().find(is_ipv6) {
            let is_in_use = pods_have_range(move_inputs, new)?;
            addition.pods = addition.if_added(new, is_in_use, &pod_ranges(move_inputs)?);
        }
        if let Some(new) = intent.services.iter().copied().find(is_ipv6) {
            let in_servers = setup.distro.service_range().api_server_settings(snapshot)?;
            let servers_with_it = in_servers
                .iter()
                .filter(|setting| setting.range == new)
                .count();
            let is_in_use = servers_with_it == setup.distro.control_planes(snapshot)?.len();
            addition.services = addition.if_added(new, is_in_use, &service_ranges(move_inputs)?);
        }
        Ok(addition)
    }

    /// The new range, if it joins an IPv4 range and is the only IPv6 range in the `present` settings.
    fn if_added(&self, new: IpNet, is_in_use: bool, present: &[IpNet]) -> Option<IpNet> {
        let has_ipv4 = !present.iter().all(is_ipv6);
        let replaces_one = present.iter().any(|range| is_ipv6(range) && *range != new);
        let is_missing = !is_in_use || self.unfinished == Some(new);
        (has_ipv4 && is_missing && !replaces_one).then_some(new)
    }

    pub(in crate::jobs::change_cidr) fn is_empty(&self) -> bool {
        self.pods.or(self.services).is_none()
    }

    fn adds(&self, range: IpNet) -> bool {
        [self.pods, self.services].contains(&Some(range))
    }

    /// The part of the intent that moves ranges. A run that has begun to add IPv6 is past that part.
    pub(in crate::jobs::change_cidr) fn moves_in(&self, intent: &ChangeCidr) -> ChangeCidr {
        let is_moved = |range: &IpNet| self.unfinished.is_none() && !self.adds(*range);
        let mut moves = intent.clone();
        moves.pods.retain(is_moved);
        moves.services.retain(is_moved);
        moves.node_block_size_v6.take_if(|_| self.pods.is_some());
        moves
    }

    /// The blocker for an intent that asks for something else while IPv6 is half added.
    pub(super) fn check_unfinished(&self, move_inputs: MoveInputs<'_>) -> Result<Option<Finding>> {
        let Some(unfinished) = self.unfinished else {
            return Ok(None);
        };
        let intent = move_inputs.intent;
        let present = [pod_ranges(move_inputs)?, service_ranges(move_inputs)?].concat();
        let mut wanted = intent.pods.iter().chain(&intent.services);
        if self.adds(unfinished)
            && !must_resize_ipv4(move_inputs)?
            && wanted.all(|range| self.adds(*range) || present.contains(range))
        {
            return Ok(None);
        }
        let message =
            format!("An earlier run has begun to add {unfinished}, and has not finished.");
        let remedy = "Resume that run, roll it back, or plan again with its intent.";
        let place = Place::object(&annotated_object()).with_detail(ADDED_RANGE);
        Ok(Some(
            Finding::new(Code::MoveUnfinished, message, remedy).at([place]),
        ))
    }

    pub(in crate::jobs::change_cidr) fn title(&self) -> String {
        let ranges = [("pods", self.pods), ("Services", self.services)].into_iter();
        let parts = ranges.filter_map(|(what, range)| Some(format!("{} for the {what}", range?)));
        format!("Add IPv6, with {}", listed(parts))
    }
}
