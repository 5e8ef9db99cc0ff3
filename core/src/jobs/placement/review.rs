//! What the reviewer is told: where the pods can run, how the rollout goes, and what the change survives.

use std::collections::BTreeMap;

use serde_json::Value;

use super::change::TERMS;
use super::{Request, Survey, policy};
use crate::error::Result;
use crate::manifest::FieldPath;
use crate::plan::{Code, Draft, Finding, Place, Placement, Severity, Step};
use crate::schedule::{Forecast, Obstacle, Room, Search, TEMPLATE, Workload};
use crate::snapshot::Need;
use crate::snapshot::views::NODE;
use crate::text::{counted, listed, shell_word, short_list};

/// For each node, why none of the workload's pods could go there, with its own pods out of the way.
fn verdicts(
    survey: &Survey<'_>,
    workload: &Workload,
    room: &Room,
) -> Result<Vec<Option<Obstacle>>> {
    let (search, mut ties) = (
        Search::new(room, &workload.pod, |pod| !workload.owns(pod)),
        workload.ties(survey.snapshot)?,
    );
    ties.dedup_by(|one, other| one.is_empty() && other.is_empty());
    let verdict = |site| {
        ties.iter()
            .map(|own| search.obstacle(site, own))
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .next()
    };
    Ok((0..room.sites.len()).map(verdict).collect())
}

fn places<'o>(
    room: &Room,
    obstacles: impl IntoIterator<Item = (usize, &'o Obstacle)>,
) -> Vec<Place> {
    obstacles
        .into_iter()
        .map(|(site, why)| Place::object(&NODE.named("", &room.sites[site].name)).with(why))
        .collect()
}

/// Gives whether the rollout is expected to finish by itself.
pub(super) fn placement(
    survey: &Survey<'_>,
    request: &Request<'_>,
    draft: &mut Draft,
) -> Result<bool> {
    let (id, room) = (&survey.object.id, Room::with_pods(survey.snapshot)?);
    let (before, after) = (
        verdicts(survey, &survey.before, &room)?,
        verdicts(survey, &survey.after, &room)?,
    );
    let mut pods = vec![0; room.sites.len()];
    room.residents
        .iter()
        .filter(|pod| survey.before.owns(pod) && !pod.footprint.is_leaving)
        .for_each(|pod| pods[pod.site] += 1);
    let mut rows: BTreeMap<[Option<String>; 2], (Vec<String>, usize)> = BTreeMap::new();
    for (index, site) in room.sites.iter().enumerate() {
        let row = rows
            .entry([&after, &before].map(|side| side[index].as_ref().map(ToString::to_string)))
            .or_default();
        row.0.push(site.name.clone());
        row.1 += pods[index];
    }
    let rows = rows
        .into_iter()
        .map(|([after, before], (nodes, pods))| Placement {
            nodes,
            pods,
            before,
            after,
        });
    draft.summary().placement = rows.collect();
    draft.summary().changes = changes(survey);

    let spec = &survey.after.pod.spec;
    if room
        .sites
        .iter()
        .all(|site| spec.barrier(site, &[]).is_some())
        && (request.pin().is_some() || !survey.live.is_empty())
    {
        // A node that the selector leaves out is not worth a word about its taints.
        let obstacles: Vec<_> = room
            .sites
            .iter()
            .map(|site| spec.mismatch(site).or_else(|| spec.barrier(site, &[])))
            .collect();
        let wanted = request
            .pin()
            .and_then(|pin| pin.selector.as_ref())
            .map_or(String::new(), |labels| format!(" with {labels}"));
        let remedy = "Label or uncordon a node, or change the workload's own selector, affinity or tolerations first.";
        let finding = Finding::new(
            Code::NoEligibleNode,
            format!("No node{wanted} could run the pods of {id}."),
            remedy,
        );
        draft.raise([finding.at(places(&room, obstacles.iter().flatten().enumerate()))]);
        return Ok(false);
    }
    if survey.live.is_empty() {
        return Ok(true);
    }
    let forecast = survey.after.forecast(&room, survey.snapshot)?;
    rollout(survey, &room, &forecast, draft);
    let replaced = survey
        .live
        .fields
        .iter()
        .filter(|edit| edit.before.as_ref().is_some_and(Value::is_string));
    let replaced = replaced.map(|edit| {
        Place::object(id).with(format!(
            "{} was {}",
            edit.field,
            edit.before.clone().unwrap_or_default()
        ))
    });
    let message = "These entries of the node selector rule out the nodes that are asked for, so they go or get another value.";
    draft.raise(
        Finding::new(
            Code::SelectorReplaced,
            message,
            "Check that nothing else relied on them.",
        )
        .if_found_at(replaced),
    );
    Ok(forecast.stuck.is_none()
        && forecast.fitting == forecast.wanted
        && survey.after.hold().is_none())
}

