//! Where the pods of a node would go if it were drained.

use std::collections::HashSet;

use super::room::{Newcomer, Resident, Room};
use super::spec::Template;
use super::workload::tie;
use super::{Obstacle, Search};
use crate::error::Result;
use crate::snapshot::{Object, Snapshot};

/// Of these pods of one node, those whose replacement no other node takes, each with one reason. They move in turn.
pub(crate) fn stranded<'s>(
    snapshot: &Snapshot,
    node: &str,
    pods: &[&'s Object],
) -> Result<Vec<(&'s Object, Option<Obstacle>)>> {
    let (mut room, mut stranded) = (Room::with_pods(snapshot)?, Vec::new());
    let drained = room.sites.iter().position(|site| site.name == node);
    room.residents
        .retain(|resident| Some(resident.site) != drained);
    for &object in pods {
        let mut template: Template = object.view()?;
        template.spec.node_name.clear();
        let pod = Newcomer::new(&object.id.namespace, template);
        let ties = pod
            .spec
            .claims()
            .map(|claim| tie(snapshot, &object.id.namespace, claim.to_owned()));
        let ties: Vec<_> = ties.filter_map(Result::transpose).collect::<Result<_>>()?;
        let search = Search::new(&room, &pod, |_| true);
        let others = || (0..room.sites.len()).filter(|&site| Some(site) != drained);
        match others().find(|&site| search.obstacle(site, &ties).is_none()) {
            Some(site) => room.residents.push(Resident {
                site,
                controller: None,
                name: String::new(),
                is_ready: true,
                footprint: pod.footprint.into(),
            }),
            // A control plane's taint is seldom the reason that anyone is after.
            None => {
                let reasons = others().filter_map(|site| search.obstacle(site, &ties));
                stranded.push((
                    object,
                    reasons.min_by_key(|why| matches!(why, Obstacle::Taint(_))),
                ));
            }
        }
    }
    Ok(stranded)
}

/// Of these pods of any nodes, those that cordons, taints, selectors and node affinity keep from every other node.
///
/// It weighs no other pod, and so is quick enough for all the nodes of a cluster.
pub(crate) fn confined<'s>(snapshot: &Snapshot, pods: &[&'s Object]) -> Result<Vec<&'s Object>> {
    let (room, mut free, mut confined) = (Room::empty(snapshot)?, HashSet::new(), Vec::new());
    for &object in pods {
        // A DaemonSet's pod is replaced on its node, cordoned or not.
        let owner = object
            .pod_owner
            .as_ref()
            .filter(|owner| owner.kind != "DaemonSet");
        let Some(owner) = owner.map(|owner| (&owner.namespace, &owner.kind, &owner.name)) else {
            continue;
        };
        if free.contains(&owner) {
            continue;
        }
        let Template { mut spec, .. } = object.view()?;
        let node = std::mem::take(&mut spec.node_name);
        let open = room
            .sites
            .iter()
            .filter(|site| spec.barrier(site, &[]).is_none());
        match Vec::from_iter(open.take(2))[..] {
            [] => confined.push(object),
            [only] => confined.extend((only.name == node).then_some(object)),
            _ => _ = free.insert(owner),
        }
    }
    Ok(confined)
}
