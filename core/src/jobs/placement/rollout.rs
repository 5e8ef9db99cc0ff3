//! Tells the reviewer how the rollout of the changed workload is expected to go.

use super::context::PlacementContext;
use crate::error::Result;
use crate::finding::{Code, Finding, Place};
use crate::plan::Draft;
use crate::schedule::{
    BlockedNode, ClusterModel, NodeInfo, Obstacle, RolloutForecast, RolloutHold, ScheduledPod,
    Workload,
};
use crate::snapshot::views::{NODE, POD};
use crate::text::{counted, shell_word};

/// Reports the rollout's findings, and sums up its restarts and disruption. Returns whether the
/// rollout is expected to finish without help.
pub(super) fn describe(
    context: &PlacementContext<'_>,
    cluster: &ClusterModel,
    draft: &mut Draft,
) -> Result<bool> {
    let workload = &context.after;
    let forecast = RolloutForecast::new(workload, cluster, context.snapshot)?;
    let mut report = RolloutReport::new(workload, &cluster.nodes);

    let every_pod_fits = forecast.schedulable_pods == forecast.desired_pods;
    if !every_pod_fits {
        report.add_pending_replicas(&forecast);
    } else if let Some(blocked_nodes) = &forecast.stuck_on {
        report.add_stuck_rollout(blocked_nodes);
    }
    if !forecast.deselected_nodes.is_empty() {
        report.add_removed_daemons(&forecast.deselected_nodes);
    }
    if forecast.has_outage {
        report.add_outage();
    }
    draft.add_findings(report.findings);
    draft.add_findings(manual_rollout_finding(workload));

    let summary = draft.summary();
    summary.disruption = report.disruption;
    let is_automatic = workload.rollout_hold().is_none();
    if is_automatic && forecast.desired_pods > workload.partition() {
        let restart = format!(
            "The pods of {} are replaced according to its update strategy.",
            workload.id
        );
        summary.restarts.push(restart);
        if summary.disruption.is_empty() {
            summary.disruption =
                vec!["No disruption is expected, as long as each new pod becomes ready.".into()];
        }
    }
    Ok(is_automatic && every_pod_fits && forecast.stuck_on.is_none())
}

/// The workload's pods that are not terminating. A predicted snapshot has none, because a simulation
/// changes a template but does not move its pods.
pub(super) fn present_pods<'c>(
    context: &'c PlacementContext<'_>,
    cluster: &'c ClusterModel,
) -> impl Iterator<Item = &'c ScheduledPod> {
    let is_predicted = context.snapshot.is_predicted();
    let pods = cluster.pods.iter();
    pods.filter(move |pod| !is_predicted && context.after.owns(pod) && !pod.facts.is_terminating)
}

/// Checks a workload whose template needs no change. Its pods may not all fit, or may still run
/// where the template no longer allows them.
pub(super) fn check_present_pods(
    context: &PlacementContext<'_>,
    cluster: &ClusterModel,
) -> Result<Vec<Finding>> {
    let workload = &context.after;
    let forecast = RolloutForecast::new(workload, cluster, context.snapshot)?;
    let mut report = RolloutReport::new(workload, &cluster.nodes);
    if forecast.schedulable_pods < forecast.desired_pods {
        report.add_pending_replicas(&forecast);
    }

    let mut misplaced = Vec::new();
    for pod in present_pods(context, cluster) {
        let node = &cluster.nodes[pod.node_index];
        if !workload.pod.spec.selects(node) {
            let place = Place::object(&POD.named(&workload.id.namespace, &pod.name));
            misplaced.push(place.with_detail(format!("on {}", node.name)));
        }
    }
    let message = format!(
        "These pods run on nodes that the template of {} does not allow. Its rollout is paused, \
         stuck or unfinished, or the nodes' labels have changed.",
        workload.id
    );
    let remedy = "Finish the rollout, or delete these pods one at a time.";
    let mut findings = report.findings;
    findings.extend(Finding::new(Code::PodsMisplaced, message, remedy).if_found_at(misplaced));
    Ok(findings)
}

/// Names a node in a finding, with the reason why it cannot take the pod.
pub(super) fn node_place(node: &NodeInfo, obstacle: &Obstacle) -> Place {
    Place::object(&NODE.named("", &node.name)).with_detail(obstacle)
}

