//! Makes running processes take up the new range: calico-node, and each node's MicroK8s services.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde_json::Value;

use super::recovery::Recovery;
use super::survey::{NodeSurvey, Survey};
use super::{Cni, files, local_pods};
use crate::error::Result;
use crate::plan::{
    Action, Code, Condition, Draft, Effect, Finding, Place, RollbackStep, Step, Target,
};
use crate::platform::calico;
use crate::platform::microk8s::{self, Daemon, Form, Host};

/// Sets calico-node's range and sees its pods replaced. Gives the rollback's entries, in order.
pub(super) fn calico_node(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let Some(agent) = survey.snapshot.get(&calico::agent()) else {
        return Ok(Vec::new());
    };
    let Some((written, _)) = survey
        .agent_range()?
        .filter(|(written, _)| *written != survey.new.to_string())
    else {
        return Ok(Vec::new());
    };
    let action = Action::SetField {
        target: Target::of(agent),
        field: calico::pool_variable(survey.new),
        before: Some(written.into()),
        after: Some(survey.new.to_string().into()),
        default: None,
    };
    let why = "calico-node makes a pool of this range whenever it finds none.";
    let unpatch = draft.edit(Step::new("patch-calico-node", why, action))?;

    let rolls_itself = agent.read::<Value>()?["spec"]["updateStrategy"]["type"] != "OnDelete";
    let roll = |name: &str| {
        let action = match rolls_itself {
            true => Action::wait(
                Condition::RolledOut {
                    workload: calico::agent(),
                },
                5 + 2 * survey.nodes.len() as u64,
            ),
            false => Action::RestartPods {
                owner: calico::agent(),
                node: None,
            },
        };
        let pods = Effect::NotShown {
            what: "The pods of calico-node are replaced.".into(),
        };
        Step::new(
            name,
            "Nothing else happens to Calico while its pods are replaced.",
            action,
        )
        .with_effects([pods])
    };
    draft.push(roll("roll-calico-node"))?;
    let roll_again = roll("undo-roll-calico-node").triggered_by(&unpatch.triggers);
    Ok(vec![unpatch, roll_again])
}

