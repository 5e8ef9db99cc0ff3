//! Chooses the podCIDR that each Node gets in a new range.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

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

/// One podCIDR of one Node.
struct Slot<'a> {
    present: IpNet,
    /// The entry of [`PodCidrChange::after`] that receives the new podCIDR.
    planned: &'a mut String,
}

impl<'s> PodCidrs<'s> {
    pub(super) fn of(snapshot: &'s Snapshot) -> Result<Self> {
        let mut by_node = BTreeMap::new();
        for object in snapshot.all(NODE) {
            let before = object_addresses::addresses(&object.view()?);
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

    fn slots_of_family(&mut self, family: IpNet) -> Vec<Slot<'_>> {
        let mut slots = Vec::new();
        for planned in self
            .by_node
            .values_mut()
            .flat_map(|change| &mut change.after)
        {
            if let Ok(present) = planned.parse()
                && cidr::same_family(present, family)
            {
                slots.push(Slot { present, planned });
            }
        }
        slots
    }

    /// Gives each Node a podCIDR of this prefix length in the new range. It returns the finding
    /// about the range's size, if there is one.
    pub(super) fn assign(
        &mut self,
        replacement: &RangeReplacement,
        length: Option<u8>,
        space: &AddressSpace,
    ) -> Option<Finding> {
        let new = replacement.new;
        let default_length = if new.addr().is_ipv4() { 24 } else { 64 };
        let length = length.unwrap_or(default_length);
        let available = cidr::subnet_count(new, length);
        if available > 1 << MOST_SUBNET_BITS {
            let message = format!(
                "{new} has room for more than 65,536 podCIDRs of /{length}, which the controller \
                 manager refuses."
            );
            let remedy = format!("Choose a /{} or smaller.", length - MOST_SUBNET_BITS);
            return Some(Finding::new(Code::RangeTooLarge, message, remedy));
        }

        let slots = self.slots_of_family(new);
        let needed = slots.len();
        let all_fit = fill_slots(slots, replacement, length);
        let code = if !all_fit {
            Code::RangeTooSmall
        } else if available < 2 * needed as u128 {
            Code::RangeTight
        } else {
            return None;
        };
        let message = format!(
            "{new} holds {} of /{length}, and the cluster has {}.",
            counted(available as usize, "podCIDR"),
            counted(needed, "node")
        );
        Some(Finding::new(
            code,
            message,
            space.suggest_room_for(needed, length),
        ))
    }
}

/// Plans a podCIDR for each slot, and returns whether the new range had enough.
///
/// A podCIDR that is already inside the new range stays. Any other keeps its offset from the start
/// of the range, if that subnet fits and is free. The rest get the first free subnets.
fn fill_slots(slots: Vec<Slot<'_>>, replacement: &RangeReplacement, length: u8) -> bool {
    let new = replacement.new;
    let (staying, leaving): (Vec<_>, Vec<_>) = slots
        .into_iter()
        .partition(|slot| new.contains(&slot.present));
    let mut taken: BTreeSet<IpNet> = staying
        .iter()
        .flat_map(|slot| overlapped_subnets(slot.present, length))
        .collect();

    let mut unplaced = Vec::new();
    for slot in leaving {
        match at_same_offset(slot.present, replacement, length) {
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
