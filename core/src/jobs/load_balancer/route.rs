//! Splits a change of subnets into smaller changes that AWS accepts.
//!
//! A Classic Load Balancer is detached from its old subnets before it is attached to the new ones,
//! and must keep one subnet meanwhile. A Network Load Balancer accepts no new subnet in a zone that
//! it is already in. AWS also accepts each change here in reverse, which the rollback relies on.

use crate::aws::Subnet;

type SubnetList<'s> = Vec<&'s Subnet>;

/// The lists of subnets that the load balancer must have in turn, on its way from `from` to `to`.
/// The result includes neither of those two.
///
/// `spare` is a subnet in a zone that neither list uses. Returns `None` if the move needs a spare
/// subnet and there is none.
pub(super) fn intermediate_lists<'s>(
    from: &[&'s Subnet],
    to: &[&'s Subnet],
    is_classic: bool,
    spare: Option<&'s Subnet>,
) -> Option<Vec<SubnetList<'s>>> {
    if replaces_only_subnet_within_zone(from, to) {
        let spare = spare?;
        let mut lists = vec![with_subnet(from, spare)];
        if !is_classic {
            lists.push(vec![spare]);
        }
        lists.push(with_subnet(to, spare));
        return Some(lists);
    }
    if is_classic {
        Some(classic_lists(from, to))
    } else {
        Some(network_lists(from, to))
    }
}

fn replaces_only_subnet_within_zone(from: &[&Subnet], to: &[&Subnet]) -> bool {
    match (from, to) {
        ([old], [new]) => old.zone == new.zone && old.id != new.id,
        _ => false,
    }
}

/// A Classic Load Balancer moves at once if it keeps a subnet. Otherwise it first takes one new
/// subnet while it keeps an old one.
fn classic_lists<'s>(from: &[&'s Subnet], to: &[&'s Subnet]) -> Vec<SubnetList<'s>> {
    if to.iter().any(|new| contains(from, new)) {
        return Vec::new();
    }
    for &new in to {
        let keeps_an_old_subnet = from.iter().any(|old| old.zone != new.zone);
        if keeps_an_old_subnet {
            return vec![with_subnet(from, new)];
        }
    }
    Vec::new()
}

/// A Network Load Balancer gains its new zones first and loses its old zones last. In between it
/// replaces one subnet at a time, so that at most one zone is ever out of service.
fn network_lists<'s>(from: &[&'s Subnet], to: &[&'s Subnet]) -> Vec<SubnetList<'s>> {
    let mut replacements = Vec::new();
    let mut additions = Vec::new();
    for &new in to {
        if contains(from, new) {
            continue;
        }
        if from.iter().any(|old| old.zone == new.zone) {
            replacements.push(new);
        } else {
            additions.push(new);
        }
    }

    let mut lists = Vec::new();
    let mut current = [from, &additions].concat();
    if !replacements.is_empty() && !additions.is_empty() {
        lists.push(current.clone());
    }
    for new in replacements {
        lists.push(without_zone(&current, &new.zone));
        current = with_subnet(&current, new);
        lists.push(current.clone());
    }
    // If no old zone remains to be dropped, the last list equals `to`, which the result must not
    // include.
    lists.pop_if(|last| last.len() == to.len());
    lists
}

fn contains(list: &[&Subnet], subnet: &Subnet) -> bool {
    list.iter().any(|member| member.id == subnet.id)
}

fn without_zone<'s>(list: &[&'s Subnet], zone: &str) -> SubnetList<'s> {
    let mut remaining = list.to_vec();
    remaining.retain(|subnet| subnet.zone != zone);
    remaining
}

/// Adds a subnet, in place of any other in its zone.
fn with_subnet<'s>(list: &[&'s Subnet], subnet: &'s Subnet) -> SubnetList<'s> {
    let mut extended = without_zone(list, &subnet.zone);
    extended.push(subnet);
    extended
}
