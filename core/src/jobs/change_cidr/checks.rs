//! The checks that apply to a whole move, or that the moves of pods and of Services both need.

use ipnet::IpNet;

use super::dual_stack::Addition;
use super::{MoveInputs, services};
use crate::action::{Action, ReplaceAllPods};
use crate::cidr;
use crate::distro::MoveRequest;
use crate::error::Result;
use crate::finding::{Code, Finding, Place, Severity};
use crate::intent::ChangeCidr;
use crate::jobs::blocks::{cordon, node_deletion};
use crate::plan::{Draft, Step};
use crate::snapshot::Snapshot;
use crate::snapshot::views::{NODE, Node};
use crate::text::listed;

pub(super) fn distro_allows_move(
    move_inputs: MoveInputs<'_>,
    addition: &Addition,
) -> Result<Vec<Finding>> {
    let MoveInputs {
        snapshot,
        intent,
        setup,
        ..
    } = move_inputs;
    let request = MoveRequest {
        pods: &intent.pods,
        services: &intent.services,
        adds_ipv6: !addition.is_empty(),
        resizes_pod_cidrs: intent.sets_pod_cidr_length(),
        has_builtin_network: setup.has_builtin_network,
        is_service_move_unfinished: services::is_unfinished(snapshot)?,
    };
    setup.distro.check_move(snapshot, &request)
}

pub(super) fn new_ranges_overlap(intent: &ChangeCidr) -> Vec<Finding> {
    let mut findings = Vec::new();
    for &pods in &intent.pods {
        for &services in intent
            .services
            .iter()
            .filter(|&&services| cidr::overlaps(pods, services))
        {
            let message =
                format!("The new pod range, {pods}, overlaps the new service range, {services}.");
            findings.push(Finding::new(
                Code::RangeOverlap,
                message,
                "Change one of them.",
            ));
        }
    }
    findings
}

/// The blocker for a new range in an address family that the cluster lacks. `what` is "pods" or
/// "Services".
pub(super) fn no_range_of_family(new: IpNet, what: &str) -> Finding {
    let message = format!(
        "The {what} have no range in the address family of {new}. A plan can add IPv6 to IPv4, \
         but only if no setting has another IPv6 range. It cannot add IPv4."
    );
    Finding::new(
        Code::Unsupported,
        message,
        "Give the range that the settings have, or leave this one out of the intent.",
    )
}

fn nodes_where(snapshot: &Snapshot, test: impl Fn(&Node) -> bool) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    for object in snapshot.all(NODE) {
        if test(&object.view()?) {
            places.push(Place::object(&object.id));
        }
    }
    Ok(places)
}

pub(super) fn unready_nodes(snapshot: &Snapshot) -> Result<Option<Finding>> {
    let message =
        "These nodes are not Ready. The plan waits for every node, so it would stop halfway.";
    let finding = Finding::new(
        Code::NodeNotReady,
        message,
        "Repair them, or remove them from the cluster.",
    );
    Ok(finding.if_found_at(nodes_where(snapshot, |node| !node.is_ready())?))
}

/// The finding about cordoned nodes, for a plan that evicts pods. It is a blocker if every node is
/// cordoned, and otherwise a risk. A cordon that an interrupted run has left does not count.
pub(super) fn cordoned_nodes(snapshot: &Snapshot) -> Result<Option<Finding>> {
    let cordoned = nodes_where(snapshot, cordon::is_cordoned_by_someone_else)?;
    let finding = if cordoned.len() == snapshot.all(NODE).count() {
        Finding::new(
            Code::NoSchedulableNode,
            "Every node is cordoned, so no evicted pod would come back.",
            "Uncordon them.",
        )
    } else {
        Finding::new(
            Code::NodeCordoned,
            "These nodes are cordoned. A pod evicted from one stays Pending unless it fits on \
             another, and the plan waits for it.",
            "Uncordon them, unless their pods can run elsewhere.",
        )
    };
    Ok(finding.if_found_at(cordoned))
}

pub(super) fn has_blocker(findings: &[Finding]) -> bool {
    findings
        .iter()
        .any(|finding| finding.severity == Severity::Blocker)
}

/// The risk for a move that has never run on the real components. `docs/platforms.md` lists the
/// moves that have run.
pub(super) fn untried_path(
    move_inputs: MoveInputs<'_>,
    addition: &Addition,
    draft: &Draft,
) -> Result<Option<Finding>> {
    let MoveInputs {
        snapshot,
        intent,
        setup,
        ..
    } = move_inputs;
    let mut untried = setup.distro.untried_features(snapshot)?;
    if !intent.pods.is_empty() || addition.pods.is_some() {
        untried.extend(setup.network.untried_feature(snapshot)?);
    }
    if !intent.services.is_empty() {
        untried.extend(setup.network.untried_feature_for_services(snapshot)?);
    }
    untried.dedup();
    let mut new_ranges = intent.pods.iter().chain(&intent.services);
    if new_ranges.any(|new| new.addr().is_ipv6()) {
        untried.push("an IPv6 range".into());
    }
    // All pods are replaced at once only if the Services cannot keep their old IPs.
    let replaces_all_at_once = |step: &Step| {
        matches!(
            step.action,
            Action::ReplaceAllPods(ReplaceAllPods { at_once: true, .. })
        )
    };
    if draft.steps().any(replaces_all_at_once) {
        untried.push("Services that cannot keep their old IPs during the move".into());
    }
    if untried.is_empty() {
        return Ok(None);
    }
    let message = format!("This move has never been run with {}.", listed(untried));
    Ok(Some(Finding::new(
        Code::UntriedPath,
        message,
        "Try it on a spare cluster first.",
    )))
}

/// The risk that Cluster API builds its next machines with the old ranges.
pub(super) fn cluster_api(snapshot: &Snapshot, draft: &Draft) -> Result<Option<Finding>> {
    if !draft.has_steps() {
        return Ok(None);
    }
    let machines = node_deletion::cluster_api_machines(snapshot.all(NODE))?;
    let message = "Cluster API manages these nodes. It sets each new machine up with the ranges in \
        its own objects, which the plan does not change.";
    let remedy = "Pause the Cluster with spec.paused. Put the new ranges in the Cluster and in its \
        KubeadmControlPlane before you unpause it. Cluster API may refuse to change those ranges.";
    Ok(Finding::new(Code::OwnerReverts, message, remedy).if_found_at(machines))
}
