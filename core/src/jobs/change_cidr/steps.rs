//! The order of a move by Calico's pools or MicroK8s's files, and of the way back.
//!
//! Changing Calico's manifest moves nothing: it reads that range only when it has no pool. So the plan migrates the pool.
//! The firewall and kube-proxy are ready for both ranges before any pod has the new one, and stay so until the last has
//! left the old.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::flannel::{self, Agent, Network, Turn};
use super::survey::Survey;
use super::{files, forward, local_pods, pool, restarts};
use crate::error::Result;
use crate::plan::{Action, Condition, Draft, Move, Step};
use crate::platform::microk8s;

pub(super) fn write(survey: &Survey<'_>, draft: &mut Draft) -> Result<()> {
    draft.phase("Record what the move replaces", None);
    let unmark_pool = pool::mark(survey, draft)?;
    let unmark_move = local_pods::mark(survey, draft)?;

    draft.phase("Let the new range through the firewall", None);
    let close_new = forward::allow_new(survey, draft)?;

    draft.phase("Have kube-proxy know local pods by their interface", None);
    let restore_detection = local_pods::switch(survey, draft)?;

    let mut restore_files = Vec::new();
    let mut restart_again = Vec::new();
    if survey.is_snap() {
        draft.phase("Write the new range into the nodes' files", None);
        restore_files = files::write(survey, draft)?;
        draft.phase("Restart one node at a time", None);
        restart_again = restarts::nodes(survey, draft)?;
    }

    draft.phase("Switch Calico to the new pool", None);
    let restore_agent = restarts::calico_node(survey, draft)?;
    let back = pool::way_back(survey);
    let mut moving = pool::switch(survey, draft)?;
    if survey
        .nodes
        .iter()
        .any(|node| restarts::tunnel_may_move(survey, node))
    {
        let id = draft.push(pool::await_tunnels(
            "await-tunnels",
            survey,
            survey.ranges.clone(),
        ))?;
        moving.extend(back.as_ref().map(|_| id));
    }
    if survey.is_underway()
        || draft
            .steps()
            .any(|step| matches!(step.action, Action::Restart { .. }))
    {
        // A DNS pod whose pool is gone may be out of reach until it is recreated.
        let dns = survey.has_dns && (!survey.old_pools.is_empty() || survey.pods.count() == 0);
        draft.push(probe(
            "probe-new-range",
            "If the new range does not work, no pod has been moved yet.",
            &survey.ranges,
            dns,
        ))?;
    }

    draft.phase(
        "Recreate the pods",
        back.is_none()
            .then_some("The pool that these pods came from no longer exists."),
    );
    // Until the old pool is disabled, a pod can land in it that the snapshot does not show.
    if !survey.pods.replaced.is_empty() || survey.old_pools.iter().any(|pool| pool.is_enabled()) {
        let why = "A pod keeps its address for life. They go one at a time, and each disruption budget is honoured.";
        let id = draft.push(Step::new(
            "recreate-pods",
            why,
            Action::RecreatePods {
                ranges: survey.ranges.clone(),
            },
        ))?;
        moving.extend(back.as_ref().map(|_| id));
        draft.push(probe(
            "probe-after-move",
            "Nothing is deleted unless this passes.",
            &survey.ranges,
            survey.has_dns,
        ))?;
    }

    survey
        .pods
        .delete_unmanaged("It would lose its network with the old pool.", draft)?;

    draft.phase("Remove the old range", None);
    let restore_pools = pool::retire(survey, draft)?;
    let reopen_old = forward::remove_old(survey, draft)?;

    // The way back is the same move in the other direction, not these steps reversed.
    draft.add_rollback(reopen_old.into_iter().rev());
    draft.add_rollback(restore_pools);
    draft.add_rollback(restore_files.into_iter().rev());
    draft.add_rollback(pool::switch_back(survey, &moving));
    if let Some(back) = back {
        let tunnels = pool::await_tunnels("undo-await-tunnels", survey, back.clone());
        let recreate = Step::new(
            "undo-recreate-pods",
            "They return to the old pool.",
            Action::RecreatePods {
                ranges: back.clone(),
            },
        );
        draft.add_rollback(
            [
                tunnels,
                recreate,
                probe(
                    "undo-probe",
                    "The old range must work again.",
                    &back,
                    survey.has_dns,
                ),
            ]
            .map(|step| step.triggered_by(&moving)),
        );
    }
    draft.add_rollback(pool::settle_back(survey, &moving));
    draft.add_rollback(restore_agent);
    // kube-proxy goes by its range again only when the pods are back in it.
    draft.add_rollback(restore_detection);
    draft.add_rollback(restart_again);
    draft.add_rollback(close_new.into_iter().rev());
    draft.add_rollback(unmark_move.into_iter().chain(unmark_pool));
    Ok(())
}