fn rollout(survey: &Survey<'_>, room: &Room, forecast: &Forecast, draft: &mut Draft) {
    let (
        id,
        Forecast {
            wanted,
            fitting,
            shortage,
            stuck,
            removed,
            has_outage,
        },
    ) = (&survey.object.id, forecast);
    let at = |obstacles: &[(usize, Obstacle)]| {
        places(room, obstacles.iter().map(|(site, why)| (*site, why)))
    };
    let (kept, hold) = (survey.after.partition(), survey.after.hold());
    let mut disruption = Vec::new();
    if fitting < wanted {
        let message = format!(
            "Only {fitting} of the {} of {id} can be placed. The plan does not wait for the rollout.",
            counted(*wanted, "pod")
        );
        let remedy =
            "Choose more nodes, run fewer replicas, or loosen the rule that each node names here.";
        draft.raise([Finding::new(Code::ReplicasPending, message, remedy).at(at(shortage))]);
        disruption.push(format!(
            "{} would stay Pending.",
            counted(wanted - fitting, "pod")
        ));
    } else if let Some(obstacles) = stuck {
        let message = format!(
            "The rollout of {id} may never end: a new pod finds no place until an old one has gone, and the strategy keeps that. The plan does not wait for it."
        );
        let remedy = "Raise maxUnavailable, or delete the old pods yourself afterwards.";
        draft.raise([Finding::new(Code::RolloutStuck, message, remedy).at(at(obstacles))]);
        disruption.push("Old pods may stay, and new ones be Pending.".into());
    }
    if !removed.is_empty() {
        let message = format!(
            "These nodes lose their pod of {id} at once, whatever its strategy, and get no other."
        );
        draft.raise([Finding::new(
            Code::DaemonsRemoved,
            message,
            "Check that they can do without it.",
        )
        .at(at(removed))]);
        disruption.push(format!(
            "Its pod goes for good from {}.",
            counted(removed.len(), "node")
        ));
    }
    if *has_outage {
        let message = format!(
            "For a time, no pod of {id} is ready: its strategy deletes the last old one before a new one runs."
        );
        let mut finding = Finding::new(
            Code::RolloutOutage,
            message,
            "First give it a second pod, or a strategy that starts a new pod before it stops an old one.",
        );
        if survey.after.replicas == Some(1) && id.kind == "Deployment" {
            let names = [&id.namespace, &id.name].map(|name| shell_word(name));
            finding.commands.push(format!(
                "kubectl -n {} scale deployment {} --replicas 2",
                names[0], names[1]
            ));
        }
        draft.raise([finding.at([Place::object(id)])]);
        disruption.push(format!("{id} is down until a new pod is ready."));
    }
    if let Some(hold) = hold
        .map(str::to_owned)
        .or((kept > 0).then(|| format!("has the partition {kept}")))
    {
        let message = format!("{id} {hold}, so it replaces no pod that is held back.");
        draft.raise([Finding::new(
            Code::RolloutManual,
            message,
            "Resume it, lower the partition, or delete those pods one at a time.",
        )]);
    }
    if hold.is_none() && *wanted > kept {
        draft
            .summary()
            .restarts
            .push(format!("The pods of {id}, by its own strategy."));
        if disruption.is_empty() {
            disruption.push("None, if each new pod becomes ready.".into());
        }
    }
    draft.summary().disruption = disruption;
}

