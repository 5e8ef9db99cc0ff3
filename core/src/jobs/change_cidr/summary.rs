//! The move in a reviewer's terms: what changes, what restarts, and what users will notice.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::local_pods::Masquerading;
use super::space::Space;
use super::survey::Survey;
use super::{Cni, pool, recovery};
use crate::error::Result;
use crate::intent::ChangeCidr;
use crate::plan::{Action, Draft, Finding, Summary, Use};
use crate::platform::microk8s::{self, Daemon, Host};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, Node};
use crate::text::{counted, listed, short_list};

pub(super) fn title(change: &ChangeCidr, old: &[IpNet]) -> String {
    let from = if old.is_empty() {
        String::new()
    } else {
        format!(" from {}", short_list(old))
    };
    let moves = [("pods", &change.pods), ("Services", &change.services)];
    let moves = moves.iter().filter(|(.., ranges)| !ranges.is_empty());
    format!(
        "Move {}",
        listed(moves.map(|(what, ranges)| format!("the {what}{from} to {}", listed(*ranges))))
    )
}

/// The part that a blocked plan has too.
pub(super) fn introduce(survey: &Survey<'_>, space: &Space, summary: &mut Summary) -> Result<()> {
    let cni = if survey.setup.cni == Cni::Calico {
        "Calico"
    } else {
        "Flannel"
    };
    summary.title = title(survey.change, &survey.ranges.old);
    summary.subject = subject(
        survey.snapshot,
        survey.setup.distribution.name(),
        cni,
        survey.pod_count,
    )?;
    summary.address_space = space.picture(&survey.ranges.old, Use::Pods, survey.new_pool.is_some());
    Ok(())
}

pub(super) fn version(snapshot: &Snapshot) -> Result<String> {
    let kubelets = snapshot
        .all(NODE)
        .map(|node| Ok(node.view::<Node>()?.status.node_info.kubelet_version));
    snapshot.server_version().map_or_else(
        || Ok(listed(kubelets.collect::<Result<BTreeSet<_>>>()?)),
        |own| Ok(own.into()),
    )
}

pub(super) fn subject(
    snapshot: &Snapshot,
    distribution: &str,
    cni: &str,
    pods: usize,
) -> Result<String> {
    let (nodes, pods) = (
        counted(snapshot.all(NODE).count(), "node"),
        counted(pods, "pod"),
    );
    Ok(format!(
        "{distribution} {} with {cni}: {nodes}, and {pods} on the pod network.",
        version(snapshot)?
    ))
}

/// What the steps amount to.
#[derive(Default)]
struct Tally {
    files: BTreeSet<String>,
    edited_nodes: BTreeSet<String>,
    firewalls: BTreeSet<String>,
    /// The nodes on which each unit restarts.
    units: BTreeMap<String, BTreeSet<String>>,
    ids: BTreeSet<String>,
}

impl Tally {
    fn restarts(&self, host: &Host<'_>, daemon: Daemon) -> bool {
        host.service(daemon)
            .and_then(|service| self.units.get(&microk8s::unit(service)))
            .is_some_and(|nodes| nodes.contains(host.name))
    }
}

pub(super) fn complete(survey: &Survey<'_>, outage: Option<&Finding>, draft: &mut Draft) {
    let mut tally = Tally::default();
    for step in draft.steps() {
        tally.ids.insert(step.id.clone());
        match &step.action {
            Action::EditFile { node, path, .. } | Action::EditManifest { node, path, .. } => {
                tally.files.insert(
                    path.rsplit('/')
                        .next()
                        .filter(|_| !path.starts_with("/etc/"))
                        .unwrap_or(path)
                        .to_owned(),
                );
                tally.edited_nodes.insert(node.clone());
            }
            Action::SetForwardRules { node, .. } => _ = tally.firewalls.insert(node.clone()),
            Action::Restart { node, unit } => {
                _ = tally
                    .units
                    .entry(unit.clone())
                    .or_default()
                    .insert(node.clone())
            }
            _ => {}
        }
    }
    let summary = draft.summary();
    summary.changes = changes(survey, &tally);
    summary.restarts = restarts(survey, &tally);
    summary.disruption = disruption(survey, &tally, outage);
    if !survey.is_snap() {
        return;
    }
    summary.survives = vec![
        "Restarts and reboots.".into(),
        "A refresh of the snap, as far as the pods' pool goes.".into(),
    ];
    summary.lost_to =
        vec!["A reinstall of MicroK8s. A refresh may also reset a node's files, so plan again after one.".into()];
    summary.lost_to.push(match survey.setup.cni {
        Cni::Calico => "A node that joins, or leaves and joins again, brings the stock range in its own files. Install it with a launch configuration that has the new range under extraCNIEnv, or plan again after the join.".into(),
        Cni::Flannel => format!("A node that joins writes its own flannel-network-mgr-config over the cluster's, and so brings the stock range back. Give it that file with {} first, and plan again after the join.", survey.new),
    });
}