/// For MicroK8s with `ha-cluster` off. Each start of flanneld writes its own file over the cluster's settings, so all files come first.
pub(super) fn write_for_flannel(survey: &Survey<'_>, draft: &mut Draft) -> Result<()> {
    let (snapshot, new) = (survey.snapshot, survey.new);
    draft.phase("Let the new range through the firewall", None);
    let close_new = forward::allow_new(survey, draft)?;
    draft.phase("Write the new range into the nodes' files", None);
    let restore_files = files::write(survey, draft)?;

    let (mut shift, mut edits, mut former) = (survey.shift(), Vec::new(), None);
    for step in draft
        .steps()
        .filter(|step| step.action.path() == Some(microk8s::FLANNEL_CONFIG))
    {
        let Action::EditManifest { before, .. } = &step.action else {
            continue;
        };
        former = former.or(before.parse::<IpNet>().ok());
        edits.push(step.id.clone());
    }
    let mut ruled = Vec::new();
    for node in &survey.nodes {
        ruled.extend(
            flannel::ruled(snapshot, node.host.name)?
                .into_iter()
                .flat_map(|(_, ranges)| ranges)
                .filter(|own| *own != new),
        );
    }
    shift.old.extend(ruled.iter().chain(&former));
    let old = shift
        .old
        .iter()
        .chain(&survey.ranges.old)
        .copied()
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let back = Vec::from_iter(former.map(|former| Move {
        old: vec![new],
        new: former,
    }));
    let network = Network {
        moves: vec![Move { old, new }],
        back,
        edits,
        paths: &microk8s::FLANNEL_STATE,
    };
    let mut behind = flannel::behind(snapshot, &[new], &survey.pods.nodes)?;
    behind.extend(&survey.losing_leases);
    let is_touched = !network.edits.is_empty()
        || !behind.is_empty()
        || !ruled.is_empty()
        || survey.is_underway();
    let is_lost = network.back.is_empty() && !behind.is_empty();
    let no_way_back =
        is_lost.then_some("Flannel's settings no longer have the range that these nodes are in.");
    draft.phase("Move one node at a time", no_way_back);
    let turns = survey.hosts().into_iter().map(|host| Turn {
        object: host.object,
        blocks: None,
        resets: behind.contains(host.name),
        agent: is_touched.then_some(Agent::SnapService),
        restarts_kubelet: false,
    });
    let return_nodes = network.take_turns(turns.collect(), &survey.pods, no_way_back, draft)?;
    draft.phase("Restart one node at a time", None);
    let restart_again = restarts::nodes(survey, draft)?;

    draft.phase("Remove the old range", None);
    let mut prune_new = Vec::new();
    if is_touched {
        draft.raise(flannel::outage(snapshot, !behind.is_empty())?);
        draft.push(probe(
            "probe-after-move",
            "Nothing is deleted unless this passes.",
            &network.moves[0],
            survey.has_dns,
        ))?;
        for node in &survey.nodes {
            prune_new.extend(network.prune(
                snapshot,
                (node.host.name, true),
                std::slice::from_ref(&shift),
                draft,
            )?);
        }
    }
    let reopen_old = forward::remove_old(survey, draft)?;

    draft.add_rollback(
        reopen_old
            .into_iter()
            .rev()
            .chain(restore_files.into_iter().rev()),
    );
    draft.add_rollback(return_nodes.into_iter().chain(restart_again));
    let probe = network.back.first().map(|back| {
        probe(
            "undo-probe",
            "The old range must work again.",
            back,
            survey.has_dns,
        )
    });
    draft.add_rollback(
        probe
            .map(|step| step.triggered_by(&network.edits))
            .into_iter()
            .chain(prune_new)
            .chain(close_new.into_iter().rev()),
    );
    Ok(())
}

pub(super) const PROBE_MINUTES: u64 = 5;

pub(super) fn probe(name: &str, why: &str, ranges: &Move, dns: bool) -> Step {
    Step::new(
        name,
        why,
        Action::wait(
            Condition::PodNetwork {
                ranges: ranges.clone(),
                dns,
            },
            PROBE_MINUTES,
        ),
    )
}
