//! Makes running processes take up the new range: calico-node, and each node's MicroK8s services.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde_json::Value;

use super::survey::{NodeSurvey, Survey};
use super::{files, pool};
use crate::error::Result;
use crate::plan::{Action, Code, Condition, Draft, Effect, Finding, Move, Place, Step, Target, Undo};
use crate::platform::calico;
use crate::platform::microk8s::{self, Daemon, Form};

/// Sets calico-node's range and sees its pods replaced. Gives the rollback's entries, in order.
pub(super) fn calico_node(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<Undo>> {
    let Some(agent) = survey.snapshot.get(&calico::agent()) else { return Ok(Vec::new()) };
    let mut undo = Vec::new();
    if let Some((written, _)) = survey.agent_range()?.filter(|(written, _)| *written != survey.new.to_string()) {
        let (before, after) = (Some(written.into()), Some(survey.new.to_string().into()));
        let action = Action::SetField {
            target: Target::of(agent),
            field: calico::pool_variable(survey.new),
            before,
            after,
            default: None,
        };
        let why = "calico-node makes a pool of this range whenever it finds none.";
        undo.push(draft.edit(Step::new("patch-calico-node", why, action))?);
    }
    // Older versions of Calico move a tunnel's address only when they start.
    let tunnels_unsettled = survey.nodes.iter().any(|node| tunnel_may_move(survey, node));
    if undo.is_empty() && !tunnels_unsettled {
        return Ok(undo);
    }
    let rolls_itself = !undo.is_empty() && agent.read::<Value>()?["spec"]["updateStrategy"]["type"] != "OnDelete";
    let roll = |name: &str, ranges: Option<Move>| {
        let action = match rolls_itself {
            true => Action::wait(Condition::RolledOut { workload: calico::agent() }, 5 + 2 * survey.nodes.len() as u64),
            false => Action::RestartPods { owner: calico::agent(), node: None },
        };
        let annotations = calico::tunnel_annotations(survey.new);
        let tunnels = ranges
            .filter(|ranges| !ranges.old.is_empty())
            .map(|ranges| Effect::MoveNodeAddresses { annotations, ranges });
        let pods = Effect::NotShown { what: "The pods of calico-node are replaced.".into() };
        Step::new(name, "As it starts, each pod moves its node's tunnel address into an enabled pool.", action)
            .with_effects(tunnels)
            .with_effects([pods])
    };
    let mut answers: Vec<String> = undo.iter().flat_map(|patch| patch.answers.clone()).collect();
    answers.push(draft.push(roll("roll-calico-node", Some(survey.ranges.clone())))?);
    undo.push(roll("undo-roll-calico-node", pool::way_back(survey)).answering(&answers));
    Ok(undo)
}

/// Restarts the services that run with an old range, one node at a time. Gives the rollback's entries, in order.
pub(super) fn nodes(survey: &Survey<'_>, draft: &mut Draft) -> Result<Vec<Undo>> {
    let mut edits: BTreeMap<(String, String), Vec<String>> = BTreeMap::new();
    for step in draft.steps().filter(|step| !step.id.starts_with("reword-")) {
        if let Some((node, path)) = step.action.node().zip(step.action.path()) {
            edits.entry((node.to_owned(), path.to_owned())).or_default().push(step.id.clone());
        }
    }
    let mut undo = Vec::new();
    for node in &survey.nodes {
        let name = node.host.name;
        // Each daemon to restart, with the edits that call for it.
        let mut daemons: BTreeMap<Daemon, Vec<String>> = BTreeMap::new();
        for holder in &microk8s::HOLDERS {
            let edited = edits.remove(&(name.to_owned(), holder.path.to_owned())).unwrap_or_default();
            if !edited.is_empty() || may_be_unread(survey, node, holder)? {
                holder.read_by.iter().for_each(|&daemon| daemons.entry(daemon).or_default().extend(edited.clone()));
            }
        }
        let mut services: Vec<(&str, BTreeSet<String>)> = Vec::new();
        for (service, edited) in
            daemons.into_iter().filter_map(|(daemon, edited)| Some((node.host.service(daemon)?, edited)))
        {
            match services.last_mut() {
                Some((last, ids)) if *last == service => ids.extend(edited),
                _ => services.push((service, edited.into_iter().collect())),
            }
        }
        if !services.is_empty() {
            undo.extend(restart(survey, draft, node, &services)?);
        }
    }
    Ok(undo)
}

/// Whether a file that needs no edit may have been edited since its reader started.
/// Only kube-proxy shows what it runs with. For the rest, a move in progress is reason enough.
fn may_be_unread(survey: &Survey<'_>, node: &NodeSurvey<'_>, holder: &microk8s::Holder) -> Result<bool> {
    Ok(match holder.form {
        Form::NoProxy if survey.is_underway() => {
            survey.snapshot.read_node_file(node.host.name, holder.path, |text| files::exempts(text, survey.new))?
                == Some(true)
        }
        _ if holder.path == microk8s::KUBE_PROXY && !node.proxy_rules.is_empty() => {
            node.proxy_flag.is_some() && !node.proxy_rules.contains(&survey.new)
        }
        Form::Flag(flag) if survey.is_underway() && !node.proxy_rules.contains(&survey.new) => {
            let ranges = survey
                .snapshot
                .read_node_file(node.host.name, holder.path, |text| microk8s::flag_ranges(text, flag))?;
            ranges.is_some_and(|ranges| !ranges.is_empty())
        }
        _ => false,
    })
}

fn restart(
    survey: &Survey<'_>,
    draft: &mut Draft,
    node: &NodeSurvey<'_>,
    services: &[(&str, BTreeSet<String>)],
) -> Result<Vec<Undo>> {
    let name = node.host.name;
    let step = |prefix: &str, service: &str, rules: Vec<(IpNet, IpNet)>| {
        let rewrites =
            rules.into_iter().filter(|(from, to)| from != to && node.host.service(Daemon::Proxy) == Some(service));
        let effects = rewrites.map(|(from, to)| Effect::RewriteRules {
            node: name.into(),
            chains: microk8s::PROXY_CHAINS.into(),
            from,
            to,
        });
        let action = Action::Restart { node: name.into(), unit: microk8s::unit(service) };
        Step::new(&format!("{prefix}restart-{service}"), "It reads its settings only when it starts.", action)
            .with_effects(effects)
    };
    let wait = |prefix: &str| {
        let ready = Action::wait(Condition::NodeReady { node: name.into() }, 10);
        Step::new(&format!("{prefix}wait-ready"), "No other node goes down until this one is back.", ready)
    };
    let flag = node.proxy_flag.filter(|_| !node.proxy_rules.is_empty());
    let mut undo = Vec::new();
    for (service, edits) in services {
        let forward = node.proxy_rules.iter().filter(|_| flag.is_some()).map(|&from| (from, survey.new));
        draft.push(step("", service, forward.collect()))?;
        // It answers the edits, not the restart: the service may have restarted by itself since.
        undo.push(step("undo-", service, flag.map(|old| (survey.new, old)).into_iter().collect()).answering(edits));
    }
    draft.push(wait(""))?;
    undo.push(wait("undo-").answering(services.iter().flat_map(|(_, edits)| edits).collect::<BTreeSet<_>>()));
    Ok(undo)
}

/// The nodes on which the plan sets off a restart of every container.
pub(super) fn check(survey: &Survey<'_>, draft: &Draft) -> Result<Option<Finding>> {
    let containerd = microk8s::unit("containerd");
    let restarted =
        draft.steps().filter(|step| matches!(&step.action, Action::Restart { unit, .. } if *unit == containerd));
    let restarted: BTreeSet<&str> = restarted.filter_map(|step| step.action.node()).collect();
    let is_ipip = survey.model_pool().is_some_and(|pool| pool.uses_ipip());
    let mut places = Vec::new();
    for node in survey.nodes.iter().filter(|_| survey.is_snap()) {
        let host = &node.host;
        let tunnel_shows = is_ipip || calico::has_other_tunnel(&host.node.metadata.annotations);
        if host.containerd_takes_containers_down() && restarted.contains(host.name) {
            places.push(Place::object(&host.object.id).with("before 1.22, containers go down with containerd"));
        } else if tunnel_shows && tunnel_may_move(survey, node) && host.reacts_to_new_addresses(survey.snapshot)? {
            places.push(
                Place::object(&host.object.id).with("its new tunnel address makes MicroK8s reissue its certificate"),
            );
        }
    }
    let message = "On these nodes every container restarts at once, whatever the disruption budgets say.";
    let remedy =
        format!("Allow for the downtime. Creating {} for the move stops a reissue.", microk8s::NO_REISSUE_LOCK);
    Ok(Finding::new(Code::ContainersRestart, message, remedy).wherever(places))
}

fn tunnel_may_move(survey: &Survey<'_>, node: &NodeSurvey<'_>) -> bool {
    survey.ranges.leaves_any(&node.tunnels) || (node.tunnels.is_empty() && survey.is_underway())
}
