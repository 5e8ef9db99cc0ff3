//! Chooses the podCIDR that each Node gets in a new range.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::faults::{Fault, Faults};
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::ranges::{AddressSpace, RangeReplacement};
use crate::snapshot::Snapshot;
use crate::snapshot::views::NODE;
use crate::text::counted;
use crate::{cidr, object_addresses};

/// The controller manager refuses a range that divides into more than 2^16 podCIDRs.
const MOST_SUBNET_BITS: u8 = 16;

/// A Node's `spec.podCIDRs`, before and after the plan.
pub(super) struct PodCidrChange {
    pub before: Vec<String>,
    pub after: Vec<String>,
}

pub(super) struct PodCidrs<'s> {
    by_node: BTreeMap<&'s str, PodCidrChange>,
}

/// The size of the podCIDRs that the plan gives out.
#[derive(Clone, Copy)]
pub(super) struct PodCidrSize {
    pub length: u8,
    /// Whether a podCIDR of another size is replaced, even if it is inside the new range.
    pub applies_to_all: bool,
}

/// The place for one Node's podCIDR in one address family.
struct Slot<'a> {
    /// The podCIDR that the Node has now. It is `None` if the Node has none that it could keep.
    present: Option<IpNet>,
    /// The entry of [`PodCidrChange::after`] that receives the new podCIDR.
    planned: &'a mut String,
}

/// The position and the value of a list's podCIDR in the address family of `range`.
fn find_in_family_of(pod_cidrs: &[String], range: IpNet) -> Option<(usize, IpNet)> {
    pod_cidrs.iter().enumerate().find_map(|(index, text)| {
        let pod_cidr = text.parse().ok()?;
        cidr::same_family(pod_cidr, range).then_some((index, pod_cidr))
    })
}

impl<'s> PodCidrs<'s> {
    pub(super) fn of(snapshot: &'s Snapshot) -> Result<Self> {
        let mut by_node = BTreeMap::new();
        for object in snapshot.all(NODE) {
            let before = object_addresses::cluster_ips_or_pod_cidrs(&object.view()?);
            by_node.insert(
                object.id.name.as_str(),
                PodCidrChange {
                    after: before.clone(),
                    before,
                },
            );
        }
        Ok(Self { by_node })
    }

    /// The change to a Node's podCIDRs, or `None` if it keeps them.
    pub(super) fn change_of(&self, node: &str) -> Option<&PodCidrChange> {
        self.by_node
            .get(node)
            .filter(|change| change.before != change.after)
    }

    pub(super) fn changes_any(&self) -> bool {
        self.by_node
            .values()
            .any(|change| change.before != change.after)
    }

    pub(super) fn node_count(&self) -> usize {
        self.by_node.len()
    }

    /// Each Node's name, and the podCIDR that it has now in the address family of `range`.
    pub(super) fn present_in_family_of(
        &self,
        range: IpNet,
    ) -> impl Iterator<Item = (&'s str, Option<IpNet>)> {
        self.by_node.iter().map(move |(&node, change)| {
            let found = find_in_family_of(&change.before, range);
            (node, found.map(|(_, pod_cidr)| pod_cidr))
        })
    }

