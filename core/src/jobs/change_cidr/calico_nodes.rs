//! Gives a kubeadm Node a new podCIDR under Calico.
//!
//! Calico does not use the podCIDR, but the Node is its record of the host. While the Node is gone, peers drop their
//! routes to its pods, and its tunnel address may be freed. So each node is seen to work before the next one goes.

use super::recovery::{Recovery, restart_kubelet};
use super::steps::PROBE_MINUTES;
use super::{blocks, flannel};
use crate::error::Result;
use crate::plan::{Action, Code, Condition, Draft, Finding, RollbackStep, Step};
use crate::platform::calico;
use crate::snapshot::Object;

/// Adds a node's steps, and gives the rollback's entries for it, in order. With no `pod_cidrs`, an earlier plan may
/// have made the Node again, and only the rest is done. `peer` is another node, which the probe must reach.
pub(super) fn take(
    object: &Object,
    pod_cidrs: Option<&[Vec<String>; 2]>,
    peer: Option<&str>,
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let name = &object.id.name;
    let recovery = Recovery::of_kubelet(object)?;
    let settle = |prefix: &str| {
        let why = "It checks its tunnel address against Calico's records when it starts.";
        let agent = Action::RestartPods {
            owner: calico::agent(),
            node: Some(name.clone()),
        };
        let mut steps = vec![Step::new(
            &format!("{prefix}restart-calico-node"),
            why,
            agent,
        )];
        let kubelet = restart_kubelet(
            &format!("{prefix}restart-kubelet"),
            flannel::WHY_RESTART_KUBELET,
            name,
        );
        steps.extend(recovery.around(prefix, vec![kubelet]));
        let nodes = [name.as_str()]
            .into_iter()
            .chain(peer)
            .map(str::to_owned)
            .collect();
        let probe = Action::wait(Condition::NodeNetwork { nodes, dns: false }, PROBE_MINUTES);
        steps.push(Step::new(
            &format!("{prefix}probe-node@{name}"),
            "No other node moves unless this one works.",
            probe,
        ));
        steps
    };
    let mut undo = Vec::new();
    if let Some([before, after]) = pod_cidrs {
        let recreated = [draft.push(blocks::recreate_node("", &object.id, before, after))?];
        let back = [blocks::recreate_node("undo-", &object.id, after, before)]
            .into_iter()
            .chain(settle("undo-"));
        undo.extend(back.map(|step| step.triggered_by(&recreated)));
    }
    draft.push_all(settle(""))?;
    Ok(undo)
}

pub(super) const DISRUPTION: &str = "Each node's pods are cut off from other nodes for a moment, while its Node is made again. If the run is killed just then, that lasts until it is resumed.";

pub(super) fn offer_to_keep_nodes() -> Finding {
    Finding::new(
        Code::PodCidrsUnused,
        "The Nodes are made again only because the controller manager gives each a podCIDR, which Calico does not use.",
        "If nothing else uses it, set --allocate-node-cidrs=false in each controller manager's manifest and under controllerManager.extraArgs in kubeadm-config. A new plan then leaves the Nodes alone.",
    )
}
