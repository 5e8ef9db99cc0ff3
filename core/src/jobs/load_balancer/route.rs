//! The way from the subnets that a balancer has to those that it is to have, in changes that AWS accepts.
//!
//! A classic balancer is detached before it is attached, and must keep one subnet meanwhile. A network balancer
//! takes no subnet of a zone that it is in. Each change here is accepted backwards too, which the rollback needs.

use crate::aws::Subnet;

type Set<'s> = Vec<&'s Subnet>;

fn has(set: &[&Subnet], subnet: &Subnet) -> bool {
    set.iter().any(|own| own.id == subnet.id)
}

fn without<'s>(set: &[&'s Subnet], zone: &str) -> Set<'s> {
    set.iter().copied().filter(|own| own.zone != zone).collect()
}

fn with<'s>(set: &[&'s Subnet], subnet: &'s Subnet) -> Set<'s> {
    [without(set, &subnet.zone), vec![subnet]].concat()
}

/// The sets to pass through between the two. `spare` is a subnet of a zone that neither is in.
pub(super) fn between<'s>(
    from: &[&'s Subnet],
    to: &[&'s Subnet],
    is_classic: bool,
    spare: Option<&'s Subnet>,
) -> Option<Vec<Set<'s>>> {
    if let ([old], [new]) = (from, to)
        && old.zone == new.zone
        && old.id != new.id
    {
        let (first, last) = (with(from, spare?), with(to, spare?));
        return Some(if is_classic {
            vec![first, last]
        } else {
            vec![first, vec![spare?], last]
        });
    }
    let mut newcomers = to.iter().copied().filter(|new| !has(from, new));
    if is_classic {
        let bridge = newcomers.find(|new| !without(from, &new.zone).is_empty());
        let is_disjoint = !to.iter().any(|new| has(from, new));
        return Some(
            bridge
                .filter(|_| is_disjoint)
                .map(|new| with(from, new))
                .into_iter()
                .collect(),
        );
    }
    // New zones come first, and old ones go last, so that only one zone is ever out.
    let (swaps, additions): (Set<'s>, Set<'s>) =
        newcomers.partition(|new| from.iter().any(|old| old.zone == new.zone));
    let mut now = [from, &additions].concat();
    let mut sets =
        Vec::from_iter((!swaps.is_empty() && !additions.is_empty()).then(|| now.clone()));
    for new in swaps {
        sets.push(without(&now, &new.zone));
        now = with(&now, new);
        sets.push(now.clone());
    }
    sets.pop_if(|last| last.len() == to.len());
    Some(sets)
}