fn changes(survey: &Survey<'_>) -> Vec<String> {
    let (before, after) = (&survey.before.pod.spec, &survey.after.pod.spec);
    let labels = after
        .node_selector
        .iter()
        .filter(|(key, value)| before.node_selector.get(*key) != Some(value));
    let terms = FieldPath::of(TEMPLATE).keys(TERMS);
    let narrowed = survey
        .change
        .labels
        .iter()
        .filter(|label| label.value.is_none());
    let narrowed = narrowed.filter(|_| {
        survey
            .live
            .fields
            .iter()
            .any(|edit| edit.field.overlaps(&terms))
    });
    let [added, removed] = [(after, before), (before, after)].map(|(these, those)| {
        short_list(
            these
                .tolerations
                .iter()
                .filter(|own| !those.tolerations.contains(own)),
        )
    });
    let lines = [
        (
            "The node selector gains",
            listed(labels.map(|(key, value)| format!("{key}={value}"))),
        ),
        (
            "Each term of the node affinity demands",
            listed(narrowed.map(|label| &label.requirement)),
        ),
        ("The pods come to tolerate", added),
        ("The pods lose the toleration of", removed),
    ];
    lines
        .into_iter()
        .filter(|(_, what)| !what.is_empty())
        .map(|(lead, what)| format!("{lead} {what}."))
        .collect()
}

/// `policy` has the steps that a policy still takes, if there is one or is to be one.
pub(super) fn custody(
    survey: &Survey<'_>,
    request: &Request<'_>,
    policy: Option<&[Step]>,
    draft: &mut Draft,
) -> Result<()> {
    let (custody, summary) = (&survey.custody, draft.summary());
    let size = survey
        .after
        .replicas
        .map_or("A pod on each node".to_owned(), |replicas| {
            counted(replicas, "replica")
        });
    summary.subject = format!(
        "{size}. {}.",
        custody
            .owner
            .as_ref()
            .map_or("No owner was found".into(), |owner| format!(
                "It belongs to {owner}"
            ))
    );
    summary.changes.extend_from_slice(&custody.changes);
    (summary.survives, summary.lost_to) = (custody.survives.clone(), custody.lost_to.clone());
    let mut loss = custody.loss.clone();
    if let Some(steps) = policy {
        let name = policy::name(&survey.object.id);
        summary.changes.extend(
            steps
                .first()
                .map(|_| format!("The MutatingAdmissionPolicy {name} pins each new pod.")),
        );
        summary.survives.insert(
            0,
            "Whatever reverts the workload: its new pods are pinned all the same.".into(),
        );
        summary.lost_to = vec![
            "The policy's removal, or an API server that no longer serves its version.".into(),
        ];
        let remedy =
            "The policy keeps new pods pinned, but each revert and each repair rolls them.";
        loss = loss.map(|loss| match loss.severity {
            Severity::Risk => Finding {
                places: loss.places,
                snippet: loss.snippet,
                commands: loss.commands,
                ..Finding::new(
                    Code::TemplateReverts,
                    loss.message,
                    format!("{remedy} {}", loss.remedy),
                )
            },
            _ => Finding {
                remedy: format!("{remedy} {}", loss.remedy),
                ..loss
            },
        });
    } else if let Some((loss, offer)) = loss
        .as_mut()
        .zip(policy::offer(survey)?)
        .filter(|_| request.pin().is_some())
    {
        loss.message = format!("{} {offer}", loss.message);
    }
    draft.raise(loss.into_iter().chain(custody.findings.iter().cloned()));

    // An owner says itself what the lack of a host or a management plane costs.
    let unseen: Vec<Need> = survey
        .needs(request)?
        .into_iter()
        .filter(|need| matches!(need, Need::Objects { .. }))
        .collect();
    if !unseen.is_empty() {
        let names = listed(unseen.iter().map(Need::name));
        let message = format!(
            "The snapshot lacks {names}, so the plan may have missed an owner, or something in the pods' way."
        );
        draft.raise([Finding::new(
            Code::NotChecked,
            message,
            "Run this in the snapshot folder, and plan again.",
        )
        .with_commands_for(&unseen)]);
    }
    Ok(())
}