    fn slots_for(&mut self, replacement: &RangeReplacement, faults: &Faults<'_>) -> Vec<Slot<'_>> {
        let range = replacement.new;
        let mut slots = Vec::new();
        for (node, PodCidrChange { after, .. }) in &mut self.by_node {
            let fault = faults.get(node).copied();
            if let Some((index, pod_cidr)) = find_in_family_of(after, range) {
                let could_keep = fault != Some(Fault::OverlappingPodCidr);
                slots.push(Slot {
                    present: could_keep.then_some(pod_cidr),
                    planned: &mut after[index],
                });
            } else if fault == Some(Fault::NoPodCidr) || replacement.is_added() {
                let index = after.len();
                after.push(String::new());
                slots.push(Slot {
                    present: None,
                    planned: &mut after[index],
                });
            }
        }
        slots
    }

    /// Gives each Node that gets its first podCIDR one in this range too, unless it has one planned in
    /// that family. The list cannot be extended later. `position` is the range's place in the list.
    pub(super) fn complete_first_ones(&mut self, range: IpNet, length: u8, position: usize) {
        let mut taken = BTreeSet::new();
        for change in self.by_node.values() {
            for pod_cidrs in [&change.before, &change.after] {
                if let Some((_, pod_cidr)) = find_in_family_of(pod_cidrs, range)
                    && range.contains(&pod_cidr)
                {
                    taken.extend(overlapped_subnets(pod_cidr, length));
                }
            }
        }
        let all = range.subnets(length).into_iter().flatten();
        let mut free = all.filter(|pod_cidr| !taken.contains(pod_cidr));
        for PodCidrChange { before, after } in self.by_node.values_mut() {
            let is_first = before.is_empty() && !after.is_empty();
            if is_first
                && find_in_family_of(after, range).is_none()
                && let Some(pod_cidr) = free.next()
            {
                after.insert(position.min(after.len()), pod_cidr.to_string());
            }
        }
    }

    /// Gives each Node a podCIDR of this prefix length in the new range. It returns the finding
    /// about the range's size, if there is one.
    pub(super) fn assign(
        &mut self,
        replacement: &RangeReplacement,
        size: PodCidrSize,
        space: &AddressSpace,
        faults: &Faults<'_>,
    ) -> Option<Finding> {
        let new = replacement.new;
        let length = size.length;
        let available = cidr::subnet_count(new, length);
        if available > 1 << MOST_SUBNET_BITS {
            let message = format!(
                "{new} has room for more than 65,536 podCIDRs of /{length}, which the controller \
                 manager refuses."
            );
            let remedy = format!("Choose a /{} or smaller.", length - MOST_SUBNET_BITS);
            return Some(Finding::new(Code::RangeTooLarge, message, remedy));
        }

        let slots = self.slots_for(replacement, faults);
        let needed = slots.len();
        let all_fit = fill_slots(slots, replacement, size);
        let code = if !all_fit {
            Code::RangeTooSmall
        } else if available < 2 * needed as u128 {
            Code::RangeTight
        } else {
            return None;
        };
        let mut message = format!(
            "{new} holds {} of /{length}, and the cluster has {}.",
            counted(available as usize, "podCIDR"),
            counted(needed, "node")
        );
        if !all_fit && available >= needed as u128 {
            message += " A new podCIDR cannot overlap one that another Node has before the move.";
            return Some(Finding::new(
                code,
                message,
                "Choose a wider range for the pods.",
            ));
        }
        Some(Finding::new(
            code,
            message,
            space.suggest_room_for(needed, length),
        ))
    }
}

/// Plans a podCIDR for each slot, and returns whether the new range had enough.
///
/// A podCIDR that is already inside the new range stays, or changes its size where it is. Any other
/// keeps its offset from the start of the range, if that subnet fits and is free. The rest get the
/// first free subnets. No Node gets addresses that another has now, so they can move in any order.
fn fill_slots(slots: Vec<Slot<'_>>, replacement: &RangeReplacement, size: PodCidrSize) -> bool {
    let (new, length) = (replacement.new, size.length);
    // How many of the present podCIDRs overlap each subnet.
    let mut occupants: BTreeMap<IpNet, usize> = BTreeMap::new();
    let present = slots.iter().filter_map(|slot| slot.present);
    for pod_cidr in present.filter(|pod_cidr| new.contains(pod_cidr)) {
        for subnet in overlapped_subnets(pod_cidr, length) {
            *occupants.entry(subnet).or_default() += 1;
        }
    }
    let mut leaving = Vec::new();
    for slot in slots {
        let Some(inside) = slot.present.filter(|pod_cidr| new.contains(pod_cidr)) else {
            leaving.push(slot);
            continue;
        };
        if !size.applies_to_all || inside.prefix_len() == length {
            continue;
        }
        match overlapped_subnets(inside, length).first() {
            Some(own) if occupants[own] == 1 && new.contains(own) => {
                *slot.planned = own.to_string()
            }
            _ => leaving.push(Slot {
                present: None,
                ..slot
            }),
        }
    }
    let mut taken = BTreeSet::from_iter(occupants.into_keys());

    let mut unplaced = Vec::new();
    for slot in leaving {
        let preferred = slot
            .present
            .and_then(|present| at_same_offset(present, replacement, length));
        match preferred {
            Some(pod_cidr) if taken.insert(pod_cidr) => *slot.planned = pod_cidr.to_string(),
            _ => unplaced.push(slot),
        }
    }

    let all = new.subnets(length).into_iter().flatten();
    let mut free = all.filter(|pod_cidr| !taken.contains(pod_cidr));
    for slot in unplaced {
        let Some(pod_cidr) = free.next() else {
            return false;
        };
        *slot.planned = pod_cidr.to_string();
    }
    true
}

/// The subnets of this length that a podCIDR overlaps. A Node from before a change of the mask size
/// can have a podCIDR of another length.
fn overlapped_subnets(pod_cidr: IpNet, length: u8) -> Vec<IpNet> {
    let enclosing_length = pod_cidr.prefix_len().min(length);
    let enclosing = IpNet::new(pod_cidr.network(), enclosing_length).unwrap_or(pod_cidr);
    enclosing
        .trunc()
        .subnets(length)
        .into_iter()
        .flatten()
        .collect()
}

/// The subnet that is as far into the new range as a podCIDR is into its old range. For example,
/// 10.1.3.0/24 in 10.1.0.0/16 becomes 10.2.3.0/24 in 10.2.0.0/16.
fn at_same_offset(pod_cidr: IpNet, replacement: &RangeReplacement, length: u8) -> Option<IpNet> {
    let old = *replacement
        .old
        .iter()
        .rfind(|old| old.contains(&pod_cidr))?;
    let start = cidr::move_address(pod_cidr.network(), old, replacement.new).ok()?;
    let moved = IpNet::new(start, length).ok()?.trunc();
    replacement.new.contains(&moved).then_some(moved)
}
