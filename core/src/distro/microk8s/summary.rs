//! Writes the summary lines and findings that describe a move's edits, restarts and downtime on
//! MicroK8s nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::files::{Daemon, NO_REISSUE_LOCK};
use super::host::{Host, unit};
use crate::action::{Action, EditFile, EditManifest, EditObjectInFile, RestartUnit};
use crate::distro::PodMove;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::plan::{Draft, Summary};
use crate::snapshot::Snapshot;
use crate::text::{counted, listed, shortened_list};

/// What a draft's steps do on the nodes.
#[derive(Default)]
struct Tally {
    file_names: BTreeSet<String>,
    nodes_with_file_edits: BTreeSet<String>,
    nodes_with_firewall_edits: BTreeSet<String>,
    restarted_nodes_by_unit: BTreeMap<String, BTreeSet<String>>,
}

impl Tally {
    fn of(draft: &Draft) -> Self {
        let mut tally = Self::default();
        for step in draft.steps() {
            match &step.action {
                Action::EditFile(EditFile { node, path, .. })
                | Action::EditManifest(EditManifest { node, path, .. })
                | Action::EditObjectInFile(EditObjectInFile { node, path, .. }) => {
                    // Show the snap's files by name alone, and files under /etc by full path.
                    let name = match path.rsplit_once('/') {
                        Some((_, name)) if !path.starts_with("/etc/") => name,
                        _ => path,
                    };
                    tally.file_names.insert(name.to_owned());
                    tally.nodes_with_file_edits.insert(node.clone());
                }
                Action::SetForwardRules(rules) => {
                    tally.nodes_with_firewall_edits.insert(rules.node.clone());
                }
                Action::RestartUnit(RestartUnit { node, unit, .. }) => {
                    tally
                        .restarted_nodes_by_unit
                        .entry(unit.clone())
                        .or_default()
                        .insert(node.clone());
                }
                _ => {}
            }
        }
        tally
    }

    fn restarts(&self, host: &Host<'_>, daemon: Daemon) -> bool {
        let nodes = host
            .service_of(daemon)
            .and_then(|service| self.restarted_nodes_by_unit.get(&unit(service)));
        nodes.is_some_and(|nodes| nodes.contains(host.name))
    }
}

pub(super) fn review_pod_move(
    snapshot: &Snapshot,
    hosts: &[Host<'_>],
    pod_move: &PodMove,
    draft: &mut Draft,
) -> Result<()> {
    let tally = Tally::of(draft);
    let losing_containers = nodes_that_restart_containers(snapshot, hosts, pod_move, &tally)?;

    let summary = draft.summary();
    describe_edits_and_restarts(&tally, summary);
    describe_api_outage(hosts, &tally, summary);
    if !losing_containers.is_empty() {
        let nodes = shortened_list(
            losing_containers
                .iter()
                .filter_map(|place| place.object.as_ref()),
        );
        summary
            .disruption
            .push(format!("Every container restarts at once on {nodes}."));
    }
    summary.survives.push("Restarts and reboots.".into());
    summary
        .survives
        .push("A refresh of the snap leaves the pods in the new range.".into());
    summary.undone_by.push(
        "A reinstall of MicroK8s. A refresh may also reset a node's files, so \
        plan again after one."
            .into(),
    );
    summary.undone_by.push(if pod_move.has_builtin_network {
        format!(
            "A node that joins writes its own flannel-network-mgr-config over the cluster's \
            settings, which brings the default range back. Set {} in that file first, and plan \
            again after the join.",
            pod_move.replacements[0].new
        )
    } else {
        "A node that joins, or that leaves and joins again, has the default range in its own \
         files. Install it with a launch configuration that has the new range under extraCNIEnv, \
         or plan again after the join."
            .into()
    });

    let message =
        "On these nodes every container restarts at once, whatever the PodDisruptionBudgets say.";
    let remedy = format!(
        "Allow for the downtime. From 1.22 you can avoid it: create {} for the move, and run \
         `microk8s refresh-certs --cert server.crt` before you remove that file again.",
        NO_REISSUE_LOCK
    );
    draft.add_findings(
        Finding::new(Code::ContainersRestart, message, remedy).if_found_at(losing_containers),
    );
    Ok(())
}

fn nodes_that_restart_containers(
    snapshot: &Snapshot,
    hosts: &[Host<'_>],
    pod_move: &PodMove,
    tally: &Tally,
) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    for host in hosts {
        let mut changed_interfaces = pod_move
            .changed_interfaces
            .get(host.name)
            .into_iter()
            .flatten();
        let changes_certified_address =
            changed_interfaces.any(|interface| host.certifies_address_of(interface));
        if host.containerd_takes_containers_down() && tally.restarts(host, Daemon::Containerd) {
            places.push(
                host.place()
                    .with_detail("before 1.22, containers go down with containerd"),
            );
        } else if changes_certified_address && host.reissues_by_itself(snapshot)? {
            places.push(
                host.place()
                    .with_detail("its new tunnel address makes MicroK8s reissue its certificate"),
            );
        }
    }
    Ok(places)
}

fn describe_edits_and_restarts(tally: &Tally, summary: &mut Summary) {
    if !tally.file_names.is_empty() {
        summary.changes.push(format!(
            "These files change on {}: {}.",
            counted(tally.nodes_with_file_edits.len(), "node"),
            listed(&tally.file_names)
        ));
    }
    if !tally.nodes_with_firewall_edits.is_empty() {
        summary.changes.push(format!(
            "MicroK8s's own FORWARD rules change on {}. The chain's policy stays as it is.",
            counted(tally.nodes_with_firewall_edits.len(), "node")
        ));
    }
    for (unit, nodes) in &tally.restarted_nodes_by_unit {
        let service = unit
            .trim_start_matches("snap.microk8s.daemon-")
            .trim_end_matches(".service");
        let pace = if nodes.len() > 1 {
            ", one node at a time"
        } else {
            ""
        };
        summary.restarts.push(format!(
            "{service} restarts on {}{pace}.",
            shortened_list(nodes)
        ));
    }
}

fn describe_api_outage(hosts: &[Host<'_>], tally: &Tally, summary: &mut Summary) {
    let restarted: Vec<&str> = hosts
        .iter()
        .filter(|host| tally.restarts(host, Daemon::ApiServer))
        .map(|host| host.name)
        .collect();
    if restarted.is_empty() {
        return;
    }
    // How many control planes keep the API up during a restart. If the datastore goes down with the
    // API server, it takes three: one member out of two is no majority.
    let needed_to_stay_up = if hosts.iter().any(Host::api_server_holds_datastore) {
        3
    } else {
        2
    };
    let control_planes = hosts.iter().filter(|host| !host.is_worker).count();
    summary
        .disruption
        .push(if control_planes >= needed_to_stay_up {
            "One API server at a time is down. The others keep answering.".into()
        } else {
            format!(
                "The API is down while its service restarts on {}.",
                listed(restarted)
            )
        });
    describe_control_plane_restart(hosts, summary);
}

/// What a restart of a control plane does, apart from taking its API server down.
pub(super) fn describe_control_plane_restart(hosts: &[Host<'_>], summary: &mut Summary) {
    summary.disruption.push(
        "After each restart of a control plane, a pod that fails is not \
        replaced for up to a minute, until the controller manager's old Lease has expired."
            .into(),
    );
    if hosts.iter().any(Host::has_api_proxy) {
        summary.disruption.push(
            "Workers can lose the API with each control plane's restart, \
            until the plan has restarted their apiserver-proxy."
                .into(),
        );
    }
}