/// Restarts the services that run with an old range, one node at a time. Gives the rollback's entries, in order.
pub(super) fn nodes(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<RollbackStep>> {
    let mut edits: BTreeMap<(String, String), Vec<String>> = BTreeMap::new();
    for step in draft.steps().filter(|step| !step.id.starts_with("reword-")) {
        if let Some((node, path)) = step.action.node().zip(step.action.path()) {
            edits
                .entry((node.to_owned(), path.to_owned()))
                .or_default()
                .push(step.id.clone());
        }
    }
    let hosts = survey.hosts();
    let mut in_order: Vec<&NodeSurvey<'_>> = survey.nodes.iter().collect();
    in_order.sort_by_key(|node| !node.host.is_worker);
    let mut undo = Vec::new();
    for node in in_order {
        let name = node.host.name;
        // Each daemon to restart, with the edits that call for it.
        let mut daemons: BTreeMap<Daemon, Vec<String>> = BTreeMap::new();
        for holder in &microk8s::HOLDERS {
            let edited = edits
                .remove(&(name.to_owned(), holder.path.to_owned()))
                .unwrap_or_default();
            if !edited.is_empty() || may_be_unread(survey, node, holder)? {
                holder
                    .read_by
                    .iter()
                    .for_each(|&daemon| daemons.entry(daemon).or_default().extend(edited.clone()));
            }
        }
        let mut services: Vec<(&str, BTreeSet<String>)> = Vec::new();
        for (service, edited) in daemons
            .into_iter()
            .filter_map(|(daemon, edited)| Some((node.host.service(daemon)?, edited)))
        {
            match services.last_mut() {
                Some((last, ids)) if *last == service => ids.extend(edited),
                _ => services.push((service, edited.into_iter().collect())),
            }
        }
        if !services.is_empty() {
            undo.extend(restart(survey.new, node, &services, &hosts, draft)?);
        }
    }
    Ok(undo)
}

/// Whether a file that needs no edit may have been edited since its reader started.
/// Only kube-proxy shows what it runs with. For the rest, a move in progress is reason enough.
fn may_be_unread(
    survey: &Survey<'_>,
    node: &NodeSurvey<'_>,
    holder: &microk8s::Holder,
) -> Result<bool> {
    if holder.path == microk8s::KUBE_PROXY
        && survey.is_underway()
        && survey
            .snapshot
            .read_node_file(node.host.name, holder.path, |text| {
                Ok(local_pods::has_flags(text))
            })?
            == Some(true)
    {
        return Ok(true);
    }
    Ok(match holder.form {
        Form::NoProxy if survey.is_underway() => {
            survey
                .snapshot
                .read_node_file(node.host.name, holder.path, |text| {
                    files::exempts(text, survey.new)
                })?
                == Some(true)
        }
        _ if holder.path == microk8s::KUBE_PROXY && !node.proxy_rules.is_empty() => {
            node.proxy_flag.is_some() && !node.proxy_rules.contains(&survey.new)
        }
        Form::Flag(flag) if survey.is_underway() && !node.proxy_rules.contains(&survey.new) => {
            let ranges = survey
                .snapshot
                .read_node_file(node.host.name, holder.path, |text| {
                    microk8s::flag_ranges(text, flag)
                })?;
            ranges.is_some_and(|ranges| !ranges.is_empty())
        }
        _ => false,
    })
}

fn restart_service(prefix: &str, host: &Host<'_>, service: &str) -> Step {
    let action = Action::Restart {
        node: host.name.into(),
        unit: microk8s::unit(service),
    };
    Step::new(
        &format!("{prefix}restart-{service}"),
        "It reads its settings only when it starts.",
        action,
    )
}

/// The steps that restart some services of the snap on one of these hosts, and see the cluster back in service.
pub(super) fn of_services(
    prefix: &str,
    host: &Host<'_>,
    services: &[&str],
    hosts: &[&Host<'_>],
) -> Vec<Step> {
    Recovery::of_snap_services(host, services, hosts)
        .around(prefix, restart_services(prefix, host, services))
}

pub(super) fn restart_services(prefix: &str, host: &Host<'_>, services: &[&str]) -> Vec<Step> {
    services
        .iter()
        .map(|service| restart_service(prefix, host, service))
        .collect()
}

/// `services` are those to restart, each with the edits that call for it.
fn restart(
    new: IpNet,
    node: &NodeSurvey<'_>,
    services: &[(&str, BTreeSet<String>)],
    hosts: &[&Host<'_>],
    draft: &mut Draft,
) -> Result<Vec<RollbackStep>> {
    let host = &node.host;
    let rewrite = |from: IpNet, to: IpNet| {
        (from != to).then(|| Effect::RewriteRules {
            node: host.name.into(),
            chains: microk8s::PROXY_CHAINS.into(),
            from,
            to,
        })
    };
    let mut forward = Vec::new();
    let mut back = Vec::new();
    let mut causes_by_step = BTreeMap::new();
    for (service, edits) in services {
        let mut restart = restart_service("", host, service);
        let mut again = restart_service("undo-", host, service);
        if let Some(old) = node.proxy_flag
            && !node.proxy_rules.is_empty()
            && host.service(Daemon::Proxy) == Some(service)
        {
            restart = restart.with_effects(
                node.proxy_rules
                    .iter()
                    .filter_map(|&from| rewrite(from, new)),
            );
            again = again.with_effects(rewrite(new, old));
        }
        causes_by_step.insert(again.id.clone(), edits);
        forward.push(restart);
        back.push(again);
    }
    let names: Vec<&str> = services.iter().map(|(service, _)| *service).collect();
    let recovery = Recovery::of_snap_services(host, &names, hosts);
    draft.push_all(recovery.around("", forward))?;

    // They answer the edits, not the restarts: a service may have restarted by itself since.
    let all_edits: BTreeSet<String> = services
        .iter()
        .flat_map(|(_, edits)| edits.clone())
        .collect();
    let undo = recovery.around("undo-", back).into_iter().map(|step| {
        let causes = causes_by_step.get(&step.id).copied().unwrap_or(&all_edits);
        step.triggered_by(causes)
    });
    Ok(undo.collect())
}

/// The nodes on which the plan sets off a restart of every container.
pub(super) fn check(survey: &Survey<'_>, draft: &Draft) -> Result<Option<Finding>> {
    let containerd = microk8s::unit("containerd");
    let restarted = draft
        .steps()
        .filter(|step| matches!(&step.action, Action::Restart { unit, .. } if *unit == containerd));
    let restarted: BTreeSet<&str> = restarted.filter_map(|step| step.action.node()).collect();
    let cleared = draft
        .steps()
        .filter(|step| matches!(step.action, Action::Vacate { .. }));
    let cleared: BTreeSet<&str> = cleared.filter_map(|step| step.action.node()).collect();
    let mut places = Vec::new();
    for node in survey.nodes.iter().filter(|_| survey.is_snap()) {
        let host = &node.host;
        let changes_certified_address = match survey.setup.cni {
            Cni::Calico => is_tunnel_certified(survey, node) && tunnel_may_move(survey, node),
            Cni::Flannel => host.certifies_flannels_addresses() && cleared.contains(host.name),
        };
        if host.containerd_takes_containers_down() && restarted.contains(host.name) {
            places.push(
                Place::object(&host.object.id)
                    .with("before 1.22, containers go down with containerd"),
            );
        } else if changes_certified_address && host.reacts_to_new_addresses(survey.snapshot)? {
            places.push(
                Place::object(&host.object.id)
                    .with("its new tunnel address makes MicroK8s reissue its certificate"),
            );
        }
    }
    let message =
        "On these nodes every container restarts at once, whatever the disruption budgets say.";
    let remedy = format!(
        "Allow for the downtime. From 1.22 you can avoid it: create {} for the move, and run `microk8s refresh-certs --cert server.crt` before you remove that again.",
        microk8s::NO_REISSUE_LOCK
    );
    Ok(Finding::new(Code::ContainersRestart, message, remedy).if_found_at(places))
}

/// MicroK8s leaves only the IPv4 address of Calico's VXLAN tunnel out of its certificate.
fn is_tunnel_certified(survey: &Survey<'_>, node: &NodeSurvey<'_>) -> bool {
    let pool = survey.model_pool();
    if survey.new.addr().is_ipv6() {
        return !node.tunnels.is_empty() || pool.is_some_and(|pool| pool.uses_vxlan());
    }
    pool.is_some_and(|pool| pool.uses_ipip())
        || calico::has_other_tunnel(&node.host.node.metadata.annotations)
}

pub(super) fn tunnel_may_move(survey: &Survey<'_>, node: &NodeSurvey<'_>) -> bool {
    survey.ranges.leaves_any(&node.tunnels) || (node.tunnels.is_empty() && survey.is_underway())
}