/// The lines whose condition holds.
pub(super) fn lines<const N: usize>(lines: [(bool, String); N]) -> Vec<String> {
    lines
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, line)| line)
        .collect()
}

fn changes(survey: &Survey<'_>, tally: &Tally) -> Vec<String> {
    let (new, old) = (
        pool::new_pool(survey).object.name,
        listed(survey.old_pools.iter().map(|pool| pool.name())),
    );
    let unmanaged: Vec<String> = survey
        .pods
        .unmanaged
        .iter()
        .map(|pod| pod.id.full_name())
        .collect();
    lines([
        (
            !old.is_empty(),
            format!("Calico's pool {new} replaces {old}. No CRD or policy is touched."),
        ),
        (
            old.is_empty() && tally.ids.contains("enable-pool"),
            format!("Calico's pool {new} is enabled."),
        ),
        (
            old.is_empty() && !survey.ranges.old.is_empty() && survey.setup.cni == Cni::Calico,
            format!("Calico's blocks in {} are released.", survey.ranges.left()),
        ),
        (
            !tally.files.is_empty(),
            format!(
                "Files on {}: {}.",
                counted(tally.edited_nodes.len(), "node"),
                listed(&tally.files)
            ),
        ),
        (
            tally.ids.contains("patch-calico-node"),
            "The range in the calico-node DaemonSet.".into(),
        ),
        (
            !tally.firewalls.is_empty(),
            format!(
                "MicroK8s's own FORWARD rules on {}. The chain's policy stays.",
                counted(tally.firewalls.len(), "node")
            ),
        ),
        (
            !unmanaged.is_empty(),
            format!(
                "Deleted for good, as nothing recreates them: {}.",
                short_list(&unmanaged)
            ),
        ),
    ])
}

fn restarts(survey: &Survey<'_>, tally: &Tally) -> Vec<String> {
    let services = tally.units.iter().map(|(unit, nodes)| {
        let service = unit
            .trim_start_matches("snap.microk8s.daemon-")
            .trim_end_matches(".service");
        format!(
            "{service} on {}{}.",
            short_list(nodes),
            if nodes.len() > 1 {
                ", one node at a time"
            } else {
                ""
            }
        )
    });
    let evicted = counted(survey.pods.replaced.len(), "pod");
    let pods = lines([
        (
            tally.ids.contains("roll-calico-node"),
            "calico-node on every node.".into(),
        ),
        (
            tally
                .ids
                .iter()
                .any(|id| id == "recreate-pods" || id.starts_with("vacate")),
            format!("{evicted}, one at a time and within their disruption budgets."),
        ),
    ]);
    services.chain(pods).collect()
}

fn disruption(survey: &Survey<'_>, tally: &Tally, outage: Option<&Finding>) -> Vec<String> {
    let is_masqueraded = match survey.setup.cni {
        Cni::Calico => matches!(survey.masquerading, Masquerading::Unavoidable(_)),
        Cni::Flannel => true,
    };
    let hosts = || survey.nodes.iter().map(|node| &node.host);
    let servers = hosts().filter(|host| !host.is_worker).count();
    let api: Vec<&str> = hosts()
        .filter(|host| tally.restarts(host, Daemon::ApiServer))
        .map(|host| host.name)
        .collect();
    // Two members of a datastore have no majority without each other.
    let has_spare = servers
        > if hosts().any(Host::api_server_holds_datastore) {
            2
        } else {
            1
        };
    let emptied = short_list(
        outage
            .iter()
            .flat_map(|finding| &finding.places)
            .filter_map(|place| place.object.as_ref()),
    );
    let moves = !survey.pods.replaced.is_empty();
    let mut all = lines([
        (
            !api.is_empty() && !has_spare,
            format!(
                "The API is down while its service restarts on {}.",
                listed(&api)
            ),
        ),
        (
            !api.is_empty() && has_spare,
            "One API server at a time is down. The others keep answering.".into(),
        ),
        (
            !emptied.is_empty(),
            format!("Every container restarts at once on {emptied}."),
        ),
    ]);
    if !api.is_empty() {
        all.extend(recovery::snap_disruption(&survey.hosts()));
    }
    all.extend(survey.pods.disruption());
    if moves && survey.nodes.len() > 1 && survey.setup.cni == Cni::Calico {
        all.push(
            "Traffic between nodes can pause briefly, when all tunnel addresses move at once."
                .into(),
        );
    }
    if moves && is_masqueraded {
        all.push(
            "Mid-move, some pods' Service traffic comes from their node's address, which a network policy may drop."
                .into(),
        );
    }
    all
}
