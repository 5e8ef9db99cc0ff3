//! What new taints do to the pods that run, and to those that are yet to.

use std::collections::{BTreeMap, HashMap};

use super::Change;
use crate::error::Result;
use crate::plan::{Code, Draft, Finding, Place};
use crate::schedule::{Room, WORKLOADS, Workload};
use crate::snapshot::views::{CLAIM, POD, Pod, VOLUME};
use crate::snapshot::{Kind, Need, Snapshot};
use crate::taint::{self, NO_EXECUTE, Taint};
use crate::text::{counted, listed, short_list};

fn workloads(snapshot: &Snapshot) -> impl Iterator<Item = Result<Workload>> {
    WORKLOADS
        .into_iter()
        .flat_map(|kind| snapshot.all(kind))
        .map(Workload::read)
}

/// What the preview of these new taints reads.
pub(super) fn kinds(snapshot: &Snapshot, added: &[Taint]) -> Result<Vec<Kind>> {
    let mut kinds = Vec::from_iter(
        added
            .iter()
            .any(|taint| taint.effect == NO_EXECUTE)
            .then_some(POD),
    );
    if added.iter().any(Taint::is_hard) {
        let has_claims = workloads(snapshot).try_fold(false, |any, workload| {
            Result::<_>::Ok(any || workload?.has_claims())
        })?;
        kinds.extend(
            WORKLOADS
                .into_iter()
                .chain([CLAIM, VOLUME].into_iter().filter(|_| has_claims)),
        );
    }
    Ok(kinds)
}

pub(super) fn write(snapshot: &Snapshot, changes: &[Change<'_>], draft: &mut Draft) -> Result<()> {
    let mut lines: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for change in changes {
        let verb = if change.after.is_some() {
            "goes on"
        } else {
            "comes off"
        };
        lines
            .entry(format!("{} {verb}", change.taint()))
            .or_default()
            .push(&change.node.id.name);
    }
    let added: Vec<Taint> = changes
        .iter()
        .filter_map(|change| change.after.clone())
        .collect();
    let evicted = evicted(snapshot, changes)?;
    let stranded = if added.iter().any(Taint::is_hard) {
        stranded(snapshot, draft.state())?
    } else {
        Vec::new()
    };

    let summary = draft.summary();
    summary.changes = lines
        .into_iter()
        .map(|(line, nodes)| format!("{line} {}.", short_list(nodes)))
        .collect();
    summary.survives = vec!["Restarts of the kubelet, reboots, and upgrades in place.".into()];
    summary.lost_to =
        vec!["A Node that is deleted and joins again, or that a node pool replaces. Set its taints there too.".into()];
    if !evicted.is_empty() {
        summary.disruption.push(format!(
            "Kubernetes evicts {}. A rollback does not bring any back.",
            counted(evicted.len(), "pod")
        ));
    }
    if !stranded.is_empty() {
        summary.disruption.push(format!(
            "New pods of {} find no node.",
            counted(stranded.len(), "workload")
        ));
    }
    let place = |change: &Change<'_>| {
        Place::object(&change.node.id).with(change.before.as_ref().unwrap_or(change.taint()))
    };
    let unseen: Vec<Need> = kinds(snapshot, &added)?
        .into_iter()
        .filter(|kind| !snapshot.knows(*kind))
        .map(Need::objects)
        .collect();
    let unchecked = Finding::new(
        Code::NotChecked,
        format!(
            "The snapshot lacks {}, so some of what the taints do went unseen.",
            listed(unseen.iter().map(Need::name))
        ),
        "Run this in the snapshot folder, and plan again.",
    );
    let findings = [
        Finding::new(
            Code::TaintEvicts,
            "These pods do not tolerate a new NoExecute taint for good. They are deleted, whatever their disruption budgets say.",
            "Give them a toleration first, or use NoSchedule and drain the node.",
        )
        .if_found_at(evicted),
        Finding::new(
            Code::LastNodeLost,
            "These workloads lose the last node that their selectors, tolerations and volumes allow. A pod that is evicted or replaced stays away.",
            "Give them a toleration first, with EditTolerations.",
        )
        .if_found_at(stranded),
        Finding::new(
            Code::TaintManaged,
            "Kubernetes sets these taints from the node's conditions and its cordon, and will undo the edit.",
            "Mend the condition, or cordon or uncordon the node.",
        )
        .if_found_at(changes.iter().filter(|change| change.taint().is_managed()).map(place)),
        (!unseen.is_empty()).then(|| unchecked.with_commands_for(&unseen)),
        Finding::new(
            Code::TaintReplaced,
            "These taints get another value, as with kubectl's --overwrite.",
            "Check that no pod still needs a toleration of the old value to be placed.",
        )
        .if_found_at(changes.iter().filter(|change| change.before.is_some() && change.after.is_some()).map(place)),
    ];
    draft.raise(findings.into_iter().flatten());
    Ok(())
}

fn evicted(snapshot: &Snapshot, changes: &[Change<'_>]) -> Result<Vec<Place>> {
    let mut added: BTreeMap<&str, Vec<&Taint>> = BTreeMap::new();
    for change in changes.iter().filter(|change| change.evicts()) {
        added
            .entry(&change.node.id.name)
            .or_default()
            .push(change.taint());
    }
    let mut places = Vec::new();
    for object in snapshot.all(POD).filter(|_| !added.is_empty()) {
        let pod: Pod = object.view()?;
        // A static pod's object is deleted too, but the pod runs on.
        let taints = added
            .get(pod.spec.node_name.as_str())
            .filter(|_| !pod.is_static() && !pod.is_ending());
        if let Some(taint) = taints
            .into_iter()
            .flatten()
            .find(|taint| taint::evicts(taint, &pod.spec.tolerations))
        {
            let fate = if pod.is_replaced() {
                ""
            } else {
                ", and nothing recreates it"
            };
            places.push(Place::object(&object.id).with(format!("by {taint}{fate}")));
        }
    }
    Ok(places)
}

/// The workloads with a pod that some node could take before, and none can after.
fn stranded(before: &Snapshot, after: &Snapshot) -> Result<Vec<Place>> {
    let (old, new) = (Room::empty(before)?.sites, Room::empty(after)?.sites);
    let all: Vec<usize> = (0..old.len()).collect();
    let mut labelled: HashMap<(&String, &String), Vec<usize>> = HashMap::new();
    for (index, site) in old.iter().enumerate() {
        site.labels
            .iter()
            .for_each(|label| labelled.entry(label).or_default().push(index));
    }
    let mut places = Vec::new();
    for workload in workloads(before) {
        let workload = workload?;
        let (spec, mut ties) = (&workload.pod.spec, workload.ties(before)?);
        ties.dedup_by(|one, other| one.is_empty() && other.is_empty());
        let selected = spec
            .node_selector
            .iter()
            .map(|label| labelled.get(&label).map_or(&[][..], Vec::as_slice));
        let sites = selected.min_by_key(|sites| sites.len()).unwrap_or(&all);
        let lost = ties
            .iter()
            .filter(|own| {
                sites
                    .iter()
                    .all(|&site| spec.barrier(&new[site], own).is_some())
            })
            .find_map(|own| {
                let site = &new[*sites
                    .iter()
                    .find(|&&site| spec.barrier(&old[site], own).is_none())?];
                Some(format!("{} on {}", spec.barrier(site, own)?, site.name))
            });
        places.extend(lost.map(|why| Place::object(&workload.id).with(why)));
    }
    Ok(places)
}