/// Collects a finding and a line of the summary for each problem with the rollout.
struct RolloutReport<'a> {
    workload: &'a Workload,
    nodes: &'a [NodeInfo],
    findings: Vec<Finding>,
    disruption: Vec<String>,
}

impl<'a> RolloutReport<'a> {
    fn new(workload: &'a Workload, nodes: &'a [NodeInfo]) -> Self {
        Self {
            workload,
            nodes,
            findings: Vec::new(),
            disruption: Vec::new(),
        }
    }

    fn add_finding(&mut self, finding: Finding, blocked_nodes: &[BlockedNode]) {
        let places = blocked_nodes
            .iter()
            .map(|blocked| node_place(&self.nodes[blocked.node_index], &blocked.obstacle));
        self.findings.push(finding.at(places));
    }

    fn add_pending_replicas(&mut self, forecast: &RolloutForecast) {
        let id = &self.workload.id;
        let schedulable = forecast.schedulable_pods;
        let desired = counted(forecast.desired_pods, "pod");
        let message = format!(
            "Only {schedulable} of the {desired} of {id} can be scheduled. The plan does not wait \
             for the rollout."
        );
        let remedy = "Choose more nodes, run fewer replicas, or relax the constraint that is \
            shown for each node.";
        let finding = Finding::new(Code::ReplicasPending, message, remedy);
        self.add_finding(finding, &forecast.blocked_nodes);

        let pending = counted(forecast.desired_pods - schedulable, "pod");
        let line = format!("{pending} would stay Pending.");
        self.disruption.push(line);
    }

    fn add_stuck_rollout(&mut self, blocked_nodes: &[BlockedNode]) {
        let id = &self.workload.id;
        let message = format!(
            "The rollout of {id} may never finish. A new pod cannot be scheduled until an old one \
             is deleted, and the update strategy does not allow deleting one first. The plan does \
             not wait for the rollout."
        );
        let remedy = "Raise maxUnavailable, or delete the old pods yourself afterwards.";
        let finding = Finding::new(Code::RolloutStuck, message, remedy);
        self.add_finding(finding, blocked_nodes);

        let line = "Old pods may keep running while the new ones stay Pending.";
        self.disruption.push(line.into());
    }

    fn add_removed_daemons(&mut self, deselected_nodes: &[BlockedNode]) {
        let id = &self.workload.id;
        let message = format!(
            "The pods of {id} on the nodes below are deleted immediately, regardless of its \
             update strategy, and are not replaced."
        );
        let remedy = "Check that those nodes do not need the DaemonSet.";
        let finding = Finding::new(Code::DaemonsRemoved, message, remedy);
        self.add_finding(finding, deselected_nodes);

        let nodes = counted(deselected_nodes.len(), "node");
        let line = format!("The DaemonSet stops running on {nodes}.");
        self.disruption.push(line);
    }

    fn add_outage(&mut self) {
        let id = &self.workload.id;
        let message = format!(
            "For a time, no pod of {id} is ready, because its update strategy deletes the last \
             old pod before a new one is running."
        );
        let remedy = "First add a second replica, or use an update strategy that starts a new pod \
            before it deletes an old one.";
        let mut finding = Finding::new(Code::RolloutOutage, message, remedy);
        if self.workload.replicas == Some(1) && id.kind == "Deployment" {
            finding.commands.push(format!(
                "kubectl -n {} scale deployment {} --replicas 2",
                shell_word(&id.namespace),
                shell_word(&id.name)
            ));
        }
        self.findings.push(finding.at([Place::object(id)]));

        let line = format!("{id} is down until a new pod is ready.");
        self.disruption.push(line);
    }
}

/// Warns if the controller leaves some or all of the old pods running.
fn manual_rollout_finding(workload: &Workload) -> Option<Finding> {
    let partition = workload.partition();
    let cause = match workload.rollout_hold() {
        Some(RolloutHold::Paused) => "is paused".to_owned(),
        Some(RolloutHold::OnDelete) => "has the update strategy OnDelete".to_owned(),
        None if partition > 0 => format!("has its partition set to {partition}"),
        None => return None,
    };
    let id = &workload.id;
    let message = format!("{id} {cause}, so some or all of its pods keep the old template.");
    let remedy = "Resume the rollout, lower the partition, or delete the old pods one at a time.";
    Some(Finding::new(Code::RolloutManual, message, remedy))
}
